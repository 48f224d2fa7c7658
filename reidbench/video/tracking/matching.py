"""Decide which detection continues which track. A detection that is in doubt continues none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from norfair import Detection, Tracker
from norfair.distances import Distance
from norfair.filter import OptimizedKalmanFilterFactory

from reidbench.video.boxes import iou
from reidbench.video.tracking import tuning
from reidbench.video.tracking.selection import change_of_look

_NO_MATCH = 10.0
_STRIPES, _QUARTILES = 4, (25, 50, 75)


@dataclass(eq=False)
class Sighting:
    """One detection, with what the frames around it add."""

    box: np.ndarray
    score: float
    look: np.ndarray
    earlier: np.ndarray  # the box, carried back through each frame to the detector's last one
    carried: np.ndarray  # the box, carried on to the present
    age: int = 0  # runs of the detector since this one
    doubtful: bool = False
    shared: float = 0.0  # its IoU with where a missed person should be: the box may hold both


def look_of(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Quartiles of CIELAB colour in a few stripes down the middle of the box."""
    left, top, right, bottom = box
    inset = (right - left) / 4
    middle = picture[int(top) : int(bottom) + 1, int(left + inset) : int(right - inset) + 1]
    small = cv2.resize(middle, (8, 8 * _STRIPES), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    colours = cv2.cvtColor(
        np.broadcast_to(np.atleast_3d(small), (*small.shape[:2], 3)).copy(), cv2.COLOR_RGB2Lab
    )
    return np.percentile(colours.reshape(_STRIPES, -1, 3), _QUARTILES, axis=1).reshape(-1, 3)


class Matcher:
    """Norfair's tracker, with costs from optical flow, its Kalman filter and each person's colours."""

    def __init__(self, patience: int, is_thermal: bool) -> None:
        """A track ends when its person has been missed `patience` times."""
        self._tracker = Tracker(
            "iou",
            distance_threshold=tuning.MOST_COST,
            hit_counter_max=patience,
            initialization_delay=0,
            past_detections_length=0,
            filter_factory=OptimizedKalmanFilterFactory(R=4, Q=2, vel_variance=100),
        )
        self._tracker.distance_function = _Costs(
            tuning.MOST_THERMAL_CHANGE_UNSEEN if is_thermal else tuning.MOST_CHANGE_UNSEEN
        )

    @property
    def last_sightings(self) -> dict[int, Sighting]:
        """The last sighting of each track that may still go on."""
        return {int(track.id or 0): track.last_detection.data for track in self._tracker.tracked_objects}

    def update(self, sightings: Sequence[Sighting]) -> None:
        """Give each sighting to a track, or start one with it, or mark it as doubtful."""
        for last in self.last_sightings.values():
            last.age += 1
        self._tracker.update([Detection(sighting.box.reshape(2, 2), data=sighting) for sighting in sightings])
        # This ends the tracks that fork, and those that Norfair has just started from doubtful sightings.
        self._tracker.tracked_objects = [
            track for track in self._tracker.tracked_objects if not track.last_detection.data.doubtful
        ]
        missed = [
            track.estimate.ravel()
            for track in self._tracker.tracked_objects
            if _is_established(track) and 1 <= track.last_detection.data.age <= tuning.MISSES_WHILE_MERGED
        ]
        for sighting in sightings:
            sighting.shared = float(iou(sighting.box[None], np.reshape(missed, (-1, 4))).max(initial=0))


def _is_established(track: Any) -> bool:
    """Whether it has had two detections or more."""
    return bool(track.last_detection.age > 0)


class _Costs(Distance):
    def __init__(self, most_change_unseen: float) -> None:
        self._most_change_unseen = most_change_unseen

    def get_distances(self, objects: Sequence[Any], candidates: Sequence[Any] | None) -> np.ndarray:
        sightings = [candidate.data for candidate in candidates or ()]
        if not (objects and sightings):
            return np.empty((len(sightings), len(objects)))
        costs = np.column_stack([_costs(track, sightings, self._most_change_unseen) for track in objects])
        established = np.array([_is_established(track) for track in objects])
        contested, forked = _doubts(
            costs, established, np.array([sighting.score >= tuning.SURE for sighting in sightings])
        )
        for row in contested:
            sightings[row].doubtful, costs[row] = True, _NO_MATCH
        for column in forked:
            objects[column].last_detection.data.doubtful, costs[:, column] = True, _NO_MATCH
        return costs


def _costs(track: Any, sightings: Sequence[Sighting], most_change_unseen: float) -> np.ndarray:
    last: Sighting = track.last_detection.data
    boxes = np.array([sighting.box for sighting in sightings])
    by_flow, by_filter = iou(np.array([last.carried, track.estimate.ravel()]), boxes)
    if last.age == 1:
        by_flow_back = iou(last.box[None], np.array([sighting.earlier[0] for sighting in sightings]))[0]
        overlap = np.sort([by_flow, by_flow_back, by_filter], axis=0)[1:].mean(axis=0)  # one may fail
    else:
        overlap = np.maximum(by_flow, by_filter)
    most_change = tuning.MOST_CHANGE if last.age == 1 else most_change_unseen
    change = change_of_look(np.array([sighting.look for sighting in sightings]), last.look)
    resize = np.abs(np.log((boxes[:, 3] - boxes[:, 1]) / (last.box[3] - last.box[1])))
    possible = (
        (overlap >= tuning.LEAST_OVERLAP) & (change <= most_change) & (resize <= np.log(tuning.MOST_RESIZE))
    )
    return np.where(possible, 1 - overlap + change / most_change, _NO_MATCH)


def _doubts(costs: np.ndarray, established: np.ndarray, sure: np.ndarray) -> tuple[set[int], set[int]]:
    """The detections (rows) that could be either of two people, and the tracks (columns) that could.

    A match is in doubt if it has a close rival. When two people merge into one box, an `established` track
    is left over, and when they part, a `sure` detection is. These are rivals even from further behind.
    """
    left, contested, matches = costs.copy(), set(), {}
    while (best := left.min()) < tuning.MOST_COST:  # the best first, as Norfair matches them
        row, column = map(int, np.unravel_index(left.argmin(), left.shape))
        rows = np.flatnonzero(left[:, column] < best + tuning.LEAST_LEAD)
        if len(rows) > 1 or (left[row] < best + tuning.LEAST_LEAD).sum() > 1:
            contested.update(rows.tolist())
        matches[row] = column
        left[rows], left[:, column] = _NO_MATCH, _NO_MATCH
    spare_tracks = established & ~np.isin(np.arange(len(established)), list(matches.values()))
    spare_detections = sure & ~np.isin(np.arange(len(sure)), list(matches))
    forked = set()
    for row, column in matches.items():
        near = costs[row, column] + tuning.LEAST_LEAD_OVER_SPARE
        if (costs[row, spare_tracks] < near).any():
            contested.add(row)
        if (costs[spare_detections, column] < near).any():
            forked.add(column)
    return contested, forked
