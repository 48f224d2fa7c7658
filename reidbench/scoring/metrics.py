"""Compute each query's metrics from its ranks. Under ties, a metric is its mean over all orders of the tie.

To add a metric, name it in `METRIC_HEADINGS` and return its values, from 0 to 1, from `query_metrics`.
Means, intervals, chance levels, records, `compare` and the boards all follow that table.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np

from reidbench.scoring.ranks import TrialRanks

AveragePrecision = Literal["step", "trapezoid"]

RANKS = (1, 5, 10, 20)
HIT_RATES = tuple(f"rank{rank}" for rank in RANKS)
# Each metric's name in records, and its heading in tables.
METRIC_HEADINGS = {
    **{f"rank{rank}": f"Rank-{rank}" for rank in RANKS},
    "map": "mAP",
    "minp": "mINP",
    "nauc": "nAUC",
}
METRICS = tuple(METRIC_HEADINGS)
# Open-set results have these as well. They depend on all queries together: see `open_set`.
FALSE_ALARM_RATES = {"dir_far1": 0.01, "dir_far10": 0.1}
OPEN_SET_HEADINGS = {name: f"DIR@{rate:.0%}" for name, rate in FALSE_ALARM_RATES.items()}
ALL_HEADINGS = METRIC_HEADINGS | OPEN_SET_HEADINGS


def query_metrics(ranks: TrialRanks, ap: AveragePrecision, nauc_ranks: int) -> dict[str, np.ndarray]:
    """Return each metric for every query. nAUC is the mean of the CMC over ranks 1 to `nauc_ranks`."""
    first, ties, held = _first_matches(ranks)
    values = {f"rank{rank}": (first <= rank).astype(float) for rank in RANKS}
    area = np.maximum(nauc_ranks + 1.0 - first, 0)
    for queries, places, probabilities in _tied_places(first, ties, held):
        for rank in RANKS:
            is_within = places <= rank
            values[f"rank{rank}"][queries] = 1.0 if is_within[-1] else probabilities[is_within].sum()
        area[queries] = (probabilities * np.maximum(nauc_ranks + 1 - places, 0)).sum()
    return values | {"map": _average_precision(ranks, ap), "minp": _inp(ranks), "nauc": area / nauc_ranks}


def cmc_curve(ranks: TrialRanks, length: int) -> np.ndarray:
    """Return the share of queries matched by each rank up to `length`, which must cover the gallery."""
    first, ties, held = _first_matches(ranks)
    found = np.bincount(first[ties == held], minlength=length + 1).astype(float)
    for queries, places, probabilities in _tied_places(first, ties, held):
        found[places] += len(queries) * probabilities
    total = np.cumsum(found[1:])
    return total / total[-1]


def _first_matches(ranks: TrialRanks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the tie that holds each query's first match, return its rank, size and number of matches."""
    if ranks.level == "identity":
        return ranks.identity_ranks, ranks.identity_ties, np.ones_like(ranks.identity_ties)
    firsts, held = ranks.tie_groups
    matches = ranks.match_starts[:-1]
    return ranks.match_ranks[matches], ranks.match_ties[matches], held[np.searchsorted(firsts, matches)]


def _tied_places(
    rank: np.ndarray, ties: np.ndarray, held: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Group the queries whose tie holds non-matches by the tie's rank, size and number of matches.

    Yield each group's queries, the ranks at which the tie's first match may fall, and the probability of
    each rank.
    """
    tied = np.flatnonzero(ties > held)
    if not len(tied):
        return
    tied = tied[np.lexsort((held[tied], ties[tied], rank[tied]))]
    kinds = np.stack([rank[tied], ties[tied], held[tied]])
    edges = [0, *(np.flatnonzero((kinds[:, 1:] != kinds[:, :-1]).any(axis=0)) + 1).tolist(), len(tied)]
    for first, end in pairwise(edges):
        queries, (start, size, matches) = tied[first:end], kinds[:, first].tolist()
        passed = np.arange(size - matches + 1)  # non-matches ahead of the first match
        match_next = matches / (size - passed)
        none_yet = np.cumprod(np.concatenate([[1.0], 1 - match_next[:-1]]))
        yield queries, start + passed, none_yet * match_next


def _inp(ranks: TrialRanks) -> np.ndarray:
    """Return each query's inverse negative penalty: its number of matches over its last match's rank."""
    firsts, held = ranks.tie_groups
    last = ranks.match_starts[1:] - 1
    rank, ties = ranks.match_ranks[last], ranks.match_ties[last]
    held_by_last = held[np.searchsorted(firsts, last, "right") - 1]
    end = rank + ties - 1
    inp = ranks.match_counts / end
    for queries, places, probabilities in _tied_places(rank, ties, held_by_last):
        # The last match lies as far from the tie's end as the first does from its start.
        last_places = end[queries[0]] - (places - places[0])
        inp[queries] = ranks.match_counts[queries] * (probabilities / last_places).sum()
    return inp


def _average_precision(ranks: TrialRanks, ap: AveragePrecision) -> np.ndarray:
    firsts, held = ranks.tie_groups
    starts = ranks.match_starts[:-1]
    rank, ties = ranks.match_ranks[firsts], ranks.match_ties[firsts]
    earlier = firsts - np.repeat(starts, ranks.match_counts)[firsts]
    # Each place of a tie holds a match with probability held/ties. Each later place expects
    # `slope` more matches ahead of it.
    slope = (held - 1) / np.maximum(ties - 1, 1)
    precision = _ratio_sums(earlier + 1, slope, rank, ties)
    if ap == "trapezoid":  # averaged with the precision just before the match, which is 1 at the top
        top = rank == 1
        before = top + _ratio_sums(earlier + top * slope, slope, rank - 1 + top, ties - top)
        precision = (precision + before) / 2
    return np.add.reduceat(precision * held / ties, np.searchsorted(firsts, starts)) / ranks.match_counts


def _ratio_sums(above: np.ndarray, slope: np.ndarray, below: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The sum of (above + slope·p) / (below + p) over p from 0 to count − 1."""
    sums = above / below
    tied = np.flatnonzero(count != 1)
    if len(tied):
        above, slope, below, count = above[tied], slope[tied], below[tied], count[tied]
        harmonic = np.concatenate([[0.0], np.cumsum(1 / np.arange(1, (below + count).max()))])
        reciprocal_sums = harmonic[below + count - 1] - harmonic[below - 1]
        sums[tied] = (above - slope * below) * reciprocal_sums + slope * count
    return sums
