"""AGW's network, and the channel augmentation that CAJ adds to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from reidbench.training import grey, to_device
from reidbench.training.losses import widened
from reidbench_plugins.agw.checkpoints import NON_LOCAL_BLOCKS
from reidbench_plugins.agw.layers import NeckedNetwork, TwoStemResNet

if TYPE_CHECKING:
    from reidbench_plugins.agw import Agw
    from reidbench_plugins.pgm import Pgm


class NonLocal(nn.Module):
    """x + BN(W((θᵀφ / N)·g)), with an inner width of 1, as in the authors' code."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta_phi_g = nn.Linear(channels, 3)
        self.w, self.norm = nn.Linear(1, channels), nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        theta, phi, g = widened(self.theta_phi_g(x.permute(0, 2, 3, 1))).chunk(3, dim=3)
        # The signal is tiny beside the bias of W, so 16 bits would leave the BatchNorm only rounding errors.
        with torch.autocast(x.device.type, enabled=False):
            # With no softmax, θ(φ·g) equals (θφ)·g, and needs no N × N matrix.
            mixed = theta * (phi * g).mean((1, 2), keepdim=True)
            return x + self.norm(self.w(mixed).permute(0, 3, 1, 2)).to(x.dtype)


def gem_pool(x: Tensor) -> Tensor:
    """Pool each feature map by its generalised mean (GeM), with a power of 3."""
    return (widened(x).relu().pow(3).mean((2, 3)) + 1e-12).pow(1 / 3)


class AgwNetwork(NeckedNetwork):
    def __init__(self, settings: Agw | Pgm, identities: int, pretrained: bool) -> None:
        super().__init__()
        resnet = TwoStemResNet(
            settings.backbone, settings.backbone_file, pretrained, settings.stages, settings.last_stride
        )
        self.normalise, self.backbone_stems = resnet.normalise, resnet.stems
        self.backbone = nn.Sequential()
        for stage, width, non_local in zip(resnet.stages, resnet.widths[1:], NON_LOCAL_BLOCKS, strict=False):
            blocks = list(stage.children())
            for place, block in enumerate(blocks):
                self.backbone.append(block)
                if place >= len(blocks) - non_local:
                    self.backbone.append(NonLocal(width))
        self.add_head(resnet.widths[-1], identities, settings.neck_spread)

    def pooled(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Return the features before the BNNeck, from images that are already normalised."""
        maps = self.backbone(self.backbone_stems(visible, infrared))
        return self.after_pooling(gem_pool(self.before_pooling(maps)))

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        return self.neck(self.pooled(self.normalise(visible), self.normalise(infrared)))


def _one_channel(images: Tensor) -> Tensor:
    chosen = to_device(torch.randint(3, (len(images), 1, 1, 1)), images.device)
    return images.take_along_dim(chosen, dim=1).expand_as(images)


def channel_views(visible: Tensor, second_view: Tensor, infrared: Tensor) -> tuple[Tensor, Tensor]:
    """Return the colour images followed by one channel of each second view, and the changed infrared ones.

    The images must be normalised already. After that, a thermal image's three channels differ too.
    """
    chance = to_device(torch.rand(len(infrared), 1, 1, 1), infrared.device)
    unpicked = torch.where(chance < 7 / 8, grey(infrared), infrared)
    infrared = torch.where(chance < 3 / 4, _one_channel(infrared), unpicked)
    visible = torch.cat([visible, _one_channel(second_view)])
    layout = torch.channels_last
    return visible.contiguous(memory_format=layout), infrared.contiguous(memory_format=layout)
