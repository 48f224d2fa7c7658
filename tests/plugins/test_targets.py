"""Accuracy at full size. These use the real cache, so that each model is trained once."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest

import reidbench
from reidbench import Method, Translator
from reidbench.api.resolve import ModelOptions, Resolver
from reidbench.data.open import open_dataset
from reidbench.runs.training_set import TrainingSet
from reidbench.tasks.synthesis.yolo import read_yolo

REAL_CACHE = os.environ.get("REIDBENCH_CACHE", "")
UNTRAINED = {
    "thermalgan": {"g1_steps": 0, "g2_steps": 0},
    "tone-hcml": {"steps": 0, "rounds": 0},
    **{name: {"steps": 0} for name in ("osn", "tsn", "dzp", "tone", "bdtr", "agw", "caj", "deen", "pmt")},
}


@pytest.fixture
def real_cache(monkeypatch):
    monkeypatch.setenv("REIDBENCH_CACHE", REAL_CACHE)


@pytest.mark.verify
@pytest.mark.parametrize("method", UNTRAINED)
def test_training_lifts_rank1_to_ten_times_chance(real_cache, method):
    trained = reidbench.run(method, "multi-shot").record
    untrained = reidbench.run(method, "multi-shot", set=UNTRAINED[method]).record
    print(f"{method}: {trained.metrics['rank1']:.1%}, untrained {untrained.metrics['rank1']:.1%}")
    assert trained.metrics["rank1"] >= 10 * trained.chance["rank1"]
    assert trained.intervals["rank1"][0] > untrained.intervals["rank1"][1]


@pytest.mark.verify
def test_pgm_is_clearly_above_hog_and_its_first_stage(real_cache):
    both_stages = reidbench.run("pgm", "multi-shot").record
    for method, settings in (("hog", {}), ("pgm", {"matching_epochs": 0})):
        other = reidbench.run(method, "multi-shot", set=settings).record
        assert both_stages.intervals["rank1"][0] > other.intervals["rank1"][1]


@pytest.mark.verify
def test_the_headline_run_reaches_a_rank1_of_18(real_cache):
    assert reidbench.run("thermalgan", "multi-shot", precision="float32").metrics["rank1"] >= 0.18


@pytest.mark.verify
@pytest.mark.parametrize(
    "without", [{"variants": 1}, {"add_contrast": False}, {"sca": False}, {"beta": 0}, {"beta": 1}], ids=str
)
def test_each_part_of_thermalgan_contributes(real_cache, without):
    whole, rest = (
        reidbench.run("thermalgan", "multi-shot", split="val", precision="float32", set=settings).metrics[
            "map"
        ]
        for settings in ({}, without)
    )
    assert whole > rest


@pytest.mark.verify
@pytest.mark.parametrize("kind", [Method, Translator])
def test_g1s_background_follows_t(real_cache, kind):
    data = open_dataset("simulator")
    model = Resolver().fitter("thermalgan", kind, ModelOptions()).fit(TrainingSet.of(data)).model
    translator = model.parts.get("translator", model)
    lit = [
        e
        for e in data.entries
        if (e.split, e.modality) == ("test", "visible") and e.camera not in data.dark_cameras
    ]
    background = np.array([data.reader.mask(entry) == 0 for entry in lit[::10]])
    typical = np.array(list(translator.typical_temperatures().values()))
    temperatures = np.tile([typical, typical + np.array([5, 0])], (len(background), 1, 1))
    made = translator.translate_at([data.reader.image(entry) for entry in lit[::10]], temperatures)[
        "segmentation"
    ]
    step = background.shape[1] // made.shape[2]  # the method's generators draw at half size
    rise = (made[:, 1] - made[:, 0])[background[:, ::step, ::step]].mean()
    print(f"The background rises by {rise:.2f} °C")
    assert rise == pytest.approx(5, abs=1)


@pytest.mark.verify
def test_the_simulators_task_is_neither_empty_nor_trivial(real_cache, request):
    thermal_probes = request.config.rootpath / "leaderboards" / "suites" / "thermal-probes.toml"
    assert reidbench.run("untranslated", thermal_probes, split="val").metrics["rank1"] > 0.2
    hog = reidbench.run("hog", "multi-shot", split="val").record
    assert hog.chance["rank1"] < hog.intervals["rank1"][0] < hog.intervals["rank1"][1] < 0.8


@pytest.mark.parametrize(
    ("manifest", "protocol"), [("tracks", "single-shot"), ("tracks", "multi-shot"), ("pairs", "paired")]
)
def test_thermalgan_runs_on_real_images(shared, manifest, protocol):
    settings = {"g1_steps": 3, "g2_steps": 3, "variants": 2}
    record = reidbench.run(
        "thermalgan", protocol, data=shared / "data/people" / f"{manifest}.csv", set=settings
    ).record
    assert (record.training[0].images, record.data.calibrated) == (694, False)
    assert record.chance["rank1"] == pytest.approx(1 / {"tracks": 18, "pairs": 160}[manifest])


@pytest.mark.verify
def test_real_people_keep_their_contrast_and_their_size(real_cache, shared):
    street = shared / "data/ltd"
    Path("flat").mkdir()
    cv2.imwrite("flat/ground.png", np.full((288, 384), 60, np.uint8))
    made = reidbench.augment(street / "train", backgrounds="flat", count=300, out="made")

    def measured(folder):
        """Each person's lowest row, height, and contrast with their box's corners."""
        for pixels, boxes in (frame.read() for frame in read_yolo(folder).frames):
            for left, top, right, bottom in boxes.round().astype(int).clip(0):
                if bottom - top >= 2 * (right - left) > 0:
                    box = pixels[top:bottom, left:right].astype(float)
                    yield (
                        bottom,
                        bottom - top,
                        np.percentile(box, 80) - np.median(box[[0, 0, -1, -1], [0, -1, 0, -1]]),
                    )

    real, new = (np.array(list(measured(folder))).T for folder in (street / "train", made.folder))
    expected = np.polyval(np.polyfit(real[0], real[1], 1), new[0])
    print(f"Contrast {np.median(new[2]):.0f}, and {np.median(real[2]):.0f} in real frames")
    assert np.median(abs(new[1] / expected - 1)) < 0.15
    assert np.median(new[2]) > 0.7 * np.median(real[2]) and new[2].min() > 10


@pytest.mark.verify
def test_thermalgan_at_the_size_of_its_papers_test_set(real_cache):
    full = {"identities": 516, "pairs": 15_118}
    record = reidbench.run("thermalgan", "multi-shot", data_options=full).record
    assert record.queries == {"valid": 5160, "skipped": 0}
    assert record.intervals["rank1"][0] > 5 * record.chance["rank1"]
