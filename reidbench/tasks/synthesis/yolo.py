"""YOLO folders: `images/x.jpg` with `labels/x.txt`, whose lines are `class cx cy w h` from 0 to 1."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import yaml

from reidbench._util.files import user_path
from reidbench._util.hashing import digest, file_digest
from reidbench._util.progress import notice
from reidbench._util.threads import thread_map
from reidbench.data.folders import count_and_name, file_names, files_under, images_under, subfolders
from reidbench.data.io.decode import IMAGE_SUFFIXES, read_picture
from reidbench.data.io.tables import read_text
from reidbench.errors import UserError
from reidbench.video.boxes import PERSON_NAMES, which_class

_LISTS = {"classes", "train", "val", "valid", "test"}
_LARGEST_FRACTION = 2  # of the frame; larger numbers are pixels
_MOST_CLASSES = 10_000
_SPLITS = ("train", "val", "test")  # how the names of split folders start
_CVAT_SUBSET = re.compile(r"obj_(.+)_data")
_CLASS_LISTS = ("obj.names", "classes.txt", "classes.names", "_darknet.labels")


class LabelledFrame(NamedTuple):
    image: Path
    boxes: np.ndarray  # (N, 4) people: left, top, right and bottom as fractions, which may pass the edge

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W, C) pixels, and the boxes in pixels."""
        pixels = np.atleast_3d(read_picture(self.image))
        return pixels, self.boxes * np.tile(pixels.shape[1::-1], 2)


@dataclass(frozen=True, eq=False)
class YoloFolder:
    name: str
    frames: Sequence[LabelledFrame]
    person: int  # the class
    class_names: Sequence[str]

    @cached_property
    def image_digests(self) -> list[str]:
        return thread_map(file_digest, [frame.image for frame in self.frames])

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.image_digests, [frame.boxes.round(6).tolist() for frame in self.frames])


def read_yolo(path: str | Path, person: int | None = None, for_testing: bool = False) -> YoloFolder:
    """Read a YOLO folder's labels. If it has splits, only `train` is read."""
    root = user_path(path)
    images, labels, is_train_split = require_yolo_paths(root)
    class_names, held_out, has_keypoints = read_metadata(root)
    found, here = images_under(images), images.absolute()
    held_out = set() if is_train_split else held_out
    names = [name for name in found if held_out.isdisjoint([Path(Path(name).name), *(here / name).parents])]
    if for_testing and (is_train_split or names != found):
        raise UserError(f"{root} has several splits. Give the folder of the one to test on.")
    if is_train_split:
        notice(f"Of {root}, only the training split is read: {len(names):,} frames in {images}.")
    if names != found:
        notice(f"{len(found) - len(names):,} frames that {root} lists under val or test are left out.")
    if not names:
        raise UserError(f"There are no images in {images}.")
    tables = _rows_of_frames(root, _label_files(labels, found, names), has_keypoints)
    classes = sorted({int(number) for table in tables for number in table[:, 0]})
    person = _person_class(root, classes, class_names) if person is None else person
    if person not in classes:
        raise UserError(f"No .txt file in {labels} has a box of class {person}, which stands for people.")
    if others := sum(int((table[:, 0] != person).sum()) for table in tables):
        notice(f"People are class {person}. {others:,} boxes of other classes in {root} are left out.")
    frames = [
        LabelledFrame(images / name, table[table[:, 0] == person, 1:])
        for name, table in zip(names, tables, strict=True)
    ]
    known = {number: f"class{number}" for number in classes} | {person: "person"} | class_names
    return YoloFolder(root.resolve().name, frames, person, class_list(root, known))


def class_list(root: Path, names: dict[int, str]) -> list[str]:
    """List the names in the order of their numbers, and make up those that are missing."""
    if (last := max(names, default=-1)) >= _MOST_CLASSES:
        raise UserError(f"{root} has class {last:,}, and class numbers must be below {_MOST_CLASSES:,}.")
    return [names.get(number, f"class{number}") for number in range(last + 1)]


def _label_files(labels: Path, found: Sequence[str], names: Sequence[str]) -> list[Path | None]:
    """Return the label file of each image in `names`, or None. `found` also has the held-out images."""
    texts = {_stem(path): path for path in files_under(labels) if path.lower().endswith(".txt")}
    pictured = {_stem(name) for name in found}
    # Lists of classes and of frames may lie among the labels.
    if strays := [texts[stem] for stem in sorted(texts.keys() - pictured - _LISTS)]:
        notice(f"Label files left out of {labels}, since they have no image: {count_and_name(strays)}.")
    any_case = {stem.casefold(): path for stem, path in texts.items() if stem not in pictured}
    paths = [texts.get(stem) or any_case.get(stem.casefold()) for stem in map(_stem, names)]
    return [labels / path if path else None for path in paths]


