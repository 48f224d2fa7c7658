"""Train the study's detector on windows of labelled frames, and find people with it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

import cv2
import numpy as np
import torch
from annotated_types import Ge, Gt, Interval

from reidbench import training
from reidbench._util.progress import progress
from reidbench.data.image import resized
from reidbench.methods.model import Model, State
from reidbench.tasks.synthesis.blending import with_channels
from reidbench.tasks.synthesis.detection.network import (
    LARGEST_STRIDE,
    STRIDE,
    fcos,
    fcos_losses,
    positive_points,
)
from reidbench.tasks.synthesis.yolo import LabelledFrame
from reidbench.training.backbones import create_backbone

_TALLEST_MEDIAN = 32  # pixels; frames of taller people are shrunk, to fit the receptive field
_ZOOM = 1.3
_CENTRED_SHARE = 0.6  # the share of windows that are put over a person
_LEAST_SHOWN = 0.4  # of a box's area, for it to count in a window
_JITTER = 0.3


class Detector(Model):
    """FCOS with a stride of 4 pixels."""

    reusable = True
    presets: ClassVar = {"quick": {}}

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
        with training.seeded(self.context, "detector"):
            stages = create_backbone(
                self.backbone,
                (self.window, self.window),
                pretrained and self.pretrained,
                self.backbone_file,
                option="--detector backbone_file=",
                strides=(STRIDE, 2 * STRIDE, LARGEST_STRIDE),
            )
            self._network = training.on_device(
                fcos(stages, self.width), self.context, channels_last=True
            ).eval()

    def learn(self, frames: Sequence[LabelledFrame], scale: float) -> None:
        self.prepare()
        self._scale = scale
        bank = training.Bank(frames, self._read)

        def sample(rng: np.random.Generator) -> training.Batch:
            chosen = bank.take(rng.integers(len(bank), size=self.batch).tolist())
            pixels, boxes = zip(
                *(training_window(frame[0], frame[1], self.window, rng) for frame in chosen), strict=True
            )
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

    def detect(self, frames: Sequence[LabelledFrame]) -> tuple[list[training.Batch], list[training.Batch]]:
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
    shown = shown[_areas(shown) > _LEAST_SHOWN * _areas(moved)]
    if rng.random() < 0.5:
        return cv2.flip(window, 1), shown[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [side, 0, side, 0]
    return window, shown


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)
