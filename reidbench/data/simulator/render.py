"""The 16 cameras, and what their colour and thermal sensors record of a person at one instant."""

import math
from functools import lru_cache

import cv2
import numpy as np

from reidbench.data.simulator import DARK_CAMERAS
from reidbench.data.simulator.figure import CANVAS, Figure
from reidbench.data.simulator.people import NamedRandom, Part, Person

SHAPE = (128, 64)
_CLOTH = np.isin(np.arange(256), [Part.TOP, Part.SLEEVE, Part.SEAM, Part.PRINT, Part.INNER, Part.BOTTOM])
_COLOUR_BLUR, _COLOUR_NOISE = 0.5, 0.012
_THERMAL_BLUR, _THERMAL_NOISE_CELSIUS = 0.9, 0.08
_DARK_GAIN = 0.025
# Along a track, for each second:
_GAIT_RADIANS, _TURN_RADIANS, _SCENERY_PIXELS = 2 * math.pi * 0.9, 0.15, 80
# Each camera's air temperature in °C. As in ThermalWorld, the cameras are in and around a mall.
_HALLS = {4: 22.5, 5: 21.5, 6: 23.0, 11: 22.0}
_ENTRANCES = {1: 18.0, 3: 19.5, 7: 16.5, 8: 20.5, 10: 17.5, 12: 19.0, 14: 15.5}
_UNDERGROUND_PASSAGES = {2: 16.0, 9: 17.0, 13: 15.0}
_GARDEN = {15: 13.5, 16: 12.0}
_AIR_CELSIUS = _HALLS | _ENTRANCES | _UNDERGROUND_PASSAGES | _GARDEN
_PANORAMA = (160, 640)


class Camera:
    """Its scenery is a panorama: `colours` in RGB from 0 to 1, and `above_air` in °C above the air."""

    def __init__(self, seed: int, number: int) -> None:
        rng = NamedRandom("camera", seed, number)
        height, width = _PANORAMA
        colours = np.empty((height, width, 3), np.float32)
        above_air = np.empty(_PANORAMA, np.float32)
        horizon = int(rng.uniform(0.45, 0.7) * height)
        colours[:horizon], above_air[:horizon] = rng.colour(0.45, 0.85), rng.normal(0.2, 0.3)
        colours[horizon:], above_air[horizon:] = rng.colour(0.3, 0.7), rng.normal(-0.7, 0.4)
        for _ in range(int(rng.uniform(18, 40))):  # doors, pillars, windows and signs; a few are lit and warm
            left, top = int(rng.uniform(0, width)), int(rng.uniform(0, 0.7 * horizon))
            bottom = horizon if rng.happens(0.6) else min(horizon, top + int(rng.uniform(6, 35)))
            celsius = rng.uniform(2, 5) if rng.happens(0.08) else rng.normal(0, 0.7)
            area = slice(top, bottom), slice(left, left + int(rng.uniform(4, 45)))
            colours[area], above_air[area] = rng.colour(0.2, 0.9), celsius
        tile = int(rng.uniform(9, 22))
        colours[horizon::tile] *= 0.8
        colours[horizon:, :: 2 * tile] *= 0.85
        colours *= 1 + 0.05 * rng.smooth_noise((20, 80), _PANORAMA)[..., None]
        above_air += 0.25 * rng.smooth_noise((5, 20), _PANORAMA)
        self.colours = cv2.GaussianBlur(colours, (0, 0), 0.8)
        self.above_air = cv2.GaussianBlur(above_air, (0, 0), 1.5)
        self.bias_celsius = rng.normal(0, 0.25)  # the thermal sensor's calibration error
        self.rgb_gain = np.array([rng.normal(1, 0.05) for _ in range(3)], np.float32) * rng.uniform(0.8, 1.1)
        self.heading = rng.uniform(0, 2 * np.pi)  # the way that most people walk past it


_person = lru_cache(maxsize=2048)(Person)
_camera = lru_cache(maxsize=64)(Camera)


