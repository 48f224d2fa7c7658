"""`reidbench data import` and `reidbench data review`."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidbench.cli import options

if TYPE_CHECKING:
    from reidbench.api.datasets import SavedData

_EXISTING = click.Path(exists=True, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_FRACTION = click.FloatRange(0, 1)


def _size(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"([0-9]{1,6})[x×,]([0-9]{1,6})", text.lower()):
        return int(found[1]), int(found[2])
    raise click.BadParameter("Give a width and a height, such as 1920x1080.")


_track_file_options = options.together(
    click.option(
        "--person-class", metavar="CLASS", help="Tracks: the number or name of the class of people."
    ),
    click.option(
        "--box-format",
        type=click.Choice(["xywh", "corners", "centres"]),
        default="xywh",
        show_default=True,
        help="Tracks: what a MOTChallenge box's four numbers are.",
    ),
    click.option(
        "--box-size",
        callback=_size,
        metavar="WxH",
        help="Tracks: the resolution that the boxes were drawn at, or 1x1 if they are normalised.",
    ),
    click.option("--first-frame", default=1, show_default=True, help="Tracks: the first frame's number."),
    click.option("--frame-stride", default=1, help="Tracks: the vid_stride that Ultralytics was given."),
    click.option("--trust-boxes", is_flag=True, help="Tracks: skip the check that the boxes hold people."),
)


@click.command(name="import")
@click.option("--visible", type=_EXISTING, multiple=True, required=True, help="A video, or a folder.")
@click.option("--infrared", type=_EXISTING, multiple=True, required=True, help="A video, or a folder.")
@click.option(
    "--tracks",
    type=_EXISTING,
    multiple=True,
    help="A MOTChallenge file, CVAT's XML or Ultralytics' labels. Without it, a detector finds the people.",
)
@click.option("--out", type=_FOLDER, required=True, help="A new folder for the manifest.")
@click.option(
    "--pairs",
    type=click.Choice(["name", "order", "none"]),
    help="Folders: which images are aligned pairs of one instant.",
)
@click.option(
    "--labels",
    type=_EXISTING,
    multiple=True,
    help="Scenes: a folder of masks, YOLO files or VOC files. By default it is looked for beside --visible.",
)
@click.option("--shared-ids", is_flag=True, help="Videos: a track id means the same person in every clip.")
@click.option(
    "--people",
    type=click.Choice(["different", "unknown"]),
    help="Videos that are split: `different` states that nobody appears twice. "
    "`unknown` marks results as unverified.",
)
@click.option(
    "--train-fraction",
    type=_FRACTION,
    default=0.0,
    help="The share of the people to train on. Videos are split by time.",
)
@click.option("--val-fraction", type=_FRACTION, default=0.0, help="The share to validate on.")
@options.palette
@click.option("--visible-rate", type=float, metavar="HZ", help="Frames a second, for a folder of frames.")
@click.option("--infrared-rate", type=float, metavar="HZ", help="The same for the thermal frames.")
@click.option("--alignment", type=_FILE, multiple=True, help="Videos: reuse a fixed rig's saved alignment.")
@click.option("--points", type=_FILE, multiple=True, help="Videos: a CSV file of matching points.")
@click.option(
    "--offset",
    type=float,
    multiple=True,
    metavar="SECONDS",
    help="Videos: how much later than the visible one the thermal one started.",
)
@click.option(
    "--trust-alignment",
    is_flag=True,
    help="Videos: continue when the footage speaks against the alignment or offset. Results note the doubt.",
)
@options.detector
@options.device
@_track_file_options
@click.option(
    "--frames-for",
    type=click.Choice(["translate", "augment"]),
    multiple=True,
    help="Videos: also write whole frames for this command.",
)
@options.no_cache
@options.data_options
def import_(**arguments: Any) -> None:
    """Make a manifest from your own videos or images.

    Videos are aligned in time and space, and their people are cropped. A folder of frames or a TIFF stack
    counts as a video. For several clips, repeat --visible and --infrared. Folders of images hold
    IDENTITY/IMAGE or IDENTITY/CAMERA/IMAGE, or names like Market-1501's. With --pairs name, two flat folders
    are aligned pairs of whole scenes.
    """
    from reidbench.api.import_data import SavedFootage, import_data

    saved = import_data(**arguments)
    announce(saved, check_first=True)
    if isinstance(saved, SavedFootage):
        click.echo(
            f"To merge, name or drop tracks, see the sheets in {saved.path / 'review'}, edit tracks.csv "
            f"there, and run: reidbench data review {shlex.quote(str(saved.path))}"
        )


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--train-fraction",
    type=_FRACTION,
    help="The share of the people to train on. By default, the share given last.",
)
@click.option("--val-fraction", type=_FRACTION, help="The share to validate on.")
def review(folder: Path, **fractions: float | None) -> None:
    """Merge, name and drop the tracks of a video import.

    First edit FOLDER/review/tracks.csv. Under `person`, write a name, or another track to merge with. Under
    `drop`, write yes. No crop is deleted, so you can change the table and apply it again.
    """
    from reidbench.api.import_data import review_data

    announce(review_data(folder, **fractions))


def announce(saved: SavedData, name: str = "", *, check_first: bool = False) -> None:
    """Print the counts, and the commands to try next."""
    from reidbench.api.import_data import SavedFootage
    from reidbench.cli.data_report import print_counts

    print_counts(saved.counts)
    data = shlex.quote(name or str(saved.path))
    if check_first:
        click.echo(f"Look at it: reidbench data check {data}")
    splits = {count.split: count for count in saved.counts if count.visible or count.infrared}
    if not any(count.identities for count in saved.counts):
        translator = "" if "train" in splits else " --translator grey"
        click.echo(f"Next: reidbench translate bench{translator} --data {data}")
    elif "test" in splits and isinstance(saved, SavedFootage):
        protocol = "later" if saved.suits("later") else "multi-shot"
        if protocol != "later":
            click.echo(
                "The footage is too brief for the protocol `later`, which is closest to a real search."
            )
        click.echo(f"Next: reidbench run --method hog --protocol {protocol} --data {data}")
        weights = shlex.quote(f"{saved.path}.safetensors")
        click.echo(
            f"To compare methods: reidbench choose-method --protocol {protocol} --data {data} --out {weights}"
        )
    elif "test" in splits:
        click.echo(f"Next: reidbench run --method hog --protocol single-shot --data {data}")
    elif "train" in splits:
        method = "dense" if splits["train"].pairs else "agw"
        click.echo(f"Next: reidbench train --method {method} --data {data} --out {method}.safetensors")
