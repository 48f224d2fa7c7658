"""The FAISS layer."""

from pathlib import Path

import numpy as np
import pytest

import brute_force
from reidbench import UserError
from reidbench.scoring.neighbours import VectorIndex, nearest_in_block


def nearest(probes, gallery, k, metric):
    return VectorIndex.build(gallery, metric).search(probes, k)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize(("k", "offset"), [(5, 0), (5, 1000), (99, 0)])
def test_lists_are_exact_even_far_from_the_origin_or_longer_than_the_gallery(metric, k, offset):
    probes, gallery = normal(25, 16) + offset, normal(30, 16) + offset
    truth = brute_force.distance_matrix(probes, gallery, metric)
    for distances, indices in (nearest(probes, gallery, k, metric), nearest_in_block(truth, k)):
        assert np.array_equal(indices, np.argsort(truth)[:, :k])
        assert distances == pytest.approx(np.sort(truth)[:, :k], rel=1e-4, abs=1e-5 if metric == "dot" else 0)


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_an_image_with_several_vectors_is_listed_once(metric):
    probes, gallery = normal(6, 3, 4), normal(20, 2, 4)
    every = brute_force.distance_matrix(probes.reshape(-1, 4), gallery.reshape(-1, 4), metric)
    truth = every.reshape(6, 3, 20, 2).min(axis=(1, 3))
    assert np.array_equal(nearest(probes, gallery, 7, metric).indices, np.argsort(truth)[:, :7])


def test_ties_in_a_block_go_to_the_earlier_column():
    block = np.random.default_rng(0).integers(3, size=(20, 50)).astype(np.float32)
    assert np.array_equal(nearest_in_block(block, 25).indices, np.argsort(block, kind="stable")[:, :25])


def test_the_largest_float_is_listed_like_any_other():
    block = np.array([[np.finfo(np.float32).max, 1, np.finfo(np.float32).max, 2]], np.float32)
    assert nearest_in_block(block, 4).indices.tolist() == [[1, 3, 0, 2]]


def test_a_gpu_is_used_only_up_to_its_longest_list(monkeypatch):
    import faiss

    asked = []

    class MockGpuIndex:
        def __init__(self, index):
            self.index = index

        def search(self, points, k):
            asked.append(k)
            return self.index.search(points, k)

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", MockGpuIndex)
    index = VectorIndex.build(np.arange(3000)[:, None], "euclidean")
    for k in (2048, 2049):
        assert np.array_equal(index.search([[0]], k).indices[0], np.arange(k))
    assert asked == [2048]


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_the_approximate_index_finds_most_neighbours_and_never_pads(metric):
    probes, gallery = normal(30, 6), normal(3000, 6)
    index = VectorIndex.build(gallery, metric, approximate=True)
    assert index.index.nprobe < index.index.nlist
    assert np.mean(index.search(probes, 5).indices == nearest(probes, gallery, 5, metric).indices) > 0.8
    assert sorted(index.search(probes[:1], 5000).indices[0]) == list(range(3000))


@pytest.mark.parametrize("approximate", [False, True])
def test_a_saved_index_answers_as_before_and_a_damaged_one_is_refused(approximate):
    probes, path = normal(4, 6) + 50, Path("café/gallery.index")
    index = VectorIndex.build(normal(1100, 2, 6) + 50, "euclidean", approximate)
    index.save(path)
    loaded = VectorIndex.load(path)
    assert (loaded.index.ntotal, loaded.per_image, hasattr(loaded.index, "nprobe")) == (2200, 2, approximate)
    assert np.array_equal(loaded.search(probes, 30), index.search(probes, 30))
    with pytest.raises(UserError, match="5 dimensions and the gallery has 6"):
        loaded.search(normal(1, 5), 1)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="Delete it"):
        VectorIndex.load(path)
