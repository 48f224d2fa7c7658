"""Open-set scores: the detection and identification rate (DIR) against false alarms, with its intervals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from reidbench.scoring.intervals import (
    HIT_RATE_CORRECTION,
    Bounds,
    IdentityMeans,
    by_name,
    mover_margins,
    query_weights,
    t_quantile,
)
from reidbench.scoring.metrics import FALSE_ALARM_RATES
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.resampling import identity_weights

# From 0.1% to 100%, ten to a decade.
CURVE_RATES = np.logspace(-3, 0, 31).round(6)

_NAMES = list(FALSE_ALARM_RATES)
_REPORTED = np.searchsorted(CURVE_RATES, list(FALSE_ALARM_RATES.values()))
_RESAMPLES = 1000
_VALUES_AT_ONCE = 1 << 18
_ROUNDING = 1e-9  # 0.29 × 100 falls just short of 29


@dataclass(frozen=True, eq=False)
class OpenSet:
    """The open-set queries of one result. Each model has its own threshold, and DIR is the models' mean."""

    models: Sequence[ModelQueries]
    people: int  # mated or absent

    @classmethod
    def of(cls, trials: Sequence[TrialRanks], hits: Sequence[np.ndarray]) -> OpenSet | None:
        """Pool the trials of each model. `hits` has each query's rank-1. Return None if no one is absent."""
        # Each fold has its own model, and a trial that recurs is another seed's.
        seen: Counter[tuple[int, int]] = Counter()
        by_model = defaultdict(list)
        for place, trial in enumerate(trials):
            seen[trial.fold, trial.trial] += 1
            by_model[trial.fold, seen[trial.fold, trial.trial]].append(place)
        ids = [ids for trial in trials for ids in (trial.identities, trial.absent_identities)]
        names, groups = np.unique(np.concatenate(ids)), by_model.values()
        models = [_pooled([trials[i] for i in group], [hits[i] for i in group], names) for group in groups]
        return cls(models, len(names)) if all(len(model.absent_people) for model in models) else None

    @cached_property
    def curve(self) -> np.ndarray:
        """DIR at each of `CURVE_RATES`."""
        return np.mean([model.identified() @ model.weights for model in self.models], axis=0).clip(0, 1)

    @property
    def accepted_by_chance(self) -> np.ndarray:
        """The share of mated queries that random distances would have accepted, along the curve."""
        absent = [len(model.absent_people) for model in self.models]
        return np.mean([(allowed_alarms(count, CURVE_RATES) + 1) / (count + 1) for count in absent], axis=0)

    @property
    def thresholds(self) -> dict[str, list[float]]:
        """For each metric, each model's threshold."""
        return {
            name: [threshold_at(model.absent_distances, rate) for model in self.models]
            for name, rate in FALSE_ALARM_RATES.items()
        }

    @cached_property
    def bounds(self) -> Bounds:
        """The curve's 95% interval at each rate. Each side is the wider of the bootstrap's and Wilson's.

        The bootstrap carries the doubt about the threshold. Wilson's interval, at the threshold as it is,
        keeps a width near 0 and 1, where all resamples agree.
        """
        if len(self._at_fixed_thresholds.shares) == 1:
            return np.zeros(len(CURVE_RATES)), np.ones(len(CURVE_RATES))
        return self._bounds(1.0)

    @cached_property
    def _paired_bounds(self) -> Bounds:
        return self._bounds(HIT_RATE_CORRECTION)

    def _bounds(self, correction: float) -> Bounds:
        low, high = self._at_fixed_thresholds.interval(correction)
        plain, with_unseen = self._resampled
        return (
            np.minimum(low, np.quantile(with_unseen, self._tail, axis=0)),
            np.maximum(high, np.quantile(plain, 1 - self._tail, axis=0)).clip(0, 1),
        )

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return _reported_bounds(*self.bounds)

    def difference_intervals(self, other: OpenSet) -> dict[str, tuple[float, float]]:
        """For this less `other`, on the same trials: the wider of the paired bootstrap's and MOVER's."""
        a, b = self._resampled[0], other._resampled[0]
        covariance = ((a - a.mean(axis=0)) * (b - b.mean(axis=0))).mean(axis=0)
        spread = a.std(axis=0) * b.std(axis=0)
        correlation = np.divide(covariance, spread, out=np.zeros_like(spread), where=spread > 1e-12)
        ours, theirs = self._paired_bounds, other._paired_bounds
        below, above = mover_margins(self.curve, ours, other.curve, theirs, correlation)
        difference = self.curve - other.curve
        low, high = np.quantile(a - b, [self._tail, 1 - self._tail], axis=0)
        low, high = np.minimum(low, difference - below), np.maximum(high, difference + above)
        return _reported_bounds(low.clip(-1, 1), high.clip(-1, 1))

    def notes(self, transductive: bool) -> list[str]:
        """Say what makes these figures less than they seem."""
        notes = []
        people = min(len(np.unique(model.absent_people)) for model in self.models)
        if rough := [rate for rate in FALSE_ALARM_RATES.values() if not allowed_alarms(people, rate)]:
            who = "1 person is" if people == 1 else f"{people} people are"
            notes.append(
                f"Only {who} ever absent, too few to place a threshold for "
                f"{' or '.join(f'{rate:.0%}' for rate in rough)} false alarms: one look-alike can decide it. "
                "Read the interval of that DIR, and not its value."
            )
        if people == 1:
            notes.append("If one id stands for all who are absent, give each of them their own.")
        nearest_first = [model.absent_distances for model in self.models]
        if any(len(ordered) > 1 and ordered[0] == ordered[len(ordered) // 2] for ordered in nearest_first):
            notes.append(
                "Most absent queries tie at the least distance, so every threshold rejects them together "
                "with the matches there. DIR needs distances that are not ranked or scaled query by query."
            )
        if transductive:
            notes.append(
                "Each query's distances depend on the other queries of its trial, the absent ones included, "
                "so DIR's threshold would not carry over to a single search."
            )
        return notes

    @cached_property
    def _at_fixed_thresholds(self) -> IdentityMeans:
        return IdentityMeans.weighted(
            np.concatenate([model.people for model in self.models]),
            np.concatenate([model.identified() for model in self.models], axis=1),
            np.concatenate([model.weights for model in self.models]) / len(self.models),
        )

    @cached_property
    def _tail(self) -> float:
        """The percentile that stands for 2.5%. It is smaller for few people, as Student's t is wider."""
        from scipy.special import ndtr

        return float(ndtr(-np.sqrt(self.people / (self.people - 1)) * t_quantile(self.people)))

    @cached_property
    def _resampled(self) -> np.ndarray:
        """The curve in each resample of the people, without and with an unseen look-alike among them.

        A person is drawn with all their queries, mated and absent. No resample can hold an absent query
        nearer than the nearest that was seen, so the lower bound draws from one more person, who has some.
        """
        longest = max(self.people, *(len(model.people) + len(model.absent_people) for model in self.models))
        step, parts = max(1, _VALUES_AT_ONCE // longest), []
        for first in range(0, _RESAMPLES, step):
            counts = identity_weights(self.people + 1, range(first, min(first + step, _RESAMPLES)))
            parts.append(np.mean([model.resampled(counts, CURVE_RATES) for model in self.models], axis=0))
        return np.concatenate(parts, axis=1)


def reported(curve: np.ndarray) -> dict[str, float]:
    """Pick the named metrics out of a curve over `CURVE_RATES`."""
    return dict(zip(_NAMES, curve[_REPORTED].tolist(), strict=True))


def _reported_bounds(low: np.ndarray, high: np.ndarray) -> dict[str, tuple[float, float]]:
    return by_name(_NAMES, (low[_REPORTED], high[_REPORTED]))


def _pooled(trials: Sequence[TrialRanks], hits: Sequence[np.ndarray], names: np.ndarray) -> ModelQueries:
    absent = np.searchsorted(names, np.concatenate([trial.absent_identities for trial in trials]))
    distances = np.concatenate([trial.absent_distances for trial in trials])
    order = np.lexsort((absent, distances))
    return ModelQueries(
        people=np.searchsorted(names, np.concatenate([trial.identities for trial in trials])),
        weights=query_weights([len(trial) for trial in trials]),
        hits=np.concatenate(hits),
        match_distances=np.concatenate([trial.match_distances for trial in trials]),
        absent_people=absent[order],
        absent_distances=distances[order],
    )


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

    def identified(self) -> np.ndarray:
        """Return `CURVE_RATES` × mated queries: 1 where the query is accepted and right."""
        thresholds = np.array([threshold_at(self.absent_distances, rate) for rate in CURVE_RATES])
        return self.hits * (self.match_distances < thresholds[:, None])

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
