"""Where a YOLO folder keeps its frames, and what its data.yaml says of them."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import yaml

from reidbench.data.folders import file_names, subfolders
from reidbench.data.tables import read_text
from reidbench.errors import UserError

_SPLITS = ("train", "val", "test")  # how the names of split folders start


class Halves(NamedTuple):
    images: Path
    labels: Path
    is_train_split: bool = False  # of a folder that has others


def find_halves(root: Path) -> Halves | None:
    here = root.absolute()
    for halves in (
        Halves(root / "images/train", root / "labels/train", True),
        Halves(root / "images", root / "labels"),
        Halves(root / "train/images", root / "train/labels", True),
    ):
        if halves.images.is_dir() and halves.labels.is_dir():
            return halves
    if here.name == "images" and here.with_name("labels").is_dir():
        return Halves(root, here.with_name("labels"))
    if here.parent.name == "images" and (labels := here.parents[1] / "labels" / here.name).is_dir():
        return Halves(root, labels)
    texts = {Path(name).stem for name in file_names(root, (".txt",))}
    return Halves(root, root) if any(Path(name).stem in texts for name in file_names(root)) else None


def halves_of(root: Path) -> Halves:
    if (halves := find_halves(root)) is None:
        raise UserError(
            f"{root} is not a YOLO folder. It needs images/ and labels/, images/train/ and labels/train/, "
            "train/images/ and train/labels/, or a .txt beside each image."
        )
    if splits := [name for name in subfolders(halves.images) if name.lower().startswith(_SPLITS)]:
        raise UserError(
            f"{halves.images} holds the splits {', '.join(splits)}, and they must not be mixed. "
            f"Give one of them, such as {halves.images / splits[0]}."
        )
    return halves


class Description(NamedTuple):
    names: dict[int, str]
    held_out: set[Path]  # folders, and bare names of files


def describe(root: Path) -> Description:
    """From the folder's data.yaml or, for one split, from that of the whole set."""
    here = root.absolute()
    homes = [here]
    for folder in (here, here.parent):
        if folder.name.lower().startswith((*_SPLITS, "images")):
            homes.append(folder.parent)
    files = (home / name for home in homes for name in ("data.yaml", "dataset.yaml"))
    if (file := next(filter(Path.is_file, files), None)) is None:
        return Description({}, set())
    text = read_text(file)
    try:
        about = yaml.load(text, yaml.BaseLoader)  # every scalar stays text
        return Description(
            _names(about.get("names", [])), _held_out(about, here) if file.parent == here else set()
        )
    except (yaml.YAMLError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"Cannot read the class names and splits in {file}: {error}") from error


def _names(names: Any) -> dict[int, str]:
    if isinstance(names, str):
        raise TypeError("`names` is not a list")
    return {
        int(n): name.strip() for n, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }


def _held_out(about: dict[str, Any], root: Path) -> set[Path]:
    def places(split: str) -> set[Path]:
        listed = about.get(split) or []
        return {
            root / PureWindowsPath(place).as_posix()
            for place in ([listed] if isinstance(listed, str) else listed)
        }

    held = (places("val") | places("test")) - places("train")
    lists = [read_text(place) for place in held if place.suffix == ".txt" and place.is_file()]
    return held | {Path(PureWindowsPath(line.strip()).name) for text in lists for line in text.splitlines()}
