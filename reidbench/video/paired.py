"""Visible and thermal footage together, frame by frame."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.video.align import geometry
from reidbench.video.align.alignment import Alignment
from reidbench.video.footage import Footage

# A thermal frame stands for any instant within this many seconds, or within 0.6 of its usual interval.
_NEAR_ENOUGH = 0.06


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
    def shared_view(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the part of a visible frame that both cameras see."""
        left, top, right, bottom = map(round, self.alignment.shared_view)
        return left, top, right, bottom

    def twins(self, numbers: Iterable[int]) -> dict[int, tuple[int, float]]:
        """For each visible frame with a thermal frame near it: that one's number, and the seconds between."""
        wanted = np.array(sorted({number for number in numbers if 1 <= number <= len(self.visible)}), int)
        times = self.alignment.infrared_times(self.visible.times[wanted - 1])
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

    def in_visible(self, thermal: np.ndarray) -> np.ndarray:
        """Where boxes of the thermal view are in the visible one. Both are rows of corners."""
        back = np.linalg.inv(self.alignment.mapping)
        outlines = [geometry.mapped(back, geometry.corners(*box[:4])) for box in thermal]
        return np.reshape([[*points.min(axis=0), *points.max(axis=0)] for points in outlines], (-1, 4))

    def registered(self, frame: PairedFrame, box: tuple[int, int, int, int] | None = None) -> np.ndarray:
        """The thermal picture of a visible box (left, top, right, bottom), by default of the whole frame.

        Where the thermal view ends, its edge is repeated.
        """
        left, top, right, bottom = box or (0, 0, *self.visible.size)
        mapping = self.alignment.mapping @ geometry.shifting(left, top)
        # A cubic would overshoot at edges, and make up temperatures.
        interpolation = cv2.INTER_CUBIC if frame.infrared.dtype == np.uint8 else cv2.INTER_LINEAR
        return geometry.warped(
            frame.infrared, mapping, (right - left, bottom - top), interpolation=interpolation
        )
