"""Seed the global random generators within a block, and leave the caller's as they were."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch

from reidbench._util.hashing import hashed_number

if TYPE_CHECKING:
    from reidbench.methods.model import Context


@contextmanager
def seeded(context: Context, purpose: str) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's generators within a block, and restore the caller's afterwards.

    Args:
        context: The method's `self.context`, which holds the run's seed.
        purpose: Any name. Blocks with different names get different random numbers.

    Example:
        ```python
        with seeded(self.context, "network"):
            network = on_device(Network(), self.context)
        ```
    """
    device = torch.device(context.device)
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    accelerators = [device] if _has_generator(device) else []
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cpu"):
            seed_all(device, hashed_number(context.seed, purpose))
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def seed_all(device: torch.device, seed: int) -> None:
    """Seed the generators that `seeded` restores. `torch.manual_seed` would seed other devices' too."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if _has_generator(device):
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


def _has_generator(device: torch.device) -> bool:
    return device.type not in ("cpu", "meta")
