"""The ablation table, the plot of one parameter, and the ranking figure."""

import base64
import csv
import zlib
from functools import cache, partial
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import PIL.Image
import pytest
from matplotlib.colors import to_hex

import built
import reidbench
from recorded import changed, record, save
from reidbench.data.open import open_dataset
from reidbench.report.benchmarks import benchmarks_of
from reidbench.report.paper import measured_rows
from reidbench.report.pictures.ablation import (
    chosen_queries,
    ranking_figure,
    sensitivity_figure,
    varied_parameter,
)
from reidbench.report.pictures.drawing import RIGHT, WRONG
from reidbench.runs.examples import read_examples
from reidbench.runs.record import Candidate, Choice, SuiteRow
from toys import TINY

DEFAULTS = {"align": 1.0, "mix": True}
MAP = "simulator (simulated), Multi-shot, mAP"


def variant(seed=0, row=None, **settings):
    """A record of a method `Ours`, whose ranks differ with its seed."""
    differing = {name: value for name, value in settings.items() if DEFAULTS[name] != value}
    source = changed(
        record("Learner", seed=seed), name="Ours", parameters=DEFAULTS | settings, changed=differing
    )
    return source.model_copy(update={"row": row})


@cache
def grid():
    """Two seeds for each value, in the suite's order: 10, 0, 1."""
    return [
        variant(seed, SuiteRow(label="Ours+", position=place, varied=["align"]), align=align)
        for place, align in enumerate([10.0, 0.0, 1.0])
        for seed in (place, place + 1)
    ]


def rows(*records, **options):
    return list(csv.DictReader(reidbench.table(*records, format="csv", **options).splitlines()))


def test_a_varied_parameter_has_a_column_that_shows_the_default_too():
    save(Path("results"), record(), *(variant(align=align) for align in (10.0, 1.0, -2.0, 0.5)))
    found = [(row["Method"], row["align"]) for row in rows("results")]
    assert found == [("Thumbnail", ""), ("Ours", "-2"), ("Ours", "0.5"), ("Ours", "1"), ("Ours", "10")]
    assert "mix" not in rows("results")[0]


def test_rows_follow_the_suite_and_keep_their_seeds():
    found = rows(reversed(grid()))
    assert [(row["Method"], row["align"]) for row in found] == [
        ("Ours+", "10"),
        ("Ours+", "0"),
        ("Ours+", "1"),
    ]
    values = [100 * record("Learner", seed=seed).metrics["map"] for seed in (1, 2)]
    shown = float(found[1][MAP]), float(found[1][f"{MAP} s.d."])
    assert shown == pytest.approx((fmean(values), stdev(values)), abs=1e-4)


def test_a_switch_is_a_tick_in_print_and_a_word_in_csv():
    records = [variant(mix=False), variant(mix=True)]
    assert [row["mix"] for row in rows(records)] == ["false", "true"]
    assert "| Ours | ✗ |" in reidbench.table(records, format="markdown")
    assert r"Ours & \checkmark{} &" in reidbench.table(records)


def test_where_keeps_some_values_and_the_baseline():
    for values in ("0,1e1", [0, 10]):
        assert [row["align"] for row in rows(record(), grid(), where={"align": values})] == ["", "10", "0"]
    with pytest.raises(reidbench.UserError, match=r"No record has align=3\. Its values are: 0, 1, 10"):
        rows(grid(), where={"align": 3})
    with pytest.raises(reidbench.UserError, match="Unknown parameter"):
        rows(grid(), where={"aling": 1})


def test_what_changes_the_reading_is_printed_and_the_rest_is_a_comment():
    facts = {
        "overrides": ["allow_lookalikes"],
        "unchecked": ["look-alike pictures"],
        "chosen": Choice(metric="map", candidates=[Candidate(settings={}, score=0.5)] * 3),
        "notes": [*record().notes, "Only this row has this note."],
    }
    records = [
        changed(variant(), learns_from="neither").model_copy(update=facts | {"gap_seconds": 2.5}),
        changed(record(), learns_from="pairs").model_copy(update={"gap_seconds": 2.5}),
    ]
    printed, _, comments = reidbench.table(records).partition(r"\end{table")
    for text in ("allow", "look-alike pictures", "best mAP of 3", "Only this row", "2.5 s"):
        assert text in printed
    assert "% The data is simulated" in comments and "The data is simulated" not in printed
    assert [row["Learns from"] for row in rows(records)] == ["neither", "aligned pairs"]
    assert "The data is simulated" in rows(records)[0]["Notes"]


def test_the_number_of_seeds_is_stated_once_unless_it_differs_between_rows():
    assert reidbench.table(grid(), format="markdown").count("over 2 seeds") == 1
    three = [record("Learner", seed=seed) for seed in range(3)]
    text = reidbench.table(grid(), three, format="markdown")
    assert text.count("s.d.") == 1 and "Row 4: Averaged over 3 seeds." in text


def test_an_override_is_told_in_words_with_its_option():
    overruled = record().model_copy(update={"overrides": ["reuse", "lookalikes", "self_matches keep"]})
    for text in ("With --reuse, the user states", "with --allow-lookalikes.", "with --self-matches keep."):
        assert text in rows(overruled)[0]["Notes"]


def test_under_later_the_gallerys_size_is_printed():
    protocol = record().protocol.model_copy(update={"resolved": record().protocol.resolved | {"gap": 2.0}})
    assert "up to 6 gallery images" in reidbench.table(record().model_copy(update={"protocol": protocol}))
    assert "gallery" not in reidbench.table(record())


