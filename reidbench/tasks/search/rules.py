"""The rules of a search: when its calibration does not apply, and which matches are accepted.

For a new reason not to trust a calibration, add it to `check_applies`. For a new reason to reject a match,
add it to `decide`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reidbench.data.image import Image
from reidbench.tasks.search.calibration import SearchCalibration
from reidbench.tasks.search.gallery import GalleryItem
from reidbench.tasks.search.results import Match

HOW_TO_CALIBRATE = "`reidbench calibrate-search` makes one from labelled people who pass your cameras."
_FEWEST_TO_JUDGE = 8  # images; a few can look unusual by chance


class Undecided(Exception):
    """The calibration cannot decide this search. The argument says why."""


def check_applies(
    calibration: SearchCalibration,
    probes: Sequence[Image],
    gallery: Sequence[Image],
    settings: dict[str, Any],
    same_cameras: bool,
) -> None:
    """The images are samples of the whole search. `settings` are parameters that training leaves open."""
    info, units = calibration.info, {True: "temperatures", False: "grey levels"}
    for name, value in settings.items():
        if info.parameters.get(name, value) != value:  # one that is newer than the file has its default
            raise Undecided(
                f"The search calibration is for {name}={info.parameters[name]}. {HOW_TO_CALIBRATE}"
            )
    if any(
        image.modality == "infrared" and image.calibrated != info.celsius for image in (*gallery, *probes)
    ):
        raise Undecided(
            f"The search calibration is for infrared images that hold {units[info.celsius]}, and these hold "
            f"{units[not info.celsius]}. {HOW_TO_CALIBRATE}"
        )
    for subject, images in (("the gallery is", gallery), ("the probes are", probes)):
        if not same_cameras and len(images) >= _FEWEST_TO_JUDGE and calibration.is_unlike(images):
            raise Undecided(
                f"Are these the cameras of {info.data}? The search calibration is for those, and {subject} "
                "unlike their images. A new scene or new light can cause that too. If the cameras are the "
                "same, search again with --same-cameras. If they are not, run `reidbench calibrate-search`."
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
