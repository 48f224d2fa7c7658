"""Text files and CSV tables, as editors and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from reidbench.data.problems import first_few
from reidbench.errors import UserError

MOST_TEXT_BYTES = 256 * 2**20
MOST_LINE_CHARACTERS = 2**17
MOST_PROBLEMS = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")
_FORMULA = re.compile(rf"\n'*[{re.escape(''.join(_FORMULA_STARTS))}]")  # among cells that follow line ends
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


def read_lines(path: Path, problems: Sequence[str] = ()) -> Iterator[str]:
    """Yield lines with their line ends. Raise once the caller's list of `problems` grows too long."""
    for number, line in enumerate(re.finditer(r".*\n|.+", read_text(path)), 1):
        if len(line[0]) > MOST_LINE_CHARACTERS:
            raise UserError(
                f"{path}, line {number} is past the limit of {MOST_LINE_CHARACTERS:,} characters. "
                "Is it the right file?"
            )
        if len(problems) > MOST_PROBLEMS:
            raise UserError(first_few(problems, f" Reading stopped at the limit of {MOST_PROBLEMS:,}."))
        yield line[0]


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula. Reading removes it."""
    return f"'{cell}" if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def as_texts(cells: list[str]) -> list[str]:
    """Apply `as_text` to a row."""
    return list(map(as_text, cells)) if _FORMULA.search("\n" + "\n".join(cells)) else cells


def _unquoted(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and as_text(cell[1:]) == cell else cell


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield list(map(str.strip, cells))


def _header(path: Path, lines: Sequence[str], required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and names of the first row that has the most required columns."""
    candidates = [
        (delimiter, number, [cell.lower() for cell in cells])
        for delimiter in _DELIMITERS
        for number, cells in enumerate(_rows(lines, delimiter), 1)
        if any(cells)
    ]
    best = max(candidates, key=lambda row: len(set(required) & set(row[2])), default=(",", 1, []))
    if missing := [name for name in required if name not in best[2]]:
        raise UserError(
            f"{path} has no column named {' or '.join(map(repr, missing))}. Its header must name "
            f"{', '.join(required)}; row {best[1]} has: {', '.join(best[2])[:200] or 'nothing'}."
        )
    return best


def _plain_lines(path: Path, problems: Sequence[str] = ()) -> Iterator[str]:
    for line in read_lines(path, problems):
        yield unicodedata.normalize("NFC", line).replace("\N{NO-BREAK SPACE}", " ")


def _not_a_table(path: Path, error: csv.Error) -> UserError:
    return UserError(f"{path} is not a CSV table ({error}). Is a quote left open?")


def column_names(path: Path, required: Sequence[str]) -> list[str]:
    """The header, in lower case."""
    try:
        return _header(path, list(islice(_plain_lines(path), _LINES_SEARCHED_FOR_THE_HEADER)), required)[2]
    except csv.Error as error:
        raise _not_a_table(path, error) from error


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str], problems: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and its cells, in the order asked for. Malformed rows are added to `problems`."""
    lines = _plain_lines(path, problems)
    head = list(islice(lines, _LINES_SEARCHED_FOR_THE_HEADER))
    try:
        delimiter, header_row, header = _header(path, head, required)
        wanted = [*required, *optional]
        for name in wanted:
            if header.count(name) > 1:
                raise UserError(f"{path} has two columns named '{name}'. Remove or rename one.")
        columns = [header.index(name) if name in header else -1 for name in wanted]
        padding = [""] * (len(header) + 1)  # for short rows, and for the columns that are absent
        for number, cells in islice(enumerate(_rows(chain(head, lines), delimiter), 1), header_row, None):
            if not any(cells):
                continue
            row = list(map((cells + padding).__getitem__, columns))
            joined = "".join(row)
            if any(cells[len(header) :]):
                problems.append(
                    f"{path.name}, row {number}: more cells than the header has. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            elif "\n" in joined:
                problems.append(f"{path.name}, row {number}: a cell spans lines. Is a quote left open?")
            else:
                yield number, list(map(_unquoted, row)) if "'" in joined else row
    except csv.Error as error:
        raise _not_a_table(path, error) from error
