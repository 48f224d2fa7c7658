"""ThermalGAN's two U-Nets: G1 draws mean temperatures, and G2 adds contrast."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reidbench import Image, State
from reidbench.training import inference, on_device, seeded, stacked
from reidbench_plugins.thermalgan.networks import UNet, initialise
from reidbench_plugins.thermalgan.pairs import View, spanning, unit_colour, variety
from reidbench_plugins.thermalgan.translators import UNetTranslator

# The °C that a network's ±1 stands for, as the authors set it, in the thermal segmentation S, the relative
# contrast R and the thermal image B.
_S_RANGE, R_RANGE, _B_RANGE = 40.0, 10.0, 50.0
_NOISE_DIMENSIONS = 8
_PIXELS_PER_PASS = 32 * 128 * 64


class Generators(nn.Module):
    """G1 and G2. `summary` has the `size` of the training pairs, and their `classes` and `temperatures`."""

    def __init__(self, settings: UNetTranslator, summary: State) -> None:
        super().__init__()
        self.settings = settings
        self.summary = {name: summary[name] for name in ("size", "classes", "temperatures")}
        self.view = View(tuple(summary["size"].tolist()), settings.half_size, settings.edges)
        self._mean = np.nanmean(summary["temperatures"], axis=0)
        self._spread = np.maximum(np.nanstd(summary["temperatures"], axis=0), 0.1)
        self._variant_codes: dict[int, np.ndarray] = {}
        self.typical_temperatures = dict(zip(summary["classes"].tolist(), self._mean.tolist(), strict=True))
        self.latent = len(self._mean) if settings.latent == "temperatures" else _NOISE_DIMENSIONS
        self.g1_range = _B_RANGE if settings.one_step else _S_RANGE
        inputs, growth, most_levels = self.view.channels, settings.growth, self.view.most_halvings
        g1_depth, g2_depth = min(settings.g1_depth, most_levels), min(settings.g2_depth, most_levels)
        g1_norm = nn.BatchNorm2d if settings.g1_norm == "batch" else nn.InstanceNorm2d
        with seeded(settings.context, "generators"):
            self.g1 = UNet(inputs, settings.g1_width, g1_depth, g1_norm, self.latent, growth=growth)
            if not settings.one_step:
                self.g2 = UNet(inputs + 1, settings.width, g2_depth, dropout=settings.dropout, growth=growth)
            initialise(self.g1, settings.g1_start == "xavier")
            if not settings.one_step:
                initialise(self.g2)
        on_device(self, settings.context, channels_last=True).eval()

    def codes(self, temperatures: np.ndarray) -> np.ndarray:
        """Standardise temperatures, so that the KL prior fits. An absent class gets its mean."""
        return np.nan_to_num((temperatures - self._mean) / self._spread).astype(np.float32)

    def variant_codes(self, count: int) -> np.ndarray:
        if self.settings.latent == "noise":
            return variety().standard_normal((count, self.latent))
        if count not in self._variant_codes:
            self._variant_codes[count] = self.codes(spanning(self.summary["temperatures"], count))
        return self._variant_codes[count]

    def variant_temperatures(self, count: int) -> np.ndarray:
        return self.variant_codes(count) * self._spread + self._mean

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray:
        return self.generate(images, np.stack([self.variant_codes(count)] * len(images)))["thermal"]

    def translate_at(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        return self.generate(images, self.codes(temperatures))

    def g2_input(self, colour: Tensor, segmentation: Tensor) -> Tensor:
        scaled = (segmentation.clamp(-_S_RANGE, _S_RANGE) - self.settings.s_centre) / self.settings.s_unit
        return torch.cat([colour, scaled], dim=1).contiguous(memory_format=torch.channels_last)

    def generate(self, images: Sequence[Image], codes: np.ndarray) -> dict[str, np.ndarray]:
        """Turn colour images and their (N, V, latent) codes into (N, V, H, W) maps in °C."""
        settings, count, shape = self.settings, codes.shape[1], self.view.shape
        colours = unit_colour(stacked(map(self.view.of, images)).to(settings.context.device))
        flat_codes = torch.tensor(codes, dtype=torch.float32).flatten(0, 1).to(settings.context.device)
        maps = np.zeros((2, len(flat_codes), *shape), np.float32)
        step = max(1, _PIXELS_PER_PASS // (shape[0] * shape[1]))
        with inference(settings.context):
            for start in range(0, len(flat_codes), step):
                rows = slice(start, start + step)
                colour = colours[torch.arange(len(flat_codes))[rows] // count]
                celsius = self.g1_range * self.g1(colour, flat_codes[rows])
                maps[0, rows] = celsius[:, 0].cpu().numpy()
                if settings.add_contrast and not settings.one_step:
                    maps[1, rows] = R_RANGE * self.g2(self.g2_input(colour, celsius))[:, 0].cpu().numpy()
        first, contrast = maps.reshape(2, len(images), count, *shape)
        if settings.one_step:
            return {"thermal": first}
        return {"segmentation": first, "contrast": contrast, "thermal": first + contrast}
