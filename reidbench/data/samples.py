"""What `fit` is given: labelled images that load when they are read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import Image, Modality


@dataclass(frozen=True, eq=False)
class Sample:
    """Pixels are fetched on each access and not kept. What is unknown is None."""

    _reader: Reader
    _entry: Entry
    _twin: Entry | None

    @property
    def identity(self) -> str | None:
        return self._entry.identity or None

    @property
    def camera(self) -> str | None:
        return self._entry.camera or None

    @property
    def track(self) -> str | None:
        """The same for the frames of one pass of this person before this camera."""
        return self._entry.track or None

    @property
    def time(self) -> float | None:
        """In seconds, which put the frames of a track in order."""
        return self._entry.time

    @property
    def modality(self) -> Modality:
        return self._entry.modality

    @property
    def image(self) -> Image:
        return self._reader.image(self._entry)

    @property
    def twin(self) -> Sample | None:
        """The aligned sample of the same instant, in the other modality."""
        return Sample(self._reader, self._twin, self._entry) if self._twin else None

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


def samples(dataset: Dataset, indices: Iterable[int]) -> list[Sample]:
    """Make samples, sorted by content so that the order of a manifest's rows cannot change a training."""
    chosen, all_entries = list(indices), dataset.entries
    keys = dict(zip(chosen, dataset.keys_of(chosen), strict=True))
    entries = [all_entries[i] for i in sorted(chosen, key=lambda i: (keys[i], all_entries[i][1:4]))]
    paired = {(entry.pair, entry.modality): entry for entry in entries if entry.pair}
    other: dict[Modality, Modality] = {"visible": "infrared", "infrared": "visible"}
    return [
        Sample(dataset.reader, entry, paired.get((entry.pair, other[entry.modality]))) for entry in entries
    ]


def content_keys(samples: Sequence[Sample]) -> list[str]:
    """Return a digest of each sample's content, which does not depend on its path."""
    runs = groupby(samples, key=lambda sample: sample._reader)
    return [key for reader, run in runs for key in reader.content_keys([sample._entry for sample in run])]
