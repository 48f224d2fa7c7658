"""`reidbench translate`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidbench.cli import options

if TYPE_CHECKING:
    from reidbench.report.table import Table

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_translator = click.option(
    "--translator",
    metavar="NAME|module:Class",
    help="See `reidbench list`.  [default: the one that --weights names, or thermalgan]",
)
_allow_scenes = click.option(
    "--allow-scenes", is_flag=True, help="Give wide images to a translator that learnt from person crops."
)
_outputs_options = options.assignments(
    "--outputs-option", "outputs_options", "How to read --outputs, such as infrared_range=-1,1. Repeatable."
)


@click.group("translate")
def translate_command() -> None:
    """Turn colour images into thermal ones."""


@translate_command.command()
@click.argument("images", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder.")
@_translator
@options.assignments(
    "--temperature", "temperatures", "The temperature of background, person or a mask class. Repeatable."
)
@click.option("--count", type=click.IntRange(1), default=1, help="How many variants to draw of each image.")
@click.option(
    "--format",
    type=click.Choice(["png", "png8", "yolo", "npy", "tiff"]),
    default="png",
    help="png has a colour bar. png8 is plain 8-bit grey. yolo is png8 with the folder's YOLO labels.",
)
@click.option(
    "--labels", type=_FOLDER, help="For yolo: the folder of label files, if it is in an unusual place."
)
@click.option(
    "--celsius-range",
    type=(float, float),
    default=(-10.0, 40.0),
    metavar="LOW HIGH",
    help="For png8 and yolo: the temperatures of black and white, if the training data was in °C.",
)
@click.option("--panel", is_flag=True, help="Also draw each step of the translation, into panels/.")
@options.together(_allow_scenes, options.training_source, options.reuse, options.settings, options.computing)
def apply(**choices: Any) -> None:
    """Translate image files, or folders of them."""
    from reidbench.api.translate import translate

    with redirect_stdout(sys.stderr):
        written = translate(**choices)
    click.echo(f"Images written to {choices['out']}: {len(written):,}. Their unit is in translation.json.")


@translate_command.command()
@_translator
@click.option("--outputs", type=_FOLDER, help="Score this folder of images, named as the colour images are.")
@click.option("--name", help="What tables call --outputs.  [default: the folder's name]")
@options.together(_outputs_options, options.data, options.data_options)
@click.option(
    "--person-class", type=click.IntRange(1), help="The mask value of people, if masks have several."
)
@options.together(options.split, options.training_source, options.reuse, options.settings)
@click.option(
    "--pairs", type=click.IntRange(2), default=400, help="The largest number of test pairs to score."
)
@click.option(
    "--diversity",
    type=click.Choice(["lpips", "dinov2"]),
    default="lpips",
    help="The distance between variants.",
)
@click.option("--pixels-only", is_flag=True, help="Leave out LPIPS, diversity and realism, which are slow.")
@click.option("--dinov2-file", type=_FILE, help="DINOv2's weights, in place of a download.")
@click.option("--vgg-file", type=_FILE, help="VGG-16's weights, in place of a download.")
@options.together(
    _allow_scenes, options.allow_lookalikes, options.computing, options.results, options.as_json
)
def bench(as_json: bool, **choices: Any) -> None:
    """Score a translator, or another program's outputs."""
    from reidbench.api.translation_bench import translation_bench
    from reidbench.report.boards.translation import camera_tables, translation_table
    from reidbench.report.rows import gather
    from reidbench.report.table import one_line
    from reidbench.runs.translation_record import means_over

    with redirect_stdout(sys.stderr):
        record, files = translation_bench(**choices)
    if as_json:
        summary = record.model_dump(
            include={"metrics", "unit", "diversity", "pairs", "resizing", "method", "data", "notes"}
        )
        summary["cameras"] = record.by_camera()
        summary["controls"] = {name: means_over(values) for name, values in record.controls.items()}
        click.echo(json.dumps(summary | {"files": {name: str(path) for name, path in files.items()}}))
        return
    rows = gather([record], lambda record: record.method.label)
    click.echo(one_line(f"{record.method.label} on {record.pairs} pairs of {record.data.name}"))
    _print_columns(table := translation_table(rows))
    for by_camera in camera_tables(rows, with_controls=False):
        _print_columns(by_camera.with_columns(lambda index: index > 0))
    click.echo()
    for note in [*table.details, *record.notes]:
        click.echo(note)
    options.report_files(files)


def _print_columns(table: Table) -> None:
    """Print each of the table's columns as a line. Many rows come in groups, so that the lines stay short."""
    from reidbench.report.table import one_line

    for start in range(0, len(table.rows), 4):
        lines = []
        for index, column in enumerate(table.columns):
            texts = (one_line(column.text(row[index].value)) for row in table.rows[start : start + 4])
            lines.append(
                [column.heading if index else "", *(text.removeprefix("Control: ") for text in texts)]
            )
        widths = [max(map(len, texts)) for texts in zip(*lines, strict=True)]
        click.echo()
        for heading, *values in lines:
            click.echo("  ".join([heading.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip())


@translate_command.command()
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A PNG file.")
@click.option("--translator", multiple=True, metavar="NAME|module:Class", help="Train on --data. Repeatable.")
@click.option("--weights", multiple=True, type=_FILE, help="A file from `reidbench train`. Repeatable.")
@click.option("--outputs", multiple=True, type=_FOLDER, help="Another program's images. Repeatable.")
@options.together(_outputs_options, options.data, options.data_options)
@click.option("--pairs", type=click.IntRange(2, 100), default=8, help="How many test pairs to show.")
@options.together(options.allow_lookalikes, options.computing)
def sheet(**choices: Any) -> None:
    """Draw several translators side by side."""
    from reidbench.api.translation_bench import translation_sheet

    with redirect_stdout(sys.stderr):
        path = translation_sheet(**choices)
    options.report_files({"sheet": path})
