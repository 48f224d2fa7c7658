"""Which records share a row, across releases and across edits of the code."""

import csv
from pathlib import Path

import reidbench
from recorded import changed, record, save
from reidbench.report.rows import gather


def learnt(seed, **method):
    return changed(record("Learner", seed=seed), **method)


def seeds_by_name(*records):
    return {row.name: row.seeds for row in gather(records)}


def test_a_built_in_is_known_by_its_name_version_and_parameters():
    def built_in(seed, version="1", **parameters):
        return learnt(
            seed, builtin=True, key=f"key{seed}", source=f"{seed}", version=version, parameters=parameters
        )

    assert seeds_by_name(built_in(0, steps=5), built_in(1, steps=5, added_later=True)) == {"Learner": "0, 1"}
    assert set(seeds_by_name(built_in(0, steps=5), built_in(1, steps=9))) == {
        "Learner [steps=5]",
        "Learner [steps=9]",
    }
    assert set(seeds_by_name(built_in(0), built_in(1, "2"))) == {"Learner [version 1]", "Learner [version 2]"}


def test_edited_code_has_its_own_row_until_the_user_says_that_nothing_changed(cli):
    versions = ["aaaaaa", "bbbbbb", "cccccc"]
    save(
        Path("results"),
        *(learnt(seed, key=f"key{seed}", source=f"{tag}99") for seed, tag in enumerate(versions)),
    )

    def table(*options):
        return list(csv.DictReader(cli("table", "results", "--format", "csv", *options).stdout.splitlines()))

    assert [row["Method"] for row in table()] == [f"Learner [code {tag}]" for tag in versions]
    joined, apart = table("--same-code", "aaaaaa,bbbbbb")
    assert "over 2 seeds" in joined["Notes"] and "user states" in joined["Notes"]
    assert apart["Method"] == "Learner [code cccccc]" and "user states" not in apart["Notes"]
    assert list(reidbench.leaderboard("results").boards.values()) == [3]
    Path("results/leaderboard.toml").write_text(f"same_code = [{versions}]")
    assert list(reidbench.leaderboard("results").boards.values()) == [1]


def test_one_seed_is_never_counted_twice():
    assert seeds_by_name(learnt(0), learnt(0), learnt(1)) == {"Learner": "0, 1"}

    def again(seed):
        other_ranks = {"trials": record("Learner", seed=seed + 2).trials, "created": "2999"}
        return learnt(seed).model_copy(update=other_ranks)

    rounds = {"Learner [run 1]": "0, 1", "Learner [run 2]": "0, 1"}
    assert seeds_by_name(learnt(0), again(0), learnt(1), again(1)) == rounds
    assert sorted(seeds_by_name(learnt(0), again(0), learnt(1)).values()) == ["0", "0", "1"]
