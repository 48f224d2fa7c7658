"""Draw each trial's gallery and probes from the test images."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path

import numpy as np

from reidbench._util.hashing import hashed_number, hashed_order
from reidbench._util.names import natural_order
from reidbench.data.dataset import Dataset, Entry, OfficialDraws
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES, rule_layouts
from reidbench.protocol.scenery import LEAST_INSTANTS, Scenery
from reidbench.protocol.schema import ImageSelection, Protocol
from reidbench.protocol.tracks import in_order
from reidbench.protocol.trial import Trial, starts_of

# The images of each (identity, camera) in name order. The camera is empty when shots are per identity.
Groups = dict[tuple[str, str], list[int]]
Ends = tuple[set[int], set[int]]  # the images at the two ends of a pass

MAX_DRAWS = 100_000_000  # a fold's trials times the images that each draws from


class Misfit(Exception):
    """The protocol does not fit the data. The text says why, in a clause, and then what to do."""


def draw_trials(
    protocol: Protocol, dataset: Dataset, scenery: Scenery, probes: list[int], gallery: list[int]
) -> list[Trial]:
    """`probes` and `gallery` are what may be drawn. A track is given as its first frame."""
    entries, across_cameras = dataset.entries, RULES[protocol.rule].excludes_same_camera
    if protocol.has_tracks and across_cameras:
        views = {(entries[image].identity, entries[image].camera) for image in probes + gallery}
        if len(views) == len({identity for identity, _ in views}):
            raise Misfit(
                "it matches people across cameras, and no one is seen by two. "
                "Use 'multi-shot', which works within one track."
            )
    check_draw_count(protocol.trials, len(probes) + len(gallery))
    probe_groups, draw_probes = _side(protocol, dataset, "probes", probes)
    gallery_groups, draw_gallery = _side(protocol, dataset, "gallery", gallery)
    # The images that could be both probe and gallery, and would then match themselves.
    shared = {i for i in {*probes} & {*gallery} if not (protocol.exclude_twins and entries[i].pair)}
    if across_cameras or (protocol.exclude_twins and protocol.has_tracks):
        shared = set()
    avoided = shared if protocol.probes.draw == "hash" and protocol.gallery.shots != "all" else set()
    gaps = _Gaps(scenery, probes, gallery) if protocol.leaves_gaps and scenery.has_tracks else None
    trials = []
    for trial in range(protocol.trials):
        drawn_gallery, far_probes = draw_gallery(gallery_groups, trial), probe_groups
        if gaps and (ends := gaps.needed(_joined(drawn_gallery).tolist(), protocol.seed, trial)):
            # Whoever has no ends keeps their gallery image, and is left with no probe.
            near = _within(gallery_groups, {person: end for person, (end, _) in ends.items() if end})
            drawn_gallery = draw_gallery(near, trial)
            far_probes = _within(probe_groups, {person: end for person, (_, end) in ends.items()})
        drawn_probes = draw_probes(_eligible(protocol, scenery, far_probes, drawn_gallery, avoided), trial)
        images = _joined(drawn_probes)
        if protocol.probes.pooling == "none":
            starts, unprobed = np.arange(len(images) + 1), _people(probe_groups) - _people(far_probes)
        else:
            starts = starts_of([len(members) for members in drawn_probes.values()])
            unprobed = _people(drawn_gallery) - _people(drawn_probes)
        if protocol.absent:  # last, so that the other draws are those of the same protocol without it
            absent = absent_people(_people(drawn_probes) & _people(drawn_gallery), protocol, trial)
            drawn_gallery = _within(drawn_gallery, {person: set() for person in absent})
        trials.append(Trial(trial + 1, images, starts, _joined(drawn_gallery), tuple(sorted(unprobed))))
    if shared and any(shared & {*trial.probes} & {*trial.gallery} for trial in trials):
        raise Misfit(
            "the same images are probes and in the gallery, so each would match itself. "
            "Give the two sides different `cameras`, draw the gallery with `shots`, or use rule 'market'."
        )
    if not all(len(trial.probes) for trial in trials):
        raise Misfit(
            "no identity has a probe, once dark cameras, the gallery images' aligned twins and tracks of "
            "under three images are set aside. With one aligned pair for each person, use the protocol "
            "'paired'."
        )
    return trials


def check_draw_count(trials: int, candidates: int) -> None:
    if trials * candidates > MAX_DRAWS:
        raise UserError(
            f"{trials:,} trials of {candidates:,} images are over the limit of {MAX_DRAWS:,} draws. "
            f"Lower `trials` to {max(1, MAX_DRAWS // candidates):,}."
        )


def absent_people(people: set[str], protocol: Protocol, trial: int) -> list[str]:
    """Choose who is left out of an open set's gallery: at least one person, and never all."""
    count = min(max(1, round(protocol.absent * len(people))), len(people) - 1) if protocol.absent else 0
    return sorted(people, key=lambda person: hashed_number(protocol.seed, trial, "absent", person))[:count]


