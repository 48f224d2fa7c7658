"""The three ways in, in real environments. They need micromamba and the network.

The git URL installs what is committed. REIDBENCH_ENVIRONMENTS may name a folder that keeps the environments.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tomli
import torch

import look_alikes
import reidbench

pytestmark = [pytest.mark.verify, pytest.mark.skipif(not shutil.which("micromamba"), reason="no micromamba")]

ROOT = Path(__file__).parents[2]
PROTOCOL = "llcm-infrared-to-visible"
BUILT_IN = ["run", "--method=backbone", f"--protocol={PROTOCOL}", "--data=LLCM"]
SOURCES = ["wheel", "git"]
CONDA_PACKAGES = {
    "py38-torch110": "python=3.8 pytorch=1.10.2=cpu* numpy=1.21 pillow<9.6",
    "py310-torch113": "python=3.10 pytorch=1.13.1=cpu* numpy=1.23 pillow<9.6",
    "py310-torch21": "python=3.10 pytorch=2.1.2=cpu* numpy=1.26 pillow",
    "slim": "python=3.10",
    "lowest": "python=3.10",
}
MODEL = """
import torch
from torch import nn

def build(weights=None):
    print("Building")
    net = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
    if weights:
        net.load_state_dict(torch.load(weights)["net"])
    return net
