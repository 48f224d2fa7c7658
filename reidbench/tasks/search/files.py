"""Find the images and videos that a gallery's paths stand for, and what manifests say of the images."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from reidbench._util import registry
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset, Entry, Layout
from reidbench.data.folders import count_and_name, file_names, files_under, folders_under, report_unread
from reidbench.data.image import Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from reidbench.data.io.tables import column_names
from reidbench.data.manifest import MANIFEST_NAME
from reidbench.data.open import Options, open_dataset
from reidbench.data.problems import DataProblems
from reidbench.data.stored import FileLayout, FileReader
from reidbench.errors import UserError

_STACK_SUFFIXES = (".tif", ".tiff")
_MANIFEST_COLUMNS = Entry._fields[:3]
_FOLDERS_UP = 3  # a manifest lies at most this far above a folder of its images


@dataclass
class GalleryFiles:
    """Each path starts with one that the user gave."""

    images: list[Dataset] = field(default_factory=list)  # each has its own options for reading
    videos: list[Path] = field(default_factory=list)

    def paths(self) -> Iterator[str | Path]:
        yield from (entry.path for dataset in self.images for entry in dataset.entries)
        yield from self.videos


def find_files(
    sources: Sequence[Path], modality: Modality | None, options: Options, are_footage: bool = False
) -> GalleryFiles:
    """List a gallery, in which a file that is named twice counts once.

    Args:
        sources: Images, videos, manifests and folders.
        modality: Of the images. None is infrared, unless a manifest lists only colour images there.
        options: How to read infrared files.
        are_footage: Whether the folders of images and the TIFF files among `sources` hold frames.
    """
    found, datasets_in = GalleryFiles(), cache(partial(_datasets_in, options=options))
    loose: list[str] = []
    for source in sources:
        if not os.path.exists(source):
            raise UserError(f"No such file or folder: {source}.")
        suffix = source.suffix.lower()
        if source.is_dir():
            folders = folders_under(source) if are_footage else ()
            if of_frames := [inner for inner, _ in folders if file_names(inner, IMAGE_SUFFIXES)]:
                found.videos += [*of_frames, *_videos(source, files_under(source))]
            else:
                loose += _add_folder(found, source, modality, datasets_in)
        elif suffix in VIDEO_SUFFIXES or (are_footage and suffix in _STACK_SUFFIXES):
            found.videos.append(source)
        elif suffix in (".csv", ".tsv"):
            dataset = open_dataset(source, options)
            spelt = {(source.parent / entry.path).as_posix(): entry for entry in dataset.entries}
            found.images += _of_one_modality([(dataset, spelt)], modality, source)
        else:
            loose.append(source.as_posix())
    if loose:
        entries = [Entry(path, "", modality or "infrared") for path in loose]
        found.images.append(FileLayout.configured(options).dataset("images", Path(), entries))
    return _without_repeats(found)


def _videos(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for name in names if name.lower().endswith(VIDEO_SUFFIXES)]


def _datasets_in(folder: Path, is_gallery: bool, is_in_gallery: bool, options: Options) -> list[Dataset]:
    """Open the manifests in a folder. The gallery's own folder may also be in a published layout."""
    names = file_names(folder, (".csv",)) if os.access(folder, os.R_OK) else []
    sources, datasets = [], []
    for name in sorted(names, key=lambda name: name.lower() != MANIFEST_NAME):
        if _is_manifest(folder / name):
            sources.append(folder / name)
        elif name.lower() == MANIFEST_NAME:
            notice(
                f"{folder / name} is not used, as its header does not name all of path, identity and "
                "modality. Its images are searched singly, and as one modality."
            )
    if not sources and is_gallery and _is_in_a_layout_of_files(folder):
        sources = [folder]
    for source in sources:
        try:
            datasets.append(open_dataset(source, options))
        except UserError as error:
            rest = error.dataset if isinstance(error, DataProblems) else None
            if not rest and source.name.lower() == MANIFEST_NAME and is_in_gallery:
                raise  # without it, the colour images there would be searched as infrared
            used = "Only its sound rows are used" if rest else "It is not used"
            notice(f"{source} has a fault: {str(error).splitlines()[0]} {used}.")
            datasets += [rest] if rest else []
    return datasets


def _is_manifest(path: Path) -> bool:
    with suppress(UserError, OSError):
        return path.is_file() and set(_MANIFEST_COLUMNS) <= set(column_names(path, _MANIFEST_COLUMNS))
    return False


