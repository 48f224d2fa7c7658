"""Visible and thermal footage together, frame by frame, and the overlay that shows their alignment."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reidbench._util.files import write_file
from reidbench.data.io.raster import save_pixels
from reidbench.video.align import geometry
from reidbench.video.align.alignment import Alignment
from reidbench.video.footage import Footage

PixelBox = tuple[int, int, int, int]  # left, top, right and bottom

# A thermal frame stands for any instant within this many seconds, or within 0.6 of its usual interval.
_NEAR_ENOUGH = 0.06
_INSTANTS = 3  # in the overlay
_PANEL_WIDTH = 640
_EDGE_COLOUR = (0, 255, 0)
_EDGE_SHARE = 0.04  # of the pixels, at most, start an edge


class PairedFrame(NamedTuple):
    number: int  # of the visible frame
    time: float
    visible: np.ndarray
    infrared: np.ndarray  # one channel, in the thermal camera's own view


@dataclass(frozen=True)
class PairedFootage:
    visible: Footage
    infrared: Footage
    alignment: Alignment

    @property
    def shared_view(self) -> PixelBox:
        """The part of a visible frame that both cameras see."""
        left, top, right, bottom = map(round, self.alignment.shared_view)
        return left, top, right, bottom

    def twins(self, numbers: Iterable[int]) -> dict[int, tuple[int, float]]:
        """For each visible frame with a thermal frame near it: that one's number, and the seconds between."""
        wanted = np.array(sorted({number for number in numbers if 1 <= number <= len(self.visible)}), int)
        times = (self.visible.times[wanted - 1] - self.alignment.offset) / (1 + self.alignment.drift)
        nearest = self.infrared.nearest(times)
        gaps = abs(self.infrared.times[nearest - 1] - times)
        near = gaps <= max(_NEAR_ENOUGH, 0.6 * self.infrared.interval)
        found = zip(nearest[near].tolist(), gaps[near].tolist(), strict=True)
        return dict(zip(wanted[near].tolist(), found, strict=True))

    def frames(self, numbers: Iterable[int]) -> Iterator[PairedFrame]:
        """Yield these visible frames with their thermal twins. Frames that have no twin are left out."""
        twins = self.twins(numbers)
        thermal_frames = self.infrared.frames(twin for twin, _ in twins.values())
        thermal = None
        for frame in self.visible.frames(twins):
            if thermal is None or thermal.number != twins[frame.number][0]:
                thermal = next(thermal_frames)
            yield PairedFrame(frame.number, frame.time, frame.pixels, thermal.pixels)

    def thermal_views(self, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each of these visible frames' numbers, with its thermal twin warped onto the visible view."""
        number_of = {twin: number for number, (twin, _) in self.twins(numbers).items()}
        for frame in self.infrared.frames(number_of):
            view = geometry.warped(frame.pixels, self.alignment.mapping, self.visible.size)
            yield number_of[frame.number], view

    def in_visible(self, thermal: np.ndarray) -> np.ndarray:
        """Where boxes of the thermal view are in the visible one. Both are rows of corners."""
        back = np.linalg.inv(self.alignment.mapping)
        outlines = [geometry.mapped(back, geometry.corners(*box[:4])) for box in thermal]
        return np.reshape([[*points.min(axis=0), *points.max(axis=0)] for points in outlines], (-1, 4))

    def registered(self, frame: PairedFrame, box: PixelBox) -> np.ndarray:
        """The thermal picture of a box in the visible view. Where the thermal view ends, its edge repeats."""
        left, top, right, bottom = box
        mapping, size = self.alignment.mapping @ geometry.shifting(left, top), (right - left, bottom - top)
        return geometry.warped(frame.infrared, mapping, size, interpolation=enlarging(frame.infrared))

    def save_alignment(self, folder: Path, name: str) -> None:
        """Save the alignment, and an overlay of three instants: colour, thermal edges on it, and thermal."""
        write_file(folder / f"{name}.json", self.alignment.model_dump_json(indent=2) + "\n")
        twins = self.twins(range(1, len(self.visible) + 1))
        # Where the thermal camera is slower, only some visible frames show the same instant as their twins.
        close = [number for number, (_, gap) in twins.items() if gap <= 0.6 * self.visible.interval]
        numbers = self.visible.spread(_INSTANTS, np.array(close or list(twins)))
        if rows := [_overlay_row(self, frame) for frame in self.frames(numbers)]:
            save_pixels(folder / f"{name}.png", np.vstack(rows))


def enlarging(pixels: np.ndarray) -> int:
    """The interpolation for these pixels. A cubic would overshoot at edges, and make up temperatures."""
    return cv2.INTER_CUBIC if pixels.dtype == np.uint8 else cv2.INTER_LINEAR


def _overlay_row(paired: PairedFootage, frame: PairedFrame) -> np.ndarray:
    width, height = paired.visible.size
    size = (_PANEL_WIDTH, max(1, round(height * _PANEL_WIDTH / width)))
    thermal = paired.registered(frame, (0, 0, width, height)).astype(np.float32)
    low, high = np.percentile(thermal, (0.5, 99.5))
    shown = np.sqrt(((thermal - low) / max(high - low, 1e-6)).clip(0, 1))  # the root brings out cold scenery
    mask = np.zeros((height, width), np.uint8)
    left, top, right, bottom = paired.shared_view
    mask[top:bottom, left:right] = 1
    pictures = frame.visible, (255 * shown).astype(np.uint8), mask
    visible, grey, seen = (geometry.shrunk(picture, size) for picture in pictures)
    dx, dy = cv2.spatialGradient(cv2.GaussianBlur(grey, (0, 0), 1.5))
    strong = max(float(np.quantile(np.hypot(dx, dy), 1 - _EDGE_SHARE)), 8.0)
    overlaid = visible.copy()
    overlaid[(cv2.Canny(dx, dy, strong / 2, strong, L2gradient=True) > 0) & (seen > 0)] = _EDGE_COLOUR
    return np.hstack([visible, overlaid, cv2.cvtColor(grey * seen, cv2.COLOR_GRAY2RGB)])
