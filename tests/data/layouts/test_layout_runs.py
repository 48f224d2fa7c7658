"""Each layout through `reidbench run`: small in every test run, and at its real size under `verify`."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import built
import reidbench
from reidbench import EmbeddingMethod, Image, UserError
from reidbench.data.layouts.sysu import Sysu
from reidbench.data.open import open_dataset
from reidbench.protocol.folds import make_folds
from reidbench.protocol.schema import load_protocol
from reidbench_plugins.background import Background

TINY_HOG = ("--method", "hog", "--set", "height=16", "--set", "width=8", "--set", "cell=2")
TRAINED_ON = []


class Corner(EmbeddingMethod):
    def embed(self, images):
        return np.stack([image.grey()[:16, :8].ravel().copy() for image in images])


class Learner(Corner):
    needs = ("identities",)

    def fit(self, train, val):
        TRAINED_ON.append(frozenset(sample.identity for sample in train))


@pytest.fixture
def queries(cli):
    """Run HOG, require that it finds the people's patterns, and give the number of valid queries."""

    def run(protocol, data, *more):
        result = cli("run", *TINY_HOG, "--protocol", protocol, "--data", data, "--json", *more)
        assert result.exit_code == 0, result.output
        report = json.loads(result.stdout)
        assert report["metrics"]["rank1"] > 0.95
        return report["queries"]["valid"]

    return run


def sizes(protocol, data):
    """Of the probes and the gallery, in each fold's first trial."""
    folds = make_folds(load_protocol(protocol), open_dataset(data))
    return [(len(fold.trials[0].probes), len(fold.trials[0].gallery)) for fold in folds]


@pytest.mark.parametrize(
    ("build", "protocol"),
    [
        (built.sysu, "sysu-all-single"),
        (built.sysu, "sysu-indoor-ye"),
        (built.regdb, "regdb-infrared-to-visible"),
        (built.llcm, "llcm-visible-to-infrared"),
        (built.thermalworld, "multi-shot"),
    ],
)
def test_a_partial_copy_runs_and_its_record_says_so(queries, tmp_path, build, protocol):
    assert queries(protocol, build(tmp_path / "copy"), "--out", "records")
    (record,) = (path.read_text(encoding="utf-8") for path in Path("records").rglob("*.json"))
    assert "This is not the full" in record
    assert ("no camera was excluded" in record) == (build is built.thermalworld)
    assert str(tmp_path) not in record


def test_regdb_trains_afresh_for_each_split(tmp_path):
    TRAINED_ON.clear()
    data = built.regdb(tmp_path / "copy", identities=20)
    reidbench.run(method=f"{__name__}:Learner", protocol="regdb-visible-to-infrared", data=data)
    assert [len(identities) for identities in set(TRAINED_ON)] == [10] * 10


def test_a_method_that_needs_identities_is_told_of_thermalworlds_disjoint_split(tmp_path):
    settings = {
        "method": f"{__name__}:Learner",
        "protocol": "single-shot",
        "data": built.thermalworld(tmp_path / "reid"),
    }
    for train_data in (None, built.thermalworld_voc(tmp_path / "voc")):
        with pytest.raises(UserError, match="split=disjoint"):
            reidbench.run(**settings, train_data=train_data)
    reidbench.run(**settings, data_options={"split": "disjoint"})
    assert len(TRAINED_ON[-1]) == 2


@pytest.mark.verify
@pytest.mark.parametrize("archive", [built.thermalworld_voc, built.thermalworld_translation])
def test_thermalgan_trains_on_thermalworlds_other_archives(tmp_path, archive):
    result = reidbench.run(
        method="thermalgan",
        protocol="multi-shot",
        data=built.thermalworld(tmp_path / "reid"),
        train_data=archive(tmp_path / "frames"),
        set={"g1_steps": 2, "g2_steps": 2, "variants": 2},
    )
    assert len(result.cmc) == 4


