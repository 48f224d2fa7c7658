"""Training views of whole scenes: pairs, zoomed and mirrored at random, with the targets of G1 and G2."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from reidbench import Image, Sample
from reidbench.methods import hashed_number, resized
from reidbench_plugins.thermalgan import pairs
from reidbench_plugins.thermalgan.translators import TwoStep

_USUAL_BRIGHTNESS, _LEAST_GAMMA = 0.4, 0.3
_MOST_ZOOM = 1.45
_USUAL_VIEWS = (250, 600)  # by default there is one view of each pair, but within these limits
_DAYLIGHT, _DARKENED_SHARE = 60, 0.3  # views brighter than this, of 255, may be darkened to look like night
_BACKGROUND_BLUR, _OUTLINE_BLUR = 8, 1.2  # pixels
_GUIDE_WINDOW, _GUIDE_NOISE = (41, 41), 1e-3
_WARM_WIDTH = 0.125  # of the shorter side
_WARMEST = 0.995  # a quantile; a patch is an object if it stands out half as much as that


def brightened(pixels: np.ndarray) -> np.ndarray:
    """Lift a dark picture by a gamma curve, since DINOv2 has seen few night frames."""
    mean = np.clip(pixels.mean() / 255, 1e-3, 0.99)
    gamma = np.clip(np.log(_USUAL_BRIGHTNESS) / np.log(mean), _LEAST_GAMMA, 1)
    return cv2.LUT(pixels, (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8))


def _darkened(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    light = 255 * rng.uniform(0.15, 0.5) * rng.uniform(0.7, 1, 3)
    dark = (pixels / 255) ** rng.uniform(1.3, 2.2) * light
    return (dark + rng.normal(0, 1, pixels.shape)).round().clip(0, 255).astype(np.uint8)


def _prominence(celsius: np.ndarray) -> np.ndarray:
    side = 2 * round(_WARM_WIDTH * min(celsius.shape) / 2) + 1
    return cv2.morphologyEx(celsius, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))


def _background(celsius: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The smooth background, continued behind the objects from the nearest pixels that show it."""
    shown = (mask == 0).astype(np.float32)
    total, weight = np.full_like(celsius, 1e-6 * celsius.mean()), np.full_like(celsius, 1e-6)
    for blur, share in ((_BACKGROUND_BLUR, 1), (4 * _BACKGROUND_BLUR, 1e-2)):
        total += share * cv2.GaussianBlur(celsius * shown, (0, 0), blur)
        weight += share * cv2.GaussianBlur(shown, (0, 0), blur)
    return total / weight


def _outlined(background: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Make a smooth background follow the colour image's edges, by He et al.'s guided filter."""
    guide = resized(colour, background.shape).mean(axis=2, dtype=np.float32) / 255
    mean_guide, mean = cv2.blur(guide, _GUIDE_WINDOW), cv2.blur(background, _GUIDE_WINDOW)
    covariance = cv2.blur(guide * background, _GUIDE_WINDOW) - mean_guide * mean
    slope = covariance / (cv2.blur(guide**2, _GUIDE_WINDOW) - mean_guide**2 + _GUIDE_NOISE)
    return cv2.blur(slope, _GUIDE_WINDOW) * guide + cv2.blur(mean - slope * mean_guide, _GUIDE_WINDOW)


def segmentation_of(background: np.ndarray, warmth: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The S of a scene: its background, with each object's mean temperature on top."""
    return _outlined(background, colour) + cv2.GaussianBlur(warmth, (0, 0), _OUTLINE_BLUR)


class SceneView(NamedTuple):
    colour: np.ndarray  # at the size at which DINOv2 sees it
    mask: np.ndarray
    thermal: np.ndarray  # this and the rest are in °C
    background: np.ndarray
    warmth: np.ndarray  # on each object, how far its mean lies above the background


def views_of(
    train: Sequence[Sample], size: tuple[int, int], seen_size: tuple[int, int], settings: TwoStep
) -> list[SceneView]:
    """The first view of each pair is the pair as it is. Later ones are changed at random.

    If no pair has a mask, the objects are the small patches that stand out most in the thermal images.
    """
    thermals = [sample for sample in train if sample.modality == "infrared" and sample.twin]
    if masked := [sample for sample in thermals if sample.mask is not None]:
        thermals = masked
    else:
        found = [_prominence(resized(sample.image.celsius(), size)) for sample in thermals[:64]]
        least = float(np.quantile(found, _WARMEST)) / 2
    rng, views = np.random.default_rng(hashed_number(settings.context.seed, "views")), []
    for number in range(settings.views or np.clip(len(thermals), *_USUAL_VIEWS)):
        turn, index = divmod(number, len(thermals))
        sample = thermals[index]
        assert sample.twin
        colour, celsius = enlarged(sample.twin.image, seen_size), resized(sample.image.celsius(), size)
        mask = pairs.fitted_mask(celsius, sample.mask if masked else _prominence(celsius) > least)
        if turn:
            zoom, shift = _MOST_ZOOM ** rng.uniform(-1, 1), rng.uniform(-0.5, 0.5, 2)
            zooms = np.array([-zoom if settings.flip and turn % 2 else zoom, zoom])
            colour, celsius, mask = (
                _zoomed(layer, zooms, shift * abs(zoom - 1), nearest=layer is mask)
                for layer in (colour, celsius, mask)
            )
            if colour.mean() > _DAYLIGHT and rng.random() < _DARKENED_SHARE:
                colour = _darkened(colour, rng)
        background = _background(celsius, mask)
        warmth = pairs.object_means(celsius - background, mask) * (mask > 0)
        views.append(SceneView(brightened(colour), mask, celsius, background, warmth))
    return views


def enlarged(colour: Image, size: tuple[int, int]) -> np.ndarray:
    if colour.pixels.shape[0] >= size[0]:
        return resized(colour.pixels, size)
    return cv2.resize(colour.pixels, size[::-1], interpolation=cv2.INTER_CUBIC)


def _zoomed(layer: np.ndarray, zooms: np.ndarray, shift: np.ndarray, nearest: bool) -> np.ndarray:
    """Zoom about the centre, and shift by these shares of the width and the height."""
    size = np.array(layer.shape[1::-1])
    matrix = np.column_stack([np.diag(zooms), (size - 1) / 2 * (1 - zooms) + shift * size])
    flags = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.warpAffine(layer, matrix, layer.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
