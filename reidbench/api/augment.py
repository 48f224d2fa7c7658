"""`reidbench.augment`."""

from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import atomic_folder, user_path
from reidbench.api.resolve import Options, run_context
from reidbench.errors import UserError
from reidbench.methods.model import Precision
from reidbench.report.pictures.previews import save_preview
from reidbench.runs.model_spec import ModelSpec
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.yolo import data_yaml, read_yolo
from reidbench.tasks.synthesis.yolo_layout import check_outside_inputs

_PREVIEWED = 4
_MOST_FRAMES = 1_000_000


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
