"""Test whether the two images of each pair are aligned, by comparing their edges, camera by camera."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from scipy import fft

from reidbench._util.names import listed
from reidbench._util.threads import thread_map
from reidbench.data.dataset import Entry, Reader
from reidbench.data.edges import edge_field, whitened
from reidbench.data.image import Image

Item = TypeVar("Item")
Twins = tuple[Entry, Entry]  # visible, infrared

_LONG_SIDE, _LEAST_SIDE = 128, 32
_REACH = 32  # the largest shift tried, in pixels at that size
_NEAR = 7  # parallax alone moves the people of MFNet and MSRS by about this much
_FEWEST_PAIRS, _MOST_PAIRS, _MOST_CAMERAS = 12, 48, 40
_LEAST_DETAIL = 0.14  # the mean strength of an edge field; noise and night-time pictures have less
_LEAST_BRIGHTNESS = 0.2
_RUNS, _RUN_LENGTH, _RUN_SECONDS = 3, 24, 4.0
_CLEAR_AGREEMENT = 0.28  # a cosine that aligned crops of M3SVD pass
_LEAST_SCENERY = 0.04  # a cosine
_WEAK = "twins' edges agree only a little better than strangers' do"
_ADVICE = "Import the videos again, which aligns them, or clear the pair column if these are not twins."


class _Edges(NamedTuple):
    field: np.ndarray  # complex, of unit length
    is_detailed: bool  # lit, and with more structure than noise has


def misalignments(reader: Reader, entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """Return problems and warnings: a message for each kind of fault, with the cameras that have it."""
    sides: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        if entry.pair:
            sides[entry.pair][entry.modality] = entry
    by_camera = defaultdict(list)
    for pair in sides.values():
        if len(pair) == 2:
            by_camera[pair["visible"].camera].append((pair["visible"], pair["infrared"]))
    tested = [camera for camera, pairs in by_camera.items() if len(pairs) >= _FEWEST_PAIRS]
    cameras_by_fault = defaultdict(list)
    tested = _spread(tested, _MOST_CAMERAS)
    faults = thread_map(lambda camera: _fault(reader, by_camera[camera]), tested)
    for camera, fault in zip(tested, faults, strict=True):
        if fault:
            cameras_by_fault[fault].append(camera)
    problems, warnings = [], []
    for fault, cameras in cameras_by_fault.items():
        subject = f"The pairs of camera {listed(cameras)}" if any(cameras) else "The pairs"
        if fault == _WEAK:
            warnings.append(f"{subject} may not be aligned: {fault}. Look at the contact sheet.")
        else:
            problems.append(f"{subject} are not aligned: {fault}. {_ADVICE}")
    return problems, warnings


def _fault(reader: Reader, pairs: list[Twins]) -> str:
    height, width = reader.image(pairs[0][0]).pixels.shape[:2]
    if max(height, width) < _LEAST_SIDE:
        return ""
    size = (_LONG_SIDE // 2, _LONG_SIDE) if height > width else (_LONG_SIDE, _LONG_SIDE * 3 // 4)
    visible, thermal = _read(reader, _spread(pairs, _MOST_PAIRS), size)
    colour, heat = (np.array([edges.field for edges in side]) for side in (visible, thermal))
    first, second = _spectra(colour), _spectra(heat)
    own = _correlations(first, second)
    peaks, stranger_peaks = _peaks(own), _peaks(_correlations(first, np.roll(second, len(heat) // 2, axis=0)))

    mirrored_peaks = _peaks(_correlations(first, _spectra(heat[:, :, ::-1].conj())))
    if _exceeds(mirrored_peaks, peaks, 1.25):
        return "the thermal images are mirrored"
    is_matched = peaks > np.quantile(stranger_peaks, 0.9)
    shifts = _best_shifts(own)
    is_near = np.hypot(*shifts.T) <= _NEAR
    if is_matched.mean() >= 0.5 and is_near[is_matched].mean() < 0.2:
        x, y = np.median(shifts[is_matched], axis=0) * (width, height) / size
        return f"the thermal images lie about {x:+.0f} pixels across and {y:+.0f} down from the visible ones"
    if any(_is_out_of_step(reader, pairs, size)):
        return "the thermal images fit the visible images of other instants better than their twins"
    lit = np.array([edges.is_detailed for edges in visible])
    if lit.sum() < _FEWEST_PAIRS:
        return ""
    is_clear = peaks[lit].mean() >= _CLEAR_AGREEMENT
    lead = peaks[lit].mean() / max(stranger_peaks[lit].mean(), 1e-6)
    if not is_clear and (lead < 1.2 or (lead < 1.45 and is_near[lit].mean() < 0.25)):
        return "twins' edges agree no better than strangers' do, as if they showed different places"
    usual_shift = _best_shifts(own[lit].mean(axis=0, keepdims=True))[0]
    for shift in (usual_shift, np.zeros(2, int)) if height > width else ():
        sides, centre = _sides_and_centre(colour[lit], heat[lit], shift)
        if sides.mean() > _LEAST_SCENERY and _exceeds(sides, centre, 2.0 if is_clear else 1.25):
            return "the scenery agrees, but the people do not, as if one video were late"
    return _WEAK if lead < 1.6 and not is_clear else ""


def _sides_and_centre(
    colour: np.ndarray, heat: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each crop's agreement beside its person and on them, at this shift."""
    products = (colour.conj() * np.roll(heat, -shift[::-1], axis=(1, 2))).real
    columns = products.sum(axis=1)[:, 2:-2] * products.shape[2]
    centre = abs(np.linspace(-1, 1, columns.shape[1])) < 0.45
    return columns[:, ~centre].mean(axis=1), columns[:, centre].mean(axis=1)


