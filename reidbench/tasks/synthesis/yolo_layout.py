"""Where a YOLO folder keeps its frames, and what its data.yaml or Darknet files say of them."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import yaml

from reidbench.data.folders import file_names, subfolders
from reidbench.data.io.decode import IMAGE_SUFFIXES
from reidbench.data.io.tables import read_text
from reidbench.errors import UserError

_SPLITS = ("train", "val", "test")  # how the names of split folders start
_CVAT_SUBSET = re.compile(r"obj_(.+)_data")
_CLASS_LISTS = ("obj.names", "classes.txt", "classes.names", "_darknet.labels")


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
        names = read_text(file).strip().splitlines() if file else []
        return YoloMetadata(_names(names), _darknet_held_out(here))
    try:
        about = yaml.load(read_text(file), yaml.BaseLoader)  # every scalar stays text
        held_out = _held_out(about, here) if file.parent == here else set()
        return YoloMetadata(_names(about.get("names", [])), held_out, "kpt_shape" in about)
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


def _names(names: Any) -> dict[int, str]:
    if isinstance(names, str):
        raise TypeError("`names` is not a list")
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): name.strip() for number, name in numbered}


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
