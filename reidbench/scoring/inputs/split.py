"""Score given queries against a given gallery, and refuse what would give a wrong number."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.protocol.rules import Rule
from reidbench.protocol.trial import Trial
from reidbench.scoring.distances import Distances, MatrixDistances
from reidbench.scoring.inputs import checks
from reidbench.scoring.inputs.arrays import MEASURED, SIDE_FEATURES
from reidbench.scoring.inputs.checks import compare_with_chance, notes_on_skipped
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.ranked import Ranked, RankedFold
from reidbench.scoring.inputs.self_matches import copies_in_features, copies_in_matrix
from reidbench.scoring.matches import GroundTruth, Labels, Matches, numbered
from reidbench.scoring.ranking import rank_trials
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.validation import as_column


def rank_split(arrays: Mapping[str, Any], rule: Rule, fold: int, options: ScoreOptions) -> Ranked:
    """Rank every query against the whole gallery, as the one trial of a fold."""
    if "features" in arrays and not arrays.keys() & MEASURED - {"features"}:
        raise UserError("This is a pool of features: score it with --protocol, and not --rule.")
    name = options.matrix_in(arrays, SIDE_FEATURES)
    are_similarities = options.are_similarities(name)
    if name:
        distances: Distances = MatrixDistances(arrays[name], are_similarities)
    else:
        distances = options.distances(arrays["query_features"], arrays["gallery_features"])
    truth, trial = split_ground_truth(arrays, rule, distances.shape), whole_trial(distances.shape)
    truth = replace(truth, open_set=options.open_set)
    if problem := checks.unknown_cameras(truth):
        raise UserError(problem)
    if "labels" not in options.as_given and (problem := checks.suspect_labels(truth)):
        raise UserError(f"{problem} {checks.LABELS_AS_GIVEN}")
    if "size" not in options.as_given and (problem := checks.undrawn_gallery(truth)):
        raise UserError(f"{problem} {checks.SIZE_AS_GIVEN}")

    (ranks,) = rank_trials([trial], truth, distances, fold)
    found, notes = Matches(trial, truth), []
    if options.open_set and not found.is_absent.any():
        if (found.query_identities == truth.identities.code(truth.rule.junk)).any():
            raise UserError(
                f"The only queries that are not in the gallery have the id {truth.rule.junk}, which this "
                "rule skips as junk. For --open-set, give each absent person an id of their own."
            )
        raise UserError(
            "--open-set needs queries whose identity is not in the gallery, and there are none. Add such "
            "queries, or save a pool of features and use --protocol open-set, which leaves people out."
        )
    options.check_sign(name, ranks)
    if name and not options.matrix:
        _check_direction(arrays[name], name, ranks, trial, truth)
    if options.self_matches != "keep":
        if name:
            copies = copies_in_matrix(arrays[name], are_similarities, found)
        else:
            probes, gallery = (arrays[side] for side in SIDE_FEATURES)
            copies = copies_in_features(probes, gallery, options.metric == "cosine", found)
        counted = f"{len(np.unique(copies.queries)):,} of {distances.shape[0]:,} queries"
        if options.self_matches == "hide":
            if len(copies.queries) == len(found.matches):
                raise UserError("The queries' only matches are themselves. Give a gallery of other images.")
            truth = replace(truth, pairs=copies.as_twins(distances.shape))
            (ranks,), found = rank_trials([trial], truth, distances, fold), Matches(trial, truth)
            notes.append(f"{counted} are also in the gallery, and their own copies are hidden from them.")
        elif copies.are_self_matches:
            raise UserError(
                f"{counted} seem to be in the gallery too, where each would find itself (query "
                f"{copies.queries[0]} is at no distance from gallery image {copies.columns[0]}, counting "
                "from 0). Add --self-matches hide, or --self-matches keep if they are different images."
            )
    ranked = RankedFold(fold, [ranks], trial, truth)
    if options.keeps_inputs:
        ranked = ranked.with_inputs(
            distances, None if name else tuple(arrays[side] for side in SIDE_FEATURES)
        )
    return Ranked([ranked], [], notes + notes_on_skipped([found], truth), name is not None)


def whole_trial(shape: tuple[int, int]) -> Trial:
    rows, columns = shape
    return Trial(1, np.arange(rows), np.arange(rows + 1), np.arange(columns))


def split_ground_truth(arrays: Mapping[str, Any], rule: Rule, shape: tuple[int, int]) -> GroundTruth:
    require(arrays, "query_ids", "gallery_ids", why="Scoring needs each image's identity.")
    if rule.needs_cameras:
        why = f"The {rule.name} rule needs cameras: add them, or use --rule plain."
        require(arrays, "query_cameras", "gallery_cameras", why=why)

    def labels(kind: str) -> Labels:
        probes, gallery = (
            as_column(arrays[name], name, length) if name in arrays else np.full(length, "")
            for name, length in zip((f"query_{kind}", f"gallery_{kind}"), shape, strict=True)
        )
        return numbered(probes, gallery, kind)

    truth = GroundTruth(rule, labels("ids"), labels("cameras"))
    if truth.identities.code("") >= 0:
        raise UserError("Some ids are empty, and would all match each other. Give every image an identity.")
    return truth


def require(arrays: Mapping[str, Any], *names: str, why: str) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise UserError(f"The input has no {' and no '.join(missing)}. {why}")


def _check_direction(
    matrix: np.ndarray, name: str, ranks: TrialRanks, trial: Trial, truth: GroundTruth
) -> None:
    """Refuse a matrix that seems to be transposed."""
    if compare_with_chance(ranks) == 0 and matrix.shape[0] == matrix.shape[1]:
        (turned,) = rank_trials([trial], truth, MatrixDistances(matrix.T, name == "similarities"))
        if compare_with_chance(turned) and turned.match_ranks.mean() < ranks.match_ranks.mean() / 2:
            raise UserError(
                f"These {name} score near chance and their transpose does far better, so they are probably "
                f"gallery × queries. Transpose them, or add --matrix {name} if the rows are the queries."
            )
