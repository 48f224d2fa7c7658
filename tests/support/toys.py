"""Cheap methods, sound and faulty. Those that log or stall do so through files in TOYS_FOLDER."""

import os
import time
from pathlib import Path

import numpy as np

from reidbench import EmbeddingMethod, Method

TINY = {"identities": 6, "pairs": 36, "train_identities": 2, "val_identities": 0}


def thumbnails(images, step=8):
    return np.stack([np.abs(np.diff(image.grey()[::step, ::step])).ravel() for image in images])


class Thumbnail(EmbeddingMethod):
    reusable = True
    step: int = 8

    def embed(self, images):
        return thumbnails(images, self.step)


class Constant(EmbeddingMethod):
    def embed(self, images):
        return np.ones((len(images), 3))


class Learner(EmbeddingMethod):
    """Its projection depends on the seed and on the training images."""

    reusable = True
    size: int = 8
    start_from: Path | None = None

    def fit(self, train, val):
        if folder := os.environ.get("TOYS_FOLDER"):
            Path(folder, f"fit-{os.getpid()}-{time.time_ns()}").touch()
        mean = thumbnails([sample.image for sample in train[:4]], 2).mean()
        self._projection = np.random.default_rng(self.context.seed).normal(
            mean, size=(128 // 8 * 7, self.size)
        )

    def state(self):
        return {"projection": self._projection}

    def load_state(self, state):
        self._projection = state["projection"]

    def embed(self, images):
        edges = [np.resize(thumbnails([image]), len(self._projection)) for image in images]
        return np.stack(edges) @ self._projection


class Stalls(Learner):
    """The first process to train it writes down its id, and waits to be killed."""

    reusable = True

    def fit(self, train, val):
        folder = Path(os.environ["TOYS_FOLDER"])
        try:
            (folder / "stalled").mkdir()
        except FileExistsError:
            return super().fit(train, val)
        (folder / "stalled" / str(os.getpid())).touch()
        time.sleep(120)


class Crashes(Thumbnail):
    def embed(self, images):
        print("noise on standard output")
        return 1 / 0


class DropsOne(Thumbnail):
    def embed(self, images):
        return thumbnails(images)[1:]


class Transposed(Method):
    def describe(self, images):
        return list(thumbnails(images))

    def distances(self, probes, gallery):
        return np.linalg.norm(np.stack(gallery)[:, None] - np.stack(probes), axis=2)


class NormalisesTheBlock(Transposed):
    def distances(self, probes, gallery):
        block = super().distances(probes, gallery).T
        return block / block.sum()


class NotFinite(Thumbnail):
    def embed(self, images):
        return thumbnails(images) * np.nan


class Noisy(Thumbnail):
    def embed(self, images):
        return thumbnails(images) * np.random.default_rng().normal(1, 0.001)


class CentresTheBatch(Thumbnail):
    def embed(self, images):
        return thumbnails(images) - thumbnails(images).mean(axis=0) / 2


class SortsByModality(Thumbnail):
    def embed(self, images):
        return thumbnails(sorted(images, key=lambda image: image.modality == "infrared"))


class Scribbles(Thumbnail):
    def embed(self, images):
        for image in images:
            image.pixels[0] = 0
        return thumbnails(images)


class RoundsByBatch(Thumbnail):
    """Errs as bfloat16 does: by up to 2⁻⁸ of each value, and differently for each batch size."""

    def embed(self, images):
        exact = thumbnails(images)
        return exact * (1 + np.random.default_rng(len(images)).uniform(-1, 1, exact.shape) / 256)


class Forgets(Learner):
    def load_state(self, state):
        self._projection = np.ones_like(state["projection"])


class IgnoresTheSeed(Learner):
    def fit(self, train, val):
        self._projection = np.random.default_rng().normal(size=(112, 8))


class KeepsAList(Learner):
    def state(self):
        return {"projection": self._projection.tolist()}


class NeedsAWord(Learner):
    needs = "identities"


class Stateless(Learner):
    def state(self):
        return None
