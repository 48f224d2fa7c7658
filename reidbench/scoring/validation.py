"""Check users' arguments, and convert their lists, arrays and tensors. Torch is never imported here."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from reidbench.errors import UserError


def check_count(name: str, value: Any, most: int = 2**31 - 1) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise UserError(f"{name} is {value!r}. Give a whole number from 1 to {most:,}.")


@contextmanager
def refuse_out_of_memory() -> Iterator[None]:
    """Turn a MemoryError into a message for the user."""
    try:
        yield
    except MemoryError as error:
        raise UserError(
            f"The input needs more memory than is free ({str(error) or 'an allocation failed'}). "
            "If it should be small, its file is damaged: make it again. Otherwise use a larger machine."
        ) from error


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def cuda_device(*values: Any) -> Any:
    """The device of the first CUDA tensor among the values, or None."""
    return next((value.device for value in values if is_tensor(value) and value.is_cuda), None)


def as_array(value: Any, name: str) -> np.ndarray:
    try:
        if isinstance(value, list | tuple) and value and is_tensor(value[0]):
            value = [as_array(row, name) for row in value]
        elif is_tensor(value):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
        if np.ma.is_masked(value):
            raise ValueError("some of its values are masked")
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{name} is not a dense array with rows of one length: {error}") from error


def as_numbers(value: Any, name: str) -> np.ndarray:
    array = as_array(value, name)
    if array.dtype.kind not in "fiub":
        raise UserError(f"{name} holds {array.dtype} values. It must hold real numbers.")
    return array


def as_floats(value: Any, name: str) -> np.ndarray:
    """Convert to float32, or to float64 if float32 cannot hold the values exactly."""
    array = as_numbers(value, name)
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False)


def without_trailing_ones(features: np.ndarray) -> np.ndarray:
    """Drop trailing axes of length 1, such as those of a pooling layer's N × D × 1 × 1 output."""
    while features.ndim > 2 and features.shape[-1] == 1:
        features = features[..., 0]
    return features


def as_column(value: Any, name: str, length: int) -> np.ndarray:
    """Convert to one value for each image. MATLAB's 1 × N and N × 1 arrays are accepted."""
    array = as_array(value, name)
    if array.dtype.kind == "U" and isinstance(value, list | tuple):  # NumPy made text of any 7.0 or NaN in it
        array = np.array(value, object)
    if array.size != length or max(array.shape, default=1) != length:
        raise UserError(f"{name} has shape {array.shape}, but there are {length} images. Give one for each.")
    return array.reshape(length)
