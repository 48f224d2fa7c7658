"""Keep a model from being scored on images, people or footage that it was trained on."""

import math
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench._util.names import listed
from reidbench.data.dataset import Dataset, Entry, grouped
from reidbench.data.fingerprints import SKETCH_LENGTH, Fingerprints, copies, folder_of, prints_of
from reidbench.data.folders import IMAGE_SUFFIXES, file_names
from reidbench.data.problems import first_entries, first_few, place, require_separate_identities
from reidbench.data.stored import FileReader
from reidbench.errors import UserError

_OVERRIDE = "add --allow-lookalikes to the run (`allow_lookalikes` in Python and in a suite's [[data]])"
_NO_HASHES = np.empty(0, np.uint64)
# The arrays that a weights file has for each split. The split's name goes between the braces.
_LABELS = "{}"  # hashes of the files, and of each identity with the data set's name and with its folder
_PIXELS, _SKETCHES, _STRETCHES = "{}_prints.pixels", "{}_prints.sketches", "{}_stretches"
# The check that each array makes possible, and the array's empty form.
_KINDS: dict[str, tuple[str, np.ndarray]] = {
    _PIXELS: ("exact copies", _NO_HASHES),
    _LABELS: ("identities", _NO_HASHES),
    _SKETCHES: ("re-encoded copies", np.empty((0, SKETCH_LENGTH), np.int8)),
    _STRETCHES: ("recordings", np.empty((0, 4), np.int64)),
}
_NAMES = "names"  # hashes of the train identities alone, which other data sets may use for other people
_FORMAT = "format"  # 0.2.0 and 0.3.0 stored none
_SPLITS = ("train", "val")


class LeakReport(NamedTuple):
    """What a record must say of a leak check that passed."""

    notes: list[str]
    unchecked: list[str]  # the checks that could not be made
    overrides: list[str]