def test_the_plot_shows_each_values_mean_and_deviation_above_the_baseline():
    records = [record(), *grid()]
    benchmarks = benchmarks_of(records)
    table_rows = measured_rows(benchmarks, records)
    (axes,) = sensitivity_figure(table_rows, benchmarks, ["map"], varied_parameter(table_rows, None)).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0", "1", "10"]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_title()) == ("align", "mAP (%)", "")
    seeds = [
        [100 * record("Learner", seed=s).metrics["map"] for s in pair] for pair in ((1, 2), (2, 3), (0, 1))
    ]
    line, _, (bars,) = axes.containers[0]
    assert list(line.get_ydata()) == pytest.approx(list(map(fmean, seeds)))
    assert [(high - low) / 2 for (_, low), (_, high) in bars.get_segments()] == pytest.approx(
        list(map(stdev, seeds))
    )
    assert axes.lines[0].get_ydata()[0] == pytest.approx(100 * record().metrics["map"])


def test_the_command_writes_the_plot_and_still_prints_the_table(cli):
    save(Path("results"), *grid())
    result = cli("table", "results", "--plot", "figures/align.pdf")
    assert result.exit_code == 0 and result.stdout.startswith("% Needs")
    written = Path("figures/align.pdf").read_bytes()
    assert written.startswith(b"%PDF") and b"/Type3" not in written


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plot": "results/0.json"}, "ends in .pdf"),
        ({"plot": "a.pdf", "parameter": "mix"}, "Unknown varied parameter"),
        ({"plot": "a.pdf", "where": {"align": 1}}, "no parameter varies"),
        ({"parameter": "align"}, "Add --plot"),
        ({"query": "3"}, "Add --ranking"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_explained(options, message):
    with pytest.raises(reidbench.UserError, match=message):
        reidbench.table(grid(), **options)


@pytest.fixture
def night():
    """Two methods' records on a look-alike of SYSU-MM01."""
    built.sysu(Path("sysu"))
    run = partial(reidbench.run, protocol="sysu-all-ye", data="sysu", out="results")
    return [run("toys:Thumbnail", set={"step": 4}).record, run("toys:Constant").record]


def test_the_stored_matches_give_the_first_trials_rank_1():
    result = reidbench.run("toys:Learner", "multi-shot", data_options=TINY, out="results")
    dataset = open_dataset("simulator", TINY)
    examples = read_examples(result.record.examples, dataset)
    people = [
        [dataset.entries[image].identity for image in (probes[0], *matches)] for probes, matches in examples
    ]
    ranks = {wanted: found.index(wanted) + 1 for wanted, *found in people}
    first = result.record.scores.trials[0]
    assert ranks == dict(zip(first.identities, first.identity_ranks, strict=True))


def test_methods_stand_side_by_side_with_green_and_red_frames(night):
    dataset = open_dataset("sysu")
    every = [read_examples(one.examples, dataset) for one in night]
    assert [example.probes for example in every[0]] == [example.probes for example in every[1]]
    probe = dataset.entries[every[0][-1].probes[0]]
    lists = {
        name: chosen_queries(found, dataset, [probe.path]) for name, found in zip("AB", every, strict=True)
    }
    (axes,) = ranking_figure(lists, dataset).axes
    matches = [dataset.entries[image] for (example,) in lists.values() for image in example.matches]
    frames = [RIGHT if match.identity == probe.identity else WRONG for match in matches]
    assert [to_hex(frame.get_facecolor()) for frame in axes.patches] == frames and len(set(frames)) == 2
    assert [text.get_text() for text in axes.texts] == ["Query", "A", "B"]
    stored = PIL.Image.open(Path("sysu", probe.path)).convert("RGB")
    assert np.array_equal(axes.images[0].get_array(), stored.resize((96, 192)))


def test_the_ranking_figure_needs_only_records_and_their_data(cli, night):
    person = night[0].scores.trials[0].identities[0]
    result = cli("table", "results", "--ranking", "ranking.pdf", "--query", person)
    assert result.exit_code == 0 and f"queries of {person}." in result.stderr
    assert Path("ranking.pdf").read_bytes().startswith(b"%PDF")
    assert (
        "No queries of the first trial match"
        in cli("table", "results", "--ranking=a.pdf", "--query=x").output
    )

    Path("sysu").rename("moved")
    assert cli("table", "results", "--ranking", "a.pdf").exit_code == 1
    assert "is not the data" in cli("table", "results", "--ranking", "a.pdf", "--data", "simulator").output
    assert cli("table", "results", "--ranking", "a.pdf", "--data", "moved").exit_code == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"examples": {}}, "hold no ranked matches"),
        ({"options": {"data": "toys:Layout"}}, "Give --data PATH"),
        ({"split_fingerprint": "other"}, "one data set and protocol"),
    ],
)
def test_records_that_cannot_give_a_ranking_figure_are_named(night, change, message):
    with pytest.raises(reidbench.UserError, match=message):
        reidbench.table(night[0].model_copy(update=change), night[1], ranking="a.pdf")


def test_damaged_matches_are_refused(night):
    for lists in ("", "AAAA", base64.b64encode(zlib.compress(b"[[[0],[-1]]]")).decode()):
        with pytest.raises(reidbench.UserError, match="damaged"):
            read_examples(night[0].examples | {"lists": lists}, open_dataset("sysu"))
