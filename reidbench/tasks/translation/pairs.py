"""The aligned test pairs that a translator is measured on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.threads import ahead
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.image import Image
from reidbench.data.samples import Sample
from reidbench.errors import UserError
from reidbench.runs.training_set import TrainingSet

USUAL_PAIRS = 400
_BATCH = 4


class Pair(NamedTuple):
    entry: Entry  # of the colour image
    colour: Image
    truth: Image
    mask: np.ndarray | None  # at the truth's size


class Drawing(NamedTuple):
    """What was drawn for one pair, at the truth's size and in the data set's unit."""

    output: np.ndarray  # the one that is ranked
    variants: np.ndarray | None = None
    at_true_temperatures: np.ndarray | None = None


Draw = Callable[[Sequence[Pair]], list[Drawing]]  # a translator, a folder of outputs, or a control


class BenchPairs:
    """Up to `most` test pairs, chosen by the hashes of their images. They are read when they are needed."""

    def __init__(self, dataset: Dataset, most: int, person_class: int | None = None) -> None:
        self.dataset, self.training, entries = dataset, TrainingSet.of(dataset), dataset.entries
        held = {*self.training.train, *self.training.val}
        self.test = [i for i, entry in enumerate(entries) if entry.split == "test" and i not in held]
        keys = dict(zip(self.test, dataset.keys_of(self.test), strict=True))
        test = [entries[i] for i in sorted(self.test, key=lambda i: (keys[i], entries[i][1:4]))]
        self._thermals = {entry.pair: entry for entry in test if entry.pair and entry.modality == "infrared"}
        self.colours = [entry for entry in test if entry.modality == "visible"]
        paired = [entry for entry in self.colours if entry.pair in self._thermals]
        self._usable = [entry for entry in paired if entry.camera not in dataset.dark_cameras]
        self.entries = self._usable[: max(0, most)]
        if len(self.entries) < 2:
            raise UserError(
                f"The benchmark needs at least two aligned test pairs, and has {len(self.entries)} "
                f"from {dataset.name}. Give the two images of one instant the same `pair`."
            )
        self.fingerprint = digest(dataset.fingerprint_of(self.test), len(self.entries))
        self.are_crops = any(entry.identity for entry in self.entries)
        self._named_class = dataset.person_class if person_class is None else person_class

    def __len__(self) -> int:
        return len(self.entries)

    def thermal_of(self, colour: Entry) -> Entry:
        return self._thermals[colour.pair]

    def read(self, colour: Entry) -> Pair:
        thermal = Sample(self.dataset.reader, self.thermal_of(colour), colour)
        truth, mask = thermal.image, thermal.mask
        if mask is not None and mask.shape != truth.pixels.shape:
            size = truth.pixels.shape[::-1]
            mask = cv2.resize(mask.astype(np.uint16), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return Pair(colour, self.dataset.reader.image(colour), truth, mask)

    def batches(self) -> Iterator[list[Pair]]:
        batches = (self.entries[start : start + _BATCH] for start in range(0, len(self), _BATCH))
        return ahead(lambda entries: [*map(self.read, entries)], batches)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The full range of values. Temperatures have none, so the range of the real images is used."""
        if not self.dataset.calibrated:
            return 0.0, 1.0
        truths = (self.dataset.reader.image(self.thermal_of(entry)).pixels for entry in self.entries)
        ends = np.array([(truth.min(), truth.max()) for truth in truths])
        return float(ends.min()), max(float(ends.max()), float(ends.min()) + 1)

    @cached_property
    def _mask_classes(self) -> list[int]:
        """Scenes that are not scored count too, or a few frames with only cars would make cars the people."""
        entries = self.entries if self.are_crops else self._usable
        masks = (Sample(self.dataset.reader, self.thermal_of(entry), entry).mask for entry in entries)
        return sorted({int(label) for mask in masks if mask is not None for label in np.unique(mask)} - {0})

    @cached_property
    def person_classes(self) -> list[int]:
        """The mask values of people. In a crop, all of the mask is the person."""
        if self._named_class is None:
            return self._mask_classes if self.are_crops or len(self._mask_classes) == 1 else []
        if self._named_class not in self._mask_classes:
            raise UserError(
                f"No mask of the test pairs has the person class {self._named_class}. "
                f"Their classes are: {', '.join(map(str, self._mask_classes)) or 'none'}."
            )
        return [self._named_class]

    def people(self, pair: Pair) -> np.ndarray | None:
        """Where the people are, or None if that is unknown."""
        return (
            np.isin(pair.mask, self.person_classes) if pair.mask is not None and self.person_classes else None
        )

    @property
    def without_people(self) -> str | None:
        """Say why people cannot be measured, and what follows from that. None if they can."""
        if self.person_classes:
            return None
        classes = ", ".join(map(str, self._mask_classes))
        cause = f"The masks have the classes {classes}. Say which is people with --person-class N."
        return "People are not measured, so this run is ranked apart from those that measure them. " + (
            cause if classes else "The test pairs have no masks or boxes."
        )

    @property
    def notes(self) -> list[str]:
        some = f"{len(self):,} of the {len(self._usable):,} test pairs were scored (--pairs)."
        return [note for note in (len(self) < len(self._usable) and some, self.without_people) if note]
