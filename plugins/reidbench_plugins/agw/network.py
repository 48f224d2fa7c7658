"""AGW's network, the parts that it shares with DEEN's and PMT's, and CAJ's channel augmentation."""

from copy import deepcopy

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from reidbench import UserError
from reidbench.training import grey, to_device
from reidbench.training.backbones import Normalise, create_backbone
from reidbench.training.losses import widened
from reidbench_plugins.agw.checkpoints import NON_LOCAL_BLOCKS
from reidbench_plugins.agw.recipe import Features, ResNetRecipe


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

    def identity_loss(self, features: Features) -> Tensor:
        return nn.functional.cross_entropy(self.classifier(features.necked), features.labels)


class TwoStemNetwork(NeckedNetwork):
    """A network that is built on a ResNet, with a copy of its stem for each modality."""

    def add_stems(self, settings: ResNetRecipe, pretrained: bool) -> tuple[list[nn.Module], list[int]]:
        """Return the stages that both modalities share, and the widths of the stem and of each stage."""
        name, stride = settings.backbone, settings.last_stride
        resnet = create_backbone(name, None, pretrained, settings.backbone_file)
        if not isinstance(resnet, ResNet):
            raise UserError(f"The backbone must be a ResNet, and {name} is not one. Try resnet50.tv_in1k.")
        stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.normalise, self.backbone_stems = Normalise(resnet), Stems([stem, deepcopy(stem)])
        stages = [resnet.get_submodule(f"layer{number + 1}") for number in range(settings.stages)]
        for layer in stages[-1].modules():
            if isinstance(layer, nn.Conv2d | nn.AvgPool2d) and layer.stride in (2, (2, 2)):
                layer.stride = (stride, stride)
                if isinstance(layer, nn.AvgPool2d):
                    layer.kernel_size = stride
        return stages, [int(str(info["num_chs"])) for info in resnet.feature_info[: len(stages) + 1]]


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


class AgwNetwork(TwoStemNetwork):
    def __init__(self, settings: ResNetRecipe, identities: int, pretrained: bool) -> None:
        super().__init__()
        stages, widths = self.add_stems(settings, pretrained)
        self.backbone = nn.Sequential()
        for stage, width, non_local in zip(stages, widths[1:], NON_LOCAL_BLOCKS, strict=False):
            blocks = list(stage.children())
            for place, block in enumerate(blocks):
                self.backbone.append(block)
                if place >= len(blocks) - non_local:
                    self.backbone.append(NonLocal(width))
        self.add_head(widths[-1], identities, settings.neck_spread)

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
