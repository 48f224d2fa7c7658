"""Check a data set's labels, and report all their problems at once."""

from collections.abc import Iterable, Iterator, Sequence

from reidbench._util.names import listed
from reidbench.data.dataset import Dataset, Entry, Split, grouped
from reidbench.errors import UserError

_MOST_SHOWN = 5


def first_few(problems: Sequence[str], advice: str = "") -> str:
    """Join the first few problems. If there are more, count them and add `advice`."""
    hidden = len(problems) - _MOST_SHOWN
    return "\n".join(problems[:_MOST_SHOWN]) + (f"\n... and {hidden:,} more.{advice}" if hidden > 0 else "")


class DataProblems(UserError):
    """Holds every problem and the valid part of the data, which `data check` goes on to examine."""

    def __init__(self, problems: Sequence[str], dataset: Dataset | None = None) -> None:
        self.problems, self.dataset = list(problems), dataset
        super().__init__(first_few(problems, " `reidbench data check` lists all."))

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return DataProblems, (self.problems,)  # a worker's error travels without its data set


def place(dataset: Dataset, entry: Entry) -> str:
    """Name an entry for a message: by its manifest row, if it has one, and its path."""
    row = dataset.rows.get(entry.path)
    return f"row {row} ({entry.path})" if row else entry.path


def first_entries(dataset: Dataset, indices: Sequence[int]) -> dict[str, Entry]:
    """Map each identity among the entries at `indices` to its first entry."""
    entries = (dataset.entries[index] for index in reversed(indices))
    return {entry.identity: entry for entry in entries if entry.identity}


def require_separate_identities(dataset: Dataset, training: Iterable[int], test: Iterable[int]) -> None:
    """Refuse training and test entries that have an identity in common."""
    entries = dataset.entries
    learnt, tested = ({entries[index].identity for index in side} for side in (training, test))
    if shared := (learnt & tested) - {""}:
        raise UserError(
            f"{dataset.name} has identities in both the train or val split and the test split: "
            f"{listed(shared)}. Keep each person in one split."
        )


def identities_in_both(dataset: Dataset, one: Split, other: Split) -> Iterator[str]:
    """Yield a message for each identity that is in both splits of a fold."""
    for fold, splits in enumerate(dataset.splits_by_fold, 1):
        sides = ([index for index, split in enumerate(splits) if split == name] for name in (one, other))
        in_one, in_other = (first_entries(dataset, side) for side in sides)
        for identity in sorted(in_one.keys() & in_other.keys()):
            where = f" of split {fold}" if dataset.fold_splits else ""
            places = f"{place(dataset, in_one[identity])} and {place(dataset, in_other[identity])}"
            yield (
                f"Identity '{identity}' is in both {one} and {other}{where}: {places}. "
                "Keep each identity in one split."
            )


def people_without_images(named: Iterable[str], entries: Sequence[Entry], where: str) -> list[str]:
    """Return a note if some of the `named` identities have no entry."""
    absent = set(named) - {entry.identity for entry in entries}
    if not absent:
        return []
    return [f"People left out, as they {where} but have no images: {len(absent):,} ({listed(absent, 3)})."]


def _unlabelled_test_images(dataset: Dataset) -> Iterator[str]:
    """Report test images without an identity. A wholly unlabelled test split is valid, for translation."""
    test = [entry for entry in dataset.entries if entry.split == "test"]
    if any(entry.identity for entry in test):
        for entry in test:
            if not entry.identity:
                yield f"No identity for the test image {place(dataset, entry)}. Give one, or make it train."


def _broken_pairs(dataset: Dataset) -> Iterator[str]:
    pairs = grouped((entry.pair, entry) for entry in dataset.entries if entry.pair)
    for pair, (first, *others) in pairs.items():
        if not others:
            continue
        if len(others) > 1 or others[0].modality == first.modality:
            fault = "is not one visible and one infrared image"
        elif len({first.identity, others[0].identity} - {""}) > 1:
            fault = "has two identities"
        elif others[0].split != first.split:
            fault = "is in two splits"
        else:
            continue
        places = ", ".join(place(dataset, entry) for entry in (first, *others[:2]))
        yield f"Pair '{pair}' {fault}: {places}. A pair key joins two images of one person at one instant."


def sound(dataset: Dataset, problems: Sequence[str] = ()) -> Dataset:
    """Return the data set. Raise if there are `problems`, or if its labels would make a result wrong."""
    found = [
        *problems,
        *_unlabelled_test_images(dataset),
        *_broken_pairs(dataset),
        *identities_in_both(dataset, "train", "test"),
        *identities_in_both(dataset, "val", "test"),
    ]
    if found:
        raise DataProblems(found, dataset)
    if not dataset.entries:
        raise UserError(f"The data set '{dataset.name}' has no images.")
    return dataset
