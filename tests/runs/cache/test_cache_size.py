import json
import os
import time

import pytest

import reidbench
from reidbench._util.files import cache_folder
from reidbench.runs.cache import entries

DAY = 86400


@pytest.fixture
def filled():
    """Files of 1 MB by name, from the least to the most recently used."""
    names = {
        "checkpoint": f"models/{'0' * 32}/checkpoints/network.safetensors",
        "fetched": "data/m3svd/video.mp4",
        "the user's": "models/mine/weights.pth",
        "old": f"models/{'1' * 32}-abcd/weights.safetensors",
        "index": f"indexes/{'2' * 32}/index.npz",
        "recent": f"signatures/{'3' * 32}/a.safetensors",
    }
    for (_, name), days in zip(names.items(), (90, 80, 70, 60, 2, 1), strict=True):
        (path := cache_folder(name)).parent.mkdir(parents=True)
        path.write_bytes(bytes(10**6))
        os.utime(cache_folder(*name.split("/")[:2]), (time.time() - days * DAY,) * 2)
    return lambda: {what for what, name in names.items() if cache_folder(name).exists()}


KEPT = {"checkpoint", "fetched", "the user's"}


@pytest.mark.parametrize(
    ("words", "left"),
    [
        (["prune"], KEPT | {"index", "recent"}),
        (["prune", "--limit-gb", 0.0015], KEPT | {"recent"}),
        (["clear"], KEPT),
        (["clear", "--checkpoints", "--data"], {"the user's"}),
    ],
)
def test_only_what_was_asked_for_is_removed(cli, filled, words, left):
    assert "Removed" in cli("cache", *words).stdout
    assert filled() == left


def test_the_command_counts_each_kind(cli, filled):
    kinds = ("checkpoints", "data", "indexes", "models", "signatures")
    assert json.loads(cli("cache", "--json").stdout)["sizes"] == dict.fromkeys(kinds, 10**6)


def test_a_run_keeps_the_cache_within_its_limit(run, filled, monkeypatch):
    monkeypatch.setenv("REIDBENCH_CACHE_GB", "0.0015")
    run("toy_methods:Centred")
    assert filled() == KEPT | {"recent"}
    assert reidbench.cache().entries["models"] == 1


def test_a_users_folder_that_is_named_like_a_key_is_never_removed():
    (path := cache_folder("experiments", "4" * 32, "scores.csv")).parent.mkdir(parents=True)
    path.write_text("mine")
    reidbench.prune_cache(limit_gb=0, days=0)
    reidbench.clear_cache(checkpoints=True, data=True)
    assert path.read_text() == "mine"


def test_the_cache_is_measured_again_only_after_it_has_grown(monkeypatch):
    listings = []
    monkeypatch.setattr(entries, "surplus", lambda *_, **__: listings.append(1) or [])
    for grows, expected in ((False, 1), (False, 1), (True, 2), (False, 2)):
        with entries.bounded():
            if grows:
                entries.CacheEntry("models", "5" * 32).keep("weights", lambda path: None)
        assert len(listings) == expected


def test_idle_locks_are_removed_and_held_ones_stay():
    idle, held = "6" * 32, "7" * 32
    with entries.exclusively(idle, "working"):
        cache_folder("locks", "mine.lock").touch()
    with entries.exclusively(held, "working"):
        reidbench.clear_cache()
        assert sorted(path.stem for path in cache_folder("locks").iterdir()) == [held, "mine"]
