"""Read, check and rank what `score` is given: a split under a rule, or a pool under a protocol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES, refuse_shared_model
from reidbench.scoring.distances import Distances, MatrixDistances, Vectors
from reidbench.scoring.inputs import checks
from reidbench.scoring.inputs.arrays import (
    MATRICES,
    MODEL_OUTPUTS,
    SIDE_FEATURES,
    SIDE_PATHS,
    ground_truth_in,
    oriented,
    require,
)
from reidbench.scoring.inputs.file_sets import Input, inputs_of
from reidbench.scoring.inputs.files import read_feature_files
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.self_matches import copies_in_features, copies_in_matrix
from reidbench.scoring.matches import GroundTruth, Matches
from reidbench.scoring.pooling import track_distances
from reidbench.scoring.ranking import ground_truth_of_fold, rank_fold, rank_trials, trials_of, whole_trial
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.validation import as_array, as_column

if TYPE_CHECKING:  # these are slow to import, and a rule needs none of them
    from reidbench.protocol.folds import Fold
    from reidbench.protocol.schema import Protocol
    from reidbench.protocol.tracks import Clips
    from reidbench.scoring.inputs.pool import Pool, PoolSource

_POOLED_ELSEWHERE = (
    "The features have one row for each track, so its frames were sampled and pooled elsewhere."
)


@dataclass(eq=False)
class Ranked:
    """One input's ranks, and what a record needs to know of it."""

    input: Input
    file_name: str
    notes: list[str]  # how the input was read; these are for the user alone
    is_matrix: bool
    digest: str = ""  # of its features or distances
    caveats: list[str] = field(default_factory=list)  # these go into the record too
    trials: list[TrialRanks] = field(default_factory=list)
    truth: GroundTruth | None = None  # only under a rule
    drawn: Sequence[Fold] = ()  # only under a protocol
    is_whole: bool = True  # False if a published test set lacks images
    distances: Distances | None = None  # of its first fold
    vectors: Any = None  # the features of their rows and of their columns


def rank_inputs(options: ScoreOptions, source: PoolSource | None) -> dict[int, list[Ranked]]:
    """Return each seed's ranks. Inputs are read one at a time, so that few features are in memory."""
    inputs = inputs_of(options, source.fold_numbers(options.fold) if source else None)
    may_repeat = options.unseen and len({one.seed for one in inputs}) == 1
    has_pictures = options.figures or (options.name and source and source.dataset)
    by_seed: dict[int, list[Ranked]] = {}
    titles: dict[str, str] = {}  # by digest
    for one in inputs:
        stored = read_feature_files(one.files, options)
        given = stored.arrays | dict(options.arrays)
        arrays, turned = oriented(given)
        ranked = Ranked(one, stored.name or "arrays", [*stored.notes, *turned], bool(given.keys() & MATRICES))
        title = f"{ranked.file_name} (seed {one.seed}, fold {one.folds[0]})"
        if len(inputs) > 1:
            notice(f"Scoring {title}.")
        if source:
            _rank_pool(ranked, arrays, source, options)
        else:
            _rank_split(ranked, arrays, stored.junk, options)
        if options.name or len(inputs) > 1:
            ranked.digest = _digest(given)
        if titles.setdefault(ranked.digest, title) != title and not may_repeat:
            raise UserError(
                f"{titles[ranked.digest]} and {title} hold the same features. Each fold and each seed needs "
                "those of its own model."
            )
        if one.seed in by_seed or not has_pictures:  # pictures show only a seed's first fold
            ranked.distances = ranked.vectors = None
        by_seed.setdefault(one.seed, []).append(ranked)
    return by_seed


def _digest(arrays: Mapping[str, Any]) -> str:
    """Digest the features or distances themselves, since saving them again can change a file's bytes."""
    hasher = xxhash.xxh3_128()
    for name in sorted(arrays.keys() & MODEL_OUTPUTS):
        array = np.atleast_2d(as_array(arrays[name], name))
        for start in range(0, len(array), 256):  # in parts, since the array may be memory-mapped
            hasher.update(array[start : start + 256].tobytes())
    return hasher.hexdigest()


def _matrix_name(arrays: Mapping[str, Any], features: Sequence[str], options: ScoreOptions) -> str | None:
    """Check that the input has either these features or one matrix. Return the matrix's name, if any."""
    matrices = [name for name in MATRICES if name in arrays]
    rivals = ["a function"] if options.function else ["features"] if arrays.keys() & features else []
    if len(given := rivals + matrices) > 1:
        raise UserError(f"Both {given[0]} and {given[1]} were given, and they may disagree. Keep one.")
    if matrices and options.reranking:
        raise UserError("Re-ranking needs features, and not a matrix. Give features, or drop --rerank.")
    if matrices:
        return matrices[0]
    require(arrays, *features, why="Add that, or `distances`.")
    if options.matrix and not options.function:
        raise UserError("--matrix describes a queries × gallery matrix. With features, leave it out.")
    for name in features:
        options.refuse("axes", checks.parts_on_last_axis(name, arrays[name].shape))
    return None


