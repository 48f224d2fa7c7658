"""Import aligned scenes that lie in two folders under equal names, as in MSRS, M3FD and RoadScene."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from reidbench._util.files import atomic_folder
from reidbench._util.names import natural_order
from reidbench._util.progress import notice
from reidbench.data.dataset import SPLITS, Entry, Split, grouped
from reidbench.data.folders import count_and_name, file_names
from reidbench.data.image import Modality
from reidbench.data.importing import SplitFractions, path_prefix, require_distinct, write_checked_manifest
from reidbench.data.io.decode import IMAGE_SUFFIXES, read_image
from reidbench.data.io.raster import save_pixels
from reidbench.errors import UserError
from reidbench.tasks.synthesis.yolo import read_labels, read_metadata
from reidbench.video.boxes import person_classes

_MSRS_MASKS, _MSRS_PERSON = "Segmentation_labels", 2
_LABEL_FOLDERS = (_MSRS_MASKS, "labels", "Annotation", "Annotations")
_MSRS_NAME, _MSRS_CAMERAS = re.compile(r"\d{5}[DN]"), {"D": "day", "N": "night"}

Boxes = list[tuple[str, np.ndarray]]  # each one's class, and its left, top, right and bottom as fractions


def import_scenes(
    visible: Sequence[Path],
    infrared: Sequence[Path],
    labels: Sequence[Path],
    out: Path,
    fractions: SplitFractions,
    person: str | None,
    options: Mapping[str, Any],
) -> list[Entry]:
    """List the pairs in a manifest, without moving them. Boxes of the class `person` become masks."""
    if len(labels) not in (0, len(visible)):
        raise UserError("Give one --labels for each --visible, or none.")
    entries, options, folders = [], dict(options), zip_longest(visible, infrared, labels)

    def listed(path: Path) -> str:
        return path_prefix(path.parent.resolve(), out.resolve()) + path.name

    with atomic_folder(out) as folder:
        for number, (colour_folder, thermal_folder, given) in enumerate(folders, 1):
            pairs, prefix = _paired(colour_folder, thermal_folder), f"{number}/" * (len(visible) > 1)
            beside = (colour_folder.absolute().parent / name for name in _LABEL_FOLDERS)
            label_folder, masks = given or next(filter(Path.is_dir, beside), None), {}
            images = _by_stem(label_folder, IMAGE_SUFFIXES) if label_folder else {}
            if label_folder and images and not _box_files(label_folder):
                masks = {stem: listed(path) for stem, path in _labelling(images, pairs, label_folder).items()}
                if person or label_folder.name == _MSRS_MASKS:
                    options.setdefault("person_class", person or _MSRS_PERSON)
            elif label_folder:
                masks = {stem: f"masks/{prefix}{stem}.png" for stem in pairs}
                _write_box_masks(label_folder, pairs, person, {stem: folder / masks[stem] for stem in pairs})
            cameras = _cameras(list(pairs))
            for stem, split in _splits(colour_folder, cameras, fractions).items():
                sides: dict[Modality, Path] = {"visible": pairs[stem][0], "infrared": pairs[stem][1]}
                row = cameras[stem], split, prefix + stem, masks.get(stem, "")
                entries += [Entry(listed(path), "", modality, *row) for modality, path in sides.items()]
        if person and not any(entry.mask for entry in entries):
            raise UserError("--person-class needs labels, and none were found. Give --labels.")
        # The scratch folder's parent is beside `out`, so `../` leads the same way.
        write_checked_manifest(folder, entries, options, folder.parent, read_back=False)
    return entries


def _by_stem(folder: Path, suffixes: tuple[str, ...] | None = None) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in (folder / name for name in file_names(folder, suffixes)):
        if files.setdefault(path.stem, path) != path:
            raise UserError(f"{folder} has both {files[path.stem].name} and {path.name}. Keep only one.")
    return files


def _paired(visible: Path, infrared: Path) -> dict[str, tuple[Path, Path]]:
    require_distinct(visible, infrared)
    colours, thermals = _by_stem(visible), _by_stem(infrared)
    if not (stems := sorted(colours.keys() & thermals.keys())):
        raise UserError(f"No image in {visible} has the same name as one in {infrared}.")
    if single := sorted(colours.keys() ^ thermals.keys()):
        notice(f"Images left out, since only one of the two folders has them: {count_and_name(single)}.")
    return {stem: (colours[stem], thermals[stem]) for stem in stems}


def _cameras(stems: Sequence[str]) -> dict[str, str]:
    """MSRS and MFNet mark day and night in their names."""
    marked = all(map(_MSRS_NAME.fullmatch, stems))
    return {stem: _MSRS_CAMERAS[stem[-1]] if marked else "" for stem in stems}


def _splits(folder: Path, cameras: Mapping[str, str], fractions: SplitFractions) -> dict[str, Split]:
    """Neighbouring frames look alike, so each camera's frames are cut into stretches by name."""
    named = [split for split in SPLITS if split in (part.lower() for part in folder.absolute().parts[-2:])]
    if named and named != ["train"]:
        return dict.fromkeys(cameras, named[-1])
    if named and not fractions.train:
        fractions = replace(fractions, train=1 - fractions.val)
    splits: dict[str, Split] = {}
    for stems in grouped((camera, stem) for stem, camera in cameras.items()).values():
        splits |= fractions.in_order(sorted(stems, key=natural_order))
    return splits


