"""Apply a search calibration: say whether each probe was found, or why that cannot be said."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidbench._util.array_files import save_arrays
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.data.image import Image, Modality
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.runs.cache.entries import CacheEntry, load_if_sound
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.signatures import describe_batch
from reidbench.scoring.false_alarms import threshold_at
from reidbench.tasks.search.calibration import OTHER, USUAL_FALSE_ALARMS, SearchCalibration
from reidbench.tasks.search.cameras import image_statistics
from reidbench.tasks.search.probabilities import GALLERY_SAMPLE as GALLERY_SAMPLE
from reidbench.tasks.search.probabilities import Crowding

Nearest = Callable[[list[Any]], np.ndarray]  # each signature's two least distances to the gallery

_CACHED = "cohort.safetensors"
_HOW_TO_CALIBRATE = "`reidbench calibrate-search` makes one from labelled people before these cameras."


@dataclass(frozen=True, eq=False)
class Verdict:
    """On one probe. It has either a `reason` why its matches are only the nearest images, or all the rest."""

    reason: str | None = None
    threshold: float | None = None  # a match is a distance below it
    probabilities: np.ndarray | None = None  # at even odds that the person is in the gallery
    found: bool | None = None


def check_false_alarms(fitter: Fitter[Method], rate: float) -> None:
    if not 0 < rate < 1:
        raise UserError(f"The false-alarm rate is {rate:g}. Give a fraction between 0 and 1, such as 0.1.")
    calibration = SearchCalibration.in_weights(fitter.weights)
    if calibration and rate < calibration.lowest_false_alarms:
        raise UserError(
            f"A false-alarm rate of {rate:g} cannot be set with {calibration.info.people:,} validation "
            f"people. Ask for 1 in {calibration.info.people:,} or more, or calibrate on more people."
        )


def judge(
    fitter: Fitter[Method],
    fitted: FittedModel[Method],
    *,
    probes: Iterable[Image],
    gallery: Sequence[Image],
    distances: Sequence[np.ndarray] | np.ndarray,
    nearest: Nearest,
    gallery_key: str | None = None,
    false_alarms: float = USUAL_FALSE_ALARMS,
) -> list[Verdict]:
    """`distances` are each probe's matches, nearest first, and `gallery` is a sample of the gallery's images.

    `gallery_key` stands for all that `nearest` depends on besides the model, and lets it be cached.
    """
    check_false_alarms(fitter, false_alarms)
    calibration = SearchCalibration.in_weights(fitter.weights)
    if calibration is None:
        return [Verdict(f"{fitter.spec.name} has no search calibration. {_HOW_TO_CALIBRATE}")] * len(
            distances
        )
    if reason := _other_settings(calibration, fitter) or _other_gallery(calibration, gallery):
        return [Verdict(reason)] * len(distances)
    modality = OTHER[gallery[0].modality]
    reasons = _other_probes(calibration, probes, modality)
    if all(reasons):
        return [Verdict(reason) for reason in reasons]

    key = fitted.key and gallery_key and digest(fitted.key, calibration.digest, modality, gallery_key)
    cohort, cohort_within = calibration.cohort(modality), calibration.cohort(OTHER[modality])
    found = _cached(
        CacheEntry("indexes", key, fitted.code),
        lambda: nearest(
            [*cohort.signatures, *cohort_within.signatures, *describe_batch(fitted.model, list(gallery))]
        ),
    )
    across, within, own = np.split(found, np.cumsum([len(cohort.people), len(cohort_within.people)]))
    inside = cohort_within.people[within[:, 0] < calibration.info.same_person[OTHER[modality]]]
    people = len(np.setdiff1d(cohort.people, inside))
    if people < calibration.info.people:
        present = f"The gallery holds {calibration.info.people - people:,} of the calibration's own people"
        if people * false_alarms < 1:
            reason = f"{present}, which leaves too few strangers to set a threshold. Calibrate on others."
            return [Verdict(reason)] * len(distances)
        notice(f"{present}, so the threshold rests on the other {people:,}.")
    strangers = across[~np.isin(cohort.people, inside), 0]
    # A gallery image's nearest entry is its own, so its second is its neighbour.
    crowding = Crowding.of(strangers, within[~np.isin(cohort_within.people, inside), 0], own[:, 1:2].ravel())
    threshold, model = threshold_at(strangers, false_alarms), calibration.info.models[modality]
    return [
        Verdict(reason)
        if reason
        else Verdict(None, threshold, model.probabilities(listed, crowding), bool(listed[0] < threshold))
        for reason, listed in zip(reasons, map(np.asarray, distances), strict=True)
    ]


def _other_settings(calibration: SearchCalibration, fitter: Fitter[Method]) -> str | None:
    then, now = calibration.info.parameters, fitter.spec.info.parameters
    # A file that only training reads may be gone, and a parameter that is new has its default.
    changed = [name for name in fitter.spec.cls.after_training if name in then and then[name] != now[name]]
    if not changed:
        return None
    return f"The search calibration is for {changed[0]}={then[changed[0]]}. {_HOW_TO_CALIBRATE}"


def _other_units(calibration: SearchCalibration, image: Image) -> str | None:
    if image.modality == "visible" or image.calibrated == calibration.info.celsius:
        return None
    kinds = ("grey levels", "temperatures") if image.calibrated else ("temperatures", "grey levels")
    return (
        f"The search calibration is for infrared images that hold {kinds[0]}, and these hold {kinds[1]}. "
        + _HOW_TO_CALIBRATE
    )


def _other_cameras(calibration: SearchCalibration, subject: str) -> str:
    return (
        f"The search calibration is for the cameras of {calibration.info.data}, and {subject} unlike their "
        f"images. {_HOW_TO_CALIBRATE}"
    )


def _other_gallery(calibration: SearchCalibration, sample: Sequence[Image]) -> str | None:
    if reason := next(filter(None, (_other_units(calibration, image) for image in sample)), None):
        return reason
    cameras = calibration.cohort(sample[0].modality).cameras
    if cameras.is_foreign_set(np.stack([image_statistics(image) for image in sample])):
        return _other_cameras(calibration, "the gallery is")
    return None


def _other_probes(
    calibration: SearchCalibration, probes: Iterable[Image], modality: Modality
) -> list[str | None]:
    """Each probe is judged alone, so that its answer does not depend on the others."""
    reasons: list[str | None] = []
    statistics = {}
    for number, image in enumerate(probes):
        if image.modality == modality:
            reasons.append(_other_units(calibration, image))
            statistics[number] = image_statistics(image)
        else:
            reasons.append("The search calibration is for searches from one modality to the other.")
    if statistics:
        foreign = calibration.cohort(modality).cameras.are_foreign(np.stack(list(statistics.values())))
        for number in np.array(list(statistics))[foreign]:
            reasons[number] = reasons[number] or _other_cameras(calibration, "the probe is")
    return reasons


def _cached(entry: CacheEntry, search: Callable[[], np.ndarray]) -> np.ndarray:
    if stored := next(map(load_if_sound, entry.files(_CACHED)), None):
        return stored[0]["nearest"]
    found = np.asarray(search())[:, :2]
    entry.keep(_CACHED, lambda path: save_arrays(path, {"nearest": found}, {}))
    return found
