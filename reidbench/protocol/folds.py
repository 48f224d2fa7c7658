"""Apply a protocol to a data set, giving folds: the images to train on, and the trials to score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.names import listed
from reidbench.data.dataset import SPLITS, Dataset, Entry, Split
from reidbench.data.problems import require_separate_identities
from reidbench.data.times import NOMINAL_FRAME_RATE
from reidbench.errors import UserError
from reidbench.protocol.draws import Misfit, draw_trials
from reidbench.protocol.later import LaterDraws
from reidbench.protocol.rules import RULES
from reidbench.protocol.scenery import Scenery, is_tracked
from reidbench.protocol.schema import Expected, ImageSelection, Protocol
from reidbench.protocol.tracks import Clip, Clips, sampled, tracks_of
from reidbench.protocol.trial import Trial


@dataclass(frozen=True, eq=False)
class Fold:
    """One training set and its trials. Images are indices into the data set's entries.

    In the trials, a track goes by its first frame, so it is drawn and ranked just as an image is.
    """

    number: int  # from 1
    train: list[int]
    val: list[int]
    trials: list[Trial]
    notes: list[str]
    protocol: Protocol = field(repr=False)
    dataset: Dataset = field(repr=False)
    scenery: Scenery = field(repr=False)
    probe_tracks: Mapping[int, Clip] = field(repr=False)  # the sampled frames; empty if the unit is the image
    gallery_tracks: Mapping[int, Clip] = field(repr=False)

    @property
    def has_tracks(self) -> bool:
        return bool(self.probe_tracks or self.gallery_tracks)

    @cached_property
    def probe_images(self) -> np.ndarray:
        return np.unique(np.concatenate([trial.probes for trial in self.trials]))

    @cached_property
    def gallery_images(self) -> np.ndarray:
        return np.unique(np.concatenate([trial.gallery for trial in self.trials]))

    @cached_property
    def modalities(self) -> tuple[np.ndarray, ...]:
        """The modality of each of `probe_images`, and of each of `gallery_images`."""
        entries, sides = self.dataset.entries, (self.probe_images, self.gallery_images)
        return tuple(np.array([entries[image].modality for image in side.tolist()]) for side in sides)

    @cached_property
    def probe_clips(self) -> Clips:
        return _clips(self.probe_images, self.probe_tracks)

    @cached_property
    def gallery_clips(self) -> Clips:
        return _clips(self.gallery_images, self.gallery_tracks)

    @cached_property
    def frames(self) -> list[int]:
        """Every image that a method has to see."""
        return np.union1d(self.probe_clips.frames, self.gallery_clips.frames).tolist()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content of each split, probe set and gallery."""
        dataset = self.dataset
        keys = dict(zip(self.frames, dataset.keys_of(self.frames), strict=True))
        probe_keys, gallery_keys = (
            {clip[0]: " ".join([keys[frame] for frame in clip]) for clip in clips.each}
            for clips in (self.probe_clips, self.gallery_clips)
        )
        trials = [
            digest(
                sorted(sorted(probe_keys[image] for image in images) for images in trial.probe_sets),
                sorted(gallery_keys[image] for image in trial.gallery),
                *([] if trial.hidden is None else [sorted((~trial.hidden).sum(axis=1).tolist())]),
            )
            for trial in self.trials
        ]
        training = [dataset.listing or dataset.fingerprint_of(split) for split in (self.train, self.val)]
        tested = [dataset.fingerprint_of(side.tolist()) for side in (self.probe_images, self.gallery_images)]
        return digest(training + tested, trials)


def _clips(images: np.ndarray, tracks: Mapping[int, Clip]) -> Clips:
    if not tracks:
        return Clips(images, np.arange(len(images) + 1))
    return Clips.of([tracks[image] for image in images.tolist()])


def make_folds(protocol: Protocol, dataset: Dataset) -> list[Fold]:
    splits = dataset.splits_by_fold
    try:
        if len(splits) < protocol.folds:
            raise Misfit(
                f"it has {protocol.folds} folds, and the data has {len(splits)}. "
                f"Give it RegDB with all its idx files, or use a protocol file with folds = {len(splits)}."
            )
        return [_make_fold(protocol, dataset, number + 1, splits[number]) for number in range(protocol.folds)]
    except Misfit as reason:
        raise UserError(f"The protocol '{protocol.name}' does not fit {dataset.name}: {reason}") from None