def _check_sign(ranks: TrialRanks, matrix_name: str | None, options: ScoreOptions) -> None:
    """Refuse distances that seem to be similarities, or the reverse, from a matrix or a function."""
    name = "distances" if options.function else matrix_name
    if name and not options.matrix and checks.is_far_below_chance(ranks):
        (other,) = set(MATRICES) - {name}
        raise UserError(
            f"True matches rank far below chance, so these {name} are probably {other}. "
            f"Say which they are, with --matrix {other} or --matrix {name}."
        )


def _rank_split(ranked: Ranked, arrays: Mapping[str, Any], junk: str | None, options: ScoreOptions) -> None:
    """Rank every query against the whole gallery, as the one trial of a fold."""
    rule, fold = RULES[str(options.rule)], ranked.input.folds[0]
    rule = replace(rule, junk=junk or rule.junk)
    if "features" in arrays and not arrays.keys() & {*SIDE_FEATURES, *MATRICES}:
        raise UserError("This is a pool of features: score it with --protocol, and not --rule.")
    name = _matrix_name(arrays, SIDE_FEATURES, options)
    are_similarities = (options.matrix or name) == "similarities"
    sides = () if name else (arrays["query_features"], arrays["gallery_features"])
    distances = MatrixDistances(arrays[name], are_similarities) if name else options.distances(*sides)
    truth = replace(ground_truth_in(arrays, rule, distances.shape), open_set=options.open_set)
    if problem := checks.unknown_cameras(truth):
        raise UserError(problem)
    options.refuse("labels", checks.suspect_labels(truth))
    options.refuse("size", checks.undrawn_gallery(truth))

    trial = whole_trial(distances.shape)
    (ranks,), found = rank_trials([trial], truth, distances, fold), Matches(trial, truth)
    if options.open_set and not found.is_absent.any():
        aside = f" Queries with the id {rule.junk} are junk, and do not count." if rule.junk else ""
        raise UserError(
            f"--open-set needs queries whose identity is not in the gallery, and there are none.{aside} Add "
            "such queries with ids of their own, or save a pool of features and use --protocol open-set."
        )
    _check_sign(ranks, name, options)
    if options.self_matches != "keep":
        if name:
            copies = copies_in_matrix(arrays[name], are_similarities, truth.identities, found)
        else:
            copies = copies_in_features(sides, options.metric == "cosine", found)
        counted = f"{len(np.unique(copies.queries)):,} of {distances.shape[0]:,} queries"
        if options.self_matches == "hide":
            if name and not len(copies.queries) and not rule.excludes_same_camera:
                raise UserError(
                    "The matrix does not show which gallery images are the queries themselves, so none can "
                    "be hidden. Give features, or drop --self-matches hide if no query is in the gallery."
                )
            if len(copies.queries) == len(found.matches):
                raise UserError("The queries' only matches are themselves. Give a gallery of other images.")
            truth = replace(truth, pairs=copies.as_twins(distances.shape))
            (ranks,), found = rank_trials([trial], truth, distances, fold), Matches(trial, truth)
            ranked.caveats.append(
                f"{counted} are also in the gallery, and their own copies are hidden from them."
            )
        elif copies.are_self_matches:
            raise UserError(
                f"{counted} seem to be in the gallery too, where each would find itself. For example, query "
                f"{copies.queries[0]} is gallery image {copies.columns[0]}, counting from 0. "
                "Add --self-matches hide, or --self-matches keep if they are different images."
            )
    ranked.trials, ranked.truth, ranked.distances, ranked.vectors = [ranks], truth, distances, sides or None
    ranked.caveats += checks.notes_on_skipped([found], truth)


