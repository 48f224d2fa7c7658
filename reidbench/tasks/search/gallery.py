"""A gallery as one data set with items, whatever mix of images, tracks and videos it was given as."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import Image, Modality
from reidbench.errors import UserError
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.protocol.tracks import Clip, sampled, tracks_of
from reidbench.tasks.search.probes import is_blank

if TYPE_CHECKING:
    from reidbench.tasks.search.videos import IndexedVideo
    from reidbench.video.boxes import Box


class GalleryItem(NamedTuple):
    """One image or one track, which can be a match."""

    clip: Clip  # the gallery's entries that stand for it
    recording: str  # its video, or its camera in a manifest; the times of one recording can be compared
    track: str | None = None
    start: float | None = None
    end: float | None = None
    identity: str = ""  # if a manifest gives it
    boxes: Mapping[int, Box] = MappingProxyType({})  # for a video: where each entry was cut


@cache
def track_protocol() -> Protocol:
    """A search samples and pools a track's frames as this protocol does, so that its score holds."""
    return load_protocol("later")


def clip_of(frames: Sequence[int]) -> Clip:
    """The frames that stand for a track. A short track repeats some."""
    return sampled(frames, track_protocol().gallery)


@dataclass(frozen=True, eq=False)
class Gallery:
    dataset: Dataset  # the images, and the frames that stand for each track
    items: Sequence[GalleryItem]
    videos: Mapping[str, IndexedVideo]  # by path
    _are_blank: dict[int, bool] = field(default_factory=dict)  # by entry, of those that were looked at

    @cached_property
    def key(self) -> str:
        """A digest of its content, and of how that is divided into items."""
        return digest(self.dataset.content_keys, [item.clip for item in self.items])

    @cached_property
    def modalities(self) -> set[Modality]:
        return {entry.modality for entry in self.dataset.entries}

    def image(self, index: int) -> Image:
        return self.dataset.reader.image(self.dataset.entries[index])

    def scene(self, item: GalleryItem, index: int) -> np.ndarray | None:
        """The whole frame of one of an item's crops, if it is from a video."""
        return self.videos[item.recording].scene(self.dataset.entries[index]) if item.boxes else None

    def is_blank(self, index: int) -> bool:
        """Only the images that come near a probe need to be read for this."""
        if index not in self._are_blank:
            self._are_blank[index] = is_blank(self.image(index))
        return self._are_blank[index]

    def shows_nothing(self, item: int) -> bool:
        clip = self.items[item].clip
        return 2 * sum(map(self.is_blank, clip)) > len(clip)

    def known_to_be_blank(self) -> list[str]:
        return [self.dataset.entries[index].path for index, blank in self._are_blank.items() if blank]

    def sample(self, count: int) -> list[Image]:
        """Images of different items, from all over the gallery."""
        clips = [self.items[place].clip for place in spread_over(len(self.items), count)]
        return [self.image(index) for clip in clips if not self.is_blank(index := clip[len(clip) // 2])]


def spread_over(length: int, count: int) -> list[int]:
    """Up to `count` evenly spaced places in a list."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def assemble(images: Sequence[Dataset], videos: Sequence[IndexedVideo], pool_tracks: bool) -> Gallery:
    """Without `pool_tracks`, each image file is an item even if a manifest puts it in a track."""
    entries: list[Entry] = []
    items: list[GalleryItem] = []
    for number, part in enumerate(images):
        items += _image_items(part, number, entries, pool_tracks)
    for video in videos:
        items += video.items(entries)
    if not items:
        raise UserError(
            f"No person is found in {', '.join(str(video.path) for video in videos[:5])}, so there is "
            "nothing to search. If the people are small, raise --detector-size."
        )
    readers = {entry.path: part.reader for part in images for entry in part.entries}
    readers |= {path: video for video in videos for path in video.boxes}
    reader = readers[entries[0].path] if len(images) + len(videos) == 1 else _JoinedReader(readers)
    calibrated = images[0].calibrated if images else reader.image(entries[0]).calibrated
    by_path = {video.path.as_posix(): video for video in videos}
    return Gallery(Dataset("gallery", entries, reader, calibrated), items, by_path)


def _image_items(
    part: Dataset, number: int, entries: list[Entry], pool_tracks: bool
) -> Iterator[GalleryItem]:
    """Yield the items of some image files, and add the files that stand for them to `entries`."""
    files = part.entries
    in_tracks = [index for index, entry in enumerate(files) if pool_tracks and entry.track]
    singles = [[index] for index, entry in enumerate(files) if not (pool_tracks and entry.track)]
    for frames in singles + tracks_of(files, in_tracks):
        first, last = files[frames[0]], files[frames[-1]]
        track = (pool_tracks and first.track) or None
        clip = clip_of(frames) if track else frames
        places = {frame: place for place, frame in enumerate(dict.fromkeys(clip), len(entries))}
        entries += [files[frame] for frame in places]
        start, end = (None, None) if None in (first.time, last.time) else (first.time, last.time)
        recording = f"camera {first.camera} of part {number}"
        yield GalleryItem(tuple(map(places.__getitem__, clip)), recording, track, start, end, first.identity)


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
