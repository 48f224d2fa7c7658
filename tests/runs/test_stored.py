"""Files that earlier releases wrote. They are never made again: later versions must go on reading them."""

from pathlib import Path

import pytest

import reidbench
from reidbench.runs.verification import load_sound_record

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("method", ["osn", "thermalgan"])  # from 0.1.0 and 0.2.0
def test_released_weights_give_their_released_scores(run, method):
    then = load_sound_record(STORED / f"{method}.json")
    now = run(method, weights=STORED / f"{method}.safetensors", precision="float32").record
    assert now.training == then.training
    # Another processor or library may swap a near tie, and one of the 120 queries is 0.008 of a rank's rate.
    assert now.metrics == pytest.approx(then.metrics, abs=0.02)
    assert now.metrics["map"] == pytest.approx(then.metrics["map"], abs=0.003)
    assert reidbench.compare(STORED / f"{method}.json", now).better is None
