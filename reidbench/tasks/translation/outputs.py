"""Check what a translator gives, and bring that to each image's size and to the data's unit."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from reidbench.data.image import NOMINAL_CELSIUS, Image
from reidbench.errors import UserError, unknown
from reidbench.methods.model import Model
from reidbench.methods.translator import Translator

Maps = dict[str, np.ndarray]  # each (V, H, W), in °C: "thermal", and any steps on the way to it
_ALLOWED_CELSIUS = (-40, 40)  # ThermalGAN's S ends there


def translator_in(model: Model) -> Translator:
    translator = model if isinstance(model, Translator) else model.parts["translator"]
    assert isinstance(translator, Translator)
    return translator


def sized_as(images: Sequence[Image], maps: Mapping[str, Any], count: int) -> list[Maps]:
    """Check a translator's answer of `count` variants for each image, and resize it to those images."""
    by_image: list[Maps] = [{} for _ in images]
    for name, given in maps.items():
        arrays = [np.asarray(array, np.float32) for array in given]
        if len(arrays) != len(images) or any(array.ndim != 3 or len(array) != count for array in arrays):
            shape = (len(arrays), *(arrays[0].shape if arrays else ()))
            raise UserError(
                f"The translator gave {name} maps of shape {shape}, not ({len(images)}, {count}, H, W)."
            )
        for found, array, image in zip(by_image, arrays, images, strict=True):
            if not np.isfinite(array).all():
                raise UserError(f"The translator gave {name} maps that hold NaN or infinite values.")
            found[name] = np.stack([cv2.resize(variant, image.pixels.shape[1::-1]) for variant in array])
    return by_image


def in_unit(celsius: np.ndarray, calibrated: bool, step: str = "thermal") -> np.ndarray:
    """Convert °C to the data's unit. Levels end at 0 and 1, as they do in an image file."""
    if calibrated:
        return celsius
    if step == "contrast":  # a difference is scaled, but not shifted
        return celsius / (NOMINAL_CELSIUS[1] - NOMINAL_CELSIUS[0])
    return Image.from_celsius(celsius, False).pixels.clip(0, 1)


def chosen_temperatures(model: Translator, asked: Mapping[Any, Any], calibrated: bool) -> np.ndarray | None:
    """Return a (1, classes) array in °C. A class that the user leaves out keeps its typical value."""
    chosen = dict(model.typical_temperatures())
    if asked and not chosen:
        raise UserError("This translator takes no temperatures. Use --count for several variants.")
    labels = {str(label): label for label in chosen} | {"background": 0}
    if len(chosen) == 2:
        labels["person"] = max(chosen)
    low, high = _ALLOWED_CELSIUS if calibrated else (0, 1)
    for name, text in asked.items():
        if str(name) not in labels:
            raise unknown("class", str(name), labels)
        try:
            value = float(text)
        except ValueError:
            value = np.nan
        if not low <= value <= high:
            scale = "in °C" if calibrated else "since the training data was not calibrated in °C"
            raise UserError(
                f"The temperature of {name} is '{text}'. Give a number from {low} to {high}, {scale}."
            )
        chosen[labels[str(name)]] = float(Image(np.array(value), "infrared", calibrated).celsius())
    return np.array([list(chosen.values())]) if chosen else None
