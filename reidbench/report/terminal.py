"""Tables in the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from reidbench.report import wording
from reidbench.report.table import Column, Table, one_line
from reidbench.scoring.metrics import FALSE_ALARM_RATES, METRIC_HEADINGS, OPEN_SET_HEADINGS
from reidbench.scoring.scores import Scores


def _print_lines(lines: Iterable[str], style: str = "") -> None:
    Console(highlight=False).print(Text("\n".join(map(one_line, lines)), style), soft_wrap=True)


def _print_grid(columns: Sequence[Column], is_tight: bool = False) -> None:
    """A tight grid has less padding, and breaks the headings of its figures over two lines."""
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=is_tight
    )
    for column in columns:
        words = one_line(column.heading)
        heading = "\n".join(words.rsplit(" ", 1)) if is_tight and column.digits else words
        grid.add_column(Text(heading), justify="right" if column.numeric else "left")
    for row in range(len(columns[0].cells)):
        grid.add_row(*(Text(one_line(column.text(column.cells[row].value))) for column in columns))
    Console(highlight=False).print(grid)


def print_table(table: Table, columns_at_once: int) -> None:
    """Print a wide table in parts that fit a terminal, each with the columns that name the rows."""
    _print_lines([table.title], "bold")
    names = replace(table.columns[0], values=table.marked_names)
    seeds = [column for column in table.columns if column.heading in ("Seeds", "Seed")]
    figures = [column for column in table.columns if column.digits]
    for start in range(0, len(figures), columns_at_once):
        _print_grid([names, *seeds, *figures[start : start + columns_at_once]], is_tight=True)
        _print_lines([""])
    _print_lines([*table.all_notes, ""])


def print_scores(scores: Scores, title: str = "", gap_seconds: float | None = None) -> None:
    """Print the table of metrics, the numbers of queries and gallery images, and the notes."""
    if title:
        _print_lines([title], "bold")
    _print_grid(_metric_columns(scores))
    if scores.by_modality:
        _print_lines([""])
        _print_grid(list(_modality_columns(scores)))
    _print_lines([*_explanations(scores, gap_seconds), *scores.notes])


def _metric_columns(scores: Scores) -> list[Column]:
    headings = (OPEN_SET_HEADINGS if scores.thresholds else {}) | METRIC_HEADINGS
    headings |= {"map": f"mAP ({scores.ap})", "nauc": f"nAUC (ranks 1-{scores.nauc_ranks})"}
    names = [name for name in headings if name not in wording.certain_ranks(scores)]
    intervals = [scores.intervals[name] for name in names]
    floors = {"Chance %": scores.chance, "Background %": scores.background}
    return [
        Column("Metric", [headings[name] for name in names]),
        Column("Value %", [100 * scores.metrics[name] for name in names], 2),
        Column("95% interval", [f"{100 * low:.2f} to {100 * high:.2f}" for low, high in intervals], 2),
        *(Column(text, [100 * floor[name] for name in names], 2) for text, floor in floors.items() if floor),
    ]


def _modality_columns(scores: Scores) -> Iterator[Column]:
    parts = scores.by_modality.values()
    yield Column("Modalities", [pair.replace("-", " ") for pair in scores.by_modality])
    yield Column("Queries", [f"{part.queries['valid']:,}" for part in parts], 0)
    for name in ("rank1", "rank5", "map", "minp"):
        if name not in wording.certain_ranks(scores):
            yield Column(f"{METRIC_HEADINGS[name]} %", [100 * part.metrics[name] for part in parts], 2)


def _explanations(scores: Scores, gap_seconds: float | None) -> Iterator[str]:
    yield from wording.query_notes(scores)
    if scores.thresholds:
        thresholds = []
        for name, values in scores.thresholds.items():
            ends = dict.fromkeys(f"{end:.5g}" for end in (min(values), max(values)))
            thresholds.append(f"{' to '.join(ends)} for {FALSE_ALARM_RATES[name]:.0%}")
        yield wording.DIR_NOTE
        yield f"A match is accepted below a distance of {', and '.join(thresholds)}."
    yield from wording.gap_note([gap_seconds])
    counted = "identities" if scores.trials[0].level == "identity" else scores.gallery_unit
    yield f"Gallery: {scores.gallery:,} {scores.gallery_unit}. CMC counts {counted}."
    if scores.control:
        yield wording.BACKGROUND_NOTE
    if scores.transductive:
        yield "Transductive: each query's distances depend on the other test images."
