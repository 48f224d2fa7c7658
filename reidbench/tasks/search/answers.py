"""One search, from probes and a gallery to each probe's matches and its answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.array_files import save_arrays
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.data.folders import count_and_name
from reidbench.data.image import Modality
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.runs.cache.entries import CacheEntry, load_if_sound
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.signatures import describe_batch
from reidbench.scoring.false_alarms import threshold_at
from reidbench.tasks.search import rules
from reidbench.tasks.search.calibration import OTHER, SearchCalibration, Strangers
from reidbench.tasks.search.gallery import Gallery, GalleryItem, spread_over
from reidbench.tasks.search.probes import Probe
from reidbench.tasks.search.ranking import Ranked, Ranker
from reidbench.tasks.search.results import Answer, Match, Outcome
from reidbench.tasks.search.trials import GALLERY_SAMPLE

_PROBES_AT_ONCE = 32
_NEAREST_ONLY = "These are only the nearest images, and the person may be in none of them."
_CACHED_COHORT = "cohort.safetensors"


@dataclass(frozen=True)
class SearchOptions:
    """These mean what they do in `reidbench.search`."""

    place: Sequence[Path]  # the gallery's paths, as the user named them
    top: int
    approximate: bool
    false_alarms: float
    same_cameras: bool

    def __post_init__(self) -> None:
        if self.top < 1:
            raise UserError(f"Cannot list {self.top} matches. Ask for at least 1.")
        if not 0 < (rate := self.false_alarms) < 1:
            raise UserError(
                f"The false-alarm rate is {rate:g}. Give a fraction between 0 and 1, such as 0.1."
            )


class ProbeResult(NamedTuple):
    """What one probe led to, with what a picture of it needs."""

    probe: Probe
    answer: Answer
    matches: Sequence[Match] = ()
    shown: Sequence[tuple[GalleryItem, int]] = ()  # each match's item, and the entry of its best frame


class _Undecided(Exception):
    """The calibration cannot decide this search. The argument says why."""


def answer_of(probe: Probe, outcome: Outcome, message: str, threshold: float | None = None) -> Answer:
    return Answer(probe.path, outcome, message, threshold, probe.person, probe.box)


class Searcher:
    """It reads and checks the calibration at once, so that a mistake is refused before any long work."""

    def __init__(self, fitter: Fitter[Method], options: SearchOptions) -> None:
        self._fitter, self._options = fitter, options
        self._calibration = SearchCalibration.in_weights(fitter.weights)
        if self._calibration:
            self._calibration.check_supports(options.false_alarms)

    def search(
        self, fitted: FittedModel[Method], probes: Sequence[Probe], gallery: Gallery
    ) -> tuple[list[ProbeResult], str | None]:
        """Search for probes that all show something. Also describe the calibration, if it applies."""
        options, signatures = self._options, _signatures(fitted.model, probes)
        ranker = Ranker(fitted, gallery, options.place, options.approximate)
        lists = ranker.nearest(signatures, options.top)
        if not any(lists):
            message = "Not found: the gallery holds only blank images."
            return [ProbeResult(probe, answer_of(probe, "not found", message)) for probe in probes], None
        frames = ranker.best_frames(signatures, lists)
        _report_odd_images(gallery, frames)
        results = [_nearest_only(gallery, *found) for found in zip(probes, lists, frames, strict=True)]
        try:
            return self._calibrated(results, fitted, gallery, ranker)
        except _Undecided as reason:
            message = f"{_NEAREST_ONLY} {reason}"
            return [one._replace(answer=one.answer._replace(message=message)) for one in results], None

    def _calibrated(
        self, results: list[ProbeResult], fitted: FittedModel[Method], gallery: Gallery, ranker: Ranker
    ) -> tuple[list[ProbeResult], str]:
        options, spec, weights = self._options, self._fitter.spec, self._fitter.weights
        if weights and (lost := weights.missing_private_file):
            raise _Undecided(
                f"Any search calibration is in {lost}, which is missing or is for other weights."
            )
        if not (calibration := self._calibration):
            raise _Undecided(f"{spec.name} has no search calibration. {rules.HOW_TO_CALIBRATE}")
        probes = [results[place].probe.read() for place in spread_over(len(results), GALLERY_SAMPLE)]
        sample = gallery.sample(GALLERY_SAMPLE) or [gallery.image(results[0].shown[0][1])]
        settings = {name: spec.info.parameters[name] for name in spec.cls.after_training}
        search = rules.Circumstances(
            calibration, probes, sample, gallery.modalities, settings, options.same_cameras
        )
        if reason := rules.objection(search):
            raise _Undecided(reason)

        modality, content = probes[0].modality, f"{gallery.key} {options.approximate}"
        key = fitted.key and digest(fitted.key, calibration.digest, modality, content)
        strangers = _strangers(calibration, modality, ranker, describe_batch(fitted.model, sample), key)
        if count := calibration.info.people - strangers.people:
            present = f"The gallery holds {count:,} of the calibration's own people"
            if strangers.people * options.false_alarms < 1:
                raise _Undecided(
                    f"{present}, which leaves too few strangers for a threshold. Calibrate on others."
                )
            notice(f"{present}, so the threshold rests on the other {strangers.people:,}.")
        decided = _decided(results, calibration, modality, strangers, options.false_alarms)
        stated = " You stated that these cameras are the same." if options.same_cameras else ""
        return decided, calibration.summary(modality) + stated


def _signatures(method: Method, probes: Sequence[Probe]) -> list[Any]:
    signatures = []
    with progress("Describing probes", len(probes)) as advance:
        for start in range(0, len(probes), _PROBES_AT_ONCE):
            batch = probes[start : start + _PROBES_AT_ONCE]
            signatures += describe_batch(method, [probe.read() for probe in batch])
            advance(len(batch))
    return signatures


def _report_odd_images(gallery: Gallery, frames: Sequence[Sequence[int]]) -> None:
    if blank := gallery.known_to_be_blank():
        notice(f"Blank gallery images that are passed over: {count_and_name(blank)}.")
    shapes = {index: gallery.image(index).pixels.shape for index in {best[0] for best in frames if best}}
    if wide := [
        gallery.dataset.entries[index].path for index, shape in shapes.items() if shape[1] > shape[0]
    ]:
        notice(
            "These matches are wider than tall, and were compared as if they were crops: "
            f"{count_and_name(wide)}. To search a folder of whole frames as a video, give --frame-rate."
        )


def _nearest_only(
    gallery: Gallery, probe: Probe, ranked: Sequence[Ranked], frames: Sequence[int]
) -> ProbeResult:
    matches, shown = [], []
    for rank, ((number, distance), frame) in enumerate(zip(ranked, frames, strict=True), 1):
        item, entry = gallery.items[number], gallery.dataset.entries[frame]
        match = Match(probe.path, rank, entry.path, distance, person=probe.person)
        if item.track is not None:
            match = match._replace(track=item.track, start=item.start, end=item.end, time=entry.time)
        if box := item.boxes.get(frame):
            left, top, width, height = map(round, box[2:])
            match = match._replace(match=item.recording, frame=box.frame, box=(left, top, width, height))
        matches.append(match)
        shown.append((item, frame))
    return ProbeResult(probe, answer_of(probe, "nearest only", _NEAREST_ONLY), matches, shown)


def _strangers(
    calibration: SearchCalibration, modality: Modality, ranker: Ranker, sample: list[Any], key: str | None
) -> Strangers:
    """Search the gallery for the validation people, unless the cache has the result."""
    entry = CacheEntry("indexes", key)
    if stored := next(map(load_if_sound, entry.files(_CACHED_COHORT)), None):
        return calibration.strangers(modality, stored[0]["nearest"])
    across, within = (calibration.cohort(side).signatures for side in (modality, OTHER[modality]))
    lists = ranker.nearest([*across, *within, *sample], 2)
    nearest = np.array([[match.distance for match in ranked] for ranked in lists])
    entry.keep(_CACHED_COHORT, lambda path: save_arrays(path, {"nearest": nearest}, {}))
    return calibration.strangers(modality, nearest)


def _decided(
    results: Sequence[ProbeResult],
    calibration: SearchCalibration,
    modality: Modality,
    strangers: Strangers,
    false_alarms: float,
) -> list[ProbeResult]:
    """Add to each probe's nearest matches whether they are accepted, and how probable they are."""
    info, percent = calibration.info, 100 * false_alarms
    threshold = threshold_at(strangers.distances, false_alarms)
    limit = f"{threshold:.4g}, the threshold for {percent:g}% false alarms, calibrated on {info.data}"
    model = info.models.get(modality)
    if model and not model.covers(strangers.distances):
        notice("No probabilities are given, as the calibration met no distances like this gallery's.")
        model = None
    decided = []
    for probe, _, matches, shown in results:
        distances = np.array([match.distance for match in matches])
        chances = model.probabilities(distances, strangers.crowding, info.people) if model else None
        matches = rules.decide(matches, [item for item, _ in shown], threshold, chances)
        if matches[0].accepted:
            answer = answer_of(probe, "found", f"Found: the nearest is within {limit}.", threshold)
        else:
            answer = answer_of(
                probe, "not found", f"Not found: even the nearest is beyond {limit}.", threshold
            )
        decided.append(ProbeResult(probe, answer, matches, shown))
    return decided
