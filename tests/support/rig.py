"""A made-up scene as two cameras film it, and video files with chosen timestamps."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from reidbench.video.align import geometry
from reidbench.video.footage import Footage

SIZE = (256, 192)


@cache
def _scenery(seed, modality):
    """Both modalities have the same shapes, with unrelated brightnesses."""
    shapes, tones = np.random.default_rng(seed), np.random.default_rng([seed, modality == "visible"])
    picture = np.full((SIZE[1] + 80, SIZE[0] + 80), 90, "u1")
    for _ in range(400):
        corners = shapes.uniform(0, picture.shape[::-1]) + shapes.normal(0, 12, (3, 2))
        cv2.fillPoly(picture, [corners.astype("i4")], int(tones.integers(40, 150)), cv2.LINE_AA)
    return picture


def places(time, cast=0):
    """The centres of three people, whose paths never repeat."""
    speeds, phases = np.random.default_rng(cast).uniform((0.3, 0), (1.3, 6), (3, 2, 2, 2)).T
    swings = np.sin(speeds * time + phases).sum(axis=0).T
    return np.array(SIZE) / 2 + swings * (48, 26)


def picture(time, modality, seed=0, cast=0, shake=0):
    """`cast=None` leaves the scene empty, and `shake` is how many pixels the whole rig swings by."""
    x, y = 40 + shake * np.sin([1.1 * time + np.sin(2.3 * time), 0.7 * time])
    view = geometry.warped(_scenery(seed, modality), geometry.shifting(x, y), SIZE)
    for centre in () if cast is None else places(time, cast):
        tone = 15 if modality == "visible" else 230
        cv2.ellipse(view, (tuple(centre - 0.5), (16, 44), 12 * np.sin(5 * time)), tone, -1, cv2.LINE_AA)
    return np.dstack([view, view * 0.8, view * 0.6]).astype("u1") if modality == "visible" else view


def view(zoom=1.0, shift=(0, 0), degrees=0, mirrored=False, size=(160, 120), stretch=1.0):
    """The mapping from the visible picture to that of a thermal camera that is placed so."""
    scale = zoom * SIZE[0] / max(size)
    linear = geometry.turning(np.radians(degrees)) @ np.diag(
        [-scale if mirrored else scale, scale / stretch, 1]
    )
    centred = linear @ geometry.shifting(-size[0] / 2, -size[1] / 2)
    return np.linalg.inv(geometry.shifting(*np.array(SIZE) / 2 + shift) @ centred)


class Drawn(Footage):
    """Footage whose frame at each time is `draw(time)`."""

    digest = "drawn"

    def __init__(self, draw, seconds, rate):
        self.draw, self.path, self.times = draw, Path("drawn"), np.arange(round(seconds * rate)) / rate
        self.size = draw(0).shape[1::-1]

    def _pixels(self, numbers, size):
        return (cv2.resize(self.draw(self.times[n - 1]), size, interpolation=cv2.INTER_AREA) for n in numbers)

    def save(self, path):
        return write_video(path, [self.draw(time) for time in self.times], self.times)


def visible(seconds=5, rate=15, **scene):
    return Drawn(lambda time: picture(time, "visible", **scene), seconds, rate)


def thermal(mapping=None, size=(160, 120), clock=lambda time: time, seconds=4, rate=9, **scene):
    """`clock` gives the visible time of each thermal time."""
    back = np.linalg.inv(view(size=size) if mapping is None else mapping)
    return Drawn(
        lambda time: geometry.warped(picture(clock(time), "infrared", **scene), back, size), seconds, rate
    )


def write_video(
    path, pictures, times=None, codec="libx264", pixel_format="yuv420p", turn=None, pixel_aspect=1, **options
):
    """`times` are in seconds, by default 25 a second. `turn` is a display rotation, and a mirroring."""
    times = np.arange(len(pictures)) / 25 if times is None else times
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, {"crf": "12", "g": "12"} if codec == "libx264" else {})
        codec = stream.codec_context
        codec.height, codec.width = pictures[0].shape[:2]
        codec.pix_fmt, codec.time_base = pixel_format, Fraction(1, 9000)
        codec.sample_aspect_ratio = Fraction(pixel_aspect)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for pixels, time in zip(pictures, times, strict=True):
            given = "rgb24" if pixels.ndim == 3 else "gray" if pixels.itemsize == 1 else pixel_format
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), given)
            frame.pts, frame.time_base = round(time * 9000), Fraction(1, 9000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)
