"""The commands that make thermal images: `translate`, `augment` and `augment-study`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import reidbench
from reidbench.cli import options
from reidbench.cli.options import (
    EXISTING,
    EXISTING_FILE,
    EXISTING_FOLDER,
    FILE,
    PATH,
    assignments,
    choice,
    flag,
    option,
    repeatable,
    together,
)
from reidbench.cli.output import call, print_json, report_files

if TYPE_CHECKING:
    from reidbench.report.table import Column

_translator = option(
    "--translator NAME|module:Class",
    "See `reidbench list`.  [default: the one that --weights names, or thermalgan]",
)
_allow_scenes = flag("--allow-scenes", "Give wide images to a translator that learnt from person crops.")
_outputs_options = assignments(
    "--outputs-option", "outputs_options", "How to read --outputs, such as infrared_range=-1,1."
)


@click.group()
def translate() -> None:
    """Turn colour images into thermal ones."""


@translate.command()
@click.argument("images", nargs=-1, required=True, type=PATH)
@option("--out", "A new folder.", required=True, type=PATH)
@_translator
@assignments("--temperature", "temperatures", "The temperature of background, person or a mask class.")
@option("--count", "How many variants to draw of each image.", type=click.IntRange(1), default=1)
@choice(
    "--format",
    ["png", "png8", "yolo", "npy", "tiff"],
    "png has a colour bar. png8 is plain 8-bit grey. yolo is png8 with the folder's YOLO labels.",
    default="png",
)
@option(
    "--labels", "For yolo: the folder of label files, if it is in an unusual place.", type=EXISTING_FOLDER
)
@option(
    "--celsius-range LOW HIGH",
    "For png8 and yolo: the temperatures of black and white, if the training data was in °C.",
    type=(float, float),
    default=(-10.0, 40.0),
)
@flag("--panel", "Also draw each step of the translation, into panels/.")
@together(_allow_scenes, options.training_source, options.reuse, options.settings, options.computing)
def apply(**choices: Any) -> None:
    """Translate image files, or folders of them."""
    written = call(reidbench.translate, **choices)
    click.echo(f"Images written to {choices['out']}: {len(written):,}. Their unit is in translation.json.")


@translate.command()
@_translator
@option("--outputs", "Score this folder of images, named as the colour images are.", type=EXISTING_FOLDER)
@option("--name", "What tables call --outputs.  [default: the folder's name]")
@together(_outputs_options, options.data, options.data_options)
@option("--person-class", "The mask value of people, if masks have several.", type=click.IntRange(1))
@together(options.split, options.training_source, options.reuse, options.settings)
@option("--pairs", "The largest number of test pairs to score.", type=click.IntRange(2), default=400)
@choice("--diversity", ["lpips", "dinov2"], "The distance between variants.", default="lpips")
@flag("--pixels-only", "Leave out LPIPS, diversity and realism, which are slow.")
@option("--dinov2-file", "DINOv2's weights, in place of a download.", type=EXISTING_FILE)
@option("--vgg-file", "VGG-16's weights, in place of a download.", type=EXISTING_FILE)
@together(_allow_scenes, options.allow_lookalikes, options.computing, options.results, options.as_json)
def bench(as_json: bool, **choices: Any) -> None:
    """Score a translator, or another program's outputs."""
    from reidbench.report.boards.translation import camera_tables, translation_table
    from reidbench.report.rows import gather
    from reidbench.report.table import one_line
    from reidbench.runs.translation_record import means_over

    record, files = call(reidbench.translation_bench, **choices)
    if as_json:
        summary = record.model_dump(
            include={"metrics", "unit", "diversity", "pairs", "resizing", "method", "data", "notes"}
        )
        summary["cameras"] = record.by_camera()
        summary["controls"] = {name: means_over(values) for name, values in record.controls.items()}
        print_json(summary | {"files": files})
        return
    rows = gather([record], lambda record: record.method.label)
    click.echo(one_line(f"{record.method.label} on {record.pairs} pairs of {record.data.name}"))
    table = translation_table(rows)
    _print_sideways(table.columns)
    for by_camera in camera_tables(rows, with_controls=False):
        _print_sideways(by_camera.columns[1:])  # without the translator's name
    click.echo()
    for note in [*table.details, *record.notes]:
        click.echo(note)
    report_files(files)


