"""Features or distances that were made elsewhere, on their way to a record.

`score` ranks each file as it reads it, so this source gives `Evaluation` results that are already ranked.
Where there are no images to fingerprint, the test set is identified by its labels and its name.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reidbench._util.hashing import digest
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.protocol.rules import RULES
from reidbench.runs.command import Command
from reidbench.runs.evaluation import Benchmark, Evaluation, FoldResult
from reidbench.runs.examples import stored_examples
from reidbench.runs.provenance import Caveats, DataInfo, ModelInfo, ProtocolInfo, SourceFile
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.runs.subject import Subject
from reidbench.scoring.inputs.checks import normalised_label
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.pool import PoolSource
from reidbench.scoring.inputs.ranked import Ranked
from reidbench.scoring.matches import GroundTruth, Labels, Matches
from reidbench.scoring.ranking import whole_trial
from reidbench.scoring.ranks import TrialRanks

_NO_IMAGES = Caveats(["No images were given, so the test set is known by its labels alone."])
_GIVEN_DISTANCES = "The distances were given, so whether they were re-ranked is unknown."


def evaluation_of(
    inputs: Sequence[Ranked], pool: PoolSource | None, options: ScoreOptions, command: Command
) -> Evaluation:
    """`inputs` are one seed's. Only the model's name is known, so all seeds of that name share a key."""
    name, is_matrix = str(options.name), any(ranked.is_matrix for ranked in inputs)
    parameters = {"metric": "function" if options.function else "given" if is_matrix else options.metric}
    info = ModelInfo.of_another_program(name, "features", parameters, digest("features", name, parameters))
    notes = [_GIVEN_DISTANCES] * is_matrix + [caveat for ranked in inputs for caveat in ranked.caveats]
    context, files = Context(seed=inputs[0].input.seed), [(one.file_name, one.digest) for one in inputs]
    subject = Subject(info, context, "features", files, Caveats(notes, options.overrides))
    benchmark = _benchmark(inputs, pool, options)
    return Evaluation(subject, benchmark, command, options.reranking, options.unseen, options.ap)


def fold_results(
    inputs: Sequence[Ranked], pool: PoolSource | None, options: ScoreOptions
) -> list[FoldResult]:
    results = []
    for ranked in inputs:
        trials, images = ranked.trials, sum(len(fold.frames) for fold in ranked.drawn)
        if truth := ranked.truth:
            trials, images = [_with_plain_names(trials[0], truth.identities)], sum(truth.shape)
        file = SourceFile(file=ranked.file_name, digest=ranked.digest)
        first_trial, examples = None, {}
        if ranked.distances and options.figures:
            first_trial = partial(_first_trial, ranked, options.metric)
        if ranked.distances and pool and pool.dataset:
            examples = stored_examples(ranked.drawn[0], ranked.distances)
        results.append(FoldResult(trials, images, file, examples, first_trial))
    return results


def _first_trial(ranked: Ranked, metric: str) -> ScoredTrial:
    distances, truth = ranked.distances, ranked.truth
    assert distances
    if truth:
        return ScoredTrial(whole_trial(truth.shape), truth, distances, ranked.vectors, metric=metric)
    return ScoredTrial.first_of(ranked.drawn[0], distances, ranked.vectors, metric)


def _benchmark(inputs: Sequence[Ranked], pool: PoolSource | None, options: ScoreOptions) -> Benchmark:
    test_set, split = options.test_set, options.split
    if pool is None:
        truths = [ranked.truth for ranked in inputs if ranked.truth]
        data = _data(test_set, sorted(_split_digest(truth, test_set) for truth in truths), True)
        return Benchmark(data, _rule_info(truths[0]), data.fingerprint, split, _NO_IMAGES)
    drawn = Benchmark.drawn([fold for ranked in inputs for fold in ranked.drawn], split)
    if pool.dataset:
        return drawn
    # A pool is identified by its people alone, since pools may hold different images of them.
    entries, rule = drawn.folds[0].dataset.entries, RULES[pool.protocol.rule]
    people, is_whole = sorted({entry.identity for entry in entries}), all(one.is_whole for one in inputs)
    if expected := pool.protocol.expects:
        test_set = test_set or (rule.name if rule.layout else expected.name)
        is_whole = is_whole and len(people) == expected.identities
    elif not test_set:
        _refuse_if_all_counts_equal((entry.identity, entry.camera, entry.modality) for entry in entries)
    data = _data(test_set, people, is_whole)
    return replace(drawn, data=data, caveats=drawn.caveats + _NO_IMAGES, folds=())


def _rule_info(truth: GroundTruth) -> ProtocolInfo:
    rule = truth.rule.name
    if truth.open_set:
        resolved = {"rule": rule, "absent": 0}
        return ProtocolInfo(name=f"{rule}-rule-open-set", fingerprint=digest(resolved), resolved=resolved)
    return ProtocolInfo(name=f"{rule}-rule", fingerprint=digest("rule", rule), resolved={"rule": rule})


def _data(name: str | None, labels: list[str], complete: bool) -> DataInfo:
    fingerprint = digest("labels", name, labels)
    return DataInfo(
        name=name or "features", fingerprint=fingerprint, simulated=False, calibrated=False, complete=complete
    )


def _split_digest(truth: GroundTruth, name: str | None) -> str:
    """Describe given queries and a gallery by how many images each person has in each camera."""
    found, identities, cameras = Matches(whole_trial(truth.shape), truth), truth.identities, truth.cameras
    people, places = _plain_names(identities.names, "ids"), _plain_names(cameras.names, "cameras")
    if not truth.rule.needs_cameras:  # they may be in one user's file and not in another's
        places = np.full(len(places), "")
    queries = people[identities.probes].tolist(), places[cameras.probes].tolist(), found.match_counts.tolist()
    gallery = people[found.gallery_identities].tolist(), places[found.gallery_cameras].tolist()
    if not name:
        _refuse_if_all_counts_equal(zip(*gallery, strict=True))
    return digest(sorted(zip(*queries, strict=True)), sorted(zip(*gallery, strict=True)))


def _with_plain_names(ranks: TrialRanks, identities: Labels) -> TrialRanks:
    """Spell identities as the fingerprint does, since comparisons pair them by name."""
    names, plain = identities.names, _plain_names(identities.names, "ids")
    mated, absent = (
        plain[np.searchsorted(names, ids)] for ids in (ranks.identities, ranks.absent_identities)
    )
    return replace(ranks, identities=mated, absent_identities=absent)


def _plain_names(names: np.ndarray, kind: str) -> np.ndarray:
    """Spell labels one way, "0006" as "6", unless that would make two of them one."""
    plain = np.array([normalised_label(name, kind) for name in names.tolist()], str)
    return plain if len(np.unique(plain)) == len(names) else names


def _refuse_if_all_counts_equal(labels: Iterable[tuple[str, ...]]) -> None:
    """Ask for a name if the labels cannot identify the test set. All of RegDB's splits have equal labels."""
    if len(set(Counter(labels).values())) == 1:
        raise UserError(
            "Every person has the same number of gallery images, so these labels would fit other draws, "
            "splits or directions too. To decide which records are comparable, name the test set, as "
            "in --test-set 'RegDB split 1, visible to infrared'; or use --protocol with --data."
        )
