"""From a fitted method to a fold's distances, whether the protocol's units are images or tracks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reidbench.methods.distances import compares_vectors, distances, features
from reidbench.methods.method import Method
from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import FramePooling, Protocol
from reidbench.protocol.tracks import Clips
from reidbench.runs.fitter import FittedModel
from reidbench.runs.signatures import Described, describe
from reidbench.scoring.distances import Distances
from reidbench.scoring.pooling import track_distances
from reidbench.scoring.rerank_options import Reranking


def describe_folds(fitted: FittedModel[Method], folds: Sequence[Fold], protocol: Protocol) -> Described:
    """Describe the folds' clips where each gets one signature, and otherwise their frames."""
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
    if not protocol.has_tracks:
        rows, columns = (described.of(side.frames.tolist()) for side in (probes, gallery))
        return distances(method, rows, columns, reranking)
    if probes.each[0] in described.signatures:
        return distances(method, described.of(probes.each), described.of(gallery.each), reranking)
    pooling = _pooling(method, protocol)

    def signatures(frames: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
        found = described.of(frames.tolist())
        return features(found) if pooling == "vectors" else found

    return track_distances(
        probes,
        gallery,
        pooling,
        signatures,
        lambda rows, columns: distances(method, rows, columns, reranking),
    )


def clip_vectors(described: Described, clips: Clips, protocol: Protocol) -> list[Any]:
    """Return each clip's vector, or all the vectors of its frames."""
    if not protocol.has_tracks:
        return described.of(clips.frames.tolist())
    if clips.each[0] in described.signatures:
        return described.of(clips.each)
    return [[row for frame in described.of(clip) for row in np.atleast_2d(frame)] for clip in clips.each]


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
