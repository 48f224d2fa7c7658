"""The `reidbench` program. It tunes its own process, which importing the library never does."""

import atexit
import ctypes
import gc
import os
import platform

from reidbench import cli

# GNU OpenMP, which torch has on Linux, counts spins. LLVM's and Intel's count milliseconds, by default 200.
BRIEF_SPINS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "1"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)
_LARGEST_REUSED_BLOCK, _MOST_SPARE_MEMORY = 32 << 20, 512 << 20


def tune_process() -> None:
    """Call this before torch is imported, because OpenMP reads its settings only once."""
    if "OMP_WAIT_POLICY" not in os.environ:  # idle threads must not spin on cores that others are waiting for
        for name, value in BRIEF_SPINS.items():
            os.environ.setdefault(name, value)
    # Mapping freed memory afresh takes up to a quarter of a training step.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BLOCK)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, _MOST_SPARE_MEMORY)
    # Collecting cycles as often as Python does, and again at exit, slows every import of torch or numba.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main() -> None:
    tune_process()
    cli.main(prog_name="reidbench")


if __name__ == "__main__":
    main()
