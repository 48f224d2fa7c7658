"""A stretch of footage, small and grey, held in memory."""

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
    return cv2.blur(values.reshape(len(values), -1), (1, count), borderType=cv2.BORDER_REFLECT).reshape(
        values.shape
    )
