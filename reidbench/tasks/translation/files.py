"""Name and write the files of `translate apply`."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reidbench._util.files import user_path
from reidbench._util.progress import notice
from reidbench.data.folders import count_and_name, files_under, images_under
from reidbench.errors import UserError
from reidbench.tasks.synthesis.yolo import class_list, data_yaml, read_metadata, require_yolo_paths

Format = Literal["png", "png8", "yolo", "npy", "tiff"]
USUAL_CELSIUS_RANGE = (-10.0, 40.0)
_KELVIN = 273.15


def distinct_names(paths: Sequence[str]) -> list[str]:
    """Return the files' stems, numbering those that occur more than once in any letter case."""
    stems = [Path(path).stem for path in paths]
    counts = Counter(stem.casefold() for stem in stems)
    names = [f"{stem}~{n}" if counts[stem.casefold()] > 1 else stem for n, stem in enumerate(stems, 1)]
    if len({name.casefold() for name in names}) == len(names):
        return names
    return distinct_names([f"{name}.x" for name in names])  # a numbered stem met one that looks the same


class Encoder(NamedTuple):
    """How thermal values are stored. Every file of one command has the same scale."""

    format: Format
    calibrated: bool
    celsius_range: tuple[float, float]  # of black and white in 8 bits

    @property
    def unit(self) -> str:
        return "°C" if self.calibrated else "level, 0 to 1 (uncalibrated)"

    def file_name(self, stem: str) -> str:
        return {"png8": f"{stem}.png", "yolo": f"images/{stem}.png"}.get(self.format, f"{stem}.{self.format}")

    def stored(self, thermal: np.ndarray) -> np.ndarray:
        if self.format == "npy":
            return thermal
        if self.format == "tiff":
            counts = (thermal + _KELVIN) * 100 if self.calibrated else thermal * 65535
            return counts.round().clip(0, 65535).astype(np.uint16)
        low, high = self.celsius_range if self.calibrated else (0, 1)
        return (255 * (thermal - low) / (high - low)).round().clip(0, 255).astype(np.uint8)

    def write_summary(self, facts: dict[str, Any], path: Path) -> None:
        summary, (low, high) = {"unit": self.unit, **facts}, self.celsius_range
        if self.format == "tiff":
            summary["tiff"] = "°C = 0.01 × value − 273.15" if self.calibrated else "level = value / 65535"
        if self.format in ("png8", "yolo"):
            celsius = f"°C = {low:g} + {high - low:g} × value / 255"
            summary["8-bit"] = celsius if self.calibrated else "level = value / 255"
        path.write_text(json.dumps(summary, indent=1, ensure_ascii=False), "utf-8", errors="replace")


class YoloSource:
    """A folder of labelled colour frames. Labels hold fractions of a frame, so they need no change."""

    def __init__(self, folders: Sequence[str | Path], labels: str | Path | None) -> None:
        if len(folders) != 1 or not (root := user_path(folders[0])).is_dir():
            raise UserError("--format yolo takes one folder of labelled frames. For plain images, use png8.")
        if labels:
            self._images = root / "images" if (root / "images").is_dir() else root
            self._labels = user_path(labels)
        else:
            self._images, self._labels, is_train_split = require_yolo_paths(root)
            if is_train_split:
                notice(f"Of {root}, only the training split is translated: {self._images}.")
        self._class_names = class_list(root, read_metadata(root).names or read_metadata(self._labels).names)
        self._frames = images_under(self._images)
        self.paths = [self._images / frame for frame in self._frames]
        self.names = [frame.rpartition(".")[0] for frame in self._frames]
        if twice := [name for name, count in Counter(map(str.casefold, self.names)).items() if count > 1]:
            raise UserError(
                f"{self._images} has two images named {twice[0]}, which would share one label file."
            )
        texts = (path for path in files_under(self._labels) if path.lower().endswith(".txt"))
        self._label_files = {path[:-4].casefold(): self._labels / path for path in texts}
        unlabelled = [name for name in self.names if name.casefold() not in self._label_files]
        if len(unlabelled) == len(self.names):
            raise UserError(f"No image in {self._images} has a .txt file of its name in {self._labels}.")
        if unlabelled:
            notice(f"Frames with no label file, which YOLO takes as empty: {count_and_name(unlabelled)}.")

    def copy_labels(self, name: str, stem: str, folder: Path) -> None:
        if source := self._label_files.get(name.casefold()):
            (target := folder / "labels" / f"{stem}.txt").parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)

    def write_data_yaml(self, folder: Path, final_folder: Path) -> None:
        """Without class names there is nothing to write."""
        if self._class_names:
            (folder / "data.yaml").write_text(data_yaml(final_folder, self._class_names), "utf-8")
