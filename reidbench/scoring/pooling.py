"""Distances between tracks, from the signatures of their frames."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from reidbench.protocol.trial import pool_rows, spans, starts_of
from reidbench.scoring.distances import Distances

if TYPE_CHECKING:
    from reidbench.protocol.schema import FramePooling
    from reidbench.protocol.tracks import Clips

_CLIPS_AT_ONCE = 256  # so that the vectors of all frames are never copied together


def track_distances(
    probes: Clips,
    gallery: Clips,
    pooling: FramePooling,
    signatures: Callable[[np.ndarray], Any],
    distances: Callable[[Any, Any], Distances],
) -> Distances:
    """Return the distances between clips, with their frames pooled as the protocol says.

    `signatures` gives the signatures of some entries, as one array if the pooling is "vectors".
    `distances` compares two lists of signatures. Clips of one frame are compared as they are.
    """
    if all(len(side.frames) < len(side.starts) for side in (probes, gallery)):
        return distances(signatures(probes.frames), signatures(gallery.frames))
    if pooling == "vectors":
        return distances(_mean_vectors(probes, signatures), _mean_vectors(gallery, signatures))
    between_frames = distances(signatures(probes.frames), signatures(gallery.frames))
    return PooledDistances(between_frames, probes.starts, gallery.starts, pooling)


def mean_vector(frames: Any) -> np.ndarray:
    frames = np.asarray(frames)
    return frames.mean(axis=0, dtype=np.result_type(frames.dtype, np.float32))


def _mean_vectors(clips: Clips, vectors: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    means = []
    for first in range(0, len(clips.starts) - 1, _CLIPS_AT_ONCE):
        starts = clips.starts[first : first + _CLIPS_AT_ONCE + 1]
        frames = np.asarray(vectors(clips.frames[starts[0] : starts[-1]]))
        if np.ptp(np.diff(starts)) == 0:  # clips of one length are averaged in one call
            means.append(mean_vector(frames.reshape(len(starts) - 1, -1, *frames.shape[1:]).swapaxes(0, 1)))
        else:
            means += [mean_vector(clip)[None] for clip in np.split(frames, starts[1:-1] - starts[0])]
    return np.concatenate(means)


class PooledDistances(Distances):
    """The least or the mean distance over all pairs of frames of two clips."""

    def __init__(
        self, between_frames: Distances, row_starts: np.ndarray, column_starts: np.ndarray, pooling: str
    ) -> None:
        self._frames, self._pooling = between_frames, pooling
        self._row_starts, self._column_starts = row_starts, column_starts
        self._row_sizes, self._column_sizes = np.diff(row_starts), np.diff(column_starts)
        self.shape = (len(self._row_sizes), len(self._column_sizes))
        self.concurrent, self.transductive = between_frames.concurrent, between_frames.transductive
        self.separable = between_frames.separable

    def rows_per_block(self) -> int:
        return max(1, self._frames.rows_per_block() // int(self._row_sizes.max()))

    def block(self, rows: np.ndarray) -> np.ndarray:
        sizes = self._row_sizes[rows]
        frames = self._frames.block(spans(self._row_starts[rows], sizes))
        by_row = pool_rows(frames, starts_of(sizes), self._pooling)
        if self._pooling == "min":
            return np.minimum.reduceat(by_row, self._column_starts[:-1], axis=1)
        return np.add.reduceat(by_row, self._column_starts[:-1], axis=1) / self._column_sizes

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        row_sizes, column_sizes = self._row_sizes[rows], self._column_sizes[columns]
        frames = self._frames.within(
            spans(self._row_starts[rows], row_sizes), spans(self._column_starts[columns], column_sizes)
        )
        return PooledDistances(frames, starts_of(row_sizes), starts_of(column_sizes), self._pooling)
