"""`reidbench.leaderboard`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reidbench.errors import UserError
from reidbench.progress import notice, progress
from reidbench.report.generated import GeneratedFolder
from reidbench.report.site import make_boards, site
from reidbench.runs.failures import explain
from reidbench.runs.record import MAX_RECORD_BYTES, Provenance, Record, load_record
from reidbench.runs.verification import discrepancies

_RECORDS = "records"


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
    """Build the tables, plots and page in `folder` from the records under it.

    With `check`, write nothing and return the problems. `rerun` is a check too: it names methods whose
    records on the simulator are run again, and must give each metric, as a fraction, within `tolerance`.
    """
    folder, methods = Path(folder).expanduser(), [rerun] if isinstance(rerun, str) else rerun
    records, problems = _read_records(folder)
    if problems and not (check or methods):
        raise UserError(
            "\n".join([*problems, "Nothing was written. Restore these records, or run them again."])
        )
    if problems:
        return Leaderboard({}, len(records), problems)
    sections: dict[str, list[Provenance]] = {}
    for path, record in records.items():
        parts = path.parent.relative_to(folder).parts
        sections.setdefault("/".join(parts[1:] if parts[:1] == (_RECORDS,) else parts), []).append(record)
    boards = make_boards(sections)
    generated = GeneratedFolder(folder, site(boards))
    if check or methods:
        problems = [f"{folder / name} does not match the records. Build again." for name in generated.stale()]
        problems += [problem for method in methods for problem in _rerun(records, method, tolerance)]
    else:
        generated.update()
    return Leaderboard(
        {board.table.title: len(board.rows) for board in boards.values()}, len(records), problems
    )


def _read_records(folder: Path) -> tuple[dict[Path, Provenance], list[str]]:
    # Sorted as text, since Windows orders paths without regard to case.
    inside = sorted((path.relative_to(folder) for path in folder.rglob("*.json")), key=Path.as_posix)
    paths = [folder / path for path in inside if not any(part.startswith(".") for part in path.parts)]
    records, problems = {}, []
    with progress("Reading records", len(paths)) as advance:
        for path in paths:
            advance(1)
            try:
                records[path] = record = load_record(path)
                problems += [f"{path}: {fault}." for fault in discrepancies(record)]
            except UserError as error:
                if path.is_relative_to(folder / _RECORDS) or not _is_other_json(path):
                    problems.append(str(error) if str(path) in str(error) else f"{path}: {error}")
                else:
                    notice(f"{path} is not a record, and is passed over.")
    if not (records or problems):
        raise UserError(f"There are no records in {folder}. Name the --out folder of `run` or `suite`.")
    return records, problems


def _is_other_json(path: Path) -> bool:
    """Such as the saved output of --json."""
    try:
        stored = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_RECORD_BYTES else None
    except (ValueError, RecursionError):
        return False
    return not (isinstance(stored, dict) and "split_fingerprint" in stored)


def _rerun(records: dict[Path, Provenance], method: str, tolerance: float) -> list[str]:
    from reidbench.runs.rerun import can_rerun, rerun_differences

    problems, tried = [], False
    for path, record in records.items():
        try:
            if isinstance(record, Record) and can_rerun(record, method):
                tried = True
                notice(f"Running {path.name} again.")
                problems += [f"{path}: {text}." for text in rerun_differences(record, tolerance)]
        except ValueError as error:  # a UserError, or a command or protocol that does not parse
            problems.append(f"{path} cannot be run again: {explain(error)}")
    return (
        problems
        if tried or problems
        else [f"There is no record of '{method}' on the simulator to run again."]
    )
