"""Run a suite's jobs on a Dask cluster: one at a time in each worker process, and so on each GPU."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.installation import missing_library
from reidbench._util.progress import status
from reidbench.errors import UserError
from reidbench.runs.suites.file import Cell, import_from
from reidbench.runs.suites.plan import Attempt, Job, Preparer

if TYPE_CHECKING:
    from distributed import Client, Future

_SECONDS_BETWEEN_LOOKS = 0.2  # for jobs that have ended, and workers that have joined
_ONE_JOB = threading.Lock()  # a worker's threads share a GPU, and torch's random state


@contextmanager
def connected(scheduler: Any) -> Iterator[Client]:
    """`scheduler` is an address, a scheduler file, a cluster, or a client, which is left open."""
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_library(error) or error from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    is_file = str(scheduler).endswith(".json")
    if is_file and not Path(scheduler).is_file():  # Dask would wait for it in silence
        raise UserError(f"The scheduler file {scheduler} does not exist. Start the scheduler first.")
    status("Connecting to the scheduler.")
    try:
        where = {"scheduler_file": str(scheduler)} if is_file else {"address": scheduler}
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. "
            "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from error
    try:
        yield client
    finally:
        disabled = logging.root.manager.disable
        logging.disable(logging.ERROR)  # Dask logs a traceback when it leaves a scheduler that has gone
        client.close()
        logging.disable(disabled)


def run_on_cluster(jobs: Sequence[Job], client: Client, prepare: Preparer) -> Iterator[tuple[Job, Attempt]]:
    """Yield jobs as they end. Dask itself gives a dead worker's job to another."""
    waiting = {job: job.training_keys() for job in jobs}
    running: dict[Future, tuple[Job, set[str]]] = {}
    trained: set[str] = set()
    workers = -1
    while waiting or running:
        before, workers = workers, _worker_count(client)
        if workers != before:
            status(f"Workers: {workers}." if workers else "Waiting for a worker to join.")
        for job in list(waiting):
            # A job whose model is being trained elsewhere would only hold a GPU while it waits.
            in_training = set().union(*(keys for _, keys in running.values())) - trained
            if len(running) < max(workers, 1) and waiting[job].isdisjoint(in_training):
                status(f"Sending {job.title}.")
                work = partial(_work, prepare, job.cell, job.fold.number, _identity(job))
                running[client.submit(work, pure=False)] = job, waiting.pop(job)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        for future in [future for future in running if future.done()]:
            job, keys = running.pop(future)
            trained |= keys
            yield job, _collect(future)


def _worker_count(client: Client) -> int:
    with suppress(OSError):
        if client.status == "running":
            return len(client.nthreads())
    raise UserError("The scheduler has gone. Start it again, and repeat the command to resume.")


def _collect(future: Future) -> Attempt:
    try:
        return future.result()
    except Exception as error:  # above all KilledWorker, when a job ends each worker that takes it
        return f"{type(error).__name__}: {error}"


def _identity(job: Job) -> tuple[str, str | None]:
    return job.evaluation.name(), job.evaluation.subject.info.source


def _work(prepare: Preparer, cell: Cell, number: int, identity: tuple[str, str | None]) -> Attempt:
    """On a worker, repeat the cell's checks and run one of its folds."""
    with _ONE_JOB:
        import_from(cell.folder)
        try:
            evaluation, source = prepare(cell)
        except PLUGIN_ERRORS as error:
            return explain(error)
        fold = next(fold for fold in evaluation.benchmark.folds if fold.number == number)
        if _identity(job := Job(cell, evaluation, source, fold)) != identity:
            return (
                "The worker has other code or data than this machine. Install the same versions on both, "
                "and restart the workers after editing a method."
            )
        return job.attempt()
