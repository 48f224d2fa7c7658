import json
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import outside
import reidbench
import toys
from reidbench.runs.record import load_record

TINY = ", ".join(f"{name} = {value}" for name, value in toys.TINY.items())
THREE_FOLDS = """
from dataclasses import replace
from reidbench.data.simulator import Simulator

class ThreeFolds(Simulator):
    def open(self, folder):
        data = super().open(folder)
        thirds = [int(entry.identity[-1]) % 3 for entry in data.entries]
        splits = [["train" if third == fold else "test" for third in thirds] for fold in range(3)]
        return replace(data, fold_splits=splits)
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """The suite's folder, which is not the current one."""
    (folder := tmp_path / "study").mkdir()
    shutil.copy(toys.__file__, folder)
    monkeypatch.setenv("TOYS_FOLDER", str(folder))
    monkeypatch.syspath_prepend(tmp_path)  # so that sys.path is restored
    return folder


def write_suite(methods, protocols=("single-shot", "multi-shot"), data="simulator", more=""):
    (path := Path("study/suite.toml")).write_text(
        f"format = 1\nmethods = [{methods}]\nprotocols = {list(protocols)}\n{more}\n"
        f"[[data]]\nname = '{data}'\noptions = {{ {TINY} }}\n"
    )
    return path


def trainings():
    return len(list(Path("study").glob("fit-*")))


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def ranks_in(folder):
    return {path.name: load_record(path).trials for path in Path(folder).glob("*.json")}


def stalled_process():
    deadline = time.monotonic() + 120
    while not (found := list(Path("study").glob("stalled/*"))):
        assert time.monotonic() < deadline, "no process began to train"
        time.sleep(0.05)
    return int(found[0].name)


def kill(process_id):
    os.kill(process_id, getattr(signal, "SIGKILL", signal.SIGTERM))


def test_each_model_is_trained_once_and_scores_as_in_a_run():
    path = write_suite("'toys:Learner', { name = 'toys:Learner', set = { size = 4 } }", more="seeds = [0, 1]")
    assert statuses(reidbench.suite(path, dry_run=True)) == ["pending"] * 8 and not Path("results").exists()
    outcomes = reidbench.suite(path)
    assert statuses(outcomes) == ["done"] * 8 and trainings() == 4
    options = {"set": {"size": 4}, "seed": 1, "data_options": toys.TINY}
    alone = reidbench.run("toys:Learner", "multi-shot", out="alone", **options)
    assert (outcomes[-1].record.name, outcomes[-1].metrics) == (alone.files["record"].name, alone.metrics)


def test_finished_cells_are_skipped_and_damaged_ones_redone():
    path = write_suite("'toys:Thumbnail'", ["single-shot", "multi-shot", "paired"])
    cut, edited, sound = (outcome.record for outcome in reidbench.suite(path))
    before, written = ranks_in("results"), sound.stat().st_mtime_ns
    cut.write_bytes(cut.read_bytes()[:300])
    record = load_record(edited)
    record.model_copy(update={"metrics": record.metrics | {"rank1": 1.0}}).save(edited)
    assert statuses(reidbench.suite(path)) == ["done", "done", "skipped"]
    assert ranks_in("results") == before and sound.stat().st_mtime_ns == written


def test_failing_cells_are_reported_and_the_rest_run(cli):
    path = write_suite("'toys:Crashes', 'hgo', 'toys:Thumbnail', 'toys:Thumbnail'", ["paired"])
    result = cli("suite", path, "--json")
    crashed, misspelt, sound = json.loads(result.stdout)["cells"]
    assert result.exit_code == 1 and sound["status"] == "done" and len(ranks_in("results")) == 1
    assert "ZeroDivisionError" in crashed["error"] and "Did you mean 'hog'" in misspelt["error"]
    assert "Cells: 2 failed, 1 skipped" in cli("suite", path).stdout


