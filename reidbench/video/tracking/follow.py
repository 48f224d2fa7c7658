"""Follow the people in one video, from the detector's boxes. A detection in doubt continues no track."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import cv2
import numpy as np
from norfair import Detection, Tracker
from norfair.distances import Distance
from norfair.filter import OptimizedKalmanFilterFactory

from reidbench.video.align.geometry import fitted, shrunk
from reidbench.video.boxes import distinct, iou, overlaps
from reidbench.video.footage import Footage, as_grey
from reidbench.video.tracking import tuning
from reidbench.video.tracking.scan import exposed, frames_at_rate
from reidbench.video.tracking.selection import Position, change_of_look

# Points on a person's head and trunk, as fractions of the box. Legs swing, and the corners are background.
_POINTS = np.array([(x, y) for x in (0.35, 0.5, 0.65) for y in (0.12, 0.22, 0.32, 0.42, 0.52)])
_STRIPES, _QUARTILES = 4, (25, 50, 75)
_NO_MATCH = 10.0


@dataclass(eq=False)
class _Sighting:
    """One detection, with what the frames around it add."""

    box: np.ndarray
    score: float
    look: np.ndarray
    earlier: np.ndarray  # the box, carried back through each frame to the detector's last one
    carried: np.ndarray  # the box, carried on to the present
    age: int = 0  # runs of the detector since this one
    doubtful: bool = False
    shared: float = 0.0  # its IoU with where a missed person should be: the box may hold both


class Follower(Distance):
    """Norfair's tracker, with costs from optical flow, its Kalman filter and each person's colours.

    The detector runs on `rate` frames a second. `left_out` counts the detections that are in doubt.
    """

    def __init__(self, footage: Footage, rate: float, left_out: Counter[str]) -> None:
        self._footage, self._rate, self._left_out = footage, rate, left_out
        self._size = fitted(footage.size, tuning.FLOW_WIDTH)
        self._to_footage = np.tile(np.divide(footage.size, self._size), 2)  # scales a box from `_size`
        self._tracks: dict[int, list[Position]] = defaultdict(list)
        self._tracker = Tracker(
            "iou",
            distance_threshold=tuning.MOST_COST,
            hit_counter_max=max(round(tuning.PATIENCE * rate), 2),
            initialization_delay=0,
            past_detections_length=0,
            filter_factory=OptimizedKalmanFilterFactory(R=4, Q=2, vel_variance=100),
        )
        self._tracker.distance_function = self

    def follow(self, detected: list[int], detections: Iterable[np.ndarray]) -> Iterator[list[Position]]:
        """Take the detector's rows for each of these frames, and yield each track when it ends."""
        between = frames_at_rate(self._footage, self._rate * tuning.FRAMES_FOR_A_DETECTION)
        frames = self._footage.frames([*detected, *between], self._size)
        greys: dict[int, np.ndarray] = {}  # by frame number, from the detector's last run to this one
        for number, found in zip(detected, detections, strict=True):
            while number not in greys:
                frame = next(frames)
                picture = exposed(self._footage, frame.pixels)
                greys[frame.number] = as_grey(picture)
            self._step(greys, picture, found)
            yield from map(self._tracks.pop, sorted(self._tracks.keys() - self._last_sightings().keys()))
            greys = {number: greys[number]}
        yield from self._tracks.values()

    def _last_sightings(self) -> dict[int, _Sighting]:
        """The last sighting of each track that may still go on."""
        return {int(track.id or 0): track.last_detection.data for track in self._tracker.tracked_objects}

    def _step(self, by_frame: dict[int, np.ndarray], picture: np.ndarray, found: np.ndarray) -> None:
        """Extend the tracks through some grey frames. The last one is `picture`, with the rows `found`."""
        numbers, greys = list(by_frame), list(by_frame.values())
        found = _without_parts(distinct(found[found[:, 4] >= tuning.LIKELY]))
        boxes = found[:, :4] / self._to_footage
        earlier = _carried(boxes, greys[::-1])[::-1]
        sightings = [
            _Sighting(box, score, _look_of(picture, box), earlier[:, index], box)
            for index, (box, score) in enumerate(zip(boxes, found[:, 4], strict=True))
        ]
        before = self._last_sightings()
        onward = _carried(np.reshape([last.carried for last in before.values()], (-1, 4)), greys)
        paths = dict(zip(before, onward.swapaxes(0, 1), strict=True))
        for last, path in zip(before.values(), paths.values(), strict=True):
            last.carried = path[-1]
            last.age += 1
        self._match(sightings)

        track_of = {sighting: track for track, sighting in self._last_sightings().items()}
        tracks = [track_of.get(sighting) for sighting in sightings]  # None for a sighting in doubt
        just_seen = {track for track, last in before.items() if last.age == 1}
        # Between two detections of a person, the box moves from the first's path to the second's.
        routes, share = earlier.copy(), np.linspace(0, 1, len(numbers))[:, None]
        for index, track in enumerate(tracks):
            if track in just_seen:
                routes[:, index] = (1 - share) * paths[track] + share * earlier[:, index]
        routes *= self._to_footage
        hidden = np.array([hidden_shares(at_once) for at_once in routes])
        for index, (track, sighting) in enumerate(zip(tracks, sightings, strict=True)):
            if track is None:
                self._left_out["that could be either of two people"] += 1
                continue
            route, covered = routes[:, index].copy(), hidden[:, index].clip(sighting.shared)
            if track in just_seen:
                between = zip(numbers, route, covered.clip(before[track].shared), strict=True)
                self._tracks[track] += list(starmap(Position, between))[1:-1]
            latest = Position(numbers[-1], route[-1], covered[-1], sighting.score, sighting.look)
            self._tracks[track].append(latest)

    def _match(self, sightings: Sequence[_Sighting]) -> None:
        """Give each sighting to a track, or start one with it, or mark it as doubtful."""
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

    def get_distances(self, objects: Sequence[Any], candidates: Sequence[Any] | None) -> np.ndarray:
        """For Norfair: the cost of giving each detection (row) to each track (column)."""
        sightings = [candidate.data for candidate in candidates or ()]
        if not (objects and sightings):
            return np.empty((len(sightings), len(objects)))
        costs = np.column_stack([_costs(track, sightings, self._footage.is_thermal) for track in objects])
        established = np.array([_is_established(track) for track in objects])
        sure = np.array([sighting.score >= tuning.SURE for sighting in sightings])
        contested, forked = _doubts(costs, established, sure)
        for row in contested:
            sightings[row].doubtful, costs[row] = True, _NO_MATCH
        for column in forked:
            objects[column].last_detection.data.doubtful, costs[:, column] = True, _NO_MATCH
        return costs


