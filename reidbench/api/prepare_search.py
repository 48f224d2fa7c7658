"""Get ready to search with your own cameras: `reidbench.calibrate_search` and `reidbench.choose_method`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import check_out_file, save_or_rescue, user_path
from reidbench._util.progress import notice
from reidbench.api.resolve import ModelOptions, Options, Resolver
from reidbench.api.result import Result
from reidbench.api.run import RunOptions, run_with
from reidbench.api.train import weights_of
from reidbench.data.dataset import Dataset, Split
from reidbench.data.open import files_of
from reidbench.errors import UserError, WriteError, check_choice
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.protocol.folds import make_folds
from reidbench.protocol.schema import load_protocol
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import files_in
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import Weights
from reidbench.tasks.search.calibrating import FEWEST_PEOPLE, fit_calibration, split_images, usable_people

_METHODS = ("hog", "backbone", "dense")  # none needs identities, and only the last one learns


def calibrate_search(
    method: str | type[Method],
    data: str | Path,
    *,
    out: str | Path,
    weights: str | Path | None = None,
    split: Split = "val",
    overwrite: bool = False,
    set: Options | None = None,
    data_options: Options | None = None,
    allow_lookalikes: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
) -> Path:
    """Write weights with which `search` can answer "found" or "not found" for your cameras.

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        data: Labelled people whom those cameras filmed: a manifest, a folder or a registered name.
        out: The .safetensors file to write. With `overwrite`, it may be `weights` itself.
        weights: A file from `train`. A method that learns nothing needs none.
        split: The split whose people are used. The model must not have learnt from them.
        overwrite: Replace `out` if it exists.

    Returns:
        The weights file. The calibration is in the private file beside it, whose name ends in `.private`.

    Example:
        ```python
        reidbench.calibrate_search("hog", "my-people/", out="hog.safetensors")
        reidbench.search("hog", "probe.jpg", "thermal-crops/", weights="hog.safetensors")
        ```
    """
    check_choice("split", split, Split)
    resolver, path = Resolver(), user_path(out)
    fitter = resolver.fitter(method, Method, ModelOptions.among(locals()))
    spec = fitter.spec
    if spec.trained:
        raise UserError(
            "A search calibration is kept in a file from `reidbench train`, which lists whom the model "
            f"learnt from. This {spec.name} was trained elsewhere, so they are unknown."
        )
    if spec.learns and not fitter.weights:
        raise UserError(f"{spec.name} has to be trained. Give --weights from `reidbench train`.")
    dataset = resolver.dataset(data, data_options)
    check_out_file(path, overwrite, [*files_of(dataset, data), *files_in(spec.unfitted.parameters())])
    save_or_rescue(partial(_calibrated(fitter, dataset, split, path).save, overwrite=overwrite), path)
    return path


def _calibrated(fitter: Fitter[Method], dataset: Dataset, split: Split, path: Path) -> Weights:
    """Return the fitter's weights with a calibration on one split's people."""
    if (count := _people_in(dataset, split)) < FEWEST_PEOPLE:
        others = [name for name in ("test", "train") if _people_in(dataset, name) >= FEWEST_PEOPLE]
        raise UserError(
            f"A search calibration needs {FEWEST_PEOPLE} people who are seen in both modalities, and the "
            f"{split} split of {dataset.name} has {count}. Set `split` to val in the rows of those to use."
            + (f" Or, if the model has not learnt from it, give --split {others[0]}." if others else "")
        )
    indices = split_images(dataset, split)
    try:
        caveats = fitter.check_test(TrainingSet(dataset, [], []), indices, tuning=True)
    except UserError as error:
        raise UserError(
            f"Cannot calibrate on people that the model learnt from. With the {split} split as the test "
            f"images: {error}"
        ) from error
    for note in caveats.notes:
        notice(note)
    with fitter.fitted(None) as fitted:
        calibration = fit_calibration(fitted, fitter.spec, dataset, indices, split)
        weights = fitter.weights or Weights.untrained(fitter.spec, dataset, path)
    notice(calibration.summary())
    return replace(weights, search_calibration=calibration.stored())


def _people_in(dataset: Dataset, split: str) -> int:
    return len(usable_people(dataset, split_images(dataset, split)))


class ChosenMethod(NamedTuple):
    """What `choose_method` found.

    Attributes:
        method: The name of the method with the best rank-1.
        weights: The file to search with. It is None if that method learns nothing and was not calibrated.
        calibrated: Whether there were enough people for a search calibration.
        results: The result of each method that could be run, from the best.
    """

    method: str
    weights: Path | None
    calibrated: bool
    results: dict[str, Result]


def choose_method(
    data: str | Path,
    *,
    out: str | Path,
    overwrite: bool = False,
    protocol: str | Path = "later",
    results: str | Path | None = None,
    data_options: Options | None = None,
    allow_lookalikes: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
) -> ChosenMethod:
    """Score `hog`, `backbone` and `dense` on your footage, and make the best one ready for `search`.

    `dense` learns from the aligned pairs of the train split, or from the simulator if there are none.
    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        data: Imported footage, or any data set with times: a manifest, a folder or a registered name.
        out: The .safetensors file to write, with the best method's weights and search calibration.
        overwrite: Replace `out` if it exists.
        protocol: The protocol to compare them under. Very short clips need `"multi-shot"`.
        results: The folder for the three records and their pictures. Without one, they are not written.

    Returns:
        The best `method`, its `weights`, and the `results` of all three.

    Example:
        ```python
        best = reidbench.choose_method("hall", out="hall.safetensors")
        reidbench.search(best.method, "probe.jpg", "thermal.mp4", weights=best.weights)
        ```
    """
    options, resolver = RunOptions.among(locals() | {"method": None}), Resolver()
    path, dataset = user_path(out), resolver.dataset(data, data_options)
    check_out_file(path, overwrite, files_of(dataset, data))
    make_folds(load_protocol(protocol), dataset)  # footage that is too brief is refused before any work
    has_pairs = "pairs" in TrainingSet.of(dataset).offers
    notice(f"dense learns from {f'the train split of {dataset.name}' if has_pairs else 'the simulator'}.")
    scored: dict[str, Result] = {}
    for name in _METHODS:
        notice(f"Scoring {name}.")
        train_data = "simulator" if name == "dense" and not has_pairs else None
        try:
            scored[name] = run_with(replace(options, method=name, train_data=train_data), resolver, results)
        except UserError as error:  # such as a download that fails; the other scores are still of use
            is_write_error = isinstance(error, WriteError) or isinstance(error.__cause__, WriteError)
            if is_write_error or not scored:  # a full disk must not decide which method wins
                raise
            notice(f"{name} is left out. {error}")
    ranked = dict(sorted(scored.items(), key=lambda item: -item[1].metrics["rank1"]))
    best, weights = next(iter(ranked)), None
    if best == "dense":
        source = dataset if has_pairs else resolver.dataset("simulator", None)
        fitter = resolver.fitter(best, Method, options, usual_preset=source.preset)
        with fitter.fitted(training := TrainingSet.of(source)) as fitted:  # the cache has this training
            weights = weights_of(fitter, fitted, training, path)
        fitter = replace(fitter, weights=weights)
    else:
        fitter = resolver.fitter(best, Method, options)
    if split := _calibration_split(dataset):
        weights = _calibrated(fitter, dataset, split, path)
    if weights:  # written only now, so that an interrupted command leaves none without their calibration
        save_or_rescue(partial(weights.save, overwrite=overwrite), path)
    return ChosenMethod(best, path if weights else None, bool(split), ranked)


def _calibration_split(dataset: Dataset) -> Split | None:
    """Choose the split with more people, of the two that no method has learnt from."""
    splits: tuple[Split, ...] = ("val", "test")
    split = max(splits, key=partial(_people_in, dataset))
    if (count := _people_in(dataset, split)) < FEWEST_PEOPLE:
        notice(
            f"Search is not calibrated: that needs {FEWEST_PEOPLE} people in the val or the test split, and "
            f"{dataset.name} has {count}. Import more footage for it."
        )
        return None
    return split
