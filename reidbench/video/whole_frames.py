"""Whole frames of footage: aligned pairs for `translate`, and labelled thermal frames for `augment`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Entry, Split
from reidbench.data.importing import write_checked_manifest
from reidbench.data.io.raster import save_pixels
from reidbench.video.boxes import Box, areas, distinct, iou, label_text, overlaps
from reidbench.video.crop import save_pair
from reidbench.video.paired import PairedFootage, PairedFrame
from reidbench.video.people import PeopleFinder
from reidbench.video.splitting import GAP
from reidbench.video.tracking import tuning
from reidbench.video.tracking.detector import as_bytes, value_span

FramesFor = Literal["translate", "augment"]


PAIRS_FOLDER = "frames"
_RATE = 2  # frames a second; nearer ones are almost the same
_MOST_PAIRS = 1000  # from one clip
YOLO_FOLDER, BACKGROUNDS_FOLDER = "yolo", "backgrounds"
_MOST_FRAMES = 200  # from one clip; the detector runs twice on each
_SAME_PERSON_IOU, _MOSTLY = 0.4, 0.7
_FRAMES_FOR_THE_BACKGROUND = 25
_MOST_UNSTEADINESS = 15  # grey levels by which a tenth of the pixels differ from the background
_MARGIN = 0.15  # of a box, left out of the background with it


def write_pairs_manifest(
    folder: Path, pairs: Sequence[Entry], crops: Sequence[Entry], options: Mapping[str, Any]
) -> None:
    """List the whole frames. In an import with a train split, frames of held-out people are held out."""
    held_out: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    if any(crop.split == "train" for crop in crops):
        for crop in crops:
            if crop.split != "train":
                held_out[crop.camera, crop.track].append(crop)

    def split_of(frame: Entry) -> Split:
        present = (
            track[0].split
            for (camera, _), track in held_out.items()
            if camera == frame.camera
            and (track[0].time or 0) - GAP < (frame.time or 0) < (track[-1].time or 0) + GAP
        )
        return min(present, default="train")  # "test" before "val"

    write_checked_manifest(
        folder, [frame._replace(split=split_of(frame)) for frame in pairs], options, folder
    )
    notice(f"Aligned pairs of whole frames: {len(pairs) // 2:,}.")


def spaced_frames(paired: PairedFootage, numbers: Iterable[int], most: int) -> list[int]:
    """Up to `most` of these visible frames, two a second: those nearest in time to a thermal frame."""
    twins = paired.twins(numbers)
    slots: dict[int, int] = {}
    for number in sorted(twins, key=lambda number: round(twins[number][1], 3)):
        slots.setdefault(int(paired.visible.times[number - 1] * _RATE), number)
    chosen = sorted(slots.values())
    return [chosen[round(place)] for place in np.linspace(0, len(chosen) - 1, min(len(chosen), most))]


def shared_views(paired: PairedFootage, numbers: list[int]) -> Iterator[PairedFrame]:
    """Yield these frames cut to the view that both cameras share, with the two aligned pixel for pixel."""
    left, top, right, bottom = view = paired.shared_view
    for frame in paired.frames(numbers):
        visible = frame.visible[top:bottom, left:right]
        yield frame._replace(visible=visible, infrared=paired.registered(frame, view))


def write_pairs(paired: PairedFootage, camera: str, folder: Path) -> list[Entry]:
    """Save frames from all over the clip under `folder`."""
    numbers = spaced_frames(paired, range(1, len(paired.visible) + 1), _MOST_PAIRS)
    entries = []
    with progress(f"Writing frames of {camera}", len(numbers)) as advance:
        for frame in shared_views(paired, numbers):
            pair = f"{camera}_{frame.number:06d}"
            entry = Entry("", "", "visible", camera, "train", pair, time=round(frame.time, 6))
            entries += save_pair(folder, entry, frame.visible, frame.infrared)
            advance(1)
    return entries


def write_labelled(
    paired: PairedFootage,
    boxes: Sequence[Box],
    given: bool,
    finder: PeopleFinder | None,
    camera: str,
    out: Path,
) -> None:
    """Write some of the frames that have `boxes`. `given` says that they are the user's.

    The finder adds anyone whom the boxes leave out. Without it, the boxes are trusted to be complete.
    """
    numbers = spaced_frames(paired, {box.frame for box in boxes}, _MOST_FRAMES)
    if finder is None:
        labels = _where_no_track_is_missing(boxes, numbers)
    else:
        labels = _where_the_detector_agrees(paired, boxes if given else [], numbers, finder)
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
        number: corners
        for number, corners in _by_frame(boxes, numbers).items()
        if len(corners) == sum(first[track] <= number <= last[track] for track in first)
    }


def _where_the_detector_agrees(
    paired: PairedFootage, given: Sequence[Box], numbers: list[int], finder: PeopleFinder
) -> dict[int, np.ndarray]:
    """Label those whom the detector is sure of in colour too, and keep frames that show nobody else.

    The thermal frame is searched as well, since it shows people whom darkness or smoke hides.
    """
    in_colour = list(finder.detections(paired.visible, numbers))
    in_thermal = finder.thermal_detections(paired, numbers)
    labels = {}
    for (number, corners), colour, thermal in zip(
        _by_frame(given, numbers).items(), in_colour, in_thermal, strict=True
    ):
        sure = distinct(colour[colour[:, 4] >= tuning.SURE])[:, :4]
        everyone = np.vstack([corners, sure[iou(sure, corners).max(axis=1, initial=0) < _SAME_PERSON_IOU]])
        suspects = np.vstack(
            [
                colour[colour[:, 4] >= tuning.LIKELY, :4],
                thermal[thermal[:, 4] >= tuning.LIKELY, :4],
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
