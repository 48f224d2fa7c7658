"""Write the parts of a manifest folder: its images, and its labels."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from reidbench.data.dataset import Entry
from reidbench.data.io.tables import as_texts
from reidbench.data.manifest import MANIFEST_NAME, SIDE_FILE_FORMAT, side_file
from reidbench.errors import UserError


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


def write_manifest(folder: Path, entries: Iterable[Entry], options: Mapping[str, Any]) -> None:
    """Write the manifest, and its side file if there are `options`."""
    manifest = folder / MANIFEST_NAME
    # The byte-order mark makes spreadsheets read accents rightly.
    with manifest.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Entry._fields)
        try:
            writer.writerows(as_texts(entry.cells()) for entry in entries)
        except UnicodeEncodeError as error:
            raise UserError(f"A file's name is not UTF-8: {error.object.strip()!a}. Rename it.") from error
    if options:
        side_file(manifest).write_text(json.dumps({"format": SIDE_FILE_FORMAT, **options}, indent=2) + "\n")
