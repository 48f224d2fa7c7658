"""Group records into the benchmarks that head a paper's table: a data set, and a protocol on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from reidbench._util.hashing import digest
from reidbench._util.names import natural_order
from reidbench.protocol.schema import load_protocol, protocol_names
from reidbench.report.boards.reid import conditions, has_earlier_draws
from reidbench.report.boards.rows import grouped
from reidbench.report.paper.folds import folds_of, has_all_folds
from reidbench.runs.record import Record
from reidbench.scoring.metrics import OPEN_SET_HEADINGS


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Records whose scores can be compared."""

    data: str  # the heading of its data set
    heading: str  # that of its protocol, unique within the data set
    records: Sequence[Record]

    @property
    def title(self) -> str:
        return f"{self.data}, {self.heading}"

    def metrics(self, chosen: Sequence[str] | None) -> list[str]:
        """Return its columns: those of the chosen metrics that it has, or else the usual ones."""
        first = self.records[0]
        usual = ("rank1", *OPEN_SET_HEADINGS) if first.dir_curve else ("rank1", "map", "minp")
        return [name for name in chosen or usual if name in first.metrics]


def benchmarks_of(records: Sequence[Record]) -> list[Benchmark]:
    """Return the benchmarks. The data sets keep the order in which the records first name them."""
    data_sets = list(grouped(records, lambda r: (r.data.fingerprint, r.split, _lone_folds(r))).values())
    titles = [[_data_title(own[0]), own[0].data.fingerprint[:8]] for own in data_sets]
    found = []
    for title, same_data in zip(_told_apart(titles), data_sets, strict=True):
        columns = list(grouped(same_data, comparable).values())
        columns.sort(key=lambda own: natural_order(own[0].protocol.name))
        headings = [[_heading(own[0]), own[0].protocol.name, comparable(own[0])[:8]] for own in columns]
        found += [Benchmark(title, *column) for column in zip(_told_apart(headings), columns, strict=True)]
    return found


def comparable(record: Record) -> str:
    """A key that records share if their scores can be compared."""
    return digest(conditions(record))


def _lone_folds(record: Record) -> tuple[int, ...]:
    return () if has_all_folds(record) else folds_of(record)


def _data_title(record: Record) -> str:
    expected = record.protocol.resolved.get("expects") or {}
    name = record.data.name
    if not record.data.simulated and _letters(name) in _letters(expected.get("name", "")):
        name = expected.get("name", name)  # as papers spell it
    marks = {
        "simulated": record.data.simulated,
        "incomplete": not record.data.complete,
        "validation": record.split == "val",
        f"fold {', '.join(map(str, folds_of(record)))} alone": not has_all_folds(record),
    }
    held = [mark for mark, holds in marks.items() if holds]
    return f"{name} ({', '.join(held)})" if held else name


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _heading(record: Record) -> str:
    """The protocol's own heading. A record from before that key takes it from the installed protocol."""
    protocol = record.protocol
    heading = protocol.resolved.get("heading") or _installed_heading(record) or protocol.name
    if has_earlier_draws(record):
        heading += " (earlier draws)"
    return heading if record.ap == "step" else f"{heading}, {record.ap} AP"


def _installed_heading(record: Record) -> str:
    if record.protocol.name not in protocol_names():
        return ""
    protocol = load_protocol(record.protocol.name)
    return protocol.heading if protocol.fingerprint == record.protocol.fingerprint else ""


def _told_apart(candidates: Sequence[Sequence[str]]) -> list[str]:
    """Each item is a heading followed by details. Add the first detail that makes the heading unique."""
    headings = []
    for heading, *details in candidates:
        others = [other[1:] for other in candidates if other[0] == heading]
        unique = (text for i, text in enumerate(details) if [own[i] for own in others].count(text) == 1)
        headings.append(heading if len(others) == 1 else f"{heading} [{next(unique, details[-1])}]")
    return headings
