"""PGM (Wu and Ye, CVPR 2023): progressive graph matching, which learns without identities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Interval

import reidbench
from reidbench import Sample, State
from reidbench.methods import InputLength, Share
from reidbench_plugins.agw import recipe
from reidbench_plugins.agw.checkpoints import agw_state

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import Augmentation, Batch, IdentitySampler, Progress, TrainingImages
    from reidbench_plugins.pgm.network import PgmNetwork

_PAPER = {
    **recipe.RESNET_PAPER,
    **recipe.erasing_to(recipe.CAJ_FILL),
    "size": (288, 144),
    "resize_filter": "bicubic",
    "images_per_identity": 16,
    "replacement": False,
    "optimiser": "adam",
    "learning_rate": 3.5e-4,
    "backbone_rate": 1,
    "warm_up": 0,
    "epochs": 50,
    "matching_epochs": 50,
    "steps_per_epoch": 200,
    "drops": (20 / 50, 40 / 50),
    "k1": 30,
    "k2": 6,
    "eps": 0.6,
    "min_samples": 4,
    "centring": "none",
    "cluster_flip": True,
    "hard_memory": True,
    "cross_weight": 0.25,
    "colour_jitter": 0.5,
    "infrared_jitter": 0.5,
}
_REGDB = {"epochs": 30, "matching_epochs": 30, "steps_per_epoch": 100, "drops": (10 / 30, 20 / 30)}


class Pgm(recipe.ResNetRecipe):
    """AGW's network, trained without identities on each modality's clusters, and then on matches of those."""

    reusable = True
    needs = ()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": _PAPER,
        "paper-regdb": _PAPER | _REGDB | {"eps": 0.3, "hard_memory": False, "infrared_jitter": 0},
    }

    size: tuple[InputLength, InputLength] = (96, 48)
    epochs: Annotated[float, Ge(0)] | None = 3  # of the first stage, which learns within each modality
    matching_epochs: Annotated[int, Ge(0)] = 7  # of the second stage; 0 leaves it out
    steps: Annotated[int, Ge(0)] | None = None  # the most that each stage takes
    steps_per_epoch: Annotated[int, Ge(1)] = 36  # the images are clustered again before each epoch
    identities_per_batch: Annotated[int, Interval(ge=2, le=1024)] = 16  # colour clusters; infrared has double
    k1: Annotated[int, Interval(ge=1, le=200)] = 8  # this and the next three go to pseudo_labels
    k2: Annotated[int, Interval(ge=1, le=200)] = 2
    eps: Annotated[float, Interval(gt=0, lt=1)] = 0.6
    min_samples: Annotated[int, Ge(1)] = 3
    centring: Literal["none", "modality", "camera"] = "camera"  # subtract its mean feature before clustering
    cluster_flip: bool = False  # cluster the mean features of each image and its mirror image
    temperature: Annotated[float, Gt(0)] = 0.05
    momentum: Share = 0.2  # the share of a cluster's centre that an update keeps
    hard_memory: bool = False  # in the second stage, only a cluster's least similar image updates its centre
    cross_weight: Annotated[float, Ge(0)] = 1  # of the second stage's loss between the modalities
    colour_jitter: Annotated[float, Interval(ge=0, le=0.5)] = 0  # of the second view of each colour image
    infrared_jitter: Annotated[float, Interval(ge=0, le=0.5)] = 0  # in the first stage only
    invert: Share = 0.5
    test_flip: bool = True

    def network(self, identities: int, pretrained: bool) -> PgmNetwork:
        from reidbench_plugins.pgm.network import PgmNetwork

        return PgmNetwork(self, pretrained)

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        self._cameras = np.array([sample.camera or "" for sample in train])
        super().fit(train, val)

    def training_stages(self) -> dict[str, dict[str, Any]]:
        stages: dict[str, dict[str, Any]] = {"network": {"cross_weight": 0, "hard_memory": False}}
        if self.matching_epochs:
            stages["matching"] = {"epochs": self.matching_epochs, "infrared_jitter": 0}
        return stages

    def steps_in_epoch(self, batches: float) -> int:
        return self.steps_per_epoch

    def relabel(
        self, network: Any, visible: TrainingImages, infrared: TrainingImages, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        from reidbench_plugins.pgm.network import match_clusters

        labels = []
        for images, memory in ((visible, network.visible_memory), (infrared, network.infrared_memory)):
            features = self._centred(images.features(self.cluster_flip), images.cameras)
            labels.append(reidbench.pseudo_labels(features, self.k1, self.k2, self.eps, self.min_samples))
            memory.start(features, labels[-1])
        if self.cross_weight:
            match_clusters(network.visible_memory, network.infrared_memory)
        return labels[0], labels[1]

    def _centred(self, features: np.ndarray, cameras: np.ndarray) -> np.ndarray:
        if self.centring == "none":
            return features
        groups = cameras if self.centring == "camera" else np.zeros_like(cameras)
        for group in np.unique(groups):
            features[groups == group] -= features[groups == group].mean(axis=0)
        return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)

    def choose_images(
        self, sampler: IdentitySampler, rng: np.random.Generator, progress: Progress
    ) -> list[list[int]]:
        # Each colour image gives two views, so twice as many infrared images balance the batch.
        visible = sampler.draw_labels("visible", self.identities_per_batch, rng)
        infrared = sampler.draw_labels("infrared", 2 * self.identities_per_batch, rng)
        return [[i for images in side for i in self._images_of(images, rng)] for side in (visible, infrared)]

    def _images_of(self, cluster: np.ndarray, rng: np.random.Generator) -> list[int]:
        """Draw one image of a cluster, and the rest from other cameras than that one's, if there are any."""
        first = rng.choice(cluster)
        other_cameras = cluster[self._cameras[cluster] != self._cameras[first]]
        others = next(images for images in (other_cameras, cluster[cluster != first], cluster) if len(images))
        repeat = self.replacement or len(others) < self.images_per_identity
        return [first, *rng.choice(others, self.images_per_identity - 1, replace=repeat)]

    def augmentation(self) -> Augmentation:
        return super().augmentation()._replace(shift=0, flip=False)  # each view gets those separately

    def transform_batch(self, batch: Batch) -> Batch:
        """Add `second_view`, the colour images that `losses` reduces to one channel."""
        from reidbench.training import shifted
        from reidbench_plugins.pgm.network import jittered

        views = {
            "visible": (batch["visible"], 0),
            "second_view": (batch["visible"], self.colour_jitter),
            "infrared": (batch["infrared"], self.infrared_jitter),
        }
        return batch | {
            name: self._erased(jittered(shifted(images, self.shift, self.flip, self.shift_fill), jitter))
            for name, (images, jitter) in views.items()
        }

    def losses(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        import torch
        from torch.nn.functional import normalize

        from reidbench.training import across_processes
        from reidbench_plugins.agw.network import channel_views

        views = (network.normalise(batch[name]) for name in ("visible", "second_view", "infrared"))
        pooled = across_processes(network.pooled, *channel_views(*views))
        labels = {"visible": batch["visible_labels"].repeat(2), "infrared": batch["infrared_labels"]}
        counts = [len(rows) for rows in labels.values()]
        necked = network.neck(pooled)
        features = dict(zip(labels, normalize(necked).split(counts), strict=True))
        memories = {"visible": network.visible_memory, "infrared": network.infrared_memory}
        before = {side: memory.centres.clone() for side, memory in memories.items()}

        def contrast(source: str, target: str, targets: Tensor) -> Tensor:
            return memories[target].loss(features[source], targets, before[target], self)

        # Each loss also updates a memory, so they come in the order of the authors' backward pass.
        losses = {}
        if self.cross_weight and all(counts):  # the direction alternates between epochs
            source, target = ("infrared", "visible") if batch["epoch"] % 2 else ("visible", "infrared")
            matched = memories[source].matches[labels[source]]
            losses["cross-modality"] = self.cross_weight * contrast(source, target, matched)
        losses |= {side: contrast(side, side, labels[side]) for side in labels if len(labels[side])}
        rows = slice(counts[0] // 2), slice(counts[0], None)
        all_features = recipe.Features(pooled, necked, torch.cat(list(labels.values())), *rows)
        return losses | self.added_losses(network, all_features, batch)

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        state = agw_state(tensors)
        del state["network.classifier.weight"]  # the authors' network has one, and never uses it
        return recipe.AUTHORS_CHECKPOINT | {"resize_filter": "lanczos"} | settings, state
