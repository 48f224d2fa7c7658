"""A table of text and numbers, independent of any output format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Cell:
    value: str | float | None = None
    interval: tuple[float, float] | None = None
    link: str = ""  # not escaped, so never from users' input
    spread: float | None = None  # the standard deviation, if the value is a mean over seeds
    league: str | None = ""  # it competes for bold with its column's cells of this league; None for never


@dataclass(frozen=True)
class Column:
    heading: str
    digits: int | None = None  # after the point; None for text
    best: Literal["high", "low"] | None = None  # the value to set in bold
    headline: bool = False  # its intervals are shown even in the formats that are short of room
    groups: tuple[str, ...] = ()  # the headings above its own, the widest first
    redundant: bool = False  # it tells a reader nothing, so only CSV has it, for programs that expect it

    @property
    def full_heading(self) -> str:
        return ", ".join(filter(None, [*self.groups, self.heading]))

    @property
    def numeric(self) -> bool:
        return self.digits is not None

    def text(self, value: str | float | None, more_digits: int = 0) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        # Machines differ in the last bits, which would tip a value that ends in 5.
        return f"{round(value, 9):z.{(self.digits or 0) + more_digits}f}"

    def spread_text(self, cell: Cell) -> str:
        return "" if cell.spread is None else f" ± {self.text(cell.spread)}"

    def interval_text(self, cell: Cell) -> str:
        return " to ".join(map(self.text, cell.interval or ()))


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    shared_caveats: Sequence[str] = ()  # the notes that the records of all rows hold
    caveats: Sequence[Sequence[str]] = ()  # for each row, the notes that are its own
    section_starts: Sequence[int] = ()  # the rows that have a rule above them
    numbered: bool = False  # each row is shown with its place, from 1

    @cached_property
    def footnote_numbers(self) -> dict[str, int]:
        texts = dict.fromkeys(text for own in self.caveats for text in own)
        return {text: number for number, text in enumerate(texts, 1)}

    def footnoted(self) -> "Table":
        """Return the table for reading: its caveats are numbered footnotes, marked on the rows' names."""
        marks = {text: f"†{number}" for text, number in self.footnote_numbers.items()}
        rows = [list(row) for row in self.rows]
        for row, own in zip(rows, self.caveats, strict=False):  # a table may list no caveats at all
            row[0] = replace(row[0], value=" ".join([str(row[0].value), *(marks[text] for text in own)]))
        notes = [*self.notes, *self.shared_caveats, *(f"{mark} {text}" for text, mark in marks.items())]
        return Table(
            self.title, self.columns, rows, notes, numbered=self.numbered
        ).without_redundant_columns()

    def is_best(self, column: Column, cell: Cell) -> bool:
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

    def without_empty_columns(self) -> "Table":
        places = range(len(self.columns))
        return self._only([i for i in places if any(row[i].value not in (None, "") for row in self.rows)])

    def without_redundant_columns(self) -> "Table":
        return self._only([i for i, column in enumerate(self.columns) if not column.redundant])

    def _only(self, kept: Sequence[int]) -> "Table":
        rows = [[row[i] for i in kept] for row in self.rows]
        return replace(self, columns=[self.columns[i] for i in kept], rows=rows)
