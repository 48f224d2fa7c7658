"""The choice of device, precision and memory layout, on stand-ins for GPUs."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from reidbench import UserError
from reidbench.methods import Context
from reidbench.training import hardware, on_device
from reidbench_plugins.agw import Agw


@pytest.fixture
def machine(monkeypatch):
    """Pretend that the machine has an NVIDIA driver or not, and that its kernels raise `error`."""

    def machine(available, driver, error=None):
        def ones(*size, device):
            if error:
                raise error
            return torch.zeros(*size)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr("shutil.which", lambda name: name if driver else None)
        monkeypatch.setattr(torch, "ones", ones)

    return machine


@pytest.mark.parametrize(
    ("available", "error"),
    [
        (True, RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore")),
        (False, RuntimeError("The NVIDIA driver on your system is too old")),
        (False, AssertionError("Torch not compiled with CUDA enabled")),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(available, error, machine, caplog):
    machine(available, driver=True, error=error)
    cause = str(error).splitlines()[0]
    assert hardware.choose_device("auto") == "cpu"
    assert caplog.text.endswith(f"cannot use the NVIDIA GPU: {cause}.\n")
    with pytest.raises(UserError, match=cause):
        hardware.choose_device("cuda")


@pytest.mark.parametrize(("has_gpu", "device"), [(True, "cuda"), (False, "cpu")])
def test_auto_says_nothing_when_all_is_well(has_gpu, device, machine, caplog):
    machine(has_gpu, has_gpu)
    assert (hardware.choose_device("auto"), caplog.text) == (device, "")


def context_on(device, precision, monkeypatch, capability=8):
    """A context whose device takes no tensors: networks keep to the CPU, in the layout that it would get."""
    move = nn.Module.to
    monkeypatch.setattr(nn.Module, "to", lambda module, _, **layout: move(module, "cpu", **layout))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= 8)
    context = Context(precision=precision)
    context.device = device
    return context


@pytest.mark.parametrize(
    ("device", "capability", "asked", "recorded", "channels_last"),
    [
        ("cuda", 8, "auto", "bfloat16", True),
        ("cuda", 8, "float32", "tf32", True),
        ("cuda", 7, "auto", "float16", True),
        ("cuda", 7, "float32", "float32", False),
        ("mps", 0, "auto", "float32", False),
        ("cpu", 0, "float32", "float32", True),
    ],
)
def test_each_device_gets_its_precision_and_layout(
    device, capability, asked, recorded, channels_last, monkeypatch
):
    context, contiguous = context_on(device, asked, monkeypatch, capability), []
    network = on_device(Agw(backbone="resnet10t").network(3, False), context, channels_last=True)

    def note(layer, inputs, output):
        contiguous.append(inputs[0].is_contiguous())
        output.register_hook(lambda gradient: contiguous.append(gradient.is_contiguous()))

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_hook(note)
    images = torch.rand(2, 3, 64, 32).contiguous(memory_format=torch.channels_last)
    network(images, images[:, :1]).square().sum().backward()
    hardware.precision_of(context)
    assert (context.used["precision"], set(contiguous)) == (recorded, {not channels_last})


def test_float32_is_recorded_when_the_user_has_turned_tf32_off(monkeypatch):
    context = context_on("cuda", "float32", monkeypatch)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert hardware.precision_of(context) == torch.float32
    assert context.used["precision"] == "float32"


@pytest.mark.parametrize("deterministic", [False, True])
def test_cudnn_times_its_algorithms_unless_results_must_repeat(deterministic, monkeypatch):
    cudnn = SimpleNamespace(benchmark=False, deterministic=deterministic)
    monkeypatch.setattr(hardware.torch.backends, "cudnn", cudnn)
    with hardware.fastest_convolutions():
        assert cudnn.benchmark != deterministic
    assert not cudnn.benchmark


def test_expanded_tensors_can_be_pinned_and_others_keep_their_layout(monkeypatch):
    empty_like = torch.empty_like
    monkeypatch.setattr(torch, "empty_like", lambda tensor, pin_memory: empty_like(tensor))  # it needs a GPU
    expanded = torch.rand(2, 1, 4, 4).expand(-1, 3, -1, -1)
    assert hardware.pinned(expanded).equal(expanded)
    channels_last = expanded.contiguous(memory_format=torch.channels_last)
    assert hardware.pinned(channels_last).stride() == channels_last.stride()
