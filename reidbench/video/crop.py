"""Cut person crops from paired footage, or from one video."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.progress import progress
from reidbench._util.threads import ahead, core_count
from reidbench.data.dataset import Entry
from reidbench.data.image import Modality
from reidbench.data.io.raster import save_pixels
from reidbench.video.align import geometry
from reidbench.video.boxes import Box, LeftOut, areas, by_frame, moved, report_left_out
from reidbench.video.footage import Footage, Size
from reidbench.video.paired import PairedFootage, PairedFrame, PixelBox, enlarging

CROP_VERSION = 2  # raise it when the same box would give another crop
MARGIN = 0.1
CROP_HEIGHT, CROP_WIDTH = 128, 64
_MOST_UNSEEN = 0.1  # of a box's width or height, beyond the thermal view


def crop_boxes(
    paired: PairedFootage, boxes: Sequence[Box], camera: str, folder: Path, identity_prefix: str
) -> list[Entry]:
    """Save both crops of each box under `folder`. Boxes that the thermal camera missed are counted."""
    boxes = _seen_by_both(paired, boxes, camera)
    [thermal_view] = paired.in_visible(np.array([(0, 0, *paired.infrared.size)]))
    windows = _padded(boxes).clip(thermal_view[:2], thermal_view[2:]) / paired.visible.size
    in_visible = dict(zip(boxes, _in_pixels(windows, paired.visible.size), strict=True))
    in_thermal = dict(zip(boxes, _in_pixels(windows, paired.infrared.size), strict=True))
    frames = by_frame(boxes)

    def save(frame: PairedFrame) -> list[Entry]:
        saved = []
        for box in frames[frame.number]:
            if paired.alignment.is_same_view:
                infrared = cut(frame.infrared, in_thermal[box])
            else:
                infrared = paired.registered(frame, in_visible[box])
            identity, track = f"{identity_prefix}{box.track}", f"{camera}_{box.track}"
            pair, time = f"{track}_{frame.number:06d}", round(frame.time, 6)
            entry = Entry("", identity, "visible", camera, pair=pair, track=track, time=time)
            saved += save_pair(
                folder, entry, _resized(cut(frame.visible, in_visible[box])), _resized(infrared)
            )
        return saved

    entries: list[Entry] = []
    with progress(f"Cropping {camera}", len(boxes)) as advance:
        for saved in ahead(save, paired.frames(frames), workers=min(core_count(), 4)):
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
    frames = by_frame(boxes)
    return ((box, frame.pixels) for frame in footage.frames(frames) for box in frames[frame.number])


def crop_of(picture: np.ndarray, box: Box) -> np.ndarray:
    """The crop of one box in a picture, whose type and channels it keeps."""
    size = geometry.size_of(picture)
    return _resized(cut(picture, *_in_pixels(_padded([box]) / size, size)))


def _seen_by_both(paired: PairedFootage, boxes: Sequence[Box], camera: str) -> list[Box]:
    twins = paired.twins(box.frame for box in boxes)
    in_view = dict(zip(boxes, _are_in_view(paired, boxes), strict=True))
    left_out: LeftOut = defaultdict(list)
    kept: dict[tuple[int, int], Box] = {}  # by track and thermal frame
    for box in sorted(boxes, key=lambda box: twins.get(box.frame, (0, 0.0))[1]):
        if box.frame > len(paired.visible):
            left_out[f"{paired.visible.path} ends before them"].append(box.track)
        elif box.frame not in twins:
            left_out[f"{paired.infrared.path} has no frame at their time"].append(box.track)
        elif not in_view[box]:
            left_out["they lie outside the view that both cameras share"].append(box.track)
        elif kept.setdefault((box.track, twins[box.frame][0]), box) is not box:
            reason = "another box of their track is nearer in time to the same thermal frame"
            left_out[reason].append(box.track)
    report_left_out(camera, left_out, kept.values(), f"No box of {camera} can be cropped.")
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


def cut(picture: np.ndarray, box: PixelBox) -> np.ndarray:
    left, top, right, bottom = box
    return picture[top:bottom, left:right]


def _resized(part: np.ndarray) -> np.ndarray:
    interpolation = cv2.INTER_AREA if len(part) > CROP_HEIGHT else enlarging(part)
    return cv2.resize(part, (CROP_WIDTH, CROP_HEIGHT), interpolation=interpolation)
