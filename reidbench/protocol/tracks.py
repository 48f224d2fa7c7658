"""Tracks in a protocol: their frames in order, and the clip that is sampled from each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from operator import attrgetter

import numpy as np

from reidbench.data.dataset import Entry
from reidbench.protocol.schema import ImageSelection
from reidbench.protocol.trial import starts_of

Clip = tuple[int, ...]  # frames in order, as indices into the data set's entries; a frame may repeat

track_key = attrgetter("identity", "camera", "track", "modality")  # what the frames of one track share


@dataclass(frozen=True, eq=False)
class Clips:
    """The frames behind each row, or each column, of a fold's distances. An image is a clip of one frame."""

    frames: np.ndarray  # of every clip, end to end
    starts: np.ndarray  # clip i is frames[starts[i] : starts[i + 1]]

    @classmethod
    def of(cls, clips: Sequence[Clip]) -> Clips:
        frames = np.array([frame for clip in clips for frame in clip], np.int64)
        return cls(frames, starts_of([len(clip) for clip in clips]))

    @cached_property
    def each(self) -> list[Clip]:
        frames = self.frames.tolist()
        return [tuple(frames[start:end]) for start, end in pairwise(self.starts.tolist())]


def tracks_of(entries: Sequence[Entry], images: Iterable[int]) -> list[list[int]]:
    """Group images into tracks of one modality each, with the frames in order."""
    tracks = defaultdict(list)
    for image in images:
        tracks[track_key(entries[image])].append(image)
    return [in_order(entries, frames) for frames in tracks.values()]


def in_order(entries: Sequence[Entry], frames: Sequence[int]) -> list[int]:
    """Sort frames by time. Where times tie or one is missing, paths decide: 9.jpg before 10.jpg."""
    times = {frame: time for frame in frames if (time := entries[frame].time) is not None}
    if len(set(times.values())) < len(frames):
        frames = sorted(frames, key=lambda frame: _path_order(entries[frame].path))
    return sorted(frames, key=times.__getitem__) if len(times) == len(frames) else list(frames)


def _path_order(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return _padded(folder) + slash + _padded(name)


@lru_cache(maxsize=1024)  # the names of folders and of frames repeat
def _padded(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def sampled(track: Sequence[int], selection: ImageSelection) -> Clip:
    """Take the frames that the protocol asks for. Both ways of sampling start at the first frame."""
    length, count = len(track), selection.frames
    if count == "all":
        return tuple(track)
    if selection.sampling == "step":
        step = -(-length // count)
        return tuple(track[min(place * step, length - 1)] for place in range(count))
    return tuple(track[place] for place in _even_places(length, count))


@cache
def _even_places(length: int, count: int) -> tuple[int, ...]:
    # Published clips come from this call, whose rounding differs from that of `place * length // count`.
    return tuple(np.linspace(0, length, count, endpoint=False, dtype=int).tolist())
