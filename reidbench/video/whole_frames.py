"""Whole frames of footage: aligned pairs for `translate`, and labelled thermal frames for `augment`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Entry, Split, grouped
from reidbench.data.importing import write_checked_manifest
from reidbench.data.io.raster import save_pixels
from reidbench.video.boxes import (
    Box,
    areas,
    by_frame,
    distinct,
    iou,
    label_text,
    moved,
    overlaps,
    share_inside,
)
from reidbench.video.crop import cut, save_pair
from reidbench.video.paired import PairedFootage, PairedFrame
from reidbench.video.people import PeopleFinder
from reidbench.video.splitting import GAP
from reidbench.video.tracking import tuning
from reidbench.video.tracking.detector import as_bytes, value_span

_RATE = 2  # frames a second; nearer ones are almost the same
_MOST_PAIRS = 1000  # from one clip
_MOST_FRAMES = 200  # from one clip; the detector runs twice on each
_SAME_PERSON_IOU, _MOSTLY = 0.4, 0.7
_FRAMES_FOR_THE_BACKGROUND = 25
_MOST_UNSTEADINESS = 15  # grey levels by which a tenth of the pixels differ from the background
_MARGIN = 0.15  # of a box, left out of the background with it


def write_pairs_manifest(
    folder: Path, pairs: Sequence[Entry], crops: Sequence[Entry], options: Mapping[str, Any]
) -> None:
    """List the whole frames. In an import with a train split, frames of held-out people are held out."""
    has_train = any(crop.split == "train" for crop in crops)
    held_out = grouped((crop.track, crop) for crop in crops if has_train and crop.split != "train")

    def split_of(frame: Entry) -> Split:
        present = (
            track[0].split
            for track in held_out.values()
            if track[0].camera == frame.camera
            and (track[0].time or 0) - GAP < (frame.time or 0) < (track[-1].time or 0) + GAP
        )
        return min(present, default="train")  # "test" before "val"

    entries = [frame._replace(split=split_of(frame)) for frame in pairs]
    write_checked_manifest(folder, entries, options, folder)
    notice(f"Aligned pairs of whole frames: {len(pairs) // 2:,}.")


def _spaced_frames(paired: PairedFootage, numbers: Iterable[int], most: int) -> list[int]:
    """Up to `most` of these visible frames, two a second: those nearest in time to a thermal frame."""
    twins = paired.twins(numbers)
    slots: dict[int, int] = {}
    for number in sorted(twins, key=lambda number: round(twins[number][1], 3)):
        slots.setdefault(int(paired.visible.times[number - 1] * _RATE), number)
    chosen = sorted(slots.values())
    return [chosen[round(place)] for place in np.linspace(0, len(chosen) - 1, min(len(chosen), most))]


def _shared_views(paired: PairedFootage, numbers: list[int]) -> Iterator[PairedFrame]:
    """Yield these frames cut to the view that both cameras share, with the two aligned pixel for pixel."""
    view = paired.shared_view
    for frame in paired.frames(numbers):
        yield frame._replace(visible=cut(frame.visible, view), infrared=paired.registered(frame, view))


def write_pairs(paired: PairedFootage, camera: str, folder: Path) -> list[Entry]:
    """Save frames from all over the clip under `folder`."""
    numbers = _spaced_frames(paired, range(1, len(paired.visible) + 1), _MOST_PAIRS)
    entries = []
    with progress(f"Writing frames of {camera}", len(numbers)) as advance:
        for frame in _shared_views(paired, numbers):
            pair = f"{camera}_{frame.number:06d}"
            entry = Entry("", "", "visible", camera, "train", pair, time=round(frame.time, 6))
            entries += save_pair(folder, entry, frame.visible, frame.infrared)
            advance(1)
    return entries


def write_labelled(
    paired: PairedFootage, boxes: list[Box], given: bool, finder: PeopleFinder | None, camera: str, out: Path
) -> None:
    """Write some of the frames that have `boxes`. `given` says that they are the user's.

    The finder adds anyone whom the boxes leave out. Without it, the boxes are trusted to be complete.
    """
    frames = by_frame(boxes)
    numbers = _spaced_frames(paired, frames, _MOST_FRAMES)
    labels = {number: np.array([box.corners for box in frames[number]]) for number in numbers}
    if finder is None:  # frames in a gap of some track are left out
        tracks = grouped((box.track, box.frame) for box in boxes).values()
        present = {number: sum(track[0] <= number <= track[-1] for track in tracks) for number in numbers}
        labels = {number: corners for number, corners in labels.items() if len(corners) == present[number]}
    else:
        known = labels if given else dict.fromkeys(numbers, np.empty((0, 4)))
        labels = _where_the_detector_agrees(paired, known, finder)
    view = np.array(paired.shared_view)
    size = np.tile(view[2:] - view[:2], 2)
    labels = {number: (corners - np.tile(view[:2], 2)).clip(0, size) for number, corners in labels.items()}
    labels = {number: corners[areas(corners) >= 1] for number, corners in labels.items()}
    notice(
        f"{camera}: thermal frames labelled: {len(labels):,}. Left out, as someone in them may have no "
        f"label: {len(numbers) - len(labels):,}."
    )
    if not labels:
        return
    sample = list(_shared_views(paired, _spaced_frames(paired, labels, _FRAMES_FOR_THE_BACKGROUND)))
    span = value_span(np.stack([frame.infrared[::4, ::4] for frame in sample]))  # one for the whole clip
    (out / "yolo" / "labels").mkdir(parents=True, exist_ok=True)
    (out / "yolo" / "classes.txt").write_text("person\n")
    for frame in _shared_views(paired, list(labels)):
        name = f"{camera}_{frame.number:06d}"
        save_pixels(out / "yolo" / "images" / f"{name}.png", as_bytes(frame.infrared, span))
        text = label_text(labels[frame.number] / size, 0)
        (out / "yolo" / "labels" / f"{name}.txt").write_text(text, newline="\n")
    background = empty_scene([(as_bytes(frame.infrared, span), labels[frame.number]) for frame in sample])
    if background is None:
        notice(f"{camera}: the view changes too much to give a background. `augment` needs a fixed camera.")
    else:
        save_pixels(out / "backgrounds" / f"{camera}.png", background)


def _where_the_detector_agrees(
    paired: PairedFootage, given: dict[int, np.ndarray], finder: PeopleFinder
) -> dict[int, np.ndarray]:
    """Label those whom the detector is sure of in colour too, and keep frames that show nobody else.

    The thermal frame is searched as well, since it shows people whom darkness or smoke hides.
    """
    in_colour = list(finder.detections(paired.visible, list(given)))
    in_thermal = finder.thermal_detections(paired, list(given))
    labels = {}
    for (number, corners), colour, thermal in zip(given.items(), in_colour, in_thermal, strict=True):
        sure = distinct(colour[colour[:, 4] >= tuning.SURE])[:, :4]
        everyone = np.vstack([corners, sure[iou(sure, corners).max(axis=1, initial=0) < _SAME_PERSON_IOU]])
        found = np.vstack([colour, thermal])
        is_suspect = (found[:, 4] >= tuning.LIKELY) & (share_inside(found, paired.shared_view) > 1 - _MOSTLY)
        if len(everyone) and _are_labelled(found[is_suspect], everyone):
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
        widened = moved(boxes, (-_MARGIN, -_MARGIN, _MARGIN, _MARGIN))
        for left, top, right, bottom in widened.clip(0).round().astype(int):
            stack[layer, top:bottom, left:right] = np.ma.masked
    median = np.ma.median(stack, axis=0)
    never_seen = np.ma.getmaskarray(median)
    if never_seen.all() or np.percentile(abs(stack - median).compressed(), 90) > _MOST_UNSTEADINESS:
        return None
    seen = median.filled(0).round().astype(np.uint8)
    return cv2.inpaint(seen, never_seen.view(np.uint8), 3, cv2.INPAINT_TELEA)
