"""Probes × gallery distances, computed a block of rows at a time so that memory stays bounded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from functools import cache
from typing import Any, Literal

import numpy as np
import xxhash
from threadpoolctl import ThreadpoolController

from reidbench._util.progress import progress
from reidbench._util.threads import core_count, thread_map
from reidbench.errors import UserError, check_choice
from reidbench.scoring import kernels
from reidbench.scoring.validation import as_floats, as_numbers, cuda_device, without_trailing_ones

Metric = Literal["cosine", "euclidean", "dot"]

_VALUES_IN_FLIGHT = 80 << 20  # over all threads: 320 MB in float32
_QUICK_VALUES = 200_000_000  # a smaller matrix is done before a progress bar could be read
_VALUES_FOR_ONE_THREAD = 1 << 20
_SHORTEST, _LONGEST = 1e-15, 1e15  # with vectors beyond these lengths, float32 products underflow or overflow


class Distances(ABC):
    shape: tuple[int, int]
    concurrent = True  # whether `block` may be called from several threads
    transductive = False  # whether a distance depends on the other images
    separable = False  # whether `within` is offered; transductive distances must offer it

    @abstractmethod
    def block(self, rows: np.ndarray) -> np.ndarray:
        """The finite distances of some probes to the whole gallery: C-ordered, float32 or float64."""

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        """Return the distances of these probes and gallery images, computed without any other image."""
        raise NotImplementedError

    def rows_per_block(self) -> int:
        return _even_blocks(self.shape[0], max(1, (1 << 20) // self.shape[1]))

    def spread(self, work: Callable[[Any], int], parts: Sequence[Any], total: int, label: str) -> None:
        """Call `work` on each part, on all cores if allowed. It returns how much of `total` it has done."""
        with ExitStack() as stack:
            is_slow = not self.concurrent or self.shape[0] * self.shape[1] > _QUICK_VALUES
            advance = stack.enter_context(progress(label, total)) if is_slow else lambda done: None
            if self.concurrent and len(parts) > 1:
                # One part for each core is faster than threaded BLAS, as the work after it is parallel too.
                stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            thread_map(lambda part: advance(work(part)), parts, threads=self.concurrent)

    def matrix(self) -> np.ndarray:
        return np.concatenate([self.block(rows) for rows in self.row_blocks()])

    def row_blocks(self) -> list[np.ndarray]:
        size = self.rows_per_block()
        return np.split(np.arange(self.shape[0]), range(size, self.shape[0], size))


class MatrixDistances(Distances):
    """Distances that the user already has. The matrix is never copied whole.

    `part` chooses some of its rows and columns. Its other values are never read, and may be anything.
    """

    def __init__(
        self, matrix: Any, are_similarities: bool = False, part: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        self._matrix, self._are_similarities = as_numbers(matrix, "distances"), are_similarities
        shape, self._part = self._matrix.shape, part
        if len(shape) != 2 or 0 in shape:
            raise UserError(f"distances has shape {shape}. It must be queries × gallery, not empty.")
        self.shape = (len(part[0]), len(part[1])) if part else (shape[0], shape[1])

    def block(self, rows: np.ndarray) -> np.ndarray:
        rows, columns = (self._part[0][rows], self._part[1]) if self._part else (rows, None)
        values = _take(self._matrix, rows) if columns is None else self._matrix[np.ix_(rows, columns)]
        block = _finite(values, rows, "distances", columns)
        return -block if self._are_similarities else block


class BlockDistances(Distances):
    """Distances from `function(rows)`, which is called from one thread, on blocks of bounded size."""

    concurrent = False

    def __init__(self, function: Callable[[np.ndarray], Any], shape: tuple[int, int]) -> None:
        self._function, self.shape = function, shape

    def rows_per_block(self) -> int:
        return max(1, min(256, (4 << 20) // self.shape[1]))

    def block(self, rows: np.ndarray) -> np.ndarray:
        size = self.rows_per_block()
        return np.concatenate([self._checked(part) for part in np.split(rows, range(size, len(rows), size))])

    def _checked(self, rows: np.ndarray) -> np.ndarray:
        name, expected = "the method's distances", (len(rows), self.shape[1])
        block = as_numbers(self._function(rows), name)
        if block.shape != expected:
            raise UserError(
                f"The method gave distances of shape {block.shape}, not probes × gallery: {expected}."
            )
        return _finite(block, rows, name)


class Vectors:
    """The checked features of N images with V vectors each, as N·V rows."""

    def __init__(self, features: Any, metric: str, name: str) -> None:
        check_choice("metric", metric, Metric)
        array = without_trailing_ones(as_floats(features, name))
        if array.ndim not in (2, 3) or 0 in array.shape:
            raise UserError(f"{name} has shape {array.shape}. It must be images × dimensions, and not empty.")
        self.name, self.is_cosine, self.is_dot = name, metric == "cosine", metric == "dot"
        self.images, self.dimensions = len(array), array.shape[-1]
        self.rows = np.ascontiguousarray(array).reshape(-1, self.dimensions)
        self.per_image = len(self.rows) // self.images
        parts = np.array_split(self.rows, core_count() if self.rows.size > _VALUES_FOR_ONE_THREAD else 1)
        self.squares = np.concatenate(thread_map(kernels.squared_lengths, parts))
        self._check_lengths()

    def _check_lengths(self) -> None:
        usable = self.squares <= _LONGEST**2
        if self.is_cosine:
            usable &= self.squares >= _SHORTEST**2
        elif self.squares.max() < _SHORTEST**2:
            usable &= ~self.rows.any(axis=1)
        if usable.all():
            return
        row = int(np.argmin(usable))
        if not np.isfinite(self.rows[row]).all():
            problem = "holds NaN or an infinite value. Fix the model or the export that made it"
        elif not self.rows[row].any():
            problem = "is a zero vector, which has no cosine distance. Fix it, or use the euclidean metric"
        else:
            problem = f"has a length outside {_SHORTEST:g} to {_LONGEST:g}. Rescale the features"
        raise UserError(f"Row {row // self.per_image} of {self.name} (counting from 0) {problem}.")

    def check_comparable(self, dimensions: int) -> None:
        if self.dimensions != dimensions:
            raise UserError(
                f"{self.name} has {self.dimensions} dimensions and the gallery has {dimensions}. "
                "Both must come from one model, with one row for each image."
            )

    def _points(self, rows: slice) -> np.ndarray:
        """Some rows in float64, as unit vectors under cosine, so that it too is Euclidean."""
        points = self.rows[rows].astype(np.float64)
        if self.is_cosine:
            points /= np.sqrt(self.squares[rows, None])
        return points

    def far_centre(self) -> np.ndarray | None:
        """Return the vectors' median if it is so far from the origin that products lose precision."""
        sample = self._points(slice(None, None, max(1, len(self.rows) // 32)))
        # A median is one of the values, so whole-number features stay whole and their ties stay exact.
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.sort(np.square(sample - centre).sum(axis=1))[len(sample) // 2]
        return centre if np.square(centre).sum() > 8 * spread else None

    def moved(self, centre: np.ndarray | None) -> np.ndarray:
        """Return all rows in float32, as unit vectors under cosine, with `centre` subtracted."""
        result = np.empty(self.rows.shape, np.float32)
        step = max(1, _VALUES_FOR_ONE_THREAD // 8 // self.dimensions)

        def move(start: int) -> None:
            points = self._points(slice(start, start + step))
            result[start : start + step] = points if centre is None else points - centre

        thread_map(move, range(0, len(result), step))
        return result

    @property
    def by_image(self) -> np.ndarray:
        """The features as N × D, or as N × V × D if there are several for each image."""
        return self.rows if self.per_image == 1 else self.rows.reshape(self.images, self.per_image, -1)

    def products_with(self, vector: np.ndarray) -> np.ndarray:
        """Return each row's inner product with `vector`, in float64."""
        return np.einsum("ij,j->i", self.rows, vector, dtype=np.float64)

    def repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that equal an earlier row, and for each the first such row."""
        _, groups, sizes = np.unique(self.squares, return_inverse=True, return_counts=True)
        suspects = np.flatnonzero(sizes[groups] > 1)  # equal rows have equal lengths
        # Adding zero turns −0.0 into 0.0.
        keys = [xxhash.xxh3_128_digest((self.rows[row] + 0.0).data) for row in suspects]
        repeats, originals = _repeats_among(np.array(keys, "S16"))
        return suspects[repeats], suspects[originals]


class FeatureDistances(Distances):
    """Cosine or Euclidean distances, or negated inner products, between (N, D) or (N, V, D) features.

    With V vectors for each image, the distance is that of the nearest pair of vectors. The matrix products
    run on the torch `device` if one is given, or on the device of CUDA tensors.
    """

    separable = True

    def __init__(self, probe_features: Any, gallery_features: Any, metric: str, device: Any = None) -> None:
        probes = Vectors(probe_features, metric, "query_features")
        gallery = Vectors(gallery_features, metric, "gallery_features")
        probes.check_comparable(gallery.dimensions)
        self.shape = (probes.images, gallery.images)
        self._per_image = (probes.per_image, gallery.per_image)
        self.repeats, self.originals = gallery.repeats()
        self._is_cosine, self._is_dot = gallery.is_cosine, gallery.is_dot

        centre = gallery.far_centre()
        self._is_centred = centre is not None
        self._probes, self._probe_terms = self._prepared(probes, centre)
        self._gallery, self._gallery_terms = self._prepared(gallery, centre)
        self._place_on(device or cuda_device(probe_features, gallery_features))

    def _place_on(self, device: Any) -> None:
        self._device, self._on_device = device, None
        if device:
            from reidbench.scoring.gpu import DeviceProducts

            self._on_device, self.concurrent = DeviceProducts(self._gallery, device), False

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        part, (probes, gallery) = copy(self), map(_vector_rows, (rows, columns), self._per_image)
        part.shape = (len(rows), len(columns))
        part._probes, part._probe_terms = _take(self._probes, probes), self._probe_terms[probes]
        part._gallery, part._gallery_terms = _take(self._gallery, gallery), self._gallery_terms[gallery]
        kinds = np.arange(len(self._gallery))
        kinds[self.repeats] = self.originals
        part.repeats, part.originals = _repeats_among(kinds[gallery])
        part._place_on(self._device)
        return part

    def widened(self, probe_slack: np.ndarray, gallery_slack: np.ndarray) -> FeatureDistances:
        """Return Euclidean distances with each vector's slack added to all its squared distances."""
        wider = copy(self)
        wider._probe_terms = self._probe_terms + probe_slack
        wider._gallery_terms = self._gallery_terms + gallery_slack
        return wider

    def _prepared(self, vectors: Vectors, centre: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows to multiply, and for each the term that turns its products into distances.

        That is its squared length, or under cosine its inverse length. Centred rows under dot use
        p·g = (p − c)·(g − c) + (p·c − c·c/2) + (g·c − c·c/2).
        """
        if centre is not None:
            rows = vectors.moved(centre)
            if vectors.is_dot:
                return rows, vectors.products_with(centre) - centre @ centre / 2
            return rows, kernels.squared_lengths(rows).astype(np.float32)
        terms = vectors.squares**-0.5 if vectors.is_cosine else vectors.squares
        return vectors.rows.astype(np.float32, copy=False), terms.astype(np.float32)

    def rows_per_block(self) -> int:
        # Each product repacks the whole gallery, so thin blocks waste time.
        vectors = max(32, min(1200, _VALUES_IN_FLIGHT // core_count() // len(self._gallery)))
        return _even_blocks(self.shape[0], max(1, vectors // self._per_image[0]))

    def block(self, rows: np.ndarray) -> np.ndarray:
        per_probe, per_item = self._per_image
        vectors = _vector_rows(rows, per_probe)
        probes, terms = _take(self._probes, vectors), self._probe_terms[vectors]
        values = self._on_device(probes) if self._on_device else probes @ self._gallery.T
        if self._is_dot:
            if self._is_centred:  # in float64, since the terms dwarf the products
                values = values + self._gallery_terms
                values += terms[:, None]
            np.negative(values, out=values)
        elif self._is_cosine and not self._is_centred:
            kernels.products_to_cosine(values, terms, self._gallery_terms)
        else:
            kernels.products_to_gaps(values, terms, self._gallery_terms, not self._is_cosine)
        # BLAS rounds by position, which would break the ties of identical vectors.
        values[:, self.repeats] = values[:, self.originals]
        if per_probe > 1:
            values = values.reshape(len(rows), per_probe, -1).min(axis=1)
        return values.reshape(len(rows), -1, per_item).min(axis=2) if per_item > 1 else values


def pairwise_distances(a: Any, b: Any, metric: str) -> np.ndarray:
    """The whole len(a) × len(b) matrix of `FeatureDistances`."""
    return FeatureDistances(a, b, metric).matrix()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _repeats_among(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the keys that equal an earlier key, and for each the first such place."""
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[kinds] != np.arange(len(keys)))
    return repeats, firsts[kinds[repeats]]


def _even_blocks(rows: int, most: int) -> int:
    """The block size, up to `most`, that gives every core the same work."""
    rounds = -(-rows // (most * core_count()))
    return min(most, max(32, -(-rows // (rounds * core_count()))))


def _vector_rows(images: np.ndarray, per_image: int) -> np.ndarray:
    return (images[:, None] * per_image + np.arange(per_image)).ravel()


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, without a copy when the rows are consecutive."""
    return array[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else array[rows]


def _finite(block: np.ndarray, rows: np.ndarray, name: str, columns: np.ndarray | None = None) -> np.ndarray:
    block = np.ascontiguousarray(as_floats(block, name))
    finite = np.isfinite(block)
    if not finite.all():
        row, column = np.unravel_index(np.argmin(finite), block.shape)
        raise UserError(
            f"Row {rows[row]} of {name} (counting from 0) holds {block[row, column]} in column "
            f"{column if columns is None else columns[column]}. "
            "NaN and infinite distances cannot be ranked: fix what made them."
        )
    return block
