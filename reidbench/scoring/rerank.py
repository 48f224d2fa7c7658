"""k-reciprocal re-ranking (Zhong et al. 2017), and its encoding, which clustering uses too.

The encoding turns each image into a sparse vector of weights on its neighbours. No N × N matrix is built.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from reidbench._util.threads import core_count, thread_map
from reidbench.errors import UserError
from reidbench.scoring import kernels
from reidbench.scoring.distances import Distances, FeatureDistances, Vectors
from reidbench.scoring.reranking import Reranking

# Takes the images that own the sets, the sets' members, and the squared distances between them.
Costs = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

MAX_IMAGES = 500_000  # time grows with the square of this
_TILE = 1536  # rows and columns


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
        self, probes: Any, gallery: Any, metric: str, device: Any = None, options: Reranking | None = None
    ) -> None:
        self._options = options or Reranking()
        self._probes = Vectors(probes, metric, "query_features")
        self._gallery = Vectors(gallery, metric, "gallery_features")
        self._probes.check_comparable(self._gallery.dimensions)
        self._metric, self._device = metric, device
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
        probes, gallery = self._probes.rows[rows], self._gallery.rows[columns]
        return RerankedDistances(probes, gallery, self._metric, self._device, self._options)

    def rows_per_block(self) -> int:
        return self._encoding.original.rows_per_block()

    def block(self, rows: np.ndarray) -> np.ndarray:
        original, row_scales, by_probe, by_neighbour, (repeats, originals) = self._encoding
        values, jaccard_share = original.block(rows), 1 - self._options.original_share
        kernels.blend_jaccard(values, rows, row_scales, jaccard_share, by_probe, by_neighbour)
        # Identical vectors enter neighbour lists in gallery order, which must not decide their ranks.
        values[:, repeats] = values[:, originals]
        return values

    @cached_property
    def _encoding(self) -> _Encoding:
        centre, probes = self._gallery.far_centre(), self.shape[0]
        points = np.concatenate([self._probes.moved(centre), self._gallery.moved(centre)])
        k1, k2 = self._options.k1, self._options.k2
        # Under dot, each image adds M² less its squared length to its squared Euclidean distances.
        squared = np.concatenate([self._probes.squares, self._gallery.squares])
        slack = np.where(self._gallery.is_dot, squared.max() - squared, 0).astype(np.float32)

        def between(rows: slice, columns: slice) -> FeatureDistances:
            distances = FeatureDistances(points[rows], points[columns], "euclidean", self._device)
            return distances.widened(slack[rows], slack[columns])

        candidates = probes if self._options.among_probes else len(points)
        everything, count = between(slice(None), slice(None)), min(max(k1 + 1, k2), candidates)
        neighbours, farthest = nearest_neighbours(everything, count, candidates)
        scales = np.where(farthest > 0, farthest**2, np.float32(1))

        def costs(owners: np.ndarray, members: np.ndarray, squares: np.ndarray) -> np.ndarray:
            return (squares + np.where(owners == members, 0, slack[owners] + slack[members])) / scales[owners]

        weights = encode(points, neighbours, k1, k2, costs)
        return _Encoding(
            between(slice(probes), slice(probes, None)),
            self._options.original_share / scales[:probes],
            as_sparse(weights[:probes]),
            as_sparse(weights[probes:].T),
            self._gallery.repeats(),
        )


def nearest_neighbours(distances: FeatureDistances, k: int, candidates: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's k nearest among the first `candidates` images, and its greatest distance.

    `distances` is between all images and themselves. An image is its own first neighbour.
    """
    count, lock = distances.shape[0], Lock()
    nearest, found = np.full((count, k), np.inf, np.float32), np.zeros((count, k), np.int64)
    nearest[:candidates, 0], found[:candidates, 0] = -1, np.arange(candidates)
    farthest = np.zeros(count, np.float32)

    # Rounding depends on the tile, so identical vectors enter a list together, behind the first of them.
    is_candidate, next_copy = np.arange(count) < candidates, np.full(count, -1)
    for repeat, original in zip(distances.repeats[::-1], distances.originals[::-1], strict=True):
        if is_candidate[repeat]:
            is_candidate[repeat], next_copy[repeat], next_copy[original] = False, next_copy[original], repeat

    def scan(bands: tuple[np.ndarray, np.ndarray]) -> int:
        rows, columns = bands
        tile = distances.within(rows, columns).block(np.arange(len(rows)))
        if rows[0] == columns[0]:
            np.fill_diagonal(tile, 0)
        row_maxima, column_maxima = tile.max(axis=1), tile.max(axis=0)
        with lock:
            kernels.keep_nearest(tile, rows[0], columns[0], nearest, found, is_candidate, next_copy)
            farthest[rows] = np.maximum(farthest[rows], row_maxima)
            farthest[columns] = np.maximum(farthest[columns], column_maxima)
        return 1

    # The matrix is symmetric, so the tiles on and above its diagonal hold every distance.
    tiles = list(combinations_with_replacement(np.split(np.arange(count), range(_TILE, count, _TILE)), 2))
    distances.spread(scan, tiles, len(tiles), "Finding neighbours")
    return found, farthest


def _expanded_sets(neighbours: np.ndarray, k1: int) -> csr_array:
    """Return each image's k-reciprocal set, expanded by the half-size sets of its members.

    A half-size set is added if more than two thirds of it are already inside.
    """
    # As in the authors' code, half of an odd k1 is rounded to the even neighbour.
    full, half = _reciprocal(neighbours[:, : k1 + 1]), _reciprocal(neighbours[:, : round(k1 / 2) + 1])
    inside = (full @ half).multiply(full).tocsr()  # `half` is symmetric
    inside.data = (3 * inside.data > 2 * np.diff(half.indptr)[inside.indices]).astype(np.float32)
    inside.eliminate_zeros()
    return (full + inside @ half).tocsr()


def encode(points: np.ndarray, neighbours: np.ndarray, k1: int, k2: int, costs: Costs) -> csr_array:
    """Weigh each image's set by a softmax of the negated costs, then average over its k2 nearest images."""
    sets, nearest = _expanded_sets(neighbours, k1), neighbours[:, :k2]
    owners = np.repeat(np.arange(len(points)), np.diff(sets.indptr))
    shares = np.array_split(np.stack([owners, sets.indices]), core_count(), axis=1)
    gaps = np.concatenate(thread_map(lambda pairs: kernels.squared_gaps(points, *pairs), shares))
    values = np.exp(-costs(owners, sets.indices, gaps))
    weights = csr_array((values / np.bincount(owners, values)[owners], sets.indices, sets.indptr), sets.shape)
    return (_graph(nearest) @ weights / nearest.shape[1]).astype(np.float32)


def as_sparse(matrix: csr_array) -> kernels.Sparse:
    """Return a sparse matrix in the form that the compiled loops take."""
    matrix = matrix.tocsr()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data


def _graph(neighbours: np.ndarray) -> csr_array:
    count, k = neighbours.shape
    starts = np.arange(count + 1) * k
    return csr_array((np.ones(count * k, np.float32), neighbours.flatten(), starts), shape=(count, count))


def _reciprocal(neighbours: np.ndarray) -> csr_array:
    graph = _graph(neighbours)
    return graph.multiply(graph.T).tocsr()
