"""What the generators see of a colour image, and at what size they draw."""

from typing import NamedTuple

import cv2
import numpy as np

from reidbench import Image
from reidbench.methods import resized

_NOISE = 8  # of 255: differences of colour well below this count for little
_STRONGEST_EDGE = np.log1p(255 * np.sqrt(3) / _NOISE)


def edge_maps(pixels: np.ndarray) -> list[np.ndarray]:
    """How much the colour changes across and down, on a logarithmic scale from 0 to 255.

    Clothes have any colour, so an outline says more than the colours on its sides. A small network takes long
    to learn that.
    """
    maps = []
    for direction in ((1, 0), (0, 1)):
        change = cv2.Sobel(pixels, cv2.CV_32F, *direction, ksize=1)
        length = np.sqrt(cv2.transform(change * change, np.ones((1, 3))))
        maps.append(np.log(1 + length / _NOISE) * np.float32(255 / _STRONGEST_EDGE))
    return maps


class View(NamedTuple):
    size: tuple[int, int]  # at which edges, S and T are found
    half_size: bool = False
    edges: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the generators' inputs and outputs."""
        return (self.size[0] // 2, self.size[1] // 2) if self.half_size else self.size

    @property
    def channels(self) -> int:
        return 5 if self.edges else 3

    def shrunk(self, pixels: np.ndarray) -> np.ndarray:
        return resized(pixels, self.shape)

    def of(self, colour: Image) -> np.ndarray:
        """Return the (height, width, channels) bytes that the generators are given."""
        pixels = resized(colour.pixels, self.size)
        edges = [self.shrunk(edge).round().astype(np.uint8) for edge in edge_maps(pixels)] if self.edges else []
        return np.dstack([self.shrunk(pixels), *edges])
