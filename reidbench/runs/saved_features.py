"""Features or distances that were made elsewhere, on their way to a record.

`score` ranks each file as it reads it, so that it holds one at a time. So this source gives ranked folds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reidbench._util.hashing import digest
from reidbench.methods.model import Context
from reidbench.runs.evaluation import Benchmark, FoldAccount, FoldResult
from reidbench.runs.examples import stored_examples
from reidbench.runs.label_fingerprints import plain_names, pool_data, split_data
from reidbench.runs.provenance import Caveats, ModelInfo, ProtocolInfo, ScoredSplit, SourceFile
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.runs.subject import Subject
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.pool import PoolSource
from reidbench.scoring.inputs.ranked import Ranked, RankedFold
from reidbench.scoring.ranks import TrialRanks

_NO_IMAGES = Caveats(["No images were given, so the test set is known by its labels alone."])
_GIVEN_DISTANCES = "The distances were given, so whether they were re-ranked is unknown."


def subject_of(
    name: str, seed: int, inputs: Sequence[Ranked], digests: object, options: ScoreOptions
) -> Subject:
    """Nothing is known of the model but its name, so all seeds of that name share a key."""
    is_matrix = not options.function and any(ranked.is_matrix for ranked in inputs)
    parameters = {"metric": "function" if options.function else "given" if is_matrix else options.metric}
    info = ModelInfo(
        name=name,
        reference="features",
        version="unknown",
        distribution="another program",
        preset=None,
        parameters=parameters,
        changed={},
        key=digest("features", name, parameters),
    )
    notes = [_GIVEN_DISTANCES] * is_matrix + [caveat for ranked in inputs for caveat in ranked.caveats]
    return Subject(info, Context(seed=seed), "features", digests, Caveats(notes, options.overrides))


def benchmark_of(
    inputs: Sequence[Ranked], pool: PoolSource | None, test_set: str | None, split: ScoredSplit
) -> Benchmark:
    """`pool` is None under a rule. `test_set` is the user's name for data that has no images."""
    folds = [fold for ranked in inputs for fold in ranked.folds]
    if pool is None:
        data = split_data(folds, test_set)
        return Benchmark(data, _rule_info(folds[0]), data.fingerprint, split, _NO_IMAGES)
    drawn = Benchmark.drawn(pool.protocol, [fold.drawn for fold in folds if fold.drawn], split)
    if pool.dataset:
        return drawn
    data = pool_data(drawn.folds[0], pool.protocol, test_set, all(ranked.is_whole for ranked in inputs))
    return replace(drawn, data=data, caveats=drawn.caveats + _NO_IMAGES, protocol=None, folds=())


def results_of(
    inputs: Sequence[Ranked], files: Sequence[SourceFile], pool: PoolSource | None, options: ScoreOptions
) -> list[FoldResult]:
    results = []
    for ranked, file in zip(inputs, files, strict=True):
        for fold in ranked.folds:
            account = FoldAccount(_image_count(fold), file=file if fold is ranked.folds[0] else None)
            results.append(FoldResult(fold.ranks if pool else _with_plain_names(fold), account))
    first = inputs[0].folds[0]
    if options.figures:
        results[0] = replace(results[0], first_trial=partial(_first_trial, first, pool, options.metric))
    if pool and pool.dataset and first.drawn and first.distances:
        results[0] = replace(
            results[0], examples=stored_examples(first.drawn, pool.protocol, first.distances)
        )
    return results


def _first_trial(fold: RankedFold, pool: PoolSource | None, metric: str) -> ScoredTrial:
    assert fold.distances
    vectors = (fold.vectors[0], fold.vectors[1]) if fold.vectors else None
    if pool and fold.drawn:
        return ScoredTrial.first_of(fold.drawn, pool.protocol, fold.distances, vectors, metric)
    return ScoredTrial(fold.first_trial, fold.truth, fold.distances, vectors, metric=metric)


def _rule_info(fold: RankedFold) -> ProtocolInfo:
    rule = fold.truth.rule.name
    if fold.truth.open_set:
        resolved = {"rule": rule, "absent": 0}
        return ProtocolInfo(name=f"{rule}-rule-open-set", fingerprint=digest(resolved), resolved=resolved)
    return ProtocolInfo(name=f"{rule}-rule", fingerprint=digest("rule", rule), resolved={"rule": rule})


def _with_plain_names(fold: RankedFold) -> list[TrialRanks]:
    """Spell identities as the fingerprint does, since comparisons pair them by name."""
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
