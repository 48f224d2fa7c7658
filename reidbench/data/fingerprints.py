"""Recognise a picture again in another format, size or compression, or mirrored."""

from __future__ import annotations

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
from reidbench.data.each_image import each_image
from reidbench.data.image import Image
from reidbench.data.stored import FileReader
from reidbench.errors import UserError

# Sketches are stored in weights files, so another kind of sketch needs another array name there.
_ROWS, _COLUMNS = 16, 8
SKETCH_LENGTH = _ROWS * _COLUMNS
LOOKALIKE_COSINE = 0.98  # benchmarks/leaks.py measures the margins on either side

_FREQUENCIES = np.hypot(*np.indices((_ROWS, _COLUMNS))).astype(np.float32).ravel()
# Mirroring a picture changes the sign of the terms that have an odd frequency across it.
_MIRROR = np.tile(np.array([1, -1], np.float32), SKETCH_LENGTH // 2)
_COARSEST = np.argsort(_FREQUENCIES, kind="stable")[1:32]
_MOST_BLANK_LEVELS = 4  # of 255: what sensor noise and compression leave in a black night crop
_PLAIN_TERMS, _PLAIN_SHARE = 4, 0.95  # a ramp or a single edge looks like any other
_BLOCK = 2**22  # similarities held at once


class Fingerprint(NamedTuple):
    """An image's exact hashes and its perceptual sketch. All are zero for a blank image."""

    pixels: int
    mirrored: int  # the hash of the image flipped from left to right
    sketch: np.ndarray

    @classmethod
    def of(cls, image: Image) -> Fingerprint:
        import cv2

        pixels = np.ascontiguousarray(image.pixels)
        if np.ptp(pixels) <= (_MOST_BLANK_LEVELS if image.modality == "visible" else 0):
            return cls(0, 0, np.zeros(SKETCH_LENGTH, np.int8))
        return cls(_hash(pixels), _hash(cv2.flip(pixels, 1)), _sketch(image.grey()))


class Fingerprints(NamedTuple):
    """The fingerprints of many images, one in each row."""

    pixels: np.ndarray
    mirrored: np.ndarray
    sketches: np.ndarray

    @classmethod
    def stacked(cls, prints: Sequence[Fingerprint]) -> Fingerprints:
        hashes = np.array([image[:2] for image in prints], np.uint64).reshape(-1, 2)
        sketches = np.array([image.sketch for image in prints], np.int8).reshape(-1, SKETCH_LENGTH)
        return cls(hashes[:, 0], hashes[:, 1], sketches)

    def joined(self, other: Fingerprints) -> Fingerprints:
        return Fingerprints(*map(np.concatenate, zip(self, other, strict=True)))

    def at(self, places: np.ndarray) -> Fingerprints:
        return Fingerprints(*(part[places] for part in self))


class Copy(NamedTuple):
    """A tested image and the seen image that it copies, as rows of their `Fingerprints`."""

    tested: int
    seen: int
    exact: bool


def _hash(pixels: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(pixels.data, seed=len(pixels))


@lru_cache(maxsize=1024)
def _cosines(terms: int, length: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(terms), (np.arange(length) + 0.5) / length)).astype(np.float32)


def _sketch(grey: np.ndarray) -> np.ndarray:
    """The lowest terms of the cosine transform, which size, brightness and compression hardly change."""
    height, width = grey.shape
    terms = _cosines(_ROWS, height) @ (grey - grey.mean()) @ _cosines(_COLUMNS, width).T
    # Unweighted, the outline that all person crops share would outweigh the detail that tells them apart.
    weighted = terms.ravel() * _FREQUENCIES
    energies = np.sort(weighted**2)
    if not energies[-_PLAIN_TERMS:].sum() < _PLAIN_SHARE * energies.sum():
        return np.zeros(SKETCH_LENGTH, np.int8)
    return np.rint(weighted * (127 / np.sqrt(energies[-1]))).astype(np.int8)


def folder_of(dataset: Dataset) -> str:
    """Return the folder in which a data set's paths start, or "" if it is not stored as files."""
    return str(dataset.reader.root.resolve()) if isinstance(dataset.reader, FileReader) else ""


def prints_of(dataset: Dataset, indices: Sequence[int]) -> Fingerprints:
    """Fingerprint some entries. Results are cached by content, so each image is decoded only once."""
    if not len(indices):
        return Fingerprints.stacked([])
    cache_file = cache_folder("digests", digest("prints and mirrors", folder_of(dataset), dataset.name))
    keys, known = np.empty(0, np.uint64), Fingerprints.stacked([])
    with suppress(UserError):  # missing or damaged
        arrays, _ = load_arrays(cache_file)
        keys, known = arrays.pop("keys"), Fingerprints(**arrays)

    wanted = np.array([hashed_number(key) for key in dataset.keys_of(indices)], np.uint64)
    unknown = ~np.isin(wanted, keys)
    if unknown.any():
        current = np.arange(len(keys))
        if not dataset.listing:  # forget the images that are gone, unless finding them means reading all
            present = np.array([hashed_number(key) for key in dataset.content_keys], np.uint64)
            current = current[np.isin(keys, present)]
        keys = np.concatenate([keys[current], wanted[unknown]])
        known = known.at(current).joined(_read_prints(dataset, np.asarray(indices)[unknown].tolist()))
        with suppress(OSError, UserError):  # a read-only cache costs only time
            save_arrays(cache_file, {"keys": keys, **known._asdict()}, {})
    order = np.argsort(keys)
    return known.at(order[np.searchsorted(keys, wanted, sorter=order)])


def _read_prints(dataset: Dataset, indices: Sequence[int]) -> Fingerprints:
    entries = [dataset.entries[index] for index in indices]
    return Fingerprints.stacked(each_image(_read_print, dataset.reader, entries, "Looking for copied images"))


def _read_print(reader: Reader, entry: Entry) -> Fingerprint:
    return Fingerprint.of(reader.image(entry))


def unit_sketches(sketches: np.ndarray) -> np.ndarray:
    vectors = sketches.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


def copies(tested: Fingerprints, seen_pixels: np.ndarray, seen_sketches: np.ndarray) -> list[Copy]:
    """Find the tested images that equal or resemble a seen image, as they are or mirrored.

    If `seen_sketches` is empty, only exact copies are found.
    """
    found = _lookalikes(unit_sketches(tested.sketches), unit_sketches(seen_sketches))
    place_of = {pixels: place for place, pixels in enumerate(seen_pixels.tolist()) if pixels}
    for hashes in (tested.mirrored, tested.pixels):
        for place, pixels in enumerate(hashes.tolist()):
            if pixels in place_of:
                found[place] = Copy(place, place_of[pixels], exact=True)
    return sorted(found.values())


def _lookalikes(tested: np.ndarray, seen: np.ndarray) -> dict[int, Copy]:
    """Find nearly equal sketches. Their lowest frequencies rule out most, so few are compared whole."""
    if not len(seen):
        return {}
    reach = 1 - LOOKALIKE_COSINE  # half the squared distance between unit vectors at that cosine
    # Without the signs that mirroring changes, two sketches are at least as near as in either orientation.
    coarse_tested, coarse_seen = (
        np.where(_MIRROR < 0, abs(side), side)[:, _COARSEST] for side in (tested, seen)
    )
    least = (coarse_tested**2).sum(axis=1) / 2 - reach
    left = np.column_stack([coarse_tested, np.ones(len(tested), np.float32)])
    right = np.vstack([coarse_seen.T, -(coarse_seen**2).sum(axis=1) / 2])
    found, step = {}, max(1, _BLOCK // len(seen))
    for start in range(0, len(tested), step):
        block = slice(start, start + step)
        near = start + np.flatnonzero((left[block] @ right).max(axis=1) >= least[block])
        either_way = np.maximum(tested[near] @ seen.T, (tested[near] * _MIRROR) @ seen.T)
        for place, cosines in zip(near.tolist(), either_way, strict=True):
            if cosines.max() >= LOOKALIKE_COSINE:
                found[place] = Copy(place, int(cosines.argmax()), exact=False)
    return found
