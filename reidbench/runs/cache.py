"""Entries of the cache. Losing or damaging one costs time, and never a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from reidbench.arrays import load_arrays
from reidbench.errors import UserError
from reidbench.files import cache_folder, check_writable
from reidbench.progress import notice


class CacheEntry:
    """A folder for one key. With no key, nothing is found and nothing is kept."""

    def __init__(self, kind: str, key: str | None) -> None:
        self._folder = cache_folder(kind, key) if key else None
        self._read_only = False

    def files(self, pattern: str) -> list[Path]:
        return sorted(self._folder.glob(pattern)) if self._folder else []

    def writable_folder(self) -> Path | None:
        if self._folder and not self._read_only:
            try:
                return check_writable(self._folder)
            except UserError as error:
                notice(f"{error} Nothing is added to the cache, which REIDBENCH_CACHE can move.")
                self._read_only = True
        return None

    @contextmanager
    def exclusively(self) -> Iterator[Path | None]:
        """Wait for any other process that is filling this entry, then yield its folder."""
        folder = self.writable_folder()
        if folder is None:
            yield None
            return
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            notice("Waiting for another process that is training the same model.")
            lock.acquire()
        try:
            yield folder
        finally:
            lock.release()


def load_if_sound(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    try:
        return load_arrays(path)
    except UserError as error:
        notice(f"{error} This cache entry is made again.")
        return None
