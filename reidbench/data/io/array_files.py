"""Read users' MATLAB and HDF5 files, and recognise what a failed download leaves in place of a file.

Both are read in a child process, since one wrong byte can crash SciPy or h5py, or fill the memory.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.child_process import ChildCrashed, call_in_child
from reidbench._util.threads import thread_map
from reidbench.errors import UserError

MAX_BYTES = 32 << 30
MAX_CELLS = 5_000_000
_DEFLATE_RATIO = 1032  # no compressed byte unpacks to more
_VALUE_BYTES = {"double": 8, "single": 4, "logical": 1, "char": 4, "cell": 8} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)", re.IGNORECASE)


def check_is_data(path: Path) -> None:
    """Refuse a Git LFS pointer or a web page that was saved under a data file's name."""
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(
            f"{path} is a Git LFS pointer, and not the file itself. Run `git lfs pull` in its repository."
        )
    if _WEB_PAGE.match(start):
        raise UserError(
            f"{path} is a web page (HTML or XML), which a download saved in place of the file. "
            "Download it again, from its direct link or in a browser."
        )


class MatFile:
    """A file's variable names, and the values of those that match the regular expression `wanted`."""

    def __init__(self, path: Path, wanted: str = ".*", most_bytes: int = MAX_BYTES) -> None:
        check_is_data(path)
        self._path = path
        self.names, self._arrays = _read_in_child(_read_mat, "MATLAB", path, most_bytes, wanted)

    def __getitem__(self, name: str) -> np.ndarray:
        array = self._arrays[name]
        if array is None:
            raise UserError(f"{name} in {self._path} must be a full array of real numbers, text or cells.")
        return array


def open_mats(paths: Sequence[Path], wanted: str) -> list[MatFile]:
    """Read the variables whose names match `wanted`. Each file gets an equal share of the size limit."""
    return thread_map(lambda path: MatFile(path, wanted, MAX_BYTES // len(paths)), paths)


def read_hdf5(path: Path) -> dict[str, np.ndarray]:
    """Return every array by its full name, such as `query/features`."""
    return _read_in_child(_read_hdf5, "HDF5", path, MAX_BYTES)


def _read_in_child(read: Callable[..., Any], kind: str, path: Path, *arguments: Any) -> Any:
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    try:
        return call_in_child(read, str(path), *arguments, environment=one_thread, quiet=True)
    except (UserError, ModuleNotFoundError):
        raise
    except MemoryError as error:
        raise UserError(
            f"{path} needs more memory than is free. If it should be small, it is damaged: save it again."
        ) from error
    except (ImportError, PermissionError, FileNotFoundError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error
    except Exception as error:  # SciPy and h5py raise many kinds of error on a damaged file
        cause = "it crashed the reader" if isinstance(error, ChildCrashed) else error
        raise UserError(f"{path} is not a whole {kind} file ({cause}). Save it again.") from error


def _check_size(path: str, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise UserError(
            f"{path} unpacks to {size / 2**30:.3g} GiB, and the limit is {most_bytes / 2**30:.3g} GiB."
        )


def _read_hdf5(path: str, most_bytes: int) -> dict[str, np.ndarray]:
    import h5py

    _cap_memory(path, most_bytes)
    with h5py.File(path, locking=False) as file:  # clusters' file systems often have no locks
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        items = {name: item for name, item in items.items() if getattr(item, "shape", None) is not None}
        _check_size(path, sum(item.nbytes for item in items.values()), most_bytes)
        arrays = {name: np.asarray(item[()]) for name, item in items.items()}
    # Text of varying length is read as objects. So are references, which mean nothing outside the file.
    return {
        name: array
        for name, array in arrays.items()
        if array.dtype.kind != "O" or all(isinstance(value, bytes) for value in array.flat)
    }


def _read_mat(path: str, most_bytes: int, wanted: str) -> tuple[list[str], dict[str, np.ndarray | None]]:
    """Return the names of all variables, and the wanted arrays. One that is not plain is None."""
    from scipy.io.matlab import loadmat, matfile_version, whosmat

    _cap_memory(path, most_bytes)
    if is_hdf5 := matfile_version(path, appendmat=False)[0] == 2:
        import h5py

        items = {name: item for name, item in h5py.File(path).items() if not name.startswith("#")}
        variables = [(name, getattr(item, "shape", ()), _matlab_class(item)) for name, item in items.items()]
    else:
        variables = whosmat(path, appendmat=False, chars_as_strings=False)
    size = sum(prod(map(int, shape)) * _VALUE_BYTES.get(kind, 0) for _, shape, kind in variables)
    _check_size(path, size, most_bytes)
    arrays: dict[str, np.ndarray | None] = {}
    for name, shape, kind in variables:
        if not re.fullmatch(wanted, name):
            continue
        if kind == "cell" and prod(map(int, shape)) > MAX_CELLS:
            raise UserError(f"{path} has over {MAX_CELLS:,} cells in {name}. Save a plain matrix.")
        if kind not in _VALUE_BYTES:
            value = None
        elif is_hdf5:
            value = _from_hdf5(items[name])
        else:
            value = loadmat(path, appendmat=False, variable_names=[name])[name]
        arrays[name] = value if _is_plain(value) else None
    return [name for name, _, _ in variables], arrays


def _matlab_class(item: Any) -> str:
    if not hasattr(item, "shape"):  # a group holds a struct or a sparse matrix
        return "struct"
    kind = item.attrs.get("MATLAB_class", "double")
    return kind.decode() if isinstance(kind, bytes) else kind


def _from_hdf5(item: Any) -> np.ndarray | None:
    """Convert a MATLAB 7.3 variable to the form that `loadmat` gives for earlier versions."""
    if item.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    kind = _matlab_class(item)
    if kind not in _VALUE_BYTES:
        return None
    values = item[()].T
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if kind == "cell":
        cells = np.empty(values.shape, object)
        for place, reference in np.ndenumerate(values):
            cells[place] = _from_hdf5(item.file[reference])
        return cells
    return values


def _is_plain(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return False
    return all(map(_is_plain, value.flat)) if value.dtype.kind == "O" else value.dtype.kind in "fiubU"


def _cap_memory(path: str, most_bytes: int) -> None:
    """Limit this process to the memory that a valid file could need. A cell can declare any size."""
    if sys.platform == "linux":  # no other system enforces the cap
        import resource

        cap = (512 << 20) + 2 * min(most_bytes, 4 * _DEFLATE_RATIO * os.path.getsize(path))
        present, _ = resource.getrlimit(resource.RLIMIT_DATA)
        if present == resource.RLIM_INFINITY or cap < present:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no dump in the user's folder
