"""`reidbench table`: what shares a row or a column, and what a reader is told."""

import csv
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import pytest

import built
import outside
import reidbench
from recorded import HOSTILE, changed, record, save
from reidbench.protocol.schema import load_protocol
from reidbench.report.published import all_published
from reidbench.report.site import make_boards
from reidbench.runs.provenance import Cost, SourceFile

MULTI = "simulator (simulated), Multi-shot"
SYSU, REGDB = "SYSU-MM01 (incomplete)", "RegDB (incomplete)"


def rows(*records, **options):
    text = reidbench.table(*records, format="csv", **options)
    return {row["Method"]: row for row in csv.DictReader(text.splitlines())}


def board(*records):
    (made,) = make_boards({"": records}).values()
    headings = [column.heading for column in made.table.columns]
    return {
        row[0].value: dict(zip(headings, (cell.value for cell in row), strict=True))
        for row in made.table.rows
    }


@cache
def on(protocol, fold=None, split="test"):
    """A record of a look-alike of the protocol's data set."""
    with TemporaryDirectory() as folder:
        layout = protocol.partition("-")[0]
        getattr(built, layout)(data := Path(folder, layout))
        return reidbench.run(
            "toys:Thumbnail", protocol, data=data, fold=fold, split=split, set={"step": 4}
        ).record


def brought(source, origin, file, seed=0, name=None, digest=None):
    """As if the record came from a file or a model that was made elsewhere."""
    update = {
        "origin": origin,
        "sources": [SourceFile(file=file, digest=digest or file)],
        "training": [],
        "seed": seed,
        "options": {"name": name} if name else {},
    }
    key = source.method.key if origin == "checkpoint" else None
    return changed(source, name=name or "Net", key=key).model_copy(update=update)


def learnt(seed):
    return record("Learner", seed=seed)


def test_seeds_give_a_mean_and_deviation_for_every_metric():
    records = [learnt(seed) for seed in range(3)]
    found = rows(records, record(), metrics="Rank-1,rank5,mAP,minp,nauc")
    for name, heading in {"rank1": "Rank-1", "rank5": "Rank-5", "map": "mAP", "nauc": "nAUC"}.items():
        values = [100 * one.metrics[name] for one in records]
        assert float(found["Learner"][f"{MULTI}, {heading}"]) == pytest.approx(fmean(values), abs=1e-4)
        assert float(found["Learner"][f"{MULTI}, {heading} s.d."]) == pytest.approx(stdev(values), abs=1e-4)
    assert found["Thumbnail"][f"{MULTI}, mAP s.d."] == ""
    assert "over 3 seeds" in found["Learner"]["Notes"] and "seeds" not in found["Thumbnail"]["Notes"]


def test_the_best_is_bold_and_re_ranked_rows_compete_apart():
    good, poor = record(), record("Constant")
    aided = changed(good, name="Aided").model_copy(update={"rerank": True})
    lines = reidbench.table(aided, poor, good, format="markdown", metrics="rank1").splitlines()[2:5]
    assert [(line.split()[1], "**" in line) for line in lines] == [
        ("Constant", False),
        ("Thumbnail", True),
        ("Aided,", False),
    ]
    assert "re-ranked" in lines[2]


def test_data_sets_and_protocols_are_groups_of_columns():
    protocols = ["sysu-indoor-ye", "sysu-all-ye", "regdb-visible-to-infrared", "regdb-infrared-to-visible"]
    (row,) = rows(map(on, protocols), metrics=["map"]).values()
    assert list(row)[1:-1] == [
        f"{SYSU}, All-search, mAP",
        f"{SYSU}, Indoor-search, mAP",
        f"{REGDB}, Infrared to visible, mAP",
        f"{REGDB}, Visible to infrared, mAP",
    ]
    assert float(row[f"{SYSU}, Indoor-search, mAP"]) == pytest.approx(100 * on(protocols[0]).metrics["map"])


