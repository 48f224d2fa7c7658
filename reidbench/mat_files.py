"""Read MATLAB files with SciPy, which trusts them: one wrong byte can crash it, or fill the memory.

So SciPy gets one variable at a time, after its layout has been checked against the MAT-file format.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy.io.matlab import loadmat, matfile_version

from reidbench.errors import UserError

MAX_CELLS = 5_000_000

_FILE_HEADER, _TAG = 128, 8  # bytes
_ENOUGH_FOR_A_NAME = 4096
_MATRIX, _COMPRESSED = 14, 15
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL_CLASS, _PLAIN_CLASSES = 1, {4, *range(6, 16)}  # text, and the kinds of number
_COMPLEX_FLAG = 0x800


class _Variable(NamedTuple):
    start: int
    is_compressed: bool
    stored_size: int
    size: int


class MatFile:
    """Its names and its unpacked size are known before any variable is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._variables: dict[str, _Variable] = {}
        with self._opened() as file:
            version = matfile_version(file)[0]
            if version == 2:
                raise UserError(f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7').")
            # Version 4 is neither compressed nor nested, and SciPy reads it safely.
            self._old = loadmat(file) if version == 0 else {}
            if version == 1:
                self._header = file.read(_FILE_HEADER)
                self._order = "<" if self._header.endswith(b"IM") else ">"
                self._variables = dict(self._listed(file))
        self.names = [*self._old, *self._variables]
        self.size = sum(variable.size for variable in self._variables.values())

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._old:
            return np.asarray(self._old[name])
        with self._opened() as file:
            stored = self._header + self._unpacked(file, self._variables[name])
            ((_, matrix),) = self._elements(memoryview(stored)[_FILE_HEADER:])
            self._check(matrix, name, MAX_CELLS)
            return loadmat(BytesIO(stored))[name]

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with self._path.open("rb") as file:
            try:
                yield file
            except (UserError, MemoryError):
                raise
            except Exception as error:  # SciPy raises many kinds of error on a damaged file
                raise UserError(
                    f"{self._path} is not a whole MATLAB file ({error}). Export it again."
                ) from error

    def _listed(self, file: BinaryIO) -> Iterator[tuple[str, _Variable]]:
        start, end = _FILE_HEADER, self._path.stat().st_size
        while start < end:
            file.seek(start)
            kind, stored_size = struct.unpack(self._order + "II", file.read(_TAG))
            if kind not in (_MATRIX, _COMPRESSED) or start + _TAG + stored_size > end:
                raise ValueError("a variable is damaged or cut short")
            variable = _Variable(start, kind == _COMPRESSED, stored_size, _ENOUGH_FOR_A_NAME)
            head = self._unpacked(file, variable._replace(stored_size=min(stored_size, _ENOUGH_FOR_A_NAME)))
            size = _TAG + struct.unpack_from(self._order + "II", head)[1]
            _flags, _shape, (_, name) = islice(self._elements(memoryview(head)[_TAG:]), 3)
            yield bytes(name).decode("latin-1"), variable._replace(size=size)
            start += _TAG + stored_size

    def _unpacked(self, file: BinaryIO, variable: _Variable) -> bytes:
        if not variable.is_compressed:
            file.seek(variable.start)
            return file.read(_TAG + variable.stored_size)
        file.seek(variable.start + _TAG)
        # A byte to spare lets zlib reach its checksum.
        return zlib.decompressobj().decompress(file.read(variable.stored_size), variable.size + 1)

    def _elements(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        """The type and the content of each tagged element."""
        while data:
            kind, size = struct.unpack_from(self._order + "II", data)
            start, end = _TAG, _TAG + size + -size % _TAG
            if kind >> 16:  # up to four bytes share a tag with their type and size
                kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, _TAG
            if start + size > min(end, len(data)):
                raise ValueError("an array is cut short")
            yield kind, data[start : start + size]
            data = data[end:]

    def _check(self, matrix: memoryview, name: str, most_cells: int) -> None:
        """Every size and type that SciPy will follow must agree with the bytes that are there."""
        elements = self._elements(matrix)
        (_, flags), (_, dimensions), _name = islice(elements, 3)
        bits, _ = struct.unpack(self._order + "II", flags)
        shape = struct.unpack(f"{self._order}{len(dimensions) // 4}I", dimensions[: 4 * 32])
        if len(shape) < 2:
            raise ValueError(f"{name} has no shape")
        count, array_class = prod(shape), bits & 0xFF
        if array_class in _PLAIN_CLASSES and not bits & _COMPLEX_FLAG:
            ((kind, values),) = elements
            if kind not in _VALUE_TYPES or count > len(values):
                raise ValueError(f"{name} does not hold the values that its shape {shape} needs")
        elif array_class != _CELL_CLASS:
            raise UserError(f"{name} in {self._path} must be a full array of real numbers, text or cells.")
        elif count > most_cells:
            raise UserError(f"{name} in {self._path} has over {MAX_CELLS:,} cells. Save a plain matrix.")
        else:
            for _, (_, cell) in zip(range(count), elements, strict=True):
                if cell:
                    self._check(cell, name, most_cells // count)
