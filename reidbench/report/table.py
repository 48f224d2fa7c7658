"""A table of text and numbers, and its forms as Markdown and CSV. Users' text is escaped in both."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

from reidbench.data.io.tables import as_text

Value = str | float | bool | None


@dataclass(frozen=True)
class TableCell:
    value: Value = None
    interval: tuple[float, float] | None = None
    link: str = ""  # not escaped, so never from users' input
    spread: float | None = None  # the standard deviation, if the value is a mean over seeds
    league: str | None = ""  # it competes for bold with its column's cells of this league; None for never


@dataclass(frozen=True)
class Column:
    heading: str
    digits: int | None = None  # after the point; None for text and for a parameter's values
    best: Literal["high", "low"] | None = None  # the value to set in bold
    headline: bool = False  # its intervals are shown even in the formats that are short of room
    groups: tuple[str, ...] = ()  # the headings above its own, the widest first
    in_print: bool = True  # False moves it from the LaTeX table to the comments

    @property
    def full_heading(self) -> str:
        return ", ".join(filter(None, [*self.groups, self.heading]))

    @property
    def numeric(self) -> bool:
        return self.digits is not None

    def text(self, value: Value, more_digits: int = 0) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bool):
            return "✓" if value else "✗"
        if self.digits is None:
            return str(value).removesuffix(".0")
        # Machines differ in the last bits, which would tip a value that ends in 5.
        return fixed(round(value, 9), self.digits + more_digits)

    def interval_text(self, cell: TableCell) -> str:
        return " to ".join(map(self.text, cell.interval or ()))


@dataclass(frozen=True)
class Table:
    """Caveats change how the figures must be read. Details do not, so LaTeX has them only as comments."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[TableCell]]
    notes: Sequence[str] = ()  # the caption, after the title
    shared_caveats: Sequence[str] = ()
    caveats: Sequence[Sequence[str]] = ()  # for each row, or none at all
    details: Sequence[str] = ()
    row_details: Sequence[Sequence[str]] = ()  # for each row, or none at all
    section_starts: Sequence[int] = ()  # the rows that have a rule above them
    numbered: bool = False  # each row is shown with its place, from 1

    @cached_property
    def footnote_numbers(self) -> dict[str, int]:
        texts = dict.fromkeys(text for caveats in self.caveats for text in caveats)
        return {text: number for number, text in enumerate(texts, 1)}

    def footnotes_of(self, row: int) -> list[int]:
        return sorted(self.footnote_numbers[text] for text in _of_row(self.caveats, row))

    def marked_name(self, row: int) -> str:
        return " ".join([str(self.rows[row][0].value), *(f"†{number}" for number in self.footnotes_of(row))])

    @property
    def all_details(self) -> list[str]:
        """Each detail once, with the numbers of the rows that it is about."""
        rows: dict[str, list[int]] = {}
        for number, texts in enumerate(self.row_details, 1):
            for text in texts:
                rows.setdefault(text, []).append(number)

        def subject(numbers: Sequence[int]) -> str:
            if len(numbers) == len(self.rows):
                return ""
            return f"{'Rows' if len(numbers) > 1 else 'Row'} {numbers_text(numbers)}: "

        return [*self.details, *(subject(numbers) + text for text, numbers in rows.items())]

    @property
    def all_notes(self) -> list[str]:
        footnotes = (f"†{number} {text}" for text, number in self.footnote_numbers.items())
        return [*self.notes, *self.shared_caveats, *footnotes, *self.all_details]

    def is_best(self, column: Column, cell: TableCell) -> bool:
        """Return whether a cell is the best of its column, comparing the values as they are printed."""
        return bool(column.best) and column.text(cell.value) == self._best_texts.get((column, cell.league))

    @cached_property
    def _best_texts(self) -> dict[tuple[Column, str | None], str]:
        rivals: dict[tuple[Column, str | None], list[float]] = {}
        for row in self.rows:
            for column, cell in zip(self.columns, row, strict=True):
                if column.best and cell.league is not None and isinstance(cell.value, int | float):
                    rivals.setdefault((column, cell.league), []).append(cell.value)
        return {
            (column, league): column.text((max if column.best == "high" else min)(values))
            for (column, league), values in rivals.items()
            if len(values) > 1
        }

    def without_empty_columns(self) -> Table:
        return self.with_columns(lambda index: any(row[index].value not in (None, "") for row in self.rows))

    def with_columns(self, is_kept: Callable[[int], bool]) -> Table:
        kept = list(filter(is_kept, range(len(self.columns))))
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in kept], rows=rows)


