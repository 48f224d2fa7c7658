"""Decide which records are seeds of one model, and give each model a name that tells it from the others.

Boards, a paper's table, `compare` and the end of `run` all get their rows from here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean, stdev
from typing import Generic, TypeVar

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.runs.provenance import Provenance, SourceFile, setting_text
from reidbench.runs.record import Record
from reidbench.scoring.metrics import ALL_HEADINGS

Kind = TypeVar("Kind", bound=Provenance)
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Trait = Callable[[Provenance], str]

RUN = "a run"
_ORIGINS = {"run": RUN, "checkpoint": "a checkpoint", "model": "a live model", "features": "features"}
_LABEL = attrgetter("label")
# A record's `overrides` are named after their options, except for these.
_OPTIONS = {"lookalikes": "allow-lookalikes", "trust-offset": "trust-alignment"}


@dataclass(frozen=True)
class Row(Generic[Kind]):
    name: str  # unique in its table
    records: Sequence[Kind]  # one for each seed that gave a distinct result
    repeats: Sequence[Kind] = ()  # records with other seeds but the same result

    @classmethod
    def of(cls, name: str, records: Sequence[Kind]) -> Row[Kind]:
        alike = grouped(records, lambda record: (_training(record), _outcome(record))).values()
        return cls(name, [group[0] for group in alike], [record for group in alike for record in group[1:]])

    @property
    def first(self) -> Kind:
        """The record with the lowest seed. It stands for all of them in what they share."""
        return self.records[0]

    @property
    def all_records(self) -> list[Kind]:
        return [*self.records, *self.repeats]

    @property
    def seeds(self) -> str:
        return ", ".join(dict.fromkeys(map(seed_text, self.records)))

    def values(self, metric: str) -> list[float]:
        return [record.metrics[metric] for record in self.records]

    def mean(self, metric: str) -> float:
        return fmean(self.values(metric))

    def spread_in_percent(self, metric: str) -> float | None:
        """The sample standard deviation over the seeds, if there are several."""
        return 100 * stdev(self.values(metric)) if len(self.records) > 1 else None

    @property
    def notes(self) -> dict[str, str | None]:
        """The notes of its records, its `caveats`, and which runs were not counted, each with any code."""
        written = [note for record in self.all_records for note in record.notes]
        codes = {note: code for record in self.all_records for note, code in record.note_codes.items()}
        return {note: codes.get(note) for note in [*written, *self.caveats, *self.repeats_note]}

    @property
    def repeats_note(self) -> list[str]:
        seeds = ", ".join(dict.fromkeys(str(record.seed) for record in self.repeats))
        return [f"Runs that only repeat a result are not counted as seeds (--seed {seeds})."] if seeds else []

    @property
    def caveats(self) -> list[str]:
        """What a reader must know about how the row was made, from the fields of its records."""
        caveats = [text for record in self.all_records for text in _caveats(record)]
        if len(set(map(_training, self.records))) < len(self.records) and _training(self.first):
            caveats.append("Some of its seeds share one training, so they understate the luck of training.")
        return list(dict.fromkeys(caveats))


def _caveats(record: Provenance) -> Iterator[str]:
    for code in record.overrides:
        if code == "reuse":
            yield "With --reuse, the user states that no edit since an earlier run affects the results."
        else:
            yield f"The user turned off a check with --{_OPTIONS.get(code, code).replace('_', '-', 1)}."
    if record.unchecked:
        yield f"These checks for test data in the training could not be made: {', '.join(record.unchecked)}."
    if isinstance(record, Record) and record.chosen:
        metric, count = ALL_HEADINGS.get(record.chosen.metric, "score"), len(record.chosen.candidates)
        yield f"Its settings had the best {metric} of {count} candidates on the validation split."


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def conditions(record: Record) -> dict[str, str]:
    """What two records must share for their scores to be compared."""
    return {
        "data": record.data.fingerprint,
        "protocol": record.protocol.fingerprint,
        "split": record.split_fingerprint,
        "definition of AP": record.ap,
    }


def conditions_digest(record: Record) -> str:
    return digest(conditions(record))


def main_metrics(record: Record) -> tuple[str, str]:
    """The metric that orders rows, and the one that breaks its ties."""
    return ("dir_far10", "dir_far1") if record.dir_curve else ("rank1", "map")


def has_earlier_draws(record: Record) -> bool:
    """Whether a real run from before tracks were known drew a probe from its gallery image's camera."""
    probes = record.protocol.resolved.get("probes") or {}
    if record.data.simulated or "unit" in probes or not probes.get("prefer_other_cameras"):
        return False
    for trial in record.scores.trials:
        pairs = zip(np.repeat(trial.cameras, trial.match_counts), trial.match_cameras, strict=True)
        if any(of_match in of_probes.split("+") for of_probes, of_match in pairs):
            return True
    return False


