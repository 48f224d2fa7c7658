"""Decide which records are seeds of one model, and give each model a name that tells it from the others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from reidbench._util.hashing import digest
from reidbench.runs.record import Provenance, Record, SourceFile

Kind = TypeVar("Kind", bound=Provenance)
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

ORIGINS = {"run": "a run", "checkpoint": "a checkpoint", "model": "a live model", "features": "features"}


@dataclass(frozen=True)
class Row(Generic[Kind]):
    name: str  # unique on its board
    records: Sequence[Kind]  # one for each seed that gave a distinct result
    repeats: Sequence[Kind] = ()  # records with other seeds but the same result

    @classmethod
    def of(cls, name: str, records: Sequence[Kind]) -> Row[Kind]:
        if len(records) == 1:  # and so its ranks need no digest
            return cls(name, records)
        alike = grouped(records, lambda record: (_training(record), outcome(record))).values()
        return cls(name, [group[0] for group in alike], [record for group in alike for record in group[1:]])

    @property
    def seeds(self) -> str:
        return ", ".join(dict.fromkeys(map(seed_text, self.records)))

    @property
    def notes(self) -> list[str]:
        notes = [note for record in (*self.records, *self.repeats) for note in record.notes]
        if self.repeats:
            seeds = ", ".join(dict.fromkeys(str(record.seed) for record in self.repeats))
            notes.append(f"Runs that only repeat a result are not counted as seeds (--seed {seeds}).")
        if len(set(map(_training, self.records))) < len(self.records) and _training(self.records[0]):
            notes.append("Some of its seeds share one training, so they understate the luck of training.")
        return list(dict.fromkeys(notes))


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def seed_text(record: Provenance) -> str:
    """The seed of the run, and that of its training where `--weights` made them differ."""
    trained = ", ".join(dict.fromkeys(str(fold.seed) for fold in record.training))
    if trained in ("", str(record.seed)):
        return str(record.seed)
    return f"{trained} (tested with {record.seed})"


def origin_text(record: Provenance) -> str:
    return ORIGINS[record.origin if isinstance(record, Record) else "run"]


def sources_of(record: Provenance) -> Sequence[SourceFile]:
    return record.sources if isinstance(record, Record) else ()


def outcome(record: Provenance) -> str:
    return digest(record.trials if isinstance(record, Record) else record.metrics)


def gather(records: Iterable[Kind], label: Callable[[Kind], str]) -> list[Row[Kind]]:
    """Group the records of one board into rows. Records share a row if they differ only in their seeds."""
    return [Row.of(name, group) for name, group in named_groups(records, label).items()]


def named_groups(
    records: Iterable[Kind],
    label: Callable[[Kind], str],
    column: Callable[[Kind], Hashable] = lambda record: None,
) -> dict[str, list[Kind]]:
    """Group records of one data set by model, under names that say how the models differ.

    `column` tells apart the protocols, under each of which a model has one record for each seed.
    """
    records = sorted(records, key=seeds_of)
    counts = grouped(filter(None, map(_trained_identities, records)), lambda trained: trained[0])

    def size(record: Kind) -> list[str]:
        trained = _trained_identities(record)
        return [f"{trained[1]:,} identities"] if trained and len(set(counts[trained[0]])) > 1 else []

    groups: dict[str, list[Kind]] = {}
    for same_label in grouped(records, lambda record: (label(record), *size(record))).values():
        name = label(same_label[0])
        for traits, alike in _split_by_traits(same_label, _TRAITS):
            for model, group in _split_by_model(alike, column):
                tags = ", ".join([*size(group[0]), *traits, *model])
                groups[_unused(f"{name} [{tags}]" if tags else name, groups)] = group
    return groups


def seeds_of(record: Provenance) -> tuple[int, ...]:
    return record.seed, *(fold.seed for fold in record.training)  # they differ for --weights


def is_named(record: Provenance) -> bool:
    """Whether its user named the model, and so said which results belong together."""
    return bool(record.options.get("name")) or record.method.parameters.get("name") == record.method.name


def _unused(name: str, taken: Iterable[str]) -> str:
    """A user may have chosen the very name that another model gets from its traits."""
    return _unused(f"{name}'", taken) if name in taken else name


def _trained_identities(record: Provenance) -> tuple[str, int] | None:
    """The training data's fingerprint and number of identities, if they are known."""
    first = record.training[0] if record.training else None
    return (first.data.fingerprint, first.identities) if first and first.identities else None


