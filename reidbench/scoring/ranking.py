"""Find where each true match ranks. One pass over the distances serves all trials that overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from operator import attrgetter
from typing import TYPE_CHECKING, get_args

import numpy as np

from reidbench.data.image import Modality
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES
from reidbench.protocol.trial import Trial, pool_rows, spans, starts_of
from reidbench.scoring.distances import Distances
from reidbench.scoring.kernels import count_ranks
from reidbench.scoring.matches import GroundTruth, Labels, Matches, check_match_counts, numbered
from reidbench.scoring.ranks import TrialRanks

if TYPE_CHECKING:
    from reidbench.data.dataset import Entry
    from reidbench.protocol.folds import Fold

SMALL_MATRIX = 10_000_000
_SORT_FROM = 2000  # matches; with fewer, counting the nearer items for each is quicker than one sort


def rank_fold(fold: Fold, distances: Distances, truth: GroundTruth | None = None) -> list[TrialRanks]:
    """Rank all trials of a fold. `distances` is `fold.probe_images` × `fold.gallery_images`.

    A caller that already has the fold's ground truth can pass it, to save time.
    """
    rows, columns = len(fold.probe_images), len(fold.gallery_images)
    if distances.shape != (rows, columns):
        raise ValueError(f"The fold needs {rows} × {columns} distances, not {distances.shape}.")
    trials, truth = trials_of(fold), truth or ground_truth_of_fold(fold)
    is_mixed = any((side != side[0]).any() for side in fold.modalities)
    parts = [_by_modality(trial, truth, *fold.modalities) if is_mixed else {} for trial in trials]
    every = [*trials, *(part for by_name in parts for part in by_name.values())]
    ranks = rank_trials(every, truth, distances, fold.number)
    of_parts = iter(ranks[len(trials) :])
    return [
        replace(whole, by_modality={name: next(of_parts) for name in by_name})
        for whole, by_name in zip(ranks, parts, strict=False)
    ]


def _by_modality(trial: Trial, truth: GroundTruth, rows: np.ndarray, columns: np.ndarray) -> dict[str, Trial]:
    """Cut a trial down to each pair of modalities. `rows` and `columns` hold those of the distances."""
    parts, sizes = {}, np.diff(trial.starts)
    for source, target in product(get_args(Modality), repeat=2):
        is_kept = rows[trial.probes[trial.starts[:-1]]] == source
        gallery = trial.gallery[columns[trial.gallery] == target]
        if is_kept.any() and len(gallery):
            probes = trial.probes[np.repeat(is_kept, sizes)]
            part = Trial(trial.number, probes, starts_of(sizes[is_kept]), gallery)
            with suppress(UserError):  # a pair without any true match has no result
                Matches(part, truth)
                parts[f"{source}-to-{target}"] = part
    return parts


def ground_truth_of_fold(fold: Fold) -> GroundTruth:
    """Return the ground truth of a fold's distances, with what tells the kinds of query apart."""
    entries, protocol = fold.dataset.entries, fold.protocol
    sides = [[entries[image] for image in side.tolist()] for side in (fold.probe_images, fold.gallery_images)]

    def labels(kind: str, label: Callable[[Entry], str]) -> Labels:
        probes, gallery = (np.array(list(map(label, side))) for side in sides)
        return numbered(probes, gallery, kind)

    passages, pairs = labels("track", fold.scenery.passage), None
    if protocol.exclude_twins:
        pairs = passages if protocol.has_tracks else labels("pair", attrgetter("pair"))
    return GroundTruth(
        RULES[protocol.rule],
        identities=labels("identity", attrgetter("identity")),
        cameras=labels("camera", attrgetter("camera")),
        pairs=pairs,
        pooling=protocol.probes.pooling,
        viewpoints=labels("camera", fold.scenery.viewpoint),
        passages=passages,
        leaves_gaps=protocol.leaves_gaps,
        ranks_tracks=protocol.gallery.unit == "track",
        open_set=protocol.absent is not None,
    )


def whole_trial(shape: tuple[int, int]) -> Trial:
    """Return the trial that ranks every row of a matrix against all its columns."""
    rows, columns = shape
    return Trial(1, np.arange(rows), np.arange(rows + 1), np.arange(columns))


def trials_of(fold: Fold) -> list[Trial]:
    """Return the fold's trials, with images renumbered as rows and columns of its distances."""
    return [_renumbered(trial, fold.probe_images, fold.gallery_images) for trial in fold.trials]


def rank_trials(
    trials: Sequence[Trial], truth: GroundTruth, distances: Distances, fold: int = 1
) -> list[TrialRanks]:
    """Rank each trial. Its probes and gallery are row and column numbers of `distances`."""
    if distances.transductive and any(trial.hidden is not None for trial in trials):
        raise UserError(
            "Re-ranking would see the frames that this protocol hides from each query. "
            "Drop --rerank, or the function given as `distances`."
        )
    check_match_counts(trials, truth)
    # One trial's re-ranking must not learn from the images that only other trials drew.
    if not (distances.transductive or (distances.separable and _cheaper_one_by_one(trials, distances.shape))):
        return _rank_together(trials, truth, distances, fold)
    ranks = []
    for trial in trials:
        rows, columns = np.unique(trial.probes), Matches(trial, truth).columns
        part_truth = truth.subset(rows, columns)
        part = _renumbered(replace(trial, gallery=columns), rows, columns)
        ranks += _rank_together([part], part_truth, distances.within(rows, columns), fold)
    return ranks


def _cheaper_one_by_one(trials: Sequence[Trial], shape: tuple[int, int]) -> bool:
    """Whether a large matrix holds more distances than the trials would compute one by one."""
    needed = sum(len(trial.probes) * len(trial.gallery) for trial in trials)
    return shape[0] * shape[1] > max(SMALL_MATRIX, needed)


