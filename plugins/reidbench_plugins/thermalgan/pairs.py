"""Training pairs as ThermalGAN sees them: colour A, thermal B, thermal segmentation S and temperatures T."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from reidbench import Image, Sample, State, UserError
from reidbench.methods import hashed_number, resized
from reidbench.training import Bank, is_lit, stacked
from reidbench_plugins.thermalgan.levels import SHAPE, to_levels
from reidbench_plugins.thermalgan.stel import body_mask, ellipse_maps

_BLUR = 0.015  # of the shorter side, as measured on the authors' one released S
_MOST_CLASSES = 32
_NOISE = 8  # of 255: differences of colour well below this count for little
_STRONGEST_EDGE = np.log1p(255 * np.sqrt(3) / _NOISE)


def edge_maps(pixels: np.ndarray) -> list[np.ndarray]:
    """How much the colour changes across and down, on a logarithmic scale from 0 to 255.

    Clothes have any colour, so an outline says more than the colours on its sides. A small network takes long
    to learn that.
    """
    maps = []
    for direction in ((1, 0), (0, 1)):
        change = cv2.Sobel(pixels, cv2.CV_32F, *direction, ksize=1)
        length = np.sqrt(cv2.transform(change * change, np.ones((1, 3))))
        maps.append(np.log(1 + length / _NOISE) * np.float32(255 / _STRONGEST_EDGE))
    return maps


def unit_colour(pixels: Tensor) -> Tensor:
    """Scale bytes to the generators' range, from −1 to 1."""
    return pixels / 127.5 - 1


