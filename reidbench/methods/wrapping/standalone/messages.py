"""What the two processes send each other: a line of JSON, followed by the bytes of its arrays. No pickles."""

from __future__ import annotations

import json
import os
from typing import IO, Any

import numpy as np

GREETING = b"reidbench is listening\n"  # whatever comes before it was printed while Python and torch started
_ARRAY = "__array__"


def send(stream: IO[bytes], message: Any) -> None:
    """Write a value that holds JSON's types, paths and NumPy arrays. Anything else is a `TypeError`."""
    arrays = []

    def encoded(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return os.fspath(value)
        arrays.append(value)
        return {_ARRAY: [value.dtype.str, value.shape]}

    stream.write(json.dumps(message, default=encoded).encode() + b"\n")
    for array in arrays:
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Read the next value. Raise `EOFError` if the other process has ended."""

    def decoded(table: dict[str, Any]) -> Any:
        if _ARRAY not in table:
            return table
        dtype, shape = table[_ARRAY]
        size = np.dtype(dtype).itemsize * int(np.prod(shape))
        content = bytearray(stream.read(size))
        if len(content) < size:
            raise EOFError
        return np.frombuffer(content, dtype).reshape(shape)

    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return json.loads(line, object_hook=decoded)
