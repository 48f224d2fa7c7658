"""`reidbench suite`."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidbench.cli import options

if TYPE_CHECKING:
    from reidbench.runs.suites.plan import Outcome

scheduler = click.option(
    "--scheduler", metavar="ADDRESS|FILE.json", help="Run on this Dask scheduler's workers."
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Check every cell and show what remains, but run nothing."
)


@click.command("suite")
@click.argument("file", type=click.Path(path_type=Path))
@options.together(
    scheduler,
    dry_run,
    options.no_cache,
    options.reuse,
    options.device,
    options.results,
    options.tensorboard,
    options.as_json,
)
def command(as_json: bool, **choices: Any) -> None:
    """Run many experiments from a TOML file.

    Each combination of a method, a protocol, a data set and a seed is a cell. Finished cells of reusable
    methods are skipped, so repeating the command resumes it. It exits with 1 if any cell failed.
    """
    from reidbench.api.suite import suite

    with redirect_stdout(sys.stderr):  # a plugin's prints must not land in the JSON
        outcomes = suite(**choices)
    if as_json:
        click.echo(json.dumps({"cells": [vars(outcome) for outcome in outcomes]}, default=str))
    else:
        print_outcomes(outcomes, choices["out"])
    if any(outcome.status == "failed" for outcome in outcomes):
        raise SystemExit(1)


def print_outcomes(outcomes: Sequence["Outcome"], out: Path) -> None:
    from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

    shown = [
        "rank1",
        "map",
        *(name for name in OPEN_SET_HEADINGS if any(name in o.metrics for o in outcomes)),
    ]
    headings = {name: f"{ALL_HEADINGS[name]} %".rjust(7) for name in shown}
    click.echo(f"{'Status':8} {' '.join(headings.values())}  Cell")
    for outcome in outcomes:
        values = (
            (f"{100 * outcome.metrics[name]:.2f}" if name in outcome.metrics else "").rjust(len(heading))
            for name, heading in headings.items()
        )
        cause = f": {outcome.error}" if outcome.error else ""
        click.echo(f"{outcome.status:8} {' '.join(values)}  {outcome.title}{cause}")
    counts = Counter(outcome.status for outcome in outcomes)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    click.echo(f"Cells: {summary}. Records are in {out}.")
    if counts["pending"]:
        trainings = sum(outcome.trainings for outcome in outcomes)
        click.echo(f"Trainings: {trainings}, counting any that the cache already has.")
