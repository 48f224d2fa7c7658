"""Affine mappings as 3×3 arrays. The point (0, 0) is a picture's corner, and not its first pixel's centre."""

import cv2
import numpy as np

from reidbench.video.footage import Size


def size_of(picture: np.ndarray) -> Size:
    return picture.shape[1], picture.shape[0]


def fitted(size: Size, long_side: int) -> Size:
    """The size, reduced if need be to this long side."""
    factor = min(1.0, long_side / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def shrunk(picture: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def resizing(old: Size, new: Size) -> np.ndarray:
    return np.diag([new[0] / old[0], new[1] / old[1], 1.0])


def shifting(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def turning(radians: float) -> np.ndarray:
    cosine, sine = np.cos(radians), np.sin(radians)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def stretch(mapping: np.ndarray) -> float:
    """The width of a thermal pixel over its height, as the visible picture shows it."""
    width, height = np.linalg.norm(np.linalg.inv(mapping)[:2, :2], axis=0)
    return float(width / height)


def squared(mapping: np.ndarray, thermal: Size, stretch: float, *, upright: bool = False) -> np.ndarray:
    """The nearest mapping with exactly this stretch, and if `upright`, with no turn but right angles."""
    back = np.linalg.inv(mapping)
    pixel = np.diag([stretch, 1.0])
    left, scales, right = np.linalg.svd(back[:2, :2] @ np.linalg.inv(pixel))
    turn = np.round(left @ right) if upright else left @ right
    middle = np.array(thermal) / 2
    centre = mapped(back, middle[None])[0]
    back[:2, :2] = np.sqrt(scales.prod()) * turn @ pixel
    back[:2, 2] = centre - back[:2, :2] @ middle
    return np.linalg.inv(back)


def mapped(mapping: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (N, 2) points."""
    return points @ mapping[:2, :2].T + mapping[:2, 2]


def corners(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def warped(
    picture: np.ndarray,
    mapping: np.ndarray,
    size: Size,
    border: int = cv2.BORDER_REPLICATE,
    interpolation: int = cv2.INTER_LINEAR,
) -> np.ndarray:
    """A new picture of this size, each of whose points shows the point that `mapping` takes it to."""
    between_centres = shifting(-0.5, -0.5) @ mapping @ shifting(0.5, 0.5)  # OpenCV counts from pixel centres
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, between_centres[:2], size, flags=flags, borderMode=border)


def shared_view(mapping: np.ndarray, visible: Size, infrared: Size) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of an upright box within both views, in visible pixels."""
    xs, ys = np.sort(mapped(np.linalg.inv(mapping), corners(0, 0, *infrared)), axis=0).T.tolist()
    return max(xs[1], 0.0), max(ys[1], 0.0), min(xs[2], visible[0]), min(ys[2], visible[1])


def distance(first: np.ndarray, second: np.ndarray, visible: Size, infrared: Size) -> float:
    """How far two mappings disagree: the mean over the first one's shared view, in visible pixels."""
    left, top, right, bottom = shared_view(first, visible, infrared)
    grid = np.dstack(np.meshgrid(np.linspace(left, right, 17)[1::2], np.linspace(top, bottom, 17)[1::2]))
    points = grid.reshape(-1, 2)
    return float(np.linalg.norm(mapped(np.linalg.inv(second) @ first, points) - points, axis=1).mean())
