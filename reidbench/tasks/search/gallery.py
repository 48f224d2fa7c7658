"""A gallery as one data set with items, whatever mix of images, tracks and videos it was given as."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import Image
from reidbench.errors import UserError
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.protocol.tracks import Clip, sampled, tracks_of
from reidbench.tasks.search.probes import is_blank

if TYPE_CHECKING:
    from reidbench.tasks.search.videos import IndexedVideo


class GalleryItem(NamedTuple):
    """One image or one track, which can be a match."""

    frames: Sequence[Entry]  # those that stand for it
    recording: str  # its video, or its camera in a manifest; the times of one recording can be compared
    track: str | None = None
    start: float | None = None
    end: float | None = None
    identity: str = ""  # if a manifest gives it
    video: IndexedVideo | None = None


@cache
def track_protocol() -> Protocol:
    """A search samples and pools a track's frames as this protocol does, so that its score holds."""
    return load_protocol("later")


def clip_of(frames: Sequence[int]) -> Clip:
    """The frames that stand for a track. A short track repeats some."""
    return sampled(frames, track_protocol().gallery)


class Gallery:
    def __init__(self, items: Sequence[GalleryItem], reader: Reader, calibrated: bool) -> None:
        self.items, places = items, dict[Entry, int]()
        # Each item's frames, as places in the data set.
        self.clips = [tuple(places.setdefault(frame, len(places)) for frame in item.frames) for item in items]
        self.dataset = Dataset("gallery", list(places), reader, calibrated)
        self.modalities = {entry.modality for entry in places}
        self._are_blank: dict[int, bool] = {}  # by entry, of those that were looked at

    @cached_property
    def key(self) -> str:
        """A digest of its content, and of how that is divided into items."""
        return digest(self.dataset.content_keys, self.clips)

    def image(self, index: int) -> Image:
        return self.dataset.reader.image(self.dataset.entries[index])

    def is_blank(self, index: int) -> bool:
        """Only the images that come near a probe need to be read for this."""
        if index not in self._are_blank:
            self._are_blank[index] = is_blank(self.image(index))
        return self._are_blank[index]

    def shows_nothing(self, item: int) -> bool:
        return 2 * sum(map(self.is_blank, self.clips[item])) > len(self.clips[item])

    def known_to_be_blank(self) -> list[str]:
        return [self.dataset.entries[index].path for index, blank in self._are_blank.items() if blank]

    def sample(self, count: int) -> list[Image]:
        """Images of different items, from all over the gallery."""
        clips = [self.clips[place] for place in spread_over(len(self.items), count)]
        return [self.image(index) for clip in clips if not self.is_blank(index := clip[len(clip) // 2])]


def spread_over(length: int, count: int) -> list[int]:
    """Up to `count` evenly spaced places in a list."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def assemble(images: Sequence[Dataset], videos: Sequence[IndexedVideo], pool_tracks: bool) -> Gallery:
    """Without `pool_tracks`, each image file is an item even if a manifest puts it in a track."""
    items = [item for number, part in enumerate(images) for item in _image_items(part, number, pool_tracks)]
    items += [item for video in videos for item in video.items()]
    if not items:
        raise UserError(
            f"No person is found in {', '.join(str(video.path) for video in videos[:5])}, so there is "
            "nothing to search. If the people are small, raise --detector-size."
        )
    readers = {entry.path: part.reader for part in images for entry in part.entries}
    readers |= {path: video for video in videos for path in video.boxes}
    first = items[0].frames[0]
    reader = readers[first.path] if len(images) + len(videos) == 1 else _JoinedReader(readers)
    return Gallery(items, reader, images[0].calibrated if images else reader.image(first).calibrated)


def _image_items(part: Dataset, number: int, pool_tracks: bool) -> Iterator[GalleryItem]:
    files, recording = part.entries, f"part {number}, camera "
    for file in files:
        if not (pool_tracks and file.track):
            yield GalleryItem([file], recording + file.camera, None, file.time, file.time, file.identity)
    for track in tracks_of(files, [index for index, file in enumerate(files) if pool_tracks and file.track]):
        frames, first, last = [files[index] for index in clip_of(track)], files[track[0]], files[track[-1]]
        start, end = (None, None) if None in (first.time, last.time) else (first.time, last.time)
        yield GalleryItem(frames, recording + first.camera, first.track, start, end, first.identity)


@dataclass(frozen=True)
class _JoinedReader(Reader):
    readers: Mapping[str, Reader]  # by each entry's path

    def image(self, entry: Entry) -> Image:
        return self.readers[entry.path].image(entry)

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        by_reader, keys = defaultdict(list), dict[Entry, str]()
        for entry in entries:
            by_reader[self.readers[entry.path]].append(entry)
        for reader, theirs in by_reader.items():
            keys.update(zip(theirs, reader.content_keys(theirs), strict=True))
        return [keys[entry] for entry in entries]
