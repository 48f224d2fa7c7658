"""Turn images into tensors."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from reidbench.data.image import LUMA_WEIGHTS, Image, Resample, as_bytes, pillow_resized, resized

_DARKEST_MEAN = 10  # of 255


def is_lit(image: Image) -> bool:
    """Return False for a colour image whose mean is below 10 of 255, which is too dark to learn from."""
    return image.modality == "infrared" or float(image.pixels.mean()) >= _DARKEST_MEAN


def stacked(images: Iterable[np.ndarray]) -> torch.Tensor:
    """Stack images into a batch, keeping their type.

    Args:
        images: (H, W) or (H, W, C) arrays of one shape.

    Returns:
        An (N, C, H, W) tensor in channels-last memory layout.
    """
    return torch.from_numpy(np.stack([np.atleast_3d(image) for image in images])).permute(0, 3, 1, 2)


def network_pixels(image: Image, size: tuple[int, int], resize_filter: Resample | None = None) -> np.ndarray:
    """Resize an image for a network. An 8-bit image stays in bytes until `unit_range`, to save memory."""
    pixels = image.pixels if image.modality == "visible" else image.grey()
    if resize_filter is None:
        return resized(pixels, size)
    levels = as_bytes(pixels) if image.modality == "infrared" else None
    return pillow_resized(pixels if levels is None else levels, size, resize_filter)


def of_one_type(images: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """Return the images as they are, or all as floats from 0 to 1 if only some of them are bytes."""
    if len({image.dtype for image in images}) == 1:
        return images
    return [image / np.float32(255) if image.dtype == np.uint8 else image for image in images]


def network_input(batch: torch.Tensor, channels_last: bool) -> torch.Tensor:
    """Turn what `stacked` gave into floats from 0 to 1, in the memory layout that the network takes."""
    # `contiguous` would leave a batch of one channel as it is, and convolutions take that for channels-last.
    return unit_range(batch if channels_last else batch.clone(memory_format=torch.contiguous_format))


def unit_range(batch: torch.Tensor) -> torch.Tensor:
    """Scale bytes to the range 0 to 1, and leave floats as they are."""
    return batch / 255 if batch.dtype == torch.uint8 else batch


def grey(visible: torch.Tensor) -> torch.Tensor:
    """Convert colour images to grey, with the weights that `Image.grey` uses.

    Args:
        visible: An (N, 3, H, W) float batch.

    Returns:
        An (N, 1, H, W) batch.

    Example:
        >>> grey(torch.ones(2, 3, 8, 4)).shape
        torch.Size([2, 1, 8, 4])
    """
    red, green, blue = LUMA_WEIGHTS
    return red * visible[:, :1] + green * visible[:, 1:2] + blue * visible[:, 2:]
