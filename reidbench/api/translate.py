"""`reidbench.translate`."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import PIL.Image

from reidbench.data.open import open_images
from reidbench.errors import UserError, unknown
from reidbench.files import atomic_folder
from reidbench.image import NOMINAL_CELSIUS, Image
from reidbench.progress import notice, progress
from reidbench.runs.request import Request
from reidbench.runs.setup import ready_for
from reidbench.translation.outputs import Maps, at_temperatures, kind_of, translator_in, variants
from reidbench.translator import Translator

Format = Literal["npy", "tiff", "png"]
_KELVIN = 273.15
_MOST_VARIANTS = 64
_PLAUSIBLE = {True: (-40, 40), False: (0, 1)}  # by calibration; ThermalGAN's S ends at ±40 °C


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
    request, target = Request(method=translator, **options), Path(out).expanduser()
    with atomic_folder(target) as folder:
        ready = ready_for(request, kind_of(request), sources)
        model, calibrated = translator_in(ready.model), bool(ready.fit and ready.fit.info.data.calibrated)
        chosen = (
            _temperatures(model, temperatures or {}, calibrated)
            if count == 1
            else model.variant_temperatures(count)
        )
        names, written = _distinct_names([entry.path for entry in sources.entries]), {}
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
                    own = {step: _in_units(step, values[number], calibrated) for step, values in maps.items()}
                    _write(own, colour if panel else None, calibrated, folder / f"{stem}.{format}")
                    written[f"{stem}.{format}"] = Path(entry.path).name
                advance(1)
        _write_summary(model, chosen, calibrated, format, written, folder / "translation.json")
    return [target / name for name in written]


def _unit(calibrated: bool) -> str:
    return "°C" if calibrated else "level, 0 to 1 (uncalibrated)"


def _in_units(step: str, celsius: np.ndarray, calibrated: bool) -> np.ndarray:
    """°C, or the training data's own 0 to 1. A contrast is a difference, so it has no offset."""
    return Image.from_celsius(
        celsius + NOMINAL_CELSIUS[0] * (step == "contrast" and not calibrated), calibrated
    ).pixels


def _temperatures(model: Translator, asked: Mapping[Any, Any], calibrated: bool) -> np.ndarray | None:
    """One row, by class, in °C. A class that the user leaves out keeps its training mean."""
    chosen = dict(model.typical_temperatures())
    if asked and not chosen:
        raise UserError("This translator takes no temperatures. Use --count for several variants.")
    labels = {str(label): label for label in chosen} | {"background": 0}
    if len(chosen) == 2:
        labels["person"] = max(chosen)
    low, high = _PLAUSIBLE[calibrated]
    for name, text in asked.items():
        if str(name) not in labels:
            raise unknown("class", str(name), labels)
        try:
            value = float(text)
        except ValueError:
            value = np.nan
        if not low <= value <= high:
            scale = "in °C" if calibrated else "since the training data was not calibrated in °C"
            raise UserError(
                f"The temperature of {name} is '{text}'. Give a number from {low} to {high}, {scale}."
            )
        chosen[labels[str(name)]] = float(Image(np.array(value), "infrared", calibrated).celsius())
    return np.array([list(chosen.values())]) if chosen else None


def _distinct_names(paths: Sequence[str]) -> list[str]:
    """Stems. Those that recur, in any letter case, are all numbered."""
    stems = [Path(path).stem for path in paths]
    counts = Counter(stem.casefold() for stem in stems)
    names = [f"{stem}~{n}" if counts[stem.casefold()] > 1 else stem for n, stem in enumerate(stems, 1)]
    return (
        names
        if len({name.casefold() for name in names}) == len(names)
        else _distinct_names([f"{n}.x" for n in names])
    )


def _write(maps: Maps, colour: Image | None, calibrated: bool, path: Path) -> None:
    thermal = maps["thermal"] if calibrated else maps["thermal"].clip(0, 1)
    if path.suffix == ".npy":
        np.save(path, thermal)
    elif path.suffix == ".tiff":
        counts = (thermal + _KELVIN) * 100 if calibrated else thermal * 65535
        PIL.Image.fromarray(counts.round().clip(0, 65535).astype(np.uint16)).save(path)
    if colour or path.suffix == ".png":
        from reidbench.report.translation import save_panel

        if path.suffix == ".png":
            save_panel(None, {"thermal": thermal}, _unit(calibrated), path)
        if colour:
            (path.parent / "panels").mkdir(exist_ok=True)
            save_panel(colour, maps, _unit(calibrated), path.parent / "panels" / f"{path.stem}.png")


def _write_summary(
    model: Translator,
    chosen: np.ndarray | None,
    calibrated: bool,
    format: Format,
    sources: dict[str, str],
    path: Path,
) -> None:
    rows = [] if chosen is None else _in_units("thermal", chosen, calibrated).round(3).tolist()
    summary = {
        "unit": _unit(calibrated),
        "temperatures": [dict(zip(model.typical_temperatures(), row, strict=True)) for row in rows],
        "sources": sources,
    }
    if format == "tiff":
        summary["tiff"] = "°C = 0.01 × value − 273.15" if calibrated else "level = value / 65535"
    path.write_text(json.dumps(summary, indent=1, ensure_ascii=False), "utf-8")
