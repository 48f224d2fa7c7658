"""ThermalWorld's three archives.

The ReID archive has `TV_FULL/<identity>/`, with `IR_32/` in °C or `IR_8/`. The translation and VOC archives
have aligned whole frames, which are matched by their files' stems.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from reidbench._util.files import user_path
from reidbench._util.hashing import digest, hashed_number
from reidbench.data.dataset import SPLITS, Dataset, Entry, Split
from reidbench.data.folders import Locator, file_names, locator, subfolders
from reidbench.data.io.tables import read_table
from reidbench.data.layouts.published import completeness, is_number, left_out, top_folders
from reidbench.data.problems import people_without_images, sound
from reidbench.data.stored import FileLayout, FileReader
from reidbench.errors import UserError

_COLOUR = "TV_FULL"
_VOC_THERMAL = "ThermalImages"
_SPLITS: dict[str, Split] = {split: split for split in SPLITS}
_DARK_CAMERAS = frozenset({"2", "9", "13"})
_VALIDATION_IDENTITIES = 5
_NO_CAMERAS = (
    "ThermalWorld's files carry no camera labels and there is no cameras.csv, so no camera was excluded. "
    "The paper takes no probes from cameras 2, 9 and 13."
)
_IDENTITY_HINT = (
    "ThermalWorld's paper split has no training identities. Its identity-disjoint split has: "
    "give the ReID archive as --data, with --data-option split=disjoint and no --train-data."
)


class ThermalWorld(FileLayout):
    """Any of the three archives. The translation and VOC archives hold training pairs without identities."""

    split: Literal["paper", "disjoint"] = "paper"
    celsius: bool = True  # False reads IR_8 even where there is IR_32
    cameras: str = ""  # a CSV of path and camera; by default cameras.csv in the archive's folder
    colour_folder: str = ""  # of the VOC archive, where several could be it

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return (folder / _COLOUR).is_dir() or bool(_phase_folders(folder))

    def read(self, folder: Path) -> Dataset:
        problems: list[str] = []
        if not (folder / _COLOUR).is_dir():
            name, entries = _scene_entries(folder, self.colour_folder, problems)
            folders = {entry.path.rpartition("/")[0] for entry in entries}
            unused = left_out(folder, folders, entries, "they are in a subfolder, or share another's stem")
            scenes = self.dataset(
                name, folder, entries, unused, reader=_InstanceReader, identity_hint=_IDENTITY_HINT
            )
            return sound(scenes, problems)

        entries = self._people(folder, problems)
        counts = {
            "identities": (len({entry.identity for entry in entries}), 409),
            "pairs": (len(entries) // 2, 8_125),
        }
        notes = [
            "The ReID archive holds 409 of the paper's 516 identities.",
            *left_out(folder, top_folders(entries), entries, "they are not among a person's pairs"),
            *people_without_images(subfolders(folder / _COLOUR), entries, "have a folder"),
        ]
        labels = user_path(self.cameras) if self.cameras else folder / "cameras.csv"
        if labelled := bool(self.cameras) or labels.exists():
            entries = _with_cameras(entries, labels, locator(folder), problems)
        else:
            notes.append(_NO_CAMERAS)
        dataset = self.dataset(
            "thermalworld" if self.split == "paper" else "thermalworld-disjoint",
            folder,
            entries,
            dark_cameras=_DARK_CAMERAS if labelled else frozenset(),
            identity_hint=_IDENTITY_HINT if self.split == "paper" else "",
            **completeness("ThermalWorld ReID archive", counts, *notes),
        )
        return sound(dataset, problems)

    def _people(self, folder: Path, problems: list[str]) -> list[Entry]:
        thermal = "IR_32" if self.celsius and subfolders(folder / "IR_32") else "IR_8"
        if not subfolders(folder / thermal):
            raise UserError(f"{folder} has no images in IR_8 or IR_32. Unpack the whole archive.")
        identities = sorted({*subfolders(folder / _COLOUR), *subfolders(folder / thermal)})
        splits = self._splits(identities)
        entries = []
        for identity in identities:
            colours, thermals = (file_names(folder / side / identity) for side in (_COLOUR, thermal))
            if len(colours) != len(thermals):
                problems.append(
                    f"{_COLOUR}/{identity} has {len(colours)} images and {thermal}/{identity} has "
                    f"{len(thermals)}, so they cannot be paired by order. Restore the missing files."
                )
                continue
            for number, (colour, infrared) in enumerate(zip(colours, thermals, strict=True)):
                labels = ("", splits[identity], f"{identity}/{number:03d}")
                entries.append(Entry(f"{_COLOUR}/{identity}/{colour}", identity, "visible", *labels))
                entries.append(Entry(f"{thermal}/{identity}/{infrared}", identity, "infrared", *labels))
        return entries

    def _splits(self, identities: list[str]) -> dict[str, Split]:
        """Five identities are val in both splits. The disjoint split trains on half of the rest."""
        shuffled = sorted(identities, key=lambda identity: hashed_number("thermalworld", identity))
        rest = shuffled[_VALIDATION_IDENTITIES:]
        train = set(rest[: len(rest) // 2] if self.split == "disjoint" else ())
        splits: dict[str, Split] = {identity: "train" if identity in train else "test" for identity in rest}
        return {identity: splits.get(identity, "val") for identity in identities}


def _with_cameras(entries: list[Entry], labels: Path, find: Locator, problems: list[str]) -> list[Entry]:
    pairs = {entry.path: entry.pair for entry in entries}
    cameras: dict[str, str] = {}
    for number, (path, camera) in read_table(labels, ("path", "camera"), (), problems):
        where, pair = f"{labels.name}, row {number}", pairs.get(find(path) or "")
        if pair is None:
            problems.append(f"{where}: {path} is not an image of the archive. Name one under {_COLOUR}/.")
        elif not is_number(camera):
            problems.append(f"{where}: the camera '{camera}' is not a number. Use the paper's, 1 to 16.")
        elif cameras.setdefault(pair, str(int(camera))) != str(int(camera)):
            problems.append(f"{where}: an earlier row gives this pair camera {cameras[pair]}.")
    problems += [
        f"{labels.name} gives no camera for {entry.path}. Label every pair."
        for entry in entries
        if entry.modality == "visible" and entry.pair not in cameras
    ]
    return [entry._replace(camera=cameras.get(entry.pair, "")) for entry in entries]


class _InstanceReader(FileReader):
    """The VOC archive's masks number objects, not classes, so all objects become one class."""

    def mask(self, entry: Entry) -> np.ndarray | None:
        instances = super().mask(entry)
        return None if instances is None else (instances > 0).astype(np.uint8)

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        return [digest("instances", key) for key in super().content_keys(entries)]


