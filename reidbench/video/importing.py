"""Make a manifest folder of person crops from a user's own footage."""

import shlex
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.files import atomic_folder
from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.data.dataset import Entry, Reader
from reidbench.data.importing import require_distinct
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.manifest import Manifest
from reidbench.data.times import NOMINAL_FRAME_RATE
from reidbench.errors import UserError
from reidbench.video.align.decide import DoubtfulAlignment, Given, align
from reidbench.video.align.motion import Window
from reidbench.video.crop import crop_boxes
from reidbench.video.footage import Footage
from reidbench.video.given_boxes import GivenBoxes, TrackFileOptions
from reidbench.video.paired import PairedFootage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.review import REVIEW_FOLDER, SavedImport, Tracks
from reidbench.video.splitting import Splitting, continuations
from reidbench.video.thermal import open_thermal
from reidbench.video.whole_frames import write_labelled, write_pairs, write_pairs_manifest

DrawSheets = Callable[[Tracks, Reader, Path], None]


class Clip(NamedTuple):
    """One recording by both cameras, with what the user has said about it."""

    visible: Path
    infrared: Path
    tracks: Path | None = None
    visible_rate: float | None = None
    infrared_rate: float | None = None
    palette: str = "white-hot"
    given: Given = Given()


@dataclass(frozen=True)
class ImportOptions:
    """What holds for all the clips of an import."""

    finder: PeopleFinder
    track_files: TrackFileOptions
    splitting: Splitting
    shared_ids: bool  # a track id means the same person in every clip
    frames_for: Collection[str]  # the commands to write whole frames for
    data_options: Mapping[str, Any]


def import_videos(
    clips: Sequence[Clip], out: Path, options: ImportOptions, draw_sheets: DrawSheets
) -> list[Entry]:
    """Align the clips, crop their people into `out`, and return the manifest's entries."""
    stems = [clip.visible.stem for clip in clips]
    cameras = stems if len(set(stems)) == len(stems) else [f"clip{n}" for n in range(1, len(clips) + 1)]
    layout, finder = Manifest.configured(options.data_options), options.finder
    detected = any(clip.tracks is None for clip in clips)
    labeller = None if options.track_files.trust_boxes else finder
    if detected or ("augment" in options.frames_for and labeller):
        finder.require_detector()
    with atomic_folder(out) as folder:
        # All that can be refused comes before the slow search for people.
        opened = [_open_clip(clip, layout.scale(), options.track_files) for clip in clips]
        aligned = {}
        for camera, clip, (visible, infrared, given) in zip(cameras, clips, opened, strict=True):
            aligned[camera] = _aligned(visible, infrared, clip.given, given.span if given else None, camera)
            if given:
                given.check(aligned[camera], finder)
        saved = SavedImport(splitting=options.splitting, detected=detected, crops=[])
        whole_pairs, broken = [], []
        for (camera, paired), (_, _, given) in zip(aligned.items(), opened, strict=True):
            paired.save_alignment(folder / "alignment", camera)
            boxes, from_thermal = (given.boxes(), []) if given else finder.find_in_pair(paired)
            saved.from_thermal += [f"{camera}_{track}" for track in from_thermal]
            broken += continuations(boxes, paired.visible.times, camera)
            if boxes:
                identity_prefix = "" if options.shared_ids else f"{camera}_"
                saved.crops += crop_boxes(paired, boxes, camera, folder, identity_prefix)
            if boxes and "augment" in options.frames_for:
                write_labelled(paired, boxes, given is not None, labeller, camera, folder)
            if "translate" in options.frames_for:
                whole_pairs += write_pairs(paired, camera, folder / "frames")
        if not saved.crops:
            raise UserError(
                f"No people were found in {listed(str(clip.visible) for clip in clips)}, by either camera. "
                "The lines above say what was seen and left out. If there are people, give their boxes with "
                "--tracks, or raise --detector-size if they are very small."
            )
        stored = {**options.data_options, **_origin(aligned, layout, options.track_files.trust_boxes)}
        saved.splitting = replace(saved.splitting, continuations=tuple(broken))
        entries = saved.write(folder, folder, saved.crops, set(), stored)
        if whole_pairs:
            write_pairs_manifest(folder / "frames", whole_pairs, entries, stored)
        saved.write_table(folder)
        draw_sheets(saved.by_track(), layout.dataset("", folder, saved.crops).reader, folder / REVIEW_FOLDER)
    return entries


