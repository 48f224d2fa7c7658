"""A plugin in one file. From this folder: reidbench run --method edges:WhitenedEdges --protocol multi-shot"""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from reidbench import EmbeddingMethod, Image, Sample, State


class WhitenedEdges(EmbeddingMethod):
    """Thumbnails of edge strength, standardised with the mean and deviation of their modality."""

    width: Annotated[int, Interval(ge=2, le=256)] = 16
    images: Annotated[int, Interval(ge=2)] = 500  # of each modality, to learn from

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        self._moments = {}
        for modality in ("visible", "infrared"):
            chosen = [sample for sample in train if sample.modality == modality][: self.images]
            edges = np.stack([self._edges(sample.image) for sample in chosen])
            self._moments[modality] = np.stack([edges.mean(axis=0), edges.std(axis=0) + 1e-6])

    def state(self) -> State:
        return self._moments

    def load_state(self, state: State) -> None:
        self._moments = state

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        mean, spread = np.stack([self._moments[image.modality] for image in images], axis=1)
        return (np.stack([self._edges(image) for image in images]) - mean) / spread

    def _edges(self, image: Image) -> np.ndarray:
        thumbnail = cv2.resize(image.grey(), (self.width, 2 * self.width), interpolation=cv2.INTER_AREA)
        return np.sqrt(np.hypot(*np.gradient(thumbnail))).ravel()
