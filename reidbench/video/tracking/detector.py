"""A pretrained object detector from Hugging Face, used to find the people in one picture."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from reidbench._util.files import user_path
from reidbench._util.hashing import digest, file_digest
from reidbench._util.progress import notice
from reidbench._util.threads import has_bfloat16
from reidbench.errors import UserError
from reidbench.video.boxes import PERSON_NAMES
from reidbench.video.tracking import tuning

if TYPE_CHECKING:
    import torch

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_SIZE = 640
_VERSION = 1  # raise it when the same model would give other boxes for the same picture
_MODEL_FILES = ["*.json", "*.safetensors"]  # no pickles, and no code
_STRIDE = 32  # some detectors take only multiples of it


class DetectorUnavailable(UserError):
    """The extra is not installed, or the model cannot be downloaded."""


@dataclass
class PersonDetector:
    """Finds people in colour or grey pictures. The model is loaded when it is first needed.

    Args:
        name: A Hugging Face model that transformers loads as an object detector, or its folder.
        size: Pictures are resized to the area of a 4:3 frame of this width.
        quick: Use bfloat16 on a processor that has it. That moves scores a little.
        device: Gives the torch device to run on, when the model is loaded.
    """

    name: str = DEFAULT_DETECTOR
    size: int = DEFAULT_SIZE
    quick: bool = False
    device: Callable[[], str] = lambda: "cpu"

    def __post_init__(self) -> None:
        if not (find_spec("transformers") and find_spec("norfair")):
            raise DetectorUnavailable(
                'Finding people needs an extra. Run `pip install ".[detect]"` in a clone of reidbench.'
            )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides the boxes, except the processor."""
        files = sorted(path for pattern in _MODEL_FILES for path in self._folder.glob(pattern))
        return digest(_VERSION, self.size, self.quick, [file_digest(path) for path in files])

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """The people in an RGB or grey picture, as rows of left, top, right, bottom and score."""
        import torch

        model, processor, person_labels = self._loaded
        height, width = picture.shape[:2]
        inputs = processor(images=self._resized(as_bytes(picture)), do_resize=False, return_tensors="pt")
        pixels = inputs["pixel_values"].to(model.device, memory_format=torch.channels_last)
        with torch.inference_mode():
            [found] = processor.post_process_object_detection(
                model(pixel_values=pixels), threshold=tuning.POSSIBLE, target_sizes=[(height, width)]
            )
        rows = torch.column_stack([found["boxes"], found["scores"]]).cpu().numpy()
        rows = rows[np.isin(found["labels"].cpu().numpy(), person_labels)]
        rows[:, :4] = rows[:, :4].clip(0, [width, height, width, height])
        return rows[(rows[:, 2:4] - rows[:, :2]).min(axis=1) >= 1]

    def _resized(self, picture: np.ndarray) -> np.ndarray:
        height, width = picture.shape[:2]
        scale = self.size * (0.75 / (width * height)) ** 0.5
        size = [max(round(side * scale / _STRIDE), 1) * _STRIDE for side in (width, height)]
        resized = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        return resized if resized.ndim == 3 else cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB)

    @cached_property
    def _folder(self) -> Path:
        folder = local if (local := user_path(self.name)).is_dir() else _downloaded(self.name)
        if not _is_whole(folder):
            raise UserError(
                f"The detector '{self.name}' needs a config.json, a preprocessor_config.json and "
                ".safetensors weights. Choose another with --detector."
            )
        return folder

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[int]]:
        import torch
        from safetensors import SafetensorError
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        source = {"local_files_only": True, "trust_remote_code": False}
        safely = {"use_safetensors": True, "use_kernels": False}  # hub kernels would be code from the network
        try:
            with _quiet_transformers():
                processor = AutoImageProcessor.from_pretrained(self._folder, **source)
                model, report = AutoModelForObjectDetection.from_pretrained(
                    self._folder, dtype=torch.float32, output_loading_info=True, **source, **safely
                )
        except (OSError, ValueError, SafetensorError) as error:
            reason = str(error).partition("\n")[0][:200]
            raise UserError(f"Cannot load '{self.name}' as an object detector: {reason}") from error
        if report["missing_keys"]:
            raise UserError(f"The detector '{self.name}' lacks weights: {min(report['missing_keys'])}.")
        labels = [int(label) for label, name in model.config.id2label.items() if name.lower() in PERSON_NAMES]
        if not labels:
            raise UserError(f"The detector '{self.name}' has no class named 'person'. Choose another.")
        fold_frozen_norms(model)
        device = self.device()
        if self.quick and device == "cpu" and has_bfloat16() and model.config.model_type == "detr":
            _use_bfloat16(model)
        return model.eval().to(device, memory_format=torch.channels_last), processor, labels


def value_span(pixels: np.ndarray) -> tuple[float, float]:
    """The lowest and highest values, ignoring a few outliers."""
    low, high = np.nanpercentile(pixels, [0.1, 99.9])
    return float(low), float(high)


def as_bytes(pixels: np.ndarray, span: tuple[float, float] | None = None) -> np.ndarray:
    """Stretch counts or temperatures to the 8 bits that a detector takes. Bytes stay as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = span or value_span(pixels)
    return (np.nan_to_num((pixels - low) / (high - low or 1)).clip(0, 1) * 255).round().astype(np.uint8)


def fold_frozen_norms(model: torch.nn.Module) -> None:
    """Merge each frozen batch norm of a ResNet into the convolution before it, which is quicker."""
    from torch import nn
    from torch.nn.utils.fusion import fuse_conv_bn_weights

    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                statistics: Any = norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                setattr(parent, name, nn.Identity())


def _use_bfloat16(model: Any) -> None:
    """Run DETR in bfloat16 except its heads, whose 8 bits would put boxes on a grid."""
    model.model.bfloat16()
    model.register_forward_pre_hook(
        lambda _, args, inputs: (args, {"pixel_values": inputs["pixel_values"].bfloat16()}), with_kwargs=True
    )
    for head in (model.class_labels_classifier, model.bbox_predictor):
        head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _is_whole(folder: Path) -> bool:
    needed = "config.json", "preprocessor_config.json", "*.safetensors"
    return all(any(folder.glob(name)) for name in needed)


def _downloaded(name: str) -> Path:
    """The model's folder in Hugging Face's cache. The network is used only if it is not there."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, allow_patterns=_MODEL_FILES, local_files_only=True))
        if _is_whole(folder):
            return folder
    notice(f"Downloading the detector {name} from Hugging Face.")
    try:
        return Path(snapshot_download(name, allow_patterns=_MODEL_FILES))
    except Exception as error:  # the errors of its HTTP client differ between versions
        reason = str(error).partition("\n")[0][:200]
        raise DetectorUnavailable(
            f"Cannot download the detector '{name}' ({reason}). Check the name and the connection, or give "
            "--detector a folder that holds the model."
        ) from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide its progress bar, and its report of the batch counters that frozen norms do not use."""
    from transformers.utils import logging

    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
