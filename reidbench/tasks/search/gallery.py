"""A gallery as one data set with rows, whatever mix of images, tracks and videos it was given as."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, Entry, Reader
from reidbench.data.image import Image
from reidbench.errors import UserError
from reidbench.protocol.tracks import tracks_of
from reidbench.tasks.search.blanks import why_empty
from reidbench.tasks.search.rows import Row, clip_of

if TYPE_CHECKING:
    from reidbench.tasks.search.videos import IndexedVideo


@dataclass(frozen=True, eq=False)
class Gallery:
    dataset: Dataset  # the images, and the frames that stand for each track
    rows: Sequence[Row]
    videos: Mapping[str, IndexedVideo]  # by path
    _are_empty: dict[int, bool] = field(default_factory=dict)  # by entry, of those that were looked at

    @cached_property
    def key(self) -> str:
        """A digest of its content, and of how that is divided into rows."""
        return digest(self.dataset.content_keys, [row.clip for row in self.rows])

    def image(self, index: int) -> Image:
        return self.dataset.reader.image(self.dataset.entries[index])

    def scene(self, row: Row, index: int) -> np.ndarray | None:
        """The whole frame of one of a row's crops, if it is from a video."""
        return self.videos[row.video].scene(self.dataset.entries[index]) if row.video else None

    def is_empty(self, index: int) -> bool:
        """Whether an image is noise or blank. Only those that come near a probe need be read for this."""
        if index not in self._are_empty:
            self._are_empty[index] = why_empty(self.image(index)) is not None
        return self._are_empty[index]

    def shows_nothing(self, row: int) -> bool:
        clip = self.rows[row].clip
        return 2 * sum(map(self.is_empty, clip)) > len(clip)

    def known_to_be_empty(self) -> list[str]:
        return [self.dataset.entries[index].path for index, is_empty in self._are_empty.items() if is_empty]

    def sample(self, count: int) -> list[Image]:
        """Images of different rows, from all over the gallery."""
        rows = np.linspace(0, len(self.rows) - 1, min(count, len(self.rows))).round().astype(int)
        indices = [(clip := self.rows[row].clip)[len(clip) // 2] for row in rows]
        return [self.image(index) for index in indices if not self.is_empty(index)]


def assemble(images: Sequence[Dataset], videos: Sequence[IndexedVideo], pool_tracks: bool) -> Gallery:
    """Without `pool_tracks`, each image file is a row even if a manifest puts it in a track."""
    entries: list[Entry] = []
    rows: list[Row] = []
    readers: dict[str, Reader] = {}
    sources = [
        *((part.reader, _image_rows(part.entries, entries, pool_tracks)) for part in images),
        *((video, video.rows(entries)) for video in videos),
    ]
    for reader, own_rows in sources:
        first = len(entries)
        rows += own_rows
        readers.update((entry.path, reader) for entry in entries[first:])
    if not rows:
        raise UserError(
            f"No person is found in {', '.join(str(video.path) for video in videos[:5])}, so there is "
            "nothing to search. If the people are small, raise --detector-size."
        )
    reader = sources[0][0] if len(sources) == 1 else _JoinedReader(readers)
    calibrated = images[0].calibrated if images else reader.image(entries[0]).calibrated
    by_path = {video.path.as_posix(): video for video in videos}
    return Gallery(Dataset("gallery", entries, reader, calibrated), rows, by_path)


def _image_rows(own: Sequence[Entry], entries: list[Entry], pool_tracks: bool) -> Iterator[Row]:
    """Yield the rows of some image files, and add the files that stand for them to `entries`."""
    in_tracks = []
    for index, entry in enumerate(own):
        if pool_tracks and entry.track:
            in_tracks.append(index)
        else:
            entries.append(entry)
            yield Row((len(entries) - 1,))
    for frames in tracks_of(own, in_tracks):
        clip = clip_of(frames)
        places = {frame: place for place, frame in enumerate(dict.fromkeys(clip), len(entries))}
        entries += [own[frame] for frame in places]
        first, last = own[frames[0]], own[frames[-1]]
        start, end = (None, None) if None in (first.time, last.time) else (first.time, last.time)
        yield Row(tuple(places[frame] for frame in clip), first.track, start, end)


@dataclass(frozen=True)
class _JoinedReader(Reader):
    readers: Mapping[str, Reader]  # by each entry's path

    def image(self, entry: Entry) -> Image:
        return self.readers[entry.path].image(entry)

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        by_reader, keys = defaultdict(list), dict[Entry, str]()
        for entry in entries:
            by_reader[self.readers[entry.path]].append(entry)
        for reader, own in by_reader.items():
            keys.update(zip(own, reader.content_keys(own), strict=True))
        return [keys[entry] for entry in entries]
