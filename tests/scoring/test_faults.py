"""Inputs on which other evaluators go wrong."""

import tracemalloc

import numpy as np
import pytest

from made_up import reference
from reidbench import UserError, score

SMALL = {"distances": [[0.1, 0.3, 0.2], [0.3, 0.2, 0.1]], "query_ids": [0, 1], "gallery_ids": [0, 0, 1]}


def test_cmc_never_falls_when_lists_differ_in_length():
    scores = score(rule="market", query_cameras=[0, 0], gallery_cameras=[0, 1, 1], **SMALL)
    assert list(scores.cmc) == [0.5, 1, 1]


def test_one_camera_everywhere_is_blamed_on_the_cameras():
    with pytest.raises(UserError, match=r"query cameras: 7; gallery cameras: 7.*--rule plain"):
        score(rule="market", query_cameras=[7, 7], gallery_cameras=[7, 7, 7], **SMALL)


def test_queries_without_a_match_are_counted_and_shown(cli):
    np.savez("input.npz", **SMALL | {"query_ids": [0, 9]})
    assert "1 valid and 1 skipped" in cli("score", "input.npz", "--rule", "plain").stdout


@pytest.mark.parametrize(("ap", "expected"), [("step", 1 / 2), ("trapezoid", 1 / 3)])
def test_the_result_names_its_ap(ap, expected):
    result = score(rule="plain", ap=ap, distances=[[1, 2, 3, 4]], query_ids=[1], gallery_ids=[0, 1, 0, 1])
    assert (result.to_dict()["ap"], result.metrics["map"]) == (ap, pytest.approx(expected))


@pytest.mark.parametrize("place", range(4))
def test_equal_distances_score_the_same_in_any_order(place):
    metrics = score(rule="plain", distances=np.ones((1, 4)), query_ids=[place], gallery_ids=range(4)).metrics
    assert (metrics["rank1"], metrics["map"]) == pytest.approx((0.25, 25 / 48))


@pytest.mark.parametrize("name", ["query_features", "gallery_features"])
@pytest.mark.parametrize(
    ("value", "problem"), [(np.nan, "NaN"), (-np.inf, "infinite"), (0, "zero vector"), (1e30, "Rescale")]
)
def test_bad_features_are_refused_by_their_first_row(name, value, problem):
    arrays = reference("plain")
    arrays[name][[17, 250]] = value
    with pytest.raises(UserError, match=rf"Row 17 of {name}.*{problem}"):
        score(rule="plain", **arrays)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_bad_distances_are_refused_even_where_no_metric_reads_them(value):
    matrix = np.ones((200, 3))
    matrix[[70, 150], 2] = value
    with pytest.raises(UserError, match="Row 70 of distances"):
        score(rule="plain", distances=matrix, query_ids=range(200), gallery_ids=range(3))


def test_half_precision_features_are_scored_in_float32():
    import torch

    arrays = reference("plain")
    for dtype in (torch.float16, torch.bfloat16):
        half = {name: torch.tensor(array).to(dtype) for name, array in arrays.items() if "features" in name}
        widened = {name: tensor.float().numpy() for name, tensor in half.items()}
        assert score(rule="plain", **arrays | half).trials == score(rule="plain", **arrays | widened).trials
    half = {name: array.astype(np.float16) for name, array in arrays.items() if "features" in name}
    assert score(rule="plain", **arrays | half).metrics["map"] == pytest.approx(0.8047186, abs=2e-4)


@pytest.mark.parametrize("rerank", [False, True])
def test_euclidean_features_far_from_the_origin_keep_their_ranks(rerank):
    arrays, options = reference("plain"), {"rule": "plain", "metric": "euclidean", "rerank": rerank}
    moved = {name: array + 1000 for name, array in arrays.items() if "features" in name}
    expected = score(**options, **arrays).metrics
    assert score(**options, **arrays | moved).metrics == pytest.approx(expected, abs=1e-3)


def test_the_distance_matrix_is_never_held_whole():
    features, ids = np.random.default_rng(0).random((15_000, 4), np.float32), np.arange(15_000)
    arrays = {"query_features": features, "gallery_features": features, "query_ids": ids, "gallery_ids": ids}
    arrays["gallery_features"] = features[::-1].copy()
    tracemalloc.start()
    score(rule="plain", **arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000 * 15_000 * 4 / 2


def test_sysu_hides_all_of_camera_2_from_camera_3():
    labels = {"query_ids": [1], "query_cameras": [3], "gallery_ids": [0, 1, 2], "gallery_cameras": [2, 1, 1]}
    assert score(rule="sysu", distances=[[0.1, 0.2, 0.3]], **labels).metrics["rank1"] == 1


def test_both_sides_share_one_numbering_of_cameras():
    (trial,) = score(rule="market", query_cameras=list("bc"), gallery_cameras=list("bac"), **SMALL).trials
    assert (list(trial.match_cameras), list(trial.match_ranks), trial.skipped) == (["a"], [2], 1)


def test_labels_match_across_types_but_text_is_not_read_as_numbers():
    mixed = {"query_ids": [0.0, 1.0], "gallery_ids": [b"0", b"0", b"1"]}
    assert score(rule="plain", **SMALL | mixed).trials == score(rule="plain", **SMALL).trials
    with pytest.raises(UserError, match="queries have 0, 1, and the gallery has 00, 01"):
        score(rule="plain", as_given="labels", **SMALL | {"gallery_ids": ["00", "00", "01"]})


def test_map_counts_matches_beyond_the_top_twenty():
    ids = np.isin(np.arange(100), [0, 99]).astype(int)
    assert score(rule="plain", distances=[range(100)], query_ids=[1], gallery_ids=ids).metrics["map"] == 0.51
