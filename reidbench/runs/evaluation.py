"""The one route from a model to a record.

A source describes each fold's images. `Evaluation.score` compares and ranks them, and `Evaluation.record`
joins the folds. Folds are separate steps so that a suite can spread them over machines. The sources are
`MethodSource` (a method or a checkpoint) and `LiveSource` (a network in the caller's process). `score` ranks
each file of features as it reads it, and so joins the route at `Evaluation.record`.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from reidbench._util.failures import PLUGIN_ERRORS
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors
from reidbench.methods.method import Method
from reidbench.protocol.folds import Fold, typical_gap
from reidbench.protocol.rules import refuse_shared_model
from reidbench.runs.cache.models import Fit
from reidbench.runs.command import Command
from reidbench.runs.control import with_control
from reidbench.runs.examples import stored_examples
from reidbench.runs.fitter import FittedModel
from reidbench.runs.provenance import (
    Caveats,
    Cost,
    DataInfo,
    ProtocolInfo,
    ScoredSplit,
    SourceFile,
    machine_of,
)
from reidbench.runs.record import CONTROL, Record, lone_fold_note, shares_scenery, verdict
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.runs.signatures import Described, clip_distances
from reidbench.runs.subject import Subject
from reidbench.runs.training_set import data_info
from reidbench.scoring.ranking import rank_fold
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.reranking import Reranking
from reidbench.scoring.scores import summarise

_UNSEEN = Caveats(["Its user states that the model never saw this data set."], ["unseen"])


@dataclass(frozen=True, eq=False)
class Benchmark:
    """What a model is scored on. Features that come without images have no `folds`."""

    data: DataInfo
    protocol_info: ProtocolInfo
    fingerprint: str  # of the splits and the draws
    split: ScoredSplit = "test"
    caveats: Caveats = field(default_factory=Caveats)
    folds: Sequence[Fold] = ()

    @classmethod
    def drawn(cls, folds: Sequence[Fold], split: ScoredSplit) -> Benchmark:
        """Some or all of the folds that a protocol draws from a data set."""
        dataset, protocol = folds[0].dataset, folds[0].protocol
        resolved = protocol.model_dump(mode="json")
        alone = lone_fold_note([fold.number for fold in folds], protocol.folds)
        notes = [*filter(None, [alone]), *dataset.notes, *(note for fold in folds for note in fold.notes)]
        return cls(
            data_info(dataset),
            ProtocolInfo(name=protocol.name, fingerprint=protocol.fingerprint, resolved=resolved),
            digest([fold.fingerprint for fold in folds]),
            split,
            Caveats(notes, dataset.overrides),
            folds,
        )


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One fold's ranks, and how its distances were made."""

    ranks: list[TrialRanks]
    images: int
    file: SourceFile | None  # the checkpoint, network or features
    examples: dict[str, Any] = field(default_factory=dict)
    first_trial: Callable[[], ScoredTrial] | None = None  # for figures; it keeps the distances in memory
    timings: dict[str, float] = field(default_factory=dict)
    fit: Fit | None = None
    cost: Cost | None = None
    machine: dict[str, Any] = field(default_factory=dict)  # from `machine_of`


