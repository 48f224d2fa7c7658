"""`reidbench compare`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from reidbench.cli import options


@click.command("compare")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--metric",
    help="For the verdict: rank1 (the default), rank5, rank10, rank20, map, minp or nauc. "
    "Open sets add dir_far1 and dir_far10 (their default).",
)
@options.as_json
def command(a: Path, b: Path, metric: str | None, as_json: bool) -> None:
    """Say whether two records differ by more than chance.

    A and B are .json records of the same data and protocol.
    """
    from reidbench.api.compare import compare
    from reidbench.report.formats import one_line
    from reidbench.scoring.metrics import ALL_HEADINGS

    found = compare(a, b, metric=metric)
    if as_json:
        click.echo(json.dumps(asdict(found)))
        return
    click.echo(one_line(f"A: {found.a}, seed {found.seeds['a']} ({a})"))
    click.echo(one_line(f"B: {found.b}, seed {found.seeds['b']} ({b})"))
    click.echo(f"\n{'Metric':8}{'A %':>8}{'B %':>8}{'A - B':>9}{'95% interval':>20}")
    for name, row in found.metrics.items():
        bounds = " to ".join(f"{100 * bound:+.2f}" for bound in row.interval)
        values = f"{100 * row.a:8.2f}{100 * row.b:8.2f}{100 * row.difference:+9.2f}"
        click.echo(f"{ALL_HEADINGS[name]:8}{values}{bounds:>20}")
    click.echo(f"\n{one_line(found.verdict)}")
    for whose, notes in found.notes.items():
        for note in notes:
            click.echo(one_line(f"{whose.capitalize()}: {note}"))
    click.echo(
        f"The intervals are over {found.identities} test identities. They leave out the luck of training."
    )
