"""Tracks as the unit on either side, against plain loops."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import brute_force
import reidbench
from made_up import protocol_file
from reidbench import EmbeddingMethod, Method, UserError
from reidbench.data.open import open_dataset
from reidbench.runs.verification import load_sound_record
from toy_methods import CALLS, Thumbnail

SMALL = {"identities": 4, "train_identities": 0, "val_identities": 0, "cameras": 3, "frames": 4}
THREE_FRAMES = "[probes]\nframes = 3\n[gallery]\nframes = 3\n"


class Motion(EmbeddingMethod):
    """It depends on the order of the frames."""

    metric = "euclidean"
    reusable = True

    def embed_clips(self, clips):
        CALLS.append(("clips", len(clips)))
        return np.stack([np.arange(1, len(clip) + 1) @ Thumbnail().embed(clip) for clip in clips])


class NoVectors(Method):
    def describe(self, images):
        return [{"vector": vector} for vector in Thumbnail().embed(images)]

    def distances(self, probes, gallery):
        sides = (np.array([signature["vector"] for signature in side]) for side in (probes, gallery))
        return brute_force.distance_matrix(*sides, "cosine")


@pytest.fixture(scope="module")
def tracks():
    """The vectors of each (identity, camera, modality), frame by frame, and the dark cameras."""
    data, found = open_dataset("simulator-tracks", SMALL), defaultdict(list)
    for entry in data.entries:
        found[entry.identity, entry.camera, entry.modality] += [
            Thumbnail().embed([data.reader.image(entry)])[0]
        ]
    return {key: np.array(vectors) for key, vectors in found.items()}, data.dark_cameras


def run(method, text=THREE_FRAMES, extends="tracks", **options):
    protocol = protocol_file(text, extends)
    return reidbench.run(method, protocol, data="simulator-tracks", data_options=SMALL, **options)


def between(metric="cosine", pool=np.mean, of=lambda frames: frames):
    return lambda a, b: pool(brute_force.distance_matrix(of(a), of(b), metric))


MEAN_VECTORS = between(of=lambda frames: frames.mean(axis=0, keepdims=True))


def expected(tracks, distance, sources=("visible",), targets=("infrared",), cut=lambda frames: [frames[:3]]):
    vectors, dark = tracks
    probes = [
        (key, part)
        for key, frames in vectors.items()
        if key[2] in sources and not (key[2] == "visible" and key[1] in dark)
        for part in cut(frames)
    ]
    gallery = [(key, frames[:3]) for key, frames in vectors.items() if key[2] in targets]
    matrix = np.array([[distance(a, b) for _, b in gallery] for _, a in probes])
    labels = [[key[place] for key, _ in side] for place in (0, 1) for side in (probes, gallery)]
    found, *_ = brute_force.evaluate("market", "step", matrix, *labels)
    return pytest.approx([found["rank1"], found["map"]], abs=1e-6)


def figures(scores):
    return [scores.metrics["rank1"], scores.metrics["map"]]


@pytest.mark.parametrize(
    ("pooling", "distance"), [("vectors", MEAN_VECTORS), ("mean", between()), ("min", between(pool=np.min))]
)
def test_the_protocol_pools_the_frames(tracks, pooling, distance):
    assert figures(run(Thumbnail, f'frame_pooling = "{pooling}"\n{THREE_FRAMES}')) == expected(
        tracks, distance
    )


def test_a_method_without_vectors_gets_the_mean_distance(tracks):
    result = run(NoVectors)
    assert figures(result) == expected(tracks, between())
    assert any("no vectors to average" in note for note in result.record.notes)


def test_images_can_query_tracks(tracks):
    result = run(Thumbnail, '[probes]\nunit = "image"\nframes = "all"\n[gallery]\nframes = 3')
    assert figures(result) == expected(tracks, MEAN_VECTORS, cut=lambda frames: frames[:, None])


def test_a_clip_method_gets_each_clip_in_order(tracks):
    result = run(Motion, out="results")
    weighted = between("euclidean", of=lambda frames: (np.arange(1, 4) @ frames)[None])
    assert figures(result) == expected(tracks, weighted)
    assert result.files["matches"].exists()


def test_a_clip_method_also_runs_on_images():
    options = {"data_options": {"identities": 4, "train_identities": 0, "val_identities": 0}}
    plain = type("Plain", (Thumbnail,), {"metric": "euclidean"})
    assert reidbench.run(Motion, "single-shot", **options).metrics == pytest.approx(
        reidbench.run(plain, "single-shot", **options).metrics
    )


def test_cached_clips_are_reused_only_for_the_same_frames(monkeypatch):
    monkeypatch.setattr("reidbench.runs.signatures.WORTH_KEEPING_SECONDS", 0)

    def clips_described(text):
        CALLS.clear()
        metrics = run(f"{__name__}:Motion", text).metrics
        return sum(count for kind, count in CALLS if kind == "clips"), metrics

    (first, metrics), (again, same) = clips_described(THREE_FRAMES), clips_described(THREE_FRAMES)
    assert again < first
    assert same == metrics
    assert clips_described(THREE_FRAMES.replace("3", "2"))[0] == first


def test_a_mixed_gallery_has_results_by_pair_of_modalities(tracks):
    both = ("visible", "infrared")
    scores = load_sound_record(run(Thumbnail, extends="tracks-mixed", out="results").files["record"]).scores
    assert figures(scores) == expected(tracks, MEAN_VECTORS, both, both)
    for source, target in itertools.product(both, repeat=2):
        part = scores.by_modality[f"{source}-to-{target}"]
        assert figures(part) == expected(tracks, MEAN_VECTORS, [source], [target])
    reidbench.leaderboard("results")
    with open("results/index.html", encoding="utf-8") as page:
        assert "Infrared to visible, mAP" in page.read()


def test_a_track_never_matches_its_own_twin():
    scores = run(Thumbnail, f'rule = "plain"\n{THREE_FRAMES}', "tracks-mixed").record.scores
    assert set(scores.trials[0].match_counts) == {4}  # two other cameras, in two modalities
    assert scores.query_kinds.keys() == {"other_camera"}


@pytest.mark.parametrize("pooling", ["vectors", "min"])
def test_re_ranking_one_pair_of_modalities_sees_no_other(pooling):
    text = f'frame_pooling = "{pooling}"\n{THREE_FRAMES}'
    mixed = run(Thumbnail, text, "tracks-mixed", rerank=True).record.scores
    assert figures(mixed.by_modality["visible-to-infrared"]) == figures(run(Thumbnail, text, rerank=True))


def test_data_without_tracks_is_refused():
    with pytest.raises(UserError, match=r"whole tracks.*Fill in `track`"):
        reidbench.run("hog", "tracks")


def test_simulated_tracks_move_smoothly_and_have_images_of_their_own(tracks):
    steps = [np.abs(np.diff(frames, axis=0)).mean() for key, frames in tracks[0].items()]
    firsts = np.array([frames[0] for key, frames in tracks[0].items() if key[2] == "infrared"])
    assert 0 < min(steps) <= np.median(steps) < np.abs(np.diff(firsts, axis=0)).mean() / 2
    paths = [
        {entry.path for entry in open_dataset(name, {"identities": 4}).entries}
        for name in ("simulator", "simulator-tracks")
    ]
    assert paths[0].isdisjoint(paths[1])  # the content keys follow the paths
