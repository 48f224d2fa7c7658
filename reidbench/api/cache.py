"""`reidbench.cache`, `reidbench.prune_cache` and `reidbench.clear_cache`."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import cache_folder
from reidbench.runs.cache.entries import remove_idle_locks
from reidbench.runs.cache.size import CHECKPOINTS, FETCHED, Item, contents, limit_in_gb, remove, surplus


class CacheUsage(NamedTuple):
    folder: Path
    limit_gb: float
    entries: dict[str, int]  # by kind
    sizes: dict[str, int]  # by kind, in bytes


def cache() -> CacheUsage:
    """Measure the cache.

    Returns:
        Its folder and limit, and the number and size of its entries by kind.

    Example:
        ```python
        print(sum(reidbench.cache().sizes.values()), "bytes")
        ```
    """
    return _usage(contents())


def prune_cache(*, limit_gb: float | None = None, days: float = 30) -> CacheUsage:
    """Remove old entries from the cache. Checkpoints and fetched data stay.

    Args:
        limit_gb: The size to shrink to. The default is REIDBENCH_CACHE_GB, or else 10.
        days: Also remove whatever has been unused for this long.

    Returns:
        What was removed.

    Example:
        ```python
        reidbench.prune_cache(limit_gb=2)
        ```
    """
    remove_idle_locks()
    return _usage(remove(surplus(limit_in_gb() if limit_gb is None else limit_gb, days)))


def clear_cache(*, checkpoints: bool = False, data: bool = False) -> CacheUsage:
    """Remove all trained models, signatures, indexes and detections from the cache.

    Args:
        checkpoints: Also remove the checkpoints of unfinished trainings.
        data: Also remove what `fetch_data` got.

    Returns:
        What was removed.

    Example:
        ```python
        reidbench.clear_cache()
        ```
    """
    remove_idle_locks()
    asked = {CHECKPOINTS: checkpoints, FETCHED: data}
    return _usage(remove([item for item in contents() if item.can_be_remade or asked[item.kind]]))


def _usage(items: list[Item]) -> CacheUsage:
    held = sorted(item for item in items if item.size)
    sizes: Counter[str] = Counter()
    for item in held:
        sizes[item.kind] += item.size
    return CacheUsage(cache_folder(), limit_in_gb(), dict(Counter(item.kind for item in held)), dict(sizes))
