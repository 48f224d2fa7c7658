"""What `fit` is given: labelled images that load when they are read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import Image, Modality


@dataclass(frozen=True, eq=False, repr=False)  # a repr would show the path, which may name the person
class Sample:
    """Pixels are fetched on each access and not kept. What is unknown is None.

    So is what the model's `needs` leave out. Without `identities`, a sample has no `identity`, `track` or
    `time`. Without `pairs` as well, it has no `twin`.
    """

    _reader: Reader
    _entry: Entry
    _twin: Entry | None
    _tells_identity: bool = True

    def __repr__(self) -> str:
        return f"Sample(modality={self.modality!r}, identity={self.identity!r}, camera={self.camera!r})"

    @property
    def identity(self) -> str | None:
        return (self._entry.identity or None) if self._tells_identity else None

    @property
    def camera(self) -> str | None:
        return self._entry.camera or None

    @property
    def track(self) -> str | None:
        """The same for the frames of one pass of this person before this camera."""
        return (self._entry.track or None) if self._tells_identity else None

    @property
    def time(self) -> float | None:
        """In seconds, which put the frames of a track in order."""
        return self._entry.time if self._tells_identity else None

    @property
    def modality(self) -> Modality:
        return self._entry.modality

    @property
    def image(self) -> Image:
        return self._reader.image(self._entry)

    @property
    def twin(self) -> Sample | None:
        """The aligned sample of the same instant, in the other modality."""
        return Sample(self._reader, self._twin, self._entry, self._tells_identity) if self._twin else None

    @property
    def mask(self) -> np.ndarray | None:
        """Class indices; 0 is background. A sample without a mask of its own uses its twin's."""
        return self._reader.mask(self._entry if self._entry.mask else self._twin or self._entry)

    @property
    def segmentation(self) -> np.ndarray | None:
        """ThermalGAN's S, in the infrared image's units, where the data set ships it."""
        return self._reader.segmentation(
            self._entry if self._entry.segmentation else self._twin or self._entry
        )


def samples(
    dataset: Dataset, indices: Iterable[int], *, identities: bool = True, pairs: bool = True
) -> list[Sample]:
    """Make samples, sorted by content so that the order of a manifest's rows cannot change a training."""
    chosen, all_entries = list(indices), dataset.entries
    keys = dict(zip(chosen, dataset.keys_of(chosen), strict=True))

    def order(index: int) -> tuple[str, ...]:
        entry = all_entries[index]
        return keys[index], entry.identity if identities else "", entry.modality, entry.camera

    entries = [all_entries[index] for index in sorted(chosen, key=order)]
    paired = {(entry.pair, entry.modality): entry for entry in entries if entry.pair and pairs}
    other: dict[Modality, Modality] = {"visible": "infrared", "infrared": "visible"}
    return [
        Sample(dataset.reader, entry, paired.get((entry.pair, other[entry.modality])), identities)
        for entry in entries
    ]


def true_identities(samples: Sequence[Sample]) -> list[str | None]:
    """Return the identities even where they are hidden from the model. This is for reports to the user."""
    # A model may pass stand-ins for images that it made itself.
    return [(one._entry.identity or None) if isinstance(one, Sample) else one.identity for one in samples]


def true_pairs(samples: Sequence[Sample]) -> list[str]:
    """As `true_identities`, for the key that aligned twins share. It is empty for an image with no twin."""
    return [one._entry.pair if isinstance(one, Sample) else "" for one in samples]


def content_keys(samples: Sequence[Sample]) -> list[str]:
    """Return a digest of each sample's content, which does not depend on its path."""
    runs = groupby(samples, key=lambda sample: sample._reader)
    return [key for reader, run in runs for key in reader.content_keys([sample._entry for sample in run])]
