"""ThermalGAN (Kniaz et al. 2018): translate colour probes into thermal images, and match signatures."""

from reidbench_plugins.thermalgan.methods import ThermalGan, Translated, Untranslated

__all__ = ["ThermalGan", "Translated", "Untranslated"]
