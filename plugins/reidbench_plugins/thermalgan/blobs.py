"""A body's MSER blobs: the patches that are warmer or colder than their surroundings."""

from typing import NamedTuple

import cv2
import numpy as np

from reidbench.methods import compiled
from reidbench_plugins.thermalgan.levels import SHAPE
from reidbench_plugins.thermalgan.stel import body_rows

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
