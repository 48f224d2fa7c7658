"""Open what a camera wrote: a video file, a folder of frames or a TIFF stack."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.hashing import digest, file_digest
from reidbench.data.folders import file_names
from reidbench.data.io.decode import count_pages, read_stored, read_stored_pages
from reidbench.errors import UserError
from reidbench.video.footage import Footage, Size
from reidbench.video.video_file import VideoFile


def open_footage(path: Path, rate: float | None = None) -> Footage:
    """Open footage, and read its frames' times.

    Args:
        path: A video, a folder of frames, or a TIFF file with a frame on each page.
        rate: Frames a second, in place of any times that the footage has.
    """
    if rate is not None and not 0 < rate < 1e6:
        raise UserError(f"The frame rate of {path} must be a positive number of frames a second, not {rate}.")
    if path.is_dir():
        return FrameFolder(path, rate)
    if not path.is_file():
        raise UserError(f"No such video: {path}.")
    if path.suffix.lower() in (".tif", ".tiff"):
        return TiffStack(path, rate)
    return VideoFile(path, rate)


NOMINAL_RATE = 30.0  # frames a second, for images that come with no rate
_UNIX_SECONDS = (9e8, 1.95e9)  # 1998 to 2031, which no date written as YYYYMMDD... falls in


class ImageSequence(Footage):
    has_times: bool  # if not, `times` follow from `NOMINAL_RATE`

    def _start(self, ticks: np.ndarray, rate: float | None) -> None:
        self.times, self.has_times = ticks / (rate or NOMINAL_RATE), rate is not None
        first = next(self._stored([1]))
        self.size, self._type = (first.shape[1], first.shape[0]), first.dtype

    def _stored(self, numbers: list[int]) -> Iterator[np.ndarray]:
        raise NotImplementedError

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        for number, values in zip(numbers, self._stored(numbers), strict=True):
            if (values.shape[1::-1], values.dtype) != (self.size, self._type):
                raise UserError(
                    f"Frame {number:,} of {self.path} differs from the first in size or depth, so they are "
                    "not one recording. Split them."
                )
            if values.dtype == np.uint8 and values.ndim == 2:
                values = cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)
            yield values if size == self.size else cv2.resize(values, size, interpolation=cv2.INTER_AREA)


class FrameFolder(ImageSequence):
    """Images in the order of the numbers in their names.

    A gap in a counter is a dropped frame, and names that are Unix times give the frames' times.
    """

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self.path = path
        self.names = sorted(file_names(path), key=_numbers_and_words)
        if not self.names:
            raise UserError(f"There are no frames in {path}.")
        if len({Path(name).stem for name in self.names}) < len(self.names):
            raise UserError(f"{path} has frames of one name in two formats. Keep one format in the folder.")
        last_numbers = [re.findall(r"\d{1,19}(?:\.\d+)?", Path(name).stem)[-1:] for name in self.names]
        labels = np.array([float(found[0]) if found else np.nan for found in last_numbers])
        steps = np.diff(labels)
        rises = len(steps) > 0 and bool((steps > 0).all())
        if rises and rate is None and (per_second := _unix_ticks_per_second(labels[0])):
            self._start(labels - labels[0], per_second)
        elif rises and np.median(steps) == 1 and labels[-1] - labels[0] < 2 * len(labels):
            self._start(labels - labels[0], rate)
        else:
            self._start(np.arange(len(labels)), rate)

    @cached_property
    def digest(self) -> str:
        return digest([file_digest(self.path / name) for name in self.names])

    def _stored(self, numbers: list[int]) -> Iterator[np.ndarray]:
        return (read_stored(self.path / self.names[number - 1]) for number in numbers)


class TiffStack(ImageSequence):
    def __init__(self, path: Path, rate: float | None = None) -> None:
        self.path = path
        self._start(np.arange(count_pages(path)), rate)

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)

    def _stored(self, numbers: list[int]) -> Iterator[np.ndarray]:
        return read_stored_pages(self.path, [number - 1 for number in numbers])


def _numbers_and_words(name: str) -> list[str | float]:
    """A sort key that puts frame10 after frame9."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", Path(name).stem.lower())
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _unix_ticks_per_second(label: float) -> float | None:
    """1 for a Unix time in seconds, 1,000 for one in milliseconds, and so on. None for another label."""
    earliest, latest = _UNIX_SECONDS
    return next((unit for unit in (1, 1e3, 1e6, 1e9) if earliest < label / unit < latest), None)
