"""The study's detector: torchvision's FCOS (Tian et al. 2019) on a timm backbone, with one fine level."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import cv2
import numpy as np
import torch
from annotated_types import Ge, Gt, Interval
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, pad
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOS, FCOSClassificationHead, FCOSHead, FCOSRegressionHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import sigmoid_focal_loss

from reidbench import training
from reidbench._util.progress import progress
from reidbench.data.image import resized
from reidbench.methods.model import Model, State
from reidbench.tasks.synthesis.blending import with_channels
from reidbench.tasks.synthesis.yolo import LabelledFrame
from reidbench.training import Batch
from reidbench.training.backbones import Normalise, create_backbone
from reidbench.video.boxes import areas

STRIDE = 4  # at 8, a box 7 pixels wide may hold no grid point
LARGEST_STRIDE = 16
_RADIUS = 1.5 * STRIDE  # a point this near to a box's centre, and inside it, must find it
_LARGER_THAN_ANY_BOX = np.float32(1e8)
_TALLEST_MEDIAN = 32  # pixels; frames of taller people are shrunk, to fit the receptive field
_ZOOM = 1.3
_CENTRED_SHARE = 0.6  # the share of windows that are put over a person
_LEAST_SHOWN = 0.4  # of a box's area, for it to count in a window
_JITTER = 0.3


class Detector(Model):
    """FCOS with a stride of 4 pixels."""

    reusable = True
    presets: ClassVar[dict[str, dict[str, Any]]] = {"quick": {}}

    backbone: str = "resnet18.tv_in1k"
    backbone_file: Path | None = None
    pretrained: bool = True
    steps: Annotated[int, Ge(1)] = 2400
    batch: Annotated[int, Interval(ge=1, le=256)] = 8
    window: Annotated[int, Interval(ge=32, le=1024)] = 128  # the side of the squares that it trains on
    width: Annotated[int, Interval(ge=1, le=512)] = 64
    learning_rate: Annotated[float, Gt(0)] = 5e-4

    def prepare(self, pretrained: bool = True) -> None:
        """Build the network, which fails if its pretrained weights are not available."""
        size, strides = (self.window, self.window), (STRIDE, 2 * STRIDE, LARGEST_STRIDE)
        pretrained, option = pretrained and self.pretrained, "--detector backbone_file="
        with training.seeded(self.context, "detector"):
            stages = create_backbone(
                self.backbone, size, pretrained, self.backbone_file, option=option, strides=strides
            )
            neck, anchors = _Neck(stages, self.width), AnchorGenerator(((STRIDE,),), ((1.0,),))
            network = FCOS(
                neck, 1, anchor_generator=anchors, head=_Head(self.width), score_thresh=0.01, nms_thresh=0.5
            )
        network.transform = _AtOwnSize(0, 0, [0.0] * 3, [1.0] * 3, size_divisible=LARGEST_STRIDE)
        self._network = training.on_device(network, self.context, channels_last=True).eval()

    def learn(self, frames: Sequence[LabelledFrame], scale: float) -> None:
        self.prepare()
        self._scale = scale
        bank = training.Bank(frames, self._read)

        def sample(rng: np.random.Generator) -> Batch:
            chosen = bank.take(rng.integers(len(bank), size=self.batch).tolist())
            windows = [training_window(frame[0], frame[1], self.window, rng) for frame in chosen]
            pixels, boxes = zip(*windows, strict=True)
            images = training.Augmentation(jitter=_JITTER, channels_last=True)(pixels, rng).clamp(0, 1)
            return {"images": images} | positive_points(boxes, self.window)

        optimiser = training.optimiser_for(self._network, "adamw", self.learning_rate, 1, decay=0.05)
        training.train(
            self._network,
            [training.Update(optimiser, lambda batch: fcos_losses(self._network, batch))],
            sample,
            steps=self.steps,
            context=self.context,
            schedule=training.warm_up_cosine(0.05),
            stage="detector",
        )

    def detect(self, frames: Sequence[LabelledFrame]) -> tuple[list[Batch], list[Batch]]:
        """Return each frame's detections and true boxes, in the pixels of the resized frame."""
        found, true = [], []
        with progress("Detecting", len(frames)) as advance, training.inference(self.context):
            for frame in frames:
                pixels, boxes = self._read(frame)
                (detections,) = self._network(list(training.stacked([pixels]).to(self.context.device) / 255))
                found.append({name: tensor.cpu() for name, tensor in detections.items()})
                labels = torch.zeros(len(boxes), dtype=torch.long)
                true.append({"boxes": torch.from_numpy(boxes).float(), "labels": labels})
                advance(1)
        return found, true

    def _read(self, frame: LabelledFrame) -> tuple[np.ndarray, np.ndarray]:
        pixels, _ = frame.read()
        height, width = (max(1, round(side * self._scale)) for side in pixels.shape[:2])
        pixels = np.atleast_3d(resized(pixels, (height, width)))
        boxes = frame.boxes.clip(0, 1) * [width, height, width, height]
        return with_channels(pixels, 3), boxes

    def state(self) -> State:
        return training.module_state(self._network) | {"scale": np.array(self._scale)}

    def load_state(self, state: State) -> None:
        self.prepare(pretrained=False)
        self._scale = float(state["scale"])
        training.load_module_state(self._network, state)