def _within(groups: Groups, allowed: Mapping[str, set[int]]) -> Groups:
    """Keep only the allowed images of the people who are named, and all images of the others."""
    left = {
        key: [image for image in images if image in allowed[key[0]]] if key[0] in allowed else images
        for key, images in groups.items()
    }
    return {key: images for key, images in left.items() if images}


def _people(groups: Groups) -> set[str]:
    return {identity for identity, _ in groups}


def grouped(entries: Sequence[Entry], images: list[int], selection: ImageSelection) -> Groups:
    groups: Groups = {}
    for image in sorted(images, key=lambda image: entries[image].path):
        entry = entries[image]
        camera = entry.camera if selection.per == "camera" else ""
        groups.setdefault((entry.identity, camera), []).append(image)
    return {key: groups[key] for key in sorted(groups, key=lambda key: [*map(natural_order, key)])}


def _joined(groups: Groups) -> np.ndarray:
    return np.array([image for images in groups.values() for image in images], np.int64)


def _side(
    protocol: Protocol, dataset: Dataset, role: str, images: list[int]
) -> tuple[Groups, Callable[[Groups, int], Groups]]:
    """Group the images of the "probes" or the "gallery". Also return what draws a trial from such groups."""
    selection: ImageSelection = getattr(protocol, role)
    all_groups = grouped(dataset.entries, images, selection)
    if selection.draw == "official":
        official = dataset.official_draws() if dataset.official_draws else official_draws(protocol)
        _check_official(official, all_groups, selection, protocol.trials)

    def draw(groups: Groups, trial: int) -> Groups:
        if selection.shots == "all":
            return groups
        if selection.draw == "ye":  # the published galleries are defined by this stream, used in this order
            stream = random.Random(protocol.seed + trial)
            return {key: [stream.choice(members)] for key, members in groups.items()}
        drawn = {}
        for (identity, camera), members in groups.items():
            if selection.draw == "official":
                order = (official[camera, identity][trial] - 1).tolist()
            else:  # hash an image's position in its group, since its path can depend on where the data lies
                order = hashed_order(len(members), protocol.seed, trial, role, identity, camera)
            drawn[identity, camera] = [members[place] for place in order[: selection.shots]]
        return drawn

    return all_groups, draw


def _eligible(
    protocol: Protocol, scenery: Scenery, groups: Groups, gallery: Groups, avoid: set[int]
) -> Groups:
    """Remove probe candidates that are in the drawn gallery, are its twins, or share its camera or track.

    Each is removed only if the protocol asks for it. Any twin that remains is hidden during ranking.
    """
    entries, selection = scenery.entries, protocol.probes
    is_chosen = selection.draw == "hash" and (selection.shots != "all" or selection.pooling != "none")
    avoids_twins = protocol.exclude_twins and is_chosen and protocol.gallery.shots != "all"
    in_gallery = avoid.intersection(_joined(gallery).tolist())
    if not (in_gallery or avoids_twins or selection.prefer_other_cameras):
        return groups
    drawn_gallery = [entries[image] for images in gallery.values() for image in images]

    def unlike_gallery(label: Callable[[Entry], str]) -> Callable[[int], bool]:
        taken = {(entry.identity, label(entry)) for entry in drawn_gallery}
        return lambda image: (entries[image].identity, label(entries[image])) not in taken

    # The twin of a track is every image and track of the same pass.
    twin: Callable[[Entry], str] = scenery.passage if protocol.has_tracks else attrgetter("pair")
    is_not_twin = unlike_gallery(twin)
    preferences = [unlike_gallery(scenery.viewpoint)] if selection.prefer_other_cameras else []
    if preferences and scenery.has_tracks:
        preferences.append(unlike_gallery(scenery.passage))
    eligible = {}
    for key, candidates in groups.items():
        images = [image for image in candidates if image not in in_gallery]
        if avoids_twins:
            images = [image for image in images if not twin(entries[image]) or is_not_twin(image)]
        if images:
            preferred = (list(filter(is_preferred, images)) for is_preferred in preferences)
            eligible[key] = next(filter(None, preferred), images)
    return eligible


