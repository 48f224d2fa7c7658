"""One model's open-set queries, and how many of them a threshold on distance identifies or falsely accepts.

A query is accepted if its nearest gallery item is strictly nearer than the threshold. To accept an absent
person is a false alarm. The detection and identification rate (DIR) is the share of the other, mated, queries
that are accepted and right at rank 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING = 1e-9  # 0.29 × 100 falls just short of 29


def threshold_at(absent_distances: ArrayLike, false_alarm_rate: float) -> float:
    """Return the highest threshold that has at most this share of absent queries' nearest distances below.

    A threshold cannot split a tie, so whatever lies exactly at it is rejected.
    """
    ordered = np.append(np.sort(absent_distances), np.inf)
    return float(ordered[allowed_alarms(len(ordered) - 1, false_alarm_rate)])


def allowed_alarms(queries: ArrayLike, false_alarm_rates: ArrayLike) -> np.ndarray:
    return np.floor(np.multiply(queries, false_alarm_rates) + _ROUNDING).astype(np.int64)


@dataclass(frozen=True, eq=False)
class ModelQueries:
    """The queries of all the trials that share one model, and so one threshold. People are numbered."""

    # One value for each mated query:
    people: np.ndarray
    weights: np.ndarray  # they sum to 1, and each trial has an equal share
    hits: np.ndarray  # its rank-1, which is a fraction under ties
    match_distances: np.ndarray  # to its nearest true match
    # One value for each absent query, nearest first:
    absent_people: np.ndarray
    absent_distances: np.ndarray  # to its nearest gallery item

    def identified(self, false_alarm_rates: np.ndarray) -> np.ndarray:
        """Return rates × mated queries: 1 where the query is accepted and right."""
        thresholds = np.array([threshold_at(self.absent_distances, rate) for rate in false_alarm_rates])
        return self.hits * (self.match_distances < thresholds[:, None])

    def accepted_by_chance(self, false_alarm_rates: np.ndarray) -> np.ndarray:
        """Return the probability that a query with random distances falls below each rate's threshold."""
        absent = len(self.absent_distances)
        return (allowed_alarms(absent, false_alarm_rates) + 1) / (absent + 1)

    def resampled(self, counts: np.ndarray, false_alarm_rates: np.ndarray) -> np.ndarray:
        """Return DIR with the threshold set afresh in each resample, as 2 × resamples × rates.

        `counts` is resamples × (people + 1): how often each is drawn. The last is an unseen look-alike, whose
        absent queries are false alarms at any threshold. Only the second of the two results includes them.
        """
        order, reach = self._hits_in_order
        found = np.zeros((len(counts), len(order) + 1))
        np.cumsum(counts[:, self.people[order]] * (self.weights * self.hits)[order], axis=1, out=found[:, 1:])
        mated = counts @ np.bincount(self.people, self.weights, counts.shape[1])
        # One running total through all the resamples, so that one search finds every threshold.
        alarms = counts.astype(np.int64).take(self.absent_people, axis=1).cumsum()
        absent, rows = len(self.absent_people), np.arange(len(counts))[:, None]
        ends = alarms[absent - 1 :: absent, None]
        totals = np.diff(ends, axis=0, prepend=0)
        results = []
        unseen = np.round(counts[:, -1:] * self._alarms_per_person(false_alarm_rates)).astype(np.int64)
        for extra in (0, unseen):
            allowed = allowed_alarms(totals + extra, false_alarm_rates) - extra
            passed = np.searchsorted(alarms, ends - totals + allowed, "right") - rows * absent
            results.append(np.where(allowed < 0, 0, found[rows, reach[passed.clip(0, absent)]]))
        return np.stack(results) / np.where(mated > 0, mated, 1)[:, None]

    def _alarms_per_person(self, false_alarm_rates: np.ndarray) -> np.ndarray:
        """At each rate, how many false alarms one person gives, on average over the false alarms."""
        ends = allowed_alarms(len(self.absent_people), false_alarm_rates) + 1
        counts = [np.bincount(self.absent_people[:end]) for end in ends]
        return np.array([np.square(alarms).sum() / alarms.sum() for alarms in counts])

    @cached_property
    def _hits_in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The queries that are right, nearest first, and how many lie strictly before each absent query."""
        order = np.flatnonzero(self.hits)
        order = order[np.argsort(self.match_distances[order], kind="stable")]
        return order, np.searchsorted(self.match_distances[order], np.append(self.absent_distances, np.inf))
