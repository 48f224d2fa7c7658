"""The engine against brute force and against cases worked by hand."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel

import brute_force
from made_up import reference
from reidbench import UserError, score
from reidbench.protocol.rules import RULES
from reidbench.scoring.ranks import TrialRanks, _packed
from reidbench.scoring.scores import summarise


@st.composite
def tied_inputs(draw):
    queries, gallery = draw(st.integers(1, 4)), draw(st.integers(1, 7))

    def values(count, choices):
        return draw(st.lists(st.sampled_from(choices), min_size=count, max_size=count))

    return {
        "distances": [values(gallery, [-1.5, 0.0, 0.25, 3.0]) for _ in range(queries)],
        "query_ids": values(queries, [0, 1, 2]),
        "gallery_ids": values(gallery, [0, 1, 2, -1]),
        "query_cameras": values(queries, [1, 2, 3]),
        "gallery_cameras": values(gallery, [1, 2, 3]),
    }


def assert_agrees(rule, ap, arrays):
    expected = brute_force.evaluate(rule, ap, **arrays)
    if expected is None:
        with pytest.raises(UserError, match=r"No query identity|excludes every match"):
            score(rule=rule, ap=ap, **arrays)
        return None
    metrics, cmc, valid = expected
    scores = score(rule=rule, ap=ap, **arrays)
    assert scores.metrics == pytest.approx(metrics, abs=1e-12)
    assert scores.cmc == pytest.approx(cmc, abs=1e-12)
    assert scores.queries == {"valid": valid, "skipped": len(arrays["query_ids"]) - valid}
    assert TrialRanks.from_dict(json.loads(json.dumps(scores.trials[0].to_dict()))) == scores.trials[0]
    return scores


@settings(max_examples=300)
@given(tied_inputs(), st.sampled_from(list(RULES)), st.sampled_from(["step", "trapezoid"]))
def test_metrics_and_chance_are_means_over_all_orders_of_ties(arrays, rule, ap):
    if scores := assert_agrees(rule, ap, arrays):
        constant = arrays | {"distances": np.zeros_like(arrays["distances"])}
        assert scores.chance == pytest.approx(brute_force.evaluate(rule, ap, **constant)[0], abs=1e-12)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("gallery", "dtype"), [(64, np.float32), (203, np.float32), (129, np.float64)])
def test_long_galleries_in_several_blocks_agree_with_brute_force(rule, gallery, dtype):
    random = np.random.default_rng(gallery)
    query_ids, gallery_ids = random.integers(30, size=40), random.integers(-1, 28, gallery)
    distances = random.integers(8 * gallery, size=(40, gallery)) // (
        1 + 4 * (query_ids[:, None] == gallery_ids)
    )
    arrays = {"distances": distances.astype(dtype), "query_ids": query_ids, "gallery_ids": gallery_ids}
    arrays |= {"query_cameras": random.integers(1, 4, 40), "gallery_cameras": random.integers(1, 4, gallery)}
    assert assert_agrees(rule, "trapezoid", arrays)


def test_thousands_of_matches_are_ranked_as_few_are():
    """From 2,000 matches on, the engine sorts a query's candidates in place of counting them."""
    random, ids = np.random.default_rng(0), (np.arange(2600) > 2300).astype(int)
    distances = random.integers(900, size=(1, 2600)).astype(float)
    (trial,) = score(rule="plain", distances=distances, query_ids=[0], gallery_ids=ids).trials
    matches = np.sort(distances[0, ids == 0])[:, None]
    assert trial.match_ranks.tolist() == (1 + (distances < matches).sum(axis=1)).tolist()
    assert trial.match_ties.tolist() == (distances == matches).sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("rule", "ap", "precision", "inp"),
    [("sysu", "step", 11 / 30, 0.4), ("market", "step", 0.5, 0.5), ("market", "trapezoid", 67 / 180, 0.5)],
)
def test_a_list_worked_by_hand(rule, ap, precision, inp):
    scores = score(
        rule=rule,
        ap=ap,
        distances=[range(6)],
        query_ids=["A"],
        query_cameras=[3],
        gallery_ids=list("BABACA"),
        gallery_cameras=[1, 2, 4, 1, 5, 4],
    )
    assert list(scores.cmc[:2]) == [0, 1]
    assert (scores.metrics["map"], scores.metrics["minp"]) == pytest.approx((precision, inp))


