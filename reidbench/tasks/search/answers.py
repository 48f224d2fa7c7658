"""One search, from probes and a gallery to each probe's matches and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.array_files import save_arrays
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Entry
from reidbench.data.folders import count_and_name
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.runs.cache.entries import CacheEntry, load_if_sound
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.signatures import describe_batch
from reidbench.scoring.open_set import threshold_at
from reidbench.tasks.search import rules
from reidbench.tasks.search.calibration import GALLERY_SAMPLE, OTHER, SearchCalibration, Strangers
from reidbench.tasks.search.gallery import Gallery, GalleryItem, spread_over
from reidbench.tasks.search.probes import Probe
from reidbench.tasks.search.ranking import Ranked, Ranker
from reidbench.tasks.search.results import Answer, Match, Outcome
from reidbench.tasks.search.rules import Undecided

_PROBES_AT_ONCE = 32
_NEAREST_ONLY = "These are only the nearest images, and the person may be in none of them."
_VERDICTS = {"found": "Found: the nearest is within", "not found": "Not found: even the nearest is beyond"}
_CACHED_COHORT = "cohort.safetensors"


class ProbeResult(NamedTuple):
    """What one probe led to, with what a picture of it needs."""

    probe: Probe
    outcome: Outcome
    message: str
    threshold: float | None = None
    matches: Sequence[Match] = ()
    shown: Sequence[tuple[GalleryItem, Entry]] = ()  # each match's item, and its best frame

    @property
    def answer(self) -> Answer:
        probe = self.probe
        return Answer(probe.path, self.outcome, self.message, self.threshold, probe.person, probe.box)


@dataclass
class Searcher:
    """It checks its options and the calibration at once, so that a mistake costs no long work."""

    fitter: Fitter[Method]
    place: Sequence[Path]  # the gallery's paths, as the user named them
    # The rest mean what they do in `reidbench.search`.
    top: int
    approximate: bool
    false_alarms: float
    same_cameras: bool

    def __post_init__(self) -> None:
        if self.top < 1:
            raise UserError(f"Cannot list {self.top} matches. Ask for at least 1.")
        if not 0 < self.false_alarms < 1:
            raise UserError(f"The false-alarm rate is {self.false_alarms:g}. Give a fraction, such as 0.1.")
        self._calibration = SearchCalibration.in_weights(self.fitter.weights)
        if self._calibration:
            self._calibration.check_supports(self.false_alarms)

    def search(
        self, fitted: FittedModel[Method], probes: Sequence[Probe], gallery: Gallery
    ) -> tuple[list[ProbeResult], str | None]:
        """Search for probes that all show something. Also describe the calibration, if it applies."""
        signatures = _signatures(fitted.model, probes)
        ranker = Ranker(fitted, gallery, self.place, self.approximate)
        lists = ranker.nearest(signatures, self.top)
        if not any(lists):
            message = "Not found: the gallery holds only blank images."
            return [ProbeResult(probe, "not found", message) for probe in probes], None
        frames = ranker.best_frames(signatures, lists)
        _report_odd_images(gallery, frames)
        results = [_nearest_only(gallery, *found) for found in zip(probes, lists, frames, strict=True)]
        try:
            return self._decided(results, self._strangers(fitted, gallery, ranker, results))
        except Undecided as reason:
            return [result._replace(message=f"{_NEAREST_ONLY} {reason}") for result in results], None

    def _strangers(
        self, fitted: FittedModel[Method], gallery: Gallery, ranker: Ranker, results: Sequence[ProbeResult]
    ) -> Strangers:
        """Search the gallery for the validation people. Raise `Undecided` if they can give no threshold."""
        spec, weights = self.fitter.spec, self.fitter.weights
        if weights and (lost := weights.missing_private_file):
            raise Undecided(f"Any search calibration is in {lost}, which is missing or is for other weights.")
        if not (calibration := self._calibration):
            raise Undecided(f"{spec.name} has no search calibration. {rules.HOW_TO_CALIBRATE}")
        probes = [results[place].probe.read() for place in spread_over(len(results), GALLERY_SAMPLE)]
        sample = gallery.sample(GALLERY_SAMPLE) or [gallery.dataset.reader.image(results[0].shown[0][1])]
        settings = {name: spec.info.parameters[name] for name in spec.cls.after_training}
        if gallery.modalities != {OTHER[probes[0].modality]}:
            raise Undecided("The search calibration is only for searches from one modality to the other.")
        rules.check_applies(calibration, probes, sample, settings, self.same_cameras)

        modality, content = probes[0].modality, f"{gallery.key} {self.approximate}"
        entry = CacheEntry(
            "indexes", fitted.key and digest(fitted.key, calibration.digest, modality, content)
        )
        if stored := next(map(load_if_sound, entry.files(_CACHED_COHORT)), None):
            nearest = stored[0]["nearest"]
        else:
            cohort = [*calibration.signatures(modality), *calibration.signatures(OTHER[modality])]
            lists = ranker.nearest(cohort + describe_batch(fitted.model, sample), 2)
            nearest = np.array([[distance for _, distance in ranked] for ranked in lists])
            entry.keep(_CACHED_COHORT, lambda path: save_arrays(path, {"nearest": nearest}, {}))
        strangers = calibration.strangers(modality, nearest)
        if count := calibration.info.people - strangers.people:
            present = f"The gallery holds {count:,} of the calibration's own people"
            if strangers.people * self.false_alarms < 1:
                raise Undecided(
                    f"{present}, which leaves too few strangers for a threshold. Calibrate on others."
                )
            notice(f"{present}, so the threshold rests on the other {strangers.people:,}.")
        return strangers

    def _decided(self, results: Sequence[ProbeResult], strangers: Strangers) -> tuple[list[ProbeResult], str]:
        """Add to each probe's nearest matches whether they are accepted, and how probable they are."""
        assert self._calibration
        info, modality, rate = self._calibration.info, strangers.modality, self.false_alarms
        threshold = threshold_at(strangers.distances, rate)
        limit = f"{threshold:.4g}, the threshold for {100 * rate:g}% false alarms, calibrated on {info.data}"
        model = info.models.get(modality)
        if model and not model.covers(strangers.distances):
            notice("No probabilities are given, as the calibration met no distances like this gallery's.")
            model = None
        decided = []
        for result in results:
            distances = np.array([match.distance for match in result.matches])
            chances = model.probabilities(distances, strangers.crowding, info.people) if model else None
            matches = rules.decide(result.matches, [item for item, _ in result.shown], threshold, chances)
            outcome: Outcome = "found" if matches[0].accepted else "not found"
            message = f"{_VERDICTS[outcome]} {limit}."
            decided.append(ProbeResult(result.probe, outcome, message, threshold, matches, result.shown))
        stated = " You stated that these cameras are the same." if self.same_cameras else ""
        return decided, self._calibration.summary(modality) + stated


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
    images = {gallery.dataset.entries[best[0]].path: gallery.image(best[0]) for best in frames if best}
    if wide := [path for path, image in images.items() if image.pixels.shape[1] > image.pixels.shape[0]]:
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
        if item.video:
            box = item.video.boxes[entry.path]
            left, top, width, height = map(round, box[2:])
            match = match._replace(match=item.recording, frame=box.frame, box=(left, top, width, height))
        matches.append(match)
        shown.append((item, entry))
    return ProbeResult(probe, "nearest only", _NEAREST_ONLY, None, matches, shown)
