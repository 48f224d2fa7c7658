import csv
import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import ttest_1samp

import outside
import reidbench
from recorded import HOSTILE, changed, record, save
from reidbench.report.boards.reid import rank1_by_camera
from reidbench.report.site import make_boards, site

BOARD = Path("leaderboards/tables/simulator.multi-shot.csv")
RECORDS = Path("leaderboards/records")


@pytest.fixture
def built(cli):
    paths = save(RECORDS, record("Constant"), record())
    assert cli("leaderboard").exit_code == 0
    return paths


def files_of(*records, **sections):
    return site(make_boards({"": records, **sections}))


def rows_of(*records):
    return list(csv.DictReader(files_of(*records)["tables/simulator.multi-shot.csv"].splitlines()))


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def test_rows_hold_the_records_figures_best_first():
    best, constant = rows_of(record("Constant"), record())
    assert (best["Method"], constant["Method"]) == ("Thumbnail", "Constant")
    assert float(constant["Rank-1"]) == pytest.approx(100 / 6, abs=1e-3)
    shown = [float(best[heading]) / 100 for heading in ("mAP", "mAP low", "mAP high")]
    assert shown == pytest.approx([record().metrics["map"], *record().intervals["map"]], abs=1e-5)


def test_a_rank_beyond_the_gallery_is_certain():
    assert record().intervals["rank20"] == (1, 1)
    assert reidbench.compare(record(), record("Constant")).metrics["rank20"].interval == (0, 0)


def test_only_matching_data_protocols_and_folders_share_a_table():
    files = files_of(record(), record(protocol="paired"), record(data_seed=1), ablations=[record()])
    tables = [name for name in files if name.endswith(".csv") and "published" not in name]
    assert len(tables) == 4 and "tables/ablations.simulator.multi-shot.csv" in tables
    assert [files[name].count("Thumbnail") for name in tables] == [1] * 4


def test_seeds_share_a_row():
    seeds = [record("Learner", seed=seed) for seed in range(3)]
    rates = [100 * one.metrics["rank1"] for one in seeds]
    (row,) = rows_of(*seeds)
    assert len(set(rates)) > 1 and row["Seeds"] == "3"
    assert float(row["Rank-1"]) == pytest.approx(np.mean(rates), abs=1e-3)
    assert float(row["Rank-1 s.d."]) == pytest.approx(np.std(rates, ddof=1), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"changed": {"step": 4}}, "Thumbnail (step=4)"),
        ({"changed": {"maps": [{"file": "a.npy", "digest": "0"}] * 2}}, "Thumbnail (maps=a.npy,a.npy)"),
        ({"changed": {"maps": {"x": {"file": "a.npy", "digest": "0"}}}}, 'Thumbnail (maps={"x": "a.npy"})'),
        ({"preset": "paper"}, "Thumbnail [preset paper]"),
        ({"key": "other", "source": "abcdef0"}, "Thumbnail [code abcdef]"),
    ],
)
def test_what_differs_in_more_than_its_seed_gets_its_own_row(change, name):
    names = [row["Method"] for row in rows_of(record(), changed(record(), **change))]
    assert name in names and len(set(names)) == 2


def test_simulation_outside_training_and_reranking_are_marked():
    marked = record("Learner").model_copy(update={"outside_training": True, "rerank": True})
    table = files_of(marked)["tables/simulator.multi-shot.md"]
    assert table.startswith("# simulator (simulated), multi-shot")
    assert "| Outside training data |" in table
    assert re.search(r"\| Learner, re-ranked \|.*\| simulator \|", table)


def test_a_partial_copy_of_a_data_set_is_marked():
    data = record().data.model_copy(update={"simulated": False, "complete": False})
    table = files_of(record().model_copy(update={"data": data}))["tables/simulator.multi-shot.md"]
    assert table.startswith("# simulator (incomplete), multi-shot")


def test_hostile_names_stay_text_in_every_format():
    records = [changed(record(), name=name) for name in HOSTILE]
    files = files_of(*records, **{HOSTILE[0]: records[:1]})
    names = sorted(name.replace("\n", " ") for name in HOSTILE)

    rendered = MarkdownIt("commonmark").enable("table").render(files["tables/simulator.multi-shot.md"])
    assert [
        html.unescape(cell) for cell in re.findall(r"\d</td>\n<td>([^<]*)</td>\n<td[^>]*><s", rendered)
    ] == names
    assert "<script" not in files["README.md"] and files["index.html"].count("<script") == 1
    assert [row["Method"] for row in rows_of(*records)] == [f"'{n}" if n == "=1+1" else n for n in names]
    lines = files["tables/simulator.multi-shot.tex"].split("\\midrule\n")[1].splitlines()[: len(names)]
    assert [line.split(" & ")[0].partition(r"\enspace{}")[2] for line in lines] == [
        r"50\%\_x",
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        "=1+1",
        r"{[}x{]}(y) \$z\$ \textbackslash{}input\{a\} \& \#",
        r"a\textbar{}b",
        "two lines",
    ]
    assert all(re.fullmatch(r"(\w+/)?\w[\w.-]*", name) for name in files)
    files["plots/simulator.multi-shot.png"].write(Path("hostile.png"))  # bad mathematics would raise


def test_rank1_by_camera_equals_scoring_each_camera_alone():
    rng = np.random.default_rng(0)
    distances = rng.integers(0, 6, (30, 40)).astype(float)  # full of ties
    people, cameras = np.arange(40) % 5, rng.integers(1, 4, 40)
    probes = np.arange(30) % 5
    labels = {"query_ids": probes, "gallery_ids": people}
    labels |= {"query_cameras": probes * 0, "gallery_cameras": cameras}
    found = rank1_by_camera(reidbench.score(distances=distances, rule="plain", **labels).trials)
    assert list(found) == ["1", "2", "3"]
    for camera, rate in found.items():
        odds = []
        for row, person in zip(distances, probes, strict=True):
            kept = (people != person) | (cameras == int(camera))
            if person in people[kept]:
                odds.append(np.mean(people[kept][row[kept] == row[kept].min()] == person))
        assert rate == pytest.approx(np.mean(odds))


