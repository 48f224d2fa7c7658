"""Data sets that are stored as image files: their reader, their digests and their base layout."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from logging.handlers import BufferingHandler
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from reidbench._util.array_files import load_arrays, save_arrays
from reidbench._util.child_process import call_in_child
from reidbench._util.files import cache_folder
from reidbench._util.hashing import digest, file_digest
from reidbench._util.progress import logger, notice, progress
from reidbench._util.threads import ahead, core_count, thread_map
from reidbench.data.dataset import Dataset, Entry, Layout, Reader
from reidbench.data.image import Image, is_small
from reidbench.data.io.decode import read_image, read_mask, usual_encoding
from reidbench.data.io.infrared import Encoding, InfraredScale
from reidbench.data.samples import Sample
from reidbench.errors import UserError

_DECODING_VERSION = 1  # raise it when the same file would give other pixels
# How many images one process is given. Starting it takes as long as reading 1,500.
LEAST_SHARE, MOST_SHARE = 4_000, 24_000
_MOST_PROCESSES = 8  # with more, handing over the entries and results takes as long as the work
_UNCALIBRATED_COUNTS = (
    "16-bit counts are read as fractions of 65,535, not as °C. The data options infrared_scale "
    "and infrared_offset calibrate them; infrared_range=LOW,HIGH gives them more contrast."
)

Outcome = TypeVar("Outcome")
Work = Callable[[Reader, Entry], Outcome]
# A file can change twice within one tick of a coarse clock, so digests of newer files are not cached.
SETTLED_SECONDS = 2.0


@dataclass(frozen=True)
class FileReader(Reader):
    root: Path
    scale: InfraredScale
    encoding: Encoding | None  # of every infrared file

    def file(self, path: str) -> str:
        return os.path.join(self.root, path)

    def image(self, entry: Entry) -> Image:
        return read_image(self.file(entry.path), entry.modality, self.scale, self.encoding)

    def mask(self, entry: Entry) -> np.ndarray | None:
        return self._resized(read_mask(self.file(entry.mask)), entry) if entry.mask else None

    def segmentation(self, entry: Entry) -> np.ndarray | None:
        if not entry.segmentation:
            return None
        image = read_image(self.file(entry.segmentation), "infrared", self.scale, self.encoding)
        return self._resized(image.pixels, entry)

    def _resized(self, layer: np.ndarray, entry: Entry) -> np.ndarray:
        """Resize a mask to its image by nearest neighbour, since class numbers cannot be blended."""
        height, width = self.image(entry).pixels.shape[:2]
        if layer.shape == (height, width):
            return layer
        rows = (2 * np.arange(height) + 1) * layer.shape[0] // (2 * height)
        columns = (2 * np.arange(width) + 1) * layer.shape[1] // (2 * width)
        return layer[np.ix_(rows, columns)]

    def picture_keys(self, entries: Sequence[Entry]) -> list[str]:
        files = file_digests(self.root, (entry.path for entry in entries))
        return [files[entry.path] for entry in entries]

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        files = file_digests(self.root, (p for e in entries for p in (e.path, e.mask, e.segmentation) if p))
        files[""] = ""
        plain = digest(_DECODING_VERSION)
        scaled = digest(_DECODING_VERSION, self.encoding, astuple(self.scale))
        return [
            xxhash.xxh3_128_hexdigest(
                f"{scaled if e.modality == 'infrared' or e.segmentation else plain} {e.modality} "
                f"{files[e.path]} {files[e.mask]} {files[e.segmentation]}".encode()
            )
            for e in entries
        ]


def reads_in_threads(reader: Reader, entries: Sequence[Entry]) -> bool:
    """Whether threads speed up reading these entries. They do, unless the first is a small image file."""
    if not (entries and isinstance(reader, FileReader)):
        return True
    try:
        return not is_small(reader.image(entries[0]))
    except UserError:  # it is reported when the caller reads it
        return True


def are_small_files(samples: Sequence[object]) -> bool:
    """Whether these samples are small image files, which threads read more slowly. The first decides."""
    first = samples[0] if samples else None
    return isinstance(first, Sample) and not reads_in_threads(first._reader, [first._entry])


def read_images(reader: Reader, entries: Sequence[Entry]) -> list[Image]:
    """Read the entries' images, on all cores if they are large or generated."""
    images = [reader.image(entry) for entry in entries[:1]]
    small_files = isinstance(reader, FileReader) and all(map(is_small, images))
    return images + thread_map(reader.image, entries[1:], threads=not small_files)


