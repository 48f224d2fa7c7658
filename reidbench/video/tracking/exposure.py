"""Give thermal frames enough contrast for the detector and the tracker, whatever the camera's range."""

import numpy as np

from reidbench.video.footage import Footage
from reidbench.video.tracking.detector import as_bytes, value_span

_LEAST_SPAN = 96  # grey levels
_MOST_GAIN = 8
_QUANTILES = np.linspace(0.001, 0.999, 500)


def exposed(footage: Footage, pixels: np.ndarray) -> np.ndarray:
    """One of the footage's frames, as bytes."""
    if not footage.is_thermal:
        return as_bytes(pixels)
    return _widened(pixels) if pixels.dtype == np.uint8 else _equalised(pixels)


def _widened(pixels: np.ndarray) -> np.ndarray:
    """Widen the range of a flat picture about its middle. A camera's own good contrast is left alone."""
    low, high = value_span(pixels[::2, ::2])
    if high - low >= _LEAST_SPAN:
        return pixels
    gain = min(_LEAST_SPAN / max(high - low, 1), _MOST_GAIN)
    middle = (low + high) / 2
    new_middle = np.clip(middle, _LEAST_SPAN / 2, 255 - _LEAST_SPAN / 2)
    return ((pixels - middle) * gain + new_middle).clip(0, 255).round().astype(np.uint8)


def _equalised(pixels: np.ndarray) -> np.ndarray:
    """Equalise by the square root of the histogram. Under a plain stretch, one fire leaves all else black."""
    values = np.nanquantile(pixels[::2, ::2], _QUANTILES)
    levels = np.concatenate([[0], np.sqrt(np.diff(values)).cumsum()])
    return as_bytes(np.interp(pixels, values, levels), (0, levels[-1]))
