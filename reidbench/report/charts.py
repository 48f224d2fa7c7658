"""What a board's chart shows. The page and the PNG plots both draw from these."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from reidbench.scoring.scores import Scores

# Each can be seen on white and on the page's dark ground.
COLOURS = (
    *("#e4572e", "#2b7fd4", "#1c9e6b", "#a15bd1", "#d9a00b", "#18b0c4"),
    *("#e255a1", "#8f6b43", "#7fae1f", "#6b6ff0", "#c23350", "#6f8f9e"),
)
_MOST_RANKS = 50


class Style(NamedTuple):
    colour: str
    dash: int  # 0 is solid


_STYLES = [Style(colour, dash) for dash in range(3) for colour in COLOURS]


@dataclass(frozen=True)
class Curves:
    caption: str
    x_label: str
    y_label: str
    x: Sequence[float]  # above 0, and rising
    rows: Mapping[str, Sequence[float]]  # in %, by name
    chance: Sequence[float]
    ticks: Sequence[float]
    reading: str  # names a place on the x axis, which stands for {}
    start: int = 0  # the index of the place whose values the legend shows
    bands: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)  # 95% intervals: low, high
    kind: str = "curves"


@dataclass(frozen=True)
class Scatter:
    caption: str
    x_label: str
    y_label: str  # of an axis that falls, so that the best are at the top
    rows: Mapping[str, tuple[float, float]]
    digits: Sequence[int | None]  # of each coordinate, as in the board's table
    kind: str = "scatter"


@dataclass(frozen=True)
class Dots:
    caption: str
    x_label: str
    panels: Sequence[str]
    rows: Mapping[str, Sequence[Sequence[float]]]  # for each panel, a value for each seed
    kind: str = "dots"


Chart = Curves | Scatter | Dots


def percents(rates: np.ndarray) -> list[float]:
    """Round in two steps, since machines differ in the last bits, which would tip a value that ends in 5."""
    return (100 * rates).round(9).round(5).tolist()


def cmc_chart(rows: Mapping[str, Scores]) -> Curves:
    """The rows share a protocol, and so a chance level."""
    chance = percents(next(iter(rows.values())).constant_method.cmc[:_MOST_RANKS])
    return Curves(
        "Cumulative match characteristic (CMC) curves",
        "Rank",
        "Queries matched (%)",
        list(range(1, len(chance) + 1)),
        {name: percents(scores.cmc[:_MOST_RANKS]) for name, scores in rows.items()},
        chance,
        [rank for rank in (1, 2, 3, 5, 10, 20) if rank < 0.8 * len(chance)] + [len(chance)],
        "Rank-{}",
    )


def dir_chart(rows: Mapping[str, Scores]) -> Curves:
    """The open-set curves: the detection and identification rate (DIR) against false alarms."""
    curves = {
        name: {part: percents(np.array(values)) for part, values in scores.dir_curve.items()}
        for name, scores in rows.items()
    }
    first = next(iter(curves.values()))
    return Curves(
        "Open-set curves",
        "False alarms: absent people who are accepted (%)",
        "DIR: queries accepted and right (%)",
        first["false_alarm_rate"],
        {name: curve["dir"] for name, curve in curves.items()},
        first["chance"],
        [0.1, 0.3, 1, 3, 10, 30, 100],
        "DIR at {}% false alarms",
        first["false_alarm_rate"].index(10),
        {name: (curve["low"], curve["high"]) for name, curve in curves.items()},
    )


def styles_of(charts: Iterable[Chart]) -> dict[str, Style]:
    """Give each name one style on all charts: the first that none of its neighbours on any chart has."""
    everyone = [list(chart.rows) for chart in charts]
    numbers: dict[str, int] = {}
    for name in dict.fromkeys(name for names in everyone for name in names):
        taken = {numbers.get(other) for names in everyone if name in names for other in names}
        numbers[name] = next(number for number in count() if number not in taken)
    return {name: _STYLES[number % len(_STYLES)] for name, number in numbers.items()}
