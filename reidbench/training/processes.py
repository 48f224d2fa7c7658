"""Train in several processes, as `torchrun` starts them.

Every process draws the same whole batch and computes the same losses. Only the network's pass is divided, so
a loss needs no knowledge of processes. The first process alone reads and writes checkpoints.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.utils._pytree import tree_map_only

from reidbench.errors import UserError

Outputs = TypeVar("Outputs")

# How many calls of the network this step has divided. It is None outside a step, and within such a call.
_passes: ContextVar[int | None] = ContextVar("passes", default=None)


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
    if (passes := _passes.get()) is None:
        return function(visible, infrared)
    rank, count = distributed.get_rank(), distributed.get_world_size()
    if len(visible) % count or len(infrared) % count:
        raise UserError(
            f"{len(visible)} colour and {len(infrared)} infrared images cannot be divided evenly among "
            f"{count} processes. Change identities_per_batch, or the number of processes."
        )
    # Taking every count-th image gives each process's BatchNorm as many different people as it can have.
    share = visible[rank::count], infrared[rank::count]
    _passes.set(None)
    try:
        outputs = function(*share)
    finally:
        _passes.set(passes + 1)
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


class LossesModule(nn.Module):
    """Wraps the losses as one `forward`, which DistributedDataParallel needs. They may call any layer."""

    def __init__(self, network: nn.Module, losses: Callable[[dict[str, Tensor]], Any]) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return dict(self.losses(batch))


@contextmanager
def divided_passes(network: nn.Module, method: str) -> Iterator[None]:
    """Divide each call of the network in this block among the processes. It is an error if there is none."""
    forward, is_patched = network.forward, "forward" in vars(network)  # as torch.compile sets it

    def divided(*inputs: Any, **options: Any) -> Any:
        tensors = [value for value in (*inputs, *options.values()) if isinstance(value, Tensor)]
        if len(inputs) < 2 or [tensor.ndim for tensor in tensors] != [4, 4]:  # such as a call with labels
            return forward(*inputs, **options)
        return across_processes(lambda *images: forward(*images, *inputs[2:], **options), *inputs[:2])

    token = _passes.set(0)
    network.forward = divided
    try:
        yield
    finally:
        if is_patched:
            network.forward = forward
        else:
            del network.forward
        passes = _passes.get()
        _passes.reset(token)
    if not passes:
        raise UserError(
            f"{method} cannot divide its work among processes: its losses() call neither "
            "network(visible, infrared) nor reidbench.training.across_processes. Train it without torchrun."
        )
