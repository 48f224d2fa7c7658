"""Files that reidbench 0.1.0 wrote. They are never made again: later versions must go on reading them."""

from pathlib import Path

import pytest

import reidbench
from reidbench.runs.verification import load_sound_record

STORED = Path(__file__).parent / "stored"


def test_released_weights_give_their_released_scores(run):
    then = load_sound_record(STORED / "osn.json")
    now = run("osn", weights=STORED / "osn.safetensors", precision="float32").record
    assert now.training == then.training
    # Another processor or library may swap a near tie, and one of the 120 queries is 0.008 of a rank's rate.
    assert now.metrics == pytest.approx(then.metrics, abs=0.02)
    assert now.metrics["map"] == pytest.approx(then.metrics["map"], abs=0.003)
    assert reidbench.compare(STORED / "osn.json", now).better is None
