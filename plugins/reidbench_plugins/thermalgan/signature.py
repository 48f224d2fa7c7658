"""A thermal image's signature: a histogram of the body's temperatures, and its warm and cold MSER blobs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.methods import compiled, resized
from reidbench_plugins.thermalgan.levels import LOWEST_CELSIUS, SHAPE, Signature, to_levels
from reidbench_plugins.thermalgan.methods import SignatureMatcher
from reidbench_plugins.thermalgan.stel import body_mask, body_rows

_HIGHEST_CELSIUS = 45
_STANDARD_MEAN, _STANDARD_DEVIATION, _LEAST_DEVIATION = 20.0, 3.0, 0.1  # °C
_LEAST_AREA = 15  # pixels of a whole crop, as in SDALF
_LEAST_ON_BODY = 0.8


class BlobKind(NamedTuple):
    """How blobs are found, placed and compared."""

    delta: int  # MSER's step, in levels
    most_variation: float  # of a blob's area over that step
    extents: bool  # its two rows are its top and bottom along the body; else both are its centroid's
    row_cost: float  # of each of the two rows, for a difference of the whole height
    degree_cost: float
    both_ways: bool  # also match from the gallery's side, or an image with many blobs is near every probe


BLOB_KINDS = {
    "centroid": BlobKind(3, 0.25, extents=False, row_cost=0.2, degree_cost=0.06, both_ways=False),  # SDALF's
    "extent": BlobKind(2, 1.0, extents=True, row_cost=1.0, degree_cost=0.015, both_ways=True),
}


def signature(variants: Sequence[np.ndarray], maps: np.ndarray, settings: SignatureMatcher) -> Signature:
    """Compute one signature from variants in °C, with SCA's `maps`."""
    shape = settings.signature_shape
    images = np.array([resized(variant, shape) for variant in variants], np.float32)
    bodies = [body_mask(x, maps) if settings.sca else np.ones(shape, bool) for x in to_levels(images)]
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
        blended = min(max((row + 0.5) * stripes / height - 0.5, 0), stripes - 1)
        place = blended if blend else row * stripes // height
        upper, lower, to_lower = int(place), math.ceil(place), place % 1
        for column in range(body.shape[1]):
            if body[row, column]:
                position = min(max((celsius[row, column] - LOWEST_CELSIUS) / bin_width, 0), bins - 1)
                below = min(int(position), bins - 2)
                for stripe, share in ((upper, 1.0 - to_lower), (lower, float(to_lower))):
                    counts[stripe, below] += share * (1 - (position - below))
                    counts[stripe, below + 1] += share * (position - below)
    return counts


def find_blobs(levels: np.ndarray, body: np.ndarray, kind: BlobKind) -> np.ndarray:
    """The two rows and the mean level of each warm or cold stable region that lies on the body."""
    detector = cv2.MSER.create(
        delta=kind.delta,
        min_area=round(_LEAST_AREA * levels.size / (SHAPE[0] * SHAPE[1])),
        max_area=int(np.count_nonzero(body)) // 2,
        max_variation=kind.most_variation,
        min_diversity=0,
    )
    regions, _ = detector.detectRegions(levels)
    if not len(regions):
        return np.empty((0, 3), np.uint8)
    sizes = np.array([len(region) for region in regions])
    return _measure(np.concatenate(regions), sizes, levels, body, body_rows(body), kind.extents)


@compiled(nogil=True)
def _measure(
    points: np.ndarray,
    sizes: np.ndarray,
    levels: np.ndarray,
    body: np.ndarray,
    span: tuple[int, int],
    extents: bool,
) -> np.ndarray:
    body_top, body_height = span
    blobs, count, start = np.empty((len(sizes), 3), np.uint8), 0, 0
    for size in sizes:
        on_body, rows, level, top, bottom = 0, 0, 0, len(levels), 0
        for point in range(start, start + size):
            column, row = points[point, 0], points[point, 1]
            on_body += body[row, column]
            rows += row
            level += levels[row, column]
            top, bottom = min(top, row), max(bottom, row + 1)
        start += size
        if on_body / size >= _LEAST_ON_BODY:
            for side, edge in enumerate((top, bottom)):
                along = (edge - body_top) / body_height if extents else rows / size / len(levels)
                blobs[count, side] = np.rint(min(max(along, 0), 1) * SHAPE[0])
            blobs[count, 2] = np.rint(level / size)
            count += 1
    return blobs[:count]
