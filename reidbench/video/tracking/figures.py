"""Tell without a detector whether boxes hold figures that stand out in a thermal picture."""

import cv2
import numpy as np

from reidbench.video.boxes import moved
from reidbench.video.tracking import tuning
from reidbench.video.tracking.detector import as_bytes


class Figures:
    """One thermal picture. Boxes are rows of left, top, right and bottom."""

    def __init__(self, picture: np.ndarray) -> None:
        self._sums = cv2.integral(as_bytes(picture), sdepth=cv2.CV_64F)

    def contrast(self, boxes: np.ndarray) -> np.ndarray:
        """The grey levels by which the middle of each box is brighter than a band around the box."""
        middle, middle_area = self._total_and_area(moved(boxes, tuning.MIDDLE))
        band, band_area = self._total_and_area(moved(boxes, tuning.BAND)) - self._total_and_area(boxes)
        contrasts = middle / middle_area.clip(1) - band / band_area.clip(1)
        return np.where((middle_area > 0) & (band_area > 0), contrasts, 0)

    def are_in(self, boxes: np.ndarray) -> np.ndarray:
        """Whether each box stands out from its surroundings, and more than it would if moved or resized."""
        changes = np.array([(0, 0, 0, 0), *tuning.SHIFTS, *tuning.RESIZES])
        contrasts = abs(self.contrast(moved(boxes, changes[:, None])))
        return contrasts[0] >= contrasts[1:].max(axis=0).clip(tuning.LEAST_CONTRAST)

    def _total_and_area(self, boxes: np.ndarray) -> np.ndarray:
        sums, limits = self._sums, np.tile(self._sums.shape[::-1], 2) - 1
        left, top, right, bottom = np.moveaxis(boxes.round().clip(0, limits).astype(int), -1, 0)
        total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.array([total, (right - left) * (bottom - top)])
