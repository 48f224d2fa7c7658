"""Turn images into tensors, and change them at random. Draws are made on the CPU, so none waits for a GPU."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch
from torch.nn.functional import pad

from reidbench.data.image import LUMA_WEIGHTS, Image, Resample, as_bytes, pillow_resized, resized
from reidbench.training.hardware import to_device

Fill = Literal["edge", "black"]

_BORDERS = {"edge": cv2.BORDER_REPLICATE, "black": cv2.BORDER_CONSTANT}
_DARKEST_MEAN = 10  # of 255
_ERASING_ATTEMPTS = 100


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


class Augmentation(NamedTuple):
    """Random changes to images. Calling it with arrays and a generator gives an (N, C, H, W) float batch.

    Attributes:
        shift: Pad by this many pixels, and crop at random.
        flip: Mirror half of the images.
        jitter: The largest change of brightness and contrast, as a share.
        invert: The share of colour images to negate.
        shift_fill: What to pad with. The `edge` pixels suit thermal images, where `black` looks ice-cold.
        channels_last: Give the batch in channels-last memory layout.

    Example:
        >>> Augmentation(shift=2, flip=True)([np.zeros((8, 4, 3), np.uint8)], np.random.default_rng(0)).shape
        torch.Size([1, 3, 8, 4])
    """

    shift: int = 0
    flip: bool = False
    jitter: float = 0
    invert: float = 0
    shift_fill: Fill = "edge"
    channels_last: bool = False

    def __call__(self, images: Sequence[np.ndarray], rng: np.random.Generator) -> torch.Tensor:
        return self.finish(*self.begin(images, rng))

    def begin(
        self, images: Sequence[np.ndarray], rng: np.random.Generator, pinned: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Do the CPU's part: shift and flip images while copying them into a batch, and draw their tones.

        Args:
            images: (H, W) or (H, W, C) arrays of one shape.
            rng: The generator that makes every choice.
            pinned: Put the batch in pinned memory, for a quick copy to a GPU.

        Returns:
            The arguments of `finish`: the batch, still in the images' type, and each image's changes of tone.
        """
        images = of_one_type(images)
        height, width, channels = np.atleast_3d(images[0]).shape
        dtype = torch.from_numpy(np.empty(0, images[0].dtype)).dtype
        batch = torch.empty(len(images), height, width, channels, dtype=dtype, pin_memory=pinned)
        for image, place in zip(images, batch.numpy(), strict=True):
            self._shift_and_flip(image, rng, place)
        tones = np.zeros((3, len(images), 1, 1, 1), np.float32)  # gain, offset and whether to negate
        if self.jitter:
            tones[:2] = rng.uniform(-self.jitter, self.jitter, tones[:2].shape)
        if self.invert and channels == 3:
            tones[2] = rng.random(tones[2].shape) < self.invert
        return batch.permute(0, 3, 1, 2), torch.from_numpy(tones)

    def finish(self, batch: torch.Tensor, tones: torch.Tensor) -> torch.Tensor:
        """Do the device's part of the work on what `begin` returned, and return floats."""
        batch, (gain, offset, negated) = network_input(batch, self.channels_last), tones
        if self.jitter:
            batch = torch.addcmul(offset / 2 - gain / 2, batch, 1 + gain)  # mid-grey is the pivot
        if self.invert and batch.shape[1] == 3:
            batch = batch.mul_(1 - 2 * negated).add_(negated)
        return batch

    def _shift_and_flip(self, image: np.ndarray, rng: np.random.Generator, place: np.ndarray) -> None:
        height, width = image.shape[:2]
        down, right = (rng.integers(2 * self.shift + 1, size=2) - self.shift).tolist()
        down, right = max(1 - height, min(down, height - 1)), max(1 - width, min(right, width - 1))
        if self.flip and rng.random() < 0.5:
            image = cv2.flip(image, 1)
        top, bottom, before, after = max(-down, 0), max(down, 0), max(-right, 0), max(right, 0)
        kept = image[bottom : height - top, after : width - before]
        cv2.copyMakeBorder(kept, top, bottom, before, after, _BORDERS[self.shift_fill], place)


def shifted(images: torch.Tensor, shift: int, flip: bool = True, fill: Fill = "edge") -> torch.Tensor:
    """Pad, crop at random and mirror a batch that is on any device, as `Augmentation` does with arrays.

    Args:
        images: An (N, C, H, W) float batch.
        shift: Pad by this many pixels.
        flip: Mirror half of the images. Torch's generator decides, which `train` seeds.
        fill: What to pad with: the `edge` pixels, or `black`.

    Returns:
        A changed copy of the batch.
    """
    height, width = images.shape[2:]
    padded = pad(images, [shift] * 4, "replicate" if fill == "edge" else "constant")
    corners = torch.randint(2 * shift + 1, (len(images), 2)).tolist()
    mirrored = (torch.rand(len(images)) < 0.5).tolist()
    result = torch.empty_like(images)
    for row, (top, left) in enumerate(corners):
        crop = padded[row, :, top : top + height, left : left + width]
        result[row] = crop.flip(2) if flip and mirrored[row] else crop
    return result


def erased(
    images: torch.Tensor,
    probability: float = 0.5,
    area: tuple[float, float] = (0.02, 0.4),
    fill: float | Sequence[float] = 0.5,
    redraw: bool = False,
) -> torch.Tensor:
    """Apply random erasing (Zhong et al. 2017): one box, from 0.3 to 3.33 times as high as wide, is filled.

    Args:
        images: An (N, C, H, W) batch.
        probability: The chance that each image gets a box. Torch's generator decides, which `train` seeds.
        area: The least and the greatest share of the image that a box covers.
        fill: The box's value, or one for each channel. The default is mid-grey in images from 0 to 1.
        redraw: If a box does not fit, draw another, as the authors do. Otherwise it is cut to fit.

    Returns:
        A changed copy of the batch.
    """
    images, (height, width) = images.clone(), images.shape[2:]
    value = to_device(torch.tensor(fill, dtype=images.dtype).view(-1, 1, 1), images.device)

    def sides(size: float, shape: float) -> tuple[int, int]:
        pixels, ratio = (area[0] + (area[1] - area[0]) * size) * height * width, 0.3 + 3.03 * shape
        return round((pixels * ratio) ** 0.5), round((pixels / ratio) ** 0.5)

    for row, (chance, size, shape, down, across) in enumerate(torch.rand(len(images), 5).tolist()):
        if chance >= probability:
            continue
        rows, columns = sides(size, shape)
        for _ in range(_ERASING_ATTEMPTS - 1 if redraw else 0):
            if rows < height and columns < width:
                break
            rows, columns = sides(*torch.rand(2).tolist())
        if redraw and (rows >= height or columns >= width):
            continue
        rows, columns = min(rows, height - 1), min(columns, width - 1)
        top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
        images[row, :, top : top + rows, left : left + columns] = value
    return images
