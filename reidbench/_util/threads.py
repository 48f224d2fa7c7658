"""The processor's cores and number formats, and spreading work that releases the GIL over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: bool = True
) -> list[Result]:
    """`list(map(function, items))` on all cores. The first failure cancels the rest.

    `threads=False` stays on the calling thread, which is faster when each call takes under 0.2 ms or so.
    """
    items = list(items)
    workers = min(core_count(), len(items)) if threads else 1
    if workers <= 1:
        return [function(item) for item in items]
    # Chunks keep the hand-over cost small beside calls that take a fraction of a millisecond.
    size = max(1, min(32, len(items) // (4 * workers)))
    chunks = [items[start : start + size] for start in range(0, len(items), size)]
    with ThreadPoolExecutor(workers) as pool:
        done = pool.map(lambda chunk: [function(item) for item in chunk], chunks)
        return [result for chunk in done for result in chunk]


def ahead(function: Callable[[Item], Result], items: Iterable[Item], workers: int = 1) -> Iterator[Result]:
    """`map(function, items)`, with threads that prefetch the next results."""
    with ThreadPoolExecutor(workers) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) == 2 * workers:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)


@cache
def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16. Where it is emulated, float32 is faster."""
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))
