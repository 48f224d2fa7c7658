"""`reidbench.compare`: test whether two records differ by more than chance."""

from dataclasses import dataclass
from pathlib import Path

from reidbench._util.files import user_path
from reidbench.errors import UserError, unknown
from reidbench.report.boards.reid import conditions, label
from reidbench.report.boards.rows import ORIGINS, named_groups, origin_text, seed_text
from reidbench.runs.record import Record
from reidbench.runs.verification import load_sound_record
from reidbench.scoring.metrics import ALL_HEADINGS


@dataclass(frozen=True)
class Difference:
    """One metric of two records, as fractions from 0 to 1.

    Attributes:
        a: The first record's value.
        b: The second record's value.
        difference: `a` minus `b`.
        interval: The 95% interval of the difference.
    """

    a: float
    b: float
    difference: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        a: The name of the first record's method.
        b: The name of the second record's method.
        metrics: For each metric, both values, their difference and its 95% interval.
        identities: The number of test identities that the intervals rest on.
        better: "a" or "b", by the chosen metric, or None if the difference's interval includes 0.
        verdict: The conclusion, as a sentence.
        seeds: The seed of each record, under the keys "a" and "b".
        notes: The records' caveats, under the keys "a", "b" and "both".
    """

    a: str
    b: str
    metrics: dict[str, Difference]
    identities: int
    better: str | None
    verdict: str
    seeds: dict[str, str]
    notes: dict[str, list[str]]


def compare(a: str | Path | Record, b: str | Path | Record, *, metric: str | None = None) -> Comparison:
    """Compare two re-identification records of the same data and protocol.

    The intervals pair the two results on each test identity. They do not cover variation between training
    runs.

    Args:
        a: A record, or the path of its `.json` file.
        b: The record to compare it with.
        metric: The metric that decides the verdict, such as "rank1", "map" or "minp". By default it is
            "rank1", or for an open set "dir_far10".

    Returns:
        Each metric's difference with its 95% interval, and a verdict.

    Raises:
        UserError: If the records differ in their data, protocol, split or definition of AP.

    Example:
        ```python
        comparison = reidbench.compare("results/first.json", "results/second.json", metric="map")
        print(comparison.verdict, comparison.metrics["map"].interval)
        ```
    """
    if metric is not None and metric not in ALL_HEADINGS:
        raise unknown("metric", metric, ALL_HEADINGS)
    first, second = _verified_record(a), _verified_record(b)
    if differing := [name for name, value in conditions(first).items() if conditions(second)[name] != value]:
        raise UserError(
            f"These records differ in their {' and '.join(differing)}, so their scores cannot be compared. "
            "Run both methods with the same --data, data options and --protocol."
        )
    metric = metric or ("dir_far10" if first.dir_curve else "rank1")
    if metric not in first.metrics:
        raise UserError(f"Only open-set records have {metric}. Run both methods with --protocol open-set.")
    metrics = {}
    for name, bounds in first.scores.difference_intervals(second.scores).items():
        values = first.scores.metrics[name], second.scores.metrics[name]
        metrics[name] = Difference(*values, values[0] - values[1], bounds)
    low, high = metrics[metric].interval
    better = "a" if low > 0 else "b" if high < 0 else None
    heading, names = ALL_HEADINGS[metric], _names(first, second)
    if better:
        points = 100 * abs(metrics[metric].difference)
        verdict = f"{better.upper()}, {names[better]}, is better in {heading}, by {points:.2f} points."
    else:
        verdict = f"No clear difference in {heading}: the 95% interval includes 0."
    seeds = {"a": seed_text(first), "b": seed_text(second)}
    notes = {
        "a": [note for note in first.notes if note not in second.notes],
        "b": [note for note in second.notes if note not in first.notes],
        "both": [note for note in first.notes if note in second.notes],
    }
    return Comparison(names["a"], names["b"], metrics, first.scores.identities, better, verdict, seeds, notes)


def _names(first: Record, second: Record) -> dict[str, str]:
    """Name the records as a board would, and say where each came from unless reidbench ran it."""
    groups = named_groups([first, second], label)
    names = {}
    for side, record in (("a", first), ("b", second)):
        name = next(name for name, group in groups.items() if any(own is record for own in group))
        is_said = origin_text(record) == ORIGINS["run"] or origin_text(record) in name.removeprefix(
            label(record)
        )
        names[side] = name if is_said else f"{name} (from {origin_text(record)})"
    return names


def _verified_record(source: str | Path | Record) -> Record:
    if isinstance(source, Record):
        return source
    path = user_path(source)
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give a .json record that `run`, `score` or `suite` wrote.")
    record = load_sound_record(path)
    if not isinstance(record, Record):
        raise UserError(f"{path} is a {record.kind} record. Only re-identification records can be compared.")
    return record
