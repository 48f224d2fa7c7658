"""Crops of made-up figures, which are told apart by their build and the stripes of their clothes."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from reidbench._util.hashing import hashed_number


def figure(person, take=0, size=(32, 64)):
    """Grey bytes. Each `take` of a person has noise of its own."""
    rng = np.random.default_rng(hashed_number(person))
    rows, columns = np.mgrid[-1:1:64j, -1:1:32j]
    lean, girth = rng.uniform(-0.3, 0.3), rng.uniform(0.4, 0.7)
    body = (rows / 0.9) ** 2 + ((columns - lean * rows) / girth) ** 2 < 1
    clothes = cv2.resize(rng.uniform(120, 245, (6, 2)), (32, 64), interpolation=cv2.INTER_NEAREST)
    noise = np.random.default_rng(hashed_number(person, take)).uniform(0, 10, body.shape)
    return cv2.resize((np.where(body, clothes, 30) + noise).astype("u1"), size, interpolation=cv2.INTER_AREA)


def save_figure(path, person, take=0, size=(32, 64), mode="L"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(figure(person, take, size)).convert(mode).save(path)
