"""The images that a model learns from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, TrainOn
from reidbench.data.leaks import LeakReport, TrainingFingerprints, check_own_splits, is_drawn
from reidbench.errors import UserError
from reidbench.methods.model import Model, Need
from reidbench.protocol.folds import Fold, make_folds
from reidbench.protocol.schema import Protocol
from reidbench.runs.provenance import DataInfo

_HOW_TO_SUPPLY = (
    "Set `split` to train in some of the manifest's rows, or train on other data "
    "(--train-data; for `reidbench train`, --data)."
)


def data_info(dataset: Dataset) -> DataInfo:
    return DataInfo(**{name: getattr(dataset, name) for name in DataInfo.model_fields})


def _needs(model: Model) -> set[Need]:
    if not set(model.needs) <= set(get_args(Need)):
        raise UserError(f"{type(model).__name__}.needs must be a tuple of some of {get_args(Need)}.")
    return set(model.needs).union(*map(_needs, model.parts.values()))


@dataclass(frozen=True, eq=False)
class TrainingSet:
    dataset: Dataset
    train: Sequence[int]
    val: Sequence[int]

    @classmethod
    def of(cls, dataset: Dataset, train_on: TrainOn | None = None, fold: int = 1) -> TrainingSet:
        """One fold's train and val splits. By default, the data set decides if val is trained on."""
        splits = dataset.splits_by_fold[fold - 1]
        train, val = ([i for i, split in enumerate(splits) if split == name] for name in ("train", "val"))
        if (train_on or dataset.train_on) == "train+val":
            return cls(dataset, sorted(train + val), [])
        return cls(dataset, train, val)

    @classmethod
    def of_fold(cls, fold: Fold) -> TrainingSet:
        return cls(fold.dataset, fold.train, fold.val)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.dataset.fingerprint_of(self.train), self.dataset.fingerprint_of(self.val))

    @cached_property
    def identities(self) -> set[str]:
        return {self.dataset.entries[index].identity for index in self.train} - {""}

    @cached_property
    def offers(self) -> frozenset[Need]:
        """Which of a model's possible needs the train split meets."""
        entries = [self.dataset.entries[index] for index in self.train]

        def by_modality(field: str) -> list[set[str]]:
            return [
                {getattr(entry, field) for entry in entries if entry.modality == modality} - {""}
                for modality in ("visible", "infrared")
            ]

        people, pairs = by_modality("identity"), by_modality("pair")
        is_met: dict[Need, bool] = {
            "identities": len(set.intersection(*people)) >= 2,
            "some identities": max(map(len, people)) >= 2,
            "pairs": bool(set.intersection(*pairs)),
        }
        return frozenset(need for need in is_met if is_met[need])

    def check_suits(self, model: Model, name: str, identity_hint: str = "") -> None:
        data, unmet = self.dataset.name, _needs(model) - self.offers
        hint = identity_hint or self.dataset.identity_hint or _HOW_TO_SUPPLY
        if "identities" in unmet:
            raise UserError(
                f"{name} learns from identities, and the train split of {data} has fewer than two that are "
                f"seen in both modalities. {hint}"
            )
        if "some identities" in unmet:
            raise UserError(
                f"{name} learns from the identities of at least one modality, and the train split of {data} "
                f"has fewer than two. {hint}"
            )
        if not self.train:
            raise UserError(f"{name} has to be trained, and {data} has no train split. {_HOW_TO_SUPPLY}")
        if "pairs" in unmet:
            raise UserError(
                f"{name} learns from aligned pairs, and the train split of {data} has none. Give the two "
                "images of one instant the same `pair`, or train on other data."
            )

    @cached_property
    def traces(self) -> TrainingFingerprints:
        return TrainingFingerprints.of(self.dataset, self.train, self.val)

    def check_leaks(
        self, dataset: Dataset, test: Sequence[int], tuning: bool, allow_lookalikes: bool
    ) -> LeakReport:
        """Refuse test images, people or footage of `dataset` that are also in this set."""
        if self.dataset is dataset:
            return check_own_splits(dataset, [*self.train, *self.val], test, allow_lookalikes)
        if is_drawn(self.dataset) and dataset.simulated and not is_drawn(dataset):  # it may be an export
            traces = TrainingFingerprints.of(self.dataset, self.train, self.val, draw=True)
        else:
            traces = self.traces
        return traces.check(self.dataset.name, dataset, test, tuning, allow_lookalikes)


def training_sets(dataset: Dataset, protocol: Protocol | None) -> list[TrainingSet]:
    """Return each fold's training set. Without a protocol, the data set's own splits are used."""
    if protocol:
        return [TrainingSet.of_fold(fold) for fold in make_folds(protocol, dataset)]
    return [TrainingSet.of(dataset, fold=number) for number in range(1, len(dataset.splits_by_fold) + 1)]
