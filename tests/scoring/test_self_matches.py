"""Queries that are in the gallery are caught in every form of input, and good methods are not."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import rankdata, zscore

import brute_force
from reidbench import UserError, score

RANDOM = np.random.default_rng(0)
PEOPLE = RANDOM.normal(size=(50, 16))
QUERIES, GALLERY = (PEOPLE[np.arange(size) % 50] + RANDOM.normal(size=(size, 16)) for size in (50, 200))
IDS = {"query_ids": np.arange(50), "gallery_ids": np.arange(200) % 50}

# Each keeps the order within a row of cosine distances.
RESCALED = {
    "softmax": lambda d: {"similarities": softmax(-d / 0.05, axis=1)},
    "sharp softmax": lambda d: {"similarities": softmax(-d / 0.01, axis=1)},
    "sigmoid": lambda d: {"similarities": expit(20 * (0.5 - d))},
    "1 - sigmoid": lambda d: {"distances": expit(20 * (d - 0.5))},
    "by the row's maximum": lambda d: {"distances": d / d.max(axis=1, keepdims=True)},
    "less the row's minimum": lambda d: {"distances": d - d.min(axis=1, keepdims=True)},
    "0 to 1": lambda d: {"distances": (d - d.min(axis=1, keepdims=True)) / np.ptp(d, axis=1, keepdims=True)},
    "z-scores": lambda d: {"distances": zscore(d, axis=1)},
    "ranks": lambda d: {"distances": rankdata(d, axis=1)},
    "shifted": lambda d: {"distances": 3 * d + 7},
}


def right_metrics(distances, query_ids, gallery_ids, hidden=None):
    """`hidden` has each query's own column. The market rule hides it if each image has its own camera."""
    cameras = {"gallery_cameras": np.arange(len(gallery_ids))}
    cameras["query_cameras"] = np.full(len(query_ids), -1) if hidden is None else hidden
    ids = {"query_ids": query_ids, "gallery_ids": gallery_ids}
    return pytest.approx(brute_force.evaluate("market", "step", distances=distances, **ids, **cameras)[0])


@pytest.mark.parametrize("images", [6, 60])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("name", ["similarities", "distances"])
def test_a_symmetric_matrix_with_the_same_labels_on_both_sides(name, dtype, images):
    ids = np.arange(images) // 2
    features = GALLERY[:images] * RANDOM.uniform(0.5, 2, (images, 1))
    products = (features @ features.T * RANDOM.normal(1, 1e-7, (images, images))).astype(dtype)
    arrays = {name: products if name == "similarities" else -products, "query_ids": ids, "gallery_ids": ids}
    with pytest.raises(UserError, match=f"{images} of {images} queries seem to be in the gallery"):
        score(rule="plain", **arrays)
    hidden = score(rule="plain", self_matches="hide", **arrays)
    assert hidden.metrics == right_metrics(-products, ids, ids, np.arange(images))
    cameras = dict.fromkeys(("query_cameras", "gallery_cameras"), np.arange(images))
    assert score(rule="market", **arrays, **cameras).metrics == hidden.metrics


def test_constant_and_perfect_matrices_are_symmetric_without_self_matches():
    ids = np.arange(40) // 4
    assert (
        score(rule="plain", distances=ids[:, None] != ids, query_ids=ids, gallery_ids=ids).metrics["map"] == 1
    )
    constant = score(rule="plain", distances=np.zeros((40, 40)), query_ids=ids, gallery_ids=ids)
    assert constant.metrics["rank1"] == pytest.approx(0.1)


@pytest.mark.parametrize("form", RESCALED)
@pytest.mark.parametrize(("shots", "noise"), [(1, 0.2), (1, 0.5), (4, 0.3)])
def test_rescaled_distances_of_a_good_method_are_scored(form, shots, noise):
    random, ids = np.random.default_rng(1), np.arange(50 * shots) % 50
    sides = (PEOPLE[people] + random.normal(0, noise, (len(people), 16)) for people in (np.arange(50), ids))
    distances = brute_force.distance_matrix(*sides, "cosine")
    scores = score(rule="plain", query_ids=np.arange(50), gallery_ids=ids, **RESCALED[form](distances))
    assert scores.metrics == right_metrics(distances, np.arange(50), ids)


