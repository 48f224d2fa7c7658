"""Follow the people in any one video, colour or thermal, from the detector's boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.video.boxes import distinct, overlaps
from reidbench.video.footage import Footage
from reidbench.video.tracking.detector import PersonDetector
from reidbench.video.tracking.exposure import exposed
from reidbench.video.tracking.flow import carried
from reidbench.video.tracking.matching import Matcher, Sighting, look_of
from reidbench.video.tracking.scan import Remember, forget, frames_at_rate, scan

_FRAMES_FOR_A_DETECTION = 4  # optical flow carries the boxes through the others
_PATIENCE = 1.5  # seconds for which a missed person's track may go on
_LEAST_SCORE = 0.8
_FLOW_WIDTH = 960  # larger frames are shrunk to it


class Position(NamedTuple):
    frame: int
    box: np.ndarray  # left, top, right and bottom, in the footage's pixels
    hidden: float  # the largest share of the box that someone else's covers, unless they stand behind
    score: float | None  # the detector's; None in a frame between its runs


class Followed(NamedTuple):
    """One finished track, or the detections that no track could safely take."""

    positions: list[Position]
    doubtful: bool = False


def follow_people(
    footage: Footage, detector: PersonDetector, rate: float, remember: Remember = forget
) -> Iterator[Followed]:
    """Yield each track when it ends. The detector runs on `rate` frames a second."""
    detected = frames_at_rate(footage, rate)
    followed = sorted({*detected, *frames_at_rate(footage, rate * _FRAMES_FOR_A_DETECTION)})
    scale = min(_FLOW_WIDTH / max(footage.size), 1)
    size = (max(round(footage.size[0] * scale), 1), max(round(footage.size[1] * scale), 1))
    matcher = Matcher(max(round(_PATIENCE * rate), 2), footage.is_thermal)
    follower = _Follower(matcher, np.tile(np.divide(footage.size, size), 2))
    frames = footage.frames(followed, size)
    numbers: list[int] = []
    greys: list[np.ndarray] = []
    for number, found in zip(detected, scan(footage, detected, detector, remember), strict=True):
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
        found = distinct(found[found[:, 4] >= _LEAST_SCORE])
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
            latest = Position(numbers[-1], route[-1], covered[-1], sighting.score)
            if sighting.doubtful:
                yield Followed([latest], doubtful=True)
                continue
            positions = self.tracks[track_of[sighting]]
            if sighting in previous:
                between = zip(numbers, route, covered.clip(previous[sighting].shared), strict=True)
                positions += [Position(*own, score=None) for own in between][1:-1]
            positions.append(latest)
        for track in sorted(self.tracks.keys() - now.keys()):
            yield Followed(self.tracks.pop(track))


def _are_consecutive(first: Sighting, second: Sighting) -> bool:
    return (first.age, second.age) == (1, 0)


def hidden_shares(boxes: np.ndarray) -> np.ndarray:
    """The largest share of each box that another covers, unless the other's feet are clearly further up."""
    in_front = boxes[:, 3] > (boxes[:, 3] - 0.1 * (boxes[:, 3] - boxes[:, 1]))[:, None]
    np.fill_diagonal(in_front, False)
    return (overlaps(boxes, boxes) * in_front).max(axis=1, initial=0)