def scale_for(frames: Sequence[LabelledFrame]) -> float:
    """Return the factor to resize frames by, so that their people suit the detector."""
    with_people = [frame for frame in frames if len(frame.boxes)]
    boxes = np.concatenate([frame.read()[1] for frame in with_people[:: max(1, len(with_people) // 100)]])
    return min(1.0, _TALLEST_MEDIAN / float(np.median(boxes[:, 3] - boxes[:, 1])))


def training_window(
    pixels: np.ndarray, boxes: np.ndarray, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A square of the frame, zoomed and perhaps mirrored, with the boxes that show in it."""
    zoom, size = _ZOOM ** rng.uniform(-1, 1), np.array(pixels.shape[1::-1])
    reach = side / zoom
    centre = rng.random(2) * size
    if len(boxes) and rng.random() < _CENTRED_SHARE:
        centre = boxes[rng.integers(len(boxes))].reshape(2, 2).mean(0) + rng.uniform(-0.4, 0.4, 2) * reach
    corner = np.clip(centre - reach / 2, 0, np.maximum(size - reach, 0))
    shift = -zoom * corner + (zoom - 1) / 2  # OpenCV counts from the centres of pixels
    window = cv2.warpAffine(pixels, np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]]), (side, side))
    moved = (boxes - np.tile(corner, 2)) * zoom
    shown = moved.clip(0, side)
    shown = shown[areas(shown) > _LEAST_SHOWN * areas(moved)]
    if rng.random() < 0.5:
        return cv2.flip(window, 1), shown[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [side, 0, side, 0]
    return window, shown


class _Neck(nn.Module):
    """A feature pyramid's top-down path, of which only the finest level is made."""

    def __init__(self, stages: Any, width: int) -> None:
        super().__init__()
        self.stages, self.normalise, self.out_channels = stages, Normalise(stages), width
        self.laterals = nn.ModuleList(nn.Conv2d(depth, width, 1) for depth in stages.feature_info.channels())

    def forward(self, images: Tensor) -> Tensor:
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

    def forward(self, levels: list[Tensor]) -> dict[str, Tensor]:
        outputs = {name: output.float() for name, output in super().forward(levels).items()}
        # Distances are in strides. Squaring them lets a short training reach the tallest people.
        return outputs | {"bbox_regression": outputs["bbox_regression"] ** 2}


class _AtOwnSize(GeneralizedRCNNTransform):
    """torchvision would enlarge every image to 800 pixels."""

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


def positive_points(boxes: Sequence[np.ndarray], side: int) -> Batch:
    """Match the grid's points to the boxes of square images. A point in several boxes takes the smallest."""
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
    places = np.concatenate(points)  # among the points of all the images
    arrays = {"points": places, "xy": grid[places % len(grid), 0], "boxes": np.concatenate(matched)}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def fcos_losses(network: FCOS, batch: Batch) -> Batch:
    """Compute torchvision's losses, for a batch that holds `images` and their `positive_points`.

    torchvision's own code picks the points on the GPU, which makes the CPU wait many times in each step.
    """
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
