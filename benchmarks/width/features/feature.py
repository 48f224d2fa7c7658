"""One feature, three ways. Each call works in the current folder, and names its output `out*`."""

import shutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

import reidbench

HERE, SEED = Path(), 7
_BRIEF = {"agw": {"steps": 2}, "dense": {"most_pairs": 16}}


class Feature(NamedTuple):
    unit: str
    sizes: tuple[int, ...]  # a small one first
    prepare: Callable[[int], object]
    command: Callable[[int], str] | None
    python: Callable[[int], object] | None
    plain: Callable[[int], object] | None = None
    plain_up_to: float = float("inf")
    precision: Literal["auto", "float32", ""] = ""  # of reidbench's networks, if it runs any
    keeps_cache: bool = False  # it is timed with the cache that an earlier run has left


def inputs() -> Any:
    return import_module("inputs")  # its imports would count against what is being timed


def nothing(_: int) -> None:
    pass


def flags(flag: str, values: dict[str, Any]) -> str:
    return " ".join(f"{flag} {name}={value}" for name, value in values.items())


def with_weights(method: str, images: int = 0) -> None:
    """The quality of an embedding does not change its cost, but ThermalGAN's blobs do: it trains in full."""
    if not (trained := Path("..", f"{method}.weights")).exists():
        few = {"identities": 4, "train_identities": 20, "val_identities": 0}
        brief = {"set": _BRIEF[method], "data_options": few} if method in _BRIEF else {}
        reidbench.train(method, out=trained, **brief)
    shutil.copy(trained, "weights")
    if images:
        inputs().people(HERE / "data", images)
