"""Refine a rough mapping, by finding the small shifts at which each block's edges agree best."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
import scipy  # its parts load when they are first used, which a quick confirmation avoids

from reidbench.video.align import geometry, tuning
from reidbench.video.align.excerpt import edge_field, whitened
from reidbench.video.align.tuning import REACH
from reidbench.video.footage import Size

_LEVER = 100  # pixels: all but x and y are counted in the pixels that they move a point this far out

# Which of a placement's numbers may change: x, y, zoom, angle, stretch, shear.
SHIFT_AND_ZOOM, RIGID, STRETCHED, AFFINE = range(3), range(4), range(5), range(6)


def still_field(picture: np.ndarray) -> np.ndarray:
    return whitened(cv2.GaussianBlur(edge_field(picture), (0, 0), tuning.FIELD_BLUR), 4.0)


def shared_mask(mapping: np.ndarray, visible: Size, thermal: Size) -> np.ndarray:
    """1 at each visible pixel that is well inside both views, and 0 elsewhere."""
    seen = geometry.warped(np.ones(thermal[::-1], np.float32), mapping, visible, cv2.BORDER_CONSTANT)
    return cv2.erode(np.floor(seen + 0.01), np.ones((2 * tuning.BORDER + 1,) * 2), borderValue=0)


class Agreement:
    """How well each block of the visible picture agrees with the thermal one, at shifts around a mapping."""

    def __init__(self, mapping: np.ndarray, visible: Size, thermal: Size) -> None:
        self.mapping, self._thermal = mapping, thermal
        self._grid = (max(1, visible[0] // tuning.BLOCK), max(1, visible[1] // tuning.BLOCK))
        self._mask = shared_mask(mapping, visible, thermal)
        self._shared = cv2.resize(self._mask, self._grid, interpolation=cv2.INTER_AREA) > 0
        self.centres = (np.argwhere(self._shared)[:, ::-1] + 0.5) * np.divide(visible, self._grid)
        self._sums = np.zeros((len(self.centres), 2 * REACH + 1, 2 * REACH + 1))

    def add(self, visible: np.ndarray, thermal: np.ndarray) -> Agreement:
        """Add the evidence of two (H, W, channels) fields. The thermal one is warped by the mapping.

        All evidence must be added before the first score is asked for.
        """
        height, width = visible.shape[:2]
        padded = np.pad(
            visible,
            ((REACH, REACH), (REACH, REACH), (0, 0)),
        )
        thermal = thermal * self._mask[..., None]
        scale = height * width / self._shared.size / np.sqrt(self._mask.sum() + 1)
        for y, x in np.ndindex(self._sums.shape[1:]):
            products = _dot(padded[y : y + height, x : x + width], thermal)
            self._sums[:, y, x] += (
                scale * cv2.resize(products, self._grid, interpolation=cv2.INTER_AREA)[self._shared]
            )
        return self

    @cached_property
    def _splines(self) -> np.ndarray:
        return scipy.ndimage.spline_filter1d(scipy.ndimage.spline_filter1d(self._sums, axis=1), axis=2)

    def score_and_bound(self) -> tuple[float, float]:
        """The first mapping's score, and the score if each quarter of the view took its own best shift."""
        quarter = (self.centres > np.median(self.centres, axis=0)) @ (1, 2)
        tables = np.array([self._sums[quarter == number].sum(axis=0) for number in range(4)])
        return float(tables[:, REACH, REACH].sum()), float(tables.max(axis=(1, 2)).sum())

    def score(self, mapping: np.ndarray) -> float:
        """The agreement under a mapping near the first: a correlation, over the root of the shared area."""
        return float(self._block_scores(self._shifts(mapping)).sum())

    def best(self, start: np.ndarray, free: Sequence[int]) -> np.ndarray:
        """The mapping with the highest score, of those that differ from `start` in the `free` numbers."""

        def loss(values: np.ndarray) -> float:
            return -self.score(self._moved(start, free, values))

        found = scipy.optimize.minimize(loss, np.zeros(len(free)), method="L-BFGS-B", tol=1e-4)
        return self._moved(start, free, found.x)

    def consensus(self, start: np.ndarray, free: Sequence[int]) -> tuple[np.ndarray, float]:
        """The mean of the mappings that score best when the view's parts are weighted at random.

        Lenses and parallax make the parts disagree, and the one best mapping then follows whichever part is
        strongest. Also return those mappings' mean distance from their mean, in pixels.
        """
        random = np.random.default_rng(0)
        # Over a pixel or two, the blocks' shifts are linear in the numbers.
        base = self._shifts(start)
        slopes = np.array([self._shifts(self._moved(start, free, unit)) - base for unit in np.eye(len(free))])
        count = tuning.CONSENSUS_MAPPINGS
        tried = random.normal(size=(count, len(free))) * random.uniform(0.2, 2.0, (count, 1))
        scores = self._block_scores(base + np.tensordot(tried, slopes, 1))
        _, parts = np.unique(self.centres // (3 * tuning.BLOCK), axis=0, return_inverse=True)
        weights = random.exponential(size=(parts.max() + 1, tuning.CONSENSUS_WEIGHTINGS))[parts.ravel()]
        winners = tried[(scores @ weights).argmax(axis=0)]
        mean = winners.mean(axis=0)
        spread = np.linalg.norm(np.tensordot(winners - mean, slopes, 1), axis=2).mean()
        return self._moved(start, free, mean), float(spread)

    def _shifts(self, mapping: np.ndarray) -> np.ndarray:
        return geometry.mapped(np.linalg.inv(mapping) @ self.mapping, self.centres) - self.centres

    def _block_scores(self, shifts: np.ndarray) -> np.ndarray:
        """Look up (..., blocks, 2) shifts. The blocks' tables lie one below another, as one picture."""
        x, y = np.moveaxis(shifts.clip(0.5 - REACH, REACH - 0.5) + REACH, -1, 0)
        steps = self._sums.shape[1]
        rows = np.arange(len(self.centres)) * steps + y
        return scipy.ndimage.map_coordinates(
            self._splines.reshape(-1, steps), [rows, x], prefilter=False, mode="mirror"
        )

    def _moved(self, mapping: np.ndarray, free: Sequence[int], values: np.ndarray) -> np.ndarray:
        """Shift, zoom, turn, stretch and shear the thermal view about its centre."""
        change = np.zeros(len(AFFINE))
        change[list(free)] = values
        zoom, angle, stretch, shear = change[2:] / _LEVER
        middle = np.array(self._thermal) / 2
        centre = geometry.mapped(np.linalg.inv(mapping), middle)
        placed = (
            geometry.shifting(*centre) @ geometry.turning(angle) @ geometry.shifting(*-centre - change[:2])
        )
        scaled = np.diag(np.exp([zoom + stretch, zoom - stretch, 0]))
        scaled[0, 1] = scaled[1, 0] = shear
        return geometry.shifting(*middle) @ scaled @ geometry.shifting(*-middle) @ mapping @ placed


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape[2] == 2:  # einsum is slow over so short an axis
        products = first * second
        return products[..., 0] + products[..., 1]
    return np.einsum("ijk,ijk->ij", first, second)


def squared(mapping: np.ndarray, thermal: Size, stretch: float, *, upright: bool = False) -> np.ndarray:
    """The nearest mapping with exactly this stretch, and if `upright`, with no turn but right angles."""
    back = np.linalg.inv(mapping)
    pixel = np.diag([stretch, 1.0])
    left, scales, right = np.linalg.svd(back[:2, :2] @ np.linalg.inv(pixel))
    turn = np.round(left @ right) if upright else left @ right
    middle = np.array(thermal) / 2
    centre = geometry.mapped(back, middle[None])[0]
    back[:2, :2] = np.sqrt(scales.prod()) * turn @ pixel
    back[:2, 2] = centre - back[:2, :2] @ middle
    return np.linalg.inv(back)