def _of_row(texts: Sequence[Sequence[str]], row: int) -> Sequence[str]:
    return texts[row] if row < len(texts) else ()


def numbers_text(numbers: Sequence[int], mark: str = "") -> str:
    """List rising numbers with their runs shortened, as in "2, 4 to 9". `mark` goes before each."""
    parts = []
    for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]):
        texts = [f"{mark}{number}" for _, number in run]
        parts += [f"{texts[0]} to {texts[-1]}"] if len(texts) > 2 else texts
    return ", ".join(parts)


def fixed(value: float, digits: int) -> str:
    """Format a number, with no minus sign if it rounds to zero."""
    return f"{round(value, digits) + 0.0:.{digits}f}"


def one_line(text: str) -> str:
    """Replace line breaks and terminal control characters with spaces."""
    if text.isprintable():
        return text.strip()
    return "".join(character if character.isprintable() else " " for character in text).strip()


def markdown_text(text: str) -> str:
    # GitHub makes links of addresses and of @names, but not of DIR@10%.
    special = r"[\\`*_\[\]|~$#&]|@(?!\d+%|x\b(?!\.\w))|:(?=//)|(?<=www)\.|^[-+]"
    return re.sub(special, r"\\\g<0>", one_line(text)).replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: Table) -> str:
    """The table and its notes. The caller sets the title, at the level that suits it."""

    def shown(column: Column, cell: TableCell) -> str:
        text = column.text(cell.value)
        text = markdown_text(text) if isinstance(cell.value, str) else text
        if cell.link:
            return f"[{text}]({cell.link})"
        text = f"**{text}**" if table.is_best(column, cell) else text
        text += "" if cell.spread is None else f" ± {column.text(cell.spread)}"
        return f"{text} ({column.interval_text(cell)})" if column.headline and cell.interval else text

    lines = [
        [markdown_text(column.full_heading) for column in table.columns],
        ["---:" if column.numeric else "---" for column in table.columns],
        *(
            [markdown_text(table.marked_name(number)), *map(shown, table.columns[1:], row[1:])]
            for number, row in enumerate(table.rows)
        ),
    ]
    if table.numbered:
        places = ["\\#", "---:", *map(str, range(1, len(table.rows) + 1))]
        lines = [[place, *line] for place, line in zip(places, lines, strict=True)]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    notes = "".join(f"- {markdown_text(note)}\n" for note in table.all_notes)
    return f"{grid}\n{notes}" if notes else grid


def csv_text(table: Table) -> str:
    """Return CSV, with two extra digits, and columns for deviations, the ends of intervals, and notes."""
    columns = [
        [_csv_value(column, value) for value in (heading, *values)]
        for index, column in enumerate(table.columns)
        for heading, values in _csv_columns(column.full_heading, [row[index] for row in table.rows])
    ]
    if table.numbered:
        columns.append(["Place", *map(str, range(1, len(table.rows) + 1))])
    notes = [
        " ".join([*_of_row(table.caveats, row), *table.shared_caveats, *_of_row(table.row_details, row)])
        for row in range(len(table.rows))
    ]
    if any(notes):
        columns.append(["Notes", *(as_text(one_line(text)) for text in notes)])
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue()


def _csv_columns(heading: str, cells: Sequence[TableCell]) -> Iterator[tuple[str, list[Value]]]:
    yield heading, [cell.link or cell.value for cell in cells]
    if any(cell.spread is not None for cell in cells):
        yield f"{heading} s.d.", [cell.spread for cell in cells]
    if any(cell.interval for cell in cells):
        for end, name in enumerate(("low", "high")):
            yield f"{heading} {name}", [cell.interval[end] if cell.interval else None for cell in cells]


def _csv_value(column: Column, value: Value) -> str:
    if isinstance(value, str):
        return as_text(one_line(value))  # so that a spreadsheet does not run it as a formula
    return str(value).lower() if isinstance(value, bool) else column.text(value, 2 if column.digits else 0)
