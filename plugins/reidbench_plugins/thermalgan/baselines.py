"""The paper's five translation baselines: G1 drawing the thermal image from noise, under some of its losses.

Their `quick` step counts give each the training time that ThermalGAN's two generators have together.
"""

from typing import Literal

from reidbench_plugins.thermalgan.translators import Steps, TwoStep, Weight


class BicycleGan(TwoStep):
    """BicycleGAN: cVAE-GAN and cLR-GAN together."""

    latent: Literal["temperatures", "noise"] = "noise"
    one_step: bool = True
    anchor_weight: Weight = 0
    g1_steps: Steps = 8000


class CvaeGanPlusPlus(BicycleGan):
    """cVAE-GAN++: cVAE-GAN, with images from random codes judged too."""

    latent_weight: Weight = 0


class CvaeGan(CvaeGanPlusPlus):
    """cVAE-GAN: reconstruct the thermal image from its own encoding."""

    gan_weight: Weight = 0


class ClrGan(BicycleGan):
    """cLR-GAN: draw from a random code, which the encoder must recover. It never sees the true image."""

    gan_vae_weight: Weight = 0
    l1_weight: Weight = 0
    kl_weight: Weight = 0


class Pix2pixNoise(BicycleGan):
    """pix2pix with a random code that no loss makes it use."""

    gan_vae_weight: Weight = 0
    latent_weight: Weight = 0
    kl_weight: Weight = 0
