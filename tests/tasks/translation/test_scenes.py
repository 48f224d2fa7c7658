import json
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from reidbench import UserError
from reidbench.runs.weights import Weights

SMALL = {"size": (64, 96), "views": 12, "g1_steps": 120, "g2_steps": 10, "g1_batch": 4, "learning_rate": 0.01}


def contrast(streets, **options):
    result = reidbench.translation_bench(data=streets, person_class=2, pixels_only=True, **options)
    return result.metrics["people_contrast"]


def test_people_are_learnt_without_masks(streets):
    Path("training.csv").write_text(re.sub(r"masks/\d\.png", "", Path(streets).read_text()))
    assert 0.5 < contrast(streets, set=SMALL, train_data="training.csv") < 1.5


def test_saved_weights_draw_people_and_estimate_the_temperatures_that_are_not_given(streets):
    reidbench.train(translator="thermalgan", data=streets, set=SMALL, out="w")
    assert 0.5 < contrast(streets, weights="w") < 1.5
    options = {"weights": "w", "format": "npy", "set": {"add_contrast": False}}
    (path,) = reidbench.translate(
        "vi/6.png", out="out", temperatures={"background": 0.6}, panel=True, **options
    )
    background = np.array(PIL.Image.open("masks/6.png")) == 0
    assert np.median(np.load(path)[background]) == pytest.approx(0.6, abs=0.03)
    summary = json.loads(Path("out/translation.json").read_text("utf-8"))
    assert summary["temperatures"] == [{"0": 0.6, "1": None, "2": None}]


def test_a_setting_of_the_unets_chooses_them(streets):
    settings = {"g1_steps": 1, "g2_steps": 1, "one_step": True}
    reidbench.train(translator="thermalgan", data=streets, set=settings, out="w")
    assert Weights.load("w").fit.curves.keys() == {"G1"}
    with pytest.raises(UserError, match="one_step cannot be set with generators=dinov2"):
        reidbench.train(
            translator="thermalgan", data=streets, set=settings | {"generators": "dinov2"}, out="x"
        )


@pytest.mark.verify
def test_real_people_get_half_of_their_contrast(shared):
    record = reidbench.translation_bench(data=shared / "data/scenes", person_class=2, pixels_only=True).record
    assert record.metrics["people_contrast"] >= 0.5
    assert record.metrics["image_error"] <= 1.2 * np.mean(
        record.controls["mean image of each camera"]["image_error"]
    )
