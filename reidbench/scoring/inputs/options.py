"""The options of `score` that say how its arrays become distances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.scoring.distances import Distances, FeatureDistances
from reidbench.scoring.inputs.arrays import MATRICES
from reidbench.scoring.inputs.checks import compare_with_chance
from reidbench.scoring.inputs.distance_function import DistanceFunction, FunctionDistances
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.rerank_options import Reranking
from reidbench.scoring.vectors import Vectors


@dataclass(frozen=True)
class ScoreOptions:
    metric: str = "cosine"
    reranking: Reranking | None = None
    function: DistanceFunction | None = None  # in place of the metric
    matrix: str | None = None
    self_matches: str | None = None
    as_given: frozenset[str] = frozenset()
    device: Any = None
    keeps_inputs: bool = False  # for figures
    open_set: bool = False  # under a rule; a protocol says so itself

    @property
    def is_reranked(self) -> bool:
        """Whether distances depend on other images. Of a function, that is known only once it has run."""
        return bool(self.reranking or (self.function and self.function.reads_other_images))

    def distances(self, probes: np.ndarray, gallery: np.ndarray) -> Distances:
        if self.function:
            sides = Vectors(probes, "dot", "query_features"), Vectors(gallery, "dot", "gallery_features")
            return FunctionDistances(self.function, *(side.by_image for side in sides))
        if not self.reranking:
            return FeatureDistances(probes, gallery, self.metric, self.device)
        from reidbench.scoring.rerank import RerankedDistances

        return RerankedDistances(probes, gallery, self.metric, self.device, self.reranking)

    def are_similarities(self, name: str | None) -> bool:
        return (self.matrix or name) == "similarities"

    def matrix_in(self, arrays: Mapping[str, Any], features: Sequence[str]) -> str | None:
        """Return the name of the matrix to score, or None if it is the arrays named `features`."""
        given = [name for name in MATRICES if name in arrays]
        if not given:
            if missing := [name for name in features if name not in arrays]:
                raise UserError(f"The input has no {' and no '.join(missing)}. Add that, or `distances`.")
            if self.matrix and not self.function:
                raise UserError("--matrix describes a queries × gallery matrix. With features, leave it out.")
            return None
        if self.function or any(name in arrays for name in features):
            given.insert(0, "a function" if self.function else "features")
        if len(given) > 1:
            raise UserError(
                f"Both {given[0]} and {given[1]} were given, and they may disagree. Keep one of them."
            )
        if self.reranking:
            raise UserError(
                "Re-ranking compares gallery images with each other, which query × gallery distances cannot "
                "do. Give features, or drop --rerank."
            )
        return given[0]

    def check_sign(self, name: str | None, ranks: TrialRanks) -> None:
        """Refuse distances that seem to be similarities, or the reverse, from a matrix or a function."""
        name = "distances" if self.function else name
        if name and not self.matrix and compare_with_chance(ranks) < 0:
            (other,) = set(MATRICES) - {name}
            raise UserError(
                f"True matches rank far below chance, so these {name} are probably {other}. "
                f"Say which they are, with --matrix {other} or --matrix {name}."
            )
