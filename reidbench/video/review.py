"""The review of an import: the table in which the user says who each track is, and its effect."""

from __future__ import annotations

import csv
import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from reidbench._util.files import scratch_for, write_file
from reidbench._util.hashing import file_digest
from reidbench._util.names import listed
from reidbench._util.progress import notice, printable
from reidbench.data.dataset import Entry, grouped
from reidbench.data.importing import write_checked_manifest
from reidbench.data.io.tables import as_text, read_table, read_text
from reidbench.data.manifest import MANIFEST_NAME, Manifest, side_file, write_side_file
from reidbench.data.problems import first_few
from reidbench.errors import UserError, invalid
from reidbench.video.splitting import Splitting

REVIEW_FOLDER = "review"
_TABLE, _SAVED = Path(REVIEW_FOLDER, "tracks.csv"), Path(REVIEW_FOLDER, "import.json")
_COLUMNS = ("track", "person", "drop")
_YES, _NO = ("yes", "y", "x", "true", "1", "drop"), ("", "no", "n", "false", "0")
_NO_NAME = re.compile(r"(?i:drop)|\?+|#N/A|#[A-Z/0]+[!?]|Err:\d+")  # the last three are spreadsheets' errors
# What people type for someone whom they do not know. It means the same as an empty cell.
_PLACEHOLDER = re.compile(
    r"(?i)[\W_]*(unk(nown)?|n[/.]a|(?-i:NA)|nan|none|null|nobody|no ?name|unnamed|unidentified|anon(ymous)?"
    r"|stranger|someone|other|unsure|not sure|don'?t know|tbd|todo|)[\W_]*"
)
_HOW_TO_DROP = "To drop a track, write yes under drop."
_FROM_THERMAL = "Some tracks were followed in the thermal video, so their colour crops may show nobody."

Tracks = Mapping[str, Sequence[Entry]]


