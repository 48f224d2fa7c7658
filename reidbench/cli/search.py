"""`reidbench search`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options

_MODALITY = click.Choice(["visible", "infrared"])


@click.command("search")
@click.argument("probes", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.method
@click.option(
    "--gallery", required=True, multiple=True, type=click.Path(path_type=Path), help="A folder or file."
)
@click.option("--top", type=click.IntRange(1), default=10, help="Matches for each probe.")
@click.option("--probe-modality", type=_MODALITY, default="visible")
@click.option("--gallery-modality", type=_MODALITY, default="infrared")
@click.option("--approximate", is_flag=True, help="For very large galleries. It may miss matches.")
@click.option(
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    default="results/search.png",
    help="The PNG to write.",
)
@options.together(
    options.data_options, options.training_source, options.settings, options.computing, options.as_json
)
def command(as_json: bool, **choices: Any) -> None:
    """Find the people of some images in a gallery.

    PROBES are image files, or folders of them.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from reidbench.api.search import search

    with redirect_stdout(sys.stderr):
        matches = search(**choices)
    if as_json:
        click.echo(
            json.dumps({"matches": [m._asdict() for m in matches], "picture": str(choices["picture"])})
        )
        return
    paths, numbers = {"overflow": "fold"}, {"justify": "right"}
    styles: dict[str, Any] = {"Probe": paths, "Rank": numbers, "Match": paths, "Distance": numbers}
    table = Table(
        *(Column(name, **style) for name, style in styles.items()), box=box.SIMPLE_HEAD, show_edge=False
    )
    for probe, rank, match, distance in matches:
        table.add_row(Text(probe if rank == 1 else ""), str(rank), Text(match), f"{distance:.4f}")
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)  # a pipe gets whole paths
    options.report_files({"picture": choices["picture"]})
