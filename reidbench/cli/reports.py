"""The commands that read records: `compare`, `table` and `leaderboard`."""

import sys
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import reidbench
from reidbench.cli import options
from reidbench.cli.options import FILE, PATH, assignments, choice, flag, option, repeatable
from reidbench.cli.output import call, print_json, report_files


class _CompareCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Give `--against` all the paths that follow it. click's options take a fixed number of values."""
        spelt_out: list[str] = []
        for word in chain(*(arg.split("=", 1) if arg.startswith("--against=") else [arg] for arg in args)):
            follows_a_value = spelt_out[-2:-1] == ["--against"] and not word.startswith("-")
            spelt_out += ["--against", word] if follows_a_value else [word]
        return super().parse_args(ctx, spelt_out)


@click.command(cls=_CompareCommand)
@click.argument("records", metavar="RECORD...", nargs=-1, required=True, type=PATH)
@option("--against RECORD...", "The other method's records, one for each seed.", multiple=True, type=PATH)
@option(
    "--metric",
    "The metric for the verdict: rank1 (the default), rank5, rank10, rank20, map, minp or nauc. "
    "Open sets add dir_far1 and dir_far10 (their default).",
)
@options.as_json
def compare(records: tuple[Path, ...], against: tuple[Path, ...], metric: str | None, as_json: bool) -> None:
    """Test whether one method is better than another.

    Give two .json records of the same data and protocol. To cover the luck of training too, give each
    method's records for several seeds: A1.json A2.json --against B1.json B2.json.
    """
    from reidbench.report.table import one_line
    from reidbench.scoring.metrics import ALL_HEADINGS

    if not against and len(records) != 2:
        raise click.UsageError("Give two records, or one method's records and --against with the other's.")
    a, b = (records, against) if against else (records[:1], records[1:])
    found = reidbench.compare(a, b, metric=metric)
    if as_json:
        print_json(asdict(found))
        return
    for side, name, paths in (("a", found.a, a), ("b", found.b, b)):
        seeds = f"seed {found.seeds[side]} ({paths[0]})" if len(paths) == 1 else f"seeds {found.seeds[side]}"
        click.echo(one_line(f"{side.upper()}: {name}, {seeds}"))
    click.echo(f"\n{'Metric':8}{'A %':>8}{'B %':>8}{'A - B':>9}{'95% interval':>20}")
    for name, row in found.metrics.items():
        if name in found.certain:
            continue
        bounds = " to ".join(f"{100 * bound:+.2f}" for bound in row.interval)
        values = f"{100 * row.a:8.2f}{100 * row.b:8.2f}{100 * row.difference:+9.2f}"
        click.echo(f"{ALL_HEADINGS[name]:8}{values}{bounds:>20}")
    click.echo(f"\n{one_line(found.verdict)}\n{found.scope}")
    for whose, notes in found.notes.items():
        for note in notes:
            click.echo(one_line(f"{whose.capitalize()}: {note}"))


@click.command()
@click.argument("records", nargs=-1, required=True, metavar="RECORDS_OR_FOLDERS...", type=PATH)
@choice("--format", ["latex", "markdown", "csv"], "The table's format.", default="latex")
@option(
    "--metrics",
    "Any of rank1, rank5, rank10, rank20, map, minp, nauc, dir_far1 and dir_far10, joined by commas. "
    "The default is rank1,map,minp. For an open set it is rank1,dir_far1,dir_far10.",
)
@flag("--published", "Add the figures that papers report for the same protocols.")
@flag("--standalone", "Print a whole LaTeX document.")
@assignments("--where", "where", "Keep only these values of a parameter, as in align=0,1.")
@repeatable(
    "--same-code TAG,TAG", "Join the rows marked [code TAG]. Use this only if the edits changed no result."
)
@option("--plot", "Plot the metrics against one parameter, as PDF, SVG or PNG.", type=FILE)
@option("--parameter", "The plot's x axis. By default, the numeric one with the most values.")
@option("--ranking", "Draw each row's best matches, as PDF, SVG or PNG.", type=FILE)
@repeatable(
    "--query ID|PATH", "A query for --ranking: a person's ID or a probe image. By default, five hashed ones."
)
@option("--data NAME|PATH", "Where the images for --ranking are, if they have moved.")
@options.data_options
def table(records: tuple[Path, ...], **choices: Any) -> None:
    """Make a paper's table and figures from records.

    Methods are rows, and data sets and their protocols are groups of columns. Each parameter that varies gets
    a column. Seeds of one model give a mean and a standard deviation.

    With --plot or --ranking, a terminal shows the table only if you give --format.
    """
    text = call(reidbench.table, *records, **choices)
    has_format = click.get_current_context().get_parameter_source("format") is ParameterSource.COMMANDLINE
    wants_table = has_format or choices["standalone"] or choices["published"] or not sys.stdout.isatty()
    if wants_table or not (choices["plot"] or choices["ranking"]):
        click.echo(text, nl=False)


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="leaderboards")
@flag("--check", "Write nothing. Fail if a record was edited or a file is out of date.")
@repeatable("--rerun METHOD", "Check, and run this method's simulator records again.")
@option(
    "--tolerance",
    "How much a metric may change under --rerun, as a fraction.",
    type=click.FloatRange(0),
    default=0.005,
)
def leaderboard(folder: Path, **choices: Any) -> None:
    """Build tables, plots and a web page from records.

    DIR holds the records, and is `leaderboards` by default.
    Each sub-folder of records gets boards of its own.
    """
    from reidbench.report.table import one_line

    built = reidbench.leaderboard(folder, **choices)
    if built.problems:
        raise click.ClickException("\n".join(["The check failed.", *built.problems]))
    if choices["check"] or choices["rerun"]:
        click.echo(f"The boards in {folder} match their records. Records checked: {built.records}.")
        return
    for title, rows in built.boards.items():
        click.echo(f"{one_line(title)}: {rows} {'row' if rows == 1 else 'rows'}")
    report_files({"page": folder / "index.html", "tables": folder / "README.md"})
