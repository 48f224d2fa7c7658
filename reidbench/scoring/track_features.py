"""A fold's distances from a pool of features, which has a row for each frame or a row for each track."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import Protocol
from reidbench.protocol.tracks import Clips, track_key
from reidbench.scoring.distances import Distances
from reidbench.scoring.pooling import track_distances


class FoldFeatures(NamedTuple):
    """The entries whose features stand for each row, and each column, of a fold's distances."""

    probes: Clips
    gallery: Clips
    notes: tuple[str, ...]

    @classmethod
    def choose(cls, fold: Fold, has_features: np.ndarray) -> "FoldFeatures":
        """Take the sampled frames, unless exactly one frame of every track has features: the track's own."""
        clips = fold.probe_clips, fold.gallery_clips
        # One row for a whole track holds the frames that a cut track must hide.
        if not fold.has_tracks or fold.trials[0].hidden is not None:
            return cls(*clips, ())
        entries, given = fold.dataset.entries, defaultdict(list)
        for frame in np.flatnonzero(has_features).tolist():
            given[track_key(entries[frame])].append(frame)
        sides = []
        for own, tracks in zip(clips, (fold.probe_tracks, fold.gallery_tracks), strict=True):
            rows = [tuple(given[track_key(entries[clip[0]])]) for clip in own.each] if tracks else []
            # A track with no row keeps its frames, which are then named as missing.
            is_by_track = bool(rows) and max(map(len, rows)) == 1 and len(own.frames) > len(rows)
            whole = [row or clip[:1] for row, clip in zip(rows, own.each, strict=False)]
            sides.append(Clips.of(whole) if is_by_track else own)
        if (sides[0], sides[1]) == clips:
            return cls(*clips, ())
        note = "The features have one row for each track, so its frames were sampled and pooled elsewhere."
        return cls(sides[0], sides[1], (note,))

    @property
    def entries(self) -> np.ndarray:
        return np.union1d(self.probes.frames, self.gallery.frames)

    def distances(
        self,
        protocol: Protocol,
        features: Callable[[np.ndarray], Any],
        distances: Callable[[Any, Any], Distances],
    ) -> Distances:
        """`features` gives those of some entries, and `distances` compares two lots of features."""
        return track_distances(self.probes, self.gallery, protocol.frame_pooling, features, distances)
