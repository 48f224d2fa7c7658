"""What reidbench-slim relies on, checked in this environment by hiding libraries."""

from pathlib import Path

import pytest

import outside
from reidbench._util.installation import missing_library

# They draw or compare pictures, or compute on a GPU.
HEAVY = ("data.simulator.", "data.check.", "data.edges", "scoring.gpu")
IMPORT_ALL = f"""
import pkgutil, sys
from importlib import import_module

sys.modules.update(dict.fromkeys(["torch", "cv2", "faiss", "av", "huggingface_hub"]))
for name in ("data", "protocol", "scoring", "runs", "report", "dropin", "cli"):
    for module in pkgutil.walk_packages(import_module("reidbench." + name).__path__, f"reidbench.{{name}}."):
        if not module.name.removeprefix("reidbench.").startswith({(*HEAVY, "runs.live_source")}):
            import_module(module.name)
from reidbench import compare, evaluate, leaderboard, run, score, suite, table
import reidbench_plugins.pytorch
"""


def test_the_light_core_imports_without_the_heavy_libraries():
    outside.python("-c", IMPORT_ALL)


def install_slim_too():
    Path("reidbench_slim-0.1.dist-info").mkdir()
    Path("reidbench_slim-0.1.dist-info/METADATA").write_text("Name: reidbench-slim\nVersion: 0.1\n")


def test_both_distributions_at_once_are_refused():
    outside.reidbench("list", "hog", path=Path.cwd())
    install_slim_too()
    with pytest.raises(AssertionError, match="pip uninstall -y reidbench reidbench-slim"):
        outside.reidbench("list", "hog", path=Path.cwd())


def test_only_our_own_libraries_get_advice():
    assert 'pip install ".[dask]"' in str(missing_library(ModuleNotFoundError(name="distributed.client")))
    assert missing_library(ModuleNotFoundError(name="their_utils")) is None
    assert missing_library(ValueError("distributed")) is None
