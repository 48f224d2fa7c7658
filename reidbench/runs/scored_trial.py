"""One trial with its distances, and the samples of it that figures show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench.protocol.folds import Fold
from reidbench.protocol.trial import Trial, pool_rows, starts_of
from reidbench.scoring.distances import Distances
from reidbench.scoring.matches import GroundTruth, Matches
from reidbench.scoring.neighbours import nearest_in_block
from reidbench.scoring.ranking import ground_truth_of_fold, trials_of

_MOST_PAIRS = 10_000_000
_IDENTITIES = 10  # as many as a palette has distinct colours
_IMAGES = 20  # of each identity in each modality


class PairDistances(NamedTuple):
    same: np.ndarray
    different: np.ndarray
    cross_modality: bool  # False if the trial has no such pair, and so all pairs are given


class Points(NamedTuple):
    vectors: np.ndarray
    identities: np.ndarray
    modalities: np.ndarray


@dataclass(frozen=True, eq=False)
class ScoredTrial:
    """The trial's probes and gallery are row and column numbers of `distances`."""

    trial: Trial
    truth: GroundTruth
    distances: Distances
    vectors: tuple[Any, Any] | None = None  # the features of the rows and of the columns
    modalities: tuple[Any, ...] = ("query", "gallery")  # one name for a side, or one for each of its images
    metric: str = "cosine"

    @classmethod
    def first_of(
        cls, fold: Fold, distances: Distances, vectors: tuple[Any, Any] | None = None, metric: str = "cosine"
    ) -> "ScoredTrial":
        """A fold's first trial. Rows and columns are `fold.probe_images` and `fold.gallery_images`."""
        truth = ground_truth_of_fold(fold)
        return cls(trials_of(fold)[0], truth, distances, vectors, fold.modalities, metric)

    @cached_property
    def matches(self) -> Matches:
        return Matches(self.trial, self.truth)

    def nearest(self, queries: np.ndarray, count: int) -> list[np.ndarray]:
        """Return each query's nearest gallery images, without those that the protocol hides from it."""
        sets, columns, lists = self.trial.probe_sets, self.matches.columns, []
        step = max(1, _MOST_PAIRS // (len(columns) * max(map(len, sets))))
        for part in np.split(queries, range(step, len(queries), step)):
            probes = [sets[query] for query in part]
            block = self._block(np.concatenate(probes))
            if self.trial.has_sets:
                block = pool_rows(block, starts_of(np.array(list(map(len, probes)))), self.truth.pooling)
            is_allowed = _pair_masks(self.matches, part)[1]
            best = nearest_in_block(np.where(is_allowed, block, np.inf), count).indices
            lists += [columns[row[allowed[row]]] for row, allowed in zip(best, is_allowed, strict=True)]
        return lists

    def pair_distances(self, most: int = _MOST_PAIRS) -> PairDistances:
        """The distances of the pairs that the protocol allows. A very large trial gives every nth query's."""
        trial, found = self.trial, self.matches
        valid, sets = np.flatnonzero(found.match_counts), trial.probe_sets
        queries = valid[:: 1 + len(trial.probes) * len(found.columns) // most]
        rows = np.concatenate([sets[query] for query in queries])
        is_same, is_allowed = (
            np.repeat(mask, np.diff(trial.starts)[queries], axis=0) for mask in _pair_masks(found, queries)
        )
        row_modalities, column_modalities = self._modalities
        is_cross = is_allowed & (row_modalities[rows, None] != column_modalities[found.columns])
        cross_modality = bool((is_cross & is_same).any())
        is_shown = is_cross if cross_modality else is_allowed
        block = self._block(rows)
        return PairDistances(block[is_shown & is_same], block[is_shown & ~is_same], cross_modality)

    def points(self) -> Points | None:
        """The features of a few people who are on both sides, chosen by hash and never by their scores."""
        if self.vectors is None:
            return None
        labels, names = self.truth.identities, self.truth.identities.names
        people = set(np.intersect1d(labels.probes, labels.gallery)) - {labels.code(self.truth.rule.junk)}
        chosen = sorted(people, key=lambda person: hashed_number("figure", str(names[person])))[:_IDENTITIES]
        found: dict[tuple[str, str, bytes], np.ndarray] = {}  # an image on both sides is one point
        sides = zip((labels.probes, labels.gallery), self._modalities, self.vectors, strict=True)
        for identities, modalities, vectors in sides:
            for person in sorted(chosen):
                for modality in np.unique(modalities):
                    images = np.flatnonzero((identities == person) & (modalities == modality))
                    for image in images[:: 1 + (len(images) - 1) // _IMAGES or 1].tolist():
                        vector = self._vector(vectors[image])
                        found[str(names[person]), str(modality), vector.tobytes()] = vector
        of_person, of_modality, _ = zip(*found, strict=True)
        return Points(np.stack(list(found.values())), np.array(of_person), np.array(of_modality))

    @property
    def _modalities(self) -> list[np.ndarray]:
        sides = zip(self.modalities, self.distances.shape, strict=True)
        return [np.broadcast_to(np.asarray(names, str), size) for names, size in sides]

    @cached_property
    def _trial_distances(self) -> tuple[Distances, np.ndarray, np.ndarray]:
        """The distances to read, the probes that are their rows, and the places of the trial's gallery."""
        source, columns = self.distances, self.matches.columns
        if not (source.separable or source.transductive):
            return source, np.arange(source.shape[0]), columns
        probes = np.unique(self.trial.probes)  # as in ranking, re-ranking sees only this trial's images
        return source.within(probes, columns), probes, np.arange(len(columns))

    def _block(self, rows: np.ndarray) -> np.ndarray:
        """Return the distances from these probes to the trial's gallery."""
        source, probes, places = self._trial_distances
        size = source.rows_per_block()
        parts = np.split(np.searchsorted(probes, rows), range(size, len(rows), size))
        return np.concatenate([source.block(part)[:, places] for part in parts])

    def _vector(self, features: Any) -> np.ndarray:
        """One vector for an image, of unit length unless the metric is Euclidean."""
        if hasattr(features, "detach"):
            features = features.detach().float().cpu()
        vector = np.atleast_2d(np.asarray(features, np.float64)).mean(axis=0)
        return vector if self.metric == "euclidean" else vector / (np.linalg.norm(vector) or 1)


def _pair_masks(found: Matches, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these queries against the gallery: which pairs show one person, and which the rule keeps."""
    is_same = found.query_identities[queries, None] == found.gallery_identities
    is_allowed = np.ones_like(is_same)
    is_allowed[np.ix_(found.in_room[queries], found.room)] = False
    for row, query in enumerate(queries.tolist()):
        first, end = found.excluded_starts[query : query + 2]
        is_allowed[row, found.excluded[first:end]] = False
    return is_same, is_allowed
