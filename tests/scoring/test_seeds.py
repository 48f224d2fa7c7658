"""`compare` with several seeds a side: its verdicts, and how often they are wrong in simulation.

`pytest -s -m verify tests/scoring/test_seeds.py` prints the tables in docs/how-to/compare-results.md.
"""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr, ndtri

from reidbench import UserError, compare, score
from reidbench.scoring.intervals import IdentityMeans, difference_interval
from reidbench.scoring.seeds import with_luck

MOST_FALSE_WINNERS = 0.06
LUCK_SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(4, size) / np.sqrt(2),
    "some bad runs": lambda rng, size: 1 - rng.exponential(size=size),
}


def simulated(seeds, luck, gain=0.0, rank1=0.6, identities=96, queries=40, shape="normal", samples=2000):
    """Both methods' rank-1 as seeds × samples × identities. `luck` is each one's deviation between seeds.

    A query hits when a normal variable is positive. That has a part for the person, which the methods
    share, smaller parts for the person with the method and with the seed, and the seed's luck.
    """
    rng = np.random.default_rng([*seeds, identities, queries, samples])
    counts = rng.integers((queries + 1) // 2, queries * 3 // 2 + 1, (samples, identities))
    person, sides = rng.normal(0, 0.6, counts.shape), []
    for count, deviation, mean in zip(seeds, luck, (rank1 + gain, rank1), strict=True):
        by_seed = mean + deviation * LUCK_SHAPES[shape](rng, (count, samples, 1))
        shift = ndtri(by_seed.clip(0.001, 0.999)) * np.sqrt(1 + 0.6**2 + 2 * 0.1**2)
        rates = ndtr(
            shift + person + rng.normal(0, 0.1, counts.shape) + rng.normal(0, 0.1, (count, *counts.shape))
        )
        sides.append(
            IdentityMeans(rng.binomial(counts, rates) / counts, counts / counts.sum(1, keepdims=True))
        )
    return sides


def verdicts(a, b):
    """For each sample: +1, −1 or 0 by our interval, by Welch's approximation, and by identities alone."""
    mean_a, mean_b = (IdentityMeans(side.values.mean(axis=0), side.shares) for side in (a, b))
    difference, alone = mean_a.mean - mean_b.mean, difference_interval(mean_a, mean_b, np.array(True))
    repeated = [side.mean for side in (a, b) if len(side.values) > 1]
    ours = with_luck(alone, mean_a.effective_identities, a.mean, b.mean, 2 - len(repeated))
    variances = [np.square(mean_a.residuals - mean_b.residuals).sum(axis=-1)]
    variances += [means.var(axis=0, ddof=1) / len(means) for means in repeated]
    freedoms = [a.values.shape[-1] - 1, *(len(means) - 1 for means in repeated)]
    freedom = sum(variances) ** 2 / sum(v**2 / f for v, f in zip(variances, freedoms, strict=True))
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(sum(variances))
    welch = difference - margin, difference + margin
    return np.array([(low > 0) * 1 - (high < 0) for low, high in (ours, welch, alone)])


@pytest.mark.parametrize("seeds", [(2, 2), (5, 5), (1, 3)])
def test_lucky_seeds_seldom_win(seeds):
    ours, _, alone = np.abs(verdicts(*simulated(seeds, (0.02, 0.02), identities=30))).mean(axis=1)
    assert ours <= MOST_FALSE_WINNERS and alone > 0.12


def test_a_real_gain_is_found_nearly_as_often_as_by_welch():
    ours, welch, _ = (verdicts(*simulated((3, 3), (0.01, 0.01), gain=0.04, identities=30)) > 0).mean(axis=1)
    assert ours > 0.9 * welch > 0.3


@pytest.mark.verify
@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (4, 4), (5, 5), (2, 3), (2, 5), (3, 5)])
def test_false_winners_everywhere(seeds):
    tests = [(0.6, 96, 40), (0.3, 18, 3), (0.9, 30, 20)]  # rank-1, identities and queries of each
    worst = {}
    for ratio, deviation, test, shape in product((1, 2, 0.5), (0.01, 0.03), tests, LUCK_SHAPES):
        luck = deviation * min(ratio, 1), deviation / max(ratio, 1)
        rates = np.abs(verdicts(*simulated(seeds, luck, 0, *test, shape, 1000))).mean(axis=1)
        if rates[0] > 0.045:  # too near the limit to tell
            rates = np.abs(verdicts(*simulated(seeds, luck, 0, *test, shape, 12_000))).mean(axis=1)
        worst[shape] = np.maximum(worst.get(shape, 0), rates)
    print(f"\n{seeds}", {shape: (100 * rates).round(1).tolist() for shape, rates in worst.items()})
    assert worst["normal"][0] <= MOST_FALSE_WINNERS


