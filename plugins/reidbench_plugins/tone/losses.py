"""TONE's and BDTR's losses, on unit vectors. Row i of both modalities shows one identity."""

import torch
from torch import Tensor

_MARGIN, _INTRA_MARGIN = 0.5, 0.1


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1).clamp(min=1e-12).sqrt()  # the root's slope is infinite at zero


def half_mismatched(count: int) -> Tensor:
    """Partners for `count` rows: every other row keeps its own, and the rest take a random one."""
    partners = torch.arange(count)
    partners[1::2] = torch.randint(count, (count // 2,))
    return partners


def contrastive_loss(a: Tensor, b: Tensor, same: Tensor) -> Tensor:
    distance = _distance(a, b)
    return torch.where(same, distance, (_MARGIN - distance).relu()).square().mean() / 2


def top_ranking_losses(visible: Tensor, infrared: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-modality and the intra-modality term, each summed over both directions."""
    cross, intra = [], []
    for anchors, others in ((visible, infrared), (infrared, visible)):
        distances = _distance(anchors[:, None], others[None])
        to_rival, rival = distances.masked_fill(labels[:, None] == labels, torch.inf).min(dim=1)
        cross.append((_MARGIN + distances.diagonal() - to_rival).relu().mean())
        intra.append((_INTRA_MARGIN - _distance(others, others[rival])).relu().mean())
    return cross[0] + cross[1], intra[0] + intra[1]
