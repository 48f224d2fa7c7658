"""Training pairs as ThermalGAN sees them: colour A, thermal B, thermal segmentation S and temperatures T."""

from collections.abc import Sequence

import cv2
import numpy as np

from reidbench import Sample, UserError
from reidbench.progress import progress
from reidbench.training import Bank, is_lit, resized
from reidbench_plugins.thermalgan.levels import SHAPE, to_levels
from reidbench_plugins.thermalgan.stel import body_mask, ellipse_maps

_BLUR = 0.015  # of the shorter side, as measured on the authors' one released S
_MOST_CLASSES = 32


def thermal_segmentation(celsius: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each connected object, and the background as a whole, filled with its mean temperature."""
    regions, count = np.zeros(mask.shape, np.int32), 1
    for label in np.unique(mask[mask > 0]):
        found, objects = cv2.connectedComponents((mask == label).astype(np.uint8))
        regions[objects > 0] = objects[objects > 0] + count - 1
        count += found - 1
    means = np.bincount(regions.ravel(), celsius.ravel()) / np.maximum(np.bincount(regions.ravel()), 1)
    return cv2.GaussianBlur(means.astype(np.float32)[regions], (0, 0), _BLUR * min(mask.shape))


def _foreground_of(segmentation: np.ndarray) -> np.ndarray:
    """Split a given S at Otsu's threshold. The side that holds most of the border is the background."""
    _, warm = cv2.threshold(to_levels(segmentation), 0, 1, cv2.THRESH_OTSU)
    border = np.concatenate([warm[0], warm[-1], warm[:, 0], warm[:, -1]])
    return 1 - warm if border.mean() > 0.5 else warm


class Pairs:
    """`bank` gives (A, B, S). `temperatures` has one column per class in `classes`, with NaN where absent."""

    def __init__(self, train: Sequence[Sample], size: tuple[int, int]) -> None:
        self.size = size
        thermals = [sample for sample in train if sample.modality == "infrared" and sample.twin]
        self.bank = Bank(thermals, self._prepare)
        self.usable, means = [], []
        with progress("Preparing pairs", len(thermals)) as advance:
            for start in range(0, len(thermals), 64):
                indices = range(start, min(start + 64, len(thermals)))
                for index, (*_, class_means) in zip(indices, self.bank.take(indices), strict=True):
                    if len(class_means):
                        self.usable.append(index)
                        means.append(dict(class_means.tolist()))
                advance(len(indices))
        if not means:
            raise UserError(
                "Every colour image among the training pairs is black, so there is nothing to learn."
            )
        self.classes = sorted({int(label) for found in means for label in found})
        if len(self.classes) > _MOST_CLASSES:
            raise UserError(
                f"The masks hold {len(self.classes)} different values, and ThermalGAN takes at most "
                f"{_MOST_CLASSES} classes. Save masks as class indices in PNG files; JPEG blurs them."
            )
        self.temperatures = np.array(
            [[found.get(c, np.nan) for c in self.classes] for found in means], np.float32
        )

    def _prepare(self, thermal: Sample) -> tuple[np.ndarray, ...]:
        assert thermal.twin
        colour, infrared = thermal.twin.image, thermal.image
        if not is_lit(colour):
            return (np.empty(0),)
        celsius, mask, segmentation = (
            resized(infrared.celsius(), self.size),
            thermal.mask,
            thermal.segmentation,
        )
        if segmentation is not None:
            segmentation = resized(
                type(infrared)(segmentation, "infrared", infrared.calibrated).celsius(), self.size
            )
        if mask is None and segmentation is not None:
            mask = _foreground_of(segmentation)
        elif mask is None:
            mask = body_mask(to_levels(resized(celsius, SHAPE)), ellipse_maps())
        mask = cv2.resize(mask.astype(np.uint16), self.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        if segmentation is None:
            segmentation = thermal_segmentation(celsius, mask)
        class_means = np.array([(label, celsius[mask == label].mean()) for label in np.unique(mask)])
        return resized(colour.pixels, self.size), celsius, segmentation, class_means

    def draw(self, rng: np.random.Generator, count: int, flip: bool) -> tuple[np.ndarray, ...]:
        """Rows of `temperatures`, then their A, B and S, each (N, H, W, C) and jittered alike."""
        rows = rng.integers(len(self.usable), size=count)
        drawn = [
            self._jitter(arrays[:3], rng, flip) for arrays in self.bank.take(self.usable[row] for row in rows)
        ]
        return rows, *(
            np.stack([np.atleast_3d(image) for image in images]) for images in zip(*drawn, strict=True)
        )

    def _jitter(self, images: Sequence[np.ndarray], rng: np.random.Generator, flip: bool) -> list[np.ndarray]:
        """The authors enlarge 512 pixels to 542 and crop at random."""
        height, width = self.size
        larger = (round(height * 542 / 512), round(width * 542 / 512))
        top, left = rng.integers(larger[0] - height + 1), rng.integers(larger[1] - width + 1)
        step = -1 if flip and rng.random() < 0.5 else 1
        return [
            resized(image, larger)[top : top + height, left : left + width][:, ::step] for image in images
        ]
