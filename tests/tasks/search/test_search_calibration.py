"""Thresholds and probabilities, through `train`, `calibrate_search` and `search`."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import badges
import reidbench
from reidbench import UserError
from reidbench.data.open import open_dataset
from reidbench.runs.weights import Weights
from reidbench.tasks.search.calibration import SearchCalibration, are_unusual, image_statistics
from strangers import Searches

BADGE, LEARNT = "badges:Badge", "badges:LearntBadge"
REAL_CACHE = os.environ.get("REIDBENCH_CACHE", "")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDBENCH_CACHE", str(folder / "cache"))
        data = badges.people(folder / "people", takes=4, val=range(250))
        return reidbench.calibrate_search(BADGE, data, out=folder / "badge.safetensors")


def images(people, modality, takes=(0,), **options):
    return [badges.save("new", person, modality, take, **options) for person in people for take in takes]


def calibration_of(path):
    return SearchCalibration.in_weights(Weights.load(path))


def with_header(path, **changes):
    """Copy a weights file, with other values in its calibration's header. None removes a key."""
    stored = Weights.load(path)
    header = {
        key: value for key, value in (stored.search_calibration.header | changes).items() if value is not None
    }
    replace(stored, search_calibration=stored.search_calibration._replace(header=header)).save(
        Path("changed")
    )
    return "changed"


def outcomes(matches):
    return [answer.outcome for answer in matches.answers]


def person(path):
    return Path(path).stem.partition("_")[0]


