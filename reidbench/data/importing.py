"""Make a manifest folder from a user's own image folders."""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

from reidbench._util.files import atomic_folder
from reidbench._util.hashing import hashed_number
from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.data.dataset import Entry, Split
from reidbench.data.folders import file_names, images_among, subfolders, walk
from reidbench.data.image import Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES
from reidbench.data.io.tables import MOST_TEXT_BYTES
from reidbench.data.manifest import MANIFEST_NAME, Manifest, write_manifest
from reidbench.data.problems import people_without_images
from reidbench.errors import UserError

Pairing = Literal["name", "order", "none"]
_LEAST_FOLDER_SIZES = 3  # equal counts in folders of this many different sizes are no coincidence
_LEAST_NUMBERED_ALIKE = 0.9  # of the images
# The identity and the camera, as in Market-1501's 0002_c1s1_000451_03.jpg or DukeMTMC's 0005_c2_f0046985.jpg.
_CROP_NAME = re.compile(r"(-1|\d{1,6})_c(\d+)(?:s\d+)?_[a-z]?\d", re.IGNORECASE)
_FULL_CROP_NAME = re.compile(r"\d{4}_c\d+(s\d+_\d{6}_\d|_f\d{7})")  # which no video's frames have
_SPLIT_FOLDER = re.compile(r"bounding_box_\w+|train|val|test|query|gallery", re.IGNORECASE)
_CAMERA_FOLDER = re.compile(r"cam(era)?[ _-]?\d+", re.IGNORECASE)
_JUNK = "-1"


@dataclass(frozen=True)
class SplitFractions:
    """The fractions of the identities that go to train and to val. The rest go to test."""

    train: float = 0.0
    val: float = 0.0

    def __post_init__(self) -> None:
        if not (min(self.train, self.val) >= 0 and self.train + self.val <= 1):
            raise UserError("The train and val fractions must not be negative, or add up to more than 1.")

    def in_order(self, names: Sequence[str]) -> dict[str, Split]:
        """Give the first names to train, the next to val, and the rest to test."""
        train_end, val_end = (round(share * len(names)) for share in (self.train, self.train + self.val))
        return {
            name: "train" if place < train_end else "val" if place < val_end else "test"
            for place, name in enumerate(names)
        }

    def by_identity(self, entries: Sequence[Entry]) -> dict[str, Split]:
        """Choose each identity's split by a hash of its name."""
        identities = {entry.identity for entry in entries}
        return self.in_order(sorted(identities, key=lambda name: hashed_number("import", name)))


def import_folders(
    visible: Path,
    infrared: Path,
    out: Path,
    pairing: Pairing | None,
    fractions: SplitFractions,
    options: Mapping[str, Any],
) -> list[Entry]:
    """List images in a manifest, without moving them. Their folders or their names say who they show."""
    require_distinct(visible, infrared)
    Manifest.configured(options)  # refuses a wrong option before the folders are listed
    roots: dict[Modality, Path] = {"visible": visible, "infrared": infrared}
    with atomic_folder(out) as folder:
        colour, thermal = (_labelled(root, modality) for modality, root in roots.items())
        if {entry.identity for entry in colour}.isdisjoint(entry.identity for entry in thermal):
            raise UserError(
                f"No identity in {visible} ({listed((entry.identity for entry in colour), 3)}) is in the "
                "other modality's folder. Give each person the same name in both."
            )
        prefixes = {modality: path_prefix(root.resolve(), out.resolve()) for modality, root in roots.items()}
        splits = fractions.by_identity(colour + thermal)
        entries = [
            Entry(prefixes[entry.modality] + entry.path, *entry[1:4], splits[entry.identity], pair)
            for entry, pair in zip(colour + thermal, _pairs(colour, thermal, pairing), strict=True)
        ]
        # `out` does not exist yet. The scratch folder's parent is its sibling, so `../` leads the same way.
        write_checked_manifest(folder, entries, options, folder.parent, read_back=_has_odd_names(entries))
    return entries


def holds_people_folders(path: Path) -> bool:
    """Whether a path is a folder of person crops. If not, it is footage, such as a folder of frames."""
    names = file_names(path, IMAGE_SUFFIXES)
    return path.is_dir() and (bool(subfolders(path)) or not names or _are_named_by_identity(names))


