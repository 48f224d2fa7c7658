"""Put a person on a background. Pixels are (H, W, C), from 0 to 255, and float32 while they are blended."""

from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from reidbench.data.io.infrared import tint

Blend = Literal["mask", "box"]

_FAINTEST = 12  # grey levels; a person with less contrast than this cannot be seen, so gets no label
_LEAST_HEIGHT = 0.5  # of the crop; a mask that is shorter has found something other than a person
_MOST_BORDER = 0.08
_MOST_TINT = 6  # grey levels
_SQUARE = np.ones((3, 3), np.uint8)


class Foreground(NamedTuple):
    contrast: np.ndarray  # the crop minus the median of its border
    mask: np.ndarray  # (H, W) bytes, 1 on the person
    box: np.ndarray  # the mask's left, top, right and bottom

    @property
    def touches_border(self) -> bool:
        """Whether the mask covers much of the crop's border, so has taken in a lamp, a car or a neighbour."""
        return bool(_border(self.mask).mean() > _MOST_BORDER)


def find_foreground(crop: np.ndarray) -> Foreground | None:
    """Segment what differs from the crop's border. Return None if it is too short to be a person."""
    border = _border(crop)
    border.partition(len(border) // 2, axis=0)
    contrast = crop - border[len(border) // 2]  # the median, which a neighbour's arm does not move
    height, width = crop.shape[:2]
    if crop.shape[2] == 1:  # keep only what differs from the background in the same direction as the torso
        torso = contrast[height // 6 : -height // 4, width // 4 : width - width // 4]
        strength = contrast[..., 0] * np.sign(torso.sum())
    else:
        strength = np.linalg.norm(contrast, axis=2)
    levels = strength.clip(0, 255).astype(np.uint8)
    # Otsu's threshold tends to split the face from the coat, so it is used only to measure the contrast.
    strong = cv2.mean(levels, cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1])[0]
    count, pieces, statistics, _ = cv2.connectedComponentsWithStats((levels > 0.35 * strong).view(np.uint8))
    if count < 2:
        return None
    areas = statistics[:, cv2.CC_STAT_AREA]
    kept = areas * 6 >= areas[1:].max()  # a cold coat may separate the head from the legs
    kept[0] = False
    mask = kept.view(np.uint8)[pieces]
    left, top, across, down = cv2.boundingRect(mask)
    if down < _LEAST_HEIGHT * height:
        return None
    contrast[strength < 0] = 0  # sharpening leaves a dark ring
    return Foreground(contrast, mask, np.array([left, top, left + across, top + down], float))


def blended(crop: np.ndarray, foreground: Foreground, target: np.ndarray, blend: Blend) -> np.ndarray | None:
    """Blend the person into the target. Return None if they would be too faint or show a box's edge."""
    if blend == "box":
        result = poisson(crop, target).clip(0, 255)
    elif foreground.touches_border:
        return None
    else:
        person = _halo_free_poisson(foreground, target) if crop.shape[2] == 1 else crop  # keep true colours
        # The outline carries the contrast, so the mask is grown past it before its edge is softened.
        alpha = cv2.blur(cv2.dilate(foreground.mask, _SQUARE).astype(np.float32), (3, 3))
        alpha[:: len(alpha) - 1] = alpha[:, :: alpha.shape[1] - 1] = 0
        result = target + alpha[..., None] * (person - target)
    return result if max(cv2.mean(cv2.absdiff(result, target), foreground.mask)) >= _FAINTEST else None


def _halo_free_poisson(foreground: Foreground, target: np.ndarray) -> np.ndarray:
    """Poisson-blend a grey person as if their original background were flat, which avoids a halo."""
    background, (contrast, mask, _) = _harmonic(target), foreground
    headroom = sum(cv2.mean(np.where(contrast > 0, 255 - background, background), mask)) / target.shape[2]
    wanted = np.sum(cv2.meanStdDev(np.abs(contrast), mask=mask))
    # On a hot background, lower the person's contrast, since clipping would turn them flat white.
    return (background + contrast * min(1.0, float(headroom / wanted))).clip(0, 255)


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[1:-1, 0], pixels[1:-1, -1]])


def poisson(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Blend by Pérez et al. (2003): keep the source's gradients inside the target's outermost pixels."""
    return source + _harmonic(target - source)


def _harmonic(values: np.ndarray) -> np.ndarray:
    """Return the smoothest surface with the same outermost pixels, by the discrete sine transform."""
    planes = values.transpose(2, 0, 1).copy()
    planes[:, 1:-1, 1:-1] = 0
    pull = planes[:, :-2, 1:-1] + planes[:, 2:, 1:-1] + planes[:, 1:-1, :-2] + planes[:, 1:-1, 2:]
    (rows, down), (columns, across) = map(_sine_basis, pull.shape[1:])
    planes[:, 1:-1, 1:-1] = rows @ (rows @ pull @ columns / (down[:, None] + across)) @ columns
    return planes.transpose(1, 2, 0)


@lru_cache(maxsize=256)
def _sine_basis(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues of the second difference. At these sizes, matrices beat an FFT."""
    values, numbers = np.arange(1, length + 1) * np.pi / (length + 1), np.arange(1, length + 1)
    vectors = np.sin(np.outer(numbers, values)) * np.sqrt(2 / (length + 1))
    return vectors.astype(np.float32), (2 - 2 * np.cos(values)).astype(np.float32)


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[2] == channels:
        return pixels
    return np.atleast_3d(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB))


def without_tint(pixels: np.ndarray) -> np.ndarray:
    """Reduce a grey picture saved with three channels to one. Compression may have tinted it a little."""
    pixels = np.atleast_3d(pixels)
    return pixels if pixels.shape[2] == 3 and tint(pixels) > _MOST_TINT else with_channels(pixels, 1)
