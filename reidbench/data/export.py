"""Write images and their labels as a folder with a manifest."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import PIL.Image

from reidbench.data.dataset import Dataset, Entry
from reidbench.data.manifest import MANIFEST_NAME, SIDE_FILE_FORMAT, side_file
from reidbench.data.tables import as_text
from reidbench.errors import UserError
from reidbench.files import atomic_folder
from reidbench.progress import progress
from reidbench.threads import thread_map

_BATCH = 256


def save_pixels(path: Path, pixels: np.ndarray) -> None:
    """Without loss, as .npy or PNG."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels, allow_pickle=False)
    else:
        PIL.Image.fromarray(pixels).save(path, "PNG", compress_level=3)


def write_manifest(folder: Path, entries: Iterable[Entry], options: Mapping[str, Any]) -> None:
    """The manifest, and its side file if there are `options` to declare."""
    manifest = folder / MANIFEST_NAME
    # The byte-order mark makes spreadsheets read accents rightly.
    with manifest.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Entry._fields)
        try:
            writer.writerows(map(as_text, entry) for entry in entries)
        except UnicodeEncodeError as error:
            raise UserError(f"A file's name is not UTF-8: {error.object.strip()!a}. Rename it.") from error
    if options:
        side_file(manifest).write_text(json.dumps({"format": SIDE_FILE_FORMAT, **options}, indent=2) + "\n")


def export_dataset(dataset: Dataset, out: Path) -> None:
    """Write a data set so that opening `out` gives the same pixels, masks and labels."""
    if dataset.fold_splits:
        raise UserError(f"A manifest holds one split, and {dataset.name} has {len(dataset.fold_splits)}.")
    options = {
        "simulated": dataset.simulated,
        "dark_cameras": sorted(dataset.dark_cameras & {entry.camera for entry in dataset.entries}),
        **({"infrared_scale": 1} if dataset.calibrated else {"infrared_range": [0, 1]}),
    }
    readers = (
        lambda entry: dataset.reader.image(entry).pixels,
        dataset.reader.mask,
        dataset.reader.segmentation,
    )
    names = _FileNames()
    written = [names.renamed(entry) for entry in dataset.entries]
    # Keyed by file, since the two halves of a pair share one mask.
    files = {
        path: (read, entry)
        for entry, new in zip(dataset.entries, written, strict=True)
        for path, read in zip((new.path, new.mask, new.segmentation), readers, strict=True)
        if path
    }
    with atomic_folder(out) as folder, progress("Writing files", len(files)) as advance:

        def write(path: str) -> None:
            read, entry = files[path]
            pixels = np.asarray(read(entry))
            wide_mask = pixels.dtype.kind in "iu" and pixels.itemsize > 1
            save_pixels(folder / path, pixels.astype(np.uint16) if wide_mask else pixels)

        paths = list(files)
        for start in range(0, len(paths), _BATCH):
            advance(len(thread_map(write, paths[start : start + _BATCH])))
        write_manifest(folder, written, options)


class _FileNames:
    """New paths that stay inside the folder and do not collide, as like the old ones as may be."""

    def __init__(self) -> None:
        self._new: dict[str, str] = {"": ""}
        self._taken: set[str] = set()

    def renamed(self, entry: Entry) -> Entry:
        return entry._replace(
            path=self._name(entry.path, ".png" if entry.modality == "visible" else ".npy"),
            mask=self._name(entry.mask, ".png"),
            segmentation=self._name(entry.segmentation, ".npy"),
        )

    def _name(self, old: str, suffix: str) -> str:
        if old not in self._new:
            parts = PurePosixPath(old).with_suffix("").parts
            stem = "/".join(part for part in parts if part.strip("/.") and ":" not in part)
            while (stem + suffix).casefold() in self._taken:
                stem += "_"
            self._taken.add((stem + suffix).casefold())
            self._new[old] = stem + suffix
        return self._new[old]
