"""`reidbench data`: check, import, simulate and fetch data sets."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reidbench.cli import options
from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.data.check import Findings
    from reidbench.data.dataset import Dataset, Entry
    from reidbench.data.importing import Pairing

_EXISTING = click.Path(exists=True, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_FRACTION = click.FloatRange(0, 1)
_PEOPLE_PER_ROW, _ROWS_PER_SPLIT = 6, 2
_MOST_WARNINGS_SHOWN = 20


@click.group(name="data")
def command() -> None:
    """Check, import, simulate or fetch data."""


@command.command()
@click.argument("data", metavar="NAME|PATH")
@options.data_options
@click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the contact sheet goes.  [default: results/NAME-sheet.png]",
)
@options.as_json
def check(data: str, data_options: dict[str, str], sheet: Path | None, as_json: bool) -> None:
    """Read every image, and list all that is wrong. Exits with 1 if there are problems."""
    from reidbench.data.check import check_dataset, counts

    if sheet and sheet.suffix.lower() != ".png":
        raise UserError(f"The contact sheet is a PNG, so --sheet must end in .png, unlike {sheet}.")
    findings = check_dataset(data, data_options)
    dataset = findings.dataset
    protocols = _obstacles(dataset)
    sheet = sheet or Path("results", re.sub(r"[^\w-]+", "-", dataset.name) + "-sheet.png")
    _save_contact_sheet(findings, sheet)
    if as_json:
        report = {
            "name": dataset.name,
            "counts": [count._asdict() for count in counts(dataset)],
            "calibrated": dataset.calibrated,
            "infrared_range": findings.infrared_range,
            "complete": dataset.complete,
            "protocols": {name: {"applies": not why, "reason": why} for name, why in protocols.items()},
            "notes": dataset.notes,
            "warnings": findings.warnings,
            "problems": findings.problems,
            "sheet": str(sheet),
        }
        click.echo(json.dumps(report, indent=2))
    else:
        _print_findings(findings, protocols, sheet)
    if findings.problems:
        raise SystemExit(1)


@command.command(name="import")
@click.option("--visible", type=_EXISTING, multiple=True, required=True, help="A folder, or a video.")
@click.option("--infrared", type=_EXISTING, multiple=True, required=True, help="A folder, or a video.")
@click.option("--tracks", type=_EXISTING, multiple=True, help="The videos' MOTChallenge file.")
@click.option("--out", type=_FOLDER, required=True, help="A new folder for the manifest.")
@click.option(
    "--pairs",
    "pairing",
    type=click.Choice(["name", "order", "none"]),
    help="Folders: which images are aligned pairs of one instant.",
)
@click.option("--shared-ids", is_flag=True, help="Videos: a track id means the same person in every clip.")
@click.option("--train-fraction", type=_FRACTION, default=0.0, help="Of the identities.")
@click.option("--val-fraction", type=_FRACTION, default=0.0, help="Of the identities.")
@options.data_options
def import_(
    visible: tuple[Path, ...],
    infrared: tuple[Path, ...],
    tracks: tuple[Path, ...],
    out: Path,
    pairing: Pairing | None,
    shared_ids: bool,
    train_fraction: float,
    val_fraction: float,
    data_options: dict[str, str],
) -> None:
    """Make a manifest from your own images or videos.

    Folders hold IDENTITY/IMAGE or IDENTITY/CAMERA/IMAGE. Videos are aligned, and need --tracks. For several
    clips, repeat --visible, --infrared and --tracks.
    """
    from reidbench.data.importing import Shares, import_folders, import_videos

    shares = Shares(train_fraction, val_fraction)
    if len(visible) != len(infrared) or len(visible) != (len(tracks) or 1):
        raise UserError("Give one --visible and one --infrared folder, or one --tracks for each video pair.")
    if tracks:
        import_videos(
            list(zip(visible, infrared, tracks, strict=True)), out, shared_ids, shares, data_options
        )
    else:
        import_folders(visible[0], infrared[0], out, pairing, shares, data_options)
    _announce(out)


@command.command()
@click.argument("out", type=_FOLDER)
@click.option("--identities", type=int, help="Test identities. ThermalGAN's paper has 516.")
@click.option("--pairs", type=int, help="Test pairs in all. ThermalGAN's paper has 15118.")
@click.option("--train-identities", type=int)
@click.option("--val-identities", type=int)
@click.option("--seed", type=int)
def simulate(out: Path, **settings: int | None) -> None:
    """Write simulated data into the new folder OUT."""
    from reidbench.data.export import export_dataset
    from reidbench.data.simulator import Simulator

    given = {name: value for name, value in settings.items() if value is not None}
    export_dataset(Simulator.configured(given).open(None), out)
    _announce(out)


@command.command()
@click.argument("name", type=click.Choice(["m3svd", "sysu-split"]))
@click.option(
    "--from", "source", metavar="FOLDER|URL", help="A copy to use in place of the authors' repository."
)
def fetch(name: str, source: str | None) -> None:
    """Download M3SVD's people, or SYSU-MM01's split files."""
    from reidbench.data.layouts import m3svd, sysu

    if name == "m3svd":
        m3svd.fetch(source)
        _announce(name)
    else:
        click.echo(f"SYSU-MM01's split files are in {sysu.fetch_split(source)}.")


def _announce(source: str | Path) -> None:
    from reidbench.data.open import open_dataset

    _print_counts(open_dataset(source), by_camera=False)
    click.echo(f"Next: reidbench run --method hog --protocol single-shot --data {shlex.quote(str(source))}")


def _obstacles(dataset: Dataset) -> dict[str, str]:
    """For each protocol, why it does not apply, or nothing if it does."""
    from reidbench.folds import make_folds
    from reidbench.protocol import load_protocol, protocol_names

    reasons = {}
    for name in protocol_names():
        try:
            make_folds(load_protocol(name), dataset)
            reasons[name] = ""
        except UserError as error:
            reasons[name] = str(error)
    return reasons


def _save_contact_sheet(findings: Findings, path: Path) -> None:
    from reidbench.data.check import showcase
    from reidbench.report.sheets import Tile, save_sheet

    def tile(entry: Entry) -> Tile:
        detail = entry.split if entry.modality == "visible" else entry.camera
        return Tile(findings.dataset.reader.image(entry), f"{entry.identity or entry.pair}\n{detail}")

    people = [list(map(tile, p)) for p in showcase(findings.readable, _PEOPLE_PER_ROW * _ROWS_PER_SPLIT)]
    rows = [
        [tile for person in people[start : start + _PEOPLE_PER_ROW] for tile in [*person, None][:2]]
        for start in range(0, len(people), _PEOPLE_PER_ROW)
    ]
    save_sheet(rows, path, f"{findings.dataset.name}: identity, then split (visible) or camera (infrared)")


def _print_counts(dataset: Dataset, *, by_camera: bool) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    from reidbench.data.check import Count, counts

    columns = [Column(name, justify="left" if n < 2 else "right") for n, name in enumerate(Count._fields)]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for split, camera, *numbers in counts(dataset, by_camera=by_camera):
        table.add_row(split, camera, *(f"{number:,}" for number in numbers))
    Console(markup=False, emoji=False, highlight=False).print(table)


def _print_findings(findings: Findings, protocols: dict[str, str], sheet: Path) -> None:
    from reidbench.scoring.labels import listed

    dataset = findings.dataset
    folds = f", split 1 of {len(dataset.fold_splits)}" if dataset.fold_splits else ""
    click.echo(f"{dataset.name}{' (simulated)' * dataset.simulated}{folds}")
    _print_counts(dataset, by_camera=True)
    lines = [""]
    if findings.infrared_range:
        low, high = findings.infrared_range
        lines.append(f"Infrared: {low:.4g} to {high:.4g} {'°C' if dataset.calibrated else '(uncalibrated)'}")
    if dataset.dark_cameras:
        lines.append(f"Too dark for colour probes: cameras {listed(dataset.dark_cameras, 20)}")
    usable = [name for name, reason in protocols.items() if not reason]
    lines.append(f"Protocols that apply: {', '.join(usable) or 'none'} (--json says why others do not)")
    lines.append(f"Contact sheet: {sheet}")
    lines += [f"Note: {note}" for note in dataset.notes]
    lines += [f"Warning: {warning}" for warning in findings.warnings[:_MOST_WARNINGS_SHOWN]]
    if (hidden := len(findings.warnings) - _MOST_WARNINGS_SHOWN) > 0:
        lines.append(f"... and {hidden:,} more warnings, which --json lists.")
    lines += [f"Problem: {problem}" for problem in findings.problems]
    lines.append(f"Problems: {len(findings.problems):,}." if findings.problems else "No problems.")
    click.echo("\n".join(lines))
