"""`reidbench.calibrate_search`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from reidbench._util.files import check_free, check_not_input, check_writable, save_or_rescue, user_path
from reidbench._util.progress import notice
from reidbench.api.resolve import ModelOptions, Options, Resolver
from reidbench.data.dataset import Dataset, Split
from reidbench.data.open import files_of
from reidbench.errors import UserError, unknown
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import files_in
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import Weights
from reidbench.tasks.search.calibrating import FEWEST_PEOPLE, fit_calibration, split_images, usable_people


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

    Args:
        method: A name from `reidbench list`, `"module:Class"` or a class.
        data: Labelled people whom those cameras filmed: a manifest, a folder or a registered name.
        out: The .safetensors file to write. With `overwrite`, it may be `weights` itself.
        weights: A file from `train`. A method that learns nothing needs none.
        split: The split whose people are used. The model must not have learnt from them.
        overwrite: Replace `out` if it exists.
        set: The model's parameters by name, and `preset`.
        data_options: Options of that data set, such as `infrared_scale`.
        allow_lookalikes: Continue when images or IDs resemble training ones. Use this only if they are
            different people.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The floating-point type of networks. `"auto"` takes 16 bits where the hardware has them.
        cache: With False, nothing is read from the cache or written to it.

    Returns:
        The weights file. The calibration is in the private file beside it, whose name ends in `.private`.

    Example:
        ```python
        reidbench.calibrate_search("hog", "my-people/", out="hog.safetensors")
        reidbench.search("hog", "probe.jpg", "thermal-crops/", weights="hog.safetensors")
        ```
    """
    if split not in get_args(Split):
        raise unknown("split", split, get_args(Split))
    resolver, path = Resolver(), user_path(out)
    fitter = resolver.fitter(method, Method, ModelOptions.among(locals()))
    spec, stored = fitter.spec, fitter.weights
    if spec.trained:
        raise UserError(
            "A search calibration is kept in a file from `reidbench train`, which lists whom the model "
            f"learnt from. This {spec.name} was trained elsewhere, so they are unknown."
        )
    if spec.learns and not stored:
        raise UserError(f"{spec.name} has to be trained. Give --weights from `reidbench train`.")
    check_free(path, overwrite)
    dataset = resolver.dataset(data, data_options)
    check_not_input(path, [*files_of(dataset, data), *files_in(spec.unfitted.parameters())], "--out")
    indices = _unseen_images(fitter, dataset, split)
    check_writable(path.parent)
    with fitter.fitted(None) as fitted:
        calibration = fit_calibration(fitted, spec, dataset, indices, split)
        stored = replace(
            stored or Weights.untrained(spec, dataset, path), search_calibration=calibration.stored()
        )
    save_or_rescue(partial(stored.save, overwrite=overwrite), path)
    notice(calibration.summary())
    return path


def _unseen_images(fitter: Fitter[Method], dataset: Dataset, split: Split) -> list[int]:
    indices = split_images(dataset, split)
    if (count := len(usable_people(dataset, indices))) < FEWEST_PEOPLE:
        others = [
            name
            for name in ("test", "train")
            if len(usable_people(dataset, split_images(dataset, name))) >= FEWEST_PEOPLE
        ]
        raise UserError(
            f"A search calibration needs {FEWEST_PEOPLE} people who are seen in both modalities, and the "
            f"{split} split of {dataset.name} has {count}. Set `split` to val in the rows of those to use."
            + (f" Or, if the model has not learnt from it, give --split {others[0]}." if others else "")
        )
    try:
        caveats = fitter.check_test(TrainingSet(dataset, [], []), indices, tuning=True)
    except UserError as error:
        raise UserError(
            f"Cannot calibrate on people that the model learnt from. With the {split} split as the test "
            f"images: {error}"
        ) from error
    for note in caveats.notes:
        notice(note)
    return indices
