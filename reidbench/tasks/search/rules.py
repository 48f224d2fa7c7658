"""The rules of a search: when its calibration does not apply, and which matches are accepted.

For a new reason not to trust a calibration, add a function to `_OBJECTIONS`. For a new reason to reject a
match, add it to `decide`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidbench.data.image import Image, Modality
from reidbench.tasks.search.calibration import OTHER, SearchCalibration, image_statistics
from reidbench.tasks.search.gallery import GalleryItem
from reidbench.tasks.search.results import Match

HOW_TO_CALIBRATE = "`reidbench calibrate-search` makes one from labelled people who pass your cameras."
_FEWEST_TO_JUDGE = 8  # images; a few can look unusual by chance


@dataclass(frozen=True, eq=False)
class Circumstances:
    """What is known of a whole search, for comparing it with the calibration."""

    calibration: SearchCalibration
    probes: Sequence[Image]  # a sample
    gallery: Sequence[Image]  # a sample
    gallery_modalities: set[Modality]
    settings: dict[str, Any]  # the method's parameters that can change after training
    same_cameras: bool  # the user states that the cameras are those of the calibration


def objection(search: Circumstances) -> str | None:
    """Say why the calibration does not apply to this search, or return None if it does."""
    return next(filter(None, (rule(search) for rule in _OBJECTIONS)), None)


def _other_modalities(search: Circumstances) -> str | None:
    if search.gallery_modalities != {OTHER[search.probes[0].modality]}:
        return "The search calibration is only for searches from one modality to the other."
    return None


def _other_settings(search: Circumstances) -> str | None:
    stored = search.calibration.info.parameters
    for name, value in search.settings.items():
        if stored.get(name, value) != value:  # a parameter that is newer than the file has its default
            return f"The search calibration is for {name}={stored[name]}. {HOW_TO_CALIBRATE}"
    return None


def _other_units(search: Circumstances) -> str | None:
    celsius, units = search.calibration.info.celsius, {True: "temperatures", False: "grey levels"}
    for image in (*search.gallery, *search.probes):
        if image.modality == "infrared" and image.calibrated != celsius:
            return (
                f"The search calibration is for infrared images that hold {units[celsius]}, and these hold "
                f"{units[not celsius]}. {HOW_TO_CALIBRATE}"
            )
    return None


def _other_cameras(search: Circumstances) -> str | None:
    for subject, images in (("the gallery is", search.gallery), ("the probes are", search.probes)):
        if search.same_cameras or len(images) < _FEWEST_TO_JUDGE:
            continue
        cameras = search.calibration.cohort(images[0].modality).cameras
        if cameras.is_unlike(np.stack([image_statistics(image) for image in images])):
            return (
                f"Are these the cameras of {search.calibration.info.data}? The search calibration is for "
                f"those, and {subject} unlike their images. A new scene or new light can cause that too. If "
                "the cameras are the same, search again with --same-cameras. If they are not, run "
                "`reidbench calibrate-search` for these."
            )
    return None


_OBJECTIONS: tuple[Callable[[Circumstances], str | None], ...] = (
    _other_modalities,
    _other_settings,
    _other_units,
    _other_cameras,
)


def decide(
    matches: Sequence[Match], items: Sequence[GalleryItem], threshold: float, probabilities: np.ndarray | None
) -> list[Match]:
    """Decide on one probe's matches, nearest first. Of people who are seen together, only one can be it."""
    decided: list[Match] = []
    for place, match in enumerate(matches):
        rivals = [decided[nearer] for nearer in range(place) if _are_two_people(items[nearer], items[place])]
        accepted = match.distance < threshold and not any(rival.accepted for rival in rivals)
        probability = None
        if probabilities is not None:
            left = 1 - max((rival.probability or 0 for rival in rivals), default=0)
            probability = round(float(min(probabilities[place], left)), 2)
        decided.append(match._replace(accepted=accepted, probability=probability))
    return decided


def _are_two_people(one: GalleryItem, other: GalleryItem) -> bool:
    """Whether one camera sees both at the same time, and no manifest says that they are one person."""
    if one.start is None or one.end is None or other.start is None or other.end is None:
        return False
    at_once = one.recording == other.recording and one.start <= other.end and other.start <= one.end
    return at_once and not (one.identity and one.identity == other.identity)
