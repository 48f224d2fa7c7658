"""The stretches of recordings that images were cut from, by which a second import of a video is known."""

from __future__ import annotations

import math
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.folders import IMAGE_SUFFIXES, file_names
from reidbench.data.stored import FileReader

# The columns of the array that a weights file stores. Times are in microseconds.
_RECORDING, _IMAGE, _START, _END = range(4)
NO_STRETCHES = np.empty((0, 4), np.int64)


class Stretch(NamedTuple):
    """The time that one track spans in its recording, or the instant of one image without a track."""

    first: Entry
    recording: int  # a hash
    start: int  # in microseconds
    end: int


def stored_stretches(dataset: Dataset, indices: Sequence[int]) -> np.ndarray:
    """Return a row for each stretch: the hashes of its recording and first image, its start and its end."""
    if not (stretches := _stretches(dataset, indices)):
        return NO_STRETCHES
    images = _image_hashes(dataset, [stretch.first for stretch in stretches])
    rows = zip(stretches, images, strict=True)
    return np.array([(stretch.recording, image, stretch.start, stretch.end) for stretch, image in rows])


def shared_stretches(dataset: Dataset, test: Sequence[int], seen: np.ndarray) -> list[Stretch]:
    """Return the test's stretches that overlap one of `seen`, which `stored_stretches` gave.

    People who pass at the same time may be in different splits of one import, whose labels tell them apart.
    So stretches do not count if their image is among this data set's own files.
    """
    tested = _stretches(dataset, test)
    seen = seen[np.isin(seen[:, _RECORDING], [stretch.recording for stretch in tested])]
    if not len(seen):
        return []
    seen = seen[~np.isin(seen[:, _IMAGE], _image_hashes(dataset, _with_neighbours(dataset)))]
    recordings, starts, ends = seen[:, _RECORDING], seen[:, _START], seen[:, _END]
    return [
        stretch
        for stretch in tested
        if ((recordings == stretch.recording) & (starts <= stretch.end) & (ends >= stretch.start)).any()
    ]


def _stretches(dataset: Dataset, indices: Sequence[int]) -> list[Stretch]:
    groups = defaultdict(list)
    for entry in (dataset.entries[index] for index in indices):
        if entry.camera in dataset.recordings:
            key = (entry.identity, entry.track) if entry.identity or entry.track else entry.time
            groups[entry.camera, key].append(entry)
    stretches = []
    for first, *others in groups.values():
        times = [entry.time for entry in (first, *others) if entry.time is not None] or [0, math.inf]
        start, end = (round(np.clip(1e6 * time, 0, 2**62)) for time in (min(times), max(times)))
        stretches.append(Stretch(first, _signed_hash(dataset.recordings[first.camera]), start, end))
    return stretches


def _with_neighbours(dataset: Dataset) -> Sequence[Entry]:
    """Return entries for all images in the folders of its images, which another manifest may list."""
    if not isinstance(reader := dataset.reader, FileReader):
        return dataset.entries
    recorded = (entry for entry in dataset.entries if entry.camera in dataset.recordings)
    return [
        Entry(posixpath.join(folder, name), "", "visible")
        for folder in {posixpath.dirname(entry.path) for entry in recorded}
        for name in file_names(reader.file(folder), IMAGE_SUFFIXES)
    ]


def _image_hashes(dataset: Dataset, entries: Sequence[Entry]) -> list[int]:
    return [_signed_hash(key) for key in dataset.reader.picture_keys(entries)]


def _signed_hash(text: str) -> int:
    return hashed_number(text) >> 1
