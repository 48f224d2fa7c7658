"""Train two small networks at once, each on one core.

A step of either is hundreds of operations, all too short to share out. Threads that share them mostly wait
for each other, and far longer when other programs want the cores too.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from reidbench.methods import Context
from reidbench.training import Batch, Sampler, Update, flat_then_linear, seeded, train


class Stage(NamedTuple):
    """One network's training, ready to start."""

    name: str
    objective: nn.Module
    updates: list[Update]
    sample: Sampler
    steps: int

    def run(self, context: Context, before_step: Callable[[], object] = lambda: None) -> None:
        def sample(rng: np.random.Generator) -> Batch:
            before_step()
            return self.sample(rng)

        train(
            self.objective,
            self.updates,
            sample,
            steps=self.steps,
            context=context,
            schedule=flat_then_linear,
            stage=self.name,
        )


def run_on_a_core_each(stages: list[Stage], context: Context, draws_at_random: bool) -> None:
    """The weights are the same whether the stages run at once or in turn, and on any number of cores.

    They run in turn if torch has one thread, if they draw from its one random generator, or if there are
    callbacks, which do not expect threads.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if len(stages) == 2 and threads > 1 and not (draws_at_random or context.callbacks):
            _run_at_once(stages[0], stages[1], context)
        else:
            for stage in stages:
                stage.run(context)
    finally:
        torch.set_num_threads(threads)


def _run_at_once(first: Stage, second: Stage, context: Context) -> None:
    """`second` stays on the calling thread, which gets Ctrl-C. A failure of either stops both."""
    aside, abandoned = replace(context), Event()  # the copy shares the curves, and counts its own seconds
    context.curves |= {first.name: {}, second.name: {}}  # in this order, whichever ends first

    def stop_if_abandoned() -> None:
        if abandoned.is_set():
            raise CancelledError

    def run_first() -> None:
        torch.set_num_threads(1)  # OpenMP keeps a count for each thread
        first.run(aside, stop_if_abandoned)

    # Each stage restores the random generators as it found them, which may be as the other had seeded them.
    with seeded(context, "both stages"), ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(run_first)
            second.run(context, lambda: running.done() and running.result())
            running.result()
        finally:
            abandoned.set()
    context.resumed_seconds = max(context.resumed_seconds, aside.resumed_seconds)
