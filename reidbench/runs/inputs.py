"""The data sets and weights that requests name, each opened once however many requests name it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from reidbench.data.dataset import Dataset
from reidbench.data.open import open_dataset
from reidbench.errors import UserError
from reidbench.runs.request import Request
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import Weights

Opened = TypeVar("Opened")


class Inputs:
    """One serves one command, during which the files are taken not to change."""

    def __init__(self) -> None:
        self._opened: dict[str, Any] = {}

    def scored(self, request: Request) -> Dataset:
        source, options, split = request.data, request.data_options, request.split
        return self._once(
            ("scored", source, options, split), lambda: _scored_on(open_dataset(source, options), split)
        )

    def outside(self, request: Request) -> TrainingSet | None:
        if not (source := request.train_data):
            return None
        options = request.train_data_options
        return self._once(("outside", source, options), lambda: TrainingSet.of(open_dataset(source, options)))

    def weights(self, request: Request) -> Weights | None:
        if not (path := request.weights):
            return None
        return self._once(("weights", path), lambda: Weights.load(path))

    def _once(self, what: tuple[object, ...], open_it: Callable[[], Opened]) -> Opened:
        if (key := repr(what)) not in self._opened:
            self._opened[key] = open_it()
        return self._opened[key]


def _scored_on(dataset: Dataset, split: str) -> Dataset:
    """For tuning: the validation split takes the test split's place, and the test images are dropped."""
    if split == "test":
        return dataset
    if not any(entry.split == "val" for entry in dataset.entries):
        raise UserError(
            f"{dataset.name} has no val split. Set `split` to val for some of its training people."
        )
    kept = [e._replace(split="test") if e.split == "val" else e for e in dataset.entries if e.split != "test"]
    return replace(dataset, name=f"{dataset.name}-val", entries=kept, fold_splits=(), official_draws=None)
