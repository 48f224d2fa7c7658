"""The probability that a match is right, learnt from searches among the validation people.

It is a logistic function of three distances: the match's own, the probe's nearest, and the median nearest
distance of strangers, which falls as the gallery grows. The probe's person is taken to be in the gallery
half of the time.
"""

from collections.abc import Iterator

import numpy as np

_SEARCHES = 60  # galleries that are drawn
_SHOTS = (1, 1, 3, 8)  # the most images that a person has in one
_SMALLEST_GALLERY, _LARGEST_SHARE = 3, 0.75  # in people; the others are the strangers
_PROBES, _LISTED = 100, 10  # of each kind for one gallery, and the matches of each that are learnt from

Coefficients = tuple[float, float, float, float]  # the last is the intercept


def probabilities(coefficients: Coefficients, distances: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    """For one probe's matches, nearest first. `strangers` are absent people's nearest distances."""
    logits = _terms(distances[None], strangers) @ coefficients[:-1] + coefficients[-1]
    return np.minimum.accumulate(np.exp(-np.logaddexp(0, -logits)))  # never higher for a farther match


def fit_coefficients(
    distances: np.ndarray, people: tuple[np.ndarray, np.ndarray], same_scene: np.ndarray
) -> Coefficients:
    """`people` labels the rows, which are probes, and the columns. Pairs of the `same_scene` are too easy."""
    from sklearn.linear_model import LogisticRegression

    terms, right, weights = map(np.concatenate, zip(*_searches(distances, people, same_scene), strict=True))
    mean, spread = terms.mean(axis=0), terms[:, 0].std() or 1.0
    model = LogisticRegression(C=100, max_iter=1000).fit((terms - mean) / spread, right, weights)
    own, nearest, usual = slopes = model.coef_[0] / spread
    return float(own), float(nearest), float(usual), float(model.intercept_[0] - slopes @ mean)


def _terms(listed: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    columns = np.broadcast_arrays(listed, listed[:, :1], np.median(strangers))
    return np.stack(columns, axis=-1).reshape(-1, 3).astype(float)


def _searches(
    distances: np.ndarray, people: tuple[np.ndarray, np.ndarray], same_scene: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the terms of listed matches, whether each is right, and weights that make the odds even."""
    rng, (probes, gallery) = np.random.default_rng(0), people
    everyone = np.intersect1d(probes, gallery)
    sizes = np.geomspace(_SMALLEST_GALLERY, _LARGEST_SHARE * len(everyone), _SEARCHES).astype(int)
    for number, size in enumerate(sizes):
        present, shots = rng.choice(everyone, size, replace=False), _SHOTS[number % len(_SHOTS)]
        columns = np.concatenate([rng.permutation(np.flatnonzero(gallery == own))[:shots] for own in present])
        is_present = np.isin(probes, present)
        sought = np.flatnonzero(is_present & ~same_scene[:, columns].any(axis=1))
        absent = np.flatnonzero(~is_present)
        strangers = distances[np.ix_(absent, columns)].min(axis=1)
        for rows in (sought, absent) if len(sought) else ():
            rows = rng.permutation(rows)[:_PROBES]
            listed = columns[np.argsort(distances[np.ix_(rows, columns)], axis=1)[:, :_LISTED]]
            right = (gallery[listed] == probes[rows, None]).ravel()
            terms = _terms(distances[rows[:, None], listed], strangers)
            yield terms, right, np.full(len(right), 1 / len(rows))
