"""Keep a model from being scored on images, people or footage that it was trained on."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench._util.names import listed
from reidbench.data.dataset import Dataset
from reidbench.data.fingerprints import SKETCH_LENGTH, Fingerprints, copies, folder_of, prints_of
from reidbench.data.problems import first_entries, first_few, place, require_separate_identities
from reidbench.data.stored import FileReader
from reidbench.data.stretches import NO_STRETCHES, shared_stretches, stored_stretches
from reidbench.errors import UserError

_OVERRIDE = "add --allow-lookalikes to the run (`allow_lookalikes` in Python and in a suite's [[data]])"
_NO_HASHES, _NO_SKETCHES = np.empty(0, np.uint64), np.empty((0, SKETCH_LENGTH), np.int8)
# The arrays of each split, as patterns of their names in a weights file, and their empty forms.
_LABELS = "{}"  # hashes of the files, and of each identity with the data set's name and with its folder
_PIXELS, _SKETCHES, _STRETCHES = "{}_prints.pixels", "{}_prints.sketches", "{}_stretches"
_EMPTY: dict[str, np.ndarray] = {
    _LABELS: _NO_HASHES,
    _PIXELS: _NO_HASHES,
    _SKETCHES: _NO_SKETCHES,
    _STRETCHES: NO_STRETCHES,
}
_CHECKS = {
    _PIXELS: "exact copies",
    _LABELS: "identities",
    _SKETCHES: "re-encoded copies",
    _STRETCHES: "recordings",
}
_NAMES = "names"  # hashes of the train identities alone, which other data sets may use for other people
_FORMAT = "format"  # 0.2.0 and 0.3.0 stored none
_SPLITS = ("train", "val")


class LeakReport(NamedTuple):
    """What a record must say of a leak check that passed."""

    notes: list[str]
    unchecked: list[str]  # the checks that could not be made
    overrides: list[str]


class Overlap(NamedTuple):
    message: str
    certain: bool


@dataclass(frozen=True)
class TrainingFingerprints:
    """What a weights file knows of its training data. Arrays that it lacks make their checks impossible.

    The public arrays hold only hashes of exact pixels. Names can be guessed from the private ones, and
    blurred pictures drawn.
    """

    arrays: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls, dataset: Dataset, train: Sequence[int], val: Sequence[int], *, draw: bool = False
    ) -> TrainingFingerprints:
        """Images that are generated on demand are known by their recipes, unless `draw` is set."""
        arrays = {_NAMES: _hashes(_spellings(first_entries(dataset, train)))}
        for split, indices in zip(_SPLITS, (train, val), strict=True):
            prints = prints_of(dataset, indices) if draw else _prints_of_files(dataset, indices)
            arrays[_LABELS.format(split)] = _label_hashes(dataset, indices)
            arrays[_PIXELS.format(split)] = prints.pixels
            arrays[_SKETCHES.format(split)] = prints.sketches
            arrays[_STRETCHES.format(split)] = stored_stretches(dataset, indices)
        return cls(arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> TrainingFingerprints | None:
        """Take the public arrays, with or without the private ones. Return None if they are damaged."""
        forms = {kind.format(split): empty for kind, empty in _EMPTY.items() for split in _SPLITS}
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
        return np.concatenate([self.arrays.get(kind.format(split), _EMPTY[kind]) for split in splits])

    def check(
        self, trained_on: str, dataset: Dataset, test: Sequence[int], tuning: bool, allow_lookalikes: bool
    ) -> LeakReport:
        """Refuse an overlap with the `test` entries. `trained_on` names the training data in messages."""
        labels, pixels = set(self._seen(_LABELS, tuning).tolist()), self._seen(_PIXELS, tuning)
        copied = (
            copies(prints_of(dataset, test), pixels, self._seen(_SKETCHES, tuning)) if len(pixels) else []
        )
        people = first_entries(dataset, test)

        def known_in(*scopes: str) -> set[str]:
            return {
                person
                for person in people
                if not labels.isdisjoint(map(hashed_number, _scoped(scopes, _spellings([person]))))
            }

        def holds(verb: str, examples: Iterable[str]) -> str:
            return (
                f"The training data ({trained_on}) {verb} some of the test images or identities of "
                f"{dataset.name}: {listed(examples, 3)}."
            )

        by_name = known_in(dataset.name, dataset.name.removesuffix("-val") if tuning else "")
        by_folder = known_in(folder := folder_of(dataset))
        exact = [test[copy.tested] for copy in copied if copy.exact] or _same_files(dataset, test, labels)
        certain = [place(dataset, dataset.entries[index]) for index in exact]
        # One name in one folder means one data set, in which an identity is one person.
        certain += [
            person for person in by_name & by_folder if hashed_number(f"{folder}\n{person}") in labels
        ]
        if certain:
            raise UserError(
                f"{holds('holds', certain)} The scores would mean nothing. Train on other people."
            )
        _refuse_shared_footage(trained_on, dataset, test, self._seen(_STRETCHES, tuning))

        likely = [place(dataset, dataset.entries[test[copy.tested]]) for copy in copied] + [*by_name]
        if likely and not allow_lookalikes:
            raise UserError(
                f"{holds('seems to hold', likely)} Train on other people, "
                f"or if these only look alike, {_OVERRIDE}."
            )
        if by_folder and not allow_lookalikes:
            raise UserError(
                f"The training data ({trained_on}) and the test data ({dataset.name}) are in one folder, and "
                f"both have identities named {listed(by_folder, 3)}. If these are the same people, train on "
                f"others. If each manifest numbers its own people, {_OVERRIDE}."
            )
        report = _allowed(len(copied) + len(by_name | by_folder))
        names = set(self.arrays.get(_NAMES, _NO_HASHES).tolist())
        if namesakes := sum(not names.isdisjoint(map(hashed_number, _spellings([name]))) for name in people):
            report.notes.append(
                f"{namesakes} test identities have namesakes in {trained_on}, who are taken for other people."
            )
        needed = [kind for kind in _CHECKS if kind != _STRETCHES or dataset.recordings]
        if unchecked := [_CHECKS[kind] for kind in needed if not self._has(kind)]:
            report.unchecked.extend(unchecked)
            report.notes.append(
                f"Leak checks not made: {', '.join(unchecked)}. The weights came without their private file, "
                "or are from an earlier release."
            )
        return report


def check_own_splits(
    dataset: Dataset, seen: Sequence[int], test: Sequence[int], allow_lookalikes: bool
) -> LeakReport:
    """Refuse an overlap between the splits of one data set."""
    require_separate_identities(dataset, seen, test)
    found = list(overlaps(dataset, seen, test, partial(_prints_of_files, dataset)))
    refused = [overlap.message for overlap in found if overlap.certain]
    if not (refused or allow_lookalikes):
        refused = [overlap.message for overlap in found]
    if refused:
        raise UserError(
            f"The training split of {dataset.name} overlaps the split that is scored.\n"
            + first_few(refused, " `reidbench data check` lists all.")
        )
    return _allowed(len(found))


def overlaps(
    dataset: Dataset,
    seen: Sequence[int],
    tested: Sequence[int],
    prints: Callable[[Sequence[int]], Fingerprints],
) -> Iterator[Overlap]:
    """Yield copied images, and identities spelt in two ways. `prints` fingerprints entries by index."""
    if not (seen and tested):
        return
    seen_prints = prints(seen)
    copied = copies(prints(tested), seen_prints.pixels, seen_prints.sketches)
    copied_exactly = {copy.seen for copy in copied if copy.exact}
    for copy in copied:
        both = sorted([seen[copy.seen], tested[copy.tested]])
        places = " and ".join(place(dataset, dataset.entries[index]) for index in both)
        if copy.exact:
            yield Overlap(
                f"The same picture, or its mirror image, is at {places}, in different splits. Keep one.", True
            )
        elif copy.seen not in copied_exactly:
            yield Overlap(
                f"What looks like one picture, or its mirror image, is at {places}, in different splits. "
                f"Keep one, or if they differ, {_OVERRIDE}.",
                False,
            )
    in_seen, in_tested = first_entries(dataset, seen), first_entries(dataset, tested)
    spellings = {plain_spelling(identity): entry for identity, entry in in_seen.items()}
    for identity in sorted(in_tested.keys() - in_seen.keys()):
        if other := spellings.get(plain_spelling(identity)):
            yield Overlap(
                f"{other.identity!r} at {place(dataset, other)} and {identity!r} at "
                f"{place(dataset, in_tested[identity])} look like one identity in different splits. "
                f"Keep each person in one split, or if they are two people, {_OVERRIDE}.",
                False,
            )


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


def _refuse_shared_footage(trained_on: str, dataset: Dataset, test: Sequence[int], seen: np.ndarray) -> None:
    if shared := shared_stretches(dataset, test, seen):
        example = shared[0]
        raise UserError(
            f"The training data ({trained_on}) was cut from the same recording as the test data "
            f"({dataset.name}), and from the same time in it: {place(dataset, example.first)} is seen from "
            f"{example.start / 1e6:.1f} s to {example.end / 1e6:.1f} s. The model would have seen the test "
            "people. Train on another recording or another stretch of this one, or import the video once "
            "and split it with --train-fraction."
        )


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


def _scoped(scopes: Iterable[str], spellings: set[str]) -> set[str]:
    return {f"{scope}\n{spelling}" for scope in scopes if scope for spelling in spellings}


def _hashes(texts: set[str]) -> np.ndarray:
    return np.array(sorted(map(hashed_number, texts)), np.uint64)


def _label_hashes(dataset: Dataset, indices: Sequence[int]) -> np.ndarray:
    people = _scoped((dataset.name, folder_of(dataset)), _spellings(first_entries(dataset, indices)))
    return _hashes(people.union(dataset.reader.picture_keys([dataset.entries[index] for index in indices])))