def test_results_that_cannot_be_compared_get_columns_of_their_own():
    records = [
        on("regdb-visible-to-infrared"),
        on("regdb-visible-to-infrared", 3),
        record(),
        record(data_seed=1),
    ]
    records += [on("sysu-all-ye", split="val"), record().model_copy(update={"split_fingerprint": "other"})]
    (row,) = rows(records, metrics="map").values()
    headings = list(row)[1:-1]
    assert len(set(headings)) == len(records)
    assert (
        sum("fold 3 alone" in text for text in headings)
        == sum("validation" in text for text in headings)
        == 1
    )


def test_single_folds_join_into_the_whole_result():
    protocol = "regdb-visible-to-infrared"
    folds = [brought(on(protocol, fold), "model", f"Net{fold}", name="mine") for fold in range(1, 11)]
    found = rows(folds, on(protocol), metrics="map")
    heading = f"{REGDB}, Visible to infrared, mAP"
    assert list(found["mine"]) == ["Method", heading, "Notes"] and "fold" not in found["mine"]["Notes"]
    assert float(found["mine"][heading]) == pytest.approx(
        fmean(100 * f.metrics["map"] for f in folds), abs=1e-4
    )
    one_model = [brought(fold, "model", "Net", name="mine") for fold in folds]
    for unfit in (folds[:9], one_model):
        assert all("alone" in text for text in list(rows(unfit)["mine"])[1:-1])


@pytest.mark.parametrize("names_of", [rows, board])
class TestRows:
    @pytest.mark.parametrize("origin", ["checkpoint", "model", "features"])
    def test_two_files_under_one_seed_are_two_rows(self, names_of, origin):
        records = [brought(learnt(seed), origin, f"{seed}.pt", name="mine") for seed in (0, 1)]
        assert sorted(names_of(*records)) == ["mine [0.pt]", "mine [1.pt]"]

    @pytest.mark.parametrize("origin", ["checkpoint", "model", "features"])
    def test_one_name_with_two_seeds_is_one_row(self, names_of, origin):
        records = [brought(learnt(seed), origin, f"{seed}.pt", seed, "mine") for seed in (0, 1)]
        assert list(names_of(*records)) == ["mine"]

    def test_without_a_name_only_checkpoints_are_seeds(self, names_of):
        for origin, count in (("checkpoint", 1), ("model", 2), ("features", 2)):
            records = [brought(learnt(seed), origin, "best.pt", seed, digest=str(seed)) for seed in (0, 1)]
            assert len(names_of(*records)) == count

    def test_features_compared_in_two_ways_are_two_rows(self, names_of):
        records = [
            changed(
                brought(learnt(seed), "features", f"{seed}.pt", seed, "mine"), parameters={"metric": metric}
            )
            for seed, metric in enumerate(["cosine", "dot"])
        ]
        assert sorted(names_of(*records)) == ["mine [metric cosine]", "mine [metric dot]"]

    def test_training_sets_of_different_sizes_are_named(self, names_of):
        def trained_on(source, count):
            training = [source.training[0].model_copy(update={"identities": count})]
            return source.model_copy(update={"training": training})

        records = [trained_on(learnt(0), 296), trained_on(learnt(1), 395)]
        records.append(trained_on(changed(learnt(2), name="Other"), 395))
        expected = ["Learner [296 identities]", "Learner [395 identities]", "Other [395 identities]"]
        assert sorted(names_of(*records)) == expected


def test_a_rows_origin_is_shown():
    records = [
        record(),
        brought(learnt(0), "features", "f.npz"),
        brought(learnt(1), "checkpoint", "c.t", name="c"),
    ]
    assert {name: row["From"] for name, row in board(*records).items()} == {
        "Thumbnail": "a run",
        "Net": "features",
        "c": "a checkpoint",
    }
    notes = {name: row["Notes"] for name, row in rows(records).items()}
    assert "From features" in notes["Net"] and "checkpoint" in notes["c"] and "From" not in notes["Thumbnail"]
    comparison = reidbench.compare(*records[:2])
    assert (comparison.a, comparison.b) == ("Thumbnail", "Net (from features)")


