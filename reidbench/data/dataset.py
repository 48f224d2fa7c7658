"""A data set in memory: manifest entries, and a reader that fetches their pixels on demand."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.settings import Configurable
from reidbench.data.image import Image, Modality

Split = Literal["train", "val", "test"]
TrainOn = Literal["train", "train+val"]
SPLITS: tuple[Split, ...] = get_args(Split)
# For each (camera, identity), a trials × images matrix of positions, from 1, among its sorted file names.
OfficialDraws = Mapping[tuple[str, str], np.ndarray]
Key = TypeVar("Key")
Value = TypeVar("Value")


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Gather the values that share a key, in their order."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


class Entry(NamedTuple):
    """One manifest row. Empty text means unknown."""

    path: str  # with forward slashes; unique in its data set
    identity: str
    modality: Modality
    camera: str = ""
    split: Split = "test"
    pair: str = ""
    mask: str = ""
    segmentation: str = ""  # ThermalGAN's S, where the data set ships it
    track: str = ""  # one pass before one camera; unique among this person's passes before that camera
    time: float | None = None  # in seconds, from any origin that the images of one camera share

    def cells(self) -> list[str]:
        """Return the text of each manifest column."""
        return [*self[:-1], "" if self.time is None else repr(float(self.time))]


class Reader(ABC):
    """Reads the pixels of entries, and may be called from several threads at once.

    It must not hold the entries: training samples refer to it, and test labels must not reach a method.
    """

    @abstractmethod
    def image(self, entry: Entry) -> Image: ...

    @abstractmethod
    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        """Return a digest of each entry's pixels, mask and segmentation that does not depend on its path."""

    def picture_keys(self, entries: Sequence[Entry]) -> list[str]:
        """Return a digest of each entry's image alone, regardless of masks and reading options."""
        return self.content_keys(entries)

    def mask(self, entry: Entry) -> np.ndarray | None:
        """Return each pixel's class index, with 0 for background, or None if there is no mask."""
        return None

    def segmentation(self, entry: Entry) -> np.ndarray | None:
        """Return ThermalGAN's thermal segmentation S in the infrared image's units, or None."""
        return None


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    entries: Sequence[Entry]
    reader: Reader
    calibrated: bool
    simulated: bool = False
    dark_cameras: frozenset[str] = frozenset()  # too dark to give colour probes
    notes: tuple[str, ...] = ()  # shown to the user and kept in the record
    complete: bool = True  # False when its counts differ from the published ones
    preset: str | None = None  # the method preset that is the default on this data
    train_on: TrainOn = "train"  # what is trained on where no protocol says
    identity_hint: str = ""  # how to get training identities, if it has none by default
    # For data with several folds: each entry's split in each fold (None: unused). Overrides `Entry.split`.
    fold_splits: Sequence[Sequence[Split | None]] = ()
    # Reads the gallery draws that the data set's authors published, if a protocol asks for them.
    official_draws: Callable[[], OfficialDraws] | None = None
    rows: Mapping[str, int] = field(default_factory=dict)  # each path's row in its manifest, for messages
    # Named sets of test entries, such as the authors' "query" and "gallery", which a protocol can ask for.
    lists: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # For data that is too large to read whole: a digest of its lists, which is used as its fingerprint.
    listing: str = ""
    overrides: tuple[str, ...] = ()  # codes of the checks that the user overrode when the data was made
    # For data cut from video: the hash of each camera's recording. `Entry.time` is the place in it.
    recordings: Mapping[str, str] = field(default_factory=dict)
    unverified_split: bool = False  # one person may be in two splits, under two identities
    times_assumed: bool = False  # the times come from frame numbers, at a nominal frame rate
    person_class: int | None = None  # the mask value of people, if the masks have several classes
    _known_keys: dict[int, str] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def splits_by_fold(self) -> Sequence[Sequence[Split | None]]:
        return self.fold_splits or [[entry.split for entry in self.entries]]

    @cached_property
    def content_keys(self) -> list[str]:
        return self.reader.content_keys(self.entries)

    def keys_of(self, indices: Sequence[int]) -> list[str]:
        """Return these entries' content keys. Data with a `listing` reads no other file for them."""
        if not self.listing:
            return [self.content_keys[index] for index in indices]
        known = self._known_keys
        if new := [index for index in dict.fromkeys(indices) if index not in known]:
            known.update(zip(new, self.reader.content_keys([self.entries[i] for i in new]), strict=True))
        return [known[index] for index in indices]

    def fingerprint_of(self, indices: Sequence[int]) -> str:
        """Return a digest of these entries' content and labels, regardless of order and file names."""
        keyed = zip(self.keys_of(indices), (self.entries[index] for index in indices), strict=True)
        return digest(sorted((key, *entry[1:4], entry.pair) for key, entry in keyed))

    @cached_property
    def fingerprint(self) -> str:
        if self.listing:
            return self.listing
        splits = ([split or "" for split in fold] for fold in self.splits_by_fold)
        tagged = sorted(zip(self.content_keys, *splits, strict=True))
        return digest(self.fingerprint_of(range(len(self.entries))), tagged, sorted(self.dark_cameras))


class PublishedTestSet(NamedTuple):
    """The size of the test set behind a data set's published scores."""

    title: str
    identities: int
    cameras: int
    images: int
    most_shots: int  # the most images of one person in one camera that a drawn gallery has
    protocol: str  # a protocol that draws the galleries, to suggest in messages


class PathLabels(NamedTuple):
    identity: str
    camera: str
    file_name: str


class Layout(Configurable):
    """A source of data, behind the `reidbench.datasets` entry point. Class fields are its options.

    A layout needs only `open`, and `recognises` to be found from a folder. The other members are optional.
    They let `score` work without the images, and are used when an evaluation rule names the layout.
    """

    published_test_set: ClassVar[PublishedTestSet | None] = None

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Return whether `folder` holds a data set in this layout."""
        return False

    def open(self, folder: Path | None) -> Dataset:
        """Read `folder`. It is None when the user gave only the layout's registered name."""
        raise NotImplementedError

    @classmethod
    def labels_in_path(cls, path: str) -> PathLabels | None:
        """Return the labels that an image's path spells out, or None if it is not a path of this layout."""
        return None

    @classmethod
    def identity_name(cls, label: str) -> str:
        """Return an identity as this layout spells it, such as "0006" for "6"."""
        return label

    @classmethod
    def test_identities(cls, folder: Path | None) -> set[str] | None:
        """Read the test identities from split files in `folder` or the cache. None if there is no list."""
        return None

    @classmethod
    def official_draws(cls, folder: Path | None) -> OfficialDraws | None:
        """Read the authors' gallery draws from `folder` or the cache. None if they published none."""
        return None

    @classmethod
    def read_features(cls, path: Path) -> dict[str, np.ndarray] | None:
        """Read features in the data set's own file form, named as for `score`. None for any other file."""
        return None
