"""Rank one input of `score`: given queries against a given gallery, or the trials drawn from a pool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from reidbench.errors import UserError
from reidbench.protocol.fold_rule import refuse_shared_model
from reidbench.scoring.distances import Distances, MatrixDistances, SubmatrixDistances
from reidbench.scoring.inputs import checks
from reidbench.scoring.inputs.arrays import MATRICES, SIDE_FEATURES, SIDE_PATHS, ground_truth_in, require
from reidbench.scoring.inputs.self_matches import copies_in_features, copies_in_matrix
from reidbench.scoring.matches import GroundTruth, Matches
from reidbench.scoring.pooling import track_distances
from reidbench.scoring.ranking import ground_truth_of_fold, rank_fold, rank_trials, trials_of, whole_trial
from reidbench.scoring.validation import as_column
from reidbench.scoring.vectors import Vectors

if TYPE_CHECKING:
    from reidbench.protocol.folds import Fold
    from reidbench.protocol.rules import Rule
    from reidbench.protocol.schema import Protocol
    from reidbench.protocol.tracks import Clips
    from reidbench.protocol.trial import Trial
    from reidbench.scoring.inputs.options import ScoreOptions
    from reidbench.scoring.inputs.pool import Pool, PoolSource
    from reidbench.scoring.ranks import TrialRanks

_SHORTEST_FEATURE = 128  # dimensions, in re-identification networks
_POOLED_ELSEWHERE = (
    "The features have one row for each track, so its frames were sampled and pooled elsewhere."
)


@dataclass(frozen=True, eq=False)
class RankedFold:
    number: int
    ranks: list[TrialRanks]
    first_trial: Trial
    truth: GroundTruth
    drawn: Fold | None = None  # None under a rule, which draws nothing
    # These are kept only if asked for. Otherwise they are freed before the next file is read.
    distances: Distances | None = None
    vectors: tuple[Any, ...] | None = None  # the features of the rows and of the columns


@dataclass(frozen=True, eq=False)
class Ranked:
    folds: list[RankedFold]
    notes: list[str]  # how the input was read; these are for the user alone
    caveats: list[str]  # these go into the record too
    is_matrix: bool
    is_whole: bool = True  # False if a published test set lacks images


class _Outputs:
    """What the model gave: the feature arrays with these names, or a matrix in their place."""

    def __init__(self, arrays: Mapping[str, Any], names: Sequence[str], options: ScoreOptions) -> None:
        self._options, matrices = options, [name for name in MATRICES if name in arrays]
        rivals = ["a function"] if options.function else ["features"] if arrays.keys() & names else []
        if len(given := rivals + matrices) > 1:
            raise UserError(f"Both {given[0]} and {given[1]} were given, and they may disagree. Keep one.")
        self.matrix_name = matrices[0] if matrices else None
        self.matrix: np.ndarray | None = arrays[matrices[0]] if matrices else None
        self.are_similarities = (options.matrix or self.matrix_name) == "similarities"
        if not matrices:
            require(arrays, *names, why="Add that, or `distances`.")
        if not matrices and options.matrix and not options.function:
            raise UserError("--matrix describes a queries × gallery matrix. With features, leave it out.")
        if matrices and options.reranking:
            raise UserError("Re-ranking needs features, and not a matrix. Give features, or drop --rerank.")
        self.features = tuple(arrays[name] for name in names if not matrices)
        for name, features in zip(names, self.features, strict=False):
            # The shape cannot show whether this is images × dimensions × parts, as PCB gives, so ask.
            if features.ndim == 3 and features.shape[1] >= max(_SHORTEST_FEATURE, features.shape[2] + 1):
                options.refuse(
                    "axes",
                    f"{name} has shape {features.shape}, which means {features.shape[1]} vectors of "
                    f"{features.shape[2]} dimensions for each image. If the last axis holds body parts or "
                    "positions, flatten or pool it.",
                )

    def check_sign(self, ranks: TrialRanks) -> None:
        """Refuse distances that seem to be similarities, or the reverse, from a matrix or a function."""
        name = "distances" if self._options.function else self.matrix_name
        if name and not self._options.matrix and checks.compare_with_chance(ranks) < 0:
            (other,) = set(MATRICES) - {name}
            raise UserError(
                f"True matches rank far below chance, so these {name} are probably {other}. "
                f"Say which they are, with --matrix {other} or --matrix {name}."
            )


def rank_split(arrays: Mapping[str, Any], rule: Rule, fold: int, options: ScoreOptions) -> Ranked:
    """Rank every query against the whole gallery, as the one trial of a fold."""
    if "features" in arrays and not arrays.keys() & {*SIDE_FEATURES, *MATRICES}:
        raise UserError("This is a pool of features: score it with --protocol, and not --rule.")
    outputs = _Outputs(arrays, SIDE_FEATURES, options)
    if outputs.matrix is None:
        distances = options.distances(*outputs.features)
    else:
        distances = MatrixDistances(outputs.matrix, outputs.are_similarities)
    truth = replace(ground_truth_in(arrays, rule, distances.shape), open_set=options.open_set)
    if problem := checks.unknown_cameras(truth):
        raise UserError(problem)
    options.refuse("labels", checks.suspect_labels(truth))
    options.refuse("size", checks.undrawn_gallery(truth))

    trial, notes = whole_trial(distances.shape), []
    (ranks,), found = rank_trials([trial], truth, distances, fold), Matches(trial, truth)
    if options.open_set and not found.is_absent.any():
        junk = f" Queries with the id {rule.junk} are junk, and do not count." if rule.junk else ""
        raise UserError(
            f"--open-set needs queries whose identity is not in the gallery, and there are none.{junk} Add "
            "such queries with ids of their own, or save a pool of features and use --protocol open-set."
        )
    outputs.check_sign(ranks)
    if options.self_matches != "keep":
        if outputs.matrix is None:
            probes, gallery = outputs.features
            copies = copies_in_features(probes, gallery, options.metric == "cosine", found)
        else:
            copies = copies_in_matrix(outputs.matrix, outputs.are_similarities, truth.identities, found)
        counted = f"{len(np.unique(copies.queries)):,} of {distances.shape[0]:,} queries"
        if options.self_matches == "hide":
            if len(copies.queries) == len(found.matches):
                raise UserError("The queries' only matches are themselves. Give a gallery of other images.")
            truth = replace(truth, pairs=copies.as_twins(distances.shape))
            (ranks,), found = rank_trials([trial], truth, distances, fold), Matches(trial, truth)
            notes.append(f"{counted} are also in the gallery, and their own copies are hidden from them.")
        elif copies.are_self_matches:
            raise UserError(
                f"{counted} seem to be in the gallery too, where each would find itself. For example, query "
                f"{copies.queries[0]} is gallery image {copies.columns[0]}, counting from 0. "
                "Add --self-matches hide, or --self-matches keep if they are different images."
            )
    ranked = RankedFold(fold, [ranks], trial, truth)
    if options.keeps_distances:
        ranked = replace(ranked, distances=distances, vectors=outputs.features or None)
    return Ranked([ranked], [], notes + checks.notes_on_skipped([found], truth), outputs.matrix is not None)


def rank_pool(
    arrays: Mapping[str, Any], source: PoolSource, numbers: Sequence[int], unseen: bool, options: ScoreOptions
) -> Ranked:
    """Rank the trials of these folds, all from one pool. `unseen` says that its model never saw the data."""
    protocol = source.protocol
    outputs = _PoolOutputs(arrays, protocol, options)
    pool = source.open(outputs.labels, outputs.images)
    options.refuse("size", pool.size_problem and f"{pool.size_problem} Give features for every test image.")
    folds = [fold for fold in source.folds_of(pool) if fold.number in numbers]
    refuse_shared_model([outputs] * len(folds), protocol.name, unseen)
    caveats, notes = [*pool.dataset.notes, *filter(None, [pool.size_problem])], list(pool.notes)
    ranked, is_used = [], np.zeros(len(pool.entry_rows), bool)
    is_test = np.zeros_like(is_used)
    for fold in folds:
        truth, trials = ground_truth_of_fold(fold, protocol), trials_of(fold)
        tested = [
            row for row, split in enumerate(pool.dataset.splits_by_fold[fold.number - 1]) if split == "test"
        ]
        options.refuse("labels", checks.suspect_labels(truth))
        options.refuse("size", _wrong_identity_count(pool, tested, protocol))
        clips = pool.clips(fold)
        distances = outputs.distances(clips, pool, protocol)
        ranks = rank_fold(fold, pool.dataset, protocol, distances, truth)
        outputs.check_sign(ranks[0])
        ranked.append(RankedFold(fold.number, ranks, trials[0], truth, fold))
        if options.keeps_distances and fold is folds[0]:
            vectors = outputs.vectors(clips, pool) if options.figures else None
            ranked[0] = replace(ranked[0], distances=distances, vectors=vectors)
        is_test[tested] = is_used[clips[0].frames] = is_used[clips[1].frames] = True
        caveats += [*fold.notes, *[_POOLED_ELSEWHERE] * (clips != (fold.probe_clips, fold.gallery_clips))]
        if any(trial.skipped for trial in ranks) or truth.identities.code(truth.rule.junk) >= 0:
            left_out = checks.notes_on_skipped([Matches(trial, truth) for trial in trials], truth)
            notes += [f"Fold {fold.number}: {note}" if protocol.folds > 1 else note for note in left_out]
    if len(folds) > 1:
        notes.append(f"One pool served all {len(folds)} folds, since you said its model never saw the data.")
    reasons = {"they are not in the test split": ~is_test, "the protocol draws them in no trial": is_test}
    for reason, applies in reasons.items():
        if count := np.count_nonzero(applies & ~is_used & (pool.entry_rows >= 0)):
            notes.append(f"{count:,} images of the pool are not used, because {reason}.")
    return Ranked(ranked, notes, caveats, outputs.matrix is not None, pool.size_problem is None)


def _wrong_identity_count(pool: Pool, tested: Sequence[int], protocol: Protocol) -> str | None:
    """A small excerpt is allowed. A test set of nearly the published size could be mistaken for it."""
    expected, count = protocol.expects, len({pool.dataset.entries[image].identity for image in tested})
    if expected is None or count == expected.identities or count <= expected.identities / 2:
        return None
    return (
        f"The pool has {count:,} test identities where {expected.name} has {expected.identities:,}. "
        "Give features for all its test images and no others."
    )


class _PoolOutputs(_Outputs):
    """A pool's features, or the distances between its images. They may come as a query and a gallery side."""

    def __init__(self, arrays: Mapping[str, Any], protocol: Protocol, options: ScoreOptions) -> None:
        has_sides = "features" not in arrays and any(name in arrays for name in SIDE_PATHS)
        if not (has_sides or arrays.keys() & {"paths", "ids", "features"}):
            raise UserError(
                "A protocol draws from a pool of all test images, so it needs `paths`, or query_paths and "
                f"gallery_paths. For a ready split, use --rule {protocol.rule}."
            )
        names = SIDE_FEATURES if has_sides else ("features",)
        super().__init__(arrays, names, options)
        if self.matrix is None:
            sides = [Vectors(arrays[name], options.metric, name).by_image for name in names]
            if sides[0].shape[1:] != sides[-1].shape[1:]:
                raise UserError(
                    "query_features and gallery_features differ in shape. Take both from one model."
                )
            self._rows, sizes = np.concatenate(sides) if has_sides else sides[0], list(map(len, sides))
        elif self.matrix.ndim == 2 and (has_sides or len(self.matrix) == self.matrix.shape[1]):
            sizes = list(self.matrix.shape[: len(names)])
        else:
            raise UserError(
                f"{self.matrix_name} has shape {self.matrix.shape}. For a pool it must be images × images. "
                "If it is queries × gallery, give query_paths and gallery_paths."
            )
        self.labels, self.images, self._queries = arrays, sum(sizes), sizes[0] if has_sides else 0
        if has_sides:
            require(arrays, *SIDE_PATHS, why="A protocol identifies images by their paths.")
            paths = (
                as_column(arrays[name], name, size) for name, size in zip(SIDE_PATHS, sizes, strict=True)
            )
            self.labels = {"paths": np.concatenate([side.astype(object) for side in paths])}

    def vectors(self, clips: tuple[Clips, Clips], pool: Pool) -> tuple[list[np.ndarray], ...] | None:
        """All the vectors behind each row of a fold's distances, and behind each column."""
        if self.matrix is not None:
            return None
        return tuple(
            [self._rows[pool.rows(np.array(clip))].reshape(-1, self._rows.shape[-1]) for clip in side.each]
            for side in clips
        )

    def distances(self, clips: tuple[Clips, Clips], pool: Pool, protocol: Protocol) -> Distances:
        pooled = partial(track_distances, *clips, protocol.frame_pooling)
        if self.matrix is None:
            return pooled(lambda images: self._rows[pool.rows(images)], self._options.distances)
        has_frames = any(len(side.frames) >= len(side.starts) for side in clips)
        if has_frames and protocol.frame_pooling == "vectors":
            raise UserError(
                f"'{protocol.name}' averages the vectors of a track's frames, which a matrix does not hold. "
                "Give features, or a matrix with one row and one column for each track."
            )
        return pooled(pool.rows, self._submatrix)

    def _submatrix(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        assert self.matrix is not None
        if rows.max() >= len(self.matrix) or columns.min() < self._queries:
            raise UserError(
                f"The rows of {self.matrix_name} are not this protocol's queries, or its columns are not the "
                "gallery. Choose the protocol of the other direction, or swap the two sides."
            )
        return SubmatrixDistances(self.matrix, rows, columns - self._queries, self.are_similarities)
