"""Take a pair's boxes from its thermal camera, when the visible one is too dark to show the people."""

from collections.abc import Sequence

import cv2
import numpy as np

from reidbench.video.boxes import overlaps
from reidbench.video.footage import Footage
from reidbench.video.paired import PairedFootage
from reidbench.video.thermal import sample_of
from reidbench.video.tracks import Box

_DARK = 32  # a median grey level
_LEAST_IN_VIEW = 0.95  # of a box


def is_dark(visible: Footage) -> bool:
    return bool(np.median(cv2.cvtColor(sample_of(visible), cv2.COLOR_RGB2GRAY)) < _DARK)


def as_visible(paired: PairedFootage, thermal: Sequence[Box]) -> list[Box]:
    """Move thermal boxes to the visible view, and to the nearest visible frame, where there is one."""
    twins = paired.twins(range(1, len(paired.visible) + 1))
    furthest_first = sorted(twins, key=lambda number: -twins[number][1])
    nearest = {twins[number][0]: number for number in furthest_first}
    filmed = [box for box in thermal if box.frame in nearest]
    corners = paired.in_visible(np.array([box.corners for box in filmed]))
    corners[:, 2:] -= corners[:, :2]
    return [
        Box(nearest[box.frame], box.track, *place)
        for box, place in zip(filmed, corners.round(1).tolist(), strict=True)
    ]


def in_shared_view(paired: PairedFootage, boxes: Sequence[Box]) -> list[Box]:
    """The visible boxes that both cameras see."""
    shares = overlaps(np.reshape([box.corners for box in boxes], (-1, 4)), np.array([paired.shared_view]))
    return [box for box, [share] in zip(boxes, shares, strict=True) if share >= _LEAST_IN_VIEW]
