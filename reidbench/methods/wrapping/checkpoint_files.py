"""Find a network's tensors in another project's checkpoint, without running any code in the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from reidbench._util.array_files import read_safetensors
from reidbench.data.io.torch_files import load_torch_file
from reidbench.errors import UserError
from reidbench.methods.model import State
from reidbench.methods.wrapping.standalone import COUNTERS, WRAPPERS

_USUAL_KEYS = ("net", "state_dict", "model_state_dict", "model", "model_state", "network")
_CONVERT = (
    "If you trust the file, convert it in the environment that made it:\n"
    "  saved = torch.load(PATH, map_location='cpu')  # from torch 2.6, add weights_only=False\n"
    "  safetensors.torch.save_file(saved['net'], 'weights.safetensors')  # or saved.state_dict()"
)
_HOW_TO_CHOOSE = "Choose one with reidbench.read_checkpoint(PATH, key={key!r})."


def read_tensors(path: Path, key: str | None = None, how_to_choose: str = _HOW_TO_CHOOSE) -> State:
    """The network's tensors by name. `key` names one of several sets: an entry of the file, or a prefix."""
    if safetensors_metadata(path) is None:
        sets = {name: found for name, found in _state_dicts(load_torch_file(path, _CONVERT), "") if found}
    else:
        sets = {"": read_safetensors(path)}
    sets = {name: _without_wrappers(tensors) for name, tensors in sets.items()}
    if not any(sets.values()):
        raise UserError(f"{path} holds no state dict. Save one with torch.save(model.state_dict(), PATH).")
    if key is None:
        return _only_set(sets, path, how_to_choose)
    if key in sets:
        return sets[key]
    # A prefix may follow an entry's name, which can be left out if only one entry has that prefix.
    prefixed = {name: _under(tensors, key.removeprefix(f"{name}.")) for name, tensors in sets.items()}
    if prefixed := {f"{name}.{key}".strip("."): tensors for name, tensors in prefixed.items() if tensors}:
        return _only_set(prefixed, path, how_to_choose)
    known = [name for name in sets if name] or {name.partition(".")[0] for name in sets[""]}
    raise UserError(f"{path} holds no weights under '{key}'. It has: {', '.join(sorted(known))}.")


def safetensors_metadata(path: Path) -> dict[str, str] | None:
    """Return None if the file is of another format."""
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError):
        return None


def _state_dicts(saved: Any, place: str) -> Iterator[tuple[str, State]]:
    """The tensors of each dict, however deep, by its keys joined with dots."""
    import torch

    if not isinstance(saved, Mapping):
        return
    named = {key: value for key, value in saved.items() if isinstance(key, str)}  # not an optimiser's state
    arrays, numpy_floats = {}, (torch.half, torch.float, torch.double)
    for name, value in named.items():
        if torch.is_tensor(value) and value.layout == torch.strided and not value.is_quantized:
            numpy_lacks_type = value.is_floating_point() and value.dtype not in numpy_floats
            arrays[name] = (value.float() if numpy_lacks_type else value).detach().numpy()
    yield place, arrays
    for key, value in named.items():
        yield from _state_dicts(value, f"{place}.{key}" if place else key)


def _only_set(sets: Mapping[str, State], path: Path, how_to_choose: str) -> State:
    """The set under a usual key, unless another one could belong to the same network."""
    usual = [name for name in sets if set(name.split(".")) <= {"", *_USUAL_KEYS}]
    first = max([name for name in usual if name] or sets, key=lambda name: _size(sets[name]))
    others = [name for name in sets if name not in (first, "")]
    rivals = [name for name in others if first not in usual or _is_rival(sets[name], sets[first])]
    if rivals:
        listed = ", ".join([first or "its top level", *rivals])
        advice = how_to_choose.format(key=rivals[0])
        raise UserError(f"{path} holds {len(rivals) + 1} sets of weights: {listed}. {advice}")
    return sets[first]


def _is_rival(other: State, chosen: State) -> bool:
    """Whether it has other values for most of the same shapes. Averaged weights often have other names."""
    shared = Counter(a.shape for a in other.values()) & Counter(a.shape for a in chosen.values())
    is_copy = len(other) == len(chosen) and all(map(np.array_equal, other.values(), chosen.values()))
    return not is_copy and 2 * sum(map(prod, shared.elements())) > _size(chosen)


def _size(tensors: State) -> int:
    return sum(array.size for array in tensors.values())


def _under(tensors: State, key: str) -> State:
    prefix = f"{key}."
    return _without_wrappers(
        {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}
    )


def _without_wrappers(tensors: State) -> State:
    """Drop the counters, and the prefixes that wrappers put before every name."""
    tensors = {name: array for name, array in tensors.items() if name.rpartition(".")[2] not in COUNTERS}
    for wrapper in WRAPPERS:
        if tensors and all(name.startswith(f"{wrapper}.") for name in tensors):
            return _under(tensors, wrapper)
    return tensors