def _renumbered(trial: Trial, rows: np.ndarray, columns: np.ndarray) -> Trial:
    return replace(trial, probes=rows.searchsorted(trial.probes), gallery=columns.searchsorted(trial.gallery))


def _rank_together(
    trials: Sequence[Trial], truth: GroundTruth, distances: Distances, fold: int
) -> list[TrialRanks]:
    if any(trial.has_sets for trial in trials):
        blocks = _blocks_of_whole_identities(truth.identities.probes, distances.rows_per_block())
    else:
        blocks = distances.row_blocks()
    block_of, place_of = np.empty((2, distances.shape[0]), np.int64)
    for number, rows in enumerate(blocks):
        block_of[rows], place_of[rows] = number, np.arange(len(rows))
    counters = [_RankCounter(trial, truth, block_of, place_of) for trial in trials]

    def count(number: int) -> int:
        block = distances.block(blocks[number])
        for counter in counters:
            counter.count(number, block)
        return len(block)

    distances.spread(count, range(len(blocks)), distances.shape[0], "Matching")
    return [counter.ranks(fold) for counter in counters]


def _blocks_of_whole_identities(identities: np.ndarray, size: int) -> list[np.ndarray]:
    """Split the rows into blocks that keep each identity, and so each probe set, together."""
    order = np.argsort(identities, kind="stable")
    first_of_identity = np.searchsorted(identities[order], identities[order])
    return np.split(order, np.flatnonzero(np.diff(first_of_identity // size)) + 1)


class _RankCounter:
    """One trial's ranks, filled in block by block. No two blocks write to the same query."""

    def __init__(self, trial: Trial, truth: GroundTruth, block_of: np.ndarray, place_of: np.ndarray) -> None:
        self._trial, self._truth, self._found = trial, truth, Matches(trial, truth)
        self._query_blocks = block_of[trial.probes[trial.starts[:-1]]]
        self._places = place_of[trial.probes]
        self._match_ranks = np.zeros((len(self._found.matches), 2), np.int32)
        self._identity_ranks = np.zeros((len(self._query_blocks), 2), np.int32)
        self._nearest = np.full(len(self._query_blocks), np.nan)  # filled only in an open set

    def count(self, number: int, block: np.ndarray) -> None:
        trial, found = self._trial, self._found
        queries = np.flatnonzero(self._query_blocks == number)
        if not len(queries):
            return
        if trial.has_sets:
            sizes = np.diff(trial.starts)[queries]
            members = self._places[spans(trial.starts[queries], sizes)]
            kept = block if len(found.columns) == block.shape[1] else block.take(found.columns, axis=1)
            block = pool_rows(kept[members], starts_of(sizes), self._truth.pooling)
            rows, columns = np.arange(len(queries)), np.arange(len(found.columns))
        else:
            rows, columns = self._places[queries], found.columns
        count_ranks(
            block,
            rows,
            columns,
            queries,
            found.gallery_identities,
            found.match_starts,
            found.matches,
            found.excluded_starts,
            found.excluded,
            found.in_room,
            found.room,
            self._match_ranks,
            self._identity_ranks,
            _SORT_FROM if found.match_counts[queries].max() >= _SORT_FROM else None,
        )
        if self._truth.open_set:
            self._keep_nearest(block, rows, columns, queries)

    def _keep_nearest(
        self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, queries: np.ndarray
    ) -> None:
        """Keep each mated query's least distance to a true match, and each absent one's to the gallery."""
        found = self._found
        counts = found.match_counts[queries]
        matches = columns[found.matches[spans(found.match_starts[queries], counts)]]
        self._nearest[queries[counts > 0]] = np.minimum.reduceat(
            block[np.repeat(rows, counts), matches], starts_of(counts[counts > 0])[:-1]
        )
        for in_room, seen in ((False, columns), (True, np.delete(columns, found.room))):
            chosen = found.is_absent[queries] & (found.in_room[queries] == in_room)
            if chosen.any():
                shown = True if self._trial.hidden is None else ~self._trial.hidden[queries[chosen]]
                distances = block[np.ix_(rows[chosen], seen)]
                self._nearest[queries[chosen]] = np.where(shown, distances, np.inf).min(axis=1)

    def ranks(self, fold: int) -> TrialRanks:
        found, camera_names = self._found, self._truth.cameras.names
        identities = self._truth.identities.names[found.query_identities]
        valid, absent = found.match_counts > 0, found.is_absent
        ranks, ties = self._match_ranks.T
        cameras = found.gallery_cameras[found.matches]
        # By query, rank and camera, so that the gallery's order leaves no trace in a record.
        query_offsets = np.repeat(np.arange(len(valid)) * (len(found.columns) + 1), found.match_counts)
        order = np.argsort((query_offsets + ranks) * len(camera_names) + cameras)
        return TrialRanks(
            fold=fold,
            trial=self._trial.number,
            level=self._truth.rule.level,
            skipped=int((~valid & ~absent).sum()) + len(self._trial.unprobed),
            identities=identities[valid],
            cameras=found.query_cameras()[valid],
            kept_images=found.kept_images[valid],
            kept_identities=found.kept_identities[valid],
            identity_ranks=self._identity_ranks[valid, 0],
            identity_ties=self._identity_ranks[valid, 1],
            match_counts=found.match_counts[valid],
            match_ranks=ranks[order],
            match_ties=ties[order],
            match_cameras=camera_names[cameras[order]],
            match_distances=self._nearest[valid & self._truth.open_set],
            absent_identities=identities[absent],
            absent_distances=self._nearest[absent],
            ranks_tracks=self._truth.ranks_tracks,
            kinds=found.query_kinds(),
        )
