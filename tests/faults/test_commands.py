"""Each command that writes is killed, starved of space, and raced. `make verify` tries far more moments."""

import errno
import os
import random
import re
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from multiprocessing import get_context
from types import SimpleNamespace

import pytest
import sabotage
from sabotage import Fault
from stage import Stage
from writers import COMMANDS, DATA, SLOW

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="The faults need fork() and resource limits")
every_command = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.verify) if name in SLOW else name for name in COMMANDS]
)
quick_and_long = pytest.mark.parametrize("tries", [1, pytest.param(16, marks=pytest.mark.verify)])
TOO_LARGE, NO_SPACE, READ_ONLY = map(os.strerror, (errno.EFBIG, errno.ENOSPC, errno.EROFS))


@pytest.fixture(scope="module")
def theatre(tmp_path_factory):
    inputs, stages, numbers = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("stages"), count()
    with ProcessPoolExecutor(1, get_context("spawn"), sabotage.warm_up, [inputs]) as server:
        server.submit(int).result()

        def stage(name):
            return Stage.set(stages / str(next(numbers)), inputs, server, with_boards=name == "leaderboard")

        @cache
        def unharmed(name):
            clean = stage(name)
            before = clean.outputs()
            server.submit(sabotage.run_here, COMMANDS[name], stage(name).folder).result()  # for its imports
            ending = clean.run(COMMANDS[name])
            assert ending.status == 0, ending.output
            return SimpleNamespace(before=before, after=clean.outputs(), changes=ending.changes)

        yield SimpleNamespace(stage=stage, unharmed=unharmed)
    shutil.rmtree(stages)


def moments(theatre, name, purpose, tries):
    changes = range(1, theatre.unharmed(name).changes + 1)
    return random.Random(f"{name} {purpose}").sample(changes, min(tries, len(changes)))


def assert_recovers(theatre, name, stage):
    """Nothing half-written is in sight, and giving the command again ends as if nothing had happened."""
    unharmed, found = theatre.unharmed(name), stage.outputs()
    assert [f for f in found if found[f] not in (unharmed.after.get(f), unharmed.before.get(f))] == []
    again = stage.run(COMMANDS[name])
    assert again.status == 0 or (found == unharmed.after and "already exists" in again.output), again.output
    assert "damaged" not in again.output
    assert stage.outputs() == unharmed.after
    assert stage.leftover_bytes() == 0
    assert not list(stage.folder.glob("cache/models/*/checkpoints/*"))


def assert_explained(theatre, name, stage, ending, cause):
    if ending.status or stage.outputs() != theatre.unharmed(name).after:
        assert re.search(rf"Cannot write \S*out\S*: {cause}", ending.output), ending.output
        assert ".partial" not in ending.output
    assert stage.leftover_bytes() == 0


@every_command
@quick_and_long
@pytest.mark.parametrize("kind", ["kill", "tear"])
def test_a_killed_command_can_be_given_again(theatre, name, kind, tries):
    for at in moments(theatre, name, kind, tries):
        stage = theatre.stage(name)
        ending = stage.run(COMMANDS[name], Fault(kind, at))
        assert ending.status < 0 or kind == "tear"  # its last write may be behind it
        assert_recovers(theatre, name, stage)


@every_command
@quick_and_long
def test_a_full_output_disk_is_named(theatre, name, tries):
    for at in [0, *moments(theatre, name, "full", tries - 1)]:
        stage = theatre.stage(name)
        ending = stage.run(COMMANDS[name], Fault("full", at, ("out",)))
        assert ending.status == 1 or at
        assert_explained(theatre, name, stage, ending, TOO_LARGE)
        assert_recovers(theatre, name, stage)


@every_command
@pytest.mark.parametrize(("kind", "cause"), [("full", TOO_LARGE), ("read-only", READ_ONLY)])
def test_a_cache_that_takes_nothing_costs_no_result(theatre, name, kind, cause):
    expected, stage = theatre.unharmed(name).after, theatre.stage(name)
    ending = stage.run(COMMANDS[name], Fault(kind, 0, ("cache",)))
    assert ending.status == 0, ending.output
    assert stage.outputs() == expected and stage.leftover_bytes() == 0
    assert "Cannot" not in ending.output or re.search(rf"Cannot write \S*/cache/\S*: {cause}", ending.output)


def test_a_read_only_cache_is_still_read(theatre):
    stage = theatre.stage("run")
    assert "Fitting" in stage.run(COMMANDS["run"]).output
    ending = stage.run(COMMANDS["run"], Fault("read-only", 0, ("cache",)))
    assert ending.status == 0 and "Fitting" not in ending.output


@pytest.mark.parametrize("name", ["run", "train", "suite", "translate bench"])
def test_finished_work_is_saved_elsewhere_when_its_disk_is_full(theatre, name):
    expected, stage = theatre.unharmed(name).after, theatre.stage(name)
    ending = stage.run(COMMANDS[name], Fault("full", 0, ("out",)))
    ((spare, content),) = stage.outputs("tmp").items()
    assert f"saved as {stage.folder}/tmp/{spare}" in ending.output
    assert content == expected[os.path.basename(spare)]


def test_the_scores_are_shown_when_every_disk_is_full(theatre):
    (record,) = (own for file, own in theatre.unharmed("run").after.items() if file.endswith(".json"))
    stage = theatre.stage("run")
    ending = stage.run(COMMANDS["run"], Fault("full"))
    assert ending.status == 1 and f"map {record['metrics']['map']:.4f}" in ending.output
    assert not list(stage.folder.glob("tmp/*"))


