"""`reidbench augment` and `reidbench augment-study`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("augment")
@options.synthesis
@click.option("--count", required=True, type=int, help="Frames to make.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder.")
@options.computing
@options.no_cache
def augment_command(**choices: Any) -> None:
    """Make labelled frames of synthetic people.

    PATH is a YOLO folder of real frames, and the output is a YOLO folder too.
    """
    from reidbench.api.augment import augment

    with redirect_stdout(sys.stderr):
        made = augment(**choices)
    click.echo(f"Frames written to {made.folder}: {made.frames:,}, with {made.people:,} people.")
    options.report_files({"preview": made.preview})


@click.command("augment-study")
@options.synthesis
@click.option(
    "--test", required=True, multiple=True, type=_FOLDER, help="A YOLO folder to score on. Repeatable."
)
@click.option("--more", type=_FOLDER, help="A YOLO folder of further real frames, to compare with.")
@options.assignments("--detector", "detector", "Set a parameter of the detector. Repeatable.")
@click.option("--repeats", type=click.IntRange(1, 100), default=3, help="Seeds for the main conditions.")
@options.together(
    options.computing, options.no_cache, options.allow_lookalikes, options.results, options.as_json
)
def augment_study_command(as_json: bool, **choices: Any) -> None:
    """Test whether synthetic people help a detector.

    PATH is a YOLO folder of real training frames.
    """
    from reidbench.api.augment import augment_study
    from reidbench.report.boards.detection import PUBLISHED_DETECTION
    from reidbench.report.terminal import print_table

    with redirect_stdout(sys.stderr):
        records, table, files = augment_study(**choices)
    if as_json:
        shown = {"real", "synthetic", "synthesiser", "seed", "metrics", "blocks"}
        runs = [record.model_dump(include=shown) for record in records]
        click.echo(json.dumps({"runs": runs, "notes": table.notes, "files": list(map(str, files))}))
        return
    print_table(table, columns_at_once=4)
    print_table(PUBLISHED_DETECTION, columns_at_once=6)
    click.echo(f"Records are in {choices['out']}. `reidbench leaderboard` makes tables and a plot of them.")
