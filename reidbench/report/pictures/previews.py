"""Pictures that let a user check a result by eye: ranked matches, imported tracks and synthetic frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageOps

from reidbench.report.pictures.drawing import LINE, MARGIN, RIGHT, Tile, font, save_picture, save_sheet

if TYPE_CHECKING:
    from reidbench.data.dataset import Dataset, Entry, Reader
    from reidbench.runs.record import Record
    from reidbench.tasks.synthesis.yolo import LabelledFrame

_QUERIES_SHOWN, _PROBES_SHOWN = 8, 3
_TRACKS_ON_A_SHEET = 20
_CROPS_SHOWN = {"visible": 12, "infrared": 4}  # of each track
_PLACE = (384, 288)  # for each synthetic frame
_STRIP_HEIGHT = 110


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
    rows = {
        "Real": [_shown(frame, boxed=True) for frame in real],
        "Synthetic": [_shown(frame, boxed=True) for frame in made],
        "Synthetic, without boxes": [_shown(frame, boxed=False) for frame in made],
        "Each strip: a real person, the new people on the way to a second, and that second": [
            _fitted(walk, (_PLACE[0], _STRIP_HEIGHT)) for walk in walks
        ],
    }
    step_x, step_y = _PLACE[0] + MARGIN, _PLACE[1] + LINE + MARGIN
    size = (MARGIN + step_x * max(map(len, rows.values())), 3 * step_y + LINE + _STRIP_HEIGHT + 2 * MARGIN)
    sheet = PIL.Image.new("RGB", size, "white")
    for row, (title, pictures) in enumerate(rows.items()):
        top = MARGIN + row * step_y
        PIL.ImageDraw.Draw(sheet).text((MARGIN, top), title, "black", font())
        for column, picture in enumerate(pictures):
            sheet.paste(picture, (MARGIN + column * step_x, top + LINE))
    save_picture(sheet, path)


def _fitted(pixels: np.ndarray, size: tuple[int, int]) -> PIL.Image.Image:
    return PIL.ImageOps.contain(PIL.Image.fromarray(pixels.squeeze()).convert("RGB"), size)


def _shown(frame: LabelledFrame, boxed: bool) -> PIL.Image.Image:
    picture = _fitted(frame.read()[0], _PLACE)
    for box in frame.boxes * np.tile(picture.size, 2) if boxed else ():
        PIL.ImageDraw.Draw(picture).rectangle((*(box[:2].round() - 1), *box[2:].round()), outline="lime")
    return picture
