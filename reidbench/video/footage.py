"""Footage: a camera's frames with their times, however they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reidbench._util.hashing import file_digest
from reidbench.errors import UserError

Size = tuple[int, int]  # width, height


class Frame(NamedTuple):
    number: int  # from 1, in the order shown
    time: float  # seconds after the first frame
    pixels: np.ndarray  # upright: (H, W, 3) RGB bytes, or (H, W) counts or °C where the depth is over 8 bits


class Footage(ABC):
    """A video or a sequence of images. It holds no open file, so threads may share it."""

    path: Path
    size: Size  # of an upright frame with square pixels
    times: np.ndarray  # in seconds after the first frame: `times[number - 1]`
    has_times: bool = True  # if not, `times` follow from a nominal rate
    key_frames: np.ndarray | None = None  # the numbers of those that a reader can skip to
    is_cut_short: bool = False  # the file ends before its header says it should
    is_thermal: bool = False  # its frames have one channel, in which warmer is brighter

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def stored_size(self) -> Size:
        """The size of an upright frame before its pixels are made square. Trackers' boxes refer to it."""
        return self.size

    @cached_property
    def interval(self) -> float:
        """The usual number of seconds between two frames."""
        steps = np.diff(self.times)
        if not len(steps):
            return 1.0
        # The mean of the usual steps, since containers round timestamps.
        return float(steps[steps <= 1.4 * np.median(steps)].mean())

    @property
    def duration(self) -> float:
        return float(self.times[-1]) + self.interval

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return file_digest(self.path)

    def nearest(self, times: np.ndarray | list[float]) -> np.ndarray:
        """The number of the frame that is nearest to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times) + 1

    def spread(self, count: int, among: np.ndarray | None = None) -> list[int]:
        """Up to `count` frame numbers, one from each equal part of the footage or of the rising `among`."""
        numbers = np.arange(1, len(self) + 1) if among is None else among
        return [self._quickest(part) for part in np.array_split(numbers, count) if len(part)]

    def _quickest(self, numbers: np.ndarray) -> int:
        """The one of these frames that is quickest to read. Among equals it is the middle one."""
        if self.key_frames is not None:
            since_key = numbers - self.key_frames[np.searchsorted(self.key_frames, numbers, side="right") - 1]
            numbers = numbers[since_key == since_key.min()]
        return int(numbers[(len(numbers) - 1) // 2])

    def frames(self, numbers: Iterable[int] | None = None, size: Size | None = None) -> Iterator[Frame]:
        """Yield the frames with these numbers, or all, in order and each once. `size` resizes them."""
        wanted = range(1, len(self) + 1) if numbers is None else sorted({int(number) for number in numbers})
        if wanted and not 1 <= wanted[0] <= wanted[-1] <= len(self):
            raise UserError(f"{self.path} has frames 1 to {len(self):,}, not {wanted[0]} to {wanted[-1]}.")
        for number, pixels in zip(wanted, self._pixels(list(wanted), size or self.size), strict=True):
            yield Frame(number, float(self.times[number - 1]), pixels)

    @abstractmethod
    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        """Yield the pixels of each of these rising frame numbers, or raise `UserError`."""


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
