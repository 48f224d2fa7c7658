"""Two unshared backbones under one embedding: TONE and HCML (Ye et al., AAAI 2018), and BDTR (IJCAI 2018)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Interval

from reidbench import Image, NetworkMethod, Sample, State
from reidbench.methods import ExportNetwork, Share

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Batch
    from reidbench_plugins.tone.network import DualPath

_PUBLISHED = {
    "size": (227, 227),
    "shift": 14,
    "flip": False,
    "jitter": 0,
    "invert": 0,
    "skip_dark": False,
    "dropout": 0.5,
    "stages": None,
    "identities_per_batch": 64,
    "images_per_identity": 1,
    "epochs": None,
    "schedule": "constant",
    "optimiser": "sgd",
    "learning_rate": 0.001,
    "backbone_rate": 1,
    "weight_decay": 0,
}


class _DualPathMethod(NetworkMethod):
    channels_last = True

    backbone: str = "resnet18.tv_in1k"
    backbone_file: Path | None = None
    # How many of a ResNet's four stages to keep. None keeps any backbone whole.
    stages: Annotated[int, Interval(ge=2, le=4)] | None = 3
    embedding: Annotated[int, Interval(ge=2, le=8192)] = 256
    dropout: Share = 0
    batch_norm: bool = True
    epochs: Annotated[float, Ge(0)] | None = 20
    steps: Annotated[int, Ge(0)] | None = 500
    identities_per_batch: Annotated[int, Interval(ge=2, le=1024)] = 32
    images_per_identity: Annotated[int, Interval(ge=1, le=64)] = 1
    learning_rate: Annotated[float, Gt(0)] = 4e-3
    backbone_rate: Annotated[float, Ge(0)] = 0.2
    jitter: Share = 0.3
    invert: Share = 0.25

    def network(self, identities: int, pretrained: bool) -> DualPath:
        from reidbench_plugins.tone.network import DualPath

        return DualPath(self, identities, pretrained)


class Tone(_DualPathMethod):
    """A two-stream network with an identity loss and a contrastive loss."""

    reusable = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**_PUBLISHED, "embedding": 2048, "batch_norm": False, "steps": 1500},
    }

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        import torch

        from reidbench.training import to_device
        from reidbench.training.losses import contrastive_loss

        visible, infrared, identity_loss = network.embeddings_and_identity_loss(batch)
        partners = torch.arange(count := len(infrared))
        partners[1::2] = torch.randint(count, (count // 2,))  # even rows keep their own partner
        partners = to_device(partners, infrared.device)
        contrast = contrastive_loss(visible, infrared[partners], batch["labels"] == batch["labels"][partners])
        return {"identity": identity_loss, "contrastive": 0.2 * contrast}


class Bdtr(_DualPathMethod):
    """A two-stream network with an identity loss and a bi-directional top-ranking loss."""

    reusable = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**_PUBLISHED, "embedding": 1024, "steps": 5000},
    }

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        from reidbench.training.losses import top_ranking_losses

        visible, infrared, identity_loss = network.embeddings_and_identity_loss(batch)
        cross, intra = top_ranking_losses(visible, infrared, batch["labels"])
        return {"identity": identity_loss, "cross-modality": cross, "intra-modality": 0.1 * intra}


class ToneHcml(Tone):
    """TONE, then hierarchical cross-modality metric learning on its features."""

    reusable = True
    metric = "euclidean"
    after_training = ()  # the metric is learnt on features that test_flip changes
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**Tone.presets["paper"], "components": 600, "rounds": 300},
    }

    components: Annotated[int, Ge(1)] = 128
    rounds: Annotated[int, Ge(0)] = 5  # more rounds overfit when identities are few

    @cached_property
    def parts(self) -> dict[str, Tone]:
        return {"tone": Tone(**{name: getattr(self, name) for name in Tone.parameter_names()})}

    def _unit_features(self, images: Sequence[Image]) -> np.ndarray:
        features = self.parts["tone"].embed(images)
        return features / np.linalg.norm(features, axis=1, keepdims=True)

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench_plugins.tone.hcml import learn_projections

        self._projections, self.context.curves["HCML"] = learn_projections(train, self._unit_features, self)

    def state(self) -> State:
        return self._projections

    def load_state(self, state: State) -> None:
        self._projections = state

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        centred = self._unit_features(images) - self._projections["mean"]
        return np.stack([centred[i] @ self._projections[image.modality] for i, image in enumerate(images)])

    def export_network(self) -> ExportNetwork:
        import torch

        tone = self.parts["tone"].export_network()
        learnt = {name: torch.tensor(array, dtype=torch.float32) for name, array in self._projections.items()}

        def projected(visible: Tensor, infrared: Tensor) -> Tensor:
            centred = torch.nn.functional.normalize(tone.network(visible, infrared)) - learnt["mean"]
            return centred @ learnt["infrared" if len(infrared) else "visible"]

        return tone._replace(network=projected)

    def cost(self) -> dict[str, int] | None:
        return self.parts["tone"].cost()
