"""The commands that read records: `compare`, `table` and `leaderboard`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options

_FIGURE = click.Path(dir_okay=False, path_type=Path)


def _option_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--against=") else [word]


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Give `--against` all the paths that follow it. click's options take a fixed number of values."""
        spelt_out: list[str] = []
        for word in (part for arg in args for part in _option_and_value(arg)):
            follows_a_value = spelt_out[-2:-1] == ["--against"] and not word.startswith("-")
            spelt_out += ["--against", word] if follows_a_value else [word]
        return super().parse_args(ctx, spelt_out)


@click.command("compare", cls=_Command)
@click.argument("records", metavar="RECORD...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--against",
    metavar="RECORD...",
    multiple=True,
    type=click.Path(path_type=Path),
    help="The other method's records, one for each seed.",
)
@click.option(
    "--metric",
    help="The metric for the verdict: rank1 (the default), rank5, rank10, rank20, map, minp or nauc. "
    "Open sets add dir_far1 and dir_far10 (their default).",
)
@options.as_json
def compare_command(
    records: tuple[Path, ...], against: tuple[Path, ...], metric: str | None, as_json: bool
) -> None:
    """Test whether one method is better than another.

    Give two .json records of the same data and protocol. To cover the luck of training too, give each
    method's records for several seeds: A1.json A2.json --against B1.json B2.json.
    """
    from reidbench.api.compare import compare
    from reidbench.report.table import one_line
    from reidbench.scoring.metrics import ALL_HEADINGS

    if not against and len(records) != 2:
        raise click.UsageError("Give two records, or one method's records and --against with the other's.")
    a, b = (records, against) if against else (records[:1], records[1:])
    found = compare(a, b, metric=metric)
    if as_json:
        click.echo(json.dumps(asdict(found)))
        return
    for side, name, paths in (("a", found.a, a), ("b", found.b, b)):
        seeds = f"seed {found.seeds[side]} ({paths[0]})" if len(paths) == 1 else f"seeds {found.seeds[side]}"
        click.echo(one_line(f"{side.upper()}: {name}, {seeds}"))
    click.echo(f"\n{'Metric':8}{'A %':>8}{'B %':>8}{'A - B':>9}{'95% interval':>20}")
    for name, row in found.metrics.items():
        bounds = " to ".join(f"{100 * bound:+.2f}" for bound in row.interval)
        values = f"{100 * row.a:8.2f}{100 * row.b:8.2f}{100 * row.difference:+9.2f}"
        click.echo(f"{ALL_HEADINGS[name]:8}{values}{bounds:>20}")
    click.echo(f"\n{one_line(found.verdict)}\n{found.scope}")
    for whose, notes in found.notes.items():
        for note in notes:
            click.echo(one_line(f"{whose.capitalize()}: {note}"))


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
def table_command(records: tuple[Path, ...], **choices: Any) -> None:
    """Make a paper's table and figures from records.

    Methods are rows, and data sets and their protocols are groups of columns. Each parameter that varies gets
    a column. Seeds of one model give a mean and a standard deviation.
    """
    from reidbench.api.table import table

    click.echo(table(*records, **choices), nl=False)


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
def leaderboard_command(folder: Path, **choices: Any) -> None:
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
