"""Finding a network's tensors in a checkpoint, and loading them."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import reidbench
from reidbench import UserError
from reidbench.methods.wrapping.checkpoint_files import read_tensors
from reidbench.methods.wrapping.standalone import NetworkError
from reidbench.methods.wrapping.standalone.tensors import load_tensors


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def network(seed=0, people=3):
    torch.manual_seed(seed)
    return nn.ModuleDict(
        {"stem": nn.Linear(8, 8), "neck": nn.BatchNorm1d(8), "classifier": nn.Linear(8, people)}
    )


def tensors(seed=0, prefix=""):
    return {prefix + name: tensor for name, tensor in network(seed).state_dict().items()}


def loaded(saved, key=None, skip=(), into=None):
    torch.save(saved, "saved.t")
    load_tensors(into := into or network(seed=9), read_tensors(Path("saved.t"), key), skip)
    return into


def assert_holds(result, seed):
    torch.testing.assert_close(result.state_dict(), tensors(seed), rtol=0, atol=0)


def optimiser_state():
    optimiser = torch.optim.Adam((model := network()).parameters())
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimiser.step()
    return optimiser.state_dict()


COUNTERS = dict.fromkeys(["total_ops", "stem.total_params", "n_averaged"], torch.zeros(1))
SCORES = {"cmc": np.ones(20, "f4"), "mAP": np.float64(0.5), "epoch": 3, "args": argparse.Namespace(a=1)}


@pytest.mark.parametrize(
    "saved",
    [
        tensors(),
        {"net": tensors(), "optimizer": optimiser_state(), **SCORES},
        {"state_dict": tensors(prefix="module._orig_mod."), "best": torch.tensor(1.0)},
        {"model": {"state_dict": tensors()}, "centres": {"weight": torch.ones(3, 8)}},
        {"student": tensors(), "best": torch.tensor(1.0)},
        {"model": tensors(), "best_model": tensors()},
        {"state_dict": tensors(prefix="model.")},
        tensors(prefix="learner.module.encoder."),
        tensors() | COUNTERS,
        torch.optim.swa_utils.AveragedModel(network()).state_dict(),
    ],
)
def test_a_checkpoint_is_read_as_training_scripts_save_it(saved):
    assert_holds(loaded(saved), 0)


def test_a_network_may_be_wrapped_too():
    averaged = torch.optim.swa_utils.AveragedModel(network(9))
    assert_holds(loaded(tensors(), into=averaged).module, 0)


def test_the_format_before_torch_1_6():
    torch.save({"net": tensors(), **SCORES}, "old.t", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(reidbench.read_checkpoint("old.t"), tensors())


@pytest.mark.parametrize("save", [save_file, torch.save])
def test_bfloat16_is_read_exactly(save):
    halves = {"a": torch.randn(3, 2).bfloat16(), "b": torch.tensor(1.5).bfloat16(), "steps": torch.tensor(7)}
    save(halves, "saved")
    torch.testing.assert_close(reidbench.read_checkpoint("saved"), halves, rtol=0, atol=0, check_dtype=False)


@pytest.mark.parametrize(
    ("saved", "first", "second"),
    [
        ({"state_dict": tensors(1), "state_dict_ema": tensors(2)}, "state_dict", "state_dict_ema"),
        ({"model": tensors(1), "ema": {"module": tensors(2, "module.")}}, "model", "ema.module"),
        ({"state_dict": tensors(1, "model."), "ema": tensors(2)}, "state_dict", "ema"),
        ({"student": tensors(1), "teacher": tensors(2)}, "student", "teacher"),
        ({"state_dict": tensors(1, "model.") | tensors(2, "ema.module.")}, "model", "ema.module"),
        ({"state_dict": tensors(1, "model.") | tensors(2, "ema.")}, "state_dict.model", "ema"),
    ],
)
def test_several_sets_of_weights_need_a_choice(saved, first, second):
    with pytest.raises((UserError, NetworkError), match=f"2 sets of weights.*{second}"):
        loaded(saved)
    assert_holds(loaded(saved, first), 1)
    assert_holds(loaded(saved, second), 2)
    with pytest.raises(UserError, match="no weights under 'other'"):
        loaded(saved, "other")


def test_a_stray_tensor_is_refused_unless_skipped():
    saved = tensors(prefix="model.") | {"loss.centres": torch.ones(3), "model.stem.scale": torch.ones(1)}
    with pytest.raises(NetworkError, match=r"2 unknown to the network: loss\.centres, model\.stem\.scale"):
        loaded(saved)
    assert_holds(loaded(saved, skip=["loss", "stem.scale"]), 0)


def test_tensors_that_do_not_fit_are_refused_unless_skipped():
    with pytest.raises(
        NetworkError, match=r"2 of another shape: classifier.weight is \(3, 8\) and not \(5, 8"
    ):
        loaded(tensors(), into=network(people=5))
    result = loaded(tensors(prefix="model."), into=network(9, people=5), skip=["classifier"])
    assert result["stem"].weight.equal(tensors()["stem.weight"]) and result["classifier"].weight.isnan().all()

    renamed = {name.replace("stem.bias", "stem.shift"): tensor for name, tensor in tensors().items()}
    with pytest.raises(NetworkError, match=r"1 missing from the file: stem.bias\n.*network: stem.shift"):
        loaded(renamed)


def test_what_is_no_state_dict_is_refused_and_never_run():
    torch.save({"net": tensors(), "extra": Payload()}, "object.t")
    torch.save({"epoch": 1}, "empty.t")
    Path("cut.t").write_bytes(Path("object.t").read_bytes()[:200])
    Path("pointer.t").write_text("version https://git-lfs.github.com/spec/v1\n")
    for name, cause in (
        ("object", "convert it"),
        ("empty", "no state"),
        ("cut", "damaged"),
        ("pointer", "LFS"),
    ):
        with pytest.raises(UserError, match=cause):
            read_tensors(Path(f"{name}.t"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["lightning.ckpt", "thop.pt"])
def test_the_shared_checkpoints_equal_the_plain_one(shared, name):
    folder = shared / "cases/models/checkpoints"
    plain = reidbench.read_checkpoint(folder / "plain.pt")
    key = "model" if name == "lightning.ckpt" else None
    torch.testing.assert_close(reidbench.read_checkpoint(folder / name, key), plain)
