"""PMT's network, one vision transformer on overlapping patches, and its changes to infrared images."""

from typing import Any

import torch
from timm.layers import PatchEmbed, resample_abs_pos_embed
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torchvision.transforms import v2

from reidbench import UserError
from reidbench.training.backbones import Normalise, create_backbone
from reidbench_plugins.agw.network import NeckedNetwork
from reidbench_plugins.pmt import Pmt

_CHANGE = v2.RandomChoice([v2.ColorJitter(brightness=0.3, contrast=0.3), v2.GaussianBlur(21, sigma=(0.1, 3))])


def degraded(images: Tensor) -> Tensor:
    """Blur half of the images, and change the brightness and contrast of the others."""
    return torch.stack([_CHANGE(image) for image in images])


def _transformer(settings: Pmt, pretrained: bool) -> Any:
    name, dropout = settings.backbone, settings.dropout
    rates = {"pos_drop_rate": dropout, "proj_drop_rate": dropout, "drop_path_rate": settings.drop_path}
    refusal = UserError(
        f"PMT is built on a plain vision transformer, and {name} is not one. "
        "Try vit_small_patch14_dinov2.lvd142m."
    )
    try:
        vit = create_backbone(name, None, pretrained, settings.backbone_file, arguments=rates)
    except TypeError as error:  # other families do not know these arguments
        raise refusal from error
    if not (isinstance(vit, VisionTransformer | Eva) and isinstance(vit.patch_embed, PatchEmbed)):
        raise refusal
    if settings.blocks:
        if settings.blocks > len(vit.blocks):
            raise UserError(f"{name} has only {len(vit.blocks)} blocks. Set blocks=none.")
        vit.blocks = vit.blocks[: settings.blocks]
    if settings.norm_epsilon:
        for layer in vit.modules():
            if isinstance(layer, nn.LayerNorm):
                layer.eps = settings.norm_epsilon
    return vit


def _resize_positions(vit: Any, grid: list[int]) -> None:
    """Make the transformer take this grid of patches. As in PMT's code, the interpolation is bilinear."""
    embed, positions = vit.patch_embed, vit.pos_embed
    before = list(embed.grid_size)
    vit.set_input_size(tuple(count * side for count, side in zip(grid, embed.patch_size, strict=True)))
    if positions is not None:
        tokens = positions.shape[1] - before[0] * before[1]  # the class token, and any registers
        resized = resample_abs_pos_embed(positions, grid, before, tokens, "bilinear", antialias=False)
        vit.pos_embed = nn.Parameter(resized.detach())


class PmtNetwork(NeckedNetwork):
    def __init__(self, settings: Pmt, identities: int, pretrained: bool) -> None:
        super().__init__()
        vit = _transformer(settings, pretrained)
        self.patch, self.stride = vit.patch_embed.patch_size, settings.stride
        sides = zip(settings.size, self.patch, strict=True)
        _resize_positions(vit, [(length - patch) // self.stride + 1 for length, patch in sides])
        self.normalise = Normalise(vit if settings.normalisation == "backbone" else None)
        self.backbone = vit
        self.add_head(vit.num_features, identities, settings.neck_spread)

    def pooled(self, visible: Tensor, infrared: Tensor) -> Tensor:
        """Return the features before the BNNeck."""
        images = torch.cat([self.normalise(visible), self.normalise(infrared)])
        for block in self.backbone.blocks:  # on a CPU, the fused kernel's backward pass is the slower one
            block.attn.fused_attn = not (self.training and images.is_cpu)
        # The overlapping patches are laid side by side, so that timm's model needs no change.
        patches = images.unfold(2, self.patch[0], self.stride).unfold(3, self.patch[1], self.stride)
        tokens = self.backbone.forward_features(patches.transpose(3, 4).flatten(4, 5).flatten(2, 3))
        return self.after_pooling(self.backbone.forward_head(self.before_pooling(tokens)))

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        return self.neck(self.pooled(visible, infrared))