def _stem(path: str) -> str:
    return path.rpartition(".")[0]


def _rows_of_frames(root: Path, files: Sequence[Path | None], has_keypoints: bool) -> list[np.ndarray]:
    # As in YOLOv5, a frame with no label file shows nobody.
    if unlabelled := files.count(None):
        notice(f"{unlabelled:,} of the {len(files):,} frames of {root} have no label file, so show nobody.")
    read = [read_labels(file, has_keypoints) if file else (np.empty((0, 5)), []) for file in files]
    tables = [rows for rows, _ in read]
    if skipped := [where for _, places in read for where in places]:
        what = f"they have no width or height, or lie wholly outside the frame: {count_and_name(skipped)}."
        if len(skipped) > sum(map(len, tables)):
            raise UserError(f"Most boxes of {root} cannot be used: {what} Lines must be `class cx cy w h`.")
        notice(f"Boxes skipped, since {what}")
    return tables


def _person_class(root: Path, classes: Sequence[int], names: dict[int, str]) -> int:
    named = [number for number, name in names.items() if name.lower() in PERSON_NAMES]
    if len(named) == 1:
        return named[0]
    if len(classes) > 1 or names:
        raise which_class(root, {str(number): names.get(number, str(number)) for number in names or classes})
    return classes[0] if classes else 0


def data_yaml(folder: Path, class_names: Sequence[str]) -> str:
    # YOLOv5 needs a `val`, and would look for a relative `path` in its own folder.
    about = {"path": str(folder.resolve()), "train": "images", "val": "images"}
    return (
        "# These frames are synthetic. Point `val` at real ones before you trust a score.\n"
        + yaml.safe_dump(about | {"nc": len(class_names), "names": list(class_names)}, sort_keys=False)
    )


