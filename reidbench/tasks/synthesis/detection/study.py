"""Nikolov's experiment: one detector, trained for equal steps on mixes of real and synthetic frames."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torchmetrics.detection import MeanAveragePrecision

from reidbench._util.array_files import arrays_digest
from reidbench._util.files import scratch_for
from reidbench._util.hashing import digest
from reidbench._util.threads import thread_map
from reidbench.data.folders import files_under
from reidbench.data.image import resized
from reidbench.data.io.decode import IMAGE_SUFFIXES, read_picture
from reidbench.data.io.infrared import has_equal_channels
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.runs.cache.models import cost_of, learn_once
from reidbench.runs.command import Command
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.provenance import Caveats, DataInfo, TrainingInfo
from reidbench.runs.record import BlockScores, DetectionRecord, block_means
from reidbench.runs.subject import Subject
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.detection.detector import Detector, scale_for
from reidbench.tasks.synthesis.scenes import write_scenes
from reidbench.tasks.synthesis.synthesiser import Synthesiser
from reidbench.tasks.synthesis.yolo import YoloFolder, read_yolo
from reidbench.training import Batch

# Synthetic frames for each real one. From 200 real frames, these are the paper's numbers.
_ADDED, _ALONE = (0.5, 1, 4), 15
_MOST_ALONE = 30_000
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
        heights = self._check_apart(backgrounds)  # it decodes every frame, so a damaged one costs no training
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

    def _check_apart(self, backgrounds: Path) -> list[int]:
        """Refuse frames that are in two places, and return the training frames' heights."""
        heights, keys = zip(*thread_map(_survey, [frame.image for frame in self.train.frames]), strict=True)
        taken = dict.fromkeys(keys, "a training frame")
        for folder in self.more:
            taken |= dict.fromkeys(_unshared_keys(folder, taken), "a training frame")
        files = [backgrounds / path for path in files_under(backgrounds)] or [backgrounds]
        scenes = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        taken |= {key: "among the backgrounds" for _, key in thread_map(_survey, scenes)}
        for block in self.blocks:
            _unshared_keys(block, taken)
        return list(heights)


def _unshared_keys(folder: YoloFolder, taken: dict[str, str]) -> list[str]:
    """Return the digests of the folder's frames. A frame that is already `taken` is refused."""
    keys = [key for _, key in thread_map(_survey, [frame.image for frame in folder.frames])]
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
                greys = (one.read()[0].mean(axis=2, dtype=np.float32) for one in (frame, original))
                tested, trained_on = (resized(grey, _THUMBNAIL) for grey in greys)
                if abs(tested[:, ::step] - trained_on).mean() <= _MOST_CHANGE_IN_A_COPY:
                    yield frame.image, original.image
                    break


def _boxes_key(boxes: np.ndarray) -> frozenset[tuple[float, ...]]:
    # Rounding twice keeps the last bit of a mirrored box's arithmetic from deciding a tie.
    return frozenset(map(tuple, boxes.round(8).round(3).tolist()))


def _survey(image: Path) -> tuple[int, str]:
    """Return an image's height, and a digest that is the same in any lossless format and when mirrored."""
    pixels = np.atleast_3d(read_picture(image))
    pixels = pixels[..., :1] if has_equal_channels(pixels) else pixels
    return len(pixels), min(arrays_digest({"pixels": pixels[:, ::step]}) for step in (1, -1))


class Condition(NamedTuple):
    real: Sequence[YoloFolder]
    synthetic: int = 0
    synthesiser: ModelSpec[Synthesiser] | None = None
    seed: int = 0

    @property
    def real_frames(self) -> int:
        return sum(len(folder.frames) for folder in self.real)


@dataclass
class DetectorStudy:
    detector: ModelSpec[Detector]
    synthesiser: ModelSpec[Synthesiser]
    folders: StudyData
    context: Context
    command: Command
    repeats: int

    def __post_init__(self) -> None:
        """Try both models now, so that a wrong setting costs no training."""
        self.synthesiser.build().cut(self.folders.train)
        trial = self.detector.build()
        trial.context = self._context_for(self.context.seed)
        trial.prepare()
        self._scale = scale_for(self.folders.train.frames)

    def _context_for(self, seed: int) -> Context:
        return replace(self.context, seed=seed, curves={}, used={})

    def conditions(self) -> list[Condition]:
        """List the detectors to train. The verdict rests on the first three, so they get several seeds."""
        real, count, usual = [self.folders.train], len(self.folders.train.frames), self.synthesiser
        control = replace(usual, settings={**usual.settings, "source": "real"})
        fewest, *larger = (max(1, round(times * count)) for times in _ADDED)
        repeated = [Condition(real), Condition(real, fewest, usual)]
        if control.info.key != usual.info.key:
            repeated.append(Condition(real, fewest, control))
        once = [Condition(real + self.folders.more)] if self.folders.more else []
        once += [Condition(real, added, usual) for added in larger]
        once += [Condition([], min(_ALONE * count, _MOST_ALONE), usual)]
        first, *later = range(self.context.seed, self.context.seed + self.repeats)
        conditions = [condition._replace(seed=first) for condition in repeated + once]
        return conditions + [condition._replace(seed=seed) for seed in later for condition in repeated]

    def work_name(self, condition: Condition) -> str:
        """Name the record's file. The name repeats only if the work is the same."""
        subject = Subject(self.detector.info, self._context_for(condition.seed))
        title = f"{condition.real_frames}-{condition.synthetic}-seed{condition.seed}"
        deciders = self._recipe(condition), self.folders.split_fingerprint
        return subject.work_name(title, self.folders.info, *deciders, label="detector")

    def run(self, condition: Condition) -> DetectionRecord:
        detector, context = self.detector.build(), self._context_for(condition.seed)
        detector.context = context
        temporary = Path(tempfile.gettempdir())
        with scratch_for(temporary, temporary) as scratch:
            folders = [*condition.real, *self._synthesised(condition, scratch)]
            frames = [frame for folder in folders for frame in folder.frames]
            content = digest([folder.fingerprint for folder in folders], self._scale)
            report = learn_once(detector, content, lambda: detector.learn(frames, self._scale))
        blocks = {block.name: coco_scores(*detector.detect(block.frames)) for block in self.folders.blocks}
        trained = TrainingInfo(
            data=self.folders.info,
            fingerprint=self._recipe(condition),
            images=len(frames),
            seed=condition.seed,
            weights=arrays_digest(detector.state()),
            steps={"detector": detector.steps},
            **cost_of([report]),
        )
        subject = Subject(self.detector.info, context, caveats=self.folders.caveats)
        return DetectionRecord(
            **subject.provenance(self.folders.info, self.command, [trained]),
            metrics=block_means(blocks),
            split_fingerprint=self.folders.split_fingerprint,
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
        synthesiser.learn(self.folders.train)
        list(write_scenes(synthesiser, self.folders.backgrounds, condition.synthetic, folder, person=0))
        return [read_yolo(folder)]

    def _recipe(self, condition: Condition) -> str:
        """Return a digest of all that decides the training frames, apart from the seed."""
        made = condition.synthesiser and (condition.synthesiser.info.key, condition.synthetic)
        return digest(self.folders.info.fingerprint, [folder.fingerprint for folder in condition.real], made)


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
