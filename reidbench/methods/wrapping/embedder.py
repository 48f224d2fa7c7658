"""Feed a borrowed network, one modality a batch."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from reidbench._util.threads import ahead, core_count
from reidbench.data.dataset import Entry
from reidbench.data.image import Image, Modality
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.methods.wrapping.inputs import Preprocessing
from reidbench.methods.wrapping.method import USUAL_SIZE, Forward
from reidbench.methods.wrapping.outputs import FORWARD, feature_rows, require_finite
from reidbench.methods.wrapping.untouched import borrowed
from reidbench.training.cost import network_cost
from reidbench.training.hardware import device_name

Frame = TypeVar("Frame", Image, Entry)

_BATCH = 64
_CPU_PIXELS_PER_BATCH = 1 << 19  # larger batches spill out of the processor's cache, and are slower
_MOST_READERS = 8


class Embedder:
    def __init__(
        self,
        network: nn.Module,
        forward: Forward | None,
        preprocessing: Preprocessing,
        flip: bool,
        batch_size: int | None,
        context: Context,
    ) -> None:
        # Its forward pass waits for the other processes, and a loop evaluates in only one.
        self.network = network.module if isinstance(network, DistributedDataParallel) else network
        self.preprocessing, self._forward, self._flip = preprocessing, forward, flip
        if forward is None:
            _require_one_input(self.network)
        else:
            _require_three_arguments(forward)
        self._device, self._dtype = _input_kind(self.network)
        self._autocast = context.precision in ("bfloat16", "float16")
        self._precision = context.precision if self._autocast else str(self._dtype).removeprefix("torch.")
        context.used.update(device=device_name(str(self._device)), precision=self._precision)
        self._batch_size = batch_size
        self._example: tuple[torch.Tensor, Modality] | None = None
        self._cost: dict[str, int] | None = None
        self._is_counted = False

    def embed(
        self,
        clips: Sequence[Sequence[Frame]],
        resized: Callable[[Frame], np.ndarray],
        advance: Callable[[int], None] = lambda count: None,
    ) -> np.ndarray:
        """A row for each clip, which may be one image. Threads call `resized` while the network works."""

        def stacked(rows: list[int]) -> torch.Tensor:
            return self.preprocessing.stacked([list(map(resized, clips[row])) for row in rows])

        batches, features = list(self._batches(clips)), None
        coming = ahead(stacked, batches, min(core_count(), _MOST_READERS))
        with borrowed(self.network, self._device), closing(coming):  # type: ignore[type-var]
            for rows, batch in zip(batches, coming, strict=True):
                vectors = self._features(batch, clips[rows[0]][0].modality)
                if features is None:
                    features = np.empty((len(clips), vectors.shape[1]), np.float32)
                if vectors.shape[1] != features.shape[1]:
                    raise UserError(
                        f"The model gave {features.shape[1]} features an image for one batch, and "
                        f"{vectors.shape[1]} for another. Return the same kind for every batch and modality."
                    )
                features[rows] = vectors
                advance(len(set(rows)))
        return np.empty((0, 0), np.float32) if features is None else features

    def cost(self) -> dict[str, int] | None:
        """Of one pass, for each image or frame like those embedded. It is tried once for all folds."""
        if self._example is None or self._is_counted:
            return self._cost
        self._is_counted = True
        image, modality = self._example
        pair = torch.cat([image, image])  # a network that calls squeeze() fails on a single image
        frames = pair.shape[: 2 if self.preprocessing.clips else 1].numel()
        with borrowed(self.network, self._device), torch.compiler.set_stance("force_eager"):
            counted = network_cost(self.network, lambda: self._output(pair, modality))
        self._cost = counted | {"flops": counted["flops"] // frames}
        return self._cost

    def _batches(self, clips: Sequence[Sequence[Frame]]) -> Iterator[list[int]]:
        """The rows of each batch, whose clips have one modality and one length."""
        groups = defaultdict(list)
        for row, clip in enumerate(clips):
            groups[clip[0].modality, len(clip)].append(row)
        for (_, length), rows in sorted(groups.items(), reverse=True):
            size = self._batch_size or max(2, self._usual_frames() // length)
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                # A network that calls squeeze() would fail on a last batch of one.
                yield batch * 2 if len(batch) == 1 < size else batch

    def _usual_frames(self) -> int:
        height, width = self.preprocessing.size or USUAL_SIZE
        return (
            min(_BATCH, _CPU_PIXELS_PER_BATCH // (height * width)) if self._device.type == "cpu" else _BATCH
        )

    def _features(self, batch: torch.Tensor, modality: Modality) -> np.ndarray:
        images = self.preprocessing.floats(batch.to(self._device)).to(self._dtype)
        if self._example is None:
            self._example = images[:1].clone(), modality
        features = self._summed_views(images, modality).cpu().numpy()
        require_finite(features, modality, self._precision)
        return features

    def resized_features(self, visible: torch.Tensor, infrared: torch.Tensor) -> torch.Tensor:
        """The features of resized images from 0 to 1, as an `ExportNetwork` gives them."""
        images = self.preprocessing.floats((infrared if len(infrared) else visible).clone()).to(self._dtype)
        return self._summed_views(images, "infrared" if len(infrared) else "visible")

    def _summed_views(self, images: torch.Tensor, modality: Modality) -> torch.Tensor:
        views = [images, images.flip(-1)] if self._flip else [images]
        first, *mirrored = (feature_rows(self._output(view, modality), len(images)) for view in views)
        return sum(mirrored, first)

    def _output(self, images: torch.Tensor, modality: Modality) -> Any:
        # When it is off, this also shuts out the autocast of a training step that we are called from.
        dtype = getattr(torch, self._precision) if self._autocast else None
        with torch.autocast(self._device.type, dtype, enabled=self._autocast):
            return self._forward(self.network, images, modality) if self._forward else self.network(images)


def _input_kind(network: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Those of its first convolution, or failing that of its first floating-point tensor."""
    tensors = [own for own in chain(network.parameters(), network.buffers()) if own.is_floating_point()]
    if not tensors:
        return torch.device("cpu"), torch.float32
    first = next((own for own in tensors if own.ndim >= 4), tensors[0])
    if first.is_meta:
        raise UserError("The model is on the meta device, and so has no weights. Load them first.")
    return first.device, first.dtype


def _require_one_input(network: nn.Module) -> None:
    inner = network.module if isinstance(network, nn.DataParallel) else network
    if not inspect.ismethod(inner.forward):  # a compiled one has no signature to read
        return
    signature = inspect.signature(inner.forward)
    try:
        signature.bind(None)
    except TypeError as error:
        raise UserError(
            f"{type(inner).__name__}.forward takes ({', '.join(signature.parameters)}), so `forward` must "
            f"say how to call it. For AGW and its descendants that is {FORWARD} "
            "model(images, images, 1 if modality == 'visible' else 2)[1]."
        ) from error


def _require_three_arguments(forward: Forward) -> None:
    try:
        inspect.signature(forward).bind(None, None, None)
    except TypeError as error:
        raise UserError(
            f"`forward` must be a function of three arguments, as in {FORWARD} model(images)."
        ) from error
