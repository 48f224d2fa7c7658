"""A stand-in for the pretrained detector, for footage of bright shapes on a dark ground."""

import cv2
import numpy as np

from reidbench.video.tracking.detector import as_bytes


class FakeDetector:
    """Takes each upright patch that is brighter than `threshold` for a person. It counts its calls.

    A light picture, such as an inverted thermal frame, is turned back first.
    """

    calls = 0
    threshold = 100

    def __init__(self, name="fake", size=640, quick=False, device=None):
        self.fingerprint = f"fake {name} {size}"

    def __call__(self, picture):
        FakeDetector.calls += 1
        picture = as_bytes(picture)
        if np.median(picture) > 127:
            picture = 255 - picture
        bright = np.atleast_3d(picture).max(axis=2) > self.threshold
        patches = cv2.connectedComponentsWithStats(bright.astype(np.uint8))[2][1:]
        rows = [[x, y, x + w, y + h, 0.99] for x, y, w, h, _ in patches if h >= max(w, 12)]
        return np.array(rows, float).reshape(-1, 5)


def use_fake_detector(patch, detector=FakeDetector):
    """`patch` is monkeypatch's `setattr`."""
    FakeDetector.calls = 0
    patch("reidbench.video.people.PersonDetector", detector)
    # Equalising would lift the ground of a deep thermal frame over the threshold.
    patch("reidbench.video.tracking.scan.equalised", as_bytes)
