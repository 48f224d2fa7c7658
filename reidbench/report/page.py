"""All boards as one HTML page, which loads nothing from anywhere else."""

import base64
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from reidbench.report import published
from reidbench.report.boards import summary
from reidbench.report.boards.board import Board, Ranking, command_lines, prerequisites, provenance
from reidbench.report.charts import Style
from reidbench.report.descriptions import Settings
from reidbench.report.rows import grouped
from reidbench.report.table import Cell, Column, Table, fixed
from reidbench.report.wording import GLOSSARY
from reidbench.scoring.metrics import ALL_HEADINGS

_SHORT_TEXT = 16  # letters; a cell or word that is no longer stays on one line


def page(
    boards: Mapping[str, Board],
    quoted: Mapping[str, Table],
    styles: Mapping[str, Mapping[str, Style]],
    settings: Settings,
    links: Mapping[int, str],
) -> str:
    """The boards' file names serve as anchors. `styles` has those of each kind of chart."""
    templates = Environment(
        loader=PackageLoader("reidbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(breakable=_breakable, figure=partial(fixed, digits=1), unquote=unquote)
    return templates.get_template("page.html").render(
        boards=boards,
        groups=grouped(boards, lambda slug: boards[slug].group),
        quoted=quoted,
        settings=settings,
        summary=summary,
        published=published,
        glossary=GLOSSARY,
        record_link=lambda record: links.get(id(record)),
        cell_of=_cell,
        command_lines=command_lines,
        prerequisites=prerequisites,
        provenance=provenance,
        script_data=lambda board: _script_data(board, styles[board.chart.kind]),
    )


def _breakable(name: str) -> Markup:
    """Mark where a narrow column may break a name, which is never inside a number or a range."""
    return Markup(" ".join(map(_breakable_word, name.split(" "))))


def _breakable_word(word: str) -> str:
    if len(word) > _SHORT_TEXT:
        return Markup("<wbr>").join(re.split(r"(?<=[=_/])|(?<=,)(?=\D)", word))
    return f'<span class="together">{escape(word)}</span>' if re.search(r"\de?-\d", word) else escape(word)


def _cell(column: Column, cell: Cell) -> Markup:
    """One cell after the first. There are so many that a template would take most of a build's time."""
    text = escape(column.text(cell.value))
    if cell.link:
        return Markup('<td class="text"><a href="{}">{}</a></td>').format(cell.link, text)
    if not column.numeric:
        return Markup(f'<td class="text{" short" if len(text) <= _SHORT_TEXT else ""}">{text}</td>')
    classes = "number best" if column.is_best(cell) else "number"
    classes += " headline" if column.headline else ""
    interval = f"<small>{column.interval_text(cell)}</small>" if cell.interval else ""
    value = escape(column.text(cell.value, 2))
    return Markup(f'<td class="{classes}" data-value="{value}">{text}{interval}</td>')


def _script_data(board: Board, styles: Mapping[str, Style]) -> dict[str, Any]:
    """What the script needs of a board. Rows go in lists, since an object would reorder "2" and "1"."""
    names = list(board.chart.rows)
    fields = vars(board.chart).items()
    chart = {key: list(value.values()) if isinstance(value, dict) else value for key, value in fields}
    pairs = list(_pairs(board.ranking)) if board.ranking else []
    return {"names": names, "styles": [styles[name] for name in names], "chart": chart, "pairs": pairs}


def _pairs(ranking: Ranking) -> Iterator[dict[str, Any]]:
    """Every paired test, worked out here, so that the script only looks one up."""
    rows = list(ranking.scores.values())[: ranking.paired_rows]
    for metric, lows in ranking.lower_bounds.items():
        values = [round(100 * scores.metrics[metric], 7) for scores in rows]
        # Each lower bound in hundredths of a point, doubled, plus 1 if it lies above 0.
        packed = (2 * np.round(1e4 * lows) + (lows > 0)).astype("<i2").tobytes()
        yield {"heading": ALL_HEADINGS[metric], "values": values, "bounds": base64.b64encode(packed).decode()}
