"""Recognise a picture again in another format, size or compression, or mirrored."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xxhash

from reidbench._util.array_files import load_arrays, save_arrays
from reidbench._util.files import cache_folder
from reidbench._util.hashing import digest, hashed_number
from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import LUMA_WEIGHTS, Image
from reidbench.data.stored import FileReader, each_image
from reidbench.errors import UserError

# Sketches are stored in weights files, so another kind of sketch needs another array name there.
_ROWS, _COLUMNS = 16, 8
SKETCH_LENGTH = _ROWS * _COLUMNS
LOOKALIKE_COSINE = 0.98  # benchmarks/leaks.py measures the margins on either side

_FREQUENCIES = np.hypot(*np.indices((_ROWS, _COLUMNS))).astype(np.float32).ravel()
# Mirroring a picture changes the sign of the terms that have an odd frequency across it.
_MIRROR = np.tile(np.array([1, -1], np.float32), SKETCH_LENGTH // 2)
_COARSEST = np.argsort(_FREQUENCIES, kind="stable")[1:31]
_MOST_BLANK_LEVELS = 4  # of 255: what sensor noise and compression leave in a black night crop
_PLAIN_TERMS, _PLAIN_SHARE = 4, 0.95  # a ramp or a single edge looks like any other
_NO_TERMS = np.zeros(SKETCH_LENGTH, np.float32).tobytes()
_TILE = 256, 1024  # tested and seen sketches compared at once, so that their similarities fit the CPU's cache


class Summary(NamedTuple):
    """What is kept of an image once it is read. A blank image has zeros for its hashes and terms."""

    low: float
    high: float
    aspect: float  # width over height
    pixels: int  # a hash
    mirrored: int  # the hash of the image flipped from left to right
    terms: bytes  # the low frequencies of its cosine transform, which resizing and compression hardly change

    @classmethod
    def of(cls, image: Image) -> "Summary":
        import cv2

        pixels = np.ascontiguousarray(image.pixels)
        height, width = pixels.shape[:2]
        rows = pixels.reshape(height, -1)
        low, high = cv2.minMaxLoc(rows)[:2]
        if high - low <= (_MOST_BLANK_LEVELS if image.modality == "visible" else 0):
            return cls(low, high, width / height, 0, 0, _NO_TERMS)
        down, across = _transform(height, width, pixels.ndim == 3)
        terms = down @ (rows.astype(np.float32, copy=False) @ across)
        return cls(low, high, width / height, _hash(pixels), _hash(cv2.flip(pixels, 1)), terms.tobytes())


class Fingerprints(NamedTuple):
    """The exact hashes and the perceptual sketch of many images, one in each row."""

    pixels: np.ndarray
    mirrored: np.ndarray
    sketches: np.ndarray

    @classmethod
    def stacked(cls, images: Sequence[Summary]) -> "Fingerprints":
        pixels = np.array([image.pixels for image in images], np.uint64)
        mirrored = np.array([image.mirrored for image in images], np.uint64)
        terms = np.frombuffer(b"".join(image.terms for image in images), np.float32)
        return cls(pixels, mirrored, _sketches(terms.reshape(-1, SKETCH_LENGTH)))


def _hash(pixels: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(pixels.data, seed=len(pixels))


@lru_cache(maxsize=1024)
def _transform(height: int, width: int, is_colour: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices that give the terms from rows of pixels. The second also makes colour grey."""
    down, across = (
        np.cos(np.pi * np.outer(np.arange(terms), (np.arange(length) + 0.5) / length))
        for terms, length in ((_ROWS, height), (_COLUMNS, width))
    )
    for cosines in (down, across):  # so that brightness leaves them unchanged in a tiny image too
        cosines[1:] -= cosines[1:].mean(axis=1, keepdims=True)
    across = np.kron(across, LUMA_WEIGHTS) if is_colour else across
    return down.astype(np.float32), np.ascontiguousarray(across.T, np.float32)


