"""A search calibration, as a weights file holds it.

No single threshold suits every gallery: the more it holds, the nearer a stranger's nearest image. So the
file keeps the signatures of validation people, the cohort, and each gallery gets its threshold from them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from reidbench._util.array_files import arrays_digest
from reidbench.data.dataset import Split
from reidbench.data.image import Modality
from reidbench.runs.cache.signature_store import unpacked
from reidbench.runs.record import Part
from reidbench.tasks.search.cameras import CameraProfile
from reidbench.tasks.search.probabilities import MatchModel

VERSION = 1  # raise it when the stored arrays, `image_statistics` or the model's terms change their meaning
MODALITIES: tuple[Modality, ...] = get_args(Modality)
OTHER: dict[Modality, Modality] = {"visible": "infrared", "infrared": "visible"}
USUAL_FALSE_ALARMS = 0.1
FEWEST_PEOPLE = 10  # fewer cannot support the usual rate


class CalibrationInfo(Part):
    version: int
    data: str
    split: Split
    people: int
    celsius: bool  # whether the infrared images were temperatures
    parameters: dict[str, Any]  # the method's
    models: dict[Modality, MatchModel]  # by the probe's modality
    # Two images of this modality that are nearer than this show one person.
    same_person: dict[Modality, float]


@dataclass(frozen=True, eq=False)
class Cohort:
    """The validation images of one modality."""

    signatures: list[Any]
    people: np.ndarray  # a number for each signature; a person has the same one in both modalities
    cameras: CameraProfile  # it also covers the cameras that are too dark to give probes


@dataclass(frozen=True, eq=False)
class SearchCalibration:
    info: CalibrationInfo
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def in_weights(cls, weights: Any) -> SearchCalibration | None:
        stored = weights and weights.search_calibration
        if not stored or stored.header.get("version") != VERSION:
            return None
        return cls(CalibrationInfo.model_validate(stored.header), stored.arrays)

    @property
    def header(self) -> dict[str, Any]:
        return self.info.model_dump()

    def cohort(self, modality: Modality) -> Cohort:
        prefix = f"{modality}."
        own = {name.removeprefix(prefix): a for name, a in self.arrays.items() if name.startswith(prefix)}
        return Cohort(unpacked(own), own["people"], CameraProfile(own["statistics"], own["statistics of"]))

    @cached_property
    def digest(self) -> str:
        return arrays_digest(self.arrays)

    @property
    def lowest_false_alarms(self) -> float:
        """One person's images resemble each other, so it is people that count."""
        return 1 / self.info.people

    def summary(self) -> str:
        return (
            f"Search is calibrated on {self.info.people:,} people of {self.info.data} that the model did not "
            f"learn from, for false-alarm rates down to {100 * self.lowest_false_alarms:.2g}%."
        )
