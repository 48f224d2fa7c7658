"""`reidbench.suite`, and `reidbench.reproduce`, which runs the suites of the published methods."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reidbench._util.files import check_writable, user_path
from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.api.resolve import Callback, Options, Resolver
from reidbench.api.run import RunOptions, prepared
from reidbench.data.open import open_dataset
from reidbench.errors import UserError, check_choice
from reidbench.runs import suites
from reidbench.runs.evaluation import Evaluation
from reidbench.runs.method_source import MethodSource
from reidbench.runs.suites.cluster import connected, run_on_cluster
from reidbench.runs.suites.file import Cell, read_suite
from reidbench.runs.suites.plan import Outcome, Plan

_SUITES = {path.stem: path for path in sorted(Path(suites.__file__).with_name("published").glob("*.toml"))}


def suite(
    file: str | Path,
    *,
    out: str | Path = "results",
    scheduler: Any = None,
    device: str = "auto",
    dry_run: bool = False,
    cache: bool = True,
    reuse: bool = False,
    tensorboard: str | Path | None = None,
    callback: Callback | None = None,
) -> list[Outcome]:
    """Run each cell of a suite file that has no sound record in `out` yet.

    Args:
        file: A TOML file that lists methods, protocols, data sets and seeds.
        out: The folder for the records.
        scheduler: A Dask scheduler's address or file, or a Dask client or cluster.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        dry_run: Check every cell and say what remains, but run nothing.
        cache: With False, every cell is run again, and the cache is not used.
        reuse: Keep finished cells and trainings even if a class is not `reusable`, or its source has changed.
        tensorboard: A folder for TensorBoard's logs. Each training gets a subfolder.
        callback: Called with a `reidbench.training.Report` every 50 steps or sooner, and after validations.

    Returns:
        Each cell's `title`, `status`, `record`, `metrics` and number of `trainings`. A cell that fails raises
        nothing: see its `error`.

    Example:
        ```python
        for cell in reidbench.suite("suite.toml", out="results"):
            print(cell.title, cell.status, cell.metrics.get("rank1"))
        ```
    """
    cells = read_suite(
        user_path(file), device, cache=cache, reuse=reuse, tensorboard=tensorboard, callback=callback
    )
    return _run_cells(cells, user_path(out), scheduler, dry_run)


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
    set: Options | None = None,
    out: str | Path = "results",
    scheduler: Any = None,
    device: str = "auto",
    dry_run: bool = False,
) -> Reproduction:
    """Train AGW, CAJ, DEEN, PMT and PGM as published, and show the scores beside the published ones.

    Arguments that are not listed here are described in `reidbench.suite`.

    Args:
        *data: The folders of any of SYSU-MM01, RegDB and LLCM.
        methods: Run only these.
        set: Parameter values for every method, such as `{"steps": 10}` for a trial.

    Returns:
        The cells' outcomes, and a table of their scores.

    Example:
        ```python
        print(reidbench.reproduce("SYSU-MM01", methods=["agw", "deen"]).table)
        ```
    """
    from reidbench.api.table import table

    if not data:
        raise UserError("Give the folder of SYSU-MM01, RegDB or LLCM.")
    cells = [cell for folder in data for cell in _cells_for(user_path(folder), set or {}, device)]
    offered = dict.fromkeys(cell.keywords["method"] for cell in cells)
    for name in methods:
        check_choice("method with published scores on this data", name, offered)
    chosen = [cell for cell in cells if not methods or cell.keywords["method"] in methods]
    outcomes = _run_cells(chosen, user_path(out), scheduler, dry_run)
    records = [cell.record for cell in outcomes if cell.record and cell.status in ("done", "skipped")]
    return Reproduction(outcomes, table(records, format="markdown", published=True) if records else "")


def _cells_for(folder: Path, settings: Options, device: str) -> list[Cell]:
    name = open_dataset(folder).name
    if name not in _SUITES:
        raise UserError(f"{folder} is not SYSU-MM01, RegDB or LLCM. For other data, use `reidbench suite`.")
    changed = {"data": folder.resolve(), "set": dict(settings)}
    return [replace(cell, keywords=cell.keywords | changed) for cell in read_suite(_SUITES[name], device)]


def _run_cells(cells: Sequence[Cell], out: Path, scheduler: Any, dry_run: bool) -> list[Outcome]:
    if not dry_run:
        check_writable(out)
    resolver = Resolver()
    plan = Plan(out, partial(_prepared, resolver=resolver), dry_run)

    def run(some_cells: Sequence[Cell]) -> None:
        plan.add(some_cells)
        if dry_run or not any(plan.jobs()):
            return
        if scheduler:
            on_worker = partial(_prepared_on_worker, command_id=resolver.command_id)
            with connected(scheduler) as client:
                for job, attempt in run_on_cluster(list(plan.jobs()), client, on_worker):
                    plan.take(job, attempt)
        else:
            for job in plan.jobs():
                notice(f"Running {job.title}.")
                plan.take(job, job.attempt())

    run(cells)
    run(plan.winners())
    if others := set(out.glob("*.json")) - {outcome.record for outcome in plan.outcomes}:
        notice(
            f"Files in {out} from other settings, code or releases: {listed(path.name for path in others)}."
        )
    return plan.outcomes


def _prepared(cell: Cell, resolver: Resolver) -> tuple[Evaluation, MethodSource]:
    return prepared(RunOptions(**cell.located_keywords()), resolver)


def _prepared_on_worker(cell: Cell, command_id: str) -> tuple[Evaluation, MethodSource]:
    return _prepared(cell, Resolver(command_id))
