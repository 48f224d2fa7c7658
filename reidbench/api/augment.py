"""`reidbench.augment` and `reidbench.augment_study`."""

from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import Paths, atomic_folder, output_folder, user_path, user_paths
from reidbench._util.progress import notice
from reidbench.api.resolve import Options, run_context
from reidbench.errors import UserError
from reidbench.methods.model import Precision
from reidbench.report.boards.detection import detection_boards
from reidbench.report.pictures.previews import save_preview
from reidbench.report.table import Table
from reidbench.runs.command import Command
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.record import DetectionRecord
from reidbench.runs.subject import save_record
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.yolo import check_outside_inputs, data_yaml, read_yolo

_PREVIEWED = 4
_MOST_FRAMES = 1_000_000
_MOST_REPEATS = 100


class Augmented(NamedTuple):
    folder: Path
    frames: int
    people: int
    preview: Path


def augment(
    path: str | Path,
    *,
    backgrounds: str | Path,
    count: int,
    out: str | Path,
    person_class: int | None = None,
    set: Options | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
) -> Augmented:
    """Learn the people in labelled frames, and make new labelled frames of synthetic people.

    Args:
        path: A YOLO folder of real frames.
        backgrounds: A folder of empty scenes, of videos, or of sub-folders of frames.
        count: The number of frames to make.
        out: A new folder.
        person_class: The class number of people, if the folder's class names do not tell.
        set: Parameters of the synthesis by name, and `preset`.
        seed: Seeds the training and the frames.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The precision of networks. `"auto"` is 16-bit where the hardware supports it.
        cache: Whether to reuse earlier trainings, and to keep new ones.

    Returns:
        The new YOLO folder, its numbers of frames and people, and a preview picture.

    Example:
        ```python
        reidbench.augment("street/train", backgrounds="street/backgrounds", count=300, out="synthetic")
        ```
    """
    if not (isinstance(count, Integral) and 1 <= count <= _MOST_FRAMES):
        raise UserError(f"Cannot make {count} frames. Give a count from 1 to {_MOST_FRAMES:,}.")
    context = run_context(seed, device, precision, cache)
    path, backgrounds, out = user_path(path), user_path(backgrounds), user_path(out)
    check_outside_inputs(out, backgrounds, [path])
    with atomic_folder(out) as scratch:
        source, empty = read_yolo(path, person_class), read_backgrounds(backgrounds)

        # These take seconds to import, so the folders are checked first.
        from reidbench.tasks.synthesis.scenes import write_scenes
        from reidbench.tasks.synthesis.synthesiser import Synthesiser

        synthesiser = ModelSpec.of_core(Synthesiser, set or {}).build()
        synthesiser.context = context
        synthesiser.learn(source)
        frames = write_scenes(synthesiser, empty, count, scratch, source.person)
        first = list(islice(frames, _PREVIEWED))
        people = sum(len(frame.boxes) for frame in chain(first, frames))
        (scratch / "data.yaml").write_text(data_yaml(out, source.class_names), encoding="ascii")
        peopled = [frame for frame in source.frames if len(frame.boxes)]
        real = peopled[:: max(1, len(peopled) // _PREVIEWED)][:_PREVIEWED]
        save_preview(real, first, synthesiser.interpolation_strips(_PREVIEWED), scratch / "preview.png")
    return Augmented(out, count, people, out / "preview.png")


class StudyResult(NamedTuple):
    records: list[DetectionRecord]
    table: Table  # its notes say whether each gain exceeds the spread of the seeds
    files: list[Path]


def augment_study(
    path: str | Path,
    *,
    backgrounds: str | Path,
    more: str | Path | None = None,
    test: Paths,
    set: Options | None = None,
    detector: Options | None = None,
    person_class: int | None = None,
    repeats: int = 3,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    allow_lookalikes: bool = False,
    cache: bool = True,
    out: str | Path | None = None,
) -> StudyResult:
    """Test whether synthetic frames help a person detector.

    Arguments that are not listed here are described in `reidbench.augment`.

    Args:
        more: A YOLO folder of further real frames, to compare with.
        test: YOLO folders to score the detectors on.
        detector: Parameters of the detector by name.
        repeats: The number of seeds for the main conditions.
        seed: The first seed.
        allow_lookalikes: Continue when test frames resemble training frames. Use this only if they differ.
        out: The folder for the records. Without one, nothing is written.

    Returns:
        A record for each detector, their table, and the files that were written.

    Example:
        ```python
        study = reidbench.augment_study("street/train", backgrounds="street/empty", test=["street/test"])
        print(study.table.notes)
        ```
    """
    keywords = dict(locals())
    from reidbench.tasks.synthesis.detection.detector import Detector
    from reidbench.tasks.synthesis.detection.study import DetectorStudy, StudyData
    from reidbench.tasks.synthesis.synthesiser import Synthesiser

    if not 1 <= repeats <= _MOST_REPEATS:
        raise UserError(f"Cannot run {repeats} repeats. Ask for 1 to {_MOST_REPEATS}.")
    context = run_context(seed, device, precision, cache)
    blocks = user_paths(test)
    path, backgrounds, more = user_path(path), user_path(backgrounds), user_path(more) if more else None
    if out is not None:
        check_outside_inputs(user_path(out), backgrounds, [path, *blocks, *([more] if more else [])])
    finder, maker = ModelSpec.of_core(Detector, detector or {}), ModelSpec.of_core(Synthesiser, set or {})
    keywords |= {"set": maker.info.settings, "detector": finder.info.settings}
    folders = StudyData(path, backgrounds, blocks, more, person_class, allow_lookalikes)
    command = Command.of("augment-study", augment_study, keywords)
    study = DetectorStudy(finder, maker, folders, context, command, repeats)
    folder = output_folder(out)
    conditions, records, files = study.conditions(), [], []
    for number, condition in enumerate(conditions, 1):
        notice(
            f"Detector {number} of {len(conditions)}: {condition.real_frames:,} real and "
            f"{condition.synthetic:,} synthetic frames, seed {condition.seed}."
        )
        records.append(study.run(condition))
        if folder:
            records[-1], file = save_record(records[-1], folder, study.work_name(condition))
            files.append(file)
    return StudyResult(records, detection_boards(records)[0].table, files)
