"""Read the files that `score` takes into arrays under our names. Nothing is ever unpickled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy

from reidbench._util.names import listed
from reidbench.data.io.array_files import MAX_BYTES, check_is_data, open_mats, read_hdf5
from reidbench.errors import UserError
from reidbench.protocol.rules import rule_layouts
from reidbench.scoring.inputs.arrays import KNOWN_NAME, MODEL_OUTPUTS, chosen_names, name_in_file_name
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.validation import as_array

# For each name in a file, a function that reads the array. Arrays that are not scored are never read.
_Stored = dict[str, Callable[[], np.ndarray]]
_UNNAMED = ""  # the name of a file's only array, in formats that have no names
_IMAGE_PATH = re.compile(r".+\.(jpe?g|png|bmp|tiff?)", re.IGNORECASE)
_SAVE_PLAIN_DATA = "Save a dict of tensors, NumPy arrays and lists of numbers or text."


class FeatureFile(NamedTuple):
    arrays: dict[str, np.ndarray]
    junk: str | None = None  # the id that marks junk gallery images in this kind of file
    notes: tuple[str, ...] = ()
    name: str = ""  # of the file with the features or distances; empty if there are only labels


def read_feature_files(paths: Sequence[Path], options: ScoreOptions) -> FeatureFile:
    """Read the files that make one input together, such as `features.npy` and `paths.txt`."""
    whole, holders = FeatureFile({}), dict[str, Path]()
    for path in paths:
        arrays, junk, notes, file_name = read_feature_file(path, options)
        for name, array in arrays.items():
            first = holders.setdefault(name, path)
            if first != path and not np.array_equal(whole.arrays[name], array):
                raise UserError(
                    f"{first} and {path} both hold {name}. If each file has its own fold or seed, say which "
                    "with --each fold or --each seed. Score different methods one at a time."
                )
        arrays |= whole.arrays
        whole = FeatureFile(arrays, whole.junk or junk, whole.notes + notes, whole.name or file_name)
    return whole


def read_feature_file(path: Path, options: ScoreOptions) -> FeatureFile:
    if not path.exists():
        raise UserError(f"No such file: {path}.")
    if path.is_dir() or path.suffix.lower() == ".mat":
        for layout in rule_layouts():
            if (arrays := layout.read_features(path)) is not None:
                return FeatureFile(arrays, name=path.resolve().name)
    check_is_data(path)
    if path.suffix.lower() not in _READERS:
        raise UserError(
            f"Cannot score {path}: it is none of {', '.join(_READERS)}. "
            "Save the features and their labels with numpy.savez, or pass them to reidbench.score."
        )
    stored, is_pool = _READERS[path.suffix.lower()](path), options.rule is None
    if list(stored) == [_UNNAMED]:
        array = stored[_UNNAMED]()
        file = FeatureFile({name_in_file_name(path, array, is_pool, options.matrix): array})
    elif stored and all(map(_IMAGE_PATH.fullmatch, stored)):  # each image's vector, under the image's path
        features = as_array([np.atleast_1d(read().squeeze()) for read in stored.values()], str(path))
        file = FeatureFile({"features": features, "paths": np.array(list(stored))})
    else:
        names = chosen_names(list(stored), str(path), is_pool)
        unread = set(stored) - set(names.values())
        note = f"These arrays were not read, since their names are unknown: {listed(unread)}."
        junk = "-1" if names.get("gallery_ids") == "gallery_label" else None  # Zheng's pytorch_result.mat
        arrays = {name: stored[theirs]() for name, theirs in names.items()}
        file = FeatureFile(arrays, junk, (note,) if unread else ())
    return file._replace(name=path.name) if file.arrays.keys() & MODEL_OUTPUTS else file


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and safetensors raise many kinds of error on a damaged file
        raise UserError(f"{path} is not a whole {path.suffix} file ({error}). Save it again.") from error


def _read_numpy(path: Path) -> _Stored:
    with path.open("rb") as file, _refusing_damage(path):
        # The suffix may be wrong, since numpy.save and numpy.savez write to an open file of any name.
        if file.read(6) == npy.MAGIC_PREFIX:
            return {_UNNAMED: partial(_read_npy, path, lambda: path.open("rb"))}
        archive = ZipFile(path)  # it closes when the last of the functions is dropped
        # zipfile unpacks other methods without bound, whatever size they declare.
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
            raise ValueError("it is not compressed as NumPy does it")
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
        raise UserError(
            f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB. "
            "Give features in place of distances, or pass a numpy.memmap to reidbench.score."
        )
    return {
        name.removesuffix(".npy"): partial(_read_npy, path, partial(archive.open, name))
        for name in archive.namelist()
    }


def _read_npy(path: Path, open_array: Callable[[], IO[bytes]]) -> np.ndarray:
    with _refusing_damage(path), open_array() as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        _, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise UserError(
                f"{path} holds pickled Python objects, which are never loaded. Save plain arrays: a dict "
                "with numpy.savez(PATH, **arrays), and text as numpy.array(labels, dtype=str)."
            )
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _read_mat(path: Path) -> _Stored:
    (stored,) = open_mats([path], KNOWN_NAME)
    return {name: partial(lambda name: _unpadded(stored[name]), name) for name in stored.names}


def _unpadded(array: np.ndarray) -> np.ndarray:
    """MATLAB pads the rows of a text matrix with spaces, and wraps each cell's content in an array."""
    if array.dtype.kind == "O" and all(np.size(cell) == 1 for cell in array.flat):
        values = (np.asarray(cell).item() for cell in array.flat)
        return np.array([value.rstrip() if isinstance(value, str) else value for value in values], object)
    return np.char.rstrip(array) if array.dtype.kind == "U" else array


