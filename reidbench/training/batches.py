"""Turn training samples into augmented, identity-balanced batches."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from reidbench.data.image import Resample
from reidbench.data.samples import Sample
from reidbench.errors import UserError
from reidbench.training.loop import Batch
from reidbench.training.prepared import prepared_images
from reidbench.training.sampler import MODALITIES, IdentitySampler, numbered, seen_in_both
from reidbench.training.transforms import Augmentation
from reidbench.training.vae import Interpolator

if TYPE_CHECKING:
    from reidbench.methods.model import Context


class IdentityBatches:
    """Draws batches from the identities that are seen in both modalities.

    Args:
        train: The samples that `fit` was given.
        size: The height and width of the images in a batch.
        skip_dark: Leave out colour images that are almost black.
        resize_filter: One of Pillow's filters. The default is the rule of `reidbench.methods.resized`.
        leave_out: Identities not to use.
        context: The method's `self.context`. With it, a large set's resized images are kept in the cache.
        relabelled: Use images with and without identities. Call `set_labels` before drawing a batch.

    Attributes:
        identities: How many identities are used. Labels run from 0 to one less than this.
        images_per_epoch: How many images the larger modality has.
        given_labels: The number of the identity of each image of `train`, or -1.
        cameras: The camera of each image of `train`, numbered from 0, or -1 if it is unknown.
        indices: For each modality, the positions in `train` of the images that are used.

    Example:
        ```python
        batches = IdentityBatches(train, (128, 64))
        batch = batches.draw(rng, identities=8, images_each=2, augment=Augmentation(flip=True))
        ```
    """

    def __init__(
        self,
        train: Sequence[Sample],
        size: tuple[int, int],
        skip_dark: bool = False,
        *,
        resize_filter: Resample | None = None,
        leave_out: Collection[str] = (),
        context: Context | None = None,
        relabelled: bool = False,
    ) -> None:
        unwanted = {*leave_out} if relabelled else {*leave_out, None}
        used = [index for index, sample in enumerate(train) if sample.identity not in unwanted]
        self._images = prepared_images([train[index] for index in used], size, resize_filter, context)
        self._rows = {index: row for row, index in enumerate(used)}
        if skip_dark:
            images = self._images.each("Reading images")
            used = [index for index, (_, is_lit) in zip(used, images, strict=True) if is_lit]
        names = [train[index].identity for index in used]
        if relabelled:
            people = sorted({name for name in names if name is not None})
        elif len(people := seen_in_both(names, [train[index].modality for index in used])) < 2:
            raise UserError(
                "Fewer than two training identities have both an infrared and a lit colour image."
            )
        self.given_labels = np.full(len(train), -1)
        self.given_labels[used] = numbered(names, people)
        self._labels = self.given_labels
        self.cameras = numbered([sample.camera for sample in train])
        self._infrared = np.array([sample.modality == "infrared" for sample in train])
        self.size, self._relabelled = size, relabelled
        kept = np.array([index for index in used if relabelled or self._labels[index] >= 0], np.int64)
        self.indices = {side: kept[self._infrared[kept] == (side == "infrared")] for side in MODALITIES}
        self.identities, self.images_per_epoch = len(people), max(map(len, self.indices.values()))
        self._samplers: dict[tuple[tuple[int, int], bool], IdentitySampler] = {}
        self._interpolators: dict[str, Interpolator] = {}

    def set_labels(self, labels: np.ndarray) -> None:
        """Give every image of `train` a new label within its modality, or -1 to leave it out of batches."""
        self._labels, self._samplers = labels, {}

    def interpolate(self, share: float, steps: int, context: Context) -> None:
        """Train a VAE for each modality. From then on, `share` of the images that are drawn come from it."""
        for modality in MODALITIES:
            people = [person[modality] for person in self.sampler(1, 1).people.values()]
            self._interpolators[modality] = Interpolator(self.read, people, share, steps, context, modality)

    def sampler(self, identities: int, images_each: int, replacement: bool = False) -> IdentitySampler:
        """Return a sampler of positions in `train`. The arguments are those of `IdentitySampler`."""
        sizes, shared = (identities, images_each), not self._relabelled
        if (sizes, replacement) not in self._samplers:
            self._samplers[sizes, replacement] = IdentitySampler(
                self._labels, self._infrared, *sizes, replacement=replacement, shared_labels=shared
            )
        return self._samplers[sizes, replacement]

    def draw(
        self, rng: np.random.Generator, identities: int, images_each: int, augment: Augmentation
    ) -> Batch:
        """Draw one batch.

        Args:
            rng: The generator that makes every choice.
            identities: How many different people the batch holds.
            images_each: How many images of each person it holds in each modality.
            augment: What to apply to the images.

        Returns:
            `visible` (N, 3, H, W), `infrared` (N, 1, H, W) and `labels` (N,). Row i of both modalities shows
            `labels[i]`. Each modality also has its `_labels`, its `_cameras` and its `_indices` in `train`.
        """
        chosen = self.sampler(identities, images_each).draw(rng)
        return self.finish(self.begin(chosen, rng, augment), augment)

    def begin(
        self,
        chosen: Iterable[Sequence[int] | np.ndarray],
        rng: np.random.Generator,
        augment: Augmentation,
        pinned: bool = False,
    ) -> Batch:
        """Do the CPU's part of a batch, given the positions in `train` of each modality's images."""
        batch: Batch = {}
        for modality, positions in zip(MODALITIES, chosen, strict=True):
            indices = np.array(positions, np.int64)
            labels = torch.from_numpy(self._labels[indices])
            if (labels < 0).any() or (self._infrared[indices] != (modality == "infrared")).any():
                raise UserError("A batch takes colour images and then infrared ones, from sampler.people.")
            if not (self._relabelled or torch.equal(batch.setdefault("labels", labels), labels)):
                raise UserError("Row i of a batch's colour and infrared images must show the same person.")
            images = self.read(indices.tolist())
            if self._interpolators:
                self._interpolators[modality].replace_some(images, indices, rng)
            if images:
                batch[modality], batch[f"{modality}_tones"] = augment.begin(images, rng, pinned)
            else:
                batch[modality] = torch.empty(0, 3 if modality == "visible" else 1, *self.size)
            batch[f"{modality}_labels"] = labels
            batch[f"{modality}_cameras"] = torch.from_numpy(self.cameras[indices])
            batch[f"{modality}_indices"] = torch.from_numpy(indices)
        return batch

    @staticmethod
    def finish(batch: Batch, augment: Augmentation) -> Batch:
        """Do the device's part of a batch from `begin`, in place."""
        for modality in MODALITIES:
            if len(batch[modality]):
                batch[modality] = augment.finish(batch[modality], batch.pop(f"{modality}_tones"))
        return batch

    def read(self, indices: Sequence[int]) -> list[np.ndarray]:
        """Return the resized pixels of the images at these positions in `train`."""
        return [pixels for pixels, _ in self._images.take(self._rows[index] for index in indices)]
