"""Describe each image once, a batch at a time, and keep the signatures that were slow to make."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reidbench.arrays import load_header, save_arrays
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.hashing import digest, hashed_number
from reidbench.method import Method
from reidbench.progress import progress
from reidbench.runs.cache import CacheEntry, load_if_sound
from reidbench.threads import thread_map

_BATCH, _BATCH_BYTES = 64, 256 << 20
_IMAGES_PER_FILE = 1024
_WORTH_KEEPING_SECONDS = 0.002  # an image; quicker signatures cost more to store than to make again
_WHOLE = ""  # the field name of a signature that is one array


@dataclass
class Described:
    signatures: dict[int, Any] = field(default_factory=dict)  # by entry
    seconds: float = 0.0  # cached signatures count at what they first cost

    def of(self, indices: Sequence[int]) -> list[Any]:
        return [self.signatures[index] for index in indices]


def shuffled(dataset: Dataset, indices: Sequence[int]) -> list[int]:
    """An order that says nothing of identities, and does not depend on the manifest's."""
    return sorted(indices, key=lambda index: hashed_number("order", dataset.content_keys[index]))


def describe(
    method: Method, key: str | None, dataset: Dataset, indices: Sequence[int], keep_all: bool = False
) -> Described:
    """`key` identifies the fitted method; without one, the cache is not used."""
    entry, described = CacheEntry("signatures", key), Described()
    names = {
        i: f"{dataset.entries[i].modality[0]}{dataset.content_keys[i]}" for i in shuffled(dataset, indices)
    }
    _recall(method, entry, names, described)
    missing = [index for index in names if index not in described.signatures]
    with progress("Describing images", len(missing)) as advance:
        for start in range(0, len(missing), _IMAGES_PER_FILE):
            group = missing[start : start + _IMAGES_PER_FILE]
            started, done, size = time.perf_counter(), 0, 8
            while batch := group[done : done + size]:
                images = thread_map(dataset.reader.image, [dataset.entries[index] for index in batch])
                signatures = method.describe(images)
                if len(signatures) != len(images):
                    raise UserError(f"The method gave {len(signatures)} signatures for {len(images)} images.")
                described.signatures.update(zip(batch, signatures, strict=True))
                done += len(batch)
                size = int(np.clip(_BATCH_BYTES // max(image.pixels.nbytes for image in images), 1, _BATCH))
                advance(len(batch))
            seconds = time.perf_counter() - started
            described.seconds += seconds
            if keep_all or seconds > _WORTH_KEEPING_SECONDS * len(group):
                header = {
                    "images": [names[i] for i in group],
                    "seconds": seconds,
                    "used": method.context.used,
                }
                _keep(entry, described.of(group), header)
    return described


def _keep(entry: CacheEntry, signatures: list[Any], header: dict[str, Any]) -> None:
    fields = [signature if isinstance(signature, dict) else {_WHOLE: signature} for signature in signatures]
    arrays = {}
    for name, first in fields[0].items():
        column: list[Any] = [own.get(name) if own.keys() == fields[0].keys() else None for own in fields]
        if not (isinstance(name, str) and _alike(first, column)):
            return
        arrays[f"values {name}"] = np.concatenate([array.ravel() for array in column])
        arrays[f"shapes {name}"] = np.array([array.shape for array in column], np.int64)
    if arrays and (folder := entry.writable_folder()):
        save_arrays(folder / f"{digest(header['images'])}.safetensors", arrays, header)


def _alike(first: Any, column: list[Any]) -> bool:
    """Whether these are plain numeric arrays that can be laid end to end."""
    return all(
        type(a) is np.ndarray and a.dtype.kind in "biuf" and (a.dtype, a.ndim) == (first.dtype, first.ndim)
        for a in column
    )


def _recall(method: Method, entry: CacheEntry, names: dict[int, str], described: Described) -> None:
    wanted: dict[str, list[int]] = {}
    for index, name in names.items():
        wanted.setdefault(name, []).append(index)
    for path in entry.files("*.safetensors"):
        try:
            if wanted.keys().isdisjoint(load_header(path)["images"]):
                continue
        except UserError:
            pass  # reported just below
        if not (stored := load_if_sound(path)):
            if entry.writable_folder():
                path.unlink(missing_ok=True)
            continue
        arrays, header = stored
        method.context.used.update(header["used"])
        for name, signature in zip(header["images"], _unpacked(arrays), strict=True):
            for index in wanted.pop(name, ()):
                described.signatures[index] = signature
                described.seconds += header["seconds"] / len(header["images"])


def _unpacked(arrays: dict[str, np.ndarray]) -> list[Any]:
    columns = {}
    for name in (key.removeprefix("values ") for key in arrays if key.startswith("values ")):
        shapes = arrays[f"shapes {name}"]
        pieces = np.split(arrays[f"values {name}"], np.cumsum(shapes.prod(axis=1))[:-1])
        columns[name] = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
    if columns.keys() == {_WHOLE}:
        return columns[_WHOLE]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
