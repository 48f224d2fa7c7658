"""Distances from features, from a method's own function, and after re-ranking."""

import threading

import numpy as np
import pytest

import brute_force
from made_up import reference
from reidbench import UserError, score
from reidbench.scoring.distances import BlockDistances, FeatureDistances, pairwise_distances
from reidbench.scoring.rerank import RerankedDistances
from reidbench.scoring.reranking import Reranking

every_metric = pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@every_metric
@pytest.mark.parametrize("offset", [0, 1000])
def test_distances_are_true_near_and_far_from_the_origin(metric, offset):
    a, b = normal(70, 33) + offset, normal(45, 33) + offset
    assert pairwise_distances(a, b, metric) == pytest.approx(
        brute_force.distance_matrix(a, b, metric), rel=1e-5, abs=1e-5 if metric == "dot" else 0
    )


def test_inner_products_far_from_the_origin_keep_their_small_differences():
    a, b = normal(70, 33) + 10_000, normal(45, 33) + 10_000
    assert pairwise_distances(a, b, "dot") == pytest.approx(
        brute_force.distance_matrix(a, b, "dot"), abs=1e-3
    )


def test_under_dot_length_counts_and_a_zero_vector_is_allowed():
    arrays = {"query_features": [[1, 0]], "gallery_features": [[1, 0], [3, 3], [0, 0]], "rule": "plain"}
    assert score(query_ids=[1], gallery_ids=[2, 1, 3], metric="dot", **arrays).metrics["rank1"] == 1


@every_metric
def test_the_nearest_of_an_images_vectors_counts(metric):
    a, b = normal(40, 3, 8), normal(9, 2, 8)
    every = brute_force.distance_matrix(a.reshape(-1, 8), b.reshape(-1, 8), metric).reshape(40, 3, 9, 2)
    assert pairwise_distances(a, b, metric) == pytest.approx(every.min(axis=(1, 3)), abs=1e-5)
    assert pairwise_distances(a, b[:, 0], metric) == pytest.approx(every[..., 0].min(axis=1), abs=1e-5)


@every_metric
@pytest.mark.parametrize("probes", [1, 5, 70])
def test_identical_gallery_vectors_tie_exactly(metric, probes):
    gallery = normal(103, 301)
    copies = [0, 17, 64, 100, 101, 102]
    gallery[copies] = gallery[0]
    tied = pairwise_distances(normal(probes, 301), gallery, metric)[:, copies]
    assert (tied == tied[:, :1]).all()


@every_metric
def test_binary_codes_tie_as_their_hamming_distances_do(metric):
    a, b = np.sign(normal(30, 48)), np.sign(normal(90, 48))
    labels = {"rule": "plain", "query_ids": np.arange(30) % 9, "gallery_ids": np.arange(90) % 9}
    from_codes = score(query_features=a, gallery_features=b, metric=metric, **labels)
    assert from_codes.trials == score(distances=(a[:, None] != b).sum(axis=2), **labels).trials


@every_metric
@pytest.mark.parametrize("rerank", [False, True])
def test_constant_features_score_chance(metric, rerank):
    features, ids = np.tile(normal(77), (61, 1)), np.arange(61) // 3
    arrays = {"query_features": features, "gallery_features": features, "query_ids": ids, "gallery_ids": ids}
    scores = score(rule="plain", metric=metric, rerank=rerank, **arrays)
    assert scores.metrics == scores.chance


@every_metric
def test_torch_products_agree_and_ignore_the_callers_low_precision(metric):
    import torch

    a, b = normal(50, 64), normal(40, 64)
    on_device = FeatureDistances(torch.tensor(a, requires_grad=True), b, metric, torch.device("cpu"))
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        with torch.autocast("cpu", torch.bfloat16):
            block = on_device.block(np.arange(50))
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before
    assert block == pytest.approx(brute_force.distance_matrix(a, b, metric), abs=1e-5)


def test_a_methods_function_gets_each_row_once_in_small_blocks_on_one_thread():
    calls = []

    def function(rows):
        calls.append((threading.get_ident(), rows))
        return np.zeros((len(rows), 5), np.uint8)

    distances = BlockDistances(function, (700, 5))
    distances.spread(lambda rows: len(distances.block(rows)), [np.arange(600), np.arange(600, 700)], 700, "")
    assert {thread for thread, _ in calls} == {threading.get_ident()}
    assert max(len(rows) for _, rows in calls) <= 256
    assert np.array_equal(np.concatenate([rows for _, rows in calls]), np.arange(700))


@pytest.mark.parametrize(
    ("result", "problem"),
    [(np.zeros((3, 2)), r"shape \(3, 2\)"), ([[0, 0, 0], [0, np.nan, 0]], "Row 9"), (None, "real numbers")],
)
def test_a_methods_bad_distances_are_refused(result, problem):
    with pytest.raises(UserError, match=problem):
        BlockDistances(lambda rows: result, (10, 3)).block(np.array([8, 9]))


@every_metric
@pytest.mark.parametrize(("queries", "gallery"), [(70, 110), (3, 9), (1, 2)])
def test_sparse_reranking_equals_the_dense_definition(metric, queries, gallery):
    arrays = reference("plain")
    a, b = arrays["query_features"][:queries], arrays["gallery_features"][:gallery]
    block = RerankedDistances(a, b, metric).block(np.arange(queries))
    assert block == pytest.approx(brute_force.reranked(a, b, metric), abs=1e-5)


@every_metric
@pytest.mark.parametrize(("k1", "k2", "share"), [(7, 1, 0.0), (5, 12, 0.5), (1, 2, 0.9), (30, 6, 1.0)])
def test_reranking_follows_its_options(metric, k1, k2, share):
    a, b = normal(30, 6), normal(50, 6)
    options = Reranking.chosen(False, {"k1": str(k1), "k2": k2, "lambda": share})
    block = RerankedDistances(a, b, metric, options=options).block(np.arange(30))
    assert block == pytest.approx(brute_force.reranked(a, b, metric, k1, k2, share), abs=1e-5)


def test_reranking_unit_vectors_by_dot_is_reranking_by_cosine():
    a, b = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (normal(30, 6), normal(50, 6)))
    by_dot, by_cosine = (RerankedDistances(a, b, metric).block(np.arange(30)) for metric in ("dot", "cosine"))
    assert by_dot == pytest.approx(by_cosine, abs=1e-5)


@pytest.mark.parametrize("options", [{"k1": 0}, {"k2": 2.5}, {"k1": 201}, {"lambda": "nan"}, {"k": 3}, [20]])
def test_bad_reranking_options_are_refused(options):
    with pytest.raises(UserError, match="e-ranking"):
        Reranking.chosen(True, options)


def test_reranking_refuses_what_it_cannot_do():
    with pytest.raises(UserError, match="one vector for each image"):
        RerankedDistances(normal(4, 2, 3), normal(4, 3), "cosine")
    with pytest.raises(UserError, match="at most 500,000"):
        RerankedDistances(np.ones((500_000, 1)), np.ones((1, 1)), "cosine")