def _is_established(track: Any) -> bool:
    """Whether it has had two detections or more."""
    return bool(track.last_detection.age > 0)


def _costs(track: Any, sightings: Sequence[_Sighting], is_thermal: bool) -> np.ndarray:
    last: _Sighting = track.last_detection.data
    boxes = np.array([sighting.box for sighting in sightings])
    by_flow, by_filter = iou(np.array([last.carried, track.estimate.ravel()]), boxes)
    if last.age == 1:
        by_flow_back = iou(last.box[None], np.array([sighting.earlier[0] for sighting in sightings]))[0]
        overlap = np.sort([by_flow, by_flow_back, by_filter], axis=0)[1:].mean(axis=0)  # one may fail
        most_change = tuning.MOST_CHANGE
    else:
        overlap = np.maximum(by_flow, by_filter)
        most_change = tuning.MOST_THERMAL_CHANGE_UNSEEN if is_thermal else tuning.MOST_CHANGE_UNSEEN
    change = change_of_look(np.array([sighting.look for sighting in sightings]), last.look)
    resize = np.abs(np.log((boxes[:, 3] - boxes[:, 1]) / (last.box[3] - last.box[1])))
    looks_alike = (change <= most_change) & (resize <= np.log(tuning.MOST_RESIZE))
    possible = looks_alike & (overlap >= tuning.LEAST_OVERLAP)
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


def _look_of(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Quartiles of CIELAB colour in a few stripes down the middle of the box."""
    left, top, right, bottom = box
    inset = (right - left) / 4
    middle = picture[int(top) : int(bottom) + 1, int(left + inset) : int(right - inset) + 1]
    small = shrunk(middle, (8, 8 * _STRIPES)).astype(np.float32) / 255
    colours = cv2.cvtColor(small if small.ndim == 3 else np.dstack([small] * 3), cv2.COLOR_RGB2Lab)
    return np.percentile(colours.reshape(_STRIPES, -1, 3), _QUARTILES, axis=1).reshape(-1, 3)


def _without_parts(found: np.ndarray) -> np.ndarray:
    """Drop each box that holds only the upper part of a person who has a taller box too.

    The whole keeps the higher of the two scores.
    """
    widths, heights = (found[:, 2:4] - found[:, :2]).T
    middles = (found[:, 0] + found[:, 2]) / 2
    is_part = (  # row by row, whether that box is a part of each other box
        (overlaps(found, found) >= tuning.PART_INSIDE)
        & (heights[:, None] < heights)
        & (abs(found[:, None, 1] - found[:, 1]) <= tuning.PART_OFFSET * heights)
        & (abs(middles[:, None] - middles) <= tuning.PART_OFFSET * widths)
    )
    scores = np.maximum(found[:, 4], (is_part * found[:, 4:]).max(axis=0, initial=0))
    return np.column_stack([found[:, :4], scores])[~is_part.any(axis=1)]


def hidden_shares(boxes: np.ndarray) -> np.ndarray:
    """The largest share of each box that another covers, unless the other's feet are clearly further up."""
    in_front = boxes[:, 3] > (boxes[:, 3] - 0.1 * (boxes[:, 3] - boxes[:, 1]))[:, None]
    np.fill_diagonal(in_front, False)
    return (overlaps(boxes, boxes) * in_front).max(axis=1, initial=0)


def _carried(boxes: np.ndarray, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Where the boxes of the first grey picture are in each picture, as (pictures, boxes, 4)."""
    path = [boxes]
    for before, after in pairwise(pictures):
        path.append(path[-1] + np.tile(_shifts(path[-1], before, after), 2) if len(boxes) else boxes)
    return np.stack(path)


def _shifts(boxes: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Median flow (Kalal et al., 2010): trust the half of the points that best flow back to their start."""
    grid = boxes[:, None, :2] + _POINTS * (boxes[:, None, 2:] - boxes[:, None, :2])
    start = grid.reshape(-1, 2).astype(np.float32)
    flow = partial(cv2.calcOpticalFlowPyrLK, winSize=tuning.FLOW_WINDOW, maxLevel=tuning.FLOW_LEVELS)
    end = flow(before, after, start, start.copy())[0]
    back = flow(after, before, end, end.copy())[0]
    errors = np.linalg.norm(back - start, axis=1).reshape(grid.shape[:2])
    trusted = errors.argsort(axis=1)[:, : len(_POINTS) // 2, None]
    return np.median(np.take_along_axis((end - start).reshape(grid.shape), trusted, axis=1), axis=1)
