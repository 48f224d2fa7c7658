"""`reidbench.augment`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from reidbench.augmentation.backgrounds import read_backgrounds
from reidbench.augmentation.yolo import data_yaml, read_yolo
from reidbench.errors import UserError
from reidbench.files import atomic_folder, user_path
from reidbench.model import Context, Precision
from reidbench.runs.plugin import load_plugin

MOST_FRAMES = 1_000_000
_PREVIEWED = 4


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
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
) -> Augmented:
    """Learn the people in the YOLO folder `path`, and fill the new folder `out` with `count` frames."""
    if not 1 <= count <= MOST_FRAMES:
        raise UserError(f"count must be from 1 to {MOST_FRAMES:,}, not {count:,}.")
    out = user_path(out)
    with atomic_folder(out) as scratch:
        source, empty = read_yolo(path, person_class), read_backgrounds(backgrounds)

        # These take seconds to import, so the folders are checked first.
        from reidbench.augmentation.scenes import write_scenes
        from reidbench.augmentation.synthesiser import Synthesiser
        from reidbench.report.augmentation import save_preview

        synthesiser = load_plugin(Synthesiser, Synthesiser, set or {}).build()
        synthesiser.context = Context(seed=seed, requested_device=device, precision=precision)
        synthesiser.learn(source)
        people, shown = write_scenes(synthesiser, empty, count, scratch, source.person)
        (scratch / "data.yaml").write_text(data_yaml(out, source.class_names), encoding="ascii")
        peopled = [frame for frame in source.frames if len(frame.boxes)]
        save_preview(
            peopled[:: max(1, len(peopled) // _PREVIEWED)][:_PREVIEWED],
            shown[:_PREVIEWED],
            synthesiser.walks(_PREVIEWED),
            scratch / "preview.png",
        )
    return Augmented(out, count, people, out / "preview.png")