def _box_files(folder: Path) -> dict[str, Path]:
    texts = {stem: path for stem, path in _by_stem(folder, (".txt",)).items() if stem != "classes"}
    return _by_stem(folder, (".xml",)) or texts


def _labelling(files: Mapping[str, Path], pairs: Mapping[str, object], folder: Path) -> dict[str, Path]:
    """Return the label files of the pairs, and name the pairs that have none."""
    if not (found := {stem: files[stem] for stem in pairs if stem in files}):
        raise UserError(f"No mask, YOLO file or VOC file in {folder} has the name of an image.")
    if lacking := [stem for stem in pairs if stem not in files]:
        notice(f"Pairs with no label file in {folder}: {count_and_name(lacking)}.")
    return found


def _write_box_masks(
    folder: Path, pairs: Mapping[str, tuple[Path, Path]], person: str | None, targets: Mapping[str, Path]
) -> None:
    """People's boxes become class 1. As in YOLO, a frame with no label file shows nobody."""
    metadata, boxes = read_metadata(folder), dict[str, Boxes]()
    for stem, file in _labelling(_box_files(folder), pairs, folder).items():
        if file.suffix.lower() == ".xml":
            boxes[stem] = _voc_boxes(file)
        else:
            rows, _ = read_labels(file, metadata.has_keypoints)
            names = [metadata.names.get(int(number), f"{number:.0f}") for number in rows[:, 0]]
            boxes[stem] = list(zip(names, rows[:, 1:], strict=True))
    if person and person.isdecimal():
        person = metadata.names.get(int(person), person)
    classes = {name: name for found in boxes.values() for name, _ in found}
    is_only_class = not person and len(classes) == 1 and min(classes).isdecimal()  # and it has no name
    people = set(classes) if is_only_class else person_classes(folder, classes, person)
    height, width = read_image(next(iter(pairs.values()))[0], "visible").pixels.shape[:2]
    for stem, target in targets.items():
        mask = np.zeros((height, width), np.uint8)
        for name, box in boxes.get(stem, []):
            left, top, right, bottom = (box.clip(0, 1) * [width, height, width, height]).round().astype(int)
            mask[top:bottom, left:right] |= name in people
        save_pixels(target, mask)


def _voc_boxes(file: Path) -> Boxes:
    try:
        root = ElementTree.parse(file).getroot()
        size = [float(root.findtext(f"size/{side}", "")) for side in ("width", "height")] * 2
        boxes = []
        for item in root.iterfind("object"):
            edges = [float(item.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")]
            fractions = [edge / length for edge, length in zip(edges, size, strict=True)]
            boxes.append((item.findtext("name", "").strip(), np.array(fractions)))
        return boxes
    except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        raise UserError(f"{file} is not a VOC file with the image's size and its boxes: {error}.") from error
