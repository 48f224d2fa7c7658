"""One trial: queries, each a set of probe images, against one gallery."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Trial:
    number: int  # from 1
    probes: np.ndarray  # the images of every query, end to end
    starts: np.ndarray  # query i is probes[starts[i] : starts[i + 1]], all of one identity
    gallery: np.ndarray
    unprobed: tuple[str, ...] = ()  # identities that should have had a query, and have no image for one
    # Queries × gallery: the items that a query does not see. With it, `gallery` is in ascending order.
    hidden: np.ndarray | None = None

    @property
    def probe_sets(self) -> list[np.ndarray]:
        return np.split(self.probes, self.starts[1:-1])

    @property
    def has_sets(self) -> bool:
        return len(self.probes) > len(self.starts) - 1


def pool_rows(block: np.ndarray, starts: np.ndarray, pooling: str) -> np.ndarray:
    """One row of distances for each probe set, where set i is block[starts[i] : starts[i + 1]]."""
    sets = np.split(block, starts[1:-1])  # `reduceat` walks down each column, which is several times slower
    if pooling == "mean":
        return np.stack([rows.mean(axis=0, dtype=np.float64) for rows in sets])
    return np.stack([rows.min(axis=0) for rows in sets])


def starts_of(sizes: np.ndarray | list[int]) -> np.ndarray:
    """Return the start offset of consecutive runs of these sizes, followed by their total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def spans(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(first, first + size)` for each first and size, end to end."""
    starts = starts_of(sizes)
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)
