"""The manifest: a CSV with one row per image, and an optional side file of options."""

import csv
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from reidbench._util.progress import notice
from reidbench.data.columns import Column, find_substitutes
from reidbench.data.dataset import SPLITS, Dataset, Entry, Split
from reidbench.data.folders import Locator, locator
from reidbench.data.image import Modality
from reidbench.data.io.tables import as_text, read_header, read_json, read_table
from reidbench.data.problems import sound
from reidbench.data.stored import FileLayout
from reidbench.data.times import read_times, refuse_unclear_commas, with_tracks_from_names
from reidbench.errors import UserError

MANIFEST_NAME = "manifest.csv"
UNVERIFIED_SPLIT = (
    "Unverified split: nobody has confirmed that the people in the training tracks differ from those in the "
    "test tracks. If someone is on both sides, trained methods score too high."
)
_FAILED_FORMULAS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}
_MOST_EXTRA_COLUMNS, _MOST_CELLS_EXAMINED = 200, 5_000_000
MODALITIES: dict[str, Modality] = {
    **dict.fromkeys(("visible", "colour", "color", "rgb"), "visible"),
    **dict.fromkeys(("infrared", "thermal", "ir", "nir"), "infrared"),
}
_SPLITS: dict[str, Split] = {"": "test", **{split: split for split in SPLITS}}
_REQUIRED, _OPTIONAL = Entry._fields[:3], Entry._fields[3:]
FORMAT = 1
_MOST_BYTES = 2**20
# 0.3.0 kept these two facts only as notes.
_UNVERIFIED_NOTE = "Unverified split: the tracks were split by time"
_UNREVIEWED_NOTE = re.compile(r"Model-labelled tracks: (\d[\d,]*) of the ")


class Manifest(FileLayout):
    name: str = ""  # in results; by default the manifest's, or its folder's
    dark_cameras: tuple[str, ...] = ()
    simulated: bool = False
    notes: tuple[str, ...] = ()  # shown with every result on this data
    person_class: int | None = None  # the mask value of people, if the masks have several classes
    # `data import` writes the rest. They are described at `Dataset`.
    overrides: tuple[str, ...] = ()
    recordings: dict[str, str] | None = None
    unverified_split: bool | None = None
    unreviewed_tracks: int = 0  # tracks that a detector found and nobody has reviewed

    @classmethod
    def for_file(cls, manifest: Path, options: Mapping[str, Any]) -> "Manifest":
        """Configure a layout from the manifest's side file. `options` override the file."""
        declared = read_side_file(manifest)
        try:
            cls.configured(declared)
        except UserError as error:
            raise UserError(f"{side_file(manifest)}: {error}") from error
        return cls.configured({**declared, **options})

    def read_file(self, manifest: Path, root: Path | None = None) -> Dataset:
        """Open a manifest whose relative paths start at `root`, which is by default its own folder."""
        root = root or manifest.parent
        find, problems = locator(root), list[str]()
        entries, time_cells, rows = [], [], dict[str, int]()
        delimiter, _, header = read_header(manifest, _REQUIRED)
        columns = _optional_columns(manifest, header)
        for number, (*cells, time) in read_table(manifest, _REQUIRED, list(columns.values()), problems):
            entry, faults = _entry(cells, find)
            if entry and entry.path in rows:
                faults.append(f"{entry.path} is already in row {rows[entry.path]}. List each image once.")
            elif entry:
                entries.append(entry)
                time_cells.append(time)
                rows[entry.path] = number
            for fault in faults:
                problems.append(f"{manifest.name}, row {number}: {fault}")
        if delimiter != ";":  # spreadsheets separate with semicolons where the comma marks decimals
            refuse_unclear_commas(set(time_cells))
        entries = _with_times(entries, time_cells, manifest.name, rows, problems)
        if columns["track"] in header:
            return self.of_rows(manifest, root, entries, rows, problems)
        if self.unverified_split is None:
            self.unverified_split = is_split_by_track(entries)
        tracked = with_tracks_from_names(entries)
        assumed = any(old.time != new.time for old, new in zip(entries, tracked, strict=True))
        return replace(self.of_rows(manifest, root, tracked, rows, problems), times_assumed=assumed)

    def of_rows(
        self, manifest: Path, root: Path, entries: Sequence[Entry], rows: dict[str, int], problems: list[str]
    ) -> Dataset:
        """Make and check the data set of a manifest's entries. `rows` has the row of each path."""
        dark = frozenset(filter(None, map(str.strip, self.dark_cameras)))
        cameras = {entry.camera for entry in entries}
        if absent := sorted(dark - cameras):
            problems.append(
                f"dark_cameras names {', '.join(absent)}, but the cameras of {manifest.name} are: "
                f"{', '.join(sorted(cameras - {''})[:20]) or 'not given'}. Spell them as the manifest does."
            )
        notes = list(self.notes)
        if self.unreviewed_tracks:
            tracks = len({entry.track for entry in entries})
            notes.append(
                f"Model-labelled tracks: {min(self.unreviewed_tracks, tracks):,} of the {tracks:,} tracks "
                "come from a detector and have not been reviewed. One person may count as several."
            )
        dataset = self.dataset(
            self.name or _default_name(manifest),
            root,
            entries,
            notes=[*notes, UNVERIFIED_SPLIT] if self.unverified_split else notes,
            person_class=self.person_class,
            overrides=self.overrides,
            recordings=self.recordings or {},
            unverified_split=bool(self.unverified_split),
            simulated=self.simulated,
            dark_cameras=dark,
            rows=rows,
        )
        return sound(dataset, problems)


