"""Optimisers by name."""

import torch
from torch import nn


def optimiser_for(
    network: nn.Module, name: str, rate: float, backbone_rate: float, decay: float
) -> torch.optim.Optimizer:
    """Modules whose names start with `backbone` learn at `backbone_rate` times the rate."""
    backbone = [p for key, p in network.named_parameters() if key.startswith("backbone") and p.requires_grad]
    rest = [p for key, p in network.named_parameters() if not key.startswith("backbone") and p.requires_grad]
    groups = [
        {"params": own, "lr": rate * share} for own, share in ((backbone, backbone_rate), (rest, 1)) if own
    ]
    if name == "adamw":
        return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    # Not fused: that leaves the momentum uninitialised when float16's first step overflows and is skipped.
    return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay, nesterov=name == "nesterov")
