"""torchvision's FCOS (Tian et al. 2019) on a timm backbone, with one fine level for small people.

The losses are written here. torchvision's pick the positive points with masks on the device, which makes the
CPU wait for a GPU many times in each step. Here the CPU picks them while it draws the batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, pad
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOS, FCOSClassificationHead, FCOSHead, FCOSRegressionHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import sigmoid_focal_loss

from reidbench.training import Batch
from reidbench.training.backbones import Normalise

STRIDE = 4  # at 8, a box 7 pixels wide may hold no grid point
LARGEST_STRIDE = 16
_RADIUS = 1.5 * STRIDE  # a point this near to a box's centre, and inside it, must find it
_LARGER_THAN_ANY_BOX = np.float32(1e8)


class _Neck(nn.Module):
    """A feature pyramid's top-down path, of which only the finest level is made."""

    def __init__(self, stages: Any, width: int) -> None:
        super().__init__()
        self.stages, self.normalise, self.out_channels = stages, Normalise(stages), width
        self.laterals = nn.ModuleList(nn.Conv2d(depth, width, 1) for depth in stages.feature_info.channels())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = self.stages(self.normalise(images.contiguous(memory_format=torch.channels_last)))
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for level in reversed(finer):
            merged = level + interpolate(merged, level.shape[2:])
        return merged.float()  # the grid takes this type, and 16 bits cannot hold its coordinates


class _Head(FCOSHead):
    def __init__(self, width: int) -> None:
        super().__init__(width, num_anchors=1, num_classes=1, num_convs=0)
        # Its usual group norm would see other statistics in a whole frame than in a training window.
        self.classification_head = FCOSClassificationHead(width, 1, 1, num_convs=1, norm_layer=nn.BatchNorm2d)
        self.regression_head = FCOSRegressionHead(width, 1, num_convs=1, norm_layer=nn.BatchNorm2d)
        nn.init.ones_(self.regression_head.bbox_reg.bias)  # at zero, half of its ReLUs would start dead

    def forward(self, levels: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        outputs = {name: output.float() for name, output in super().forward(levels).items()}
        # Distances are in strides. Squaring them lets a short training reach the tallest people.
        return outputs | {"bbox_regression": outputs["bbox_regression"] ** 2}


class _AtOwnSize(GeneralizedRCNNTransform):
    """torchvision would enlarge every image to 800 pixels."""

    def resize(self, image: torch.Tensor, target: Any = None) -> tuple[torch.Tensor, Any]:
        return image, target


def fcos(stages: Any, width: int) -> FCOS:
    network = FCOS(
        _Neck(stages, width),
        num_classes=1,
        anchor_generator=AnchorGenerator(((STRIDE,),), ((1.0,),)),
        head=_Head(width),
        score_thresh=0.01,
        nms_thresh=0.5,
    )
    network.transform = _AtOwnSize(0, 0, [0.0] * 3, [1.0] * 3, size_divisible=LARGEST_STRIDE)
    return network


def positive_points(boxes: Sequence[np.ndarray], side: int) -> Batch:
    """Match the grid's points to the boxes of square images. A point in several boxes takes the smallest.

    Returns:
        For each matched point: its place among all images' `points`, its x and y, and its box.
    """
    steps = np.arange(0, side + -side % LARGEST_STRIDE, STRIDE, dtype=np.float32)
    grid = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 1, 2)
    points, matched = [np.empty(0, np.int64)], [np.empty((0, 4), np.float32)]
    for number, corners in enumerate(boxes):
        corners = corners.astype(np.float32)
        low, high = corners[:, :2], corners[:, 2:]
        fits = ((np.abs(grid - (low + high) / 2) < _RADIUS) & (low < grid) & (grid < high)).all(axis=2)
        if len(found := np.flatnonzero(fits.any(axis=1))):
            smallness = _LARGER_THAN_ANY_BOX - (high - low).prod(axis=1)
            points.append(number * len(grid) + found)
            matched.append(corners[(fits[found] * smallness).argmax(axis=1)])
    places = np.concatenate(points)
    arrays = {"points": places, "xy": grid[places % len(grid), 0], "boxes": np.concatenate(matched)}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def fcos_losses(network: FCOS, batch: Batch) -> Batch:
    """Compute the losses of a batch that holds `images` and their `positive_points`."""
    points, xy, boxes = batch["points"], batch["xy"], batch["boxes"]
    margin = -batch["images"].shape[3] % LARGEST_STRIDE
    level = network.backbone(pad(batch["images"], (0, margin, 0, margin)))
    outputs = {name: output.flatten(0, 1) for name, output in network.head([level]).items()}
    is_person = torch.zeros_like(outputs["cls_logits"]).index_fill_(0, points, 1)
    reach = outputs["bbox_regression"][points] * STRIDE
    sides = torch.stack([xy - boxes[:, :2], boxes[:, 2:] - xy])
    centredness = (sides.amin(0) / sides.amax(0)).prod(1).sqrt()
    sums = {
        "classification": sigmoid_focal_loss(outputs["cls_logits"], is_person, reduction="sum"),
        "bbox_regression": (1 - _generalised_iou(xy - reach[:, :2], xy + reach[:, 2:], boxes)).sum(),
        "bbox_ctrness": binary_cross_entropy_with_logits(
            outputs["bbox_ctrness"][points, 0], centredness, reduction="sum"
        ),
    }
    return {name: total / max(1, len(points)) for name, total in sums.items()}


def _generalised_iou(low: Tensor, high: Tensor, boxes: Tensor, tiny: float = 1e-7) -> Tensor:
    """Compare each box, from corner `low` to `high`, with its row of `boxes` (Rezatofighi et al. 2019)."""
    true_low, true_high = boxes[:, :2], boxes[:, 2:]
    shared = _area(low.maximum(true_low), high.minimum(true_high))  # both hold their point, so they meet
    union = _area(low, high) + _area(true_low, true_high) - shared
    iou = shared / (union + tiny)
    hull = _area(low.minimum(true_low), high.maximum(true_high))
    return iou - (hull - union) / (hull + tiny)


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).unbind(1)
    return width * height
