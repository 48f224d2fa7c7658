"""Lay records out as a paper's table, and place each caveat on the rows or columns that it concerns."""

from collections.abc import Iterable, Sequence

from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.report.boards.rows import grouped, outcome, seeds_of, sources_of
from reidbench.report.paper.columns import Benchmark, benchmarks_of, comparable
from reidbench.report.paper.folds import with_folds_joined
from reidbench.report.paper.rows import MethodRow, Result, measured_rows, published_rows, why_unpublishable
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.record import Record
from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

_COSTS = {"parameters": ("Params (M)", 1e6), "flops": ("FLOPs (G)", 1e9)}


def paper_table(records: Sequence[Record], metrics: Sequence[str] | None, published: bool) -> Table:
    records = with_folds_joined(_without_copies(records))
    if metrics and not (records := [record for record in records if record.metrics.keys() & metrics]):
        raise UserError(f"Only open-set records have {' and '.join(metrics)}, and there are none here.")
    benchmarks = benchmarks_of(records)
    shown = [(benchmark, name) for benchmark in benchmarks for name in benchmark.metrics(metrics)]
    rows = measured_rows(benchmarks, records)
    if published:
        rows += published_rows(benchmarks)
        for benchmark in benchmarks:
            if reason := why_unpublishable(benchmark):
                notice(f"No published figures stand beside {benchmark.title}: {reason}.")
    rows = [
        row
        for row in rows
        if any(own in row.results and name in row.results[own].means for own, name in shown)
    ]
    rows.sort(key=_section)
    has_costs = any(result.costs for row in rows for result in row.results.values())
    costs = list(_COSTS) if has_costs else []
    columns = [
        Column("Method"),
        *(Column(_COSTS[name][0], 2) for name in costs),
        *(
            Column(ALL_HEADINGS[name], 2, "high", groups=(benchmark.data, benchmark.heading))
            for benchmark, name in shown
        ),
    ]
    cells = [
        [
            Cell(row.name),
            *(_cost_cell(row, name) for name in costs),
            *(_score_cell(row, benchmark, name) for benchmark, name in shown),
        ]
        for row in rows
    ]
    shared, own = _placed_notes(rows, benchmarks)
    return Table(
        _title(benchmarks),
        columns,
        cells,
        _caption(rows, benchmarks, has_costs, has_dir=any(name in OPEN_SET_HEADINGS for _, name in shown)),
        shared,
        own,
        [number for number in range(1, len(rows)) if _section(rows[number]) != _section(rows[number - 1])],
    )


def _without_copies(records: Sequence[Record]) -> list[Record]:
    """A record may be given twice, or saved twice by a script that ran again."""

    def identity(record: Record) -> tuple[object, ...]:
        method = record.label, record.method.preset, record.method.key, record.origin
        return *method, *sources_of(record), seeds_of(record), comparable(record), outcome(record)

    return [copies[0] for copies in grouped(records, identity).values()]


def _section(row: MethodRow) -> tuple[bool, bool]:
    return row.assisted, not row.published


def _score_cell(row: MethodRow, benchmark: Benchmark, metric: str) -> Cell:
    if (result := row.results.get(benchmark)) is None:
        return Cell()
    league = "assisted" if row.assisted else "plain"
    return Cell(
        result.means.get(metric),
        spread=result.spreads.get(metric),
        league=league if result.comparable else None,
    )


def _cost_cell(row: MethodRow, name: str) -> Cell:
    """The cost, or its range if the network differs between data sets."""
    values = [getattr(cost, name) / _COSTS[name][1] for own in row.results.values() for cost in own.costs]
    if not values:
        return Cell()
    if max(values) < 0.005:
        return Cell("< 0.01")
    low, high = f"{min(values):.2f}", f"{max(values):.2f}"
    return Cell(max(values) if low == high else f"{low} to {high}")


def _title(benchmarks: Sequence[Benchmark]) -> str:
    *others, last = dict.fromkeys(benchmark.data for benchmark in benchmarks)
    return (
        f"Re-identification on {', '.join(others)} and {last}" if others else f"Re-identification on {last}"
    )


def _caption(
    rows: Sequence[MethodRow], benchmarks: Sequence[Benchmark], has_costs: bool, has_dir: bool
) -> list[str]:
    protocols = ", ".join(dict.fromkeys(benchmark.records[0].protocol.name for benchmark in benchmarks))
    notes = [f"Scores are in %, and the best of each column is in bold. Protocols: {protocols}."]
    if has_dir:
        notes.append("DIR@x is the detection and identification rate at rank 1, at a false-alarm rate of x.")
    if any(row.assisted for row in rows):
        notes.append("Rows with re-ranking or extra inputs come last, and compete only with each other.")
    if any(row.published for row in rows):
        notes.append("Published rows are quoted from their sources, and were not measured with reidbench.")
    if any(not own.comparable for row in rows for own in row.results.values()):
        notes.append(
            "They are of whole data sets, so scores on an incomplete one cannot be compared with them."
        )
    if has_costs:
        notes.append("FLOPs are for one image, and count a multiplication with its addition as one.")
    return notes


def _placed_notes(
    rows: Sequence[MethodRow], benchmarks: Sequence[Benchmark]
) -> tuple[list[str], list[list[str]]]:
    """Return the notes that hold for all measured results of some columns, and each row's other notes."""
    measured = [item for row in rows if not row.published for item in row.results.items()]
    general = {
        note: holding
        for note, holding in _holders(measured).items()
        if all(note in result.notes for benchmark, result in measured if benchmark in holding)
    }
    by_place = grouped(general, lambda note: _place(general[note], benchmarks))
    shared = []
    for place in sorted(by_place, key=bool):
        subject = f"Measured rows on {place}" if place else "Measured rows: "
        shared.append((subject if any(row.published for row in rows) else place) + " ".join(by_place[place]))
    own_notes = []
    for row in rows:
        columns = [benchmark for benchmark in benchmarks if benchmark in row.results]
        notes = [
            _place(holding, columns) + note
            for note, holding in _holders(row.results.items()).items()
            if row.published or note not in general
        ]
        own_notes.append([*dict.fromkeys(row.citations), *notes])
    return shared, own_notes


def _holders(results: Iterable[tuple[Benchmark, Result]]) -> dict[str, set[Benchmark]]:
    """For each note, the benchmarks on which a result has it."""
    holders: dict[str, set[Benchmark]] = {}
    for benchmark, result in results:
        for note in result.notes:
            holders.setdefault(note, set()).add(benchmark)
    return holders


def _place(holding: set[Benchmark], among: Sequence[Benchmark]) -> str:
    """The words before a note that name its data sets or protocols, or "" if it holds for all."""
    if holding.issuperset(among):
        return ""
    places = []
    for data, columns in grouped(among, lambda own: own.data).items():
        places += [data] if holding.issuperset(columns) else [own.title for own in columns if own in holding]
    return f"{'; '.join(places)}: "
