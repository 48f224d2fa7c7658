"""The method `pytorch`: another repository's network, from the command line and in suites."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from torch import nn

import built
import look_alikes
import outside
import reidbench
from reidbench import UserError
from reidbench._util.hashing import file_digest
from reidbench_plugins.pytorch import PyTorch

MODEL = """
import argparse, os, subprocess, torch
from torch import nn
from utils import STRIDE

argparse.ArgumentParser().parse_args()
print("Loading the model")


class Net(nn.Module):
    def __init__(self, people=3, pretrained=None):
        super().__init__()
        self.stem, self.classifier = nn.Conv2d(3, 2, 4, STRIDE), nn.Linear(2, people)

    def forward(self, images):
        from layers.last import activation

        return activation(self.stem(images)).flatten(1)


def second(model, images, modality):
    return model(images)[:, ::2]


def loading_itself(weights=None):
    net = Net()
    if weights:
        nn.DataParallel(net).load_state_dict(torch.load(weights, weights_only=False)["net"])
    return net


def needing_a_path(weights):
    return loading_itself(weights)


def ignoring(weights=None):
    return Net()


def loading_if_there(weights=""):
    return loading_itself(weights if os.path.exists(weights) else None)


def broken():
    return nn.Conv2d(3, 2, None)


def crashing(model, images, modality):
    os.abort()


def failing(model, images, modality):
    return 1 / 0


def waiting(model, images, modality):
    subprocess.run(["sh", "-c", f"echo {os.getpid()} > pid.tmp; mv pid.tmp pid; exec sleep 60"])
