"""One command from imported footage to a calibrated method. Quick stand-ins play the three methods."""

from pathlib import Path

import numpy as np
import pytest

import badges
import reidbench
from reidbench import UserError
from reidbench._util import registry
from reidbench.api.prepare_search import choose_method


class Blind(badges.Badge):
    def embed(self, images):
        return np.ones((len(images), 2))


class Learner(badges.LearntBadge):
    needs = ("pairs",)
    reusable = True


class Offline(badges.Badge):
    def embed(self, images):
        raise UserError("It cannot be downloaded.")


@pytest.fixture
def stand_ins(monkeypatch):
    classes, load = {"hog": Blind, "backbone": Offline, "dense": Learner}, registry.load
    monkeypatch.setattr(registry, "load", lambda point: classes.get(point.name) or load(point))
    return classes


def footage(test, train=0, seconds=4):
    rows = ["path,identity,modality,split,pair,time"]
    for person in range(test + train):
        for second in range(seconds):
            for modality in ("visible", "infrared"):
                path = badges.save("hall", person, modality, second).relative_to("hall").as_posix()
                split = "test" if person < test else "train"
                rows.append(f"{path},{person},{modality},{split},{person}-{second},{second}")
    Path("hall/manifest.csv").write_text("\n".join(rows))
    return "hall"


@pytest.mark.parametrize(("train", "source"), [(0, "simulator"), (2, "hall")])
def test_the_best_method_is_saved_and_calibrated(stand_ins, caplog, train, source):
    best = choose_method(footage(12, train), out="best.safetensors", allow_lookalikes=True)
    assert list(best.results) == ["dense", "hog"] and "backbone is left out" in caplog.text
    record = best.results["dense"].record
    assert (record.protocol.name, record.gap_seconds, record.training[0].data.name) == ("later", 2, source)
    probe, gallery = badges.save("new", 100, "visible", 0), badges.save("new", 100, "infrared", 0)
    matches = reidbench.search(best.method, probe, gallery, weights=best.weights)
    assert matches.answers[0].outcome == "found" and "12 people of hall" in matches.calibration


def test_too_few_people_give_scores_and_no_calibration(stand_ins, cli):
    stand_ins["hog"] = badges.Badge
    result = cli("choose-method", "--data", footage(4, 2), "--out", "best.safetensors", "--allow-lookalikes")
    assert result.exit_code == 0 and "Search is not calibrated" in result.stderr
    assert "not clearly above: dense" in result.stdout and result.stdout.endswith("--method hog\n")
    assert len(list(Path("results").glob("*.json"))) == 2 and not Path("best.safetensors").exists()


def test_brief_footage_is_refused_unless_another_protocol_is_named(stand_ins):
    with pytest.raises(UserError, match="too brief"):
        choose_method(footage(3, 2, seconds=2), out="best.safetensors")
    assert choose_method(
        "hall", out="best.safetensors", protocol="paired", allow_lookalikes=True
    ).weights.exists()