class FileLayout(Layout):
    """A layout of image files. Its options say how infrared values are read."""

    infrared_scale: float | None = None  # °C = stored value × scale + offset
    infrared_offset: float | None = None
    infrared_range: tuple[float, float] | None = None  # uncalibrated: the stored values that become 0 and 1
    infrared_tinted: bool = False

    def open(self, folder: Path | None) -> Dataset:
        if folder is None:
            raise UserError(
                f"{type(self).__name__} does not come with reidbench. "
                "In place of its name, give the folder that holds your copy."
            )
        return self.read(folder)

    def read(self, folder: Path) -> Dataset:
        raise NotImplementedError

    def scale(self) -> InfraredScale:
        return InfraredScale(
            self.infrared_scale, self.infrared_offset, self.infrared_range, self.infrared_tinted
        )

    def dataset(
        self,
        name: str,
        root: Path,
        entries: Sequence[Entry],
        notes: Sequence[str] = (),
        reader: type[FileReader] = FileReader,
        **fields: Any,
    ) -> Dataset:
        """Make a data set of files whose paths start at `root`. `fields` are those of `Dataset`."""
        root = root.absolute()
        scale = self.scale()
        infrared = sorted(entry.path for entry in entries if entry.modality == "infrared")
        encoding = usual_encoding(root, infrared)
        calibrated = encoding is not None and scale.calibrates(encoding)
        if encoding == "16-bit" and not calibrated and not scale.span:
            notes = [*notes, _UNCALIBRATED_COUNTS]
        return Dataset(name, entries, reader(root, scale, encoding), calibrated, notes=tuple(notes), **fields)


def each_image(work: Work[Outcome], reader: Reader, entries: Sequence[Entry], label: str) -> list[Outcome]:
    """Return `work(reader, entry)` for each entry, showing progress. `work` must be importable.

    Small files are decoded mostly in Python, so threads would take turns. Many of them go to other processes.
    """
    threads = reads_in_threads(reader, entries)
    processes = min(core_count(), _MOST_PROCESSES, len(entries) // LEAST_SHARE)
    with progress(label, len(entries)) as advance:
        # A plugin's own kind of reader may not be importable in another process.
        if threads or processes < 2 or type(reader) is not FileReader:

            def counted(entry: Entry) -> Outcome:
                advance(1)
                return work(reader, entry)

            return thread_map(counted, entries, threads=threads)
        rounds = ceil(len(entries) / (processes * MOST_SHARE))
        size = ceil(len(entries) / (processes * rounds))
        shares = [entries[start : start + size] for start in range(0, len(entries), size)]
        in_child = partial(call_in_child, _share, work, reader, quiet=True)
        outcomes: list[Outcome] = []
        for done, notices in ahead(in_child, shares, processes):
            outcomes += done
            advance(len(done))
            for message in notices:
                notice(message)
        return outcomes


def _share(work: Work[Outcome], reader: Reader, entries: Sequence[Entry]) -> tuple[list[Outcome], list[str]]:
    """Do the work in another process. Return its notices too, for the caller to log."""
    logger.addHandler(notices := BufferingHandler(capacity=sys.maxsize))
    return [work(reader, entry) for entry in entries], [record.getMessage() for record in notices.buffer]


def file_digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Return the digest of each path, which is absolute or starts at `root`."""
    cache_file = cache_folder("digests", digest(str(root.resolve())))
    known: dict[str, str] = {}  # each path's stamp and digest
    with suppress(UserError):  # missing or damaged
        known = json.loads(load_arrays(cache_file)[0]["json"].tobytes())
    settled = time.time() - SETTLED_SECONDS
    folder, wanted, digests, changed = os.fspath(root), set(paths), {}, False
    with progress("Fingerprinting files", len(wanted)) as advance:
        for path in sorted(wanted):
            file = os.path.join(folder, path)
            try:
                status = os.stat(file)
                # Unlike the modification time, the change time cannot be put back by a copying tool.
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
                known_stamp, _, content = known.get(path, "").rpartition(":")
                if stamp != known_stamp:
                    content = file_digest(file)
                    if status.st_ctime < settled:
                        known[path], changed = f"{stamp}:{content}", True
            except OSError as error:
                raise UserError(
                    f"Cannot read {file}: {error.strerror}. Restore it, or leave it out."
                ) from error
            digests[path] = content
            advance(1)
    if changed:
        with suppress(OSError, UserError):  # a read-only cache costs only time
            save_arrays(cache_file, {"json": np.frombuffer(json.dumps(known).encode(), np.uint8)}, {})
    return digests
