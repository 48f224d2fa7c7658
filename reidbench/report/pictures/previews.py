"""Pictures that let a user check a result by eye: matches, tracks, translations and synthetic frames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageOps

from reidbench.data.image import Image
from reidbench.report.pictures.drawing import RIGHT, Tile, save_sheet

if TYPE_CHECKING:
    from reidbench.data.dataset import Dataset, Entry, Reader
    from reidbench.runs.record import Record
    from reidbench.tasks.synthesis.yolo import LabelledFrame
    from reidbench.tasks.translation.pairs import Draw, Pair

_QUERIES_SHOWN, _PROBES_SHOWN = 8, 3
_TRACKS_ON_A_SHEET = 20
_CROPS_SHOWN = {"visible": 12, "infrared": 4}  # of each track
_PLACE = (384, 288)  # for each synthetic frame
_VARIANTS_SHOWN = 4
_SCENE_HEIGHT, _CROP_HEIGHT = 240, 128


def save_examples(record: Record, dataset: Dataset, title: str, path: Path) -> None:
    """Draw the record's first queries beside their ranked matches."""
    from reidbench.runs.examples import read_examples  # it loads numba, which an import does not need

    examples = read_examples(record.examples, dataset)[:_QUERIES_SHOWN]
    probe_columns = min(_PROBES_SHOWN, max(len(example.probes) for example in examples))
    rows = []
    for probes, matches in examples:
        wanted = dataset.entries[probes[0]].identity
        row: list[Tile | None] = [None] * (probe_columns + 1)
        for column, entry in enumerate(dataset.entries[image] for image in probes[:_PROBES_SHOWN]):
            row[column] = Tile(dataset.reader.image(entry), f"probe {column + 1}/{len(probes)}\n{wanted}")
        for rank, entry in enumerate((dataset.entries[image] for image in matches), 1):
            right = entry.identity == wanted
            label = f"{rank} ✓\n{entry.identity}" if right else f"{rank}\n{entry.identity}"
            row.append(Tile(dataset.reader.image(entry), label, RIGHT if right else None))
        rows.append(row)
    save_sheet(rows, path, f"{title}. True matches are framed.")


def save_track_sheets(tracks: Mapping[str, Sequence[Entry]], reader: Reader, folder: Path) -> None:
    """Write CAMERA-1.png and so on. A row has crops from a track's start to its end, in each modality."""
    for camera, of_camera in groupby(tracks.values(), lambda crops: crops[0].camera):
        rows = list(of_camera)
        for page, start in enumerate(range(0, len(rows), _TRACKS_ON_A_SHEET), 1):
            tiles = [_track_row(crops, reader) for crops in rows[start : start + _TRACKS_ON_A_SHEET]]
            title = f"Each row should show one person. Track N is {camera}_N in tracks.csv."
            save_sheet(tiles, folder / f"{camera}-{page}.png", title)


def _track_row(crops: Sequence[Entry], reader: Reader) -> list[Tile | None]:
    number = crops[0].track.rpartition("_")[2]
    row: list[Tile | None] = []
    for modality, count in _CROPS_SHOWN.items():
        frames = [entry for entry in crops if entry.modality == modality]
        shown = [frames[round(place)] for place in np.linspace(0, len(frames) - 1, min(len(frames), count))]
        for entry in shown:
            label = f"{entry.time:.1f} s"
            row.append(Tile(reader.image(entry), label if row else f"Track {number}\n{label}"))
        row += [None] * (count - len(shown))
    return row


def save_preview(
    real: Sequence[LabelledFrame], made: Sequence[LabelledFrame], walks: Sequence[np.ndarray], path: Path
) -> None:
    """Real frames above synthetic ones, then strips that go from one real person to another."""
    rows = [
        [_tile(frame.read()[0], "Real", frame.boxes) for frame in real],
        [_tile(frame.read()[0], "Synthetic", frame.boxes) for frame in made],
        [_tile(frame.read()[0], "Synthetic, without boxes") for frame in made],
        [_tile(walk, "From one real person to another, through new people") for walk in walks],
    ]
    save_sheet(rows, path, tile_height=_PLACE[1])


def _tile(pixels: np.ndarray, label: str, boxes: Iterable[np.ndarray] = ()) -> Tile:
    picture = PIL.ImageOps.contain(PIL.Image.fromarray(pixels.squeeze()).convert("RGB"), _PLACE)
    for box in boxes:
        corners = (box * np.tile(picture.size, 2)).round() - (1, 1, 0, 0)
        PIL.ImageDraw.Draw(picture).rectangle(corners.tolist(), outline="lime")
    picture = PIL.ImageOps.pad(picture, _PLACE, color="white", centering=(0, 1))  # just above its label
    return Tile(Image(np.asarray(picture), "visible"), label)


def save_comparison(pairs: Sequence[Pair], sources: Mapping[str, Draw], title: str, path: Path) -> None:
    """Each row has a colour image, the real thermal one, and what each source draws for it."""
    rows = []
    for pair in pairs:
        drawn = []
        for name, draw in sources.items():
            (drawing,) = draw([pair])
            drawn.append((name, drawing.output))
            if drawing.at_true_temperatures is not None:
                drawn.append(("given the true T", drawing.at_true_temperatures))
            if drawing.variants is not None and (drawing.variants != drawing.output).any():
                shown = enumerate(drawing.variants[:_VARIANTS_SHOWN], 1)
                drawn += [(f"variant {number}", values) for number, values in shown]
        tiles = [Tile(Image(values, "infrared", pair.truth.calibrated), label) for label, values in drawn]
        rows.append([Tile(pair.colour, Path(pair.entry.path).name), Tile(pair.truth, "real"), *tiles])
    height, width = pairs[0].truth.pixels.shape
    save_sheet(rows, path, title, _SCENE_HEIGHT if width > height else _CROP_HEIGHT)
