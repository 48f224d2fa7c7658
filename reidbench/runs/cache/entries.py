"""Entries of the cache. Losing or damaging one, or failing to write it, costs time and never a result."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from reidbench._util.array_files import load_arrays
from reidbench._util.files import cache_folder, check_writable, optional_write
from reidbench._util.progress import notice, status
from reidbench.errors import UserError
from reidbench.runs.cache.size import is_key, limit_in_gb, remove, surplus

_NOT_KEPT = "Nothing is added to the cache, which REIDBENCH_CACHE can move."
_LOCKS = "locks"
# The folders and limits that `bounded` has seen to since this process last kept an entry.
_measured: set[tuple[Path, float]] = set()


class CacheEntry:
    """The folder for one key. With no key, nothing is found and nothing is kept."""

    def __init__(self, kind: str, key: str | None) -> None:
        self._folder = cache_folder(kind, key) if key else None
        self._writable = True  # until a write fails, which is reported once
        if self._folder:
            with suppress(OSError):
                os.utime(self._folder)  # the least recently used entries are the first to go

    def files(self, pattern: str) -> list[Path]:
        with suppress(OSError):
            return sorted(self._folder.glob(pattern)) if self._folder else []
        return []

    def keep(self, name: str, save: Callable[[Path], object]) -> bool:
        """Write a file with `save`, and return whether that worked."""
        if self._folder and self._writable:
            _measured.clear()
            with optional_write(_NOT_KEPT):
                save(self._folder / name)
                return True
        self._writable = False
        return False

    def writable_folder(self) -> Path | None:
        return self._folder if self.keep("", check_writable) else None

    def empty(self) -> None:
        for path in self.files("[!.]*"):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def exclusively(key: str | None, work: str) -> Iterator[None]:
    """Wait for any other process that is doing this `work`. Without a lock, it may be done twice."""
    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            if key:
                lock = FileLock(cache_folder(_LOCKS, f"{key}.lock"))
                try:
                    held.enter_context(lock.acquire(timeout=1))
                except Timeout:
                    status(f"Waiting for another process that is {work}.")
                    held.enter_context(lock)
        yield


def remove_idle_locks() -> None:
    with suppress(OSError):
        for path in cache_folder(_LOCKS).glob("*.lock"):
            if is_key(path.stem):
                with suppress(OSError, NotImplementedError), FileLock(path, timeout=0):  # Timeout is one
                    path.unlink()


@contextmanager
def bounded() -> Iterator[None]:
    """After work that may add to the cache, remove the oldest entries if it has outgrown its limit."""
    limit, started = limit_in_gb(), time.time()
    yield
    if (cache_folder(), limit) in _measured:
        return
    remove_idle_locks()
    if removed := remove(surplus(limit, used_before=started - 1)):
        size = sum(item.size for item in removed) / 1e6
        status(f"The cache was over {limit:g} GB, so its oldest {size:,.0f} MB were removed.")
    _measured.add((cache_folder(), limit))


def load_if_sound(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    try:
        return load_arrays(path)
    except UserError as error:
        notice(f"{error} This cache entry is made again.")
        if not isinstance(error.__cause__, OSError):  # one that could not be read just now may be sound
            with suppress(OSError):
                path.unlink()
        return None
