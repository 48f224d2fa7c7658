"""The time between probes and a match from the same pass: how a draw leaves a gap, and how long it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench.data.dataset import Entry
from reidbench.protocol.rules import RULES
from reidbench.protocol.scenery import LEAST_INSTANTS, Scenery
from reidbench.protocol.schema import Protocol
from reidbench.protocol.tracks import Clip, in_order
from reidbench.protocol.trial import Trial


class Gaps:
    """Puts a person's probes and gallery image at opposite ends of a pass, if they must share one."""

    def __init__(self, scenery: Scenery, probes: Sequence[int], gallery: Sequence[int]) -> None:
        entries = scenery.entries
        self._entries, self._probes, self._gallery = entries, set(probes), set(gallery)
        self._passage = {image: scenery.passage(entries[image]) for image in {*probes, *gallery}}
        self._frames: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._probed: dict[str, set[str]] = defaultdict(set)
        for image, passage in self._passage.items():
            self._frames[entries[image].identity, passage].append(image)
            if image in self._probes:
                self._probed[entries[image].identity].add(passage)
        self._ends = cache(lambda identity, passage: _end_thirds(entries, self._frames[identity, passage]))

    def needed(
        self, drawn_gallery: Sequence[int], seed: int, trial: int
    ) -> dict[str, tuple[set[int], set[int]]]:
        """For each person with no probe outside their gallery images' tracks, return two sets of images.

        The gallery must be drawn again from the first set, and the probes from the second. Both are empty
        if the tracks are too short for a gap.
        """
        drawn = defaultdict(set)
        for image in drawn_gallery:
            drawn[self._entries[image].identity].add(self._passage[image])
        return {
            identity: self._opposite_ends(identity, passages, hashed_number(seed, trial, "end", identity) % 2)
            for identity, passages in drawn.items()
            if self._probed[identity] and self._probed[identity] <= passages - {""}
        }

    def _opposite_ends(self, identity: str, passages: set[str], end: int) -> tuple[set[int], set[int]]:
        gallery, probes = set[int](), set[int]()
        for passage in passages & self._probed[identity]:
            ends = self._ends(identity, passage)
            # The other way round serves when one modality does not reach the end that was chosen.
            for near, far in ((ends[end], ends[1 - end]), (ends[1 - end], ends[end])):
                if near & self._gallery and far & self._probes:
                    gallery |= near & self._gallery
                    probes |= far & self._probes
                    break
        return gallery, probes


def _end_thirds(entries: Sequence[Entry], frames: Sequence[int]) -> tuple[set[int], set[int]]:
    """Return the first and the last third of one pass, in both modalities. A short pass has neither."""
    sides = [
        in_order(entries, [frame for frame in frames if entries[frame].modality == modality])
        for modality in ("visible", "infrared")
    ]
    first, last = set[int](), set[int]()
    if max(map(len, sides)) < LEAST_INSTANTS:
        return first, last
    times = {frame: time for frame in frames if (time := entries[frame].time) is not None}
    instants = sorted(set(times.values()))
    if len(times) < len(frames) or len(instants) < LEAST_INSTANTS:  # as with times to the minute
        for side in sides:
            third = len(side) // 3
            first.update(side[:third])
            last.update(side[len(side) - third :])
        return first, last
    # One timeline for both, since the two modalities need not cover the same stretch of the pass.
    third = len(instants) // 3
    first.update(frame for frame, time in times.items() if time <= instants[third - 1])
    last.update(frame for frame, time in times.items() if time >= instants[-third])
    return first, last


def seconds_to_matches(
    protocol: Protocol, scenery: Scenery, trial: Trial, clips: Sequence[Mapping[int, Clip]]
) -> Iterator[float]:
    """For each query that has a match in its own pass, yield the least time between their frames.

    `clips` has the frames of the probes' tracks and of the gallery's, each by its first frame.
    """
    if protocol.has_tracks and protocol.exclude_twins:  # the query's whole pass is hidden
        return

    def timed_frames(item: int, side: int) -> list[Entry]:
        frames = (scenery.entries[frame] for frame in clips[side].get(item, (item,)))
        return [frame for frame in frames if frame.time is not None]

    rows = defaultdict(list)
    for place, item in enumerate(trial.gallery.tolist()):
        for frame in timed_frames(item, 1):
            rows[frame.identity, scenery.passage(frame)].append((place, frame.time, frame.pair, frame.camera))
    passes = {name: [*map(np.array, zip(*frames, strict=True))] for name, frames in rows.items()}
    for query, members in enumerate(trial.probe_sets):
        probes, gaps = [frame for item in members.tolist() for frame in timed_frames(item, 0)], []
        twins = [probe.pair for probe in probes if probe.pair and protocol.exclude_twins]
        for probe in probes:
            if (name := (probe.identity, scenery.passage(probe))) not in passes:
                continue
            places, times, pairs, cameras = passes[name]
            is_match = ~np.isin(pairs, twins)
            if RULES[protocol.rule].excludes_same_camera:
                is_match &= cameras != probe.camera
            if trial.hidden is not None:
                is_match &= ~trial.hidden[query, places]
            gaps.append(np.abs(times[is_match] - probe.time).min(initial=np.inf))
        if (gap := min(gaps, default=np.inf)) < np.inf:
            yield float(gap)
