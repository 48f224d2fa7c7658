"""Histograms of oriented gradients (Dalal and Triggs, 2005), matched by Euclidean distance."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from annotated_types import Interval

from reidbench import EmbeddingMethod, Image, UserError
from reidbench.methods import is_small, resized, thread_map


class Hog(EmbeddingMethod):
    """Grey-scale HOG. It needs no training, and unsigned gradients ignore which side is brighter."""

    reusable = True
    metric = "euclidean"

    height: Annotated[int, Interval(ge=4, le=512)] = 128
    width: Annotated[int, Interval(ge=4, le=512)] = 64
    cell: Annotated[int, Interval(ge=2, le=256)] = 8
    bins: Annotated[int, Interval(ge=2, le=36)] = 9

    def __post_init__(self) -> None:
        if 2 * self.cell > min(self.height, self.width):
            raise UserError(
                f"A block of 2×2 cells of {self.cell} pixels does not fit in {self.height}×{self.width}. "
                "Set a smaller cell, or a larger height and width."
            )

    def resized_grey(self, image: Image) -> np.ndarray:
        grey = np.ascontiguousarray(image.grey(), np.float32)
        return resized(grey, (self.height, self.width), average="either")

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        from reidbench_plugins.hog.kernel import descriptor

        def describe(image: Image) -> np.ndarray:
            return descriptor(self.resized_grey(image), self.cell, self.bins)

        return np.stack(thread_map(describe, images, threads=not all(map(is_small, images))))
