"""Write the parts of a manifest folder: its images, and its labels."""

import io
from pathlib import Path

import numpy as np
import PIL.Image


def save_pixels(path: Path, pixels: np.ndarray) -> None:
    """Save pixels losslessly: as .npy or .tiff if the path ends so, and otherwise as PNG."""
    import cv2

    content = io.BytesIO()  # given the file itself, a library may miss that a full disk cut it short
    if path.suffix == ".npy":
        np.save(content, pixels, allow_pickle=False)
    elif path.suffix == ".tiff":
        PIL.Image.fromarray(pixels).save(content, "TIFF")
    else:  # OpenCV encodes PNGs far more quickly
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        content.write(cv2.imencode(".png", bgr)[1].data)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.getbuffer())
