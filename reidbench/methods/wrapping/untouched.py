"""Borrow a network from a training loop, which must go on as if that had never happened."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import nn

from reidbench.errors import UserError


@contextmanager
def borrowed(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Use the network in eval mode without gradients, and restore it afterwards, even after an error."""
    # Not inference_mode: a tensor that the network made then, and kept, could never join a backward pass.
    with _same_random_state(device), torch.no_grad(), _same_buffers(network), _in_eval_mode(network):
        # The caller may be inside a training step's autocast, which an old torch has on two devices only.
        has_autocast = device.type in ("cpu", "cuda") or hasattr(torch, "accelerator")
        with torch.autocast(device.type, enabled=False) if has_autocast else nullcontext():
            yield


@contextmanager
def _same_random_state(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    accelerator = None if device.type == "cpu" else getattr(torch, device.type)
    cpu_state, device_state = torch.get_rng_state(), accelerator and accelerator.get_rng_state(device)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.set_rng_state(cpu_state)
        if accelerator:
            accelerator.set_rng_state(device_state, device)


@contextmanager
def _same_buffers(network: nn.Module) -> Iterator[None]:
    """Some networks count their calls or fill a memory bank, even in eval mode."""
    held = [
        (module, name, buffer, buffer.clone())
        for module in network.modules()
        for name, buffer in module.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        for module, name, buffer, values in held:
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)
            # Needless writing would spoil a graph that still waits for its backward pass.
            if not (buffer.is_sparse or torch.equal(buffer, values)):
                buffer.resize_as_(values).copy_(values)


@contextmanager
def _in_eval_mode(network: nn.Module) -> Iterator[None]:
    # Frozen TorchScript has no mode.
    modes = [(module, module.training) for module in network.modules() if hasattr(module, "training")]
    learning = [(parameter, parameter.requires_grad) for parameter in network.parameters()]
    try:
        try:
            network.eval()
        except NotImplementedError as error:
            raise UserError(
                "This model cannot be put in eval mode, as happens after torch.export. Give the module that "
                "it was made from."
            ) from error
        yield
    finally:
        # Parents come first. Each goes through its own `train`, which may also unmerge or freeze weights.
        for module, was_training in modes:
            if module.training != was_training:
                module.train(was_training)
                module.training = was_training
        for parameter, learns in learning:
            if parameter.requires_grad != learns:
                parameter.requires_grad_(learns)
