"""Text files and CSV tables, as editors and spreadsheets save them."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from reidbench.errors import UserError
from reidbench.progress import notice

MOST_TEXT_BYTES = 256 * 2**20
_FORMULA_STARTS = ("=", "+", "-", "@")
_DELIMITERS = ",;\t"
_MOST_ROWS_ABOVE_THE_HEADER = 20


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise UserError(f"{path} is past the limit of {MOST_TEXT_BYTES >> 20} MiB for a text file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path} is not UTF-8 text (line {line}). Save it again; a spreadsheet calls that 'CSV UTF-8'."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def as_text(cell: str) -> str:
    """With the apostrophe that stops a spreadsheet from taking it for a formula. Reading removes it."""
    return f"'{cell}" if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and names of the first row that has the most required columns."""
    candidates = [
        (delimiter, number, [cell.lower() for cell in cells])
        for delimiter in _DELIMITERS
        for number, cells in enumerate(islice(_rows(text, delimiter), _MOST_ROWS_ABOVE_THE_HEADER), 1)
        if any(cells)
    ]
    best = max(candidates, key=lambda row: len(set(required) & set(row[2])), default=(",", 1, []))
    if missing := [name for name in required if name not in best[2]]:
        raise UserError(
            f"{path} has no column named {' or '.join(map(repr, missing))}. Its header must name "
            f"{', '.join(required)}; row {best[1]} has: {', '.join(best[2])[:200] or 'nothing'}."
        )
    return best


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str], problems: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and its cells, in the order asked for. Malformed rows are added to `problems`."""
    text = unicodedata.normalize("NFC", read_text(path)).replace("\N{NO-BREAK SPACE}", " ")
    try:
        delimiter, header_row, header = _header(path, text, required)
        wanted = [*required, *optional]
        for name in wanted:
            if header.count(name) > 1:
                raise UserError(f"{path} has two columns named '{name}'. Remove or rename one.")
            if name not in header and (near := get_close_matches(name, set(header) - set(wanted), 1, 0.66)):
                notice(
                    f"{path.name}: the column '{near[0]}' is ignored. If it is the {name}, name it '{name}'."
                )
        columns = [header.index(name) if name in header else None for name in wanted]
        for number, cells in islice(enumerate(_rows(text, delimiter), 1), header_row, None):
            if not any(cells):
                continue
            cells += [""] * (len(header) - len(cells))
            row = ["" if column is None else _unquoted(cells[column]) for column in columns]
            if any(cells[len(header) :]):
                problems.append(
                    f"{path.name}, row {number}: more cells than the header has. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            elif "\n" in "".join(row):
                problems.append(f"{path.name}, row {number}: a cell spans lines. Is a quote left open?")
            else:
                yield number, row
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV table ({error}). Is a quote left open?") from error
