"""AGW (Ye et al., TPAMI 2021) and CAJ (ICCV 2021): the baselines that current papers compare against."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from annotated_types import Ge, Gt, Interval

from reidbench import State
from reidbench.methods import Share
from reidbench_plugins.agw import recipe
from reidbench_plugins.agw.checkpoints import agw_state

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Augmentation, Batch
    from reidbench_plugins.agw.network import AgwNetwork

_PAPER = recipe.RESNET_PAPER | recipe.epochs_with_drops(81, 20, 50)
_PAPER |= {"size": (288, 144), "triplet_epsilon": 1e-6}
_CAJ_PAPER = _PAPER | recipe.epochs_with_drops(100, 20, 50) | recipe.erasing_to(recipe.CAJ_FILL)


class Agw(recipe.ResNetRecipe):
    """A ResNet with a stem for each modality, non-local blocks, GeM pooling and a weighted triplet loss."""

    reusable = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": _PAPER,
        "paper-llcm": _PAPER | recipe.erasing_to((0, 0, 0)),
    }

    steps: Annotated[int, Ge(0)] | None = 500
    triplet_epsilon: Annotated[float, Ge(0)] = 0  # above 0, far negatives lose their weight

    def network(self, identities: int, pretrained: bool) -> AgwNetwork:
        from reidbench_plugins.agw.network import AgwNetwork

        return AgwNetwork(self, identities, pretrained)

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        visible, infrared = network.normalise(batch["visible"]), network.normalise(batch["infrared"])
        return self._losses_of(network, visible, infrared, batch, squared=False)

    def _losses_of(
        self, network: Any, visible: Tensor, infrared: Tensor, batch: Batch, squared: bool
    ) -> dict[str, Tensor]:
        from reidbench.training import across_processes
        from reidbench.training.losses import weighted_triplet_loss

        pooled = across_processes(network.pooled, visible, infrared)
        colour_views = len(visible) // len(infrared)
        features = recipe.Features.of(pooled, network.neck(pooled), batch["labels"], colour_views)
        return {
            "identity": network.identity_loss(features),
            "triplet": weighted_triplet_loss(pooled, features.labels, squared, self.triplet_epsilon),
            **self.added_losses(network, features, batch),
        }

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        return recipe.AUTHORS_CHECKPOINT | settings, agw_state(tensors)


class Caj(Agw):
    """AGW with channel augmentation: each colour image is also seen through one of its channels alone."""

    reusable = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": _CAJ_PAPER | {"separate_crops": True, "test_flip": True},
    }

    steps: Annotated[int, Ge(0)] | None = 520
    identities_per_batch: Annotated[int, Interval(ge=2, le=1024)] = 12
    learning_rate: Annotated[float, Gt(0)] = 1.5e-3
    erasing: Share = 0.1
    separate_crops: bool = False  # each view of a colour image is shifted and flipped separately

    def augmentation(self) -> Augmentation:
        usual = super().augmentation()
        return usual._replace(shift=0, flip=False) if self.separate_crops else usual

    def transform_batch(self, batch: Batch) -> Batch:
        """Add `second_view`, the colour images that `losses` reduces to one channel."""
        from reidbench.training import shifted

        views = {"visible": batch["visible"], "second_view": batch["visible"], "infrared": batch["infrared"]}
        if self.separate_crops:
            views = {name: shifted(x, self.shift, self.flip, self.shift_fill) for name, x in views.items()}
        return batch | {name: self._erased(images) for name, images in views.items()}

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        from reidbench_plugins.agw.network import channel_views

        views = (network.normalise(batch[name]) for name in ("visible", "second_view", "infrared"))
        return self._losses_of(network, *channel_views(*views), batch, squared=True)
