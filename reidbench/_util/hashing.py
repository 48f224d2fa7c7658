"""Digests that are the same on every machine and with every library version."""

import json
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    """A 128-bit hash of JSON-serialisable values, in hex."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode())


def hashed_number(*parts: object) -> int:
    """A 64-bit hash. Sorting by it gives a shuffle that does not depend on a random generator."""
    return xxhash.xxh3_64_intdigest(_joined(parts))


def hashed_order(count: int, *parts: object) -> list[int]:
    """The numbers below `count`, sorted by `hashed_number(*parts, number)`."""
    start = _joined((*parts, ""))
    keys = [xxhash.xxh3_64_intdigest(start + b"%d" % number) for number in range(count)]
    return sorted(range(count), key=keys.__getitem__)


def _joined(parts: tuple[object, ...]) -> bytes:
    return "\x1f".join(map(str, parts)).encode(errors="surrogateescape")


def file_digest(path: Path | str) -> str:
    hasher = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()