def _trained_on(record: Provenance) -> str:
    return record.training[0].data.name if record.training else "nothing"


def _code(record: Provenance) -> str:
    if is_named(record) or origin_text(record) == ORIGINS["features"]:
        return "named"
    return f"code {(record.method.key or digest(record.method.parameters))[:6]}"


# Traits that can distinguish two rows with the same label, the most readable first.
_TRAITS: tuple[Callable[[Provenance], str], ...] = (
    lambda record: f"from {origin_text(record)}",
    lambda record: f"preset {record.method.preset}",
    lambda record: f"trained on {_trained_on(record)}",
    lambda record: record.hardware.precision or "no network",
    lambda record: f"metric {record.method.parameters.get('metric')}",
    _code,
    lambda record: f"training set {digest([fold.fingerprint for fold in record.training])[:6]}",
)


def _split_by_traits(
    records: list[Kind], traits: Sequence[Callable[[Provenance], str]]
) -> Iterator[tuple[list[str], list[Kind]]]:
    """Yield the groups that are alike in all traits, each with the traits that set it apart."""
    if not traits:
        yield [], records
        return
    groups = grouped(records, traits[0])
    for trait, group in groups.items():
        for later, alike in _split_by_traits(group, traits[1:]):
            yield [trait, *later] if len(groups) > 1 else later, alike


def _split_by_model(
    records: list[Kind], column: Callable[[Kind], Hashable]
) -> Iterator[tuple[list[str], list[Kind]]]:
    """Split records that are not seeds of one model by their files, and failing that by number."""
    if _are_seeds_of_one_model(records, column):
        yield [], records
        return
    by_files = list(grouped(records, _source_digests).values())
    if len(by_files) == 1:
        columns = grouped(records, column).values()
        for number in range(max(map(len, columns))):
            yield [f"run {number + 1}"], [own[number] for own in columns if number < len(own)]
        return
    names = [next((source.file for source in sources_of(group[0])), "no file") for group in by_files]
    for name, group in zip(names, by_files, strict=True):
        tag = name if names.count(name) == 1 else f"{name} {digest(_source_digests(group[0]))[:6]}"
        for numbers, alike in _split_by_model(group, column):
            yield [tag, *numbers], alike


def _are_seeds_of_one_model(records: Sequence[Kind], column: Callable[[Kind], Hashable]) -> bool:
    by_seed = grouped(records, seeds_of).values()
    if any(len(set(map(column, group))) < len(group) for group in by_seed):  # a seed run twice is not two
        return False
    if all(map(is_named, records)):
        return True
    if any(len(set(map(_source_digests, group))) > 1 for group in by_seed):
        return False
    # A class or a model passed in from Python has no key, so its code may differ between records.
    is_known = all(record.method.key for record in records) and origin_text(records[0]) != ORIGINS["model"]
    files = set(map(_source_digests, records))
    return len(by_seed) == 1 or is_known or (len(files) == 1 and all(files))


def _source_digests(record: Provenance) -> tuple[str, ...]:
    return tuple(source.digest for source in sources_of(record))


def _training(record: Provenance) -> tuple[str | int, ...]:
    """Identify each fold's training by its weights' digest, or by its seed if there is none."""
    return tuple(fold.weights or fold.seed for fold in record.training) or _source_digests(record)
