"""Make a manifest folder of person crops from a user's own footage."""

import shlex
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.files import atomic_folder
from reidbench._util.hashing import file_digest
from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.data.dataset import Entry, Reader
from reidbench.data.importing import require_distinct, write_checked_manifest
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.manifest import MANIFEST_NAME, Manifest
from reidbench.errors import UserError
from reidbench.video.align.decide import DoubtfulAlignment, Given, align
from reidbench.video.align.overlay import save_overlay
from reidbench.video.crop import crop_boxes
from reidbench.video.footage import Footage
from reidbench.video.paired import PairedFootage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.review.saved import REVIEW_FOLDER, SavedImport
from reidbench.video.review.table import TABLE, Tracks, write_table
from reidbench.video.sequences import NOMINAL_RATE, ImageSequence
from reidbench.video.splitting import Splitting, continuations
from reidbench.video.thermal import open_thermal
from reidbench.video.whole_frames.writer import FramesFor, WholeFrames

ALIGNMENT_FOLDER = "alignment"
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


def import_videos(
    clips: Sequence[Clip],
    out: Path,
    shared_ids: bool,
    splitting: Splitting,
    options: Mapping[str, Any],
    *,
    finder: PeopleFinder,
    draw_sheets: DrawSheets,
    whole_frames: Collection[FramesFor] = (),
) -> list[Entry]:
    """Align the clips, and crop their people into `out`. Without `shared_ids`, each clip has its own ids."""
    stems = [clip.visible.stem for clip in clips]
    cameras = stems if len(set(stems)) == len(stems) else [f"clip{n}" for n in range(1, len(clips) + 1)]
    layout = Manifest.configured(options)
    scale = InfraredScale(
        layout.infrared_scale, layout.infrared_offset, layout.infrared_range, layout.infrared_tinted
    )
    detected = any(clip.tracks is None for clip in clips)
    if detected or ("augment" in whole_frames and not finder.track_files.trust_boxes):
        finder.require_detector()
    with atomic_folder(out) as folder:
        # All track files are read and all clips aligned before the search, so that refusals come early.
        opened = [_open_clip(clip, scale) for clip in clips]
        given = [
            finder.read(clip.tracks, sides[0]) if clip.tracks else None
            for sides, clip in zip(opened, clips, strict=True)
        ]
        aligned = [
            _aligned(*sides, clip.given, camera)
            for sides, clip, camera in zip(opened, clips, cameras, strict=True)
        ]
        entries: list[Entry] = []
        frames = WholeFrames(whole_frames, folder, finder)
        for camera, clip, paired, read in zip(cameras, clips, aligned, given, strict=True):
            _save_alignment(paired, folder / ALIGNMENT_FOLDER, camera)
            boxes = finder.find_in_pair(paired) if read is None else read
            if boxes:
                entries += crop_boxes(paired, boxes, camera, folder, "" if shared_ids else f"{camera}_")
            frames.add(paired, boxes, camera, boxes_are_given=clip.tracks is not None)
            broken = continuations(boxes, paired.visible.times, camera)
            splitting = replace(splitting, continuations=(*splitting.continuations, *broken))
        if not entries:
            raise UserError(
                f"No people were found in {listed(str(clip.visible) for clip in clips)}. If they are small "
                "in the picture, raise --detector-size; otherwise give their boxes with --tracks."
            )
        frames.finish(options)
        saved = SavedImport(splitting=splitting, detected=detected, crops=entries)
        tracks = saved.by_track()
        if notes := saved.notes(unreviewed=len(tracks), kept=len(tracks)):
            options = {**options, "notes": [*layout.notes, *notes]}
        kept = finish(folder, entries, splitting, options)
        saved.manifest_digest = file_digest(folder / MANIFEST_NAME)
        saved.save(folder)
        write_table(folder / TABLE, tracks)
        draw_sheets(tracks, layout.dataset("", folder, entries).reader, folder / REVIEW_FOLDER)
        return kept


def finish(
    folder: Path,
    entries: Sequence[Entry],
    splitting: Splitting,
    options: Mapping[str, Any],
    root: Path | None = None,
) -> list[Entry]:
    """Split the cropped entries, and write the manifest. Return the entries that it lists.

    The crops are in `root`, which is by default the manifest's folder.
    """
    kept = splitting.assign(entries)
    if splitting.notes:
        options = {**options, "notes": [*Manifest.configured(options).notes, *splitting.notes]}
    write_checked_manifest(folder, kept, options, root=root or folder)
    return kept


def _open_clip(clip: Clip, scale: InfraredScale) -> tuple[Footage, Footage]:
    require_distinct(clip.visible, clip.infrared)
    visible = open_footage(clip.visible, clip.visible_rate)
    infrared = open_thermal(clip.infrared, clip.infrared_rate, clip.palette, scale, visible)
    _share_times(visible, infrared.source)
    infrared.times = infrared.source.times
    for footage in (visible, infrared):
        if footage.is_cut_short:
            notice(f"{footage.path} is cut short. Only its first {footage.duration:.1f} s are used.")
    return visible, infrared


def _share_times(visible: Footage, infrared: Footage) -> None:
    """Give times to images that have none, if they were plainly taken in step with the other side."""
    sides = {"visible": visible, "infrared": infrared}
    untimed = [name for name, side in sides.items() if isinstance(side, ImageSequence) and not side.has_times]
    if not untimed:
        return
    counts_alike = len(untimed) == 2 and np.isclose(visible.times[-1], infrared.times[-1])
    if len(visible) != len(infrared) and not counts_alike:
        raise UserError(
            f"{visible.path} has {len(visible):,} frames and {infrared.path} has {len(infrared):,}, and "
            f"images have no frame rate. Give {' and '.join(f'--{name}-rate' for name in untimed)}."
        )
    if len(untimed) == 2:
        notice(f"The frames have no rate, so times assume {NOMINAL_RATE:g} a second. --visible-rate sets it.")
    else:
        sides[untimed[0]].times = (infrared if untimed == ["visible"] else visible).times


def _aligned(visible: Footage, infrared: Footage, given: Given, camera: str) -> PairedFootage:
    try:
        alignment = align(visible, infrared, given)
    except DoubtfulAlignment as doubt:
        folder = Path(tempfile.mkdtemp(prefix="reidbench-alignment-"))
        _save_alignment(PairedFootage(visible, infrared, doubt.alignment), folder, camera)
        raise UserError(
            f"{doubt} Look at the best estimate in {folder / camera}.png. If it is good enough where the "
            f"people are, add --alignment {shlex.quote(f'{folder / camera}.json')}; if not, give --points."
        ) from doubt
    notice(f"{camera}: {alignment.describe()}")
    return PairedFootage(visible, infrared, alignment)


def _save_alignment(paired: PairedFootage, folder: Path, camera: str) -> None:
    paired.alignment.save(folder / f"{camera}.json")
    save_overlay(paired, folder / f"{camera}.png")
