"""Keep prepared training images in memory, up to a limit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np

from reidbench._util.progress import progress
from reidbench._util.threads import thread_map

Item = TypeVar("Item")
Arrays = tuple[np.ndarray, ...]

_BANK_BYTES = 1 << 30


class Bank(Generic[Item]):
    """Prepares each item when it is first needed. It keeps 1 GB of results, and prepares the rest each time.

    Args:
        items: What to prepare, such as training samples.
        prepare: Turns one item into a tuple of arrays. It is called from several threads.
        threads: False stays on one thread, which is faster if an item takes under 0.2 ms or so.

    Example:
        >>> Bank([2, 3], lambda side: (np.zeros(side),)).take([1])
        [(array([0., 0., 0.]),)]
    """

    def __init__(
        self, items: Sequence[Item], prepare: Callable[[Item], Arrays], threads: bool = True
    ) -> None:
        self._items, self._prepare, self._threads = items, prepare, threads
        self._kept: dict[int, Arrays] = {}
        self._room = _BANK_BYTES

    def __len__(self) -> int:
        return len(self._items)

    def take(self, indices: Iterable[int]) -> list[Arrays]:
        """Return the arrays of the items at `indices`, in that order."""
        indices = list(indices)
        missing = list(set(indices) - self._kept.keys())
        prepared = thread_map(lambda i: self._prepare(self._items[i]), missing, threads=self._threads)
        fresh = dict(zip(missing, prepared, strict=True))
        for index, arrays in fresh.items():
            self._room -= sum(array.nbytes for array in arrays)
            if self._room >= 0:
                self._kept[index] = arrays
        return [fresh.get(index) or self._kept[index] for index in indices]

    def each(self, label: str) -> Iterator[Arrays]:
        """Yield the arrays of every item, showing progress under `label`."""
        with progress(label, len(self)) as advance:
            for start in range(0, len(self), 64):
                prepared = self.take(range(start, min(start + 64, len(self))))
                yield from prepared
                advance(len(prepared))
