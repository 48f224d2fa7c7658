"""A calibration, as it shows in a search's results."""

import csv
import json

import reidbench

METHOD = "toy_methods:Thumbnail"


def test_a_calibration_gives_probabilities_and_can_say_not_found(cli):
    reidbench.simulate_data("people", identities=12, train_identities=2, val_identities=24)
    reidbench.calibrate_search(METHOD, "people", out="w.safetensors")
    with open("people/manifest.csv", encoding="utf-8-sig") as file:
        test = [row for row in csv.DictReader(file) if row["split"] == "test"]
    probes, gallery = (
        list({row["identity"]: f"people/{row['path']}" for row in test if row["modality"] == side}.values())
        for side in ("visible", "infrared")
    )
    command = ["search", *probes, "--method", METHOD, "--weights", "w.safetensors", "--false-alarms", 0.3]
    command += [part for path in gallery for part in ("--gallery", path)]
    result = json.loads(cli(*command, "--json").stdout)
    assert {"found", "not found"} <= {answer["outcome"] for answer in result["answers"]}
    for answer in result["answers"]:
        own = [match for match in result["matches"] if match["probe"] == answer["probe"]]
        if "threshold" in answer:
            assert [m["accepted"] for m in own] == [m["distance"] < answer["threshold"] for m in own]
            assert (answer["outcome"] == "found") == own[0]["accepted"]
            chances = [match["probability"] for match in own]
            assert chances == sorted(chances, reverse=True) and 0 <= chances[-1] < chances[0] <= 1
    text = cli(*command).stdout
    assert "Probability" in text and "Not found" in text

    within = reidbench.search(METHOD, gallery[0], gallery, weights="w.safetensors", probe_modality="infrared")
    assert within.answers[0].outcome == "nearest only" and within[0].probability is None
