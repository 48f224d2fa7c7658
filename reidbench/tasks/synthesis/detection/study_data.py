"""The study's folders, read and checked so that its comparison is fair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from reidbench._util.array_files import arrays_digest
from reidbench._util.hashing import digest
from reidbench._util.threads import thread_map
from reidbench.data.folders import files_under
from reidbench.data.image import resized
from reidbench.data.io.decode import IMAGE_SUFFIXES, read_picture
from reidbench.errors import UserError
from reidbench.runs.provenance import Caveats, DataInfo
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.yolo import LabelledFrame, YoloFolder, read_yolo

_THUMBNAIL = (32, 32)
_MOST_CHANGE_IN_A_COPY = 2  # mean grey levels between thumbnails


class StudyData:
    def __init__(
        self,
        path: Path,
        backgrounds: Path,
        test: Sequence[Path],
        more: Path | None = None,
        person_class: int | None = None,
        allow_lookalikes: bool = False,
    ) -> None:
        if not test:
            raise UserError("Give at least one `test` folder to score the detectors on.")
        self.train = read_yolo(path, person_class)
        self.more = [read_yolo(more, person_class)] if more else []
        self.blocks = [read_yolo(block, person_class, for_testing=True) for block in test]
        if len({block.name for block in self.blocks}) < len(self.blocks):
            raise UserError("The --test folders' names head the table's columns, so they must differ.")
        # Every frame is decoded now, so that a damaged one costs no training.
        heights, keys = zip(*_surveyed([frame.image for frame in self.train.frames]), strict=True)
        self._check_apart(keys, backgrounds)
        lookalikes = list(_lookalikes(self.blocks, [self.train, *self.more]))
        if lookalikes and not allow_lookalikes:
            frame, original = lookalikes[0]
            raise UserError(
                f"{frame} looks like the training frame {original}, or its mirror image, and has the same "
                "boxes. Keep copies apart, or if it is no copy, give --allow-lookalikes."
            )
        note = f"{len(lookalikes):,} test frames look like training ones, and --allow-lookalikes kept them."
        self.caveats = Caveats([note], ["lookalikes"]) if lookalikes else Caveats()
        # People scale with their background, and would otherwise differ in size from the real ones.
        height = int(np.median(heights))
        self.backgrounds = [
            np.atleast_3d(resized(scene, (height, round(scene.shape[1] * height / len(scene)))))
            for scene in read_backgrounds(backgrounds)
        ]
        scenery = arrays_digest({str(number): scene for number, scene in enumerate(self.backgrounds)})
        self.info = DataInfo(
            name=self.train.name if self.train.name != "train" else path.resolve().parent.name,
            fingerprint=digest(self.train.fingerprint, scenery),
            simulated=False,
            calibrated=False,
            complete=True,
        )
        self.split_fingerprint = digest({block.name: block.fingerprint for block in self.blocks})

    def _check_apart(self, training_keys: Sequence[str], backgrounds: Path) -> None:
        learnt = dict.fromkeys(training_keys, "a training frame")
        for folder in self.more:
            learnt |= dict.fromkeys(_unshared_keys(folder, learnt), "a training frame")
        files = [backgrounds / path for path in files_under(backgrounds)] or [backgrounds]
        scenes = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        learnt |= {key: "among the backgrounds" for _, key in _surveyed(scenes)}
        for block in self.blocks:
            _unshared_keys(block, learnt)


def _unshared_keys(folder: YoloFolder, taken: dict[str, str]) -> list[str]:
    """The digests of the folder's frames. A frame that is already `taken` is refused."""
    keys = [key for _, key in _surveyed([frame.image for frame in folder.frames])]
    for frame, key in zip(folder.frames, keys, strict=True):
        if key in taken:
            raise UserError(f"{frame.image} is also {taken[key]}, as it is or mirrored. Keep them apart.")
    return keys


def _lookalikes(blocks: Sequence[YoloFolder], learnt: Sequence[YoloFolder]) -> Iterator[tuple[Path, Path]]:
    """Yield each test frame that seems to be a resaved or mirrored copy, with its training frame.

    All frames of a fixed camera look alike, so a copy must have the same boxes too.
    """
    by_boxes = {_boxes_key(frame.boxes): frame for folder in learnt for frame in folder.frames}
    for frame in (frame for block in blocks for frame in block.frames if len(frame.boxes)):
        mirrored_boxes = frame.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
        for boxes, step in ((frame.boxes, 1), (mirrored_boxes, -1)):
            if original := by_boxes.get(_boxes_key(boxes)):
                change = abs(_thumbnail(frame)[:, ::step] - _thumbnail(original)).mean()
                if change <= _MOST_CHANGE_IN_A_COPY:
                    yield frame.image, original.image
                    break


def _boxes_key(boxes: np.ndarray) -> frozenset[tuple[float, ...]]:
    # Rounding twice keeps the last bit of a mirrored box's arithmetic from deciding a tie.
    return frozenset(map(tuple, boxes.round(8).round(3).tolist()))


def _thumbnail(frame: LabelledFrame) -> np.ndarray:
    return resized(frame.read()[0].mean(axis=2, dtype=np.float32), _THUMBNAIL)


def _surveyed(images: Sequence[Path]) -> list[tuple[int, str]]:
    """Return each image's height, and a digest that is the same in any lossless format and when mirrored."""

    def survey(image: Path) -> tuple[int, str]:
        pixels = np.atleast_3d(read_picture(image))
        if (pixels == pixels[..., :1]).all():
            pixels = pixels[..., :1]
        return len(pixels), min(arrays_digest({"pixels": pixels[:, ::step]}) for step in (1, -1))

    return thread_map(survey, images)
