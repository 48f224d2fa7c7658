"""Number the identities, and offer the images of both modalities as torch's `Dataset` and `Sampler`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from reidbench._util.hashing import hashed_number
from reidbench.data.image import Modality, Resample
from reidbench.data.samples import Sample
from reidbench.errors import UserError
from reidbench.training.transforms import network_pixels, unit_range

MODALITIES: tuple[Modality, ...] = ("visible", "infrared")


def seen_in_both(identities: Iterable[str | None], modalities: Iterable[Modality]) -> list[str]:
    """Given each image's identity and modality, return the sorted identities that have both modalities."""
    seen = set(zip(identities, modalities, strict=True))
    visible = [name for name, modality in seen if name is not None and modality == "visible"]
    return sorted(name for name in visible if (name, "infrared") in seen)


def numbered(names: Sequence[str | None], known: Sequence[str] | None = None) -> np.ndarray:
    """Return each name's index in `known`, or -1. By default, `known` is all the names in sorted order."""
    if known is None:
        known = sorted({name for name in names if name is not None})
    places: dict[str | None, int] = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], np.int64)


class ImageDataset(Dataset[dict[str, Any]]):
    """Labelled images of both modalities. `reidbench.torch_dataset` makes one from any data set.

    An item has `image`, `label`, `camera`, `infrared` and `index`. The image is (3, H, W), float32 and from 0
    to 1, with infrared repeated three times. Temperatures map 15 to 40 °C to that range, and are not clipped.

    Args:
        samples: The images, such as those that `fit` is given.
        size: The height and width to resize them to.
        resize_filter: One of Pillow's filters, or None for the rule of `reidbench.methods.resized`.
        transform: Changes each image, as torchvision's transforms of tensors do.
        infrared_transform: Changes the infrared images, in place of `transform`.

    Attributes:
        identities: The name of each label.
        labels: Each image's label, from 0, or -1 if its identity is unknown.
        cameras: Each image's camera, numbered from 0 in the order of the names, or -1 if it is unknown.
        infrared: Whether each image is infrared.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        size: tuple[int, int] = (288, 144),
        *,
        resize_filter: Resample | None = "lanczos",
        transform: Callable[[torch.Tensor], Any] | None = None,
        infrared_transform: Callable[[torch.Tensor], Any] | None = None,
    ) -> None:
        self.samples, self.size, self.resize_filter = samples, (size[0], size[1]), resize_filter
        self.transform, self.infrared_transform = transform, infrared_transform
        self.identities = sorted({sample.identity for sample in samples if sample.identity is not None})
        self.labels = numbered([sample.identity for sample in samples], self.identities)
        self.cameras = numbered([sample.camera for sample in samples])
        self.infrared = np.array([sample.modality == "infrared" for sample in samples])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        pixels = np.atleast_3d(network_pixels(self.samples[index].image, self.size, self.resize_filter))
        image = unit_range(torch.tensor(pixels)).permute(2, 0, 1).expand(3, -1, -1).contiguous()
        infrared = bool(self.infrared[index])
        transform = self.infrared_transform if infrared and self.infrared_transform else self.transform
        return {
            "image": transform(image) if transform else image,
            "label": int(self.labels[index]),
            "camera": int(self.cameras[index]),
            "infrared": infrared,
            "index": index,
        }


class IdentitySampler(Sampler[list[int]]):
    """A `batch_sampler` whose batches hold a few people, with equally many images of each in each modality.

    A batch lists its colour images person by person, and then its infrared images in the same order. People
    who are seen in one modality only are never drawn. Each pass over the sampler is a new epoch.

    Args:
        labels: Each image's identity, as a number. Images with a negative one are never drawn.
        infrared: Whether each image is infrared.
        identities_per_batch: How many different people a batch holds, if there are so many.
        images_per_identity: How many images of each person it holds in each modality.
        replacement: Draw a person's images with replacement. Otherwise they repeat only if there are too few.
        shared_labels: False if each modality has labels of its own, such as clusters. Then each draws its
            labels separately, and repeats them if it has too few. A modality with no label is left out.
        seed: Decides the batches, together with the epoch.

    Attributes:
        people: For each label that can be drawn, the indices of its images by modality.
        images_per_epoch: How many images the larger modality has.

    Example:
        >>> sampler = IdentitySampler([0, 0, 1, 1], [False, True, False, True], 2, 1)
        >>> sorted(next(iter(sampler)))
        [0, 1, 2, 3]
    """

    def __init__(
        self,
        labels: Sequence[int] | np.ndarray,
        infrared: Sequence[bool] | np.ndarray,
        identities_per_batch: int = 8,
        images_per_identity: int = 4,
        *,
        replacement: bool = False,
        shared_labels: bool = True,
        seed: int = 0,
    ) -> None:
        seen: dict[int, dict[Modality, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, (label, is_infrared) in enumerate(zip(labels, infrared, strict=True)):
            if label >= 0:
                seen[int(label)]["infrared" if is_infrared else "visible"].append(index)
        self.people = {
            label: {modality: np.array(images[modality], np.int64) for modality in MODALITIES}
            for label, images in sorted(seen.items())
            if len(images) == len(MODALITIES) or not shared_labels
        }
        if shared_labels and len(self.people) < 2:
            raise UserError("Fewer than two identities have both a colour and an infrared image.")
        if not self.people:
            raise UserError("No image has a label of 0 or more, so there is nothing to draw.")
        if min(identities_per_batch, images_per_identity) < 1:
            raise UserError("A batch needs at least one identity, and one image of it in each modality.")
        if shared_labels:
            identities_per_batch = min(identities_per_batch, len(self.people))
        self.identities_per_batch, self.images_per_identity = identities_per_batch, images_per_identity
        self.replacement, self.shared_labels = replacement, shared_labels
        self._pools = {
            modality: [images[modality] for images in self.people.values() if len(images[modality])]
            for modality in MODALITIES
        }
        self.images_per_epoch = max(sum(map(len, pools)) for pools in self._pools.values())
        self._seed, self._epoch = seed, 0

    def __len__(self) -> int:
        """The batches of one epoch, counted as the field's training scripts count them."""
        return self.images_per_epoch // (self.identities_per_batch * self.images_per_identity) + 1

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng(hashed_number(self._seed, self._epoch))
        self._epoch += 1
        for _ in range(len(self)):
            yield np.concatenate(list(self.draw(rng))).tolist()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`, counted from 0, as when training resumes."""
        self._epoch = epoch

    def draw(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield the indices of one batch's colour images, and then those of its infrared images."""
        if self.shared_labels:
            chosen = rng.choice(len(self.people), self.identities_per_batch, replace=False)
        for modality in MODALITIES:
            if self.shared_labels:
                pools = [self._pools[modality][place] for place in chosen]
            else:
                pools = self.draw_labels(modality, self.identities_per_batch, rng)
            yield np.array([self._draw_images(pool, rng) for pool in pools], np.int64).ravel()

    def draw_labels(self, modality: Modality, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw `count` of one modality's labels, and return the indices of each label's images.

        Labels repeat only if there are too few. The list is empty if the modality has no label.
        """
        pools = self._pools[modality]
        return [pools[place] for place in np.resize(rng.permutation(len(pools)), count)] if pools else []

    def _draw_images(self, pool: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.replacement:
            return pool[rng.integers(len(pool), size=self.images_per_identity)]
        return np.resize(rng.permutation(pool), self.images_per_identity)