class _Gaps:
    """Puts a person's probes and gallery image at opposite ends of a pass, if they must share one."""

    def __init__(self, scenery: Scenery, probes: Sequence[int], gallery: Sequence[int]) -> None:
        entries = scenery.entries
        self._scenery, self._probes, self._gallery = scenery, set(probes), set(gallery)
        self._probed: dict[str, set[str]] = defaultdict(set)  # each person's passes that have probes
        frames = defaultdict(list)
        for image in {*probes, *gallery}:
            identity, passage = entries[image].identity, scenery.passage(entries[image])
            frames[identity, passage].append(image)
            if image in self._probes:
                self._probed[identity].add(passage)
        self._ends = cache(lambda identity, passage: _end_thirds(entries, frames[identity, passage]))

    def needed(self, drawn_gallery: Sequence[int], seed: int, trial: int) -> dict[str, Ends]:
        """For each person with no probe outside their gallery images' passes, return two sets of images.

        The gallery must be drawn again from the first set, and the probes from the second. Both are empty
        if the passes are too short for a gap.
        """
        drawn = defaultdict(set)
        for entry in (self._scenery.entries[image] for image in drawn_gallery):
            drawn[entry.identity].add(self._scenery.passage(entry))
        return {
            identity: self._opposite_ends(identity, hashed_number(seed, trial, "end", identity) % 2)
            for identity, passages in drawn.items()
            if self._probed[identity] and self._probed[identity] <= passages - {""}
        }

    def _opposite_ends(self, identity: str, end: int) -> Ends:
        gallery, probes = set[int](), set[int]()
        for passage in self._probed[identity]:
            ends = self._ends(identity, passage)
            # The other way round serves when one modality does not reach the end that was chosen.
            for near, far in ((ends[end], ends[1 - end]), (ends[1 - end], ends[end])):
                if near & self._gallery and far & self._probes:
                    gallery |= near & self._gallery
                    probes |= far & self._probes
                    break
        return gallery, probes


def _end_thirds(entries: Sequence[Entry], frames: Sequence[int]) -> Ends:
    """Return the first and the last third of one pass, in both modalities. A short pass has neither."""
    sides = [[i for i in frames if entries[i].modality == side] for side in ("visible", "infrared")]
    if max(map(len, sides)) < LEAST_INSTANTS:
        return set(), set()
    times = {frame: time for frame in frames if (time := entries[frame].time) is not None}
    instants = sorted(set(times.values()))
    if len(times) < len(frames) or len(instants) < LEAST_INSTANTS:  # as with times to the minute
        sides = [in_order(entries, side) for side in sides]
        first = {frame for side in sides for frame in side[: len(side) // 3]}
        return first, {frame for side in sides for frame in side[::-1][: len(side) // 3]}
    # One timeline for both, since the two modalities need not cover the same stretch of the pass.
    third = len(instants) // 3
    first = {frame for frame in frames if times[frame] <= instants[third - 1]}
    return first, {frame for frame in frames if times[frame] >= instants[-third]}


def official_draws(protocol: Protocol, folder: Path | None = None) -> OfficialDraws:
    """Read the published draws from split files, for data that brings none: a manifest, or features."""
    for layout in rule_layouts(first=RULES[protocol.rule]):
        if (draws := layout.official_draws(folder)) is not None:
            return draws
    raise UserError(f"No official draws are known for '{protocol.name}'. Choose another `draw`.")


def _check_official(official: OfficialDraws, groups: Groups, selection: ImageSelection, trials: int) -> None:
    """Refuse data whose image counts differ from the draws', since these pick images by position."""
    identities = dict.fromkeys(identity for identity, _ in groups)
    cameras = selection.cameras or sorted({camera for _, camera in groups})
    for identity in identities:
        for camera in cameras:
            rows, expected = official.get((camera, identity), np.empty((0, 0))).shape
            found = len(groups.get((identity, camera), ()))
            if found != expected:
                raise UserError(
                    f"The official draws expect {expected} images of identity {identity} in camera "
                    f"{camera}, and the data has {found}. Use a complete copy, or one of the *-ye protocols."
                )
            if found and rows < trials:
                raise UserError(f"The official draws hold {rows} trials, not {trials}. Lower `trials`.")
