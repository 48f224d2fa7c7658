"""Signatures in the cache, many to a file."""

from contextlib import suppress
from typing import Any

import numpy as np

from reidbench._util.array_files import load_header, save_arrays
from reidbench._util.hashing import digest
from reidbench.errors import UserError
from reidbench.runs.cache.entries import CacheEntry, load_if_sound

_WHOLE = ""  # the field name of a signature that is one array


class SignatureStore:
    """The cached signatures of one fitted method. Each image is named by a digest of its content."""

    def __init__(self, key: str | None) -> None:
        self._entry = CacheEntry("signatures", key)

    def keep(self, names: list[str], signatures: list[Any], seconds: float, used: dict[str, str]) -> None:
        """Signatures that are neither arrays nor dicts of arrays are passed over."""
        header = {"images": names, "seconds": seconds, "used": used}
        if arrays := packed(signatures):
            self._entry.keep(f"{digest(names)}.safetensors", lambda path: save_arrays(path, arrays, header))

    def recall(self, names: set[str], used: dict[str, str]) -> dict[str, tuple[Any, float]]:
        """Find these images' signatures, each with its first cost in seconds. `used` gets their hardware."""
        found: dict[str, tuple[Any, float]] = {}
        for path in self._entry.files("*.safetensors"):
            with suppress(UserError, KeyError, TypeError):  # damage is reported just below
                if all(name in found or name not in names for name in load_header(path)["images"]):
                    continue
            if stored := load_if_sound(path):
                arrays, header = stored
                used.update(header["used"])
                for name, signature in zip(header["images"], unpacked(arrays), strict=True):
                    if name in names and name not in found:
                        found[name] = signature, header["seconds"] / len(header["images"])
        return found


def packed(signatures: list[Any]) -> dict[str, np.ndarray]:
    """Join the signatures into a few long arrays. The result is empty if they cannot be stored."""
    fields = [signature if isinstance(signature, dict) else {_WHOLE: signature} for signature in signatures]
    arrays = {}
    for name, first in fields[0].items():
        column: list[Any] = [row.get(name) if row.keys() == fields[0].keys() else None for row in fields]
        if not (isinstance(name, str) and _alike(first, column)):
            return {}
        arrays[f"values {name}"] = np.concatenate([array.ravel() for array in column])
        arrays[f"shapes {name}"] = np.array([array.shape for array in column], np.int64)
    return arrays


def _alike(first: Any, column: list[Any]) -> bool:
    """Whether these are plain numeric arrays that can be laid end to end."""
    return all(
        type(a) is np.ndarray and a.dtype.kind in "biuf" and (a.dtype, a.ndim) == (first.dtype, first.ndim)
        for a in column
    )


def unpacked(arrays: dict[str, np.ndarray]) -> list[Any]:
    columns = {}
    for name in (key.removeprefix("values ") for key in arrays if key.startswith("values ")):
        shapes = arrays[f"shapes {name}"]
        pieces = np.split(arrays[f"values {name}"], np.cumsum(shapes.prod(axis=1))[:-1])
        columns[name] = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
    if columns.keys() == {_WHOLE}:
        return columns[_WHOLE]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
