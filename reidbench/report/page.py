"""All boards as one HTML page, which loads nothing from anywhere else."""

import base64
import re
from collections.abc import Callable, Mapping
from functools import cache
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
from reidbench.report.table import Column, Table, TableCell
from reidbench.report.wording import GLOSSARY
from reidbench.runs.provenance import Provenance
from reidbench.scoring.metrics import ALL_HEADINGS

_SHORT_TEXT = 16  # letters; a cell or word that is no longer stays on one line

RecordLink = Callable[[Provenance], str]


def page(
    boards: Mapping[str, Board],
    quoted: Mapping[str, Mapping[str, Table]],
    styles: Mapping[str, Style],
    settings: Settings,
    record_link: RecordLink,
) -> str:
    """Render the page. The keys of `boards` are file names, which also serve as anchors."""
    return (
        _templates()
        .get_template("page.html")
        .render(
            boards=boards,
            groups=grouped(boards, lambda slug: boards[slug].group),
            findings=summary.findings(boards, settings),
            quoted=quoted,
            styles=styles,
            settings=settings,
            record_link=record_link,
        )
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("reidbench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(breakable=_breakable, figure=Column("", 1).text, unquote=unquote)
    templates.globals.update(
        zip=zip,
        cell_of=_cell,
        summary=summary,
        published=published,
        glossary=GLOSSARY,
        command_lines=command_lines,
        prerequisites=prerequisites,
        provenance=provenance,
        script_data=_script_data,
    )
    return templates


def _breakable(name: str) -> Markup:
    """Mark where a narrow column may break a name, which is never inside a number or a range."""
    return Markup(" ".join(map(_breakable_word, name.split(" "))))


def _breakable_word(word: str) -> str:
    if len(word) > _SHORT_TEXT:
        return Markup("<wbr>").join(re.split(r"(?<=[=_/])|(?<=,)(?=\D)", word))
    return f'<span class="together">{escape(word)}</span>' if re.search(r"\de?-\d", word) else escape(word)


def _cell(table: Table, column: Column, cell: TableCell) -> Markup:
    """One cell after the first. There are so many that a template would take most of a build's time."""
    text = escape(column.text(cell.value))
    if cell.link:
        return Markup('<td class="text"><a href="{}">{}</a></td>').format(cell.link, text)
    if not column.numeric:
        return Markup(f'<td class="text{" short" if len(text) <= _SHORT_TEXT else ""}">{text}</td>')
    classes = "number best" if table.is_best(column, cell) else "number"
    classes += " headline" if column.headline else ""
    interval = f"<small>{column.interval_text(cell)}</small>" if cell.interval else ""
    return Markup(
        f'<td class="{classes}" data-value="{escape(column.text(cell.value, 2))}">{text}{interval}</td>'
    )


def _script_data(board: Board, styles: Mapping[str, Style]) -> dict[str, Any]:
    """What the script needs of a board. Rows go in lists, since an object would reorder "2" and "1"."""
    names = list(board.chart.rows)
    chart: dict[str, Any] = vars(board.chart) | {"rows": list(board.chart.rows.values())}
    if bands := chart.get("bands"):
        chart["bands"] = list(bands.values())
    pairs = _pairs(board.ranking) if board.ranking else []
    return {"names": names, "styles": [styles[name] for name in names], "chart": chart, "pairs": pairs}


def _pairs(ranking: Ranking) -> list[dict[str, Any]]:
    """Every paired test, worked out here, so that the script only looks one up."""
    rows = list(ranking.scores.values())[: ranking.paired_rows]
    return [
        {
            "heading": ALL_HEADINGS[metric],
            "values": [round(100 * scores.metrics[metric], 7) for scores in rows],
            # Each lower bound in hundredths of a point, doubled, plus 1 if it lies above 0.
            "bounds": base64.b64encode(
                (2 * np.round(1e4 * lows) + (lows > 0)).astype("<i2").tobytes()
            ).decode(),
        }
        for metric, lows in ranking.lower_bounds.items()
    ]