def _exceeds(first: np.ndarray, second: np.ndarray, factor: float) -> bool:
    """Whether the first scores' mean is `factor` times the second's, and is higher beyond doubt."""
    gains = first - second
    return bool(
        first.mean() > factor * second.mean() and gains.mean() > 3 * gains.std() / np.sqrt(len(gains))
    )


def _is_out_of_step(reader: Reader, pairs: list[Twins], size: tuple[int, int]) -> Iterator[bool]:
    """For a few runs of consecutive pairs, whether what changes in them agrees best at a lag."""
    tracks = defaultdict(list)
    for pair in pairs:
        tracks[pair[0].identity, pair[0].track].append(pair)
    for track in sorted(tracks.values(), key=len, reverse=True)[:_RUNS]:
        track = sorted(track, key=lambda pair: pair[0].time or 0.0)
        span = (track[-1][0].time or 0.0) - (track[0][0].time or 0.0)
        step = max(1, round(len(track) / span * _RUN_SECONDS / _RUN_LENGTH)) if span > _RUN_SECONDS else 1
        run = track[::step][:_RUN_LENGTH]
        if len(run) < _FEWEST_PAIRS:
            return
        colour, heat = (
            np.array([edges.field.ravel() for edges in side]) for side in _read(reader, run, size)
        )
        colour, heat = colour - colour.mean(axis=0), heat - heat.mean(axis=0)
        energy = np.linalg.norm(colour) * np.linalg.norm(heat) / len(run)
        agreements = (colour.conj() @ heat.T).real / (energy or 1)
        lags = range(-(len(run) // 2), len(run) // 2 + 1)
        by_lag = np.array([np.diagonal(agreements, lag).mean() for lag in lags])
        at_zero, best = by_lag[len(run) // 2], by_lag.max()
        yield bool(best > max(2 * at_zero, 0.08, 3.5 * np.median(abs(by_lag))))


def _spread(items: list[Item], most: int) -> list[Item]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(len(items), most)).astype(int)]


def _read(reader: Reader, pairs: list[Twins], size: tuple[int, int]) -> tuple[list[_Edges], list[_Edges]]:
    visible, thermal = ([_edges(reader.image(pair[side]), size) for pair in pairs] for side in (0, 1))
    return visible, thermal


def _edges(image: Image, size: tuple[int, int]) -> _Edges:
    grey = cv2.resize(image.grey(), size, interpolation=cv2.INTER_AREA)
    is_lit = grey.mean() >= _LEAST_BRIGHTNESS
    if image.modality == "infrared":
        grey = (grey - grey.min()) / (np.ptp(grey) or 1)
    field = cv2.GaussianBlur(edge_field(255 * grey), (0, 0), 1.5)
    detail = cv2.magnitude(*cv2.split(cv2.GaussianBlur(field, (0, 0), 1.5))).mean()
    inner = np.pad(whitened(field, 5.0)[2:-2, 2:-2], ((2, 2), (2, 2), (0, 0)))  # any two share their border
    unit = (inner[..., 0] + 1j * inner[..., 1]) / (np.linalg.norm(inner) or 1)
    return _Edges(unit, bool(is_lit and detail >= _LEAST_DETAIL))


def _spectra(fields: np.ndarray) -> np.ndarray:
    return fft.fft2(fields, (fields.shape[1] + _REACH, fields.shape[2] + _REACH))


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of spectra, their fields' cosine at each shift of the second, from −32 to 32 pixels."""
    wrapped = fft.ifft2(first.conj() * second, overwrite_x=True).real
    shifts = np.arange(-_REACH, _REACH + 1)
    return wrapped[:, shifts][:, :, shifts]


def _peaks(correlations: np.ndarray) -> np.ndarray:
    return correlations.max(axis=(1, 2))


def _best_shifts(correlations: np.ndarray) -> np.ndarray:
    y, x = np.divmod(correlations.reshape(len(correlations), -1).argmax(axis=1), 2 * _REACH + 1)
    return np.c_[x, y] - _REACH