def test_no_room_for_pictures_leaves_the_record_and_the_table(theatre):
    stage = theatre.stage("run")
    ending = stage.run(COMMANDS["run"], Fault("full", 0, ("out",), room=5000))
    assert ending.status == 0 and "Rank-1" in ending.output
    assert f"cmc.png: {TOO_LARGE}. The record is saved." in ending.output


@pytest.mark.verify
def test_choose_method_leaves_no_weights_without_their_calibration(theatre):
    changes = theatre.unharmed("choose-method").changes
    for at in range(changes, changes - 30, -6):
        stage = theatre.stage("choose-method")
        stage.run(COMMANDS["choose-method"], Fault("kill", at))
        assert_recovers(theatre, "choose-method", stage)


def test_a_full_disk_does_not_decide_which_method_is_chosen(theatre):
    halfway = theatre.unharmed("choose-method").changes // 2
    stage = theatre.stage("choose-method")
    ending = stage.run(COMMANDS["choose-method"], Fault("full", halfway, ("out/records",)))
    assert ending.status == 1 and "Scoring backbone" in ending.output
    assert "left out" not in ending.output and "weights" not in stage.outputs()


def test_no_room_is_noticed_before_training(theatre):
    ending = theatre.stage("train").run(COMMANDS["train"], Fault("full", 0, ("out",), room=0))
    assert ending.status == 1 and "Fitting" not in ending.output


@every_command
@quick_and_long
def test_two_at_once_share_a_cache_and_an_output(theatre, name, tries):
    for _ in range(1 + tries // 4):
        expected, stage = theatre.unharmed(name).after, theatre.stage(name)
        endings = sorted(stage.run_at_once([COMMANDS[name]] * 2))
        assert endings[0].status == 0
        assert endings[1].status == 0 or "already exists" in endings[1].output, endings[1].output
        assert sum(ending.output.count("Fitting") for ending in endings) <= 1
        assert stage.outputs() == expected and stage.leftover_bytes() == 0


def test_two_trainings_do_not_overwrite_each_other(theatre):
    theatre.unharmed("train")
    stage = theatre.stage("train")
    commands = [f"train --method frail:Network {DATA} --out out/w --seed {seed}" for seed in (0, 1)]
    assert sorted(ending.status for ending in stage.run_at_once(commands)) == [0, 1]


def flip(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(7)]) + data[at + 1 :]


DAMAGE = [flip, lambda data, rng: data[: rng.randrange(len(data))], lambda data, rng: bytes(len(data))]


@quick_and_long
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("suite", "cache/models/*/*.safetensors"),
        ("suite", "cache/signatures/*/*.safetensors"),
        ("suite", "cache/digests/*"),
        ("search", "cache/indexes/*/*.npz"),
        ("search video", "cache/indexes/*/[1t]*.safetensors"),
        ("search video", "cache/indexes/*/[12].safetensors"),
        ("search video", "cache/signatures/*/*.safetensors"),
        ("train", "cache/models/*/checkpoints/*.safetensors"),
    ],
)
def test_a_damaged_cache_changes_no_result(theatre, name, pattern, tries):
    unharmed, rng = theatre.unharmed(name), random.Random(pattern)
    for damage in DAMAGE * tries:
        stage = theatre.stage(name)
        stage.run(COMMANDS[name], Fault("kill", unharmed.changes // 2) if name == "train" else Fault())
        shutil.rmtree(stage.folder / "out")
        paths = list(stage.folder.glob(pattern))
        assert paths
        for path in paths:
            path.write_bytes(damage(path.read_bytes(), rng))
        ending = stage.run(COMMANDS[name])
        assert ending.status == 0, ending.output
        assert stage.outputs() == unharmed.after
        if damage is not flip and "digests" not in pattern:  # a flip may land in padding
            assert f"{paths[0]} is damaged" in ending.output


@contextmanager
def small_disk(folder, kilobytes):
    """Yield a function that changes the mount's options."""
    folder.mkdir(exist_ok=True)
    kept = shutil.copytree(folder, folder.with_name("kept"))
    mount = ["mount", "-t", "tmpfs", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("This user cannot mount a tmpfs")

    def remount(option):
        subprocess.run(["mount", "-o", f"remount,{option}", folder], check=True)

    try:
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        remount(f"size={shutil.disk_usage(folder).used // 1024 + kilobytes}k")
        yield remount
    finally:
        subprocess.run(["umount", folder], check=True)


@pytest.mark.verify
@every_command
@pytest.mark.parametrize("kilobytes", [4, 12, 40])
@pytest.mark.parametrize("full", ["out", "cache"])
def test_a_real_disk_fills(theatre, name, full, kilobytes):
    stage = theatre.stage(name)
    with small_disk(stage.folder / full, kilobytes) as remount:
        ending = stage.run(COMMANDS[name])
        assert ending.status == 0 or full == "out", ending.output
        assert_explained(theatre, name, stage, ending, NO_SPACE)
        remount("size=500m")
        assert_recovers(theatre, name, stage)


@pytest.mark.verify
@every_command
def test_a_real_read_only_cache(theatre, name):
    stage = theatre.stage(name)
    with small_disk(stage.folder / "cache", 1000) as remount:
        remount("ro")
        assert stage.run(COMMANDS[name]).status == 0
    assert stage.outputs() == theatre.unharmed(name).after
