"""From a fitted method to distances: describe each image or clip once, and compare the signatures."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from reidbench._util.hashing import digest, hashed_number
from reidbench._util.progress import progress, status
from reidbench.data.dataset import Dataset
from reidbench.data.image import Image
from reidbench.data.stored import read_images
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors, distances, features
from reidbench.methods.method import Method
from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import FramePooling, Protocol
from reidbench.protocol.tracks import Clip, Clips
from reidbench.runs.cache.signature_store import SignatureStore
from reidbench.runs.fitter import FittedModel
from reidbench.scoring.distances import Distances
from reidbench.scoring.pooling import mean_vector, track_distances
from reidbench.scoring.reranking import Reranking

_FIRST_BATCH = 8  # small, because the size of the images is not yet known
_BATCH, _BATCH_BYTES = 64, 256 << 20
_IMAGES_PER_FILE = 1024
WORTH_KEEPING_SECONDS = 0.002  # an image; quicker signatures cost more to store than to make again

Item = int | Clip  # what gets one signature: an entry, or a clip of entries
AnyItem = TypeVar("AnyItem", bound=Item)


@dataclass
class Described:
    signatures: dict[Item, Any] = field(default_factory=dict)
    seconds: float = 0.0  # cached signatures count at what they first cost

    def of(self, items: Sequence[Item]) -> list[Any]:
        return [self.signatures[item] for item in items]

    def vectors_of(self, clips: Clips, protocol: Protocol) -> list[Any]:
        """Return each clip's vector, or all the vectors of its frames."""
        if not protocol.has_tracks:
            return self.of(clips.frames.tolist())
        if clips.each[0] in self.signatures:
            return self.of(clips.each)
        return [[row for frame in self.of(clip) for row in np.atleast_2d(frame)] for clip in clips.each]


def frames_of(item: Item) -> Clip:
    return item if isinstance(item, tuple) else (item,)


def shuffled(dataset: Dataset, items: Sequence[AnyItem]) -> dict[AnyItem, str]:
    """Map each item to a digest of its content, in a hashed order that reveals nothing about identities."""
    frames = [frame for item in items for frame in frames_of(item)]
    of_frame = dict(zip(frames, dataset.keys_of(frames), strict=True))
    keys = {
        item: digest([of_frame[frame] for frame in item]) if isinstance(item, tuple) else of_frame[item]
        for item in items
    }
    return {item: keys[item] for item in sorted(keys, key=lambda item: hashed_number("order", keys[item]))}


def describe_batch(method: Method, images: list[Image]) -> list[Any]:
    return _one_for_each(list(method.describe(images)), len(images), "image")


def _one_for_each(signatures: list[Any], count: int, what: str) -> list[Any]:
    if len(signatures) != count:
        raise UserError(
            f"The method gave {len(signatures)} signatures for a batch of {count}. "
            f"Return one for each {what}, along the first axis."
        )
    return signatures