def write_manifest(folder: Path, entries: Iterable[Entry], options: Mapping[str, Any]) -> None:
    """Write the manifest, and its side file if there are `options`."""
    manifest = folder / MANIFEST_NAME
    # The byte-order mark makes spreadsheets read accents rightly.
    with manifest.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Entry._fields)
        try:
            writer.writerows(map(as_text, entry.cells()) for entry in entries)
        except UnicodeEncodeError as error:
            raise UserError(f"A file's name is not UTF-8: {error.object.strip()!a}. Rename it.") from error
    if options:
        write_side_file(manifest, options)


def _optional_columns(manifest: Path, header: list[str]) -> dict[str, str]:
    """Return the header to read for each optional column: its usual name, or that of a clear substitute."""
    usual = {name: name for name in _OPTIONAL}
    absent = [name for name in _OPTIONAL if name not in header]
    others = [name for name in header if name not in Entry._fields][:_MOST_EXTRA_COLUMNS]
    extra = [name for name in others if name and header.count(name) == 1]
    if not (absent and extra):
        return usual
    table = read_table(manifest, _REQUIRED, ["camera", *extra], [])
    rows = [cells for _, cells in islice(table, _MOST_CELLS_EXAMINED // (4 + len(extra)))]
    labels = [
        (identity, MODALITIES.get(modality.lower()), camera) for _, identity, modality, camera, *_ in rows
    ]
    columns = [Column(name, [cells[place] for cells in rows], labels) for place, name in enumerate(extra, 4)]
    found = find_substitutes(str(manifest), absent, columns)
    for role, name in found.items():
        notice(
            f"{manifest.name}: the column {name!r} is read as '{role}'. "
            f"To prevent that, add an empty column '{role}'."
        )
    return usual | dict(found)


def _with_times(
    entries: list[Entry], cells: list[str], manifest: str, rows: Mapping[str, int], problems: list[str]
) -> list[Entry]:
    if not any(map(str.isdigit, "".join(cells))):  # such as "day" and "night"
        if any(cells):
            notice(f"{manifest}: the column 'time' is not read, as it does not hold seconds or timestamps.")
        return entries
    times = read_times(cells, entries)
    for entry, cell, time in zip(entries, cells, times, strict=True):
        if cell and time is None:
            problems.append(
                f"{manifest}, row {rows[entry.path]}: the time '{cell}' is not a number of seconds, a clock "
                "time or a date with a time. Rename the column if it holds something else."
            )
    return [Entry(*entry[:-1], time) for entry, time in zip(entries, times, strict=True)]


def _default_name(manifest: Path) -> str:
    folder = manifest.resolve().parent
    named_by_folder = manifest.name.lower() == MANIFEST_NAME and folder != Path.home()  # never a user's name
    return (named_by_folder and folder.name) or manifest.stem


def _entry(cells: list[str], find: Locator) -> tuple[Entry | None, list[str]]:
    """Parse a row. Return its entry, or None if its image cannot be used, and all its faults."""
    listed, identity, modality_text, camera, split_text, pair, mask, segmentation, track = cells
    faults: list[str] = []

    def found(path: str) -> str:
        """Return the path as it is spelt on disk, or "" and note a fault."""
        if (file := path and find(path)) is None:
            faults.append(f"no such file: {path}. A path is absolute, or starts at the manifest's folder.")
        return file or ""

    image, mask, segmentation = found(listed), found(mask), found(segmentation)
    if not listed:
        faults.append("the path is empty. Fill it in, or remove the row.")
    for label in (identity, camera, pair, track):
        if label in _FAILED_FORMULAS:
            faults.append(f"{label} is a failed formula. Give the value.")
    modality, split = MODALITIES.get(modality_text.lower()), _SPLITS.get(split_text.lower())
    if modality is None:
        faults.append(f"the modality '{modality_text}' is not one of {', '.join(MODALITIES)}.")
    if split is None:
        faults.append(f"the split '{split_text}' is not train, val or test.")
    if not (image and modality and split):
        return None, faults
    return Entry(image, identity, modality, camera, split, pair, mask, segmentation, track), faults


def side_file(manifest: Path) -> Path:
    return manifest.with_suffix(".reidbench.json")


def write_side_file(manifest: Path, options: Mapping[str, Any]) -> None:
    side_file(manifest).write_text(json.dumps({"format": FORMAT, **options}, indent=2) + "\n")


def read_side_file(manifest: Path) -> dict[str, Any]:
    """Return the options that are stored with a manifest, in today's form. It need not have a side file."""
    path = side_file(manifest)
    options = read_json(path, _MOST_BYTES) if os.path.lexists(path) else {"format": FORMAT}
    if not isinstance(options, dict) or options.pop("format", None) != FORMAT:
        raise UserError(
            f'{path} must be a JSON object with "format": {FORMAT}. A higher format needs a newer reidbench.'
        )
    if isinstance(cameras := options.get("dark_cameras"), list):
        options["dark_cameras"] = [str(camera) for camera in cameras]
    if "recordings" not in options:
        options["recordings"] = _recordings_in_alignments(manifest.absolute().parent)
    if isinstance(options.get("notes"), list):
        _read_facts_from_notes(options)
    return options


def _recordings_in_alignments(folder: Path) -> dict[str, str]:
    """0.3.0 kept a recording's hash only in its camera's alignment file. Whole frames lie a folder deeper."""
    imported = folder.parent if folder.name == "frames" else folder
    recordings = {}
    if (imported / "review" / "import.json").is_file():
        for path in sorted((imported / "alignment").glob("*.json")):
            with suppress(ValueError, LookupError, TypeError):  # a file that the import did not write
                if footage := read_json(path, _MOST_BYTES)["footage"]:
                    recordings[path.stem] = str(footage)
    return recordings


def _read_facts_from_notes(options: dict[str, Any]) -> None:
    others = []
    for note in options["notes"]:
        if str(note).startswith(_UNVERIFIED_NOTE):
            options.setdefault("unverified_split", True)
        elif unreviewed := _UNREVIEWED_NOTE.match(str(note)):
            options.setdefault("unreviewed_tracks", int(unreviewed[1].replace(",", "")))
        else:
            others.append(note)
    options["notes"] = others


def is_split_by_track(entries: Sequence[Entry]) -> bool:
    """Whether these rows, which have no track column, are a video import that 0.2.0 split.

    It made each track an identity, unless it was given --shared-ids, and gave each a split at random.
    """
    are_crops = all(entry.path == f"{entry.modality}/{entry.pair}.png" for entry in entries)
    return (
        are_crops
        and all(entry.pair.startswith(f"{entry.camera}_") for entry in entries)
        and any(entry.identity == entry.pair.rpartition("_")[0] for entry in entries)
        and len({entry.split for entry in entries}) > 1
    )
