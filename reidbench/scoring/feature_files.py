"""Read the files that `score` takes into arrays under their .npz names. Nothing is ever unpickled."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from reidbench.errors import UserError
from reidbench.trial import spans

if TYPE_CHECKING:
    from reidbench.mat_files import MatFile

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
    if not path.exists():
        raise UserError(f"No such file: {path}.")
    if path.is_dir() or _CAMERA_FILE.fullmatch(path.name):
        return FeatureFile(_read_sysu_cameras(path))
    if path.suffix.lower() == ".npz":
        return FeatureFile(_read_npz(path))
    if path.suffix.lower() != ".mat":
        raise UserError(
            f"Cannot score {path}: it is neither .npz nor .mat. "
            "Save the features and their labels with numpy.savez, or pass them to reidbench.score."
        )
    (stored,) = open_mats([path])
    names = {_ZHENG_NAMES.get(name, name): name for name in stored.names}
    arrays = {name: _unpadded(stored[names[name]]) for name in _known(list(names), path)}
    return FeatureFile(arrays, "-1" if "gallery_label" in stored.names else None)


def open_mats(paths: Sequence[Path]) -> list[MatFile]:
    from reidbench.mat_files import MatFile  # only .mat files pay for importing SciPy

    _check_size(paths[0], sum(path.stat().st_size for path in paths))
    files = [MatFile(path) for path in paths]
    _check_size(paths[0], sum(file.size for file in files))
    return files


def _unpadded(array: np.ndarray) -> np.ndarray:
    """MATLAB pads the rows of a text matrix with spaces, and wraps each cell's content in an array."""
    if array.dtype.kind == "O" and all(np.size(cell) == 1 for cell in array.flat):
        values = (np.asarray(cell).item() for cell in array.flat)
        return np.fromiter((value.rstrip() if isinstance(value, str) else value for value in values), object)
    return np.char.rstrip(array) if array.dtype.kind == "U" else array


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            archive = ZipFile(file)
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            _check_size(path, sum(member.file_size for member in members.values()))
            # zipfile unpacks other methods without bound, whatever size they declare.
            if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members.values()):
                raise ValueError("it is not compressed as NumPy does it")
            return {
                name: np.lib.format.read_array(archive.open(members[name]), allow_pickle=False)
                for name in _known(list(members), path)
            }
        except (UserError, MemoryError):
            raise
        except Exception as error:  # zipfile and NumPy raise many kinds of error on a damaged file
            if str(error).startswith("Object arrays"):
                raise UserError(
                    f"{path} holds pickled Python objects, which are never loaded. "
                    "Save plain arrays: for text, numpy.array(labels, dtype=str)."
                ) from error
            raise UserError(
                f"{path} is not a whole .npz file ({error}). Save it again with numpy.savez."
            ) from error


def _known(names: list[str], path: Path) -> list[str]:
    known = [name for name in names if name in SPLIT_ARRAYS + POOL_ARRAYS]
    if not known:
        raise UserError(
            f"{path} holds {', '.join(names[:20]) or 'nothing'}. Name its arrays query_features and "
            "gallery_features (or distances), query_ids and gallery_ids."
        )
    return known


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB. "
            "Give features in place of distances, or pass a numpy.memmap to reidbench.score."
        )


def _camera_files(path: Path) -> list[Path]:
    folder, files = (path, list(path.iterdir())) if path.is_dir() else (path.parent, [path])
    names = {found[1] for file in files if (found := _CAMERA_FILE.fullmatch(file.name))}
    if len(names) != 1:
        raise UserError(
            f"{folder} holds {len(names)} sets of <name>_cam1.mat files. Give the path of one file."
        )
    files = [folder / f"{name}_cam{camera}.mat" for name in names for camera in range(1, 7)]
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is missing. SYSU-MM01's form has a file for each of the six cameras.")
    return files


def _read_sysu_cameras(path: Path) -> dict[str, np.ndarray]:
    """SYSU-MM01's own form: in `<name>_cam<c>.mat`, `feature{id}(i, :)` belongs to image i."""
    files = _camera_files(path)
    found: dict[tuple[int, int], np.ndarray] = {}
    for camera, (file, stored) in enumerate(zip(files, open_mats(files), strict=True), 1):
        if "feature" not in stored.names or (cells := stored["feature"]).dtype.kind != "O":
            raise UserError(
                f"{file} needs a cell array `feature`, with one images × dimensions cell an identity."
            )
        found |= {(identity, camera): cell for identity, cell in enumerate(cells.ravel(), 1) if cell.size}
    if len({cell.shape[1:] for cell in found.values()}) != 1:
        raise UserError(f"The cells of {path}'s six files must all be images × dimensions, of one width.")
    sizes = np.array([len(cell) for cell in found.values()])
    ids, cameras = np.repeat(list(found), sizes, axis=0).T
    index = spans(np.ones_like(sizes), sizes)
    return {"features": np.concatenate(list(found.values())), "ids": ids, "cameras": cameras, "index": index}
