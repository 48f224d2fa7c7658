"""Text files and CSV tables, as editors and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from reidbench.data.problems import first_few
from reidbench.errors import UserError

MOST_TEXT_BYTES = 256 * 2**20
MOST_LINE_CHARACTERS = 2**17
MOST_PROBLEMS = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")
_DELIMITERS = ",;\t"
_LINES_SEARCHED_FOR_THE_HEADER = 100


def read_text(path: Path, most_bytes: int = MOST_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > most_bytes:
            raise UserError(f"{path} is past the limit of {most_bytes >> 20} MiB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path} is not UTF-8 text (line {line}). Save it again; a spreadsheet calls that 'CSV UTF-8'."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_json(path: Path, most_bytes: int = MOST_TEXT_BYTES) -> Any:
    from pydantic_core import from_json  # unlike `json`, it refuses half a character and endless nesting

    text = read_text(path, most_bytes)
    try:
        return from_json(text)
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Correct it, or get a whole copy.") from error


def read_lines(path: Path, problems: Sequence[str] = ()) -> Iterator[str]:
    """Yield lines with their line ends. Raise once the caller's list of `problems` grows too long."""
    for number, line in enumerate(re.finditer(r".*\n|.+", read_text(path)), 1):
        if len(line[0]) > MOST_LINE_CHARACTERS:
            limit = f"the limit of {MOST_LINE_CHARACTERS:,} characters"
            raise UserError(f"{path}, line {number} is past {limit}. Is it the right file?")
        if len(problems) > MOST_PROBLEMS:
            raise UserError(first_few(problems, f" Reading stopped at the limit of {MOST_PROBLEMS:,}."))
        yield line[0]


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula. Reading removes it."""
    return f"'{cell}" if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell


def _rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    plain = (unicodedata.normalize("NFC", line).replace("\N{NO-BREAK SPACE}", " ") for line in lines)
    try:
        for number, cells in enumerate(csv.reader(plain, delimiter=delimiter, skipinitialspace=True), 1):
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV table ({error}). Is a quote left open?") from error


def read_header(path: Path, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, number and lower-case names of the first row with the most required columns."""
    lines = list(islice(read_lines(path), _LINES_SEARCHED_FOR_THE_HEADER))
    candidates = [
        (delimiter, number, [cell.lower() for cell in cells])
        for delimiter in _DELIMITERS
        for number, cells in _rows(path, lines, delimiter)
        if any(cells)
    ]
    best = max(candidates, key=lambda row: len(set(required) & set(row[2])), default=(",", 1, []))
    if missing := [name for name in required if name not in best[2]]:
        raise UserError(
            f"{path} has no column named {' or '.join(map(repr, missing))}. Its header must name "
            f"{', '.join(required)}; row {best[1]} has: {', '.join(best[2])[:200] or 'nothing'}."
        )
    return best


def column_names(path: Path, required: Sequence[str]) -> list[str]:
    """Return the header, in lower case."""
    return read_header(path, required)[2]


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str], problems: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number and its cells, in the order asked for. Bad rows are added to `problems`."""
    delimiter, header_row, header = read_header(path, required)
    wanted = [*required, *optional]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise UserError(f"{path} has two columns named '{repeated[0]}'. Remove or rename one.")
    columns = [header.index(name) if name in header else -1 for name in wanted]
    padding = [""] * (len(header) + 1)  # for short rows, and for the columns that are absent
    for number, cells in islice(_rows(path, read_lines(path, problems), delimiter), header_row, None):
        row = list(map((cells + padding).__getitem__, columns))
        joined = "".join(row)
        if any(cells[len(header) :]):
            advice = f"Put quotes around any cell that holds {delimiter!r}."
            problems.append(f"{path.name}, row {number}: more cells than the header has. {advice}")
        elif "\n" in joined:
            problems.append(f"{path.name}, row {number}: a cell spans lines. Is a quote left open?")
        elif any(cells):
            yield number, list(map(_unquoted, row)) if "'" in joined else row
