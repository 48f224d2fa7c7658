"""Pictures of a search: each probe beside its matches, and the numbered people of a photo."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageOps

from reidbench.data.image import Image
from reidbench.report.pictures import drawing
from reidbench.report.pictures.drawing import Tile, save_sheet
from reidbench.tasks.search.answers import ProbeResult
from reidbench.tasks.search.gallery import Gallery
from reidbench.tasks.search.results import Match, PixelBox, clock

_PROBES_SHOWN, _MATCHES_SHOWN = 20, 20
_SCENES_IN_A_ROW = 5
_CROP, _SCENE = (64, 128), (126, 128)  # width and height, which fill a sheet's widest tile
_BOX = "#00ff00"
_PHOTO_SIDE = 960


def save_search(results: Sequence[ProbeResult], gallery: Gallery | None, path: Path) -> None:
    """Each match from a video is shown by its best frame: the crop, and its box in the whole frame."""
    shown = results[:_PROBES_SHOWN]
    has_scenes = any(item.video for found in shown for item, _ in found.shown)
    per_row, space = (_SCENES_IN_A_ROW, []) if has_scenes else (_MATCHES_SHOWN, [None])

    def tile(image: Image, scene: np.ndarray | None, label: str, frame: str | None = None) -> Tile:
        return Tile(_beside_its_scene(image, scene) if has_scenes else image, label, frame)

    rows: list[list[Tile | None]] = []
    for found in shown:
        tiles = []
        for match, (item, entry) in zip(found.matches[:_MATCHES_SHOWN], found.shown, strict=False):
            assert gallery
            crop, scene = gallery.dataset.reader.image(entry), item.video.scene(entry) if item.video else None
            tiles.append(tile(crop, scene, _label(match), drawing.RIGHT if match.accepted else None))
        probe = found.probe
        label = [f"person {probe.person}" if probe.person else "probe", Path(probe.path).stem]
        if found.outcome != "nearest only":
            label.append(found.outcome)
        first = tile(probe.read(), None, "\n".join(label))
        for start in range(0, max(len(tiles), 1), per_row):
            rows.append([None if start else first, *space, *tiles[start : start + per_row]])
    save_sheet(rows, path, _title(shown, len(results)))


def _title(shown: Sequence[ProbeResult], total: int) -> str:
    outcomes = {found.outcome for found in shown}
    title = f"{len(shown)} of {total} probes." if total > len(shown) else ""
    if outcomes & {"found", "not found"}:
        title += " Accepted matches are framed."
    if "nearest only" in outcomes:
        title += " These are only the nearest images: the person may be in none of them."
    return title.strip() or "No probe shows a person."


def _label(match: Match) -> str:
    has_probability = match.accepted and match.probability is not None
    score = f"{match.probability:.0%}" if has_probability else f"{match.distance:.3g}"
    name = Path(match.match).stem
    if match.box is None or match.start is None or match.end is None or match.time is None:
        return f"{match.rank}: {score}\n{name}"
    times = f"{clock(match.start)} to {clock(match.end)}, at {clock(match.time)}"
    return f"{match.rank}: {score}\n{name}, track {match.track}\n{times}"


def _as_rgb(image: Image) -> PIL.Image.Image:
    return drawing.as_picture(image, (float(image.pixels.min()), float(image.pixels.max())))


def _beside_its_scene(crop: Image, scene: np.ndarray | None) -> Image:
    both = PIL.Image.new("RGB", (_CROP[0] + 2 + _SCENE[0], _CROP[1]), "white")
    both.paste(_as_rgb(crop).resize(_CROP))
    if scene is not None:
        both.paste(PIL.ImageOps.pad(PIL.Image.fromarray(scene), _SCENE, color="white"), (_CROP[0] + 2, 0))
    return Image(np.asarray(both), "visible")


def save_people(photo: Image, boxes: Sequence[PixelBox], path: Path) -> None:
    zoom = _PHOTO_SIDE / max(photo.pixels.shape[:2])
    picture = PIL.ImageOps.contain(_as_rgb(photo), (_PHOTO_SIDE, _PHOTO_SIDE))
    draw, font = PIL.ImageDraw.Draw(picture), drawing.font().font_variant(size=22)
    for number, box in enumerate(boxes, 1):
        left, top, width, height = (value * zoom for value in box)
        draw.rectangle((left, top, left + width, top + height), outline=_BOX, width=2)
        middle = left + width / 2, top + height / 2
        draw.text(middle, str(number), "white", font, "mm", stroke_width=2, stroke_fill="black")
    drawing.save_picture(picture, path)