@pytest.mark.verify
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_power(count):
    cases = product((0.005, 0.01), (0.01, 0.02, 0.04))
    found = [
        (verdicts(*simulated((count, count), (luck, luck), gain)) > 0).mean(axis=1) for luck, gain in cases
    ]
    print(f"\n| {count} |", " | ".join(f"{ours:.0%} ({welch:.0%})" for ours, welch, _ in found), "|")
    ours, welch, _ = np.mean(found, axis=0)
    assert ours > (0.75 if count == 2 else 0.9) * welch


def records(name, noises, **options):
    """One record for each seed. A seed's noise makes all its queries harder or easier."""
    people, ids = np.random.default_rng(0).normal(size=(150, 16)), np.arange(1200) % 150
    made = []
    for seed, noise in enumerate(noises):
        queries = people[ids] + np.random.default_rng([seed, *name.encode()]).normal(0, noise, (1200, 16))
        gallery = slice(100 if options.get("open_set") else None)
        arrays = {"query_features": queries, "query_ids": ids}
        arrays |= {"gallery_features": people[gallery], "gallery_ids": np.arange(150)[gallery]}
        made.append(score(rule="plain", name=name, seed=seed, test_set="made up", **arrays, **options).record)
    return made


@pytest.mark.parametrize("open_set", [False, True])
def test_a_gain_within_the_spread_of_seeds_is_no_gain(open_set):
    lucky, steady, plain = (
        records(name, noises, open_set=open_set)
        for name, noises in {"lucky": (0.7, 1.2, 0.9), "steady": (0.9,) * 3, "plain": (1.2,) * 3}.items()
    )
    alone = compare(lucky[0], plain[0])
    assert alone.better == "a" and "with one seed of A and of B" in alone.scope
    assert compare(lucky, against=plain).better is None
    assert compare(plain, against=steady).better == "b"
    assert compare(plain[0], lucky).better is None
    assert "A has one seed" in compare(plain[0], lucky).scope


def test_where_luck_dominates_the_interval_is_welchs():
    a, b = records("a", (0.6, 0.9, 1.2, 1.5)), records("b", (1.0, 1.1, 1.3, 1.4))
    values = ([record.metrics["map"] for record in side] for side in (a, b))
    welch = stats.ttest_ind(*values, equal_var=False).confidence_interval()
    assert compare(a, b).metrics["map"].interval == pytest.approx(tuple(welch), abs=0.002)


def test_a_seed_given_twice_counts_once_and_methods_do_not_mix():
    a, b = records("a", (1, 1)), records("b", (1, 1))
    assert compare([*a, *a], b) == compare(a, b)
    with pytest.raises(UserError, match="records of B are not seeds of one method"):
        compare(a, [a[0], b[1]])
    with pytest.raises(UserError, match="a list of them"):
        compare(a, [])


def test_the_command(cli):
    records("a", (0.8, 0.8), out="a"), records("b", (1.2, 1.2), out="b")
    a, b = (sorted(Path(name).glob("*.json")) for name in "ab")
    shown = cli("compare", *a, "--against", *b, "--metric", "map").stdout
    assert all(text in shown for text in ("seeds 0, 1", "is better in mAP", "and the luck of training."))
    printed = json.loads(cli("compare", "--json", *a, "--against", *b).stdout)
    assert printed["metrics"]["map"]["interval"] == list(compare(a, against=b).metrics["map"].interval)
    assert cli("compare", *a, f"--against={b[0]}", b[1], "--metric", "map").stdout == shown
    assert compare(Path("a").glob("*.json"), Path("b").glob("*.json")) == compare(a, b)
    assert "--against" in cli("compare", *a, *b).stderr
