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
from reidbench.data.io.raster import save_pixels
from reidbench.errors import UserError
from reidbench.video.align import geometry
from reidbench.video.boxes import Box, areas, moved
from reidbench.video.footage import Footage, Size
from reidbench.video.paired import PairedFootage, PairedFrame

PixelBox = tuple[int, int, int, int]  # left, top, right and bottom

CROP_VERSION = 2  # raise it when the same box would give another crop
MARGIN = 0.1
CROP_HEIGHT, CROP_WIDTH = 128, 64
_MOST_UNSEEN = 0.1  # of a box's width or height, beyond the thermal view


def crop_boxes(
    paired: PairedFootage, boxes: Sequence[Box], camera: str, folder: Path, identity_prefix: str
) -> list[Entry]:
    """Save both crops of each box under `folder`. Boxes that the thermal camera missed are counted."""
    boxes = _seen_by_both(paired, boxes, camera)
    thermal_view = geometry.mapped(
        np.linalg.inv(paired.alignment.mapping), geometry.corners(0, 0, *paired.infrared.size)
    )
    windows = _padded(boxes).clip(thermal_view.min(0), thermal_view.max(0)) / paired.visible.size
    by_frame = defaultdict(list)
    in_pixels = _in_pixels(windows, paired.visible.size), _in_pixels(windows, paired.infrared.size)
    for box, in_visible, in_thermal in zip(boxes, *in_pixels, strict=True):
        by_frame[box.frame].append((box.track, in_visible, in_thermal))

    def save(frame: PairedFrame) -> list[Entry]:
        saved = []
        for number, in_visible, in_thermal in by_frame[frame.number]:
            if paired.alignment.is_same_view:
                infrared = _cut(frame.infrared, in_thermal)
            else:
                infrared = paired.registered(frame, in_visible)
            identity, track = f"{identity_prefix}{number}", f"{camera}_{number}"
            pair, time = f"{track}_{frame.number:06d}", round(frame.time, 6)
            entry = Entry("", identity, "visible", camera, pair=pair, track=track, time=time)
            saved += save_pair(folder, entry, _resized(_cut(frame.visible, in_visible)), _resized(infrared))
        return saved

    entries: list[Entry] = []
    with progress(f"Cropping {camera}", len(boxes)) as advance:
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
    size = picture.shape[1], picture.shape[0]
    return _resized(_cut(picture, *_in_pixels(_padded([box]) / size, size)))


def _seen_by_both(paired: PairedFootage, boxes: Sequence[Box], camera: str) -> list[Box]:
    twins = paired.twins(box.frame for box in boxes)
    in_view = dict(zip(boxes, _are_in_view(paired, boxes), strict=True))
    left_out = defaultdict(list)  # by reason
    kept: dict[tuple[int, int], Box] = {}  # by track and thermal frame
    for box in sorted(boxes, key=lambda box: twins.get(box.frame, (0, 0.0))[1]):
        if box.frame > len(paired.visible):
            reason = f"{paired.visible.path} ends before them"
        elif box.frame not in twins:
            reason = f"{paired.infrared.path} has no frame at their time"
        elif not in_view[box]:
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


def _are_in_view(paired: PairedFootage, boxes: Sequence[Box]) -> np.ndarray:
    """Whether the thermal camera sees nearly all that the visible one sees of each box."""
    seen = np.array([box.corners for box in boxes]).clip(0, paired.visible.size * 2)
    core = moved(seen, np.array([1, 1, -1, -1]) * _MOST_UNSEEN)
    points = geometry.mapped(paired.alignment.mapping, core[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    return (areas(seen) > 0) & ((points >= 0) & (points <= paired.infrared.size)).all(axis=(1, 2))


def _padded(boxes: Sequence[Box]) -> np.ndarray:
    """Pad boxes, and widen each to half its height or more. Return their two corners, as (N, 2, 2)."""
    left, top, width, height = np.array([box[2:] for box in boxes], float).T
    centres = np.column_stack([left + width / 2, top + height / 2])
    halves = np.column_stack([np.maximum(width, height / 2), height]) * (1 + MARGIN) / 2
    return np.stack([centres - halves, centres + halves], axis=1)


def _in_pixels(windows: np.ndarray, size: Size) -> list[PixelBox]:
    """Turn corners in fractions of the frame into boxes of at least one pixel."""
    first, second = (windows.clip(0, 1) * size).round().astype(int).swapaxes(0, 1)
    first = np.minimum(first, np.subtract(size, 1))
    return list(map(tuple, np.hstack([first, np.maximum(second, first + 1)]).tolist()))


def _cut(picture: np.ndarray, box: PixelBox) -> np.ndarray:
    left, top, right, bottom = box
    return picture[top:bottom, left:right]


def _resized(cut: np.ndarray) -> np.ndarray:
    # A cubic would overshoot at edges, and make up temperatures.
    enlarging = cv2.INTER_CUBIC if cut.dtype == np.uint8 else cv2.INTER_LINEAR
    interpolation = cv2.INTER_AREA if len(cut) > CROP_HEIGHT else enlarging
    return cv2.resize(cut, (CROP_WIDTH, CROP_HEIGHT), interpolation=interpolation)
