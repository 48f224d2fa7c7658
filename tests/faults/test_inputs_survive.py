"""No command writes over its input, however the path is spelt."""

import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from writers import COMMANDS, make_inputs

from reidbench.cli import main

SEARCH = "search colour/a --method frail:Thumbnail"
TRAIN = "train --translator mean-image --data set --overwrite --out"
LABELS = ["set/manifest.csv", "set/manifest.reidbench.json"]
PROBE = "people/colour/test0001_c04_f000.png"

# Each command, up to its target, with inputs of each kind to give as that target.
AIMED = {
    "data check set --sheet": ["colour/a/0.png", "thermal/b/1.png", "mask.png"],
    "data check faulty.csv --sheet": ["mask.png"],
    f"{SEARCH} --gallery thermal --picture": ["colour/a/0.png", "thermal/b/1.png"],
    f"{SEARCH} --gallery linked --picture": ["thermal/b/1.png"],
    f"{SEARCH} --gallery hall_ir.avi --picture": ["hall_ir.avi", "colour/a/0.png"],
    "search colour/a --gallery thermal/a --method frail:Centred --train-data set --picture": ["mask.png"],
    TRAIN: ["colour/a/0.png", "mask.png", *LABELS],
    "run --method frail:Thumbnail --protocol paired --data set --out": LABELS[:1],
    "calibrate-search --method frail:Thumbnail --data set --overwrite --out": ["colour/a/0.png", LABELS[0]],
    "choose-method --data set --protocol paired --overwrite --out": ["colour/a/0.png", LABELS[0]],
    "table cells --ranking": [PROBE],
    "translate sheet --outputs drawn --data people --out": [PROBE, "w"],
    "translate bench --outputs drawn --data people --pixels-only --out": ["drawn/translation.json"],
    "export --weights network --method frail:Network --overwrite --out": ["network"],
    "suite suite.toml --out": ["suite.toml"],
    "new my-method --out": ["colour"],
    "translate apply colour --weights w --out": ["colour", "colour/a/0.png", "w"],
    "translate bench --pixels-only --weights w --data people --out": ["w"],
    "data import --visible colour --infrared thermal --pairs name --out": ["colour", "thermal/a"],
    "data simulate": ["people"],
    "augment street --backgrounds empty --count 1 --out": ["street", "empty"],
    "augment-study street --backgrounds empty --test test --out": ["empty/0.png"],
}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    def call(command):
        assert CliRunner().invoke(main, command.split(), catch_exceptions=False).exit_code == 0

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
        make_inputs(call)
        shutil.copy("thermal/a/0.png", "mask.png")
        Path("set").mkdir()
        rows = [
            f"../{side}/{person}/{number}.png,{person},{side},train,{person}{number},../mask.png"
            for side in ("colour", "thermal")
            for person in "ab"
            for number in range(2)
        ]
        Path(LABELS[0]).write_text("\n".join(["path,identity,modality,split,pair,mask", *rows]))
        Path(LABELS[1]).write_text('{"format": 1}')
        Path("faulty.csv").write_text("path,identity,modality\nmask.png,a,heat\ncolour/a/0.png,a,visible")
        Path("linked").mkdir()
        Path("linked/1.png").symlink_to("../thermal/b/1.png")
    return folder


def spellings(path):
    soft, hard = (Path(kind + Path(path).suffix) for kind in ("soft", "hard"))
    soft.symlink_to(path)
    yield from (path, Path(path).absolute(), f"unmade/../{path}", f"here/{path}", soft)
    if Path(path).is_file():
        os.link(path, hard)
        yield hard


@pytest.mark.parametrize(("command", "target"), [(c, target) for c, own in AIMED.items() for target in own])
def test_an_input_given_as_the_target_is_refused_and_unchanged(cli, inputs, command, target):
    shutil.copytree(inputs, ".", symlinks=True, dirs_exist_ok=True)
    before = contents()
    Path("here").symlink_to(".")
    for spelling in spellings(target):
        result = cli(*command.split(), spelling)
        assert {path: path.read_bytes() for path in before} == before, spelling
        assert result.exit_code, spelling
        assert "No such option" not in result.stderr
        shutil.rmtree("unmade", ignore_errors=True)


def test_every_command_that_is_given_a_target_is_tried():
    untried = {
        name
        for name in COMMANDS.keys() - {"search video", "translate bench outputs"}
        if not any(f"{command} ".startswith(f"{name} ") for command in AIMED)
    }
    assert untried == {"leaderboard", "score"}  # they name their own files, and replace only those


def test_a_sheet_replaces_an_earlier_sheet_unless_that_has_become_data(cli, inputs):
    shutil.copytree(inputs, ".", symlinks=True, dirs_exist_ok=True)
    for _ in range(2):
        assert cli("data", "check", "people", "--sheet", "sheet.png").exit_code == 0
    Path("own.csv").write_text("path,identity,modality\nsheet.png,a,visible")
    assert "is an input" in cli("data", "check", "own.csv", "--sheet", "unmade/../sheet.png").stderr
