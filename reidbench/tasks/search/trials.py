"""Trial searches among the validation people. They show how often a search succeeds, and give probabilities.

For a probability, the probe's person is taken to be in the gallery half of the time. It is a logistic
function of the match's distance, the probe's nearest distance, and what `Crowding` says of the gallery.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reidbench.runs.provenance import Part
from reidbench.scoring.open_set import threshold_at

USUAL_FALSE_ALARMS = 0.1
FEWEST_FOR_PROBABILITIES = 50  # a share among this many people is still uncertain by 14 points
GALLERY_SAMPLE = 32  # images, which are enough to tell a gallery's cameras and its repeats

_SEARCHES = 120  # galleries that are drawn
_SHOTS = (1, 1, 3, 8)  # the most images that a person has in one
_SMALLEST_GALLERY, _LARGEST_SHARE = 3, 0.75  # in people; the others are the strangers
_PROBES, _LISTED = 100, 10  # of each kind for one gallery, and the matches of each that are learnt from
_NO_REPEATS = 0.5
_LEVELS = np.linspace(-12, 6, 73)  # the log-odds of the quantiles that are kept of strangers' distances


class Crowding(NamedTuple):
    """What a gallery's size and makeup do to a search."""

    usual_nearest: float  # the median over strangers, which falls as the gallery grows
    repeats: float  # 0.5 if each person has one entry, and near 1 if they have several

    @classmethod
    def of(cls, strangers: np.ndarray, strangers_within: np.ndarray, neighbours: np.ndarray) -> Crowding:
        """From nearest distances: of strangers in each modality, and from gallery entries to other ones."""
        repeats = (neighbours[:, None] < strangers_within).mean() if len(neighbours) else _NO_REPEATS
        return cls(float(np.median(strangers)), float(repeats))


class Validation(NamedTuple):
    """The distances among the validation images, for one direction of search."""

    across: np.ndarray  # probes × gallery
    within: np.ndarray  # gallery × gallery
    probe_people: np.ndarray
    gallery_people: np.ndarray
    same_scene: np.ndarray  # probes × gallery: the pairs that are too easy to learn from


