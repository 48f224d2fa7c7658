"""`pseudo_labels` against the formulas on dense matrices, followed by scikit-learn's DBSCAN."""

import tracemalloc

import numpy as np
import pytest
import torch
from sklearn.cluster import DBSCAN

from reidbench import UserError, pseudo_labels
from reidbench.scoring.distances import FeatureDistances
from reidbench.scoring.rerank import nearest_neighbours


def unit_features(images, people=15, noise=0.9):
    random = np.random.default_rng(images)
    features = random.normal(size=(people, 16))[np.arange(images) % people]
    features += random.normal(0, noise, features.shape)
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32)


def dense_labels(features, k1=30, k2=6, eps=0.6, min_samples=4):
    features = features.astype(float)
    order = np.argsort(np.linalg.norm(features[:, None] - features, axis=2))[:, :k1]

    def mutual(count):
        is_near = np.zeros((len(features),) * 2, bool)
        np.put_along_axis(is_near, order[:, :count], True, axis=1)
        return is_near & is_near.T

    full, half = mutual(k1), mutual(round(k1 / 2) + 1)
    is_added = full & (3 * (full * 1 @ half.T) > 2 * half.sum(axis=1))
    weights = (full | (is_added @ half)) * np.exp(2 * features @ features.T)
    weights = (weights / weights.sum(axis=1, keepdims=True))[order[:, :k2]].mean(axis=1)
    jaccard = [1 - np.minimum(row, weights).sum(1) / np.maximum(row, weights).sum(1) for row in weights]
    return DBSCAN(eps=eps, min_samples=min_samples, metric="precomputed").fit_predict(jaccard)


@pytest.mark.parametrize(
    "options", [{}, {"k1": 8, "k2": 2, "min_samples": 3}, {"k1": 15, "k2": 1, "eps": 0.7}, {"k1": 5, "k2": 9}]
)
@pytest.mark.parametrize("shortest", [1, 0.8])  # the mean of two unit vectors is shorter than 1
def test_the_labels_are_those_of_the_dense_formulas(options, shortest):
    features = unit_features(300) * np.linspace(shortest, 1, 300, dtype=np.float32)[:, None]
    labels = pseudo_labels(features, **options)
    assert labels.max() > 2 and labels.dtype == np.int64
    assert labels.tolist() == dense_labels(features, **options).tolist()


def test_long_vectors_and_tensors_give_the_labels_of_unit_vectors():
    features = unit_features(200)
    tensor = torch.tensor(features, requires_grad=True) * torch.linspace(2, 30, 200)[:, None]
    assert pseudo_labels(tensor).tolist() == pseudo_labels(features).tolist()


@pytest.mark.parametrize("images", [1, 3, 20])
def test_fewer_images_than_neighbours(images):
    assert pseudo_labels(unit_features(images)).tolist() == dense_labels(unit_features(images)).tolist()


@pytest.mark.parametrize("candidates", [3400, 1700])
def test_neighbours_across_tiles_with_ties_and_copies(candidates):
    points = np.random.default_rng(0).integers(4, size=(3400, 5)).astype(np.float32)
    found, farthest = nearest_neighbours(FeatureDistances(points, points, "euclidean"), 9, candidates)
    for row in range(0, 3400, 37):
        distances = np.linalg.norm(points - points[row], axis=1)
        assert farthest[row] == pytest.approx(distances.max())
        distances[row] = -1
        assert found[row].tolist() == np.argsort(distances[:candidates], kind="stable")[:9].tolist()


def test_lists_of_tensors_and_small_integers_give_the_same_labels():
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    features = np.repeat(random.normal(size=(4, 16)), 100, axis=0) + random.normal(0, 0.1, (400, 16))
    rows = list(torch.tensor(features, dtype=torch.bfloat16, requires_grad=True))
    assert pseudo_labels(rows, k1=np.int8(127), eps=0.3).tolist() == np.repeat(range(4), 100).tolist()


def test_collapsed_features_build_no_square_matrix():
    pseudo_labels(np.ones((2, 4)))  # loading the compiled loops is not what is measured
    tracemalloc.start()
    labels = pseudo_labels(np.ones((8000, 4)), k1=4, k2=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(labels.tolist()) == {0} and peak < 8000 * 8000 * 4


@pytest.mark.parametrize(
    ("features", "options", "problem"),
    [
        ([[1, 0], [np.nan, 1]], {}, "Row 1 of features.*NaN"),
        ([[1, 0], [0, 0]], {}, "Row 1 of features.*zero vector"),
        (np.ones((0, 4)), {}, "not empty"),
        (np.ones((5, 2, 4)), {}, "one vector for each image"),
        (np.eye(2), {"eps": 1}, "eps is 1"),
        (np.eye(2), {"k1": 0}, "k1 is 0"),
    ],
)
def test_bad_input_is_refused(features, options, problem):
    with pytest.raises(UserError, match=problem):
        pseudo_labels(features, **options)
