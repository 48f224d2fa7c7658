"""How often DIR's intervals hold the truth, when the people of the probes and galleries are drawn anew.

`pytest -s -m verify tests/scoring/test_open_set_coverage.py` prints the rows behind the table in
docs/reference/metrics.md.
"""

import numpy as np
import pytest

from reidbench.scoring.open_set import ModelQueries, OpenSet

DIMENSIONS = 16
LEAST_COVERAGE, MOST_FALSE_FINDINGS = 0.93, 0.072  # 95% and 5%, give or take two standard errors


def searches(rng, people, trials, methods):
    """Each method's queries, for one sample of people of whom half are absent from each trial.

    A method is (noise, lasting): the length of an image's error, and the share of its variance that a person
    keeps in all trials. Some people are harder than others, for every method.
    """
    looks = rng.normal(size=(people, DIMENSIONS))
    hardness = rng.lognormal(0, 0.25, (people, 1))
    order = rng.random((trials, people)).argsort(axis=1)
    present = people - people // 2
    found = []
    for noise, lasting in methods:
        errors = np.sqrt(lasting) * rng.normal(size=(2, 1, people, DIMENSIONS))
        errors = errors + np.sqrt(1 - lasting) * rng.normal(size=(2, trials, people, DIMENSIONS))
        images = looks + noise * hardness * errors
        images /= np.linalg.norm(images, axis=-1, keepdims=True)
        probes, gallery = images[:, np.arange(trials)[:, None], order]
        distances = -probes @ gallery[:, :present].transpose(0, 2, 1)
        nearest, own = distances.min(axis=2), distances.diagonal(axis1=1, axis2=2)
        hits = (own == nearest[:, :present]).astype(float)
        found.append((order[:, :present], hits, own, order[:, present:], nearest[:, present:]))
    return found


def open_set(people, mated, hits, own, absent, nearest):
    order = nearest.ravel().argsort()
    weights = np.full(mated.size, 1 / mated.size)
    queries = ModelQueries(
        mated.ravel(), weights, hits.ravel(), own.ravel(), absent.ravel()[order], nearest.ravel()[order]
    )
    return OpenSet([queries], people)


def truth(people, method):
    """DIR over many galleries of this size, each of new people."""
    rng = np.random.default_rng(0)
    samples = [searches(rng, people, 1, [method])[0] for _ in range(100_000 // people)]
    _, hits, own, _, nearest = map(np.concatenate, zip(*samples, strict=True))
    rates = {"dir_far1": 0.01, "dir_far10": 0.1}
    return {name: (hits * (own < np.quantile(nearest, rate))).mean() for name, rate in rates.items()}


def measured(people, trials, noise, lasting, samples):
    """For each metric: its true value, coverage, mean width, and false findings between equal methods."""
    rng, method = np.random.default_rng([people, trials, samples]), (noise, lasting)
    true, rows = truth(people, method), []
    for _ in range(samples):
        a, b = (open_set(people, *own) for own in searches(rng, people, trials, [method, method]))
        differences = a.difference_intervals(b)
        for own in (a, b):
            rows.append(
                [
                    (low <= true[name] <= high, high - low, np.prod(differences[name]) > 0)
                    for name, (low, high) in own.intervals.items()
                ]
            )
    return {name: (true[name], *means) for name, means in zip(true, np.mean(rows, axis=0), strict=True)}


def test_intervals_hold_the_truth_and_still_say_something():
    _, coverage, width, false_findings = measured(60, 4, 0.65, 0.6, samples=40)["dir_far10"]
    assert coverage >= 0.9 and false_findings <= 0.1 and width < 0.4


@pytest.mark.verify
@pytest.mark.parametrize(("people", "trials"), [(18, 20), (100, 20), (100, 1)])
@pytest.mark.parametrize("noise", [1.3, 0.65, 0.35])
def test_coverage(people, trials, noise):
    cases = [
        measured(people, trials, noise, lasting, 400) for lasting in ((0.3, 0.9) if trials > 1 else (0,))
    ]
    for name in cases[0]:
        true, coverage, width, false_findings = 100 * np.array([case[name] for case in cases]).T
        print(
            f"\n| {people} | {trials} | {name} | {true.mean():.0f} | {coverage.min():.1f} "
            f"| {false_findings.max():.1f} | {width.min():.0f} to {width.max():.0f} |"
        )
        assert coverage.min() >= 100 * LEAST_COVERAGE and false_findings.max() <= 100 * MOST_FALSE_FINDINGS
