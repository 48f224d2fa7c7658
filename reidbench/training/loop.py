"""The training loop. A step's random numbers depend only on the seed and the step, so it can be resumed."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from reidbench._util.hashing import hashed_number
from reidbench._util.progress import notice, progress
from reidbench._util.threads import ahead
from reidbench.errors import UserError
from reidbench.training import checkpoint
from reidbench.training.clock import Clock
from reidbench.training.hardware import computing, fastest_convolutions, pinned, precision_of, to_device
from reidbench.training.losses import widened
from reidbench.training.monitoring import Monitor, Validation
from reidbench.training.optimisation import Schedule, constant
from reidbench.training.processes import LossesModule
from reidbench.training.randomness import seed_all, seeded

if TYPE_CHECKING:
    from reidbench.methods.model import Context
    from reidbench.training.relabelling import Relabeller

Batch = dict[str, torch.Tensor]
Sampler = Callable[[np.random.Generator], Batch]

_SAVED = ", and saved a checkpoint. Run the same command again to resume."
_NOT_SAVED = ". It cannot be resumed, because this run keeps no checkpoints."


class Update(NamedTuple):
    """One optimiser and the losses that it minimises in each step. A GAN has two.

    Attributes:
        optimiser: Only its parameters get gradients.
        losses: Maps a batch to named losses, which are summed. If it returns none, the optimiser skips the
            step. It may add tensors to the batch for the updates that follow.
    """

    optimiser: torch.optim.Optimizer
    losses: Callable[[Batch], Mapping[str, torch.Tensor]]


def train(
    network: nn.Module,
    updates: Sequence[Update],
    sample: Sampler,
    *,
    steps: int,
    context: Context,
    schedule: Schedule = constant,
    stage: str = "network",
    validation: Validation | None = None,
) -> None:
    """Train a network with mixed precision, progress and checkpoints, and leave it in eval mode.

    Ctrl-C ends the step, saves a checkpoint and raises KeyboardInterrupt. The next call resumes from it.

    Args:
        network: Holds every module that the updates change.
        updates: Applied in order, in each step.
        sample: Returns one batch, a dict of tensors. For an exact resume it must draw only from the NumPy
            generator that it is given. Its scalars stay on the CPU, where reading them never waits for a GPU.
        steps: How many batches to train on.
        context: The method's `self.context`.
        schedule: Maps the share of training done to a multiplier of the learning rates.
        stage: Names this training's checkpoint and loss curves. Each call in one `fit` needs another name.
        validation: How to validate. Unless it keeps the best, the weights are those of the last step.

    Raises:
        UserError: If a loss stops being finite.

    Example:
        ```python
        update = Update(optimiser, lambda batch: {"l1": l1_loss(network(batch["x"]), batch["y"])})
        train(network, [update], sample, steps=1000, context=self.context)
        ```
    """
    train_on_steps(
        network,
        updates,
        lambda rng, _: sample(rng),
        steps=steps,
        context=context,
        rate=lambda base, step: base * schedule(step / steps),
        stage=stage,
        validation=validation,
    )


def train_on_steps(
    network: nn.Module,
    updates: Sequence[Update],
    sample: Callable[[np.random.Generator, int], Batch],
    *,
    steps: int,
    context: Context,
    rate: Callable[[float, int], float],
    stage: str = "network",
    transform: Callable[[Batch], Batch] = lambda batch: batch,
    validation: Validation | None = None,
    relabeller: Relabeller | None = None,
) -> None:
    """As `train`, but `sample` is given the step, and `rate(initial_rate, step)` gives each group's rate.

    `transform` changes each batch on the device, outside mixed precision. `relabeller` starts each epoch.
    """
    optimisers = [update.optimiser for update in updates]
    path = context.checkpoints / f"{stage}.safetensors" if context.checkpoints else None
    initial_rates = [group["lr"] for optimiser in optimisers for group in optimiser.param_groups]
    state = checkpoint.resume(path, network, optimisers, context.processes)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    context.resumed_seconds += state.seconds
    device = torch.device(context.device)
    scaler = torch.amp.GradScaler(device.type, enabled=precision_of(context) == torch.float16)
    if state.scaler:
        scaler.load_state_dict(state.scaler)
    start = f"Resuming {stage} from step {state.step} of {steps}" if state.step else f"Training {stage}"
    notice(f"{start} on {context.used.get('device', device)}, in {context.used['precision']}.")
    if context.processes.size > 1:
        if len(updates) > 1:
            raise UserError(f"Training {stage} has several optimisers, so it cannot run under torchrun.")
        module = LossesModule(network, updates[0].losses)
        updates = [Update(optimisers[0], DistributedDataParallel(module, find_unused_parameters=True))]
    monitor = Monitor(network, state, steps, stage, context, validation)
    clock = Clock(stage, steps - state.step, state.seconds)

    def batches() -> Iterator[tuple[int, Batch]]:
        while state.step < steps:
            # Batches are drawn ahead, but never past the next relabelling.
            end = min(steps, relabeller.start_epoch(state, monitor, stage)) if relabeller else steps
            yield from _batches(sample, range(state.step, end), context, stage)

    def take_step(step: int, batch: Batch) -> None:
        seed_all(device, hashed_number(context.seed, stage, step))
        for group, initial_rate in zip(groups, initial_rates, strict=True):
            group["lr"] = rate(initial_rate, step)
        batch = transform(batch)
        all_losses = [_apply(update, batch, scaler, context) for update in updates]
        if any(all_losses):  # the scaler fails if no optimiser took a step
            scaler.update()
        state.step = step + 1
        clock.tick()
        monitor.end_step(all_losses, max(group["lr"] for group in groups))

    def save() -> None:
        if path:
            state.seconds, state.scaler = clock.seconds(), scaler.state_dict()
            checkpoint.save(path, network, optimisers, state)
            clock.checkpoint_took(clock.seconds() - state.seconds)

    network.train()
    with (
        progress(f"Training {stage}", steps - state.step) as advance,
        seeded(context, stage),
        fastest_convolutions() if device.type == "cuda" else nullcontext(),
        _delayed_ctrl_c() as ctrl_c,
    ):
        try:
            for step, batch in batches():
                take_step(step, batch)
                advance(1)
                if any(context.processes.from_all(ctrl_c.is_set())):  # all must stop after the same step
                    save()
                    outlook = _SAVED if path and path.exists() else _NOT_SAVED
                    notice(f"Stopped {stage} after step {state.step:,} of {steps:,}{outlook}")
                    raise KeyboardInterrupt
                if clock.checkpoint_due() or state.step == steps:
                    save()
        except CancelledError:  # how `sample` stops a training on another thread, which gets no Ctrl-C
            save()
            raise
    monitor.end_stage()
    if state.best:
        notice(f"Keeping the weights of step {state.best_step:,}, which validated best.")
        if relabeller:
            checkpoint.replace_buffers(network, state.best, "network.")
        checkpoint.load_module_state(network, state.best)
    network.zero_grad()
    network.eval()


@contextmanager
def _delayed_ctrl_c() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second one raises KeyboardInterrupt at once, as usual."""
    pressed = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed  # Ctrl-C is not ours to handle
        return

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed.is_set():  # it came after the last step, whose checkpoint is saved
        raise KeyboardInterrupt