def test_gallery_order_leaves_no_trace_in_the_ranks():
    arrays = reference("ties") | {"gallery_cameras": np.arange(7)}
    order = [3, 6, 0, 5, 1, 4, 2]
    shuffled = {name: array if name == "query_ids" else array[..., order] for name, array in arrays.items()}
    assert score(rule="plain", **arrays).trials == score(rule="plain", **shuffled).trials


def test_float64_distances_are_not_rounded_into_ties():
    scores = score(rule="plain", distances=[[1 + 1e-12, 1]], query_ids=[1], gallery_ids=[0, 1])
    assert scores.metrics["rank1"] == 1


def test_nauc_is_the_mean_of_the_curve_up_to_its_last_rank():
    scores = score(rule="plain", **reference("ties"))
    short, long = (summarise(scores.trials, nauc_ranks=last).metrics["nauc"] for last in (3, 10))
    assert (short, long) == pytest.approx((scores.cmc[:3].mean(), (scores.cmc.sum() + 3) / 10))


def hits(identities, is_hit):
    """Each query ranks its match first or second."""
    distances = np.where(np.arange(max(identities) + 1) == np.array(identities)[:, None], 1.0, 2.0)
    distances = np.c_[distances, np.where(is_hit, 2, 0)]
    return score(
        rule="plain", distances=distances, query_ids=identities, gallery_ids=range(distances.shape[1])
    )


def test_trials_weigh_the_same_whatever_their_size():
    trials = hits([0], [True]).trials + hits([0, 1, 2], [False] * 3).trials
    assert summarise(trials).metrics["rank1"] == summarise(trials).cmc[0] == 0.5


def test_intervals_resample_identities_not_queries():
    identities = np.repeat(np.arange(100), 9)
    low, high = hits(identities, identities % 2 == 0).intervals["rank1"]
    assert (low, high) == pytest.approx((0.5 - 0.098, 0.5 + 0.098), abs=0.015)  # by query: ±0.033
    assert hits([0, 0], [True, True]).intervals["rank1"] == (0, 1)


def test_independent_queries_get_wilsons_interval():
    identities = np.arange(400)
    expected = binomtest(180, 400).proportion_ci(method="wilson")
    assert hits(identities, identities < 180).intervals["rank1"] == pytest.approx(expected, abs=5e-4)


def test_a_perfect_score_of_few_people_is_not_certain():
    identities = np.repeat(np.arange(18), 10)
    low, high = hits(identities, identities >= 0).intervals["rank1"]
    assert high == 1 and low == pytest.approx(binomtest(18, 18).proportion_ci().low, abs=0.02)


def test_a_difference_in_the_middle_gets_the_paired_t_interval():
    rng, identities = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    a, b = rng.random((2, 200)) < 0.5
    expected = ttest_rel(*(own.reshape(40, 5).mean(axis=1) for own in (a, b))).confidence_interval(0.956)
    found = hits(identities, a).difference_intervals(hits(identities, b))["rank1"]
    assert found == pytest.approx(expected, abs=1e-3)


def test_two_runs_on_one_split_are_resampled_in_pairs():
    identities = np.arange(50)
    first, opposite = (hits(identities, identities % 2 == side).resampled["rank1"] for side in (0, 1))
    assert first.std() > 0.05
    assert first + opposite == pytest.approx(1)


@pytest.mark.parametrize(
    "damage",
    [
        {"matches": "not base64"},
        {"queries": ""},
        {"identities": []},
        {"level": "camera"},
        {"skipped": -1},
        {"matches": _packed([[1, 1], [1, 1], [0, 0]])},
        {"matches": _packed([[99], [1], [0]])},
        {"matches": _packed([[0], [1], [0]])},
        {"matches": _packed([[1], [0], [0]])},
    ],
)
def test_damaged_ranks_are_refused(damage):
    with pytest.raises(UserError, match="damaged"):
        TrialRanks.from_dict(hits([0], [True]).trials[0].to_dict() | damage)


def test_stored_ranks_are_compact():
    (trial,) = score(rule="market", **reference("market")).trials
    assert len(json.dumps(trial.to_dict())) < 2 * len(trial.match_ranks)


def test_summaries_need_no_heavy_library():
    code = "import sys, reidbench.report.terminal; print({'numba', 'torch', 'faiss'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