def _print_sideways(columns: Sequence[Column]) -> None:
    """Print each column as a line. Many rows come in groups of four, so that the lines stay short."""
    from reidbench.report.table import one_line

    headings = ["", *(column.heading for column in columns[1:])]
    cells = [[one_line(column.text(cell.value)) for cell in column.cells] for column in columns]
    cells[0] = [name.removeprefix("Control: ") for name in cells[0]]
    for start in range(0, len(cells[0]), 4):
        lines = [[heading, *texts[start : start + 4]] for heading, texts in zip(headings, cells, strict=True)]
        widths = [max(map(len, texts)) for texts in zip(*lines, strict=True)]
        click.echo()
        for heading, *values in lines:
            click.echo("  ".join([heading.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip())


@translate.command()
@option("--out", "A PNG file.", required=True, type=FILE)
@repeatable("--translator NAME|module:Class", "Train on --data.")
@repeatable("--weights", "A file from `reidbench train`.", type=EXISTING_FILE)
@repeatable("--outputs", "Another program's images.", type=EXISTING_FOLDER)
@together(_outputs_options, options.data, options.data_options)
@option("--pairs", "How many test pairs to show.", type=click.IntRange(2, 100), default=8)
@together(options.allow_lookalikes, options.computing)
def sheet(**choices: Any) -> None:
    """Draw several translators side by side."""
    report_files({"sheet": call(reidbench.translation_sheet, **choices)})


_synthesis = together(
    click.argument("path", type=EXISTING_FOLDER),
    option(
        "--backgrounds",
        "A folder of empty scenes, videos, or subfolders of frames.",
        required=True,
        type=EXISTING,
    ),
    option(
        "--person-class", "The class number of people, if data.yaml does not give it.", type=click.IntRange(0)
    ),
    assignments("--set", "set", "Set a parameter of the synthesis, or its preset."),
)


@click.command()
@_synthesis
@option("--count", "Frames to make.", required=True, type=int)
@option("--out", "A new folder.", required=True, type=PATH)
@options.computing
@options.no_cache
def augment(**choices: Any) -> None:
    """Make labelled frames of synthetic people.

    PATH is a YOLO folder of real frames, and the output is a YOLO folder too.
    """
    made = call(reidbench.augment, **choices)
    click.echo(f"Frames written to {made.folder}: {made.frames:,}, with {made.people:,} people.")
    report_files({"preview": made.preview})


@click.command()
@_synthesis
@repeatable("--test", "A YOLO folder to score on.", required=True, type=EXISTING_FOLDER)
@option("--more", "A YOLO folder of further real frames, to compare with.", type=EXISTING_FOLDER)
@assignments("--detector", "detector", "Set a parameter of the detector.")
@option("--repeats", "Seeds for the main conditions.", type=click.IntRange(1, 100), default=3)
@together(options.computing, options.no_cache, options.allow_lookalikes, options.results, options.as_json)
def augment_study(as_json: bool, **choices: Any) -> None:
    """Test whether synthetic people help a detector.

    PATH is a YOLO folder of real training frames.
    """
    from reidbench.report.boards.detection import PUBLISHED_DETECTION
    from reidbench.report.terminal import print_table

    records, table, files = call(reidbench.augment_study, **choices)
    if as_json:
        shown = {"real", "synthetic", "synthesiser", "seed", "metrics", "blocks"}
        runs = [record.model_dump(include=shown) for record in records]
        print_json({"runs": runs, "notes": table.notes, "files": files})
        return
    print_table(table, columns_at_once=4)
    print_table(PUBLISHED_DETECTION, columns_at_once=6)
    click.echo(f"Records are in {choices['out']}. `reidbench leaderboard` makes tables and a plot of them.")
