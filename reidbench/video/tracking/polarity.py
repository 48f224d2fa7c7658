"""Show thermal frames to the detector so that people are darker than their surroundings.

A detector that learnt from photographs knows dark figures against a light ground, and misses many that glow.
"""

from collections.abc import Callable, Sequence

import numpy as np

from reidbench.video.boxes import distinct
from reidbench.video.footage import Footage
from reidbench.video.tracking.detector import SURE, as_bytes
from reidbench.video.tracks import Box

# Gives the detector's rows for each of some rising frame numbers, and is told whether to invert the frames.
Detect = Callable[[Sequence[int], bool], list[np.ndarray]]

_LIKELY = 0.8  # a score
_TRIAL_FRAMES = 3
_SAMPLE = 20  # boxes


def in_better_polarity(footage: Footage, numbers: Sequence[int], detect: Detect) -> list[np.ndarray]:
    """The rows for these frames. They are inverted, unless the people in them prove to be dark already.

    They are dark on hot ground, and in black-hot footage that was given as white-hot.
    """
    inverted = detect(numbers, True)
    bright, dark = _count_people(footage, numbers, inverted, _LIKELY).T
    if bright.sum() > dark.sum():
        return inverted
    # Try the frames with most signs of dark people, and among equals those that are far apart.
    spread = np.arange(len(numbers)) % max(len(numbers) // _TRIAL_FRAMES, 1)
    places = np.sort(np.lexsort((spread, -dark))[:_TRIAL_FRAMES])
    trial = [numbers[place] for place in places]
    dark_if_upright = _count_people(footage, trial, detect(trial, False), SURE)[:, 1]
    return detect(numbers, False) if dark_if_upright.sum() > bright[places].sum() else inverted


def are_dark(footage: Footage, boxes: Sequence[Box]) -> bool:
    """Whether most of the people in these boxes are darker than their surroundings. A sample decides."""
    sample = {box.frame: box for box in boxes[:: len(boxes) // _SAMPLE + 1]}
    contrasts = []
    for frame in footage.frames(sample):
        contrasts.append(contrast(as_bytes(frame.pixels), np.array(sample[frame.number].corners)))
    return bool(contrasts and np.percentile(contrasts, 75) < 0)


def _count_people(
    footage: Footage, numbers: Sequence[int], found: Sequence[np.ndarray], least_score: float
) -> np.ndarray:
    """For each frame, how many people are brighter than their surroundings, and how many darker."""
    counts = []
    for frame, rows in zip(footage.frames(numbers), found, strict=True):
        picture = as_bytes(frame.pixels)
        contrasts = np.array([contrast(picture, box) for box in distinct(rows[rows[:, 4] >= least_score])])
        counts.append([(contrasts > 0).sum(), (contrasts < 0).sum()])
    return np.array(counts)


def contrast(picture: np.ndarray, box: np.ndarray) -> float:
    """The grey levels by which the middle of a box is brighter than a band that is twice the box's width."""
    left, top, right, bottom = box[:4]
    rows, width = picture[int(top) : int(bottom) + 1], right - left
    middle = rows[:, int(left + width / 4) : int(right - width / 4) + 1]
    band = rows[:, max(int(left - width / 2), 0) : int(right + width / 2) + 1]
    return float(middle.mean() - band.mean())
