"""Tell images of other cameras from those that a calibration was made for, by their pixels' statistics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reidbench.data.image import Image

_SIZE = (64, 32)  # small enough that a crop's size and compression hardly matter
_FLOOR = 4e-3  # an 8-bit level: finer differences are lost when a file is saved again
_NEIGHBOURS = 3
_FOLDS = 10
_MARGIN = 1.25  # times the novelty of the most unusual validation images


def image_statistics(image: Image) -> np.ndarray:
    """Brightness, contrast and texture, and for a colour image its cast and saturation."""
    from reidbench.data.image_resize import resized

    grey = resized(np.ascontiguousarray(image.grey(), np.float32), _SIZE, average="either")
    low, median, high = np.percentile(grey, [2, 50, 98])
    spreads = [grey.std()]
    for step in (1, 4):
        for slopes in (grey[step:] - grey[:-step], grey[:, step:] - grey[:, :-step]):
            spreads += list(np.percentile(np.abs(slopes), [25, 60, 95]))
    values = [low, median, high, *np.log(np.add(spreads, _FLOOR))]
    if image.modality == "visible":
        colour = resized(image.pixels, _SIZE, average="either").reshape(-1, 3) / np.float32(255)
        red, green, blue = np.median(colour, axis=0)
        values += [red - green, blue - green, np.log(np.ptp(colour, axis=1).mean() + _FLOOR)]
    return np.array(values, np.float32)


@dataclass(frozen=True, eq=False)
class CameraProfile:
    """The `image_statistics` of one modality's validation images, and the person in each."""

    statistics: np.ndarray
    people: np.ndarray

    def are_foreign(self, statistics: np.ndarray) -> np.ndarray:
        """For each image, whether it is far more unusual than the validation images are to each other."""
        return _novelty(statistics, self.statistics) > _MARGIN * np.quantile(self._own_novelty(), 0.995)

    def is_foreign_set(self, statistics: np.ndarray) -> bool:
        """Whether most of these images are unusual. Many images need less of a margin than one does."""
        if len(statistics) < 8:
            return bool(self.are_foreign(statistics).mean() > 0.5)
        return bool(np.median(_novelty(statistics, self.statistics)) > np.quantile(self._own_novelty(), 0.9))

    def _own_novelty(self) -> np.ndarray:
        """Of each image among other people's. Its own would bend the covariance, and make it look usual."""
        folds = np.unique(self.people, return_inverse=True)[1] % _FOLDS
        return np.concatenate(
            [_novelty(self.statistics[folds == fold], self.statistics[folds != fold]) for fold in set(folds)]
        )


def _novelty(statistics: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The mean Mahalanobis distance to the nearest few known images."""
    variances, axes = np.linalg.eigh(np.cov(known.T))
    left, right = ((rows - known.mean(0)) @ axes / np.sqrt(variances + 1e-4) for rows in (statistics, known))
    squares = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    nearest = np.partition(squares, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    return np.sqrt(nearest.clip(0)).mean(axis=1)
