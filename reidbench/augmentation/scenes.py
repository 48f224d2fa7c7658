"""Fill backgrounds with new people, and write them as YOLO frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.augmentation.blending import blended, find_figure
from reidbench.augmentation.channels import with_channels
from reidbench.augmentation.crops import overlaps
from reidbench.augmentation.synthesiser import Mixes, Synthesiser
from reidbench.augmentation.yolo import Frame, label_text
from reidbench.errors import UserError
from reidbench.hashing import hashed_number
from reidbench.progress import progress
from reidbench.threads import thread_map
from reidbench.training import resized

_FRAMES_AT_ONCE = 32
_MOST_HIDDEN = 0.3  # of a person's crop, by another's
_ATTEMPTS = 20
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


class Plan(NamedTuple):
    background: np.ndarray
    mixes: Mixes  # from far to near
    windows: np.ndarray  # (N, 4) corners, in pixels


class Scene(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray  # (N, 4) corners, as fractions


def plan(synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], number: int, attempt: int = 0) -> Plan:
    """Who stands where. It depends on the seed and the frame's number alone."""
    rng = np.random.default_rng(hashed_number(synthesiser.context.seed, "scene", number, attempt))
    background, (fewest, most) = backgrounds[rng.integers(len(backgrounds))], synthesiser.people
    wanted, frame = rng.integers(fewest, most + 1), np.array(background.shape[1::-1])
    mixes = synthesiser.mixes(3 * wanted, rng)  # with some to spare, for those who would hide another
    places, extents = mixes.of(synthesiser.crops.place), synthesiser.extents(mixes)
    # The height moves with the position, so it follows the scene's perspective.
    sizes = (places[:, 2:] * frame[1] * extents[:, ::-1] / extents[:, :1]).round().clip(3, frame)
    corners = (places[:, :2] * frame - sizes / 2).round().clip(0, frame - sizes)
    windows = np.hstack([corners, corners + sizes]).astype(int)
    hidden = overlaps(windows, windows) > _MOST_HIDDEN
    clashes, chosen = (hidden | hidden.T).tolist(), list[int]()
    for index, row in enumerate(clashes):
        if len(chosen) < wanted and not any(row[other] for other in chosen):
            chosen.append(index)
    chosen.sort(key=lambda index: windows[index, 3])
    return Plan(background, Mixes(*(own[chosen] for own in mixes)), windows[chosen])


def compose(synthesiser: Synthesiser, planned: Plan, looks: Sequence[np.ndarray]) -> Scene:
    pixels, boxes = planned.background.copy(), []
    for look, (left, top, right, bottom) in zip(looks, planned.windows.tolist(), strict=True):
        crop = with_channels(np.atleast_3d(resized(look, (bottom - top, right - left))), pixels.shape[2])
        target, figure = pixels[top:bottom, left:right], find_figure(crop)
        if (
            figure
            and (drawn := blended(crop, figure, target.astype(np.float32), synthesiser.blend)) is not None
        ):
            target[:] = drawn + 0.5
            boxes.append(figure.box + synthesiser.slack * len(crop) + [left, top, left, top])
    return Scene(pixels, (np.reshape(boxes, (-1, 4)) / np.tile(pixels.shape[1::-1], 2)).clip(0, 1))


def scenes(
    synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], numbers: Sequence[int]
) -> list[Scene]:
    """A frame in which too few of its people could be seen is planned again."""
    made: dict[int, Scene] = {}
    for attempt in range(_ATTEMPTS):
        plans = {n: plan(synthesiser, backgrounds, n, attempt) for n in numbers if n not in made}
        together = Mixes(*map(np.concatenate, zip(*(own.mixes for own in plans.values()), strict=True)))
        looks = iter(synthesiser.looks(together))
        for number, own in plans.items():
            scene = compose(synthesiser, own, [next(looks) for _ in own.windows])
            if len(scene.boxes) >= synthesiser.people[0]:
                made[number] = scene
        if len(made) == len(numbers):
            return [made[number] for number in numbers]
    raise UserError(
        f"In {_ATTEMPTS} tries, no frame could show {synthesiser.people[0]} of these people. They may have "
        "too little contrast or room, or the VAE too little training. Try --set source=real to tell which."
    )


def write_scenes(
    synthesiser: Synthesiser, backgrounds: Sequence[np.ndarray], count: int, folder: Path, person: int
) -> tuple[int, list[Frame]]:
    """Fill `images/` and `labels/`. Return the number of people, and the first few frames."""
    for half in ("images", "labels"):
        (folder / half).mkdir(parents=True)
    people, first = 0, list[Frame]()
    with progress("Writing frames", count) as advance:
        for start in range(0, count, _FRAMES_AT_ONCE):
            # Always a whole batch, since a network's last bits depend on the batch's size.
            made = scenes(synthesiser, backgrounds, range(start, start + _FRAMES_AT_ONCE))[: count - start]
            saved = thread_map(partial(_save, folder, person), enumerate(made, start))
            first = first or saved
            people += sum(len(scene.boxes) for scene in made)
            advance(len(made))
    return people, first


def _save(folder: Path, person: int, numbered: tuple[int, Scene]) -> Frame:
    name, (pixels, boxes) = f"synthetic_{numbered[0]:06d}", numbered[1]
    image = folder / "images" / f"{name}.jpg"
    image.write_bytes(cv2.imencode(".jpg", pixels[..., ::-1], _JPEG)[1].data)
    (folder / "labels" / f"{name}.txt").write_text(label_text(boxes, person), newline="\n")
    return Frame(image, boxes)
