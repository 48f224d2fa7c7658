"""One search, from probes and a gallery to each probe's matches and its answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.progress import notice, progress
from reidbench.data.folders import count_and_name
from reidbench.methods.method import Method
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.signatures import describe_batch
from reidbench.tasks.search.gallery import Gallery
from reidbench.tasks.search.probes import Probe, is_shaped_like_a_crop
from reidbench.tasks.search.ranking import Ranked, Ranker
from reidbench.tasks.search.results import Answer, Match, Outcome
from reidbench.tasks.search.rows import Row
from reidbench.tasks.search.verdicts import GALLERY_SAMPLE, Verdict, judge

_PROBES_AT_ONCE = 32
_NEAREST_ONLY = "These are only the nearest images, and the person may be in none of them."


class Found(NamedTuple):
    """What one probe led to, with what a picture of it needs."""

    probe: Probe
    answer: Answer
    matches: Sequence[Match] = ()
    shown: Sequence[tuple[Row, int]] = ()  # each match's row, and the entry of its best frame


def search_gallery(
    fitter: Fitter[Method],
    fitted: FittedModel[Method],
    probes: Sequence[Probe],
    gallery: Gallery,
    place: Sequence[Path],
    *,
    top: int,
    approximate: bool,
    false_alarms: float,
) -> list[Found]:
    """Search for probes that all show something. `place` is the paths that the user named."""
    ranker, signatures = Ranker(fitted, gallery, place, approximate), _signatures(fitted.model, probes)
    lists = ranker.nearest(signatures, top)
    if not any(lists):
        message = "Not found: the gallery holds only noise and blank images."
        return [Found(probe, answer_of(probe, "not found", message)) for probe in probes]
    frames = ranker.best_frames(signatures, lists)
    _report_odd_images(gallery, frames)

    if not (fitter.weights and fitter.weights.search_calibration):
        sample = []
    else:
        sample = gallery.sample(GALLERY_SAMPLE) or [gallery.image(frames[0][0])]
    if sample and len({entry.modality for entry in gallery.dataset.entries}) > 1:
        verdicts = [Verdict("The search calibration is for a gallery of one modality.")] * len(probes)
    else:
        verdicts = judge(
            fitter,
            fitted,
            probes=(probe.read() for probe in probes),
            gallery=sample,
            distances=_distances(lists),
            nearest=lambda others: _distances(ranker.nearest(others, 2)),
            gallery_key=f"{gallery.key} {approximate}" if sample else None,
            false_alarms=false_alarms,
        )
    return [_found(gallery, *own, false_alarms) for own in zip(probes, lists, frames, verdicts, strict=True)]


def answer_of(probe: Probe, outcome: Outcome, message: str, threshold: float | None = None) -> Answer:
    return Answer(probe.path, outcome, message, threshold, probe.person, probe.box)


def _distances(lists: Sequence[Sequence[Ranked]]) -> np.ndarray:
    return np.array([[own.distance for own in ranked] for ranked in lists])


def _signatures(method: Method, probes: Sequence[Probe]) -> list[Any]:
    signatures = []
    with progress("Describing probes", len(probes)) as advance:
        for start in range(0, len(probes), _PROBES_AT_ONCE):
            batch = probes[start : start + _PROBES_AT_ONCE]
            signatures += describe_batch(method, [probe.read() for probe in batch])
            advance(len(batch))
    return signatures


def _report_odd_images(gallery: Gallery, frames: Sequence[Sequence[int]]) -> None:
    if empty := gallery.known_to_be_empty():
        notice(f"Gallery images that are passed over, as noise or blank: {count_and_name(empty)}.")
    firsts = dict.fromkeys(own[0] for own in frames if own)
    whole = [
        gallery.dataset.entries[index].path
        for index in firsts
        if not is_shaped_like_a_crop(*gallery.image(index).pixels.shape[:2])
    ]
    if whole:
        notice(
            f"Matches that seem to be whole frames, and were compared as if they were crops: "
            f"{count_and_name(whole)}. To search a folder of frames as a video, give --frame-rate."
        )


def _found(
    gallery: Gallery,
    probe: Probe,
    ranked: Sequence[Ranked],
    frames: Sequence[int],
    verdict: Verdict,
    false_alarms: float,
) -> Found:
    matches, shown = [], []
    for place, ((number, distance), frame) in enumerate(zip(ranked, frames, strict=True)):
        row, entry = gallery.rows[number], gallery.dataset.entries[frame]
        match = Match(probe.path, place + 1, row.video or entry.path, distance, person=probe.person)
        if verdict.probabilities is not None and verdict.threshold is not None:
            probability = float(verdict.probabilities[place])
            match = match._replace(probability=probability, accepted=distance < verdict.threshold)
        if row.track is not None:
            match = match._replace(track=row.track, start=row.start, end=row.end, time=entry.time)
        if sighting := row.sightings.get(frame):
            match = match._replace(frame=sighting.frame, box=sighting.box)
        matches.append(match)
        shown.append((row, frame))
    if verdict.threshold is None:
        return Found(
            probe, answer_of(probe, "nearest only", f"{_NEAREST_ONLY} {verdict.reason}"), matches, shown
        )
    limit = f"the threshold for {100 * false_alarms:g}% false alarms, {verdict.threshold:.4g}"
    if verdict.found:
        answer = answer_of(probe, "found", f"Found: the nearest is within {limit}.", verdict.threshold)
    else:
        answer = answer_of(
            probe, "not found", f"Not found: even the nearest is beyond {limit}.", verdict.threshold
        )
    return Found(probe, answer, matches, shown)
