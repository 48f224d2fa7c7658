"""The rows of a paper's table: each is one method's results, measured or published, across the benchmarks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from reidbench.report.paper_columns import Benchmark
from reidbench.report.published import published_results
from reidbench.report.rows import Row, code_tag, grouped, named_groups, origin_text, outside_training
from reidbench.report.table import Column, Value
from reidbench.report.wording import RERANKING_NOTE, gallery_note, gap_note
from reidbench.runs.provenance import Cost, setting_text
from reidbench.runs.record import Record

_ORIGIN_NOTES = {
    "checkpoint": "From a checkpoint that was trained elsewhere.",
    "model": "From a live model.",
    "features": "From features that were made elsewhere.",
}


@dataclass(frozen=True)
class Figures:
    """One method's result on one benchmark."""

    means: Mapping[str, float]  # in %
    caveats: Sequence[str]
    details: Sequence[str]
    seeds: Row[Record] | None = None  # None if it is published
    comparable: bool = True  # with the measured results of its benchmark

    @property
    def seed_count(self) -> int:
        return len(self.seeds.records) if self.seeds else 0

    @property
    def costs(self) -> list[Cost]:
        return [record.cost for record in self.seeds.records if record.cost] if self.seeds else []


@dataclass(frozen=True, eq=False)
class PaperRow:
    method: str
    suffix: str = ""  # such as ", re-ranked" or " [code 1a2b3c]"
    parameters: Mapping[str, Value] = field(default_factory=dict)  # its values of those that have a column
    learns_from: str | None = None
    assisted: bool = False  # by re-ranking or extra inputs
    published: bool = False
    figures: dict[Benchmark, Figures] = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        return self.method + self.suffix

    def name_with(self, parameters: Sequence[str]) -> str:
        """Return its name for a figure, which has no columns: for example "Ours (align=1)"."""
        values = {name: self.parameters[name] for name in parameters if self.parameters.get(name) is not None}
        listed = ", ".join(f"{name}={value_text(value)}" for name, value in values.items())
        return f"{self.method} ({listed}){self.suffix}" if listed else self.short_name

    def score(self, benchmark: Benchmark, metric: str) -> float | None:
        return self.figures[benchmark].means.get(metric) if benchmark in self.figures else None


def parameter_value(record: Record, name: str) -> Value:
    """Return a parameter's value for a table, or None if the method has no such parameter."""
    method = record.method
    values = {**method.parameters, **method.settings}
    if name not in values:
        return None
    return values[name] if isinstance(values[name], int | float) else setting_text(values[name])


def value_text(value: Value) -> str:
    return setting_text(value) if isinstance(value, bool) else Column("").text(value)


def value_order(value: Value) -> tuple[bool, Value]:
    return (False, value) if isinstance(value, int | float) else (True, value or "")


def in_order_of_values(records: Sequence[Record]) -> list[Record]:
    """Sort each method's records by their settings. Their file names end in a hash, which is no order."""

    def order(names: Sequence[str], record: Record) -> list[tuple[bool, Value]]:
        return [value_order(parameter_value(record, name)) for name in names]

    ordered = []
    for of_method in grouped(records, lambda record: record.method.name).values():
        names = list(dict.fromkeys(name for record in of_method for name in record.method.settings))
        ordered += sorted(of_method, key=partial(order, names))
    return ordered


def measured_rows(benchmarks: Sequence[Benchmark], records: Sequence[Record]) -> list[PaperRow]:
    """Return a row for each model, in the order of `records`. A name is one row across data sets."""
    home = {id(record): benchmark for benchmark in benchmarks for record in benchmark.records}
    data_sets = list(grouped(records, lambda record: home[id(record)].data).values())
    varied, mixed_origins = _differences(data_sets)
    columns = list(dict.fromkeys(name for names in varied.values() for name in names))

    def heading(record: Record) -> PaperRow:
        origin = f", from {origin_text(record)}" if record.method.name in mixed_origins else ""
        source = f", trained on {outside_training(record)}" if outside_training(record) else ""
        values = {name: parameter_value(record, name) for name in varied[record.method.name]}
        given = record.row.label if record.row else None
        return PaperRow(given or record.method.name, origin + source + _reranking(record), values)

    headings = {id(record): heading(record) for record in records}
    labels = {key: row.name_with(columns) for key, row in headings.items()}
    names = {
        id(record): name
        for same_data in data_sets
        for name, group in named_groups(same_data, lambda r: labels[id(r)], lambda r: home[id(r)]).items()
        for record in group
    }
    common_notes = {benchmark: benchmark.common_notes() for benchmark in benchmarks}
    rows = []
    for name, group in grouped(_in_suite_order(records), lambda record: names[id(record)]).items():
        first, figures = group[0], {}
        for benchmark, seeds in grouped(group, lambda record: home[id(record)]).items():
            row = Row.of(name, sorted(seeds, key=lambda record: record.seed))
            figures[benchmark] = _measured(row, benchmark, varied[first.method.name], common_notes[benchmark])
        start = headings[id(first)]
        suffix = start.suffix + name.removeprefix(labels[id(first)])
        values = _shared_values(group, columns)
        rows.append(
            PaperRow(start.method, suffix, values, first.method.learns_from, first.rerank, False, figures)
        )
    return rows


