"""Run the detector over footage: on a few frames a second, in stretches that outlast a killed command."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import progress
from reidbench.video.footage import Footage
from reidbench.video.tracking.detector import PersonDetector
from reidbench.video.tracking.exposure import exposed
from reidbench.video.tracking.polarity import in_better_polarity

# Takes a key for the footage and detector, a name for the stretch, and the work. It may give a stored result.
Remember = Callable[[str, str, Callable[[], np.ndarray]], np.ndarray]

_THERMAL_VERSION = 1  # raise it when thermal frames would be shown to the detector in another way
_FRAMES_IN_A_STRETCH = 30
_THUMBNAIL = (80, 60)
_MOST_STILL_CHANGE = 6  # grey levels, in any pixel of the thumbnail


def forget(key: str, name: str, work: Callable[[], np.ndarray]) -> np.ndarray:
    """The `Remember` that keeps nothing."""
    return work()


def frames_at_rate(footage: Footage, rate: float) -> list[int]:
    """The number of the first frame in each 1 / `rate` of a second."""
    slots = np.floor((footage.times + footage.interval / 4) * rate)  # containers round timestamps
    return (np.unique(slots, return_index=True)[1] + 1).tolist()


def scan(
    footage: Footage, numbers: Sequence[int], detector: PersonDetector, remember: Remember = forget
) -> Iterator[np.ndarray]:
    """Yield the detector's rows for each of these rising frame numbers, and show the progress."""
    showing = _THERMAL_VERSION if footage.is_thermal else None
    key = digest(footage.digest, detector.fingerprint, _THUMBNAIL, _MOST_STILL_CHANGE, showing)
    done = 0

    def detect(frames: Sequence[int], inverted: bool) -> list[np.ndarray]:
        nonlocal done
        found = []
        for number, rows in zip(frames, _detections(footage, frames, detector, inverted), strict=True):
            found.append(rows)
            if done < len(numbers) and number == numbers[done]:  # a frame's second look is not progress
                done += 1
                advance(1)
        return found

    def numbered_rows(stretch: list[int]) -> np.ndarray:
        found = in_better_polarity(footage, stretch, detect) if footage.is_thermal else detect(stretch, False)
        return np.column_stack([np.repeat(stretch, [len(rows) for rows in found]), np.vstack(found)])

    with progress(f"Finding people in {footage.path.name}", len(numbers)) as advance:
        for start in range(0, len(numbers), _FRAMES_IN_A_STRETCH):
            stretch = list(numbers[start : start + _FRAMES_IN_A_STRETCH])
            rows = remember(key, digest(stretch), partial(numbered_rows, stretch))
            advance(start + len(stretch) - done)  # the whole stretch, if it was stored
            done = start + len(stretch)
            for number in stretch:
                yield rows[rows[:, 0] == number, 1:]


def _detections(
    footage: Footage, numbers: Sequence[int], detector: PersonDetector, inverted: bool
) -> Iterator[np.ndarray]:
    """A frame in which nothing has moved keeps the last boxes."""
    examined, found = None, np.empty((0, 5))
    for frame in footage.frames(numbers):
        picture = exposed(footage, frame.pixels)
        thumbnail = cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if examined is None or cv2.absdiff(thumbnail, examined).max() > _MOST_STILL_CHANGE:
            examined, found = thumbnail, detector(255 - picture if inverted else picture)
        yield found
