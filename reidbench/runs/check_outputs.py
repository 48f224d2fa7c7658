"""A model's outputs for a few fixed images, which show whether it still computes what it did."""

import numpy as np

from reidbench._util.failures import PLUGIN_ERRORS
from reidbench.data.image import Image
from reidbench.methods.distances import compares_vectors, features
from reidbench.methods.method import Method
from reidbench.methods.model import Model, State
from reidbench.methods.translator import Translator

# As fractions of an output's Euclidean norm. Other hardware rounds differently, and a method that
# thresholds its inputs, or works in 16 bits, enlarges that.
TIGHT, LOOSE = 1e-3, 3e-2


def check_images(calibrated: bool) -> list[Image]:
    """Two striped figures in each modality. Stored weights are checked with these, so they never change."""
    rows, columns = np.mgrid[:128, :64].astype(np.float32)
    visible, infrared = [], []
    for number in (1, 2):
        body = ((rows - 64) / 58) ** 2 + ((columns - 32) / (14 + 5 * number)) ** 2 < 1
        waves = [np.sin(rows * number / (4 + shade) + columns / (7 - shade) + shade) for shade in range(4)]
        *colour, heat = (np.where(body, 0.65 + 0.3 * wave, 0.25 + 0.05 * wave[::-1]) for wave in waves)
        visible.append(Image((np.dstack(colour) * 255).round().astype(np.uint8), "visible"))
        celsius = Image(heat.round(3).astype(np.float32), "infrared").celsius()
        infrared.append(Image.from_celsius(celsius, calibrated))
    return visible + infrared


def check_outputs(model: Model, calibrated: bool) -> State:
    images = check_images(calibrated)
    if isinstance(model, Translator):
        return {"thermal": np.asarray(model.translate(images[:2], 1), np.float32)[..., ::4, ::4]}
    if not isinstance(model, Method):
        return {}
    signatures = list(model.describe(images))
    if compares_vectors(model):
        return {f"{model.metric} vectors": features(signatures).astype(np.float32)}
    return {"distances": np.asarray(model.distances(signatures[:2], signatures[2:]), np.float32)[None]}


def repeatable_outputs(model: Model, calibrated: bool) -> State:
    """Empty for a model that cannot take the check images, or that answers differently each time."""
    try:
        first, second = check_outputs(model, calibrated), check_outputs(model, calibrated)
    except PLUGIN_ERRORS:
        return {}
    return first if agree(first, second, 0) else {}


def agree(expected: State, found: State, tolerance: float) -> bool:
    """Whether each array differs from the expected one by at most this fraction of its norm."""
    pairs = ((array.astype(float), found[name]) for name, array in expected.items())
    return expected.keys() == found.keys() and all(
        then.shape == now.shape and np.linalg.norm(then - now) <= tolerance * np.linalg.norm(then)
        for then, now in pairs
    )
