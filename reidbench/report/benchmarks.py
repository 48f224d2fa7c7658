"""Group records into the benchmarks that head a paper's table: a data set, and a protocol on it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reidbench._util.hashing import digest
from reidbench._util.names import natural_order
from reidbench.protocol.rules import shares_a_model
from reidbench.protocol.schema import load_protocol, protocol_names
from reidbench.report.published import published_results
from reidbench.report.rows import conditions_digest, grouped, has_earlier_draws, is_named
from reidbench.runs.record import FIGURES, Record
from reidbench.scoring.metrics import OPEN_SET_HEADINGS
from reidbench.scoring.scores import summarise


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Records whose scores can be compared."""

    data: str  # the heading of its data set
    heading: str  # that of its protocol, unique within the data set
    records: Sequence[Record]

    @property
    def title(self) -> str:
        return f"{self.data}, {self.heading}"

    @property
    def first(self) -> Record:
        return self.records[0]

    def metrics(self, chosen: Sequence[str] | None) -> list[str]:
        """Return its columns: those of the chosen metrics that it has, or else the usual ones."""
        usual = ("rank1", *OPEN_SET_HEADINGS) if self.first.dir_curve else ("rank1", "map", "minp")
        return [name for name in chosen or usual if name in self.first.metrics]

    @cached_property
    def common_notes(self) -> set[str]:
        return set(self.first.notes).intersection(*(record.notes for record in self.records))

    def why_unpublishable(self) -> str:
        """Say why no published figure can stand in its columns, or return ""."""
        record = self.first
        reasons = {
            "its data is simulated": record.data.simulated,
            "it is the validation split": record.split == "val",
            "it is one fold of several": not _has_all_folds(record),
            "papers use another definition of AP": record.ap != "step",
            "none is known for its protocol": not published_results(record.protocol.fingerprint),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


def benchmarks_of(records: Sequence[Record]) -> list[Benchmark]:
    """Return the benchmarks. The data sets keep the order in which the records first name them."""
    data_sets = list(grouped(records, _scored_data).values())
    titles = [[_data_title(group[0]), group[0].data.fingerprint[:8]] for group in data_sets]
    found = []
    for title, same_data in zip(_told_apart(titles), data_sets, strict=True):
        columns = list(grouped(same_data, conditions_digest).values())
        columns.sort(key=lambda group: natural_order(group[0].protocol.name))
        firsts = [group[0] for group in columns]
        headings = [[_heading(first), first.protocol.name, conditions_digest(first)[:8]] for first in firsts]
        found += [Benchmark(title, *column) for column in zip(_told_apart(headings), columns, strict=True)]
    return found


def _scored_data(record: Record) -> Hashable:
    return record.data.fingerprint, record.split, () if _has_all_folds(record) else tuple(record.folds)


def _data_title(record: Record) -> str:
    expected = record.protocol.resolved.get("expects") or {}
    name = record.data.name
    if not record.data.simulated and _letters(name) in _letters(expected.get("name", "")):
        name = expected.get("name", name)  # as papers spell it
    marks = {
        "simulated": record.data.simulated,
        "incomplete": not record.data.complete,
        "validation": record.split == "val",
        f"fold {', '.join(map(str, record.folds))} alone": not _has_all_folds(record),
    }
    held = [mark for mark, holds in marks.items() if holds]
    return f"{name} ({', '.join(held)})" if held else name


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _heading(record: Record) -> str:
    """The protocol's heading. A record from before that key takes it from the installed protocol."""
    protocol, heading = record.protocol, record.protocol.resolved.get("heading")
    if not heading and protocol.name in protocol_names():
        installed = load_protocol(protocol.name)
        heading = installed.heading if installed.fingerprint == protocol.fingerprint else ""
    heading = heading or protocol.name
    if has_earlier_draws(record):
        heading += " (earlier draws)"
    return heading if record.ap == "step" else f"{heading}, {record.ap} AP"


def _told_apart(candidates: Sequence[Sequence[str]]) -> list[str]:
    """Each item is a heading followed by details. Add the first detail that makes the heading unique."""
    headings = []
    for heading, *details in candidates:
        others = [other[1:] for other in candidates if other[0] == heading]
        unique = (text for i, text in enumerate(details) if [other[i] for other in others].count(text) == 1)
        headings.append(heading if len(others) == 1 else f"{heading} [{next(unique, details[-1])}]")
    return headings


def with_folds_joined(records: Sequence[Record]) -> list[Record]:
    """Replace each full set of one model's single folds with one record. Other records stay as they are."""
    whole = {_draws(record): record.split_fingerprint for record in records if _has_all_folds(record)}
    kept = []
    for parts in grouped(records, _model).values():
        folds = sorted(fold for part in parts for fold in part.folds)
        files = [tuple(source.digest for source in part.sources) for part in parts if part.sources]
        is_fair = not shares_a_model(files) or all(part.options.get("unseen") for part in parts)
        if len(parts) > 1 and folds == list(range(1, _fold_count(parts[0]) + 1)) and is_fair:
            kept.append(_joined(sorted(parts, key=lambda part: part.folds), whole.get(_draws(parts[0]))))
        else:
            kept += parts
    return kept


def _fold_count(record: Record) -> int:
    return record.protocol.resolved.get("folds", 1)


def _has_all_folds(record: Record) -> bool:
    return len(record.folds) >= _fold_count(record)


def _draws(record: Record) -> Hashable:
    return record.data.fingerprint, record.protocol.fingerprint, record.split


def _model(record: Record) -> Hashable:
    """What the folds of one result share. Their checkpoints differ, so only a name or a key can say."""
    if _has_all_folds(record):
        return id(record)
    identity = is_named(record) or record.method.key or id(record)
    return _draws(record), record.ap, record.origin, record.label, record.seed, identity


def _joined(parts: Sequence[Record], split_fingerprint: str | None) -> Record:
    def distinct(name: str) -> list[str]:
        return list(dict.fromkeys(item for part in parts for item in getattr(part, name)))

    scores = summarise([trial for part in parts for trial in part.scores.trials], parts[0].ap)
    lone_fold_notes = {part.lone_fold_note for part in parts}
    joined: dict[str, Any] = {name: getattr(scores, name) for name in FIGURES} | {
        "trials": [trial for part in parts for trial in part.trials],
        "training": [fold for part in parts for fold in part.training],
        "sources": [source for part in parts for source in part.sources],
        "notes": [note for note in distinct("notes") if note not in lone_fold_notes],
        "note_codes": {note: code for part in parts for note, code in part.note_codes.items()},
        "overrides": distinct("overrides"),
        "unchecked": distinct("unchecked"),
        "split_fingerprint": split_fingerprint or digest([part.split_fingerprint for part in parts]),
    }
    return Record(**{name: getattr(parts[0], name) for name in Record.model_fields} | joined)
