"""The image that a method is given: pixels and a modality, without any label. And its resizing."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Modality = Literal["visible", "infrared"]
Resample = Literal["lanczos", "bicubic", "bilinear", "hamming", "box", "nearest"]
"""The type of a parameter that names one of Pillow's resize filters."""

NOMINAL_CELSIUS = (15.0, 40.0)  # what an uncalibrated 0 to 1 stands for
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue in a grey value (ITU-R BT.601)
_BYTES_TO_GREY = np.array(LUMA_WEIGHTS, np.float32) / 255
_MOST_SMALL_PIXELS = 128 * 128


@dataclass(frozen=True, eq=False)
class Image:
    """Visible pixels are RGB uint8. Infrared pixels are 2-D float32: °C if calibrated, else 0 to 1."""

    pixels: np.ndarray
    modality: Modality
    calibrated: bool = False
    _file_bytes: np.ndarray | None = field(default=None, repr=False)  # of an 8-bit infrared file

    def as_stored(self) -> np.ndarray:
        """Return an 8-bit file's bytes, (H, W, 3) or (H, W), as other projects read them. Else `grey()`.

        Near-infrared files are often RGB with a slight tint, which `pixels` drops and this keeps.
        """
        if self.modality == "visible":
            return self.pixels
        return self.grey() if self._file_bytes is None else self._file_bytes

    def grey(self) -> np.ndarray:
        """2-D float32, nominally 0 to 1. °C are mapped linearly from 15 to 40, and are not clipped."""
        if self.modality == "visible":
            return self.pixels.astype(np.float32) @ _BYTES_TO_GREY
        low, high = NOMINAL_CELSIUS
        return (self.pixels - low) / (high - low) if self.calibrated else self.pixels

    def celsius(self) -> np.ndarray:
        """Infrared pixels in °C, which are only nominal when the image is not calibrated."""
        if self.modality == "visible":
            raise ValueError("A visible image has no temperatures.")
        low, high = NOMINAL_CELSIUS
        return self.pixels if self.calibrated else self.pixels * (high - low) + low

    @classmethod
    def from_celsius(cls, celsius: np.ndarray, calibrated: bool) -> "Image":
        """The reverse of `celsius`."""
        as_calibrated = cls(celsius, "infrared", calibrated=True)
        return as_calibrated if calibrated else cls(as_calibrated.grey(), "infrared")


def is_small(image: Image) -> bool:
    """Whether decoding or filtering it is so quick that threads lose more to the GIL than they gain."""
    height, width = image.pixels.shape[:2]
    return height * width <= _MOST_SMALL_PIXELS


def resized(
    pixels: np.ndarray, size: tuple[int, int], average: Literal["both", "either"] = "both"
) -> np.ndarray:
    """Resize an image: by area averaging if it shrinks, so that fine texture does not alias, else bilinearly.

    Args:
        pixels: An (H, W) or (H, W, C) array.
        size: The new height and width.
        average: Whether `both` sides must shrink for averaging to be used, or `either` one is enough.

    Returns:
        The resized image, or `pixels` itself if it has that size already.

    Example:
        >>> resized(np.zeros((256, 128), np.float32), (128, 64)).shape
        (128, 64)
    """
    import cv2

    if pixels.shape[:2] == size:
        return pixels
    shrinking = (pixels.shape[0] > size[0], pixels.shape[1] > size[1])
    shrinks = all(shrinking) if average == "both" else any(shrinking)
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def pillow_resized(pixels: np.ndarray, size: tuple[int, int], resample: Resample = "lanczos") -> np.ndarray:
    """Resize an image exactly as Pillow does, which is how the field's networks were trained and tested.

    Args:
        pixels: (H, W, 3) or (H, W) bytes, or (H, W) floats. Floats that came from an 8-bit file are resized
            as bytes, with Pillow's rounding and clipping. Any others keep their precision.
        size: The new height and width.
        resample: Pillow's filter. `lanczos` was once called `ANTIALIAS`, and torchvision uses `bilinear`.

    Returns:
        The resized image, of the same type, or `pixels` itself if it has that size already.

    Example:
        >>> pillow_resized(np.zeros((256, 128, 3), np.uint8), (288, 144)).shape
        (288, 144, 3)
    """
    import PIL.Image

    if pixels.shape[:2] == tuple(size):
        return pixels
    if pixels.dtype != np.uint8 and (levels := as_bytes(pixels)) is not None:
        return pillow_resized(levels, size, resample) / np.float32(255)
    picture = PIL.Image.fromarray(pixels).resize((size[1], size[0]), PIL.Image.Resampling[resample.upper()])
    return np.array(picture)


def as_bytes(pixels: np.ndarray) -> np.ndarray | None:
    """Convert floats from 0 to 1 back to bytes. Return None if they are not exact 8-bit levels."""
    scaled = pixels * np.float32(255)
    levels = np.rint(scaled).clip(0, 255)
    return levels.astype(np.uint8) if np.abs(scaled - levels).max() < 1e-3 else None
