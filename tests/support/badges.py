"""People whose images are a pattern of their own, with noise, and a method that reads it. They are quick."""

from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import PIL.Image

from reidbench import EmbeddingMethod

_ROWS, _COLUMNS = np.mgrid[:64, :32]
_FIGURE = np.float32(np.where(((_ROWS - 32) / 30) ** 2 + ((_COLUMNS - 16) / 9) ** 2 < 1, 180, 70))


def save(folder, person, modality, take, contrast=1.0):
    """Write one image. Another `contrast` stands for another camera."""
    pattern = np.random.default_rng(person).normal(size=(4, 4))
    pattern += np.random.default_rng([person, take, len(modality)]).normal(0, 0.7, (4, 4))
    pixels = contrast * (_FIGURE + 16 * cv2.resize(pattern, (32, 64), interpolation=cv2.INTER_LINEAR))
    path = Path(folder, modality, f"{person}_{take}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return path


def people(folder, takes=2, **splits):
    """A manifest, with each split's people given as a range of numbers."""
    rows = [
        f"{save(folder, person, modality, take).relative_to(folder).as_posix()},{person},{modality},{split}"
        for split, numbers in splits.items()
        for person in numbers
        for modality in ("visible", "infrared")
        for take in range(takes)
    ]
    Path(folder, "manifest.csv").write_text("\n".join(["path,identity,modality,split", *rows]))
    return Path(folder)


class Badge(EmbeddingMethod):
    """Reads the pattern that both modalities show."""

    after_training: ClassVar = ("gain",)
    gain: float = 1

    def embed(self, images):
        patterns = [cv2.resize(image.grey(), (32, 64)) - _FIGURE / 255 for image in images]
        return np.stack([cv2.resize(own, (4, 4), interpolation=cv2.INTER_AREA).ravel() for own in patterns])


class LearntBadge(Badge):
    def fit(self, train, val):
        pass

    def state(self):
        return {"nothing": np.zeros(1)}

    def load_state(self, state):
        pass
