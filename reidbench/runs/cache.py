"""Entries of the cache. Losing or damaging one, or failing to write it, costs time and never a result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from reidbench.arrays import load_arrays
from reidbench.errors import UserError
from reidbench.files import cache_folder, check_writable, dispensable
from reidbench.progress import notice

_NOT_KEPT = "Nothing is added to the cache, which REIDBENCH_CACHE can move."


class CacheEntry:
    """A folder for one key. With no key, nothing is found and nothing is kept."""

    def __init__(self, kind: str, key: str | None) -> None:
        self._folder = cache_folder(kind, key) if key else None
        self._writable = True  # until a write fails, which is reported once

    def files(self, pattern: str) -> list[Path]:
        with suppress(OSError):
            return sorted(self._folder.glob(pattern)) if self._folder else []
        return []

    def keep(self, name: str, save: Callable[[Path], object]) -> bool:
        """Whether the file could be written."""
        if self._folder and self._writable:
            with dispensable(_NOT_KEPT):
                save(self._folder / name)
                return True
        self._writable = False
        return False

    @contextmanager
    def exclusively(self, work: str) -> Iterator[Path | None]:
        """Wait for any other process that is doing this `work`. Yield the folder, if it can be written."""
        if not (self._folder and self.keep("", check_writable)):
            yield None
            return
        lock = FileLock(self._folder / "lock")
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # without a lock, the work may be done twice
                try:
                    held.enter_context(lock.acquire(timeout=1))
                except Timeout:
                    notice(f"Waiting for another process that is {work}.")
                    held.enter_context(lock)
            yield self._folder


def load_if_sound(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    try:
        return load_arrays(path)
    except UserError as error:
        notice(f"{error} This cache entry is made again.")
        if not isinstance(error.__cause__, OSError):  # one that could not be read just now may be sound
            with suppress(OSError):
                path.unlink()
        return None
