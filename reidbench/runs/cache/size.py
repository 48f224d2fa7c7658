"""What the cache holds, and the removal of what has been unused for longest."""

import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import cache_folder
from reidbench.data.layouts import FETCHABLE
from reidbench.errors import UserError

CHECKPOINTS = "checkpoints"  # a model's entry that has this folder is an unfinished training
FETCHED = "data"
DEFAULT_LIMIT_GB = 10.0

# REIDBENCH_CACHE may name a folder that holds the user's own files, so only these names are ever removed.
_KINDS = ("detections", "digests", "images", "indexes", "models", "records", "signatures")
_KEY = re.compile(r"[0-9a-f]{32}(-[0-9a-f]+)?")


class Item(NamedTuple):
    kind: str
    path: Path
    size: int  # bytes
    used: float  # when it was last written or reused

    @property
    def can_be_remade(self) -> bool:
        return self.kind not in (CHECKPOINTS, FETCHED)


def is_key(name: str) -> bool:
    return bool(_KEY.fullmatch(name))


def limit_in_gb() -> float:
    text = os.environ.get("REIDBENCH_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise UserError(f"REIDBENCH_CACHE_GB is '{text}'. Give it a number of gigabytes, such as 10.")


def contents() -> list[Item]:
    """Every entry, the least recently used first."""
    items = []
    for kind, path in _entries():
        with suppress(OSError):  # another command has just removed it
            files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
            unfinished = any(file.is_relative_to(path / CHECKPOINTS) for file in files)
            size = sum(file.stat().st_size for file in files)
            items.append(Item(CHECKPOINTS if unfinished else kind, path, size, path.stat().st_mtime))
    return sorted(items, key=lambda item: item.used)


def _entries() -> Iterator[tuple[str, Path]]:
    with suppress(OSError):
        for path in cache_folder().glob("*/*"):
            kind = path.parent.name
            if path.name in FETCHABLE if kind == FETCHED else kind in _KINDS and is_key(path.name):
                yield kind, path


def surplus(limit_gb: float, days: float | None = None, used_before: float = math.inf) -> list[Item]:
    """The entries to remove so that the rest fit the limit, and none has been unused for `days`."""
    items = [item for item in contents() if item.can_be_remade]
    excess = sum(item.size for item in items) - limit_gb * 1e9
    chosen = []
    for item in items:
        too_old = days is not None and item.used < time.time() - days * 86400
        if item.used < used_before and (too_old or (excess > 0 and item.size)):
            chosen.append(item)
            excess -= item.size
    return chosen


def remove(items: list[Item]) -> list[Item]:
    """Return those that are gone."""
    for item in items:
        if item.path.is_dir():
            shutil.rmtree(item.path, ignore_errors=True)
        else:
            with suppress(OSError):
                item.path.unlink()
    return [item for item in items if not item.path.exists()]
