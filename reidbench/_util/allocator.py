"""Keep glibc from handing memory back to the system between the steps of a network."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt(3)
# The most to which glibc raises these two thresholds by itself.
_LARGEST_BLOCK, _USUAL_SPARE = 32 << 20, 64 << 20
_SPARE = 512 << 20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory for reuse in this block. Mapping it afresh takes up to a quarter of a step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
    libc.mallopt(_M_TRIM_THRESHOLD, _SPARE)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, _USUAL_SPARE)
        libc.malloc_trim(0)
