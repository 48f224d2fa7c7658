"""What AGW's training shares with that of CAJ, DEEN, PMT and PGM, whose authors started from its code."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Interval

from reidbench import Image, NetworkMethod
from reidbench.methods import Share

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Batch

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CAJ_FILL = (0.4914, 0.4822, 0.4465)  # of the boxes that CAJ and PGM erase, after normalising

PAPER: dict[str, Any] = {
    "resize_filter": "lanczos",
    "identities_per_batch": 8,
    "images_per_identity": 4,
    "jitter": 0,
    "invert": 0,
    "skip_dark": False,
    "steps": None,
    "whole_epochs": True,
}
"""The settings of all four papers."""

RESNET_PAPER: dict[str, Any] = PAPER | {
    "backbone": "resnet50.tv_in1k",
    "stages": 4,
    "last_stride": 1,
    "neck_spread": 0.01,
    "shift": 10,
    "shift_fill": "black",
    "replacement": True,
    "optimiser": "nesterov",
    "learning_rate": 0.1,
    "backbone_rate": 0.1,
    "weight_decay": 5e-4,
    "schedule": "steps",
}
"""The settings of AGW, CAJ and DEEN."""

AUTHORS_CHECKPOINT: dict[str, Any] = {"preset": "paper", "test_tint": True}
"""The settings for weights that the authors' code trained."""


def epochs_with_drops(epochs: int, *drops: int) -> dict[str, Any]:
    """Return the settings for ten epochs of warm-up, and tenfold drops of the rate at these epochs."""
    return {"epochs": epochs, "warm_up": 10 / epochs, "drops": tuple(drop / epochs for drop in drops)}


def erasing_to(normalised: tuple[float, float, float]) -> dict[str, Any]:
    """Return the settings that erase half of the images. The authors fill boxes after normalising."""
    channels = zip(normalised, IMAGENET_MEAN, IMAGENET_DEVIATION, strict=True)
    colour = tuple(round(mean + value * deviation, 8) for value, mean, deviation in channels)
    return {"erasing": 0.5, "erased_colour": colour}


def triplet_loss(features: Tensor, labels: Tensor, margin: float | None) -> Tensor:
    """Return the batch-hard triplet loss or, with no margin, AGW's, which needs fewer steps to take hold."""
    from reidbench.training.losses import hard_triplet_loss, weighted_triplet_loss

    if margin is None:
        return weighted_triplet_loss(features, labels)
    return hard_triplet_loss(features, labels, margin)


class Features(NamedTuple):
    """One batch's features, as a baseline computed them for its own losses.

    The rows are the colour images, then any second views of them (CAJ), then the infrared images, and then
    any generated features (DEEN).

    Attributes:
        pooled: (N, width) features before the BNNeck, which the triplet loss uses.
        necked: (N, width) features after the BNNeck, which the classifier and the test use.
        labels: (N,) identities.
        visible_rows: The rows of the colour images.
        infrared_rows: The rows of the infrared images. Row i of both modalities shows the same person.
    """

    pooled: Tensor
    necked: Tensor
    labels: Tensor
    visible_rows: slice
    infrared_rows: slice

    @classmethod
    def of(cls, pooled: Tensor, necked: Tensor, labels: Tensor, colour_views: int = 1) -> Features:
        """Make it from a batch's `labels`, which have one row for each colour image."""
        count, start = len(labels), colour_views * len(labels)
        all_labels = labels.repeat(len(pooled) // count)
        return cls(pooled, necked, all_labels, slice(count), slice(start, start + count))

    def by_modality(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the colour rows and the infrared rows of `pooled`, `necked` or anything like them."""
        return rows[self.visible_rows], rows[self.infrared_rows]


class Recipe(NetworkMethod):
    """A pretrained backbone with a BNNeck, trained with random erasing.

    Its network has `width`, the length of a feature vector, and two empty places for a subclass's modules:
    `before_pooling` and `after_pooling`.
    """

    after_training: ClassVar[tuple[str, ...]] = ("test_flip", "test_tint")
    channels_last: ClassVar[bool] = True

    backbone: str = "resnet18.tv_in1k"
    backbone_file: Path | None = None
    neck_spread: Annotated[float, Ge(0)] = 0  # of the BNNeck's scales around 1, before training
    jitter: Share = 0.4
    invert: Share = 0.25
    erased_area: tuple[Share, Share] = (0.02, 0.4)
    erased_colour: tuple[Share, Share, Share] | None = None  # None is mid-grey, in boxes that are cut to fit
    test_tint: bool = False  # test on all channels of infrared files that have three, not on their luma

    def added_losses(self, network: Any, features: Features, batch: Batch) -> dict[str, Tensor]:
        """Return losses to add to the baseline's. A subclass defines this.

        Args:
            network: The module from `network`.
            features: The features that the baseline's losses used.
            batch: As for `losses`.
        """
        return {}

    def transform_batch(self, batch: Batch) -> Batch:
        return batch | {modality: self._erased(batch[modality]) for modality in ("visible", "infrared")}

    def _erased(self, images: Tensor) -> Tensor:
        from reidbench.training import erased

        if not self.erasing:
            return images
        if self.erased_colour is None:
            return erased(images, self.erasing, self.erased_area)
        coloured = images.expand(-1, 3, -1, -1)  # the box is coloured in infrared images too
        return erased(coloured, self.erasing, self.erased_area, self.erased_colour, redraw=True)

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        from reidbench.training import embed_images

        if not (self.test_tint and any(map(_has_tint, images))):
            return super().embed(images)
        # Tinted images are prepared as colour ones are, and then given to the infrared input.
        network = self._with_mirror_images if self.test_flip else self._network
        as_colour = [Image(image.as_stored(), "visible") for image in images if _has_tint(image)]
        preparation = (self.size, self.context, self.resize_filter, self.channels_last)
        tinted = iter(embed_images(lambda pixels, _: network(pixels[:0], pixels), as_colour, *preparation))
        others = [image for image in images if not _has_tint(image)]
        plain = iter(super().embed(others) if others else ())
        return np.stack([next(tinted if _has_tint(image) else plain) for image in images])


class ResNetRecipe(Recipe):
    """A recipe whose backbone is a ResNet, of which the last stages may be left out."""

    stages: Annotated[int, Interval(ge=3, le=4)] = 3
    last_stride: Annotated[int, Interval(ge=1, le=2)] = 2
    epochs: Annotated[float, Ge(0)] | None = 20
    learning_rate: Annotated[float, Gt(0)] = 1e-3


def _has_tint(image: Image) -> bool:
    return image.modality == "infrared" and image.as_stored().ndim == 3