def test_paths_are_relative_to_the_file(cli, study):
    size = ["--identities", 3, "--pairs", 12, "--train-identities", 1, "--val-identities", 0]
    assert cli("data", "simulate", study / "people", *size).exit_code == 0
    (study / "mine.toml").write_text("format = 1\nextends = 'paired'")
    (study / "start.bin").write_text("start")
    (path := study / "suite.toml").write_text(
        "format = 1\nmethods = [{ name = 'toys:Learner', set = { start_from = 'start.bin' } }]\n"
        "data = [{ name = 'people', protocols = ['mine.toml'], train_data = 'simulator', "
        "train_data_options = { seed = 5, train_identities = 1 } }]"
    )
    (outcome,) = reidbench.suite(path)
    assert outcome.error is None
    record = load_record(outcome.record)
    assert record.outside_training and "--protocol study/mine.toml" in record.command


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods = ['hog']\nprotocols = ['paired']", "format: Field required"),
        ("format = 2", "Upgrade reidbench"),
        ("format = 1\nmethods = ['hog']", "give `protocols`"),
        ("format = 1\nmethods = ['hog']\nprotocols = ['paired']\nseed = 1", "seed: Extra inputs"),
        ("format = ", "is not TOML"),
    ],
)
def test_bad_files_are_explained(cli, text, message):
    Path("suite.toml").write_text(text)
    result = cli("suite", "suite.toml")
    assert result.exit_code == 1 and message in result.output


def test_a_killed_suite_resumes():
    path = write_suite("'toys:Learner', 'toys:Stalls'")
    with subprocess.Popen([*outside.COMMAND, "suite", path]):
        kill(stalled_process())
    assert statuses(reidbench.suite(path)) == ["skipped", "skipped", "done", "done"]


def test_two_suites_share_a_cache():
    path = write_suite("'toys:Learner'", more="seeds = [0, 1, 2]")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda out: outside.reidbench("suite", path, "--out", out), ["one", "two"]))
    assert trainings() == 3
    assert len(ranks_in("one")) == 6 and ranks_in("one") == ranks_in("two")


