"""Give a network one batch of resized images, and take its features."""

from __future__ import annotations

import inspect
from contextlib import nullcontext
from importlib.util import find_spec
from itertools import chain
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import nn

from . import NetworkError, Options
from .inputs import SeededTransform, network_input, normalised
from .outputs import FORWARD, feature_rows, require_finite

# The share by which rounding may move an image's features when it takes another place in a batch.
_ROUNDING = {"float16": 0.1, "bfloat16": 0.1}
_USUAL_ROUNDING = 0.01


class Runner:
    """The caller puts the network in eval mode, and turns gradients off."""

    def __init__(
        self,
        network: nn.Module,
        forward: Callable[..., Any] | None,
        transform: Callable[..., Any] | None,
        options: Options,
    ) -> None:
        # Its forward pass waits for the other processes, and a loop evaluates in only one.
        self.network = network.module if isinstance(network, nn.parallel.DistributedDataParallel) else network
        self.options, self._forward = options, forward
        self.transform = None if transform is None else SeededTransform(transform, options.seed)
        if forward is None:
            _require_one_input(self.network)
        else:
            _require_three_arguments(forward)
        self.device, self._dtype = _input_kind(self.network)
        self._autocast = options.precision in ("bfloat16", "float16")
        self._precision = options.precision if self._autocast else str(self._dtype).rpartition(".")[2]
        self._examples: dict[str, torch.Tensor] = {}  # the first input of each modality

    def hardware(self) -> dict[str, str]:
        """The device and the precision, as a record names them."""
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else str(self.device)
        return {"device": name, "precision": self._precision}

    def features(self, clips: Sequence[Sequence[np.ndarray]], modality: str) -> np.ndarray:
        """A row for each clip. The clips have one length, and a lone image is a clip of one frame."""
        frames = [frame for clip in clips for frame in clip]
        if self.transform:
            images = self.transform(frames, modality).to(self.device, self._dtype)
        else:
            images = network_input(frames, self.device).to(self._dtype)
        if self.options.clips:
            images = images.reshape(len(clips), -1, *images.shape[1:])
        is_first = modality not in self._examples
        if is_first:
            self._examples[modality] = images[:1].clone()
        features = self._with_mirror(images, modality).cpu().numpy()
        require_finite(features, modality, self._precision)
        if is_first and self.options.batch_size != 1:
            self._require_independence(self._examples[modality], modality)
        return features

    def exported_features(self, visible: torch.Tensor, infrared: torch.Tensor) -> torch.Tensor:
        """The features of resized images from 0 to 1, as an `ExportNetwork` gives them."""
        images = normalised(infrared if len(infrared) else visible).to(self._dtype)
        return self._with_mirror(images, "infrared" if len(infrared) else "visible")

    def cost(self) -> dict[str, int] | None:
        """The parameters, and the FLOPs of one image or frame without its mirror."""
        if not (self._examples and find_spec("torch.utils.flop_counter")):  # it came with torch 2.1
            return None
        from torch.utils.flop_counter import FlopCounterMode

        modality, image = next(iter(self._examples.items()))
        pair = torch.cat([image, image])  # a network that calls squeeze() fails on a single image
        uncompiled = getattr(torch.compiler, "set_stance", nullcontext)("force_eager")
        # The counter has no formula for the CPU's fused attention.
        was_fused = torch.backends.cuda.flash_sdp_enabled()
        torch.backends.cuda.enable_flash_sdp(False)
        try:
            with uncompiled, FlopCounterMode(display=False) as counter:
                self._output(pair, modality)
        finally:
            torch.backends.cuda.enable_flash_sdp(was_fused)
        frames = pair.shape[: 2 if self.options.clips else 1].numel()
        return {
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "flops": counter.get_total_flops() // 2 // frames,  # papers count a multiply-add as one
        }

    def _require_independence(self, image: torch.Tensor, modality: str) -> None:
        """Embed one image in two batches, at another place and beside another image."""

        def differ(first: torch.Tensor, second: torch.Tensor) -> bool:
            rounding = _ROUNDING.get(self._precision, _USUAL_ROUNDING)
            return bool((first - second).norm() > rounding * first.norm())

        def embedded(*images: torch.Tensor) -> torch.Tensor:
            return feature_rows(self._output(torch.cat(images), modality), len(images))

        fainter, stronger = image.flip(-2) * 0.5, image.flip(-2) * 1.5
        features = embedded(image, fainter)[0]
        # A network that draws random numbers differs even from itself, which shows nothing about batches.
        if differ(features, embedded(stronger, image)[1]) and not differ(
            features, embedded(image, fainter)[0]
        ):
            raise NetworkError(
                "An image's features depend on the other images in its batch, so the score would change "
                "with the batch size. The usual cause is a BatchNorm without running statistics "
                "(track_running_stats=False), or one that stays in training mode. Correct the network, or "
                "give it one image at a time with batch_size=1."
            )

    def _with_mirror(self, images: torch.Tensor, modality: str) -> torch.Tensor:
        views = [images, images.flip(-1)] if self.options.flip else [images]
        first, *mirrored = (feature_rows(self._output(view, modality), len(images)) for view in views)
        return torch.cat([first, *mirrored], dim=1) if self.options.flip == "join" else sum(mirrored, first)

    def _output(self, images: torch.Tensor, modality: str) -> Any:
        dtype = getattr(torch, self._precision)
        with torch.autocast(self.device.type, dtype=dtype) if self._autocast else nullcontext():
            return self._forward(self.network, images, modality) if self._forward else self.network(images)


def _input_kind(network: nn.Module) -> tuple[torch.device, torch.dtype]:
    """The device and type of its first convolution, or failing that of its first floating-point tensor."""
    tensors = [
        tensor for tensor in chain(network.parameters(), network.buffers()) if tensor.is_floating_point()
    ]
    if not tensors:
        return torch.device("cpu"), torch.float32
    first = next((tensor for tensor in tensors if tensor.ndim >= 4), tensors[0])
    if first.is_meta:
        raise NetworkError("The model is on the meta device, and so has no weights. Load them first.")
    return first.device, first.dtype


def _require_one_input(network: nn.Module) -> None:
    inner = network.module if isinstance(network, nn.DataParallel) else network
    if not inspect.ismethod(inner.forward):  # a compiled one has no signature to read
        return
    signature = inspect.signature(inner.forward)
    try:
        signature.bind(None)
    except TypeError as error:
        raise NetworkError(
            f"{type(inner).__name__}.forward takes ({', '.join(signature.parameters)}), so `forward` must "
            f"say how to call it. For AGW and its descendants that is {FORWARD} "
            "model(images, images, 1 if modality == 'visible' else 2)[1]."
        ) from error


def _require_three_arguments(forward: Callable[..., Any]) -> None:
    try:
        inspect.signature(forward).bind(None, None, None)
    except TypeError as error:
        raise NetworkError(
            f"`forward` must be a function of three arguments, as in {FORWARD} model(images)."
        ) from error
