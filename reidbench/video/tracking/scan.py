"""Run the detector over the frames of footage, colour or thermal."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import progress
from reidbench.video.align.geometry import shrunk
from reidbench.video.boxes import Box, distinct
from reidbench.video.footage import Footage
from reidbench.video.tracking import tuning
from reidbench.video.tracking.detector import PersonDetector, as_bytes, value_span
from reidbench.video.tracking.figures import Figures

# Takes a key for the footage and detector, a name for the stretch, and the work. It may give a stored result.
Remember = Callable[[str, str, Callable[[], np.ndarray]], np.ndarray]

_THERMAL_VERSION = 1  # raise it when thermal frames would be shown to the detector in another way
_QUANTILES = np.linspace(0.001, 0.999, 500)
# Gives the detector's rows for each of some rising frame numbers, and is told whether to invert the frames.
Detect = Callable[[Sequence[int], bool], list[np.ndarray]]


def forget(key: str, name: str, work: Callable[[], np.ndarray]) -> np.ndarray:
    """The `Remember` that keeps nothing."""
    return work()


def frames_at_rate(footage: Footage, rate: float) -> list[int]:
    """The number of the first frame in each 1 / `rate` of a second."""
    slots = np.floor((footage.times + footage.interval / 4) * rate)  # containers round timestamps
    return (np.unique(slots, return_index=True)[1] + 1).tolist()


def scan(
    footage: Footage, numbers: Sequence[int], detector: PersonDetector, remember: Remember
) -> Iterator[np.ndarray]:
    """Yield the detector's rows for each of these rising frame numbers, and show the progress.

    It works a stretch at a time, so that a killed command loses little.
    """
    showing = tuning.THUMBNAIL, tuning.MOST_STILL_CHANGE, _THERMAL_VERSION if footage.is_thermal else None
    key = digest(footage.digest, footage.size, len(footage), detector.fingerprint, *showing)
    waiting = set(numbers)

    def mark_done(frames: Sequence[int]) -> None:
        advance(len(waiting.intersection(frames)))  # a frame's second look is not progress
        waiting.difference_update(frames)

    def detect(frames: Sequence[int], inverted: bool) -> list[np.ndarray]:
        """A frame in which nothing has moved keeps the last boxes."""
        examined, found = None, []
        for frame in footage.frames(frames):
            picture = exposed(footage, frame.pixels)
            thumbnail = shrunk(picture, tuning.THUMBNAIL)
            if examined is None or cv2.absdiff(thumbnail, examined).max() > tuning.MOST_STILL_CHANGE:
                examined, rows = thumbnail, detector(255 - picture if inverted else picture)
            found.append(rows)
            mark_done([frame.number])
        return found

    def numbered_rows(frames: list[int]) -> np.ndarray:
        found = _in_better_polarity(footage, frames, detect) if footage.is_thermal else detect(frames, False)
        return np.column_stack([np.repeat(frames, [len(rows) for rows in found]), np.vstack(found)])

    with progress(f"Finding people in {footage.path.name}", len(numbers)) as advance:
        for start in range(0, len(numbers), tuning.FRAMES_IN_A_STRETCH):
            stretch = list(numbers[start : start + tuning.FRAMES_IN_A_STRETCH])
            rows = remember(key, digest(stretch), partial(numbered_rows, stretch))
            mark_done(stretch)
            for number in stretch:
                yield rows[rows[:, 0] == number, 1:]


def exposed(footage: Footage, pixels: np.ndarray) -> np.ndarray:
    """One of the footage's frames as bytes. A thermal frame gets enough contrast for the detector."""
    if not footage.is_thermal:
        return as_bytes(pixels)
    if pixels.dtype != np.uint8:
        return equalised(pixels)
    # Widen the range of a flat picture about its middle. A camera's own good contrast is left alone.
    low, high = value_span(pixels[::2, ::2])
    if high - low >= tuning.LEAST_SPAN:
        return pixels
    gain = min(tuning.LEAST_SPAN / max(high - low, 1), tuning.MOST_GAIN)
    middle = (low + high) / 2
    new_middle = np.clip(middle, tuning.LEAST_SPAN / 2, 255 - tuning.LEAST_SPAN / 2)
    return ((pixels - middle) * gain + new_middle).clip(0, 255).round().astype(np.uint8)


def equalised(pixels: np.ndarray) -> np.ndarray:
    """Equalise by the square root of the histogram. Under a plain stretch, one fire leaves all else black."""
    values = np.nanquantile(pixels[::2, ::2], _QUANTILES)
    levels = np.concatenate([[0], np.sqrt(np.diff(values)).cumsum()])
    return as_bytes(np.interp(pixels, values, levels), (0, levels[-1]))


def _in_better_polarity(footage: Footage, numbers: Sequence[int], detect: Detect) -> list[np.ndarray]:
    """The rows for these frames. They are inverted, unless the people in them prove to be dark already.

    A detector that learnt from photographs knows dark figures on a light ground, and misses many that glow.
    People are dark on hot ground, and in black-hot footage that was given as white-hot.
    """
    inverted = detect(numbers, True)
    bright, dark = _count_people(footage, numbers, inverted, tuning.LIKELY).T
    if bright.sum() > dark.sum():
        return inverted
    # Try the frames with most signs of dark people, and among equals those that are far apart.
    spread = np.arange(len(numbers)) % max(len(numbers) // tuning.TRIAL_FRAMES, 1)
    places = np.sort(np.lexsort((spread, -dark))[: tuning.TRIAL_FRAMES])
    trial = [numbers[place] for place in places]
    dark_if_upright = _count_people(footage, trial, detect(trial, False), tuning.SURE)[:, 1]
    return detect(numbers, False) if dark_if_upright.sum() > bright[places].sum() else inverted


def are_dark(footage: Footage, boxes: Sequence[Box]) -> bool:
    """Whether most of the people in these boxes are darker than their surroundings. A sample decides."""
    sample = {box.frame: box for box in boxes[:: len(boxes) // tuning.BOXES_JUDGED + 1]}
    contrasts = []
    for frame in footage.frames(sample):
        contrasts.append(Figures(frame.pixels).contrast(np.array(sample[frame.number].corners)))
    return bool(contrasts and np.percentile(contrasts, 75) < 0)


def _count_people(
    footage: Footage, numbers: Sequence[int], found: Sequence[np.ndarray], least_score: float
) -> np.ndarray:
    """For each frame, how many people are brighter than their surroundings, and how many darker."""
    counts = []
    for frame, rows in zip(footage.frames(numbers), found, strict=True):
        contrasts = Figures(frame.pixels).contrast(distinct(rows[rows[:, 4] >= least_score])[:, :4])
        counts.append([(contrasts > 0).sum(), (contrasts < 0).sum()])
    return np.array(counts)
