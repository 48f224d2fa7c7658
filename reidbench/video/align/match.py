"""Match two excerpts: find the mapping and the time offset that their edges and movement support."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from reidbench.video.align import geometry, tuning
from reidbench.video.align.motion import Motion, Timing
from reidbench.video.align.refine import (
    AFFINE,
    RIGID,
    SHIFT_AND_ZOOM,
    STRETCHED,
    Agreement,
    squared,
    still_field,
)
from reidbench.video.align.search import (
    Candidate,
    Pose,
    distinct,
    poses,
    search,
    search_movement,
    search_stretches,
)
from reidbench.video.footage import Size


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
        self.visible, self.thermal = visible, thermal
        self.sizes = (visible.shape[1], visible.shape[0]), (thermal.shape[1], thermal.shape[0])
        self._field = still_field(visible)

    def agreement(self, mapping: np.ndarray) -> Agreement:
        registered = geometry.warped(self.thermal, mapping, self.sizes[0])
        return Agreement(mapping, *self.sizes).add(self._field, still_field(registered))

    def refined(self, mapping: np.ndarray, free: Sequence[int]) -> Candidate:
        agreement = self.agreement(mapping)
        best = agreement.best(mapping, free)
        return Candidate(agreement.score(best), best)


def edge_scores(motion: Motion, mapping: np.ndarray) -> tuple[float, float]:
    """How well the scenery's edges agree under a mapping, and at most under any mapping near it."""
    return _Stills(motion.visible.still, motion.thermal.still).agreement(mapping).score_and_bound()


def match(motion: Motion, hint: np.ndarray | None = None, *, thorough: bool = True) -> Match | None:
    """Return the best match, or None if nothing stands out from chance.

    Args:
        motion: The two excerpts.
        hint: A mapping to try besides those that the search finds.
        thorough: If the usual search fails, also try turned and stretched views, a moving rig, and a
            search by movement alone.
    """
    found = _first_match(motion, hint, thorough)
    if found is None:
        return None
    # A mapping of the wrong stretch still fits along one band, such as the horizon where the people walk.
    stills = _Stills(motion.visible.still, motion.thermal.still)
    rough, *_ = search_stretches(stills.visible, stills.thermal, found.mapping)
    rival = stills.refined(rough.mapping, STRETCHED)
    if rival.score < max(tuning.CLEARLY_BETTER * found.edge_score, tuning.LEAST_ESTIMATE_SCORE):
        return found
    if geometry.distance(rival.mapping, found.mapping, *stills.sizes) <= tuning.NEAR:
        return found
    return _confirmed(motion, [rival], STRETCHED) or _polished(motion, rival.mapping, None, STRETCHED, stills)


def _first_match(motion: Motion, hint: np.ndarray | None, thorough: bool) -> Match | None:
    without_timing = None
    for stills, tried, free in islice(_searches(motion), None if thorough else 1):
        candidates = distinct(search(stills.visible, stills.thermal, tried), *stills.sizes)
        rough = [found.mapping for found in islice(candidates, tuning.CANDIDATES_REFINED)]
        if hint is not None:
            rough.append(hint)
        ranked = sorted((stills.refined(mapping, free) for mapping in rough), key=lambda found: -found.score)
        leaders = list(islice(distinct(ranked, *stills.sizes), tuning.CANDIDATES_TIMED))
        close = [found for found in leaders if found.score > leaders[0].score / tuning.MOST_LEAD_WHEN_TIMED]
        if confirmed := _confirmed(motion, close, free):
            return confirmed
        rival = leaders[1].score if len(leaders) > 1 else 0.0
        if without_timing is None and leaders[0].score >= max(
            tuning.SURE_EDGE_SCORE, tuning.SURE_EDGE_LEAD * rival
        ):
            without_timing = _polished(motion, leaders[0].mapping, None, free, stills)
            if stills.visible is motion.visible.still and motion.activity < 1:
                break
    if thorough and without_timing is None and motion.activity >= tuning.LEAST_SEARCHED_ACTIVITY:
        visible, thermal = motion.visible, motion.thermal
        moving = search_movement(visible, thermal, poses(tuning.TILTS[1::2], _usual_stretches(motion)))
        leaders = list(islice(distinct(moving, visible.size, thermal.size), tuning.CANDIDATES_TIMED))
        return _confirmed(motion, leaders, RIGID)
    return without_timing