@pytest.mark.parametrize("form", [*RESCALED, "inner products"])
def test_a_subset_of_the_gallery_is_caught_however_it_is_rescaled(form):
    rows, ids = np.random.default_rng(2).permutation(200)[:50], IDS["gallery_ids"]
    distances = brute_force.distance_matrix(GALLERY[rows], GALLERY, "cosine" if form in RESCALED else "dot")
    arrays = RESCALED[form](distances) if form in RESCALED else {"similarities": -distances}
    arrays |= {"rule": "plain", "query_ids": ids[rows], "gallery_ids": ids}
    with pytest.raises(UserError, match="50 of 50 queries seem to be in the gallery"):
        score(**arrays)
    assert score(**arrays, self_matches="hide").metrics == right_metrics(distances, ids[rows], ids, rows)


@pytest.mark.parametrize("form", ["softmax", "0 to 1", "z-scores", "ranks"])
def test_a_rescaled_matrix_of_a_set_against_itself_is_caught_in_half_precision(form):
    ids, distances = IDS["gallery_ids"], brute_force.distance_matrix(GALLERY, GALLERY, "cosine")
    arrays = {name: matrix.astype(np.float16) for name, matrix in RESCALED[form](distances / 3).items()}
    with pytest.raises(UserError, match="200 of 200 queries seem to be in the gallery"):
        score(rule="plain", query_ids=ids, gallery_ids=ids, **arrays)


def test_a_nearly_perfect_method_on_few_people_has_no_self_matches():
    random, ids = np.random.default_rng(0), np.arange(48) % 12
    sides = (PEOPLE[ids] + random.normal(0, 0.02, (48, 16)) for _ in range(2))
    distances = brute_force.distance_matrix(*sides, "cosine")
    assert score(rule="plain", distances=distances, query_ids=ids, gallery_ids=ids).metrics["map"] == 1


def test_a_method_that_gives_all_queries_one_order_has_no_self_matches():
    random, ids = np.random.default_rng(0), np.arange(50)
    distances = random.random((50, 1)) + random.random(50)
    scores = score(rule="plain", distances=distances, query_ids=ids, gallery_ids=ids)
    assert scores.metrics["rank1"] == pytest.approx(1 / 50)


def test_hiding_is_refused_where_a_matrix_shows_nothing_to_hide():
    distances = brute_force.distance_matrix(QUERIES, GALLERY, "cosine")
    with pytest.raises(UserError, match="none can be hidden"):
        score(rule="plain", distances=distances, self_matches="hide", **IDS)


@pytest.mark.parametrize(
    "form", ["features", "rounded", "scaled", "cosine", "euclidean", "negated", "similar"]
)
@pytest.mark.parametrize("inside", [50, 10])
def test_queries_in_the_gallery(form, inside):
    rows = np.random.default_rng(2).permutation(200)[:50]
    queries, ids = GALLERY[rows], IDS | {"query_ids": IDS["gallery_ids"][rows]}
    queries[inside:] += np.random.default_rng(3).normal(size=(50 - inside, 16))
    if form == "rounded":
        queries = queries.astype(np.float16).astype(float)
    metric = "euclidean" if form == "euclidean" else "cosine"
    distances = brute_force.distance_matrix(queries, GALLERY, metric)
    arrays = {
        "features": {"query_features": queries, "gallery_features": GALLERY},
        "rounded": {"query_features": queries.astype(np.float16), "gallery_features": GALLERY},
        "scaled": {"query_features": 3 * queries, "gallery_features": GALLERY},
        "negated": {"distances": distances - 1},
        "similar": {"similarities": 1 - distances},
    }.get(form, {"distances": distances})
    with pytest.raises(UserError, match=f"{inside} of 50 queries seem to be in the gallery"):
        score(rule="plain", **arrays, **ids)

    # The market rule hides a query's own row if each image has a camera of its own.
    cameras = {
        "query_cameras": np.where(np.arange(50) < inside, rows, 999),
        "gallery_cameras": np.arange(200),
    }
    for choice, rule in (("hide", "market"), ("keep", "plain")):
        expected = brute_force.evaluate(rule, "step", distances=distances, **ids, **cameras)[0]
        scores = score(rule="plain", self_matches=choice, **arrays, **ids)
        assert scores.metrics == pytest.approx(expected, abs=1e-3)
    assert not score(rule="market", **arrays, **ids, **cameras).notes


def test_perfect_and_coarse_methods_are_not_taken_for_self_matches():
    for points in (np.eye(50), PEOPLE):
        arrays = {"query_features": points, "gallery_features": points[IDS["gallery_ids"]]}
        assert score(rule="plain", **arrays, **IDS).metrics["map"] == 1
    codes = {"query_features": np.sign(QUERIES[:, :8]), "gallery_features": np.sign(GALLERY[:, :8])}
    assert score(rule="plain", **codes, **IDS).queries["valid"] == 50
