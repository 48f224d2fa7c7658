import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import reidbench
from reidbench import UserError, training
from reidbench._util.array_files import save_arrays
from reidbench._util.processes import Processes
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.methods import Context
from reidbench.runs.weights import Weights
from reidbench.training import backbones, checkpoint
from reidbench.training import transforms as pixels
from toy_methods import CALLS, TINY

KILLED = """
import itertools, reidbench, toy_methods
from reidbench.training.clock import Clock
steps = itertools.count(1)
Clock.checkpoint_due = lambda clock: next(steps) % 7 == 0
settings = {"optimiser": %r}
reidbench.train("toy_methods:Linear", out="never.safetensors", data_options=toy_methods.TINY, set=settings)
"""


def weights_hash(name, **options):
    reidbench.train("toy_methods:Linear", out=name, data_options=TINY, **options)
    return Weights.load(name).fit


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
@pytest.mark.parametrize("optimiser", ["adamw", "nesterov"])
def test_a_killed_training_resumes_to_the_same_weights(optimiser, monkeypatch):
    environment = os.environ | {
        "KILL_AT_STEP": "24",
        "PYTHONPATH": str(Path(__file__).parents[1] / "support"),
    }
    script = KILLED.replace("%r", repr(optimiser))
    assert (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True).returncode == -9
    )
    assert not Path("never.safetensors").exists()
    resumed = weights_hash("resumed", set={"optimiser": optimiser})
    assert CALLS.count("step") == 40 - 21
    monkeypatch.setenv("REIDBENCH_CACHE", "other")
    unbroken = weights_hash("unbroken", set={"optimiser": optimiser})
    assert (resumed.info.weights, resumed.curves) == (unbroken.info.weights, unbroken.curves)


def test_seeds_decide_the_weights_and_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    first, second = weights_hash("a", precision="float32"), weights_hash("b", seed=1, precision="float32")
    assert first.info.weights != second.info.weights
    assert first.info.precision == "float32"
    assert torch.equal(torch.get_rng_state(), before)
    assert Path("a.losses.png").exists()


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_float16_training_survives_its_first_overflows(optimiser):
    torch.use_deterministic_algorithms(True)  # which fills uninitialised memory with NaN
    try:
        fit = weights_hash("w", precision="float16", set={"optimiser": optimiser, "steps": 12})
    finally:
        torch.use_deterministic_algorithms(False)
    assert (fit.info.precision, fit.info.steps) == ("float16", {"network": 12})
    assert all(np.isfinite(array).all() for array in Weights.load("w").state.values())


def test_divergence_is_an_error_and_caches_nothing():
    with pytest.raises(UserError, match="diverged"):
        weights_hash("w", set={"optimiser": "sgd", "learning_rate": 1e30})
    assert not list(Path(os.environ["REIDBENCH_CACHE"]).rglob("weights.safetensors"))


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_a_bank_prepares_again_what_it_has_no_room_for(room, monkeypatch):
    monkeypatch.setattr("reidbench.training.prepared.MOST_BYTES_IN_MEMORY", room)
    bank = training.Bank([2, 3], lambda side: CALLS.append(side) or (np.zeros(side),))
    assert [len(bank.take([1])[0][0]) for _ in range(2)] == [3, 3]
    assert len(CALLS) == (1 if room else 2)


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_batches_are_balanced_and_their_labels_are_right(room, monkeypatch):
    monkeypatch.setattr("reidbench.training.prepared.MOST_BYTES_IN_MEMORY", room)
    data = open_dataset("simulator", TINY)
    train = samples(data, [i for i, entry in enumerate(data.entries) if entry.split == "train"])
    owners = {}
    for sample in train:
        tensor = pixels.unit_range(pixels.stacked([pixels.network_pixels(sample.image, (128, 64))]))
        owners[tensor.numpy().tobytes()] = sample
    batch = training.IdentityBatches(train, (128, 64), skip_dark=True).draw(
        np.random.default_rng(0), 5, 3, training.Augmentation()
    )
    assert batch["labels"].unique(return_counts=True)[1].tolist() == [3] * 5
    for modality in ("visible", "infrared"):
        drawn = [owners[image.numpy().tobytes()] for image in batch[modality]]
        assert [sample.identity for sample in drawn] == [f"train{label:04d}" for label in batch["labels"]]
        assert modality == "infrared" or not {sample.camera for sample in drawn} & data.dark_cameras


