"""A thermal image's signature: a histogram of body temperatures, and the body's MSER blobs."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from reidbench_plugins.thermalgan.levels import LOWEST_CELSIUS, SHAPE, Signature, to_levels
from reidbench_plugins.thermalgan.stel import body_mask

_HIGHEST_CELSIUS = 45


def signature(
    variants: Sequence[np.ndarray], maps: np.ndarray | None, stripes: int, bin_width: float
) -> Signature:
    """From 128×64 images in °C. Without SCA's `maps`, the whole crop counts as body."""
    histograms, blobs = [], []
    for celsius in variants:
        levels = to_levels(celsius)
        body = np.ones(SHAPE, bool) if maps is None else body_mask(levels, maps)
        histograms.append(np.sqrt(histogram(celsius, body, stripes, bin_width)))
        blobs.append(find_blobs(levels, body))
    return {
        "histograms": np.array(histograms, np.float32),
        "blobs": np.concatenate(blobs),
        "blob_counts": np.array([len(found) for found in blobs], np.int32),
    }


def histogram(celsius: np.ndarray, body: np.ndarray, stripes: int, bin_width: float) -> np.ndarray:
    """Each pixel is shared between its two nearest bins. All the stripes together sum to 1."""
    bins = math.ceil((_HIGHEST_CELSIUS - LOWEST_CELSIUS) / bin_width) + 1
    pixels = np.flatnonzero(body)
    position = np.clip((celsius.ravel()[pixels] - LOWEST_CELSIUS) / bin_width, 0, bins - 1)
    below = np.minimum(position.astype(np.intp), bins - 2)
    upper_share = position - below
    below += pixels // SHAPE[1] * stripes // SHAPE[0] * bins
    size = stripes * bins
    return (np.bincount(below, 1 - upper_share, size) + np.bincount(below + 1, upper_share, size)) / len(
        pixels
    )


def find_blobs(levels: np.ndarray, body: np.ndarray) -> np.ndarray:
    """The row and level of each warm or cold stable region that lies on the body."""
    detector = cv2.MSER.create(
        delta=3, min_area=15, max_area=int(np.count_nonzero(body)) // 2, min_diversity=0
    )
    regions, _ = detector.detectRegions(levels)
    if not len(regions):
        return np.empty((0, 2), np.uint8)
    sizes = np.array([len(region) for region in regions])
    columns, rows = np.concatenate(regions).T
    pixels = rows * SHAPE[1] + columns
    inside, row, level = (
        np.add.reduceat(values, np.cumsum(sizes) - sizes, dtype=np.int64) / sizes
        for values in (body.ravel()[pixels], rows, levels.ravel()[pixels])
    )
    return np.rint(np.stack([row, level], axis=1)[inside >= 0.8]).astype(np.uint8)
