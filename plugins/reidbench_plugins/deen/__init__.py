"""DEEN (Zhang and Wang, CVPR 2023), the diverse embedding expansion network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt

from reidbench import State, UserError
from reidbench.methods import InputLength, Share
from reidbench_plugins.agw import recipe
from reidbench_plugins.agw.checkpoints import deen_stages, deen_state

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Batch
    from reidbench_plugins.deen.network import DeenNetwork

_PAPER = {
    **recipe.RESNET_PAPER,
    **recipe.epochs_with_drops(151, 20, 80),
    **recipe.erasing_to(recipe.IMAGENET_MEAN),
    "size": (384, 144),
    "identities_per_batch": 6,
    "residual_branches": False,
    "pooling": "mean",
    "greying": 0.5,
    "dropout": 0.01,
    "margin": 0.3,
    "pair_mining": 0.8,
    "orthogonality": 0.01,
    "pooled_share": 0.5,
}


class Deen(recipe.ResNetRecipe):
    """A two-stem ResNet with attention across its stages, and two branches that generate more embeddings."""

    reusable = True
    metric: ClassVar[Literal["dot"]] = "dot"  # the mean with the mirror image is not normalised again
    after_training: ClassVar[tuple[str, ...]] = (*recipe.Recipe.after_training, "pooled_share")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": _PAPER | {"erased_area": (0.2, 0.8)},
        "paper-regdb": _PAPER | {"stages": 3, "last_stride": 2},
        "paper-llcm": _PAPER,
    }

    size: tuple[InputLength, InputLength] = (112, 56)
    steps: Annotated[int, Ge(0)] | None = 440
    learning_rate: Annotated[float, Gt(0)] = 1.5e-3
    residual_branches: bool = True  # each adds to its input, so a short training keeps ImageNet's features
    pooling: Literal["gem", "mean"] = "gem"
    greying: Share = 0  # the share of colour images to turn grey
    dropout: Share = 0
    margin: Annotated[float, Ge(0)] | None = None  # of the batch-hard triplet loss; None takes AGW's loss
    pair_mining: Annotated[float, Ge(0)] = 0.05  # the weight of the centre-guided pair mining loss
    orthogonality: Annotated[float, Ge(0)] = 0.001  # the weight of the loss that keeps the branches apart
    test_flip: bool = True
    pooled_share: Share = 0.1  # of the similarity at test; the features after the BNNeck give the rest

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size[0] % (multiple := 2 ** (self.stages + 1)):
            raise UserError(f"DEEN halves its feature maps, so its input's height must divide by {multiple}.")

    def network(self, identities: int, pretrained: bool) -> DeenNetwork:
        from reidbench_plugins.deen.network import DeenNetwork

        return DeenNetwork(self, identities, pretrained)

    def transform_batch(self, batch: Batch) -> Batch:
        import torch

        from reidbench.training import grey, to_device

        visible = batch["visible"]
        if self.greying:
            chosen = torch.rand(len(visible), 1, 1, 1) < self.greying
            visible = torch.where(to_device(chosen, visible.device), grey(visible), visible)
        return super().transform_batch(batch | {"visible": visible})

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        from reidbench.training import across_processes
        from reidbench.training.losses import centre_pair_mining_loss

        visible, infrared = network.normalise(batch["visible"]), network.normalise(batch["infrared"])
        pooled = across_processes(network.pooled, visible, infrared)
        original, first, second = pooled.unflatten(0, (3, 2, -1, self.images_per_identity))
        mining = centre_pair_mining_loss(original, first) + centre_pair_mining_loss(original, second)
        features = recipe.Features.of(pooled, network.neck(pooled), batch["labels"])
        return {
            "identity": network.identity_loss(features),
            "triplet": recipe.triplet_loss(pooled, features.labels, self.margin),
            "pair mining": self.pair_mining * mining,
            "orthogonality": self.orthogonality * (first * second).sum() / len(pooled),
            **self.added_losses(network, features, batch),
        }

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        preset = "paper" if deen_stages(tensors) == 4 else "paper-regdb"
        return recipe.AUTHORS_CHECKPOINT | {"preset": preset} | settings, deen_state(tensors)
