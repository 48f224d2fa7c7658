"""Translators that learn nothing. A real translator should beat both."""

from collections.abc import Sequence

import numpy as np

from reidbench import Image, Translator


def _variants(levels: np.ndarray, count: int) -> np.ndarray:
    """Equal variants, in nominal °C, of an image whose levels run from 0 to 1."""
    return np.broadcast_to(Image(levels, "infrared").celsius(), (count, *levels.shape))


class Grey(Translator):
    """The colour image in grey, so that bright is warm."""

    reusable = True

    def translate(self, images: Sequence[Image], count: int) -> list[np.ndarray]:
        return [_variants(image.grey(), count) for image in images]


class InvertedGrey(Translator):
    """The colour image in inverted grey, so that dark is warm."""

    reusable = True

    def translate(self, images: Sequence[Image], count: int) -> list[np.ndarray]:
        return [_variants(1 - image.grey(), count) for image in images]
