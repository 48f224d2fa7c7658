"""Rank a gallery's rows for some probes. Each image is described once, and its signature is kept."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench.methods.distances import compares_vectors, distances, features
from reidbench.methods.method import Method
from reidbench.protocol.schema import FramePooling
from reidbench.protocol.tracks import Clips
from reidbench.runs.fitter import FittedModel
from reidbench.runs.signatures import Item, describe
from reidbench.scoring.distances import Distances
from reidbench.scoring.neighbours import Neighbours, nearest_in_block
from reidbench.scoring.pooling import PooledDistances, mean_vector
from reidbench.tasks.search.gallery import Gallery
from reidbench.tasks.search.index import StoredIndex, index_vectors

_FEWEST_TO_INDEX = 20_000  # images; fewer are compared in less time than FAISS takes to start
_SHORTLIST = 200  # at least; ten for each match asked for
_SPARE = 20  # rows, asked for in case that some of the nearest show nothing


class Ranked(NamedTuple):
    row: int
    distance: float


class Ranker:
    """A track's frames are pooled as in a protocol: by the method, by their vectors or by distance."""

    def __init__(
        self, fitted: FittedModel[Method], gallery: Gallery, place: Sequence[Path], approximate: bool
    ) -> None:
        self._fitted, self._method, self._gallery = fitted, fitted.model, gallery
        self._signatures: dict[Item, Any] = {}
        are_tracks = {row.track is not None for row in gallery.rows}
        self._takes_clips = True in are_tracks and self._method.takes_clips()
        self._pooling: FramePooling | None = None  # of the distances to a track's frames
        if True in are_tracks and not self._takes_clips:
            if False in are_tracks:
                # Beside single images, a mean vector would be too near and a mean distance too far.
                self._pooling = "min"
            elif not compares_vectors(self._method):
                self._pooling = "mean"
        self._index_suffices = compares_vectors(self._method) and not self._pooling
        self._index = None
        if approximate or (self._index_suffices and len(gallery.dataset.entries) >= _FEWEST_TO_INDEX):
            self._index = StoredIndex(fitted, gallery, place, approximate, self._vectors_to_index)

    def nearest(self, probes: Sequence[Any], top: int) -> list[list[Ranked]]:
        """For each probe's signature, the nearest rows that are not noise or blank."""
        count = top + _SPARE
        while True:
            found = self._candidates(probes, count)
            lists = [
                list(
                    islice(
                        (own for own in map(Ranked, rows, gaps) if not self._gallery.shows_nothing(own.row)),
                        top,
                    )
                )
                for gaps, rows in zip(found.distances.tolist(), found.indices.tolist(), strict=True)
            ]
            if count >= len(self._gallery.rows) or all(len(own) == top for own in lists):
                return lists
            count *= 8

    def best_frames(self, probes: Sequence[Any], lists: Sequence[Sequence[Ranked]]) -> list[list[int]]:
        """For each ranked row, the entry that is nearest to its probe."""
        gallery = self._gallery
        shown = {
            own.row: [
                frame for frame in dict.fromkeys(gallery.rows[own.row].clip) if not gallery.is_empty(frame)
            ]
            for ranked in lists
            for own in ranked
        }
        self._described([frame for frames in shown.values() if len(frames) > 1 for frame in frames])

        def best(probe: Any, frames: list[int]) -> int:
            if len(frames) == 1:
                return frames[0]
            return frames[int(distances(self._method, [probe], self._described(frames)).matrix().argmin())]

        return [
            [best(probe, shown[own.row]) for own in ranked]
            for probe, ranked in zip(probes, lists, strict=True)
        ]

    def _candidates(self, probes: Sequence[Any], count: int) -> Neighbours:
        if self._index is None:
            return self._compared(probes, np.arange(len(self._gallery.rows)), count)
        if self._index_suffices:
            return self._index.search(probes, count)
        shortlists = self._index.search(probes, max(_SHORTLIST, 10 * (count - _SPARE))).indices
        self._described(self._items(np.unique(shortlists).tolist()))
        found = [self._compared([probe], rows, count) for probe, rows in zip(probes, shortlists, strict=True)]
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def _compared(self, probes: Sequence[Any], rows: np.ndarray, count: int) -> Neighbours:
        source: Distances
        if self._pooling:
            frames = distances(self._method, probes, self._usable(self._items(rows.tolist())))
            clips = Clips.of([self._gallery.rows[row].clip for row in rows])
            source = PooledDistances(frames, np.arange(len(probes) + 1), clips.starts, self._pooling)
        else:
            source = distances(self._method, probes, self._row_signatures(rows.tolist()))
        found = [nearest_in_block(source.block(block), count) for block in source.row_blocks()]
        gaps, places = map(np.concatenate, zip(*found, strict=True))
        return Neighbours(gaps, rows[places])

    def _items(self, rows: Sequence[int]) -> list[Item]:
        """What must be described for these rows: their clips, or their frames."""
        clips = [self._gallery.rows[row].clip for row in rows]
        return [*clips] if self._takes_clips else [frame for clip in clips for frame in clip]

    def _row_signatures(self, rows: Sequence[int]) -> list[Any]:
        return self._means(self._usable(self._items(rows)), rows)

    def _vectors_to_index(self) -> np.ndarray:
        rows = range(len(self._gallery.rows))
        vectors = index_vectors(self._method, self._usable(self._items(rows)))
        return features(self._means(list(vectors), rows)) if len(vectors) > len(rows) else vectors

    def _means(self, of_items: list[Any], rows: Sequence[int]) -> list[Any]:
        if len(of_items) == len(rows):
            return of_items
        rest = iter(of_items)
        return [mean_vector(features(list(islice(rest, len(self._gallery.rows[row].clip))))) for row in rows]

    def _usable(self, items: Sequence[Item]) -> list[Any]:
        """Signatures, but a blank image's vector of zeros or NaNs is replaced, since it has no distance."""
        signatures = self._described(items)
        if not compares_vectors(self._method):
            return signatures
        for place, (item, vector) in enumerate(zip(items, signatures, strict=True)):
            if not np.vdot(vector, vector) > 0 and isinstance(item, int) and self._gallery.is_empty(item):
                signatures[place] = np.full_like(vector, 1e-6)
        return signatures

    def _described(self, items: Sequence[Item]) -> list[Any]:
        if new := [item for item in dict.fromkeys(items) if item not in self._signatures]:
            self._signatures |= describe(self._fitted, self._gallery.dataset, new, keep_all=True).signatures
        return [self._signatures[item] for item in items]
