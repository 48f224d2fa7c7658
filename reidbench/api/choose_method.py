"""`reidbench.choose_method`."""

from pathlib import Path
from typing import Any, NamedTuple

from reidbench._util.files import check_free, check_not_input, check_writable, user_path
from reidbench._util.progress import notice
from reidbench.api.calibrate_search import calibrate_search
from reidbench.api.resolve import Options, Resolver
from reidbench.api.result import Result
from reidbench.api.run import run
from reidbench.api.train import train
from reidbench.data.dataset import Dataset, Split
from reidbench.data.open import files_of
from reidbench.errors import UserError
from reidbench.methods.model import Precision
from reidbench.protocol.folds import make_folds
from reidbench.protocol.schema import load_protocol
from reidbench.runs.training_set import TrainingSet
from reidbench.tasks.search.calibrating import FEWEST_PEOPLE, split_images, usable_people

_METHODS = ("hog", "backbone", "dense")  # none needs identities, and only the last one learns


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

    Args:
        data: Imported footage, or any data set with times: a manifest, a folder or a registered name.
        out: The .safetensors file to write, with the best method's weights and search calibration.
        overwrite: Replace `out` if it exists.
        protocol: The protocol to compare them under. Very short clips need `"multi-shot"`.
        results: The folder for the three records and their pictures. Without one, they are not written.
        data_options: Options of that data set, such as `infrared_scale`.
        allow_lookalikes: Continue when test images or IDs resemble training ones. Use this only if they are
            different people.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The floating-point type of networks. `"auto"` takes 16 bits where the hardware has them.

    Returns:
        The best `method`, its `weights`, and the `results` of all three.

    Example:
        ```python
        best = reidbench.choose_method("hall", out="hall.safetensors")
        reidbench.search(best.method, "probe.jpg", "thermal.mp4", weights=best.weights)
        ```
    """
    path, dataset = user_path(out), Resolver().dataset(data, data_options)
    check_free(path, overwrite)
    check_not_input(path, files_of(dataset, data), "--out")
    check_writable(path.parent)
    make_folds(load_protocol(protocol), dataset)  # footage that is too brief is refused before any work
    has_pairs = "pairs" in TrainingSet.of(dataset).offers
    notice(f"dense learns from {f'the train split of {dataset.name}' if has_pairs else 'the simulator'}.")

    computing: dict[str, Any] = {"device": device, "precision": precision}
    shared = dict[str, Any](
        computing, data=data, data_options=data_options, allow_lookalikes=allow_lookalikes
    )
    scored: dict[str, Result] = {}
    for name in _METHODS:
        notice(f"Scoring {name}.")
        train_data = "simulator" if name == "dense" and not has_pairs else None
        try:
            scored[name] = run(name, protocol, train_data=train_data, out=results, **shared)
        except UserError as error:  # such as a download that fails; the other scores are still of use
            if not scored:
                raise
            notice(f"{name} is left out. {error}")
    ranked = dict(sorted(scored.items(), key=lambda item: -item[1].metrics["rank1"]))
    best, weights = next(iter(ranked)), None
    if best == "dense":  # the cache has this training
        source = {"data": data, "data_options": data_options} if has_pairs else {"data": "simulator"}
        train(best, out=path, overwrite=overwrite, calibrate_search=False, **(computing | source))
        weights, overwrite = path, True
    if split := _calibration_split(dataset):
        weights = calibrate_search(
            best, out=path, weights=weights, split=split, overwrite=overwrite, **shared
        )
    return ChosenMethod(best, weights, bool(split), ranked)


def _calibration_split(dataset: Dataset) -> Split | None:
    """Choose the split with more people, of the two that no method has learnt from."""
    splits: tuple[Split, ...] = ("val", "test")
    counts = {split: len(usable_people(dataset, split_images(dataset, split))) for split in splits}
    split = max(splits, key=counts.__getitem__)
    if counts[split] < FEWEST_PEOPLE:
        notice(
            f"Search is not calibrated: that needs {FEWEST_PEOPLE} people in the val or the test split, and "
            f"{dataset.name} has {counts[split]}. Import more footage for it."
        )
        return None
    return split