def _reranking(record: Record) -> str:
    options = ", ".join(f"{key}={value:g}" for key, value in record.rerank_options.items())
    return "" if not record.rerank else f", re-ranked ({options})" if options else ", re-ranked"


def _in_suite_order(records: Sequence[Record]) -> list[Record]:
    """Put the records of suites in their order. The others keep their places."""
    of_suites = iter(sorted((r for r in records if r.row), key=lambda r: r.row.position if r.row else 0))
    return [next(of_suites) if record.row else record for record in records]


def _differences(data_sets: Sequence[Sequence[Record]]) -> tuple[dict[str, list[str]], set[str]]:
    """Return each method's varied parameters, and the methods whose results are of several origins.

    Only a difference within one data set counts. A checkpoint, a number of classes or a preset that differs
    between data sets does not split a row.
    """
    varied: dict[str, list[str]] = {}
    mixed_origins = set()
    for records in data_sets:
        for method, of_method in grouped(records, lambda record: record.method.name).items():
            names = varied.setdefault(method, [])
            names += [name for record in of_method if record.row for name in record.row.varied]
            by_origin = grouped(of_method, lambda record: record.origin)
            if len(by_origin) > 1:
                mixed_origins.add(method)
            for alike in by_origin.values():
                given = dict.fromkeys(name for record in alike for name in record.method.settings)
                names += [name for name in given if len({parameter_value(r, name) for r in alike}) > 1]
    return {method: list(dict.fromkeys(names)) for method, names in varied.items()}, mixed_origins


def _shared_values(records: Sequence[Record], names: Sequence[str]) -> dict[str, Value]:
    values = {name: {parameter_value(record, name) for record in records} for name in names}
    return {name: found.pop() for name, found in values.items() if len(found) == 1 and None not in found}


def _measured(row: Row[Record], benchmark: Benchmark, varied: Sequence[str], common: set[str]) -> Figures:
    """Notes that the benchmark's other rows have too are details, as they do not affect the comparison."""
    first, caveats, details = row.first, row.caveats, []
    if first.origin in _ORIGIN_NOTES:
        caveats.append(_ORIGIN_NOTES[first.origin])
    if len(row.records) > 1:
        details.append(f"Mean ± s.d. over {len(row.records)} seeds.")
    if first.gap_seconds is not None:
        caveats.append(gap_note(first.gap_seconds))
    if first.protocol.resolved.get("gap") is not None:  # as in `later`, where the footage sets the gallery
        caveats.append(gallery_note(benchmark.first.scores))
    for note in row.notes:
        code = row.note_code(note)
        # The row's name gives its outside training data already.
        is_detail = code == "outside_training" or (code is None and note in {*common, *row.repeats_note})
        (details if is_detail else caveats).append(note)
    settings = [f"{k}={setting_text(v)}" for k, v in first.method.settings.items() if k not in varied]
    if settings:
        details.append(f"Settings: {', '.join(settings)}.")
    if first.method.source and not first.method.builtin:
        details.append(f"Code {code_tag(first)}.")
    if first.rerank:
        details.append(RERANKING_NOTE)
    return Figures(
        {name: 100 * row.mean(name) for name in first.metrics}, list(dict.fromkeys(caveats)), details, row
    )


def published_rows(benchmarks: Sequence[Benchmark]) -> list[PaperRow]:
    """Return a row for each published method that was measured under one of the benchmarks' protocols."""
    rows: dict[tuple[int, str], PaperRow] = {}
    for benchmark in benchmarks:
        if benchmark.why_unpublishable():
            continue
        for found in published_results(benchmark.first.protocol.fingerprint):
            empty = PaperRow(
                found.label, " [published]", {}, found.learns_from, found.assisted, published=True
            )
            row = rows.setdefault((found.year, found.label), empty)
            details = [f"From {found.citation}.", *found.notes]
            row.figures[benchmark] = Figures(
                found.metrics, found.caveats, details, None, benchmark.first.data.complete
            )
    return [rows[key] for key in sorted(rows)]
