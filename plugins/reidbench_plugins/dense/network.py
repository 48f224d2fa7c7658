"""From an image to its signature: contrast, patches, projection, weights and templates."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from reidbench import UserError
from reidbench.training.backbones import Normalise, create_backbone
from reidbench_plugins.dense import Dense

_GAMMA = 0.6  # brings out the shadows of a colour image, where a person is at night
_CLIPPED = 0.01  # of the pixels, at each end of the range
_HIPS, _SHINS = 0.6, 0.85  # as shares of a crop's height, from its top


def stretched(images: Tensor) -> Tensor:
    """Spread each image over the range from 0 to 1. A lamp or a hot pipe does not set the scale."""
    pixels = images[:, :, ::2, ::2].flatten(1)
    clipped = max(1, round(_CLIPPED * pixels.shape[1]))
    low = pixels.topk(clipped, largest=False).values[:, -1, None, None, None]
    high = pixels.topk(clipped).values[:, -1, None, None, None]
    return ((images - low) / (high - low).clamp(min=1e-5)).clamp(0, 1)


class _Uninitialised(TorchFunctionMode):
    """Skips the initialisation of parameters, which takes most of the time of building a backbone.

    Building on the meta device would be as quick, but would lose the buffers that weights files lack.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        target, name = args[0] if args else kwargs.get("tensor"), function.__name__
        if isinstance(target, nn.Parameter) and name.endswith("_") and not name.endswith("__"):
            return target
        return function(*args, **kwargs)


class Branch(nn.Module):
    """One backbone, whose parameters in `method` begin with `prefix`, and what is learnt on top of it."""

    projections: Tensor  # (2, channels, dimensions), visible first
    templates: Tensor  # (2, places, dimensions): each modality's mean training image, projected
    weights: Tensor  # (places, 1)

    def __init__(self, method: Dense, prefix: str, pretrained: bool) -> None:
        super().__init__()
        parameters = ("backbone", "backbone_file", "blocks", "size")
        name, file, blocks, self.size = (getattr(method, prefix + parameter) for parameter in parameters)
        self.centre, self.remove_templates = method.centre, method.remove_templates
        option = f"--set {prefix}backbone_file="
        with nullcontext() if pretrained else _Uninitialised():
            self.backbone = create_backbone(name, self.size, pretrained, file, option).eval()
        self.normalise = Normalise(self.backbone)
        self.last_block = blocks - 1
        try:
            self.backbone.prune_intermediate_layers([self.last_block], prune_norm=True)
            with torch.no_grad():
                for parameter in () if pretrained else self.backbone.parameters():
                    parameter.zero_()  # stray bytes read as subnormal numbers, which are slow
                _, channels, rows, columns = self._feature_map(torch.zeros(1, 3, *self.size)).shape
        except (AttributeError, AssertionError) as error:
            raise UserError(
                f"{name} gives no feature map after {blocks} blocks. "
                f"Lower {prefix}blocks, or choose a vision transformer or a ResNet."
            ) from error
        dimensions = min(method.dimensions, channels)
        self.register_buffer("projections", torch.zeros(2, channels, dimensions))
        self.register_buffer("templates", torch.zeros(2, rows * columns, dimensions))
        by_row = np.interp((np.arange(rows) + 0.5) / rows, [_HIPS, _SHINS], [1, method.leg_weight])
        weights = torch.tensor(by_row.repeat(columns)[:, None], dtype=torch.float32)
        self.register_buffer("weights", weights, persistent=False)

    def set_projections(self, projections: np.ndarray, mean_patches: np.ndarray) -> None:
        self.projections.copy_(torch.from_numpy(projections))
        self.templates.copy_(torch.from_numpy(mean_patches @ projections))

    def _feature_map(self, images: Tensor) -> Tensor:
        resized = functional.interpolate(images, self.size, mode="bilinear")
        return self.backbone.forward_intermediates(
            self.normalise(resized), indices=[self.last_block], stop_early=True, intermediates_only=True
        )[0]

    def patches(self, images: Tensor) -> Tensor:
        """Return (images, places, channels)."""
        feature_map = self._feature_map(images)
        patches = functional.layer_norm(feature_map.flatten(2).mT.float(), feature_map.shape[1:2])
        return patches - patches.mean(1, keepdim=True) if self.centre else patches

    def forward(self, images: Tensor, modality: int) -> Tensor:
        patches = self.patches(images)
        # Most of a signature is its template, so 16 bits would lose much of what is left.
        with torch.autocast(patches.device.type, enabled=False):
            signatures = (patches @ self.projections[modality] * self.weights).flatten(1)
            if self.remove_templates:
                signatures = _without(signatures, (self.templates * self.weights).flatten(1))
            return functional.normalize(signatures)


class DenseNetwork(nn.Module):
    """Joins its branches' signatures, so that a cosine is the mean of the branches' cosines."""

    def __init__(self, method: Dense, pretrained: bool) -> None:
        super().__init__()
        self.stretch = method.stretch
        prefixes = ["", "second_"] if method.second_backbone else [""]
        self.branches: Any = nn.ModuleList(Branch(method, prefix, pretrained) for prefix in prefixes)

    def _prepared(self, visible: Tensor, infrared: Tensor) -> Tensor:
        images = infrared if len(infrared) else visible.clamp(min=0) ** _GAMMA
        return stretched(images) if self.stretch else images

    def patches(self, branch: Branch, visible: Tensor, infrared: Tensor) -> Tensor:
        return branch.patches(self._prepared(visible, infrared))

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        images, modality = self._prepared(visible, infrared), 1 if len(infrared) else 0
        return functional.normalize(torch.cat([branch(images, modality) for branch in self.branches], dim=1))


def _without(signatures: Tensor, templates: Tensor) -> Tensor:
    """Project out the plane of the two templates. A clear crop has more of them than a dim one has."""
    first = functional.normalize(templates[0], dim=0)
    second = functional.normalize(templates[1] - templates[1] @ first * first, dim=0)
    plane = torch.stack([first, second])
    return signatures - signatures @ plane.T @ plane
