"""The paper's equation 3: d = β·d_H + (1 − β)·d_MSER, minimised over a probe's generated variants."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from reidbench.methods import compiled, thread_map
from reidbench_plugins.thermalgan.levels import CELSIUS_PER_LEVEL, SHAPE, Signature
from reidbench_plugins.thermalgan.signature import BLOB_KINDS, BlobKind

_MOST_TEMPERATURE_COST = np.float32(0.6)
_TILE = 256  # the gallery's variants are taken so many at a time, to keep them in the processor's cache
_LANES = 32  # a loop over a multiple of this has no remainder that the processor must take one at a time


class _StackedSignatures:
    """The variants of many signatures, one after another. Blobs are scaled so that differences are costs."""

    def __init__(self, signatures: Sequence[Signature], kind: BlobKind) -> None:
        row_cost, level_cost = kind.row_cost / SHAPE[0], kind.degree_cost * CELSIUS_PER_LEVEL
        self.histograms = np.concatenate([s["histograms"] for s in signatures])
        costs = np.array([row_cost, row_cost, level_cost], np.float32)
        self.blobs = np.concatenate([s["blobs"] for s in signatures]) * costs
        self.blob_counts = np.concatenate([s["blob_counts"] for s in signatures])
        self.starts = np.append(0, np.cumsum([len(s["blob_counts"]) for s in signatures]))

    def blobs_by_slot(self) -> tuple[np.ndarray, np.ndarray]:
        """Order the variants by most blobs. Return that order, and their blobs as (slot, 3, variant).

        A slot that a variant does not fill holds a blob far from all others.
        """
        order = np.argsort(-self.blob_counts)
        filled = np.arange(self.blob_counts.max()) < self.blob_counts[:, None]
        slots = np.full((len(order) + _LANES, filled.shape[1], 3), -9, np.float32)
        slots[: len(order)][filled] = self.blobs
        slots[: len(order)] = slots[order]
        return order, np.ascontiguousarray(slots.transpose(1, 2, 0))


def _stacks(signatures: Sequence[Signature], variants: int, kind: BlobKind) -> list[_StackedSignatures]:
    size = max(1, variants // max(len(s["blob_counts"]) for s in signatures))
    return [_StackedSignatures(signatures[at : at + size], kind) for at in range(0, len(signatures), size)]


def distances(
    probes: Sequence[Signature], gallery: Sequence[Signature], beta: float, blobs: str
) -> np.ndarray:
    """Return the (probes, gallery) distances. `blobs` names one of `BLOB_KINDS`."""
    kind = BLOB_KINDS[blobs]
    blocks = _stacks(probes, 4 * _TILE, kind)

    def against(tile: _StackedSignatures) -> np.ndarray:
        order, slots = tile.blobs_by_slot()
        bins = np.flatnonzero(tile.histograms.any(axis=0))  # most bins are empty in the whole tile
        histograms = tile.histograms[order][:, bins].T

        def match(block: _StackedSignatures) -> np.ndarray:
            blob_term = _blob_distances(block, slots, tile.blob_counts[order], kind.both_ways)
            overlap = block.histograms.take(bins, axis=1) @ histograms
            least = _least_over_variants(overlap, blob_term, block.starts, beta)
            return np.minimum.reduceat(least[:, np.argsort(order)], tile.starts[:-1], axis=1)

        return np.concatenate(thread_map(match, blocks))

    with threadpool_limits(1, "blas"):
        return np.concatenate([against(tile) for tile in _stacks(gallery, _TILE, kind)], axis=1)


def _blob_distances(
    block: _StackedSignatures, slots: np.ndarray, counts: np.ndarray, both_ways: bool
) -> np.ndarray:
    """Probe variant × gallery variant, from the gallery's `slots` and its `counts` of blobs, most first."""
    filling = (counts > np.arange(len(slots))[:, None]).sum(axis=1)
    forward, backward = _sum_least_costs(block.blobs, block.blob_counts, slots, filling)
    means = forward / np.maximum(block.blob_counts, 1, dtype=np.float32)[:, None]
    if both_ways:
        means = (means + backward / np.maximum(counts, 1, dtype=np.float32)) / 2
    means[:, counts == 0] = 1
    means[block.blob_counts == 0] = counts > 0
    return means


@compiled(nogil=True, fastmath=True)
def _sum_least_costs(
    blobs: np.ndarray, counts: np.ndarray, slots: np.ndarray, filling: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the probe blobs' least costs, each at most 1, and those of the gallery blobs'.

    The innermost loops run along the gallery, where the processor takes many variants at once. `filling` says
    how many fill each slot.
    """
    forward, backward = np.zeros((2, len(counts), slots.shape[2] - _LANES), np.float32)
    nearest = np.empty((counts.max() + 1, slots.shape[2]), np.float32)
    start, nearest_back = 0, nearest[-1]
    for variant in range(len(counts)):
        count = counts[variant]
        nearest[:count].fill(1)
        for slot in range(len(slots)):
            tops, bottoms, levels = slots[slot, 0], slots[slot, 1], slots[slot, 2]
            nearest_back.fill(1)
            for blob in range(count):
                place, least = blobs[start + blob], nearest[blob]
                top, bottom, level = place[0], place[1], place[2]
                for column in range((filling[slot] + _LANES - 1) // _LANES * _LANES):
                    cost = abs(tops[column] - top) + abs(bottoms[column] - bottom)
                    cost += min(abs(levels[column] - level), _MOST_TEMPERATURE_COST)
                    least[column] = min(least[column], cost)
                    nearest_back[column] = min(nearest_back[column], cost)
            for column in range(filling[slot]):
                backward[variant, column] += nearest_back[column]
        for blob in range(count):
            for column in range(forward.shape[1]):
                forward[variant, column] += nearest[blob, column]
        start += count
    return forward, backward


@compiled(nogil=True, fastmath=True)
def _least_over_variants(
    overlap: np.ndarray, blob_term: np.ndarray, starts: np.ndarray, beta: float
) -> np.ndarray:
    least = np.full((len(starts) - 1, overlap.shape[1]), 2, np.float32)
    for probe in range(len(least)):
        best = least[probe]
        for variant in range(starts[probe], starts[probe + 1]):
            overlaps, blob_terms = overlap[variant], blob_term[variant]
            for column in range(len(best)):
                histogram_term = np.sqrt(max(np.float32(0), np.float32(1) - overlaps[column]))
                distance = np.float32(beta) * histogram_term + np.float32(1 - beta) * blob_terms[column]
                best[column] = min(best[column], distance)
    return least
