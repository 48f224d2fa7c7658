"""Records made from features: their boards, folds and seeds."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import built
import reidbench
from made_up import reference
from reidbench import UserError, score
from reidbench.data.open import open_dataset
from reidbench.report.boards.reid import reid_boards
from reidbench.report.rows import conditions
from reidbench.runs.verification import load_sound_record
from reidbench_plugins.hog import Hog

SMALL = {"train_identities": 0, "val_identities": 4, "identities": 6}
REGDB = "regdb-visible-to-infrared"


@pytest.mark.parametrize("split", ["test", "val"])
def test_with_the_data_a_record_is_a_runs_equal(split):
    dataset, where = (
        open_dataset("simulator", SMALL),
        {"data": "simulator", "data_options": SMALL, "split": split},
    )
    features = Hog().embed([dataset.reader.image(entry) for entry in dataset.entries])
    paths = [f"/home/someone/{entry.path}" for entry in dataset.entries]
    np.savez("hog.npz", features=features, paths=paths)
    ran = reidbench.run("hog", "multi-shot", **where).record
    options = {"protocol": "multi-shot", "metric": "euclidean", "name": "mine", **where}
    scored = score(Path("hog.npz").resolve(), out="out", figures=split == "test", **options)
    record = load_sound_record(scored.files["record"])
    assert (record.origin, record.trials, conditions(record)) == ("features", ran.trials, conditions(ran))
    assert len(reid_boards([ran, record])) == 1
    assert reidbench.compare(ran, scored.files["record"]).metrics["map"].difference == 0
    assert "mine" in reidbench.table(ran, scored, format="markdown")
    assert all(path.exists() for path in scored.files.values())
    assert not any(text in scored.files["record"].read_text() for text in ("someone", str(Path.cwd())))


def test_labels_paths_and_split_files_agree_on_sysu():
    entries = [entry for entry in open_dataset(built.sysu(Path("sysu"))).entries if entry.split == "test"]
    features = np.random.default_rng(0).normal(size=(len(entries), 8))
    paths = {"features": features, "paths": [entry.path for entry in entries]}
    labels = {
        "features": features[::-1],
        "ids": [int(entry.identity) for entry in entries[::-1]],
        "cameras": [entry.camera for entry in entries[::-1]],
        "index": [int(Path(entry.path).stem) for entry in entries[::-1]],
    }
    fewer = {name: array[12:] for name, array in labels.items()}
    given = [(paths, "sysu"), (labels, "sysu"), (paths, None), (labels, None), (fewer, None)]
    records = [score(protocol="sysu-all-ye", data=data, name="a", **arrays).record for arrays, data in given]
    keys = [conditions(record) for record in records]
    assert keys[0] == keys[1] != keys[2] == keys[3] != keys[4]
    assert all(record.trials == records[0].trials for record in records[:4])
    with pytest.raises(UserError, match="Give them all"):
        score(protocol="sysu-all-ye", data="sysu", **{name: array[1:] for name, array in labels.items()})


def test_under_a_rule_labels_decide_the_board_unless_they_cannot():
    arrays = reference("market")
    shuffled = {name: array[::-1] for name, array in arrays.items()}
    shuffled |= {
        name: [f"{n:04d}" if n >= 0 else "-1" for n in shuffled[name]]
        for name in ("query_ids", "gallery_ids")
    }
    fewer = {name: array[1:] if "gallery" in name else array for name, array in arrays.items()}
    fewer["query_cameras"] = np.roll(fewer["query_cameras"], 1)
    first, same, other = (score(rule="market", name="a", **own).record for own in (arrays, shuffled, fewer))
    assert conditions(first) == conditions(same) != conditions(other)
    assert (
        reidbench.compare(first, same).metrics["map"].interval
        == reidbench.compare(first, first).metrics["map"].interval
    )

    even = {"distances": np.random.default_rng(0).random((8, 8)), "rule": "plain", "name": "a"}
    even |= dict.fromkeys(("query_ids", "gallery_ids"), np.arange(8) // 2)
    with pytest.raises(UserError, match="--test-set"):
        score(**even)
    assert len({score(test_set=name, **even).record.data.fingerprint for name in ("1", "1", "2")}) == 2


@pytest.fixture
def regdb():
    paths = [entry.path for entry in open_dataset(built.regdb(Path("regdb"))).entries]
    np.save("paths.npy", paths)
    for seed in (0, 1):
        for fold in range(1, 11):
            np.save(
                f"s{seed}_trial_{fold}.npy", np.random.default_rng([seed, fold]).normal(size=(len(paths), 7))
            )
    return lambda *files, **options: score([*files, "paths.npy"], protocol=REGDB, data="regdb", **options)


def test_each_fold_takes_its_own_file_whatever_the_shells_order(regdb):
    one_by_one = [regdb(f"s0_trial_{fold}.npy", fold=fold).trials[0] for fold in range(1, 11)]
    files = sorted(Path().glob("s0_*"))
    assert regdb("s0_trial_{fold}.npy").trials == regdb(*files, each="fold").trials == one_by_one
    for given, options, problem in [
        (files, {"fold": 1}, "--each fold or --each seed"),
        (files[:1], {}, "cannot be scored on several folds"),
        (files[:9], {"each": "fold"}, "one file for each fold"),
        ([*files[:9], "s1_trial_1.npy"], {"each": "fold"}, "do not tell which"),
    ]:
        with pytest.raises(UserError, match=problem):
            regdb(*given, **options)
    files[1].write_bytes(files[0].read_bytes())
    with pytest.raises(UserError, match="the same features"):
        regdb("s0_trial_{fold}.npy")


def test_seeds_of_one_name_share_a_row(regdb):
    both = regdb("s0_trial_1.npy", "s1_trial_1.npy", each="seed", fold=1, name="a")
    assert regdb("s{seed}_trial_{fold}.npy", seed=[0, 1], fold=1).trials == both.trials
    later = regdb("s0_trial_2.npy", seed=7, fold=1, name="a").record
    (board,) = reid_boards([*both.records, later])
    assert [(row.name, row.seeds) for row in board.rows] == [("a", "0, 1, 7")]
    assert both.metrics["map"] == pytest.approx(np.mean([record.metrics["map"] for record in both.records]))


def test_the_command_writes_a_record_without_torch_and_records_how_to_repeat_it(cli):
    np.savez("seed3.npz", **reference("market"))
    words = shlex.split("score seed3.npz --rule market --rerank-option k1=9 --ap trapezoid --name mine --out")
    command = [sys.executable, "-X", "importtime", "-m", "reidbench", *words, "out"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "torch" not in {line.split("|")[-1].strip() for line in imports.splitlines()}
    (path,) = Path("out").iterdir()
    record = load_sound_record(path)
    assert (record.seed, record.ap, record.label) == (3, "trapezoid", "mine, re-ranked (k1=9)")
    assert cli(*record.command.split()[1:], "--out", "out").exit_code == 0
    assert list(Path("out").iterdir()) == [path]
