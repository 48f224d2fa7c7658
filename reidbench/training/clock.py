"""Time a stage of training, and decide when a checkpoint is due."""

import math
import time

from reidbench._util.progress import duration, notice

_CHECKPOINT_SECONDS = 20.0
_ESTIMATE_AFTER_SECONDS = 3.0


class Clock:
    """Estimates how long a stage will take, and spaces checkpoints so that they cost little time."""

    def __init__(self, stage: str, steps: int, seconds_before: float) -> None:
        self._stage, self._steps, self._done = stage, steps, 0
        self._started = time.monotonic() - seconds_before
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS
        self._warm_at = self._estimate_at = math.inf

    def seconds(self) -> float:
        return time.monotonic() - self._started

    def tick(self) -> None:
        self._done += 1
        now = time.monotonic()
        if self._done == 1:  # the first step compiles kernels, and is slower than the others
            self._warm_at, self._estimate_at = now, now + _ESTIMATE_AFTER_SECONDS
        elif now >= self._estimate_at:
            self._estimate_at = math.inf
            expected = (now - self._warm_at) / (self._done - 1) * self._steps
            notice(f"Training {self._stage} takes {self._steps:,} steps: expect about {duration(expected)}.")

    def checkpoint_due(self) -> bool:
        return time.monotonic() >= self._next_checkpoint

    def checkpoint_took(self, seconds: float) -> None:
        self._next_checkpoint = time.monotonic() + max(_CHECKPOINT_SECONDS, 30 * seconds)
