import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import outside
import reidbench
from toy_methods import Linear
from toys import TINY


@pytest.mark.parametrize("method", ["hog", "toys:Learner", "toys:RoundsByBatch"])
def test_sound_methods_pass(method):
    assert {finding.status for finding in reidbench.check(method)} == {"passed"}


@pytest.mark.parametrize(
    ("method", "check", "explanation"),
    [
        ("Crashes", "shapes", "ZeroDivisionError: division by zero (toys.py, line"),
        ("DropsOne", "shapes", "11 signatures for a batch of 12"),
        ("Transposed", "shapes", "(7, 5)"),
        ("NotFinite", "finite values", "NaN"),
        ("Scribbles", "images left alone", "copy"),
        ("Noisy", "determinism", "seed"),
        ("CentresTheBatch", "batch size", "eval()"),
        ("SortsByModality", "order", "in the order of the images"),
        ("NormalisesTheBlock", "distances by pair", "only on the two signatures"),
        ("Forgets", "state round trip", "load_state()"),
        ("KeepsAList", "state round trip", "numeric NumPy arrays"),
        ("IgnoresTheSeed", "repeatable training", "self.context.seed"),
    ],
)
def test_each_fault_fails_its_own_check(cli, method, check, explanation):
    result = cli("check", f"toys:{method}", "--json")
    failed = [found for found in json.loads(result.stdout)["checks"] if found["status"] == "failed"]
    assert result.exit_code == 1
    assert [found["name"] for found in failed] == [check]
    assert explanation in failed[0]["explanation"]


@pytest.mark.parametrize(
    ("method", "check"), [("Constant", "finite values"), ("Stateless", "state round trip")]
)
def test_warnings_do_not_fail(cli, method, check):
    result = cli("check", f"toys:{method}")
    assert result.exit_code == 0
    assert f"warning  {check}" in result.stdout


def test_the_tolerance_and_settings_are_used(cli):
    assert cli("check", "toys:RoundsByBatch", "--tolerance", 1e-4).exit_code == 1
    assert "slice step cannot be zero" in cli("check", "toys:Thumbnail", "--set", "step=0").output


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("./mine.py:Mine", "as mine:Mine"),
        ("mine", "Install a plugin"),
        ("json:Mine", "Rename json.py"),
        ("toys:KeepsAList", "'projection' is not one"),
        ("toys:NeedsAWord", "needs must be a tuple"),
    ],
)
def test_an_authors_first_slips_are_explained(tmp_path, method, advice):
    (tmp_path / "json.py").write_text("class Mine: pass")
    with pytest.raises(reidbench.UserError, match=advice):
        reidbench.run(method, "paired", data_options=TINY)


def test_the_methods_in_the_manual_pass(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "how-to" / "write-a-method.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n# (\w+)\.py\n(.*?class (\w+).*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```python")
    for module, code, _ in examples:
        (tmp_path / f"{module}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    for module, _, name in examples:
        assert {finding.status for finding in reidbench.check(f"{module}:{name}")} == {"passed"}


@pytest.mark.parametrize("name", ["My Method", "../up", "1st", "hog", "plugins"])
def test_new_refuses_unusable_names(cli, tmp_path, name):
    assert cli("new", name).exit_code == 1
    assert list(tmp_path.iterdir()) == []


def test_new_overwrites_nothing(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "README.md").write_text("mine")
    assert "already exists" in cli("new", "mine").output
    assert (tmp_path / "mine" / "README.md").read_text() == "mine"


def test_a_stranger_gets_from_new_to_a_row_on_a_board(cli, tmp_path):
    assert "pip install -e ./my-edges" in cli("new", "my-edges").stdout
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    outside.python("-m", "pip", "install", *offline, "--target", site, "./my-edges")
    assert "passed   batch size" in outside.reidbench("check", "my-edges", path=site)
    assert "2 passed" in outside.python("-m", "pytest", "my-edges", path=site)
    small = ["--data-option", "identities=6"]
    outside.reidbench("run", "--method", "my-edges", "--protocol", "multi-shot", *small, path=site)
    assert cli("leaderboard", "results").exit_code == 0
    assert "\n| my-edges | " in (tmp_path / "results" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("fault", "status"), [("kernels", "warning"), ("seeding", "failed")])
def test_unrepeatable_kernels_are_told_from_unseeded_training(fault, status):
    class Unrepeatable(Linear):
        def losses(self, network, batch):
            noisy = fault == "seeding" or not torch.are_deterministic_algorithms_enabled()
            noise = np.random.default_rng().normal() if noisy else 0
            return super().losses(network, batch) | {"noise": noise * network.body[-1].bias.sum()}

    findings = reidbench.check(Unrepeatable, set={"steps": 3}, tolerance=1e-5, precision="float32")
    assert (findings[-1].name, findings[-1].status) == ("repeatable training", status)
    assert ("self.context.seed" in findings[-1].explanation) == (fault == "seeding")
    assert not torch.are_deterministic_algorithms_enabled()