class View(NamedTuple):
    size: tuple[int, int]  # at which edges, S and T are found
    half_size: bool = False
    edges: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the generators' inputs and outputs."""
        return (self.size[0] // 2, self.size[1] // 2) if self.half_size else self.size

    @property
    def channels(self) -> int:
        return 5 if self.edges else 3

    @property
    def most_halvings(self) -> int:
        """How often both sides of `shape` can be halved evenly: 6 for 128×64, and 9 for 512×512."""
        return min((side & -side).bit_length() - 1 for side in self.shape)

    def shrunk(self, pixels: np.ndarray) -> np.ndarray:
        return resized(pixels, self.shape)

    def of(self, colour: Image) -> np.ndarray:
        """Return the (height, width, channels) bytes that the generators are given."""
        pixels = resized(colour.pixels, self.size)
        edges = edge_maps(pixels) if self.edges else []
        edge_bytes = [self.shrunk(edge).round().astype(np.uint8) for edge in edges]
        return np.dstack([self.shrunk(pixels), *edge_bytes])


def _blurred(plateaus: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(plateaus, (0, 0), _BLUR * min(plateaus.shape))


def object_means(celsius: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Fill each connected object, and the background as a whole, with its mean temperature."""
    regions, count = np.zeros(mask.shape, np.int32), 1
    for label in np.unique(mask[mask > 0]):
        found, objects = cv2.connectedComponents((mask == label).astype(np.uint8))
        regions[objects > 0] = objects[objects > 0] + count - 1
        count += found - 1
    means = np.bincount(regions.ravel(), celsius.ravel()) / np.maximum(np.bincount(regions.ravel()), 1)
    return means.astype(np.float32)[regions]


def thermal_segmentation(celsius: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The paper's S."""
    return _blurred(object_means(celsius, mask))


def fitted_mask(celsius: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Resize the mask to the image. With no mask, find the body by stel component analysis."""
    if mask is None:
        mask = body_mask(to_levels(resized(celsius, SHAPE)), ellipse_maps())
    return cv2.resize(mask.astype(np.uint16), celsius.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def class_temperatures(celsius: np.ndarray, mask: np.ndarray) -> dict[int, float]:
    return {int(label): float(celsius[mask == label].mean()) for label in np.unique(mask)}


def temperature_table(means: Sequence[dict[int, float]]) -> State:
    """Return the `classes`, and an (images, classes) table of their `temperatures`, with NaN if absent."""
    classes = sorted({int(label) for found in means for label in found})
    if len(classes) > _MOST_CLASSES:
        raise UserError(
            f"The masks hold {len(classes)} different values, and ThermalGAN takes at most "
            f"{_MOST_CLASSES} classes. Save masks as class indices in PNG files, since JPEG blurs them."
        )
    table = [[found.get(label, np.nan) for label in classes] for found in means]
    return {"classes": np.array(classes), "temperatures": np.array(table, np.float32)}


def variety() -> np.random.Generator:
    """It has a fixed seed, so that saved weights give the same variants whatever the run's seed is."""
    return np.random.default_rng(hashed_number(0, "variety"))


def spanning(temperatures: np.ndarray, count: int) -> np.ndarray:
    """Return `count` rows that span the training temperatures: their k-means centres."""
    from scipy.cluster.vq import kmeans2

    seen = np.where(np.isnan(temperatures), np.nanmean(temperatures, axis=0), temperatures)
    seen = np.unique(seen.astype(np.float64), axis=0)
    if len(seen) <= count:
        return seen[np.arange(count) % len(seen)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster keeps its first centre, which is fine
        return kmeans2(seen, count, 30, minit="++", seed=variety())[0]


def _foreground_of(segmentation: np.ndarray) -> np.ndarray:
    """Split a given S at Otsu's threshold. The side that holds most of the border is the background."""
    _, warm = cv2.threshold(to_levels(segmentation), 0, 1, cv2.THRESH_OTSU)
    border = np.concatenate([warm[0], warm[-1], warm[:, 0], warm[:, -1]])
    return 1 - warm if border.mean() > 0.5 else warm


class PairBatch(NamedTuple):
    temperatures: np.ndarray
    colour: Tensor
    thermal: Tensor
    segmentation: Tensor
    objects: Tensor  # the share of each pixel that is not background, from 0 to 255


class Pairs:
    """The aligned training pairs. `summary` is their `temperature_table`."""

    def __init__(self, train: Sequence[Sample], view: View, flip: bool = False, zoom: float = 1) -> None:
        self._view, self._flip, self._zoom = view, flip, zoom
        thermals = [sample for sample in train if sample.modality == "infrared" and sample.twin]
        self.bank = Bank(thermals, self._prepare)
        class_means = [arrays[-1] for arrays in self.bank.each("Preparing pairs")]
        self.usable = [index for index, found in enumerate(class_means) if len(found)]
        if not self.usable:
            raise UserError("The training pairs' colour images are all black, so there is nothing to learn.")
        self.summary = temperature_table([dict(class_means[index].tolist()) for index in self.usable])

    def _prepare(self, thermal: Sample) -> tuple[np.ndarray, ...]:
        assert thermal.twin
        colour, infrared = thermal.twin.image, thermal.image
        if not is_lit(colour):
            return (np.empty(0),)
        size, mask, segmentation = self._view.size, thermal.mask, thermal.segmentation
        celsius = resized(infrared.celsius(), size)
        if segmentation is None:
            mask = fitted_mask(celsius, mask)
            segmentation = thermal_segmentation(celsius, mask)
        else:
            segmentation = resized(Image(segmentation, "infrared", infrared.calibrated).celsius(), size)
            mask = fitted_mask(celsius, _foreground_of(segmentation) if mask is None else mask)
        class_means = np.array(list(class_temperatures(celsius, mask).items()))
        maps = map(self._view.shrunk, (celsius, segmentation, (mask > 0) * np.uint8(255)))
        return self._view.of(colour), *maps, mask, class_means

    def draw(self, rng: np.random.Generator, count: int, noise: float = 0) -> PairBatch:
        """Draw a batch. Each class of each pair is warmed or cooled at random, by about `noise` °C."""
        rows = rng.integers(len(self.usable), size=count)
        classes, temperatures, drawn = self.summary["classes"], self.summary["temperatures"][rows], []
        prepared = self.bank.take(self.usable[row] for row in rows)
        for by_class, arrays in zip(temperatures, prepared, strict=True):
            colour, thermal, segmentation, objects, mask, _ = arrays
            if noise:
                shifts = (rng.normal(0, noise, len(by_class)) + rng.normal(0, noise)).astype(np.float32)
                by_class += shifts
                by_label = np.zeros(classes[-1] + 1, np.float32)
                by_label[classes] = shifts
                shift = self._view.shrunk(_blurred(by_label.take(mask)))
                thermal, segmentation = thermal + shift, segmentation + shift
            drawn.append(self._jitter((colour, thermal, segmentation, objects), rng))
        return PairBatch(temperatures, *map(stacked, zip(*drawn, strict=True)))

    def _jitter(self, images: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        height, width = self._view.shape
        larger = (round(height * self._zoom), round(width * self._zoom))
        top, left = rng.integers(larger[0] - height + 1), rng.integers(larger[1] - width + 1)
        crops = [resized(image, larger)[top : top + height, left : left + width] for image in images]
        return [cv2.flip(crop, 1) for crop in crops] if self._flip and rng.random() < 0.5 else crops