def _apply(update: Update, batch: Batch, scaler: torch.amp.GradScaler, context: Context) -> Batch:
    with computing(context):
        losses = {name: widened(loss) for name, loss in update.losses(batch).items()}
    if not losses:
        return losses
    update.optimiser.zero_grad()
    # Only this optimiser's parameters get gradients, so a GAN does not compute those of its other network.
    # With several processes that is not possible: DistributedDataParallel waits for every gradient.
    trained = [p for group in update.optimiser.param_groups for p in group["params"] if p.requires_grad]
    total = scaler.scale(torch.stack(list(losses.values())).sum())
    total.backward(inputs=trained if context.processes.size == 1 else None)
    scaler.step(update.optimiser)
    return {name: loss.detach() for name, loss in losses.items()}


def _batches(
    sample: Callable[[np.random.Generator, int], Batch], steps: range, context: Context, stage: str
) -> Iterator[tuple[int, Batch]]:
    """Yield each step with its batch. All tensors but the scalars are on the device."""
    device = torch.device(context.device)
    on_cuda = device.type == "cuda"
    if on_cuda and device.index is None:  # another thread would not know which GPU is the current one
        device = torch.device("cuda", torch.cuda.current_device())

    def draw(step: int) -> Batch:
        with torch.cuda.device(device) if on_cuda else nullcontext():
            batch = sample(np.random.default_rng(hashed_number(context.seed, stage, step)), step)
            return {name: pinned(tensor) for name, tensor in batch.items()} if on_cuda else batch

    # On a CPU, drawing batches ahead would take cores away from training.
    drawn = map(draw, steps) if device.type == "cpu" else ahead(draw, steps)
    for step, batch in zip(steps, drawn, strict=True):
        yield step, {name: to_device(value, device) if value.ndim else value for name, value in batch.items()}
