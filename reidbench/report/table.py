"""A table of text and numbers, and its forms as Markdown and CSV. Users' text is escaped in both."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal

from reidbench.data.io.tables import as_text

Value = str | float | bool | None


@dataclass(frozen=True)
class Cell:
    value: Value = None
    interval: tuple[float, float] | None = None
    link: str = ""  # not escaped, so never from users' input
    spread: float | None = None  # the standard deviation, if the value is a mean over seeds
    league: str | None = ""  # it competes for bold with its column's cells of this league; None for never

    @property
    def is_empty(self) -> bool:
        return self.value in (None, "")


@dataclass(frozen=True)
class Column:
    heading: str
    values: Sequence[Cell | Value] = ()  # one for each row
    digits: int | None = None  # after the point; None for text and for a parameter's values
    best: Literal["high", "low"] | None = None  # the value to set in bold
    _: KW_ONLY
    headline: bool = False  # its intervals are shown even in the formats that are short of room
    groups: tuple[str, ...] = ()  # the headings above its own, the widest first
    in_print: bool = True  # False moves it from the LaTeX table to the comments

    @cached_property
    def cells(self) -> list[Cell]:
        return [value if isinstance(value, Cell) else Cell(value) for value in self.values]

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
        return fixed(value, self.digits + more_digits)

    def interval_text(self, cell: Cell) -> str:
        return " to ".join(map(self.text, cell.interval or ()))

    def is_best(self, cell: Cell) -> bool:
        """Return whether a cell is the best of its league, comparing the values as they are printed."""
        return bool(self.best) and self.text(cell.value) == self._best_texts.get(cell.league)

    @cached_property
    def _best_texts(self) -> dict[str | None, str]:
        rivals: dict[str | None, list[float]] = {}
        for cell in self.cells:
            if cell.league is not None and isinstance(cell.value, int | float):
                rivals.setdefault(cell.league, []).append(cell.value)
        best = max if self.best == "high" else min
        return {league: self.text(best(values)) for league, values in rivals.items() if len(values) > 1}


@dataclass
class Table:
    """Caveats change how the figures must be read. Details do not, so LaTeX has them only as comments."""

    title: str
    columns: Sequence[Column]  # the first names the rows; any other that is empty is left out
    notes: Sequence[str] = ()  # the caption, after the title
    shared_caveats: Sequence[str] = ()
    caveats: Sequence[Sequence[str]] = ()  # for each row, or none at all
    details: Sequence[str] = ()
    row_details: Sequence[Sequence[str]] = ()  # for each row, or none at all
    section_starts: Sequence[int] = ()  # the rows that have a rule above them
    numbered: bool = False  # each row is shown with its place, from 1

    def __post_init__(self) -> None:
        names, *others = self.columns
        self.columns = [names, *(other for other in others if not all(cell.is_empty for cell in other.cells))]
        self.caveats = self.caveats or [()] * len(names.cells)
        self.row_details = self.row_details or [()] * len(names.cells)

    @cached_property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    @cached_property
    def footnote_numbers(self) -> dict[str, int]:
        texts = dict.fromkeys(text for caveats in self.caveats for text in caveats)
        return {text: number for number, text in enumerate(texts, 1)}

    def footnotes_of(self, row: int) -> list[int]:
        return sorted(self.footnote_numbers[text] for text in self.caveats[row])

    @property
    def marked_names(self) -> list[str]:
        """Each row's name, with the marks of its footnotes."""
        return [
            " ".join([str(name.value), *(f"†{number}" for number in self.footnotes_of(row))])
            for row, name in enumerate(self.columns[0].cells)
        ]

    @property
    def all_details(self) -> list[str]:
        """Each detail once, with the numbers of the rows that it is about, unless it is about all."""
        details = list(self.details)
        for text in dict.fromkeys(text for texts in self.row_details for text in texts):
            numbers = [number for number, texts in enumerate(self.row_details, 1) if text in texts]
            subject = f"{'Rows' if len(numbers) > 1 else 'Row'} {numbers_text(numbers)}"
            details.append(text if len(numbers) == len(self.rows) else f"{subject}: {text}")
        return details

    @property
    def all_notes(self) -> list[str]:
        footnotes = (f"†{number} {text}" for text, number in self.footnote_numbers.items())
        return [*self.notes, *self.shared_caveats, *footnotes, *self.all_details]


def numbers_text(numbers: Sequence[int], mark: str = "") -> str:
    """List rising numbers with their runs shortened, as in "2, 4 to 9". `mark` goes before each."""
    parts = []
    for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]):
        texts = [f"{mark}{number}" for _, number in run]
        parts += [f"{texts[0]} to {texts[-1]}"] if len(texts) > 2 else texts
    return ", ".join(parts)


def fixed(value: float, digits: int) -> str:
    """Format a number, with no minus sign if it rounds to zero."""
    # Round twice, since machines differ in the last bits, which would tip a value that ends in 5.
    return f"{round(round(value, 9), digits) + 0.0:.{digits}f}"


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
    names, *others = table.columns
    places = [Column("#", range(1, len(table.rows) + 1), 0)] if table.numbered else []
    columns = [*places, replace(names, values=table.marked_names), *others]
    lines = zip(*map(_markdown_column, columns), strict=True)
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    notes = "".join(f"- {markdown_text(note)}\n" for note in table.all_notes)
    return f"{grid}\n{notes}" if notes else grid


def _markdown_column(column: Column) -> Iterator[str]:
    yield markdown_text(column.full_heading)
    yield "---:" if column.numeric else "---"
    for cell in column.cells:
        text = markdown_text(cell.value) if isinstance(cell.value, str) else column.text(cell.value)
        if cell.link:
            text = f"[{text}]({cell.link})"
        elif column.is_best(cell):
            text = f"**{text}**"
        text += "" if cell.spread is None else f" ± {column.text(cell.spread)}"
        yield f"{text} ({column.interval_text(cell)})" if column.headline and cell.interval else text


def csv_text(table: Table) -> str:
    """Return CSV, with two extra digits, and columns for deviations, the ends of intervals, and notes."""
    notes = [
        " ".join([*caveats, *table.shared_caveats, *details])
        for caveats, details in zip(table.caveats, table.row_details, strict=True)
    ]
    places = Column("Place", range(1, len(notes) + 1) if table.numbered else ())
    columns = [
        [_csv_value(column, value) for value in values]
        for column in (*table.columns, places, Column("Notes", notes))
        for values in _csv_columns(column.full_heading, column.cells)
        if any(value not in (None, "") for value in values[1:])
    ]
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue()


def _csv_columns(heading: str, cells: Sequence[Cell]) -> Iterator[list[Value]]:
    yield [heading, *(cell.link or cell.value for cell in cells)]
    yield [f"{heading} s.d.", *(cell.spread for cell in cells)]
    yield [f"{heading} low", *(cell.interval[0] if cell.interval else None for cell in cells)]
    yield [f"{heading} high", *(cell.interval[1] if cell.interval else None for cell in cells)]


def _csv_value(column: Column, value: Value) -> str:
    if isinstance(value, str):
        return as_text(one_line(value))  # so that a spreadsheet does not run it as a formula
    return str(value).lower() if isinstance(value, bool) else column.text(value, 2 if column.digits else 0)
