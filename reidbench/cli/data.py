"""`reidbench data`: check, import, review, simulate and fetch data sets."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from reidbench.cli import options
from reidbench.cli.import_data import announce, import_, review

if TYPE_CHECKING:
    from reidbench.api.datasets import Download

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group(name="data", commands=[import_, review])
def data_command() -> None:
    """Check, import, review, simulate or fetch data."""


@data_command.command()
@click.argument("data", metavar="NAME|PATH")
@options.data_options
@click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the contact sheet goes.  [default: results/NAME-sheet.png]",
)
@options.as_json
def check(data: str, data_options: dict[str, str], sheet: Path | None, as_json: bool) -> None:
    """Read every image, and list all that is wrong.

    The exit status is 1 if there are problems.
    """
    from reidbench.api.datasets import check_data
    from reidbench.cli.data_report import print_json, print_text

    report = check_data(data, data_options=data_options, sheet=sheet, out="results")
    if as_json:
        print_json(report)
    else:
        print_text(report)
    if report.problems:
        raise SystemExit(1)


@data_command.command()
@click.argument("out", type=_FOLDER)
@click.option("--identities", type=int, help="Test identities. ThermalGAN's paper has 516.")
@click.option("--pairs", type=int, help="Test pairs in all. ThermalGAN's paper has 15118.")
@click.option("--train-identities", type=int, help="Identities in the train split.")
@click.option("--val-identities", type=int, help="Identities in the val split.")
@click.option("--seed", type=int, help="Chooses the people and the cameras.")
def simulate(out: Path, **settings: int | None) -> None:
    """Write simulated data into the new folder OUT."""
    from reidbench.api.datasets import simulate_data

    announce(simulate_data(out, **settings))


@data_command.command()
@click.argument("name", type=click.Choice(["m3svd", "sysu-split"]))
@click.option(
    "--from", "source", metavar="FOLDER|URL", help="A copy to use in place of the authors' repository."
)
def fetch(name: Download, source: str | None) -> None:
    """Download M3SVD's people, or SYSU-MM01's split files."""
    from reidbench.api.datasets import fetch_data

    saved = fetch_data(name, source=source)
    if name == "m3svd":
        announce(saved, name)
    else:
        click.echo(f"SYSU-MM01's split files are in {saved.path}.")
