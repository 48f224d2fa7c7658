"""Open the data set that a user names, and list the files that it is read from."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reidbench._util import registry
from reidbench._util.files import user_path
from reidbench.data.dataset import Dataset, Entry, Layout
from reidbench.data.folders import file_names, images_under, levels, nearby_folders
from reidbench.data.image import Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES
from reidbench.data.manifest import MANIFEST_NAME, Manifest, side_file
from reidbench.data.stored import FileLayout, FileReader
from reidbench.errors import UserError, unknown

Options = Mapping[str, Any]
_CLASS_NAME = re.compile(r"(?!\d)[\w.]+:(?!\d)\w+")  # module:Class
_LABEL_SUFFIXES = (".csv", ".reidbench.json", ".txt", ".mat")
_NOT_MANIFESTS = {
    (".zip", ".rar", ".7z", ".tar", ".gz", ".tgz"): "an archive. Unpack it, and give the folder.",
    (".xlsx", ".xls", ".ods", ".numbers"): "a workbook. Save its sheet as 'CSV UTF-8', and give that file.",
    (".mp4", ".avi", ".mov", ".mkv"): "a video. `reidbench data import` makes a data set from a pair.",
    IMAGE_SUFFIXES: "one image. Give a manifest, or the folder of a whole data set.",
}


def open_dataset(source: str | Path, options: Options | None = None) -> Dataset:
    """Open a registered name, a manifest, or a folder that holds a manifest or a known layout."""
    if source == "":
        raise UserError("The data set's name is empty. Give a manifest, a folder or a registered name.")
    path, options = user_path(source), options or {}
    names_a_class = _CLASS_NAME.fullmatch(str(source)) and not os.path.exists(source)
    if isinstance(source, str) and (source in registry.registered("dataset") or names_a_class):
        layout = registry.load_class("dataset", source, Layout)
        # A data set's folder often has the same name as its layout.
        inside = nearby_folders(path) if os.path.isdir(path) else ()
        return layout.configured(options).open(next(filter(layout.recognises, inside), None))
    if os.path.isdir(path):
        path, found = _data_set_in(path)
        if found:
            return found.configured(options).open(path)
    if os.path.isfile(path):
        for suffixes, advice in _NOT_MANIFESTS.items():
            if path.suffix.lower() in suffixes:
                raise UserError(f"{path} is {advice}")
        return Manifest.for_file(path, options).read_file(path)
    if path.suffix or len(path.parts) > 1 or isinstance(source, Path):
        raise UserError(f"No such file or folder: {path}.")
    refusal = unknown("data set", source, registry.registered("dataset"))
    raise UserError(f"{refusal} There is no file or folder of that name either.")


def open_images(sources: Sequence[str | Path], modality: Modality, options: Options | None = None) -> Dataset:
    """Open image files and folders of images, without labels. Entries keep the paths as given."""
    paths: list[str] = []
    for source in (user_path(source) for source in sources):
        if not os.path.exists(source):
            raise UserError(f"No such file or folder: {source}.")
        files = [source / path for path in images_under(source)] if source.is_dir() else [source]
        if not files:
            raise UserError(f"There are no images in {source}.")
        paths += [file.as_posix() for file in files]
    entries = [Entry(path, "", modality) for path in dict.fromkeys(paths)]
    return FileLayout.configured(options or {}).dataset("images", Path(), entries)


def _data_set_in(folder: Path) -> tuple[Path, type[Layout] | None]:
    """Find the shallowest manifest, or folder and its layout. If there is neither, any CSV file will do."""
    broken: dict[str, str] = {}
    tables: list[Path] = []
    for level in levels(folder):
        found: dict[str, tuple[Path, type[Layout] | None]] = {}
        for inner in level:
            here = [inner / name for name in file_names(inner, (".csv",))]
            if manifests := [path for path in here if path.name.lower() == MANIFEST_NAME]:
                found[str(manifests[0])] = manifests[0], None
                continue
            tables += here
            for name in registry.registered("dataset").keys() - broken.keys():
                try:
                    if (layout := registry.load_class("dataset", name, Layout)).recognises(inner):
                        found[f"{inner} ({name})"] = inner, layout
                except Exception as error:  # a broken plugin must not block the other layouts
                    broken[name] = f" The layout '{name}' could not be tried: {error}"
        if found:
            break
    found = found or {str(path): (path, None) for path in tables}
    if len(found) > 1:
        raise UserError(f"{folder} holds several data sets. Give one of: {', '.join(sorted(found)[:10])}.")
    if not found:
        raise UserError(
            f"{folder} holds no manifest (.csv) and is in no known layout "
            f"({', '.join(registry.registered('dataset'))}). "
            f"`reidbench data import` makes a manifest from your own images.{''.join(broken.values())}"
        )
    return next(iter(found.values()))


def files_of(dataset: Dataset, source: str | Path | None = None) -> Iterator[str | Path]:
    """Yield a data set's images and masks, and its label files if its `source` is given."""
    if isinstance(dataset.reader, FileReader):
        for entry in dataset.entries:
            yield from map(dataset.reader.file, filter(None, (entry.path, entry.mask, entry.segmentation)))
    if source is None:
        return
    path = user_path(source)
    if path.is_file():
        yield from (path, side_file(path))
    for folder in nearby_folders(path):
        yield from (folder / name for name in file_names(folder, _LABEL_SUFFIXES))
