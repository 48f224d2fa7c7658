"""A pretrained network as it comes, as a reference for what training adds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reidbench import EmbeddingMethod, Image
from reidbench.methods import ExportNetwork, InputLength

if TYPE_CHECKING:
    from torch import Tensor


class Backbone(EmbeddingMethod):
    """Any pretrained timm model with no fine-tuning; DINOv2-small by default."""

    reusable = True

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    backbone_file: Path | None = None
    size: tuple[InputLength, InputLength] = (224, 112)
    grey: bool = True  # hide colour, which infrared images lack

    @cached_property
    def _network(self) -> Callable[[Tensor, Tensor], Tensor]:
        from reidbench.training import grey, on_device
        from reidbench.training.backbones import Normalise, create_backbone

        model = create_backbone(self.backbone, self.size, True, self.backbone_file).eval()
        on_device(model, self.context, channels_last=True)
        normalise = on_device(Normalise(model), self.context)

        def network(visible: Tensor, infrared: Tensor) -> Tensor:
            if len(infrared):
                return model(normalise(infrared))
            return model(normalise(grey(visible) if self.grey else visible))

        return network

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        from reidbench.training import embed_images

        return embed_images(self._network, images, self.size, self.context, channels_last=True)

    def export_network(self) -> ExportNetwork:
        return ExportNetwork(self._network, self.size)
