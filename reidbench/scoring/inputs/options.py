"""The options of `score` that say how its arrays become distances, and which checks the user overrode."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reidbench._util.failures import PLUGIN_ERRORS
from reidbench.errors import UserError
from reidbench.scoring.distances import Distances, FeatureDistances, MatrixDistances
from reidbench.scoring.rerank_options import Reranking
from reidbench.scoring.validation import as_numbers, is_tensor
from reidbench.scoring.vectors import Vectors

_ROUNDING = 1e-3  # of a row's range of distances


@dataclass(frozen=True)
class ScoreOptions:
    metric: str = "cosine"
    reranking: Reranking | None = None
    function: DistanceFunction | None = None  # in place of the metric
    matrix: str | None = None
    self_matches: str | None = None
    as_given: frozenset[str] = frozenset()
    device: Any = None
    figures: bool = False
    open_set: bool = False  # only under a rule, since a protocol has its own setting
    keeps_distances: bool = False  # for figures, and for a record's examples of ranked matches

    @property
    def is_reranked(self) -> bool:
        """Whether distances depend on other images. For a function, this is known once it has run."""
        return bool(self.reranking or (self.function and self.function.reads_other_images))

    def distances(self, probes: np.ndarray, gallery: np.ndarray) -> Distances:
        if self.function:
            sides = Vectors(probes, "dot", "query_features"), Vectors(gallery, "dot", "gallery_features")
            return _FunctionDistances(self.function, *(side.by_image for side in sides))
        if not self.reranking:
            return FeatureDistances(probes, gallery, self.metric, self.device)
        from reidbench.scoring.rerank import RerankedDistances

        return RerankedDistances(probes, gallery, self.metric, self.device, self.reranking)

    @property
    def overrides(self) -> list[str]:
        """The checks that the user turned off, for the record."""
        kept = ["self_matches keep"] if self.self_matches == "keep" else []
        return [*(f"as_given {aspect}" for aspect in sorted(self.as_given)), *kept]

    def refuse(self, aspect: str, problem: str | None) -> None:
        """Raise a check's problem, unless the user has asked to take this aspect as given."""
        if problem and aspect not in self.as_given:
            raise UserError(f"{problem} If the input is right as it is, add --as-given {aspect}.")


class DistanceFunction:
    """A user's function from a trial's features to their distances, such as a re-ranker.

    `like` is the features as the user gave them. If they are a tensor, so are the function's arguments.
    """

    def __init__(self, function: Callable[[Any, Any], Any], like: Any, gives_similarities: bool) -> None:
        self._function, self._gives_similarities = function, gives_similarities
        self._tensor = like.new_empty(0) if is_tensor(like) else None
        self.reads_other_images: bool | None = None  # known after the first call

    def __call__(self, probes: np.ndarray, gallery: np.ndarray) -> MatrixDistances:
        distances = self._checked(probes, gallery)
        if self.reads_other_images is None:
            self.reads_other_images = self._order_changes(probes, gallery, distances)
        return distances

    def _checked(self, probes: np.ndarray, gallery: np.ndarray) -> MatrixDistances:
        sides = (probes, gallery)
        # Copies, since functions often normalise their arguments in place.
        given = (side.copy() if self._tensor is None else self._tensor.new_tensor(side) for side in sides)
        matrix = as_numbers(self._function(*given), "What the function `distances` returned")
        if matrix.shape != (expected := (len(probes), len(gallery))):
            raise UserError(
                f"The function `distances` returned shape {matrix.shape}, not queries × gallery: {expected}."
            )
        return MatrixDistances(matrix, self._gives_similarities)

    def _order_changes(self, probes: np.ndarray, gallery: np.ndarray, distances: MatrixDistances) -> bool:
        """Whether half of the images rank differently without the other half, as they do when re-ranked."""
        whole = distances.block(np.arange(0, len(probes), 2))[:, ::2]
        try:
            alone = self._checked(probes[::2], gallery[::2]).matrix()
        except PLUGIN_ERRORS:  # it needs more neighbours than are left
            return True
        steps = np.diff(np.take_along_axis(alone, np.argsort(whole), axis=1))
        return bool((steps < -_ROUNDING * np.ptp(alone, axis=1, keepdims=True)).any())


class _FunctionDistances(Distances):
    """The function is called for each trial, with that trial's images alone."""

    transductive = separable = True
    concurrent = False

    def __init__(self, function: DistanceFunction, probes: np.ndarray, gallery: np.ndarray) -> None:
        self._function, self._probes, self._gallery = function, probes, gallery
        self.shape = (len(probes), len(gallery))

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        return self._function(self._probes[rows], self._gallery[columns])

    def block(self, rows: np.ndarray) -> np.ndarray:
        return self._whole.block(rows)

    @cached_property
    def _whole(self) -> Distances:
        return self._function(self._probes, self._gallery)
