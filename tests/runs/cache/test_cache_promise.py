"""Earlier work is reused only on the word of the class or of the user, and is never lost."""

import importlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import reidbench
from reidbench import UserError
from reidbench.runs.record import load_record
from toy_methods import TINY, Centred, Thumbnail

# What it learns is the value of GAIN, so the weights' hash shows which code was trained.
METHOD = """
import os
from pathlib import Path
import numpy as np
from reidbench import EmbeddingMethod
{top}

class Mine(EmbeddingMethod):
    reusable = {reusable}
    files: tuple[Path, ...] = ()

    def fit(self, train, val):
        with open("fits.txt", "a") as log:
            log.write("x")
        {inside}
        self._gain = np.array(float({gain}))

    def state(self):
        return {{"gain": self._gain}}

    def load_state(self, state):
        self._gain = state["gain"]

    def embed(self, images):
        small = np.stack([image.grey()[8::16, 8::16].ravel() for image in images])
        return np.cos(self._gain * small {extra})
"""


def method(gain="2", top="", inside="", extra="", reusable=True):
    return METHOD.format(gain=gain, top=top, inside=inside, extra=extra, reusable=reusable)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def fits():
    return len(Path("fits.txt").read_text())


@pytest.fixture(autouse=True)
def restart(tmp_path, monkeypatch):
    """Call it to forget the user's modules, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    yield forget
    forget()


def outcome(result):
    return result.record.training[0].weights, result.metrics


HELPER = "def gain():\n    return {}\n"
WAYS_IN = {
    "helper": ({"mine.py": method("helper.gain()", "import helper")}, "helper.py", HELPER),
    "late import": ({"mine.py": method("gain()", inside="from helper import gain")}, "helper.py", HELPER),
    "__init__": (
        {"mine.py": method("pack.sub.GAIN", "import pack.sub"), "pack/sub.py": "GAIN = 0"},
        "pack/__init__.py",
        "from . import sub\nsub.GAIN = {}",
    ),
    "relative import": (
        {"mine/__init__.py": method("helper.gain()", "from . import helper")},
        "mine/helper.py",
        HELPER,
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_change_in_the_source_trains_again_and_no_change_does_not(run, restart, capsys, way):
    files, name, text = WAYS_IN[way]
    outcomes = []
    for gain, expected in ((2, 1), (2, 1), (9, 2), (2, 2)):
        write(files | {name: text.format(gain)})
        restart()
        outcomes.append(outcome(run("mine:Mine")))
        run("mine:Mine", "paired")
        assert fits() == expected
    assert outcomes[0] == outcomes[1] == outcomes[3] != outcomes[2]
    assert "Reusing Mine as trained earlier" in capsys.readouterr().err


def test_comments_and_layout_are_no_change(run, restart):
    for top in ("A = (1, 2)", "A = (\n  1, 2,  # why\n)\r\n"):
        write({"mine.py": method(top=top)}), restart()
        run("mine:Mine")
    assert fits() == 1


@pytest.mark.parametrize("gain", ["os.environ['GAIN']", "load_file('init.safetensors')['gain']"])
def test_undeclared_code_is_run_again_and_its_records_are_all_kept(run, monkeypatch, gain):
    write({"mine.py": method(gain, "from safetensors.numpy import load_file", reusable=False)})
    results = []
    for value in (2, 9, 2):
        monkeypatch.setenv("GAIN", str(value))
        save_file({"gain": np.array(value)}, "init.safetensors")
        results.append(run("mine:Mine", out="out"))
        assert outcome(results[-1]) == outcome(run("mine:Mine", cache=False, out="out"))
    first, second, third = (result.files["record"] for result in results)
    assert first == third != second and len(list(Path("out").glob("*.json"))) == 2
    assert [load_record(path).metrics for path in (first, second)] == [r.metrics for r in results[:2]]
    assert results[0].metrics != results[1].metrics


def test_a_subclass_does_not_inherit_the_declaration(run):
    write({"mine.py": method() + "\nclass Child(Mine):\n    pass\n"})
    run("mine:Child"), run("mine:Child")
    assert fits() == 2


def test_an_undeclared_training_is_kept_and_reused_on_request(run, restart, capsys):
    write({"mine.py": method(reusable=False)})
    first = run("mine:Mine", out="out")
    assert Path(re.search(r"is kept in (.+?)\. To use it.*--reuse", capsys.readouterr().err)[1]).is_file()
    write({"mine.py": method(reusable=False, top="UNUSED = 1")}), restart()
    again = run("mine:Mine", "paired", reuse=True, out="out")
    assert fits() == 1 and again.record.training == first.record.training
    assert again.record.overrides == ["reuse"] and again.record.method.key == first.record.method.key
    assert run("mine:Mine").record.method.key != first.record.method.key and fits() == 2
    assert "done by other source code" in capsys.readouterr().err


def test_checkpoints_of_an_earlier_release_are_explained(run, capsys):
    run("toy_methods:Centred")
    assert "0.3.0" not in capsys.readouterr().err
    (folder := Path(os.environ["REIDBENCH_CACHE"], "models", "0" * 32, "checkpoints")).mkdir(parents=True)
    (folder / "Osn.safetensors").touch()
    run("toy_methods:Centred", seed=1)
    assert "checkpoints from reidbench 0.3.0 or earlier" in capsys.readouterr().err


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize("helper", [HELPER, "GAIN = {}\ndef gain():\n    return GAIN\n"])
def test_code_edited_after_import_poisons_nothing(run, restart, helper, reloaded):
    write({"mine.py": method("gain()", "from helper import gain"), "helper.py": helper.format(2)})
    importlib.import_module("mine")
    time.sleep(0.02)  # files' times are coarse
    write({"helper.py": helper.format(9)})
    if reloaded:
        importlib.reload(sys.modules["helper"])
    assert outcome(run("mine:Mine")) == outcome(run("mine:Mine", cache=False))
    restart()
    assert outcome(run("mine:Mine")) == outcome(run("mine:Mine", cache=False))


def test_files_in_a_tuple_count_by_content_and_leave_no_path(run, tmp_path):
    write({"mine.py": method("np.loadtxt(self.files[0])")})
    results = []
    for gain in (2, 9):
        write({"gain.txt": str(gain)})
        results.append(run("mine:Mine", set={"files": [tmp_path / "gain.txt"]}, out="out"))
    assert outcome(results[0]) != outcome(results[1])
    assert str(tmp_path) not in results[1].files["record"].read_text()


def statuses(**options):
    return {cell.status for cell in reidbench.suite("s.toml", **options)}


@pytest.fixture
def suite_file():
    options = json.dumps(TINY).replace(":", " =")
    suite = 'format = 1\nmethods = ["mine:Mine"]\nprotocols = ["multi-shot", "paired"]\n'
    write({"s.toml": f'{suite}[[data]]\nname = "simulator"\noptions = {options}'})


def test_a_suite_redoes_declared_code_whose_source_has_changed(restart, suite_file, capsys):
    write({"mine.py": method()})
    assert (statuses(), statuses(), fits()) == ({"done"}, {"skipped"}, 1)
    write({"mine.py": method() + "\nclass Unused:\n    pass\n"}), restart()
    assert (statuses(reuse=True), statuses(dry_run=True), fits()) == ({"skipped"}, {"pending"}, 1)
    assert "will run again (2 in all), because its source code has changed" in capsys.readouterr().err
    assert (statuses(), statuses(), fits()) == ({"done"}, {"skipped"}, 2)
    keys = [load_record(path).method.key for path in Path("results").glob("*.json")]
    assert len(keys) == 4 and len(set(keys)) == 2


def test_a_suite_trains_undeclared_code_once_in_each_command(suite_file, capsys):
    write({"mine.py": method(reusable=False)})
    assert (statuses(), fits(), statuses(), fits()) == ({"done"}, 1, {"done"}, 2)
    assert "does not declare `reusable = True`. If nothing" in capsys.readouterr().err
    assert (statuses(reuse=True), fits()) == ({"skipped"}, 2)


LIVE = {"gain": 1}


class Live(Thumbnail):
    def embed(self, images):
        return np.cos(LIVE["gain"] * super().embed(images))


def test_a_class_that_reads_live_state_is_run_each_time(run, monkeypatch):
    first = run(Live).metrics
    monkeypatch.setitem(LIVE, "gain", 50)
    assert run(Live).metrics != first


def test_an_instance_is_scored_as_it_is(run):
    loaded = Thumbnail()
    loaded.embed = lambda images: np.ones((len(images), 2))
    assert run(loaded).metrics["rank1"] == pytest.approx(1 / 12)
    trained = Centred()
    trained.load_state({"mean": np.full(128, 1e6)})
    result = run(trained)
    assert result.metrics != run(Centred).metrics
    assert not result.record.training and "came trained" in " ".join(result.record.notes)
    new = Centred(side=4)
    assert run(new).metrics == run(Centred, set={"side": 4}).metrics
    assert not hasattr(new, "_mean")


def test_an_instance_with_random_weights_must_say_whether_it_is_trained(run):
    class Random(Centred):
        def __post_init__(self):
            self._mean = np.random.default_rng().random(128)

    with pytest.raises(UserError, match="trained=True"):
        run(Random())
    assert run(Random(), trained=False).metrics == run(Centred).metrics


def test_namesake_classes_keep_their_own_records(run):
    def made(gain):
        class Same(Thumbnail):
            def embed(self, images):
                return np.cos(gain * super().embed(images))

        return Same

    assert len({run(made(gain), out="out").files["record"] for gain in (1, 50, 1)}) == 2


def test_a_state_that_leaves_something_out_is_neither_reused_nor_saved(run):
    write({"mine.py": method(top="", inside="self._shift = 3", extra="+ getattr(self, '_shift', 0)")})
    assert run("mine:Mine").metrics == run("mine:Mine").metrics
    with pytest.raises(UserError, match="restore all"):
        reidbench.train("mine:Mine", out="w.safetensors", data_options=TINY)


def test_weights_find_their_files_or_ask_for_them(run):
    write({"mine.py": method(extra="* (np.loadtxt(self.files[0]) if self.files else 1)"), "in/gain.txt": "7"})
    settings = {"files": ["in/gain.txt"]}
    reidbench.train("mine:Mine", out="w.safetensors", data_options=TINY, set=settings)
    expected = run("mine:Mine", set=settings).metrics
    assert run("mine:Mine", weights="w.safetensors").metrics == expected != run("mine:Mine").metrics
    Path("in/gain.txt").rename("moved.txt")
    with pytest.raises(UserError, match="--set files=PATH"):
        run("mine:Mine", weights="w.safetensors")
    assert run("mine:Mine", weights="w.safetensors", set={"files": "moved.txt"}).metrics == expected
    write({"moved.txt": "8"})
    with pytest.raises(UserError, match="already trained"):
        run("mine:Mine", weights="w.safetensors", set={"files": "moved.txt"})


def test_weights_refuse_code_that_computes_something_else(run, restart):
    write({"mine.py": method()})
    reidbench.train("mine:Mine", out="w.safetensors", data_options=TINY)
    write({"mine.py": method(extra="+ 0")}), restart()
    run("mine:Mine", weights="w.safetensors")
    write({"mine.py": method(extra="+ 0.05")}), restart()
    with pytest.raises(UserError, match="does not give the outputs that were stored"):
        run("mine:Mine", weights="w.safetensors")


def test_another_process_reuses_the_training():
    write(WAYS_IN["late import"][0] | {"helper.py": HELPER.format(2)})
    command = [
        sys.executable,
        "-m",
        "reidbench",
        "train",
        "--method",
        "mine:Mine",
        "--out",
        "w",
        "--overwrite",
    ]
    command += [f"--data-option={name}={value}" for name, value in TINY.items()]
    for seed, more, expected in (("1", [], 1), ("2", [], 1), ("2", ["--no-cache"], 2)):
        subprocess.run(command + more, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        assert fits() == expected


def test_namesakes_in_one_package_have_their_own_rows_and_trainings(run, restart):
    write({"pack/__init__.py": "", "pack/a.py": method("2"), "pack/b.py": method("9")})
    first, second = run("pack.a:Mine"), run("pack.b:Mine")
    assert first.record.method.key != second.record.method.key
    write({"pack/a.py": method("9"), "pack/b.py": method("2")}), restart()
    assert outcome(run("pack.a:Mine")) == outcome(second) != outcome(first)


def test_reloading_only_the_method_after_editing_its_helper_poisons_nothing(run, restart):
    write({"mine.py": method("gain()", "from helper import gain"), "helper.py": HELPER.format(2)})
    module = importlib.import_module("mine")
    write({"helper.py": HELPER.format(9)}), time.sleep(0.02)
    os.utime("helper.py"), time.sleep(0.02), importlib.reload(module)
    stale = outcome(run("mine:Mine"))
    restart()
    assert outcome(run("mine:Mine")) != stale


def test_reuse_never_mixes_two_versions_in_a_row(run, restart):
    write({"mine.py": method("2", reusable=False)})
    old = [run("mine:Mine", seed=seed, out="out") for seed in (0, 1)]
    write({"mine.py": method("9", reusable=False)}), restart()
    new = run("mine:Mine", out="out")
    resumed = run("mine:Mine", seed=1, reuse=True, out="out")
    assert outcome(resumed) == outcome(new) != outcome(old[1])
    assert resumed.record.method.key == new.record.method.key


def test_a_suite_remembers_that_an_edit_changed_nothing(restart, suite_file):
    write({"mine.py": method()})
    statuses()
    write({"mine.py": method(top="UNUSED = 1"), "s.toml": "seeds = [0, 1]\n" + Path("s.toml").read_text()})
    restart()
    assert (statuses(reuse=True), statuses(), fits()) == ({"skipped", "done"}, {"skipped"}, 2)
    assert len({load_record(path).method.key for path in Path("results").glob("*.json")}) == 1


def test_a_training_survives_a_mistake_in_load_state(run, restart, capsys):
    write({"mine.py": method().replace('state["gain"]', 'state["gian"]')})
    first = run("mine:Mine")
    assert "KeyError: 'gian'" in capsys.readouterr().err
    write({"mine.py": method()}), restart()
    assert run("mine:Mine", reuse=True).metrics == first.metrics and fits() == 1
