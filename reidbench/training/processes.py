"""Train in several processes, as `torchrun` starts them.

Every process draws the same whole batch and computes the same losses. Only the network's pass is divided, so
a loss needs no knowledge of processes. The first process alone reads and writes checkpoints.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from reidbench.errors import UserError

Outputs = TypeVar("Outputs")
Losses = Callable[[dict[str, Tensor]], Any]


@dataclass
class _Step:
    """What has happened in one call of a method's losses."""

    passes: int = 0  # calls of the network that were divided among the processes
    within_pass: bool = False


_step: ContextVar[_Step | None] = ContextVar("step", default=None)


def across_processes(
    function: Callable[[Tensor, Tensor], Outputs], visible: Tensor, infrared: Tensor
) -> Outputs:
    """Call `function(visible, infrared)`, dividing the images among the processes that train together.

    With one process this is a plain call. `network(visible, infrared)` is divided without it, so losses need
    it only for other ways into the network.

    Args:
        function: Returns a tensor, or a tuple, list or dict of them. Each has a row for every image, visible
            first, or several such blocks one after another. A scalar is taken to be a mean over the images.
        visible: The whole batch's colour images.
        infrared: The whole batch's infrared images.

    Returns:
        What `function` would return for the whole batch, in every process, with gradients.

    Example:
        ```python
        pooled = across_processes(network.pooled, batch["visible"], batch["infrared"])
        return {"triplet": weighted_triplet_loss(pooled, batch["labels"].repeat(2))}
        ```
    """
    step = _step.get()
    if step is None or step.within_pass:
        return function(visible, infrared)
    rank, count = distributed.get_rank(), distributed.get_world_size()
    if len(visible) % count or len(infrared) % count:
        raise UserError(
            f"{len(visible)} colour and {len(infrared)} infrared images cannot be divided evenly among "
            f"{count} processes. Change identities_per_batch, or the number of processes."
        )
    # Taking every count-th image gives each process's BatchNorm as many different people as it can have.
    share = visible[rank::count], infrared[rank::count]
    step.passes, step.within_pass = step.passes + 1, True
    try:
        outputs = function(*share)
    finally:
        step.within_pass = False
    return tree_map_only(Tensor, lambda output: _whole(output, sum(map(len, share))), outputs)


def _whole(output: Tensor, images: int) -> Tensor:
    if output.ndim == 0:
        return _Gather.apply(output[None]).mean()
    if len(output) % images:
        raise UserError(
            f"The network gave {len(output)} rows for one process's {images} images. To train in several "
            "processes, each of its outputs needs a row for every image, visible first."
        )
    return _Gather.apply(output)


class _Gather(torch.autograd.Function):
    """Interleaves the rows of all processes."""

    @staticmethod
    def forward(_: Any, rows: Tensor) -> Tensor:
        rows = rows.contiguous()
        parts = [torch.empty_like(rows) for _ in range(distributed.get_world_size())]
        distributed.all_gather(parts, rows)
        return torch.stack(parts, dim=1).flatten(0, 1)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        # DistributedDataParallel averages the processes' gradients, but here they must be summed.
        count = distributed.get_world_size()
        return gradient[distributed.get_rank() :: count] * count


class _LossesModule(nn.Module):
    """Wraps the losses as one `forward`, which DistributedDataParallel needs. They may call any layer."""

    def __init__(self, network: nn.Module, losses: Losses) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return dict(self.losses(batch))


def in_parallel(network: nn.Module, losses: Losses) -> Losses:
    """Return losses whose backward pass averages the network's gradients over the processes."""
    return DistributedDataParallel(_LossesModule(network, losses), find_unused_parameters=True)


@contextmanager
def divided_passes(network: nn.Module, method: str) -> Iterator[None]:
    """Divide each call of the network in this block among the processes. It is an error if there is none."""
    forward, is_patched = network.forward, "forward" in vars(network)  # as torch.compile sets it

    def divided(*inputs: Any, **options: Any) -> Any:
        tensors = [value for value in (*inputs, *options.values()) if isinstance(value, Tensor)]
        if len(inputs) < 2 or [tensor.ndim for tensor in tensors] != [4, 4]:  # such as a call with labels
            return forward(*inputs, **options)
        return across_processes(lambda *images: forward(*images, *inputs[2:], **options), *inputs[:2])

    token = _step.set(step := _Step())
    network.forward = divided
    try:
        yield
    finally:
        if is_patched:
            network.forward = forward
        else:
            del network.forward
        _step.reset(token)
    if not step.passes:
        raise UserError(
            f"{method} cannot divide its work among processes: its losses() call neither "
            "network(visible, infrared) nor reidbench.training.across_processes. Train it without torchrun."
        )
