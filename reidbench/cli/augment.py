"""`reidbench augment`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options


@click.command("augment")
@options.synthesis
@click.option("--count", required=True, type=int, help="Frames to make.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder.")
@options.computing
@options.no_cache
def command(**choices: Any) -> None:
    """Make labelled frames of synthetic people.

    PATH is a YOLO folder of real frames, and the output is a YOLO folder too.
    """
    from reidbench.api.augment import augment

    with redirect_stdout(sys.stderr):
        made = augment(**choices)
    click.echo(f"Frames written to {made.folder}: {made.frames:,}, with {made.people:,} people.")
    options.report_files({"preview": made.preview})
