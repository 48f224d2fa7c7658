"""The training objectives: BicycleGAN's for G1, and pix2pix's for G2. Terms of weight zero are skipped.

A batch whose `adversarial` is false skips the discriminators and the random-z branch, which cost the most.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from reidbench.training import Batch
from reidbench.training.losses import binary_gan_loss, kl_divergence, least_squares_gan_loss, masked_l1_loss
from reidbench_plugins.thermalgan.networks import Encoder, PatchDiscriminator, TwoScaleDiscriminator, UNet


class LossWeights(NamedTuple):
    gan_vae: float
    l1: float
    gan: float
    latent: float  # the paper's L1_thermal
    kl: float
    anchor: float  # ties E's axes to real temperatures, which the paper's five terms never do


class BicycleGanObjective(nn.Module):
    """Holds G1, its encoder E and its discriminators, and computes their losses.

    A batch holds `colour`, `target`, its code `z`, and which classes are `present` in it. Adversarial
    steps also use `random_z`, its classes `random_present`, and `other` targets as real examples.
    It may bring the `epsilon` with which z is sampled from E's output.
    """

    def __init__(
        self,
        generator: UNet,
        encoder: Encoder,
        discriminator: Callable[[], TwoScaleDiscriminator],
        weights: LossWeights,
        target_mean: float,
        target_spread: float,
    ) -> None:
        super().__init__()
        self.generator, self.encoder, self.weights = generator, encoder, weights
        names = [name for name in ("gan_vae", "gan") if getattr(weights, name)]
        self.discriminators = nn.ModuleDict({name: discriminator() for name in names})
        self.target_mean, self.target_spread = target_mean, target_spread

    def _standardised(self, image: Tensor) -> Tensor:
        return (image - self.target_mean) / self.target_spread

    def generator_losses(self, batch: Batch) -> Batch:
        weights, colour, target = self.weights, batch["colour"], batch["target"]
        losses, codes, adversarial = {}, {}, bool(batch["adversarial"])
        if weights.kl:
            mean, log_variance = self.encoder(self._standardised(target))
            epsilon = batch["epsilon"] if "epsilon" in batch else torch.randn_like(mean)
            codes["gan_vae"] = mean + epsilon * (log_variance / 2).exp()
            losses["kl"] = kl_divergence(mean, log_variance)
            if weights.anchor:
                losses["anchor"] = masked_l1_loss(mean, batch["z"], batch["present"])
        if not codes or (adversarial and (weights.gan or weights.latent)):
            codes["gan"] = batch["random_z"]
        both = self.generator(torch.cat([colour] * len(codes)), torch.cat(list(codes.values())))
        fakes = dict(zip(codes, both.chunk(len(codes)), strict=True))
        if weights.l1:  # without an encoder this is pix2pix with noise
            losses["l1"] = functional.l1_loss(next(iter(fakes.values())), target)
        if weights.latent and adversarial:
            frozen = {name: parameter.detach() for name, parameter in self.encoder.named_parameters()}
            # Freeze E if the KL branch trains it, or G and E could agree on a code that means nothing.
            encode = (lambda x: functional_call(self.encoder, frozen, x)) if weights.kl else self.encoder
            recovered, _ = encode(self._standardised(fakes["gan"]))
            losses["latent"] = masked_l1_loss(recovered, batch["random_z"], batch["random_present"])
        if adversarial:
            for name, discriminator in self.discriminators.items():
                losses[name] = least_squares_gan_loss(discriminator(self._standardised(fakes[name])), 1)
                batch[name] = fakes[name].detach()
        return {name: getattr(weights, name) * loss for name, loss in losses.items()}

    def discriminator_losses(self, batch: Batch) -> Batch:
        if not batch["adversarial"]:
            return {}
        losses = {}
        for name, discriminator in self.discriminators.items():
            real = batch["target" if name == "gan_vae" else "other"]
            scores = discriminator(self._standardised(torch.cat([real, batch[name]])))
            on_real, on_fake = zip(*(score.chunk(2) for score in scores), strict=True)
            losses[f"discriminator {name}"] = least_squares_gan_loss(on_real, 1) + least_squares_gan_loss(
                on_fake, 0
            )
        return losses


class Pix2pixObjective(nn.Module):
    """Holds G2 and its discriminator.

    A batch holds the `source`, its `target`, and the `emphasis` of each pixel in the L1 term if they differ.
    """

    def __init__(self, generator: UNet, discriminator: PatchDiscriminator, l1_weight: float) -> None:
        super().__init__()
        self.generator, self.l1_weight = generator, l1_weight
        self.discriminators = discriminator

    def _gan_loss(self, batch: Batch, contrast: Tensor, target: float) -> Tensor:
        joined = torch.cat([batch["source"], contrast], dim=1).contiguous(memory_format=torch.channels_last)
        return binary_gan_loss(self.discriminators(joined), target)

    def generator_losses(self, batch: Batch) -> Batch:
        fake = self.generator(batch["source"])
        batch["fake"] = fake.detach()
        if (emphasis := batch.get("emphasis")) is None:
            error = functional.l1_loss(fake, batch["target"])
        else:
            error = ((fake - batch["target"]).abs() * emphasis).sum() / emphasis.sum()
        losses = {"l1": self.l1_weight * error}
        return losses | {"gan": self._gan_loss(batch, fake, 1)} if batch["adversarial"] else losses

    def discriminator_losses(self, batch: Batch) -> Batch:
        if not batch["adversarial"]:
            return {}
        real, fake = self._gan_loss(batch, batch["target"], 1), self._gan_loss(batch, batch["fake"], 0)
        return {"discriminator": (real + fake) / 2}