def test_a_cluster_that_loses_a_worker_gives_the_local_ranks(study, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (study / "folded.py").write_text(THREE_FOLDS)
    for name in ("single-shot", "multi-shot"):
        (study / f"{name}.toml").write_text(f"format = 1\nextends = '{name}'\nfolds = 3\ntrials = 2")
    protocols = ["single-shot.toml", "multi-shot.toml"]
    path = write_suite("'toys:Stalls', 'toys:Crashes'", protocols, "folded:ThreeFolds")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    # The scheduler serves HTTP even with no dashboard, and would do so on every interface.
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Dask sets OMP_NUM_THREADS and more in this process too, where later tests would inherit them.
    with (
        mock.patch.dict(os.environ),
        ThreadPoolExecutor() as pool,
        distributed.LocalCluster(None, 2, 2, **loopback) as cluster,
    ):
        running = pool.submit(reidbench.suite, path, out="remote", scheduler=cluster.scheduler_address)
        victim = stalled_process()
        assert victim in {worker.pid for worker in cluster.workers.values()}
        kill(victim)
        outcomes = running.result(timeout=120)
    assert statuses(outcomes) == ["done", "done", "failed", "failed"] and trainings() == 3
    assert "ZeroDivisionError" in outcomes[-1].error
    monkeypatch.setenv("REIDBENCH_CACHE", str(tmp_path / "another cache"))
    local = reidbench.suite(path, out="local")
    assert trainings() == 6 and ranks_in("remote") == ranks_in("local")
    assert [outcome.metrics for outcome in outcomes] == [outcome.metrics for outcome in local]


def test_a_missing_scheduler_is_explained(cli):
    pytest.importorskip("distributed")
    assert "does not exist" in cli("suite", write_suite("'hog'"), "--scheduler", "none.json").output


def test_the_examples_run():
    outcomes = reidbench.suite(Path(__file__).parents[3] / "examples" / "suite.toml")
    assert statuses(outcomes) == ["done"] * 6
    assert {finding.status for finding in reidbench.check("edges:WhitenedEdges")} == {"passed"}


GRID = "{ name = 'toys:Learner', label = 'Ours', grid = { size = [4, 8, 2] } }"


def test_a_grid_gives_labelled_rows_in_order_and_a_dry_run_counts_its_trainings(cli):
    path = write_suite(f"'hog', {GRID}", more="seeds = [0, 1]")
    assert "Trainings: 6," in cli("suite", path, "--dry-run").stdout and trainings() == 0
    records = [load_record(outcome.record) for outcome in reidbench.suite(path)]
    rows = {record.label: record.row.position for record in records}
    assert rows == {"hog": 0, "Ours (size=4)": 1, "Ours (size=8)": 2, "Ours (size=2)": 3} and trainings() == 6
    assert len(list(Path("results").glob("Ours_size-4.multi-shot.*.json"))) == 2
    outcomes = reidbench.suite(write_suite(GRID.replace("Ours", "Mine"), more="seeds = [0, 1]"))
    assert set(statuses(outcomes)) == {"skipped"} and load_record(outcomes[0].record).label == "Mine (size=4)"
    assert not list(Path("results").glob("Ours*")) and outcomes[0].record.name.startswith("Mine_size-4.")


def test_a_baseline_that_is_also_a_point_of_a_grid_is_in_both_rows():
    path = write_suite(f"{{ name = 'toys:Learner', label = 'Baseline' }}, {GRID}", ["paired"])
    for status in ("done", "skipped"):
        outcomes = reidbench.suite(path)
        assert statuses(outcomes) == [status] * 4 and trainings() == 3
        assert len({load_record(outcome.record).label for outcome in outcomes}) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("grid = { sise = [1] }", "Did you mean 'size'"),
        ("grid = { size = [] }", "at least 1 item"),
        ("grid = { size = 4 }", "valid list"),
        ("grid = { size = [4, 'big'] }", "Cannot set size to 'big'"),
        (f"grid = {{ size = {list(range(300))} }}", "300 combinations"),
        ("grid = { size = [4] }, set = { size = 2 }", "both `set` and `grid`"),
        ("choose = 'map'", "no grid"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(keys, message):
    with pytest.raises(reidbench.UserError, match=message):
        reidbench.suite(write_suite(f"'toys:Learner', {{ name = 'toys:Learner', {keys} }}"))
    assert trainings() == 0


def test_only_the_winner_on_val_is_scored_on_test():
    path = write_suite("{ name = 'hog', grid = { cell = [16, 8, 32] }, choose = 'map' }", ["paired"])
    path.write_text(re.sub(r"val_identities = \d+", "val_identities = 8", path.read_text()))
    assert statuses(reidbench.suite(path, dry_run=True)) == ["pending"] * 4
    *tuned, tested = (load_record(outcome.record) for outcome in reidbench.suite(path))
    options = toys.TINY | {"val_identities": 8}
    scores = {
        cell: reidbench.run("hog", "paired", set={"cell": cell}, split="val", data_options=options).metrics[
            "map"
        ]
        for cell in (16, 8, 32)
    }
    assert [record.split for record in tuned] == ["val"] * 3 and len(ranks_in("results")) == 4
    assert (tested.split, tested.method.parameters["cell"]) == ("test", max(scores, key=scores.get))
    assert {one.settings["cell"]: one.score for one in tested.chosen.candidates} == scores
    assert len(set(scores.values())) == 3 and statuses(reidbench.suite(path)) == ["skipped"] * 4


def test_runs_and_suites_can_be_watched():
    pytest.importorskip("tensorboard")
    reports, path = [], write_suite("{ name = 'toy_methods:Linear', set = { steps = 2 } }", ["paired"])
    reidbench.suite(path, callback=reports.append, tensorboard="logs")
    assert reports and len(list(Path("logs").glob("*/*/events*"))) == 1
    count, options = len(reports), {"set": {"steps": 3}, "data_options": toys.TINY}
    reidbench.run("toy_methods:Linear", "paired", callback=reports.append, tensorboard="one", **options)
    assert len(reports) > count and len(list(Path("one").glob("*/events*"))) == 1


@pytest.mark.parametrize("cache", [True, False])
def test_a_model_from_other_data_is_trained_once_for_all_folds(study, monkeypatch, cache):
    class Local(toys.Learner):
        pass

    (study / "folded.py").write_text(THREE_FOLDS)
    monkeypatch.syspath_prepend(study)
    Path("three.toml").write_text("format = 1\nextends = 'single-shot'\nfolds = 3\ntrials = 1")
    other = {
        "train_data": "simulator",
        "train_data_options": toys.TINY | {"seed": 5},
        "allow_lookalikes": True,
    }
    result = reidbench.run(
        Local, "three.toml", "folded:ThreeFolds", data_options=toys.TINY, cache=cache, **other
    )
    assert len(result.record.training) == 3 and trainings() == 1
    with pytest.raises(reidbench.UserError, match="given as a list"):
        reidbench.run(Local, "paired", train_data=["simulator", "simulator"])