def _phase_folders(folder: Path) -> list[Path]:
    """The folders of train, val and test frames. `folder` may be one of them itself."""
    candidates = [folder, *(parent / phase for parent in (folder, folder / "dataset") for phase in _SPLITS)]
    return [phase for phase in candidates if (phase / _VOC_THERMAL).is_dir() or (phase / "TV").is_dir()]


def _scene_entries(root: Path, colour_folder: str, problems: list[str]) -> tuple[str, list[Entry]]:
    """Return the archive's name and its pairs."""
    entries, voc = [], False
    for phase in _phase_folders(root):
        voc = (phase / _VOC_THERMAL).is_dir()
        thermal = _VOC_THERMAL if voc else "IR_32"
        colour = colour_folder or (_voc_colour_folder(phase) if voc else "TV")
        colours, thermals, masks, maps = (
            _by_stem(root, phase / name) for name in (colour, thermal, "SegmentationObject", "LABEL_TEMP")
        )
        split = "train" if phase == root else _SPLITS[phase.name]
        for stem in sorted(colours.keys() | thermals.keys()):
            if stem in colours and stem in thermals:
                labels = ("", split, f"{split}/{stem}", masks.get(stem, ""))
                entries.append(Entry(colours[stem], "", "visible", *labels))
                entries.append(Entry(thermals[stem], "", "infrared", *labels, maps.get(stem, "")))
            else:
                path, other = (colours[stem], thermal) if stem in colours else (thermals[stem], colour)
                problems.append(f"{path} has no partner in {other}/. Restore it, or remove this file.")
    return "thermalworld-voc" if voc else "thermalworld-translation", entries


def _by_stem(root: Path, folder: Path) -> dict[str, str]:
    prefix = Path(os.path.relpath(folder, root)).as_posix()
    return {name.rpartition(".")[0]: f"{prefix}/{name}" for name in file_names(folder)}


def _voc_colour_folder(phase: Path) -> str:
    """Find the colour folder, whose name is not published, by the file stems that it shares."""
    stems = _by_stem(phase, phase / _VOC_THERMAL).keys()
    candidates = [
        name
        for name in subfolders(phase)
        if not name.startswith(("Thermal", "Segmentation")) and stems & _by_stem(phase, phase / name).keys()
    ]
    if len(candidates) != 1:
        raise UserError(
            f"Cannot tell which folder of {phase} holds the colour images: "
            f"{', '.join(candidates or subfolders(phase))}. Name it with the data option colour_folder=NAME."
        )
    return candidates[0]
