"""Nikolov's experiment: one detector, trained for equal steps on mixes of real and synthetic frames."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torchmetrics.detection import MeanAveragePrecision

from reidbench._util.array_files import arrays_digest
from reidbench._util.files import scratch_for
from reidbench._util.hashing import digest
from reidbench.methods.model import Context
from reidbench.runs.cache.models import cost_of, learn_once
from reidbench.runs.command import Command
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.provenance import TrainingInfo
from reidbench.runs.record import BlockScores, DetectionRecord, block_means
from reidbench.runs.subject import Subject
from reidbench.tasks.synthesis.detection.detector import Detector, scale_for
from reidbench.tasks.synthesis.detection.study_data import StudyData
from reidbench.tasks.synthesis.scenes import write_scenes
from reidbench.tasks.synthesis.synthesiser import Synthesiser
from reidbench.tasks.synthesis.yolo import YoloFolder, read_yolo
from reidbench.training import Batch

# Synthetic frames for each real one. From 200 real frames, these are the paper's numbers.
_ADDED, _ALONE = (0.5, 1, 4), 15
_MOST_ALONE = 30_000


class Condition(NamedTuple):
    real: Sequence[YoloFolder]
    synthetic: int = 0
    synthesiser: ModelSpec[Synthesiser] | None = None
    seed: int = 0

    @property
    def real_frames(self) -> int:
        return sum(len(folder.frames) for folder in self.real)


class DetectorStudy:
    def __init__(
        self,
        detector: ModelSpec[Detector],
        synthesiser: ModelSpec[Synthesiser],
        folders: StudyData,
        context: Context,
        command: Command,
        repeats: int,
    ) -> None:
        self._detector, self._synthesiser, self._folders = detector, synthesiser, folders
        self._context, self._command, self._repeats = context, command, repeats
        synthesiser.build().cut(folders.train)
        trial = detector.build()
        trial.context = self._context_for(context.seed)
        trial.prepare()
        self._scale = scale_for(folders.train.frames)

    def _context_for(self, seed: int) -> Context:
        return replace(self._context, seed=seed, curves={}, used={})

    def conditions(self) -> list[Condition]:
        """List the detectors to train. The verdict rests on the first three, so they get several seeds."""
        real, count, usual = [self._folders.train], len(self._folders.train.frames), self._synthesiser
        control = replace(usual, settings={**usual.settings, "source": "real"})
        fewest, *larger = (max(1, round(times * count)) for times in _ADDED)
        repeated = [Condition(real), Condition(real, fewest, usual)]
        if control.info.key != usual.info.key:
            repeated.append(Condition(real, fewest, control))
        once = [Condition(real + self._folders.more)] if self._folders.more else []
        once += [Condition(real, added, usual) for added in larger]
        once += [Condition([], min(_ALONE * count, _MOST_ALONE), usual)]
        seed, repeats = self._context.seed, self._repeats
        return [condition._replace(seed=seed) for condition in repeated + once] + [
            condition._replace(seed=later)
            for later in range(seed + 1, seed + repeats)
            for condition in repeated
        ]

    def work_name(self, condition: Condition) -> str:
        """Name the record's file. Only the same work gets the same name again."""
        subject = Subject(self._detector.info, self._context_for(condition.seed))
        title = f"{condition.real_frames}-{condition.synthetic}-seed{condition.seed}"
        deciders = self._recipe(condition), self._folders.split_fingerprint
        return subject.work_name(title, self._folders.info, *deciders, label="detector")

    def run(self, condition: Condition) -> DetectionRecord:
        detector, context = self._detector.build(), self._context_for(condition.seed)
        detector.context = context
        temporary = Path(tempfile.gettempdir())
        with scratch_for(temporary, temporary) as scratch:
            folders = [*condition.real, *self._synthesised(condition, scratch)]
            frames = [frame for folder in folders for frame in folder.frames]
            content = digest([folder.fingerprint for folder in folders], self._scale)
            report = learn_once(detector, content, lambda: detector.learn(frames, self._scale))
        blocks = {block.name: coco_scores(*detector.detect(block.frames)) for block in self._folders.blocks}
        trained = TrainingInfo(
            data=self._folders.info,
            fingerprint=self._recipe(condition),
            images=len(frames),
            seed=condition.seed,
            weights=arrays_digest(detector.state()),
            steps={"detector": detector.steps},
            **cost_of([report]),
        )
        subject = Subject(self._detector.info, context, caveats=self._folders.caveats)
        return DetectionRecord(
            **subject.provenance(self._folders.info, self._command, [trained]),
            metrics=block_means(blocks),
            split_fingerprint=self._folders.split_fingerprint,
            timings={"train": trained.seconds},
            real=condition.real_frames,
            synthetic=condition.synthetic,
            synthesiser=condition.synthesiser.info if condition.synthesiser else None,
            blocks=blocks,
        )

    def _synthesised(self, condition: Condition, folder: Path) -> list[YoloFolder]:
        if condition.synthesiser is None:
            return []
        synthesiser = condition.synthesiser.build()
        synthesiser.context = self._context_for(condition.seed)
        synthesiser.learn(self._folders.train)
        deque(
            write_scenes(synthesiser, self._folders.backgrounds, condition.synthetic, folder, person=0),
            maxlen=0,
        )
        return [read_yolo(folder)]

    def _recipe(self, condition: Condition) -> str:
        """Return a digest of all that decides the training frames, apart from the seed."""
        made = condition.synthesiser and (condition.synthesiser.info.key, condition.synthetic)
        return digest(self._folders.info.fingerprint, [folder.fingerprint for folder in condition.real], made)


def coco_scores(found: list[Batch], true: list[Batch]) -> BlockScores:
    """Precision and recall are at an overlap of 0.5, where F1 is highest. That is YOLOv5's choice too."""
    evaluator = MeanAveragePrecision(extended_summary=True, backend="pycocotools")
    evaluator.update(found, true)
    result = evaluator.compute()
    precision = result["precision"][0, :, 0, 0, -1].numpy()  # at each recall, for all sizes and 100 boxes
    recall = np.linspace(0, 1, len(precision))
    best = np.argmax(precision * recall / np.maximum(precision + recall, 1e-9))
    return BlockScores(
        precision=precision[best], recall=recall[best], map50=result["map_50"], map50_95=result["map"]
    )
