"""Thermal footage as one channel, in which warmer is brighter, whatever its palette."""

from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.hashing import digest
from reidbench.data.image import Modality
from reidbench.data.io.infrared import MOST_TINT, InfraredScale, tint
from reidbench.errors import UserError, unknown
from reidbench.video.align.geometry import shrunk
from reidbench.video.footage import Footage, Size, as_grey
from reidbench.video.read import open_footage
from reidbench.video.video_file import VideoFile

# Evenly spaced colours, from cold to hot, of the palettes in JPEGs from a FLIR ONE and a FLIR AX8.
_FLIR = {
    "ironbow": "001118 0f0163 410090 6c00a5 9103a7 b21199 cc2481 e03a60 f05440 fc6d22 ff890a ffa400 ffbf00 "
    "ffd618 ffeb46 fbfa94 f4ffff",
    "rainbow-hc": "000000 780179 de01e4 6700bc 00119f 0088c5 00d5cc 008754 206500 86a800 ded700 a96900 "
    "7d0202 ab1918 d93536 eb9796 fcf8f7",
}
_MATPLOTLIB = ("hot", "inferno", "jet", "magma", "plasma", "turbo", "viridis")
FALSE_COLOURS = (*_FLIR, *_MATPLOTLIB)
PALETTES = ("white-hot", "black-hot", *FALSE_COLOURS)
_BITS = 6  # of each channel, in the look-up table
_MOST_EXTRA_TINT = 4  # of 255: compression alone can put 3 more in one grey video than in another
_MOST_MISFIT = 50  # in RGB; makers' versions of one palette differ by up to about this much
_MOST_EXTRA_MISFIT = 25  # beyond that of the palette that fits best
_SAMPLES = 5
_TINTED_ADVICE = "For a near-infrared camera, add --data-option infrared_tinted=true."


class ThermalFootage(Footage):
    """Its frames are (H, W): bytes, 16-bit counts or floating-point values, as the source has them."""

    is_thermal = True

    def __init__(self, source: Footage, palette: str = "white-hot") -> None:
        self.source, self.palette = source, palette
        self.path, self.size, self.stored_size = source.path, source.size, source.stored_size
        self.times, self.has_times, self.key_frames = source.times, source.has_times, source.key_frames
        self.is_cut_short = source.is_cut_short

    @cached_property
    def digest(self) -> str:
        return digest(self.source.digest, self.palette)

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        if self.palette in FALSE_COLOURS:  # resized first, colours would blend into other levels
            return (shrunk(_levels(pixels, self.palette), size) for *_, pixels in self.source.frames(numbers))
        greys = (as_grey(frame.pixels) for frame in self.source.frames(numbers, size))
        return map(cv2.bitwise_not, greys) if self.palette == "black-hot" else greys


def open_thermal(
    path: Path, rate: float | None, palette: str, scale: InfraredScale, visible: Footage | None = None
) -> ThermalFootage:
    """Open thermal footage. Refuse it if its colours do not fit the palette, or if a pair seems swapped."""
    if palette not in PALETTES:
        raise unknown("palette", palette, PALETTES)
    if palette != "white-hot" and scale.calibrates("8-bit"):
        raise UserError(
            f"The palette {palette} gives uncalibrated grey, not °C. "
            "Leave out infrared_scale and infrared_offset, or import the camera's 16-bit frames."
        )
    source = open_footage(path, rate)
    thermal = sample_of(source)
    if visible is not None:
        _require_not_swapped(thermal, visible, path, palette not in FALSE_COLOURS and not scale.tinted)
    if thermal.ndim == 2 and palette != "white-hot":
        raise UserError(f"{path} holds counts or temperatures, which have no palette. Leave out --palette.")
    if palette in FALSE_COLOURS:
        _require_fit(thermal, palette, path)
    elif thermal.ndim == 3 and not scale.tinted and tint(thermal) > MOST_TINT:
        raise UserError(f"{path} is in false colour. {_palette_advice(thermal)} {_TINTED_ADVICE}")
    if palette == "white-hot" and isinstance(source, VideoFile):
        source.deep_values = "stored" if scale.is_given else "levels"
    return ThermalFootage(source, palette)


