"""Read every file of a data set, and gather all that is wrong with it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from reidbench.data.dataset import Dataset, Entry
from reidbench.data.infrared import PLAUSIBLE_MEAN_CELSIUS
from reidbench.data.open import open_dataset
from reidbench.data.problems import DataProblems, place, shared_identities
from reidbench.errors import UserError
from reidbench.progress import progress
from reidbench.threads import thread_map

_MOST_SHAPE_MISMATCH = 0.05


@dataclass
class Findings:
    dataset: Dataset
    problems: list[str]  # would stop a run, or make its result wrong
    warnings: list[str] = field(default_factory=list)
    readable: list[Entry] = field(default_factory=list)
    infrared_range: tuple[float, float] | None = None


class _Seen(NamedTuple):
    """What is kept of an image, so that no pixels are."""

    digest: str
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
    seen: dict[Entry, _Seen] = {}
    with progress("Reading images", len(dataset.entries)) as advance:
        results = thread_map(partial(_examine, dataset, advance), dataset.entries)
    for entry, (image, faults) in zip(dataset.entries, results, strict=True):
        findings.problems += faults
        if image:
            seen[entry] = image
    findings.readable = list(seen)
    if infrared := [image for entry, image in seen.items() if entry.modality == "infrared"]:
        findings.infrared_range = min(image.low for image in infrared), max(image.high for image in infrared)
    _note_unlikely_temperatures(findings)
    _note_duplicates(findings, seen)
    findings.warnings += [*shared_identities(dataset, "train", "val"), *_lookalikes(dataset)]
    findings.warnings += _oddities(dataset, seen)
    return findings


def _examine(
    dataset: Dataset, advance: Callable[[int], None], entry: Entry
) -> tuple[_Seen | None, list[str]]:
    advance(1)
    where = f"Row {dataset.rows[entry.path]}: " if entry.path in dataset.rows else ""
    faults = []
    try:
        pixels = np.ascontiguousarray(dataset.reader.image(entry).pixels)
    except UserError as error:
        return None, [f"{where}{error}"]
    for read in (dataset.reader.mask, dataset.reader.segmentation):
        try:
            read(entry)
        except UserError as error:
            faults.append(f"{where}{error}")
    content = f"{pixels.shape}{xxhash.xxh3_128_hexdigest(pixels.data)}"
    return _Seen(content, pixels.shape[1] / pixels.shape[0], float(pixels.min()), float(pixels.max())), faults


def _note_unlikely_temperatures(findings: Findings) -> None:
    if findings.infrared_range and findings.dataset.calibrated:
        (low, high), (coldest, hottest) = findings.infrared_range, PLAUSIBLE_MEAN_CELSIUS
        if high < coldest or low > hottest:
            findings.warnings.append(
                f"No temperature lies between {coldest:g} and {hottest:g} °C. "
                "Are infrared_scale and infrared_offset right for these files?"
            )


def _note_duplicates(findings: Findings, seen: Mapping[Entry, _Seen]) -> None:
    """By pixels, so that a copy saved in another lossless format is found too."""
    dataset = findings.dataset
    folds = dataset.splits_by_fold
    first: dict[str, int] = {}
    for index, entry in enumerate(dataset.entries):
        image = seen.get(entry)
        if not image or image.low == image.high or (other := first.setdefault(image.digest, index)) == index:
            continue
        original = dataset.entries[other]
        same = f"The same picture is at {place(dataset, original)} and {place(dataset, entry)}"
        if any(splits[index] and splits[other] and splits[index] != splits[other] for splits in folds):
            findings.problems.append(f"{same}, in different splits. Keep one.")
        elif original.identity != entry.identity:
            findings.warnings.append(f"{same}, under different identities.")
        else:
            findings.warnings.append(f"{same}.")


def _oddities(dataset: Dataset, seen: Mapping[Entry, _Seen]) -> Iterator[str]:
    aspects: dict[str, float] = {}
    for entry, image in seen.items():
        if image.low == image.high:
            yield f"The image at {place(dataset, entry)} is blank."
        twin_aspect = aspects.setdefault(entry.pair, image.aspect) if entry.pair else image.aspect
        if abs(twin_aspect / image.aspect - 1) > _MOST_SHAPE_MISMATCH:
            yield f"The image at {place(dataset, entry)} differs in shape from its twin. Are they aligned?"
    halves = Counter(entry.pair for entry in dataset.entries)
    modalities = defaultdict(set)
    for entry in dataset.entries:
        if entry.pair and halves[entry.pair] == 1:
            yield f"Pair '{entry.pair}' has only one image: {place(dataset, entry)}."
        if entry.split == "test" and entry.identity:
            modalities[entry.identity].add(entry.modality)
    for identity, found in sorted(modalities.items()):
        if len(found) == 1:
            yield f"Test identity '{identity}' has only {found.pop()} images, so it can never be matched."


def _lookalikes(dataset: Dataset) -> Iterator[str]:
    """Labels are text, so a slip in typing one makes a new person or camera."""
    for column in ("identity", "camera"):
        spellings = defaultdict(list)
        for label in sorted({getattr(entry, column) for entry in dataset.entries} - {""}):
            plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
            spellings[plain.removesuffix(".0").lstrip("0")].append(label)
        for labels in spellings.values():
            if len(labels) > 1:
                yield f"The {column} labels {' and '.join(map(repr, labels))} look alike, yet differ."
