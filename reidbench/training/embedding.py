"""Run a network over images of either modality, and count what that costs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from reidbench._util.threads import thread_map
from reidbench.data.image import Image, Modality, Resample, is_small
from reidbench.training.hardware import inference
from reidbench.training.sampler import MODALITIES
from reidbench.training.transforms import network_input, network_pixels, of_one_type, stacked

if TYPE_CHECKING:
    from reidbench.methods.model import Context

_CPU_PIXELS_PER_PASS = 1 << 19  # larger passes spill out of the processor's cache, and are slower


def embed_images(
    network: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    images: Sequence[Image],
    size: tuple[int, int],
    context: Context,
    resize_filter: Resample | None = None,
    channels_last: bool = False,
) -> np.ndarray:
    """Resize images and run a network on them, on the run's device and in its precision.

    Args:
        network: Called as `network(visible, infrared)` with (N, 3, H, W) and (M, 1, H, W) batches from
            0 to 1, one of which is empty.
        images: Images of either modality, in any order.
        size: The height and width that the network takes.
        context: The method's `self.context`.
        resize_filter: One of Pillow's filters. The default is the rule of `reidbench.methods.resized`.
        channels_last: Give the batches in channels-last memory layout.

    Returns:
        A float32 array with one embedding for each image, in the order given.

    Example:
        ```python
        def embed(self, images):
            return embed_images(self._network, images, (128, 64), self.context)
        ```
    """
    threads = not all(map(is_small, images))
    pixels = thread_map(lambda image: network_pixels(image, size, resize_filter), images, threads=threads)
    rows = {}
    for modality in MODALITIES:
        if chosen := [pixels[i] for i, image in enumerate(images) if image.modality == modality]:
            rows[modality] = iter(embed_pixels(network, chosen, modality, context, channels_last))
    return np.stack([next(rows[image.modality]) for image in images])


def embed_pixels(
    network: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    pixels: Sequence[np.ndarray],
    modality: Modality,
    context: Context,
    channels_last: bool,
) -> np.ndarray:
    """As `embed_images`, for images of one modality that are already resized."""
    size = pixels[0].shape[:2]
    step = max(1, _CPU_PIXELS_PER_PASS // (size[0] * size[1])) if context.device == "cpu" else len(pixels)
    empty = {"visible": torch.empty(0, 3, *size), "infrared": torch.empty(0, 1, *size)}
    embeddings = []
    with inference(context):
        for start in range(0, len(pixels), step):
            batches = empty | {modality: stacked(of_one_type(pixels[start : start + step]))}
            inputs = [network_input(batch.to(context.device), channels_last) for batch in batches.values()]
            embeddings.append(network(*inputs).float().cpu().numpy())
    return np.concatenate(embeddings)


def network_cost(network: nn.Module, one_image: Callable[[], object]) -> dict[str, int]:
    """Count a network's parameters, and the FLOPs of embedding one image.

    Args:
        network: All of its parameters are counted, the classifier's too.
        one_image: Runs the network on one image.

    Returns:
        `parameters` and `flops`. As in the field's papers, a multiplication with its addition is one FLOP.

    Example:
        ```python
        def cost(self):
            return network_cost(self._network, lambda: self._network(torch.zeros(1, 3, 288, 144)))
        ```
    """
    # The counter has no formula for the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        one_image()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "flops": counter.get_total_flops() // 2}
