"""Boxes, their tracks and classes, and the geometry of rows of left, top, right and bottom."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.errors import UserError

LeftOut = dict[str, list[int]]  # for each reason, the track of each box
PERSON_NAMES = ("person", "people", "pedestrian", "pedestrians", "human", "persons", "humans")  # of a class
_REPEAT_IOU = 0.6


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

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2


class Track(NamedTuple):
    """One pass of one person through one video."""

    number: int  # from 1, in the order of appearance
    start: float  # seconds after the video's first frame
    end: float
    boxes: list[Box]  # those that make the best crops, in the order of time. There is at least one.


def by_frame(boxes: Iterable[Box]) -> defaultdict[int, list[Box]]:
    frames = defaultdict(list)
    for box in boxes:
        frames[box.frame].append(box)
    return frames


def report_left_out(source: object, left_out: LeftOut, kept: Iterable[Box], refusal: str) -> None:
    """Count the boxes and tracks that are left out. Raise the `refusal` if none is kept."""
    tracks = {box.track for box in kept}
    counts = [f"left out, as {reason}: {len(ids):,}." for reason, ids in left_out.items()]
    if not tracks:
        raise UserError(" Boxes ".join([refusal, *counts]))
    for count in counts:
        notice(f"{source}: boxes {count}")
    if lost := {track for ids in left_out.values() for track in ids if track >= 0} - tracks:
        notice(f"{source}: tracks left out, as no box remains: {len(lost):,} ({listed(map(str, lost))}).")


def person_classes(source: object, names: Mapping[str, str], given: str | None) -> set[str]:
    """Return the classes that are people: the `given` one, or else those with a usual name for people.

    `names` has the name of each class, by the class as the file writes it. An unnamed class names itself.
    """
    wanted = PERSON_NAMES if given is None else (given.lower(),)
    if people := {label for label, name in names.items() if name.lower() in wanted or label == given}:
        return people
    raise which_class(source, names)


def which_class(source: object, names: Mapping[str, str]) -> UserError:
    shown = listed((name if name == label else f"{label} ({name})" for label, name in names.items()), 20)
    return UserError(f"{source} has the classes {shown or 'none'}. Say which is people, with --person-class.")


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:4] - boxes[:, :2]).clip(0).prod(axis=1)


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(0).prod(axis=2)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of each box in `first` that each box in `second` covers."""
    return _intersections(first, second) / areas(first)[:, None].clip(1e-9)


def share_inside(boxes: np.ndarray, view: tuple[float, ...]) -> np.ndarray:
    """The share of each box that lies inside one other."""
    return overlaps(boxes, np.array([view]))[:, 0]


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over union of each box in `first` with each box in `second`."""
    common = _intersections(first, second)
    return common / (areas(first)[:, None] + areas(second) - common).clip(1e-9)


def distinct(found: np.ndarray) -> np.ndarray:
    """Drop each box that repeats one with a higher score, which is the fifth column."""
    found = found[np.argsort(-found[:, 4], kind="stable")]
    return found[~np.tril(iou(found, found) > _REPEAT_IOU, -1).any(axis=1)]


def moved(boxes: np.ndarray, change: tuple[float, ...] | np.ndarray) -> np.ndarray:
    """Move the corners of boxes, by four numbers that count in each box's own width and height."""
    return boxes + np.tile(boxes[..., 2:] - boxes[..., :2], 2) * change


def label_text(boxes: np.ndarray, person: int) -> str:
    """Return a YOLO label file's text for boxes given as corners, in fractions of the frame."""
    centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    return "".join(f"{person} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for x, y, w, h in centred.tolist())
