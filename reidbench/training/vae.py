"""A variational autoencoder in the layout of Hou et al. (2017), its training, and new images from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, mse_loss, pad

from reidbench.data.image import resized
from reidbench.training.hardware import inference, on_device
from reidbench.training.loop import Batch, Update, train
from reidbench.training.optimisation import Schedule, constant, warm_up_cosine
from reidbench.training.randomness import seeded
from reidbench.training.transforms import of_one_type, stacked, unit_range

if TYPE_CHECKING:
    from reidbench.methods.model import Context

Features = Callable[[torch.Tensor], Iterable[torch.Tensor]]
Reader = Callable[[Sequence[int]], list[np.ndarray]]  # from images' indices to their pixels

SIDE_MULTIPLE = 32  # the encoder halves an image up to five times
_WIDTH, _LATENT, _BATCH, _LEARNING_RATE, _KL_WEIGHT = 16, 64, 16, 2e-3, 0.1  # of an Interpolator's VAE


class _Upsample(nn.Module):
    """Doubles the size, and pads for a 3×3 convolution."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        # Autocast would go to float32 and back, which takes as long as the convolution.
        with torch.autocast(maps.device.type, enabled=False):
            return pad(interpolate(maps, scale_factor=2), (1, 1, 1, 1), "replicate")