@pytest.mark.verify
def test_memory_does_not_grow_with_the_number_of_images(tmp_path):
    """Only the signatures may grow. The background control's are the larger: 1,080 floats each."""
    side = 256

    def peak_bytes(people):
        root, rows = tmp_path / str(people), []
        for person in range(people):
            for modality in ("visible", "infrared"):
                path = built.save(root / f"{modality}{person}.png", np.tile(built.pattern(person), (16, 32)))
                rows.append([path, person, modality])
        manifest = built.write_rows(root / "manifest.csv", rows)
        tracemalloc.start()
        try:
            reidbench.run(method=f"{__name__}:Corner", protocol="single-shot", data=manifest)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(4)  # imports and compiles
    few, many = peak_bytes(600), peak_bytes(1_800)
    print(f"Peak: {few / 1e6:.1f} MB for 1,200 images, {many / 1e6:.1f} MB for 3,600")
    signature = Background().embed([Image(np.zeros((side, side), np.float32), "infrared")]).nbytes
    # Ranking holds a signature as it was made, stacked, and centred.
    beyond_signatures = (many - few) / 2_400 - 3 * signature
    assert (
        beyond_signatures < side * side / 4
    )  # to keep even one modality, at a byte a pixel, takes twice this


@pytest.mark.verify
def test_sysu_at_its_real_size(queries, shared, cli, tmp_path):
    split_files = shared / "data" / "sysu-split"
    images = {key: draws.shape[1] for key, draws in Sysu.official_draws(split_files).items()}
    splits = {s: loadmat(split_files / f"{s}_id.mat")["id"].ravel().tolist() for s in ("train", "test")}
    # The validation list comes only with the images. It is everyone else who is seen in both modalities.
    visible, infrared = ({int(i) for camera, i in images if camera in side} for side in ("1245", "36"))
    splits["val"] = sorted(visible & infrared - {*splits["train"], *splits["test"]})
    data = built.sysu(tmp_path / "copy", splits, images)
    cli("data", "fetch", "sysu-split", "--from", split_files)
    (left_out,) = open_dataset(data).notes  # the people whom only one modality saw are in no list
    assert "exp/ does not list their person" in left_out and open_dataset(data).complete
    for form, gallery, valid in [
        ("all-single", 301, 3_803),
        ("all-multi", 3_010, 3_803),
        ("all-ye", 301, 3_803),
        ("indoor-single", 112, 2_208),
        ("indoor-multi", 1_120, 2_208),
        ("indoor-ye", 112, 2_208),
    ]:
        assert sizes(f"sysu-{form}", data) == [(3_803, gallery)]
        assert queries(f"sysu-{form}", data) == 10 * valid


@pytest.mark.verify
def test_regdb_at_its_real_size(queries, tmp_path):
    data = built.regdb(tmp_path / "copy", identities=412, takes=10)
    assert open_dataset(data).complete
    for protocol in ("regdb-visible-to-infrared", "regdb-infrared-to-visible"):
        assert sizes(protocol, data) == [(2_060, 2_060)] * 10
        assert queries(protocol, data) == 10 * 2_060


@pytest.mark.verify
def test_llcm_at_its_real_size(queries, tmp_path):
    images = {
        ("train", "vis"): 16_946,
        ("train", "nir"): 13_975,
        ("test", "vis"): 8_680,
        ("test", "nir"): 7_166,
    }
    data = built.llcm(tmp_path / "copy", 713, 351, images)
    assert open_dataset(data).complete
    assert queries("llcm-visible-to-infrared", data) == 10 * 8_680
    assert queries("llcm-infrared-to-visible", data) == 10 * 7_166
    assert queries("llcm-visible-to-infrared-transposed", data) == 10 * 351 * 3


@pytest.mark.verify
def test_thermalworld_at_its_real_size(queries, tmp_path):
    data = built.thermalworld(tmp_path / "copy", identities=409, pairs=8_125)
    assert open_dataset(data).complete
    for protocol in ("single-shot", "multi-shot"):
        assert queries(protocol, data) == 10 * 404


@pytest.mark.verify
def test_m3svd_scores_as_an_independent_cropping_of_it_does(shared, cli):
    assert cli("data", "fetch", "m3svd", "--from", shared / "data" / "m3svd").exit_code == 0
    entries = open_dataset("m3svd").entries
    assert (len({entry.identity for entry in entries}), len({entry.pair for entry in entries})) == (18, 565)
    for protocol in ("single-shot", "multi-shot"):
        Path("long.toml").write_text(f'extends = "{protocol}"\ntrials = 200\n')
        ours, theirs = (
            reidbench.run(method="hog", protocol="long.toml", data=data).metrics["rank1"]
            for data in ("m3svd", shared / "data" / "people" / "tracks.csv")
        )
        assert ours == pytest.approx(theirs, abs=0.02)