class FindRate(Part):
    """The share of present people who are both accepted and ranked first, with its 95% interval."""

    rate: float
    low: float
    high: float
    gallery_people: int  # with one image each
    shares_scenery: bool  # whether probes had to come from the track of their match

    @classmethod
    def measure(cls, validation: Validation, shares_scenery: bool) -> FindRate:
        """Half of the people form each gallery, and the other half set its threshold."""
        across, _, probes, gallery, same_scene = validation
        rng, everyone = np.random.default_rng(0), np.unique(gallery)
        hits, tries = np.zeros((2, everyone.max() + 1))
        for _ in range(_SEARCHES):
            present = rng.choice(everyone, len(everyone) // 2, replace=False)
            columns = [rng.choice(np.flatnonzero(gallery == person)) for person in present]
            distances, is_present = across[:, columns], np.isin(probes, present)
            nearest, first = distances.min(axis=1), present[distances.argmin(axis=1)]
            is_found = (first == probes) & (nearest < threshold_at(nearest[~is_present], USUAL_FALSE_ALARMS))
            is_sought = is_present & ~same_scene[:, columns].any(axis=1)
            np.add.at(tries, probes[is_sought], 1)
            np.add.at(hits, probes[is_sought & is_found], 1)
        rates = hits[tries > 0] / tries[tries > 0]
        low, high = _wilson_interval(rates.mean(), len(rates))
        return cls(
            rate=rates.mean(), low=low, high=high, gallery_people=len(present), shares_scenery=shares_scenery
        )


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    added = 1.96**2 / count
    reach = np.sqrt(added * share * (1 - share) + added**2 / 4)
    low, high = ((share + added / 2 + side * reach) / (1 + added) for side in (-1, 1))
    return max(0, low), min(1, high)


class MatchModel(Part):
    quantiles: tuple[float, ...]  # of the distance between two people, at `_LEVELS`
    slopes: tuple[float, ...]
    intercept: float
    knows_repeats: bool  # False if no validation person had two images to draw a gallery from

    @classmethod
    def fit(cls, validation: Validation) -> MatchModel:
        from sklearn.linear_model import LogisticRegression

        others = validation.across[validation.probe_people[:, None] != validation.gallery_people]
        quantiles = np.quantile(others, _logistic(_LEVELS))
        terms, right, weights = map(np.concatenate, zip(*_searches(validation, quantiles), strict=True))
        mean, spread = terms.mean(axis=0), terms.std(axis=0) + 1e-9
        model = LogisticRegression(C=100, max_iter=1000).fit((terms - mean) / spread, right, weights)
        slopes = model.coef_[0] / spread
        intercept = float(model.intercept_[0] - slopes @ mean)
        knows_repeats = bool(np.bincount(validation.gallery_people).max() > 1)
        return cls(
            quantiles=quantiles.tolist(),
            slopes=slopes.tolist(),
            intercept=intercept,
            knows_repeats=knows_repeats,
        )

    def covers(self, strangers: np.ndarray) -> bool:
        """Whether a gallery's strangers lie at distances that the trials met. It knows no others."""
        near, typical = np.quantile(strangers, [USUAL_FALSE_ALARMS, 0.5])
        return bool(self.quantiles[0] < near and typical < self.quantiles[-1])

    def probabilities(self, distances: np.ndarray, crowding: Crowding, people: int) -> np.ndarray:
        """For one probe's matches, nearest first. No number of people can show that a match is certain."""
        if not self.knows_repeats:
            crowding = crowding._replace(repeats=_NO_REPEATS)
        each = _logistic(_terms(distances[None], crowding, self.quantiles) @ self.slopes + self.intercept)
        return np.minimum.accumulate(each.clip(max=1 - 1 / people))  # never higher for a farther match


def _logistic(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _terms(listed: np.ndarray, crowding: Crowding, quantiles: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """A row for each match of each probe. A rival lowers the odds, unless people have several entries."""
    listed = listed.clip(quantiles[0], quantiles[-1])  # nothing was learnt about distances beyond these
    rarity = np.interp(listed, quantiles, _LEVELS)  # among strangers; it has one scale for all methods
    by_match = [rarity, rarity[:, :1], np.arange(listed.shape[1]) == 0]
    usual = np.interp(crowding.usual_nearest, quantiles, _LEVELS)
    columns: list[ArrayLike] = [listed, usual, crowding.repeats, *by_match]
    columns += [term * crowding.repeats for term in by_match]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(listed.size, -1)


def _searches(validation: Validation, quantiles: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the terms of listed matches, whether each is right, and weights that make the odds even."""
    across, within, probes, gallery, same_scene = validation
    rng, everyone = np.random.default_rng(0), np.unique(gallery)
    sizes = np.geomspace(_SMALLEST_GALLERY, _LARGEST_SHARE * len(everyone), _SEARCHES).astype(int)
    for number, size in enumerate(sizes):
        present, shots = rng.choice(everyone, size, replace=False), _SHOTS[number % len(_SHOTS)]
        columns = np.concatenate([rng.permutation(np.flatnonzero(gallery == who))[:shots] for who in present])
        distances, is_present = across[:, columns], np.isin(probes, present)
        crowding = Crowding.of(
            distances[~is_present].min(axis=1),
            within[np.ix_(~np.isin(gallery, present), columns)].min(axis=1),
            np.sort(within[np.ix_(rng.permutation(columns)[:GALLERY_SAMPLE], columns)])[:, 1],
        )
        is_sought = is_present & ~same_scene[:, columns].any(axis=1)
        for chosen in (is_sought, ~is_present) if is_sought.any() else ():
            rows = rng.permutation(np.flatnonzero(chosen))[:_PROBES]
            listed = np.argsort(distances[rows])[:, :_LISTED]
            right = (gallery[columns[listed]] == probes[rows, None]).ravel()
            terms = _terms(distances[rows[:, None], listed], crowding, quantiles)
            yield terms, right, np.full(len(right), 1 / len(rows))
