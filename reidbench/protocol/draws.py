"""Draw each trial's gallery and probes from the test images."""

import random
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np

from reidbench._util.hashing import hashed_number, hashed_order
from reidbench._util.names import natural_order
from reidbench.data.dataset import Dataset, Entry, OfficialDraws
from reidbench.errors import UserError
from reidbench.protocol.gaps import Gaps
from reidbench.protocol.rules import RULES, rule_layouts
from reidbench.protocol.scenery import Scenery
from reidbench.protocol.schema import ImageSelection, Protocol
from reidbench.protocol.trial import Trial, starts_of

# The images of each (identity, camera) in name order. The camera is empty when shots are per identity.
Groups = dict[tuple[str, str], list[int]]

MAX_DRAWS = 100_000_000  # a fold's trials times the images that each draws from


def draw_trials(
    protocol: Protocol, dataset: Dataset, probes: list[int], gallery: list[int], scenery: Scenery
) -> list[Trial]:
    """`probes` and `gallery` are what may be drawn. A track is given as its first frame."""
    entries = dataset.entries
    check_draw_count(protocol.trials, len(probes) + len(gallery))
    probe_groups = grouped(entries, probes, protocol.probes)
    gallery_groups = grouped(entries, gallery, protocol.gallery)
    official: OfficialDraws = {}
    for selection, groups in ((protocol.probes, probe_groups), (protocol.gallery, gallery_groups)):
        if selection.draw == "official":
            official = dataset.official_draws() if dataset.official_draws else official_draws(protocol)
            _check_official(official, groups, selection, protocol.trials)

    avoidable = protocol.probes.draw == "hash" and protocol.gallery.shots != "all"
    on_both_sides = matching_themselves(protocol, entries, probes, gallery) if avoidable else set()
    gaps = Gaps(scenery, probes, gallery) if protocol.leaves_gaps and scenery.has_tracks else None
    trials = []
    for trial in range(protocol.trials):
        drawn_gallery = _draw(gallery_groups, protocol.gallery, "gallery", protocol.seed, trial, official)
        far_probes = probe_groups
        if gaps and (ends := gaps.needed(_joined(drawn_gallery).tolist(), protocol.seed, trial)):
            # Whoever has no ends keeps their gallery image, and is left with no probe.
            near = _within(gallery_groups, {person: end for person, (end, _) in ends.items() if end})
            drawn_gallery = _draw(near, protocol.gallery, "gallery", protocol.seed, trial, official)
            far_probes = _within(probe_groups, {person: end for person, (_, end) in ends.items()})
        eligible = _eligible_probes(protocol, scenery, far_probes, drawn_gallery, on_both_sides)
        drawn_probes = _draw(eligible, protocol.probes, "probes", protocol.seed, trial, official)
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


def matching_themselves(
    protocol: Protocol, entries: Sequence[Entry], probes: list[int], gallery: list[int]
) -> set[int]:
    """Return the images that could be both probe and gallery, and would then match themselves."""
    if RULES[protocol.rule].excludes_same_camera or (protocol.exclude_twins and protocol.has_tracks):
        return set()
    return {image for image in {*probes} & {*gallery} if not (protocol.exclude_twins and entries[image].pair)}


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


def _draw(
    groups: Groups, selection: ImageSelection, role: str, seed: int, trial: int, official: OfficialDraws
) -> Groups:
    if selection.shots == "all":
        return groups
    if selection.draw == "ye":  # the published galleries are defined by this stream, used in this order
        stream = random.Random(seed + trial)
        return {key: [stream.choice(images)] for key, images in groups.items()}
    drawn = {}
    for (identity, camera), images in groups.items():
        if selection.draw == "official":
            order = (official[camera, identity][trial, : selection.shots] - 1).tolist()
        else:  # hash an image's position in its group, since its path can depend on where the data lies
            order = hashed_order(len(images), seed, trial, role, identity, camera)[: selection.shots]
        drawn[identity, camera] = [images[place] for place in order]
    return drawn


def _eligible_probes(
    protocol: Protocol, scenery: Scenery, groups: Groups, gallery: Groups, on_both_sides: set[int]
) -> Groups:
    """Remove probe candidates that are in the drawn gallery, are its twins, or share its camera or track.

    Each is removed only if the protocol asks for it. Any twin that remains is hidden during ranking.
    """
    entries, selection = scenery.entries, protocol.probes
    is_chosen = selection.draw == "hash" and (selection.shots != "all" or selection.pooling != "none")
    avoids_twins = protocol.exclude_twins and is_chosen and protocol.gallery.shots != "all"
    in_gallery = on_both_sides.intersection(_joined(gallery).tolist())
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
