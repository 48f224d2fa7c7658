"""`reidbench.reproduce`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reidbench._util.files import user_path
from reidbench.api.suite import run_cells
from reidbench.api.table import table
from reidbench.data.open import open_dataset
from reidbench.errors import UserError, unknown
from reidbench.runs import suites
from reidbench.runs.suites.file import Cell, read_suite
from reidbench.runs.suites.plan import Outcome

_SUITES = {path.stem: path for path in sorted(Path(suites.__file__).with_name("published").glob("*.toml"))}


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` did.

    Attributes:
        cells: Each cell's outcome, as `suite` returns them.
        table: The finished cells' scores beside the published ones, as Markdown, or else empty.
    """

    cells: list[Outcome]
    table: str


def reproduce(
    *data: str | Path,
    methods: Collection[str] = (),
    set: Mapping[str, Any] | None = None,
    out: str | Path = "results",
    scheduler: Any = None,
    device: str = "auto",
    dry_run: bool = False,
) -> Reproduction:
    """Train AGW, CAJ, DEEN, PMT and PGM as published, and show the scores beside the published ones.

    Args:
        *data: The folders of any of SYSU-MM01, RegDB and LLCM.
        methods: Run only these.
        set: Parameter values for every method, such as `{"steps": 10}` for a trial.
        out: The folder for the records. Cells that have one there are skipped.
        scheduler: A Dask scheduler's address or file, or a Dask client or cluster.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        dry_run: Check every cell and say what remains, but run nothing.

    Returns:
        The cells' outcomes, and a table of their scores.

    Example:
        ```python
        print(reidbench.reproduce("SYSU-MM01", methods=["agw", "deen"]).table)
        ```
    """
    if not data:
        raise UserError("Give the folder of SYSU-MM01, RegDB or LLCM.")
    cells = [cell for folder in data for cell in _cells_for(user_path(folder), set or {}, device)]
    offered = dict.fromkeys(cell.keywords["method"] for cell in cells)
    for name in methods:
        if name not in offered:
            raise unknown("method with published scores on this data", name, offered)
    chosen = [cell for cell in cells if not methods or cell.keywords["method"] in methods]
    outcomes = run_cells(chosen, user_path(out), scheduler, dry_run)
    records = [cell.record for cell in outcomes if cell.record and cell.status in ("done", "skipped")]
    return Reproduction(outcomes, table(records, format="markdown", published=True) if records else "")


def _cells_for(folder: Path, settings: Mapping[str, Any], device: str) -> list[Cell]:
    name = open_dataset(folder).name
    if name not in _SUITES:
        raise UserError(f"{folder} is not SYSU-MM01, RegDB or LLCM. For other data, use `reidbench suite`.")
    changed = {"data": folder.resolve(), "set": dict(settings)}
    return [replace(cell, keywords=cell.keywords | changed) for cell in read_suite(_SUITES[name], device)]
