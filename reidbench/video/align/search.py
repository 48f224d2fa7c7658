"""Search for rough mappings between two cameras, by correlating their still or moving edges."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from reidbench.video.align import geometry, tuning
from reidbench.video.align.geometry import fitted, resizing, shifting, shrunk, size_of
from reidbench.video.align.motion import Excerpt, Motion, blurred, edge_field, edge_fields, less_running_mean
from reidbench.video.footage import Size


class Candidate(NamedTuple):
    score: float
    mapping: np.ndarray  # from the visible picture to the thermal one


def search(
    visible: np.ndarray, thermal: np.ndarray, turns: Sequence[float], stretches: Sequence[float]
) -> Iterator[Candidate]:
    """The best shift at each zoom, stretch and turn in degrees, with and without mirroring."""
    scene, fine = _Scene(visible), edge_field(thermal)
    for zoom, stretch in product(tuning.ZOOMS, stretches):
        size = _scaled_size(size_of(thermal), stretch, zoom * max(size_of(scene.field)))
        field = _shrunk_field(fine, size)
        for degrees, mirrored in product(turns, (False, True)):
            posed, to_field = _turned(field, degrees, mirrored)
            score, placed = scene.best_shift(posed)
            yield Candidate(score, resizing(size, size_of(thermal)) @ to_field @ placed)


def search_stretches(visible: np.ndarray, thermal: np.ndarray, mapping: np.ndarray) -> Iterator[Candidate]:
    """The same for mappings that differ from this one only in their width, or only in their height."""
    left, top, right, bottom = map(round, geometry.shared_view(mapping, size_of(visible), size_of(thermal)))
    view, mapping = (max(right - left, 1), max(bottom - top, 1)), mapping @ shifting(left, top)
    scene, fine = _Scene(visible), edge_field(geometry.warped(thermal, mapping, view))
    for factor in tuning.RIVAL_STRETCHES:
        for factors in ((factor, 1), (1, factor)):
            size = np.diag(scene.shrinking)[:2] * view * factors
            width, height = size.round().astype(int).clip(4).tolist()
            score, placed = scene.best_shift(_shrunk_field(fine, (width, height)))
            yield Candidate(score, mapping @ resizing((width, height), view) @ placed)


def whitened(field: np.ndarray, blur: float = 3.0) -> np.ndarray:
    """Remove a field's local mean, such as a staircase's, and even out its strength. Chance then scores 0."""
    detail = field - blurred(field, blur)
    energy = blurred(detail[..., 0] ** 2 + detail[..., 1] ** 2, 2 * blur)
    return detail / np.sqrt(energy + 0.5 * energy.mean() + 1e-12)[..., None]


def _scaled_size(size: Size, stretch: float, long_side: float) -> Size:
    """The size of a thermal picture that is given square pixels and this long side."""
    shape = np.array(size) * (stretch, 1)
    width, height = np.maximum(4, np.round(shape / shape.max() * long_side)).astype(int).tolist()
    return width, height


class _Scene:
    """The visible field, with its spectrum at each size that a correlation has needed."""

    def __init__(self, visible: np.ndarray) -> None:
        small = fitted(size_of(visible), tuning.STILL_SEARCH_SIDE)
        self.field = _shrunk_field(edge_field(visible), small)
        self.shrinking = resizing(size_of(visible), small)
        self._spectra: dict[tuple[int, int], np.ndarray] = {}

    def best_shift(self, field: np.ndarray) -> tuple[float, np.ndarray]:
        """The best correlation over the root of the overlap, and that mapping from the picture to `field`."""
        (ys, tall), (xs, wide) = map(_allowed_shifts, self.field.shape[:2], field.shape[:2])
        # The transform wraps around, so it needs room for the part that may stick out.
        height, width = np.maximum(np.subtract(self.field.shape[:2], (ys[0], xs[0])), field.shape[:2])
        shape = cv2.getOptimalDFTSize(height), cv2.getOptimalDFTSize(width)
        if shape not in self._spectra:
            self._spectra[shape] = _spectrum(self.field, shape)
        products = cv2.mulSpectrums(self._spectra[shape], _spectrum(field, shape), 0, conjB=True)
        sums = cv2.idft(products, flags=cv2.DFT_SCALE)[..., 0][ys][:, xs]
        scores = sums / np.sqrt(np.outer(tall, wide))
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores[row, column]), shifting(-xs[column], -ys[row]) @ self.shrinking


def _allowed_shifts(scene: int, field: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the shifts that leave enough overlap, and the overlap at each."""
    least = int(np.sqrt(tuning.LEAST_OVERLAP) * min(scene, field))
    shifts = np.arange(least - field, scene - least + 1)
    return shifts, (np.minimum(shifts + field, scene) - np.maximum(shifts, 0)).astype(np.float32)


