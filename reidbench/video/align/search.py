"""Search for rough mappings between two cameras, by correlating their still or moving edges."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from reidbench.video.align import geometry, tuning
from reidbench.video.align.excerpt import Excerpt, edge_field, running_mean, whitened, working_size
from reidbench.video.footage import Size


class Pose(NamedTuple):
    """How the thermal picture is turned before it is scaled and shifted."""

    degrees: float
    mirrored: bool
    stretch: float  # the width of a thermal pixel over its height


class Candidate(NamedTuple):
    score: float
    mapping: np.ndarray  # from the visible picture to the thermal one


def poses(degrees: Iterable[float], stretches: Iterable[float]) -> list[Pose]:
    return [Pose(*values) for values in product(degrees, (False, True), stretches)]


def search(visible: np.ndarray, thermal: np.ndarray, tried: Sequence[Pose]) -> list[Candidate]:
    """The best shift at each pose and zoom, with the best of them first."""
    scene, fine = _Scene(visible), edge_field(thermal)
    found = []
    for zoom, stretch in product(tuning.ZOOMS, sorted({pose.stretch for pose in tried})):
        size = scaled_size(_size(thermal), stretch, zoom * max(_size(scene.field)))
        field = _shrunk_field(fine, size)
        for pose in (pose for pose in tried if pose.stretch == stretch):
            posed, to_field = turned(field, pose)
            score, placed = scene.best_shift(posed)
            found.append(Candidate(score, geometry.resizing(size, _size(thermal)) @ to_field @ placed))
    return sorted(found, key=lambda candidate: -candidate.score)


def search_stretches(visible: np.ndarray, thermal: np.ndarray, mapping: np.ndarray) -> list[Candidate]:
    """The same for mappings that differ from this one only in their width, or only in their height."""
    left, top, right, bottom = map(round, geometry.shared_view(mapping, _size(visible), _size(thermal)))
    view, mapping = (max(right - left, 1), max(bottom - top, 1)), mapping @ geometry.shifting(left, top)
    scene, fine = _Scene(visible), edge_field(geometry.warped(thermal, mapping, view))
    found = []
    for factor in tuning.RIVAL_STRETCHES:
        for factors in ((factor, 1), (1, factor)):
            size = np.diag(scene.shrinking)[:2] * view * factors
            width, height = size.round().astype(int).clip(4).tolist()
            score, placed = scene.best_shift(_shrunk_field(fine, (width, height)))
            found.append(Candidate(score, mapping @ geometry.resizing((width, height), view) @ placed))
    return sorted(found, key=lambda candidate: -candidate.score)


def scaled_size(size: Size, stretch: float, long_side: float) -> Size:
    """The size of a thermal picture that is given square pixels and this long side."""
    shape = np.array(size) * (stretch, 1)
    width, height = np.maximum(4, np.round(shape / shape.max() * long_side)).astype(int).tolist()
    return width, height


def distinct(candidates: Iterable[Candidate], visible: Size, thermal: Size) -> Iterator[Candidate]:
    """Skip the candidates that lie near an earlier one."""
    kept: list[np.ndarray] = []
    for candidate in candidates:
        if all(geometry.distance(candidate.mapping, other, visible, thermal) > 5 for other in kept):
            kept.append(candidate.mapping)
            yield candidate


class _Scene:
    """The visible field, with its spectrum at each size that a correlation has needed."""

    def __init__(self, visible: np.ndarray) -> None:
        small = working_size(_size(visible), tuning.STILL_SEARCH_SIDE)
        self.field = _shrunk_field(edge_field(visible), small)
        self.shrinking = geometry.resizing(_size(visible), small)
        self._spectra: dict[tuple[int, ...], np.ndarray] = {}

    def best_shift(self, field: np.ndarray) -> tuple[float, np.ndarray]:
        """The best correlation over the root of the overlap, and that mapping from the picture to `field`."""
        (ys, tall), (xs, wide) = map(allowed_shifts, self.field.shape[:2], field.shape[:2])
        # The transform wraps around, so it needs room for the part that may stick out.
        shape = tuple(
            cv2.getOptimalDFTSize(
                max(self.field.shape[axis], field.shape[axis] + int(shifts[0])) - int(shifts[0])
            )
            for axis, shifts in enumerate((ys, xs))
        )
        if shape not in self._spectra:
            self._spectra[shape] = _spectrum(self.field, shape)
        products = cv2.mulSpectrums(self._spectra[shape], _spectrum(field, shape), 0, conjB=True)
        sums = cv2.idft(products, flags=cv2.DFT_SCALE)[..., 0][ys][:, xs]
        scores = sums / np.sqrt(np.outer(tall, wide))
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores[row, column]), geometry.shifting(-xs[column], -ys[row]) @ self.shrinking


def allowed_shifts(scene: int, field: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the shifts that leave enough overlap, and the overlap at each."""
    least = int(np.sqrt(tuning.LEAST_OVERLAP) * min(scene, field))
    shifts = np.arange(least - field, scene - least + 1)
    return shifts, (np.minimum(shifts + field, scene) - np.maximum(shifts, 0)).astype(np.float32)


