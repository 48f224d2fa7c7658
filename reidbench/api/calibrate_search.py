"""`reidbench.calibrate_search`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from reidbench._util.files import check_free, check_not_input, check_writable, save_or_rescue, user_path
from reidbench._util.progress import notice
from reidbench.api.resolve import Options, Resolver, run_context
from reidbench.data.dataset import Dataset
from reidbench.data.sources import files_of
from reidbench.errors import UserError, unknown
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.runs.fitter import Fitter
from reidbench.runs.parameters import files_in
from reidbench.runs.training_set import check_unseen
from reidbench.runs.weights import Weights
from reidbench.tasks.search.calibrating import fit_calibration, usable_people
from reidbench.tasks.search.calibration import FEWEST_PEOPLE

CalibrationSplit = Literal["val", "train"]


def calibrate_search(
    method: str | type[Method],
    data: str | Path,
    *,
    out: str | Path,
    weights: str | Path | None = None,
    split: CalibrationSplit = "val",
    overwrite: bool = False,
    set: Options | None = None,
    data_options: Options | None = None,
    allow_lookalikes: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
) -> Path:
    """Write weights with which `search` gives probabilities, and can answer "not found", for your cameras.

    Args:
        method: A name from `reidbench list`, `"module:Class"` or a class.
        data: Labelled people before those cameras: a manifest, a folder or a registered name.
        out: The .safetensors file to write. With `overwrite`, it may be `weights` itself.
        weights: A file from `train`. A method that learns nothing needs none.
        split: Whose images to use. The model must not have learnt from them, and test people are never used.
        overwrite: Replace `out` if it exists.
        set: The model's parameters by name, and `preset`.
        data_options: Options of that data set, such as `infrared_scale`.
        allow_lookalikes: Take images and names that only resemble training ones for other people's.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: Of networks. `"auto"` takes 16 bits where the hardware has them.
        cache: False reuses no earlier work, and keeps none.

    Returns:
        The file written.

    Example:
        ```python
        reidbench.calibrate_search("hog", "my-people/", out="hog.safetensors")
        reidbench.search("hog", "probe.jpg", "thermal-crops/", weights="hog.safetensors")
        ```
    """
    if split not in get_args(CalibrationSplit):
        raise unknown("split", split, get_args(CalibrationSplit))
    resolver, path = Resolver(), user_path(out)
    context = run_context(0, device, precision, cache)
    fitter = resolver.fitter(
        method, Method, context, set=set, weights=weights, allow_lookalikes=allow_lookalikes
    )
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
        calibration = fit_calibration(fitted, spec.info.parameters, dataset, indices, split)
        stored = replace(stored or Weights.untrained(spec, dataset, path), search_calibration=calibration)
    save_or_rescue(partial(stored.save, overwrite=overwrite), path)
    notice(calibration.summary())
    return path


def _unseen_images(fitter: Fitter[Method], dataset: Dataset, split: CalibrationSplit) -> list[int]:
    splits = dataset.splits_by_fold[0]
    indices = [index for index, own in enumerate(splits) if own == split]
    if (count := len(usable_people(dataset, indices))) < FEWEST_PEOPLE:
        train = [index for index, own in enumerate(splits) if own == "train"]
        has_others = len(usable_people(dataset, train)) >= FEWEST_PEOPLE
        raise UserError(
            f"A search calibration takes {FEWEST_PEOPLE} people who are seen in both modalities, and the "
            f"{split} split of {dataset.name} has {count}. Set `split` to val in the rows of those to use."
            + (" If the model has not learnt from the train split, give --split train." if has_others else "")
        )
    if fitter.weights and fitter.spec.learns:
        traces, trained_on = fitter.weights.traces, fitter.weights.fit.info.data.name
        try:
            notes = check_unseen(
                traces, trained_on, dataset, indices, tuning=True, allow_lookalikes=fitter.allow_lookalikes
            )
        except UserError as error:
            overlap = str(error).replace("test images", f"{split} images")
            raise UserError(f"Cannot calibrate on people that the model learnt from. {overlap}") from error
        for note in notes:
            notice(note)
    return indices
