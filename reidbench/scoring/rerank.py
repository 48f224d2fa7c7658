"""k-reciprocal re-ranking (Zhong et al. 2017), with sparse neighbour sets in place of N × N matrices."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reidbench.errors import UserError
from reidbench.scoring import kernels
from reidbench.scoring.distances import Distances, FeatureDistances
from reidbench.scoring.k_reciprocal import as_sparse, expanded_sets, nearest_neighbours, set_weights
from reidbench.scoring.reranking import Reranking
from reidbench.scoring.validation import cuda_device
from reidbench.scoring.vectors import Vectors

MAX_IMAGES = 500_000  # time grows with the square of this


class _Encoding(NamedTuple):
    original: FeatureDistances
    row_scales: np.ndarray  # λ over each probe's largest squared distance
    by_probe: kernels.Sparse  # each probe's weights on its neighbours
    by_neighbour: kernels.Sparse  # each neighbour's weights in the gallery images
    repeats: tuple[np.ndarray, np.ndarray]


class RerankedDistances(Distances):
    """Re-ranked distances between features with one vector for each image, computed on first use.

    The method needs squared distances. Under dot they are 2·(M² − p·g), where M is the greatest length: the
    inner product's order is kept, and unit vectors get the same result as under cosine.
    """

    transductive = separable = True

    def __init__(
        self,
        probe_features: Any,
        gallery_features: Any,
        metric: str,
        device: Any = None,
        options: Reranking | None = None,
    ) -> None:
        self._options = options or Reranking()
        self._probes = Vectors(probe_features, metric, "query_features")
        self._gallery = Vectors(gallery_features, metric, "gallery_features")
        self._probes.check_comparable(self._gallery.dimensions)
        self._metric, self._device = metric, device or cuda_device(probe_features, gallery_features)
        self.shape, self.concurrent = (self._probes.images, self._gallery.images), self._device is None
        if max(self._probes.per_image, self._gallery.per_image) > 1:
            raise UserError(
                "Re-ranking needs one vector for each image, and these have several. Drop --rerank."
            )
        if sum(self.shape) > MAX_IMAGES:
            raise UserError(
                f"Re-ranking takes at most {MAX_IMAGES:,} images, not {sum(self.shape):,}. Drop --rerank."
            )

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        if (len(rows), len(columns)) == self.shape:
            return self
        return RerankedDistances(
            self._probes.rows[rows], self._gallery.rows[columns], self._metric, self._device, self._options
        )

    def rows_per_block(self) -> int:
        return self._encoding.original.rows_per_block()

    def block(self, rows: np.ndarray) -> np.ndarray:
        original, row_scales, by_probe, by_neighbour, (repeats, originals) = self._encoding
        values = original.block(rows)
        kernels.blend_jaccard(
            values, rows, row_scales, 1 - self._options.original_share, by_probe, by_neighbour
        )
        # Identical vectors enter neighbour lists in gallery order, which must not decide their ranks.
        values[:, repeats] = values[:, originals]
        return values

    @cached_property
    def _encoding(self) -> _Encoding:
        centre, probes = self._gallery.far_centre(), self.shape[0]
        points = np.concatenate([self._probes.moved(centre), self._gallery.moved(centre)])
        slack, k1, k2 = self._slack(), self._options.k1, self._options.k2

        def between(rows: slice, columns: slice) -> FeatureDistances:
            distances = FeatureDistances(points[rows], points[columns], "euclidean", self._device)
            return distances.widened(slack[rows], slack[columns])

        candidates = probes if self._options.among_probes else len(points)
        everything, count = between(slice(None), slice(None)), min(max(k1 + 1, k2), candidates)
        neighbours, farthest = nearest_neighbours(everything, count, candidates)
        scales = np.where(farthest > 0, farthest**2, np.float32(1))

        def costs(owners: np.ndarray, members: np.ndarray, squares: np.ndarray) -> np.ndarray:
            return (squares + np.where(owners == members, 0, slack[owners] + slack[members])) / scales[owners]

        weights = set_weights(expanded_sets(neighbours, k1), neighbours[:, :k2], points, costs)
        return _Encoding(
            between(slice(probes), slice(probes, None)),
            self._options.original_share / scales[:probes],
            as_sparse(weights[:probes]),
            as_sparse(weights[probes:].T),
            self._gallery.repeats(),
        )

    def _slack(self) -> np.ndarray:
        """What each image adds to its squared Euclidean distances: M² less its squared length, under dot."""
        squares = np.concatenate([self._probes.squares, self._gallery.squares])
        return (squares.max() - squares if self._gallery.is_dot else np.zeros_like(squares)).astype(
            np.float32
        )
