"""Tracks: the boxes of people over time."""

from typing import NamedTuple

PERSON_NAMES = ("person", "people", "pedestrian", "pedestrians", "human", "persons", "humans")  # of a class


class Box(NamedTuple):
    frame: int  # from 1; of the visible footage, where there is a pair
    track: int
    left: float
    top: float
    width: float
    height: float

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.left + self.width, self.top + self.height


class Track(NamedTuple):
    """One pass of one person through one video."""

    number: int  # from 1, in the order of appearance
    start: float  # seconds after the video's first frame
    end: float
    boxes: list[Box]  # those that make the best crops, in the order of time. There is at least one.
