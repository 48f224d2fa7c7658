"""`reidbench data`: check, import, review, simulate and fetch data sets."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING, Any

import click

import reidbench
from reidbench._util.names import natural_order
from reidbench.cli import options
from reidbench.cli.options import (
    EXISTING,
    EXISTING_FILE,
    EXISTING_FOLDER,
    FILE,
    FOLDER,
    choice,
    flag,
    option,
    repeatable,
)
from reidbench.cli.output import call, print_json

if TYPE_CHECKING:
    from reidbench.api.datasets import DataReport, SavedData

_FRACTION = click.FloatRange(0, 1)
_MOST_WARNINGS_SHOWN = 20
_TOO_BRIEF = "The footage is too brief for the protocol `later`, which is closest to a real search."


@click.group()
def data() -> None:
    """Check, import, review, simulate or fetch data."""


@data.command()
@click.argument("data", metavar="NAME|PATH")
@options.data_options
@option("--sheet", "Where the contact sheet goes.  [default: results/NAME-sheet.png]", type=FILE)
@options.as_json
def check(as_json: bool, **choices: Any) -> None:
    """Read every image, and list all that is wrong.

    The exit status is 1 if there are problems.
    """
    report = call(reidbench.check_data, **choices, out="results")
    if as_json:
        _print_report_as_json(report)
    else:
        _print_report(report)
    if report.problems:
        raise SystemExit(1)


def _print_report_as_json(report: DataReport) -> None:
    dataset = report.dataset
    content: dict[str, object] = {
        "name": dataset.name,
        "counts": [count._asdict() for count in report.counts],
        "calibrated": dataset.calibrated,
        "infrared_range": report.infrared_range,
        "complete": dataset.complete,
        "protocols": {name: {"applies": not why, "reason": why} for name, why in report.protocols.items()},
        "notes": dataset.notes,
        "warnings": report.warnings,
        "problems": report.problems,
        "sheet": str(report.sheet),
    }
    if scenery := report.scenery:
        content["scenery"] = {
            "protocol": scenery.protocol,
            "query_kinds": scenery.hog.query_kinds,
            "chance": scenery.hog.chance,
            "background": scenery.background.metrics,
            "hog": scenery.hog.metrics,
            "may_explain_scores": scenery.may_explain_scores,
        }
    print_json(content, indent=2)


def _print_report(report: DataReport) -> None:
    dataset = report.dataset
    folds = f", split 1 of {len(dataset.fold_splits)}" if dataset.fold_splits else ""
    print(f"{dataset.name}{' (simulated)' if dataset.simulated else ''}{folds}")
    _print_counts(report)
    lines = [""]
    if report.infrared_range:
        low, high = report.infrared_range
        lines.append(f"Infrared: {low:.4g} to {high:.4g} {'°C' if dataset.calibrated else '(uncalibrated)'}")
    if dataset.dark_cameras:
        cameras = ", ".join(sorted(dataset.dark_cameras, key=natural_order))
        lines.append(f"Too dark for colour probes: cameras {cameras}")
    usable = [name for name, reason in report.protocols.items() if not reason]
    lines.append(f"Protocols that apply: {', '.join(usable) or 'none'} (--json says why others do not)")
    if scenery := report.scenery:
        hog, background = scenery.hog, scenery.background
        lines.append(
            f"Matches share a camera. Rank-1 under {scenery.protocol}: chance {hog.chance['rank1']:.1%}, "
            f"background {background.metrics['rank1']:.1%}, HOG of the whole crop {hog.metrics['rank1']:.1%}"
        )
    lines.append(f"Contact sheet: {report.sheet}")
    lines += [f"Note: {note}" for note in dataset.notes]
    lines += [f"Warning: {warning}" for warning in report.warnings[:_MOST_WARNINGS_SHOWN]]
    if (hidden := len(report.warnings) - _MOST_WARNINGS_SHOWN) > 0:
        lines.append(f"... and {hidden:,} more warnings, which --json lists.")
    lines += [f"Problem: {problem}" for problem in report.problems]
    if report.problems:
        lines.append(f"Problems: {len(report.problems):,}.")
    elif scenery and scenery.may_explain_scores:
        lines.append("The files are sound, but scores on this data may measure scenery and not people.")
    else:
        lines.append("No problems.")
    print("\n".join(lines))


def _size(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"([0-9]{1,6})[x×,]([0-9]{1,6})", text.lower()):
        return int(found[1]), int(found[2])
    raise click.BadParameter("Give a width and a height, such as 1920x1080.")


@data.command("import")
@repeatable("--visible", "A video, or a folder.", type=EXISTING, required=True)
@repeatable("--infrared", "A video, or a folder.", type=EXISTING, required=True)
@repeatable(
    "--tracks",
    "A MOTChallenge file, CVAT's XML or Ultralytics' labels. Without it, a detector finds the people.",
    type=EXISTING,
)
@option("--out", "A new folder for the manifest.", type=FOLDER, required=True)
@choice("--pairs", ["name", "order", "none"], "Folders: which images are aligned pairs of one instant.")
@repeatable(
    "--labels",
    "Scenes: a folder of masks, YOLO files or VOC files. By default it is looked for beside --visible.",
    type=EXISTING,
)
@flag("--shared-ids", "Videos: a track id means the same person in every clip.")
@choice(
    "--people",
    ["different", "unknown"],
    "Videos that are split: `different` states that nobody appears twice. "
    "`unknown` marks results as unverified.",
)
@option(
    "--train-fraction",
    "The share of the people to train on. Videos are split by time.",
    type=_FRACTION,
    default=0.0,
)
@option("--val-fraction", "The share to validate on.", type=_FRACTION, default=0.0)
@options.palette
@option("--visible-rate HZ", "Frames a second, for a folder of frames.", type=float)
@option("--infrared-rate HZ", "The same for the thermal frames.", type=float)
@repeatable("--alignment", "Videos: reuse a fixed rig's saved alignment.", type=EXISTING_FILE)
@repeatable("--points", "Videos: a CSV file of matching points.", type=EXISTING_FILE)
@repeatable(
    "--offset SECONDS", "Videos: how much later than the visible one the thermal one started.", type=float
)
@flag(
    "--trust-alignment",
    "Videos: continue when the footage speaks against the alignment or offset. Results note the doubt.",
)
@options.detector
@options.device
@option("--person-class CLASS", "Tracks: the number or name of the class of people.")
@choice(
    "--box-format",
    ["xywh", "corners", "centres"],
    "Tracks: what a MOTChallenge box's four numbers are.",
    default="xywh",
)
@option(
    "--box-size WxH",
    "Tracks: the resolution that the boxes were drawn at, or 1x1 if they are normalised.",
    callback=_size,
)
@option("--first-frame", "Tracks: the first frame's number.", default=1)
@option("--frame-stride", "Tracks: the vid_stride that Ultralytics was given.", default=1)
@flag("--trust-boxes", "Tracks: skip the check that the boxes hold people.")
@choice(
    "--frames-for",
    ["translate", "augment"],
    "Videos: also write whole frames for this command.",
    multiple=True,
)
@options.no_cache
@options.data_options
def import_(**choices: Any) -> None:
    """Make a manifest from your own videos or images.

    Videos are aligned in time and space, and their people are cropped. A folder of frames or a TIFF stack
    counts as a video. For several clips, repeat --visible and --infrared. Folders of images hold
    IDENTITY/IMAGE or IDENTITY/CAMERA/IMAGE, or names like Market-1501's. With --pairs name, two flat folders
    are aligned pairs of whole scenes.
    """
    saved = call(reidbench.import_data, **choices)
    _announce(saved, check_first=True)
    if saved.protocol:  # it is footage
        click.echo(
            f"To merge, name or drop tracks, see the sheets in {saved.path / 'review'}, edit tracks.csv "
            f"there, and run: reidbench data review {shlex.quote(str(saved.path))}"
        )


@data.command()
@click.argument("folder", type=EXISTING_FOLDER)
@option(
    "--train-fraction",
    "The share of the people to train on. By default, the share given last.",
    type=_FRACTION,
)
@option("--val-fraction", "The share to validate on.", type=_FRACTION)
def review(**choices: Any) -> None:
    """Merge, name and drop the tracks of a video import.

    First edit FOLDER/review/tracks.csv. Under `person`, write a name, or another track to merge with. Under
    `drop`, write yes. No crop is deleted, so you can change the table and apply it again.
    """
    _announce(reidbench.review_data(**choices))


@data.command()
@click.argument("out", type=FOLDER)
@option("--identities", "Test identities. ThermalGAN's paper has 516.", type=int)
@option("--pairs", "Test pairs in all. ThermalGAN's paper has 15118.", type=int)
@option("--train-identities", "Identities in the train split.", type=int)
@option("--val-identities", "Identities in the val split.", type=int)
@option("--seed", "Chooses the people and the cameras.", type=int)
def simulate(**choices: Any) -> None:
    """Write simulated data into the new folder OUT."""
    _announce(reidbench.simulate_data(**choices))


@data.command()
@click.argument("name", type=click.Choice(["m3svd", "sysu-split"]))
@option("--from FOLDER|URL", "A copy to use in place of the authors' repository.", keyword="source")
def fetch(name: str, source: str | None) -> None:
    """Download M3SVD's people, or SYSU-MM01's split files."""
    saved = call(reidbench.fetch_data, name, source=source)
    if name == "m3svd":
        _announce(saved, name)
    else:
        click.echo(f"SYSU-MM01's split files are in {saved.path}.")


def _announce(saved: SavedData, name: str = "", *, check_first: bool = False) -> None:
    """Print the counts, and the commands to try next."""
    _print_counts(saved)
    data = shlex.quote(name or str(saved.path))
    if check_first:
        click.echo(f"Look at it: reidbench data check {data}")
    splits = {count.split: count for count in saved.counts if count.visible or count.infrared}
    if not any(count.identities for count in saved.counts):
        translator = "" if "train" in splits else " --translator grey"
        click.echo(f"Next: reidbench translate bench{translator} --data {data}")
    elif "test" in splits and saved.protocol:
        if saved.protocol != "later":
            click.echo(_TOO_BRIEF)
        scored_on = f"--protocol {saved.protocol} --data {data}"
        weights = shlex.quote(f"{saved.path}.safetensors")
        click.echo(f"Next: reidbench run --method hog {scored_on}")
        click.echo(f"To compare methods: reidbench choose-method {scored_on} --out {weights}")
    elif "test" in splits:
        click.echo(f"Next: reidbench run --method hog --protocol single-shot --data {data}")
    elif "train" in splits:
        method = "dense" if splits["train"].pairs else "agw"
        click.echo(f"Next: reidbench train --method {method} --data {data} --out {method}.safetensors")


def _print_counts(report: DataReport | SavedData) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    from reidbench.data.check import Count

    columns = [Column(name, justify="left" if n < 2 else "right") for n, name in enumerate(Count._fields)]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for split, camera, *numbers in report.counts:
        table.add_row(split, camera, *(f"{number:,}" for number in numbers))
    Console(markup=False, emoji=False, highlight=False).print(table)
