"""Read every file of a data set, and gather all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from reidbench.data.check.twins import misalignments
from reidbench.data.dataset import SPLITS, Dataset, Entry, Reader
from reidbench.data.each_image import each_image
from reidbench.data.fingerprints import Fingerprint, Fingerprints
from reidbench.data.io.infrared import PLAUSIBLE_MEAN_CELSIUS
from reidbench.data.leaks import overlaps, plain_spelling
from reidbench.data.open import open_dataset
from reidbench.data.problems import DataProblems, identities_in_both, place
from reidbench.errors import UserError

_MOST_SHAPE_MISMATCH = 0.05
_TUNING = "`--split val` refuses this."


@dataclass
class Findings:
    dataset: Dataset
    problems: list[str]  # would stop a run, or make its result wrong
    warnings: list[str] = field(default_factory=list)
    readable: list[Entry] = field(default_factory=list)
    infrared_range: tuple[float, float] | None = None


class _ImageSummary(NamedTuple):
    """What the checks need to know of an image, so that its pixels need not stay in memory."""

    fingerprint: Fingerprint
    aspect: float
    low: float
    high: float


def check_dataset(source: str | Path, options: Mapping[str, Any]) -> Findings:
    try:
        findings = Findings(open_dataset(source, options), [])
    except DataProblems as error:
        if error.dataset is None:
            raise
        findings = Findings(error.dataset, error.problems)
    dataset = findings.dataset
    seen: dict[Entry, _ImageSummary] = {}
    results = each_image(_examine, dataset.reader, dataset.entries, "Reading images")
    for entry, (image, faults) in zip(dataset.entries, results, strict=True):
        for fault in faults:
            row = dataset.rows.get(entry.path)
            findings.problems.append(f"Row {row}: {fault}" if row else fault)
        if image:
            seen[entry] = image
    findings.readable = list(seen)
    if infrared := [image for entry, image in seen.items() if entry.modality == "infrared"]:
        findings.infrared_range = min(image.low for image in infrared), max(image.high for image in infrared)
    _note_unlikely_temperatures(findings)
    _note_overlaps(findings, seen)
    if not dataset.listing:  # a published video set cannot be imported again, and its protocols use no twins
        problems, warnings = misalignments(dataset.reader, findings.readable)
        findings.problems += problems
        findings.warnings += warnings
    findings.warnings += _duplicates(dataset, seen)
    findings.warnings += [f"{shared} {_TUNING}" for shared in identities_in_both(dataset, "train", "val")]
    findings.warnings += _similar_labels(dataset)
    findings.warnings += _oddities(dataset, seen)
    return findings


def _examine(reader: Reader, entry: Entry) -> tuple[_ImageSummary | None, list[str]]:
    faults = []
    try:
        image = reader.image(entry)
    except UserError as error:
        return None, [str(error)]
    for read in (reader.mask, reader.segmentation):
        try:
            read(entry)
        except UserError as error:
            faults.append(str(error))
    height, width = image.pixels.shape[:2]
    return _ImageSummary(
        Fingerprint.of(image), width / height, float(image.pixels.min()), float(image.pixels.max())
    ), faults


def _note_unlikely_temperatures(findings: Findings) -> None:
    if findings.infrared_range and findings.dataset.calibrated:
        (low, high), (coldest, hottest) = findings.infrared_range, PLAUSIBLE_MEAN_CELSIUS
        if high < coldest or low > hottest:
            findings.warnings.append(
                f"No temperature lies between {coldest:g} and {hottest:g} °C. "
                "Are infrared_scale and infrared_offset right for these files?"
            )


def _note_overlaps(findings: Findings, seen: Mapping[Entry, _ImageSummary]) -> None:
    dataset = findings.dataset

    def prints(indices: Sequence[int]) -> Fingerprints:
        return Fingerprints.stacked([seen[dataset.entries[index]].fingerprint for index in indices])

    problems, warnings = [], []
    for splits in dataset.splits_by_fold:
        train, val, test = (
            [index for index, split in enumerate(splits) if split == name and dataset.entries[index] in seen]
            for name in SPLITS
        )
        problems += [overlap.message for overlap in overlaps(dataset, train + val, test, prints)]
        for overlap in overlaps(dataset, train, val, prints):
            if overlap.certain:
                problems.append(overlap.message)
            else:
                warnings.append(f"{overlap.message} {_TUNING}")
    findings.problems += dict.fromkeys(problems)
    findings.warnings += dict.fromkeys(warnings)


def _duplicates(dataset: Dataset, seen: Mapping[Entry, _ImageSummary]) -> Iterator[str]:
    """Report images that appear twice in one split."""
    first: dict[tuple[object, ...], Entry] = {}
    for entry, *splits in zip(dataset.entries, *dataset.splits_by_fold, strict=True):
        pixels = seen[entry].fingerprint.pixels if entry in seen else 0
        if pixels and (original := first.setdefault((pixels, *splits), entry)) is not entry:
            same = f"The same picture is at {place(dataset, original)} and {place(dataset, entry)}"
            yield (
                f"{same}." if original.identity == entry.identity else f"{same}, under different identities."
            )


def _oddities(dataset: Dataset, seen: Mapping[Entry, _ImageSummary]) -> Iterator[str]:
    aspects: dict[str, float] = {}
    for entry, image in seen.items():
        if image.low == image.high:
            yield f"The image at {place(dataset, entry)} is blank."
        twin_aspect = aspects.setdefault(entry.pair, image.aspect) if entry.pair else image.aspect
        if abs(twin_aspect / image.aspect - 1) > _MOST_SHAPE_MISMATCH:
            yield f"The image at {place(dataset, entry)} differs in shape from its twin. Are they aligned?"
    pair_sizes = Counter(entry.pair for entry in dataset.entries)
    modalities = defaultdict(set)
    for entry in dataset.entries:
        if entry.pair and pair_sizes[entry.pair] == 1:
            yield f"Pair '{entry.pair}' has only one image: {place(dataset, entry)}."
        if entry.split == "test" and entry.identity:
            modalities[entry.identity].add(entry.modality)
    for identity, found in sorted(modalities.items()):
        if len(found) == 1:
            yield f"Test identity '{identity}' has only {found.pop()} images, so it can never be matched."


def _similar_labels(dataset: Dataset) -> Iterator[str]:
    """Report labels that differ only in spelling, since a typing slip makes a new person or camera."""
    for column in ("identity", "camera"):
        spellings = defaultdict(list)
        for label in sorted({getattr(entry, column) for entry in dataset.entries} - {""}):
            spellings[plain_spelling(label).lstrip("0")].append(label)
        for labels in spellings.values():
            if len(labels) > 1:
                yield f"The {column} labels {' and '.join(map(repr, labels))} look alike, yet differ."
