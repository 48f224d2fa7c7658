"""The suites of published results, on folders in the three layouts."""

from pathlib import Path

import pytest
import timm
from safetensors.torch import save_file

import built
import reidbench
from reidbench import UserError
from reidbench.runs.verification import load_sound_record
from reidbench.training import backbones

TINY = {"steps": 1, "size": "64,32", "identities_per_batch": 2, "images_per_identity": 2}


@pytest.fixture
def folders():
    return [built.sysu(Path("SYSU")), built.regdb(Path("RegDB")), built.llcm(Path("LLCM"))]


@pytest.fixture
def random_backbones(monkeypatch):
    def saved(name, *_):
        if not (path := Path(f"{name}.safetensors")).exists():
            save_file(timm.create_model(name).state_dict(), path)
        return path

    monkeypatch.setattr(backbones, "download_weights", saved)


def test_every_cell_can_run(folders):
    result = reidbench.reproduce(*folders, dry_run=True)
    assert [cell.status for cell in result.cells] == ["pending"] * (5 * 2 + 5 * 2 + 3 * 3)
    assert (result.table, Path("results").exists()) == ("", False)


def test_our_scores_stand_beside_the_published_ones(cli, random_backbones):
    settings = [f"--set={name}={value}" for name, value in TINY.items()]
    command = ["reproduce", built.llcm(Path("LLCM")), "--method=agw", "--set=backbone=resnet10t", *settings]
    first = cli(*command)
    assert first.exit_code == 0, first.output
    records = [load_sound_record(path) for path in Path("results").glob("*.json")]
    assert [(record.method.preset, record.method.parameters["erasing"]) for record in records] == [
        ("paper-llcm", 0.5)
    ] * 3
    rows = first.stdout.splitlines()
    ours = next(row for row in rows if row.startswith("| agw"))
    assert all(f"{100 * record.metrics['map']:.2f}" in ours for record in records)
    assert any(row.startswith("| AGW") and "49.13" in row for row in rows)
    assert "3 skipped" in cli(*command).stdout


def test_other_data_and_methods_are_refused(folders):
    with pytest.raises(UserError, match="is not SYSU-MM01, RegDB or LLCM"):
        reidbench.reproduce(built.people(Path("people")))
    with pytest.raises(UserError, match="pmt"):
        reidbench.reproduce("LLCM", methods=["pmt"])


@pytest.mark.verify
def test_every_cell_runs_with_its_data_sets_recipe(folders, random_backbones):
    cells = reidbench.reproduce(*folders, set=TINY | {"size": (32, 32)}).cells
    assert {cell.status for cell in cells} == {"done"}
    records = [load_sound_record(cell.record) for cell in cells]
    assert {
        (record.method.name, record.method.preset) for record in records if record.method.preset != "paper"
    } == {
        ("agw", "paper-llcm"),
        ("deen", "paper-llcm"),
        ("deen", "paper-regdb"),
        ("pgm", "paper-regdb"),
        ("pmt", "paper-regdb"),
    }