def _confirmed(motion: Motion, candidates: Iterable[Candidate], free: Sequence[int]) -> Match | None:
    """The best of the candidates under which the movement agrees at one offset, refined."""
    timed = ((found.mapping, motion.timing(found.mapping)) for found in candidates)
    polished = (_polished(motion, mapping, timing, free) for mapping, timing in timed if timing.is_likely)
    sure = [
        found for found in polished if found.timing.is_sure and found.joint_score >= tuning.LEAST_JOINT_SCORE
    ]
    return max(sure, key=lambda found: found.joint_score, default=None)


def _usual_stretches(motion: Motion) -> set[float]:
    """Either thermal pixels are square, or a view of the visible one's shape was resized to another shape."""
    visible, thermal = motion.visible.size, motion.thermal.size
    resized = (visible[0] / visible[1]) / (thermal[0] / thermal[1])
    return {1.0, resized} if 0.01 < abs(np.log(resized)) < 0.5 else {1.0}


def _searches(motion: Motion) -> Iterator[tuple[_Stills, list[Pose], Sequence[int]]]:
    """What to search in and for, with the likeliest first."""
    visible, thermal = motion.visible, motion.thermal
    stills = _Stills(visible.still, thermal.still)
    usual = poses(tuning.TILTS, _usual_stretches(motion))
    yield stills, usual, RIGID
    yield stills, poses(tuning.RIGHT_ANGLES, [1.0]) + poses([0], tuning.STRETCHES), STRETCHED
    rig_moves = max(visible.steadiness, thermal.steadiness) < tuning.LEAST_STEADINESS
    if rig_moves:  # which blurs the mean pictures
        for first, second in motion.likely_twins():
            yield _Stills(visible.pictures[first], thermal.pictures[second]), usual, RIGID


def _polished(
    motion: Motion,
    mapping: np.ndarray,
    timing: Timing | None,
    free: Sequence[int],
    stills: _Stills | None = None,
) -> Match:
    """Refine a mapping on the scenery and the moving edges together."""
    for step in range(3):
        if timing:
            stills = _Stills(*motion.paired_stills(timing.offset))
        assert stills
        agreement = stills.agreement(mapping)
        if timing:
            agreement.add(*motion.paired_changes(mapping, timing.offset))
        earlier, mapping = mapping, agreement.best(mapping, free)
        if geometry.distance(mapping, earlier, *stills.sizes) < 0.5:
            break
        if timing and step == 0:
            timing = motion.timing(mapping)
    assert stills
    mapping, uncertainty, is_turned = _simplest(agreement, mapping, stills.sizes[1])
    # Under a shear, level and upright edges call for different turns, and the stronger kind wins.
    skew = geometry.distance(mapping, agreement.best(mapping, AFFINE), *stills.sizes) if is_turned else 0.0
    scores = stills.agreement(mapping).score(mapping), agreement.score(mapping)
    return Match(mapping, *scores, uncertainty, skew, motion.timing(mapping))


def _simplest(agreement: Agreement, mapping: np.ndarray, thermal: Size) -> tuple[np.ndarray, float, bool]:
    """Keep a stretch or a tilt only if the pictures call for it, since each adds to the uncertainty.

    Returns the mapping, its uncertainty, and whether it kept a tilt.
    """
    free: Sequence[int] = RIGID
    stretch = geometry.stretch(mapping)
    plain = agreement.best(squared(mapping, thermal, 1.0), RIGID)
    if abs(np.log(stretch)) < 0.03 and agreement.score(plain) * tuning.CLEARLY_BETTER >= agreement.score(
        mapping
    ):
        mapping, stretch = plain, 1.0
    stretched = agreement.best(mapping, STRETCHED)
    if agreement.score(stretched) > tuning.CLEARLY_BETTER * agreement.score(mapping):
        mapping, free = stretched, STRETCHED
    mapping, uncertainty = agreement.consensus(mapping, free)
    upright = squared(mapping, thermal, geometry.stretch(mapping), upright=True)
    upright, _ = agreement.consensus(upright, SHIFT_AND_ZOOM)
    if agreement.score(upright) >= tuning.NEARLY_AS_GOOD * agreement.score(mapping):
        return upright, uncertainty, False
    return mapping, uncertainty, True
