"""Helpers for pictures drawn with Pillow, which is much quicker than matplotlib."""

import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import PIL.PngImagePlugin

from reidbench._util.files import atomic_file
from reidbench.errors import UserError

LINE, MARGIN = 14, 12
BAR_WIDTH = 128
_MAKER = ("Software", "reidbench")  # a PNG text field


@cache
def font(size: int = 11) -> PIL.ImageFont.FreeTypeFont:
    spec = find_spec("matplotlib")  # which ships the font, and need not be imported for it
    return PIL.ImageFont.truetype(
        Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )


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
        f"{path} exists, and may be an input: it is not marked as a picture that reidbench drew. "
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
