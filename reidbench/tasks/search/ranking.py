"""Order a gallery's items by their distance to each probe. Large galleries go through a FAISS index."""

import sys
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.child_process import call_in_child
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors, distances, features
from reidbench.methods.method import Method
from reidbench.protocol.tracks import Clips
from reidbench.runs.cache.entries import CacheEntry
from reidbench.runs.fitter import FittedModel
from reidbench.runs.signatures import Described, Item, clip_distances, describe
from reidbench.scoring.neighbours import (
    DamagedIndex,
    Neighbours,
    nearest_in_block,
    search_new_index,
    search_stored_index,
)
from reidbench.scoring.pooling import mean_vector
from reidbench.tasks.search.gallery import Gallery, track_protocol

FEWEST_TO_INDEX = 20_000  # images; fewer are compared in less time than FAISS takes to start
_SHORTLIST = 200  # at least; ten for each match asked for
_SPARE = 20  # items, asked for in case some of the nearest are blank

Ranked = tuple[int, float]  # an item's number and its distance


class Ranker:
    """Describes each image once. `place` is the paths that the user named. Each place has one index."""

    def __init__(
        self, fitted: FittedModel[Method], gallery: Gallery, place: Sequence[Path], approximate: bool
    ) -> None:
        self._fitted, self._method, self._gallery = fitted, fitted.model, gallery
        self._place, self._approximate = place, approximate
        self._described = Described()
        are_tracks = {item.track is not None for item in gallery.items}
        self._takes_clips = True in are_tracks and self._method.takes_clips()
        # Beside single images, a mean vector would be too near and a mean distance too far.
        by_best_frame = len(are_tracks) > 1 and not self._takes_clips
        self._protocol = track_protocol().model_copy(update={"frame_pooling": "min"} if by_best_frame else {})
        self._index_suffices = compares_vectors(self._method) and not by_best_frame
        self._is_large = len(gallery.dataset.entries) >= FEWEST_TO_INDEX

    def nearest(self, probes: Sequence[Any], top: int) -> list[list[Ranked]]:
        """For each probe's signature, the nearest items that are not blank."""
        count, shows_nothing = top + _SPARE, self._gallery.shows_nothing
        while True:
            found, lists = self._candidates(probes, count), []
            for items, gaps in zip(found.indices.tolist(), found.distances.tolist(), strict=True):
                shown = (ranked for ranked in zip(items, gaps, strict=True) if not shows_nothing(ranked[0]))
                lists.append(list(islice(shown, top)))
            if count >= len(self._gallery.items) or all(len(ranked) == top for ranked in lists):
                return lists
            count *= 8

    def best_frames(self, probes: Sequence[Any], lists: Sequence[Sequence[Ranked]]) -> list[list[int]]:
        """For each ranked item, the entry that is nearest to its probe."""
        gallery = self._gallery
        shown = {
            item: [frame for frame in dict.fromkeys(gallery.clips[item]) if not gallery.is_blank(frame)]
            for ranked in lists
            for item, _ in ranked
        }
        self._signatures([frame for frames in shown.values() if len(frames) > 1 for frame in frames])

        def best(probe: Any, frames: list[int]) -> int:
            if len(frames) == 1:
                return frames[0]
            return frames[int(distances(self._method, [probe], self._signatures(frames)).matrix().argmin())]

        return [
            [best(probe, shown[item]) for item, _ in ranked]
            for probe, ranked in zip(probes, lists, strict=True)
        ]

    def _candidates(self, probes: Sequence[Any], count: int) -> Neighbours:
        if self._index_suffices and (self._approximate or self._is_large):
            return self._from_index(probes, count)
        if not self._approximate:
            return self._compared(probes, np.arange(len(self._gallery.items)), count)
        shortlists = self._from_index(probes, max(_SHORTLIST, 10 * (count - _SPARE))).indices
        self._signatures(self._parts(np.unique(shortlists).tolist()))
        found = [
            self._compared([probe], items, count) for probe, items in zip(probes, shortlists, strict=True)
        ]
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def _compared(self, probes: Sequence[Any], items: np.ndarray, count: int) -> Neighbours:
        self._signatures(self._parts(items.tolist()))
        # Probes are not entries of the gallery, so they go by negative numbers.
        probe_clips = [(-number,) for number in range(1, len(probes) + 1)]
        for clip, signature in zip(probe_clips, probes, strict=True):
            self._described.signatures[clip if self._takes_clips else clip[0]] = signature
        clips = Clips.of([self._gallery.clips[item] for item in items])
        source = clip_distances(self._method, self._described, Clips.of(probe_clips), clips, self._protocol)
        found = [nearest_in_block(source.block(block), count) for block in source.row_blocks()]
        gaps, places = map(np.concatenate, zip(*found, strict=True))
        return Neighbours(gaps, items[places])

    def _parts(self, items: Sequence[int]) -> list[Item]:
        """What must be described for these items: their clips, or their frames."""
        clips = [self._gallery.clips[item] for item in items]
        return [*clips] if self._takes_clips else [frame for clip in clips for frame in clip]

    def _signatures(self, parts: Sequence[Item]) -> list[Any]:
        known = self._described.signatures
        if new := [part for part in dict.fromkeys(parts) if part not in known]:
            known.update(describe(self._fitted, self._gallery.dataset, new, keep_all=True).signatures)
        for part in new if compares_vectors(self._method) else ():
            # A blank image may get a vector of zeros or NaNs, which has no distance.
            has_no_length = not np.vdot(known[part], known[part]) > 0
            if has_no_length and isinstance(part, int) and self._gallery.is_blank(part):
                known[part] = np.full_like(known[part], 1e-6)
        return self._described.of(parts)

    def _from_index(self, probes: Sequence[Any], count: int) -> Neighbours:
        """Use the cached index if the gallery is unchanged, and otherwise replace it."""
        fitted, gallery, method = self._fitted, self._gallery, self._method
        modality, place = gallery.dataset.entries[0].modality, list(map(str, self._place))
        entry = CacheEntry("indexes", fitted.key and digest(fitted.key, modality, place, self._approximate))
        wanted, index = _vectors(method, probes), f"{gallery.key}.npz"
        for path in entry.files(index):
            try:
                found = _with_faiss(search_stored_index, path, wanted, count)
            except DamagedIndex:
                notice(f"The cached index {path} is damaged, and is built again.")
            else:
                notice("Reusing the gallery's index from the cache.")
                return found
        entry.empty()
        held, metric = self._item_vectors(), method.metric if compares_vectors(method) else "euclidean"
        file = (folder := entry.writable_folder()) and folder / index
        return _with_faiss(search_new_index, held, metric, self._approximate, file, wanted, count)

    def _item_vectors(self) -> np.ndarray:
        clips = self._gallery.clips
        vectors = _vectors(self._method, self._signatures(self._parts(range(len(clips)))))
        if len(vectors) == len(clips):
            return vectors
        ends = np.cumsum([len(clip) for clip in clips])
        return features([mean_vector(frames) for frames in np.split(vectors, ends[:-1])])


def _vectors(method: Method, signatures: Sequence[Any]) -> np.ndarray:
    """What an index holds: the method's vectors, or else its coarse ones."""
    if compares_vectors(method):
        return features(signatures)
    coarse = [vector for signature in signatures if (vector := method.coarse(signature)) is not None]
    if len(coarse) < len(signatures):
        raise UserError(f"{type(method).__name__} gives no coarse vectors to index. Drop --approximate.")
    return features(coarse)


def _with_faiss(function: Callable[..., Neighbours], *arguments: Any) -> Neighbours:
    """pip's FAISS and torch each bring an OpenMP runtime, and on macOS the two crash in one process."""
    if "torch" in sys.modules or sys.platform == "darwin":
        return call_in_child(function, *arguments, quiet=True)
    return function(*arguments)
