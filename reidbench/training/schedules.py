"""Learning-rate schedules: each maps the share of training done, from 0 to 1, to a multiplier."""

import math
from collections.abc import Callable, Sequence

Schedule = Callable[[float], float]


def constant(done: float) -> float:
    return 1.0


def flat_then_linear(done: float) -> float:
    """pix2pix's: flat for the first half, then falling to zero."""
    return min(1.0, 2 * (1 - done))


def _warming(done: float, warm_up: float) -> float:
    return min(1.0, 0.1 + done / warm_up) if warm_up else 1.0


def warm_up_cosine(warm_up: float = 0.1) -> Schedule:
    return lambda done: _warming(done, warm_up) * (1 + math.cos(math.pi * done)) / 2


def warm_up_steps(warm_up: float, drops: Sequence[float]) -> Schedule:
    """A linear warm-up, then a tenfold drop at each point in `drops`."""
    return lambda done: _warming(done, warm_up) * 0.1 ** sum(done >= drop for drop in drops)
