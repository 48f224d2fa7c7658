"""LLCM: training lists in `idx/`, and test images in `test_{vis,nir}/cam<N>/<identity>/`."""

import re
from pathlib import Path

from reidbench.data.dataset import Dataset, Entry
from reidbench.data.folders import locator
from reidbench.data.image import Modality
from reidbench.data.layouts import published
from reidbench.data.problems import people_without_images, sound
from reidbench.data.stored import FileLayout

_SIDES: dict[str, tuple[Modality, str]] = {"vis": ("visible", "123456789"), "nir": ("infrared", "12456789")}
_CAMERA_IN_NAME = re.compile(r"_c0*(\d+)_[^/]*$")


class Llcm(FileLayout):
    infrared_tinted: bool = True

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any(
            (folder / f"test_{side}").is_dir() or (folder / "idx" / f"train_{side}.txt").is_file()
            for side in _SIDES
        )

    def read(self, folder: Path) -> Dataset:
        find, problems = locator(folder), list[str]()
        test_identities = published.listed_identities(folder / "idx" / "test_id.txt")
        train: list[Entry] = []
        test: list[Entry] = []
        for side, (modality, cameras) in _SIDES.items():
            listing = folder / "idx" / f"train_{side}.txt"
            labels: dict[str, int] = {}
            for path, label in published.listed_images(listing, find, problems):
                if labels.setdefault(path, label) != label:
                    problems.append(f"{listing.name} gives {path} two labels. Keep one.")
            for path, label in sorted(labels.items()):
                camera = match[1] if (match := _CAMERA_IN_NAME.search(path)) else ""
                # Training labels are a numbering of their own, unrelated to the test identities' numbers.
                train.append(Entry(path, f"train{label:04d}", modality, camera, "train"))
            for camera in cameras:
                place = f"test_{side}/cam{camera}"
                test += published.camera_entries(folder, place, camera, modality, test_identities, "test")
        counts = {
            "train identities": (len({entry.identity for entry in train}), 713),
            "test identities": (len({entry.identity for entry in test}), 351),
            "images": (len(train) + len(test), 46_767),
        }
        folders = published.top_folders(train) | {f"test_{side}" for side in _SIDES}
        why = "idx/ does not list them, or their camera is not LLCM's"
        notes = published.left_out(folder, folders, train + test, why)
        notes += people_without_images(test_identities, test, "are listed in idx/test_id.txt")
        fields = published.completeness("LLCM", counts, *notes)
        return sound(self.dataset("llcm", folder, train + test, preset="paper-llcm", **fields), problems)
