"""Write a table as Markdown or CSV, with users' text escaped."""

import csv
import io
import re

from reidbench.data.io.tables import as_text
from reidbench.report.table import Cell, Column, Table


def one_line(text: str) -> str:
    """Replace line breaks and terminal control characters with spaces."""
    if text.isprintable():
        return text.strip()
    return "".join(character if character.isprintable() else " " for character in text).strip()


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#&@]|:(?=//)|(?<=www)\.|^[-+]", r"\\\g<0>", one_line(text))
    return escaped.replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: Table) -> str:
    """The table and its notes. The caller sets the title, at the level that suits it."""
    table = table.footnoted()

    def shown(column: Column, cell: Cell) -> str:
        text = column.text(cell.value)
        text = markdown_text(text) if isinstance(cell.value, str) else text
        if cell.link:
            return f"[{text}]({cell.link})"
        text = f"**{text}**" if table.is_best(column, cell) else text
        text += column.spread_text(cell)
        return f"{text} ({column.interval_text(cell)})" if column.headline and cell.interval else text

    lines = [
        [markdown_text(column.full_heading) for column in table.columns],
        ["---:" if column.numeric else "---" for column in table.columns],
        *(list(map(shown, table.columns, row)) for row in table.rows),
    ]
    if table.numbered:
        places = ["\\#", "---:", *map(str, range(1, len(table.rows) + 1))]
        lines = [[place, *line] for place, line in zip(places, lines, strict=True)]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if not table.notes:
        return grid
    return grid + "\n" + "".join(f"- {markdown_text(note)}\n" for note in table.notes)


def spreadsheet_text(text: str) -> str:
    """Add a leading apostrophe to text that a spreadsheet would run as a formula."""
    return as_text(one_line(text))


def csv_text(table: Table) -> str:
    """Return CSV, with two extra digits, and columns for deviations, the ends of intervals, and notes."""
    columns: list[list[str]] = []
    for index, column in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        title = column.full_heading
        parts = {title: [cell.link or cell.value for cell in cells]}
        if any(cell.spread is not None for cell in cells):
            parts[f"{title} s.d."] = [cell.spread for cell in cells]
        if any(cell.interval for cell in cells):
            for end, name in enumerate(("low", "high")):
                parts[f"{title} {name}"] = [c.interval[end] if c.interval else None for c in cells]
        more = 2 if column.digits else 0
        columns += [
            [spreadsheet_text(v) if isinstance(v, str) else column.text(v, more) for v in (heading, *values)]
            for heading, values in parts.items()
        ]
    if table.numbered:
        columns.append(["Place", *map(str, range(1, len(table.rows) + 1))])
    caveats = [" ".join([*own, *table.shared_caveats]) for own in table.caveats]
    if any(caveats):
        columns.append(["Notes", *map(spreadsheet_text, caveats)])
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue()
