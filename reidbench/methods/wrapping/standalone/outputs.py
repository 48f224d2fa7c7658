"""Check what a network returned, and say how to get one feature vector an image from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from . import NetworkError

FORWARD = "forward=lambda model, images, modality:"


def feature_rows(output: Any, count: int) -> torch.Tensor:
    """A float32 copy of shape (count, D)."""
    if isinstance(output, np.ndarray):
        output = torch.from_numpy(output)
    if isinstance(output, (tuple, list, Mapping)) and len(output):
        parts = dict(output) if isinstance(output, Mapping) else dict(enumerate(output))
        shown = ", ".join(f"[{key!r}] is {_described(part)}" for key, part in parts.items())
        raise NetworkError(
            f"The model gave a {type(output).__name__} for {count} images: {shown}. Choose the features that "
            f"its own test script ranks by, as in {FORWARD} model(images)[{list(parts)[-1]!r}], or join "
            "several with torch.cat(..., dim=1)."
        )
    if not torch.is_tensor(output):
        raise NetworkError(
            f"The model gave {_described(output)}. Return a tensor, with a row for each image."
        )
    if output.ndim < 2 or len(output) != count:
        raise NetworkError(
            f"The model gave {_described(output)} for {count} images. {_advice(output, count)}"
        )
    if sum(length > 1 for length in output.shape[1:]) > 1:
        raise NetworkError(
            f"The model gave {_described(output)}, which is not one vector an image. Pool or flatten it, as "
            f"in {FORWARD} model(images).flatten(1)."
        )
    return output.reshape(count, -1).to(torch.float32, copy=True)


def require_finite(features: np.ndarray, modality: str, precision: str) -> None:
    if bad := int((~np.isfinite(features)).any(axis=1).sum()):
        advice = "Check its weights and BatchNorm statistics, and that it uses no module named in `skip`."
        if precision == "float16":
            advice = "float16 overflows easily, so try float32."
        raise NetworkError(
            f"The model gave NaN or infinite features for {bad} of a batch's {len(features)} {modality} "
            f"images. {advice}"
        )


def _described(value: Any) -> str:
    return (
        f"a tensor of shape {tuple(value.shape)}" if torch.is_tensor(value) else f"a {type(value).__name__}"
    )


def _advice(output: torch.Tensor, count: int) -> str:
    if output.ndim < 2:
        return "Return (images, features). If the model calls squeeze(), reshape its output in `forward`."
    if len(output) and len(output) % count == 0:
        return (
            "If it stacks its branches along the batch, as DEEN does, put them side by side in `forward`: "
            f"torch.cat(features.chunk({len(output) // count}), dim=1). If it ran both modalities' streams, "
            "tell it which one to use."
        )
    return "Return one row for each image, from `forward` if the model does not."
