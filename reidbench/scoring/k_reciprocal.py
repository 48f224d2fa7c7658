"""The k-reciprocal encoding of Zhong et al. (2017), which re-ranking and clustering share.

Each image becomes a sparse vector of weights on its neighbours. No N × N matrix is ever built.
"""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock

import numpy as np
from scipy.sparse import csr_array

from reidbench._util.threads import core_count, thread_map
from reidbench.scoring import kernels
from reidbench.scoring.distances import FeatureDistances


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

    def scan(rows: np.ndarray, columns: np.ndarray, tile: np.ndarray) -> None:
        if rows[0] == columns[0]:
            np.fill_diagonal(tile, 0)
        row_maxima, column_maxima = tile.max(axis=1), tile.max(axis=0)
        with lock:
            kernels.keep_nearest(tile, rows[0], columns[0], nearest, found, is_candidate, next_copy)
            farthest[rows] = np.maximum(farthest[rows], row_maxima)
            farthest[columns] = np.maximum(farthest[columns], column_maxima)

    distances.each_tile(scan, "Finding neighbours")
    return found, farthest


def expanded_sets(neighbours: np.ndarray, k1: int) -> csr_array:
    """Return each image's k-reciprocal set, expanded by the half-size sets of its members.

    A half-size set is added if more than two thirds of it are already inside.
    """
    # As in the authors' code, half of an odd k1 is rounded to the even neighbour.
    full, half = _reciprocal(neighbours[:, : k1 + 1]), _reciprocal(neighbours[:, : round(k1 / 2) + 1])
    inside = (full @ half).multiply(full).tocsr()  # `half` is symmetric
    inside.data = (3 * inside.data > 2 * np.diff(half.indptr)[inside.indices]).astype(np.float32)
    inside.eliminate_zeros()
    return (full + inside @ half).tocsr()


def set_weights(
    sets: csr_array,
    nearest: np.ndarray,
    points: np.ndarray,
    costs: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> csr_array:
    """Weigh each set's members by a softmax of their negated costs, then average over each image's `nearest`.

    `costs` is given the sets' owners, the members, and the squared distances between them.
    """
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
