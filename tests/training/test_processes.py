"""Two CPU processes under torchrun, which talk on the loopback interface only."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import reidbench
from reidbench import UserError
from reidbench.runs.weights import Weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")

DATA = {"identities": 2, "pairs": 9, "train_identities": 6, "val_identities": 3}
SETTINGS = {"validate_every": 0.5, "keep": "best", "erasing": 0.5}

# One start of torchrun does several trainings, since starting costs far more than they do.
SCRIPT = f"""
import gc, os, pytest, reidbench
from torch import distributed
distributed.init_process_group("gloo")
rank, options = distributed.get_rank(), dict(data_options={DATA}, precision="float32", device="cpu")
reports = []
for out in ("two.safetensors", "cached.safetensors"):
    files = reidbench.train(
        "toy_networks:TwoBranches", out=out, set={SETTINGS}, callback=reports.append, **options
    )
    assert bool(files) == (rank == 0)
assert [report.step for report in reports[:1]] == ([] if rank else [6])
os.environ["CTRL_C_AT_STEP"] = "4"
with pytest.raises(KeyboardInterrupt):
    reidbench.train("toy_networks:Clusters", out="clusters.safetensors", **options)
reidbench.train("toy_networks:Clusters", out="clusters.safetensors", **options)
odd = dict(identities_per_batch=3, images_per_identity=1)
for message, method, more in [
    ("cannot divide its work", "toy_networks:Undivided", dict()),
    ("divided evenly", "toy_networks:Triplets", dict(set=odd)),
    ("these differ", "toy_networks:Triplets", dict(seed=rank)),
]:
    with pytest.raises(reidbench.UserError, match=message):
        reidbench.train(method, out="never.safetensors", **options, **more)
gc.collect()  # the errors above hold the process group, whose threads must end before Python does
distributed.destroy_process_group()
"""


def torchrun(*arguments, **variables):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    support = str(Path(__file__).parents[1] / "support")
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *arguments],
        env=os.environ
        | {"PYTHONPATH": support, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        | variables,
        capture_output=True,
        text=True,
        timeout=400,
    )


def test_two_processes_resume_after_a_kill_and_end_with_one_processes_weights():
    options = [f"--data-option={name}={value}" for name, value in DATA.items()]
    options += [f"--set={name}={value}" for name, value in SETTINGS.items()]
    command = ["-m", "reidbench", "train", "--method=toy_networks:TwoBranches", "--out=two.safetensors"]
    killed = torchrun(*command, *options, "--precision=float32", "--device=cpu", KILL_AT_STEP="7")
    assert "SIGKILL" in killed.stderr
    assert killed.stderr.count("Training in 2 processes") == 1
    assert len(list(Path(os.environ["REIDBENCH_CACHE"]).rglob("checkpoints/*.safetensors"))) == 1

    Path("script.py").write_text(SCRIPT)
    resumed = torchrun("script.py", KILL_AT_STEP="-1")
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stderr.count("Resuming network from step 5 of 9") == 1
    assert resumed.stderr.count("Resuming network from step 5 of 12") == resumed.stderr.count("Reusing") == 1
    assert sorted(path.name for path in Path().glob("*.safetensors")) == [
        "cached.safetensors",
        "clusters.safetensors",
        "two.safetensors",
    ]

    options = {"data_options": DATA, "precision": "float32", "device": "cpu", "cache": False}
    reidbench.train("toy_networks:TwoBranches", out="one.safetensors", set=SETTINGS, **options)
    one, two = Weights.load("one.safetensors"), Weights.load("two.safetensors")
    assert two.fit.info.device == "2 × cpu"
    for name, array in one.state.items():
        np.testing.assert_allclose(two.state[name], array, rtol=0, atol=1e-7, err_msg=name)
    for name, curve in one.fit.curves["network"].items():
        assert two.fit.curves["network"][name] == pytest.approx(curve, rel=2e-3)

    reidbench.train("toy_networks:Clusters", out="alone.safetensors", **options)
    alone, together = Weights.load("alone.safetensors"), Weights.load("clusters.safetensors")
    assert together.fit.curves["network clusters"] == alone.fit.curves["network clusters"]
    for name, array in alone.state.items():
        np.testing.assert_allclose(together.state[name], array, rtol=0, atol=1e-7, err_msg=name)


@pytest.fixture
def launched(monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "none", "RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))


def test_what_cannot_use_several_processes_says_so(launched, cli):
    with pytest.raises(UserError, match="thermalgan trains in one process only"):
        reidbench.train("thermalgan", out="never.safetensors", data_options=DATA)
    assert "`run` takes one process" in cli("run", "--method", "hog", "--protocol", "paired").output
