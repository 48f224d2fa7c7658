"""95% intervals. One person's queries are correlated, so the identity is the unit of sampling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Bounds = tuple[np.ndarray, np.ndarray]

# Both are set by tests/scoring/test_coverage.py, to keep false winners at 5%.
_PAIRED_QUANTILE = 0.978  # at 0.975, counts of hits pass the t test slightly too often
HIT_RATE_CORRECTION = 0.15  # 0-or-1 values need less correction than AP or INP; more only costs power
_TINY = 1e-18


def query_weights(counts: Sequence[int]) -> np.ndarray:
    """Return a weight for each query of trials with this many. They sum to 1, and trials weigh equally."""
    return np.concatenate([np.full(count, 1 / count / len(counts)) for count in counts])


@dataclass(frozen=True, eq=False)
class IdentityMeans:
    """The means of two or more identities, along the last axis. Other axes hold metrics or samples."""

    values: np.ndarray  # each identity's mean, from 0 to 1
    shares: np.ndarray  # its weight in the overall mean; they sum to 1

    @classmethod
    def weighted(cls, identities: np.ndarray, values: np.ndarray, weights: np.ndarray) -> IdentityMeans:
        """Build from metrics × queries values, with each query's identity and weight. Weights sum to 1."""
        _, owners = np.unique(identities, return_inverse=True)
        shares = np.bincount(owners, weights)
        totals = [np.bincount(owners, weights * metric) for metric in values]
        return cls(np.array(totals) / shares, shares)

    @cached_property
    def mean(self) -> np.ndarray:
        return (self.values * self.shares).sum(axis=-1).clip(0, 1)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Weighted residuals, corrected for leverage, whose squares sum to the variance of the mean."""
        return (self.values - self.mean[..., None]) * (self.shares / np.sqrt(1 - self.shares))

    @cached_property
    def variance(self) -> np.ndarray:
        return np.square(self.residuals).sum(axis=-1)

    @cached_property
    def effective_identities(self) -> np.ndarray:
        """Kish's effective sample size, which is smaller when identities have unequal weights."""
        return 1 / np.square(self.shares).sum(axis=-1)

    def interval(self, correction: np.ndarray | float = 1.0) -> Bounds:
        """Return Wilson's interval for the number of independent queries with this mean and variance.

        `correction` scales the two corrections that act near 0 and 1. It must be 1 to cover 95%.
        """
        # The mean and both bounds are measured from the nearer end, 0 or 1.
        distance, extremity = np.minimum(self.mean, 1 - self.mean), (2 * self.mean - 1) ** 2
        critical = t_quantile(self.values.shape[-1]) ** 2
        # Wilson's near bound is too tight for a count of one or two, so it has a continuity correction.
        size = self._effective_queries(unseen=_TINY)
        near = _wilson(np.maximum(distance - correction * extremity / (2 * size), 0), critical / size)[0]
        # Near 0 or 1, a sample often misses the few identities that differ, so its variance is too low.
        size = self._effective_queries(unseen=correction * extremity**2 + _TINY)
        far = _wilson(distance, critical / size)[1]
        low, high = np.where(self.mean < 0.5, (near, far), (1 - far, 1 - near))
        return low.clip(0, self.mean), high.clip(self.mean, 1)

    def _effective_queries(self, unseen: np.ndarray | float) -> np.ndarray:
        """Return the number of independent queries that would give this variance, at least one per identity.

        `unseen` adds that many imaginary identities whose queries all succeed or all fail.
        """
        identities, binomial = self.effective_identities, self.mean * (1 - self.mean)
        size = (binomial + unseen / identities) / (self.variance + unseen / identities**2)
        return np.maximum(size, identities)


def difference_interval(a: IdentityMeans, b: IdentityMeans, hit_rates: np.ndarray) -> Bounds:
    """For a − b on the same identities. Each side is the wider of the paired t interval's and MOVER's.

    The t interval alone names false winners near 0 and 1, when one method's results are the more skewed.
    MOVER (the method of variance estimates recovery) takes that skew from the two means' own intervals.
    `hit_rates` marks the samples in which each query hits or misses, as at rank k.
    """
    covariance = (a.residuals * b.residuals).sum(axis=-1)
    correlation = covariance / np.sqrt(a.variance * b.variance + _TINY**2)
    error = np.sqrt(np.square(a.residuals - b.residuals).sum(axis=-1))
    paired = t_quantile(a.effective_identities, _PAIRED_QUANTILE) * error
    correction, difference = np.where(hit_rates, HIT_RATE_CORRECTION, 1.0), a.mean - b.mean
    below, above = mover_margins(a.mean, a.interval(correction), b.mean, b.interval(correction), correlation)
    low, high = difference - np.maximum(below, paired), difference + np.maximum(above, paired)
    return low.clip(-1, 1), high.clip(-1, 1)


def mover_margins(
    a: np.ndarray, a_bounds: Bounds, b: np.ndarray, b_bounds: Bounds, correlation: np.ndarray
) -> Bounds:
    """Return MOVER's margins below and above a − b, from the intervals of a and of b."""
    (a_low, a_high), (b_low, b_high) = a_bounds, b_bounds
    margins = ((a - a_low, b_high - b), (a_high - a, b - b_low))
    below, above = (np.sqrt(np.abs(x**2 + y**2 - 2 * correlation * x * y)) for x, y in margins)
    return below, above


def by_name(names: Sequence[str], bounds: Bounds) -> dict[str, tuple[float, float]]:
    """Pair each metric with its bounds, rounded so that every machine gives the same figures."""
    lows, highs = ((bound.round(12) + 0.0).tolist() for bound in bounds)  # adding 0 turns −0 into 0
    return dict(zip(names, zip(lows, highs, strict=True), strict=True))


def t_quantile(identities: np.ndarray | int, quantile: float = 0.975) -> np.ndarray:
    from scipy.special import stdtrit  # slow to import, and metrics alone do not need it

    return stdtrit(np.maximum(identities - 1, 1), quantile)


def _wilson(mean: np.ndarray, spread: np.ndarray) -> Bounds:
    """Return Wilson's bounds. `spread` is the squared critical value divided by the sample size."""
    centre, half = mean + spread / 2, np.sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    return (centre - half) / (1 + spread), (centre + half) / (1 + spread)
