"""The figures of an ablation section: a metric against one parameter, and ranked matches side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, cast

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError, unknown
from reidbench.report.benchmarks import Benchmark
from reidbench.report.charts import COLOURS
from reidbench.report.paper import PaperRow, value_order, value_text
from reidbench.report.pictures.drawing import RIGHT, WRONG, as_picture, colour_scale
from reidbench.report.pictures.plots import MARKERS, escaped_text, grid_of, save_for_print
from reidbench.report.rows import grouped, main_metrics
from reidbench.report.table import Value
from reidbench.runs.record import Record
from reidbench.scoring.metrics import ALL_HEADINGS

if TYPE_CHECKING:
    from reidbench.runs.examples import Example

_COLUMN_INCHES, _PAGE_INCHES = 3.3, 6.9  # of a two-column paper
_HASHED_QUERIES = 5
_MATCHES_ACROSS, _FEWEST_MATCHES, _MOST_MATCHES = 20, 4, 10  # over all methods, and for each
_TILE = (96, 192)  # pixels
_STEP_ACROSS, _STEP_DOWN, _BLOCK_GAP, _FRAME = 1.26, 2.3, 0.5, 0.09  # in tile widths


def varied_parameter(rows: Sequence[PaperRow], chosen: str | None) -> str:
    """Return the parameter to plot: by default the one with the most values, and a number if there is one."""
    names = dict.fromkeys(name for row in rows for name in row.parameters)
    varied = {name: values for name in names if len(values := _values(rows, name)) > 1}
    if not varied:
        raise UserError(
            "There is nothing to plot, because no parameter varies between these records. "
            "Run a method with several values of one, for example with `grid` in a suite."
        )
    if chosen is not None and chosen not in varied:
        raise unknown("varied parameter", chosen, varied)

    def preference(name: str) -> tuple[bool, int]:
        return all(type(value) in (int, float) for value in varied[name]), len(varied[name])

    return chosen or max(varied, key=preference)


def sensitivity_figure(
    rows: Sequence[PaperRow], benchmarks: Sequence[Benchmark], metrics: Sequence[str] | None, parameter: str
) -> Figure:
    """Draw a panel for each metric on each benchmark where the parameter varies."""
    panels = []
    for benchmark in benchmarks:
        scored = [row for row in rows if benchmark in row.figures]
        if len(_values(scored, parameter)) > 1:
            shown = benchmark.metrics(metrics or main_metrics(benchmark.first)[:1])
            panels += [(scored, benchmark, metric) for metric in shown]
    if not panels:
        raise UserError(f"There is nothing to plot: no data set and protocol has two values of {parameter}.")
    across, down = grid_of(len(panels))
    with rc_context({"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7}):
        figure = Figure((_COLUMN_INCHES if across == 1 else _PAGE_INCHES, 2.4 * down), layout="constrained")
        styles: dict[str, tuple[str, str]] = {}
        for number, (scored, benchmark, metric) in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, number)
            _draw_panel(axes, scored, benchmark, metric, parameter, styles)
            if len(benchmarks) > 1:
                axes.set_title(escaped_text(benchmark.title, 36))
        entries = {
            label: handle
            for axes in figure.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if len(entries) > 1:
            columns = max(1, (56 if across == 1 else 100) // (7 + max(map(len, entries))))
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def _values(rows: Sequence[PaperRow], parameter: str) -> list[Value]:
    return sorted({row.parameters.get(parameter) for row in rows} - {None}, key=value_order)


def _draw_panel(
    axes: Axes,
    rows: Sequence[PaperRow],
    benchmark: Benchmark,
    metric: str,
    parameter: str,
    styles: dict[str, tuple[str, str]],
) -> None:
    """Rows that differ only in the parameter make a line. A row without it is a level across the panel."""
    values = _values(rows, parameter)
    others = [name for row in rows for name in row.parameters if name != parameter]
    for name, line in grouped(rows, lambda row: row.name_with(others)).items():
        style = COLOURS[len(styles) % len(COLOURS)], MARKERS[len(styles) % len(MARKERS)]
        (colour, marker), label = styles.setdefault(name, style), escaped_text(name)
        line.sort(key=lambda row: value_order(row.parameters.get(parameter)))
        cells = [row.figures[benchmark].scores[metric] for row in line]
        means, spreads = [cast(float, cell.value) for cell in cells], [cell.spread or 0 for cell in cells]
        if parameter not in line[0].parameters:
            axes.axhline(means[0], color=colour, linestyle="--", linewidth=1, label=label)
            axes.axhspan(means[0] - spreads[0], means[0] + spreads[0], color=colour, alpha=0.12, linewidth=0)
            continue
        places = [values.index(row.parameters[parameter]) for row in line]
        bars = spreads if any(spreads) else None
        axes.errorbar(places, means, bars, color=colour, marker=marker, ms=4, lw=1.2, capsize=3, label=label)
    axes.set_xticks(range(len(values)), [escaped_text(value_text(value)) for value in values])
    axes.set(xlabel=escaped_text(parameter), ylabel=f"{ALL_HEADINGS[metric]} (%)")
    axes.set_xlim(-0.3, len(values) - 0.7)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def ranked_records(rows: Sequence[PaperRow], benchmarks: Sequence[Benchmark]) -> dict[str, Record]:
    """Return the record to draw for each row: that of its lowest seed, and never the best one."""
    if len(benchmarks) > 1:
        raise UserError(
            "A ranking figure shows one data set and protocol, and these records have several: "
            f"{'; '.join(benchmark.title for benchmark in benchmarks)}. Give the records of one."
        )
    columns = [name for row in rows for name in row.parameters]
    records = {row.name_with(columns): row.figures[benchmarks[0]].records[0] for row in rows}
    if without := [name for name, record in records.items() if not record.examples]:
        raise UserError(
            f"The records of {listed(without)} hold no ranked matches. Records have them from 0.4.0 on, "
            "if they were written to --out with the images at hand. Run these again, or leave them out."
        )
    return records


def save_ranking(records: Mapping[str, Record], dataset: Dataset, wanted: Sequence[str], path: Path) -> None:
    from reidbench.runs.examples import read_examples  # it loads numba, which a plot does not need

    every = {name: read_examples(record.examples, dataset) for name, record in records.items()}
    chosen = [example.probes for example in chosen_queries(next(iter(every.values())), dataset, wanted)]
    lists = {}
    for name, examples in every.items():
        by_probes = {tuple(example.probes): example for example in examples}
        lists[name] = [by_probes[tuple(probes)] for probes in chosen]
    save_for_print(ranking_figure(lists, dataset), path)
    people = ", ".join(dataset.entries[probes[0]].identity for probes in chosen)
    notice(f"Wrote {path}: each row's lowest seed in the first trial, for the queries of {people}.")


def chosen_queries(examples: Sequence[Example], dataset: Dataset, wanted: Sequence[str]) -> list[Example]:
    """Find each wanted query by its person's ID or the end of a probe's path, or else take hashed ones."""
    by_person = grouped(examples, lambda example: dataset.entries[example.probes[0]].identity)
    if not wanted:
        return [of_person[0] for of_person in by_person.values()][:_HASHED_QUERIES]

    def by_path(text: str) -> list[Example]:
        parts = PurePosixPath(text.replace("\\", "/")).parts

        def is_wanted(image: int) -> bool:
            stored = PurePosixPath(dataset.entries[image].path).parts
            shared = min(len(parts), len(stored))
            return parts[-shared:] == stored[-shared:]

        found = [example for example in examples if any(map(is_wanted, example.probes))]
        if len(found) != 1:
            paths = listed((dataset.entries[example.probes[0]].path for example in found or examples), 3)
            raise UserError(
                f"{len(found) or 'No'} queries of the first trial match '{text}'. Give --query a person's ID "
                f"({listed(by_person, 5)}), or the path of a probe image ({paths})."
            )
        return found

    return [(by_person.get(text) or by_path(text))[0] for text in wanted]


def ranking_figure(lists: Mapping[str, Sequence[Example]], dataset: Dataset) -> Figure:
    """Draw a line for each query, and a block of its matches for each method. All have the same queries."""
    count = min(_MOST_MATCHES, max(_FEWEST_MATCHES, _MATCHES_ACROSS // len(lists)))
    queries = [example.probes[0] for example in next(iter(lists.values()))]
    blocks = {name: [example.matches[:count] for example in examples] for name, examples in lists.items()}
    count = max(len(matches) for block in blocks.values() for matches in block)
    shown = {*queries, *(image for block in blocks.values() for matches in block for image in matches)}
    images = {index: dataset.reader.image(dataset.entries[index]) for index in shown}
    span = colour_scale(list(images.values()))

    block_width = count * _STEP_ACROSS + _BLOCK_GAP
    width, height = _STEP_ACROSS + len(blocks) * block_width, len(queries) * _STEP_DOWN
    inches = min(_PAGE_INCHES / width, 0.45)  # of a tile's width
    figure = Figure((width * inches, height * inches))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.2, width - 0.2), ylim=(height - 0.1, -0.1))
    axes.set_axis_off()

    def place(index: int, left: float, line: int, frame: str | None = None) -> None:
        top = line * _STEP_DOWN
        if frame:
            corner, size = (left - _FRAME, top - _FRAME), (1 + 2 * _FRAME, 2 + 2 * _FRAME)
            axes.add_patch(Rectangle(corner, *size, color=frame, linewidth=0, zorder=-1))
        picture = as_picture(images[index], span, in_grey=True).resize(_TILE)  # false colours hide red frames
        axes.imshow(picture, extent=(left, left + 1, top + 2, top), aspect="auto", interpolation="none")

    def heading(text: str, middle: float, letters: int) -> None:
        axes.text(middle, -0.25, escaped_text(text, letters), ha="center", va="bottom", size=8)

    heading("Query", 0.5, 10)
    for line, query in enumerate(queries):
        place(query, 0, line)
    for number, (name, block) in enumerate(blocks.items()):
        left = _STEP_ACROSS + _BLOCK_GAP + number * block_width
        heading(name, left + (count * _STEP_ACROSS - 0.26) / 2, max(10, int(16 * block_width * inches)))
        for line, (query, matches) in enumerate(zip(queries, block, strict=True)):
            for rank, image in enumerate(matches):
                is_right = dataset.entries[image].identity == dataset.entries[query].identity
                place(image, left + rank * _STEP_ACROSS, line, RIGHT if is_right else WRONG)
    return figure
