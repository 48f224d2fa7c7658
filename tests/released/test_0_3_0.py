"""Files that commit 294b010 wrote. They are never made again: later releases must go on reading them.

The networks are tiny and barely trained. The import's overlay and review sheet are left out for their size.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import reidbench
from reidbench import Method
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.methods import Context
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.verification import load_sound_record
from reidbench.runs.weights import Weights
from toy_methods import TINY

RELEASED = Path(__file__).parent / "0.3.0"
FAMILIES = ["dzp", "tone-hcml", "agw", "deen", "pmt", "dense", "thermalgan"]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda path: path.stem)
def test_every_kind_of_record_opens_whole(path):
    stored, opened = json.loads(path.read_text()), load_sound_record(path).model_dump(mode="json")
    for key in stored.keys() - {"format", "method", "synthesiser", "training"}:
        assert opened[key] == (pytest.approx(stored[key]) if key == "metrics" else stored[key]), key
    for then, now in zip(
        [stored["method"], *stored["training"]], [opened["method"], *opened["training"]], strict=True
    ):
        assert {key: now[key] for key in then if key != "key"} == {
            key: then[key] for key in then if key != "key"
        }


def test_a_built_in_method_keeps_its_row_and_its_ranks(run):
    then, now = load_sound_record(RELEASED / "hog.json"), run("hog", seed=1).record
    assert (now.method.key, now.split_fingerprint) == (then.method.key, then.split_fingerprint)
    assert now.metrics == pytest.approx(then.metrics, abs=1e-9)


@pytest.mark.parametrize("method", FAMILIES)
def test_weights_give_their_released_scores(run, method):
    then = load_sound_record(RELEASED / f"{method}.json")
    now = run(method, "paired", weights=RELEASED / f"{method}.safetensors", precision="float32").record
    assert (now.training, now.unchecked) == (then.training, [])
    # Another processor or library may swap a near tie.
    assert now.metrics["map"] == pytest.approx(then.metrics["map"], abs=0.003)


def test_a_translators_weights_still_draw_temperatures():
    then = load_sound_record(RELEASED / "translation.json")
    weights = Weights.load(RELEASED / "mean-image.safetensors")
    assert weights.fit.info == then.training[0]
    reidbench.simulate_data("people", identities=2, pairs=6, train_identities=1, val_identities=0)
    crop = next(Path("people/colour").iterdir())
    reidbench.translate(crop, translator="mean-image", weights=weights.path, format="npy", out="out")
    assert 15 < np.load(next(Path("out").rglob("*.npy"))).mean() < 30  # °C


def test_an_interrupted_training_resumes_to_the_released_weights(capsys):
    data = open_dataset("simulator", TINY)
    settings = {"steps": 8, "size": (32, 32), "width": 2, "stripes": 2, "identities_per_batch": 4}
    model = ModelSpec.find("osn", Method).configured(settings).build()
    folder = Path(shutil.copytree(RELEASED / "checkpoints", "checkpoints"))
    model.context = Context(precision="float32", requested_device="cpu", checkpoints=folder)
    model.fit(samples(data, [i for i, entry in enumerate(data.entries) if entry.split == "train"]), [])
    assert "Resuming" in capsys.readouterr().err
    for name, array in np.load(folder / "unbroken.npz").items():
        assert model.state()[name] == pytest.approx(array, abs=2e-3), name


@pytest.mark.parametrize("split_first", [False, True])
def test_a_calibration_gives_its_released_threshold(cli, split_first):
    weights = RELEASED / "calibration.safetensors"
    if split_first:
        Weights.load(weights).save(weights := Path("split.safetensors"))
        assert weights.stat().st_size < Path(f"{weights}.private").stat().st_size / 10
    reidbench.simulate_data("people", **TINY)
    probe = "people/colour/test0000_c03_f004.png"
    result = cli(
        "search", probe, "--gallery", "people/manifest.csv", "--method", "hog", "--weights", weights, "--json"
    )
    found = json.loads(result.stdout)
    assert found["matches"][0]["distance"] == pytest.approx(0.61047, abs=1e-4)
    assert (found["answers"][0]["outcome"], found["answers"][0]["threshold"]) == (
        "not found",
        pytest.approx(0.48013, abs=1e-4),
    )


def test_a_reviewed_import_keeps_its_names_and_scores_and_can_be_reviewed_again():
    shutil.copytree(RELEASED / "import", "import")
    then, now = load_sound_record(RELEASED / "import.json"), reidbench.run("hog", "paired", "import").record
    assert (now.data.fingerprint, now.metrics) == (then.data.fingerprint, pytest.approx(then.metrics))
    table = Path("import/review/tracks.csv")
    table.write_text(table.read_text("utf-8").replace("hall_2,,", "hall_2,Bob,"), "utf-8")
    reidbench.review_data("import")
    assert {entry.identity for entry in open_dataset("import").entries} == {"Ann", "Bob"}
