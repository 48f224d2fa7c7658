"""`reidbench.translate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from reidbench.data.open import open_images
from reidbench.errors import UserError, unknown
from reidbench.files import atomic_folder, user_path
from reidbench.image import Image
from reidbench.progress import notice, progress
from reidbench.runs.inputs import Inputs
from reidbench.runs.request import Request
from reidbench.runs.setup import ready_for
from reidbench.translation.files import Format, distinct_names, write_summary, write_values
from reidbench.translation.outputs import Maps, at_temperatures, kind_of, translator_in, variants
from reidbench.translation.temperatures import chosen_temperatures, in_units, unit

_MOST_VARIANTS = 64


def translate(
    images: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    translator: Any = "thermalgan",
    temperatures: Mapping[Any, Any] | None = None,
    count: int = 1,
    format: Format = "png",
    panel: bool = False,
    **options: Any,
) -> list[Path]:
    """Write a thermal image for each colour image, at its own size, into the new folder `out`.

    `temperatures` is by mask class, or by "background" and, if there is one class, "person". The other
    keywords are `weights`, `train_data`, `train_data_options`, `set`, `seed`, `device` and `precision`.
    """
    from reidbench.training import is_lit

    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    if not 1 <= count <= _MOST_VARIANTS or (temperatures and count > 1):
        raise UserError(f"Give either temperatures, or a count of variants from 1 to {_MOST_VARIANTS}.")
    sources = open_images([images] if isinstance(images, str | Path) else images, "visible")
    request, target, inputs = Request(method=translator, **options), user_path(out), Inputs()
    with atomic_folder(target) as folder:
        ready = ready_for(request, kind_of(inputs.weights(request)), sources, inputs)
        model, calibrated = translator_in(ready.model), bool(ready.fit and ready.fit.info.data.calibrated)
        chosen = (
            chosen_temperatures(model, temperatures or {}, calibrated)
            if count == 1
            else model.variant_temperatures(count)
        )
        names, written = distinct_names([entry.path for entry in sources.entries]), {}
        with progress("Translating", len(names)) as advance:
            for name, entry in zip(names, sources.entries, strict=True):
                colour = sources.reader.image(entry)
                if not is_lit(colour):
                    notice(f"{entry.path} is all but black, so whatever its translation shows is invented.")
                if chosen is not None:
                    (maps,) = at_temperatures(model, [colour], chosen[None])
                else:
                    (maps,) = variants(model, [colour], count)
                for number in range(count):
                    stem = name if count == 1 else f"{name}.{number + 1:02d}"
                    own = {step: in_units(step, values[number], calibrated) for step, values in maps.items()}
                    _write(own, colour if panel else None, calibrated, folder / f"{stem}.{format}")
                    written[f"{stem}.{format}"] = Path(entry.path).name
                advance(1)
        write_summary(model, chosen, calibrated, format, written, folder / "translation.json")
    return [target / name for name in written]


def _write(maps: Maps, colour: Image | None, calibrated: bool, path: Path) -> None:
    thermal = maps["thermal"] if calibrated else maps["thermal"].clip(0, 1)
    if path.suffix == ".png":
        _draw(None, {"thermal": thermal}, calibrated, path)
    else:
        write_values(thermal, calibrated, path)
    if colour:
        _draw(colour, maps, calibrated, path.parent / "panels" / f"{path.stem}.png")


def _draw(colour: Image | None, maps: Maps, calibrated: bool, path: Path) -> None:
    from reidbench.report.translation import save_panel

    save_panel(colour, maps, unit(calibrated), path)
