"""The table that papers print: a row for each method, and a group of columns for each benchmark."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from reidbench._util.progress import notice
from reidbench.report import wording
from reidbench.report.benchmarks import Benchmark
from reidbench.report.published import published_results
from reidbench.report.rows import Row, code_tag, grouped, named_groups, origin_of, outside_training
from reidbench.report.table import Cell, Column, Table, Value
from reidbench.runs.provenance import setting_text, with_settings
from reidbench.runs.record import Record
from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

_ORIGIN_NOTES = {
    "checkpoint": "From a checkpoint that was trained elsewhere.",
    "model": "From a live model.",
    "features": "From features that were made elsewhere.",
}
_LEARNT = {
    "identities": "identity labels",
    "pairs": "aligned pairs, without identity labels",
    "neither": "neither identity labels nor aligned pairs",
}


@dataclass(frozen=True)
class Figures:
    """One method's result on one benchmark."""

    scores: Mapping[str, Cell]  # in %, by metric
    caveats: Sequence[str]
    details: Sequence[str]
    records: Sequence[Record] = ()  # one for each seed, the lowest first; none if it is published


@dataclass(frozen=True, eq=False)
class PaperRow:
    method: str
    suffix: str  # such as ", re-ranked" or " [code 1a2b3c]"
    parameters: Mapping[str, Value]  # its values of those that have a column
    learns_from: str | None
    assisted: bool  # by re-ranking or extra inputs
    published: bool = False
    figures: dict[Benchmark, Figures] = field(default_factory=dict)

    def name_with(self, parameters: Sequence[str]) -> str:
        """Return its name with these of its parameters: for example "Ours (align=1)"."""
        values = {name: value_text(self.parameters[name]) for name in parameters if name in self.parameters}
        return with_settings(self.method, values) + self.suffix

    def score(self, benchmark: Benchmark, metric: str) -> Cell | None:
        return self.figures[benchmark].scores.get(metric) if benchmark in self.figures else None


def parameter_value(record: Record, name: str) -> Value:
    """Return a parameter's value for a table, or None if the method has no such parameter."""
    values = record.method.parameters | record.method.settings
    if name not in values:
        return None
    return values[name] if isinstance(values[name], int | float) else setting_text(values[name])


def value_text(value: Value) -> str:
    return setting_text(value) if isinstance(value, bool) else Column("").text(value)


def value_order(value: Value) -> tuple[bool, Value]:
    return (False, value) if isinstance(value, int | float) else (True, value or "")


def in_order_of_values(records: Sequence[Record]) -> Iterator[Record]:
    """Sort each method's records by their settings. Their file names end in a hash, which is no order."""

    def order(names: Sequence[str], record: Record) -> list[tuple[bool, Value]]:
        return [value_order(parameter_value(record, name)) for name in names]

    for of_method in grouped(records, lambda record: record.method.name).values():
        yield from sorted(of_method, key=partial(order, _settings_in(of_method)))


def _settings_in(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.method.settings))


def measured_rows(benchmarks: Sequence[Benchmark], records: Sequence[Record]) -> list[PaperRow]:
    """Return a row for each model, in the order of `records`. A name is one row across data sets."""
    home = {id(record): benchmark for benchmark in benchmarks for record in benchmark.records}
    data_sets = list(grouped(records, lambda record: home[id(record)].data).values())
    varied, mixed_origins = _differences(data_sets)
    columns = list(dict.fromkeys(name for names in varied.values() for name in names))

    def unfilled_row(record: Record) -> PaperRow:
        method, suffix = record.method, _suffix(record, record.method.name in mixed_origins)
        name = (record.row and record.row.label) or method.name
        values = _shared_values([record], varied[method.name])
        return PaperRow(name, suffix, values, method.learns_from, record.rerank)

    labels = {id(record): unfilled_row(record).name_with(columns) for record in records}
    names = {
        id(record): name
        for same_data in data_sets
        for name, group in named_groups(same_data, lambda r: labels[id(r)], lambda r: home[id(r)]).items()
        for record in group
    }
    rows = []
    for name, group in grouped(_in_suite_order(records), lambda record: names[id(record)]).items():
        row, tags = unfilled_row(group[0]), name.removeprefix(labels[id(group[0])])
        for benchmark, seeds in grouped(group, lambda record: home[id(record)]).items():
            seeds.sort(key=lambda record: record.seed)
            row.figures[benchmark] = _measured(Row.of(name, seeds), benchmark, varied[group[0].method.name])
        rows.append(replace(row, suffix=row.suffix + tags, parameters=_shared_values(group, columns)))
    return rows


