"""How `run` ends: its score beside chance and comparable results, and the next thing to try."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import reidbench
from recorded import record, save
from toys import TINY

EMPTY = '{"kind": "reidbench standings", "format": 1, "boards": {}}'
TINY_FLAGS = [word for name, value in TINY.items() for word in ("--data-option", f"{name}={value}")]


@pytest.fixture
def standings(monkeypatch):
    """Stand in for the project's boards."""
    save(Path("boards"), record(protocol="paired"), record("Learner", "paired"))
    Path("boards/leaderboard.toml").write_text('standings = "../standings.json"')
    (path := Path("standings.json").absolute()).write_text(EMPTY)
    monkeypatch.setattr("reidbench.report.standings.SHIPPED", path)
    reidbench.leaderboard("boards")
    return path


def ending(cli, method, protocol, *more):
    result = cli("run", "--method", method, "--protocol", protocol, *TINY_FLAGS, *more)
    assert result.exit_code == 0, result.output
    return result.stdout.rpartition("\n\n")[2]


def follow(cli, text):
    """Give the command that a run suggests."""
    result = cli(*shlex.split(text.splitlines()[-1])[1:])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_run_stands_among_the_rows_of_its_own_split_only(cli, standings):
    text = ending(cli, "toys:Constant", "paired")
    assert "not clearly above chance (16.7%)" in text and "has 2 rows" in text
    assert f"Thumbnail {record(protocol='paired').metrics['rank1']:.1%}" in " ".join(text.split())
    assert text.index("#2") < text.index("this run") and "Next, try " in text
    assert "times as often as by chance" in follow(cli, text)
    again = ending(cli, "toys:Thumbnail", "paired")
    assert again.count("Thumbnail ") == 2 and "as on the board" in again  # in its row, and in the command
    assert "reidbench data fetch m3svd\n" in again and "--data m3svd" in again
    for other in (["paired", "--data-option", "seed=1"], ["multi-shot"]):
        assert "None of the project's boards" in ending(cli, "toys:Constant", *other)


def test_check_holds_the_standings_to_the_records(cli, standings):
    assert reidbench.leaderboard("boards", check=True).problems == []
    standings.write_text(standings.read_text().replace("Thumbnail", "Mine"))
    assert "standings.json does not match" in cli("leaderboard", "boards", "--check").output
    standings.write_text("my notes")
    assert "not a standings file" in cli("leaderboard", "boards").output
    assert standings.read_text() == "my notes"


def test_on_other_data_a_run_stands_among_the_users_own(cli):
    text = ending(cli, "toys:Learner", "paired", "--out", "my runs")
    assert "With only 6 people" in text and "score hog" in text
    Path("my runs/x.paired.simulator.0.json").write_text("damaged")
    text = follow(cli, text).rpartition("\n\n")[2]
    assert "Your comparable runs in my runs" in text and "Learner" in text
    assert "Rank-1" in follow(cli, text) and "reidbench compare" in text


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (("pair", "split"), "--method dense --protocol"),
        (("split",), "--method agw --protocol"),
        (("pair",), "--method dense --train-data simulator"),
    ],
)
def test_the_method_to_train_is_one_that_the_data_is_enough_for(cli, columns, expected):
    random, rows = np.random.default_rng(0), []
    for person in range(12):
        pixels = random.integers(0, 256, (16, 8), np.uint8).repeat(8, 0).repeat(8, 1)
        for modality, mode in (("visible", "RGB"), ("infrared", "L")):
            Image.fromarray(pixels).convert(mode).save(name := f"{person}-{modality}.png")
            more = {"pair": f"p{person}", "split": "train" if person < 4 else "test"}
            rows.append([name, str(person), modality, *(more[column] for column in columns)])
    Path("yard.csv").write_text("\n".join(map(",".join, [["path", "identity", "modality", *columns], *rows])))
    output = cli("run", "--method", "hog", "--protocol", "paired", "--data", "yard.csv").stdout
    assert expected in output.splitlines()[-1]
    assert "scenery alone" in output.rpartition("\n\n")[2]


def test_a_row_that_needs_private_files_is_shown_and_never_suggested(cli, standings):
    learner = record("Learner", "paired")
    fitted = learner.training[0].model_copy(update={"steps": {}, "device": "cpu", "seconds": 7.0})
    private = {"options": learner.options | {"train_data": "ours.csv"}, "training": [fitted]}
    save(Path("boards"), record("Constant", "paired"), learner.model_copy(update=private))
    reidbench.leaderboard("boards")
    text = ending(cli, "toys:Constant", "paired")
    assert "trained for 7 s" in text and "Next, try" not in text


def test_json_has_nothing_else(cli, standings):
    output = cli("run", "--method", "toys:Constant", "--protocol", "open-set", *TINY_FLAGS, "--json").stdout
    assert Path(json.loads(output)["files"]["dir"]).is_file()
