"""Draw images, alone or in a labelled grid, with Pillow, which is much quicker than matplotlib."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import PIL.ImageOps
import PIL.PngImagePlugin

from reidbench._util.files import atomic_file
from reidbench.data.image import Image
from reidbench.errors import UserError

LINE, MARGIN = 14, 12
BAR_WIDTH = 128
RIGHT, WRONG = "#00b34a", "#e0202a"  # frames around matches
_NARROWEST, _WIDEST = 0.5, 1.5  # a tile's width over its height
_FRAME, _GAP = 3, 10
_MAKER = ("Software", "reidbench")  # a PNG text field

Span = tuple[float, float]  # the values at the two ends of a colour scale


@cache
def font(size: int = 11) -> PIL.ImageFont.FreeTypeFont:
    spec = find_spec("matplotlib")  # which ships the font, and need not be imported for it
    path = Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return PIL.ImageFont.truetype(str(path), size)


def false_colour(fractions: np.ndarray) -> PIL.Image.Image:
    """Map values from 0 to 1 to the inferno colour map."""
    import cv2

    levels = (fractions.clip(0, 1) * 255).round().astype(np.uint8)
    return PIL.Image.fromarray(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1])


def add_colour_bar(picture: PIL.Image.Image, top: int, legend: str) -> None:
    picture.paste(false_colour(np.tile(np.linspace(0, 1, BAR_WIDTH), (LINE, 1))), (MARGIN, top))
    PIL.ImageDraw.Draw(picture).text((2 * MARGIN + BAR_WIDTH, top), legend, "black", font())


def write_png(picture: PIL.Image.Image, path: Path) -> None:
    picture.save(path, "PNG", compress_level=1)


def save_picture(picture: PIL.Image.Image, path: Path) -> None:
    with atomic_file(path) as scratch:
        fields = PIL.PngImagePlugin.PngInfo()
        fields.add_text(*_MAKER)
        picture.save(scratch, "PNG", compress_level=1, pnginfo=fields)


def check_replaceable(path: Path, option: str) -> None:
    """Refuse an existing file that `save_picture` did not write, since it may be someone's data."""
    real = Path(os.path.realpath(path))
    if not real.exists():
        return
    with suppress(OSError, SyntaxError, ValueError), PIL.PngImagePlugin.PngImageFile(real) as picture:
        if _MAKER in picture.info.items():
            return
    raise UserError(
        f"{path} already exists, and reidbench did not draw it, so it will not be overwritten. "
        f"Give {option} another path, or delete the file."
    )


def thermal_picture(values: np.ndarray, unit: str) -> PIL.Image.Image:
    """Draw a thermal image in false colour above its colour bar, enlarged if it is small."""
    low, high = float(values.min()), float(values.max())
    picture = false_colour((values - low) / (high - low or 1))
    zoom = max(1, 256 // max(picture.size))
    picture = picture.resize((zoom * picture.width, zoom * picture.height), PIL.Image.Resampling.NEAREST)
    legend = f"{low:.3g} to {high:.3g} {unit}"
    width = max(picture.width, BAR_WIDTH + MARGIN + int(font().getlength(legend))) + 2 * MARGIN
    sheet = PIL.Image.new("RGB", (width, picture.height + LINE + 3 * MARGIN), "white")
    sheet.paste(picture, ((width - picture.width) // 2, MARGIN))
    add_colour_bar(sheet, picture.height + 2 * MARGIN, legend)
    return sheet


class Tile(NamedTuple):
    image: Image
    label: str = ""  # may have several lines
    frame: str | None = None  # a colour's name, or #rrggbb


def save_sheet(
    rows: Sequence[Sequence[Tile | None]], path: Path, title: str = "", tile_height: int = 128
) -> None:
    """Write a PNG. Rows may differ in length, and None leaves a place empty."""
    tiles = [tile for row in rows for tile in row if tile]
    aspects = [tile.image.pixels.shape[1] / tile.image.pixels.shape[0] for tile in tiles]
    width = int(np.clip(np.median(aspects or [0]), _NARROWEST, _WIDEST) * tile_height)
    label_lines = max((len(tile.label.splitlines()) for tile in tiles), default=0)
    step_x, step_y = width + _GAP, tile_height + label_lines * LINE + _GAP + _FRAME
    span = colour_scale([tile.image for tile in tiles])

    top = MARGIN + (2 * LINE if title else 0)
    bottom = top + len(rows) * step_y
    inner = max(max(map(len, rows), default=0) * step_x - _GAP, int(font().getlength(title)), 3 * BAR_WIDTH)
    bar_height = LINE if span else 0
    sheet = PIL.Image.new("RGB", (inner + 2 * MARGIN, bottom + bar_height + MARGIN), "white")
    draw = PIL.ImageDraw.Draw(sheet)
    draw.text((MARGIN, MARGIN), title, "black", font())
    for row_number, row in enumerate(rows):
        for column, tile in enumerate(row):
            if tile is None:
                continue
            x, y = MARGIN + column * step_x, top + row_number * step_y
            if tile.frame:
                corners = (x - _FRAME, y - _FRAME, x + width + _FRAME - 1, y + tile_height + _FRAME - 1)
                draw.rectangle(corners, tile.frame)
            sheet.paste(_padded(as_picture(tile.image, span), width, tile_height), (x, y))
            for number, line in enumerate(tile.label.splitlines()):
                position = (x, y + tile_height + _FRAME + number * LINE)
                draw.text(position, _shortened(line, step_x - 2), "black", font())
    if span:
        is_calibrated = all(tile.image.calibrated for tile in tiles if tile.image.modality == "infrared")
        unit = "°C" if is_calibrated else "(uncalibrated)"
        add_colour_bar(sheet, bottom, f"Infrared: {span[0]:.3g} to {span[1]:.3g} {unit}")
    save_picture(sheet, path)


def colour_scale(images: Sequence[Image]) -> Span | None:
    """Return one range of false colours for all the infrared images, or None to show them as stored.

    They are shown as stored if all come from 8-bit files with no temperatures, as near-infrared images do.
    """
    infrared = [image for image in images if image.modality == "infrared"]
    if all(not image.calibrated and image.as_stored().dtype == np.uint8 for image in infrared):
        return None
    # Percentiles, so that one hot spot does not set the range.
    spans = np.array([np.percentile(image.pixels, [1, 99]) for image in infrared])
    return float(spans.min()), float(spans.max())


def as_picture(image: Image, span: Span | None, in_grey: bool = False) -> PIL.Image.Image:
    """Return an image in RGB. `span` comes from `colour_scale`."""
    if image.modality == "visible" or span is None:
        return PIL.Image.fromarray(image.as_stored()).convert("RGB")
    fractions = (image.pixels - span[0]) / (span[1] - span[0] or 1)
    if in_grey:
        return PIL.Image.fromarray((255 * fractions.clip(0, 1)).round().astype(np.uint8)).convert("RGB")
    return false_colour(fractions)


def _padded(picture: PIL.Image.Image, width: int, tile_height: int) -> PIL.Image.Image:
    if not 1 / tile_height < picture.width / picture.height < width:  # a sliver would shrink to nothing
        return picture.resize((width, tile_height))
    return PIL.ImageOps.pad(picture, (width, tile_height), color="#dddddd")


def _shortened(text: str, width: int) -> str:
    """Shorten text to `width` by cutting its start, since names tend to differ at their ends."""
    shown, text = text[-width:], text[-width:]
    while font().getlength(shown) > width:
        text = text[1:]
        shown = "…" + text
    return shown