def _suffix(record: Record, with_origin: bool) -> str:
    origin = f", from {origin_of(record)}" if with_origin else ""
    source = f", trained on {outside_training(record)}" if outside_training(record) else ""
    options = {name: f"{value:g}" for name, value in record.rerank_options.items()}
    return origin + source + (with_settings(", re-ranked", options) if record.rerank else "")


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
            names = [name for record in of_method if record.row for name in record.row.varied]
            by_origin = grouped(of_method, lambda record: record.origin)
            if len(by_origin) > 1:
                mixed_origins.add(method)
            for alike in by_origin.values():
                names += [name for name in _settings_in(alike) if not _shared_values(alike, [name])]
            varied[method] = list(dict.fromkeys([*varied.get(method, ()), *names]))
    return varied, mixed_origins


def _shared_values(records: Sequence[Record], names: Sequence[str]) -> dict[str, Value]:
    values = {name: {parameter_value(record, name) for record in records} for name in names}
    return {name: found.pop() for name, found in values.items() if len(found) == 1 and None not in found}


def _measured(row: Row[Record], benchmark: Benchmark, varied: Sequence[str]) -> Figures:
    """Notes that the benchmark's other rows have too are details, as they do not affect the comparison."""
    first, caveats = row.first, row.caveats
    details: list[str] = []
    if first.origin in _ORIGIN_NOTES:
        caveats.append(_ORIGIN_NOTES[first.origin])
    caveats += wording.gap_note([first.gap_seconds])
    if first.protocol.resolved.get("gap") is not None:  # as in `later`, where the footage sets the gallery
        caveats.append(wording.gallery_note(benchmark.first.scores))
    minor = {*benchmark.common_notes, *row.repeats_note}
    for note, code in row.notes.items():
        # The row's name gives its outside training data already.
        is_detail = code == "outside_training" or (code is None and note in minor)
        (details if is_detail else caveats).append(note)
    settings = [f"{k}={setting_text(v)}" for k, v in first.method.settings.items() if k not in varied]
    if settings:
        details.append(f"Settings: {', '.join(settings)}.")
    if first.method.source and not first.method.builtin:
        details.append(f"Code {code_tag(first)}.")
    if first.rerank:
        details.append(wording.RERANKING_NOTE)
    league = "assisted" if first.rerank else "plain"
    scores = {
        name: Cell(100 * row.mean(name), spread=row.spread_in_percent(name), league=league)
        for name in first.metrics
    }
    return Figures(scores, list(dict.fromkeys(caveats)), details, row.records)


def published_rows(benchmarks: Sequence[Benchmark]) -> list[PaperRow]:
    """Return a row for each published method that was measured under one of the benchmarks' protocols."""
    rows: dict[tuple[int, str], PaperRow] = {}
    for benchmark in benchmarks:
        if reason := benchmark.why_unpublishable():
            notice(f"No published figures are shown for {benchmark.title}, because {reason}.")
            continue
        for found in published_results(benchmark.first.protocol.fingerprint):
            unfilled = PaperRow(found.label, " [published]", {}, found.learns_from, found.assisted, True)
            league = None if not benchmark.first.data.complete else "assisted" if found.assisted else "plain"
            scores = {name: Cell(value, league=league) for name, value in found.metrics.items()}
            details = [f"From {', '.join(filter(None, [found.source, found.url]))}.", *found.notes]
            row = rows.setdefault((found.year, found.label), unfilled)
            row.figures[benchmark] = Figures(scores, found.caveats, details)
    return [rows[key] for key in sorted(rows)]


def paper_table(
    rows: Sequence[PaperRow],
    benchmarks: Sequence[Benchmark],
    metrics: Sequence[str] | None,
    has_caption: bool,
) -> Table:
    """If no caption will be shown, as in CSV, each row's notes give its number of seeds."""
    shown = [(benchmark, name) for benchmark in benchmarks for name in benchmark.metrics(metrics)]
    parameters = dict.fromkeys(name for row in rows for name in row.parameters)
    rows = sorted((row for row in rows if any(row.score(*column) for column in shown)), key=_section)
    learnt = {row.learns_from for row in rows if row.learns_from}
    flops = [_cost(row, "flops", 1e9) for row in rows]
    columns = [
        Column("Method", [row.method + row.suffix for row in rows]),
        *(Column(name, [row.parameters.get(name) for row in rows]) for name in parameters),
        Column("Learns from", [wording.LEARNS_FROM[row.learns_from] for row in rows if len(learnt) > 1]),
        Column("Params (M)", [_cost(row, "parameters", 1e6) for row in rows], 2),
        Column("FLOPs (G)", flops, 2),
    ]
    for benchmark, name in shown:
        cells, groups = [row.score(benchmark, name) for row in rows], (benchmark.data, benchmark.heading)
        columns.append(Column(ALL_HEADINGS[name], cells, 2, "high", groups=groups))

    shared, caveats = _placed_caveats(rows, benchmarks)
    if len(learnt) > 1:
        shared.append(wording.LEARNS_FROM_NOTE)
    elif learnt:
        shared.append(f"Trained rows learnt from {_LEARNT[learnt.pop()]}.")
    details = [f"Protocols: {', '.join(dict.fromkeys(each.first.protocol.name for each in benchmarks))}."]
    if any(flops):
        details.append("FLOPs are for one image, and count a multiplication with its addition as one.")
    counts = sorted({len(figures.records) for row in rows for figures in row.figures.values()} - {0, 1})

    def details_of(figures: Figures) -> Sequence[str]:
        if len(figures.records) < 2 or (has_caption and len(counts) == 1):
            return figures.details
        return [f"Averaged over {len(figures.records)} seeds.", *figures.details]

    return Table(
        f"Re-identification on {wording.joined([*dict.fromkeys(each.data for each in benchmarks)], 'and')}",
        columns,
        _caption(rows, counts, has_dir=any(name in OPEN_SET_HEADINGS for _, name in shown)),
        shared,
        caveats,
        details,
        [_with_places({at: details_of(found) for at, found in row.figures.items()}) for row in rows],
        [number for number in range(1, len(rows)) if _section(rows[number]) != _section(rows[number - 1])],
    )


