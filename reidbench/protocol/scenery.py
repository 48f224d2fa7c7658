"""Which test images share their scenery: those of one viewpoint, and those of one pass before it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from operator import attrgetter
from typing import TypeVar

import numpy as np

from reidbench._util.names import listed
from reidbench.data.dataset import Entry
from reidbench.errors import UserError

Name = TypeVar("Name", bound=Hashable)
TrackName = tuple[str, str, str]  # identity, camera and track
_track_name = attrgetter("identity", "camera", "track")

# How near a query is to the nearest of its true matches, with the words for it. The later, the easier.
QUERY_KINDS = {
    "other_camera": "from another camera",
    "other_track": "from another pass before the same camera",
    "same_track_apart": "from the same track, with a gap",
    "same_track": "from the same track, with no gap",
    "same_camera": "from the same or an unknown camera, with no known track",
}
LEAST_INSTANTS = 3  # a pass with fewer has no two ends with a gap between them
_LONGEST_BREAK = 10.0  # seconds; a person who is seen again sooner is still in the same pass
_SAME_INSTANT = 0.25  # seconds; the two sensors of a rig need not share a trigger or a frame rate


class Scenery:
    """Labels that are equal where two images of one person may show the same background.

    Names alone do not show this. The two sensors of a rig can have different camera and track names, and
    a tracker can break one pass into several tracks. So aligned pairs and times join the names.
    """

    def __init__(self, entries: Sequence[Entry], tested: Iterable[int]) -> None:
        """`entries` are the whole data set's. Only those at the indices `tested` are judged."""
        self.entries, self._tested = entries, [entries[index] for index in tested]

    def viewpoint(self, entry: Entry) -> str:
        return self._viewpoints.get(entry.camera, entry.camera)

    def passage(self, entry: Entry) -> str:
        """Name a tested image's pass among those of its person, or return "" if no track or time is known."""
        return self._passages.get(_track_name(entry), "")

    @cached_property
    def has_tracks(self) -> bool:
        return any(map(is_tracked, self._tested))

    def notes(self) -> Iterator[str]:
        """Say where times have joined what the labels keep apart."""
        for colour, thermal in self._unpaired_rigs:
            yield f"The cameras {colour} and {thermal} see people at the same instants, so they count as one."
        twins = _joined(self._twin_tracks)
        pieces = [(one, other) for one, other in self._broken_tracks() if one[1] == other[1]]
        if people := {one[0] for one, other in pieces if twins.get(one, one) != twins.get(other, other)}:
            yield (
                f"A person's tracks in one camera count as one pass if they lie less than {_LONGEST_BREAK:g} "
                f"s apart. This joins tracks of: {listed(people)}."
            )

    @cached_property
    def _unpaired_rigs(self) -> list[tuple[str, str]]:
        """Colour and thermal cameras that no `pair` joins, but that see their people at the same instants."""
        modalities = defaultdict(set)
        for entry in self._tested:
            modalities[entry.camera].add(entry.modality)
        instants: dict[str, dict[Hashable, set[float]]] = defaultdict(lambda: defaultdict(set))
        for entry in self._tested:
            if entry.time is not None and not entry.pair and len(modalities[entry.camera]) == 1:
                seen = entry.identity if self._has_running_clock else (entry.identity, entry.track)
                instants[entry.camera][seen].add(entry.time)
        colour = sorted(camera for camera in instants if "visible" in modalities[camera])
        thermal = sorted(camera for camera in instants if "infrared" in modalities[camera])
        rigs = [(a, b) for a, b in product(colour, thermal) if _are_in_step(instants[a], instants[b])]
        if rigs and not self._has_running_clock:
            raise UserError(
                f"Are the cameras '{rigs[0][0]}' and '{rigs[0][1]}' two sensors with one view? They have the "
                "same tracks and times, and the score depends on it. If they are, give them the same "
                "`camera`. If they are not, give their tracks different names."
            )
        return rigs

    @cached_property
    def _spans(self) -> dict[TrackName, tuple[float, float]]:
        """The first and last time of each track that has times."""
        times = defaultdict(list)
        for entry in self._tested:
            if entry.time is not None:
                times[_track_name(entry)].append(entry.time)
        return {track: (min(instants), max(instants)) for track, instants in times.items()}

    @cached_property
    def _has_running_clock(self) -> bool:
        """False if all tracks start at one time. Each may then count from its own start."""
        return len({start for start, _ in self._spans.values()}) > 1

    @cached_property
    def _twin_tracks(self) -> set[tuple[TrackName, TrackName]]:
        """The tracks of aligned twins that differ in their camera or track."""
        visible = {entry.pair: entry for entry in self._tested if entry.modality == "visible"}
        return {
            (_track_name(entry), (entry.identity, twin.camera, twin.track))
            for entry in self._tested
            if entry.pair
            and (twin := visible.get(entry.pair))
            and (twin.camera != entry.camera or twin.track != entry.track)
        }

    def _broken_tracks(self) -> Iterator[tuple[TrackName, TrackName]]:
        """Yield a person's tracks that overlap in time, or that follow each other after a short break."""
        if not self._has_running_clock:
            return
        latest: dict[tuple[str, str], tuple[float, TrackName]] = {}
        for (start, end), track in sorted((span, track) for track, span in self._spans.items()):
            view = self._view(track)
            last_seen, last_track = latest.get(view, (start, track))
            if start - last_seen < _LONGEST_BREAK:
                yield last_track, track
            latest[view] = max((last_seen, last_track), (end, track))

    @cached_property
    def _viewpoints(self) -> dict[str, str]:
        paired = {(one[1], other[1]) for one, other in self._twin_tracks}
        return _joined([*paired, *self._unpaired_rigs])

    def _view(self, track: TrackName) -> tuple[str, str]:
        """The track's person and viewpoint."""
        return track[0], self._viewpoints.get(track[1], track[1])

    @cached_property
    def _passages(self) -> dict[TrackName, str]:
        joined = _joined([*self._twin_tracks, *self._broken_tracks()])
        views = {track: self._view(track) for track in set(map(_track_name, self._tested))}
        tracked = {view for track, view in views.items() if track[2] or track in self._spans}
        # An image with no track could belong to any pass of its person before its viewpoint.
        one_pass = {view for track, view in views.items() if not track[2]}
        return {
            track: repr(view[1] if view in one_pass else joined.get(track, track)[1:])
            for track, view in views.items()
            if view in tracked
        }


def is_tracked(entry: Entry) -> bool:
    """With times alone, all of one person's images in one camera count as one track."""
    return bool(entry.track) or entry.time is not None


def _are_in_step(one: dict[Hashable, set[float]], other: dict[Hashable, set[float]]) -> bool:
    """Whether two cameras see most of their common people at mostly the same instants."""
    people, in_step = one.keys() & other.keys(), 0
    for person in people:
        few, many = sorted((np.array(sorted(camera[person])) for camera in (one, other)), key=len)
        before, after = np.searchsorted(many, [few - _SAME_INSTANT, few + _SAME_INSTANT])
        shared = int((after > before).sum())
        in_step += shared >= LEAST_INSTANTS and 2 * shared > len(few)
    return 2 * in_step > len(people)


def _joined(links: Iterable[tuple[Name, Name]]) -> dict[Name, Name]:
    """Map every linked name to one name of its connected group."""
    groups: dict[Name, list[Name]] = {}
    for one, other in sorted(links, key=repr):
        first, second = groups.setdefault(one, [one]), groups.setdefault(other, [other])
        if first is not second:
            first += second
            groups.update(dict.fromkeys(second, first))
    return {name: group[0] for name, group in groups.items()}
