"""Load a checkpoint's tensors into a network. Every tensor must fit, apart from those in skipped modules."""

from __future__ import annotations

from collections import Counter
from typing import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from . import COUNTERS, WRAPPERS, NetworkError

_MOST_NAMES_SHOWN = 4


def load_tensors(network: nn.Module, arrays: Mapping[str, np.ndarray], skip: Sequence[str]) -> None:
    skipped = tuple(name.rstrip(".") + "." for name in skip)

    def is_needed(name: str) -> bool:
        return not f"{name}.".startswith(skipped) and name.rpartition(".")[2] not in COUNTERS

    network = _unwrapped(network)
    state = {name: tensor for name, tensor in network.state_dict().items() if torch.is_tensor(tensor)}
    shapes = {name: tuple(tensor.shape) for name, tensor in state.items() if is_needed(name)}
    stored = [name for name in arrays if is_needed(name)]
    prefix = _prefix(stored, shapes)
    outside = [name for name in stored if not name.startswith(prefix)]
    inside = {name[len(prefix) :]: arrays[name] for name in stored if name.startswith(prefix)}
    misfits = {
        name: f"{name} is {array.shape} and not {shapes[name]}"
        for name, array in inside.items()
        if array.shape != shapes.get(name, array.shape)
    }
    fitting = {
        name: torch.from_numpy(array)
        for name, array in inside.items()
        if is_needed(name) and name not in misfits
    }
    missing, unexpected = network.load_state_dict(fitting, strict=False)
    problems = {
        "missing from the file": [name for name in missing if is_needed(name) and name not in misfits],
        "unknown to the network": [*outside, *(prefix + name for name in unexpected)],
        "of another shape": list(misfits.values()),
    }
    if any(problems.values()):
        lines = [f"  {len(names)} {what}: {_first(names)}\n" for what, names in problems.items() if names]
        raise NetworkError(
            f"The file's tensors do not fit the network.\n{''.join(lines)}"
            "Correct `arguments`, or name modules that testing does not use, as in --set skip=classifier."
        )
    for name, tensor in state.items():
        if f"{name}.".startswith(skipped) and tensor.is_floating_point():
            tensor.fill_(float("nan"))  # if testing does use it, that is an error and not a low score


def _unwrapped(network: nn.Module) -> nn.Module:
    """The module inside wrappers such as torch.compile's, whose prefixes the file's names have lost."""
    owners = {name.partition(".")[0] for name in network.state_dict()} - set(COUNTERS)
    if len(owners) == 1 and owners <= set(WRAPPERS):
        return _unwrapped(getattr(network, owners.pop()))
    return network


def _prefix(stored: Collection[str], wanted: Collection[str]) -> str:
    """What the file has before the network's names, such as Lightning's `model.`. It may be nothing."""
    matches: Counter[str] = Counter()
    for name in stored:
        starts = [0, *(place + 1 for place, letter in enumerate(name) if letter == ".")]
        matches.update(name[:start] for start in starts if name[start:] in wanted)
    most = max(matches.values(), default=0)
    best = sorted(prefix for prefix, count in matches.items() if count == most)
    if len(best) > 1 and "" not in best:
        keys = [prefix.rstrip(".") for prefix in best]
        raise NetworkError(
            f"The file holds {len(keys)} sets of weights for this network: {', '.join(keys)}. "
            f"Choose one, as in --set weights_key={keys[0]}."
        )
    return best[0] if best else ""


def _first(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES_SHOWN])
    return f"{shown}, ..." if len(names) > _MOST_NAMES_SHOWN else shown
