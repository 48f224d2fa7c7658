"""Open what a camera wrote: a video file, a folder of frames or a TIFF stack."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.hashing import digest, file_digest
from reidbench.data.folders import file_names
from reidbench.data.io.decode import count_pages, read_stored, read_stored_pages
from reidbench.data.times import NOMINAL_FRAME_RATE
from reidbench.errors import UserError
from reidbench.video.align.geometry import shrunk, size_of
from reidbench.video.footage import Footage, Size
from reidbench.video.video_file import VideoFile

_UNIX_SECONDS = (9e8, 1.95e9)  # 1998 to 2031, which no date written as YYYYMMDD... falls in


def open_footage(path: Path, rate: float | None = None) -> Footage:
    """Open footage, and read its frames' times. A `rate`, in frames a second, replaces them."""
    if rate is not None and not 0 < rate < 1e6:
        raise UserError(f"The frame rate of {path} must be a positive number of frames a second, not {rate}.")
    if not (path.is_dir() or path.is_file()):
        raise UserError(f"No such video: {path}.")
    are_images = path.is_dir() or path.suffix.lower() in (".tif", ".tiff")
    return ImageSequence(path, rate) if are_images else VideoFile(path, rate)


class ImageSequence(Footage):
    """A folder's images in the order of the numbers in their names, or the pages of a TIFF file."""

    def __init__(self, path: Path, rate: float | None) -> None:
        self.path = path
        self.names = _frame_names(path) if path.is_dir() else []
        ticks, rate = _clock(self.names, rate) if self.names else (np.arange(count_pages(path)), rate)
        self.times, self.has_times = ticks / (rate or NOMINAL_FRAME_RATE), rate is not None
        first = next(self._stored([1]))
        self.size, self._type = size_of(first), first.dtype

    @cached_property
    def digest(self) -> str:
        digests = [file_digest(self.path / name) for name in self.names]
        return digest(digests) if self.names else file_digest(self.path)

    def _stored(self, numbers: list[int]) -> Iterator[np.ndarray]:
        if self.names:
            return (read_stored(self.path / self.names[number - 1]) for number in numbers)
        return read_stored_pages(self.path, [number - 1 for number in numbers])

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        for number, values in zip(numbers, self._stored(numbers), strict=True):
            if (size_of(values), values.dtype) != (self.size, self._type):
                raise UserError(
                    f"Frame {number:,} of {self.path} differs from the first in size or depth, so they are "
                    "not one recording. Split them."
                )
            if values.dtype == np.uint8 and values.ndim == 2:
                values = cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)
            yield values if size == self.size else shrunk(values, size)


def _frame_names(folder: Path) -> list[str]:
    def numbers_and_words(name: str) -> list[str | float]:  # puts frame10 after frame9
        parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", Path(name).stem.lower())
        return [float(part) if place % 2 else part for place, part in enumerate(parts)]

    names = sorted(file_names(folder), key=numbers_and_words)
    if not names:
        raise UserError(f"There are no frames in {folder}.")
    if len({Path(name).stem for name in names}) < len(names):
        raise UserError(f"{folder} has frames of one name in two formats. Keep one format in the folder.")
    return names


def _clock(names: list[str], rate: float | None) -> tuple[np.ndarray, float | None]:
    """Each frame's ticks after the first, and the ticks in a second if that is known.

    A gap in a counter is a dropped frame, and names that are Unix times give the frames' times.
    """
    last_numbers = [re.findall(r"\d{1,19}(?:\.\d+)?", Path(name).stem)[-1:] for name in names]
    labels = np.array([float(found[0]) if found else np.nan for found in last_numbers])
    ticks, steps = labels - labels[0], np.diff(labels)
    if len(steps) and (steps > 0).all():
        for per_second in (1, 1e3, 1e6, 1e9):
            if rate is None and _UNIX_SECONDS[0] < labels[0] / per_second < _UNIX_SECONDS[1]:
                return ticks, per_second
        if np.median(steps) == 1 and ticks[-1] < 2 * len(ticks):
            return ticks, rate
    return np.arange(len(names)), rate