def _spectrum(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    padded = np.zeros((*shape, 2), np.float32)
    padded[: field.shape[0], : field.shape[1]] = field
    return cv2.dft(padded)


def _size(picture: np.ndarray) -> Size:
    return picture.shape[1], picture.shape[0]


def _shrunk_field(field: np.ndarray, size: Size) -> np.ndarray:
    small = cv2.GaussianBlur(cv2.resize(field, size, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
    small = whitened(small)
    small[[0, -1]] = small[:, [0, -1]] = 0  # a frame's border is an edge that any two videos share
    return small


def turned(field: np.ndarray, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    """Mirror and turn a field. Also return the mapping from the new field to the old."""
    old = _size(field)
    new = (old[1], old[0]) if round(pose.degrees / 90) % 2 else old
    angle = np.radians(pose.degrees)
    linear = geometry.turning(angle) @ np.diag([-1 if pose.mirrored else 1, 1, 1])
    mapping = geometry.shifting(old[0] / 2, old[1] / 2) @ linear @ geometry.shifting(-new[0] / 2, -new[1] / 2)
    directions = np.diag([1, -1 if pose.mirrored else 1]) @ geometry.turning(-2 * angle)[:2, :2]
    return cv2.transform(geometry.warped(field, mapping, new, cv2.BORDER_CONSTANT), directions), mapping


def search_movement(visible: Excerpt, thermal: Excerpt, tried: Sequence[Pose]) -> list[Candidate]:
    """The best shift at each pose and zoom, at whichever time offset suits it, with the best first.

    This is for scenery that is blank or hidden. Movement agrees only at the right offset, so every shift and
    offset is tried at once, by correlating the two excerpts as coarse volumes of (time, y, x).
    """
    small = working_size(visible.size, tuning.MOVING_SEARCH_SIDE)
    scene = _shrunk(_moving_edges(visible, _slices(visible)), small)
    scene = np.array([whitened(field) for field in scene])
    movers = _thermal_movers(thermal)
    found = []
    for zoom, stretch in product(tuning.ZOOMS[::2], sorted({pose.stretch for pose in tried})):
        size = scaled_size(thermal.size, stretch, zoom * max(small))
        fields = _shrunk(movers, size)
        (ys, _), (xs, _) = map(allowed_shifts, small[::-1], size[::-1])
        # The transform wraps around, so it needs room for the part that may stick out. Time may wrap.
        room = max(len(scene), len(fields)), max(small[1], size[1]) - ys[0], max(small[0], size[0]) - xs[0]
        shape = [scipy.fft.next_fast_len(int(length)) for length in room]
        spectrum = _volume_spectrum(scene, shape)
        for pose in (pose for pose in tried if pose.stretch == stretch):
            posed, to_field = zip(*(turned(field, pose) for field in fields), strict=True)
            volume = np.array(posed)
            sums = scipy.fft.ifftn(spectrum * _volume_spectrum(volume, shape).conj(), overwrite_x=True).real
            scores = sums.max(axis=0)[ys][:, xs] / (np.linalg.norm(volume) + 1e-9)
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            placed = geometry.shifting(-xs[column], -ys[row]) @ geometry.resizing(visible.size, small)
            mapping = geometry.resizing(size, thermal.size) @ to_field[0] @ placed
            found.append(Candidate(float(scores[row, column]), mapping))
    return sorted(found, key=lambda candidate: -candidate.score)


def _slices(excerpt: Excerpt) -> np.ndarray:
    """The places of the pictures in each slice of time, as rows."""
    count = max(1, int(np.ptp(excerpt.times) / tuning.SLICE_SECONDS))
    times = (
        excerpt.times[0]
        + np.arange(count * tuning.PICTURES_IN_A_SLICE) * tuning.SLICE_SECONDS / tuning.PICTURES_IN_A_SLICE
    )
    return excerpt.nearest(times).reshape(count, tuning.PICTURES_IN_A_SLICE)


def _moving_edges(excerpt: Excerpt, slices: np.ndarray) -> np.ndarray:
    """Each slice's mean edge field less its running mean, at twice the search's size."""
    size = working_size(excerpt.size, 2 * tuning.MOVING_SEARCH_SIDE)
    fields = np.array(
        [
            _shrunk(np.array([edge_field(excerpt.pictures[place]) for place in places]), size).mean(axis=0)
            for places in slices
        ]
    )
    return fields - running_mean(fields, tuning.SCENERY_SLICES)


def _thermal_movers(thermal: Excerpt) -> np.ndarray:
    """The moving edges of the liveliest run of slices, faded where the picture is as it usually is."""
    slices = _slices(thermal)
    fields = _moving_edges(thermal, slices)
    for field, places in zip(fields, slices, strict=True):
        departure = abs(thermal.pictures[places] - thermal.still).mean(axis=0)
        energy = cv2.resize(cv2.GaussianBlur(departure, (0, 0), 3), field.shape[1::-1]) ** 2
        field *= (energy / (energy + tuning.DEPARTURE_NOISE**2))[..., None]
    count = min(len(fields), tuning.MOST_THERMAL_SLICES)
    first = np.convolve((fields**2).sum(axis=(1, 2, 3)), np.ones(count), "valid").argmax()
    return fields[first : first + count]


def _shrunk(fields: np.ndarray, size: Size) -> np.ndarray:
    return np.array([cv2.resize(field, size, interpolation=cv2.INTER_AREA) for field in fields])


def _volume_spectrum(fields: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return scipy.fft.fftn(fields.view(np.complex64)[..., 0], shape)
