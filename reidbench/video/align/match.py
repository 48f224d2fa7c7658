"""Match two excerpts: find the mapping and the time offset that their edges and movement support."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import scipy  # its parts load when they are first used, which a quick confirmation avoids

from reidbench.video.align import geometry, tuning
from reidbench.video.align.geometry import shifting, shrunk, size_of
from reidbench.video.align.motion import Motion, Timing, blurred, edge_field, shared_mask
from reidbench.video.align.search import Candidate, search, search_movement, search_stretches, whitened
from reidbench.video.align.tuning import REACH

_LEVER = 100  # pixels: all but x and y are counted in the pixels that they move a point this far out
# Which of a placement's numbers may change: x, y, zoom, angle, stretch, shear.
SHIFT_AND_ZOOM, RIGID, STRETCHED, AFFINE = range(3), range(4), range(5), range(6)


class Match(NamedTuple):
    mapping: np.ndarray  # from the visible excerpt to the thermal one
    edge_score: float
    joint_score: float  # of the scenery's edges and the moving ones together
    uncertainty: float  # in the visible excerpt's pixels
    skew: float  # the pixels by which a turned mapping moves if it may also shear and stretch
    timing: Timing


class _Stills:
    """A picture from each camera that should show the same scene."""

    def __init__(self, visible: np.ndarray, thermal: np.ndarray) -> None:
        self.pictures, self.sizes = (visible, thermal), (size_of(visible), size_of(thermal))
        self._visible_field = _still_field(visible)

    def fields(self, mapping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both pictures' edges, in the visible view."""
        return self._visible_field, _still_field(geometry.warped(self.pictures[1], mapping, self.sizes[0]))

    def refined(self, mapping: np.ndarray, free: range) -> Candidate:
        agreement = _Agreement(self, mapping)
        best = agreement.best(mapping, free)
        return Candidate(agreement.score(best), best)

    def leaders(self, candidates: Iterable[Candidate], count: int) -> list[Candidate]:
        """The best few candidates, without those that lie near a better one."""
        kept: list[Candidate] = []
        for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
            distances = (geometry.distance(candidate.mapping, other.mapping, *self.sizes) for other in kept)
            if len(kept) < count and all(distance > 5 for distance in distances):
                kept.append(candidate)
        return kept


def _still_field(picture: np.ndarray) -> np.ndarray:
    return whitened(blurred(edge_field(picture), tuning.FIELD_BLUR), 4.0)


