"""Pose a person and draw which part of them covers each pixel."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from reidbench.data.simulator.people import NamedRandom, Part, Person

CANVAS = (256, 128)  # twice the image's size, for smooth edges
_SHOULDER = 0.185
_SUBPIXEL_BITS = 4

Point = tuple[float, float, float]  # to the person's side, down from the crown, forwards


class Figure:
    """`parts` is the drawing. A body of height 1 has its crown at `top` and is `scale` pixels tall."""

    def __init__(self, person: Person, yaw: float, rng: NamedRandom, gait: float = 0.0) -> None:
        """`gait` is how far the walk has gone on, in radians of its cycle."""
        self.person = person
        self.facing, self.turn = math.cos(yaw), math.sin(yaw)
        self.stride = rng.uniform(0.15, 1) * math.sin(rng.uniform(0, 2 * math.pi) + gait)
        self.elbows = {side: rng.uniform(0.1, 0.5) + 1.1 * rng.happens(0.12) for side in (-1, 1)}
        self.lean = rng.normal(0, 0.02)
        # A detector's box never fits exactly.
        self.scale = CANVAS[0] * rng.uniform(0.86, 0.96)
        self.top = (CANVAS[0] - self.scale) * rng.uniform(0.25, 0.75)
        self.centre = CANVAS[1] * rng.normal(0.5, 0.03)
        self.parts = np.zeros(CANVAS, np.uint8)
        self._draw()

    def _draw(self) -> None:
        near = 1 if self.turn < 0 else -1
        side_on = abs(self.turn) > 0.45
        on_far_side = side_on and self.person.bag_side != near
        bag_behind = self.facing > 0 if self.person.bag == "backpack" else on_far_side
        if bag_behind:
            self._bag()
        if side_on:
            self._arm(-near)
        self._leg(-near)
        self._leg(near)
        self._torso()
        self._head()
        if not side_on:
            self._arm(-near)
        self._arm(near)
        if not bag_behind:
            self._bag()

    def _pixel(self, point: Sequence[float], shift: float = 0) -> tuple[int, int]:
        side, down, forward = point
        across = side * self.facing + forward * self.turn + self.lean * (0.5 - down) + shift
        unit = 1 << _SUBPIXEL_BITS
        return round((self.centre + across * self.scale) * unit), round((self.top + down * self.scale) * unit)

    def _half_width(self, width: float, depth: float) -> float:
        return math.hypot(width * self.facing, depth * self.turn)

    def _limb(self, part: Part, start: Sequence[float], end: Sequence[float], radius: float) -> None:
        thickness = max(1, round(2 * radius * self.scale))
        cv2.line(self.parts, self._pixel(start), self._pixel(end), int(part), thickness, shift=_SUBPIXEL_BITS)

    def _oval(
        self, part: Part, centre: Point, radii: tuple[float, float], arc: tuple[int, int] = (0, 360)
    ) -> None:
        axes = [round(radius * self.scale * (1 << _SUBPIXEL_BITS)) for radius in radii]
        cv2.ellipse(self.parts, self._pixel(centre), axes, 0, *arc, int(part), -1, shift=_SUBPIXEL_BITS)

    def _column(
        self, part: Part, rings: Sequence[tuple[float, float, float]], side: float = 0, forward: float = 0
    ) -> None:
        """An upright solid, from its (down, half width, half depth) cross-sections."""
        edges = [((side, down, forward), self._half_width(width, depth)) for down, width, depth in rings]
        outline = [self._pixel(p, -w) for p, w in edges] + [self._pixel(p, w) for p, w in edges[::-1]]
        cv2.fillPoly(self.parts, [np.array(outline, np.int32)], int(part), shift=_SUBPIXEL_BITS)

    def _jointed(self, part: Part, joints: np.ndarray, radii: tuple[float, float], extent: float = 1) -> None:
        """The first `extent` of a two-bone limb."""
        for bone, radius in enumerate(radii):
            share = min(1, 2 * extent - bone)
            if share > 0:
                start, end = joints[bone], joints[bone + 1]
                self._limb(part, start, start + share * (end - start), radius)

    @staticmethod
    def _chain(root: Point, bone: float, angles: tuple[float, float], splay: float) -> np.ndarray:
        steps = [(splay, bone * math.cos(angle), bone * math.sin(angle)) for angle in angles]
        return np.cumsum([root, *steps], axis=0)

    def _leg(self, side: int) -> None:
        person, swing = self.person, 0.36 * self.stride * side
        hip = (side * person.hips * 0.52, person.waist + 0.04, 0)
        angles = swing, swing - 0.08 - max(0, -swing)
        joints = self._chain(hip, (0.92 - person.waist) / 2, angles, side * 0.003)
        thigh, calf = 0.04 * person.limbs, 0.027 * person.limbs
        self._jointed(Part.LEG, joints, (thigh, calf))
        if person.bottom != "skirt":
            slack = {"leggings": 0.001, "jeans": 0.005}.get(person.bottom, 0.011)
            self._jointed(Part.BOTTOM, joints, (thigh + slack / 2, calf + slack), person.trouser - 0.06)
        ankle = joints[2]
        if person.shoes == "boots":
            self._limb(Part.SHOE, ankle, ankle + 0.42 * (joints[1] - ankle), calf + 0.006)
        sole = ankle + np.array([0, 0.018, 0])
        self._limb(Part.SHOE, sole, sole + np.array([side * 0.012, 0.004, 0.06]), 0.021)

    def _arm_joints(self, side: int) -> np.ndarray:
        swing = -0.4 * self.stride * side
        shoulder = (side * (self.person.shoulders + self.person.bulk / 2), _SHOULDER + 0.025, 0)
        return self._chain(shoulder, 0.155, (swing, swing + self.elbows[side]), side * 0.012)

    def _arm(self, side: int) -> None:
        person, joints = self.person, self._arm_joints(side)
        upper, lower = 0.025 * person.limbs, 0.02 * person.limbs
        self._jointed(Part.ARM, joints, (upper, lower))
        slack = 0.003 + 0.6 * person.bulk
        self._jointed(Part.SLEEVE, joints, (upper + slack, lower + slack), 0.93 * person.sleeve)
        self._limb(Part.HAND, joints[2], joints[2] + 0.2 * (joints[2] - joints[1]), 0.018)

    def _torso(self) -> None:
        person = self.person
        waist, hem, hips, depth, bulk = person.waist, person.hem, person.hips, person.depth, person.bulk
        lower = (waist + 0.09, hips, depth)
        if person.bottom == "skirt":
            lower = (waist + 0.48 * person.trouser, hips * 1.35, depth * 1.55)
        self._column(Part.BOTTOM, [(waist - 0.04, hips * 0.93, depth * 0.95), lower])
        flare = 0.12 * max(0, hem - waist)
        rings = [
            (_SHOULDER - 0.028, 0.03, 0.03),
            (_SHOULDER, person.shoulders + bulk, depth * 0.8 + bulk),
            (0.29, person.shoulders * 0.92 + bulk, depth * 1.05 + bulk),
            (0.41, hips * 0.92 + bulk, depth + bulk),
            (hem, hips + bulk + flare, depth + bulk + flare),
        ]
        self._column(Part.TOP, rings)
        self._decorate_top()
        if self.facing > 0.1:
            front = 0.85 * depth
            if person.open_front:
                rings = [(0.165, 0.028, 0.004), (min(hem, waist), 0.04, 0.004)]
                self._column(Part.INNER, rings, forward=front)
            elif person.top in ("shirt", "jacket", "coat", "puffer"):
                self._limb(Part.SEAM, (0, 0.18, front), (0, hem - 0.005, front), 0.004)
        if person.top == "hoodie":
            self._oval(Part.SLEEVE, (0, 0.165, -0.035), (0.066, 0.036))
        if person.bag == "backpack" and self.facing > 0:
            for side in (-1, 1):
                self._limb(Part.BAG, (side * 0.06, 0.175, 0.02), (side * 0.078, 0.35, 0.04), 0.009)
        elif person.bag == "shoulder":
            side = person.bag_side
            self._limb(Part.BAG, (-side * 0.06, 0.175, 0), (side * hips, waist, 0), 0.006)

    def _decorate_top(self) -> None:
        person = self.person
        down = ((np.arange(CANVAS[0]) - self.top) / self.scale)[:, None]
        if person.top == "puffer":
            self.parts[(self.parts == Part.TOP) & (down % 0.06 < 0.011)] = Part.SEAM
        elif person.pattern in ("stripes", "band"):
            rows = down % 0.05 < 0.022 if person.pattern == "stripes" else abs(down - 0.28) < 0.04
            self.parts[(self.parts == Part.TOP) & rows] = Part.PRINT
        elif person.pattern == "logo" and self.facing > 0.3:
            self._oval(Part.PRINT, (0, 0.29, 0.7 * person.depth), (0.045 * self.facing, 0.04))

    def _head(self) -> None:
        person, tall = self.person, self.person.head
        wide, middle = 0.74 * tall, tall + 0.008
        fall = {"bob": 0.15, "long": 0.27}.get(person.hair)

        def back_hair() -> None:
            if fall:
                rings = [(middle, wide * 1.15, wide * 0.8), (fall, wide * 1.1, 0.03)]
                self._column(Part.HAIR, rings, forward=-0.028)
            elif person.hair == "ponytail":
                self._limb(Part.HAIR, (0, middle, -wide * 1.2), (0, 0.2, -wide * 1.5), 0.015)

        if self.facing > 0.3 and fall:
            torso = self.parts.copy()
            back_hair()
            np.copyto(self.parts, torso, where=torso != Part.NONE)
        elif self.facing > 0.3:
            back_hair()
        self._limb(Part.FACE, (0, middle, 0), (0, 0.155, 0.004), 0.026)
        if person.scarf:
            self._oval(Part.SCARF, (0, 0.16, 0.005), (0.058, 0.03))
        self._oval(Part.HAIR, (0, middle - 0.005, -0.004), (wide * 1.08, tall))
        showing = (1 + self.facing) / 2
        if showing > 0.15:
            self._oval(Part.FACE, (0, middle + 0.014, 0.4 * wide), (0.9 * wide * showing**0.6, 0.78 * tall))
            if person.glasses:
                rings = [(middle + down, wide * 0.85, 0.018) for down in (-0.004, 0.012)]
                self._column(Part.GLASSES, rings, forward=0.028)
        if self.facing <= 0.3:
            back_hair()
        if person.hat != "none":
            crown = 0.95 * tall if person.hat == "beanie" else 0.75 * tall
            self._oval(Part.HAT, (0, middle - 0.016, 0), (wide * 1.16, crown), (180, 360))
        if person.hat == "cap":
            self._limb(Part.HAT, (0, middle - 0.02, 0), (0, middle - 0.016, 1.8 * wide), 0.006)

    def _bag(self) -> None:
        person, size, side = self.person, self.person.bag_size, self.person.bag_side
        if person.bag == "backpack":
            rings = [(0.195, 0.05, 0.02), (0.23, 0.075, 0.042), (0.22 + 0.21 * size, 0.08, 0.048)]
            self._column(Part.BAG, rings, forward=-person.depth - 0.035)
        elif person.bag == "shoulder":
            rings = [(person.waist + down * size, 0.035 * size, 0.07 * size) for down in (-0.03, 0.08)]
            self._column(Part.BAG, rings, side * (person.hips + 0.035))
        elif person.bag == "hand":
            across, down, forward = self._arm_joints(side)[2]
            rings = [(down + 0.04, 0.022, 0.05 * size), (down + 0.04 + 0.15 * size, 0.036, 0.075 * size)]
            self._column(Part.BAG, rings, across, forward)
