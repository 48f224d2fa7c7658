"""Thermal footage as one channel, in which warmer is brighter."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.hashing import digest
from reidbench.data.image import Modality
from reidbench.data.io.infrared import MOST_TINT, InfraredScale, tint
from reidbench.errors import UserError
from reidbench.video import palettes
from reidbench.video.footage import Footage, Size
from reidbench.video.read import open_footage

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
        self.path, self.size, self.times = source.path, source.size, source.times
        self.is_cut_short = source.is_cut_short

    @property
    def digest(self) -> str:
        return digest(self.source.digest, self.palette)

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        if self.palette in palettes.FALSE_COLOURS:
            for frame in self.source.frames(numbers):  # resized first, colours would blend into other levels
                grey = palettes.levels(frame.pixels, self.palette)
                yield cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
            return
        for frame in self.source.frames(numbers, size):
            grey = frame.pixels if frame.pixels.ndim == 2 else cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)
            yield cv2.bitwise_not(grey) if self.palette == "black-hot" else grey


def open_thermal(
    path: Path, rate: float | None, palette: str, scale: InfraredScale, visible: Footage | None = None
) -> ThermalFootage:
    """Open thermal footage. Refuse it if its colours do not fit the palette, or if a pair seems swapped."""
    palettes.require_palette(palette)
    if palette != "white-hot" and scale.calibrates("8-bit"):
        raise UserError(
            f"The palette {palette} gives uncalibrated grey, not °C. "
            "Leave out infrared_scale and infrared_offset, or import the camera's 16-bit frames."
        )
    source = open_footage(path, rate, keep_depth=palette == "white-hot")
    thermal = sample_of(source)
    if visible is not None:
        should_be_grey = palette not in palettes.FALSE_COLOURS and not scale.tinted
        _require_not_swapped(thermal, visible, path, should_be_grey=should_be_grey)
    if thermal.ndim == 2:
        if palette != "white-hot":
            raise UserError(
                f"{path} holds counts or temperatures, which have no palette. Leave out --palette."
            )
    elif palette in palettes.FALSE_COLOURS:
        _require_fit(thermal, palette, path)
    elif not scale.tinted and tint(thermal) > MOST_TINT:
        raise UserError(f"{path} is in false colour. {_palette_advice(thermal)} {_TINTED_ADVICE}")
    return ThermalFootage(source, palette)


def apparent_modality(footage: Footage) -> Modality:
    """Grey footage is taken for infrared, and so footage in false colour is taken for visible."""
    sample = sample_of(footage)
    return "infrared" if sample.ndim == 2 or tint(sample) <= _MOST_EXTRA_TINT else "visible"


def sample_of(footage: Footage) -> np.ndarray:
    """Some pixels of a few frames, as one picture."""
    step = max(1, footage.size[0] // 80)
    numbers = np.linspace(1, len(footage), _SAMPLES + 1).astype(int)[:-1]  # the very last may be cut short
    return np.vstack([frame.pixels[::step, ::step] for frame in footage.frames(numbers)])


def _require_fit(sample: np.ndarray, palette: str, path: Path) -> None:
    misfits = {name: palettes.misfit(sample, name) for name in palettes.FALSE_COLOURS}
    if tint(sample) <= _MOST_EXTRA_TINT:
        raise UserError(f"{path} is grey, not {palette}. Leave out --palette, or give --palette black-hot.")
    if misfits[palette] > min(_MOST_MISFIT, min(misfits.values()) + _MOST_EXTRA_MISFIT):
        raise UserError(f"The colours of {path} are not those of {palette}. {_palette_advice(sample)}")


def _require_not_swapped(thermal: np.ndarray, visible: Footage, path: Path, *, should_be_grey: bool) -> None:
    colour = sample_of(visible)
    if colour.ndim == 2:
        raise UserError(f"{visible.path} holds thermal counts. Are --visible and --infrared swapped?")
    if should_be_grey and thermal.ndim == 3 and tint(thermal) > tint(colour) + _MOST_EXTRA_TINT:
        advice = _TINTED_ADVICE
        if tint(thermal) > MOST_TINT:
            advice = f"If not, it is in false colour. {_palette_advice(thermal)} {advice}"
        raise UserError(
            f"{path} has more colour than {visible.path}. Are --visible and --infrared swapped? {advice}"
        )


def _palette_advice(sample: np.ndarray) -> str:
    misfit, name = min((palettes.misfit(sample, name), name) for name in palettes.FALSE_COLOURS)
    nearest = f"It is nearest to {name}. " if misfit <= _MOST_MISFIT else ""
    return (
        f"{nearest}Name its false-colour palette with --palette ({', '.join(palettes.FALSE_COLOURS)}), "
        "or export it as grey."
    )
