"""Convert stored infrared values to pixels, on one scale for all the images of a data set."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from reidbench.data.image import LUMA_WEIGHTS
from reidbench.errors import UserError

Encoding = Literal["8-bit", "16-bit", "floating-point", "FLIR radiometric"]

_FULL_SCALE = {"8-bit": 255.0, "16-bit": 65535.0}
PLAUSIBLE_MEAN_CELSIUS = (-60.0, 100.0)
_COLDEST_SCENE = -150.0  # °C, far below what thermal cameras measure
# Mean spread between the channels, of 255. Video compression leaves about 3 in a grey picture.
MOST_TINT = 12


class ColourInInfrared(UserError):
    """An image that was given as infrared is in colour."""


@dataclass(frozen=True)
class InfraredScale:
    """How stored numbers become pixels: °C by `scale` and `offset`, or 0 to 1 across `span`."""

    scale: float | None = None
    offset: float | None = None
    span: tuple[float, float] | None = None
    tinted: bool = False  # take the brightness of a coloured picture, as near-infrared cameras need

    def __post_init__(self) -> None:
        if self.span and self._linear:
            raise UserError("Give infrared_range, or infrared_scale and infrared_offset, but not both.")
        if self.span and self.span[0] >= self.span[1]:
            raise UserError(f"infrared_range must be LOW,HIGH with LOW below HIGH, not {self.span}.")
        if self.scale == 0:
            raise UserError("infrared_scale cannot be 0. Centikelvin, for example, take 0.01.")

    @property
    def _linear(self) -> bool:
        return self.scale is not None or self.offset is not None

    @property
    def is_given(self) -> bool:
        """Whether the user has said what the stored numbers mean."""
        return self._linear or self.span is not None

    def calibrates(self, encoding: Encoding) -> bool:
        return self._linear or (self.span is None and encoding not in _FULL_SCALE)

    def apply(self, values: np.ndarray, encoding: Encoding) -> np.ndarray:
        require_finite(values)
        if encoding in _FULL_SCALE and not self.is_given:
            return np.divide(values, _FULL_SCALE[encoding], dtype=np.float32)
        if encoding == "FLIR radiometric" and self._linear:
            raise UserError("it already holds °C. Leave out infrared_scale and infrared_offset.")
        with np.errstate(all="ignore"):
            pixels: np.ndarray = values.astype(np.float64 if self._linear else np.float32)
            if self._linear:
                pixels = (pixels * (self.scale or 1) + (self.offset or 0)).astype(np.float32)
            elif self.span:
                pixels = np.clip((pixels - self.span[0]) / (self.span[1] - self.span[0]), 0, 1)
            elif encoding == "floating-point":
                _require_plausible_celsius(pixels)
        if self.is_given and not np.isfinite(pixels).all():
            raise UserError("its values overflow when scaled. Correct the infrared_ data options.")
        if self._linear and pixels.max() < _COLDEST_SCENE:
            raise UserError(
                f"scaled, its warmest pixel is {pixels.max():.0f} °C, from a stored {values.max():g}. "
                "Correct infrared_scale and infrared_offset, or leave them out."
            )
        return pixels


def require_finite(values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UserError("it holds NaN or infinite values. Fill them in, or leave the file out.")


def _require_plausible_celsius(pixels: np.ndarray) -> None:
    low, high = pixels.min(), pixels.max()
    coldest, hottest = PLAUSIBLE_MEAN_CELSIUS
    if not coldest <= pixels.mean() <= hottest or -1 <= low < high <= 1:
        raise UserError(
            f"its values, {low:.6g} to {high:.6g}, do not look like °C. Set the data option "
            "infrared_offset=-273.15 for kelvin, infrared_range=LOW,HIGH for uncalibrated values, "
            "or infrared_scale=1 if they are °C."
        )


def tint(picture: np.ndarray) -> float:
    """How coloured an (H, W, 3) picture is: its largest channel less its smallest, averaged over pixels."""
    red, green, blue = np.moveaxis(picture, -1, 0).copy()
    highest, lowest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    return float(np.subtract(highest, lowest, dtype=np.float32).mean())


def has_equal_channels(picture: np.ndarray) -> bool:
    """Whether an (H, W) or (H, W, C) picture is exactly grey."""
    first, *others = np.atleast_3d(picture).transpose(2, 0, 1)
    return all(np.array_equal(first, other) for other in others)


def one_channel(values: np.ndarray, *, tinted: bool = False) -> np.ndarray:
    """Reduce a grey picture that is stored as RGB to one channel. A false-colour picture is refused."""
    if values.ndim == 2:
        return values
    if has_equal_channels(values):  # the usual case, and several times as quick
        return values[..., 1].astype(np.float32)
    if not tinted and tint(values) > (MOST_TINT if values.dtype == np.uint8 else 0):
        raise ColourInInfrared(
            "it is in colour, and a false-colour picture is not a temperature map. Export grey or raw "
            "images, or for a near-infrared camera set the data option infrared_tinted=true."
        )
    red, green, blue = np.moveaxis(values, -1, 0).astype(np.float32, order="C")
    red_weight, _, blue_weight = LUMA_WEIGHTS
    # Written as differences, luma is exact where the channels agree.
    return green + red_weight * (red - green) + blue_weight * (blue - green)
