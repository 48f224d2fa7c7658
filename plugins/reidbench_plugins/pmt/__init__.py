"""PMT (Lu et al., AAAI 2023), the progressive modality-shared transformer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Interval, Lt

from reidbench import State
from reidbench.methods import Share
from reidbench_plugins.agw import recipe
from reidbench_plugins.agw.checkpoints import HEAD, renamed

if TYPE_CHECKING:
    from torch import Tensor, nn

    from reidbench.training import Batch, Progress
    from reidbench_plugins.pmt.network import PmtNetwork

_LOWEST_RATE = 0.01  # times learning_rate, in every group
_SLOWER = ("backbone.patch_embed.", "backbone.blocks.")  # the tokens, positions and last norm are not
_TRANSFORMER = ("patch_embed", "cls_token", "pos_embed", "blocks", "norm")


def _paper(epochs: int) -> dict[str, Any]:
    return {
        **recipe.PAPER,
        **recipe.erasing_to(recipe.IMAGENET_MEAN),
        "backbone": "vit_base_patch16_224.orig_in21k_ft_in1k",
        "blocks": None,
        "size": (256, 128),
        "stride": 12,
        "normalisation": "imagenet",
        "norm_epsilon": 1e-5,
        "dropout": 0.03,
        "drop_path": 0.1,
        "shift": 0,
        "degrade_infrared": True,
        "learning_rate": 3e-4,
        "backbone_rate": 0.5,
        "weight_decay": 1e-4,
        "epochs": epochs,
        "warm_up": 3 / epochs,
        "grey_stage": 6 / epochs,
        "margin": 0.1,
        "test_flip": False,
        "shared_loss": 0.5,
        "centre_loss": 0.5,
    }


class Pmt(recipe.Recipe):
    """A vision transformer that learns from grey and infrared images first, and then from colour."""

    reusable = True
    channels_last: ClassVar[bool] = False
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": _paper(epochs=24),
        "paper-regdb": _paper(epochs=36),
    }

    backbone: str = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    blocks: Annotated[int, Ge(1)] | None = 6  # how many of the backbone's to keep; None is all
    stride: Annotated[int, Interval(ge=2, le=64)] = 16  # between patches, which overlap if they are larger
    normalisation: Literal["backbone", "imagenet"] = "backbone"
    norm_epsilon: Annotated[float, Gt(0)] | None = None  # of the LayerNorms; None keeps the backbone's
    dropout: Annotated[float, Ge(0), Lt(1)] = 0
    drop_path: Annotated[float, Ge(0), Lt(1)] = 0
    steps: Annotated[int, Ge(0)] | None = 1200
    learning_rate: Annotated[float, Gt(0)] = 3e-3
    backbone_rate: Annotated[float, Ge(0)] = 0.2  # for the patch embedding and the blocks
    degrade_infrared: bool = False  # blur each infrared image, or change its brightness and contrast
    test_flip: bool = True
    grey_stage: Share = 0.05  # the first part of training, on grey images and with triplets in one modality
    margin: Annotated[float, Ge(0)] | None = None  # of the batch-hard triplet loss; None takes AGW's loss
    shared_loss: Annotated[float, Ge(0)] = 0.05  # the weight of the modality-shared enhancement loss
    centre_loss: Annotated[float, Ge(0)] = 0.5  # the weight of the discriminative centre loss

    def network(self, identities: int, pretrained: bool) -> PmtNetwork:
        from reidbench_plugins.pmt.network import PmtNetwork

        return PmtNetwork(self, identities, pretrained)

    def parameter_groups(self, network: nn.Module) -> list[dict[str, Any]]:
        trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        slower = [trained.pop(name) for name in list(trained) if name.startswith(_SLOWER)]
        slower_rate = self.learning_rate * self.backbone_rate
        return [{"params": slower, "lr": slower_rate}, {"params": list(trained.values())}]

    def rate_at(self, base: float, progress: Progress) -> float:
        """Follow the authors' cosine, which counts from 1 and has one lowest rate for all groups."""
        if self.schedule != "cosine":
            return super().rate_at(base, progress)
        end = (progress.epoch + 1) * progress.steps_per_epoch if self.whole_epochs else progress.step + 1
        done, lowest = min(1, end / progress.steps), min(base, _LOWEST_RATE * self.learning_rate)
        factor = done / self.warm_up if done < self.warm_up else (1 + math.cos(math.pi * done)) / 2
        return lowest + (base - lowest) * factor

    def transform_batch(self, batch: Batch) -> Batch:
        from reidbench.training import grey
        from reidbench_plugins.pmt.network import degraded

        visible = grey(batch["visible"]) if self._in_grey_stage(batch) else batch["visible"]
        infrared = degraded(batch["infrared"]) if self.degrade_infrared else batch["infrared"]
        return super().transform_batch(batch | {"visible": visible, "infrared": infrared})

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        from reidbench.training import across_processes
        from reidbench.training.losses import discriminative_centre_loss, modality_shared_loss

        labels = batch["labels"]
        pooled = across_processes(network.pooled, batch["visible"], batch["infrared"])
        features = recipe.Features.of(pooled, network.neck(pooled), labels)
        losses = {"identity": 2 * network.identity_loss(features)}  # the sum of the modalities' means
        if self._in_grey_stage(batch):
            visible, infrared = (recipe.triplet_loss(rows, labels, self.margin) for rows in pooled.chunk(2))
            # The later losses are 0 until then, so that every curve has every point.
            losses |= {"triplet": visible + infrared} | dict.fromkeys(("shared", "centre"), 0 * visible)
        else:
            people = pooled.unflatten(0, (2, -1, self.images_per_identity))
            losses["triplet"] = recipe.triplet_loss(pooled, features.labels, self.margin)
            losses["shared"] = self.shared_loss * modality_shared_loss(people)
            losses["centre"] = self.centre_loss * discriminative_centre_loss(people)
        return losses | self.added_losses(network, features, batch)

    def _in_grey_stage(self, batch: Batch) -> bool:
        return int(batch["step"]) / int(batch["steps"]) < self.grey_stage

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        modules = {f"backbone.{name}": f"base.{name}" for name in _TRANSFORMER}
        return recipe.AUTHORS_CHECKPOINT | settings, renamed(tensors, modules | HEAD, "PMT")
