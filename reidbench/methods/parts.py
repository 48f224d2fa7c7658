"""Treat a model and the models that it builds on as one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from reidbench.data.dataset import Dataset
from reidbench.data.samples import samples
from reidbench.errors import UserError
from reidbench.methods.model import Context, Model, State, fits_itself


def walk(model: Model, prefix: str = "") -> Iterator[tuple[str, Model]]:
    """Yield a model's parts and then the model, each with the prefix of its arrays in a weights file."""
    for name, part in model.parts.items():
        yield from walk(part, f"{prefix}{name}/")
    yield prefix, model


def learners(model: Model) -> list[Model]:
    """Return the model and those of its parts that define `fit`, in the order that they are fitted."""
    return [member for _, member in walk(model) if fits_itself(member)]


def _states_needs(model: Model) -> bool:
    return any("needs" in vars(owner) for owner in (model, *type(model).__mro__) if owner is not Model)


def gets_identities(model: Model) -> bool:
    """Return whether `fit` is told who is who. It is, unless the model states `needs` without identities."""
    return not _states_needs(model) or any(need != "pairs" for need in model.needs)


def learns_from(model: Model) -> Literal["identities", "pairs", "neither"] | None:
    """Return the most that the model or its parts learn from. None if none learns, or one does not say."""
    members = learners(model)
    if any(member.needs and gets_identities(member) for member in members):
        return "identities"
    if not (members and all(map(_states_needs, members))):
        return None
    return "pairs" if any(member.needs for member in members) else "neither"


def fit_member(model: Model, dataset: Dataset, train: Sequence[int], val: Sequence[int]) -> None:
    """Call the model's `fit`, leaving its parts aside, with samples that tell no more than its `needs`."""
    identities = gets_identities(model)
    pairs = identities or "pairs" in model.needs
    context = model.context
    if not identities:
        context._for_user = replace(context, callbacks=tuple(context.callbacks), curves={})
    model.fit(*(samples(dataset, split, identities=identities, pairs=pairs) for split in (train, val)))
    if context._for_user:
        context.curves |= context._for_user.curves


def give_context(model: Model, context: Context) -> None:
    for _, member in walk(model):
        member.context = replace(context, curves={})  # `used` stays shared


def own_state(model: Model) -> State | None:
    """Return the model's `state` without its parts', after checking that it holds only numeric arrays."""
    state = model.state()
    for name, array in (state or {}).items():
        if not (isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biufc"):
            raise UserError(
                f"{type(model).__name__}.state() must give numeric NumPy arrays, and '{name}' is not one."
            )
    return state


def whole_state(model: Model) -> State | None:
    """Return the arrays of a model and all its parts, or None if one of them has no `state`."""
    whole: State = {}
    for prefix, member in walk(model):
        if fits_itself(member):
            if (state := own_state(member)) is None:
                return None
            whole |= {f"{prefix}:{name}": array for name, array in state.items()}
    return whole


def load_whole_state(model: Model, whole: State) -> None:
    for prefix, member in walk(model):
        if fits_itself(member):
            start = f"{prefix}:"
            member.load_state(
                {name.removeprefix(start): array for name, array in whole.items() if name.startswith(start)}
            )
