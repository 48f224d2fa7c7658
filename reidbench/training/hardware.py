"""Choose the device, the precision and the memory layout in which networks run."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import nn

from reidbench._util.progress import notice
from reidbench._util.threads import has_bfloat16
from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.methods.model import Context

Module = TypeVar("Module", bound=nn.Module)

_AVX2_CHANNELS = 8  # the float32 values that one AVX2 register holds


def choose_device(requested: str) -> str:
    """Return a torch device that works. `auto` prefers CUDA, and says why if it leaves a GPU unused."""
    if requested != "auto":
        if problem := _problem_with(requested):
            raise UserError(f"Cannot use device '{requested}': {problem} Try --device cpu.")
        return requested
    # nvidia-smi comes with the driver, so it also shows a GPU that this build of torch cannot use.
    if torch.cuda.is_available() or shutil.which("nvidia-smi"):
        if not (problem := _problem_with("cuda")):
            return "cuda"
        notice(f"Using the CPU, because torch {torch.__version__} cannot use the NVIDIA GPU: {problem}")
    elif torch.backends.mps.is_available():
        notice("Using the CPU, because reidbench is not tested on Apple's GPUs. To try one: --device mps.")
    return "cpu"


def _problem_with(device: str) -> str | None:
    """Run a kernel on the device. Return the first line of the error if that fails."""
    try:
        (torch.ones(1, device=device) + 1).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).partition("\n")[0].rstrip(".") + "."
    return None


def device_name(device: str) -> str:
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device


def precision_of(context: Context) -> torch.dtype:
    """Return the floating-point type that the run computes in, and note it for the record."""
    name: str = context.precision
    if name == "auto":  # emulated 16-bit arithmetic is slower than float32
        if context.device.startswith("cuda"):
            name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
        else:
            name = "bfloat16" if context.device == "cpu" and has_bfloat16() else "float32"
    context.used["precision"] = "tf32" if name == "float32" and _uses_tf32(context.device) else name
    return getattr(torch, name)


def _uses_tf32(device: str) -> bool:
    """Whether float32 convolutions keep only 10 bits of their inputs, as torch does on newer NVIDIA GPUs."""
    if not device.startswith("cuda") or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    cudnn: Any = torch.backends.cudnn  # torch 2.9 renamed the setting
    return cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms and keep the fastest, unless the user asked for repeatable results."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark
    cudnn.benchmark = before or not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled())
    try:
        yield
    finally:
        cudnn.benchmark = before


def on_device(module: Module, context: Context, channels_last: bool = False) -> Module:
    """Move a network to the run's device.

    Args:
        module: The network, which is changed in place.
        context: The method's `self.context`.
        channels_last: Use the channels-last memory layout where it is safe and makes convolutions faster.
            `.view` fails on tensors in that layout.

    Returns:
        The same network.
    """
    if channels_last and _suits_channels_last(module, context):
        return module.to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if channels_last or context.device.startswith("mps"):
        # The layout follows a layer's input, which may still be channels-last.
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                layer.register_forward_pre_hook(_make_input_contiguous)
                layer.register_forward_hook(_make_gradient_contiguous)
    return module.to(context.device)


def _suits_channels_last(module: nn.Module, context: Context) -> bool:
    if context.device.startswith("mps"):  # its BatchNorm gives wrong gradients (pytorch#175189, #181411)
        return False
    if context.device.startswith("cuda"):  # only tensor cores gain from it, and they take no plain float32
        return precision_of(context) != torch.float32 or _uses_tf32(context.device)
    # With AVX2, the backward pass of a narrow 1×1 convolution with a stride writes outside its memory.
    strided = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d) and layer.stride != (1, 1)]
    return not any(layer.kernel_size == (1, 1) and layer.in_channels < _AVX2_CHANNELS for layer in strided)


def _make_input_contiguous(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(tensor.contiguous() for tensor in inputs)


def _make_gradient_contiguous(layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
    if output.requires_grad:
        output.register_hook(torch.Tensor.contiguous)


def pinned(tensor: torch.Tensor) -> torch.Tensor:
    """Return a CPU tensor in pinned memory, from which a copy to a GPU does not make the CPU wait."""
    if not tensor.is_cpu or tensor.is_pinned():
        return tensor
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor)  # `pin_memory()` fails after `expand`


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor from the CPU without waiting for the device's earlier work, except on MPS.

    Args:
        tensor: A tensor on the CPU, such as the random numbers of a transform.
        device: Where it goes, such as `batch["visible"].device`.
    """
    return tensor.to(device, non_blocking=device.type != "mps")


def computing(context: Context) -> AbstractContextManager[object]:
    """Return a context manager for the run's mixed precision, which `train` and `inference` enter for you.

    Args:
        context: The method's `self.context`.
    """
    dtype = precision_of(context)
    return torch.autocast(torch.device(context.device).type, dtype, enabled=dtype != torch.float32)


@contextmanager
def inference(context: Context) -> Iterator[None]:
    """Run a block without gradients, in the run's precision.

    Args:
        context: The method's `self.context`.

    Example:
        ```python
        with inference(self.context):
            features = network(batch.to(self.context.device)).float().cpu()
        ```
    """
    with torch.inference_mode(), computing(context):
        yield
