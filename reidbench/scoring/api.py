"""`reidbench.score`: features or distances from any source, through the engine that `run` uses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reidbench.errors import UserError
from reidbench.files import user_path
from reidbench.names import listed
from reidbench.rules import RULES, Rule
from reidbench.scoring.arrays import as_column, cuda_device
from reidbench.scoring.distances import Distances, FeatureDistances, MatrixDistances
from reidbench.scoring.feature_files import POOL_ARRAYS, SPLIT_ARRAYS, read_feature_file
from reidbench.scoring.labels import Labels, numbered
from reidbench.scoring.matches import Truth
from reidbench.scoring.ranking import rank_fold, rank_trials
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.refusals import check_choice, check_count, refusing_what_overflows_memory
from reidbench.scoring.scores import Scores, check_summary_options, summarise
from reidbench.scoring.vectors import Vectors
from reidbench.trial import Trial

if TYPE_CHECKING:
    from reidbench.protocol import Protocol

_LARGEST_SYSU_GALLERY = 3010


@refusing_what_overflows_memory()
def score(
    file: str | Path | None = None,
    *,
    rule: str | None = None,
    protocol: str | Path | Protocol | None = None,
    data: str | Path | None = None,
    fold: int | None = None,
    metric: str = "cosine",
    ap: str = "step",
    rerank: bool = False,
    nauc_ranks: int | None = None,
    **arrays: Any,
) -> Scores:
    """Score a file, or arrays or torch tensors given by name.

    With `rule`: `query_features` and `gallery_features`, or `distances`; `query_ids` and `gallery_ids`;
    and `query_cameras` and `gallery_cameras` where the rule needs them.
    With `protocol`: `features`, and either `ids`, `cameras` and `index`, or `paths` and `data`.
    """
    check_summary_options(ap, nauc_ranks)
    if (rule is None) == (protocol is None):
        raise UserError(
            f"Give either --rule ({', '.join(RULES)}) for queries and a gallery, or --protocol for a pool."
        )
    if rule is not None:
        check_choice("rule", rule, RULES)
    for name in arrays:
        check_choice("array", name, SPLIT_ARRAYS + POOL_ARRAYS)
    arrays, junk = {name: array for name, array in arrays.items() if array is not None}, None
    if file is not None:
        if not isinstance(file, str | Path):
            raise UserError("The first argument is a file's path. Give arrays by name, as in distances=...")
        stored, junk = read_feature_file(user_path(file))
        arrays = stored | arrays

    if protocol is not None:
        trials, notes = _rank_pool(arrays, protocol, data, fold, metric, rerank)
    elif data is not None or fold is not None:
        raise UserError("--data and --fold belong to --protocol. With --rule, leave them out.")
    else:
        chosen = RULES[str(rule)]
        trials, notes = rank_split(arrays, replace(chosen, junk=junk or chosen.junk), metric, rerank)
        if rule == "sysu" and trials[0].kept_images.max() > _LARGEST_SYSU_GALLERY:
            notes.append(
                "This gallery is larger than any of SYSU-MM01's, whose published scores are means over ten "
                "drawn galleries. For those, save one pool of features and use --protocol sysu-all-single."
            )
    return summarise(trials, ap, nauc_ranks, notes=notes, transductive=rerank)


def rank_split(
    arrays: Mapping[str, Any], rule: Rule, metric: str = "cosine", rerank: bool = False
) -> tuple[list[TrialRanks], list[str]]:
    """The one trial of every query against the whole gallery, and notes for the user."""
    distances = _split_distances(arrays, metric, rerank)
    rows, columns = distances.shape
    _require(arrays, "query_ids", "gallery_ids", why="Scoring needs each image's identity.")
    if rule.needs_cameras:
        why = f"The {rule.name} rule needs cameras: add them, or use --rule plain."
        _require(arrays, "query_cameras", "gallery_cameras", why=why)

    def labels(kind: str) -> Labels:
        probes, gallery = (
            as_column(arrays[name], name, length) if name in arrays else np.full(length, "")
            for name, length in ((f"query_{kind}", rows), (f"gallery_{kind}", columns))
        )
        return numbered(probes, gallery, kind)

    truth, notes = Truth(rule, labels("ids"), labels("cameras")), []
    if truth.identities.code("") >= 0:
        raise UserError("Some ids are empty, and would all match each other. Give every image an identity.")
    if rule.cameras and (others := set(truth.cameras.names) - rule.cameras):
        notes.append(
            f"The {rule.name} rule expects cameras numbered {listed(rule.cameras)}, and these include "
            f"{listed(others)}. If they are numbered otherwise, it excludes the wrong images."
        )
    trial = Trial(1, np.arange(rows), np.arange(rows + 1), np.arange(columns))
    trials = rank_trials([trial], truth, distances)
    if "distances" in arrays and _is_backwards(trials[0]):
        notes.append("Matches rank far below chance. If the distances are similarities, negate them.")
    return trials, notes


def _is_backwards(ranks: TrialRanks) -> bool:
    """Whether enough matches lie, on average, in the last quarter of their lists."""
    return len(ranks) >= 20 and ranks.match_ranks.mean() > 1 + 0.75 * ranks.kept_images.mean()


def _split_distances(arrays: Mapping[str, Any], metric: str, rerank: bool) -> Distances:
    if "distances" not in arrays:
        why = "Give both, or `distances`."
        if "features" in arrays:
            why = "This is a pool of features: score it with --protocol."
        _require(arrays, "query_features", "gallery_features", why=why)
        return _from_features(arrays["query_features"], arrays["gallery_features"], metric, rerank)
    if "query_features" in arrays or "gallery_features" in arrays:
        raise UserError("Both features and distances were given, and they may disagree. Keep one of them.")
    if rerank:
        raise UserError(
            "Re-ranking compares gallery images with each other, which query × gallery distances cannot do. "
            "Give features, or drop --rerank."
        )
    return MatrixDistances(arrays["distances"])


def _rank_pool(
    arrays: Mapping[str, Any],
    name: str | Path | Protocol,
    data: str | Path | None,
    only_fold: int | None,
    metric: str,
    rerank: bool,
) -> tuple[list[TrialRanks], list[str]]:
    from reidbench.folds import make_folds
    from reidbench.protocol import load_protocol
    from reidbench.scoring.pool import open_pool

    protocol = load_protocol(name)
    why = f"A protocol draws from a pool of all test images. For a ready split, use --rule {protocol.rule}."
    _require(arrays, "features", why=why)
    if only_fold is not None:
        check_count(f"The fold of '{protocol.name}'", only_fold, protocol.folds)
    vectors, device = Vectors(arrays["features"], metric, "features"), cuda_device(arrays["features"])
    features = vectors.rows.reshape(vectors.images, vectors.per_image, -1)
    pool = open_pool(arrays, vectors.images, protocol, data)

    trials, notes = [], list(pool.dataset.notes)
    for fold in make_folds(protocol, pool.dataset):
        if only_fold in (None, fold.number):
            probes, gallery = (features[pool.rows(side)] for side in (fold.probe_images, fold.gallery_images))
            distances = _from_features(probes, gallery, metric, rerank, device)
            trials += rank_fold(fold, pool.dataset, protocol, distances)
            notes += fold.notes
    if protocol.folds > 1 and only_fold is None:
        notes.append(
            f"One set of features served all {protocol.folds} folds. A model trained on one fold has seen "
            "the test identities of the others: score it with --fold."
        )
    return trials, notes


def _from_features(probes: Any, gallery: Any, metric: str, rerank: bool, device: Any = None) -> Distances:
    if not rerank:
        return FeatureDistances(probes, gallery, metric, device)
    from reidbench.scoring.rerank import RerankedDistances

    return RerankedDistances(probes, gallery, metric, device)


def _require(arrays: Mapping[str, Any], *names: str, why: str) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise UserError(f"The input has no {' and no '.join(missing)}. {why}")
