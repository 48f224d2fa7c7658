"""Cut person crops from paired footage, or from one video."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.names import listed
from reidbench._util.progress import notice, progress
from reidbench._util.threads import ahead, core_count
from reidbench.data.dataset import Entry
from reidbench.data.image import Modality
from reidbench.data.io.export import save_pixels
from reidbench.errors import UserError
from reidbench.video.align import geometry
from reidbench.video.boxes import Box
from reidbench.video.footage import Footage
from reidbench.video.paired import PairedFootage, PairedFrame

CROP_VERSION = 2  # raise it when the same box would give another crop
MARGIN = 0.1
CROP_HEIGHT, CROP_WIDTH = 128, 64
_MOST_UNSEEN = 0.1  # of a box's width or height, beyond the thermal view


def crop_boxes(
    paired: PairedFootage, boxes: Sequence[Box], camera: str, folder: Path, identity_prefix: str
) -> list[Entry]:
    """Save both crops of each box under `folder`. Boxes that the thermal camera missed are counted."""
    by_frame = defaultdict(list)
    for box in _seen_by_both(paired, boxes, camera):
        by_frame[box.frame].append(box)

    def save(frame: PairedFrame) -> list[Entry]:
        saved = []
        for box in by_frame[frame.number]:
            track = f"{camera}_{box.track}"
            pair = f"{track}_{box.frame:06d}"
            identity, time = f"{identity_prefix}{box.track}", round(frame.time, 6)
            entry = Entry("", identity, "visible", camera, pair=pair, track=track, time=time)
            saved += save_pair(folder, entry, *_crops(paired, frame, box))
        return saved

    entries: list[Entry] = []
    with progress(f"Cropping {camera}", sum(map(len, by_frame.values()))) as advance:
        for saved in ahead(save, paired.frames(by_frame), workers=min(core_count(), 4)):
            entries += saved
            advance(len(saved) // 2)
    return entries


def save_pair(folder: Path, entry: Entry, visible: np.ndarray, infrared: np.ndarray) -> list[Entry]:
    """Save two aligned pictures under the entry's `pair`. Return an entry for each, with its path."""
    sides: dict[Modality, np.ndarray] = {"visible": visible, "infrared": infrared}
    saved = []
    for modality, pixels in sides.items():
        path = f"{modality}/{entry.pair}.{'tiff' if pixels.dtype.kind == 'f' else 'png'}"
        save_pixels(folder / path, pixels)
        saved.append(entry._replace(path=path, modality=modality))
    return saved


def with_frames(footage: Footage, boxes: Iterable[Box]) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield each box with its frame's pixels, in the order of the frames. Each frame is read once."""
    by_frame = defaultdict(list)
    for box in boxes:
        by_frame[box.frame].append(box)
    for frame in footage.frames(by_frame):
        for box in by_frame[frame.number]:
            yield box, frame.pixels


def cut_crops(footage: Footage, boxes: Iterable[Box]) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield each box with its crop, in the order of the frames. The crops are framed as an import's are."""
    return ((box, crop_of(pixels, box)) for box, pixels in with_frames(footage, boxes))


def crop_of(picture: np.ndarray, box: Box) -> np.ndarray:
    """The crop of one box in a picture, whose type and channels it keeps."""
    left, top, right, bottom = _in_pixels((_padded(box) / picture.shape[1::-1]).clip(0, 1), picture)
    return _resized(picture[top:bottom, left:right])


def _seen_by_both(paired: PairedFootage, boxes: Sequence[Box], camera: str) -> list[Box]:
    twins = paired.twins(box.frame for box in boxes)
    left_out = defaultdict(list)  # by reason
    kept: dict[tuple[int, int], Box] = {}  # by track and thermal frame
    for box in sorted(boxes, key=lambda box: twins.get(box.frame, (0, 0.0))[1]):
        if box.frame > len(paired.visible):
            reason = f"{paired.visible.path} ends before them"
        elif box.frame not in twins:
            reason = f"{paired.infrared.path} has no frame at their time"
        elif not _is_in_view(paired, box):
            reason = "they lie outside the view that both cameras share"
        elif kept.setdefault((box.track, twins[box.frame][0]), box) is not box:
            reason = "another box of their track is nearer in time to the same thermal frame"
        else:
            continue
        left_out[reason].append(box)
    counts = [f"boxes left out, as {reason}: {len(lost):,}." for reason, lost in left_out.items()]
    if not kept:
        raise UserError(f"No box of {camera} can be cropped; {' '.join(counts)}")
    for count in counts:
        notice(f"{camera}: {count}")
    if lost := {box.track for box in boxes} - {track for track, _ in kept}:
        notice(f"{camera}: tracks left out, as no box remains: {len(lost):,} ({listed(map(str, lost))}).")
    return sorted(kept.values())


def _is_in_view(paired: PairedFootage, box: Box) -> bool:
    """Whether the thermal camera sees nearly all that the visible one sees of a box."""
    width, height = paired.visible.size
    left, top = max(box.left, 0), max(box.top, 0)
    right, bottom = min(box.left + box.width, width), min(box.top + box.height, height)
    if right <= left or bottom <= top:
        return False
    x, y = _MOST_UNSEEN * (right - left), _MOST_UNSEEN * (bottom - top)
    core = geometry.mapped(
        paired.alignment.mapping, geometry.corners(left + x, top + y, right - x, bottom - y)
    )
    return bool(((core >= 0) & (core <= paired.infrared.size)).all())


def _crops(paired: PairedFootage, frame: PairedFrame, box: Box) -> tuple[np.ndarray, np.ndarray]:
    window = _window(box, paired)
    left, top, right, bottom = in_visible = _in_pixels(window, frame.visible)
    visible = frame.visible[top:bottom, left:right]
    if paired.alignment.is_same_view:
        left, top, right, bottom = _in_pixels(window, frame.infrared)
        infrared = frame.infrared[top:bottom, left:right]
    else:
        infrared = paired.registered(frame, in_visible)
    return _resized(visible), _resized(infrared)


def _padded(box: Box) -> np.ndarray:
    """Pad a box, and widen it to half its height or more. Return two corners."""
    centre = np.array([box.left + box.width / 2, box.top + box.height / 2])
    half = np.array([max(box.width, box.height / 2), box.height]) * (1 + MARGIN) / 2
    return np.array([centre - half, centre + half])


def _window(box: Box, paired: PairedFootage) -> np.ndarray:
    """The corners of the padded box within both views, as fractions of the frame."""
    thermal_view = geometry.mapped(
        np.linalg.inv(paired.alignment.mapping), geometry.corners(0, 0, *paired.infrared.size)
    )
    window = _padded(box).clip(thermal_view.min(0), thermal_view.max(0))
    return (window / paired.visible.size).clip(0, 1)


def _in_pixels(window: np.ndarray, picture: np.ndarray) -> tuple[int, int, int, int]:
    height, width = picture.shape[:2]
    (left, top), (right, bottom) = (window * [width, height]).round().astype(int).tolist()
    left, top = min(left, width - 1), min(top, height - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _resized(cut: np.ndarray) -> np.ndarray:
    # A cubic would overshoot at edges, and make up temperatures.
    enlarging = cv2.INTER_CUBIC if cut.dtype == np.uint8 else cv2.INTER_LINEAR
    interpolation = cv2.INTER_AREA if len(cut) > CROP_HEIGHT else enlarging
    return cv2.resize(cut, (CROP_WIDTH, CROP_HEIGHT), interpolation=interpolation)
