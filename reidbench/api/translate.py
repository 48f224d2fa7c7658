"""`reidbench.translate`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from reidbench._util.files import atomic_folder, user_path
from reidbench._util.names import listed
from reidbench._util.progress import notice, progress
from reidbench.api.resolve import ModelOptions, Options, Resolver
from reidbench.data.dataset import Dataset
from reidbench.data.image import Image
from reidbench.data.open import open_images
from reidbench.errors import UserError, unknown
from reidbench.methods.model import Model, Precision
from reidbench.methods.translator import Translator
from reidbench.report.pictures.drawing import thermal_picture, write_png
from reidbench.runs.fitter import Fitter
from reidbench.tasks.translation.crops import learns_from_crops, refuse_wide_images
from reidbench.tasks.translation.files import USUAL_CELSIUS_RANGE, Encoder, Format, YoloSource, distinct_names
from reidbench.tasks.translation.outputs import (
    Maps,
    at_temperatures,
    chosen_temperatures,
    default_translator,
    in_unit,
    kind_of,
    translator_in,
    variants,
)

_IMAGES_AT_ONCE, _PIXELS_AT_ONCE = 16, 1 << 20
_MOST_VARIANTS = 64


def translate(
    images: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    translator: str | type[Translator] | Translator | None = None,
    temperatures: Mapping[Any, Any] | None = None,
    count: int = 1,
    format: Format = "png",
    labels: str | Path | None = None,
    celsius_range: tuple[float, float] = USUAL_CELSIUS_RANGE,
    panel: bool = False,
    allow_scenes: bool = False,
    set: Options | None = None,
    train_data: str | Path | None = None,
    train_data_options: Options | None = None,
    weights: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
    reuse: bool = False,
    trained: bool | None = None,
) -> list[Path]:
    """Write a thermal image for each colour image, at its own size.

    Args:
        images: Image files, or folders of them.
        out: A new folder.
        translator: A name from `reidbench list`, `"module:Class"`, a class or an instance. The default is the
            one that `weights` names, or else thermalgan.
        temperatures: The temperature to draw for each mask class. A key is a class number, `"background"`
            or, if the masks have one class, `"person"`.
        count: The number of variants of each image, which span the training data.
        format: `"png"` is a picture with a colour bar, `"png8"` is plain 8-bit grey, and `"npy"` and `"tiff"`
            keep the values. `"yolo"` takes one YOLO folder, and writes 8-bit images with its labels.
        labels: For `"yolo"`, the folder of label files, if it is not in one of YOLO's usual places.
        celsius_range: The temperatures of black and white in 8-bit images, if the training data was in °C.
        panel: Also draw each step of the translation, into `panels/`.
        allow_scenes: Give wide images to a translator that has learnt from upright person crops.
        set: The model's parameters by name, and `preset`.
        train_data: A data set whose train split the model learns from.
        train_data_options: Options of `train_data`.
        weights: A file from `train`, used in place of training.
        seed: The model's random seed.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The floating-point type of networks. `"auto"` takes 16 bits where the hardware has them.
        cache: With False, nothing is read from the cache or written to it.
        reuse: Reuse an earlier training even if the class is not `reusable`, or its source has changed.
        trained: Whether the instance is already trained. Required if reidbench cannot detect this.

    Returns:
        The images written. `translation.json`, beside them, gives their unit.

    Example:
        ```python
        reidbench.translate("person.jpg", out="thermal", weights="translator.safetensors", format="npy")
        ```
    """
    options = ModelOptions.among(locals())
    from reidbench.training import is_lit

    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    if not 1 <= count <= _MOST_VARIANTS or (temperatures and count > 1):
        raise UserError(f"Give either temperatures, or a count of variants from 1 to {_MOST_VARIANTS}.")
    if not -np.inf < celsius_range[0] < celsius_range[1] < np.inf:
        raise UserError(
            f"--celsius-range must be two temperatures with the lower first, not {celsius_range}."
        )
    paths = [images] if isinstance(images, str | Path) else images
    yolo = _yolo_source(paths, format, labels)
    sources, target = open_images(yolo.paths if yolo else paths, "visible"), user_path(out)
    names = yolo.names if yolo else distinct_names([entry.path for entry in sources.entries])
    fitter = translator_fitter(translator, options, Resolver())
    if (of_crops := learns_from_crops(fitter)) and not allow_scenes:
        refuse_wide_images(fitter.spec.name, sources, sources.entries)
    written: dict[str, str] = {}  # the source of each output
    invented = []  # the outputs of images that are almost black
    with atomic_folder(target) as folder, fitter.fitted_for(sources) as fitted:
        model, calibrated = translator_in(fitted.model), bool(fitted.fit and fitted.fit.info.data.calibrated)
        encoder = Encoder(format, calibrated, celsius_range)
        chosen = (
            chosen_temperatures(model, temperatures or {}, calibrated)
            if count == 1
            else model.variant_temperatures(count)
        )
        for index, colour, maps in _translations(model, sources, chosen, count):
            for number in range(count):
                stem = names[index] + (f".{number + 1:02d}" if count > 1 else "")
                steps = {step: in_unit(values[number], calibrated, step) for step, values in maps.items()}
                written[name := encoder.file_name(stem)] = Path(sources.entries[index].path).name
                invented += [] if is_lit(colour) else [name]
                _write(steps["thermal"], encoder, folder / name)
                if yolo:
                    yolo.copy_labels(names[index], stem, folder)
                if panel:
                    from reidbench.report.pictures.translation import save_panel  # it imports matplotlib

                    save_panel(colour, steps, encoder.unit, folder / "panels" / f"{stem}.png")
        if yolo:
            yolo.write_data_yaml(folder, target)
        facts = {
            "temperatures": _by_class(model, chosen, calibrated),
            "sources": written,
            "invented": invented,
        }
        encoder.write_summary(facts, folder / "translation.json")
    if of_crops:
        notice(
            f"{fitter.spec.name} learnt from upright images. If those were person crops, it takes each "
            "picture for one person, and cannot draw a whole scene."
        )
    if dark := {written[name] for name in invented}:
        notice(
            f"Some images are almost black, so whatever their translations show is invented: "
            f'{len(dark):,} ({listed(dark, 3)}). translation.json lists them under "invented".'
        )
    return [target / name for name in written]


def translator_fitter(
    translator: Any,
    options: ModelOptions,
    resolver: Resolver,
    preset: str | None = None,
    tuning: bool = False,
) -> Fitter[Model]:
    """Resolve the translator that the user names, or else the one that the weights name."""
    stored = resolver.weights(options.weights)
    named = translator or default_translator(stored)
    return resolver.fitter(named, kind_of(stored), options, usual_preset=preset, tuning=tuning)


def _yolo_source(paths: Sequence[str | Path], format: Format, labels: str | Path | None) -> YoloSource | None:
    if format != "yolo":
        if labels:
            raise UserError("--labels is for --format yolo.")
        return None
    if len(paths) != 1 or not user_path(paths[0]).is_dir():
        raise UserError(
            "--format yolo takes one folder of labelled frames. For plain 8-bit images, use png8."
        )
    return YoloSource(user_path(paths[0]), user_path(labels) if labels else None)


def _translations(
    model: Translator, sources: Dataset, chosen: np.ndarray | None, count: int
) -> Iterator[tuple[int, Image, Maps]]:
    with progress("Translating", len(sources.entries)) as advance:
        for batch in _batches(sources, count):
            colours = list(batch.values())
            if chosen is None:
                drawn = variants(model, colours, count)
            else:
                drawn = at_temperatures(model, colours, np.stack([chosen] * len(batch)))
            yield from zip(batch, colours, drawn, strict=True)
            advance(len(batch))


def _by_class(
    model: Translator, chosen: np.ndarray | None, calibrated: bool
) -> list[dict[int, float | None]]:
    """Each variant's temperatures. None marks one that the translator estimated for each image."""
    values = [] if chosen is None else in_unit(chosen.astype(float), calibrated).round(3).tolist()
    rows = [[None if np.isnan(value) else value for value in row] for row in values]
    return [dict(zip(model.typical_temperatures(), row, strict=True)) for row in rows]


def _batches(sources: Dataset, variants_each: int) -> Iterator[dict[int, Image]]:
    """Yield batches of images by index. Large images come one at a time, to save memory."""
    batch: dict[int, Image] = {}
    pixels = 0
    for index, entry in enumerate(sources.entries):
        batch[index] = sources.reader.image(entry)
        pixels += batch[index].pixels[..., 0].size * variants_each
        if pixels >= _PIXELS_AT_ONCE or len(batch) == _IMAGES_AT_ONCE or index == len(sources.entries) - 1:
            yield batch
            batch, pixels = {}, 0


def _write(thermal: np.ndarray, encoder: Encoder, path: Path) -> None:
    if encoder.format == "png":
        write_png(thermal_picture(thermal, encoder.unit), path)
    else:
        encoder.write(thermal, path)