class _Agreement:
    """How well each block of the visible picture agrees with the thermal one, at shifts around a mapping.

    The stills' edges count, and so do `changes`: pairs of (H, W, channels) fields in the visible view.
    """

    def __init__(self, stills: _Stills, mapping: np.ndarray, *changes: tuple[np.ndarray, np.ndarray]) -> None:
        self.mapping = mapping
        (width, height), self._thermal = stills.sizes
        grid = max(1, width // tuning.BLOCK), max(1, height // tuning.BLOCK)
        mask = shared_mask(mapping, *stills.sizes)
        shared = shrunk(mask, grid) > 0
        self.centres = (np.argwhere(shared)[:, ::-1] + 0.5) * np.divide((width, height), grid)
        self._sums = np.zeros((len(self.centres), 2 * REACH + 1, 2 * REACH + 1))
        scale = height * width / shared.size / np.sqrt(mask.sum() + 1)
        for visible, thermal in (stills.fields(mapping), *changes):
            padded = np.pad(visible, ((REACH, REACH), (REACH, REACH), (0, 0)))
            masked = thermal * mask[..., None]
            for y, x in np.ndindex(self._sums.shape[1:]):
                products = _dot(padded[y : y + height, x : x + width], masked)
                self._sums[:, y, x] += scale * shrunk(products, grid)[shared]

    @cached_property
    def _splines(self) -> np.ndarray:
        return scipy.ndimage.spline_filter1d(scipy.ndimage.spline_filter1d(self._sums, axis=1), axis=2)

    def score_and_bound(self) -> tuple[float, float]:
        """The first mapping's score, and the score if each quarter of the view took its own best shift."""
        quarter = (self.centres > np.median(self.centres, axis=0)) @ (1, 2)
        tables = np.array([self._sums[quarter == number].sum(axis=0) for number in range(4)])
        return float(tables[:, REACH, REACH].sum()), float(tables.max(axis=(1, 2)).sum())

    def score(self, mapping: np.ndarray) -> float:
        """The agreement under a mapping near the first: a correlation, over the root of the shared area."""
        return float(self._block_scores(self._shifts(mapping)).sum())

    def best(self, start: np.ndarray, free: range) -> np.ndarray:
        """The mapping with the highest score, of those that differ from `start` in the `free` numbers."""

        def loss(values: np.ndarray) -> float:
            return -self.score(self._moved(start, free, values))

        found = scipy.optimize.minimize(loss, np.zeros(len(free)), method="L-BFGS-B", tol=1e-4)
        return self._moved(start, free, found.x)

    def simplest(self, mapping: np.ndarray) -> tuple[np.ndarray, float, bool]:
        """Keep a stretch or a tilt only if the pictures call for it, since each adds to the uncertainty.

        Returns the mapping, its uncertainty, and whether it kept a tilt.
        """
        if abs(np.log(geometry.stretch(mapping))) < 0.03:
            plain = self.best(geometry.squared(mapping, self._thermal, 1.0), RIGID)
            if self.score(plain) * tuning.CLEARLY_BETTER >= self.score(mapping):
                mapping = plain
        stretched = self.best(mapping, STRETCHED)
        if self.score(stretched) > tuning.CLEARLY_BETTER * self.score(mapping):
            mapping, uncertainty = self._consensus(stretched, STRETCHED)
        else:
            mapping, uncertainty = self._consensus(mapping, RIGID)
        upright = geometry.squared(mapping, self._thermal, geometry.stretch(mapping), upright=True)
        upright, _ = self._consensus(upright, SHIFT_AND_ZOOM)
        if self.score(upright) >= tuning.NEARLY_AS_GOOD * self.score(mapping):
            return upright, uncertainty, False
        return mapping, uncertainty, True

    def _consensus(self, start: np.ndarray, free: range) -> tuple[np.ndarray, float]:
        """The mean of the mappings that score best when the view's parts are weighted at random.

        Lenses and parallax make the parts disagree, and the one best mapping then follows whichever part is
        strongest. Also return those mappings' mean distance from their mean, in pixels.
        """
        random = np.random.default_rng(0)
        # Over a pixel or two, the blocks' shifts are linear in the numbers.
        base = self._shifts(start)
        slopes = np.array([self._shifts(self._moved(start, free, unit)) - base for unit in np.eye(len(free))])
        count = tuning.CONSENSUS_MAPPINGS
        tried = random.normal(size=(count, len(free))) * random.uniform(0.2, 2.0, (count, 1))
        scores = self._block_scores(base + np.tensordot(tried, slopes, 1))
        _, parts = np.unique(self.centres // (3 * tuning.BLOCK), axis=0, return_inverse=True)
        weights = random.exponential(size=(parts.max() + 1, tuning.CONSENSUS_WEIGHTINGS))[parts.ravel()]
        winners = tried[(scores @ weights).argmax(axis=0)]
        mean = winners.mean(axis=0)
        spread = np.linalg.norm(np.tensordot(winners - mean, slopes, 1), axis=2).mean()
        return self._moved(start, free, mean), float(spread)

    def _shifts(self, mapping: np.ndarray) -> np.ndarray:
        return geometry.mapped(np.linalg.inv(mapping) @ self.mapping, self.centres) - self.centres

    def _block_scores(self, shifts: np.ndarray) -> np.ndarray:
        """Look up (..., blocks, 2) shifts. The blocks' tables lie one below another, as one picture."""
        x, y = np.moveaxis(shifts.clip(0.5 - REACH, REACH - 0.5) + REACH, -1, 0)
        tables = self._splines.reshape(-1, 2 * REACH + 1)
        rows = np.arange(len(self.centres)) * (2 * REACH + 1) + y
        return scipy.ndimage.map_coordinates(tables, [rows, x], prefilter=False, mode="mirror")

    def _moved(self, mapping: np.ndarray, free: range, values: np.ndarray) -> np.ndarray:
        """Shift, zoom, turn, stretch and shear the thermal view about its centre."""
        change = np.zeros(len(AFFINE))
        change[list(free)] = values
        zoom, angle, stretch, shear = change[2:] / _LEVER
        middle = np.array(self._thermal) / 2
        centre = geometry.mapped(np.linalg.inv(mapping), middle)
        placed = shifting(*centre) @ geometry.turning(angle) @ shifting(*-centre - change[:2])
        scaled = np.diag(np.exp([zoom + stretch, zoom - stretch, 0]))
        scaled[0, 1] = scaled[1, 0] = shear
        return shifting(*middle) @ scaled @ shifting(*-middle) @ mapping @ placed


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape[2] == 2:  # einsum is slow over so short an axis
        products = first * second
        return products[..., 0] + products[..., 1]
    return np.einsum("ijk,ijk->ij", first, second)


def edge_scores(motion: Motion, mapping: np.ndarray) -> tuple[float, float]:
    """How well the scenery's edges agree under a mapping, and at most under any mapping near it."""
    return _Agreement(_Stills(motion.visible.still, motion.thermal.still), mapping).score_and_bound()


def match(motion: Motion, hint: np.ndarray | None, *, thorough: bool) -> Match | None:
    """Return the best match, or None if nothing stands out from chance.

    `hint` is a mapping to try besides those that the search finds. If the usual search fails, a `thorough`
    one also tries turned and stretched views, a moving rig, and movement alone.
    """
    means = _Stills(motion.visible.still, motion.thermal.still)
    found = _first_match(motion, means, hint, thorough)
    if found is None:
        return None
    # A mapping of the wrong stretch still fits along one band, such as the horizon where the people walk.
    [rough] = means.leaders(search_stretches(*means.pictures, found.mapping), 1)
    rival = means.refined(rough.mapping, STRETCHED)
    is_better = rival.score >= max(tuning.CLEARLY_BETTER * found.edge_score, tuning.LEAST_ESTIMATE_SCORE)
    if not is_better or geometry.distance(rival.mapping, found.mapping, *means.sizes) <= tuning.NEAR:
        return found
    return _confirmed(motion, means, [rival], STRETCHED) or _polished(motion, means, rival.mapping, STRETCHED)


def _first_match(motion: Motion, means: _Stills, hint: np.ndarray | None, thorough: bool) -> Match | None:
    # Either thermal pixels are square, or a view of the visible one's shape was resized to another shape.
    visible_shape, thermal_shape = (width / height for width, height in means.sizes)
    resized = visible_shape / thermal_shape
    stretches = sorted([1.0, resized]) if 0.01 < abs(np.log(resized)) < 0.5 else [1.0]
    without_timing = None
    for stills, candidates, free in islice(_searches(motion, means, stretches), None if thorough else 1):
        rough = [found.mapping for found in stills.leaders(candidates, tuning.CANDIDATES_REFINED)]
        if hint is not None:
            rough.append(hint)
        refined = [stills.refined(mapping, free) for mapping in rough]
        leaders = stills.leaders(refined, tuning.CANDIDATES_TIMED)
        close = [found for found in leaders if found.score > leaders[0].score / tuning.MOST_LEAD_WHEN_TIMED]
        if confirmed := _confirmed(motion, stills, close, free):
            return confirmed
        rival = leaders[1].score if len(leaders) > 1 else 0.0
        is_sure = leaders[0].score >= max(tuning.SURE_EDGE_SCORE, tuning.SURE_EDGE_LEAD * rival)
        if without_timing is None and is_sure:
            without_timing = _polished(motion, stills, leaders[0].mapping, free)
            if stills is means and motion.activity < 1:
                break
    if thorough and without_timing is None and motion.activity >= tuning.LEAST_SEARCHED_ACTIVITY:
        leaders = means.leaders(search_movement(motion, stretches), tuning.CANDIDATES_TIMED)
        return _confirmed(motion, means, leaders, RIGID)
    return without_timing


def _searches(
    motion: Motion, means: _Stills, stretches: Sequence[float]
) -> Iterator[tuple[_Stills, Iterable[Candidate], range]]:
    """Yield pictures, their rough mappings and the numbers to refine. The likeliest search comes first."""
    yield means, search(*means.pictures, tuning.TILTS, stretches), RIGID
    turned = search(*means.pictures, tuning.RIGHT_ANGLES, [1.0])
    yield means, chain(turned, search(*means.pictures, [0], tuning.STRETCHES)), STRETCHED
    rig_moves = max(motion.visible.steadiness, motion.thermal.steadiness) < tuning.LEAST_STEADINESS
    if rig_moves:  # which blurs the mean pictures
        for first, second in motion.likely_twins():
            twins = _Stills(motion.visible.pictures[first], motion.thermal.pictures[second])
            yield twins, search(*twins.pictures, tuning.TILTS, stretches), RIGID


def _confirmed(motion: Motion, stills: _Stills, candidates: list[Candidate], free: range) -> Match | None:
    """The best of the candidates under which the movement agrees at one offset, refined."""
    sure = []
    for _, mapping in candidates:
        if (timing := motion.timing(mapping)).is_likely:
            found = _polished(motion, stills, mapping, free, timing)
            if found.timing.is_sure and found.joint_score >= tuning.LEAST_JOINT_SCORE:
                sure.append(found)
    return max(sure, key=lambda found: found.joint_score, default=None)


def _polished(
    motion: Motion, stills: _Stills, mapping: np.ndarray, free: range, timing: Timing | None = None
) -> Match:
    """Refine a mapping on the stills or, with a timing, on the paired frames' scenery and moving edges."""
    for step in range(3):
        if timing:
            stills = _Stills(*motion.paired_stills(timing.offset))
            agreement = _Agreement(stills, mapping, motion.paired_changes(mapping, timing.offset))
        else:
            agreement = _Agreement(stills, mapping)
        earlier, mapping = mapping, agreement.best(mapping, free)
        if geometry.distance(mapping, earlier, *stills.sizes) < 0.5:
            break
        if timing and step == 0:
            timing = motion.timing(mapping)
    mapping, uncertainty, is_turned = agreement.simplest(mapping)
    # Under a shear, level and upright edges call for different turns, and the stronger kind wins.
    skew = geometry.distance(mapping, agreement.best(mapping, AFFINE), *stills.sizes) if is_turned else 0.0
    scores = _Agreement(stills, mapping).score(mapping), agreement.score(mapping)
    return Match(mapping, *scores, uncertainty, skew, motion.timing(mapping))