class Instant:
    """The frames of one `track` share their random draws, and `time` moves the walk and the scenery on."""

    def __init__(self, seed: int, identity: str, camera: int, pair: str, track: str, time: float) -> None:
        self._name, self._dark = (seed, pair), camera in DARK_CAMERAS
        self._person, self._camera = _person(seed, identity), _camera(seed, camera)
        visit = NamedRandom("visit", seed, identity, camera)
        rng = NamedRandom("frame", seed, track or pair)
        self._air = _AIR_CELSIUS[camera] + visit.normal(0, 0.6)
        self._daylight = visit.uniform(0.75, 1.15)
        heading = self._camera.heading + math.pi * visit.happens(0.4) + visit.normal(0, 0.5)
        turned = time * NamedRandom("turn", seed, track).normal(0, _TURN_RADIANS) if track else 0.0
        self._figure = Figure(self._person, heading + rng.normal(0, 0.3) + turned, rng, time * _GAIT_RADIANS)
        rows, columns = np.subtract(self._camera.above_air.shape, SHAPE)
        top, left = int(rng.uniform(0, rows)), int(rng.uniform(0, columns))
        walked = round(time * _SCENERY_PIXELS * self._figure.turn)
        left = abs((left + walked + columns) % (2 * columns) - columns)  # the view turns back at the edges
        self._window = slice(top, top + SHAPE[0]), slice(left, left + SHAPE[1])
        self._cover = self._surface(np.arange(len(Part)) != Part.NONE)
        self._cloth = self._surface(_CLOTH)
        self._folds = rng.smooth_noise((22, 16), SHAPE) * self._cloth
        self._rim = 1 - cv2.GaussianBlur(self._cover, (0, 0), 2)  # where the body curves away

    def _surface(self, by_part: np.ndarray) -> np.ndarray:
        """Paint a value on each part and average down to image size. The background counts as zero."""
        table = by_part.astype(np.float32)
        table[Part.NONE] = 0
        return cv2.resize(table.take(self._figure.parts, axis=0), SHAPE[::-1], interpolation=cv2.INTER_AREA)

    def mask(self) -> np.ndarray:
        return (self._cover >= 0.5).astype(np.uint8)

    def colour(self) -> np.ndarray:
        shading = 1 - 0.5 * self._rim + 0.06 * self._folds
        behind = self._camera.colours[self._window] * (1 - self._cover)[..., None]
        scene = self._surface(self._person.colours) * shading[..., None] + behind
        light = self._camera.rgb_gain * (self._daylight * (_DARK_GAIN if self._dark else 1))
        noise = _COLOUR_NOISE * NamedRandom("colour", *self._name).noise(*SHAPE, 3)
        recorded = cv2.GaussianBlur(scene, (0, 0), _COLOUR_BLUR) * light + noise
        return np.clip(255 * recorded + 0.5, 0, 255).astype(np.uint8)

    def celsius(self) -> np.ndarray:
        warmth = self._surface(self._person.warmth)
        contact = 0.16 * self._drape() * self._cloth + 0.09 * self._folds
        warmth = warmth * (1 - 0.15 * self._rim) + contact * warmth * (1 - warmth)
        behind = self._camera.above_air[self._window] * (1 - self._cover)
        scene = self._air + warmth * (self._person.skin_celsius - self._air) + behind
        noise = _THERMAL_NOISE_CELSIUS * NamedRandom("thermal", *self._name).noise(*SHAPE)
        return cv2.GaussianBlur(scene, (0, 0), _THERMAL_BLUR) + self._camera.bias_celsius + noise

    def _drape(self) -> np.ndarray:
        """The person's own pattern of contact, stretched over where they stand."""
        figure, drape = self._figure, self._person.drape
        shrink = SHAPE[0] / CANVAS[0]
        cell = figure.scale * shrink / (len(drape) - 1)
        across = cell * (0.7 if figure.facing > 0 else -0.7)
        placing = np.array([[across, 0, figure.centre * shrink - 2 * across], [0, cell, figure.top * shrink]])
        return cv2.warpAffine(drape, placing, SHAPE[::-1], borderMode=cv2.BORDER_REPLICATE)
