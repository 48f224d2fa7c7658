"""Tell pictures that show nothing, such as noise and blanks, from pictures of something, however dark.

Brightness cannot tell them apart, since a crop taken at night is darker and flatter than most noise. Shapes
can: in a picture of something, large neighbouring patches are alike in a way that no gradient explains.
"""

from functools import cache
from typing import Literal

import cv2
import numpy as np

from reidbench.data.image import Image

Fault = Literal["blank", "noise"]

_FINE, _COARSE = (32, 16), (16, 8)  # rows and columns of patches
_LEVEL = 1 / 255
_LEAST_LEVELS = 0.85  # of contrast; rounding and JPEG leave up to this in a flat picture
_LEAST_DITHER = 0.6  # the share of pixels that differ from the next, where noise carries finer contrast
_LEAST_DETAIL = 0.05  # of the whole contrast
# Of the correlations between neighbouring patches, among which the coarse one says more
_COARSE_WEIGHT, _MOST_CORRELATION_IN_NOISE, _MOST_COARSE_IN_SMOOTHED_NOISE = 3, 0.4, 0.3
_LEAST_UNEXPLAINED_IN_NOISE = 0.8  # of the whole contrast
_MOST_KURTOSIS_IN_NOISE = 4  # Gaussian values have 3; a few lamps in the dark have far more


def why_empty(image: Image) -> Fault | None:
    """Say what a picture is if it shows nothing. The answer does not depend on any method."""
    grey = np.asarray(image.grey(), np.float32)
    grey = grey - grey.mean()
    fine = _patches(grey, _FINE)
    shapes = _shapes(fine)
    if np.ptp(grey) == 0 or _is_smooth(fine) or _is_rounding(grey, shapes.std()):
        return "blank"
    coarse = _patches(grey, _COARSE)
    correlation = _correlation(shapes) + _COARSE_WEIGHT * _correlation(_shapes(coarse))
    if correlation < _MOST_CORRELATION_IN_NOISE:
        return "noise"
    # Noise that was blurred or enlarged is still random at the coarse scale, and has no trend at all.
    is_smoothed = (
        _correlation(coarse - coarse.mean()) < _MOST_COARSE_IN_SMOOTHED_NOISE
        and shapes.std() > _LEAST_UNEXPLAINED_IN_NOISE * fine.std()
        and (shapes**4).mean() < _MOST_KURTOSIS_IN_NOISE * shapes.var() ** 2
    )
    return "noise" if is_smoothed else None


def _patches(grey: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    rows, columns = np.minimum(grid, grey.shape).tolist()
    return cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA).astype(float)


def _shapes(patches: np.ndarray) -> np.ndarray:
    """Take away gradients and vignetting, and the stripes that a sensor leaves along rows and columns."""
    trends = _quadratics(*patches.shape)
    rest = patches - (trends @ (trends.T @ patches.ravel())).reshape(patches.shape)
    rest -= rest.mean(axis=0)
    return rest - rest.mean(axis=1, keepdims=True)


@cache
def _quadratics(rows: int, columns: int) -> np.ndarray:
    """An orthonormal basis of the surfaces of second degree, as columns."""
    y, x = np.indices((rows, columns), float).reshape(2, -1)
    return np.linalg.qr(np.column_stack([x**0, x, y, x * x, x * y, y * y]))[0]


def _correlation(values: np.ndarray) -> float:
    below, beside = (values[1:] * values[:-1]).mean(), (values[:, 1:] * values[:, :-1]).mean()
    return float((below + beside) / 2 / max(np.square(values).mean(), 1e-30))


def _is_smooth(patches: np.ndarray) -> bool:
    """Whether it has no corner and no slanting edge, as a gradient of any shape has none."""
    corners = np.diff(np.diff(patches, axis=0), axis=1)
    return not corners.size or bool(corners.std() < _LEAST_DETAIL * patches.std())


def _is_rounding(grey: np.ndarray, contrast: float) -> bool:
    """Whether a contrast is below what the picture's grey levels can hold."""
    if contrast >= _LEAST_LEVELS * _LEVEL or (grey[1:] != grey[:-1]).mean() > _LEAST_DITHER:
        return False
    steps = np.diff(np.unique(grey))  # 16 bits hold far finer contrast than 8
    return bool(contrast < _LEAST_LEVELS * steps.min())
