"""OpenCV's and Pillow's resizing, for images whose size is known only when the model runs.

ONNX's Resize has neither area averaging nor most of Pillow's filters. But each filter treats rows and columns
apart, so it is two matrix products, and the matrices follow from the image's size.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reidbench.data.image import Resample, pillow_resized


def resized(images: Tensor, size: tuple[int, int], resize_filter: Resample | None) -> tuple[Tensor, Tensor]:
    """What `network_pixels` makes of an (N, 3, H, W) batch from 0 to 1: as colour, and as infrared.

    Bytes are rounded as those libraries round them. A night crop spans so few levels that this matters.
    """
    rows, columns = _Axis(images.shape[2], size[0]), _Axis(images.shape[3], size[1])
    if resize_filter is None:
        return _as_opencv(images, rows, columns)
    return _as_pillow(images, rows, columns, resize_filter)


def _as_opencv(images: Tensor, rows: _Axis, columns: _Axis) -> tuple[Tensor, Tensor]:
    shrinks, levels = (rows.old > rows.new) & (columns.old > columns.new), _bytes(images * 255)
    left, right = (torch.where(shrinks, axis.areas(), axis.bilinear()) for axis in (rows, columns))
    averaged = _bytes(left @ (levels @ right.T))
    colour = torch.where(shrinks, averaged, _bilinear_bytes(levels, rows, right)) / 255
    return colour, left @ (images[:, :1] @ right.T)


def _as_pillow(images: Tensor, rows: _Axis, columns: _Axis, name: Resample) -> tuple[Tensor, Tensor]:
    left, right = rows.pillow(name), columns.pillow(name).T

    def both_passes(values: Tensor, rounded: Callable[[Tensor], Tensor]) -> Tensor:
        """Pillow rounds and clips bytes after each pass."""
        values = rounded(values)
        result = left @ rounded(values @ right)
        if _pillow_shrinks_rows_first():
            rows_first = rows.old - rows.new > 2 * (columns.old - columns.new).clamp(min=0)
            result = torch.where(rows_first, rounded(left @ values) @ right, result)
        return rounded(result) / 255

    grey = images[:, :1] * 255
    has_8_bits = (_bytes(grey) - grey).abs().amax((1, 2, 3), keepdim=True) < 1e-3
    infrared = both_passes(grey, lambda values: torch.where(has_8_bits, _bytes(values), values))
    return both_passes(images * 255, _bytes), infrared


def _pillow_shrinks_rows_first() -> bool:
    """Some versions, such as 13.1, do if the height loses over twice the pixels that the width does."""
    grain = np.random.default_rng(0).integers(256, size=(64, 9), dtype=np.uint8)
    return np.array_equal(
        pillow_resized(grain, (16, 8)), pillow_resized(pillow_resized(grain, (16, 9)), (16, 8))
    )


def _bytes(values: Tensor) -> Tensor:
    return (values + 0.5).floor().clamp(0, 255)


def _bilinear_bytes(levels: Tensor, rows: _Axis, column_weights: Tensor) -> Tensor:
    """OpenCV's fixed-point arithmetic: weights have 11 bits, and each row's share is cut to quarters."""
    wide = (levels @ (column_weights * 2048).round().T / 16).floor()
    first, second = (
        (wide.index_select(2, index) * (weight[:, None] * 2048).round() / 65536).floor()
        for index, weight in rows.neighbours()
    )
    return _bytes((first + second) / 4)


def _sinc(x: Tensor) -> Tensor:
    angle = math.pi * x.clamp(min=1e-6)
    return angle.sin() / angle


def _bicubic(x: Tensor) -> Tensor:
    """Keys's kernel with a = −0.5."""
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4))


# Each has its reach, and its weight for a distance within that.
_KERNELS: dict[Resample, tuple[float, Callable[[Tensor], Tensor]]] = {
    "bilinear": (1, lambda x: 1 - x),
    "hamming": (1, lambda x: _sinc(x) * (0.54 + 0.46 * (math.pi * x).cos())),
    "bicubic": (2, _bicubic),
    "lanczos": (3, lambda x: _sinc(x) * _sinc(x / 3)),
}


class _Axis:
    """Gives (new, old) matrices of weights. In units of 1 / (2 × new) old pixels, all positions are exact."""

    def __init__(self, old: int, new: int) -> None:
        self.old, self.new = torch.scalar_tensor(old, dtype=torch.float32), new
        self._indices = torch.arange(old)
        old_centres = (2 * self._indices.float() + 1) * new
        self._centres = (2 * torch.arange(new).float() + 1) * self.old
        self._offsets = old_centres[None] - self._centres[:, None]

    def areas(self) -> Tensor:
        return _summing_to_one((self.old + self.new - self._offsets.abs()).clamp(0, 2 * self.new))

    def bilinear(self) -> Tensor:
        return _summing_to_one((2 * self.new - self._offsets.abs()).clamp(min=0))

    def neighbours(self) -> list[tuple[Tensor, Tensor]]:
        """The old pixel on each side of each new one, and its bilinear weight."""
        position = (self._centres - self.new) / (2 * self.new)
        before = position.floor()
        return [
            (index.clamp(min=0).minimum(self.old - 1).long(), 1 - (position - index).abs())
            for index in (before, before + 1)
        ]

    def pillow(self, name: Resample) -> Tensor:
        if name in ("nearest", "box"):
            return _summing_to_one(self._covered(name).float())
        reach, kernel = _KERNELS[name]
        x = self._offsets / (2 * self.old.clamp(min=self.new))  # the filter widens as the image shrinks
        return _summing_to_one(kernel(x.abs()) * (x.abs() < reach))

    def _covered(self, name: Resample) -> Tensor:
        """Rounding decides whether a pixel on the very edge counts, so this keeps to Pillow's doubles."""
        scale, old = self.old.double() / self.new, self._indices.double()
        if name == "nearest":
            steps = torch.tensor([0.5] + [1.0] * (self.new - 1), dtype=torch.float64) * scale
            return steps.cumsum(0).floor()[:, None] == old
        centres, width = (torch.arange(self.new).double()[:, None] + 0.5) * scale, scale.clamp(min=1)
        first, end = ((centres + side * width + 0.5).floor() for side in (-0.5, 0.5))
        x = (old - centres + 0.5) * (1 / width)
        return (first <= old) & (old < end) & (x > -0.5) & (x <= 0.5)


def _summing_to_one(weights: Tensor) -> Tensor:
    return weights / weights.sum(dim=1, keepdim=True)
