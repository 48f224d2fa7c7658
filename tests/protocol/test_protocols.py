"""Protocol files, and the folds and trials that they make of a data set."""

import os
import random
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest

import brute_force
from made_up import dataset, pairs, protocol_file
from reidbench import UserError
from reidbench._util import registry
from reidbench.protocol.folds import make_folds
from reidbench.protocol.packages import broken_providers
from reidbench.protocol.schema import Protocol, load_protocol, protocol_names
from reidbench.scoring.distances import BlockDistances, FeatureDistances
from reidbench.scoring.ranking import rank_fold
from reidbench.scoring.rerank import RerankedDistances
from reidbench.scoring.scores import summarise


def only_fold(protocol, data):
    (fold,) = make_folds(load_protocol(protocol), data)
    return fold


def drawn(protocol, data):
    """The file names of each trial's probe sets and gallery."""
    names = [entry.path.rsplit("/", 1)[-1] for entry in data.entries]
    return [
        [[names[image] for image in images] for images in (*trial.probe_sets, trial.gallery)]
        for trial in only_fold(protocol, data).trials
    ]


def ranked(protocol, data, matrix):
    """`matrix` holds the distance between every two entries."""
    fold = only_fold(protocol, data)
    block = matrix[np.ix_(fold.probe_images, fold.gallery_images)]
    return rank_fold(fold, BlockDistances(lambda rows: block[rows], block.shape))


def test_built_in_protocols_load_and_differ():
    protocols = [load_protocol(name) for name in protocol_names()]
    assert len({protocol.fingerprint for protocol in protocols}) == len(protocols) >= 14
    assert all(Protocol.model_validate(p.model_dump(mode="json")) == p for p in protocols)


def test_the_fingerprint_follows_what_decides_results():
    original = load_protocol("multi-shot")
    assert load_protocol(protocol_file('description = "mine"')).fingerprint == original.fingerprint
    changed = load_protocol(protocol_file("trials = 3\n[probes]\nshots = 2"))
    assert (changed.name, changed.trials, changed.probes.shots, changed.probes.pooling) == (
        "mine",
        3,
        2,
        "min",
    )
    assert changed.fingerprint != original.fingerprint


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("format = 2\nnovelty = 1", "Upgrade reidbench"),
        ("trails = 3", "trails: Extra inputs"),
        ("trials = 0", "trials"),
        ("trials = 1000000", "less than or equal to 1000"),
        ('rule = "sisu"', "Did you mean 'sysu'"),
        ('[gallery]\ndraw = "ye"', 'needs per = "camera"'),
        ("trials = ", "not TOML"),
        ("[gallery]\nshots = 0", 'gallery.shots: give a whole number from 1, or "all"$'),
        ("[gallery]\ncameras = 1", "gallery.cameras: give a list"),
    ],
)
def test_mistakes_in_a_file_are_named(text, problem):
    with pytest.raises(UserError, match=problem):
        load_protocol(protocol_file(text))


def test_unknown_names_and_missing_files():
    with pytest.raises(UserError, match="Did you mean 'multi-shot'"):
        load_protocol("multishot")
    with pytest.raises(UserError, match="does not exist"):
        load_protocol("absent.toml")


def test_other_packages_add_protocols_and_break_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "their_protocols").mkdir()
    contents = {
        "__init__.py": "",
        "quick.toml": 'extends = "single-shot"',
        "bad.toml": "[",
        "paired.toml": "",
    }
    for name, text in contents.items():
        (tmp_path / "their_protocols" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    values = ("their_protocols", "no_such_package", "os:getcwd")
    points = registry.registered("protocol") | {v: [EntryPoint(v, v, "reidbench.protocols")] for v in values}
    monkeypatch.setattr(registry, "registered", lambda kind: points)
    assert load_protocol("quick").fingerprint == load_protocol("single-shot").fingerprint
    assert len(broken_providers()) == 2
    with pytest.raises(UserError, match=r"reidbench_protocols.* and .*their_protocols"):
        load_protocol("paired")
    with pytest.raises(UserError, match=r"bad\.toml"):
        load_protocol("bad")


@pytest.mark.parametrize(("protocol", "shots"), [("single-shot", 1), ("multi-shot", 10)])
def test_probes_come_from_other_cameras_that_are_not_dark(protocol, shots):
    data = dataset(pairs(instants=24, cameras=4), dark_cameras=frozenset("2"))
    fold = only_fold(protocol, data)
    assert len({tuple(trial.gallery) for trial in fold.trials}) == 10
    assert "Cameras 2 are too dark" in fold.notes[0]
    for trial in fold.trials:
        for images, shown in zip(trial.probe_sets, trial.gallery, strict=True):
            probes, match = [data.entries[image] for image in images], data.entries[shown]
            assert (len(set(probes)), match.modality) == (shots, "infrared")
            assert {(probe.identity, probe.modality) for probe in probes} == {(match.identity, "visible")}
            assert not {probe.camera for probe in probes} & {"2", match.camera}


def test_an_identity_with_only_a_twin_stays_in_the_gallery_and_is_counted():
    data = dataset(pairs(people=3, instants=2, cameras=1)[2:])
    assert "skipped: test0" in only_fold("multi-shot", data).notes[-1]
    scores = summarise(ranked("multi-shot", data, np.zeros((10, 10))))
    assert scores.queries == {"valid": 20, "skipped": 10}
    assert scores.metrics["rank1"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[probes]\nshots = 1",
        '[probes]\nshots = 2\n[gallery]\nshots = "all"',
        '[probes]\nshots = "all"\npooling = "none"\n[gallery]\nshots = "all"',
        '[probes]\nshots = "all"\npooling = "none"\nprefer_other_cameras = false',
    ],
)
def test_a_method_that_knows_only_twins_scores_chance(text):
    data = dataset(pairs(instants=4, cameras=1))
    keys = np.array([entry.pair for entry in data.entries])
    scores = summarise(ranked(protocol_file(text), data, keys[:, None] != keys))
    assert scores.metrics == scores.chance
    assert summarise(ranked("paired", data, keys[:, None] != keys)).metrics["rank1"] == 1


