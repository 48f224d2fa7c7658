"""Canonical correlation analysis (CCA) between the patches at one place in the two images of a pair."""

import numpy as np

from reidbench import UserError

_LEAST_VARIANCE = 1e-8  # of features that are normalised to a variance of 1


class PairMoments:
    """Running sums, so that memory does not grow with the number of pairs."""

    def __init__(self) -> None:
        self._count = 0
        self._sums = np.zeros(())  # (places, 2 × channels), visible first
        self._products = np.zeros(())

    def add(self, visible: np.ndarray, infrared: np.ndarray) -> None:
        """Take in two (pairs, places, channels) arrays."""
        joined = np.concatenate([visible, infrared], axis=2, dtype=np.float64)
        rows = joined.reshape(-1, joined.shape[2])
        self._count += len(joined)
        self._sums = self._sums + joined.sum(axis=0)
        self._products = self._products + rows.T @ rows

    def means(self) -> np.ndarray:
        """Each modality's mean patch at each place, as (2, places, channels)."""
        return np.stack(np.hsplit(self._sums / self._count, 2))

    def projections(self, dimensions: int, ridge: float) -> np.ndarray:
        """The best correlated directions, weighted by their correlation, as (2, channels, dimensions).

        Each place is centred separately. Otherwise the strongest correlation would only encode the place.
        """
        centred = self._products - self._sums.T @ self._sums / self._count
        covariance = centred / (self._count * len(self._sums))
        channels = len(covariance) // 2
        visible = _whitening(covariance[:channels, :channels], ridge, "colour")
        infrared = _whitening(covariance[channels:, channels:], ridge, "infrared")
        left, correlations, right = np.linalg.svd(visible.T @ covariance[:channels, channels:] @ infrared)
        return (np.stack([visible @ left, infrared @ right.T]) * correlations)[:, :, :dimensions]


def _whitening(covariance: np.ndarray, ridge: float, modality: str) -> np.ndarray:
    variances, directions = np.linalg.eigh(covariance)
    if variances.mean() < _LEAST_VARIANCE:
        raise UserError(f"dense can learn nothing from these pairs: their {modality} images are all alike.")
    return directions / np.sqrt(variances.clip(min=0) + ridge * variances.mean())
