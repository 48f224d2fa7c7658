"""Call a translator, check what it gives, and bring that to each image's own size."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from reidbench._util import registry
from reidbench.data.image import Image
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.methods.model import Model
from reidbench.methods.translator import Translator
from reidbench.runs.model_spec import kind_name
from reidbench.runs.weights import Weights

Maps = dict[str, np.ndarray]  # each (V, H, W), in °C: "thermal", and any steps on the way to it
_PART = "translator"
_USUAL_TRANSLATOR = "thermalgan"


def default_translator(weights: Weights | None) -> str:
    """The one that the weights name, or without weights the usual one."""
    if weights is None:
        return _USUAL_TRANSLATOR
    name, kind = weights.method.reference, kind_name(kind_of(weights))
    if weights.kind != kind:
        raise UserError(
            f"{weights.path} holds the method '{name}', which has no translator. "
            "`reidbench train --translator` makes weights that translate."
        )
    if name not in registry.registered(kind):  # a file never chooses what is imported
        raise UserError(
            f"{weights.path} belongs to '{name}', which is not the name of an installed {kind}. "
            f"Install its plugin or, if you trust that code, add --translator {shlex.quote(name)}."
        )
    return name


def kind_of(weights: Weights | None) -> type[Model]:
    """The weights of a whole method serve too, when it has a translator among its parts."""
    names = weights.state if weights else {}
    return Method if any(name.startswith(f"{_PART}/") for name in names) else Translator


def translator_in(model: Model) -> Translator:
    translator = model if isinstance(model, Translator) else model.parts[_PART]
    assert isinstance(translator, Translator)
    return translator


def variants(
    translator: Translator, images: Sequence[Image], count: int, sized_as: Sequence[Image] = ()
) -> list[Maps]:
    return _by_image({"thermal": translator.translate(images, count)}, sized_as or images, count)


def at_temperatures(
    translator: Translator, images: Sequence[Image], temperatures: np.ndarray, sized_as: Sequence[Image] = ()
) -> list[Maps]:
    """From (images, variants, classes) temperatures."""
    return _by_image(translator.translate_at(images, temperatures), sized_as or images, temperatures.shape[1])


def _by_image(maps: Mapping[str, Any], images: Sequence[Image], count: int) -> list[Maps]:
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
