"""A backbone for each modality, then a shared embedding and classifier."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from reidbench import UserError
from reidbench.training import Batch
from reidbench.training.backbones import Normalise, create_backbone
from reidbench_plugins.tone import _DualPathMethod


class DualPath(nn.Module):
    def __init__(self, settings: _DualPathMethod, identities: int, pretrained: bool) -> None:
        super().__init__()
        name, dropout = settings.backbone, nn.Dropout(settings.dropout)
        backbone = create_backbone(name, settings.size, pretrained, settings.backbone_file)
        if settings.stages:
            if not hasattr(backbone, "layer4"):
                raise UserError(f"Only a ResNet can be cut short, and {name} is not one. Set stages=none.")
            for number in range(settings.stages + 1, 5):
                setattr(backbone, f"layer{number}", nn.Identity())
        with torch.no_grad():
            width = backbone.eval()(torch.zeros(1, 3, *settings.size)).shape[1]
        self.normalise = Normalise(backbone)
        self.backbones = nn.ModuleList([backbone, deepcopy(backbone)])
        norm = nn.BatchNorm1d if settings.batch_norm else nn.Identity
        self.norms = nn.ModuleList([norm(width), norm(width)])
        self.embedding = nn.Sequential(dropout, nn.Linear(width, settings.embedding))
        self.classifier = nn.Sequential(dropout, nn.Linear(settings.embedding, identities))

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        paths = zip((visible, infrared), self.backbones, self.norms, strict=True)
        features = [norm(backbone(self.normalise(x))) for x, backbone, norm in paths if len(x)]
        return self.embedding(torch.cat(features))

    def embeddings_and_identity_loss(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each modality's unit embeddings, and the identity loss over both."""
        embeddings = self(batch["visible"], batch["infrared"])
        visible, infrared = functional.normalize(embeddings.float()).chunk(2)
        scores = self.classifier(embeddings)
        return visible, infrared, functional.cross_entropy(scores, batch["labels"].repeat(2))
