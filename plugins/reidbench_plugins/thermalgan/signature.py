"""A thermal image's signature: a histogram of body temperatures, and the body's MSER blobs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from reidbench.methods import compiled, resized
from reidbench_plugins.thermalgan.blobs import BLOB_KINDS, find_blobs
from reidbench_plugins.thermalgan.levels import LOWEST_CELSIUS, Signature, to_levels
from reidbench_plugins.thermalgan.stel import body_mask, body_rows

if TYPE_CHECKING:
    from reidbench_plugins.thermalgan.methods import SignatureMatcher

_HIGHEST_CELSIUS = 45
_STANDARD_MEAN, _STANDARD_DEVIATION, _LEAST_DEVIATION = 20.0, 3.0, 0.1  # °C


def signature(variants: Sequence[np.ndarray], maps: np.ndarray, settings: SignatureMatcher) -> Signature:
    """Compute one signature from variants in °C, with SCA's `maps`."""
    shape = settings.signature_shape
    images = np.array([resized(variant, shape) for variant in variants], np.float32)
    bodies = [
        body_mask(levels, maps) if settings.sca else np.ones(shape, bool) for levels in to_levels(images)
    ]
    if settings.standardise:
        images = standardised(images, np.array(bodies))
    histograms = [
        histogram(celsius, body, settings.stripes, settings.bin_width, settings.blend_stripes)
        for celsius, body in zip(images, bodies, strict=True)
    ]
    kind = BLOB_KINDS[settings.blobs]
    blobs = [find_blobs(levels, body, kind) for levels, body in zip(to_levels(images), bodies, strict=True)]
    return {
        "histograms": np.sqrt(histograms).astype(np.float32),
        "blobs": np.concatenate(blobs),
        "blob_counts": np.array([len(found) for found in blobs], np.int32),
    }


def standardised(images: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """Shift and scale each image, so that every body has the same mean and deviation.

    Colder air lowers a body's temperatures and spreads them. What is left is the pattern of its clothes.
    """
    areas = bodies.sum(axis=(1, 2), keepdims=True, dtype=np.float32)
    offsets = images - (images * bodies).sum(axis=(1, 2), keepdims=True) / areas
    deviations = np.sqrt((offsets**2 * bodies).sum(axis=(1, 2), keepdims=True) / areas)
    return _STANDARD_MEAN + offsets * (_STANDARD_DEVIATION / np.maximum(deviations, _LEAST_DEVIATION))


def histogram(
    celsius: np.ndarray, body: np.ndarray, stripes: int, bin_width: float, blend: bool
) -> np.ndarray:
    """Stripes run from the top of the body to its bottom, and together they sum to 1.

    Each pixel is shared between its two nearest bins. With `blend` it is shared between its two nearest
    stripes too, and all pixels weigh the same. Without, all stripes do.
    """
    bins = math.ceil((_HIGHEST_CELSIUS - LOWEST_CELSIUS) / bin_width) + 1
    top, height = body_rows(body)
    counts = _count(celsius[top : top + height], body[top : top + height], stripes, bins, bin_width, blend)
    if not blend:
        counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return counts.ravel() / counts.sum()


@compiled(nogil=True)
def _count(
    celsius: np.ndarray, body: np.ndarray, stripes: int, bins: int, bin_width: float, blend: bool
) -> np.ndarray:
    height, counts = len(body), np.zeros((stripes, bins))
    for row in range(height):
        place = (
            min(max((row + 0.5) * stripes / height - 0.5, 0), stripes - 1)
            if blend
            else row * stripes // height
        )
        upper, lower, to_lower = int(place), math.ceil(place), place % 1
        for column in range(body.shape[1]):
            if body[row, column]:
                position = min(max((celsius[row, column] - LOWEST_CELSIUS) / bin_width, 0), bins - 1)
                below = min(int(position), bins - 2)
                for stripe, share in ((upper, 1.0 - to_lower), (lower, float(to_lower))):
                    counts[stripe, below] += share * (1 - (position - below))
                    counts[stripe, below + 1] += share * (position - below)
    return counts