def read_labels(file: Path, has_keypoints: bool) -> tuple[np.ndarray, list[str]]:
    """Return rows of a class and a box's corners, and the line of each box that covers none of the frame."""
    rows, skipped = [], []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line.strip():
            where = f"{file}, line {number}"
            kind, x, y, width, height = _row(line, where, has_keypoints)
            if min(width, height) > 0 and abs(x - 0.5) < (1 + width) / 2 and abs(y - 0.5) < (1 + height) / 2:
                rows.append([kind, x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            else:
                skipped.append(where)
    return np.array(rows).reshape(-1, 5), skipped


def _row(line: str, where: str, has_keypoints: bool) -> list[float]:
    """Read a box, polygon, oriented box or pose as its class and its box."""
    try:
        kind, *numbers = (float(word) for word in line.split())
    except ValueError:
        kind, numbers = 0, []
    if has_keypoints:  # they follow the box
        numbers = numbers[:4]
    if len(numbers) < 4 or len(numbers) % 2 or not all(map(math.isfinite, numbers)):
        raise UserError(
            f"{where} is neither five numbers, `class cx cy w h`, nor a class and a polygon's corners, with "
            f"spaces between them: {line[:60]!r}. Export the labels without confidences, angles or track "
            "numbers. Keypoints need `kpt_shape` in data.yaml."
        )
    if not (kind.is_integer() and kind >= 0):
        raise UserError(f"{where}: the class must be a whole number from 0, not {kind:g}.")
    if (largest := max(numbers)) > _LARGEST_FRACTION:
        raise UserError(
            f"{where} holds {largest:g}, and places and sizes are fractions of the frame. "
            "If these are pixels, divide them by the frame's width and height."
        )
    if len(numbers) == 4:
        return [kind, *numbers]
    xs, ys = numbers[::2], numbers[1::2]
    return [kind, (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]


class YoloPaths(NamedTuple):
    images: Path
    labels: Path
    is_train_split: bool = False  # these are the training split of a folder with several splits


def find_yolo_paths(root: Path) -> YoloPaths | None:
    """Find the folders of images and of labels, or return None if `root` is not a YOLO folder."""
    here, train = root.absolute(), _train_in(root)
    for paths in (
        YoloPaths(_train_in(root / "images"), _train_in(root / "labels"), True),
        YoloPaths(root / "images", root / "labels"),
        YoloPaths(train / "images", train / "labels", True),
    ):
        if paths.images.is_dir() and paths.labels.is_dir():
            return paths
    if here.name == "images" and here.with_name("labels").is_dir():
        return YoloPaths(root, here.with_name("labels"))
    if here.parent.name == "images" and (labels := here.parents[1] / "labels" / here.name).is_dir():
        return YoloPaths(root, labels)
    if _has_labels_beside_images(root):
        return YoloPaths(root, root)
    subsets = [name for name in subfolders(root) if _CVAT_SUBSET.fullmatch(name)]
    for name in subsets:
        if len(subsets) == 1 or name.lower() == "obj_train_data":
            return YoloPaths(root / name, root / name, len(subsets) > 1)
    return YoloPaths(train, train, True) if _has_labels_beside_images(train) else None


def _train_in(folder: Path) -> Path:
    return folder / next((name for name in subfolders(folder) if name.lower() == "train"), "train")


def _has_labels_beside_images(folder: Path) -> bool:
    texts = {Path(name).stem for name in file_names(folder, (".txt",))}
    return any(Path(name).stem in texts for name in file_names(folder, IMAGE_SUFFIXES))


def require_yolo_paths(root: Path) -> YoloPaths:
    if (paths := find_yolo_paths(root)) is None:
        raise UserError(
            f"{root} is not a YOLO folder. It needs images/ and labels/, images/train/ and labels/train/, "
            "train/images/ and train/labels/, or a .txt beside each image: here, in train/ or in "
            "obj_train_data/. CVAT exports the images only if asked to save them."
        )
    if splits := [name for name in subfolders(paths.images) if name.lower().startswith(_SPLITS)]:
        raise UserError(
            f"{paths.images} holds the splits {', '.join(splits)}, and they must not be mixed. "
            f"Give one of them, such as {paths.images / splits[0]}."
        )
    return paths


class YoloMetadata(NamedTuple):
    names: dict[int, str]
    held_out: set[Path]  # folders, and bare names of files
    has_keypoints: bool = False


def read_metadata(root: Path) -> YoloMetadata:
    """Read class names and held-out frames from the folder's data.yaml, its parent's, or Darknet files."""
    here = root.absolute()
    homes = [here]
    for folder in (here, here.parent):
        if folder.name.lower().startswith((*_SPLITS, "images", "obj_")):
            homes.append(folder.parent)
    if (file := _first_file(homes, ("data.yaml", "dataset.yaml"))) is None:
        # CVAT, LabelImg and Roboflow's Darknet export write one class name on each line.
        file = _first_file([*homes, here / "labels", _train_in(here)], _CLASS_LISTS)
        lines = read_text(file).strip().splitlines() if file else []
        return YoloMetadata(dict(enumerate(map(str.strip, lines))), _darknet_held_out(here))
    try:
        about = yaml.load(read_text(file), yaml.BaseLoader)  # every scalar stays text
        held_out = _held_out(about, here) if file.parent == here else set()
        if isinstance(names := about.get("names", []), str):
            raise TypeError("`names` is not a list")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return YoloMetadata({int(n): name.strip() for n, name in numbered}, held_out, "kpt_shape" in about)
    except (yaml.YAMLError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"Cannot read the class names and splits in {file}: {error}") from error


def _first_file(folders: Sequence[Path], names: Sequence[str]) -> Path | None:
    return next(filter(Path.is_file, (folder / name for folder in folders for name in names)), None)


def _darknet_held_out(root: Path) -> set[Path]:
    """obj.data has lines such as `valid = data/valid.txt`, whose lists lie beside it."""
    if not (root / "obj.data").is_file():
        return set()
    lines = (line.partition("=") for line in read_text(root / "obj.data").splitlines())
    lists = {key.strip().lower(): PureWindowsPath(value.strip()).name for key, _, value in lines}
    return _held_out(lists | {"val": lists.get("valid")}, root)


def _held_out(about: dict[str, Any], root: Path) -> set[Path]:
    def places(split: str) -> set[Path]:
        listed = about.get(split) or []
        listed = [listed] if isinstance(listed, str) else listed
        return {root / PureWindowsPath(place).as_posix() for place in listed}

    held = (places("val") | places("test")) - places("train")
    lists = [read_text(place) for place in held if place.suffix == ".txt" and place.is_file()]
    return held | {Path(PureWindowsPath(line.strip()).name) for text in lists for line in text.splitlines()}


def check_outside_inputs(out: Path, backgrounds: Path, yolo_folders: Sequence[Path]) -> None:
    """Refuse an output folder inside an input, where it would be read as input the next time."""
    inputs = [backgrounds]
    for root in yolo_folders:
        paths = find_yolo_paths(root)
        inputs += [root, paths.images, paths.labels] if paths else [root]
    target = out.resolve()
    existing = [place for place in (target, *target.parents) if place.exists()]
    for folder in filter(Path.exists, inputs):
        if any(folder.samefile(place) for place in existing):
            raise UserError(f"{out} would be written into the input {folder}. Give --out another path.")
