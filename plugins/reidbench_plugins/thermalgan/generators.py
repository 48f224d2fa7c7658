"""Build, train and run ThermalGAN's generators: G1 draws mean temperatures, and G2 adds contrast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from reidbench import Image
from reidbench.training import (
    Batch,
    Sampler,
    Update,
    inference,
    on_device,
    seeded,
    stacked,
)
from reidbench_plugins.thermalgan.at_once import Stage, run_on_a_core_each
from reidbench_plugins.thermalgan.muon import Muon
from reidbench_plugins.thermalgan.networks import (
    Encoder,
    PatchDiscriminator,
    TwoScaleDiscriminator,
    UNet,
    depth_for,
    initialise,
)
from reidbench_plugins.thermalgan.objectives import BicycleGanObjective, LossWeights, Pix2pixObjective
from reidbench_plugins.thermalgan.pairs import Pairs, View

if TYPE_CHECKING:
    from reidbench_plugins.thermalgan.translators import UNetTranslator

# The °C that a network's ±1 stands for, as the authors set it, in the thermal segmentation S, the relative
# contrast R and the thermal image B.
_S_RANGE, _R_RANGE, _B_RANGE = 40.0, 10.0, 50.0
_NOISE_DIMENSIONS = 8
_PIXELS_PER_PASS = 32 * 128 * 64


def _colour(pixels: Tensor) -> Tensor:
    return pixels / 127.5 - 1


class Generators(nn.Module):
    def __init__(self, settings: UNetTranslator, view: View, classes: int) -> None:
        super().__init__()
        self.settings, self.view = settings, view
        self.latent = classes if settings.latent == "temperatures" else _NOISE_DIMENSIONS
        self.first_range = _B_RANGE if settings.one_step else _S_RANGE
        g1_depth, g2_depth = (
            min(depth, depth_for(view.shape)) for depth in (settings.g1_depth, settings.g2_depth)
        )
        g1_norm = nn.BatchNorm2d if settings.g1_norm == "batch" else nn.InstanceNorm2d
        with seeded(settings.context, "generators"):
            self.g1 = UNet(
                view.channels, settings.g1_width, g1_depth, g1_norm, self.latent, growth=settings.growth
            )
            self.g2 = (
                None
                if settings.one_step
                else UNet(
                    view.channels + 1,
                    settings.width,
                    g2_depth,
                    nn.BatchNorm2d,
                    dropout=settings.dropout,
                    growth=settings.growth,
                )
            )
            initialise(self.g1, settings.g1_start == "xavier")
            if self.g2:
                initialise(self.g2)
        on_device(self, settings.context, channels_last=True).eval()

    def _with_segmentation(self, colour: Tensor, celsius: Tensor) -> Tensor:
        scaled = (celsius.clamp(-_S_RANGE, _S_RANGE) - self.settings.s_centre) / self.settings.s_unit
        return torch.cat([colour, scaled], dim=1).contiguous(memory_format=torch.channels_last)

    def fit(self, pairs: Pairs, standardise: Callable[[np.ndarray], np.ndarray]) -> None:
        settings, stages = self.settings, [self._g1_stage(pairs, standardise)]
        if self.g2:
            stages.append(self._g2_stage(pairs, self.g2))
        if settings.core_each and settings.context.device == "cpu":
            run_on_a_core_each(stages, settings.context, draws_at_random=settings.dropout > 0)
        else:
            for stage in stages:
                stage.run(settings.context)

    def _g1_stage(self, pairs: Pairs, standardise: Callable[[np.ndarray], np.ndarray]) -> Stage:
        settings, count = self.settings, self.settings.g1_batch

        def sample(rng: np.random.Generator) -> Batch:
            adversarial = self._is_adversarial_step(rng, settings.l1_weight)
            noise = settings.temperature_noise if settings.latent == "temperatures" else 0
            # An adversarial step takes a second set of pairs, for its random z and its real examples.
            drawn = pairs.draw(rng, 2 * count if adversarial else count, noise)
            targets = ((drawn.thermal if settings.one_step else drawn.segmentation) / self.first_range).clamp(
                -1, 1
            )
            codes, present = standardise(drawn.temperatures), np.isfinite(drawn.temperatures)
            if settings.latent == "noise":
                codes, present = (
                    rng.standard_normal((count, self.latent), np.float32),
                    np.ones((count, self.latent), bool),
                )
            batch = {
                "adversarial": adversarial,
                "colour": _colour(drawn.colour[:count]),
                "target": targets[:count],
                "other": targets[-count:],
                "z": torch.from_numpy(codes[:count]),
                "random_z": torch.from_numpy(codes[-count:]),
                "present": torch.from_numpy(present[:count]),
                "random_present": torch.from_numpy(present[-count:]),
            }
            if settings.core_each:  # G2's training reseeds torch's generator meanwhile
                batch["epsilon"] = torch.from_numpy(rng.standard_normal((count, self.latent), np.float32))
            return batch

        levels = pairs.temperatures / self.first_range
        mean, spread = float(np.nanmean(levels[:, 0]).clip(-0.9, 0.9)), max(float(np.nanstd(levels)), 0.01)
        weights = LossWeights(*(getattr(settings, f"{name}_weight") for name in LossWeights._fields))
        with seeded(settings.context, "G1's partners"):
            width = settings.discriminator_width
            encoder = Encoder(width, self.latent, min(settings.encoder_depth, depth_for(self.view.shape) - 1))
            discriminator = partial(TwoScaleDiscriminator, width, settings.half_size)
            objective = BicycleGanObjective(self.g1, encoder, discriminator, weights, mean, spread)
            initialise(objective.discriminators, settings.g1_start == "xavier")
        if settings.g1_steps:
            assert self.g1.last.bias is not None
            nn.init.constant_(self.g1.last.bias, float(np.arctanh(mean)))
        return self._stage(
            objective,
            [*self.g1.parameters(), *objective.encoder.parameters()],
            sample,
            settings.g1_steps,
            "G1",
        )

    def _g2_stage(self, pairs: Pairs, generator: UNet) -> Stage:
        settings = self.settings

        def sample(rng: np.random.Generator) -> Batch:
            _, colour, thermal, segmentation, objects = pairs.draw(rng, settings.g2_batch)
            batch = {
                "adversarial": self._is_adversarial_step(rng, settings.contrast_weight),
                "source": self._with_segmentation(_colour(colour), segmentation),
                "target": ((thermal - segmentation) / _R_RANGE).clamp(-1, 1),
            }
            if settings.background_weight < 1:
                batch["emphasis"] = (
                    settings.background_weight + (1 - settings.background_weight) / 255 * objects
                )
            return batch

        with seeded(settings.context, "G2's partner"):
            discriminator = PatchDiscriminator(
                self.view.channels + 2, settings.discriminator_width, nn.BatchNorm2d, settings.half_size
            )
            objective = Pix2pixObjective(generator, discriminator, settings.contrast_weight)
            initialise(objective.discriminators)
        return self._stage(objective, list(generator.parameters()), sample, settings.g2_steps, "G2")

    def _is_adversarial_step(self, rng: np.random.Generator, l1_weight: float) -> Tensor:
        """Draw whether this step uses the discriminators. With no L1 term, every step must.

        As a scalar it stays on the CPU, where reading it does not wait for a GPU.
        """
        return torch.tensor(rng.random() < self.settings.adversarial_share or not l1_weight)

    def _stage(
        self,
        objective: BicycleGanObjective | Pix2pixObjective,
        generator_parameters: list[nn.Parameter],
        sample: Sampler,
        steps: int,
        name: str,
    ) -> Stage:
        settings = self.settings
        on_device(objective, settings.context, channels_last=True)
        adam = partial(torch.optim.Adam, lr=settings.learning_rate, betas=(0.5, 0.999), fused=True)
        if settings.optimiser == "muon":
            muon = Muon(objective.generator.inner_kernels(), generator_parameters, settings.learning_rate)
            updates = [Update(muon, objective.generator_losses)]
        else:
            updates = [Update(adam(generator_parameters), objective.generator_losses)]
        if judges := list(objective.discriminators.parameters()):
            updates.append(Update(adam(judges), objective.discriminator_losses))
        return Stage(name, objective, updates, sample, steps)

    def generate(self, images: Sequence[Image], codes: np.ndarray) -> dict[str, np.ndarray]:
        """Turn colour images and their (N, V, latent) codes into (N, V, H, W) maps in °C."""
        context, count, shape = self.settings.context, codes.shape[1], self.view.shape
        colours = _colour(stacked(map(self.view.of, images)).to(context.device))
        flat_codes = torch.tensor(codes, dtype=torch.float32).flatten(0, 1).to(context.device)
        first, contrast = np.zeros((2, len(flat_codes), *shape), np.float32)
        step = max(1, _PIXELS_PER_PASS // (shape[0] * shape[1]))
        with inference(context):
            for start in range(0, len(flat_codes), step):
                rows = slice(start, start + step)
                colour = colours[torch.arange(len(flat_codes))[rows] // count]
                celsius = self.first_range * self.g1(colour, flat_codes[rows])
                first[rows] = celsius[:, 0].cpu().numpy()
                if self.g2 and self.settings.add_contrast:
                    contrast[rows] = (
                        _R_RANGE * self.g2(self._with_segmentation(colour, celsius))[:, 0].cpu().numpy()
                    )
        maps = (
            {"segmentation": first, "contrast": contrast, "thermal": first + contrast}
            if self.g2
            else {"thermal": first}
        )
        return {name: array.reshape(len(images), count, *shape) for name, array in maps.items()}