"""
# Pillow's versions agree on `nearest`, so every environment must give the same scores.
SETTINGS = {"size": (48, 32), "resample": "nearest", "flip": True}


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin/python"

    def run(self, *arguments, fails=False):
        done = subprocess.run([self.python, *map(str, arguments)], capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    def reidbench(self, *arguments, fails=False):
        return self.run(self.folder / "bin/reidbench", *arguments, fails=fails)

    def install(self, *requirements, compiled=False):
        self.run("-m", "pip", "uninstall", "--yes", "reidbench", "reidbench-slim")
        self.run("-m", "pip", "install", "--compile" if compiled else "--no-compile", *requirements)

    def versions(self):
        listed = json.loads(self.run("-m", "pip", "list", "--format=json"))
        return {package["name"].lower(): package["version"] for package in listed}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    root = Path(os.environ.get("REIDBENCH_ENVIRONMENTS") or tmp_path_factory.mktemp("environments"))

    def made(name):
        if not (root / name).exists():
            options = ["--quiet", "--yes", "--no-pyc", "--channel", "conda-forge", "--prefix", root / name]
            subprocess.run(
                ["micromamba", "create", *options, "pip", *CONDA_PACKAGES[name].split()], check=True
            )
        return Environment(root / name)

    return made


@pytest.fixture(scope="module")
def requirement(tmp_path_factory):
    """What to give pip for "reidbench" or "reidbench-slim"."""

    @cache
    def of(name, source):
        is_slim = name == "reidbench-slim"
        if source == "git":
            return f"git+{ROOT.as_uri()}{'#subdirectory=slim' if is_slim else ''}"
        folder, project = tmp_path_factory.mktemp("dist"), ROOT / "slim" if is_slim else ROOT
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, project], check=True)
        return next(folder.glob("*.whl"))

    return of


@pytest.fixture
def expected():
    """Write a repository with its checkpoint and data, and return the scores that it gets here."""
    Path("model.py").write_text(MODEL)
    exec(MODEL, names := {})
    torch.manual_seed(0)
    torch.save({"net": (network := names["build"]()).state_dict()}, "best.pth")
    metrics = reidbench.evaluate(network, PROTOCOL, look_alikes.llcm(Path("LLCM")), **SETTINGS).metrics
    assert 0 < metrics["map"] < 1
    return pytest.approx(metrics, abs=1e-4)


def run_model(reidbench_environment, model_environment):
    settings = ["factory=model.py:build", f"python={model_environment.python}"]
    settings += [f"{name}={json.dumps(value).strip(chr(34))}" for name, value in SETTINGS.items()]
    options = ["--method", "pytorch", "--protocol", PROTOCOL, "--data", "LLCM", "--weights", "best.pth"]
    printed = reidbench_environment.reidbench(
        "run", "--json", *options, *(f"--set={text}" for text in settings)
    )
    return json.loads(Path(json.loads(printed)["files"]["record"]).read_text())


def assert_says_what_to_install(message, command):
    assert len(message.splitlines()) == 1 and command in message, message


def test_quickly_that_slim_runs_a_model_in_the_oldest_environment(environment, requirement, expected):
    (slim := environment("slim")).install(requirement("reidbench-slim", "wheel"))
    record = run_model(slim, environment("py38-torch110"))
    assert record["metrics"] == expected
    assert (record["model_libraries"]["torch"], record["model_libraries"]["python"][:3]) == ("1.10.2", "3.8")
    assert "pytorch" in slim.reidbench("table", "results")
    assert_says_what_to_install(slim.reidbench(*BUILT_IN, fails=True), "pip install")


@pytest.mark.parametrize("source", SOURCES)
def test_slim_is_small_and_has_the_light_commands(environment, requirement, source):
    (slim := environment("slim")).install(requirement("reidbench-slim", source))
    assert not [name for name in slim.versions() if re.match("torch|opencv|faiss|av$", name)]
    packages = next(slim.folder.glob("lib/python3.10/site-packages"))
    slim.run("-m", "compileall", "-q", packages)  # as pip does by default
    assert sum(file.stat().st_size for file in packages.rglob("*")) < 700e6

    rng, ids = np.random.default_rng(0), np.arange(60) % 20
    for name, noise in (("good", 1), ("poor", 2)):
        query, gallery = rng.normal(size=(20, 16))[ids] + rng.normal(0, noise, (2, 60, 16))
        np.savez(name, query_features=query, gallery_features=gallery, query_ids=ids, gallery_ids=ids)
        options = ["--name", name, "--test-set", "made up", "--out", name, "--json"]
        printed = slim.reidbench("score", f"{name}.npz", "--rule", "plain", *options)
        assert json.loads(printed)["metrics"] == pytest.approx(
            reidbench.score(f"{name}.npz", rule="plain").metrics
        )
    assert "good" in slim.reidbench("compare", *Path().glob("*/*.json"))
    assert "poor" in slim.reidbench("table", "good", "poor")
    slim.reidbench("leaderboard", ROOT / "leaderboards", "--check")
    slim.run("-c", "from reidbench.dropin import eval_regdb, eval_sysu")
    assert_says_what_to_install(slim.reidbench("data", "simulate", "people", fails=True), "./slim[images]")


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["py310-torch113", "py310-torch21"])
def test_slim_evaluates_beside_an_old_torch_and_leaves_it_alone(
    environment, requirement, expected, name, source
):
    theirs = environment(name)
    numpy = f"numpy=={theirs.versions()['numpy']}"  # as in the manual's command
    theirs.install("opencv-python-headless==4.6.0.66", numpy)
    before = theirs.versions()
    theirs.install(requirement("reidbench-slim", source), numpy)
    kept = ["numpy", "torch", "opencv-python-headless", "pillow"]
    assert [theirs.versions()[package] for package in kept] == [before[package] for package in kept]

    call = f"reidbench.evaluate(model.build('best.pth'), {PROTOCOL!r}, 'LLCM', **{SETTINGS})"
    printed = theirs.run("-c", f"import json, model, reidbench; print(json.dumps({call}.metrics))")
    assert json.loads(printed.splitlines()[-1]) == expected
    assert_says_what_to_install(theirs.reidbench(*BUILT_IN, fails=True), "pip install .")
    refusal = theirs.run("-c", "import reidbench; reidbench.read_checkpoint('best.pth')", fails=True)
    assert "needs torch 2.10 or later" in refusal


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["py38-torch110", "py310-torch113", "py310-torch21"])
def test_a_model_runs_in_its_own_environment(environment, requirement, expected, name, source):
    (slim := environment("slim")).install(requirement("reidbench-slim", source))
    (theirs := environment(name)).run("-m", "pip", "uninstall", "--yes", "reidbench-slim")
    assert run_model(slim, theirs)["metrics"] == expected  # the factory loads the file
    settings = SETTINGS | {"factory": "model.py:build", "python": theirs.python}
    result = reidbench.run("pytorch", PROTOCOL, data="LLCM", weights="best.pth", set=settings)
    assert result.metrics == expected  # it is handed the tensors
    assert (result.record.cost is not None) == (name == "py310-torch21")


@pytest.mark.parametrize("source", SOURCES)
def test_the_full_install_runs_on_the_lowest_versions_that_it_declares(environment, requirement, source):
    declared = tomli.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    (lowest := environment("lowest")).install(*(line.split(",")[0].replace(">=", "==") for line in declared))
    before = lowest.versions()
    lowest.install(requirement("reidbench", source))
    assert before.items() <= lowest.versions().items()
    small = ["--data-option=identities=6", "--data-option=train_identities=8"]
    for method, lengths in {"thermalgan": ["g1_steps", "g2_steps"], "osn": ["steps"]}.items():
        short = [*small, *(f"--set={name}=2" for name in lengths)]
        printed = lowest.reidbench("run", "--method", method, "--protocol", "multi-shot", "--json", *short)
        assert 0 < json.loads(printed)["metrics"]["map"] <= 1

    lowest.run("-m", "pip", "install", requirement("reidbench-slim", source))
    assert_says_what_to_install(lowest.reidbench("list", fails=True), "uninstall -y reidbench reidbench-slim")
