"""Pretrained networks from timm, by name. A missing download is an error, and never random weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from reidbench._util.files import user_path
from reidbench.errors import UserError

__all__ = ["Normalise", "create_backbone"]

_WEIGHTS = "model.safetensors"
_IMAGENET = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}


def create_backbone(
    name: str,
    size: tuple[int, int] | None,
    pretrained: bool,
    file: Path | None = None,
    option: str = "--set backbone_file=",
    strides: Sequence[int] = (),
    arguments: Mapping[str, Any] | None = None,
) -> Any:
    """Create a timm model without its classifier.

    Args:
        name: A timm model's name, such as `resnet50.tv_in1k`.
        size: The input's height and width, for models that take only one size. None keeps its default.
        pretrained: Load pretrained weights, downloading them on first use.
        file: A .safetensors file to read in place of the download.
        option: How a user gives that file, for error messages.
        strides: If given, the model ends early and returns a list of its feature maps at these strides.
        arguments: Further keywords for the model's class, such as `drop_path_rate`.

    Returns:
        The model. Pass its input through `Normalise` first.

    Raises:
        UserError: If timm has no such model, or its weights cannot be had.

    Example:
        >>> create_backbone("resnet18.tv_in1k", (128, 64), pretrained=False).num_features
        512
    """
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # the architecture exists, and the tag does not
        config = None
    if config is None:
        similar = ", ".join(timm.list_pretrained(f"{name.partition('.')[0]}*")[:5])
        advice = f"Some that it has: {similar}." if similar else "`timm.list_pretrained()` lists them."
        raise UserError(f"timm has no model '{name}'. {advice}")
    options = dict(arguments or {})
    if size and config.fixed_input_size:
        options["img_size"] = size
    if strides and config.fixed_input_size:
        raise UserError(f"{name} takes images of one size only. Try a ResNet.")
    options |= _stages(name, strides) if strides else {"num_classes": 0}
    if not pretrained:
        return timm.create_model(name, **options)
    file = user_path(file) if file else download_weights(name, config.hf_hub_id, option)
    if file.suffix != ".safetensors":  # other formats are pickles, which can run code
        raise UserError(f"Weights must be a .safetensors file, and {file} is not.")
    try:
        overlay = {"file": str(file), "custom_load": False}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except (RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{file} does not hold weights for {name}: {cause}") from error


def _stages(name: str, strides: Sequence[int]) -> dict[str, Any]:
    try:
        with torch.device("meta"):
            model: Any = timm.create_model(name, features_only=True)
        offered = model.feature_info.reduction()
        return {"features_only": True, "out_indices": [offered.index(stride) for stride in strides]}
    except (RuntimeError, ValueError) as error:
        raise UserError(f"{name} has no feature maps at strides {list(strides)}. Try a ResNet.") from error


def download_weights(name: str, repository: str | None, option: str) -> Path:
    """Return the model's weights file from the Hugging Face cache, downloading it if necessary."""
    if not repository:
        raise UserError(f"timm publishes no weights for '{name}'. Give yours with {option}PATH.")
    cached = try_to_load_from_cache(repository, _WEIGHTS)  # a cached file needs no network
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _WEIGHTS))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise UserError(
            f"The pretrained model '{name}' is not cached and cannot be downloaded ({type(error).__name__}). "
            f"Get {_WEIGHTS} from https://huggingface.co/{repository} on another machine, and give it with "
            f"{option}PATH."
        ) from error


class Normalise(nn.Module):
    """Normalises images from 0 to 1 with a backbone's mean and deviation. One channel becomes three.

    Args:
        backbone: A model from `create_backbone`, or None for ImageNet's mean and deviation.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        config = _IMAGENET if backbone is None else backbone.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]), persistent=False)
        self.register_buffer("deviation", torch.tensor(config["std"]), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return ((images.permute(0, 2, 3, 1) - self.mean) / self.deviation).permute(0, 3, 1, 2)
