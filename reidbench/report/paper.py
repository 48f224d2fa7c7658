"""The table that papers print: a row for each method, and a group of columns for each benchmark."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from reidbench._util.progress import notice
from reidbench.report.paper_columns import Benchmark
from reidbench.report.paper_rows import Figures, PaperRow, published_rows
from reidbench.report.rows import grouped
from reidbench.report.table import Column, Table, TableCell
from reidbench.report.wording import LEARNS_FROM, LEARNS_FROM_NOTE
from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

_COSTS = {"parameters": ("Params (M)", 1e6), "flops": ("FLOPs (G)", 1e9)}
_LEARNT = {
    "identities": "identity labels",
    "pairs": "aligned pairs, without identity labels",
    "neither": "neither identity labels nor aligned pairs",
}


def paper_table(
    measured: Sequence[PaperRow],
    benchmarks: Sequence[Benchmark],
    metrics: Sequence[str] | None,
    published: bool,
) -> Table:
    shown = [(benchmark, name) for benchmark in benchmarks for name in benchmark.metrics(metrics)]
    rows = [*measured, *(published_rows(benchmarks) if published else ())]
    for benchmark in benchmarks:
        if published and (reason := benchmark.why_unpublishable()):
            notice(f"No published figures are shown for {benchmark.title}, because {reason}.")
    rows = [row for row in rows if any(row.score(benchmark, name) is not None for benchmark, name in shown)]
    rows.sort(key=_section)

    parameters = list(dict.fromkeys(name for row in measured for name in row.parameters))
    learnt = {row.learns_from for row in rows if row.learns_from}
    costs = list(_COSTS) if any(figures.costs for row in rows for figures in row.figures.values()) else []
    columns = [
        Column("Method"),
        *map(Column, parameters),
        *([Column("Learns from")] if len(learnt) > 1 else []),
        *(Column(_COSTS[name][0], 2) for name in costs),
        *(Column(ALL_HEADINGS[name], 2, "high", groups=(at.data, at.heading)) for at, name in shown),
    ]
    cells = [
        [
            TableCell(row.short_name),
            *(TableCell(row.parameters.get(name)) for name in parameters),
            *([TableCell(LEARNS_FROM.get(row.learns_from or ""))] if len(learnt) > 1 else []),
            *(_cost_cell(row, name) for name in costs),
            *(_score_cell(row, benchmark, name) for benchmark, name in shown),
        ]
        for row in rows
    ]
    shared, caveats = _placed_caveats(rows, benchmarks)
    shared += (
        [LEARNS_FROM_NOTE]
        if len(learnt) > 1
        else [f"Trained rows learnt from {_LEARNT[key]}." for key in learnt]
    )
    protocols = ", ".join(dict.fromkeys(benchmark.first.protocol.name for benchmark in benchmarks))
    flops = ["FLOPs are for one image, and count a multiplication with its addition as one."] if costs else []
    return Table(
        _title(benchmarks),
        columns,
        cells,
        _caption(rows, has_dir=any(name in OPEN_SET_HEADINGS for _, name in shown)),
        shared,
        caveats,
        [f"Protocols: {protocols}.", *flops],
        [_with_places({at: found.details for at, found in row.figures.items()}) for row in rows],
        [number for number in range(1, len(rows)) if _section(rows[number]) != _section(rows[number - 1])],
    )


def _section(row: PaperRow) -> tuple[bool, bool]:
    return row.assisted, not row.published


def _score_cell(row: PaperRow, benchmark: Benchmark, metric: str) -> TableCell:
    if (figures := row.figures.get(benchmark)) is None:
        return TableCell()
    spread = figures.seeds.spread(metric) if figures.seeds else None
    return TableCell(
        row.score(benchmark, metric),
        spread=None if spread is None else 100 * spread,
        league=None if not figures.comparable else "assisted" if row.assisted else "plain",
    )


def _cost_cell(row: PaperRow, name: str) -> TableCell:
    """The cost, or its range if the network differs between data sets."""
    costs = [cost for figures in row.figures.values() for cost in figures.costs]
    values = [getattr(cost, name) / _COSTS[name][1] for cost in costs]
    if not values:
        return TableCell()
    if max(values) < 0.005:
        return TableCell("< 0.01")
    low, high = f"{min(values):.2f}", f"{max(values):.2f}"
    return TableCell(max(values) if low == high else f"{low} to {high}")


def _title(benchmarks: Sequence[Benchmark]) -> str:
    *others, last = dict.fromkeys(benchmark.data for benchmark in benchmarks)
    return f"Re-identification on {' and '.join(filter(None, [', '.join(others), last]))}"


def _caption(rows: Sequence[PaperRow], has_dir: bool) -> list[str]:
    notes = ["Scores are in %, and the best of each column is in bold."]
    counts = sorted({figures.seed_count for row in rows for figures in row.figures.values()} - {0, 1})
    if counts:
        notes.append(f"Scores with ± are the mean and s.d. over {' or '.join(map(str, counts))} seeds.")
    if has_dir:
        notes.append("DIR@x is the detection and identification rate at rank 1, at a false-alarm rate of x.")
    if any(row.assisted for row in rows):
        notes.append("Rows with re-ranking or extra inputs come last, and compete only with each other.")
    if any(row.published for row in rows):
        notes.append("Published rows are quoted, and were not measured with reidbench.")
    if any(not figures.comparable for row in rows for figures in row.figures.values()):
        notes.append("They are for whole data sets, and cannot be compared with scores on an incomplete one.")
    return notes


def _placed_caveats(
    rows: Sequence[PaperRow], benchmarks: Sequence[Benchmark]
) -> tuple[list[str], list[list[str]]]:
    """Return the caveats that hold for all measured rows of some benchmarks, and each row's other ones."""
    measured: dict[Benchmark, list[Figures]] = {
        at: [row.figures[at] for row in rows if at in row.figures and not row.published] for at in benchmarks
    }
    holders = _holders((at, figures.caveats) for at, column in measured.items() for figures in column)
    general = {
        text: holding
        for text, holding in holders.items()
        if all(text in figures.caveats for at in holding for figures in measured[at])
    }
    by_place = grouped(general, lambda text: _place(general[text], benchmarks))
    shared = []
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
    return [_place(holding, list(notes)) + text for text, holding in _holders(notes.items()).items()]


def _holders(notes: Iterable[tuple[Benchmark, Sequence[str]]]) -> dict[str, set[Benchmark]]:
    holders: dict[str, set[Benchmark]] = {}
    for benchmark, texts in notes:
        for text in texts:
            holders.setdefault(text, set()).add(benchmark)
    return holders


def _place(holding: set[Benchmark], among: Sequence[Benchmark]) -> str:
    """The words before a note that name its data sets or protocols, or "" if it holds for all."""
    if holding.issuperset(among):
        return ""
    places = []
    for data, columns in grouped(among, lambda benchmark: benchmark.data).items():
        places += [data] if holding.issuperset(columns) else [at.title for at in columns if at in holding]
    return f"{'; '.join(places)}: "
