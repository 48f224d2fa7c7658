"""Follow the people in one video, colour or thermal, from the detector's boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap

import cv2
import numpy as np

from reidbench.video.boxes import distinct, overlaps
from reidbench.video.footage import Footage
from reidbench.video.tracking import tuning
from reidbench.video.tracking.matching import Matcher, Sighting, look_of
from reidbench.video.tracking.scan import exposed, frames_at_rate
from reidbench.video.tracking.selection import Followed, Position

# Points on a person's head and trunk, as fractions of the box. Legs swing, and the corners are background.
_POINTS = np.array([(x, y) for x in (0.35, 0.5, 0.65) for y in (0.12, 0.22, 0.32, 0.42, 0.52)])


Detections = Callable[[Footage, Sequence[int]], Iterator[np.ndarray]]


def follow_people(footage: Footage, detections: Detections, rate: float) -> Iterator[Followed]:
    """Yield each track when it ends. The detector runs on `rate` frames a second."""
    detected = frames_at_rate(footage, rate)
    followed = sorted({*detected, *frames_at_rate(footage, rate * tuning.FRAMES_FOR_A_DETECTION)})
    scale = min(tuning.FLOW_WIDTH / max(footage.size), 1)
    size = (max(round(footage.size[0] * scale), 1), max(round(footage.size[1] * scale), 1))
    matcher = Matcher(max(round(tuning.PATIENCE * rate), 2), footage.is_thermal)
    follower = _Follower(matcher, np.tile(np.divide(footage.size, size), 2))
    frames = footage.frames(followed, size)
    numbers: list[int] = []
    greys: list[np.ndarray] = []
    for number, found in zip(detected, detections(footage, detected), strict=True):
        numbers, greys = numbers[-1:], greys[-1:]
        while number not in numbers:
            frame = next(frames)
            picture = exposed(footage, frame.pixels)
            numbers.append(frame.number)
            greys.append(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.ndim == 3 else picture)
        yield from follower.step(numbers, greys, picture, found)
    yield from map(Followed, follower.tracks.values())


class _Follower:
    def __init__(self, matcher: Matcher, to_footage: np.ndarray) -> None:
        self.tracks: dict[int, list[Position]] = defaultdict(list)
        self._matcher = matcher
        self._to_footage = to_footage  # scales a box from the frames that are given

    def step(
        self, numbers: Sequence[int], greys: Sequence[np.ndarray], picture: np.ndarray, found: np.ndarray
    ) -> Iterator[Followed]:
        """Take the frames from the detector's last run to this one, and yield the tracks that have ended."""
        found = _without_parts(distinct(found[found[:, 4] >= tuning.LIKELY]))
        boxes = found[:, :4] / self._to_footage
        earlier = carried(boxes, greys[::-1])[::-1]
        sightings = [
            Sighting(box, score, look_of(picture, box), earlier[:, index], box)
            for index, (box, score) in enumerate(zip(boxes, found[:, 4], strict=True))
        ]
        before = self._matcher.last_sightings
        onward = carried(np.reshape([last.carried for last in before.values()], (-1, 4)), greys)
        paths = dict(zip(before.values(), onward.swapaxes(0, 1), strict=True))
        for last, path in paths.items():
            last.carried = path[-1]
        self._matcher.update(sightings)

        now = self._matcher.last_sightings
        track_of = {sighting: track for track, sighting in now.items()}
        previous = {  # for those who were also seen in the detector's last run
            now[track]: before[track]
            for track in now.keys() & before.keys()
            if _are_consecutive(before[track], now[track])
        }
        # Between two detections of a person, the box moves from the first's path to the second's.
        routes, share = earlier.copy(), np.linspace(0, 1, len(numbers))[:, None]
        for index, sighting in enumerate(sightings):
            if sighting in previous:
                routes[:, index] = (1 - share) * paths[previous[sighting]] + share * sighting.earlier
        routes *= self._to_footage
        hidden = np.array([hidden_shares(at_once) for at_once in routes])
        for index, sighting in enumerate(sightings):
            route, covered = routes[:, index].copy(), hidden[:, index].clip(sighting.shared)
            latest = Position(numbers[-1], route[-1], covered[-1], sighting.score, sighting.look)
            if sighting.doubtful:
                yield Followed([latest], doubtful=True)
                continue
            positions = self.tracks[track_of[sighting]]
            if sighting in previous:
                between = zip(numbers, route, covered.clip(previous[sighting].shared), strict=True)
                positions += list(starmap(Position, between))[1:-1]
            positions.append(latest)
        for track in sorted(self.tracks.keys() - now.keys()):
            yield Followed(self.tracks.pop(track))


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


def _are_consecutive(first: Sighting, second: Sighting) -> bool:
    return (first.age, second.age) == (1, 0)


def hidden_shares(boxes: np.ndarray) -> np.ndarray:
    """The largest share of each box that another covers, unless the other's feet are clearly further up."""
    in_front = boxes[:, 3] > (boxes[:, 3] - 0.1 * (boxes[:, 3] - boxes[:, 1]))[:, None]
    np.fill_diagonal(in_front, False)
    return (overlaps(boxes, boxes) * in_front).max(axis=1, initial=0)


def carried(boxes: np.ndarray, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Where the boxes of the first grey picture are in each picture, as (pictures, boxes, 4)."""
    path = [boxes]
    for before, after in pairwise(pictures):
        path.append(path[-1] + np.tile(_shifts(path[-1], before, after), 2) if len(boxes) else boxes)
    return np.stack(path)


def _shifts(boxes: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Median flow (Kalal et al., 2010): trust the half of the points that best flow back to their start."""
    grid = boxes[:, None, :2] + _POINTS * (boxes[:, None, 2:] - boxes[:, None, :2])
    start = grid.reshape(-1, 2).astype(np.float32)
    end = _flowed(start, before, after)
    errors = np.linalg.norm(_flowed(end, after, before) - start, axis=1).reshape(grid.shape[:2])
    trusted = errors.argsort(axis=1)[:, : len(_POINTS) // 2, None]
    return np.median(np.take_along_axis((end - start).reshape(grid.shape), trusted, axis=1), axis=1)


def _flowed(points: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=tuning.FLOW_WINDOW, maxLevel=tuning.FLOW_LEVELS
    )[0]
