"""Made-up footage of textured, upright patches that walk over a dark scene, with their true boxes."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.video.boxes import Box

SIZE, RATE = (240, 160), 12
RED, GREEN, BLUE = (220, 60, 60), (60, 220, 60), (70, 90, 230)


class Walker(NamedTuple):
    colour: tuple[int, int, int] | None  # None is seen only in thermal
    left: float
    speed: float  # pixels a frame
    top: int = 60
    size: tuple[int, int] = (20, 50)
    frames: range = range(1, 10**6)
    is_warm: bool = True  # False is seen only in colour, as a poster is

    def box(self, frame, track):
        return Box(
            frame, track, round(self.left + self.speed * (frame - self.frames[0])), self.top, *self.size
        )


TWO = (Walker(RED, 20, 3, top=20), Walker(BLUE, 200, -3, top=90))


def true_boxes(walkers=TWO, frames=36):
    return [
        walker.box(frame, track)
        for frame in range(1, frames + 1)
        for track, walker in enumerate(walkers, 1)
        if frame in walker.frames
    ]


def film(name="hall", walkers=TWO, frames=36, light=1):
    """Write NAME.avi and NAME_ir.avi, and return the import's options for them. `light` dims the ground."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(20, 70, (16, 24), "u1"), SIZE, interpolation=cv2.INTER_NEAREST)
    cloth = rng.uniform(0.75, 1, (10, 4))
    paths = f"{name}.avi", f"{name}_ir.avi"
    writers = [cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), RATE, SIZE) for path in paths]
    for frame in range(1, frames + 1):
        pictures = [np.dstack([scene * tint for tint in tints]) for tints in ((1, 0.8, 0.6), (1, 1, 1))]
        pictures[0] *= light
        for walker in walkers:
            _, _, left, top, width, height = walker.box(frame, 0)
            columns = np.arange(max(left, 0), min(left + width, SIZE[0]))
            texture = cv2.resize(cloth, walker.size, interpolation=cv2.INTER_NEAREST)[:, columns - left, None]
            for picture, colour in zip(
                pictures, (walker.colour, walker.is_warm and (220, 220, 220)), strict=True
            ):
                if colour and frame in walker.frames:
                    picture[top : top + height, columns] = texture * colour[::-1]
        for writer, picture in zip(writers, pictures, strict=True):
            writer.write(picture.astype("u1"))
    for writer in writers:
        writer.release()
    return "--visible", paths[0], "--infrared", paths[1]


def write_mot(path, rows):
    Path(path).write_text("".join(",".join(f"{value:g}" for value in row) + "\n" for row in rows))
    return Path(path)