def test_schedules():
    steps = training.warm_up_steps(0.125, (0.25, 0.625))
    assert [steps(done) for done in (0, 0.2, 0.25, 0.7)] == pytest.approx([0.1, 1, 0.1, 0.01])
    assert [training.flat_then_linear(done) for done in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
    assert training.warm_up_cosine()(0.5) == pytest.approx(0.5)


def test_a_backbone_that_cannot_be_had_is_named_and_never_left_random():
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    command = [sys.executable, "-m", "reidbench", "run", "--method", "backbone", "--protocol", "paired"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "vit_small_patch14_dinov2" in done.stderr
    assert "--set backbone_file=" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_backbone_comes_from_a_safetensors_file_and_no_other():
    import timm
    from safetensors.torch import save_file

    source = timm.create_model("resnet10t")
    save_file(source.state_dict(), "own.safetensors")
    loaded = backbones.create_backbone("resnet10t", (64, 64), True, Path("own.safetensors"))
    assert torch.equal(loaded.layer4[0].conv1.weight, source.layer4[0].conv1.weight)
    for name, file, message in [
        ("resnet18", "own.safetensors", "does not hold weights"),
        ("resnet10t", "own.pth", "must be a .safetensors"),
        ("resnet18.nothing", "own.safetensors", "resnet18.a1_in1k"),
    ]:
        with pytest.raises(UserError, match=message):
            backbones.create_backbone(name, (64, 64), True, Path(file))


def test_a_checkpoint_of_0_2_0_resumes():
    network = torch.nn.Linear(2, 1)
    stored = {"network.weight": np.ones((1, 2), "f4"), "network.bias": np.zeros(1, "f4")}
    moments = {"optimiser0.0.momentum_buffer": np.full((1, 2), 3, "f4")}
    header = {"step": 7, "seconds": 1.5, "curves": {"step": [7]}, "scaler": {}}
    save_arrays(Path("old"), stored | moments, header)
    optimiser = torch.optim.SGD(network.parameters(), 1, momentum=0.9)
    assert checkpoint.resume(Path("old"), network, [optimiser], Processes()).step == 7
    assert network.weight.tolist() == [[1, 1]]
    assert optimiser.state[network.weight]["momentum_buffer"].tolist() == [[3, 3]]


@pytest.mark.parametrize(
    ("header", "outputs", "cause"),
    [({"format": 99}, 1, "from a newer release"), ({}, 3, "with other layers")],
)
def test_a_checkpoint_that_cannot_be_resumed_says_why(header, outputs, cause, caplog):
    save_arrays(Path("old"), training.module_state(torch.nn.Linear(2, outputs)), {"step": 7} | header)
    assert checkpoint.resume(Path("old"), torch.nn.Linear(2, 1), [], Processes()).step == 0
    assert cause in caplog.text and "starts again" in caplog.text


def test_a_float16_step_may_have_no_losses():
    network = torch.nn.Linear(2, 1)
    context, calls = Context(precision="float16"), iter(range(4))

    def losses(batch):
        return {"size": network(batch["x"]).square().mean()} if next(calls) % 2 else {}

    update = training.Update(torch.optim.SGD(network.parameters(), 0.1), losses)
    training.train(network, [update], lambda rng: {"x": torch.ones(3, 2)}, steps=4, context=context)
    assert context.curves["network"]["step"] == [1, 2, 3, 4]


def test_a_second_ctrl_c_stops_at_once_and_the_handler_is_put_back():
    network, reached = torch.nn.Linear(2, 1), []

    def losses(batch):
        for press in (1, 2):
            signal.raise_signal(signal.SIGINT)
            reached.append(press)

    update = training.Update(torch.optim.SGD(network.parameters(), 0.1), losses)
    with pytest.raises(KeyboardInterrupt):
        training.train(network, [update], lambda rng: {}, steps=4, context=Context(checkpoints=Path()))
    assert (reached, list(Path().iterdir())) == ([1], [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_narrow_networks_do_not_crash_with_avx2():
    """Channels-last corrupted the memory in the backward pass of their shortcuts."""
    script = f"""
import reidbench
for method, width in (("osn", 4), ("tsn", 2), ("dzp", 7), ("osn", 8)):
    settings = dict(width=width, steps=2)
    options = dict(data_options={TINY}, precision="float32", cache=False, overwrite=True)
    reidbench.train(method, out="weights", set=settings, **options)
"""
    avx2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | avx2, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
