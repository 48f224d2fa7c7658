"""`reidbench reproduce`."""

from pathlib import Path
from typing import Any

import click

from reidbench.cli import options
from reidbench.cli.suite import dry_run, print_outcomes, scheduler


@click.command("reproduce")
@click.argument("data", nargs=-1, required=True, metavar="FOLDERS...", type=click.Path(path_type=Path))
@click.option("--method", "methods", multiple=True, metavar="NAME", help="Run only this one. Repeatable.")
@options.together(options.settings, scheduler, dry_run, options.device, options.results)
def command(data: tuple[Path, ...], **choices: Any) -> None:
    """Train the published methods, and compare the scores.

    FOLDERS hold any of SYSU-MM01, RegDB and LLCM. This needs a GPU. Repeating the command resumes it.
    """
    from reidbench.api.reproduce import reproduce

    result = reproduce(*data, **choices)
    print_outcomes(result.cells, choices["out"])
    if result.table:
        click.echo(f"\n{result.table}", nl=False)
    if any(cell.status == "failed" for cell in result.cells):
        raise SystemExit(1)