def _read_torch(path: Path) -> _Stored:
    from reidbench.data.io.torch_files import load_torch_file

    saved = load_torch_file(path, _SAVE_PLAIN_DATA)
    if isinstance(saved, tuple):
        raise UserError(f"{path} holds a tuple, which does not say what its items are. {_SAVE_PLAIN_DATA}")
    return _flattened(saved, path)


def _read_safetensors(path: Path) -> _Stored:
    from reidbench._util.array_files import read_safetensors

    with _refusing_damage(path):
        return _flattened(read_safetensors(path), path)


def _read_lines(path: Path) -> _Stored:
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]
    except UnicodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with one label or path a line."
        ) from error
    return _flattened(np.array(lines, str), path)


def _flattened(saved: Any, path: Path, name: str = _UNNAMED) -> _Stored:
    """Name the values of nested dicts as HDF5 does, with slashes. Two levels hold any usual file."""
    if not isinstance(saved, Mapping) or name.count("/") > 1:
        return {name: partial(_joined, saved, f"{name} in {path}" if name else str(path))}
    stored: _Stored = {}
    for key, value in saved.items():
        stored |= _flattened(value, path, f"{name}/{key}" if name else str(key))
    return stored


def _joined(saved: Any, name: str) -> np.ndarray:
    """Join what a loop has appended to a list: a value or a vector for each image, or whole batches."""
    if not (isinstance(saved, list) and saved) or isinstance(saved[0], str | int | float):
        return as_array(saved, name)
    parts = [as_array(part, name) for part in saved]
    are_vectors = parts[0].ndim == 1 and parts[0].dtype.kind == "f"
    try:
        return np.stack(parts) if are_vectors or parts[0].ndim == 0 else np.concatenate(parts)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name} is a list of arrays that do not fit together: {error}.") from error


_READERS: dict[str, Callable[[Path], _Stored]] = {
    **dict.fromkeys((".npz", ".npy"), _read_numpy),
    ".mat": _read_mat,
    **dict.fromkeys((".h5", ".hdf5"), lambda path: _flattened(read_hdf5(path), path)),
    **dict.fromkeys((".pt", ".pth"), _read_torch),
    ".safetensors": _read_safetensors,
    ".txt": _read_lines,
}
