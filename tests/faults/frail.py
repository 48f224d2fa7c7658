"""Cheap methods that use every part of the cache."""

import cv2
import numpy as np

from reidbench import EmbeddingMethod, NetworkMethod
from reidbench.methods.network import InputLength


class Thumbnail(EmbeddingMethod):
    reusable = True

    def embed(self, images):
        return np.stack([cv2.resize(image.grey(), (4, 8)).ravel() for image in images]) + 1


class Blind(EmbeddingMethod):
    def embed(self, images):
        return np.ones((len(images), 2))


class Centred(Thumbnail):
    reusable = True

    def fit(self, train, val):
        self._mean = super().embed([sample.image for sample in train]).mean(axis=0)

    def state(self):
        return {"mean": self._mean}

    def load_state(self, state):
        self._mean = state["mean"]

    def embed(self, images):
        return super().embed(images) - self._mean


class Network(NetworkMethod):
    reusable = True
    size: tuple[InputLength, InputLength] = (32, 32)
    steps: int | None = 4

    def network(self, identities, pretrained):
        import torch

        class Linear(torch.nn.Linear):
            def forward(self, visible, infrared):
                return super().forward(torch.cat([visible[:, :1], infrared]).flatten(1))

        return Linear(32 * 32, identities)

    def losses(self, network, batch):
        from torch.nn.functional import cross_entropy

        scores = network(batch["visible"], batch["infrared"])
        return {"identity": cross_entropy(scores, batch["labels"].repeat(2))}
