"""The resizing that goes into an exported model, against OpenCV and Pillow themselves."""

from typing import get_args

import numpy as np
import pytest
import torch

from reidbench import Image
from reidbench.methods import Resample
from reidbench.tasks.onnx_export.resize import resized
from reidbench.training.transforms import network_pixels, stacked, unit_range

SIZE = (48, 32)
SHAPES = [SIZE, (96, 64), (131, 57), (23, 9), (70, 21), (48, 90), (1, 1), (700, 301)]


def images(shape):
    rng = np.random.default_rng(0)
    yield Image(rng.integers(256, size=(*shape, 3), dtype=np.uint8), "visible")
    yield Image(rng.integers(256, size=shape).astype(np.float32) / 255, "infrared")
    yield Image(rng.uniform(5, 50, shape).astype(np.float32), "infrared", calibrated=True)


@pytest.mark.parametrize("resize_filter", [None, *get_args(Resample)])
@pytest.mark.parametrize("shape", SHAPES)
def test_it_gives_the_libraries_pixels(shape, resize_filter):
    for image in images(shape):
        is_colour = image.modality == "visible"
        given = unit_range(stacked([image.pixels if is_colour else image.grey()]))
        expected = unit_range(stacked([network_pixels(image, SIZE, resize_filter)]))
        colour, infrared = resized(given.expand(-1, 3, -1, -1), SIZE, resize_filter)
        levels = 255 * ((colour if is_colour else infrared) - expected).abs()
        assert levels.max() < (0.1 if image.calibrated else 1.01)
        assert torch.mean(levels) < 0.1  # a tie may be rounded the other way
