"""Summarise the ranks of some trials. No images or distances are needed, so a record is enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from reidbench.errors import UserError
from reidbench.protocol.scenery import QUERY_KINDS
from reidbench.scoring.intervals import IdentityMeans, by_name, difference_interval, query_weights
from reidbench.scoring.metrics import HIT_RATES, METRICS, AveragePrecision, cmc_curve, query_metrics
from reidbench.scoring.open_set import CURVE_RATES, OpenSet, reported
from reidbench.scoring.ranks import TrialRanks, joined
from reidbench.scoring.resampling import resampled_means


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The result of scoring: metrics, their intervals and chance levels, and the CMC curve.

    Metrics are fractions from 0 to 1, averaged over the queries of each trial and then over the trials.
    Each property is computed when it is first read.

    Attributes:
        trials: The ranks of every true match in each trial.
        ap: The definition of average precision: "step" or "trapezoid".
        nauc_ranks: The last rank that nAUC covers.
        notes: Caveats about the input, such as skipped queries.
        transductive: Whether a query's distances depended on other test images, as in re-ranking.
    """

    trials: Sequence[TrialRanks]
    ap: AveragePrecision
    nauc_ranks: int
    notes: tuple[str, ...] = ()
    transductive: bool = False

    def __repr__(self) -> str:
        return f"Scores({', '.join(f'{name}={value:.4f}' for name, value in self.metrics.items())})"

    @cached_property
    def per_query(self) -> list[dict[str, np.ndarray]]:
        """For each trial, a mapping from each metric's name to its value for every valid query."""
        parts = [query_metrics(part, self.ap, self.nauc_ranks) for part in joined(self.trials)]
        if len(parts) == len(self.trials):
            return parts
        spans = pairwise(accumulate(map(len, self.trials), initial=0))
        return [{name: values[first:end] for name, values in parts[0].items()} for first, end in spans]

    def _tables(self) -> list[np.ndarray]:
        """Each trial's values, as metrics × queries."""
        return [np.array([trial[name] for name in METRICS]) for trial in self.per_query]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Each metric by name: `rank1`, `rank5`, `rank10`, `rank20`, `map`, `minp` and `nauc`.

        An open set adds `dir_far1` and `dir_far10`, the detection and identification rates at 1% and 10%
        false alarms. Its other metrics are those of the queries whose person is in the gallery.
        """
        by_trial = np.array([table.mean(axis=1) for table in self._tables()])
        means = {name: float(column.mean()) for name, column in zip(METRICS, by_trial.T, strict=True)}
        return means | (reported(self._open_set.curve) if self._open_set else {})

    @cached_property
    def _open_set(self) -> OpenSet | None:
        if "absent" not in self.queries:
            return None
        return OpenSet.of(self.trials, [trial["rank1"] for trial in self.per_query])

    @cached_property
    def dir_curve(self) -> dict[str, list[float]]:
        """For an open set, `dir` at each `false_alarm_rate`, with `low`, `high` and `chance`. Else empty."""
        if not self._open_set:
            return {}
        (low, high), chance = self._open_set.bounds, self.chance["rank1"] * self._open_set.accepted_by_chance
        curves = {"dir": self._open_set.curve, "low": low, "high": high, "chance": chance}
        return {"false_alarm_rate": CURVE_RATES.tolist()} | {
            name: values.round(12).tolist() for name, values in curves.items()
        }

    @property
    def thresholds(self) -> dict[str, list[float]]:
        """For each open-set metric, the distance that a match must be below: one for each fold and seed."""
        return self._open_set.thresholds if self._open_set else {}

    @cached_property
    def cmc(self) -> np.ndarray:
        """The CMC curve: `cmc[k - 1]` is the share of queries with a true match by rank k."""
        length = max(trial.list_length for trial in self.trials)
        return sum((cmc_curve(trial, length) for trial in self.trials), np.zeros(length)) / len(self.trials)

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        """Each metric in every bootstrap resample of the identities, for records of format 1."""
        values = [table.T for table in self._tables()]
        means = resampled_means([trial.identities for trial in self.trials], values)
        return dict(zip(METRICS, means.T, strict=True))

    @cached_property
    def by_identity(self) -> IdentityMeans:
        """Each identity's mean of each metric, as metrics × identities in sorted order."""
        identities = np.concatenate([trial.identities for trial in self.trials])
        weights = query_weights([len(trial) for trial in self.trials])
        return IdentityMeans.weighted(identities, np.hstack(self._tables()), weights)

    @property
    def identities(self) -> int:
        """The number of identities among the valid queries."""
        return len(self.by_identity.shares)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each metric's 95% interval over identities. With only one identity it is 0 to 1."""
        if self.identities == 1:
            return dict.fromkeys(self.metrics, (0.0, 1.0))
        ranking = by_name(METRICS, self.by_identity.interval()) | dict.fromkeys(self._certain, (1.0, 1.0))
        return ranking | (self._open_set.intervals if self._open_set else {})

    def pairs_with(self, other: Scores) -> bool:
        """Return whether `other` is of the same queries. Either may hold its trials once for each seed."""
        ours, theirs = self.by_identity.shares, other.by_identity.shares
        # More seeds add up the same shares in another order.
        return len(ours) == len(theirs) and abs(ours - theirs).max() < 1e-12 and self._absent == other._absent

    def difference_intervals(self, other: Scores) -> dict[str, tuple[float, float]]:
        """Return the 95% interval of each metric minus that of `other`, a run on the same trials."""
        if not self.pairs_with(other):
            raise UserError("These scores are of different queries, so they cannot be compared in pairs.")
        if self.identities == 1:
            return dict.fromkeys(self.metrics, (-1.0, 1.0))
        bounds = difference_interval(self.by_identity, other.by_identity, np.isin(METRICS, HIT_RATES))
        ranking = by_name(METRICS, bounds) | dict.fromkeys(self._certain, (0.0, 0.0))
        if self._open_set and other._open_set:
            return ranking | self._open_set.difference_intervals(other._open_set)
        return ranking

    @cached_property
    def _absent(self) -> set[str]:
        return {name for trial in self.trials for name in trial.absent_identities.tolist()}

    @property
    def _certain(self) -> list[str]:
        """The metrics that every ranking gets right, such as rank-20 in a gallery of 18."""
        return [name for name in METRICS if self.metrics[name] == 1 and self.chance[name] == 1]

    @cached_property
    def constant_method(self) -> Scores:
        """The scores of a method that gives every image the same distance."""
        return replace(self, trials=[trial.all_tied() for trial in self.trials])

    @property
    def chance(self) -> dict[str, float]:
        """Each metric's expected value for random distances."""
        chance = self.constant_method.metrics
        if self._open_set:  # constant distances all tie at the threshold, and so score less than random ones
            return chance | reported(chance["rank1"] * self._open_set.accepted_by_chance)
        return chance

    @property
    def queries(self) -> dict[str, int]:
        """The numbers of `valid`, `skipped` and, in an open set, `absent` queries, summed over all trials."""
        counts = {"valid": sum(map(len, self.trials)), "skipped": sum(trial.skipped for trial in self.trials)}
        absent = sum(len(trial.absent_identities) for trial in self.trials)
        return counts | ({"absent": absent} if absent else {})

    @property
    def query_kinds(self) -> dict[str, int]:
        """How many valid queries come from another camera than their matches, another track, and so on."""
        counts = {kind: sum(trial.kinds.get(kind, 0) for trial in self.trials) for kind in QUERY_KINDS}
        return {kind: count for kind, count in counts.items() if count}

    @cached_property
    def control(self) -> Scores | None:
        """The background control's scores on the same trials. A run has them if matches share a camera."""
        trials = [trial.control for trial in self.trials if trial.control]
        return replace(self, trials=trials, notes=()) if len(trials) == len(self.trials) else None

    @property
    def background(self) -> dict[str, float]:
        """The metrics of `control`, or none."""
        return self.control.metrics if self.control else {}

    def is_clearly_above(self, other: Scores) -> bool:
        """Return whether the 95% interval of this rank-1 minus that of `other` lies above zero."""
        return self.difference_intervals(other)["rank1"][0] > 0

    @cached_property
    def by_modality(self) -> dict[str, Scores]:
        """Where a side mixes modalities, the scores of each pair alone, such as `visible-to-infrared`."""
        parts: dict[str, list[TrialRanks]] = {}
        for trial in self.trials:
            for name, part in trial.by_modality.items():
                parts.setdefault(name, []).append(part)
        return {
            name: summarise(trials, self.ap, transductive=self.transductive) for name, trials in parts.items()
        }

    @property
    def modality_metrics(self) -> dict[str, float]:
        """The metrics of `by_modality` in one table, with names such as `visible-to-infrared.rank1`."""
        parts = self.by_modality.items()
        return {f"{pair}.{name}": value for pair, part in parts for name, value in part.metrics.items()}

    @property
    def gallery(self) -> int:
        """The largest number of gallery images, or tracks, that any query was ranked against."""
        return max(int(trial.kept_images.max()) for trial in self.trials)

    @property
    def gallery_unit(self) -> str:
        """What the gallery holds: "images" or "tracks"."""
        return "tracks" if self.trials[0].ranks_tracks else "images"

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, as `reidbench score --json` prints them."""
        optional = {
            "dir_curve": self.dir_curve,
            "thresholds": self.thresholds,
            "query_kinds": self.query_kinds,
            "background": dict(self.background),
            "above_background": self.control and self.is_clearly_above(self.control),
            "by_modality": {name: dict(part.metrics) for name, part in self.by_modality.items()},
        }
        return {
            "metrics": dict(self.metrics),
            "intervals": {name: list(bounds) for name, bounds in self.intervals.items()},
            "chance": dict(self.chance),
            "queries": self.queries,
            "trials": len(self.trials),
            "gallery": self.gallery,
            "ap": self.ap,
            "cmc_level": self.trials[0].level,
            "nauc_ranks": self.nauc_ranks,
            "transductive": self.transductive,
            "notes": list(self.notes),
            "cmc": self.cmc.tolist(),
        } | {name: value for name, value in optional.items() if value not in (None, {})}


def summarise(
    trials: Sequence[TrialRanks],
    ap: str = "step",
    nauc_ranks: int | None = None,
    *,
    notes: Sequence[str] = (),
    transductive: bool = False,
) -> Scores:
    """Return the scores of these trials. nAUC covers the whole list, or ranks 1 to `nauc_ranks`."""
    last_rank = int(nauc_ranks or max(trial.list_length for trial in trials))
    scores = Scores(list(trials), cast(AveragePrecision, ap), last_rank, (), transductive)
    if scores._open_set:
        notes = [*notes, *scores._open_set.notes(transductive)]
    return replace(scores, notes=tuple(dict.fromkeys(notes)))
