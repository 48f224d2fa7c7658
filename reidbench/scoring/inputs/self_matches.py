"""Find queries that are themselves in the gallery, where each would be its own best match.

With features, such a query has the same vector as a gallery image. In a matrix, a small distance proves
nothing, since softmax or scaling by row gives one too. The evidence there is symmetry: if queries a and b
are the gallery images a' and b', then a is as far from b' as b is from a'.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from reidbench.scoring.kernels import squared_gaps
from reidbench.scoring.matches import Labels, Matches
from reidbench.scoring.validation import as_floats

# As shares of the usual distance. An image that is embedded twice, or in half precision, differs by rounding.
_EQUAL, _ROUNDING = 1e-5, 2e-3
_LOOP_ROUNDING = 0.05  # the worst case of six values that are each rounded
_SKETCH = 16  # random directions, which keep distances well enough to tell a copy from another image
_SAMPLE = 48  # queries
_FEW_VALUES = 16
_FEWEST_TRIPLES, _FEWEST_PEOPLE = 5000, 12  # with fewer, a good method can be free of circles by chance
_NEARLY_ALL = 0.98  # in half precision, a few values are rounded the other way


class Copies(NamedTuple):
    """Pairs of a query and a true match that may be the same image."""

    queries: np.ndarray
    columns: np.ndarray
    are_self_matches: bool = False  # and not the work of a perfect, constant or coarsely quantised method

    @classmethod
    def all_matches(cls, found: Matches) -> "Copies":
        queries = np.repeat(np.arange(len(found.match_counts)), found.match_counts)
        return cls(queries, found.columns[found.matches])

    def only(self, chosen: np.ndarray) -> "Copies":
        return Copies(self.queries[chosen], self.columns[chosen])

    def are_least(self, values: np.ndarray) -> np.ndarray:
        """For each pair, whether its value is the least among its query's pairs."""
        _, firsts, counts = np.unique(self.queries, return_index=True, return_counts=True)
        return values == np.repeat(np.minimum.reduceat(values, firsts), counts)

    def judged(self, found: Matches, is_coarse: bool, is_proven: bool = True) -> "Copies":
        """A self-match is one copy. A method that maps each person to a single point gives several."""
        copies = np.bincount(self.queries, minlength=len(found.match_counts))
        is_single, asked = copies == 1, np.count_nonzero(found.match_counts)
        if is_coarse:  # equal codes are common, so nearly every query must have just one among its matches
            is_enough = (is_single & (found.match_counts > 1)).sum() >= max(10, 0.9 * asked)
        else:
            is_enough = is_proven or is_single.sum() >= max(5, 0.05 * asked)
        return self._replace(are_self_matches=bool(is_enough and is_single.sum() > 4 * (copies > 1).sum()))

    def as_twins(self, shape: tuple[int, int]) -> Labels:
        """Return pair keys that each query shares with its own copies only."""
        rows, columns = shape
        probes, gallery = np.arange(rows), np.full(columns, rows)
        np.minimum.at(gallery, self.columns, self.queries)
        probes[self.queries] = gallery[self.columns]
        return Labels(np.arange(rows + 1).astype(str), probes, gallery)


def copies_in_features(sides: Sequence[np.ndarray], is_cosine: bool, found: Matches) -> Copies:
    pairs, (probes, gallery) = Copies.all_matches(found), sides
    if probes.shape[1:] != gallery.shape[1:]:
        return pairs.only(np.arange(0))
    random, width = np.random.default_rng(0), probes[0].size
    directions = random.standard_normal((width, _SKETCH), np.float32) / np.float32(np.sqrt(width * _SKETCH))
    sketches = []
    for side in sides:
        rows = as_floats(side, "features").reshape(len(side), -1)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] if is_cosine else 1
        sketches.append((rows @ directions / lengths).astype(np.float32))
    sketch = np.concatenate(sketches)
    usual = np.sqrt(np.median(squared_gaps(sketch, *random.integers(len(sketch), size=(2, 1000)))))
    gaps = np.sqrt(squared_gaps(sketch, pairs.queries, pairs.columns + len(probes)))
    # Two images do not share many real numbers by chance, so then a single copy is proof.
    is_proven = width >= 8 and bool((gaps <= _EQUAL * usual).any())
    return pairs.only(gaps <= _ROUNDING * usual).judged(found, _has_few_values(probes), is_proven)


def copies_in_matrix(
    matrix: np.ndarray, are_similarities: bool, identities: Labels, found: Matches
) -> Copies:
    pairs, sign = Copies.all_matches(found), -1.0 if are_similarities else 1.0
    square_of = partial(_Square, matrix, sign, identities)
    if np.array_equal(identities.probes, identities.gallery):
        diagonal = pairs.only(pairs.queries == pairs.columns)
        square = square_of(diagonal)
        if square.is_symmetric() or square.was_symmetric():
            return diagonal._replace(are_self_matches=True)

    # If most queries are in the gallery, each one's best match is probably itself.
    values, sample = sign * matrix[pairs.queries, pairs.columns], sign * _sampled(matrix)
    is_coarse = _has_few_values(matrix) or bool((sample == np.round(sample)).all())
    best = pairs.only(pairs.are_least(values))
    square = square_of(best)
    if not square.is_symmetric() and square.was_symmetric():
        return best.judged(found, is_coarse)
    if square.is_symmetric() or square.is_mostly_symmetric():
        return square.mirrored_among(pairs).judged(found, is_coarse)

    # If only some are, they are at 0 from themselves, or at −1 if the distances are negated cosines.
    usual, least = np.median(sample), min(sample.min(), values.min())
    floor = 0.0 if least >= -_ROUNDING * abs(usual) else -1.0
    at_floor = pairs.only(np.abs(values - floor) <= _ROUNDING * (usual - floor))
    square = square_of(at_floor)
    is_symmetric = square.is_mostly_symmetric() or square.was_symmetric()
    return at_floor.judged(found, is_coarse) if is_symmetric else at_floor


