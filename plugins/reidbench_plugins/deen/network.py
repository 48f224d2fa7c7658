"""DEEN's network."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from reidbench.training.losses import widened
from reidbench_plugins.agw.network import TwoStemNetwork, gem_pool
from reidbench_plugins.deen import Deen

_BRANCHES = 2


def _over_channels(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return (query.flatten(2) @ key.flatten(2).mT / key.shape[1]) @ value.flatten(2)


def _over_positions(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    # As in the authors' code, the upper and the lower half of each map count as two channels.
    query, key, value = (x.reshape(len(x), 2 * x.shape[1], -1) for x in (query, key, value))
    return (value @ key.mT / key.shape[2]) @ query  # in this order, no matrix of positions is needed


class Attention(nn.Module):
    """Adds to a stage's output (`high`) what it draws from the stage's input (`low`), with no softmax."""

    def __init__(self, high: int, low: int, inner: int, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.attend, self.query = attend, nn.Conv2d(high, inner, 1)
        self.key, self.value = nn.Conv2d(low, inner, 1), nn.Conv2d(low, inner, 1)
        self.out, self.norm = nn.Conv2d(inner, high, 1), nn.BatchNorm2d(high)
        nn.init.zeros_(self.norm.weight)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        query, key, value = widened(self.query(high)), widened(self.key(low)), widened(self.value(low))
        # The signal is small beside the bias of `out`, and the BatchNorm would magnify 16-bit rounding.
        with torch.autocast(high.device.type, enabled=False):
            drawn = self.attend(query, key, value).reshape(query.shape)
            drawn = drawn.contiguous(memory_format=torch.channels_last)
            return high + self.norm(self.out(drawn)).to(high.dtype)


class Aggregation(nn.Module):
    """Multistage feature aggregation: attention over channels, and then over positions."""

    def __init__(self, high: int, low: int) -> None:
        super().__init__()
        self.channel = Attention(high, low, low, _over_channels)
        self.spatial = Attention(high, low, low // 2, _over_positions)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        aligned = low if low.shape[2:] == high.shape[2:] else low[:, :, ::2, ::2]
        return self.spatial(self.channel(high, aligned), low)


class Branch(nn.Module):
    """Generates another feature map from one, by three dilated convolutions."""

    def __init__(self, width: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.dilated = nn.ModuleList(
            nn.Conv2d(width, width // 4, 3, padding=dilation, dilation=dilation, bias=False)
            for dilation in (1, 2, 3)
        )
        self.out = nn.Conv2d(width // 4, width, 1)
        for layer in (*self.dilated, self.out):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))
        if residual:
            nn.init.normal_(self.out.weight, std=0.01)

    def forward(self, x: Tensor) -> Tensor:
        generated = self.out(torch.stack([layer(x) for layer in self.dilated]).mean(dim=0).relu())
        return x + generated if self.residual else generated


class DeenNetwork(TwoStemNetwork):
    def __init__(self, settings: Deen, identities: int, pretrained: bool) -> None:
        super().__init__()
        stages, widths = self.add_stems(settings, pretrained)
        self.backbone_stages = nn.ModuleList(stages)
        # The branches come before the last stage, and each earlier stage has an aggregation.
        aggregations = [Aggregation(high, low) for low, high in pairwise(widths[:-1])]
        self.backbone_aggregations = nn.ModuleList(aggregations)
        branches = [Branch(widths[-2], settings.residual_branches) for _ in range(_BRANCHES)]
        self.backbone_branches = nn.ModuleList(branches)
        self.dropout = nn.Dropout(settings.dropout)
        self.add_head(widths[-1], identities, settings.neck_spread)
        self.pooled_share, self.pooling = settings.pooled_share, settings.pooling

    def pooled(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Return (3N, D) features from normalised images: the original ones, then each branch's."""
        x = self.backbone_stems(visible, infrared)
        for stage, aggregate in zip(self.backbone_stages, self.backbone_aggregations, strict=False):
            x = aggregate(stage(x), x)
        x = self.dropout(torch.cat([x, *(branch(x) for branch in self.backbone_branches)]))
        maps = self.before_pooling(self.backbone_stages[-1](x))
        return self.after_pooling(gem_pool(maps) if self.pooling == "gem" else widened(maps).mean((2, 3)))

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Return embeddings whose inner product adds up six cosines: each feature's, pooled and necked."""
        pooled = self.pooled(self.normalise(visible), self.normalise(infrared))
        shares = ((pooled, self.pooled_share), (self.neck(pooled), 1 - self.pooled_share))
        both = torch.cat([share**0.5 * functional.normalize(part) for part, share in shares], dim=1)
        return torch.cat(both.chunk(1 + _BRANCHES), dim=1)
