"""Empty scenes: still pictures, or the temporal median of a video or of a folder of frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from reidbench._util.files import user_path
from reidbench._util.progress import notice, progress
from reidbench._util.threads import ahead, core_count
from reidbench.data.folders import file_names, files_under, folders_under, report_unread
from reidbench.data.io.decode import IMAGE_SUFFIXES, VIDEO_SUFFIXES, read_picture
from reidbench.errors import UserError
from reidbench.tasks.synthesis.blending import without_tint
from reidbench.tasks.synthesis.yolo import find_yolo_paths
from reidbench.video.read import open_footage

MOST_BACKGROUND_BYTES = 2 << 30
_MEDIAN_OF = 51  # frames, spread over the whole recording
_FEWEST_FRAMES = 3
_SMALLEST_SIDE = 16


def read_backgrounds(path: str | Path) -> list[np.ndarray]:
    """Return (H, W, C) bytes for each picture in the folder, each video and each subfolder of frames."""
    root = user_path(path)
    stills = [root / name for name in file_names(root, IMAGE_SUFFIXES)]
    sources = [root] if root.is_file() else [*stills, *_recordings(root)]
    report_unread(root, files_under(root), (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    if not sources:
        raise UserError(f"There are no pictures, videos or folders of frames in {root}.")
    backgrounds, room = [], MOST_BACKGROUND_BYTES
    with progress("Reading backgrounds", len(sources)) as advance:
        for background in ahead(_background, sources, core_count()):
            backgrounds.append(background)
            room -= background.nbytes
            advance(1)
            if room < 0:
                raise UserError(
                    f"The backgrounds in {root} pass the limit of {MOST_BACKGROUND_BYTES >> 30} GB of pixels "
                    f"after {len(backgrounds):,} of them. Give fewer."
                )
    if medians := [source for source in sources if source.is_dir()]:
        notice(f"Backgrounds: {len(sources):,}. Each subfolder, such as {medians[0]}, gives one: its median.")
    return backgrounds


def _recordings(root: Path) -> Iterator[Path]:
    for folder, _ in folders_under(root):
        if find_yolo_paths(folder):
            raise UserError(
                f"{folder} holds YOLO frames, and their people would go unlabelled. Give a folder of empty "
                "scenes, of videos, or of subfolders that each hold one recording's frames."
            )
        if folder != root and file_names(folder, IMAGE_SUFFIXES):
            yield folder
        yield from (folder / name for name in file_names(folder, VIDEO_SUFFIXES))


def _background(source: Path) -> np.ndarray:
    if source.is_dir():
        names = file_names(source, IMAGE_SUFFIXES)
        pixels = _median([read_picture(source / names[index]) for index in _spread(len(names))], source)
    elif source.suffix.lower() in VIDEO_SUFFIXES:
        video = open_footage(source)
        frames = [frame.pixels for frame in video.frames(index + 1 for index in _spread(len(video)))]
        if frames[0].ndim == 2:
            raise UserError(f"{source} holds thermal counts, not 8-bit pictures. Export it on one scale.")
        pixels = _median(frames, source)
    else:
        pixels = without_tint(read_picture(source))
    if min(pixels.shape[:2]) < _SMALLEST_SIDE:
        raise UserError(f"{source} is too small for a background: a side is under {_SMALLEST_SIDE} pixels.")
    return pixels


def _spread(count: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(count, _MEDIAN_OF)).round()).astype(int).tolist()


def _median(frames: Sequence[np.ndarray], source: Path) -> np.ndarray:
    if len(frames) < _FEWEST_FRAMES:
        raise UserError(
            f"{source} has {len(frames)} frames, and a median needs {_FEWEST_FRAMES}. "
            "Put finished backgrounds directly in the backgrounds folder."
        )
    if len({frame.shape[:2] for frame in frames}) > 1:
        raise UserError(f"The frames of {source} differ in size, so they are not one recording. Split them.")
    stack = np.stack(np.broadcast_arrays(*map(without_tint, frames)), axis=-1)
    stack.sort(kind="stable")  # a radix sort, for bytes
    return stack[..., len(frames) // 2].copy()
