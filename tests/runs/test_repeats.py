"""Work that is costly on real data is done once."""

from collections import Counter
from pathlib import Path

import PIL.Image
import pytest

import reidbench
from reidbench.api import resolve
from reidbench.data import leaks
from reidbench.runs import weights
from reidbench.scoring import scores
from toy_methods import TINY


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([name]) or original(*given))

    count(weights, "load_arrays"), count(resolve, "open_dataset")
    count(leaks.TrainingFingerprints, "of"), count(scores, "by_name")
    return counts


def test_a_run_resamples_once(run, calls):
    run("hog").to_dict()
    assert calls["by_name"] == 1


def test_a_suite_opens_each_input_once(calls):
    reidbench.train("toy_methods:Centred", out="w", data_options=TINY)
    Path("suite.toml").write_text(
        "format = 1\nprotocols = ['paired', 'single-shot']\n"
        "methods = ['toy_methods:Centred', { name = 'toy_methods:Centred', weights = 'w' }]\n"
        "data = [{ name = 'simulator', options = { identities = 3 }, train_data = 'simulator' }]"
    )
    calls.clear()
    assert [cell.status for cell in reidbench.suite("suite.toml", dry_run=True)] == ["pending"] * 4
    assert calls == {"open_dataset": 2, "load_arrays": 1, "of": 1}


def test_translating_reads_its_weights_once(calls):
    reidbench.train(translator="mean-image", out="w", data_options=TINY)
    PIL.Image.new("RGB", (8, 16), "grey").save("photo.png")
    reidbench.translate("photo.png", out="out", translator="mean-image", weights="w", format="npy")
    assert calls["load_arrays"] == 1
