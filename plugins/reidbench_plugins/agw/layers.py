"""The parts that AGW's network shares with DEEN's and PMT's."""

from copy import deepcopy
from pathlib import Path

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from reidbench import UserError
from reidbench.training.backbones import Normalise, create_backbone
from reidbench.training.losses import widened


class TwoStemResNet:
    """A ResNet in pieces: a stem for each modality, and the stages that both share."""

    def __init__(self, name: str, file: Path | None, pretrained: bool, stages: int, last_stride: int) -> None:
        resnet = create_backbone(name, None, pretrained, file)
        if not isinstance(resnet, ResNet):
            raise UserError(f"The backbone must be a ResNet, and {name} is not one. Try resnet50.tv_in1k.")
        stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.normalise = Normalise(resnet)
        self.stems = Stems([stem, deepcopy(stem)])
        self.stages = [resnet.get_submodule(f"layer{number + 1}") for number in range(stages)]
        self.widths = [int(str(info["num_chs"])) for info in resnet.feature_info[: stages + 1]]  # stem first
        for layer in self.stages[-1].modules():
            if isinstance(layer, nn.Conv2d | nn.AvgPool2d) and layer.stride in (2, (2, 2)):
                layer.stride = (last_stride, last_stride)
                if isinstance(layer, nn.AvgPool2d):
                    layer.kernel_size = last_stride


class Stems(nn.ModuleList):
    """Passes each modality through its own stem, and joins the results, visible first."""

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        return torch.cat([stem(x) for stem, x in zip(self, (visible, infrared), strict=True) if len(x)])


class Neck(nn.BatchNorm1d):
    """BNNeck (Luo et al. 2019): a BatchNorm without a shift, between the triplet and the identity loss."""

    def __init__(self, width: int, spread: float) -> None:
        super().__init__(width)
        self.bias.requires_grad_(False)
        if spread:
            nn.init.normal_(self.weight, 1, spread)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(widened(features))


class NeckedNetwork(nn.Module):
    """The end of a network: pooling with a place for a module on each side, a BNNeck and a classifier."""

    def add_head(self, width: int, identities: int, neck_spread: float) -> None:
        self.width = width
        self.before_pooling: nn.Module = nn.Identity()
        self.after_pooling: nn.Module = nn.Identity()
        self.neck = Neck(width, neck_spread)
        if identities:
            self.classifier = nn.Linear(width, identities, bias=False)
            nn.init.normal_(self.classifier.weight, std=0.001)
