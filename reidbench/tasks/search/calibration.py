"""A search calibration, as a weights file holds it, and the threshold that it gives to a gallery.

No single threshold suits every gallery: the more it holds, the nearer a stranger's nearest image is. So the
file keeps the signatures of validation people, the cohort, and each gallery gets its threshold from them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from reidbench._util.array_files import arrays_digest
from reidbench._util.progress import notice
from reidbench.data.dataset import Split
from reidbench.data.image import Image, Modality, resized
from reidbench.errors import UserError, invalid
from reidbench.runs.cache.signature_store import unpacked
from reidbench.runs.provenance import Part
from reidbench.runs.weights import StoredCalibration, Weights

VERSION = 2  # raise it when the stored arrays, `image_statistics` or the model's terms change their meaning
OTHER: dict[Modality, Modality] = {"visible": "infrared", "infrared": "visible"}
USUAL_FALSE_ALARMS = 0.1
FEWEST_FOR_PROBABILITIES = 50  # a share among this many people is still uncertain by 14 points
GALLERY_SAMPLE = 32  # images, which are enough to tell a gallery's cameras and its repeats
LOG_ODDS = np.linspace(-12, 6, 73)  # of the quantiles that are kept of strangers' distances

_NO_REPEATS = 0.5
_SIZE = (64, 32)  # small enough that a crop's size and compression hardly matter
_FLOOR = 4e-3  # an 8-bit level: finer differences are lost when a file is saved again
_NEIGHBOURS, _FOLDS = 3, 10
_USUAL_SHARE = 0.9  # of the validation images; the others count as unusual


class Crowding(NamedTuple):
    """What a gallery's size and makeup do to a search."""

    usual_nearest: float  # the median over strangers, which falls as the gallery grows
    repeats: float  # 0.5 if each person has one entry, and near 1 if they have several

    @classmethod
    def of(cls, strangers: np.ndarray, strangers_within: np.ndarray, neighbours: np.ndarray) -> Crowding:
        """From nearest distances: of strangers in each modality, and from gallery entries to other ones."""
        repeats = (neighbours[:, None] < strangers_within).mean() if len(neighbours) else _NO_REPEATS
        return cls(float(np.median(strangers)), float(repeats))


class FindRate(Part):
    """The share of present people who are both accepted and ranked first, with its 95% interval."""

    rate: float
    low: float
    high: float
    gallery_people: int  # with one image each
    shares_scenery: bool  # whether probes had to come from the track of their match


class MatchModel(Part):
    """The probability of a match, if the probe's person is in the gallery half of the time.

    It is a logistic function of the match's distance, the probe's nearest distance and the `Crowding`.
    """

    quantiles: tuple[float, ...]  # of the distance between two people, at `LOG_ODDS`
    slopes: tuple[float, ...]
    intercept: float
    knows_repeats: bool  # False if no validation person had two images to draw a gallery from

    def covers(self, strangers: np.ndarray) -> bool:
        """Whether a gallery's strangers lie at distances that the trials met. It knows no others."""
        near, typical = np.quantile(strangers, [USUAL_FALSE_ALARMS, 0.5])
        return bool(self.quantiles[0] < near and typical < self.quantiles[-1])

    def probabilities(self, distances: np.ndarray, crowding: Crowding, people: int) -> np.ndarray:
        """For one probe's matches, nearest first. No number of people can show that a match is certain."""
        if not self.knows_repeats:
            crowding = crowding._replace(repeats=_NO_REPEATS)
        each = logistic(match_terms(distances[None], crowding, self.quantiles) @ self.slopes + self.intercept)
        return np.minimum.accumulate(each.clip(max=1 - 1 / people))  # never higher for a farther match


