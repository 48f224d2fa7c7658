"""The study's folders, read and checked so that its comparison is fair."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval, MinLen

from reidbench.arrays import arrays_digest
from reidbench.augmentation.backgrounds import read_backgrounds
from reidbench.augmentation.request import SynthesisRequest
from reidbench.augmentation.yolo import YoloFolder, read_yolo
from reidbench.data.folders import images_under
from reidbench.errors import UserError
from reidbench.files import user_path
from reidbench.hashing import digest, file_digest
from reidbench.runs.record import DataInfo
from reidbench.threads import thread_map
from reidbench.training import resized


class StudyRequest(SynthesisRequest):
    test: Annotated[list[Path], MinLen(1)]
    more: Path | None = None
    detector: dict[str, Any] = field(default_factory=dict)
    repeats: Annotated[int, Interval(ge=1, le=100)] = 3


class Material:
    def __init__(self, request: StudyRequest) -> None:
        self.train = read_yolo(request.path, request.person_class)
        self.more = [read_yolo(request.more, request.person_class)] if request.more else []
        self.blocks = [read_yolo(block, request.person_class, for_testing=True) for block in request.test]
        if len({block.name for block in self.blocks}) < len(self.blocks):
            raise UserError("The --test folders' names head the table's columns, so each needs its own.")
        self._check_apart(user_path(request.backgrounds))
        # Every frame is decoded now, so that a damaged one costs no training.
        heights, *_ = (_heights(folder) for folder in (self.train, *self.more, *self.blocks))
        # People scale with their background, and would else differ in size from the real ones.
        height = int(np.median(heights))
        self.backgrounds = [
            np.atleast_3d(resized(own, (height, round(own.shape[1] * height / len(own)))))
            for own in read_backgrounds(request.backgrounds)
        ]
        scenery = arrays_digest({str(number): own for number, own in enumerate(self.backgrounds)})
        self.info = DataInfo(
            name=self.train.name if self.train.name != "train" else request.path.resolve().parent.name,
            fingerprint=digest(self.train.fingerprint, scenery),
            simulated=False,
            calibrated=False,
            complete=True,
        )
        self.split_fingerprint = digest({block.name: block.fingerprint for block in self.blocks})

    def _check_apart(self, backgrounds: Path) -> None:
        scenes = (
            [backgrounds] if backgrounds.is_file() else [backgrounds / n for n in images_under(backgrounds)]
        )
        learnt = dict.fromkeys(self.train.image_digests, "a training frame")
        for folder in self.more:
            _refuse_shared(folder, learnt)
            learnt |= dict.fromkeys(folder.image_digests, "a training frame")
        learnt |= dict.fromkeys(thread_map(file_digest, scenes), "among the backgrounds")
        for block in self.blocks:
            _refuse_shared(block, learnt)


def _refuse_shared(folder: YoloFolder, taken: dict[str, str]) -> None:
    for frame, image in zip(folder.frames, folder.image_digests, strict=True):
        if image in taken:
            raise UserError(f"{frame.image} is also {taken[image]}. Keep them apart.")


def _heights(folder: YoloFolder) -> list[int]:
    return thread_map(lambda frame: len(frame.read()[0]), folder.frames)