def apparent_modality(footage: Footage) -> Modality:
    """Grey footage counts as infrared. Any other counts as visible, even if it is in false colour."""
    sample = sample_of(footage)
    return "infrared" if sample.ndim == 2 or tint(sample) <= _MOST_EXTRA_TINT else "visible"


def sample_of(footage: Footage) -> np.ndarray:
    """Some pixels of a few frames, as one picture."""
    step = max(1, footage.size[0] // 80)
    numbers = footage.spread(_SAMPLES, np.arange(1, max(len(footage), 2)))  # the last may be cut short
    return np.vstack([frame.pixels[::step, ::step] for frame in footage.frames(numbers)])


def _require_fit(sample: np.ndarray, palette: str, path: Path) -> None:
    misfits = {name: misfit(sample, name) for name in FALSE_COLOURS}
    if tint(sample) <= _MOST_EXTRA_TINT:
        raise UserError(f"{path} is grey, not {palette}. Leave out --palette, or give --palette black-hot.")
    if misfits[palette] > min(_MOST_MISFIT, min(misfits.values()) + _MOST_EXTRA_MISFIT):
        raise UserError(f"The colours of {path} are not those of {palette}. {_palette_advice(sample)}")


def _require_not_swapped(thermal: np.ndarray, visible: Footage, path: Path, should_be_grey: bool) -> None:
    colour, swapped = sample_of(visible), "Are --visible and --infrared swapped?"
    if colour.ndim == 2:
        raise UserError(f"{visible.path} holds thermal counts. {swapped}")
    if should_be_grey and thermal.ndim == 3 and tint(thermal) > tint(colour) + _MOST_EXTRA_TINT:
        advice = _TINTED_ADVICE
        if tint(thermal) > MOST_TINT:
            advice = f"If not, it is in false colour. {_palette_advice(thermal)} {advice}"
        raise UserError(f"{path} has more colour than {visible.path}. {swapped} {advice}")


def _palette_advice(sample: np.ndarray) -> str:
    distance, name = min((misfit(sample, name), name) for name in FALSE_COLOURS)
    nearest = f"It is nearest to {name}. " if distance <= _MOST_MISFIT else ""
    names = ", ".join(FALSE_COLOURS)
    return f"{nearest}Name its false-colour palette with --palette ({names}), or export it as grey."


def misfit(picture: np.ndarray, name: str) -> float:
    """The mean RGB distance from the picture's pixels to the palette's nearest colours."""
    return float(_nearest_colours(picture.reshape(-1, 3), name)[0].mean())


def _nearest_colours(pixels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """For each RGB pixel: the distance to the palette's nearest colour, and its place from 0 to 255."""
    from scipy.spatial import KDTree

    if name in _MATPLOTLIB:
        from matplotlib import colormaps

        return KDTree(colormaps[name](np.arange(256), bytes=True)[:, :3]).query(pixels)
    knots = np.frombuffer(bytes.fromhex(_FLIR[name]), np.uint8).reshape(-1, 3)
    channels = [np.interp(np.arange(256), np.linspace(0, 255, len(knots)), channel) for channel in knots.T]
    return KDTree(np.column_stack(channels).round()).query(pixels)


def _levels(picture: np.ndarray, name: str) -> np.ndarray:
    red, green, blue = np.moveaxis((picture >> (8 - _BITS)).astype(np.int32), -1, 0)
    return _table_of_levels(name).take((red << 2 * _BITS) | (green << _BITS) | blue)


@cache
def _table_of_levels(name: str) -> np.ndarray:
    step = 1 << (8 - _BITS)
    centres = np.indices((1 << _BITS,) * 3).reshape(3, -1).T * step + (step - 1) / 2
    return _nearest_colours(centres, name)[1].astype(np.uint8)
