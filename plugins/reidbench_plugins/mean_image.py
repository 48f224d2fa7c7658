"""A trivial translator, as the baseline that any real one should beat."""

from collections.abc import Sequence

import cv2
import numpy as np

from reidbench import Image, Sample, State, Translator

_SIDE = 128


class MeanImage(Translator):
    """Answers every colour image with the mean thermal training image."""

    reusable = True

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        thermals = [sample for sample in train if sample.modality == "infrared"]
        total = np.zeros((_SIDE, _SIDE))
        for sample in thermals:
            total += cv2.resize(sample.image.celsius(), total.shape, interpolation=cv2.INTER_AREA)
        self._mean = (total / len(thermals)).astype(np.float32)

    def state(self) -> State:
        return {"mean": self._mean}

    def load_state(self, state: State) -> None:
        self._mean = state["mean"]

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray:
        return np.tile(self._mean, (len(images), count, 1, 1))
