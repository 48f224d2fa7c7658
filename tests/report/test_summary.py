"""What a leaderboard says around its figures: who leads, what the names mean, and what to fetch."""

import csv
import html
import json
import re
from itertools import permutations
from pathlib import Path
from urllib.parse import unquote

import pytest

import outside
import reidbench
from recorded import changed, record, save
from reidbench.report.boards.board import Ranking
from reidbench.report.charts import COLOURS
from reidbench.report.site import make_boards, site
from reidbench.report.table import Column, numbers_text
from reidbench.runs.verification import load_sound_record

PROJECT = Path(__file__).parents[2] / "leaderboards"


def files_of(*records, **sections):
    return site(make_boards({"": records, **sections}))


def real(source, name="yard", **fields):
    data = source.data.model_copy(update={"name": name, "simulated": False, "fingerprint": name})
    return source.model_copy(update={"data": data, "options": source.options | {"data": name}, **fields})


def page_text(folder):
    return html.unescape(Path(folder, "index.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def committed():
    """A board with both ties and clear winners, the best first."""
    records = map(load_sound_record, sorted(PROJECT.glob("records/*.multi-shot.simulator.*.json")))
    return sorted(records, key=lambda one: -one.metrics["rank1"])


def test_all_pairs_at_once_equal_each_pair_alone(committed):
    rows = committed * 3  # enough for several blocks
    bounds = Ranking({str(row): one.scores for row, one in enumerate(rows)}, ("rank1", "map")).lower_bounds
    for a, b in permutations(range(0, len(rows), 4), 2):
        alone = rows[a].scores.difference_intervals(rows[b].scores)
        for metric, lows in bounds.items():
            assert (lows[a, b], -lows[b, a]) == pytest.approx(alone[metric], abs=1e-11)


def test_a_row_lists_those_that_compare_says_it_beats(committed):
    rows = list(csv.DictReader(files_of(*committed)["tables/simulator.multi-shot.csv"].splitlines()))
    ordered = [next(one for one in committed if one.label == row["Method"]) for row in rows]
    for row, one in zip(rows, ordered, strict=True):
        beaten = [at for at, other in enumerate(ordered, 1) if reidbench.compare(one, other).better == "a"]
        assert row["Clearly beats"] == numbers_text(beaten, "#")
    assert rows[0]["Clearly beats"] and numbers_text([2, 4, 5, 6, 9], "#") == "#2, #4 to #6, #9"


def test_rows_with_different_numbers_of_seeds_are_paired():
    seeds = [record("Learner", "paired", seed) for seed in range(3)]
    (board,) = make_boards({"": [*seeds, record("Constant", "paired")]}).values()
    assert board.ranking.paired_rows == 2


def test_the_summary_names_each_leader_and_how_sure_it_is():
    strong, weak = record(protocol="paired"), record("Constant", "paired")
    twins = [changed(strong, name=name) for name in ("one", "two")]
    files = files_of(real(strong), real(weak), *twins, weak, ablations=[changed(strong, name="aside")])
    summary = files["README.md"].partition("\n## ")[0]
    on_real, on_simulated = summary.split("**Real data (yard, paired): ")[1].split("**Simulated data")
    assert on_real.startswith(
        f"Thumbnail leads, with {strong.metrics['rank1']:.1%} Rank-1.** The lead is clear"
    )
    assert "With only 6 people" in on_real and "aside" not in summary
    assert "one leads" in on_simulated and "may be luck: it is 0.0 points ahead of two" in on_simulated
    assert "which thermal image" in summary and "Thumbnail leads" in files["index.html"]
    titles = re.findall(r"^## (.*)", files["README.md"], re.MULTILINE)
    assert titles[:3] == ["Real data", "Simulated data", "Ablations and side studies"]


def test_a_rows_training_data_and_tuning_are_explained():
    learner = real(record("Learner", "paired"), outside_training=True)
    ours = real(learner, "ours").data
    fitted = learner.training[0].model_copy(update={"data": ours, "steps": {}, "device": "cpu"})
    save(
        Path("results"), learner.model_copy(update={"training": [fitted]}), real(record("Constant", "paired"))
    )
    Path("results/leaderboard.toml").write_text(
        'data.ours = {about = "Our hall.", setup = "Ask us."}\nmethods.Learner.caveats.yard = "Tuned here."'
    )
    reidbench.leaderboard("results")
    for text in (page_text("results"), Path("results/README.md").read_text(encoding="utf-8")):
        assert re.search(r"Training data, ours:(</b>)? Our hall. Ask us.", text)
        assert "Each network trained for" in text
        assert "About the leader: Tuned here." in text


def test_columns_that_say_nothing_are_left_out():
    files = files_of(record(), record("Constant"))  # a gallery of 6, with one true match
    for heading, is_shown in (("Rank-5", True), ("Rank-10", False), ("Rank-20", False), ("mINP", False)):
        assert (f"| {heading} |" in files["README.md"].partition("## Paper")[0]) == is_shown
        assert (f",{heading}," in files["tables/simulator.multi-shot.csv"]) == is_shown
    assert Column("gain", digits=3).text(-0.0002) == "0.000"


def test_an_open_set_board_leads_with_its_own_metrics():
    strong = record(protocol="open-set")
    files = files_of(strong, record("Constant", "open-set"))
    best = next(csv.DictReader(files["tables/simulator.open-set.csv"].splitlines()))
    for heading, name in (("DIR@1%", "dir_far1"), ("DIR@10%", "dir_far10")):
        shown = [float(best[heading + end]) / 100 for end in ("", " low", " high")]
        assert shown == pytest.approx([strong.metrics[name], *strong.intervals[name]], abs=1e-5)
    assert "| Method | DIR@10% | DIR@1% | Rank-1 |" in files["README.md"]


def test_commands_come_with_what_they_need():
    detector = load_sound_record(next(PROJECT.glob("records/detector.300+0.*.json")))
    page = html.unescape(files_of(real(record(), "m3svd"), real(record(), "yard"), detector)["index.html"])
    assert page.count(f">reidbench data fetch m3svd\n{record().command}<") == 1
    assert "yard (the data set)" in page and "m3svd (the data set)" not in page
    assert "ltd/train (a YOLO folder of real training frames); ltd/backgrounds (" in page


def test_a_plugin_describes_its_methods_without_being_imported():
    packages = reidbench.new("my-method").absolute() / "src"
    (packages / "reidbench_my_method/__init__.py").write_text("raise SystemExit")
    with (packages / "reidbench_my_method/descriptions.toml").open("a") as file:
        file.write('paper = "<Us>"\nurl = "https://example.org/a (b)"')
    (info := packages / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[reidbench.methods]\nmy-method = reidbench_my_method:MyMethod")
    save(Path("results"), *(changed(record(), name=name, reference=name) for name in ("my-method", "hog")))
    outside.reidbench("leaderboard", "results", path=packages, torch=False)
    page, readme = (Path("results", name).read_text(encoding="utf-8") for name in ("index.html", "README.md"))
    assert 'edge strength · <a href="https://example.org/a%20%28b%29">&lt;Us&gt;</a>' in page
    assert "| Histograms of oriented gradients | [Dalal and Triggs" in readme


def test_a_folders_settings_give_links_and_words_and_every_link_resolves(cli):
    save(Path("results/a b#c"), record(), record("Constant"))
    Path("results/leaderboard.toml").write_text(
        'title = "Lab <1>"\nlinks.Notes = "leaderboard.toml"\nmethods.Constant.title = "Always the same"'
    )
    assert cli("leaderboard", "results").exit_code == 0
    page = page_text("results")
    assert "<h1>Lab <1></h1>" in page and "Always the same" in page
    links = set(re.findall(r'href="(?!http)([^"]*)"', page))
    assert {"leaderboard.toml", "a%20b%23c/0.json", "tables/a-b-c.simulator.multi-shot.tex"} <= links
    for link in links:
        assert f'id="{link[1:]}"' in page if link[0] == "#" else Path("results", unquote(link)).is_file()


@pytest.mark.parametrize(
    "setting", ['links.a = "javascript:x"', 'links.a = " JaVa\\tscript:x"', 'titel = "x"']
)
def test_bad_settings_are_named(cli, setting):
    save(Path("results"), record())
    Path("results/leaderboard.toml").write_text(setting)
    result = cli("leaderboard", "results")
    assert result.exit_code == 1 and "leaderboard.toml is not valid" in result.output


def test_a_translator_does_not_take_the_repeated_colour_of_a_method_of_its_name():
    drawn = load_sound_record(next(PROJECT.glob("records/mean-image.translation.*.json")))
    methods = [changed(record(), name=f"m{number:02}") for number in range(len(COLOURS) + 1)]
    translators = [changed(drawn, name=one.method.name) for one in (methods[0], methods[-1])]
    boards = map(
        json.loads, re.findall(r"data-board='(.*?)'", files_of(*methods, *translators)["index.html"])
    )
    (styles,) = (board["styles"] for board in boards if board["chart"]["kind"] == "scatter")
    assert len({colour for colour, _ in styles}) == len(styles) > 1
