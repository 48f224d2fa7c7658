"""Small methods for testing the harness. They live in a file so that the cache can fingerprint them."""

from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from reidbench import EmbeddingMethod, Method, NetworkMethod

TINY = {"identities": 12, "train_identities": 8, "val_identities": 2}
CALLS = []


class Thumbnail(EmbeddingMethod):
    reusable = True
    side: int = 8

    def embed(self, images):
        CALLS.append(("embed", len(images)))
        return (
            np.stack([cv2.resize(image.grey(), (self.side, 2 * self.side)).ravel() for image in images]) + 1
        )


class Centred(Thumbnail):
    reusable = True
    needs: ClassVar = ("identities",)
    after_training: ClassVar = ("gain",)
    gain: float = 1

    def fit(self, train, val):
        CALLS.append(("fit", len(train)))
        self._mean = Thumbnail.embed(self, [sample.image for sample in train]).mean(axis=0)

    def state(self):
        return {"mean": self._mean}

    def load_state(self, state):
        self._mean = state["mean"]

    def embed(self, images):
        return super().embed(images) - self.gain * self._mean


class Stacked(Thumbnail):
    reusable = True

    @cached_property
    def parts(self):
        return {"inner": Centred()}

    def fit(self, train, val):
        CALLS.append("stacked")

    def state(self):
        return {}

    def load_state(self, state):
        pass


class General(Method):
    """Thumbnail again, through the general contract."""

    reusable = True

    def describe(self, images):
        CALLS.append(("describe", len(images)))
        return [{"unit": row / np.linalg.norm(row)} for row in Thumbnail().embed(images).astype(float)]

    def distances(self, probes, gallery):
        return np.array([[1 - p["unit"] @ g["unit"] for g in gallery] for p in probes])

    def coarse(self, signature):
        return signature["unit"][None]


class Linear(NetworkMethod):
    reusable = True
    size: tuple[int, int] = (32, 32)
    epochs: float | None = None
    steps: int | None = 40

    def network(self, identities, pretrained):
        import torch
        from torch import nn

        class Network(nn.Module):
            def __init__(self):
                super().__init__()
                layers = [nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, 2), nn.Flatten()]
                self.body = nn.Sequential(*layers, nn.Dropout(0.3), nn.Linear(196, identities))

            def forward(self, visible, infrared):
                return self.body(torch.cat([visible[:, :1], infrared]))

        return Network()

    def losses(self, network, batch):
        import os
        import signal

        from torch.nn.functional import cross_entropy

        CALLS.append("step")
        if str(CALLS.count("step")) == os.environ.get("KILL_AT_STEP"):
            os.kill(os.getpid(), signal.SIGKILL)
        return {
            "identity": cross_entropy(network(batch["visible"], batch["infrared"]), batch["labels"].repeat(2))
        }
