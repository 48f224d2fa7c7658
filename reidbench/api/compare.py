"""`reidbench.compare`: test whether two methods differ by more than chance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reidbench._util.files import user_path
from reidbench.errors import UserError, unknown
from reidbench.report.rows import Row, conditions, gather, main_metrics, named_groups, origin_of
from reidbench.report.wording import certain_ranks
from reidbench.runs.record import Record
from reidbench.runs.verification import load_sound_record
from reidbench.scoring.metrics import ALL_HEADINGS
from reidbench.scoring.seeds import difference_over_seeds

Records = str | Path | Record | Iterable[str | Path | Record]


@dataclass(frozen=True)
class Difference:
    """One metric of two methods, as fractions from 0 to 1.

    Attributes:
        a: The first method's value, averaged over its seeds.
        b: The same for the second method.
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
        a: The name of the first method.
        b: The name of the second method.
        metrics: For each metric, both values, their difference and its 95% interval.
        identities: The number of test identities that the intervals rest on.
        better: "a" or "b", by the chosen metric, or None if the difference's interval includes 0.
        verdict: The conclusion, as a sentence.
        seeds: Each method's seeds, as text, under the keys "a" and "b".
        notes: The records' caveats, under the keys "a", "b" and "both".
        scope: What the intervals cover, and what they cannot know, in a few sentences.
        certain: The metrics that are 100% for any method, such as "rank20" in a gallery of 11.
    """

    a: str
    b: str
    metrics: dict[str, Difference]
    identities: int
    better: str | None
    verdict: str
    seeds: dict[str, str]
    notes: dict[str, list[str]]
    scope: str
    certain: list[str]


def compare(
    a: Records, b: Records | None = None, *, against: Records | None = None, metric: str | None = None
) -> Comparison:
    """Test whether one method is better than another, from records of the same data and protocol.

    The intervals cover the choice of test identities. With several seeds of each method, they also cover the
    luck of training.

    Args:
        a: A record or the path of its `.json` file, or a list with one for each seed of a method.
        b: The same for the method to compare it with.
        against: The other method's records, in place of `b`, as in the command's `--against`.
        metric: The metric that decides the verdict, such as "rank1", "map" or "minp". By default it is
            "rank1", or for an open set "dir_far10".

    Returns:
        Each metric's difference with its 95% interval, and a verdict.

    Raises:
        UserError: If the records differ in their data, protocol, split or definition of AP, or if one
            side's records are not seeds of one method.

    Example:
        ```python
        comparison = reidbench.compare(["A1.json", "A2.json"], against=["B1.json", "B2.json"], metric="map")
        print(comparison.verdict, comparison.metrics["map"].interval)
        ```
    """
    if metric is not None and metric not in ALL_HEADINGS:
        raise unknown("metric", metric, ALL_HEADINGS)
    if (b is None) == (against is None):
        raise UserError("Give two records, or one method's records and then `against` with the other's.")
    sides = _loaded(a), _loaded(against if b is None else b)
    _check_comparable([*sides[0], *sides[1]])
    first, second = _one_row(sides[0], "A"), _one_row(sides[1], "B")
    metric = metric or main_metrics(first.first)[0]
    if metric not in first.first.metrics:
        raise UserError(f"Only open-set records have {metric}. Run both methods with --protocol open-set.")

    rows = {"A": first, "B": second}
    repeated = [side for side, row in rows.items() if len(row.records) > 1]
    lone = [side for side, row in rows.items() if len(row.records) == 1 and _may_depend_on_seed(row)]
    scores = [[record.scores for record in row.records] for row in (first, second)]
    metrics = {
        name: Difference(first.mean(name), second.mean(name), first.mean(name) - second.mean(name), bounds)
        for name, bounds in difference_over_seeds(scores[0], scores[1], len(lone)).items()
    }
    low, high = metrics[metric].interval
    better = "a" if low > 0 else "b" if high < 0 else None
    heading, names = ALL_HEADINGS[metric], _names(first.first, second.first)
    if better:
        points = 100 * abs(metrics[metric].difference)
        verdict = f"{better.upper()}, {names[better]}, is better in {heading}, by {points:.2f} points."
    else:
        verdict = f"No clear difference in {heading}: the 95% interval includes 0."
    notes = {
        "a": [note for note in first.notes if note not in second.notes],
        "b": [note for note in second.notes if note not in first.notes],
        "both": [note for note in first.notes if note in second.notes],
    }
    seeds, identities = {"a": first.seeds, "b": second.seeds}, first.first.scores.identities
    scope, certain = _scope(identities, repeated, lone), certain_ranks(first.first.scores)
    return Comparison(
        names["a"], names["b"], metrics, identities, better, verdict, seeds, notes, scope, certain
    )


def _check_comparable(records: Sequence[Record]) -> None:
    found = [conditions(record) for record in records]
    if differing := [name for name in found[0] if len({each[name] for each in found}) > 1]:
        raise UserError(
            f"These records differ in their {' and '.join(differing)}, so their scores cannot be compared. "
            "Run both methods with the same --data, data options and --protocol."
        )


def _one_row(records: Sequence[Record], side: str) -> Row[Record]:
    row, *others = rows = gather(records)
    if others:
        names = "; ".join(row.name for row in rows)
        raise UserError(
            f"The records of {side} are not seeds of one method: they are {names}. "
            "Give records that differ only in their seed. In `score`, give each training its own --seed."
        )
    weights = [fold.weights for record in row.records for fold in record.training[:1] if fold.weights]
    if len(set(weights)) < len(weights):
        raise UserError(
            f"Some records of {side} were scored with the same trained weights, so they would understate the "
            "luck of training. Give one record for each training."
        )
    return row


def _may_depend_on_seed(row: Row[Record]) -> bool:
    """False if the method trains nothing, or if separate runs with other seeds gave the same result."""
    record = row.first
    return record.origin != "run" or bool(record.training and not row.repeats)


def _scope(identities: int, repeated: Sequence[str], lone: Sequence[str]) -> str:
    """`repeated` are the sides with several seeds, and `lone` those that were trained only once."""
    covered = f"The intervals cover the choice of {identities} test identities"
    if not (lone or repeated):
        return f"{covered}. Neither result depends on the luck of training."
    if not lone:
        return f"{covered} and the luck of training."
    if repeated:
        return (
            f"{covered} and the luck of training. {lone[0]} has one seed, so its luck is unknown, and is "
            f"assumed to be like {repeated[0]}'s."
        )
    return (
        f"{covered}. They leave out the luck of training: with one seed of {' and of '.join(lone)}, nothing "
        "shows whether another seed would change the verdict. Give two or more seeds a side, with --against."
    )


def _names(first: Record, second: Record) -> dict[str, str]:
    """Name the records as a board would, and say where each came from unless reidbench ran it."""
    groups, names = named_groups([first, second]), {}
    for side, record in (("a", first), ("b", second)):
        name = next(name for name, group in groups.items() if any(member is record for member in group))
        is_said = record.origin == "run" or origin_of(record) in name.removeprefix(record.label)
        names[side] = name if is_said else f"{name} (from {origin_of(record)})"
    return names


def _loaded(given: Any) -> list[Record]:
    is_one = isinstance(given, str | Record) or not isinstance(given, Iterable)
    sources = [given] if is_one else list(given)
    if not (sources and all(isinstance(one, str | Path | Record) for one in sources)):
        raise UserError("Give each method as a record, a path or a list of them. A run's is `result.record`.")
    return [source if isinstance(source, Record) else _read(user_path(source)) for source in sources]


def _read(path: Path) -> Record:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give a .json record that `run`, `score` or `suite` wrote.")
    record = load_sound_record(path)
    if not isinstance(record, Record):
        raise UserError(f"{path} is a {record.kind} record. Only re-identification records can be compared.")
    return record