def logistic(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def match_terms(
    listed: np.ndarray, crowding: Crowding, quantiles: np.ndarray | Sequence[float]
) -> np.ndarray:
    """A row for each match of each probe. A rival lowers the odds, unless people have several entries."""
    listed = listed.clip(quantiles[0], quantiles[-1])  # nothing was learnt about distances beyond these
    rarity = np.interp(listed, quantiles, LOG_ODDS)  # among strangers; it has one scale for all methods
    by_match = [rarity, rarity[:, :1], np.arange(listed.shape[1]) == 0]
    usual = np.interp(crowding.usual_nearest, quantiles, LOG_ODDS)
    columns: list[ArrayLike] = [listed, usual, crowding.repeats, *by_match]
    columns += [term * crowding.repeats for term in by_match]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(listed.size, -1)


class CalibrationInfo(Part):
    version: int
    data: str
    split: Split
    people: int
    celsius: bool  # whether the infrared images were temperatures
    parameters: dict[str, Any]  # the method's
    # These two are by the probe's modality. Too few people give no models.
    models: dict[Modality, MatchModel]
    find_rates: dict[Modality, FindRate]
    # Two images of this modality that are nearer than this show one person.
    same_person: dict[Modality, float]


class Strangers(NamedTuple):
    """How near the validation people come to one gallery. Those who are in it are left out."""

    modality: Modality  # of their probes
    people: int
    distances: np.ndarray  # from each of their probes to its nearest item
    crowding: Crowding


@dataclass(frozen=True, eq=False)
class SearchCalibration:
    info: CalibrationInfo
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def in_weights(cls, weights: Weights | None) -> SearchCalibration | None:
        """The weights are of use without a calibration, so one that cannot be read is left out."""
        if not (weights and (stored := weights.search_calibration)):
            return None
        header, subject = _migrated(stored.header), f"The search calibration of {weights.path}"
        if header.get("version") != VERSION:
            notice(
                f"{subject} has version {header.get('version')}, and this reidbench reads up to {VERSION}, "
                "so it is not used. Upgrade reidbench, or run `reidbench calibrate-search`."
            )
            return None
        try:
            return cls(CalibrationInfo.model_validate(header), stored.arrays)
        except ValidationError as error:
            notice(f"{invalid(f'{subject} is damaged, and is not used', error, most=1)}.")
            return None

    def stored(self) -> StoredCalibration:
        return StoredCalibration(self.info.model_dump(), dict(self.arrays))

    @cached_property
    def digest(self) -> str:
        return arrays_digest(self.arrays)

    def signatures(self, modality: Modality) -> list[Any]:
        side = {name: array for name, array in self.arrays.items() if name.startswith(f"{modality}.")}
        return unpacked({name.partition(".")[2]: array for name, array in side.items()})

    def is_unlike(self, images: Sequence[Image]) -> bool:
        """Whether images of one modality look like another camera's than the validation images do."""
        known, people = (self.arrays[f"{images[0].modality}.{n}"] for n in ("statistics", "statistics of"))
        return are_unusual(np.stack([image_statistics(image) for image in images]), known, people)

    def check_supports(self, false_alarms: float) -> None:
        """One person's images resemble each other, so it is people that count."""
        if false_alarms < 1 / self.info.people:
            raise UserError(
                f"A false-alarm rate of {false_alarms:g} cannot be set with {self.info.people:,} validation "
                f"people. Ask for 1 in {self.info.people:,} or more, or calibrate on more people."
            )

    def strangers(self, modality: Modality, nearest: np.ndarray) -> Strangers:
        """`nearest` has the two least distances to the gallery of three lots of images, in turn.

        These are the cohort in the probes' `modality`, the cohort in the other, and a sample of the gallery.
        """
        probe_people, gallery_people = (self.arrays[f"{side}.people"] for side in (modality, OTHER[modality]))
        across, within, sample = np.split(nearest, np.cumsum([len(probe_people), len(gallery_people)]))
        present = gallery_people[within[:, 0] < self.info.same_person[OTHER[modality]]]
        across = across[~np.isin(probe_people, present), 0]
        within = within[~np.isin(gallery_people, present), 0]
        if not len(across):
            return Strangers(modality, 0, across, Crowding(np.nan, np.nan))
        # A gallery image's nearest item is itself, so its second is its neighbour.
        crowding = Crowding.of(across, within, sample[:, 1:2].ravel())
        return Strangers(modality, len(np.setdiff1d(probe_people, present)), across, crowding)

    def summary(self, modality: Modality = "visible") -> str:
        """What a user must know to judge the answers for probes of this modality."""
        info = self.info
        sentences = [
            f"Search is calibrated on {info.people:,} people of {info.data}, for their cameras only."
        ]
        if found := info.find_rates.get(modality):
            sentences.append(
                f"In galleries of {found.gallery_people:,} of them, at {USUAL_FALSE_ALARMS:.0%} false "
                f"alarms, it found {found.rate:.0%} of those who were there (95% interval: "
                f"{found.low:.0%} to {found.high:.0%})."
            )
            if found.shares_scenery:
                sentences.append("Their probes and matches share a track, so expect less in use.")
        else:
            sentences.append("Calibrate again to learn how often it finds those who are there.")
        if not info.models:
            sentences.append(f"It gives no probabilities, which need {FEWEST_FOR_PROBABILITIES} people.")
        return " ".join(sentences)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header.get("version") == 1:  # reidbench 0.3.0 fitted models to any number of people
        has_enough = isinstance(header.get("people"), int) and header["people"] >= FEWEST_FOR_PROBABILITIES
        return header | {"version": 2, "find_rates": {}} | ({} if has_enough else {"models": {}})
    return header


def image_statistics(image: Image) -> np.ndarray:
    """Brightness, contrast and texture, and for a colour image its cast and saturation."""
    grey = resized(np.ascontiguousarray(image.grey(), np.float32), _SIZE, average="either")
    low, median, high = np.percentile(grey, [2, 50, 98])
    spreads = [grey.std()]
    for step in (1, 4):
        for slopes in (grey[step:] - grey[:-step], grey[:, step:] - grey[:, :-step]):
            spreads += list(np.percentile(np.abs(slopes), [25, 60, 95]))
    values = [low, median, high, *np.log(np.add(spreads, _FLOOR))]
    if image.modality == "visible":
        colour = resized(image.pixels, _SIZE, average="either").reshape(-1, 3) / np.float32(255)
        red, green, blue = np.median(colour, axis=0)
        values += [red - green, blue - green, np.log(np.ptp(colour, axis=1).mean() + _FLOOR)]
    return np.array(values, np.float32)


def are_unusual(statistics: np.ndarray, known: np.ndarray, people: np.ndarray) -> bool:
    """Whether most rows of `image_statistics` would be unusual among the `known` ones, of these `people`."""
    # Each is compared with other people's, since a person's other images would make it look usual.
    folds = np.unique(people, return_inverse=True)[1] % _FOLDS
    usual = [_novelty(known[folds == fold], known[folds != fold]) for fold in set(folds)]
    return bool(np.median(_novelty(statistics, known)) > np.quantile(np.concatenate(usual), _USUAL_SHARE))


def _novelty(statistics: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The mean Mahalanobis distance to the nearest few known images."""
    variances, axes = np.linalg.eigh(np.cov(known.T))
    left, right = ((rows - known.mean(0)) @ axes / np.sqrt(variances + 1e-4) for rows in (statistics, known))
    squares = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    nearest = np.partition(squares, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    return np.sqrt(nearest.clip(0)).mean(axis=1)