def chosen_folds(count: int, fold: int | None) -> Sequence[int]:
    """Return the number of the fold that the user chose, or else those of all."""
    if fold is None:
        return range(1, count + 1)  # not a list, since a protocol file may state any count
    if not (isinstance(fold, Integral) and 1 <= fold <= count):
        raise UserError(f"There is no fold {fold!r}. Give --fold a number from 1 to {count}.")
    return [int(fold)]


def typical_gap(folds: Sequence[Fold]) -> float | None:
    """The median seconds from a query to its nearest match of the same pass. None if no query has one."""
    trials = [(fold, trial) for fold in folds if fold.scenery.has_tracks for trial in fold.trials]
    gaps = [gap for fold, trial in trials for gap in _seconds_to_matches(fold, trial)]
    return round(float(np.median(gaps)), 3) if gaps else None


def _seconds_to_matches(fold: Fold, trial: Trial) -> Iterator[float]:
    """For each query that has a match in its own pass, yield the least time between their frames."""
    protocol = fold.protocol
    if protocol.has_tracks and protocol.exclude_twins:  # a query's whole pass is hidden
        return

    def timed_frames(item: int, tracks: Mapping[int, Clip]) -> list[Entry]:
        frames = (fold.dataset.entries[frame] for frame in tracks.get(item, (item,)))
        return [frame for frame in frames if frame.time is not None]

    rows, passage = defaultdict(list), fold.scenery.passage
    for place, item in enumerate(trial.gallery.tolist()):
        for frame in timed_frames(item, fold.gallery_tracks):
            rows[frame.identity, passage(frame)].append((place, frame.time, frame.pair, frame.camera))
    passes = {name: [*map(np.array, zip(*frames, strict=True))] for name, frames in rows.items()}
    for query, members in enumerate(trial.probe_sets if passes else ()):
        probes = [frame for item in members.tolist() for frame in timed_frames(item, fold.probe_tracks)]
        twins, gap = [probe.pair for probe in probes if probe.pair and protocol.exclude_twins], np.inf
        for probe in probes:
            if (name := (probe.identity, passage(probe))) in passes:
                places, times, pairs, cameras = passes[name]
                is_match = ~np.isin(pairs, twins)
                if RULES[protocol.rule].excludes_same_camera:
                    is_match &= cameras != probe.camera
                if trial.hidden is not None:
                    is_match &= ~trial.hidden[query, places]
                gap = np.abs(times[is_match] - probe.time).min(initial=gap)
        if gap < np.inf:
            yield float(gap)


def _make_fold(protocol: Protocol, dataset: Dataset, number: int, splits: Sequence[Split | None]) -> Fold:
    entries = dataset.entries
    train, val, test = ([index for index, split in enumerate(splits) if split == name] for name in SPLITS)
    if not test:
        raise UserError(f"{dataset.name} has no test images. Set `split` to test in some of its rows.")
    if nameless := [entries[index].path for index in test if not entries[index].identity]:
        raise UserError(
            f"Test images of {dataset.name} have no identity: {listed(nameless)}. "
            "Fill in `identity`, or set their `split` to train."
        )
    require_separate_identities(dataset, train + val, test)
    if protocol.train_on == "train+val":
        train, val = sorted(train + val), []

    tested, scenery = [entries[index] for index in test], Scenery(entries, test)
    notes = _compare_with_published(protocol.expects, tested) if protocol.expects else []
    gallery = _candidates(protocol, dataset, test, protocol.gallery, "gallery")
    probes = _candidates(protocol, dataset, test, protocol.probes, "probes")
    if protocol.probes.skip_dark_cameras and protocol.probes.modality != "infrared":
        dark = dataset.dark_cameras
        probes = [i for i in probes if entries[i].camera not in dark or entries[i].modality == "infrared"]
        notes.append(
            f"Cameras {listed(dark, 20)} are too dark to give colour probes."
            if dark
            else "No camera is excluded: the data set declares none too dark for colour probes."
        )
    notes += scenery.notes()
    if dataset.times_assumed and protocol.leaves_gaps:
        notes.append(
            f"The data has only frame numbers, so its seconds assume {NOMINAL_FRAME_RATE:g} frames a second."
        )
    if protocol.exclude_twins and not protocol.has_tracks and not any(entry.pair for entry in tested):
        notes.append(
            "The test images have no `pair` keys, so no aligned twin can be recognised and excluded."
        )

    probe_tracks = _tracks(entries, probes, protocol.probes, "probes")
    if protocol.gap:
        draws = LaterDraws(protocol, scenery, probes, gallery)
        trials, gallery_tracks = draws.trials, draws.clips
        notes += draws.notes()
    else:
        gallery_tracks = _tracks(entries, gallery, protocol.gallery, "gallery")
        probes, gallery = [*probe_tracks] or probes, [*gallery_tracks] or gallery
        trials = draw_trials(protocol, dataset, scenery, probes, gallery)
    if protocol.absent is not None and not any(_has_absent_probes(trial, entries) for trial in trials):
        fix = "Give it two or more test identities." if protocol.absent else "Set `absent` above 0."
        raise Misfit(f"it is an open set, and everyone who has a probe is in the gallery. {fix}")
    if unprobed := {identity for trial in trials for identity in trial.unprobed}:
        why = "that are seen too briefly for a probe" if protocol.gap else "with no probe"
        notes.append(
            f"Identities {why} in a trial stay in its gallery and count as skipped: {listed(unprobed)}."
        )
    return Fold(number, train, val, trials, notes, protocol, dataset, scenery, probe_tracks, gallery_tracks)