class Vae(nn.Module):
    """Images are (N, C, H, W) from 0 to 1, with sides that are multiples of 32."""

    def __init__(self, size: tuple[int, int], channels: int, width: int, latent: int) -> None:
        super().__init__()
        # Keep the coarsest map at least four cells wide, so that the decoder can tell left from right.
        halvings = min(5, int(math.log2(min(size) / 4)))
        coarsest = (size[0] >> halvings, size[1] >> halvings)
        cells = coarsest[0] * coarsest[1]
        encoder_widths = [width * times for times in (1, 2, 4, 8, 8)[:halvings]]
        decoder_widths = [width * times for times in (16, 8, 4, 2, 1)[-halvings:]]
        down: list[nn.Module] = []
        for before, after in pairwise([channels, *encoder_widths]):
            down += [nn.Conv2d(before, after, 4, 2, 1), nn.BatchNorm2d(after), nn.LeakyReLU(0.2)]
        to_latent = nn.Linear(encoder_widths[-1] * cells, 2 * latent)
        self.encoder = nn.Sequential(*down[:-1], nn.Flatten(), to_latent)
        up: list[nn.Module] = []
        for before, after in pairwise([*decoder_widths, channels]):
            up += [_Upsample(), nn.Conv2d(before, after, 3), nn.BatchNorm2d(after), nn.LeakyReLU(0.2)]
        from_latent = nn.Linear(latent, decoder_widths[0] * cells)
        self.spread = nn.Sequential(from_latent, nn.ReLU(), nn.Unflatten(1, (*coarsest, decoder_widths[0])))
        self.decoder = nn.Sequential(*up[:-2])

    def logits(self, latents: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.spread(latents).permute(0, 3, 1, 2)).float()

    def losses(self, images: torch.Tensor, kl_weight: float, features: Features | None) -> Batch:
        """Return the KL and reconstruction terms per image. With `features`, the latter is a feature loss."""
        mean, log_variance = self.encoder(images).float().chunk(2, dim=1)
        logits = self.logits(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        sums = {"kl": kl_weight / 2 * (mean**2 + log_variance.exp() - 1 - log_variance).sum()}
        if features is None:
            sums["pixels"] = binary_cross_entropy_with_logits(logits, images, reduction="sum")
        else:
            pairs = zip(features(logits.sigmoid()), features(images), strict=True)
            sums["features"] = sum(mse_loss(made, real, reduction="sum") for made, real in pairs) / 2
        return {name: total / len(images) for name, total in sums.items()}


def new_vae(size: tuple[int, int], channels: int, width: int, latent: int, context: Context) -> Vae:
    with seeded(context, "vae"):
        return on_device(Vae(size, channels, width, latent), context, channels_last=True).eval()


def train_vae(
    vae: Vae,
    sample: Callable[[np.random.Generator], torch.Tensor],
    *,
    steps: int,
    learning_rate: float,
    kl_weight: float,
    context: Context,
    schedule: Schedule = constant,
    features: Features | None = None,
    stage: str = "vae",
) -> None:
    optimiser = torch.optim.Adam(vae.parameters(), learning_rate, fused=True)
    updates = [Update(optimiser, lambda batch: vae.losses(batch["images"], kl_weight, features))]

    def draw(rng: np.random.Generator) -> Batch:
        return {"images": sample(rng)}

    train(vae, updates, draw, steps=steps, context=context, schedule=schedule, stage=stage)


def encoded(vae: Vae, images: torch.Tensor, context: Context) -> np.ndarray:
    """Return the mean latent of each image."""
    with inference(context):
        return vae.encoder(images.to(context.device)).chunk(2, dim=1)[0].float().cpu().numpy()


def decoded(vae: Vae, latents: np.ndarray, context: Context) -> np.ndarray:
    """Decode latents into (N, H, W, C) images from 0 to 1."""
    with inference(context):
        images = vae.logits(torch.from_numpy(latents).float().to(context.device)).sigmoid()
        return images.permute(0, 2, 3, 1).cpu().numpy()


def between(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Interpolate linearly: row i lies `shares[i]` of the way from `first[i]` to `second[i]`."""
    return first + (second - first) * shares.astype(first.dtype).reshape(-1, *[1] * (first.ndim - 1))


class Interpolator:
    """Makes new images between two of one person, by a VAE that it trains on one modality's `people`."""

    def __init__(
        self, read: Reader, people: list[np.ndarray], share: float, steps: int, context: Context, name: str
    ) -> None:
        self._read, self._share, self._context = read, share, context
        self._same_person = {int(index): person for person in people for index in person}
        indices = list(self._same_person)
        example = np.atleast_3d(read(indices[:1])[0])
        self._size, self._type = example.shape[:2], example.dtype
        height, width = (side - side % SIDE_MULTIPLE for side in self._size)
        self._canvas = (height, width)
        parts = [indices[start : start + 64] for start in range(0, len(indices), 64)]
        # Calibrated images may lie outside 0 to 1, the range of the VAE's output, so they are rescaled.
        extremes = [float(end) for part in parts for end in self._images(part).aminmax()]
        self._low, self._span = min(extremes), max(extremes) - min(extremes) or 1
        self._vae = new_vae(self._canvas, example.shape[2], _WIDTH, _LATENT, context)
        train_vae(
            self._vae,
            lambda rng: self._inputs(rng.choice(indices, _BATCH).tolist()),
            steps=steps,
            learning_rate=_LEARNING_RATE,
            kl_weight=_KL_WEIGHT,
            context=context,
            schedule=warm_up_cosine(0.05),
            stage=f"{name} VAE",
        )
        latents = np.concatenate([encoded(self._vae, self._inputs(part), context) for part in parts])
        self._latents = dict(zip(indices, latents, strict=True))

    def replace_some(self, images: list[np.ndarray], indices: np.ndarray, rng: np.random.Generator) -> None:
        """Replace `share` of the images by blends within a person. A blend of two people has no identity."""
        rows = np.flatnonzero(rng.random(len(images)) < self._share)
        if not len(rows):
            return
        start = np.stack([self._latents[index] for index in indices[rows]])
        end = np.stack([self._latents[rng.choice(self._same_person[index])] for index in indices[rows]])
        latents = between(start, end, rng.random(len(rows)))
        made = decoded(self._vae, latents, self._context) * self._span + self._low
        if self._type == np.uint8:
            made = (made * 255).round().clip(0, 255).astype(np.uint8)
        for row, image in zip(rows, made, strict=True):
            images[row] = resized(image.squeeze(), self._size)

    def _images(self, indices: Sequence[int]) -> torch.Tensor:
        return unit_range(stacked(resized(image, self._canvas) for image in of_one_type(self._read(indices))))

    def _inputs(self, indices: Sequence[int]) -> torch.Tensor:
        return ((self._images(indices) - self._low) / self._span).clamp(0, 1)
