"""`reidbench table`."""

from pathlib import Path
from typing import Any

import click

from reidbench.cli import options

_FIGURE = click.Path(dir_okay=False, path_type=Path)


@click.command("table")
@click.argument(
    "records", nargs=-1, required=True, metavar="RECORDS_OR_FOLDERS...", type=click.Path(path_type=Path)
)
@click.option(
    "--format", type=click.Choice(["latex", "markdown", "csv"]), default="latex", help="The table's format."
)
@click.option(
    "--metrics",
    help="Any of rank1, rank5, rank10, rank20, map, minp, nauc, dir_far1 and dir_far10, joined by commas. "
    "The default is rank1,map,minp. For an open set it is rank1,dir_far1,dir_far10.",
)
@click.option("--published", is_flag=True, help="Add the figures that papers report for the same protocols.")
@click.option("--standalone", is_flag=True, help="Print a whole LaTeX document.")
@options.assignments(
    "--where", "where", "Keep only these values of a parameter, as in align=0,1. Repeatable."
)
@click.option(
    "--same-code",
    multiple=True,
    metavar="TAG,TAG",
    help="Join the rows marked [code TAG]. Use this only if the edits changed no result. Repeatable.",
)
@click.option("--plot", type=_FIGURE, help="Also plot the metrics against one parameter, as PDF, SVG or PNG.")
@click.option("--parameter", help="The plot's x axis. By default, the numeric one with the most values.")
@click.option("--ranking", type=_FIGURE, help="Also draw each row's best matches, as PDF, SVG or PNG.")
@click.option(
    "--query",
    multiple=True,
    metavar="ID|PATH",
    help="A query for --ranking: a person's ID or a probe image. Repeatable. By default, five hashed ones.",
)
@click.option("--data", metavar="NAME|PATH", help="Where the images for --ranking are, if they have moved.")
@options.data_options
def command(records: tuple[Path, ...], **choices: Any) -> None:
    """Make a paper's table and figures from records.

    Methods are rows, and data sets and their protocols are groups of columns. Each parameter that varies gets
    a column. Seeds of one model give a mean and a standard deviation.
    """
    from reidbench.api.table import table

    click.echo(table(*records, **choices), nl=False)