def seed_text(record: Provenance) -> str:
    """The seed of the run, and that of its training where `--weights` made them differ."""
    trained = ", ".join(dict.fromkeys(str(fold.seed) for fold in record.training))
    return str(record.seed) if trained in ("", str(record.seed)) else f"{trained} (tested with {record.seed})"


def origin_of(record: Provenance) -> str:
    """Where its results came from, in words."""
    return _ORIGINS[record.origin] if isinstance(record, Record) else RUN


def sources_of(record: Provenance) -> Sequence[SourceFile]:
    return record.sources if isinstance(record, Record) else ()


def outside_training(record: Provenance) -> str:
    """The title of the data set that the model learnt from, if it was scored on another one."""
    if not (record.outside_training and record.training):
        return ""
    return record.training[0].data.title.replace("simulator (simulated)", "simulator")


def is_named(record: Provenance) -> bool:
    """Whether its user named the model, and so said which results belong together."""
    return bool(record.options.get("name")) or record.method.parameters.get("name") == record.method.name


def code_tag(record: Provenance) -> str:
    """The start of a digest of the model's source code. Earlier releases recorded only its key."""
    method = record.method
    return (method.source or method.key or digest(method.parameters))[:6]


def with_same_code(records: Sequence[Kind], groups: Iterable[Sequence[str]]) -> list[Kind]:
    """Apply the user's statement that the edits between the `code_tag`s of each group changed nothing."""
    records = list(records)
    for tags in groups:
        if missing := set(tags) - set(map(code_tag, records)):
            notice(f"No record has the code {' or '.join(sorted(missing))}. Copy it from a row's name.")
        keys = {record.method.key for record in records if code_tag(record) in tags} - {None}
        note = f"The user states that the code versions {' and '.join(tags)} give the same results."
        for number, record in enumerate(records):
            if record.method.key in keys:
                method = record.method.model_copy(update={"key": digest(tags), "source": tags[0]})
                records[number] = record.model_copy(update={"method": method, "notes": [*record.notes, note]})
    return records


def without_copies(records: Iterable[Kind], label: Callable[[Kind], str] = _LABEL) -> list[Kind]:
    """Keep only the newest of the records that hold one model's result under one seed."""

    def identity(record: Kind) -> Hashable:
        method = record.method
        code = None if method.builtin else method.key or digest(method.parameters)
        model = label(record), method.preset, code, origin_of(record), _source_digests(record)
        data = record.split_fingerprint, *(fold.fingerprint for fold in record.training)
        scored = tuple(conditions(record).values()) if isinstance(record, Record) else ()
        return model, data, scored, _seeds(record), _outcome(record)

    return [max(copies, key=attrgetter("created")) for copies in grouped(records, identity).values()]


def gather(records: Iterable[Kind], label: Callable[[Kind], str] = _LABEL) -> list[Row[Kind]]:
    """Group comparable records into rows. Records share a row if they differ only in their seeds."""
    groups = named_groups(without_copies(records, label), label)
    return [Row.of(name, group) for name, group in groups.items()]


def named_groups(
    records: Iterable[Kind],
    label: Callable[[Kind], str] = _LABEL,
    column: Callable[[Kind], Hashable] = lambda record: None,
) -> dict[str, list[Kind]]:
    """Group records of one data set by model. A name is the label, and in brackets what tells it apart.

    `column` tells apart the protocols, under each of which a model has one record for each seed.
    """
    records = sorted(records, key=_seeds)
    trainings = [fold for record in records for fold in record.training[:1] if fold.identities]
    sizes = Counter(data for data, _ in {(fold.data.fingerprint, fold.identities) for fold in trainings})

    def size(record: Kind) -> list[str]:
        """Its number of training identities, if another record has another number from the same data."""
        folds = [fold for fold in record.training[:1] if fold.identities and sizes[fold.data.fingerprint] > 1]
        return [f"{fold.identities:,} identities" for fold in folds]

    groups: dict[str, list[Kind]] = {}
    for same_label in grouped(records, lambda record: (label(record), *size(record))).values():
        for traits, alike in _split_by_traits(same_label, _traits(same_label)):
            for model, group in _split_by_model(alike, column):
                tags = ", ".join(filter(None, [*size(group[0]), *traits, *model]))
                name = f"{label(group[0])} [{tags}]" if tags else label(group[0])
                while name in groups:  # a user may have chosen the very name that another model's traits give
                    name += "'"
                groups[name] = group
    return groups


