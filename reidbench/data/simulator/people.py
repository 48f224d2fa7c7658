"""Draw a person at random: build, hair, clothes and bag, and how each surface looks and insulates."""

import math
import random
from enum import IntEnum
from functools import cache

import cv2
import numpy as np

from reidbench._util.hashing import hashed_number

Part = IntEnum(
    "Part",
    "NONE FACE HAIR HAT GLASSES SCARF TOP SLEEVE INNER SEAM PRINT ARM HAND BOTTOM LEG SHOE BAG",
    start=0,
)

# Typical insulation in clo. Each person's is this times a factor that no camera sees in colour.
_LIGHT_TOPS = {"vest": 0.22, "tee": 0.3, "shirt": 0.42}
_WARM_TOPS = {"sweater": 0.85, "hoodie": 1.05, "jacket": 1.5, "coat": 2.3, "puffer": 3.8}
_BOTTOMS = {"shorts": 0.6, "skirt": 1.1, "leggings": 0.3, "jeans": 0.65, "trousers": 0.95}
_SHOES = {"sandals": 0.25, "trainers": 1.3, "boots": 2.6}
_HAIR = {"bald": 0.08, "short": 0.4, "bob": 0.8, "long": 0.95, "ponytail": 0.65}
_HATS = {"none": 1.0, "cap": 1.1, "beanie": 1.7}
_INSULATION = _LIGHT_TOPS | _WARM_TOPS | _BOTTOMS | _SHOES | _HAIR | _HATS
_HIDDEN_SPREAD = 0.25  # deviation of the factor's logarithm
_AIR_LAYER = 0.75  # clo of the still air around a body
_BULK = {"sweater": 0.004, "hoodie": 0.008, "jacket": 0.009, "coat": 0.011, "puffer": 0.02}