@pytest.mark.parametrize(
    ("size", "shots", "probe", "other"),
    [(20, 1, "visible", "infrared"), (200, 1, "infrared", "visible"), (30, 4, "visible", "infrared")],
)
def test_false_alarms_and_probabilities_hold_in_any_gallery(weights, size, shots, probe, other):
    gallery = images(range(1000, 1000 + size), other, range(shots))
    sought = images(range(1000, 1000 + size), probe, range(-(-300 // size)))[:300]
    absent = images(range(2000, 2300), probe)
    matches = reidbench.search(
        BADGE, absent + sought, gallery, weights=weights, probe_modality=probe, gallery_modality=other, top=5
    )
    assert 0.05 < outcomes(matches)[:300].count("found") / 300 < 0.15
    assert outcomes(matches)[300:].count("found") / 300 > 0.2
    listed = [(match.probability, person(match.probe) == person(match.match)) for match in matches]
    stated, right = np.array(listed).T
    for low, high in ((0, 0.2), (0.2, 0.6), (0.6, 1)):
        inside = (low <= stated) & (stated < high)
        assert stated[inside].mean() == pytest.approx(right[inside].mean(), abs=0.12)


def test_the_threshold_is_the_same_from_the_cache_and_follows_the_rate(weights):
    probes, gallery = images([1000], "visible"), images(range(1000, 1020), "infrared")
    first, again, strict = (
        reidbench.search(BADGE, probes, gallery, weights=weights, false_alarms=rate)
        for rate in (0.1, 0.1, 0.01)
    )
    assert first == again and first.answers == again.answers
    assert strict.answers[0].threshold < first.answers[0].threshold
    with pytest.raises(UserError, match="cannot be set with 250 validation people"):
        reidbench.search(BADGE, probes, gallery, weights=weights, false_alarms=0.001)


def test_validation_people_in_the_gallery_are_not_taken_for_strangers(weights, caplog):
    def answer(people):
        gallery = images(people, "infrared")
        return reidbench.search(BADGE, images([1000], "visible"), gallery, weights=weights).answers[0]

    assert answer(range(100)).threshold == pytest.approx(answer(range(1000, 1100)).threshold, rel=0.15)
    assert "of the calibration's own people" in caplog.text
    assert "too few strangers" in answer(range(250)).message


def test_it_does_not_apply_to_other_cameras_units_settings_or_modalities(weights):
    probes, gallery = images([1000], "visible"), images(range(1000, 1020), "infrared")

    def message(probes=probes, gallery=gallery, **options):
        matches = reidbench.search(BADGE, probes, gallery, weights=weights, **options)
        assert set(outcomes(matches)) == {"nearest only"} and matches[0].probability is None
        return matches.answers[0].message

    assert "the probes are unlike" in message(probes=images(range(1100, 1110), "visible", contrast=0.25))
    assert "the gallery is unlike" in message(gallery=images(range(1100, 1120), "infrared", contrast=0.25))
    assert "these hold temperatures" in message(data_options={"infrared_scale": 0.1, "infrared_offset": 15})
    assert "is for gain=1" in message(set={"gain": 2})
    assert "one modality to the other" in message(probes=gallery[:1], probe_modality="infrared")


def test_cameras_are_judged_for_the_whole_search_and_the_user_has_the_last_word(weights):
    usual, odd = images(range(1000, 1010), "visible"), images([1100], "visible", contrast=0.25)
    matches = reidbench.search(BADGE, usual + odd, images(range(1000, 1020), "infrared"), weights=weights)
    assert set(outcomes(matches)) <= {"found", "not found"}
    assert all("calibrated on people" in answer.message for answer in matches.answers)
    other = images(range(1100, 1120), "infrared", contrast=0.25)
    asked, told = (
        reidbench.search(BADGE, odd, other, weights=weights, same_cameras=same) for same in (False, True)
    )
    assert (
        "Are these the cameras of people" in asked.answers[0].message
        and "--same-cameras" in asked.answers[0].message
    )
    assert [(m.match, m.distance) for m in asked] == [(m.match, m.distance) for m in told]
    assert told.answers[0].threshold and "You stated" in told.calibration


def test_the_stated_find_rate_is_that_of_real_searches(weights):
    stated = calibration_of(weights).info.find_rates["visible"]
    people = range(1000, 1000 + stated.gallery_people)
    probes = images(people, "visible", takes=(1, 2))
    matches = reidbench.search(BADGE, probes, images(people, "infrared"), weights=weights, top=1)
    rate = np.mean([match.accepted and person(match.probe) == person(match.match) for match in matches])
    assert stated.low < rate < stated.high < stated.low + 0.15
    assert f"found {stated.rate:.0%} of those who were there" in matches.calibration


def test_a_few_people_give_a_wide_interval_and_no_probability(cli):
    made = cli(
        "calibrate-search", "--method", BADGE, "--data", badges.people("few", val=range(13)), "--out", "w"
    )
    low, high = map(int, re.search(r"interval: (\d+)% to (\d+)%", made.stderr).groups())
    assert high - low > 20
    probes = [badges.save("probes", who, "visible", 1) for who in range(110, 130)]
    gallery = [part for path in images(range(100, 120), "infrared") for part in ("--gallery", path)]
    command = ["search", *probes, *gallery, "--method", BADGE, "--weights", "w", "--same-cameras"]
    result = json.loads(cli(*command, "--json").stdout)
    assert {answer["outcome"] for answer in result["answers"]} == {"found", "not found"}
    assert not any("probability" in match for match in result["matches"])
    assert "13 people of few" in result["calibration"] and "no probabilities" in cli(*command).stdout


@pytest.mark.parametrize(("start", "camera", "both"), [(1, "a", False), (9, "a", True), (1, "b", True)])
def test_one_probe_does_not_find_two_people_who_are_seen_together(weights, start, camera, both):
    rows = ["path,identity,modality,camera,track,time"]
    for track, first, seen_by in (("one", 0, "a"), ("two", start, camera)):
        for frame in range(3):
            path = badges.save(track, 1000, "infrared", frame)
            rows.append(f"{path},{track},infrared,{seen_by},1,{first + frame}")
    Path("manifest.csv").write_text("\n".join(rows))
    first, second = matches = reidbench.search(
        BADGE, images([1000], "visible"), "manifest.csv", weights=weights
    )
    assert second.distance < matches.answers[0].threshold
    assert (first.accepted, second.accepted) == (True, both)
    assert both or first.probability + second.probability <= 1


def test_a_calibration_of_the_first_version_applies_with_probabilities_only_from_enough_people(weights):
    def searched(path):
        return reidbench.search(
            BADGE, images([1000], "visible"), images(range(1000, 1020), "infrared"), weights=path
        )

    assert searched(with_header(weights, version=1, find_rates=None)) == searched(weights)
    [match, *_] = searched(with_header(weights, version=1, find_rates=None, people=13))
    assert match.accepted is not None and match.probability is None


def test_train_calibrates_on_validation_people_or_says_why_not(cli):
    badges.people("enough", train=range(4), val=range(4, 16), test=range(16, 40))
    badges.people("few", train=range(20), val=range(20, 25), test=range(25, 40))

    def train(data, *more):
        result = cli("train", "--method", LEARNT, "--data", data, "--out", "w", "--overwrite", *more)
        assert result.exit_code == 0, result.output
        return result.stderr, calibration_of("w")

    said, calibration = train("enough")
    assert "calibrated on 12 people" in said and calibration.info.people == 12
    assert train("enough", "--no-calibrate-search")[1] is None
    said, calibration = train("few")
    assert "not calibrated" in said and "has 5" in said and calibration is None


def test_people_held_out_of_training_serve_too():
    settings = {"steps": 1, "validate_every": 1, "hold_out": 0.5}
    reidbench.train("toy_methods:Linear", data=badges.people("set", train=range(24)), set=settings, out="w")
    stored = Weights.load("w")
    assert calibration_of("w").info.people == stored.fit.info.identities == 12


def test_a_method_that_fails_in_calibration_keeps_its_weights(caplog):
    class Unstorable(badges.LearntBadge):
        def describe(self, images):
            return ["text"] * len(images)

    reidbench.train(Unstorable, data=badges.people("set", train=range(2), val=range(2, 14)), out="w")
    assert Weights.load("w").search_calibration is None and "cannot be stored" in caplog.text


def test_a_method_with_its_own_distance_is_calibrated():
    method, data = "toy_methods:General", badges.people("set", val=range(30))
    reidbench.calibrate_search(method, data, out="w")
    matches = reidbench.search(
        method, images([100, 200], "visible"), images(range(100, 110), "infrared"), weights="w"
    )
    assert set(outcomes(matches)) <= {"found", "not found"}


def test_existing_weights_gain_a_calibration_but_never_from_people_that_they_learnt_from():
    data = badges.people("set", train=range(12), test=range(12, 40))
    reidbench.train(LEARNT, data=data, out="w")
    before = Weights.load("w")
    options = {"weights": "w", "out": "w", "overwrite": True, "allow_lookalikes": True}
    with pytest.raises(UserError, match=r"val split of set has 0.*--split test"):
        reidbench.calibrate_search(LEARNT, data, **options)
    with pytest.raises(UserError, match="people that the model learnt from"):
        reidbench.calibrate_search(LEARNT, data, split="train", **options)
    with pytest.raises(UserError, match="Unknown split"):
        reidbench.calibrate_search(LEARNT, data, split="all", **options)
    assert calibration_of(reidbench.calibrate_search(LEARNT, data, split="test", **options)).info.people == 28
    with pytest.raises(UserError, match="has to be trained"):
        reidbench.calibrate_search(LEARNT, data, out="other")
    others = badges.people("others", val=range(50, 62))
    with pytest.raises(UserError, match="already exists"):
        reidbench.calibrate_search(LEARNT, others, weights="w", out="w")
    after = Weights.load(reidbench.calibrate_search(LEARNT, others, **options))
    assert calibration_of("w").info.data == "others"
    assert after.fit == before.fit and after.state.keys() == before.state.keys()


def test_a_run_takes_the_file_of_a_method_that_learns_nothing(weights, run):
    with_file, without = (run(BADGE, weights=file).record for file in (weights, None))
    assert with_file.metrics == without.metrics and with_file.training == without.training


def test_without_the_private_file_a_search_gives_only_the_nearest(weights):
    shutil.copy(weights, "shared.safetensors")
    probes, gallery = images([1000], "visible"), images(range(1000, 1020), "infrared")
    [answer] = reidbench.search(BADGE, probes, gallery, weights="shared.safetensors").answers
    assert answer.outcome == "nearest only" and "shared.safetensors.private" in answer.message


def test_weights_open_without_a_calibration_of_another_version(weights, caplog):
    assert calibration_of(with_header(weights, version=3)) is None and "has version 3" in caplog.text


def test_the_weights_of_0_2_0_can_be_calibrated():
    stored = Path(__file__).parents[2] / "runs/stored/osn.safetensors"
    out = reidbench.calibrate_search("osn", badges.people("set", val=range(12)), weights=stored, out="w")
    probe = images([100], "visible")
    assert np.array_equal(*(reidbench.load(file).embed(probe, "visible") for file in (stored, out)))
    assert calibration_of(out).info.people == 12


@pytest.mark.verify
@pytest.mark.parametrize("probe", ["visible", "infrared"])
def test_agw_set_for_10_percent_gives_5_to_15_on_test_people(monkeypatch, probe):
    monkeypatch.setenv("REIDBENCH_CACHE", REAL_CACHE)
    weights = reidbench.train("agw", out="agw.safetensors")["weights"]
    searches = Searches("people", identities=300)
    for people in (20, 100):
        found = searches.measure("agw", weights, people, probe=probe)
        assert 0.05 <= np.mean(found.false_alarms) <= 0.15
        assert found.unjudged < 0.01
        assert all(abs(stated - right) < 0.2 for stated, right, _ in found.reliability())


@pytest.mark.verify
def test_a_calibration_on_simulated_cameras_does_not_apply_to_real_ones(shared):
    weights = reidbench.calibrate_search("hog", "simulator", out="w")
    real = open_dataset(shared / "data/people/pairs.csv")
    colour, heat = (
        [real.reader.file(e.path) for e in real.entries if (e.split, e.modality) == ("test", modality)]
        for modality in ("visible", "infrared")
    )
    as_celsius = {"infrared_scale": 25 / 255, "infrared_offset": 15}
    for options, reason in (({}, "these hold grey levels"), (as_celsius, "the gallery is unlike")):
        matches = reidbench.search("hog", colour, heat, weights=weights, data_options=options, crop=True)
        assert set(outcomes(matches)) == {"nearest only"}
        assert reason in matches.answers[0].message


def test_a_few_validation_people_do_not_make_their_own_cameras_look_foreign():
    rng = np.random.default_rng(0)
    cameras = rng.normal(size=(20, 16)), np.arange(20)
    assert not are_unusual(rng.normal(size=(32, 16)), *cameras)
    assert are_unusual(rng.normal(3, size=(32, 16)), *cameras)


def test_one_real_thermal_camera_is_told_from_another(shared):
    def statistics(manifest):
        data = open_dataset(shared / "data/people" / manifest)
        tested = [entry for entry in data.entries if (entry.split, entry.modality) == ("test", "infrared")]
        return np.stack([image_statistics(data.reader.image(entry)) for entry in tested])

    msrs, m3svd = statistics("pairs.csv"), statistics("tracks.csv")
    cameras = msrs[::2], np.arange(80)
    assert not are_unusual(msrs[1::4], *cameras)
    assert are_unusual(m3svd[::18], *cameras)


def test_the_table_has_probabilities_only_for_accepted_matches(weights, cli):
    gallery = [part for path in images(range(1000, 1008), "infrared") for part in ("--gallery", path)]
    probes = images([*range(1000, 1004), *range(2000, 2003)], "visible")
    text = cli("search", *probes, *gallery, "--method", BADGE, "--weights", weights).stdout
    rows = [line for line in text.splitlines() if line.rstrip().endswith(("yes", "no"))]
    assert {("%" in row, "yes" in row) for row in rows} == {(True, True), (False, False)}
    assert "Found" in text and "Not found" in text