def _is_in_a_layout_of_files(folder: Path) -> bool:
    for name in registry.registered("dataset"):
        with suppress(Exception):  # a broken plugin must not block a search
            layout = registry.load_class("dataset", name, Layout)
            if issubclass(layout, FileLayout) and layout.recognises(folder):
                return True
    return False


def _add_folder(
    found: GalleryFiles, folder: Path, modality: Modality | None, datasets_in: Callable[..., list[Dataset]]
) -> list[str]:
    """Add the folder's videos and listed images, and return its other images."""
    names = files_under(folder)
    report_unread(folder, names, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    videos = _videos(folder, names)
    found.videos += videos
    prefix, root = (folder / "_").as_posix()[:-1], Path(os.path.abspath(folder))
    unlisted = {
        os.path.normpath(os.path.join(root, name)): prefix + name
        for name in names
        if name.lower().endswith(IMAGE_SUFFIXES)
    }
    if not (unlisted or videos):
        raise UserError(f"There are no images or videos in {folder}.")
    below = [(root / name).parent for name in names if name.lower().endswith(".csv")]
    near = dict.fromkeys([root, *below, *root.parents[:_FOLDERS_UP]]) if unlisted else {}
    datasets = [
        one for place in near for one in datasets_in(place, place == root, place.is_relative_to(root))
    ]
    listed, data_folders = [], []
    for dataset in datasets:
        if spelt := _take_listed(dataset, unlisted):
            listed.append((dataset, spelt))
            if (place := Path(os.path.abspath(_reader(dataset).root))).is_relative_to(root):
                data_folders.append(os.path.join(place, ""))
    if not listed:
        return list(unlisted.values())
    parts = _of_one_modality(listed, modality, folder)
    found.images += parts
    # A data set's folder also holds review sheets and overlays, but not beside the images of its people.
    homes = {os.path.dirname(entry.path) for part in parts for entry in part.entries}
    beside, left_out, loose = list[Entry](), list[str](), list[str]()
    for file, path in unlisted.items():
        if os.path.dirname(path) in homes:
            beside.append(Entry(path, "", parts[0].entries[0].modality))
        else:
            (left_out if file.startswith(tuple(data_folders)) else loose).append(path)
    if left_out:
        notice(
            f"Images left out of {folder}, as its data set does not list them: {count_and_name(left_out)}."
        )
    found.images.append(replace(parts[0], entries=beside))  # they are read with their neighbours' options
    return loose


def _reader(dataset: Dataset) -> FileReader:
    assert isinstance(dataset.reader, FileReader)
    return dataset.reader


def _take_listed(dataset: Dataset, unlisted: dict[str, str]) -> dict[str, Entry]:
    """Remove the data set's files from `unlisted`, and map their paths to its entries."""
    reader, spelt = _reader(dataset), {}
    for entry in dataset.entries:
        if path := unlisted.pop(os.path.normpath(reader.file(entry.path)), None):
            spelt[path] = entry
        for layer in filter(None, (entry.mask, entry.segmentation)):
            unlisted.pop(os.path.normpath(reader.file(layer)), None)
    return spelt


def _of_one_modality(
    listed: Sequence[tuple[Dataset, dict[str, Entry]]], modality: Modality | None, source: Path
) -> list[Dataset]:
    present = {entry.modality for _, spelt in listed for entry in spelt.values()}
    modality = modality or ("infrared" if "infrared" in present else "visible")
    if modality not in present:
        raise UserError(f"The manifest of {source} lists no {modality} image there. Drop --gallery-modality.")
    parts = []
    for dataset, spelt in listed:
        entries = [
            Entry(path, entry.identity, modality, entry.camera, track=entry.track, time=entry.time)
            for path, entry in spelt.items()
            if entry.modality == modality
        ]
        reader = replace(_reader(dataset), root=Path().absolute())
        if entries:
            parts.append(Dataset(dataset.name, entries, reader, dataset.calibrated))
    return parts


def _without_repeats(found: GalleryFiles) -> GalleryFiles:
    here, seen = os.getcwd(), set[str]()

    def is_new(path: str | Path) -> bool:
        count = len(seen)
        seen.add(os.path.normpath(os.path.join(here, path)))
        return len(seen) > count

    images = [replace(part, entries=[e for e in part.entries if is_new(e.path)]) for part in found.images]
    return GalleryFiles([part for part in images if part.entries], list(filter(is_new, found.videos)))
