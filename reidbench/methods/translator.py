"""The plugin contract for colour-to-thermal translators."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from reidbench._util import registry
from reidbench.data.image import Image
from reidbench.errors import Undefined
from reidbench.methods.model import Model, Need


class Translator(Model):
    """Turns colour images into plausible thermal ones. Annotated class fields are its parameters.

    Temperatures in and out are on the scale of `Image.celsius()`, which is nominal if the data is not
    calibrated. Only `translate` is required. The other methods are for translators that can be told the
    temperature of each class of object.

    Example:
        ```python
        class BrightIsWarm(Translator):
            def translate(self, images, count):
                celsius = np.stack([15 + 25 * cv2.resize(image.grey(), (64, 128)) for image in images])
                return np.repeat(celsius[:, None], count, axis=1)
        ```
    """

    needs: ClassVar[tuple[Need, ...]] = ("pairs",)

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray | Sequence[np.ndarray]:
        """Make thermal variants of colour images.

        Args:
            images: N colour images.
            count: How many variants to make of each. With 1, give your best guess: the benchmark ranks by it.

        Returns:
            An (N, count, H, W) array in °C, at a size of the translator's choosing. If the sizes differ,
            a list of N (count, H, W) arrays.
        """
        raise Undefined(f"{type(self).__name__} does not define translate().")

    def typical_temperatures(self) -> dict[int, float]:
        """Say which classes `translate_at` takes temperatures for.

        Returns:
            A typical temperature for each mask class, where 0 is the background. Empty if it takes none.
            NaN means that the translator estimates the temperature for each image, unless it is given one.
        """
        return {}

    def variant_temperatures(self, count: int) -> np.ndarray | None:
        """Say which temperatures `translate` uses for its variants.

        Args:
            count: The number of variants.

        Returns:
            A (count, classes) array, or None if the variants do not come from temperatures.
        """
        return None

    def temperatures_of(self, thermal: Image, mask: np.ndarray | None) -> np.ndarray:
        """Measure each class's temperature in a real thermal image.

        Args:
            thermal: The image.
            mask: The class of each pixel, if the data has masks.

        Returns:
            One value for each class of `typical_temperatures`, with NaN for an absent class.
        """
        raise Undefined(f"{type(self).__name__} takes no temperatures.")

    def translate_at(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        """Make thermal images in which each class has a given temperature.

        Args:
            images: N colour images.
            temperatures: An (N, V, classes) array, for V variants of each image. NaN means any.

        Returns:
            (N, V, H, W) arrays by name: `thermal`, and any intermediate steps.
        """
        raise Undefined(f"{type(self).__name__} takes no temperatures.")


def load_translator(name: str, settings: Mapping[str, Any]) -> Translator:
    """Make an unfitted translator, for a method to hold among its `parts`.

    Args:
        name: A registered name, or `module:Class`.
        settings: Its parameter values, and optionally a `preset`.

    Returns:
        The translator. The run fits it before the method that holds it.

    Example:
        >>> load_translator("mean-image", {}).needs
        ('pairs',)
    """
    cls = registry.load_class("translator", name, Translator)
    return cls.configured(cls.with_preset(settings)[1])