def _read_and_describe(method: Method, dataset: Dataset, batch: Sequence[Item]) -> tuple[list[Any], int]:
    """Return the signatures of a batch of images or of clips, and how many the next batch can hold."""
    clips = [frames_of(item) for item in batch]
    images = read_images(dataset.reader, [dataset.entries[frame] for clip in clips for frame in clip])
    most_images = min(_BATCH_BYTES // max(image.pixels.nbytes for image in images), _BATCH)
    size = max(1, most_images // max(map(len, clips)))
    if not isinstance(batch[0], tuple):
        return describe_batch(method, images), size
    if not method.takes_clips():  # pooled at once, so that the vectors of all frames are never held together
        vectors = iter(features(describe_batch(method, images)))
        return [mean_vector(list(islice(vectors, len(clip)))) for clip in clips], size
    frames = iter(images)
    signatures = method.describe_clips([list(islice(frames, len(clip))) for clip in clips])
    return _one_for_each(list(signatures), len(clips), "clip"), size


def describe(
    fitted: FittedModel[Method], dataset: Dataset, items: Sequence[Item], keep_all: bool = False
) -> Described:
    """Give each image or clip its signature. If the fitted method has no key, the cache is not used.

    A clip's signature is the method's own if it takes clips, and otherwise the mean of its frames' vectors.
    """
    method, store = fitted.model, SignatureStore(fitted.key)
    names = {
        item: dataset.entries[frames_of(item)[0]].modality[0] + key
        for item, key in shuffled(dataset, items).items()
    }
    if recalled := store.recall(set(names.values()), method.context.used):
        status(f"Reusing {len(recalled):,} signatures from the cache.")
    described, missing = Described(), []
    for item, name in names.items():
        if name in recalled:
            described.signatures[item], seconds = recalled[name]
            described.seconds += seconds
        else:
            missing.append(item)
    with progress("Describing images", len(missing)) as advance:
        for start in range(0, len(missing), _IMAGES_PER_FILE):
            group = missing[start : start + _IMAGES_PER_FILE]
            started, done, size = time.perf_counter(), 0, _FIRST_BATCH
            while batch := group[done : done + size]:
                signatures, size = _read_and_describe(method, dataset, batch)
                described.signatures.update(zip(batch, signatures, strict=True))
                done += len(batch)
                advance(len(batch))
            seconds = time.perf_counter() - started
            described.seconds += seconds
            if keep_all or seconds > WORTH_KEEPING_SECONDS * len(group):
                store.keep([names[i] for i in group], described.of(group), seconds, method.context.used)
    return described


def describe_folds(fitted: FittedModel[Method], folds: Sequence[Fold]) -> Described:
    """Describe the folds' clips where each gets one signature, and otherwise their frames."""
    protocol = folds[0].protocol
    is_averaged = _pooling(fitted.model, protocol) == "vectors" and not protocol.gap  # cut tracks overlap
    items = {item for fold in folds for item in described_items(fitted.model, fold, is_averaged)}
    return describe(fitted, folds[0].dataset, sorted(items))


def described_items(method: Method, fold: Fold, is_averaged: bool = False) -> list[Any]:
    """Return the keys of a fold's signatures: its frames, or its clips as tuples of frames."""
    if fold.has_tracks and (is_averaged or method.takes_clips()):
        return sorted({*fold.probe_clips.each, *fold.gallery_clips.each})
    return fold.frames


def clip_distances(
    method: Method,
    described: Described,
    probes: Clips,
    gallery: Clips,
    protocol: Protocol,
    reranking: Reranking | None = None,
) -> Distances:
    """Return the distances between some of a fold's clips, from their signatures or their frames'."""
    compare = partial(distances, method, reranking=reranking)
    if not protocol.has_tracks:
        return compare(described.of(probes.frames.tolist()), described.of(gallery.frames.tolist()))
    if probes.each[0] in described.signatures:
        return compare(described.of(probes.each), described.of(gallery.each))
    pooling = _pooling(method, protocol)

    def signatures(frames: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
        found = described.of(frames.tolist())
        return features(found) if pooling == "vectors" else found

    return track_distances(probes, gallery, pooling, signatures, compare)


def pooling_notes(method: Method, protocol: Protocol) -> list[str]:
    """Say how a track's frames were pooled, where that is not how the protocol asks."""
    if protocol.has_tracks and method.takes_clips():
        return ["The method describes whole clips, so it pools a track's frames in its own way."]
    if protocol.has_tracks and _pooling(method, protocol) != protocol.frame_pooling:
        return ["The method has no vectors to average, so two tracks get the mean distance of their frames."]
    return []


def _pooling(method: Method, protocol: Protocol) -> FramePooling:
    cannot_average = protocol.frame_pooling == "vectors" and not compares_vectors(method)
    return "mean" if cannot_average else protocol.frame_pooling
