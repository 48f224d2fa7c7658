"""RegDB: `Visible/<identity>/`, `Thermal/<identity>/`, and ten splits listed in `idx/`."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

from reidbench.data.dataset import Dataset, Entry, Split
from reidbench.data.folders import file_names, locator
from reidbench.data.image import Modality
from reidbench.data.layouts.published import completeness, left_out, listed_images, top_folders
from reidbench.data.problems import sound
from reidbench.data.stored import FileLayout

_LIST_NAME = re.compile(r"(?:train|test)_(?:visible|thermal)_(\d+)\.txt")
_SIDES: dict[str, tuple[Modality, str]] = {"visible": ("visible", "1"), "thermal": ("infrared", "2")}
_SPLITS: tuple[Split, ...] = ("train", "test")


def _split_numbers(folder: Path) -> list[int]:
    names = file_names(folder / "idx", (".txt",))
    return sorted({int(match[1]) for match in map(_LIST_NAME.fullmatch, names) if match})


class RegDb(FileLayout):
    infrared_tinted: bool = True

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return bool(_split_numbers(folder))

    def read(self, folder: Path) -> Dataset:
        find, problems = locator(folder), list[str]()
        images: dict[str, Entry] = {}
        folds: list[dict[str, Split]] = []
        for number in _split_numbers(folder):
            fold: dict[str, Split] = {}
            for split in _SPLITS:
                for side, (modality, camera) in _SIDES.items():
                    listing = folder / "idx" / f"{split}_{side}_{number}.txt"
                    for path, _ in listed_images(listing, find, problems):
                        if path not in images:
                            images[path] = _entry(path, modality, camera)
                        if fold.setdefault(path, split) != split:
                            problems.append(f"{listing.name}: {path} is also listed for training.")
            folds.append(fold)
        entries = [images[path]._replace(split=folds[0].get(path, "train")) for path in sorted(images)]
        counts = {
            "splits": (len(folds), 10),
            "identities": (len({entry.identity for entry in entries}), 412),
            "images": (len(entries), 8_240),
        }
        listed = Counter(split for fold in folds for split in fold.values())
        counts |= {f"{split} images over all splits": (listed[split], 41_200) for split in _SPLITS}
        fold_splits = [[fold.get(entry.path) for entry in entries] for fold in folds]
        unlisted = left_out(folder, top_folders(entries), entries, "no file in idx/ lists them")
        fields = completeness("RegDB", counts, *unlisted)
        fields |= {"preset": "paper-regdb", "fold_splits": fold_splits}
        return sound(self.dataset("regdb", folder, entries, **fields), problems)


def _entry(path: str, modality: Modality, camera: str) -> Entry:
    """The folder names the person in every split. One instant's files differ only in `_v_` and `_t_`."""
    file = PurePosixPath(path)
    instant, named_by_side = re.subn("_[vt]_", "_", file.stem.lower(), count=1)
    pair = f"{file.parent.name}/{instant}" if named_by_side else ""
    return Entry(path, file.parent.name, modality, camera, pair=pair)
