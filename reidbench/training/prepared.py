"""Training images, resized once. A small set stays in memory, and a large one in a memory-mapped file.

The file holds the images one after another, then a table of them, then a checksum of all that.
"""

from __future__ import annotations

import mmap
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

import cv2
import numpy as np
import PIL
import xxhash

from reidbench._util.files import atomic_file
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench._util.threads import thread_map
from reidbench.data.image import Resample
from reidbench.data.samples import Sample, content_keys
from reidbench.data.stored import are_small_files
from reidbench.training.transforms import is_lit, network_pixels

if TYPE_CHECKING:
    from reidbench.methods.model import Context

Item = TypeVar("Item")
Arrays = tuple[np.ndarray, ...]

MOST_BYTES_IN_MEMORY = 1 << 30
_FORMAT = 1
_TABLE = np.dtype([("start", "<u8"), ("channels", "u1"), ("is_bytes", "?"), ("lit", "?")])
_CHECKSUM_BYTES = 16
_IMAGES_AT_ONCE = 256
_ALIGNMENT = 64


class Bank(Generic[Item]):
    """Prepares each item when it is first needed. It keeps 1 GB of results, and prepares the rest each time.

    Args:
        items: What to prepare, such as training samples.
        prepare: Turns one item into a tuple of arrays. It is called from several threads.
        threads: False stays on one thread, which is faster if an item takes under 0.2 ms or so.

    Example:
        >>> Bank([2, 3], lambda side: (np.zeros(side),)).take([1])
        [(array([0., 0., 0.]),)]
    """

    def __init__(
        self, items: Sequence[Item], prepare: Callable[[Item], Arrays], threads: bool = True
    ) -> None:
        self._items, self._prepare, self._threads = items, prepare, threads
        self._kept: dict[int, Arrays] = {}
        self._room = MOST_BYTES_IN_MEMORY

    def __len__(self) -> int:
        return len(self._items)

    def take(self, indices: Iterable[int]) -> list[Arrays]:
        """Return the arrays of the items at `indices`, in that order."""
        indices = list(indices)
        missing = list({index for index in indices if index not in self._kept})
        prepared = thread_map(lambda i: self._prepare(self._items[i]), missing, threads=self._threads)
        fresh = dict(zip(missing, prepared, strict=True))
        for index, arrays in fresh.items():
            self._room -= sum(array.nbytes for array in arrays)
            if self._room >= 0:
                self._kept[index] = arrays
        return [fresh.get(index) or self._kept[index] for index in indices]

    def each(self, label: str) -> Iterator[Arrays]:
        """Yield the arrays of every item, showing progress under `label`."""
        with progress(label, len(self)) as advance:
            for start in range(0, len(self), 64):
                prepared = self.take(range(start, min(start + 64, len(self))))
                yield from prepared
                advance(len(prepared))


def prepared_images(
    samples: Sequence[Sample], size: tuple[int, int], resample: Resample | None, context: Context | None
) -> Bank[Any]:
    """Return a bank of each sample's pixels at `size`, with whether it is lit.

    A large set goes into the cache, or else a temporary file.
    """

    def prepare(sample: Sample) -> Arrays:
        image = sample.image
        return network_pixels(image, size, resample), np.array(is_lit(image))

    def read(path: Path) -> Bank[Any]:
        with path.open("rb") as file:
            return _mapped_images(file, len(samples), size)

    def write(path: Path) -> None:
        with atomic_file(path) as scratch, scratch.open("wb") as file:
            write_images(file, samples, prepare)

    kinds = {sample.modality: sample for sample in samples}
    each = {modality: prepare(sample)[0].nbytes for modality, sample in kinds.items()}
    needed = sum(each[sample.modality] for sample in samples)
    threads = resample is not None or not are_small_files(samples)  # Pillow's filters are the slow part
    if needed <= MOST_BYTES_IN_MEMORY:
        return Bank(samples, prepare, threads)
    # A method may pass stand-ins for images that it made itself, which have no fingerprints.
    if context and context.cached_images and all(isinstance(sample, Sample) for sample in samples):
        key = digest(_FORMAT, content_keys(samples), size, resample, PIL.__version__, cv2.__version__)
        if cached := context.cached_images(key, needed, write, read):
            return cached
    # A file without a name is gone when the process ends, however it ends.
    with suppress(OSError), tempfile.TemporaryFile() as file:
        if shutil.disk_usage(tempfile.gettempdir()).free > 2 * needed:
            write_images(file, samples, prepare)
            return _mapped_images(file, len(samples), size)
    notice(
        f"There is no room for {needed / 1e9:.1f} GB of resized images, so most are read again in each step, "
        "which is slower. TMPDIR can name a folder with more room."
    )
    return Bank(samples, prepare, threads)


def _mapped_images(file: BinaryIO, count: int, size: tuple[int, int]) -> Bank[Any]:
    """Map a file into memory, where all processes share one copy. Raise ValueError if it is damaged."""
    mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    content, checksum = mapped[:-_CHECKSUM_BYTES], mapped[-_CHECKSUM_BYTES:]
    if xxhash.xxh3_128_digest(content) != checksum:
        raise ValueError("The content does not match its checksum.")
    table = np.frombuffer(content[-count * _TABLE.itemsize :], _TABLE)

    def view(row: int) -> Arrays:
        start, channels, is_bytes, lit = table[row].tolist()
        shape = size if channels == 1 else (*size, channels)
        return np.ndarray(shape, np.uint8 if is_bytes else np.float32, content, start), np.array(lit)

    return Bank(range(count), view, threads=False)


def write_images(file: BinaryIO, samples: Sequence[Sample], prepare: Callable[[Sample], Arrays]) -> None:
    """Write the file that `_mapped_images` reads. Writing to a memory map would crash on a full disk."""
    table, checksum = [], xxhash.xxh3_128()

    def append(array: np.ndarray, alignment: int = 1) -> None:
        content = array.tobytes() + bytes(-array.nbytes % alignment)
        file.write(content)
        checksum.update(content)

    with progress("Resizing the training images", len(samples)) as advance:
        for start in range(0, len(samples), _IMAGES_AT_ONCE):
            some = samples[start : start + _IMAGES_AT_ONCE]
            for pixels, lit in thread_map(prepare, some):
                is_bytes = pixels.dtype == np.uint8
                table.append((file.tell(), np.atleast_3d(pixels).shape[2], is_bytes, lit))
                append(pixels if is_bytes else pixels.astype(np.float32, copy=False), _ALIGNMENT)
            advance(len(some))
    append(np.array(table, _TABLE))
    file.write(checksum.digest())
    file.flush()
