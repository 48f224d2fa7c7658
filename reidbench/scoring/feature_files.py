"""Read the files that `score` takes into arrays under their .npz names. Nothing is ever unpickled."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

import numpy as np

from reidbench.errors import UserError

SPLIT_ARRAYS = (
    "query_features",
    "gallery_features",
    "distances",
    "query_ids",
    "gallery_ids",
    "query_cameras",
    "gallery_cameras",
)
POOL_ARRAYS = ("features", "ids", "cameras", "index", "modalities", "paths")
MAX_BYTES = 32 << 30

_ZHENG_NAMES = {
    f"{side}_{theirs}": f"{side}_{ours}"
    for side in ("query", "gallery")
    for theirs, ours in (("f", "features"), ("label", "ids"), ("cam", "cameras"))
}
_CAMERA_FILE = re.compile(r"(.*)_cam[1-6]\.mat")


class FeatureFile(NamedTuple):
    arrays: dict[str, np.ndarray]
    junk: str | None = None  # a gallery identity that the file's form declares to be junk


def read_feature_file(path: Path) -> FeatureFile:
    if path.is_dir() or _CAMERA_FILE.fullmatch(path.name):
        return FeatureFile(_read_sysu_cameras(path))
    if not path.is_file():
        raise UserError(f"No such file: {path}.")
    if path.suffix.lower() == ".npz":
        return FeatureFile(_read_npz(path))
    if path.suffix.lower() != ".mat":
        raise UserError(
            f"Cannot score {path}: it is neither .npz nor .mat. "
            "Save the features and their labels with numpy.savez, or pass them to reidbench.score."
        )
    stored = read_mat(path)
    renamed = {_ZHENG_NAMES.get(name, name): array for name, array in stored.items()}
    arrays = {name: _unpadded(renamed[name]) for name in _known(renamed, path)}
    return FeatureFile(arrays, "-1" if "gallery_label" in stored else None)


def read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    _check_size(path, path.stat().st_size)
    try:
        return {name: value for name, value in loadmat(path).items() if not name.startswith("__")}
    except NotImplementedError as error:
        raise UserError(f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7').") from error
    except Exception as error:  # SciPy raises many kinds of error on a damaged file
        raise UserError(f"{path} is not a whole MATLAB file ({error}). Export it again.") from error


def _unpadded(array: np.ndarray) -> np.ndarray:
    """MATLAB pads the rows of a text matrix with spaces, and wraps each cell's text in an array."""
    if array.dtype.kind == "O" and all(np.size(cell) == 1 for cell in array.flat):
        array = np.array([np.asarray(cell).item() for cell in array.flat])
    return np.char.rstrip(array) if array.dtype.kind == "U" else array


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    if not is_zipfile(path):
        raise UserError(f"{path} is not a whole .npz file. Save it again with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as stored:
            _check_size(path, sum(member.file_size for member in stored.zip.infolist()))
            return {name: stored[name] for name in _known(stored.files, path)}
    except UserError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds of error on a damaged file
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds pickled Python objects, which are never loaded. "
                "Save plain arrays: for text, numpy.array(labels, dtype=str)."
            ) from error
        raise UserError(f"Cannot read {path} ({error}). Save it again with numpy.savez.") from error


def _known(names: Iterable[str], path: Path) -> list[str]:
    known = [name for name in names if name in SPLIT_ARRAYS + POOL_ARRAYS]
    if not known:
        raise UserError(
            f"{path} holds {', '.join(names) or 'nothing'}. Name its arrays query_features and "
            "gallery_features (or distances), query_ids and gallery_ids."
        )
    return known


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path} holds {size >> 30} GiB, and the limit is {MAX_BYTES >> 30} GiB. "
            "Give features in place of distances, or pass a numpy.memmap to reidbench.score."
        )


def _read_sysu_cameras(path: Path) -> dict[str, np.ndarray]:
    """SYSU-MM01's own form: in `<name>_cam<c>.mat`, `feature{id}(i, :)` belongs to image i."""
    folder, files = (path, list(path.iterdir())) if path.is_dir() else (path.parent, [path])
    names = {found[1] for file in files if (found := _CAMERA_FILE.fullmatch(file.name))}
    if len(names) != 1:
        raise UserError(
            f"{folder} holds {len(names)} sets of <name>_cam1.mat files. Give the path of one file."
        )
    name = names.pop()
    features, labels = [], []
    for camera in range(1, 7):
        file = folder / f"{name}_cam{camera}.mat"
        if not file.is_file():
            raise UserError(f"{file} is missing. SYSU-MM01's form has a file for each of the six cameras.")
        cells = read_mat(file).get("feature")
        if not isinstance(cells, np.ndarray) or cells.dtype.kind != "O":
            raise UserError(
                f"{file} needs a cell array `feature`, with one images × dimensions cell an identity."
            )
        for identity, cell in enumerate(cells.ravel(), 1):
            if np.size(cell):
                features.append(cell)
                labels += [(identity, camera, place) for place in range(1, cell.shape[0] + 1)]
    if len({cell.shape[1:] for cell in features}) != 1:
        raise UserError(
            f"The cells of {folder / name}_cam*.mat must all be images × dimensions, of one width."
        )
    ids, cameras, index = np.array(labels).T
    return {"features": np.concatenate(features), "ids": ids, "cameras": cameras, "index": index}