def _spectrum(field: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    padded = np.zeros((*shape, 2), np.float32)
    padded[: field.shape[0], : field.shape[1]] = field
    return cv2.dft(padded)


def _shrunk_field(field: np.ndarray, size: Size) -> np.ndarray:
    small = whitened(blurred(shrunk(field, size), 0.6))
    small[[0, -1]] = small[:, [0, -1]] = 0  # a frame's border is an edge that any two videos share
    return small


def _turned(field: np.ndarray, degrees: float, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Mirror and turn a field. Also return the mapping from the new field to the old."""
    old = size_of(field)
    new = old[::-1] if round(degrees / 90) % 2 else old
    angle, sign = np.radians(degrees), -1 if mirrored else 1
    linear = geometry.turning(angle) @ np.diag([sign, 1, 1])
    mapping = shifting(old[0] / 2, old[1] / 2) @ linear @ shifting(-new[0] / 2, -new[1] / 2)
    directions = np.diag([1, sign]) @ geometry.turning(-2 * angle)[:2, :2]
    return cv2.transform(geometry.warped(field, mapping, new, cv2.BORDER_CONSTANT), directions), mapping


def search_movement(motion: Motion, stretches: Sequence[float]) -> Iterator[Candidate]:
    """The best shift at each zoom, stretch and tilt, at whichever time offset suits it.

    This is for scenery that is blank or hidden. Movement agrees only at the right offset, so every shift and
    offset is tried at once, by correlating the two excerpts as coarse volumes of (time, y, x).
    """
    visible, thermal = motion.visible, motion.thermal
    small = fitted(visible.size, tuning.MOVING_SEARCH_SIDE)
    scene = np.array([whitened(shrunk(field, small)) for field in _moving_edges(visible)[0]])
    movers = _thermal_movers(thermal)
    for zoom, stretch in product(tuning.ZOOMS[::2], stretches):
        size = _scaled_size(thermal.size, stretch, zoom * max(small))
        fields = [shrunk(field, size) for field in movers]
        (ys, _), (xs, _) = map(_allowed_shifts, small[::-1], size[::-1])
        # The transform wraps around, so it needs room for the part that may stick out. Time may wrap.
        room = max(len(scene), len(fields)), max(small[1], size[1]) - ys[0], max(small[0], size[0]) - xs[0]
        shape = [scipy.fft.next_fast_len(int(length)) for length in room]
        spectrum = _volume_spectrum(scene, shape)
        for degrees, mirrored in product(tuning.TILTS[1::2], (False, True)):
            posed, to_field = zip(*(_turned(field, degrees, mirrored) for field in fields), strict=True)
            volume = np.array(posed)
            sums = scipy.fft.ifftn(spectrum * _volume_spectrum(volume, shape).conj(), overwrite_x=True).real
            scores = sums.max(axis=0)[ys][:, xs] / (np.linalg.norm(volume) + 1e-9)
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            placed = shifting(-xs[column], -ys[row]) @ resizing(visible.size, small)
            yield Candidate(float(scores[row, column]), resizing(size, thermal.size) @ to_field[0] @ placed)


def _moving_edges(excerpt: Excerpt) -> tuple[np.ndarray, np.ndarray]:
    """For each slice of time: its mean edge field less the running mean, and the places of its pictures."""
    count = max(1, int(np.ptp(excerpt.times) / tuning.SLICE_SECONDS))
    steps = np.arange(count * tuning.PICTURES_IN_A_SLICE) / tuning.PICTURES_IN_A_SLICE
    slices = excerpt.nearest(excerpt.times[0] + steps * tuning.SLICE_SECONDS).reshape(count, -1)
    size = fitted(excerpt.size, 2 * tuning.MOVING_SEARCH_SIDE)
    fields = [edge_fields(excerpt.pictures[places], size).mean(axis=0) for places in slices]
    return less_running_mean(np.array(fields), tuning.SCENERY_SLICES), slices


def _thermal_movers(thermal: Excerpt) -> np.ndarray:
    """The moving edges of the liveliest run of slices, faded where the picture is as it usually is."""
    fields, slices = _moving_edges(thermal)
    for field, places in zip(fields, slices, strict=True):
        departure = abs(thermal.pictures[places] - thermal.still).mean(axis=0)
        energy = cv2.resize(blurred(departure, 3), size_of(field)) ** 2
        field *= (energy / (energy + tuning.DEPARTURE_NOISE**2))[..., None]
    count = min(len(fields), tuning.MOST_THERMAL_SLICES)
    first = np.convolve((fields**2).sum(axis=(1, 2, 3)), np.ones(count), "valid").argmax()
    return fields[first : first + count]


def _volume_spectrum(fields: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return scipy.fft.fftn(fields.view(np.complex64)[..., 0], shape)
