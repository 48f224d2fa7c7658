"""Identities and cameras are text. Probes and gallery share one numbering of it."""

from numbers import Integral
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from reidbench.errors import UserError


class Labels(NamedTuple):
    names: np.ndarray  # sorted text
    probes: np.ndarray  # for each row of the distances, an index into names
    gallery: np.ndarray  # and for each column

    def code(self, name: str | None) -> int:
        """The index of a name, or −1, which no image has."""
        found = np.flatnonzero(self.names == name)
        return int(found[0]) if len(found) else -1

    def subset(self, rows: np.ndarray, columns: np.ndarray) -> "Labels":
        return Labels(self.names, self.probes[rows], self.gallery[columns])


def numbered(probes: np.ndarray, gallery: np.ndarray, kind: str) -> Labels:
    """Number both sides' labels together. `kind` is "ids" or "cameras", as in `query_ids`."""
    (probe_names, probe_codes), (gallery_names, gallery_codes) = (
        distinct_text(probes, f"query_{kind}"),
        distinct_text(gallery, f"gallery_{kind}"),
    )
    names = np.union1d(probe_names, gallery_names)
    return Labels(
        names,
        np.searchsorted(names, probe_names)[probe_codes],
        np.searchsorted(names, gallery_names)[gallery_codes],
    )


def distinct_text(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels as text, and each value's index among them. 7, 7.0 and "7" are one label."""
    if values.dtype.kind == "O":
        values = np.array([_as_text(value, name, row) for row, value in enumerate(values.tolist())], str)
    if values.dtype.kind == "f":  # MATLAB stores whole numbers so
        exact = 2.0 ** min(np.finfo(values.dtype).nmant + 1, 63)
        whole = (np.abs(values) < exact) & (values == np.round(values))
        if not whole.all():
            row = int(np.argmin(whole))
            raise _no_label(values[row], name, row)
        values = values.astype(np.int64)
    if values.dtype.kind not in "iuUS":
        raise UserError(f"{name} holds {values.dtype} values. Labels must be whole numbers or text.")
    distinct, codes = np.unique(values, return_inverse=True)
    if distinct.dtype.kind == "U":
        _check_characters(distinct, name)
    if distinct.dtype.kind == "S":
        distinct = np.char.decode(distinct, "utf-8", "backslashreplace")
    return np.array([str(label) for label in distinct.tolist()], str), codes


def _as_text(value: Any, name: str, row: int) -> str:
    """One of a mixed column's labels. pandas marks a missing one as NaN, which must not become a name."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float | np.floating) and abs(float(value)) < 2**53 and value % 1 == 0:
        return str(int(value))
    if isinstance(value, str | Integral | PurePath):
        return str(value)
    raise _no_label(value, name, row)


def _no_label(value: Any, name: str, row: int) -> UserError:
    return UserError(f"{name}[{row}] is {value!s:.80}. Labels must be exact whole numbers, or text.")


def _check_characters(labels: np.ndarray, name: str) -> None:
    """NumPy lets text hold any 32-bit numbers. Python puts U+DC80 to U+DCFF in undecodable file names."""
    points = np.frombuffer(labels.tobytes(), labels.dtype.byteorder + "u4")
    is_stray = (points >= 0xD800) & (points <= 0xDFFF) & ((points < 0xDC80) | (points > 0xDCFF))
    if ((points > 0x10FFFF) | is_stray).any():
        raise UserError(f"{name} holds characters that are not Unicode. Make the labels again.")
