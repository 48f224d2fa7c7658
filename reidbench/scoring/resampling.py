"""The bootstrap over identities, whose percentiles are the intervals that records of format 1 state."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

RESAMPLES = 2000
_DRAWS_AT_ONCE = 1 << 18


def resampled_means(identities: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> np.ndarray:
    """RESAMPLES × metrics means, over queries and then trials, of each trial's queries × metrics `values`.

    The draws depend on the set of identities alone, so two runs on one split are resampled in pairs.
    """
    names = np.unique(np.concatenate(identities))
    metrics = values[0].shape[1]
    totals = np.zeros((len(names), len(values), metrics + 1))  # the last column counts queries
    for trial, (owners, trial_values) in enumerate(zip(identities, values, strict=True)):
        np.add.at(totals[:, trial], np.searchsorted(names, owners), np.c_[trial_values, np.ones(len(owners))])

    means = []
    step = max(1, _DRAWS_AT_ONCE // len(names))
    for first in range(0, RESAMPLES, step):
        weights = identity_weights(len(names), range(first, min(first + step, RESAMPLES)))
        drawn = np.tensordot(weights, totals, 1)
        sums, queries = drawn[..., :metrics], drawn[..., metrics:]
        means.append((sums / np.maximum(queries, 1)).sum(axis=1) / (queries > 0).sum(axis=1))
    return np.concatenate(means)


@lru_cache(maxsize=8)  # the records of one board share their draws; each result is 2 MB
def identity_weights(count: int, resamples: range) -> np.ndarray:
    """How often each of `count` identities is drawn in each of these resamples."""
    # SplitMix64 of a counter: unlike a library's random stream, no upgrade can move it.
    mixed = np.arange(resamples.start * count + 1, resamples.stop * count + 1, dtype=np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    draws = (mixed % np.uint64(count)).astype(np.int64).reshape(-1, count)
    cells = draws + np.arange(len(draws))[:, None] * count
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(-1, count).astype(float)


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """The central 95% of resampled values. With few identities, it holds the truth less often than that."""
    # Twelve places hide the last bits, in which BLAS libraries differ.
    low, high = np.quantile(resampled, [0.025, 0.975]).round(12)
    return float(low), float(high)
