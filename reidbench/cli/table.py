"""`reidbench table`."""

from pathlib import Path
from typing import Any

import click


@click.command("table")
@click.argument(
    "records", nargs=-1, required=True, metavar="RECORDS_OR_FOLDERS...", type=click.Path(path_type=Path)
)
@click.option(
    "--format", type=click.Choice(["latex", "markdown", "csv"]), default="latex", help="Of the output."
)
@click.option(
    "--metrics",
    help="Any of rank1, rank5, rank10, rank20, map, minp, nauc, dir_far1 and dir_far10. "
    "The default is rank1 with map and minp, or for an open set with the last two.",
)
@click.option(
    "--published", is_flag=True, help="Add papers' figures for the same protocols, marked and cited."
)
@click.option("--standalone", is_flag=True, help="Print a whole LaTeX document.")
def command(records: tuple[Path, ...], **choices: Any) -> None:
    """Print a paper's results table from records.

    Methods are rows, and data sets and their protocols are groups of columns. Seeds of one model give a mean
    and a standard deviation.
    """
    from reidbench.api.table import table

    click.echo(table(*records, **choices), nl=False)
