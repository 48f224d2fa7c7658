"""`reidbench leaderboard`."""

from pathlib import Path
from typing import Any

import click

from reidbench.cli import options


@click.command("leaderboard")
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default="leaderboards")
@click.option(
    "--check", is_flag=True, help="Write nothing. Fail if a record was edited or a file is out of date."
)
@click.option(
    "--rerun", multiple=True, metavar="METHOD", help="Check, and run this method's simulator records again."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=0.005,
    help="How much a metric may change under --rerun, as a fraction.",
)
def command(folder: Path, **choices: Any) -> None:
    """Build tables, plots and a web page from records.

    DIR holds the records, and is `leaderboards` by default.
    Each sub-folder of records gets boards of its own.
    """
    from reidbench.api.leaderboard import leaderboard
    from reidbench.report.table import one_line

    built = leaderboard(folder, **choices)
    if built.problems:
        raise click.ClickException("\n".join(["The check failed.", *built.problems]))
    if choices["check"] or choices["rerun"]:
        click.echo(f"The boards in {folder} match their records. Records checked: {built.records}.")
        return
    for title, rows in built.boards.items():
        click.echo(f"{one_line(title)}: {rows} {'row' if rows == 1 else 'rows'}")
    options.report_files({"page": folder / "index.html", "tables": folder / "README.md"})
