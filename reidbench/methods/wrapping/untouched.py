"""Borrow a network from a training loop, which must go on as if that had never happened."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from reidbench.errors import UserError


@contextmanager
def borrowed(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Use the network in eval mode without gradients, and restore it afterwards, even after an error."""
    with ExitStack() as undo:  # the last step that is added runs first
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type != "cpu":
            accelerator = getattr(torch, device.type)
            undo.callback(accelerator.set_rng_state, accelerator.get_rng_state(device), device)
        # Not inference_mode: a tensor that the network made then, and kept, could never join a backward pass.
        undo.enter_context(torch.no_grad())
        for parameter in network.parameters():
            undo.callback(_restore_learning, parameter, parameter.requires_grad)
        for module in network.modules():
            for name, buffer in module.named_buffers(recurse=False):
                undo.callback(_restore_buffer, module, name, buffer, buffer.clone())
        for module in reversed(list(network.modules())):  # so that parents are restored first
            if hasattr(module, "training"):  # frozen TorchScript has no mode
                undo.callback(_restore_mode, module, module.training)
        try:
            network.eval()
        except NotImplementedError as error:
            raise UserError(
                "This model cannot be put in eval mode, as happens after torch.export. Give the module that "
                "it was made from."
            ) from error
        # The caller may be inside a training step's autocast, which an old torch has on two devices only.
        if device.type in ("cpu", "cuda") or hasattr(torch, "accelerator"):
            undo.enter_context(torch.autocast(device.type, enabled=False))
        yield


def _restore_mode(module: nn.Module, was_training: bool) -> None:
    if module.training != was_training:
        module.train(was_training)  # its own `train` may also unmerge or freeze weights
        module.training = was_training


def _restore_buffer(module: nn.Module, name: str, buffer: torch.Tensor, values: torch.Tensor) -> None:
    """Some networks count their calls or fill a memory bank, even in eval mode."""
    if getattr(module, name) is not buffer:
        setattr(module, name, buffer)
    # Needless writing would spoil a graph that still waits for its backward pass.
    if not (buffer.is_sparse or torch.equal(buffer, values)):
        buffer.resize_as_(values).copy_(values)


def _restore_learning(parameter: nn.Parameter, learns: bool) -> None:
    if parameter.requires_grad != learns:
        parameter.requires_grad_(learns)
