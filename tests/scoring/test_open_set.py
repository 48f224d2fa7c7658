"""The detection and identification rate, against plain loops, scikit-learn and bob.measure."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_curve

import brute_force
import reidbench
from made_up import reference
from reidbench import UserError, score
from reidbench.scoring.distances import MatrixDistances
from reidbench.scoring.open_set import ModelQueries, threshold_at
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.scores import summarise


def open_score(rule="plain", **arrays):
    return score(rule=rule, open_set=True, matrix="distances", self_matches="keep", **arrays)


def searches(seed=0, people=40, gain=2.0):
    """Three queries of each person, and a gallery with two images each of half of them."""
    query_ids, gallery_ids = np.arange(people).repeat(3), np.arange(people // 2).repeat(2)
    noise = np.random.default_rng(seed).normal(size=(len(query_ids), len(gallery_ids)))
    distances = noise - gain * (query_ids[:, None] == gallery_ids)
    return {"distances": distances, "query_ids": query_ids, "gallery_ids": gallery_ids}


@pytest.mark.parametrize("rule", ["plain", "market", "sysu", "llcm"])
@pytest.mark.parametrize("decimals", [1, 9])
def test_the_curve_is_that_of_trying_every_threshold(rule, decimals, monkeypatch):
    monkeypatch.setattr(MatrixDistances, "rows_per_block", lambda self: 7)
    rng, arrays = np.random.default_rng(1), searches(people=24)
    arrays["distances"] = arrays["distances"].round(decimals)
    arrays["query_cameras"], arrays["gallery_cameras"] = rng.choice([3, 6], 72), rng.choice([2, 3], 24)
    if rule == "market":
        arrays["query_ids"][-2:], arrays["gallery_ids"][0] = -1, -1
    scores = open_score(rule, as_given="labels", **arrays)

    mated, absent = [], []
    gallery = list(zip(arrays["gallery_ids"], arrays["gallery_cameras"], strict=True))
    for row, *query in zip(arrays["distances"], arrays["query_ids"], arrays["query_cameras"], strict=True):
        kept = [
            (d, item[0])
            for d, item in zip(row, gallery, strict=True)
            if brute_force.is_kept(rule, query, item)
        ]
        if any(identity == query[0] for _, identity in kept):
            mated.append(brute_force.top_match(kept, query[0], by_identity=rule in ("sysu", "llcm")))
        elif query[0] not in arrays["gallery_ids"]:
            absent.append(min(kept)[0])
    curve = scores.dir_curve
    expected = [brute_force.identification_rate(mated, absent, rate) for rate in curve["false_alarm_rate"]]
    assert curve["dir"] == pytest.approx(expected) and len(set(expected)) > 4
    assert scores.queries == {"valid": len(mated), "absent": len(absent), "skipped": 72 - len(mated + absent)}
    assert curve["dir"][-1] == pytest.approx(scores.metrics["rank1"])
    assert (np.diff([curve["low"], curve["dir"], curve["high"]], axis=0) >= -1e-12).all()


def test_the_figures_are_those_of_bob_measure_and_scikit_learn():
    stored = reference("plain")
    kept, query_ids = stored["gallery_ids"] % 2 == 0, stored["query_ids"]
    gallery, gallery_ids = stored["gallery_features"][kept], stored["gallery_ids"][kept]
    arrays = {"query_features": stored["query_features"], "gallery_features": gallery}
    scores = score(rule="plain", open_set=True, query_ids=query_ids, gallery_ids=gallery_ids, **arrays)
    # bob.measure 6.1.1: the best detection_identification_rate whose false_alarm_rate is within the limit.
    assert scores.metrics["dir_far1"] == pytest.approx(0.7272727272727273)
    assert scores.metrics["dir_far10"] == pytest.approx(0.8831168831168831)

    distances = brute_force.distance_matrix(*arrays.values(), "cosine")
    is_mated, is_right = np.isin(query_ids, gallery_ids), gallery_ids[distances.argmin(axis=1)] == query_ids
    counted = is_right | ~is_mated
    alarms, found, _ = roc_curve(is_right[counted], -distances.min(axis=1)[counted], drop_intermediate=False)
    best = [found[alarms <= rate].max() for rate in scores.dir_curve["false_alarm_rate"]]
    assert scores.dir_curve["dir"] == pytest.approx(np.array(best) * is_right[is_mated].mean())
    (threshold,) = scores.thresholds["dir_far10"]
    assert threshold == pytest.approx(np.sort(distances.min(axis=1)[~is_mated])[14], abs=1e-6)  # of 146


@pytest.mark.parametrize(
    ("distances", "rate", "threshold"),
    [(range(100), 0.29, 29), ([3, 1, 1, 2], 0.25, 1), ([5, 4], 0.01, 4), ([5, 4], 1, np.inf)],
)
def test_a_threshold_allows_no_more_than_its_rate(distances, rate, threshold):
    assert threshold_at(distances, rate) == threshold


def test_the_other_metrics_are_those_of_the_closed_set():
    opened, closed = open_score(**searches()), score(rule="plain", **searches())
    assert (
        opened.metrics.items() > closed.metrics.items()
        and opened.intervals.items() > closed.intervals.items()
    )
    assert closed.queries == {"valid": 60, "skipped": 60} and not closed.dir_curve
    assert "open_set" not in closed.trials[0].to_dict() and "skipped" not in str(opened.notes)
    with pytest.raises(UserError, match="different queries"):
        opened.difference_intervals(closed)


def test_similarities_and_the_order_of_the_gallery_change_nothing():
    arrays = searches()
    turned = {"similarities": -arrays["distances"][:, ::-1], "gallery_ids": arrays["gallery_ids"][::-1]}
    scores = score(rule="plain", open_set=True, query_ids=arrays["query_ids"], **turned)
    assert scores.trials == open_score(**arrays).trials


def test_chance_is_what_random_distances_score():
    results = [open_score(**searches(seed, people=6, gain=0)) for seed in range(400)]
    for name in ("dir_far1", "dir_far10"):
        values = [scores.metrics[name] for scores in results]
        assert results[0].chance[name] == pytest.approx(np.mean(values), abs=3 * np.std(values) / 20)
    assert results[0].chance["dir_far1"] == pytest.approx(1 / 3 / 10)  # 3 people, and 9 absent queries


def test_distances_ranked_query_by_query_identify_no_one_and_say_why():
    arrays = searches(gain=5)
    scores = open_score(**arrays | {"distances": arrays["distances"].argsort(axis=1).argsort(axis=1)})
    assert scores.metrics["rank1"] > 0.9 and scores.metrics["dir_far10"] == 0
    assert "query by query" in str(scores.notes) and "query by query" not in str(open_score(**arrays).notes)


@pytest.mark.parametrize(("people", "words"), [(18, "9 people.*1% or 10%"), (40, "20 people.*for 1% false")])
def test_too_few_absent_people_get_a_note_and_no_lower_bound(people, words):
    scores = open_score(**searches(people=people, gain=9))
    assert scores.metrics["dir_far1"] == pytest.approx(1) and scores.intervals["dir_far1"] == (0, 1)
    assert re.search(words, scores.notes[0])


def test_many_absent_people_get_a_lower_bound_and_no_note():
    scores = open_score(**searches(people=400, gain=9))
    assert scores.intervals["dir_far1"][0] > 0.9 and not scores.notes


def test_one_person_on_each_side_gives_the_widest_interval():
    scores = open_score(distances=[[0.1], [0.5]], query_ids=[1, 2], gallery_ids=[1])
    assert scores.metrics["dir_far10"] == 1 and scores.intervals["dir_far10"] == (0, 1)
    assert set(scores.dir_curve["low"]) == {0} and scores.difference_intervals(scores)["dir_far1"] == (-1, 1)


def test_each_seed_and_fold_has_its_own_threshold():
    first, arrays = open_score(**searches()), searches(1)
    second = open_score(**arrays | {"distances": 100 + arrays["distances"]})
    mean = (first.metrics["dir_far10"] + second.metrics["dir_far10"]) / 2
    (a,), (b,) = first.trials, second.trials
    for other in (b, replace(b, fold=2)):
        assert summarise([a, other]).metrics["dir_far10"] == pytest.approx(mean)
    assert len(summarise([a, replace(b, trial=2)]).thresholds["dir_far10"]) == 1
    assert summarise([a, a]).intervals["dir_far10"] == pytest.approx(first.intervals["dir_far10"])


def test_a_resample_scores_as_its_people_written_out_do():
    rng, rates = np.random.default_rng(0), np.array([0.01, 0.1, 0.35, 1])
    people, absent_people = rng.integers(12, size=(2, 60))
    hits, matches, absent = rng.integers(3, size=60) / 2, rng.integers(20, size=60), rng.integers(5, 30, 60)
    model = ModelQueries(people, np.full(60, 1 / 60), hits, matches, absent_people, np.sort(absent))
    counts = rng.integers(3, size=(10, 13))
    plain, with_unseen = model.resampled(counts.astype(float), rates)
    for drawn, found in zip(counts, plain, strict=True):
        mated = np.c_[matches, hits].repeat(drawn[people], axis=0)
        strangers = np.sort(absent).repeat(drawn[absent_people])
        assert found == pytest.approx([brute_force.identification_rate(mated, strangers, r) for r in rates])
    assert (with_unseen <= plain).all() and (with_unseen < plain).any()
    assert (with_unseen == plain)[counts[:, -1] == 0].all()


def test_stored_distances_come_back_exactly_and_damage_is_refused():
    (trial,) = open_score(**searches()).trials
    stored = trial.to_dict()
    assert TrialRanks.from_dict(stored) == trial
    own = stored["open_set"]
    not_finite = replace(trial, absent_distances=trial.absent_distances * np.nan).to_dict()["open_set"]
    for damaged in (own | {"absent": own["absent"][1:]}, own | {"absent": own["absent"] * 2}, not_finite, 7):
        with pytest.raises(UserError, match="damaged"):
            TrialRanks.from_dict(stored | {"open_set": damaged})


def test_an_open_set_needs_absent_queries_and_a_rule():
    with pytest.raises(UserError, match="there are none"):
        open_score(distances=[[0.1, 0.9], [0.8, 0.2]], query_ids=[1, 2], gallery_ids=[1, 2])
    with pytest.raises(UserError, match="--protocol open-set"):
        score(protocol="multi-shot", open_set=True)


def test_absent_people_labelled_as_junk_are_told_so():
    labels = {
        "query_ids": [1, 2, -1],
        "gallery_ids": [1, 2],
        "query_cameras": [1] * 3,
        "gallery_cameras": [2] * 2,
    }
    with pytest.raises(reidbench.UserError, match="id -1 are junk"):
        reidbench.score(distances=1 - np.eye(3, 2), **labels, rule="market", open_set=True)
