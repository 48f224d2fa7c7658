"""`reidbench.leaderboard`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from reidbench._util.failures import explain
from reidbench._util.files import user_path, write_file
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.report.boards.board import Board
from reidbench.report.descriptions import Settings
from reidbench.report.generated import GeneratedFolder
from reidbench.report.rows import with_same_code
from reidbench.report.site import make_boards, site
from reidbench.report.standings import read_standings, standings_text
from reidbench.runs.cache.entries import exclusively
from reidbench.runs.provenance import Provenance
from reidbench.runs.record import Record
from reidbench.runs.verification import RECORDS, read_records


@dataclass(frozen=True)
class Leaderboard:
    boards: dict[str, int]  # each title, with its number of rows
    records: int
    problems: list[str]  # what a check found


def leaderboard(
    folder: str | Path = "leaderboards",
    *,
    check: bool = False,
    rerun: str | Sequence[str] = (),
    tolerance: float = 0.005,
) -> Leaderboard:
    """Build the tables, plots and page in a folder from the records under it.

    Args:
        folder: A folder that holds records, at any depth, and optionally a `leaderboard.toml`.
        check: Write nothing, and report what is damaged or out of date.
        rerun: Methods whose records on the simulator are run again, as a further check.
        tolerance: The largest change in a metric that such a run may show, as a fraction.

    Returns:
        Each board's title with its number of rows, the number of records, and the problems that a check
        found.

    Example:
        ```python
        reidbench.run("hog", "multi-shot", out="results")
        print(reidbench.leaderboard("results").boards)
        ```
    """
    folder, methods = user_path(folder), [rerun] if isinstance(rerun, str) else rerun
    file = folder / "leaderboard.toml"
    settings = Settings.read(file, "leaderboard") if file.exists() else Settings()
    records, problems = read_records(folder)
    if problems and not (check or methods):
        raise UserError("\n".join([*problems, "Nothing was written."]))
    if problems:
        return Leaderboard({}, len(records), problems)
    records = dict(zip(records, with_same_code(list(records.values()), settings.same_code), strict=True))
    sections: dict[str, list[Provenance]] = {}
    links = {}
    for path, record in records.items():
        parts = path.parent.relative_to(folder).parts
        sections.setdefault("/".join(parts[1:] if parts[:1] == (RECORDS,) else parts), []).append(record)
        links[id(record)] = quote(os.fsencode(path.relative_to(folder).as_posix()))
    boards = make_boards(sections, settings)
    outputs = site(boards, settings, links)
    standings = _stale_standings(folder, boards, settings)
    if check or methods:
        stale = [*(folder / name for name in GeneratedFolder(folder, outputs).stale()), *standings]
        problems = [f"{path} does not match the records. Build again." for path in stale]
        problems += [problem for method in methods for problem in _rerun(records, method, tolerance)]
    else:
        with exclusively(digest(str(folder.resolve())), "building these boards"):
            GeneratedFolder(folder, outputs).update()
            for path, text in standings.items():
                write_file(path, text)
    sizes = {board.table.title: len(board.rows) for board in boards.values()}
    return Leaderboard(sizes, len(records), problems)


def _stale_standings(folder: Path, boards: Mapping[str, Board], settings: Settings) -> dict[Path, str]:
    """The standings file with its new text, if that differs. Its path is free, so it is never created."""
    path = folder / settings.standings
    if not settings.standings:
        return {}
    if not path.is_file():
        notice(f"There is no standings file at {path}, so none is kept up to date.")
        return {}
    read_standings(path)  # so that no other file is replaced
    text = standings_text(boards, settings)
    return {} if path.read_text(encoding="utf-8") == text else {path: text}


def _rerun(records: dict[Path, Provenance], method: str, tolerance: float) -> list[str]:
    from reidbench.api.rerun import can_rerun, rerun_differences

    problems, tried = [], False
    for path, record in records.items():
        try:
            if isinstance(record, Record) and can_rerun(record, method):
                tried = True
                notice(f"Running {path.name} again.")
                problems += [f"{path}: {text}." for text in rerun_differences(record, tolerance)]
        except ValueError as error:  # a UserError, or a command or protocol that does not parse
            problems.append(f"{path} cannot be run again: {explain(error)}")
    if not (tried or problems):
        problems.append(f"There is no record of '{method}' on the simulator to run again.")
    return problems