def _traits(records: Sequence[Provenance]) -> list[Trait]:
    """Return what can tell these records apart although they have one label, the most readable first."""
    if len(records) == 1:
        return []
    # A parameter that a later release added says nothing about the records before it.
    first, *others = (record.method.parameters for record in records)
    shared = [name for name in first if all(name in other for other in others)]
    differing = [name for name in shared if any(other[name] != first[name] for other in others)]
    tags = {record.method.key: code_tag(record) for record in reversed(records)}

    def is_told_by_name(record: Provenance) -> bool:
        return is_named(record) or (isinstance(record, Record) and record.origin == "features")

    def parameters(record: Provenance) -> str:
        names = () if is_told_by_name(record) else differing
        return ", ".join(f"{name}={setting_text(record.method.parameters[name])}" for name in names)

    def code(record: Provenance) -> str:
        if is_told_by_name(record):
            return "named"
        if not record.method.key:
            return f"code {digest(code_tag(record), record.method.parameters)[:6]}"
        return "built-in" if record.method.builtin else f"code {tags[record.method.key]}"

    return [
        lambda record: f"from {origin_of(record)}",
        lambda record: f"preset {record.method.preset}",
        lambda record: f"trained on {record.training[0].data.name if record.training else 'nothing'}",
        lambda record: record.hardware.precision or "no network",
        lambda record: f"metric {record.method.parameters.get('metric')}",
        lambda record: "" if is_told_by_name(record) else f"version {record.method.version}",
        parameters,
        code,
        lambda record: f"training set {digest([fold.fingerprint for fold in record.training])[:6]}",
    ]


def _split_by_traits(records: list[Kind], traits: Sequence[Trait]) -> Iterator[tuple[list[str], list[Kind]]]:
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
        for number, run in enumerate(_separate_runs(records, column), 1):
            yield [f"run {number}"], run
        return
    names = [next((source.file for source in sources_of(group[0])), "no file") for group in by_files]
    for name, group in zip(names, by_files, strict=True):
        tag = name if names.count(name) == 1 else f"{name} {digest(_source_digests(group[0]))[:6]}"
        for numbers, alike in _split_by_model(group, column):
            yield [tag, *numbers], alike


def _separate_runs(records: list[Kind], column: Callable[[Kind], Hashable]) -> list[list[Kind]]:
    """If all of a model's seeds were run again, each round is a row. Otherwise each record is one."""
    by_age = sorted(records, key=attrgetter("created"))
    cells = grouped(by_age, lambda record: (column(record), _seeds(record))).values()
    rounds = [sorted(run, key=_seeds) for run in zip(*cells, strict=False)]
    if sum(map(len, rounds)) == len(records) and all(_are_seeds_of_one_model(run, column) for run in rounds):
        return rounds
    columns = grouped(records, column).values()
    return [[runs[n] for runs in columns if n < len(runs)] for n in range(max(map(len, columns)))]


def _are_seeds_of_one_model(records: Sequence[Kind], column: Callable[[Kind], Hashable]) -> bool:
    by_seed = grouped(records, _seeds).values()
    if any(len(set(map(column, group))) < len(group) for group in by_seed):  # a seed run twice is not two
        return False
    if all(map(is_named, records)):
        return True
    if any(len(set(map(_source_digests, group))) > 1 for group in by_seed):
        return False
    # A class or a model passed in from Python may have no key. Then its code may differ between records.
    is_live = isinstance(records[0], Record) and records[0].origin == "model"
    is_known = all(record.method.key for record in records) and not is_live
    files = set(map(_source_digests, records))
    return len(by_seed) == 1 or is_known or (len(files) == 1 and all(files))


def _seeds(record: Provenance) -> tuple[int, ...]:
    return record.seed, *(fold.seed for fold in record.training)  # they differ for --weights


def _outcome(record: Provenance) -> Hashable:
    if isinstance(record, Record):
        return tuple((trial["queries"], trial["matches"]) for trial in record.trials)
    return tuple(record.metrics.items())


def _source_digests(record: Provenance) -> tuple[str, ...]:
    return tuple(source.digest for source in sources_of(record))


def _training(record: Provenance) -> tuple[str | int, ...]:
    """Identify each fold's training by its weights' digest, or by its seed if there is none."""
    return tuple(fold.weights or fold.seed for fold in record.training) or _source_digests(record)
