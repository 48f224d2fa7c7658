"""The record of features or distances that were made elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reidbench._util.hashing import digest
from reidbench.methods.model import Context
from reidbench.runs.command import Command
from reidbench.runs.control import with_control
from reidbench.runs.evaluation import controlled, fold_notes, protocol_info, split_fingerprint
from reidbench.runs.label_fingerprints import plain_names, pool_data, split_data
from reidbench.runs.record import ModelInfo, ProtocolInfo, Record, SourceFile
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.runs.task import BaseTask, ScoredSplit, data_notes, record_name
from reidbench.runs.training_set import data_info
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.pool import PoolSource
from reidbench.scoring.inputs.ranked import Ranked, RankedFold
from reidbench.scoring.ranks import TrialRanks

_NO_IMAGES = "No images were given, so the test set is known by its labels alone."
_GIVEN_DISTANCES = "The distances were given, so whether they were re-ranked is unknown."


class FeaturesTask(BaseTask):
    """One model's ranked features. `source` is None under a rule. `test_set` names data without images."""

    def __init__(
        self,
        name: str,
        ranked: Sequence[Ranked],
        source: PoolSource | None,
        options: ScoreOptions,
        command: Command,
        test_set: str | None = None,
    ) -> None:
        self.name, self.ranked, self.source, self.options = name, ranked, source, options
        self.folds = [fold for own in ranked for fold in own.folds]
        self._drawn = [fold.drawn for fold in self.folds if fold.drawn]
        if source is None:
            data = split_data(self.folds, test_set)
        elif source.dataset is None:
            data = pool_data(self._drawn[0], source.protocol, test_set, all(own.is_whole for own in ranked))
        else:
            data = data_info(source.dataset)
        super().__init__(data, command)

    def record(
        self, sources: list[SourceFile], seed: int, ap: str, split: ScoredSplit, unseen: bool
    ) -> Record:
        source, reranking = self.source, self.options.reranking
        notes = data_notes(self.data, split)
        if source:
            notes += fold_notes(source.protocol, self._drawn, unseen)
        if not (source and source.dataset):
            notes.append(_NO_IMAGES)
        if self._metric == "given":
            notes.append(_GIVEN_DISTANCES)
        notes += [caveat for own in self.ranked for caveat in own.caveats]
        trials = [ranks for fold in self.folds for ranks in self._ranks(fold)]
        if source and source.dataset:
            add_control = partial(
                with_control, folds=self._drawn, protocol=source.protocol, context=Context()
            )
            trials, on_scenery = controlled(trials, add_control)
            notes += on_scenery
        return Record.of(
            trials,
            **self.provenance([], seed, {}),
            notes=list(dict.fromkeys(notes)),
            split=split,
            split_fingerprint=split_fingerprint(self._drawn) if source else self.data.fingerprint,
            timings={},
            protocol=protocol_info(source.protocol) if source else self._rule_info(),
            origin="features",
            sources=sources,
            rerank=self.options.is_reranked,
            rerank_options=reranking.changed if reranking else {},
            ap=ap,
            images=sum(map(_image_count, self.folds)),
        )

    def stem_of(self, record: Record) -> str:
        """The record's file name, without `.json`. Scoring the same input again gives the same name."""
        key = digest(
            record.model_dump(mode="json", exclude={"created", "command", "options", "hardware", "libraries"})
        )
        return record_name([self.name, record.protocol.name, self.data.name], key)

    def first_trial(self) -> ScoredTrial:
        first, metric = self.folds[0], self.options.metric
        assert first.distances
        vectors = first.vectors and (first.vectors[0], first.vectors[1])
        if self.source and first.drawn:
            return ScoredTrial.first_of(
                first.drawn, self.source.protocol, first.distances, vectors or None, metric
            )
        return ScoredTrial(first.first_trial, first.truth, first.distances, vectors or None, metric=metric)

    @property
    def _metric(self) -> str:
        if self.options.function:
            return "function"
        return "given" if any(own.is_matrix for own in self.ranked) else self.options.metric

    def _model_info(self) -> ModelInfo:
        """Nothing is known of the model but its name, so its seeds share a key."""
        parameters = {"metric": self._metric}
        return ModelInfo(
            name=self.name,
            reference="features",
            version="unknown",
            distribution="another program",
            preset=None,
            parameters=parameters,
            changed={},
            key=digest("features", self.name, parameters),
        )

    def _rule_info(self) -> ProtocolInfo:
        rule = self.folds[0].truth.rule.name
        if self.options.open_set:
            resolved = {"rule": rule, "absent": 0}
            return ProtocolInfo(name=f"{rule}-rule-open-set", fingerprint=digest(resolved), resolved=resolved)
        return ProtocolInfo(name=f"{rule}-rule", fingerprint=digest("rule", rule), resolved={"rule": rule})

    def _ranks(self, fold: RankedFold) -> list[TrialRanks]:
        """Under a rule, spell identities as the fingerprint does, since comparisons pair them by name."""
        if self.source:
            return fold.ranks
        names = fold.truth.identities.names
        plain = plain_names(names, "ids")
        return [
            replace(
                ranks,
                identities=plain[np.searchsorted(names, ranks.identities)],
                absent_identities=plain[np.searchsorted(names, ranks.absent_identities)],
            )
            for ranks in fold.ranks
        ]


def _image_count(fold: RankedFold) -> int:
    return (
        len(fold.drawn.frames) if fold.drawn else len(fold.first_trial.probes) + len(fold.first_trial.gallery)
    )