def _are_named_by_identity(paths: Sequence[str]) -> bool:
    """Whether the images' names give their identities. Folders may hold all of them, or a camera each."""
    parts = [path.rpartition("/") for path in paths]
    folders = {folder for folder, _, _ in parts}
    if folders == {""} and all(map(_FULL_CROP_NAME.match, paths)):
        return True
    if len(folders) > 1 and not all(
        re.fullmatch(r"(?i)(.*/)?c(am|amera)?[ _-]?\d+", name) for name in folders
    ):
        return False
    in_names = {(folder, labels[1]) for folder, _, name in parts if (labels := _CROP_NAME.match(name))}
    return len(in_names) > len(folders)  # so some folder holds several people


def _labelled_by_name(root: Path, paths: Sequence[str], modality: Modality) -> list[Entry]:
    entries = []
    for path in paths:
        if not (labels := _CROP_NAME.match(path.rpartition("/")[2])):
            raise UserError(
                f"{root / path} is not named by its identity and camera, as in 0002_c1s1_000451_03.jpg, "
                "though other images there are. Rename it, or move it away."
            )
        entries.append(Entry(path, labels[1], modality, str(int(labels[2]))))
    if any(entry.identity == _JUNK for entry in entries):  # where there is no junk, 0000 can be a person
        entries = [entry for entry in entries if int(entry.identity) > 0]
        notice(
            f"Images left out of {root}, since the identities -1 and 0000 mark junk and distractors: "
            f"{len(paths) - len(entries):,}."
        )
    return entries


def require_distinct(visible: Path, infrared: Path) -> None:
    if visible.resolve() == infrared.resolve():
        raise UserError(f"{visible} is given for both modalities. Give each a separate folder or video.")


def write_checked_manifest(
    folder: Path, entries: Sequence[Entry], options: Mapping[str, Any], root: Path, read_back: bool = True
) -> None:
    """Write a manifest whose paths start at `root`. Check that it opens, and read one infrared image.

    `read_back=False` saves time where the files are known to exist, and reading would give these entries.
    """
    layout, manifest = Manifest.configured(options), folder / MANIFEST_NAME
    write_manifest(folder, entries, {key: getattr(layout, key) for key in options})
    if read_back or manifest.stat().st_size > MOST_TEXT_BYTES:
        dataset = layout.read_file(manifest, root)
    else:
        rows = {entry.path: row for row, entry in enumerate(entries, 2)}
        dataset = layout.of_rows(manifest, root, entries, rows, [])
    dataset.reader.image(next(entry for entry in dataset.entries if entry.modality == "infrared"))


def _has_odd_names(entries: Sequence[Entry]) -> bool:
    """Whether a path may be read back differently: reading normalises spaces, accents and backslashes."""
    text = "/".join([entry.path for entry in entries])
    is_plain = text.isascii() and text.isprintable() and not text.startswith(" ")
    return not is_plain or any(odd in text for odd in ("\\", " /", "/ ", " ."))


def path_prefix(root: PurePath, folder: PurePath) -> str:
    """Return the path from `folder` to `root`, with a final slash."""
    try:
        path = type(root)(os.path.relpath(root, folder))
    except ValueError:  # on Windows, no relative path leads to another drive
        path = root
    return path.as_posix().removesuffix("/") + "/"