def _section(row: PaperRow) -> tuple[bool, bool]:
    return row.assisted, not row.published


def _cost(row: PaperRow, name: str, unit: float) -> Value:
    """The cost, or its range if the network differs between data sets."""
    records = [record for figures in row.figures.values() for record in figures.records if record.cost]
    values = [getattr(record.cost, name) / unit for record in records]
    if not values:
        return None
    if max(values) < 0.005:
        return "< 0.01"
    low, high = f"{min(values):.2f}", f"{max(values):.2f}"
    return max(values) if low == high else f"{low} to {high}"


def _caption(rows: Sequence[PaperRow], seed_counts: Sequence[int], has_dir: bool) -> list[str]:
    notes = ["Scores are in %, and the best of each column is in bold."]
    if seed_counts:
        notes.append(f"Scores with ± are the mean and s.d. over {' or '.join(map(str, seed_counts))} seeds.")
    if has_dir:
        notes.append("DIR@x is the detection and identification rate at rank 1, at a false-alarm rate of x.")
    if any(row.assisted for row in rows):
        notes.append("Rows with re-ranking or extra inputs come last, and compete only with each other.")
    if quoted_on := [benchmark for row in rows if row.published for benchmark in row.figures]:
        notes.append("Published rows are quoted, and were not measured with reidbench.")
    if not all(benchmark.first.data.complete for benchmark in quoted_on):
        notes.append("They are for whole data sets, and cannot be compared with scores on an incomplete one.")
    return notes


def _placed_caveats(
    rows: Sequence[PaperRow], benchmarks: Sequence[Benchmark]
) -> tuple[list[str], list[list[str]]]:
    """Return the caveats that hold for all measured rows of some benchmarks, and each row's other ones."""
    measured = {
        at: [row.figures[at].caveats for row in rows if at in row.figures and not row.published]
        for at in benchmarks
    }
    general = {}  # each with the words that say where it holds
    for text in dict.fromkeys(text for column in measured.values() for caveats in column for text in caveats):
        holding = {at for at, column in measured.items() if any(text in caveats for caveats in column)}
        if all(text in caveats for at in holding for caveats in measured[at]):
            general[text] = _place(holding, benchmarks)
    shared, by_place = [], grouped(general, general.__getitem__)
    for place in sorted(by_place, key=bool):
        subject = f"Measured rows on {place}" if place else "Measured rows: "
        shared.append((subject if any(row.published for row in rows) else place) + " ".join(by_place[place]))
    others = [
        {at: [text for text in found.caveats if text not in general] for at, found in row.figures.items()}
        for row in rows
    ]
    return shared, list(map(_with_places, others))


def _with_places(notes: Mapping[Benchmark, Sequence[str]]) -> list[str]:
    """Return one row's notes, each with the benchmarks that it is about, unless it is about all."""
    texts = dict.fromkeys(text for of_benchmark in notes.values() for text in of_benchmark)
    return [_place({at for at in notes if text in notes[at]}, list(notes)) + text for text in texts]


def _place(holding: set[Benchmark], among: Sequence[Benchmark]) -> str:
    """The words before a note that name its data sets or protocols, or "" if it holds for all."""
    if holding.issuperset(among):
        return ""
    places = []
    for data, columns in grouped(among, lambda benchmark: benchmark.data).items():
        places += [data] if holding.issuperset(columns) else [at.title for at in columns if at in holding]
    return f"{'; '.join(places)}: "
