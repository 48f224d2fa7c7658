"""The histograms of distances and the t-SNE."""

import numpy as np
import PIL.Image
import pytest

import built
import reidbench
from reidbench.protocol.rules import RULES
from reidbench.protocol.trial import Trial
from reidbench.report.pictures.figures import save_figures
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.scoring.distances import FeatureDistances, MatrixDistances
from reidbench.scoring.matches import GroundTruth, numbered
from reidbench.scoring.rerank import RerankedDistances

RNG = np.random.default_rng(0)
IDS, CAMERAS = (np.arange(48) % 12, np.arange(60) % 12), (RNG.choice([3, 6], 48), RNG.choice([2, 3, 4], 60))
FEATURES = tuple(RNG.normal(size=(len(ids), 5)) for ids in IDS)
GALLERY = np.arange(5, 60)


def scored(rule, distances, **more):
    truth = GroundTruth(RULES[rule], numbered(*IDS, "ids"), numbered(*CAMERAS, "cameras"))
    return ScoredTrial(Trial(1, np.arange(48), np.arange(49), GALLERY), truth, distances, **more)


@pytest.mark.parametrize("rule", ["plain", "sysu", "market"])
def test_the_histograms_hold_the_cross_modality_pairs_that_the_rule_allows(rule):
    matrix, modalities = RNG.random((48, 60)), np.where(np.arange(60) < 12, "infrared", "visible")
    same, different = [], []
    for query in range(48):
        for image in GALLERY:
            is_same, cameras = IDS[0][query] == IDS[1][image], (CAMERAS[0][query], CAMERAS[1][image])
            hidden = {"plain": False, "sysu": cameras == (3, 2), "market": is_same and cameras == (3, 3)}
            if modalities[image] == "visible" and not hidden[rule]:
                (same if is_same else different).append(matrix[query, image])
    found = scored(rule, MatrixDistances(matrix), modalities=("infrared", modalities)).pair_distances()
    assert found.cross_modality
    assert sorted(found.same) == sorted(same) and sorted(found.different) == sorted(different)


@pytest.mark.parametrize("rule", ["plain", "sysu", "market"])
def test_the_nearest_images_are_those_of_a_plain_sort(rule):
    matrix = RNG.integers(0, 9, (48, 60)).astype(float)  # with ties
    for query, found in enumerate(scored(rule, MatrixDistances(matrix)).nearest(np.arange(48), 50)):
        cameras, is_same = CAMERAS[1][GALLERY], IDS[1][GALLERY] == IDS[0][query]
        hidden = {"plain": cameras < 0, "sysu": cameras == 2, "market": is_same & (cameras == 3)}[rule]
        kept = GALLERY[~(hidden & (CAMERAS[0][query] == 3))]
        assert found.tolist() == sorted(kept, key=lambda image: matrix[query, image])[:50]


def test_re_ranked_distances_see_only_their_trial():
    found = scored("plain", RerankedDistances(*FEATURES, "cosine")).pair_distances()
    alone = RerankedDistances(FEATURES[0], FEATURES[1][GALLERY], "cosine").block(np.arange(48))
    assert found.same == pytest.approx(alone[IDS[0][:, None] == IDS[1][GALLERY]], abs=1e-6)


def test_a_large_trial_is_sampled():
    found = scored("plain", FeatureDistances(*FEATURES, "cosine")).pair_distances(most=1000)
    assert 500 < len(found.same) + len(found.different) <= 1000


def test_each_point_has_its_images_identity_and_modality():
    sides = {"infrared": 0, "visible": 1}
    trial = scored(
        "plain",
        FeatureDistances(*FEATURES, "euclidean"),
        vectors=FEATURES,
        modalities=tuple(sides),
        metric="euclidean",
    )
    points = trial.points()
    assert len(set(points.identities)) == 10 and len(points.vectors) == 10 * (4 + 5)
    for vector, identity, modality in zip(*points, strict=True):
        side = sides[modality]
        assert IDS[side][(FEATURES[side] == vector).all(axis=1)].tolist() == [int(identity)]


def test_distances_alone_give_only_histograms(tmp_path):
    files = save_figures(scored("plain", MatrixDistances(np.ones((48, 60)))), "$x_", tmp_path / "a.b")
    assert sorted(path.name for path in files.values()) == ["a.b.distances.pdf", "a.b.distances.png"]


def test_run_draws_them_on_request(cli, tmp_path):
    built.sysu(tmp_path / "sysu")
    command = [
        "run",
        "--method",
        "toys:Thumbnail",
        "--set",
        "step=4",
        "--protocol",
        "sysu-all-ye",
        "--data",
        "sysu",
    ]
    assert cli(*command, "--out", "plain").exit_code == cli(*command, "--figures").exit_code == 0
    assert not list(tmp_path.glob("plain/*.pdf"))
    for name in ("distances", "tsne"):
        (pdf,), (png,) = (tmp_path.glob(f"results/*.{name}.{kind}") for kind in ("pdf", "png"))
        assert pdf.read_bytes().startswith(b"%PDF") and b"/Type3" not in pdf.read_bytes()
        with PIL.Image.open(png) as picture:
            assert np.ptp(np.asarray(picture.convert("RGB")), axis=2).max() > 80  # it has coloured marks
    with pytest.raises(reidbench.UserError, match="need a folder"):
        reidbench.run("hog", "multi-shot", figures=True)
