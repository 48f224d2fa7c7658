"""Pictures that show nothing, of many kinds, as RGB bytes."""

import cv2
import numpy as np


def _bytes(values):
    values = np.atleast_3d(values).round().clip(0, 255).astype("u1")
    return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)))


def as_jpeg(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def noise_and_blanks(rng, height=128, width=64):
    """Map the name of each kind to one picture of it."""
    shape, size = (height, width), (width, height)
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    angle, level = rng.uniform(0, 2 * np.pi), rng.uniform(20, 230)
    slope = (np.cos(angle) * x + np.sin(angle) * y) / 1.42
    kinds = {
        "black": np.zeros(shape),
        "white": np.full(shape, 255.0),
        "one colour": np.ones((*shape, 3)) * rng.uniform(0, 255, 3),
        "uniform noise": rng.uniform(0, 255, (*shape, 3)),
        "grey noise": rng.uniform(0, 255, shape),
        "Gaussian noise": rng.normal(128, 40, (*shape, 3)),
        "binary noise": 255.0 * (rng.random(shape) < 0.5),
        "salt and pepper": np.where(rng.random(shape) < 0.03, 255 * rng.integers(2, size=shape), level),
        "sensor noise": rng.normal(level, 1.5, (*shape, 3)),
        "dark sensor noise": rng.poisson(rng.uniform(0.3, 6), (*shape, 3)).astype(float),
        "column noise": rng.normal(level, 2, shape) + rng.normal(0, 3, width),
        "row noise": rng.normal(level, 2, shape) + rng.normal(0, 3, (height, 1)),
        "blurred noise": cv2.GaussianBlur(rng.uniform(0, 255, shape), (0, 0), height / 100),
        "gradient": 128 + 127 * slope,
        "upright gradient": 255 * ((y + 1) / 2) ** rng.uniform(0.4, 2.5),
        "faint gradient": level + 4 * slope,
        "noisy gradient": 128 + 100 * slope + rng.normal(0, 5, shape),
        "vignette": 200 - 60 * (x**2 + y**2) + rng.normal(0, 2, shape),
        "radial gradient": 255 - 180 * np.hypot(x, y),
        "shrunk noise": cv2.resize(
            rng.uniform(0, 255, (4 * height, 4 * width)), size, None, 0, 0, cv2.INTER_AREA
        ),
    }
    for rows in (64, 32, 16):
        for name, kind in (("smoothly", cv2.INTER_CUBIC), ("in blocks", cv2.INTER_NEAREST)):
            small = rng.uniform(0, 255, (rows, rows // 2, 3))
            kinds[f"{rows} rows of noise enlarged {name}"] = cv2.resize(small, size, interpolation=kind)
    pictures = {name: _bytes(values) for name, values in kinds.items()}
    saved = {f"{name}, JPEG {q}": as_jpeg(own, q) for name, own in pictures.items() for q in (90, 50)}
    return pictures | saved