@pytest.mark.parametrize("pooling", ["min", "mean"])
def test_pooled_trials_agree_with_brute_force(pooling, monkeypatch):
    monkeypatch.setattr(BlockDistances, "rows_per_block", lambda self: 5)
    entries = pairs(instants=9)
    random.Random(0).shuffle(entries)
    path = protocol_file(f'trials = 3\n[probes]\nshots = 4\npooling = "{pooling}"\n[gallery]\nshots = 2')
    data, matrix = dataset(entries), np.random.default_rng(0).random((len(entries),) * 2)
    for trial, ranks in zip(only_fold(path, data).trials, ranked(path, data, matrix), strict=True):
        owners, queries = [entries[image].identity for image in trial.gallery], []
        for images in trial.probe_sets:
            row = getattr(np, pooling)(matrix[np.ix_(images, trial.gallery)], axis=0)
            kept = list(zip(row, owners, strict=True))
            queries.append(brute_force.query_scores(kept, entries[images[0]].identity, False, "step"))
        assert summarise([ranks]).metrics == pytest.approx(brute_force.summary(queries)[0])


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("shots", [1, 2])
def test_trials_that_share_few_images_are_computed_apart_with_the_same_ranks(metric, shots, monkeypatch):
    data, protocol = dataset(pairs()), load_protocol(protocol_file(f"trials = 3\n[probes]\nshots = {shots}"))
    fold, random = only_fold(protocol, data), np.random.default_rng(0)
    features = random.normal(100, size=(9, 2, 5))[random.integers(9, size=len(data.entries))]  # with repeats
    distances = FeatureDistances(features[fold.probe_images] + 1, features[fold.gallery_images], metric)
    together, widths, block = rank_fold(fold, distances), [], FeatureDistances.block
    monkeypatch.setattr("reidbench.scoring.ranking.SMALL_MATRIX", 0)
    monkeypatch.setattr(
        FeatureDistances, "block", lambda self, rows: widths.append(self.shape[1]) or block(self, rows)
    )
    assert rank_fold(fold, distances) == together
    assert widths == [6] * 3
    assert any((trial.match_ties > 1).any() for trial in together)


def test_no_image_matches_itself():
    unpaired = dataset([entry._replace(pair="") for entry in pairs()])
    path = protocol_file('[probes]\nmodality = "infrared"\nshots = "all"\nprefer_other_cameras = false')
    for trial in only_fold(path, unpaired).trials:
        assert sorted([*trial.probes, *trial.gallery]) == [
            index for index, entry in enumerate(unpaired.entries) if entry.modality == "infrared"
        ]
    path = protocol_file('[probes]\nmodality = "infrared"\n[gallery]\nshots = "all"')
    with pytest.raises(UserError, match="each would match itself"):
        only_fold(path, unpaired)
    assert not only_fold(path, dataset(pairs())).notes


def test_reranking_sees_one_trial_at_a_time():
    data, protocol = (
        dataset(pairs(people=12)),
        load_protocol(protocol_file("trials = 2\n[probes]\nshots = 1")),
    )
    fold, features = only_fold(protocol, data), np.random.default_rng(0).normal(size=(len(data.entries), 5))
    sides = features[fold.probe_images], features[fold.gallery_images]
    together = rank_fold(fold, RerankedDistances(*sides, "cosine"))
    assert together != rank_fold(fold, FeatureDistances(*sides, "cosine"))
    for trial, ranks in zip(fold.trials, together, strict=True):
        alone = brute_force.reranked(features[trial.probes], features[trial.gallery], "cosine")
        assert list(ranks.match_ranks) == list((alone <= alone.diagonal()[:, None]).sum(axis=1))


