"""Build and run a network. This code also runs in other projects' environments, where we are not installed.

So it must work with Python 3.8 and torch 1.10. It imports only NumPy, Pillow, torch and its own modules.
"""

from __future__ import annotations

from typing import NamedTuple

# Buffers that hold no weights: those of the profiler thop, and of torch's AveragedModel.
COUNTERS = ("total_ops", "total_params", "n_averaged")
WRAPPERS = ("module", "_orig_mod")  # what DataParallel and torch.compile put before every name


class Options(NamedTuple):
    """These are described at `reidbench.evaluate`."""

    size: tuple[int, int] | None
    resample: str
    flip: bool | str
    clips: bool
    batch_size: int | None
    precision: str
    seed: int


class NetworkError(Exception):
    """A fault that the user can fix. Outside this package it becomes a `UserError`."""