"""
SIZE = (32, 32)


def repository(name, stride=4, activation="relu"):
    """Return the network that it defines, built here without its code."""
    Path(name, "layers").mkdir(parents=True, exist_ok=True)
    Path(name, "model.py").write_text(MODEL)
    Path(name, "utils.py").write_text(f"STRIDE = {stride}")
    Path(name, "layers/last.py").write_text(f"from torch import {activation} as activation")
    return nn.Sequential(
        nn.Conv2d(3, 2, 4, stride), nn.ReLU() if activation == "relu" else nn.Tanh(), nn.Flatten()
    )


def checkpoint(path, network, seed=0):
    torch.manual_seed(seed)
    network[0].reset_parameters()
    parts = nn.ModuleDict({"stem": network[0], "classifier": nn.Linear(2, 3)})
    torch.save({"net": nn.DataParallel(parts).state_dict(), "epoch": 3}, path)
    return network


@pytest.fixture(scope="module")
def llcm(tmp_path_factory):
    return look_alikes.llcm(tmp_path_factory.mktemp("data") / "LLCM")


@pytest.fixture
def live(llcm):
    return lambda network, **options: (
        reidbench.evaluate(network, "llcm-infrared-to-visible", llcm, size=SIZE, **options).metrics
    )


@pytest.fixture
def wrapped(llcm):
    def run(weights="a/best.t", **settings):
        settings = {"factory": "a/model.py:Net", "size": SIZE} | settings
        return reidbench.run("pytorch", "llcm-infrared-to-visible", data=llcm, weights=weights, set=settings)

    return run


def test_the_command_equals_evaluate(llcm, live, tmp_path):
    network = checkpoint("best.t", repository("a"))
    settings = [f"factory={tmp_path}/a/model.py:Net", "forward=a/model.py:second", f"python={sys.executable}"]
    settings += ["arguments=" + json.dumps({"pretrained": str(tmp_path / "a/vit.pth")})]
    settings += ["size=32,32", "flip=true", "metric=dot", "name=Theirs"]
    options = [
        "--data",
        llcm,
        "--weights",
        "best.t",
        *(word for setting in settings for word in ("--set", setting)),
    ]
    options += ["--method", "pytorch", "--protocol", "llcm-infrared-to-visible", "--json"]
    text = Path(json.loads(outside.reidbench("run", *options))["files"]["record"]).read_text()
    record = json.loads(text)
    expected = live(network, forward=lambda model, images, _: model(images)[:, ::2], flip=True, metric="dot")
    assert record["metrics"] == pytest.approx(expected)
    assert (record["origin"], record["method"]["name"]) == ("checkpoint", "Theirs")
    assert (record["cost"]["parameters"], record["hardware"]["precision"]) == (107, "float32")
    assert "--set factory=a/model.py:Net" in record["command"]
    assert record["method"]["parameters"]["arguments"] == {"pretrained": "a/vit.pth"}
    assert record["model_libraries"]["torch"] == torch.__version__
    assert record["sources"] == [{"file": "best.t", "digest": file_digest(Path("best.t"))}]
    assert str(tmp_path) not in text and sys.executable not in text


def test_two_repositories_with_the_same_file_names_share_a_suite(llcm, live, monkeypatch):
    monkeypatch.setitem(sys.modules, "utils", users_utils := ModuleType("utils"))
    networks = [
        checkpoint("papers/a/best.t", repository("papers/a", 4, "relu")),
        checkpoint("papers/b/best.t", repository("papers/b", 2, "tanh")),
    ]
    methods = "".join(
        f'[[methods]]\nname = "pytorch"\nweights = "{name}/best.t"\n'
        f'set = {{ factory = "{name}/model.py:Net", size = [32, 32], name = "{name}" }}\n'
        for name in "ab"
    )
    Path("papers/suite.toml").write_text(
        f'format = 1\nprotocols = ["llcm-infrared-to-visible"]\ndata = ["{llcm}"]\n{methods}'
    )
    cells = reidbench.suite("papers/suite.toml", out="results")
    assert [cell.metrics for cell in cells] == [pytest.approx(live(network)) for network in networks]
    assert sys.modules["utils"] is users_utils
    assert not {"model", "layers"} & sys.modules.keys()

    edited = checkpoint("papers/a/best.t", repository("papers/a", 4, "tanh"))
    assert live(edited) != live(networks[0])
    assert reidbench.suite("papers/suite.toml", out="results")[0].metrics == pytest.approx(live(edited))


def test_a_module_may_put_its_repository_on_the_path(wrapped, live):
    network = checkpoint("best.t", repository("a"))
    Path("use.py").write_text("import sys\nsys.path.insert(0, 'a')\nfrom model import Net")
    assert wrapped("best.t", factory="use:Net").metrics == pytest.approx(live(network))


@pytest.mark.verify
def test_each_fold_takes_its_own_checkpoint(tmp_path):
    data, protocol, network = built.regdb(tmp_path / "RegDB"), "regdb-visible-to-infrared", repository("a")
    expected = reidbench.evaluate(lambda n: checkpoint(f"trial_{n}.t", network, n), protocol, data, size=SIZE)
    settings = {"factory": "a/model.py:Net", "size": SIZE}
    result = reidbench.run("pytorch", protocol, data=data, set=settings, weights="trial_{fold}.t")
    assert result.record.trials == expected.record.trials
    with pytest.raises(UserError, match="--unseen"):
        reidbench.run("pytorch", protocol, data=data, set=settings, weights="trial_1.t")


def test_several_sets_of_weights_need_a_choice(wrapped, live):
    network = repository("a")
    checkpoint("plain.t", network, seed=1), checkpoint("averaged.t", network, seed=2)
    torch.save({"net": torch.load("plain.t")["net"], "ema": torch.load("averaged.t")["net"]}, "both.t")
    with pytest.raises(UserError, match=r"2 sets of weights: net, ema.*--set weights_key=ema"):
        wrapped("both.t")
    result = wrapped("both.t", weights_key="ema")
    assert result.metrics == pytest.approx(live(network))
    assert "weights_key=ema" in result.record.command


@pytest.mark.parametrize("factory", ["loading_itself", "needing_a_path", "loading_if_there"])
def test_a_factory_may_load_a_file_that_is_unsafe_to_read(wrapped, live, factory):
    network = checkpoint("a/best.t", repository("a"))
    torch.save(torch.load("a/best.t") | {"log": Path("log.txt")}, "a/best.t")
    assert wrapped(factory=f"a/model.py:{factory}").metrics == pytest.approx(live(network))


def test_a_factory_that_ignores_the_file_is_not_scored(wrapped):
    checkpoint("a/best.t", repository("a"))
    torch.save(torch.load("a/best.t") | {"log": Path("log.txt")}, "a/best.t")
    with pytest.raises(UserError, match="takes `weights`, but does not load that file"):
        wrapped(factory="a/model.py:ignoring")


@pytest.mark.parametrize("root", ["a", "a-1.0"])
def test_a_repositorys_root_may_look_like_a_package(wrapped, live, root):
    network = checkpoint("best.t", repository(root))
    Path(root, "__init__.py").touch()
    assert wrapped("best.t", factory=f"{root}/model.py:Net").metrics == pytest.approx(live(network))


def test_imports_may_be_relative_or_from_the_current_folder(wrapped, live):
    network = checkpoint("best.t", repository("."))
    Path("papers/nets").mkdir(parents=True)
    Path("papers/nets/build.py").write_text("from .parts import Net")
    Path("papers/nets/parts.py").write_text("from model import Net")
    result = wrapped("best.t", factory="papers/nets/build.py:Net", python=sys.executable)
    assert result.metrics == pytest.approx(live(network))


def test_an_old_torch_reads_no_checkpoint_and_says_what_to_do(wrapped, monkeypatch):
    checkpoint("a/best.t", repository("a"))
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1+cu128"))
    with pytest.raises(UserError, match=r"(?s)torch 2.10 or later.*2.9.1.*safetensors.*parameter `weights`"):
        wrapped()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": None}, "checkpoint in --weights"),
        ({"factory": None}, "needs --set factory="),
        ({"factory": "a/model.py"}, "path/to/file.py:name"),
        ({"factory": "a/models.py:Net"}, "not a file"),
        ({"factory": "a/model.py:Network"}, "Cannot import a/model.py:Network"),
        ({"factory": "collections:OrderedDict"}, "not a torch.nn.Module"),
        ({"factory": "a/model.py:broken"}, r"TypeError.*\(model.py, line \d+\)$"),
        ({"factory": "a/script.py:Net"}, r"sys.exit\(2\) \(script.py, line 1\).*no command-line arguments"),
        ({"arguments": {"classes": 3}}, "classes.*arguments="),
        ({"arguments": {"people": object()}}, "inside the factory"),
        ({"python": "missing/bin/python"}, "python names missing.*not a file"),
        ({"python": "a/utils.py"}, "Cannot run .*utils.py"),
        ({"forward": "a/model.py:failing"}, r"ZeroDivisionError.*model.py, line \d+"),
        ({"forward": "a/model.py:crashing"}, "process (was )?ended"),
    ],
)
def test_a_mistake_is_explained(wrapped, settings, message):
    checkpoint("a/best.t", repository("a"))
    Path("a/script.py").write_text("import argparse; argparse.ArgumentParser().error('--cfg is required')")
    with pytest.raises(UserError, match=message):
        wrapped(**settings)


def test_an_environment_without_the_libraries_is_explained(wrapped, capfd):
    checkpoint("a/best.t", repository("a"))
    outside.python("-m", "venv", "--without-pip", "empty")
    with pytest.raises(UserError, match=r"cannot run the model.*torch 1\.10"):
        wrapped(python=outside.python_in(Path("empty")))
    assert "No module named 'numpy'" in capfd.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="it signals a process group, as a terminal does")
def test_ctrl_c_quietly_ends_the_model_and_what_it_started(llcm):
    checkpoint("a/best.t", repository("a"))
    command = [*outside.COMMAND, "run", "--method", "pytorch", "--protocol", "llcm-infrared-to-visible"]
    command += ["--data", llcm, "--weights", "a/best.t", "--set", "factory=a/model.py:Net"]
    command += ["--set", "forward=a/model.py:waiting"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as parent:
        while not Path("pid").exists():
            assert parent.poll() is None, parent.stderr.read()
            time.sleep(0.05)
        os.killpg(parent.pid, signal.SIGINT)
        printed = parent.communicate(timeout=30)[1]
    assert parent.returncode and "Loading the model" in printed and "Traceback" not in printed
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


@pytest.mark.skipif(os.name != "posix", reason="it looks for a process by a signal")
def test_a_loaded_models_process_ends_with_it():
    checkpoint("a/best.t", repository("a"))
    Path("a/pid.py").write_text(
        "import os, torch\nforward = lambda model, images, _: torch.full((len(images), 1), os.getpid())"
    )
    settings = {"factory": "a/model.py:Net", "forward": "a/pid.py:forward"}
    model = reidbench.load("a/best.t", method="pytorch", set=settings)
    pid = int(model.embed([np.zeros((40, 20, 3), np.uint8)], "visible").item())
    assert pid != os.getpid()
    os.kill(pid, 0)
    del model
    gc.collect()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_stored_settings_and_arrays_never_get_code_imported():
    Path("trap.py").write_text("open('sprung', 'w').close()")
    with pytest.raises(UserError, match="checkpoint in --weights"):
        PyTorch.configured({"factory": "trap.py:build"}).load_state({})  # as a weights file is restored
    assert not Path("sprung").exists()