def _labelled(root: Path, modality: Modality) -> list[Entry]:
    files = {prefix + file.name: file for prefix, inside in walk(root) for file in inside}
    paths = images_among(root, list(files))
    if broken := [path for path in paths if not files[path].is_file()]:
        raise UserError(f"Links in {root} lead to no file: {listed(broken, 3)}. Mend or remove them.")
    if _are_named_by_identity(paths):
        return _labelled_by_name(root, paths, modality)
    inner = subfolders(root)
    # Unzipping visible.zip into visible/ gives visible/visible/.
    wrapped = len(inner) == 1 and all(path.count("/") > 1 for path in paths)
    people = subfolders(root / inner[0]) if wrapped else inner
    if len(splits := list(filter(_SPLIT_FOLDER.fullmatch, people))) > 1:
        raise UserError(f"{root} holds the splits of a data set: {listed(splits)}. Give one of them.")
    if people and all(map(_CAMERA_FOLDER.fullmatch, people)):
        raise UserError(
            f"{root} has a folder for each camera ({listed(people, 3)}), where it needs one for each person. "
            "Arrange the images as <identity>/<camera>/<image>, or list them in a manifest."
        )
    entries = []
    for path in paths:
        folders = path.split("/")[1 if wrapped else 0 : -1]
        if not 1 <= len(folders) <= 2:
            raise UserError(
                f"{root / path} is not at <identity>/<image> or <identity>/<camera>/<image>. Move it."
            )
        entries.append(Entry(path, folders[0], modality, "".join(folders[1:])))
    if not entries:
        raise UserError(f"There are no images in {root}.")
    for note in people_without_images(people, entries, "have a folder"):
        notice(f"{root}: {note}")
    return entries


def _pairs(visible: list[Entry], infrared: list[Entry], pairing: Pairing | None) -> list[str]:
    """Return the pair key of each visible and then each infrared entry, or "" if it has no twin."""
    shared_cameras = {entry.camera for entry in visible} & {entry.camera for entry in infrared}
    if pairing == "order" and not shared_cameras:
        visible, infrared = ([entry._replace(camera="") for entry in side] for side in (visible, infrared))
    keys = [_pair_keys(side, by_order=pairing == "order") for side in (visible, infrared)]
    common = set(keys[0]) & set(keys[1])
    if pairing is None and common:
        raise UserError(
            f"{len(common):,} images have the same name in both folders, such as {min(common)}. If those are "
            "aligned pairs of one instant, give --pairs name; if not, give --pairs none."
        )
    if pairing is None and (sign := _sign_of_twins(visible, infrared)):
        raise UserError(
            f"The images look like aligned pairs, since {sign}. A probe would then be matched with its own "
            "twin. If they are pairs of one instant, give --pairs order; if not, give --pairs none."
        )
    if pairing is None:
        notice("No images were paired. If they are aligned pairs of one instant, import with --pairs order.")
    if pairing == "name" and not common:
        raise UserError("No image has the same name in both folders. Give --pairs order, or --pairs none.")
    if pairing == "order" and (odd := set(keys[0]) ^ set(keys[1])):
        raise UserError(
            f"{min(odd).rpartition('/')[0]} has unequal numbers of visible and infrared images, "
            "so they cannot be paired by order."
        )
    if pairing == "name" and (single := [key for key in keys[0] + keys[1] if key not in common]):
        notice(
            f"Images kept without a twin, as the other folder has none of their name: {len(single):,} "
            f"({listed(single, 3)})."
        )
    return [key if key in common and pairing != "none" else "" for key in keys[0] + keys[1]]


def _sign_of_twins(visible: list[Entry], infrared: list[Entry]) -> str:
    """Say why images with different names seem to be aligned pairs, or return "" if they do not."""
    counts = [Counter((entry.identity, entry.camera) for entry in side) for side in (visible, infrared)]
    if counts[0] == counts[1] and len(set(counts[0].values())) >= _LEAST_FOLDER_SIZES:
        return "the folders vary in size, yet each has as many visible images as infrared ones"
    numbered = [
        {(entry.identity, entry.camera, *re.findall(r"\d+", _stem(entry.path))) for entry in side}
        for side in (visible, infrared)
    ]
    alike = [labels for labels in numbered[0] & numbered[1] if labels[2:]]
    if len(alike) >= _LEAST_NUMBERED_ALIKE * max(len(visible), len(infrared)):
        return "their names hold the same numbers in both folders"
    return ""


def _pair_keys(entries: list[Entry], *, by_order: bool) -> list[str]:
    folders = [f"{entry.identity}/{entry.camera}" if entry.camera else entry.identity for entry in entries]
    if not by_order:
        return [f"{folder}/{_stem(entry.path)}" for folder, entry in zip(folders, entries, strict=True)]
    places: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    return [f"{folder}/{next(places[folder])}" for folder in folders]


def _stem(image: str) -> str:
    return image[image.rfind("/") + 1 : image.rfind(".")]
