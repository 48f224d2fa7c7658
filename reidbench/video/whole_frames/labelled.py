"""Thermal frames in which every person has a YOLO label, with an empty background, for `augment`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.progress import notice
from reidbench.data.io.export import save_pixels
from reidbench.video.boxes import areas, distinct, iou, label_text, overlaps
from reidbench.video.paired import PairedFootage
from reidbench.video.people import PeopleFinder
from reidbench.video.tracking.detector import SURE, as_bytes, value_span
from reidbench.video.tracks import Box
from reidbench.video.whole_frames.pairs import shared_views, spaced_frames

YOLO_FOLDER, BACKGROUNDS_FOLDER = "yolo", "backgrounds"
_MOST_FRAMES = 200  # from one clip; the detector runs twice on each
_SUSPECTED = 0.8  # a detection with this score and no label puts its frame in doubt
_SAME_PERSON_IOU, _MOSTLY = 0.4, 0.7
_FRAMES_FOR_THE_BACKGROUND = 25
_MOST_UNSTEADINESS = 15  # grey levels by which a tenth of the pixels differ from the background
_MARGIN = 0.15  # of a box, left out of the background with it


def write_labelled(
    paired: PairedFootage, boxes: Sequence[Box], given: bool, finder: PeopleFinder, camera: str, out: Path
) -> None:
    """Write some of the frames that have `boxes`. `given` says they are the user's."""
    numbers = spaced_frames(paired, {box.frame for box in boxes}, _MOST_FRAMES)
    if given and finder.track_files.trust_boxes:
        labels = _where_no_track_is_missing(boxes, numbers)
    else:
        labels = _where_the_detector_agrees(paired, boxes if given else [], numbers, finder)
    view = np.array(paired.shared_view)
    size = np.tile(view[2:] - view[:2], 2)
    labels = {number: (own - np.tile(view[:2], 2)).clip(0, size) for number, own in labels.items()}
    labels = {number: own[areas(own) >= 1] for number, own in labels.items()}
    notice(
        f"{camera}: thermal frames labelled: {len(labels):,}. Left out, as someone in them may have no "
        f"label: {len(numbers) - len(labels):,}."
    )
    if not labels:
        return
    sample = list(shared_views(paired, spaced_frames(paired, labels, _FRAMES_FOR_THE_BACKGROUND)))
    span = value_span(np.stack([frame.infrared[::4, ::4] for frame in sample]))  # one for the whole clip
    (out / YOLO_FOLDER / "labels").mkdir(parents=True, exist_ok=True)
    (out / YOLO_FOLDER / "classes.txt").write_text("person\n")
    for frame in shared_views(paired, list(labels)):
        name = f"{camera}_{frame.number:06d}"
        save_pixels(out / YOLO_FOLDER / "images" / f"{name}.png", as_bytes(frame.infrared, span))
        text = label_text(labels[frame.number] / size, 0)
        (out / YOLO_FOLDER / "labels" / f"{name}.txt").write_text(text, newline="\n")
    background = empty_scene([(as_bytes(frame.infrared, span), labels[frame.number]) for frame in sample])
    if background is None:
        notice(f"{camera}: the view changes too much to give a background. `augment` needs a fixed camera.")
    else:
        save_pixels(out / BACKGROUNDS_FOLDER / f"{camera}.png", background)


def _by_frame(boxes: Sequence[Box], numbers: Sequence[int]) -> dict[int, np.ndarray]:
    corners = defaultdict(list)
    for box in boxes:
        corners[box.frame].append(box.corners)
    return {number: np.reshape(corners[number], (-1, 4)) for number in numbers}


def _where_no_track_is_missing(boxes: Sequence[Box], numbers: Sequence[int]) -> dict[int, np.ndarray]:
    first = {box.track: box.frame for box in reversed(boxes)}
    last = {box.track: box.frame for box in boxes}
    return {
        number: own
        for number, own in _by_frame(boxes, numbers).items()
        if len(own) == sum(first[track] <= number <= last[track] for track in first)
    }


def _where_the_detector_agrees(
    paired: PairedFootage, given: Sequence[Box], numbers: list[int], finder: PeopleFinder
) -> dict[int, np.ndarray]:
    """Label those whom the detector is sure of in colour too, and keep frames that show nobody else.

    The thermal frame is searched as well, since it shows people whom darkness or smoke hides.
    """
    twins = [twin for twin, _ in paired.twins(numbers).values()]
    in_colour = list(finder.detections(paired.visible, numbers))
    in_thermal = list(finder.detections(paired.infrared, twins))
    labels = {}
    for (number, own), colour, thermal in zip(
        _by_frame(given, numbers).items(), in_colour, in_thermal, strict=True
    ):
        sure = distinct(colour[colour[:, 4] >= SURE])[:, :4]
        everyone = np.vstack([own, sure[iou(sure, own).max(axis=1, initial=0) < _SAME_PERSON_IOU]])
        suspects = np.vstack(
            [
                colour[colour[:, 4] >= _SUSPECTED, :4],
                paired.in_visible(thermal[thermal[:, 4] >= _SUSPECTED]),
            ]
        )
        in_view = overlaps(suspects, np.array([paired.shared_view]))[:, 0] > 1 - _MOSTLY
        if len(everyone) and _are_labelled(suspects[in_view], everyone):
            labels[number] = everyone
    return labels


def _are_labelled(suspects: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each suspect is one of the labelled people, or a box around several of them."""
    is_one = iou(suspects, labels).max(axis=1) >= _SAME_PERSON_IOU
    is_group = (overlaps(labels, suspects) >= _MOSTLY).sum(axis=0) > 1
    return bool((is_one | is_group).all())


def empty_scene(frames: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """The median of grey frames outside their boxes, or None if the camera moves."""
    stack = np.ma.masked_array(np.stack([pixels for pixels, _ in frames]), mask=False)
    for layer, (_, boxes) in enumerate(frames):
        margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2])
        for left, top, right, bottom in (boxes + np.hstack([-margins, margins])).clip(0).round().astype(int):
            stack[layer, top:bottom, left:right] = np.ma.masked
    median = np.ma.median(stack, axis=0)
    never_seen = np.ma.getmaskarray(median)
    if never_seen.all() or np.percentile(abs(stack - median).compressed(), 90) > _MOST_UNSTEADINESS:
        return None
    return cv2.inpaint(
        median.filled(0).round().astype(np.uint8), never_seen.view(np.uint8), 3, cv2.INPAINT_TELEA
    )
