"""Fill backgrounds with new people, and write them as YOLO frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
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


class _Scene(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray = np.empty((0, 4))  # corners, in pixels


class _Plan(NamedTuple):
    base: _Scene
    interpolations: Interpolations  # from far to near
    windows: np.ndarray  # (N, 4) corners, in pixels


def write_scenes(
    synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], count: int, folder: Path, person: int
) -> Iterator[LabelledFrame]:
    """Fill `images/` and `labels/`, yielding each frame as it is written."""
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    with progress("Writing frames", count) as advance:
        for number, (pixels, boxes) in enumerate(_scenes(synthesiser, backgrounds, count)):
            name, boxes = f"synthetic_{number:06d}", (boxes / np.tile(pixels.shape[1::-1], 2)).clip(0, 1)
            image = folder / "images" / f"{name}.jpg"
            image.write_bytes(cv2.imencode(".jpg", pixels[..., ::-1], _JPEG)[1].data)
            (folder / "labels" / f"{name}.txt").write_text(label_text(boxes, person), newline="\n")
            advance(1)
            yield LabelledFrame(image, boxes)


def _scenes(synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], count: int) -> Iterator[_Scene]:
    plan_of, fewest = partial(_plan, synthesiser, backgrounds), synthesiser.people[0]

    def rendered_batch(start: int) -> list[tuple[_Plan, list[np.ndarray]]]:
        # Always decode a whole batch, since a network's rounding depends on the batch's size.
        plans = [plan_of(number, 0, None) for number in range(start, start + _FRAMES_AT_ONCE)]
        columns = zip(*(plan.interpolations for plan in plans), strict=True)
        people = iter(synthesiser.render(Interpolations(*map(np.concatenate, columns))))
        return [(plan, [next(people) for _ in plan.windows]) for plan in plans]

    rendered = chain.from_iterable(ahead(rendered_batch, range(0, count, _FRAMES_AT_ONCE)))
    for number, (plan, people) in enumerate(islice(rendered, count)):
        scene = _composed(synthesiser, plan, people)
        for attempt in range(1, _ATTEMPTS):
            if len(scene.boxes) >= fewest:
                break
            plan = plan_of(number, attempt, scene if len(scene.boxes) else None)  # or a new background
            scene = _composed(synthesiser, plan, synthesiser.render(plan.interpolations))
        if len(scene.boxes) < fewest:
            advice = " The VAE may need more steps." if synthesiser.source == "latent" else ""
            raise UserError(
                f"After {_ATTEMPTS} tries, frame {number} shows {len(scene.boxes)} people, and the fewest "
                f"allowed is {fewest}. They lack room, or contrast with the backgrounds.{advice}"
            )
        yield scene


def _plan(
    synthesiser: Synthesiser,
    backgrounds: Sequence[np.ndarray],
    number: int,
    attempt: int,
    sparse: _Scene | None,
) -> _Plan:
    """Choose people and places from the seed and the frame's number, or add some to a `sparse` scene."""
    rng = np.random.default_rng(hashed_number(synthesiser.context.seed, "scene", number, attempt))
    base = sparse or _Scene(backgrounds[int(rng.integers(len(backgrounds)))])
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
    return _Plan(base, Interpolations(*(part[chosen] for part in interpolations)), windows[chosen])


def _composed(synthesiser: Synthesiser, plan: _Plan, people: Sequence[np.ndarray]) -> _Scene:
    pixels, boxes = plan.base.pixels.copy(), list(plan.base.boxes)
    for person, (left, top, right, bottom) in zip(people, plan.windows.tolist(), strict=True):
        crop = np.atleast_3d(resized(person, (bottom - top, right - left)))
        crop = with_channels(crop, min(crop.shape[2], pixels.shape[2]))
        target, foreground = pixels[top:bottom, left:right], find_foreground(crop)
        drawn = foreground and blended(crop, foreground, target.astype(np.float32), synthesiser.blend)
        if foreground and drawn is not None:
            target[:] = drawn + 0.5
            boxes.append(foreground.box + synthesiser.box_margins * len(crop) + [left, top, left, top])
    return _Scene(pixels, np.reshape(boxes, (-1, 4)))
