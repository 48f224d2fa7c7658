"""The rows of a re-identification board in order, with the paired test of `compare` between every two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from reidbench.report.table import numbers_text
from reidbench.scoring.intervals import IdentityMeans, difference_interval
from reidbench.scoring.metrics import ALL_HEADINGS, HIT_RATES, METRICS
from reidbench.scoring.scores import Scores

# Time and bytes grow with the square of the rows, and an open set's test is a bootstrap.
_MOST_PAIRED_ROWS, _MOST_PAIRED_OPEN_SET_ROWS = 1000, 50
_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Ranking:
    scores: Mapping[str, Scores]  # by row name, the best first
    metrics: tuple[str, str]  # the one that orders the rows, and the one that breaks its ties
    control: Scores | None = None  # the background's, if matches share a camera

    @property
    def leader(self) -> Scores:
        return next(iter(self.scores.values()))

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def heading(self) -> str:
        return ALL_HEADINGS[self.metric]

    @property
    def paired_rows(self) -> int:
        """How many of the first rows are compared in pairs."""
        return len(self.lower_bounds.get(self.metric, ()))

    @cached_property
    def lower_bounds(self) -> dict[str, np.ndarray]:
        """For each main metric, `[a, b]` is the low end of the 95% interval of row a minus row b.

        Its high end is `-[b, a]`. There are none if the rows cannot be paired.
        """
        rows, metrics = list(self.scores.values()), self.metrics
        if len(rows) < 2 or self.leader.identities < 2 or not all(map(self.leader.pairs_with, rows)):
            return {}
        if self.metric in METRICS:
            bounds = _all_at_once(rows[:_MOST_PAIRED_ROWS], metrics)
        else:
            bounds = _one_by_one(rows[:_MOST_PAIRED_OPEN_SET_ROWS], metrics)
        return dict(zip(metrics, bounds.transpose(2, 0, 1), strict=True))

    def beaten_by(self, row: int) -> list[int]:
        """The rows that this one is clearly above, in the metric that decides the order."""
        if row >= self.paired_rows:
            return []
        return np.flatnonzero(self.lower_bounds[self.metric][row] > 0).tolist()


def _all_at_once(rows: Sequence[Scores], metrics: Sequence[str]) -> np.ndarray:
    """Rows × rows × metrics lower bounds, from the function behind `Scores.difference_intervals`."""
    chosen, shares = [METRICS.index(name) for name in metrics], rows[0].by_identity.shares
    values = np.stack([row.by_identity.values[chosen] for row in rows])
    every, hit_rates = IdentityMeans(values, shares), np.isin(metrics, HIT_RATES)
    step = max(1, _VALUES_AT_ONCE // values.size)
    blocks = (
        IdentityMeans(values[first : first + step, None], shares) for first in range(0, len(rows), step)
    )
    return np.concatenate([difference_interval(block, every, hit_rates)[0] for block in blocks]).round(12)


def _one_by_one(rows: Sequence[Scores], metrics: Sequence[str]) -> np.ndarray:
    bounds = np.zeros((len(rows), len(rows), len(metrics)))
    for a, b in combinations(range(len(rows)), 2):
        intervals = rows[a].difference_intervals(rows[b])
        lows, highs = np.transpose([intervals[name] for name in metrics])
        bounds[a, b], bounds[b, a] = lows, -highs
    return bounds


def places_text(rows: Sequence[int]) -> str:
    """Rows counted from 0, as places: "#2, #4 to #9"."""
    return numbers_text([row + 1 for row in rows], "#")
