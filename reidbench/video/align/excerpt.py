"""Stretches of footage, small and grey, and the edge fields by which two cameras are compared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from reidbench.video.align import tuning
from reidbench.video.footage import Footage, Size


@dataclass(frozen=True, eq=False)
class Excerpt:
    times: np.ndarray
    pictures: np.ndarray  # (N, H, W), from about 0 to 255

    @classmethod
    def read(cls, footage: Footage, start: float, end: float, most_rate: float) -> Excerpt:
        """The frames from `start` to `end` seconds, thinned to about `most_rate` a second."""
        numbers = np.flatnonzero((footage.times >= start) & (footage.times <= end)) + 1
        return cls.of_frames(footage, numbers[:: max(1, round(1 / footage.interval / most_rate))])

    @classmethod
    def of_frames(cls, footage: Footage, numbers: np.ndarray) -> Excerpt:
        numbers = np.unique(numbers)
        size = working_size(footage.size)
        pictures = np.empty((0, size[1], size[0]), np.uint8)
        for place, (_, _, pixels) in enumerate(footage.frames(numbers.tolist(), size)):
            if place == 0:
                pictures = np.empty((len(numbers), size[1], size[0]), "u1" if pixels.itemsize == 1 else "f4")
            pictures[place] = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
        if pictures.dtype != np.uint8:
            low, high = np.percentile(pictures[:, ::4, ::4], (0.1, 99.9))
            np.subtract(pictures, low, out=pictures)
            np.multiply(pictures, 255 / (high - low or 1), out=pictures)
        return cls(footage.times[numbers - 1], pictures)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def size(self) -> Size:
        return self.pictures.shape[2], self.pictures.shape[1]

    @cached_property
    def still(self) -> np.ndarray:
        """The mean picture, in which noise, smoke and passers-by fade."""
        return self.pictures.mean(axis=0, dtype=np.float32)

    @property
    def steadiness(self) -> float:
        """The share of a frame's detail that the mean picture keeps. A camera that moves makes it small."""
        single = np.mean([_detail(picture) for picture in self.pictures[:: max(1, len(self) // 8)]])
        return float(_detail(self.still) / (single or 1))

    def nearest(self, times: np.ndarray) -> np.ndarray:
        """The place of the picture that is nearest to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)


def _detail(picture: np.ndarray) -> float:
    return float(abs(cv2.Laplacian(cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1.5), -1)).mean())


def working_size(size: Size, long_side: int = tuning.EXCERPT_SIDE) -> Size:
    factor = min(1.0, long_side / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def running_mean(values: np.ndarray, count: int) -> np.ndarray:
    """The mean of `count` neighbours along the first axis, which is time."""
    columns = values.reshape(len(values), -1)
    return cv2.blur(columns, (1, count), borderType=cv2.BORDER_REFLECT).reshape(values.shape)


def edge_field(grey: np.ndarray, blur: float = 0.8) -> np.ndarray:
    """The (H, W, 2) field of a picture whose values span about 0 to 255.

    Colour and heat share the directions of their edges, but not which side is brighter. So each gradient is
    stored with its angle doubled, and is scaled by the contrast around it.
    """
    smooth = cv2.GaussianBlur(grey.astype(np.float32, copy=False), (0, 0), blur)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    across, down = dx * dx, dy * dy
    energy = across + down
    weight = 1 / (energy + cv2.blur(energy, tuning.EDGE_NEIGHBOURHOOD) + tuning.EDGE_NOISE**2)
    return cv2.merge([(across - down) * weight, 2 * dx * dy * weight])


def whitened(field: np.ndarray, blur: float = 3.0) -> np.ndarray:
    """Remove a field's local mean, such as a staircase's, and even out its strength. Chance then scores 0."""
    detail = field - cv2.GaussianBlur(field, (0, 0), blur)
    energy = cv2.GaussianBlur(detail[..., 0] ** 2 + detail[..., 1] ** 2, (0, 0), 2 * blur)
    return detail / np.sqrt(energy + 0.5 * energy.mean() + 1e-12)[..., None]