class NamedRandom:
    """A generator that is seeded by a name, so that no draw depends on the order of reading."""

    def __init__(self, *name: object) -> None:
        self._next = random.Random(hashed_number(*name)).random  # Python never changes this stream

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self._next()

    def normal(self, mean: float, deviation: float) -> float:
        """Bell-shaped, and never past three deviations."""
        return mean + 2 * deviation * (self._next() + self._next() + self._next() - 1.5)

    def happens(self, probability: float) -> bool:
        return self._next() < probability

    def pick(self, **weights: float) -> str:
        bounds = np.cumsum(list(weights.values()))
        return list(weights)[int(np.searchsorted(bounds, self.uniform(0, bounds[-1])))]

    def colour(self, low: float = 0.06, high: float = 0.92) -> np.ndarray:
        level, vividness = self.uniform(low, high), self.uniform(0, 1) ** 2
        return np.array([level * (1 - vividness * self._next()) for _ in range(3)], np.float32)

    def noise(self, *shape: int) -> np.ndarray:
        """Unit Gaussian noise: a slice of one long sample, which is far cheaper than a fresh draw."""
        size = int(np.prod(shape))
        start = int(self.uniform(0, len(_gaussian_sample()) - size))
        return _gaussian_sample()[start : start + size].reshape(shape)

    def smooth_noise(self, cells: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
        return cv2.resize(self.noise(*cells), shape[::-1], interpolation=cv2.INTER_CUBIC)


@cache
def _gaussian_sample() -> np.ndarray:
    # NumPy freezes RandomState's stream, and not Generator's.
    return np.random.RandomState(0).standard_normal(1 << 21).astype(np.float32)


class Person:
    """Lengths are fractions of the person's height. Keep the draws in this order, or every person changes."""

    def __init__(self, seed: int, identity: str) -> None:
        rng = NamedRandom("person", seed, identity)
        top = rng.pick(vest=5, tee=15, shirt=14, sweater=14, hoodie=12, jacket=17, coat=10, puffer=13)
        self.top, is_light = top, top in _LIGHT_TOPS
        self.bottom = rng.pick(shorts=25 if is_light else 4, skirt=14, leggings=14, jeans=34, trousers=26)
        self.shoes = rng.pick(sandals=25 if is_light else 2, trainers=55, boots=30)
        self.hair = rng.pick(bald=8, short=42, bob=15, long=22, ponytail=13)
        self.hat = rng.pick(none=78, cap=11, beanie=11)
        self.gloves = not is_light and rng.happens(0.15)
        girth = rng.normal(1, 0.11)
        self.waist = rng.normal(0.48, 0.015)
        short_bottoms = {"shorts": rng.uniform(0.3, 0.5), "skirt": rng.uniform(0.35, 0.8)}
        self.trouser = short_bottoms.get(self.bottom, 0.97)  # how much of the leg is covered
        self.head = rng.normal(0.066, 0.003)
        self.shoulders = rng.normal(0.108, 0.008) * girth**0.6
        self.hips = rng.normal(0.092, 0.007) * girth
        self.depth = 0.068 * girth**1.4
        self.limbs = girth * rng.normal(1, 0.05)
        self.hem = self.waist + (rng.uniform(0.14, 0.26) if top == "coat" else rng.uniform(-0.03, 0.07))
        short_sleeves = {"vest": 0, "tee": rng.uniform(0.25, 0.42), "shirt": rng.uniform(0.6, 1)}
        self.sleeve = short_sleeves.get(top, 1)  # how much of the arm is covered
        self.bulk = _BULK.get(top, 0)
        self.bag = rng.pick(none=45, backpack=22, shoulder=20, hand=13)
        self.bag_side = 1 if rng.happens(0.5) else -1
        self.bag_size = rng.uniform(0.8, 1.25)
        self.pattern = rng.pick(plain=60, stripes=16, logo=14, band=10) if top != "puffer" else "plain"
        self.open_front = top in ("jacket", "coat", "puffer", "hoodie") and rng.happens(0.4)
        self.scarf = not is_light and rng.happens(0.22)
        self.glasses = rng.happens(0.25)
        self.skin_celsius = rng.normal(34.6, 0.45)
        self.colours = self._colours(rng)  # RGB from 0 to 1, by Part
        self.warmth = self._warmth(rng)  # by Part, from the air's temperature (0) to the skin's (1)
        self.drape = rng.noise(10, 5)  # where the clothes touch the body or hang loose; unseen in colour

    def _colours(self, rng: NamedRandom) -> np.ndarray:
        colours = np.stack([rng.colour() for _ in Part])
        skin = rng.uniform(0.4, 0.97) * np.array([1, 0.77, 0.63])
        colours[[Part.FACE, Part.ARM, Part.LEG, Part.HAIR]] = skin
        if self.hair != "bald":
            colours[Part.HAIR] = rng.uniform(0.25, 0.9) ** 2 * np.array([1, 0.78, 0.5])
        colours[Part.GLASSES] = 0.08
        colours[Part.SLEEVE] = colours[Part.TOP]
        colours[Part.SEAM] = 0.6 * colours[Part.TOP]
        if not self.gloves:
            colours[Part.HAND] = skin
        if self.bottom == "jeans":
            colours[Part.BOTTOM] = rng.uniform(0.3, 0.8) * np.array([0.45, 0.6, 0.9])
        elif self.bottom == "leggings":
            colours[Part.BOTTOM] = rng.colour(0.05, 0.35)
        if self.shoes != "trainers":
            colours[Part.SHOE] = 0.8 * skin if self.shoes == "sandals" else rng.colour(0.05, 0.4)
        return colours

    def _warmth(self, rng: NamedRandom) -> np.ndarray:
        clo = np.ones(len(Part))
        clo[[Part.FACE, Part.ARM, Part.LEG, Part.HAND]] = 0.04, 0.1, 0.16, 1.2 if self.gloves else 0.2
        clo[[Part.GLASSES, Part.SCARF, Part.INNER, Part.BAG]] = 2.5, 1.9, 0.35, 9
        worn = [Part.TOP, Part.BOTTOM, Part.SHOE, Part.HAIR, Part.HAT]
        clo[worn] = [_INSULATION[kind] for kind in (self.top, self.bottom, self.shoes, self.hair, self.hat)]
        clo *= [math.exp(rng.normal(0, _HIDDEN_SPREAD)) for _ in Part]
        # Dye does not insulate, and stitching lets heat through.
        clo[[Part.PRINT, Part.SLEEVE, Part.SEAM]] = clo[Part.TOP] * np.array([1, 1.15, 0.55])
        return (_AIR_LAYER / (_AIR_LAYER + clo)).astype(np.float32)