def test_check_and_compare_need_no_torch_and_agree_across_processes(built):
    assert "match their records" in outside.reidbench("leaderboard", "--check", torch=False)
    assert "Rank-1" in outside.reidbench("compare", *built, torch=False)


@pytest.mark.parametrize("field", ["metrics", "intervals", "chance"])
def test_an_edited_figure_fails_the_check_and_the_build(cli, field):
    figures = getattr(record(), field) | {"rank1": (0.9, 1.0) if field == "intervals" else 0.99}
    save(RECORDS, record().model_copy(update={field: figures}))
    for result in (cli("leaderboard", "--check"), cli("leaderboard")):
        assert result.exit_code == 1 and f"0.json: {field}.rank1 is" in result.output
    assert not BOARD.exists()


def test_stale_files_fail_the_check_until_they_are_rebuilt(cli, built):
    built[0].unlink()
    stale = cli("leaderboard", "--check")
    assert stale.exit_code == 1
    assert all(name in stale.output for name in (BOARD.name, "index.html", "multi-shot.png"))
    assert "Constant" in BOARD.read_text()
    assert cli("leaderboard").exit_code == cli("leaderboard", "--check").exit_code == 0
    BOARD.write_bytes(BOARD.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("leaderboard", "--check").exit_code == 0
    edit(BOARD, "Thumbnail", "Mine")
    assert cli("leaderboard", "--check").exit_code == 1
    assert "Will not overwrite" in cli("leaderboard").output


def test_a_board_that_is_gone_takes_only_its_own_files(cli, built):
    (mine := BOARD.with_name("mine.csv")).write_text("mine")
    edit(edited := BOARD.with_suffix(".tex"), "Thumbnail", "Ours")
    save(RECORDS, *[record(protocol="paired")] * 2)
    assert cli("leaderboard").exit_code == 0
    assert mine.exists() and edited.exists() and not BOARD.exists()


def test_a_results_folder_keeps_its_other_files(cli):
    save(Path("results"), record())
    Path("results/output.json").write_text('{"metrics": {}}')
    Path("results/README.md").write_text("my notes")
    refused = cli("leaderboard", "results")
    assert refused.exit_code == 1 and "README.md" in refused.output
    assert Path("results/README.md").read_text() == "my notes" and not Path("results/index.html").exists()
    Path("results/README.md").unlink()
    assert "output.json is not a record" in cli("leaderboard", "results").stderr
    assert Path("results/index.html").exists()


def test_bad_folders_records_and_ledgers_are_named(cli):
    assert "no records in leaderboards" in cli("leaderboard").output
    (path,) = save(RECORDS, record())
    Path("leaderboards/.generated.json").write_text('{"../outside.txt": ["", ""]}')
    assert ".generated.json is damaged" in cli("leaderboard").output
    path.write_bytes(path.read_bytes()[:500])
    assert "0.json is damaged" in cli("leaderboard").output


def test_rerun_catches_ranks_that_the_method_does_not_give(cli, built):
    assert cli("leaderboard", "--rerun", "toys:Thumbnail").exit_code == 0
    assert "no record of 'hog'" in cli("leaderboard", "--rerun", "hog").output
    forged = changed(record(), reference="toys:Constant")
    save(RECORDS, forged.model_copy(update={"command": f"{forged.command} ; touch ran"}))
    problems = reidbench.leaderboard(rerun="toys:Constant").problems
    assert any("rank1 is" in problem and "in a new run" in problem for problem in problems)
    assert "new run" not in str(reidbench.leaderboard(rerun="toys:Constant", tolerance=1).problems)
    assert not Path("ran").exists()


def test_compare_pairs_the_identities(cli):
    a, b = save(Path("results"), record(), record("Constant"))
    found = json.loads(cli("compare", a, b, "--json").stdout)["metrics"]["rank1"]
    # Every identity has the same chance, so the paired t interval is the first method's own, moved.
    assert found["difference"] == pytest.approx(record().metrics["rank1"] - 1 / 6)
    rates = record().scores.by_identity.values[0]
    low, high = ttest_1samp(rates - 1 / 6, 0).confidence_interval()
    assert found["interval"][0] <= low + 1e-9 and high - 1e-9 <= found["interval"][1]
    same = reidbench.compare(a, a)
    assert same.metrics["map"].difference == 0 and same.verdict.startswith("No clear difference")


def test_compare_prints_no_rank_that_any_method_would_reach(cli):
    a, b = save(Path("results"), record(), record("Constant"))  # a gallery of 6
    assert re.findall(r"^Rank-\d+", cli("compare", a, b).stdout, re.MULTILINE) == ["Rank-1", "Rank-5"]
    assert reidbench.compare(a, b).metrics["rank20"].a == 1


def test_compare_names_a_clear_winner():
    strong, weak = record(protocol="paired"), record("Constant", "paired")
    assert (reidbench.compare(strong, weak).better, reidbench.compare(weak, strong).better) == ("a", "b")


def test_compare_refuses_unlike_records(cli):
    a, b, c = save(Path("results"), record(), record(protocol="paired"), record(data_seed=1))
    assert "differ in their protocol" in cli("compare", a, b).output
    assert "differ in their data" in cli("compare", a, c).output
    assert "is not a file" in cli("compare", a, "hog").output
