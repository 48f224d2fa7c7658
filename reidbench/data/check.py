"""`data check`: read every file of a data set, gather all that is wrong, and count what it holds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from reidbench._util.hashing import hashed_number
from reidbench._util.names import natural_order
from reidbench.data.dataset import SPLITS, Dataset, Entry, Reader, grouped
from reidbench.data.fingerprints import Fingerprints, Summary
from reidbench.data.image import Image
from reidbench.data.io.infrared import PLAUSIBLE_MEAN_CELSIUS
from reidbench.data.leaks import overlaps, plain_spelling
from reidbench.data.open import open_dataset
from reidbench.data.problems import DataProblems, identities_in_both, place
from reidbench.data.stored import each_image
from reidbench.errors import UserError

_MOST_SHAPE_MISMATCH = 0.05
LEGEND = "identity, then split (visible) or camera (infrared)"
_PEOPLE_PER_ROW, _PEOPLE_PER_SPLIT = 6, 12
_AMPLE_SIDE = 512
_TUNING = "`--split val` refuses this."


@dataclass
class Findings:
    dataset: Dataset
    problems: list[str]  # would stop a run, or make its result wrong
    warnings: list[str] = field(default_factory=list)
    readable: list[Entry] = field(default_factory=list)
    infrared_range: tuple[float, float] | None = None


def check_dataset(source: str | Path, options: Mapping[str, Any]) -> Findings:
    try:
        findings = Findings(open_dataset(source, options), [])
    except DataProblems as error:
        if error.dataset is None:
            raise
        findings = Findings(error.dataset, error.problems)
    dataset, summaries = findings.dataset, dict[int, Summary]()
    examined = each_image(_examine, dataset.reader, dataset.entries, "Reading images")
    for index, (summary, faults) in enumerate(examined):
        for fault in faults:
            row = dataset.rows.get(dataset.entries[index].path)
            findings.problems.append(f"Row {row}: {fault}" if row else fault)
        if summary:
            summaries[index] = summary
            findings.readable.append(dataset.entries[index])
    if infrared := [summaries[index] for index in summaries if dataset.entries[index].modality == "infrared"]:
        low, high = min(image.low for image in infrared), max(image.high for image in infrared)
        findings.infrared_range, (coldest, hottest) = (low, high), PLAUSIBLE_MEAN_CELSIUS
        if dataset.calibrated and (high < coldest or low > hottest):
            findings.warnings.append(
                f"No temperature lies between {coldest:g} and {hottest:g} °C. "
                "Are infrared_scale and infrared_offset right for these files?"
            )
    _note_overlaps(findings, summaries)
    findings.warnings += [f"{shared} {_TUNING}" for shared in identities_in_both(dataset, "train", "val")]
    findings.warnings += [*_similar_labels(dataset), *_odd_images(dataset, summaries), *_unmatched(dataset)]
    return findings


def _examine(reader: Reader, entry: Entry) -> tuple[Summary | None, list[str]]:
    """Return the image's summary, or None if it cannot be read, and the faults of the entry's files."""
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
    return Summary.of(image), faults


def _note_overlaps(findings: Findings, summaries: Mapping[int, Summary]) -> None:
    def prints(indices: Sequence[int]) -> Fingerprints:
        return Fingerprints.stacked([summaries[index] for index in indices])

    dataset, problems, warnings = findings.dataset, [], []
    for splits in dataset.splits_by_fold:
        train, val, test = ([index for index in summaries if splits[index] == name] for name in SPLITS)
        certain, doubtful = overlaps(dataset, train + val, test, prints)
        certain_in_val, doubtful_in_val = overlaps(dataset, train, val, prints)
        problems += certain + doubtful + certain_in_val
        warnings += [f"{message} {_TUNING}" for message in doubtful_in_val]
    findings.problems += dict.fromkeys(problems)
    findings.warnings += dict.fromkeys(warnings)


def _odd_images(dataset: Dataset, summaries: Mapping[int, Summary]) -> Iterator[str]:
    """Report images that appear twice in one split, are blank, or differ in shape from their twin."""
    originals: dict[tuple[object, ...], Entry] = {}
    aspects: dict[str, float] = {}
    splits = list(zip(*dataset.splits_by_fold, strict=True))
    for index, image in summaries.items():
        entry = dataset.entries[index]
        original = originals.setdefault((image.pixels, splits[index]), entry)
        if image.pixels and original is not entry:
            how = "" if original.identity == entry.identity else ", under different identities"
            yield f"The same picture is at {place(dataset, original)} and {place(dataset, entry)}{how}."
        if image.low == image.high:
            yield f"The image at {place(dataset, entry)} is blank."
        twin_aspect = aspects.setdefault(entry.pair, image.aspect)
        if entry.pair and abs(twin_aspect / image.aspect - 1) > _MOST_SHAPE_MISMATCH:
            yield f"The image at {place(dataset, entry)} differs in shape from its twin. Are they aligned?"


def _unmatched(dataset: Dataset) -> Iterator[str]:
    """Report pairs and test identities that have only one modality."""
    for pair, twins in grouped((entry.pair, entry) for entry in dataset.entries if entry.pair).items():
        if len(twins) == 1:
            yield f"Pair '{pair}' has only one image: {place(dataset, twins[0])}."
    seen = {(entry.identity, entry.modality) for entry in dataset.entries if entry.split == "test"}
    for identity, modalities in grouped(sorted(seen)).items():
        if identity and len(modalities) == 1:
            yield f"Test identity '{identity}' has only {modalities[0]} images, so it can never be matched."


def _similar_labels(dataset: Dataset) -> Iterator[str]:
    """Report labels that differ only in spelling, since a typing slip makes a new person or camera."""
    for column in ("identity", "camera"):
        labels = sorted({getattr(entry, column) for entry in dataset.entries} - {""})
        for alike in grouped((plain_spelling(label).lstrip("0"), label) for label in labels).values():
            if len(alike) > 1:
                yield f"The {column} labels {' and '.join(map(repr, alike))} look alike, yet differ."


class Count(NamedTuple):
    split: str
    camera: str  # "all" for the whole split
    identities: int
    visible: int
    infrared: int
    pairs: int


def counts(entries: Sequence[Entry], *, by_camera: bool = True) -> list[Count]:
    """Count each split as a whole, and then camera by camera."""
    rows, by_split = [], grouped((entry.split, entry) for entry in entries)
    for split in sorted(by_split, key=SPLITS.index):
        rows.append(_count(split, "all", by_split[split]))
        cameras = grouped((entry.camera, entry) for entry in by_split[split] if by_camera)
        if any(cameras):
            ordered = sorted(cameras, key=natural_order)
            rows += [_count(split, camera or "none", cameras[camera]) for camera in ordered]
    return rows


def _count(split: str, camera: str, entries: Sequence[Entry]) -> Count:
    visible = sum(entry.modality == "visible" for entry in entries)
    pairs = sum(size > 1 for size in Counter(entry.pair for entry in entries if entry.pair).values())
    identities = len({entry.identity for entry in entries} - {""})
    return Count(split, camera, identities, visible, len(entries) - visible, pairs)


def sheet_rows(reader: Reader, entries: Sequence[Entry]) -> list[list[tuple[Image, str] | None]]:
    """Choose the contact sheet: a visible and an infrared image of some people. None is an empty cell."""
    shuffled = sorted(entries, key=lambda entry: hashed_number(entry.pair or entry.path))
    cells = []
    for split in SPLITS:
        people = grouped((e.identity or e.pair or e.path, e) for e in shuffled if e.split == split)
        for person in list(people.values())[:_PEOPLE_PER_SPLIT]:
            first = {entry.modality: entry for entry in reversed(person)}
            tiles = [_tile(reader, first[modality]) for modality in sorted(first, reverse=True)]
            cells += [*tiles, None][:2]
    width = 2 * _PEOPLE_PER_ROW
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def _tile(reader: Reader, entry: Entry) -> tuple[Image, str]:
    image = reader.image(entry)
    step = max(1, max(image.pixels.shape) // _AMPLE_SIDE)  # whole photographs would add up to gigabytes
    detail = entry.split if entry.modality == "visible" else entry.camera
    small = replace(image, pixels=image.pixels[::step, ::step].copy())
    return small, f"{entry.identity or entry.pair}\n{detail}"
