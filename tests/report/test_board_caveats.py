"""What a reader must be told of a row: its seeds and its caveats, in every form."""

import csv
import json
import re
from pathlib import Path

import pytest

import reidbench
from recorded import changed, record, save
from reidbench.report.site import make_boards, site
from reidbench.report.terminal import print_scores, print_table
from toys import TINY

TABLE = "tables/simulator.multi-shot"
FORMS = ["README.md", "index.html", f"{TABLE}.md", f"{TABLE}.csv", f"{TABLE}.tex", "terminal"]
NAMESAKES = "3 test identities have namesakes in yard."
ESCAPES = "\x1b]0;title\x07\x9b2J\u202e"


@pytest.fixture
def forms(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def of(*records):
        boards = make_boards({"": records})
        capsys.readouterr()
        print_table(boards["simulator.multi-shot"].table, 4)
        files = site(boards) | {"terminal": capsys.readouterr().out}
        return {name: files[name] for name in FORMS}

    return of


def rows(forms):
    return {row["Method"]: row for row in csv.DictReader(forms[f"{TABLE}.csv"].splitlines())}


def noted(source, note):
    return source.model_copy(update={"notes": [*source.notes, note]})


def test_one_weights_file_is_one_seed_however_often_it_is_run(forms):
    reidbench.train("toys:Learner", out="w", data_options=TINY, seed=17)
    options = {"weights": "w", "data_options": TINY}
    runs = [reidbench.run("toys:Learner", "multi-shot", seed=seed, **options).record for seed in range(3)]
    (row,) = rows(forms(*runs)).values()
    assert "Seeds" not in row and "Rank-1 s.d." not in row
    assert row["Seed"] == "17 (tested with 0)" and "not counted as seeds (--seed 1, 2)" in row["Notes"]
    assert reidbench.compare(runs[0], record()).seeds == {"a": "17 (tested with 0)", "b": "0"}


def test_a_method_that_uses_no_seed_has_no_spread(forms):
    (row,) = rows(forms(*(record(seed=seed) for seed in range(3)))).values()
    assert "Seeds" not in row and "Rank-1 s.d." not in row


def test_a_repeat_does_not_weigh_on_the_mean(forms):
    first, second = record("Learner"), record("Learner", seed=1)
    (row,) = rows(forms(first, second, first.model_copy(update={"seed": 5}))).values()
    assert (row["Seeds"], row["Seed"]) == ("2", "0, 1")
    assert float(row["mAP"]) == pytest.approx(50 * (first.metrics["map"] + second.metrics["map"]), abs=1e-3)


def test_a_lone_seed_shows_in_every_form(forms, cli):
    picked = record("Learner", seed=424217)
    assert all("424217" in text for text in forms(picked, record()).values())
    assert "Learner, seed 424217" in cli("compare", *save(Path("results"), picked, record())).stdout


def test_models_of_unknown_code_never_share_a_row(forms):
    unknown = [changed(record("Learner", seed=seed), key=None) for seed in (0, 1)]
    assert sorted(rows(forms(*unknown))) == ["Learner [run 1]", "Learner [run 2]"]


def test_a_rows_caveat_reaches_every_form_and_no_other_row(forms):
    shown = forms(record("Learner"), noted(record("Learner", seed=1), NAMESAKES), record())
    assert NAMESAKES in rows(shown)["Learner"]["Notes"] and NAMESAKES not in rows(shown)["Thumbnail"]["Notes"]
    assert all("The data is simulated" in text for text in shown.values())
    del shown[f"{TABLE}.csv"]
    for text in shown.values():
        text = re.sub(r"\s*(<[^>]*>\s*)+", " ", text.replace(r"\textsuperscript{1}", " †1 "))
        assert "Learner †1" in text and f"†1 {NAMESAKES}" in text and "Thumbnail †" not in text


def test_compare_gives_each_records_caveats(cli):
    paths = save(Path("results"), record(), noted(record("Constant"), NAMESAKES))
    expected = {"a": [], "b": [NAMESAKES], "both": record().notes}
    assert reidbench.compare(*paths).notes == json.loads(cli("compare", *paths, "--json").stdout)["notes"]
    assert reidbench.compare(*paths).notes == expected
    assert f"B: {NAMESAKES}" in cli("compare", *paths).stdout


def test_control_characters_do_not_reach_the_terminal(forms, cli, capsys):
    named = noted(changed(record(), name=f"x{ESCAPES}"), ESCAPES)
    paths = save(Path("results"), named, record("Constant"))
    texts = [forms(named, record())["terminal"], cli("compare", *paths).output]
    print_scores(reidbench.scoring.scores.summarise(named.scores.trials, notes=[ESCAPES]), ESCAPES)
    for text in (*texts, capsys.readouterr().out):
        assert "title" in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["index.html", "README.md", f"{TABLE}.csv", ".generated.json", "plots"])
def test_a_build_never_writes_over_another_file(cli, name):
    (path,) = save(Path("results"), record())
    mine, before = Path("results", name), path.read_bytes()
    mine.parent.mkdir(exist_ok=True)
    mine.write_bytes(before)
    result = cli("leaderboard", "results")
    assert result.exit_code == 1 and mine.name in result.output
    assert mine.read_bytes() == path.read_bytes() == before
    assert [file for file in Path("results").rglob("*") if file.is_file() and file not in (mine, path)] == []


def test_the_terminal_leaves_out_ranks_beyond_the_gallery_and_states_the_gap(capsys):
    print_scores(record().scores, gap_seconds=0.6)  # a gallery of 6
    printed = capsys.readouterr().out
    assert "Rank-5" in printed and "Rank-10" not in printed and "0.6 s apart" in printed