def _rank_pool(ranked: Ranked, arrays: Mapping[str, Any], source: PoolSource, options: ScoreOptions) -> None:
    """Rank the trials of the input's folds, all from one pool."""
    protocol, notes = source.protocol, ranked.notes
    outputs = _PoolOutputs(arrays, protocol, options)
    pool = source.open(outputs.labels, outputs.images)
    options.refuse("size", pool.size_problem and f"{pool.size_problem} Give features for every test image.")
    folds = [fold for fold in source.folds_of(pool) if fold.number in ranked.input.folds]
    refuse_shared_model([outputs] * len(folds), protocol.name, options.unseen)
    ranked.drawn, ranked.is_whole = folds, pool.size_problem is None
    ranked.caveats += [*pool.dataset.notes, *filter(None, [pool.size_problem])]
    notes += pool.notes
    is_test, is_used = np.zeros((2, len(pool.entry_rows)), bool)
    for fold in folds:
        truth, splits = ground_truth_of_fold(fold), pool.dataset.splits_by_fold[fold.number - 1]
        tested = [image for image, split in enumerate(splits) if split == "test"]
        options.refuse("labels", checks.suspect_labels(truth))
        options.refuse("size", pool.wrong_identity_count(tested, protocol))
        clips = pool.clips(fold)
        distances = outputs.distances(clips, pool, protocol)
        trials = rank_fold(fold, distances, truth)
        _check_sign(trials[0], outputs.matrix_name, options)
        ranked.trials += trials
        if fold is folds[0]:
            ranked.distances, ranked.vectors = distances, outputs.vectors(clips, pool)
        is_test[tested] = is_used[clips[0].frames] = is_used[clips[1].frames] = True
        ranked.caveats += fold.notes
        if clips != (fold.probe_clips, fold.gallery_clips):
            ranked.caveats.append(_POOLED_ELSEWHERE)
        if any(trial.skipped for trial in trials) or truth.identities.code(truth.rule.junk) >= 0:
            left_out = checks.notes_on_skipped([Matches(trial, truth) for trial in trials_of(fold)], truth)
            notes += [f"Fold {fold.number}: {note}" if protocol.folds > 1 else note for note in left_out]
    if len(folds) > 1:
        notes.append(f"One pool served all {len(folds)} folds, since you said its model never saw the data.")
    reasons = {"they are not in the test split": ~is_test, "the protocol draws them in no trial": is_test}
    for reason, applies in reasons.items():
        if count := np.count_nonzero(applies & ~is_used & (pool.entry_rows >= 0)):
            notes.append(f"{count:,} images of the pool are not used, because {reason}.")


class _PoolOutputs:
    """A pool's features, or the distances between its images. They may come as a query and a gallery side."""

    def __init__(self, arrays: Mapping[str, Any], protocol: Protocol, options: ScoreOptions) -> None:
        has_sides = "features" not in arrays and any(name in arrays for name in SIDE_PATHS)
        if not (has_sides or arrays.keys() & {"paths", "ids", "features"}):
            raise UserError(
                "A protocol draws from a pool of all test images, so it needs `paths`, or query_paths and "
                f"gallery_paths. For a ready split, use --rule {protocol.rule}."
            )
        names = SIDE_FEATURES if has_sides else ("features",)
        self._options, self.matrix_name = options, _matrix_name(arrays, names, options)
        self._matrix = arrays[self.matrix_name] if self.matrix_name else None
        if self._matrix is None:
            sides = [Vectors(arrays[name], options.metric, name).by_image for name in names]
            if sides[0].shape[1:] != sides[-1].shape[1:]:
                raise UserError(
                    "query_features and gallery_features differ in shape. Take both from one model."
                )
            self._rows, sizes = np.concatenate(sides) if has_sides else sides[0], list(map(len, sides))
        elif self._matrix.ndim == 2 and (has_sides or len(self._matrix) == self._matrix.shape[1]):
            sizes = list(self._matrix.shape[: len(names)])
        else:
            raise UserError(
                f"{self.matrix_name} has shape {self._matrix.shape}. For a pool it must be images × images. "
                "If it is queries × gallery, give query_paths and gallery_paths."
            )
        self.labels, self.images, self._queries = arrays, sum(sizes), sizes[0] if has_sides else 0
        if has_sides:
            require(arrays, *SIDE_PATHS, why="A protocol identifies images by their paths.")
            paths = [as_column(arrays[name], name, sizes[side]) for side, name in enumerate(SIDE_PATHS)]
            self.labels = {"paths": np.concatenate(paths, dtype=object)}

    def vectors(self, clips: tuple[Clips, Clips], pool: Pool) -> tuple[list[np.ndarray], ...] | None:
        """All the vectors behind each row of a fold's distances, and behind each column, for figures."""
        if self._matrix is not None or not self._options.figures:
            return None
        return tuple(
            [self._rows[pool.rows(np.array(clip))].reshape(-1, self._rows.shape[-1]) for clip in side.each]
            for side in clips
        )

    def distances(self, clips: tuple[Clips, Clips], pool: Pool, protocol: Protocol) -> Distances:
        pooled = partial(track_distances, *clips, protocol.frame_pooling)
        if self._matrix is None:
            return pooled(lambda images: self._rows[pool.rows(images)], self._options.distances)
        has_frames = any(len(side.frames) >= len(side.starts) for side in clips)
        if has_frames and protocol.frame_pooling == "vectors":
            raise UserError(
                f"'{protocol.name}' averages the vectors of a track's frames, which a matrix does not hold. "
                "Give features, or a matrix with one row and one column for each track."
            )
        return pooled(pool.rows, self._submatrix)

    def _submatrix(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        assert self._matrix is not None
        if rows.max() >= len(self._matrix) or columns.min() < self._queries:
            raise UserError(
                f"The rows of {self.matrix_name} are not this protocol's queries, or its columns are not the "
                "gallery. Choose the protocol of the other direction, or swap the two sides."
            )
        are_similarities = (self._options.matrix or self.matrix_name) == "similarities"
        return MatrixDistances(self._matrix, are_similarities, (rows, columns - self._queries))