@dataclass(frozen=True)
class TrainingFingerprints:
    """What a weights file knows of its training data. A check is skipped if its array is missing.

    The public arrays hold only hashes of exact pixels. The private ones let a reader guess people's names
    and draw blurred pictures of them.
    """

    arrays: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls, dataset: Dataset, train: Sequence[int], val: Sequence[int], *, draw: bool = False
    ) -> "TrainingFingerprints":
        """The simulator's images are known by their content keys. `draw` hashes their pixels too."""
        arrays = {_NAMES: _hashes(_spellings(first_entries(dataset, train)))}
        for split, indices in zip(_SPLITS, (train, val), strict=True):
            prints = prints_of(dataset, indices) if draw else _prints_of_files(dataset, indices)
            people = _scoped((dataset.name, folder_of(dataset)), first_entries(dataset, indices))
            files = dataset.reader.picture_keys([dataset.entries[index] for index in indices])
            arrays[_LABELS.format(split)] = _hashes(people.union(files))
            arrays[_PIXELS.format(split)] = prints.pixels
            arrays[_SKETCHES.format(split)] = prints.sketches
            arrays[_STRETCHES.format(split)] = _stretches(dataset, indices)[1]
        return cls(arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TrainingFingerprints | None":
        """Take the public arrays, with or without the private ones. Return None if they are damaged."""
        forms = {kind.format(split): empty for kind, (_, empty) in _KINDS.items() for split in _SPLITS}
        known = {name: arrays[name] for name in (*forms, _NAMES) if name in arrays}
        if _FORMAT not in arrays and not known.keys() >= {*_SPLITS, _NAMES}:
            return None
        for name, array in known.items():
            if not array.ndim or array.shape[1:] != forms.get(name, _NO_HASHES).shape[1:]:
                return None
        return cls(known)

    def public_arrays(self) -> dict[str, np.ndarray]:
        pixels = [_PIXELS.format(split) for split in _SPLITS]
        is_drawn = self._has(_PIXELS) and not any(len(self.arrays[name]) for name in pixels)  # nobody is real
        public = {name: array for name, array in self.arrays.items() if is_drawn or name in pixels}
        return public | {_FORMAT: np.array([2])}

    def private_arrays(self) -> dict[str, np.ndarray]:
        public = self.public_arrays()
        return {name: array for name, array in self.arrays.items() if name not in public}

    def _has(self, kind: str) -> bool:
        return all(kind.format(split) in self.arrays for split in _SPLITS)

    def _seen(self, kind: str, tuning: bool) -> np.ndarray:
        """Join the splits that must not be scored. Tuning scores the val split."""
        splits = _SPLITS[:1] if tuning else _SPLITS
        return np.concatenate([self.arrays.get(kind.format(split), _KINDS[kind][1]) for split in splits])

    def check(
        self, trained_on: str, dataset: Dataset, test: Sequence[int], tuning: bool, allow_lookalikes: bool
    ) -> LeakReport:
        """Refuse an overlap with the `test` entries. `trained_on` names the training data in messages."""
        labels, pixels = set(self._seen(_LABELS, tuning).tolist()), self._seen(_PIXELS, tuning)
        sketches, entries = self._seen(_SKETCHES, tuning), dataset.entries
        exact, alike = copies(prints_of(dataset, test), pixels, sketches) if len(pixels) else ({}, {})
        people, folder = first_entries(dataset, test), folder_of(dataset)
        names = dataset.name, dataset.name.removesuffix("-val") if tuning else ""
        by_name = {person for person in people if _has_any(labels, _scoped(names, [person]))}
        by_folder = {person for person in people if _has_any(labels, _scoped([folder], [person]))}

        copied = [test[row] for row in exact] or _same_files(dataset, test, labels)
        certain = [place(dataset, entries[index]) for index in copied]
        # The same name and the same folder mean the same data set, in which an identity is one person.
        certain += [person for person in by_name & by_folder if _has_any(labels, [f"{folder}\n{person}"])]
        training = f"The training data ({trained_on})"
        if certain:
            raise UserError(
                f"{training} holds some of the test images or identities of {dataset.name}: "
                f"{listed(certain, 3)}. The scores would mean nothing. Train on other people."
            )
        _refuse_shared_footage(training, dataset, test, self._seen(_STRETCHES, tuning))
        if alike and not allow_lookalikes:
            examples = listed((place(dataset, entries[test[row]]) for row in alike), 3)
            raise UserError(
                f"{training} seems to hold copies of some test images of {dataset.name}: {examples}. "
                f"Train on other people, or if these only look alike, {_OVERRIDE}."
            )
        if (by_name or by_folder) and not allow_lookalikes:
            link = "have the same name" if by_name else "are in one folder"
            raise UserError(
                f"{training} and the test data ({dataset.name}) {link}, and both have identities named "
                f"{listed(by_name | by_folder, 3)}. If these are the same people, train on others. "
                f"If each manifest numbers its own people, {_OVERRIDE}."
            )

        report = _allowed(len(alike) + len(by_name | by_folder))
        trained_names = set(self.arrays.get(_NAMES, _NO_HASHES).tolist())
        if namesakes := sum(_has_any(trained_names, _spellings([person])) for person in people):
            report.notes.append(
                f"{namesakes} test identities have namesakes in {trained_on}, who are taken for other people."
            )
        needed = [kind for kind in _KINDS if kind != _STRETCHES or dataset.recordings]
        report.unchecked.extend(_KINDS[kind][0] for kind in needed if not self._has(kind))
        if report.unchecked:
            report.notes.append(
                f"Leak checks not made: {', '.join(report.unchecked)}. The weights came without their "
                "private file, or are from an earlier release."
            )
        return report


def check_own_splits(
    dataset: Dataset, seen: Sequence[int], test: Sequence[int], allow_lookalikes: bool
) -> LeakReport:
    """Refuse an overlap between the splits of one data set."""
    require_separate_identities(dataset, seen, test)
    certain, doubtful = overlaps(dataset, seen, test, partial(_prints_of_files, dataset))
    if refused := certain or ([] if allow_lookalikes else doubtful):
        raise UserError(
            f"The training split of {dataset.name} overlaps the split that is scored.\n"
            + first_few(refused, " `reidbench data check` lists all.")
        )
    return _allowed(len(doubtful))


def overlaps(
    dataset: Dataset,
    seen: Sequence[int],
    tested: Sequence[int],
    prints: Callable[[Sequence[int]], Fingerprints],
) -> tuple[list[str], list[str]]:
    """Describe the certain overlaps, and those that may only look so. `prints` fingerprints by index."""
    if not (seen and tested):
        return [], []

    def where(tested_row: int, seen_row: int) -> str:
        both = (dataset.entries[index] for index in sorted([seen[seen_row], tested[tested_row]]))
        places = " and ".join(place(dataset, entry) for entry in both)
        return f"or its mirror image, is at {places}, in different splits"

    seen_prints = prints(seen)
    exact, alike = copies(prints(tested), seen_prints.pixels, seen_prints.sketches)
    copied_exactly = set(exact.values())
    doubtful = [
        f"What looks like one picture, {where(row, original)}. Keep one, or if they differ, {_OVERRIDE}."
        for row, original in alike.items()
        if original not in copied_exactly
    ]
    in_seen, in_tested = first_entries(dataset, seen), first_entries(dataset, tested)
    spellings = {plain_spelling(identity): entry for identity, entry in in_seen.items()}
    for identity in sorted(in_tested.keys() - in_seen.keys()):
        if other := spellings.get(plain_spelling(identity)):
            doubtful.append(
                f"{other.identity!r} at {place(dataset, other)} and {identity!r} at "
                f"{place(dataset, in_tested[identity])} look like one identity in different splits. "
                f"Keep each person in one split, or if they are two people, {_OVERRIDE}."
            )
    return [f"The same picture, {where(*rows)}. Keep one." for rows in exact.items()], doubtful


def plain_spelling(label: str) -> str:
    """Normalise case, separators and a final `.0`. `007` and `7` still differ, as do `1_11` and `11_1`."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    shown = "".join(letter for letter in folded if unicodedata.category(letter) != "Cf")
    spaced = re.sub(r"(?<=.)[\s_\u2010-\u2015-]+", " ", shown.strip())
    return re.sub(r"(?<!\d) | (?!\d)|(?<=\d)\.0$", "", spaced)


def is_drawn(dataset: Dataset) -> bool:
    """Whether the simulator generates its images on demand. Such images are never copies."""
    return dataset.simulated and not isinstance(dataset.reader, FileReader)


def _prints_of_files(dataset: Dataset, indices: Sequence[int]) -> Fingerprints:
    return prints_of(dataset, [] if is_drawn(dataset) else indices)


def _allowed(lookalikes: int) -> LeakReport:
    if not lookalikes:
        return LeakReport([], [], [])
    note = (
        f"{lookalikes:,} test images or identities look like training ones, and --allow-lookalikes kept them."
    )
    return LeakReport([note], [], ["lookalikes"])


def _same_files(dataset: Dataset, test: Sequence[int], seen_hashes: set[int]) -> list[int]:
    """Return the test images whose files were trained on. Blank ones are skipped, as any two can be equal."""
    keys = dataset.reader.picture_keys([dataset.entries[index] for index in test])
    same = [index for index, key in zip(test, keys, strict=True) if hashed_number(key) in seen_hashes]
    if is_drawn(dataset):
        return same
    return [index for index, pixels in zip(same, prints_of(dataset, same).pixels, strict=True) if pixels]


def _spellings(people: Iterable[str]) -> set[str]:
    """Return each name and its normalised form, which has a prefix so that it cannot equal a real name."""
    return {spelling for person in people for spelling in (person, f"\n{plain_spelling(person)}")}


def _scoped(scopes: Iterable[str], people: Iterable[str]) -> set[str]:
    """Prefix each spelling of each name with each scope, which is a data set's name or its folder."""
    return {f"{scope}\n{spelling}" for spelling in _spellings(people) for scope in scopes if scope}


def _hashes(texts: set[str]) -> np.ndarray:
    return np.array(sorted(map(hashed_number, texts)), np.uint64)


def _has_any(hashes: set[int], texts: Iterable[str]) -> bool:
    return not hashes.isdisjoint(map(hashed_number, texts))


def _track_or_instant(entry: Entry) -> tuple[object, ...]:
    return entry.camera, (entry.identity, entry.track) if entry.identity or entry.track else entry.time


def _stretches(dataset: Dataset, indices: Sequence[int]) -> tuple[list[Entry], np.ndarray]:
    """Find the time that each track spans in its recording. An image without a track has only its instant.

    Return each stretch's first entry, and its row: hashes of the recording and of that first image, and
    its start and end in microseconds.
    """
    recorded = (entry for index in indices if (entry := dataset.entries[index]).camera in dataset.recordings)
    tracks = grouped((_track_or_instant(entry), entry) for entry in recorded).values()
    firsts, rows = [track[0] for track in tracks], []
    for track, image in zip(tracks, _image_hashes(dataset, firsts), strict=True):
        times = [entry.time for entry in track if entry.time is not None] or [0, math.inf]
        start, end = (round(np.clip(1e6 * time, 0, 2**62)) for time in (min(times), max(times)))
        rows.append((hashed_number(dataset.recordings[track[0].camera]) >> 1, image, start, end))
    return firsts, np.array(rows, np.int64).reshape(-1, 4)


def _image_hashes(dataset: Dataset, entries: Sequence[Entry]) -> list[int]:
    return [hashed_number(key) >> 1 for key in dataset.reader.picture_keys(entries)]  # to fit an int64


def _refuse_shared_footage(training: str, dataset: Dataset, test: Sequence[int], seen: np.ndarray) -> None:
    """Refuse test entries that overlap in time with a `seen` stretch of the same recording."""
    recordings, images, starts, ends = seen.T
    if not np.isin(recordings, [hashed_number(name) >> 1 for name in dataset.recordings.values()]).any():
        return
    # Within one import the labels tell people apart, so its splits may hold people who pass together.
    of_another_import = ~np.isin(images, _image_hashes(dataset, _images_of_the_import(dataset)))
    for first, (recording, _, start, end) in zip(*_stretches(dataset, test), strict=True):
        if (of_another_import & (recordings == recording) & (starts <= end) & (ends >= start)).any():
            raise UserError(
                f"{training} was cut from the same recording as the test data ({dataset.name}), and from the "
                f"same time in it: {place(dataset, first)} is seen from {start / 1e6:.1f} s to "
                f"{end / 1e6:.1f} s. The model would have seen the test people. Train on another recording "
                "or another stretch of this one, or import the video once and split it with --train-fraction."
            )


def _images_of_the_import(dataset: Dataset) -> Sequence[Entry]:
    """Return entries for all the images in the data set's folders, since it may list only some of them."""
    if not isinstance(reader := dataset.reader, FileReader):
        return dataset.entries
    recorded = (entry for entry in dataset.entries if entry.camera in dataset.recordings)
    return [
        Entry(posixpath.join(folder, name), "", "visible")
        for folder in {posixpath.dirname(entry.path) for entry in recorded}
        for name in file_names(reader.file(folder), IMAGE_SUFFIXES)
    ]
