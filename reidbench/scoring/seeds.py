"""The 95% interval of a difference between two methods that were each trained with several seeds.

It is Welch's interval for a sum of variances: one from the choice of test identities, and one from each
method's seeds. Few seeds can agree by luck, so they get fewer degrees of freedom than Welch gives them.
The constants were set by simulation, to keep false winners under 6%. See tests/scoring/test_seeds.py.
"""

from collections.abc import Sequence

import numpy as np

from reidbench.scoring.intervals import Bounds, by_name, t_quantile
from reidbench.scoring.scores import Scores, summarise

_TINY = 1e-100


def difference_over_seeds(
    a: Sequence[Scores], b: Sequence[Scores], lone_trainings: int = 0
) -> dict[str, tuple[float, float]]:
    """Return the 95% interval of each metric's mean over the seeds `a`, minus its mean over the seeds `b`.

    `lone_trainings` is 1 if one side has a single seed, and is to be taken to vary as much as the other.
    """
    mean_a, mean_b = (
        summarise([trial for scores in seeds for trial in scores.trials], seeds[0].ap) for seeds in (a, b)
    )
    intervals = mean_a.difference_intervals(mean_b)
    if max(len(a), len(b)) == 1 or mean_a.identities == 1:
        return intervals
    names, (low, high) = list(intervals), np.transpose(list(intervals.values()))
    sides = [np.array([[scores.metrics[name] for name in names] for scores in seeds]) for seeds in (a, b)]
    identities = mean_a.by_identity.effective_identities
    return by_name(names, with_luck((low, high), identities, sides[0], sides[1], lone_trainings))


def with_luck(
    bounds: Bounds, identities: np.ndarray, a: np.ndarray, b: np.ndarray, lone_trainings: int = 0
) -> Bounds:
    """Widen an interval over identities by the luck of training. `a` and `b` have a row for each seed."""
    difference, sides = a.mean(axis=0) - b.mean(axis=0), [side for side in (a, b) if len(side) > 1]
    counts, variances = [len(side) for side in sides], [side.var(axis=0, ddof=1) + _TINY for side in sides]
    luck = np.sum(
        [each * (1 / n + lone_trainings) for each, n in zip(variances, counts, strict=True)], axis=0
    )

    def seed_freedom(power: float) -> np.ndarray:
        terms = [variance**power / n for variance, n in zip(variances, counts, strict=True)]
        return _satterthwaite(terms, [n - 1 for n in counts])

    # Never more than if both sides varied equally. Two seeds a side say little about which varies more.
    freedom = np.minimum(seed_freedom(0), seed_freedom(1 / 3 if max(counts) == 2 else 1))
    caution = 1 + 2 / (min(counts) - 1) ** 2
    margins = []
    for bound in bounds:
        of_identities = ((bound - difference) / t_quantile(identities)) ** 2
        both = _satterthwaite([of_identities, caution * luck], [np.maximum(identities - 1, 1), freedom])
        margins.append(t_quantile(np.minimum(both + 1, identities)) * np.sqrt(of_identities + luck))
    return (difference - margins[0]).clip(-1, 1), (difference + margins[1]).clip(-1, 1)


def _satterthwaite(variances: Sequence[np.ndarray], freedoms: Sequence[np.ndarray | int]) -> np.ndarray:
    """The degrees of freedom of a sum of estimated variances."""
    return np.sum(variances, axis=0) ** 2 / sum(v**2 / f for v, f in zip(variances, freedoms, strict=True))
