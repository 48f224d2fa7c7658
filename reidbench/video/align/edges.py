"""Edge fields, by which a visible picture can be compared with a thermal one.

The two share the directions of their edges, but not which side is brighter. So each pixel's gradient is
stored with its angle doubled, as two channels, and is scaled by the contrast around it.
"""

import cv2
import numpy as np

from reidbench.video.align import tuning


def edge_field(grey: np.ndarray, blur: float = 0.8) -> np.ndarray:
    """The (H, W, 2) field of a picture whose values span about 0 to 255."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32, copy=False), (0, 0), blur)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    across, down = dx * dx, dy * dy
    energy = across + down
    weight = 1 / (energy + cv2.blur(energy, tuning.EDGE_NEIGHBOURHOOD) + tuning.EDGE_NOISE**2)
    return cv2.merge([(across - down) * weight, 2 * dx * dy * weight])


def whitened(field: np.ndarray, blur: float = 3.0) -> np.ndarray:
    """Remove a field's local mean, such as a staircase's, and even out its strength. Chance then scores 0."""
    detail = field - cv2.GaussianBlur(field, (0, 0), blur)
    energy = cv2.GaussianBlur(detail[..., 0] ** 2 + detail[..., 1] ** 2, (0, 0), 2 * blur)
    return detail / np.sqrt(energy + 0.5 * energy.mean() + 1e-12)[..., None]
