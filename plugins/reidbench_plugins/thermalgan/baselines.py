"""The paper's five translation baselines: G1 drawing the thermal image from noise, under some of its losses.

Their `quick` step counts give each the training time that ThermalGAN's two generators have together.
"""

from typing import Literal

from reidbench_plugins.thermalgan.translators import Steps, UNetTranslator, Weight, Width


class _Baseline(UNetTranslator):
    latent: Literal["temperatures", "noise"] = "noise"
    one_step: bool = True
    g1_width: Width = 16
    anchor_weight: Weight = 0
    # These keep the published ratio to l1_weight. With lower weights, G1 would not learn to use random codes.
    kl_weight: Weight = 3
    latent_weight: Weight = 150

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        weights = [name for name in cls.parameter_names() if name.endswith("_weight")]
        unused = {name for name in weights if not getattr(cls, name)}  # the paper's preset leaves these off
        paper = {name: value for name, value in UNetTranslator.presets["paper"].items() if name not in unused}
        cls.presets = {"quick": {}, "paper": paper}


class BicycleGan(_Baseline):
    """BicycleGAN: cVAE-GAN and cLR-GAN together."""

    reusable = True

    g1_steps: Steps = 5000


class CvaeGanPlusPlus(BicycleGan):
    """cVAE-GAN++: cVAE-GAN, with images from random codes judged too."""

    reusable = True

    latent_weight: Weight = 0


class CvaeGan(CvaeGanPlusPlus):
    """cVAE-GAN: reconstruct the thermal image from its own encoding."""

    reusable = True

    gan_weight: Weight = 0
    g1_steps: Steps = 5200


class ClrGan(BicycleGan):
    """cLR-GAN: draw from a random code, which the encoder must recover. It never sees the true image."""

    reusable = True

    gan_vae_weight: Weight = 0
    latent_weight: Weight = 0.5
    l1_weight: Weight = 0
    g1_steps: Steps = 4400
    kl_weight: Weight = 0


class Pix2pixNoise(BicycleGan):
    """pix2pix with a random code that no loss makes it use."""

    reusable = True

    gan_vae_weight: Weight = 0
    latent_weight: Weight = 0
    kl_weight: Weight = 0
    g1_steps: Steps = 6400