def _has_absent_probes(trial: Trial, entries: Sequence[Entry]) -> bool:
    probed, known = ({entries[i].identity for i in side.tolist()} for side in (trial.probes, trial.gallery))
    return not probed <= known


def _tracks(
    entries: Sequence[Entry], images: list[int], selection: ImageSelection, role: str
) -> dict[int, Clip]:
    """Return the frames that are sampled from each track, by its first frame."""
    if selection.unit == "image":
        return {}
    if loose := [entries[image].path for image in images if not is_tracked(entries[image])]:
        raise Misfit(
            f"it takes whole tracks as its {role}, and {len(loose):,} test images have none ({loose[0]}). "
            "Fill in `track`, or choose another protocol. For simulated tracks, use --data simulator-tracks."
        )
    return {track[0]: sampled(track, selection) for track in tracks_of(entries, images)}


def _compare_with_published(expected: Expected, test: list[Entry]) -> list[str]:
    """Refuse data whose cameras are not the expected data set's. Note a different number of identities."""
    for modality, cameras in (("visible", expected.visible_cameras), ("infrared", expected.infrared_cameras)):
        found = {entry.camera for entry in test if entry.modality == modality}
        if cameras and not found <= set(cameras):
            raise Misfit(
                f"{expected.name}'s {modality} cameras are {listed(cameras, 20)}, "
                f"and the data's are {listed(found, 20)}. "
                f"Give it {expected.name}, or choose a general protocol such as 'multi-shot'."
            )
    if (count := len({entry.identity for entry in test})) == expected.identities:
        return []
    return [
        f"There are {count} test identities where {expected.name} has {expected.identities}, "
        "so these scores are not comparable with published ones."
    ]


def _candidates(
    protocol: Protocol, dataset: Dataset, test: list[int], selection: ImageSelection, role: str
) -> list[int]:
    entries, takes = dataset.entries, f"it takes its {role} from"
    if selection.listed:
        if selection.listed not in dataset.lists:
            raise Misfit(
                f"{takes} the list '{selection.listed}', and the data has no such list. "
                "Give it the data set that it was made for."
            )
        test = sorted(set(test).intersection(dataset.lists[selection.listed]))
    images = [index for index in test if selection.modality in ("both", entries[index].modality)]
    kind = "test images" if selection.modality == "both" else f"{selection.modality} test images"
    if not images:
        raise Misfit(f"{takes} {kind}, and there are none. Check the `modality` and `split` of the rows.")
    found = {entries[index].camera for index in images}
    if "" in found and (selection.cameras or selection.per == "camera" or RULES[protocol.rule].needs_cameras):
        raise Misfit(
            f"it needs cameras, and some {kind} have none. Fill in `camera`, or choose another protocol."
        )
    if selection.cameras and not found.intersection(selection.cameras):
        raise Misfit(
            f"{takes} cameras {listed(selection.cameras, 20)}, and the data has {listed(found)}. "
            "Name the data's cameras in a protocol file."
        )
    return [index for index in images if not selection.cameras or entries[index].camera in selection.cameras]
