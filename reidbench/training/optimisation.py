"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from reidbench.errors import UserError

# Maps the share of training done, from 0 to 1, to a multiplier of the learning rate.
Schedule = Callable[[float], float]


class Progress(NamedTuple):
    """How far a training has come.

    Attributes:
        step: The step, counted from 0.
        steps: How many steps the training has.
        steps_per_epoch: How many steps an epoch has, which is a whole number with `whole_epochs`.
    """

    step: int
    steps: int
    steps_per_epoch: float

    @property
    def epoch(self) -> int:
        """The epoch, counted from 0."""
        return int(self.step / self.steps_per_epoch)


def optimiser_for(
    network: nn.Module, name: str, rate: float, backbone_rate: float, decay: float
) -> torch.optim.Optimizer:
    """Make an optimiser for a network's trainable parameters.

    Args:
        network: The network to train.
        name: `adamw`, `adam`, `sgd` or `nesterov`. The last two have a momentum of 0.9.
        rate: The learning rate.
        backbone_rate: Multiplies the rate of modules whose names start with `backbone`.
        decay: The weight decay.

    Returns:
        An optimiser for an `Update`.

    Raises:
        UserError: If `backbone_rate` is not 1, and no module's name starts with `backbone`.
    """
    return optimiser_of(backbone_groups(network, rate, backbone_rate), name, rate, decay)


def backbone_groups(network: nn.Module, rate: float, backbone_rate: float) -> list[dict[str, Any]]:
    """Return the trainable parameters as torch's groups: first the backbone's, then the rest."""
    named = dict(network.named_parameters())
    if backbone_rate != 1 and not any(key.startswith("backbone") for key in named):
        modules = ", ".join(name for name, _ in network.named_children()) or "none"
        raise UserError(
            f"backbone_rate is {backbone_rate:g}, but the network has no module whose name starts with "
            f"'backbone' (its modules: {modules}). Rename one, define parameter_groups(), or leave it at 1."
        )
    backbone = [p for key, p in named.items() if key.startswith("backbone") and p.requires_grad]
    rest = [p for key, p in named.items() if not key.startswith("backbone") and p.requires_grad]
    groups = [(backbone, rate * backbone_rate), (rest, rate)]
    return [{"params": parameters, "lr": group_rate} for parameters, group_rate in groups if parameters]


def optimiser_of(groups: list[dict[str, Any]], name: str, rate: float, decay: float) -> torch.optim.Optimizer:
    """Make an optimiser for parameter groups. A group's `lr` and `weight_decay` override these."""
    if name == "adamw":
        return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    if name == "adam":
        return torch.optim.Adam(groups, rate, weight_decay=decay, fused=True)
    # Not fused: that leaves the momentum uninitialised when float16's first step overflows and is skipped.
    return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay, nesterov=name == "nesterov")


def constant(done: float) -> float:
    """Keep the learning rate as it is, whatever share of training is `done`."""
    return 1.0


def flat_then_linear(done: float) -> float:
    """Keep the rate for the first half of training, then lower it linearly to zero, as pix2pix does."""
    return min(1.0, 2 * (1 - done))


def _warming(done: float, warm_up: float) -> float:
    return min(1.0, 0.1 + done / warm_up) if warm_up else 1.0


def warm_up_cosine(warm_up: float = 0.1) -> Schedule:
    """Make a schedule with a linear warm-up and a cosine decay to zero.

    Args:
        warm_up: The share of training that the warm-up takes. It starts from a tenth of the rate.

    Returns:
        A function from the share of training done to a multiplier of the learning rate.

    Example:
        >>> warm_up_cosine(0.1)(0.5)
        0.5
    """
    return lambda done: _warming(done, warm_up) * (1 + math.cos(math.pi * done)) / 2


def warm_up_steps(warm_up: float, drops: Sequence[float]) -> Schedule:
    """Make a schedule with a linear warm-up and tenfold drops.

    Args:
        warm_up: The share of training that the warm-up takes. It starts from a tenth of the rate.
        drops: The shares of training at which the rate drops.

    Returns:
        A function from the share of training done to a multiplier of the learning rate.

    Example:
        >>> warm_up_steps(0.1, drops=[0.25, 0.75])(0.5)
        0.1
    """
    return lambda done: _warming(done, warm_up) * 0.1 ** sum(done >= drop for drop in drops)