def test_draws_ignore_row_order_and_location_but_follow_the_seed():
    here, moved = dataset(pairs()), dataset(pairs(folder="/home/camille/cam2 é")[::-1])
    assert drawn("multi-shot", here) == drawn("multi-shot", moved) != drawn(protocol_file("seed = 1"), here)
    fingerprint = only_fold("multi-shot", here).fingerprint
    assert only_fold("multi-shot", moved).fingerprint == fingerprint
    assert only_fold(protocol_file("seed = 1"), here).fingerprint != fingerprint


def test_ranks_do_not_depend_on_pythons_hash_seed():
    code = """
import numpy as np, made_up
from reidbench.protocol.folds import make_folds
from reidbench.protocol.schema import load_protocol
from reidbench.scoring.distances import FeatureDistances
from reidbench.scoring.ranking import rank_fold
data, protocol = made_up.dataset(made_up.pairs()), load_protocol("multi-shot")
(fold,) = make_folds(protocol, data)
sides = (np.sin(images[:, None] * [1, 2, 3] + 1) for images in (fold.probe_images, fold.gallery_images))
ranks = rank_fold(fold, FeatureDistances(*sides, "cosine"))
print(fold.fingerprint, [trial.to_dict() for trial in ranks])
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=Path(__file__).parents[1] / "support",
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second


def test_regdb_has_a_training_set_for_each_fold_and_a_name_for_each_direction():
    entries = pairs(people=10, instants=1)
    splits = [["train" if e.identity == f"test{fold}" else "test" for e in entries] for fold in range(10)]
    for asking, shown in (("visible", "infrared"), ("infrared", "visible")):
        folds = make_folds(load_protocol(f"regdb-{asking}-to-{shown}"), dataset(entries, fold_splits=splits))
        assert [fold.train for fold in folds] == [[2 * fold, 2 * fold + 1] for fold in range(10)]
        assert {entries[image].modality for image in folds[3].probe_images} == {asking}
        assert {entries[image].modality for image in folds[3].gallery_images} == {shown}
        assert "9 test identities where RegDB has 206" in folds[0].notes[0]


def test_llcms_transposed_form_swaps_the_sides_of_infrared_draws():
    data = dataset(pairs(cameras=2))
    usual, transposed = (only_fold(f"llcm-visible-to-infrared{end}", data) for end in ("", "-transposed"))
    for one, other in zip(usual.trials, transposed.trials, strict=True):
        assert (len(one.probes), len(one.gallery)) == (72, 12)
        assert (list(one.probes), list(one.gallery)) == (list(other.gallery), list(other.probes))


def sysu_like():
    entries = [entry for split in ("train", "val", "test") for entry in pairs(1, 3, split=split)]
    return [entry._replace(camera="1" if entry.modality == "visible" else "6") for entry in entries]


def test_only_yes_form_trains_on_validation_identities():
    draws = {("1", "test0"): np.tile([3, 1, 2], (10, 1))}
    data = dataset(sysu_like(), official_draws=lambda: draws)
    official, ye = only_fold("sysu-all-single", data), only_fold("sysu-all-ye", data)
    assert [len(split) for split in (official.train, official.val, ye.train, ye.val)] == [6, 6, 12, 0]
    assert [data.entries[image].path for image in official.gallery_images] == ["data/test0-02-visible.png"]
    with pytest.raises(UserError, match="expect 3 images of identity test0 in camera 1, and the data has 2"):
        only_fold("sysu-all-single", dataset(sysu_like()[:-2], official_draws=lambda: draws))
    with pytest.raises(UserError, match="hold 10 trials, not 11"):
        only_fold(protocol_file("trials = 11", extends="sysu-all-single"), data)


@pytest.mark.parametrize(
    ("protocol", "entries", "problem"),
    [
        ("multi-shot", [*pairs(), pairs()[0]._replace(path="x", split="val")], "both.*test0"),
        ("multi-shot", [*pairs(), pairs()[0]._replace(path="x.png", identity="")], "no identity: x.png"),
        ("multi-shot", pairs(split="train"), "no test images"),
        ("multi-shot", pairs()[::2], "infrared test images, and there are none"),
        ("multi-shot", pairs(instants=1), "use the protocol 'paired'"),
        ("sysu-all-ye", pairs(cameras=6), "SYSU-MM01's visible cameras are 1, 2, 4, 5"),
        ("sysu-all-single", sysu_like(), "reidbench data fetch sysu-split"),
        ("regdb-visible-to-infrared", pairs(), "10 folds, and the data has 1"),
    ],
)
def test_data_that_does_not_fit_is_refused(protocol, entries, problem):
    with pytest.raises(UserError, match=problem):
        make_folds(load_protocol(protocol), dataset(entries))
