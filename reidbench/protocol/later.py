"""Draw the trials of a protocol with a `gap`, in which each query is sought in what is filmed later.

A query's cut is the time of its last probe plus the gap. Every track of the probe's camera is cut there,
so the match does not stand out among the tracks that are in view at the cut. A track is named by its first
frame, so each cut of it is a gallery item of its own, which is hidden from the queries that have other cuts.
"""

import numpy as np

from reidbench._util.hashing import hashed_number, hashed_order
from reidbench.protocol.draws import Misfit, absent_people, check_draw_count, grouped
from reidbench.protocol.scenery import Scenery
from reidbench.protocol.schema import Protocol
from reidbench.protocol.tracks import Clip, sampled, tracks_of
from reidbench.protocol.trial import Trial, starts_of

_ROUNDING = 1e-5  # seconds; a frame that is exactly one gap later must count


class LaterDraws:
    """Made once for a fold, from the images that may be probes and those of the gallery."""

    def __init__(self, protocol: Protocol, scenery: Scenery, probes: list[int], gallery: list[int]) -> None:
        entries = scenery.entries
        assert protocol.gap
        if untimed := [entries[image].path for image in probes + gallery if entries[image].time is None]:
            raise Misfit(
                f"it cuts tracks by time, and {len(untimed):,} test images have none ({untimed[0]}). "
                "Fill in `time`, or use 'multi-shot'."
            )
        self._protocol, self._entries, self._scenery = protocol, entries, scenery
        self._gap = protocol.gap - _ROUNDING
        self._times = np.array([entry.time for entry in entries], float)
        self._tracks = tracks_of(entries, gallery)
        self._ends = self._times[[track[-1] for track in self._tracks]]
        self._people = np.array([entries[track[0]].identity for track in self._tracks])
        self._viewpoints = np.array([scenery.viewpoint(entries[track[0]]) for track in self._tracks])
        self._groups = grouped(entries, probes, protocol.probes)
        early = {key: self._early_enough(images) for key, images in self._groups.items()}
        self._last_probes = {key: images for key, images in early.items() if images}
        self._probed = {identity for identity, _ in self._last_probes}
        if len(self._probed) < 2:
            raise Misfit(
                f"the footage is too brief. It needs two people who are seen {protocol.gap:g} s or more "
                f"after a probe of theirs, and the data has {len(self._probed)}. "
                "Film for longer, use 'multi-shot', or lower `gap` in a protocol file."
            )
        check_draw_count(protocol.trials, len(self._last_probes) * len(self._tracks))
        self.clips: dict[int, Clip] = {}  # by its first frame, each cut track that a trial has drawn
        self._queries: list[tuple[int, np.ndarray]] = []  # each one's last probe, and its gallery
        self.trials = [self._trial(number) for number in range(protocol.trials)]

    def notes(self) -> list[str]:
        """State the size of the galleries, and how far the times of their tracks give the match away."""
        sizes = [len(gallery) for _, gallery in self._queries]
        spread = f" (from {min(sizes):,} to {max(sizes):,})" if np.ptp(sizes) else ""
        guesses = [guess for query in self._queries if (guess := self._guess_by_time(*query))]
        by_time = np.mean(guesses or [[0]], axis=0).max()
        return [
            f"A query's gallery typically holds {round(float(np.median(sizes))):,} tracks{spread}. Those of "
            f"its own camera begin at least {self._protocol.gap:g} s after its last probe.",
            f"Time alone gives a rank-1 of {by_time:.1%}, by choosing the track of the probe's camera that "
            "begins first or ends first. A method can gain from this if the light or the scene changes.",
        ]

    def _guess_by_time(self, last_probe: int, shown: np.ndarray) -> list[float]:
        """The chances that the first track to begin, and the first to end, is a match. Empty if none is."""
        entries, viewpoint = self._entries, self._scenery.viewpoint
        probe, gallery = entries[last_probe], shown.tolist()
        if not any(entries[first].identity == probe.identity for first in gallery):
            return []
        clips = [self.clips[first] for first in gallery if viewpoint(entries[first]) == viewpoint(probe)]
        if not clips:
            return [0, 0]
        is_match = np.array([entries[clip[0]].identity == probe.identity for clip in clips])
        starts, ends = (self._times[[clip[place] for clip in clips]] for place in (0, -1))
        return [is_match[times == times.min()].mean() for times in (starts, ends)]

    def _early_enough(self, probes: list[int]) -> list[int]:
        """Keep one person's probes after whose cut both they and someone else are still to be seen."""
        is_theirs = self._people == self._entries[probes[0]].identity
        viewpoints = [self._scenery.viewpoint(self._entries[probe]) for probe in probes]
        latest_cut = {}
        for viewpoint in set(viewpoints):
            ends = np.where(self._viewpoints == viewpoint, self._ends, np.inf)
            latest_cut[viewpoint] = min(ends[side].max(initial=-np.inf) for side in (is_theirs, ~is_theirs))
        return [
            probe
            for probe, viewpoint in zip(probes, viewpoints, strict=True)
            if self._times[probe] + self._gap <= latest_cut[viewpoint]
        ]

    def _trial(self, number: int) -> Trial:
        absent = absent_people(self._probed, self._protocol, number)
        is_present = ~np.isin(self._people, absent)
        queries = [self._probes(key, number) for key in self._last_probes]
        galleries = [self._cut_tracks(probes[-1], is_present) for probes in queries]
        self._queries += zip((probes[-1] for probes in queries), galleries, strict=True)
        gallery = np.unique(np.concatenate(galleries))
        hidden = np.array([~np.isin(gallery, shown) for shown in galleries])
        starts = starts_of([len(probes) for probes in queries])
        unprobed = sorted(set(self._people.tolist()) - self._probed)
        return Trial(number + 1, np.concatenate(queries), starts, gallery, tuple(unprobed), hidden)

    def _probes(self, key: tuple[str, str], trial: int) -> list[int]:
        """Draw a query's last probe, and put before it any others from earlier in the same pass."""
        seed, shots, candidates = self._protocol.seed, self._protocol.probes.shots, self._last_probes[key]
        last = candidates[hashed_number(seed, trial, "cut", *key) % len(candidates)]
        if shots == 1:
            return [last]
        passage = self._scenery.passage(self._entries[last])
        earlier = [
            image
            for image in self._groups[key]
            if self._times[image] < self._times[last]
            and self._scenery.passage(self._entries[image]) == passage
        ]
        order = hashed_order(len(earlier), seed, trial, "probes", *key)
        return [*(earlier[place] for place in (order if shots == "all" else order[: shots - 1])), last]

    def _cut_tracks(self, last_probe: int, is_present: np.ndarray) -> np.ndarray:
        """Return the first frame of each track that this query sees."""
        is_cut = self._viewpoints == self._scenery.viewpoint(self._entries[last_probe])
        cuts = np.where(is_cut, self._times[last_probe] + self._gap, -np.inf)
        firsts = []
        for place in np.flatnonzero(is_present & (self._ends >= cuts)).tolist():
            track = self._tracks[place]
            track = track[np.searchsorted(self._times[track], cuts[place]) :]
            if track[0] not in self.clips:
                self.clips[track[0]] = sampled(track, self._protocol.gallery)
            firsts.append(track[0])
        return np.array(firsts, np.int64)