def _origin(aligned: Mapping[str, PairedFootage], layout: Manifest, trusts_boxes: bool) -> dict[str, Any]:
    """What the side file says of the recordings and of the user's overrides. It reaches every record."""
    overrides, notes = list(layout.overrides), list(layout.notes)
    for camera, paired in aligned.items():
        for subject, doubt in paired.alignment.doubts.items():
            overrides.append(f"trust-{subject}")
            notes.append(f"The {subject} of {camera} was used at the user's request, although {doubt}.")
        if paired.alignment.space == "assumed":
            notes.append(f"The videos of {camera} were assumed to be aligned. They show too little to check.")
    if trusts_boxes:
        overrides.append("trust-boxes")
        notes.append("The check that the boxes hold people was skipped, with --trust-boxes.")
    recordings = {camera: paired.alignment.footage for camera, paired in aligned.items()}
    return {"recordings": recordings, "overrides": sorted(set(overrides)), "notes": notes}


def _open_clip(
    clip: Clip, scale: InfraredScale, track_files: TrackFileOptions
) -> tuple[Footage, Footage, GivenBoxes | None]:
    require_distinct(clip.visible, clip.infrared)
    visible = open_footage(clip.visible, clip.visible_rate)
    infrared = open_thermal(clip.infrared, clip.infrared_rate, clip.palette, scale, visible)
    if not (visible.has_times and infrared.has_times):
        _share_times(visible, infrared)
    for footage in (visible, infrared):
        if footage.is_cut_short:
            notice(f"{footage.path} is cut short. Only its first {footage.duration:.1f} s are used.")
    return visible, infrared, GivenBoxes(clip.tracks, visible, track_files) if clip.tracks else None


def _share_times(visible: Footage, infrared: Footage) -> None:
    """Give times to images that have none, if they were plainly taken in step with the other side."""
    sides = {"visible": visible, "infrared": infrared}
    untimed = [name for name, side in sides.items() if not side.has_times]
    counts_alike = len(untimed) == 2 and np.isclose(visible.times[-1], infrared.times[-1])
    if len(visible) != len(infrared) and not counts_alike:
        raise UserError(
            f"{visible.path} has {len(visible):,} frames and {infrared.path} has {len(infrared):,}, and "
            f"images have no frame rate. Give {' and '.join(f'--{name}-rate' for name in untimed)}. "
            "If these are aligned pairs of separate scenes, give --pairs name."
        )
    if len(untimed) == 2:
        assumed = f"times assume {NOMINAL_FRAME_RATE:g} a second"
        notice(f"The frames have no rate, so {assumed}. --visible-rate sets it.")
    else:
        sides[untimed[0]].times = (infrared if untimed == ["visible"] else visible).times


def _aligned(
    visible: Footage, infrared: Footage, given: Given, span: Window | None, camera: str
) -> PairedFootage:
    try:
        alignment = align(visible, infrared, given, span)
    except DoubtfulAlignment as doubt:
        folder = Path(tempfile.mkdtemp(prefix="reidbench-alignment-"))
        PairedFootage(visible, infrared, doubt.alignment).save_alignment(folder, camera)
        raise UserError(
            f"{doubt} Look at the best estimate in {folder / camera}.png. If it is good enough where the "
            f"people are, add --alignment {shlex.quote(f'{folder / camera}.json')}, and every result will "
            "note the doubt. If it is not, give --points."
        ) from doubt
    notice(f"{camera}: {alignment.describe()}")
    return PairedFootage(visible, infrared, alignment)
