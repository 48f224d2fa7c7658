"""Number the identities, and choose the images of identity-balanced batches that hold both modalities."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

from reidbench._util.hashing import hashed_number
from reidbench.data.image import Modality
from reidbench.errors import UserError

MODALITIES: tuple[Modality, ...] = ("visible", "infrared")


def seen_in_both(identities: Iterable[str | None], modalities: Iterable[Modality]) -> list[str]:
    """Given each image's identity and modality, return the sorted identities that have both modalities."""
    seen: dict[Modality, set[str]] = {modality: set() for modality in MODALITIES}
    for identity, modality in zip(identities, modalities, strict=True):
        if identity is not None:
            seen[modality].add(identity)
    return sorted(seen["visible"] & seen["infrared"])


def numbered(names: Sequence[str | None], known: Sequence[str] | None = None) -> np.ndarray:
    """Return each name's index in `known`, or -1. By default, `known` is all the names in sorted order."""
    if known is None:
        known = sorted({name for name in names if name is not None})
    places: dict[str | None, int] = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], np.int64)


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
