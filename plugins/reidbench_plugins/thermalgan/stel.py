"""Stel component analysis (Jojic et al. 2009): find the body without assuming that it is the warmer part.

Shared by all images is `maps[k, i]`, the probability that pixel i is body under component k. Each image has
its own component weights, and its own Gaussian temperature palette for the body and for the background.
"""

import cv2
import numpy as np

from reidbench.methods import compiled, thread_map
from reidbench_plugins.thermalgan.levels import CELSIUS_PER_LEVEL, LEVELS, SHAPE

_TRAINING_ROUNDS, _INFERENCE_ROUNDS = 30, 10
_LEAST_VARIANCE = (0.1 / CELSIUS_PER_LEVEL) ** 2
_SMALLEST_BODY = 0.05
# Inlined, because numba links fresh and cached copies of a helper differently, and their sums round apart.
_compiled = compiled(nogil=True, fastmath=True, error_model="numpy", inline="always")


def ellipse_maps(shape: tuple[int, int] = SHAPE) -> np.ndarray:
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    inside = [(rows / 0.92) ** 2 + (columns / width) ** 2 <= 1 for width in (0.4, 0.65)]
    return np.where(inside, 0.9, 0.1).astype(np.float32).reshape(2, -1)


def learn_maps(images: np.ndarray) -> np.ndarray:
    """Learn the shared maps by expectation maximisation, from (N, height, width) temperature levels."""
    maps, pixels = ellipse_maps(images.shape[1:]), images.reshape(len(images), -1)
    palettes = [_initial_palette(levels, maps) for levels in pixels]

    def accumulate(indices: np.ndarray) -> np.ndarray:
        total, posterior = np.zeros((2, 2, 2, pixels.shape[1]), np.float32)
        for index in indices:
            _em_round(pixels[index], maps, palettes[index], posterior)
            total += posterior
        return total

    for _ in range(_TRAINING_ROUNDS):
        # A fixed number of groups, so that the sums do not depend on the number of cores.
        total = np.sum(thread_map(accumulate, np.array_split(np.arange(len(pixels)), 8)), axis=0)
        maps = np.clip(total[:, 1] / np.maximum(total.sum(axis=1), 1e-12), 0.02, 0.98)
    return maps


def body_mask(levels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    body = _infer(levels.ravel(), maps).reshape(levels.shape)
    outside = cv2.copyMakeBorder(body, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    cv2.floodFill(outside, None, (0, 0), 2)
    filled = outside[1:-1, 1:-1] != 2
    if np.count_nonzero(filled) < _SMALLEST_BODY * filled.size:
        return ellipse_maps(levels.shape)[0].reshape(levels.shape) > 0.5
    return filled


def body_rows(body: np.ndarray) -> tuple[int, int]:
    """Return a body's top row and its height. A stray pixel does not stretch it."""
    widths = body.sum(axis=1)
    (rows,) = (widths >= min(2, widths.max())).nonzero()
    return int(rows[0]), int(rows[-1] + 1 - rows[0])


@_compiled
def _infer(levels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    palette = _initial_palette(levels, maps)
    posterior = np.empty((2, 2, len(levels)), np.float32)
    for _ in range(_INFERENCE_ROUNDS):
        _em_round(levels, maps, palette, posterior)
    return (posterior[0, 1] + posterior[1, 1] > 0.5).astype(np.uint8)


@_compiled
def _initial_palette(levels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Rows: the component weights, then the mean and the variance of (background, body)."""
    palette = np.full((3, 2), 0.5)
    body = (maps[0] + maps[1]) * np.float32(0.5)
    _fit_palette(levels, np.float32(1) - body, body, palette)
    return palette


@_compiled
def _fit_palette(levels: np.ndarray, background: np.ndarray, body: np.ndarray, palette: np.ndarray) -> None:
    for part, weights in enumerate((background, body)):
        mass, first, second = np.float32(1e-6), np.float32(0), np.float32(0)
        origin = np.float32(levels[0])  # moments about a typical level keep float32 sums accurate
        for i in range(len(levels)):
            value = np.float32(levels[i]) - origin
            mass += weights[i]
            first += weights[i] * value
            second += weights[i] * value * value
        palette[1, part] = origin + first / mass
        palette[2, part] = max(second / mass - (first / mass) ** 2, _LEAST_VARIANCE)


@_compiled
def _em_round(levels: np.ndarray, maps: np.ndarray, palette: np.ndarray, posterior: np.ndarray) -> None:
    """One EM round. Fills `posterior[component, part, pixel]` and updates `palette`."""
    weight, mean, variance = palette[0], palette[1], palette[2]
    # The two palettes matter only through their ratio, which needs one exponential a level, not a pixel.
    looks_like_body = np.empty(LEVELS, np.float32)
    for level in range(levels.min(), levels.max() + 1):
        against = (level - mean[1]) ** 2 / variance[1] - (level - mean[0]) ** 2 / variance[0]
        odds = np.sqrt(variance[1] / variance[0]) * np.exp(min(max(against / 2, -30.0), 30.0))
        looks_like_body[level] = 1 / (1 + odds)
    likelihood = looks_like_body[levels]
    one = np.float32(1)
    evidence = np.zeros(len(levels), np.float32)
    for k in range(2):
        share, prior, background, body = np.float32(weight[k]), maps[k], posterior[k, 0], posterior[k, 1]
        for i in range(len(levels)):
            background[i] = share * (one - prior[i]) * (one - likelihood[i])
            body[i] = share * prior[i] * likelihood[i]
            evidence[i] += background[i] + body[i]
    for k in range(2):
        total, background, body = np.float32(0), posterior[k, 0], posterior[k, 1]
        for i in range(len(levels)):
            background[i] /= evidence[i]
            body[i] /= evidence[i]
            total += background[i] + body[i]
        weight[k] = total / len(levels)
    _fit_palette(levels, posterior[0, 0] + posterior[1, 0], posterior[0, 1] + posterior[1, 1], palette)