class SignatureSource(ABC):
    @abstractmethod
    def describe(self, fold: Fold) -> tuple[FittedModel[Method], Described]:
        """Return this fold's model, and the signatures of its images."""

    @abstractmethod
    def trained_model(self, fold: Fold) -> Hashable | None:
        """Identify this fold's model, if it came already trained."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    subject: Subject
    benchmark: Benchmark
    command: Command
    reranking: Reranking | None = None
    unseen: bool = False  # the user states that the model never saw this data set
    ap: str = "step"

    def name(self, label: str | None = None) -> str:
        """The record's file name, without `.json`."""
        benchmark, reranking = self.benchmark, self.reranking and self.reranking.label
        deciders = benchmark.protocol_info.fingerprint, benchmark.fingerprint, reranking, self.ap
        return self.subject.work_name(benchmark.protocol_info.name, benchmark.data, deciders, label=label)

    def check_models(self, source: SignatureSource) -> None:
        models = list(filter(None, map(source.trained_model, self.benchmark.folds)))
        refuse_shared_model(models, self.benchmark.protocol_info.name, self.unseen)

    def score(
        self, source: SignatureSource, fold: Fold, *, examples: bool = False, figures: bool = False
    ) -> FoldResult:
        """Rank one fold. `examples` and `figures` say what else to keep, if it is the first fold."""
        protocol, is_first = fold.protocol, fold is self.benchmark.folds[0]
        fitted, described = source.describe(fold)
        self.check_models(source)  # again, because a source may have learnt more about its model
        method, sides, started = fitted.model, (fold.probe_clips, fold.gallery_clips), time.perf_counter()
        distances = clip_distances(method, described, *sides, protocol, self.reranking)
        ranks = rank_fold(fold, distances)
        timings = {
            "train": fitted.fit.info.seconds if fitted.fit else 0.0,
            "describe": described.seconds,
            "match": time.perf_counter() - started,
        }
        machine, cost = machine_of(method.context), _cost_of(method) if is_first else None
        first_trial = None
        if figures and is_first:
            first_trial = partial(ScoredTrial.first_of, fold, distances)
            if compares_vectors(method):
                rows, columns = (described.vectors_of(side, protocol) for side in sides)
                first_trial = partial(first_trial, (rows, columns), method.metric)
        matches = stored_examples(fold, distances) if examples and is_first else {}
        return FoldResult(
            ranks, len(fold.frames), fitted.file, matches, first_trial, timings, fitted.fit, cost, machine
        )

    def record(self, results: Sequence[FoldResult], **fields: Any) -> Record:
        """Join every fold's result, in order. `fields` are further fields of the record."""
        benchmark = self.benchmark
        trials, control_notes = self._with_control([ranks for result in results for ranks in result.ranks])
        caveats = (_UNSEEN if self.unseen else Caveats()) + benchmark.caveats + Caveats(control_notes)
        training = [result.fit.info for result in results if result.fit]
        provenance = self.subject.provenance(
            benchmark.data, self.command, training, split=benchmark.split, caveats=caveats
        )
        timings: Counter[str] = Counter()
        for result in results:
            timings.update(result.timings)
        found: dict[str, Any] = {
            "split_fingerprint": benchmark.fingerprint,
            "protocol": benchmark.protocol_info,
            "origin": self.subject.origin,
            "rerank": self.reranking is not None,
            "rerank_options": self.reranking.changed if self.reranking else {},
            "ap": self.ap,
            "timings": {name: round(seconds, 3) for name, seconds in timings.items()},
            "sources": [result.file for result in results if result.file],
            "cost": results[0].cost,
            "images": sum(result.images for result in results),
            "gap_seconds": typical_gap(benchmark.folds),
            "examples": results[0].examples,
        }
        return Record.of(trials, **provenance | results[0].machine | found | fields)

    def _with_control(self, trials: list[TrialRanks]) -> tuple[list[TrialRanks], list[str]]:
        """Where matches share a camera, add the background control's ranks. Return notes as well."""
        folds = self.benchmark.folds
        if not (folds and shares_scenery(trials)) or self.subject.info.reference == CONTROL:
            return trials, []
        try:
            trials = with_control(trials, folds)
        except UserError as error:  # the method's own scores may have taken hours
            notice(str(error))
            return trials, ["Matches share a camera, and the background control could not be run."]
        scores = summarise(trials)
        return trials, verdict(scores, scores.control)


def _cost_of(method: Method) -> Cost | None:
    with suppress(*PLUGIN_ERRORS):  # a network that the counter cannot follow still gets its scores
        return Cost.model_validate(method.cost())
    return None
