"""Turn weights into plain arrays and back, and save or resume a training exactly."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from reidbench._util.array_files import load_arrays, save_arrays
from reidbench._util.files import optional_write
from reidbench._util.processes import Processes
from reidbench._util.progress import notice
from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.methods.model import State

_FORMAT = 2  # format 1, of 0.2.0 and 0.3.0, has no number in its header and no labels or buffers
_BEST, _BUFFER = "best.", "buffer."


def module_state(module: nn.Module, prefix: str = "network.") -> State:
    """Return a network's weights as arrays, for a method's `state`.

    Args:
        module: The network.
        prefix: Put before each name, so that several networks can share one state.

    Returns:
        NumPy arrays by name.

    Example:
        >>> list(module_state(nn.Linear(2, 1)))
        ['network.weight', 'network.bias']
    """
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict(prefix=prefix).items()}


def _under(state: State, prefix: str) -> State:
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}


def load_module_state(module: nn.Module, state: State, prefix: str = "network.") -> None:
    """Load what `module_state` returned into a network, for a method's `load_state`.

    Args:
        module: A network of the same shape.
        state: Arrays by name. Those without the prefix are ignored.
        prefix: The prefix that `module_state` was given.

    Raises:
        UserError: If the arrays do not fit the network.
    """
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in _under(state, prefix).items()})
    except RuntimeError as error:
        cause = textwrap.shorten(str(error), 300)
        raise UserError(f"The weights do not fit the network that these parameters build. {cause}") from error


def buffer_arrays(module: nn.Module, prefix: str = _BUFFER) -> State:
    """Return all buffers as arrays, even those that `state_dict` leaves out."""
    return {prefix + name: buffer.detach().cpu().numpy() for name, buffer in module.named_buffers()}


def replace_buffers(module: nn.Module, arrays: State, prefix: str = _BUFFER) -> None:
    """Load each buffer that `arrays` holds. Unlike in `load_module_state`, its size may change."""
    for name, buffer in list(module.named_buffers()):
        if prefix + name in arrays:
            owner, _, attribute = name.rpartition(".")
            stored = torch.tensor(arrays[prefix + name], device=buffer.device)
            setattr(module.get_submodule(owner), attribute, stored)


@dataclass
class TrainingState:
    """What a checkpoint holds besides the weights and the optimisers' moments."""

    step: int = 0
    seconds: float = 0.0
    curves: dict[str, list[float]] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, list[float]] = field(default_factory=dict)  # curves of the validation scores
    clusters: dict[str, list[float]] = field(default_factory=dict)  # curves that describe each relabelling
    best_step: int = 0
    best: State = field(default_factory=dict)  # that step's weights, if the best are kept
    labels: np.ndarray | None = None  # this epoch's, if the training relabels its images


def save(
    path: Path, network: nn.Module, optimisers: Sequence[torch.optim.Optimizer], state: TrainingState
) -> None:
    header = {"format": _FORMAT, **vars(state)}
    arrays = module_state(network) | {_BEST + name: array for name, array in header.pop("best").items()}
    if (labels := header.pop("labels")) is not None:
        arrays |= {"labels": labels} | buffer_arrays(network)
    for number, optimiser in enumerate(optimisers):
        for parameter, moments in optimiser.state_dict()["state"].items():
            for name, value in moments.items():
                if value is not None:
                    arrays[f"optimiser{number}.{parameter}.{name}"] = torch.as_tensor(value).cpu().numpy()
    with optional_write("Training goes on without this checkpoint."):
        save_arrays(path, arrays, header)


def _load(path: Path | None, network: nn.Module) -> tuple[State, dict[str, Any]] | None:
    """Return the checkpoint's arrays and header. If it cannot be resumed, say why and return None."""
    if not (path and path.exists()):
        return None
    try:
        arrays, header = load_arrays(path)
        if header.pop("format", 1) > _FORMAT:
            raise UserError(f"The checkpoint {path} is from a newer release of reidbench.")
        stored = {name: array.shape for name, array in _under(arrays, "network.").items()}
        shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        resizable = dict(network.named_buffers()).keys() & _under(arrays, _BUFFER)
        if any(stored.get(name) != shapes.get(name) for name in (stored.keys() | shapes.keys()) - resizable):
            raise UserError(f"The checkpoint {path} is of a network with other layers.")
    except UserError as error:
        notice(f"{error} This stage of training starts again.")
        return None
    return arrays, header


def resume(
    path: Path | None, network: nn.Module, optimisers: Sequence[torch.optim.Optimizer], processes: Processes
) -> TrainingState:
    """Load a checkpoint into the network and optimisers. Without a usable one, start at step 0."""
    stored = processes.from_first(_load(path, network))  # so the machines need not share a disk
    if stored is None:
        return TrainingState()
    arrays, header = stored
    replace_buffers(network, arrays)
    load_module_state(network, arrays)
    for number, optimiser in enumerate(optimisers):
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, array in _under(arrays, f"optimiser{number}.").items():
            index, name = key.split(".")
            parameter, tensor = parameters[int(index)], torch.tensor(array)
            # Fused optimisers walk raw memory, so a moment must be laid out like its parameter.
            same_shape = tensor.shape == parameter.shape
            moments[int(index)][name] = torch.empty_like(parameter).copy_(tensor) if same_shape else tensor
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return TrainingState(**header, best=_under(arrays, _BEST), labels=arrays.get("labels"))
