"""Keep OpenMP's idle threads from spinning on cores that other threads and programs are waiting for."""

import os

# GNU's, which torch has on Linux, counts spins. LLVM's and Intel's count milliseconds, by default 200.
BRIEF_SPINS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "1"}


def limit_spinning() -> None:
    """Unless the user has chosen how threads wait. OpenMP reads this once, when torch loads it."""
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, value in BRIEF_SPINS.items():
            os.environ.setdefault(name, value)