def test_one_name_is_one_row_across_data_sets():
    def checkpoint(protocol, classes, preset, **more):
        source = brought(on(protocol), "checkpoint", f"{classes}.t")
        return changed(source, preset=preset, changed={"classes": classes, **more}, key=f"{classes}{more}")

    records = [
        checkpoint("sysu-all-ye", 395, "paper"),
        checkpoint("llcm-infrared-to-visible", 713, "paper-llcm"),
    ]
    (row,) = rows(records).values()
    assert (
        row["Method"] == "Net"
        and "LLCM (incomplete): Settings: preset=paper-llcm, classes=713" in row["Notes"]
    )

    flipped = [
        checkpoint("sysu-all-ye", 395, "paper", flip=True),
        checkpoint("regdb-visible-to-infrared", 206, "paper", flip=True),
    ]
    found = csv.DictReader(reidbench.table(records, flipped, format="csv", metrics="map").splitlines())
    on_regdb = {row["flip"]: bool(row[f"{REGDB}, Visible to infrared, mAP"]) for row in found}
    assert on_regdb == {"": False, "true": True}


def test_two_checkpoints_do_not_share_a_row_across_protocols():
    records = [brought(on(f"sysu-{mode}-ye"), "checkpoint", f"{mode}.t") for mode in ("all", "indoor")]
    assert list(rows(records)) == ["Net [all.t]", "Net [indoor.t]"]


def test_costs_show_where_they_are_known():
    costly = learnt(0).model_copy(update={"cost": Cost(parameters=23_512_000, flops=5_170_000_000)})
    found = rows(costly, record())
    assert (found["Learner"]["Params (M)"], found["Learner"]["FLOPs (G)"]) == ("23.5120", "5.1700")
    assert found["Thumbnail"]["Params (M)"] == "" and "Params (M)" not in rows(record())["Thumbnail"]


def test_published_rows_stand_only_beside_their_protocol():
    records = [on("sysu-all-ye"), on("sysu-all-single-395"), on("regdb-visible-to-infrared", 1), record()]
    found = rows(records, on("sysu-all-ye", split="val"), published=True, metrics="rank1")

    def filled(name):
        return {heading: float(text) for heading, text in found[name].items() if "Rank-1" in heading and text}

    assert filled("AGW (TPAMI 2021) [published]") == {f"{SYSU}, All-search, Rank-1": 47.5}
    assert filled("IDKL (CVPR 2024), re-ranked [published]") == {
        f"{SYSU}, All-search, single-shot, Rank-1": 81.42
    }
    assert "https://github.com/mangye16" in found["AGW (TPAMI 2021) [published]"]["Notes"]
    assert "Second-hand" in found["MPANet (CVPR 2021) [published]"]["Notes"]
    assert list(rows(records)) == ["Thumbnail"]


def test_published_figures_are_sound():
    results = all_published()
    assert len({(one.label, one.protocol) for one in results}) == len(results)
    for one in results:
        load_protocol(one.protocol)
        ranks = [one.metrics[name] for name in ("rank1", "rank5", "rank10", "rank20") if name in one.metrics]
        assert ranks == sorted(ranks) and all(0 < value < 100 for value in one.metrics.values()), one


def test_names_stay_text():
    records = [changed(record(), name=name) for name in HOSTILE]
    assert "'=1+1" in rows(records)
    grid = reidbench.table(records, format="markdown", metrics="map").splitlines()[: 2 + len(HOSTILE)]
    assert all(line.replace(r"\|", "").count("|") == 3 and "<" not in line for line in grid)


def test_the_command_reads_files_and_folders_without_torch():
    paths = save(Path("results"), record(), learnt(0))
    printed = outside.reidbench("table", "results", paths[0], "--format", "csv", torch=False)
    assert [line.split(",")[0] for line in printed.splitlines()] == ["Method", "Thumbnail", "Learner"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "does not exist"),
        (["empty"], "no records"),
        (["results", "--metrics", "rank2"], "Unknown metric"),
        (["results", "--format", "csv", "--standalone"], "LaTeX document"),
        (["edited"], "by its ranks"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    Path("empty").mkdir()
    save(Path("results"), record())
    save(Path("edited"), record().model_copy(update={"metrics": record().metrics | {"map": 0.999}}))
    result = cli("table", *arguments)
    assert result.exit_code == 1 and message in result.output
