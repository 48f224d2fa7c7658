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

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resized(pixels: np.ndarray, size: Sequence[int] | None, resample: str) -> np.ndarray:
    """From (H, W, 3) or (H, W) to (3, height, width) or (1, height, width), in the same type."""
    if size and pixels.shape[:2] != tuple(size):
        picture = PIL.Image.fromarray(pixels).resize((size[1], size[0]), getattr(PIL.Image, resample.upper()))
        pixels = np.asarray(picture)
    return np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))


def stacked(frames: Sequence[np.ndarray]) -> torch.Tensor:
    """Resized frames as one batch: of bytes if they all hold bytes, and otherwise of floats from 0 to 1."""
    if any(pixels.dtype != np.uint8 for pixels in frames):
        frames = [pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels for pixels in frames]
    return torch.from_numpy(np.stack(np.broadcast_arrays(*frames)))


def normalised(batch: torch.Tensor) -> torch.Tensor:
    """The arithmetic of torchvision's `ToTensor` and `Normalize`. A batch of floats may be overwritten."""
    mean, std = (
        torch.tensor(values, dtype=torch.float32, device=batch.device).view(3, 1, 1)
        for values in (_IMAGENET_MEAN, _IMAGENET_STD)
    )
    if batch.dtype == torch.uint8:
        batch = batch.float().div_(255)
    return (batch.sub_(mean) if batch.shape[-3] == 3 else batch - mean).div_(std)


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
