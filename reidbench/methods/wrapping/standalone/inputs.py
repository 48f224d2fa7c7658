"""Turn images into a network's input as the field's test scripts do."""

from __future__ import annotations

import inspect
import random
import zlib
from typing import Any, Callable, Sequence

import numpy as np
import PIL.Image
import torch

from . import NetworkError

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)


def resized(pixels: np.ndarray, size: Sequence[int] | None, resample: str) -> np.ndarray:
    """From (H, W, 3) or (H, W) to (3, height, width) or (1, height, width), in the same type."""
    if size and pixels.shape[:2] != tuple(size):
        picture = PIL.Image.fromarray(pixels).resize((size[1], size[0]), getattr(PIL.Image, resample.upper()))
        pixels = np.asarray(picture)
    return np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))


def network_input(frames: Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    """Join resized frames in a batch, with the arithmetic of torchvision's `ToTensor` and `Normalize`."""
    if device.type != "cpu" and all(pixels.dtype == np.uint8 for pixels in frames):  # bytes travel faster
        return normalised(torch.from_numpy(np.stack(np.broadcast_arrays(*frames))).to(device).float() / 255)
    # Not with torch, whose threads spin after each step on the cores that are reading the next images.
    batch = np.empty((len(frames), 3, *frames[0].shape[1:]), np.float32)
    for row, pixels in zip(batch, frames):
        levels = np.divide(pixels, 255, dtype=np.float32) if pixels.dtype == np.uint8 else pixels
        np.divide(levels - _IMAGENET_MEAN, _IMAGENET_STD, out=row)
    return torch.from_numpy(batch).to(device)


def normalised(batch: torch.Tensor) -> torch.Tensor:
    """Apply ImageNet's normalisation to images from 0 to 1, with three channels or one."""
    mean, std = (torch.from_numpy(values).to(batch.device) for values in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (batch - mean).div_(std)


def seed_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch's CPU."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)


class SeededTransform:
    """The user's transform. Its random numbers follow from the image and the run's seed alone."""

    def __init__(self, transform: Callable[..., Any], seed: int) -> None:
        self._transform, self._seed = transform, seed
        function = transform.forward if isinstance(transform, torch.nn.Module) else transform
        try:
            self._takes_modality = "modality" in inspect.signature(function).parameters
        except (TypeError, ValueError):  # compiled code has no signature to read
            self._takes_modality = False

    def __call__(self, frames: Sequence[np.ndarray], modality: str) -> torch.Tensor:
        # One image at a time, since threads would share the generators.
        tensors = [self._transformed(pixels, modality) for pixels in frames]
        if not all(torch.is_tensor(tensor) and tensor.is_floating_point() for tensor in tensors):
            raise NetworkError("`transform` must return a float tensor. End it with ToTensor and Normalize.")
        shapes = sorted({tuple(tensor.shape) for tensor in tensors})
        if len(shapes) > 1:
            raise NetworkError(
                f"`transform` gave tensors of shapes {shapes[0]} and {shapes[1]}. "
                "Resize in it, or give `size`."
            )
        return torch.stack(tensors)

    def _transformed(self, pixels: np.ndarray, modality: str) -> Any:
        seed_generators(zlib.crc32(pixels.data, self._seed))
        keywords = {"modality": modality} if self._takes_modality else {}
        try:
            return self._transform(_picture(pixels), **keywords)
        except (TypeError, AttributeError) as error:
            raise NetworkError(
                f"`transform` is given an RGB Pillow image, and it failed: {error}. If it starts with "
                "ToPILImage, its loader resized the image first: drop that step, and give `size`."
            ) from error


def _picture(pixels: np.ndarray) -> PIL.Image.Image:
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
    return PIL.Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).convert("RGB")
