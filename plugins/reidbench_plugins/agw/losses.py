"""The identity loss and the weighted regularised triplet loss."""

import torch
from torch import Tensor
from torch.nn import functional

from reidbench_plugins.agw.network import AgwNetwork


def weighted_triplet(features: Tensor, labels: Tensor, squared: bool) -> Tensor:
    """Far positives and near negatives weigh most. CAJ squares the gap, keeping its sign."""
    with torch.autocast(features.device.type, enabled=False):
        lengths = features.square().sum(dim=1)
        distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels
    positive = distances.masked_fill(~same, -torch.inf).softmax(dim=1)
    negative = (-distances).masked_fill(same, -torch.inf).softmax(dim=1)
    gap = ((positive - negative) * distances).sum(dim=1)
    return functional.softplus(gap.sign() * gap.square().clamp(max=88) if squared else gap).mean()


def joint_losses(
    network: AgwNetwork, visible: Tensor, infrared: Tensor, labels: Tensor, squared: bool
) -> dict[str, Tensor]:
    pooled = network.pooled(visible, infrared)
    return {
        "identity": functional.cross_entropy(network.classifier(network.neck(pooled)), labels),
        "triplet": weighted_triplet(pooled, labels, squared),
    }