class _Square:
    """The distances from some queries to the gallery images that may be those same queries."""

    def __init__(self, matrix: np.ndarray, sign: float, identities: Labels, copies: Copies) -> None:
        self._matrix, self._copies = matrix, copies.only(_sampled(np.unique(copies.queries, True)[1]))
        values = sign * matrix[np.ix_(self._copies.queries, self._copies.columns)].astype(float)
        people = identities.probes[self._copies.queries]
        # A perfect or a constant method is symmetric too, so its two kinds of value are no evidence.
        is_evidence = people[:, None] != people
        if is_evidence.any():
            is_usual = values == np.median(values[is_evidence])
            is_evidence &= ~(is_usual & is_usual.T)
        self._values = np.where(is_evidence, values, np.nan)
        self._people, self._all_values = len(np.unique(people)), values
        self._gaps = np.abs(values - values.T)[is_evidence]
        self._tolerance = _ROUNDING * _spread(self._values)

    def is_symmetric(self) -> bool:
        return len(self._gaps) > 2 and bool(np.quantile(self._gaps, _NEARLY_ALL) <= self._tolerance)

    def is_mostly_symmetric(self) -> bool:
        return self._tolerance > 0 and bool(np.median(self._gaps) <= self._tolerance)

    def was_symmetric(self) -> bool:
        """Whether these are symmetric distances whose rows were then rescaled."""
        return self._has_no_circles() or self._is_symmetric_but_for_factors()

    def _has_no_circles(self) -> bool:
        """In a circle, a prefers b to c, b prefers c to a, and c prefers a to b.

        Symmetric distances allow none, however each row is rescaled or rounded, if it keeps its order.
        """
        is_decided = np.abs(self._values[:, :, None] - self._values[:, None]) > 0
        if self._people < _FEWEST_PEOPLE or _count_loops(is_decided) < 6 * _FEWEST_TRIPLES:  # in six orders
            return False
        if len(np.unique(self._copies.columns)) < len(self._copies.columns):  # two queries share a copy
            return False
        values, others = self._all_values, ~np.eye(len(self._all_values), dtype=bool)
        prefers = (values[:, :, None] < values[:, None]) & others[:, :, None] & others[:, None]
        # A poor method that gives all queries one order has no circles either, but no query finds itself.
        finds_itself = values.diagonal() == values.min(axis=1)
        return bool(finds_itself.mean() > 0.5 and not _count_loops(prefers))

    def _is_symmetric_but_for_factors(self) -> bool:
        """Scaling rows, as softmax does, keeps the product around a → b → c → a equal to the reverse one."""
        logs = np.log(np.abs(np.where(self._values == 0, np.nan, self._values)))
        steps = logs - logs.T
        loops = np.abs(steps[:, :, None] + steps[None] + steps.T[:, None])
        loops = loops[np.isfinite(loops)]
        is_enough = len(loops) > 6  # three queries alone give six loops
        return is_enough and bool(np.quantile(loops, _NEARLY_ALL) < _LOOP_ROUNDING * _spread(logs))

    def mirrored_among(self, pairs: Copies) -> Copies:
        """Keep the pairs whose query and gallery image are equally far from most of the square's images."""
        agreements = np.zeros(len(pairs.queries), int)
        for query, column in zip(self._copies.queries, self._copies.columns, strict=True):
            gaps = self._matrix[pairs.queries, column].astype(float) - self._matrix[query, pairs.columns]
            agreements += np.abs(gaps) <= self._tolerance
        return pairs.only((2 * agreements > len(self._copies.queries)) & pairs.are_least(-agreements))


def _count_loops(holds: np.ndarray) -> int:
    """Count the ordered triples for which `holds` is true of (a, b, c), (b, c, a) and (c, a, b)."""
    return int((holds & holds.transpose(1, 2, 0) & holds.transpose(2, 0, 1)).sum())


def _spread(values: np.ndarray) -> float:
    """The width of the densest quarter of the values. It stays small if they pile up, as after a sigmoid."""
    ordered = np.sort(values[np.isfinite(values)])
    quarter = max(2, len(ordered) // 4)
    return float((ordered[quarter:] - ordered[:-quarter]).min()) if len(ordered) > quarter else 0.0


def _sampled(array: np.ndarray) -> np.ndarray:
    return array[np.linspace(0, len(array) - 1, min(len(array), _SAMPLE), dtype=int)]


def _has_few_values(array: np.ndarray) -> bool:
    return len(np.unique(_sampled(array))) <= _FEW_VALUES
