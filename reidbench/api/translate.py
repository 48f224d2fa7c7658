"""`reidbench.translate`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.files import Paths, atomic_folder, user_path, user_paths
from reidbench._util.names import listed
from reidbench._util.progress import notice, progress
from reidbench._util.threads import thread_map
from reidbench.api.resolve import ModelOptions, Options, Resolver, installed_model
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.image import Image
from reidbench.data.io.raster import save_pixels
from reidbench.data.open import open_images
from reidbench.errors import UserError, check_choice
from reidbench.methods.method import Method
from reidbench.methods.model import Model, Precision
from reidbench.methods.translator import Translator
from reidbench.report.pictures.drawing import thermal_picture, write_png
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import kind_name
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import aspects_of
from reidbench.tasks.translation.files import USUAL_CELSIUS_RANGE, Encoder, Format, YoloSource, distinct_names
from reidbench.tasks.translation.outputs import Maps, chosen_temperatures, in_unit, sized_as, translator_in

_IMAGES_AT_ONCE, _PIXELS_AT_ONCE = 16, 1 << 20
_MOST_VARIANTS = 64


def translate(
    images: Paths,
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

    Arguments that are not listed here are described in `reidbench.run`.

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
        weights: A file from `train`, used in place of training.

    Returns:
        The images written. `translation.json`, beside them, gives their unit.

    Example:
        ```python
        reidbench.translate("person.jpg", out="thermal", weights="translator.safetensors", format="npy")
        ```
    """
    options = ModelOptions.among(locals())
    from reidbench.training import is_lit

    check_choice("format", format, Format)
    if not 1 <= count <= _MOST_VARIANTS or (temperatures and count > 1):
        raise UserError(f"Give either temperatures, or a count of variants from 1 to {_MOST_VARIANTS}.")
    if not -np.inf < celsius_range[0] < celsius_range[1] < np.inf:
        raise UserError(
            f"--celsius-range must be two temperatures with the lower first, not {celsius_range}."
        )
    paths = user_paths(images)
    if labels and format != "yolo":
        raise UserError("--labels is for --format yolo.")
    yolo = YoloSource(paths, labels) if format == "yolo" else None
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
        if count == 1:
            chosen = chosen_temperatures(model, temperatures or {}, calibrated)
        else:
            chosen = model.variant_temperatures(count)
        for index, colour, maps in _translations(model, sources, chosen, count):
            for number in range(count):
                stem = names[index] + (f".{number + 1:02d}" if count > 1 else "")
                steps = {step: in_unit(values[number], calibrated, step) for step, values in maps.items()}
                written[name := encoder.file_name(stem)] = Path(sources.entries[index].path).name
                invented += [] if is_lit(colour) else [name]
                if format == "png":
                    write_png(thermal_picture(steps["thermal"], encoder.unit), folder / name)
                else:
                    save_pixels(folder / name, encoder.stored(steps["thermal"]))
                if yolo:
                    yolo.copy_labels(names[index], stem, folder)
                if panel:
                    from reidbench.report.pictures.plots import save_panel  # it imports matplotlib

                    save_panel(colour, steps, encoder.unit, folder / "panels" / f"{stem}.png")
        if yolo:
            yolo.write_data_yaml(folder, target)
        by_class = _by_class(model, chosen, calibrated)
        facts = {"temperatures": by_class, "sources": written, "invented": invented}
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
    # A method's weights can be used too, if one of its parts is a translator.
    is_method = stored and any(key.startswith("translator/") for key in stored.state)
    kind: type[Model] = Method if is_method else Translator
    if stored and not translator:
        if stored.kind != kind_name(kind):
            raise UserError(
                f"{stored.path} holds the method '{stored.method.reference}', which has no translator. "
                "`reidbench train --translator` makes weights that translate."
            )
        translator = installed_model(stored, "translator")
    return resolver.fitter(translator or "thermalgan", kind, options, usual_preset=preset, tuning=tuning)


def learns_from_crops(fitter: Fitter, split: TrainingSet | None = None) -> bool:
    """Whether the training images are upright. `split` is used if there are no weights and no other data."""
    if weights := fitter.weights:
        # Files of 0.2.0 hold no shapes. Only crops have identities.
        return sum(weights.aspects) / 2 < 1 if weights.aspects else bool(weights.fit.info.identities)
    training = fitter.train_data or split
    return bool(fitter.spec.learns and training and training.train and sum(aspects_of(training)) / 2 < 1)


def refuse_wide_images(name: str, images: Dataset, entries: Sequence[Entry]) -> None:
    """An image that is wider than tall is no crop of an upright person. Of any other, nothing is known."""
    shapes = thread_map(lambda entry: images.reader.image(entry).pixels.shape[:2], entries)
    wide = [(entry, shape) for entry, shape in zip(entries, shapes, strict=True) if shape[1] > shape[0]]
    if wide:
        first, (height, width) = wide[0]
        more = f", and so are {len(wide) - 1:,} more of the {len(entries):,} images" if wide[1:] else ""
        raise UserError(
            f"{first.path} ({width}×{height}) is wider than tall{more}. {name} learns from upright images "
            "here, such as person crops, and would draw one person over a whole scene. Give crops of one "
            "upright person each, or train on scenes. To translate these anyway, add --allow-scenes."
        )


def _translations(
    model: Translator, sources: Dataset, chosen: np.ndarray | None, count: int
) -> Iterator[tuple[int, Image, Maps]]:
    with progress("Translating", len(sources.entries)) as advance:
        for batch in _batches(sources, count):
            colours = list(batch.values())
            if chosen is None:
                maps: Mapping[str, Any] = {"thermal": model.translate(colours, count)}
            else:
                maps = model.translate_at(colours, np.stack([chosen] * len(batch)))
            yield from zip(batch, colours, sized_as(colours, maps, count), strict=True)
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