def _sketches(terms: np.ndarray) -> np.ndarray:
    # Unweighted, the outline that all person crops share would outweigh the detail that tells them apart.
    weighted = terms * _FREQUENCIES
    weighted /= np.maximum(abs(weighted).max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    energies = np.sort(weighted**2)
    has_detail = energies[:, -_PLAIN_TERMS:].sum(axis=1) < _PLAIN_SHARE * energies.sum(axis=1)
    return np.rint(127 * np.where(has_detail[:, None], weighted, 0)).astype(np.int8)


def folder_of(dataset: Dataset) -> str:
    """Return the folder in which a data set's paths start, or "" if it is not stored as files."""
    return str(dataset.reader.root.resolve()) if isinstance(dataset.reader, FileReader) else ""


def prints_of(dataset: Dataset, indices: Sequence[int]) -> Fingerprints:
    """Fingerprint some entries. Results are cached by content, so each image is decoded only once."""
    keys, known = np.empty(0, np.uint64), Fingerprints.stacked([])
    if not len(indices):
        return known
    cache_file = cache_folder("digests", digest("prints and mirrors", folder_of(dataset), dataset.name))
    with suppress(UserError):  # missing or damaged
        arrays, _ = load_arrays(cache_file)
        keys, known = arrays.pop("keys"), Fingerprints(**arrays)
    wanted = _numbers(dataset.keys_of(indices))
    if (is_new := ~np.isin(wanted, keys)).any():
        entries = [dataset.entries[index] for index in np.asarray(indices)[is_new].tolist()]
        new = Fingerprints.stacked(each_image(_summary, dataset.reader, entries, "Looking for copied images"))
        # Forget the images that are gone, unless every file would have to be read to find them.
        kept = np.isin(keys, keys if dataset.listing else _numbers(dataset.content_keys))
        keys = np.concatenate([keys[kept], wanted[is_new]])
        known = Fingerprints(
            *(np.concatenate([old[kept], more]) for old, more in zip(known, new, strict=True))
        )
        with suppress(OSError, UserError):  # a read-only cache costs only time
            save_arrays(cache_file, {"keys": keys, **known._asdict()}, {})
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys, wanted, sorter=order)]
    return Fingerprints(*(column[rows] for column in known))


def _numbers(keys: Sequence[str]) -> np.ndarray:
    return np.array([hashed_number(key) for key in keys], np.uint64)


def _summary(reader: Reader, entry: Entry) -> Summary:
    return Summary.of(reader.image(entry))


def unit_sketches(sketches: np.ndarray) -> np.ndarray:
    vectors = sketches.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


def copies(
    tested: Fingerprints, seen_pixels: np.ndarray, seen_sketches: np.ndarray
) -> tuple[dict[int, int], dict[int, int]]:
    """Find the tested images that equal a seen image, and the others that resemble one, mirrored or not.

    Each result maps a tested row to its seen row. If `seen_sketches` is empty, none resembles another.
    """
    row_of = {pixels: row for row, pixels in enumerate(seen_pixels.tolist()) if pixels}
    hashes = enumerate(zip(tested.mirrored.tolist(), tested.pixels.tolist(), strict=True))
    exact = {row: row_of[pixels] for row, both in hashes for pixels in both if pixels in row_of}
    alike = _lookalikes(unit_sketches(tested.sketches), unit_sketches(seen_sketches))
    return exact, {row: original for row, original in alike.items() if row not in exact}


def _lookalikes(tested: np.ndarray, seen: np.ndarray) -> dict[int, int]:
    """Find nearly equal sketches. Their lowest frequencies rule out most, so few are compared whole."""
    if not len(seen):
        return {}
    reach = 1 - LOOKALIKE_COSINE  # half the squared distance between unit vectors at that cosine
    # Without the signs that mirroring changes, two sketches are at least as near as in either orientation.
    coarse_tested, coarse_seen = (
        np.where(_MIRROR < 0, abs(side), side)[:, _COARSEST] for side in (tested, seen)
    )
    # A row of `left` times a column of `right` is the reach, less half their squared distance.
    left = np.column_stack([coarse_tested, np.ones(len(tested)), reach - (coarse_tested**2).sum(axis=1) / 2])
    right = np.vstack([coarse_seen.T, -(coarse_seen**2).sum(axis=1) / 2, np.ones(len(seen))])
    left, right = left.astype(np.float32), right.astype(np.float32)
    found = {}
    for start in range(0, len(tested), _TILE[0]):
        rows = np.arange(start, min(start + _TILE[0], len(tested)))
        block = left[rows]
        near = [
            first + np.flatnonzero((block @ right[:, first : first + _TILE[1]]).max(axis=0) >= 0)
            for first in range(0, len(seen), _TILE[1])
        ]
        if len(columns := np.concatenate(near)):
            candidates = seen[columns].T
            cosines = np.maximum(tested[rows] @ candidates, (tested[rows] * _MIRROR) @ candidates)
            for row in np.flatnonzero(cosines.max(axis=1) >= LOOKALIKE_COSINE).tolist():
                found[start + row] = int(columns[cosines[row].argmax()])
    return found