class SavedImport(BaseModel):
    """What an import keeps, so that a review can remake its manifest without the videos."""

    format: Literal[1] = 1
    splitting: Splitting
    detected: bool  # whether a detector found the tracks
    from_thermal: list[str] = []  # the tracks that were followed in the thermal video
    manifest_digest: str = ""  # shows whether the manifest has been edited by hand since
    crops: list[Entry]  # all of them, with the identities that the import gave

    @classmethod
    def load(cls, folder: Path) -> SavedImport:
        if not (folder / _SAVED).is_file():
            raise UserError(f"{folder} has no {_SAVED}. Give a folder that `data import` made from videos.")
        try:
            return cls.model_validate_json(read_text(folder / _SAVED))
        except ValidationError as error:
            raise invalid(f"{folder / _SAVED} is damaged, or needs a newer reidbench", error) from error

    def by_track(self) -> dict[str, list[Entry]]:
        """Each track's crops in the order of time, with the tracks in the order that they appear."""
        return grouped((entry.track, entry) for entry in self.crops)

    def write(
        self, folder: Path, root: Path, entries: list[Entry], reviewed: set[str], options: Mapping[str, Any]
    ) -> list[Entry]:
        """Split the entries, and write the manifest, its side file and this object into the new `folder`.

        The crops are in `root`. Returns the entries that the manifest lists.
        """
        is_reviewed = all(entry.track in reviewed for entry in entries)
        splitting = replace(self.splitting, people="linked") if is_reviewed else self.splitting
        entries = splitting.assign(entries)
        unreviewed = {entry.track for entry in entries}.difference(reviewed)
        notes = [note for note in Manifest.configured(options).notes if note != _FROM_THERMAL]
        facts = {
            "notes": [*notes, _FROM_THERMAL] if unreviewed.intersection(self.from_thermal) else notes,
            "unverified_split": splitting.is_unverified,
            "unreviewed_tracks": len(unreviewed) if self.detected else 0,
        }
        # Fresh crops with plain names are sure to read back as they were written.
        are_plain = root == folder and re.fullmatch(r"[\w-]+", "".join(self.by_track()), re.ASCII)
        write_checked_manifest(folder, entries, {**options, **facts}, root, read_back=not are_plain)
        written = self.model_copy(update={"manifest_digest": file_digest(folder / MANIFEST_NAME)})
        (folder / REVIEW_FOLDER).mkdir()
        (folder / _SAVED).write_text(written.model_dump_json(), encoding="utf-8")
        return entries

    def write_table(self, folder: Path) -> None:
        """Write a row for each track, with `person` and `drop` left for the user."""
        # The byte order mark makes spreadsheets read accents rightly.
        with (folder / _TABLE).open("w", encoding="utf-8-sig", newline="") as file:
            columns = [*_COLUMNS, "start", "end", "pairs", *(["followed in"] if self.from_thermal else [])]
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            for track, crops in self.by_track().items():
                start, end = (f"{entry.time:.1f}" for entry in (crops[0], crops[-1]))
                camera = "thermal" if track in self.from_thermal else "colour"
                writer.writerow([as_text(track), "", "", start, end, len(crops) // 2, camera][: len(columns)])


def apply_review(folder: Path, train: float | None = None, val: float | None = None) -> list[Entry]:
    """Remake the manifest from the table, and return its entries. A given fraction replaces the saved one.

    No crop is deleted, so any choice can be undone.
    """
    saved = SavedImport.load(folder)
    train = saved.splitting.train if train is None else train
    saved.splitting = replace(saved.splitting, train=train, val=saved.splitting.val if val is None else val)
    tracks = saved.by_track()
    identities, reviewed = _read_identities(folder / _TABLE, tracks)
    kept = (entry for entry in saved.crops if entry.track in identities)
    entries = [entry._replace(identity=identities[entry.track]) for entry in kept]
    manifest = folder / MANIFEST_NAME
    options = _stored_options(manifest)
    with scratch_for(manifest, folder) as staged:
        staged.mkdir()
        entries = saved.write(staged, folder, entries, reviewed, options)
        ours = saved.manifest_digest, file_digest(staged / MANIFEST_NAME)
        if manifest.is_file() and (now := file_digest(manifest)) not in ours:
            copy = folder / REVIEW_FOLDER / f"edited-manifest-{now[:8]}.csv"
            write_file(copy, manifest.read_bytes())
            notice(f"{manifest} had been edited by hand. Those edits are now only in its copy, {copy}.")
        _commit(staged, folder, saved, options)
    notice(
        f"Tracks: {len(reviewed):,} reviewed, {len(identities) - len(reviewed):,} not reviewed and "
        f"{len(tracks) - len(identities):,} dropped."
    )
    return entries


def _stored_options(manifest: Path) -> dict[str, Any]:
    layout, defaults = Manifest.for_file(manifest, {}), Manifest()
    return {name: value for name, value in layout.parameters().items() if value != getattr(defaults, name)}


def _commit(staged: Path, folder: Path, saved: SavedImport, old_options: Mapping[str, Any]) -> None:
    """Move a review's files into place, so that the folder is sound if the command dies at any point.

    Everything is written before anything moves. Replacing the manifest is the step that takes effect.
    Before it, the new fractions are saved, and the side file takes the warnings of both manifests.
    """
    new_options = _stored_options(staged / MANIFEST_NAME)
    both = {**old_options, **{name: value for name, value in new_options.items() if value}}
    both["notes"] = list(dict.fromkeys([*old_options.get("notes", ()), *new_options.get("notes", ())]))
    write_side_file(staged / "both.csv", both)
    (staged / "fractions.json").write_text(saved.model_dump_json(), encoding="utf-8")
    moves = {
        staged / "fractions.json": folder / _SAVED,
        side_file(staged / "both.csv"): side_file(folder / MANIFEST_NAME),
        staged / MANIFEST_NAME: folder / MANIFEST_NAME,
        side_file(staged / MANIFEST_NAME): side_file(folder / MANIFEST_NAME),
        staged / _SAVED: folder / _SAVED,
    }
    for source in moves:
        with source.open("rb+") as file:
            os.fsync(file.fileno())
    for source, target in moves.items():
        source.replace(target)


def _read_identities(path: Path, tracks: Tracks) -> tuple[dict[str, str], set[str]]:
    """The identity of each track that is kept, and those of them that the user has reviewed."""
    from scipy.cluster.hierarchy import DisjointSet

    cells = _people(path, tracks)
    if not cells:
        raise UserError(f"{path} drops every track. Keep at least one.")
    imported = {track: tracks[track][0].identity for track in cells}
    for track, cell in cells.items():
        if cell in tracks and cell not in cells:
            raise UserError(f"{path}: {track} is merged with {cell}, which is dropped. Name it instead.")
    # A reference to a track with the same id adds nothing. Any other cell joins its track to a name or track.
    links = {track: cell for track, cell in cells.items() if cell and imported.get(cell) != imported[track]}
    people = DisjointSet([*cells, *links.values()])
    for track, cell in links.items():
        people.merge(track, cell)
    _join_shared_ids(path, people, imported, links)

    names = set(links.values()) - tracks.keys()
    identities: dict[str, str] = {}
    for members in people.subsets():
        if len(named := members & names) > 1:
            raise UserError(f"{path} gives one person several names: {listed(named)}. Keep one.")
        first = min(members - names, key=lambda track: (track in links, track))
        # A name that happens to equal someone else's id must not join the two.
        identity = min(named, default=first if imported[first] in names else imported[first])
        identities |= dict.fromkeys(members - names, identity)
        if len(members - names) > 1 and members & links.keys():
            notice(f"{identity} is {listed(members - names)}.")
    _check_people(path, identities, tracks)
    filled = {people[track] for track, cell in cells.items() if cell}
    return identities, {track for track in cells if people[track] in filled}


def _join_shared_ids(path: Path, people: Any, imported: Mapping[str, str], links: Collection[str]) -> None:
    """With --shared-ids, a name for one of a person's tracks covers their tracks that have none."""
    for identity, group in grouped((identity, track) for track, identity in imported.items()).items():
        if silent := [track for track in group if track not in links]:
            if len({people[track] for track in group if track in links}) > 1:
                raise UserError(
                    f"{path} makes several people of the tracks with the id {identity}. Say which of them is "
                    f"in {listed(silent)}."
                )
            for track in group:
                people.merge(track, silent[0])


def _people(path: Path, tracks: Tracks) -> dict[str, str]:
    """The `person` cell of each track that is kept."""
    problems: list[str] = []
    people, rows = {}, dict[str, int]()
    labels = {_plain(track): track for track in tracks}
    cameras = {_plain(crops[0].camera) for crops in tracks.values()}
    for number, (label, person, drop) in read_table(path, _COLUMNS, (), problems):
        where = f"{path.name}, row {number}"
        track = label if label in tracks else labels.get(_plain(label))
        camera, _, tail = _plain(person).rpartition("_")
        if track is None:
            problems.append(f"{where}: there is no track '{label}'. Leave the track column as it was.")
        elif rows.setdefault(track, number) != number:
            problems.append(f"{where}: {track} is already in row {rows[track]}. List each track once.")
        elif drop.lower() not in _YES + _NO:
            problems.append(f"{where}: drop is '{drop}'. Write yes, or leave it empty.")
        elif drop.lower() in _YES:
            continue
        elif _NO_NAME.fullmatch(person) or printable(person) != person:
            problems.append(f"{where}: '{person}' is not a name. {_HOW_TO_DROP}")
        elif camera in cameras and tail.isdecimal() and _plain(person) not in labels:
            problems.append(f"{where}: there is no track '{person}' to merge with.")
        elif _PLACEHOLDER.fullmatch(person):
            people[track] = ""
        else:
            people[track] = labels.get(_plain(person), " ".join(person.split()))
    if not problems and (missing := tracks.keys() - rows.keys()):  # a faulty row may be the missing one
        problems.append(f"{path.name} has no row for {listed(missing)}. {_HOW_TO_DROP}")
    if problems:
        raise UserError(first_few(problems))
    return people


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split()).casefold()


def _check_people(path: Path, identities: Mapping[str, str], tracks: Tracks) -> None:
    """Refuse names that differ only in case, and one person in two places at once."""
    spellings: dict[str, str] = {}
    seen: dict[tuple[str, str, float | None], str] = {}
    for track, identity in sorted(identities.items()):
        if spellings.setdefault(_plain(identity), identity) != identity:
            raise UserError(
                f"{path} has both '{spellings[_plain(identity)]}' and '{identity}'. Spell one person one "
                "way, or give two people names that differ by more than their case."
            )
        for entry in tracks[track]:
            if (other := seen.setdefault((identity, entry.camera, entry.time), track)) != track:
                raise UserError(
                    f"{path} makes {other} and {track} one person, but both are in the picture at "
                    f"{entry.time:.1f} s. Correct one, or drop it."
                )
