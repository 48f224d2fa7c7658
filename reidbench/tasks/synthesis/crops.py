"""Cut people out of labelled frames, then filter, sharpen and pad the crops."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from reidbench._util.progress import notice, progress
from reidbench._util.threads import ahead, core_count
from reidbench.data.image import resized
from reidbench.errors import UserError
from reidbench.tasks.synthesis.blending import find_foreground, with_channels, without_tint
from reidbench.tasks.synthesis.yolo import LabelledFrame, YoloFolder
from reidbench.video.boxes import overlaps

_SHORTEST = 8  # pixels
_MOST_OUTSIDE = 0.05  # of a box's area; past that, the frame's edge has cut the person off
_MOST_OVERLAP = 0.1  # of an isolated person's box, by another's
_MARGIN = 0.06  # of a person's height, so that a crop's border shows their surroundings


class CropRules(NamedTuple):
    canvas: tuple[int, int]
    scaled: bool
    slimness: float
    isolated: bool
    sharpen: float


class Crop(NamedTuple):
    """One person's crop, or many crops with each field stacked along a first axis."""

    canvas: np.ndarray  # (H, W, C) bytes, with the person in the middle
    extent: np.ndarray  # the height and width of the crop within the canvas
    place: np.ndarray  # x and y of its centre and its height, as fractions of the frame
    box_margins: np.ndarray  # from each side of the mask to the labelled box, in crop heights


_CROPS_BY_FOLDER: WeakKeyDictionary[YoloFolder, dict[tuple[CropRules, int], Crop]] = WeakKeyDictionary()


def crops_of_folder(folder: YoloFolder, rules: CropRules, most: int) -> Crop:
    """Cut out up to `most` people. They are kept, because a study needs them again for each condition."""
    kept = _CROPS_BY_FOLDER.setdefault(folder, {})
    if (rules, most) in kept:
        return kept[rules, most]
    # Ordered by content hash, so that the crops of a large folder come from all over it.
    frames = [folder.frames[index] for index in np.argsort(folder.image_digests, kind="stable")]
    with_people, crops = [frame for frame in frames if len(frame.boxes)], []
    left_out: Counter[str] = Counter()
    with progress("Cutting out people", len(with_people)) as advance:
        for found, reasons in ahead(lambda frame: _crops_of(frame, rules), with_people, core_count()):
            crops += found
            left_out.update(reasons)
            advance(1)
            if len(crops) >= most:
                break
    people = sum(len(frame.boxes) for frame in with_people)
    if len(crops) < 2:
        raise UserError(
            f"Only {len(crops)} of the {people:,} boxes of people can be used, and two are needed. A box "
            f"must be inside its frame, at least {_SHORTEST} pixels tall and {rules.slimness:g} times as "
            "tall as wide (--set slimness=). Its person must stand out from the background"
            + (", clear of others and of clutter (--set isolated=false)." if rules.isolated else ".")
        )
    used = min(len(crops), most)
    left_out["beyond most_crops"] = people - used - left_out.total()
    counts = "; ".join(f"{count:,} {reason}" for reason, count in (+left_out).most_common())
    notice(f"Learning from {used:,} of {people:,} boxes of people. Left out: {counts or 'none'}.")
    channels = max(crop.canvas.shape[2] for crop in crops)
    alike = [crop._replace(canvas=with_channels(crop.canvas, channels)) for crop in crops[:most]]
    kept[rules, most] = Crop(*map(np.stack, zip(*alike, strict=True)))
    return kept[rules, most]


def labelled_places(frames: Sequence[LabelledFrame], scaled: bool) -> np.ndarray:
    """The `place` of every labelled person who is within their frame, whether or not they can be cut out."""
    boxes = np.vstack([frame.boxes for frame in frames])
    boxes = boxes[overlaps(boxes, np.array([[0, 0, 1, 1]]))[:, 0] >= 1 - _MOST_OUTSIDE]
    heights = (boxes[:, 3] - boxes[:, 1]) * (1 + 2 * _MARGIN if scaled else 1)
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, heights])


def _crops_of(frame: LabelledFrame, rules: CropRules) -> tuple[list[Crop], list[str]]:
    """Return the frame's crops, and the reason for each person who is left out."""
    pixels, boxes = frame.read()
    pixels, size = without_tint(pixels), np.array(pixels.shape[1::-1])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).round(2).T
    covered = overlaps(boxes, boxes)
    np.fill_diagonal(covered, 0)
    inside = overlaps(boxes, np.array([[0, 0, *size]]))[:, 0]
    faults = {
        "cut off by the frame's edge": inside < 1 - _MOST_OUTSIDE,
        f"under {_SHORTEST} pixels tall": heights < _SHORTEST,
        "too wide for slimness": heights < rules.slimness * widths,
        "overlapping others (isolated)": rules.isolated & (covered.max(1) > _MOST_OVERLAP),
    }
    first_faults = np.select(list(faults.values()), list(faults), default="")
    usable = first_faults == ""
    reasons = first_faults[~usable].tolist()
    crops = []
    for box in boxes[usable].reshape(-1, 2, 2):
        margin = max(1, _MARGIN * (box[1, 1] - box[0, 1])) if rules.scaled else 0
        start = (box[0] - margin).round().clip(0, size - 1).astype(int)
        end = (box[1] + margin).round().clip(start + 1, size).astype(int)
        cut = pixels[start[1] : end[1], start[0] : end[0]]
        blurred = cv2.GaussianBlur(cut, (0, 0), 1)
        cut = np.atleast_3d(cv2.addWeighted(cut, 1 + rules.sharpen, blurred, -rules.sharpen, 0))
        foreground = find_foreground(cut.astype(np.float32))
        if not foreground:
            reasons.append("not standing out from their surroundings")
        elif rules.isolated and foreground.touches_border:
            reasons.append("touching clutter (isolated)")
        else:
            place = np.array([*((start + end) / 2 / size), len(cut) / size[1]])
            box_margins = ((box - start).ravel() - foreground.box) / len(cut)
            crops.append(Crop(*_padded(cut, rules), place, box_margins))
    return crops, reasons


def _padded(pixels: np.ndarray, rules: CropRules) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(pixels.shape[:2])
    fit = (rules.canvas / size).min()
    height, width = (size * (fit if rules.scaled else min(fit, 1))).round().clip(1).astype(int).tolist()
    top, left = (rules.canvas[0] - height) // 2, (rules.canvas[1] - width) // 2
    sides = top, rules.canvas[0] - height - top, left, rules.canvas[1] - width - left
    fill = cv2.BORDER_REPLICATE if rules.scaled else cv2.BORDER_CONSTANT
    canvas = cv2.copyMakeBorder(resized(pixels, (height, width)), *sides, fill)
    return np.atleast_3d(canvas), np.array([height, width], float)
