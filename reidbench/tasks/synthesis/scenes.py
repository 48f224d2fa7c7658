"""Fill backgrounds with new people, and write them as YOLO frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench._util.progress import progress
from reidbench._util.threads import ahead
from reidbench.data.image import resized
from reidbench.errors import UserError
from reidbench.tasks.synthesis.blending import blended, find_foreground, with_channels
from reidbench.tasks.synthesis.synthesiser import Interpolations, Synthesiser
from reidbench.tasks.synthesis.yolo import LabelledFrame
from reidbench.video.boxes import label_text, overlaps

_FRAMES_AT_ONCE = 32
_MOST_HIDDEN = 0.3  # of a person's crop, by another's
_ATTEMPTS = 100
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


class Scene(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray = np.empty((0, 4))  # corners, in pixels


class Plan(NamedTuple):
    base: Scene
    interpolations: Interpolations  # from far to near
    windows: np.ndarray  # (N, 4) corners, in pixels


def plan(
    synthesiser: Synthesiser,
    backgrounds: Sequence[np.ndarray],
    number: int,
    attempt: int,
    sparse: Scene | None = None,
) -> Plan:
    """Choose people and places from the seed and the frame's number. A `sparse` scene is only topped up."""
    rng = np.random.default_rng(hashed_number(synthesiser.context.seed, "scene", number, attempt))
    base = sparse or Scene(backgrounds[int(rng.integers(len(backgrounds)))])
    fewest, most = synthesiser.people
    wanted = fewest - len(base.boxes) if sparse else int(rng.integers(fewest, most + 1))
    # Draw spare people, since those who would hide another are dropped.
    interpolations = synthesiser.draw_interpolations(3 * max(wanted, len(base.boxes)), rng)
    places, extents = synthesiser.places(interpolations, rng), synthesiser.extents(interpolations)
    frame = np.array(base.pixels.shape[1::-1])
    # The height moves with the position, so it follows the scene's perspective.
    sizes = (places[:, 2:] * frame[1] * extents[:, ::-1] / extents[:, :1]).round().clip(3, frame)
    corners = (places[:, :2] * frame - sizes / 2).round().clip(0, frame - sizes)
    windows = np.hstack([corners, corners + sizes]).astype(int)
    everyone = np.vstack([windows, base.boxes])
    hidden = overlaps(everyone, everyone) > _MOST_HIDDEN
    chosen, there = list[int](), range(len(windows), len(everyone))
    for index, clashes in enumerate((hidden | hidden.T)[: len(windows)].tolist()):
        if len(chosen) < wanted and not any(clashes[other] for other in (*chosen, *there)):
            chosen.append(index)
    chosen.sort(key=lambda index: windows[index, 3])
    return Plan(base, Interpolations(*(part[chosen] for part in interpolations)), windows[chosen])


def compose(synthesiser: Synthesiser, planned: Plan, people: Sequence[np.ndarray]) -> Scene:
    pixels, boxes = planned.base.pixels.copy(), list(planned.base.boxes)
    for person, (left, top, right, bottom) in zip(people, planned.windows.tolist(), strict=True):
        crop = np.atleast_3d(resized(person, (bottom - top, right - left)))
        crop = with_channels(crop, min(crop.shape[2], pixels.shape[2]))
        target = pixels[top:bottom, left:right]
        foreground = find_foreground(crop)
        drawn = foreground and blended(crop, foreground, target.astype(np.float32), synthesiser.blend)
        if foreground and drawn is not None:
            target[:] = drawn + 0.5
            boxes.append(foreground.box + synthesiser.box_margins * len(crop) + [left, top, left, top])
    return Scene(pixels, np.reshape(boxes, (-1, 4)))


def scenes(synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], count: int) -> Iterator[Scene]:
    def plan_and_render(start: int) -> tuple[list[Plan], Iterator[np.ndarray]]:
        # Always decode a whole batch, since a network's rounding depends on the batch's size.
        plans = [
            plan(synthesiser, backgrounds, number, 0) for number in range(start, start + _FRAMES_AT_ONCE)
        ]
        together = Interpolations(
            *map(np.concatenate, zip(*(planned.interpolations for planned in plans), strict=True))
        )
        return plans, iter(synthesiser.render(together))

    starts = range(0, count, _FRAMES_AT_ONCE)
    for start, (plans, people) in zip(starts, ahead(plan_and_render, starts), strict=True):
        for number, planned in zip(range(start, count), plans, strict=False):
            scene = compose(synthesiser, planned, [next(people) for _ in planned.windows])
            yield _topped_up(synthesiser, backgrounds, number, scene)


def _topped_up(
    synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], number: int, scene: Scene
) -> Scene:
    """Add people until the scene has the fewest allowed. An empty scene gets a new background too."""
    for attempt in range(1, _ATTEMPTS):
        if len(scene.boxes) >= synthesiser.people[0]:
            return scene
        again = plan(synthesiser, backgrounds, number, attempt, scene if len(scene.boxes) else None)
        scene = compose(synthesiser, again, synthesiser.render(again.interpolations))
    advice = " The VAE may need more steps." if synthesiser.source == "latent" else ""
    raise UserError(
        f"After {_ATTEMPTS} tries, frame {number} shows {len(scene.boxes)} people, and the fewest allowed is "
        f"{synthesiser.people[0]}. They lack room, or contrast with the backgrounds.{advice}"
    )


def write_scenes(
    synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], count: int, folder: Path, person: int
) -> Iterator[LabelledFrame]:
    """Fill `images/` and `labels/`, yielding each frame as it is written."""
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    with progress("Writing frames", count) as advance:
        for number, (pixels, boxes) in enumerate(scenes(synthesiser, backgrounds, count)):
            name, boxes = f"synthetic_{number:06d}", (boxes / np.tile(pixels.shape[1::-1], 2)).clip(0, 1)
            image = folder / "images" / f"{name}.jpg"
            image.write_bytes(cv2.imencode(".jpg", pixels[..., ::-1], _JPEG)[1].data)
            (folder / "labels" / f"{name}.txt").write_text(label_text(boxes, person), newline="\n")
            advance(1)
            yield LabelledFrame(image, boxes)
