"""`reidbench.translation_bench` and `reidbench.translation_sheet`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from reidbench._util.files import check_writable, optional_write, output_folder, png_path, user_path
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.api.resolve import ModelOptions, Options, Resolver, recorded_settings, run_context
from reidbench.api.translate import learns_from_crops, refuse_wide_images, translator_fitter
from reidbench.errors import UserError, check_choice
from reidbench.methods.model import Model, Precision
from reidbench.methods.translator import Translator
from reidbench.report.pictures.drawing import check_replaceable
from reidbench.report.pictures.previews import save_comparison
from reidbench.runs.command import Command
from reidbench.runs.fitter import Fitter
from reidbench.runs.provenance import Caveats, ModelInfo, ScoredSplit
from reidbench.runs.subject import Subject, save_record
from reidbench.runs.training_set import data_info
from reidbench.runs.translation_record import Diversity, TranslationRecord
from reidbench.tasks.translation.bench import measure
from reidbench.tasks.translation.outputs import translator_in
from reidbench.tasks.translation.pairs import USUAL_PAIRS, BenchPairs, Draw
from reidbench.tasks.translation.sources import SavedOutputs, TranslatorOutputs, controls_of

_SAMPLES = 8
_MADE_ELSEWHERE = (
    "The outputs came from another program, so it is unknown whether it has seen the test images."
)


class BenchResult(NamedTuple):
    record: TranslationRecord
    files: dict[str, Path]

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics


def translation_bench(
    translator: str | type[Translator] | Translator | None = None,
    *,
    outputs: str | Path | None = None,
    name: str | None = None,
    outputs_options: Options | None = None,
    set: Options | None = None,
    data: str | Path = "simulator",
    data_options: Options | None = None,
    person_class: int | None = None,
    split: ScoredSplit = "test",
    train_data: str | Path | None = None,
    train_data_options: Options | None = None,
    weights: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    allow_lookalikes: bool = False,
    diversity: Diversity = "lpips",
    pairs: int = USUAL_PAIRS,
    allow_scenes: bool = False,
    pixels_only: bool = False,
    dinov2_file: str | Path | None = None,
    vgg_file: str | Path | None = None,
    cache: bool = True,
    reuse: bool = False,
    trained: bool | None = None,
    out: str | Path | None = None,
) -> BenchResult:
    """Score a translator, or another program's outputs, against the real thermal images of aligned pairs.

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        translator: A name from `reidbench list`, `"module:Class"`, a class or an instance. The default is the
            one that `weights` names, or else thermalgan.
        outputs: A folder of thermal images to score in place of a translator. Each file has the name of its
            colour image.
        name: What tables call the `outputs`. The default is the folder's name.
        outputs_options: How the values of `outputs` are read, such as `infrared_range`.
        person_class: The mask value of people. It is needed if the masks of scenes have several classes.
        split: `"val"` scores the validation pairs in place of the test ones. Tune with it.
        weights: A file from `train`, used in place of training.
        seed: The model's random seed. The choice of pairs does not depend on it.
        diversity: The distance between variants: `"lpips"` or `"dinov2"`.
        pairs: The largest number of test pairs to score.
        allow_scenes: Give wide images to a translator that has learnt from upright person crops.
        pixels_only: Leave out LPIPS, diversity and realism, which are slow and need pretrained networks.
        dinov2_file: DINOv2's weights, in place of a download.
        vgg_file: VGG-16's weights, in place of a download.

    Returns:
        The record, with its metrics, and the files that were written.

    Example:
        ```python
        result = reidbench.translation_bench("mean-image", pairs=50, pixels_only=True)
        print(result.metrics)
        ```
    """
    keywords = dict(locals()) | {"dinov2_file": None, "vgg_file": None}
    check_choice("diversity", diversity, Diversity)
    if outputs and (translator or weights or train_data or set):
        raise UserError("--outputs scores finished images. Leave out the translator and its options.")
    if not outputs and (name or outputs_options):
        raise UserError("--name and --outputs-option describe --outputs. Give that too.")
    resolver = Resolver()
    dataset = resolver.dataset(data, data_options, split)
    test = BenchPairs(dataset, pairs, person_class)
    if test.without_people:
        notice(test.without_people)  # now, so that the user can answer before any training
    caveats = Caveats([*dataset.notes, *test.notes], dataset.overrides)
    if outputs:
        saved = SavedOutputs(user_path(outputs), test, outputs_options or {})
        keywords["name"] = name = name or user_path(outputs).resolve().name
        # Nothing is known of the program but its name, so all seeds of that name share a row.
        program = ModelInfo.of_another_program(name, "outputs", {}, digest("outputs", name))
        context = run_context(seed, device, precision, cache)
        doubts = Caveats([_MADE_ELSEWHERE, *saved.notes])
        subject = Subject(program, context, trained_by=saved.fingerprint, caveats=doubts)
    else:
        options = ModelOptions.among(keywords)
        fitter = translator_fitter(translator, options, resolver, dataset.preset, tuning=split == "val")
        subject = fitter.subject(_check(fitter, test, split, allow_scenes))
        keywords |= {"translator": fitter.spec.reference, "set": recorded_settings(fitter, set)}
    folder = output_folder(out)

    context, perceptual = replace(subject.context, used={}), None
    if not pixels_only:  # the networks are loaded before any training, so a missing download costs no time
        from reidbench.tasks.translation.perceptual_metrics import Lpips, PerceptualMetrics  # and torch

        dinov2, vgg = (user_path(file) if file else None for file in (dinov2_file, vgg_file))
        perceptual = PerceptualMetrics(test, diversity, Lpips(vgg, context), dinov2, context)
    if outputs:
        draw: Draw = saved
        training, fields = [], measure(test, saved, perceptual)
        fields |= {"resizing": saved.resizing, "timings": {}}
    else:
        with fitter.fitted(test.training) as fitted:
            draw = drawn = TranslatorOutputs(translator_in(fitted.model), with_variants=True)
            context, training = fitted.model.context, [fitted.fit.info] if fitted.fit else []
            fields = measure(test, drawn, perceptual)
        seconds = sum(fit.seconds for fit in training)
        fields["timings"] = {"train": seconds, "translate": round(drawn.seconds, 3)}
    command, info = Command.of("translate bench", translation_bench, keywords), data_info(dataset)
    provenance = subject.provenance(info, command, training, context=context, split=split, caveats=caveats)
    record = TranslationRecord(**provenance, **fields)
    if folder is None:
        return BenchResult(record, {})
    deciders = record.benchmark, test.fingerprint, test.person_classes, pixels_only, diversity
    record, path = save_record(record, folder, subject.work_name("translation", info, *deciders))
    written = {"record": path}
    with optional_write("The record is saved."):
        samples, picture = [*map(test.read, test.entries[:_SAMPLES])], path.with_suffix(".samples.png")
        save_comparison(samples, {"output": draw}, f"{record.method.label} on {info.title}", picture)
        written["samples"] = picture
    return BenchResult(record, written)


def translation_sheet(
    *,
    out: str | Path,
    translator: Sequence[str | type[Translator] | Translator] = (),
    weights: Sequence[str | Path] = (),
    outputs: Sequence[str | Path] = (),
    outputs_options: Options | None = None,
    data: str | Path = "simulator",
    data_options: Options | None = None,
    pairs: int = _SAMPLES,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    allow_lookalikes: bool = False,
) -> Path:
    """Draw one picture that sets translators side by side, with the real thermal images and the controls.

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        out: The PNG file to write.
        translator: Translators with their default settings, which learn from the train split of `data`.
        weights: Files from `train`.
        outputs: Folders of another program's outputs, as for `translation_bench`.
        outputs_options: How the values of `outputs` are read, such as `infrared_range`.
        pairs: The number of test pairs to show, one in each row.

    Returns:
        The file that was written.

    Example:
        ```python
        reidbench.translation_sheet(translator=["mean-image"], out="translators.png")
        ```
    """
    options = replace(ModelOptions.among(locals()), weights=None)
    resolver, path = Resolver(), png_path(out, "--out")
    check_replaceable(path, "--out")
    check_writable(path.parent)
    test = BenchPairs(dataset := resolver.dataset(data, data_options), pairs)
    label_of = _labels([*_several(outputs), *_several(weights)])
    sources: dict[str, Draw] = {}
    for folder in _several(outputs):
        sources[label_of[folder]] = SavedOutputs(user_path(folder), test, outputs_options or {})
    fitters = {}
    for file in _several(weights):
        fitters[label_of[file]] = translator_fitter(None, replace(options, weights=file), resolver)
    named = (translator_fitter(model, options, resolver, dataset.preset) for model in _several(translator))
    fitters |= {fitter.spec.info.label: fitter for fitter in named}
    for fitter in fitters.values():
        _check(fitter, test, "test", allow_scenes=True)
    for label, fitter in fitters.items():
        with fitter.fitted(test.training) as fitted:
            sources[label] = TranslatorOutputs(translator_in(fitted.model))
    sources |= {label: control for label, control in controls_of(test).items() if label not in sources}
    save_comparison([*map(test.read, test.entries)], sources, data_info(dataset).title, path)
    return path


def _labels(paths: Sequence[str | Path]) -> dict[str | Path, str]:
    """A sheet gets published, so it shows whole paths only if two names are equal."""
    names = {path: user_path(path).resolve().name for path in paths}
    return names if len(set(names.values())) == len(names) else {path: str(path) for path in paths}


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _check(fitter: Fitter[Model], test: BenchPairs, split: ScoredSplit, allow_scenes: bool) -> Caveats:
    """Refuse a translator that has seen the test pairs, or only crops where these are scenes."""
    caveats = fitter.check_test(test.training, test.test, tuning=split == "val")
    if test.are_crops or not learns_from_crops(fitter, test.training):
        return caveats
    if allow_scenes:
        return caveats + Caveats(overrides=["allow_scenes"])
    refuse_wide_images(fitter.spec.name, test.dataset, test.entries)
    return caveats
