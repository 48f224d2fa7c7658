"""`reidbench compare`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from reidbench.cli import options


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
def command(records: tuple[Path, ...], against: tuple[Path, ...], metric: str | None, as_json: bool) -> None:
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
