"""Compare the movement in excerpts of two recordings, to find the time offset between them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from reidbench.video.align import geometry, tuning
from reidbench.video.align.excerpt import Excerpt, edge_field, running_mean, working_size
from reidbench.video.align.refine import shared_mask
from reidbench.video.footage import Footage, Size

Window = tuple[float, float]  # its start and end, in seconds


class Timing(NamedTuple):
    offset: float = 0.0  # seconds to add to a thermal time
    score: float = 0.0  # its agreement, in standard deviations of other offsets' agreement
    lead: float = 0.0  # its agreement over that of the best other offset
    score_at_zero: float = 0.0
    time: float = 0.0  # in the thermal footage, around which the movement lies
    parts: tuple["Timing", ...] = ()  # the same for each third of the excerpt

    @property
    def is_likely(self) -> bool:
        return self.score >= tuning.LIKELY_MOTION_SCORE and self.lead >= tuning.LIKELY_MOTION_LEAD

    @property
    def is_sure(self) -> bool:
        return self.score >= tuning.SURE_MOTION_SCORE and self.lead >= tuning.SURE_MOTION_LEAD


class Motion:
    """Compares the movement in two excerpts, under any mapping."""

    def __init__(self, visible: Excerpt, thermal: Excerpt) -> None:
        self.visible, self.thermal = visible, thermal
        self._size = working_size(visible.size, tuning.TIMING_SIDE)

    @cached_property
    def _visible_changes(self) -> np.ndarray:
        return _changes(_fields(self.visible.pictures, self._size), self.visible.times)

    @cached_property
    def _moving(self) -> np.ndarray:
        """From 0 to 1 for each thermal pixel, at half size. Thermal pictures show movement most cleanly."""
        size = working_size(self.thermal.size, max(self.thermal.size) // 2)
        small = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in self.thermal.pictures]
        changes = abs(_changes(np.array(small, np.float32), self.thermal.times))
        for change in changes:
            energy = cv2.GaussianBlur(change, (0, 0), 2) ** 2
            change[:] = energy / (energy + tuning.CHANGE_NOISE**2)
        return changes

    @property
    def activity(self) -> float:
        """The seconds for which something moves in the thermal excerpt."""
        shares = (self._moving > 0.8).mean(axis=(1, 2))
        return float((shares > 0.001).mean() * np.ptp(self.thermal.times))

    def timing(self, mapping: np.ndarray) -> Timing:
        visible, thermal = self.visible, self.thermal
        if min(len(visible), len(thermal)) < 3:
            return Timing()
        registered = (geometry.warped(picture, mapping, visible.size) for picture in thermal.pictures)
        changes = _changes(_fields(registered, self._size), thermal.times)
        changes *= self._weights(mapping, range(len(thermal)), self._size)[..., None]
        changes = changes.reshape(len(thermal), -1)
        products = self._visible_changes.reshape(len(visible), -1) @ changes.T
        energies = np.einsum("ij,ij->i", changes, changes)

        step = float(np.median(np.diff(visible.times))) / 2
        earliest, latest = visible.times[0] - thermal.times[-1], visible.times[-1] - thermal.times[0]
        offsets = np.arange(round(earliest / step), round(latest / step) + 1) * step
        places, paired = self._twins(offsets[:, None] + thermal.times)
        terms = products[places, np.arange(len(thermal))] * paired

        def peak(part: np.ndarray) -> Timing:
            # The added tenth keeps an overlap of a few frames from winning by chance.
            spread = np.sqrt(paired[:, part] @ energies[part] + 0.1 * energies[part].sum() + 1e-9)
            agreements = terms[:, part].sum(axis=1) / spread
            time = np.average(thermal.times[part], weights=terms[agreements.argmax(), part].clip(0) + 1e-9)
            return _peak(offsets, agreements)._replace(time=float(time))

        whole = np.arange(len(thermal))
        return peak(whole)._replace(parts=tuple(map(peak, np.array_split(whole, 3))))

    def likely_twins(self) -> list[tuple[int, int]]:
        """A few pairs of pictures that may show one instant, judged only by how much they change."""
        from scipy.signal import correlate, find_peaks  # slow to import, and seldom needed

        visible, thermal = self.visible, self.thermal
        if min(len(visible), len(thermal)) < 3:
            return []
        step = float(np.median(np.diff(thermal.times)))
        ours, theirs = (_amount_of_change(side, step) for side in (visible, thermal))
        correlations = correlate(ours, theirs)
        peaks = find_peaks(correlations, distance=max(1, tuning.PEAK_WIDTH / step))[0]
        lags = peaks[np.argsort(-correlations[peaks])[:2]] - (len(theirs) - 1)
        twins = []
        for offset in (*(visible.times[0] - thermal.times[0] + lags * step), 0.0):
            places, paired = self._twins(thermal.times + offset)
            if paired.any():
                middle = np.flatnonzero(paired)[paired.sum() // 2]
                twins.append((int(places[middle]), int(middle)))
        return list(dict.fromkeys(twins))

    def paired_stills(self, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """Each side's mean picture, over the instants that both show."""
        places, paired = self._twins(self.thermal.times + offset)
        shown = self.visible.pictures[places[paired]], self.thermal.pictures[paired]
        return shown[0].mean(axis=0, dtype=np.float32), shown[1].mean(axis=0, dtype=np.float32)

    def paired_changes(self, mapping: np.ndarray, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The moving edges of the liveliest pairs of frames, as the channels of two fields."""
        visible, thermal = self.visible, self.thermal
        places, paired = self._twins(thermal.times + offset)
        liveliness = self._moving.mean(axis=(1, 2)) * paired
        chosen = np.flatnonzero(liveliness >= 0.3 * np.quantile(liveliness[paired], 0.9))
        chosen = chosen[paired[chosen]][:: max(1, round(len(chosen) / tuning.MOST_PAIRS))]
        registered = (geometry.warped(thermal.pictures[place], mapping, visible.size) for place in chosen)
        ours, theirs = (
            _fields(visible.pictures[places[chosen]], visible.size),
            _fields(registered, visible.size),
        )
        ours -= ours.mean(axis=0)
        theirs -= theirs.mean(axis=0)
        theirs *= self._weights(mapping, chosen, visible.size)[..., None]
        return np.concatenate(list(ours), axis=2), np.concatenate(list(theirs), axis=2)

    def _twins(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place of the visible picture at each time, and whether there is one."""
        places = self.visible.nearest(times)
        return places, abs(self.visible.times[places] - times) <= np.median(np.diff(self.visible.times))

    def _weights(self, mapping: np.ndarray, places: Iterable[int], size: Size) -> np.ndarray:
        """Where these thermal pictures move, in the visible view at this size."""
        mask = cv2.resize(shared_mask(mapping, self.visible.size, self.thermal.size), size)
        half = (self._moving.shape[2], self._moving.shape[1])
        between = (
            geometry.resizing(self.thermal.size, half) @ mapping @ geometry.resizing(size, self.visible.size)
        )
        return np.array([geometry.warped(self._moving[place], between, size) * mask for place in places])


def _fields(pictures: Iterable[np.ndarray], size: Size) -> np.ndarray:
    return np.array(
        [cv2.resize(edge_field(picture), size, interpolation=cv2.INTER_AREA) for picture in pictures]
    )


def _changes(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Subtract, in place, each value's running mean over time."""
    count = round(tuning.SCENERY_SECONDS * (len(times) - 1) / (np.ptp(times) or 1))
    values -= running_mean(values, max(3, count | 1))
    return values


def _peak(offsets: np.ndarray, agreements: np.ndarray) -> Timing:
    best = agreements.argmax()
    near = abs(offsets - offsets[best]) <= tuning.PEAK_WIDTH
    rivals, top = agreements[~near], agreements[best]
    if len(rivals) < tuning.LEAST_RIVALS or top <= 0:
        return Timing(float(offsets[best]))
    weights = (agreements[near] - 0.8 * top).clip(0)  # the peak's centre falls between frames
    floor = 1e-3 * top
    offset = float(np.average(offsets[near], weights=weights))
    chance = max(rivals.std(), floor)
    at_zero = agreements[abs(offsets) <= tuning.NO_OFFSET].max(initial=0.0)
    return Timing(offset, float(top / chance), float(top / max(rivals.max(), floor)), float(at_zero / chance))


def _amount_of_change(excerpt: Excerpt, step: float) -> np.ndarray:
    """How much the picture changes in each `step` of time, less the running mean of that."""
    times = np.arange(excerpt.times[0], excerpt.times[-1] + step, step)
    small = excerpt.pictures[excerpt.nearest(times), ::4, ::4].astype(np.float32)
    amounts = abs(np.diff(small, axis=0)).mean(axis=(1, 2))
    return amounts - running_mean(amounts, max(3, round(4 * tuning.SCENERY_SECONDS / step)))


def lively_windows(infrared: Footage) -> list[Window]:
    """The start and end of the liveliest stretch in each part of the footage, with the liveliest first."""
    duration = infrared.duration
    if duration <= 1.5 * tuning.WINDOW:
        return [(0.0, duration)]
    count = min(tuning.MOST_WINDOWS, max(2, int(duration / tuning.WINDOW)))
    length = min(tuning.WINDOW, duration / count)
    found = []
    for part in range(count):
        start, end = part * duration / count, (part + 1) * duration / count
        starts = np.linspace(start, end - length, tuning.PROBES_FOR_A_WINDOW)
        firsts = infrared.nearest(starts + length / 2)
        seconds = infrared.nearest(starts + length / 2 + 0.5)
        probes = Excerpt.of_frames(infrared, np.r_[firsts, seconds])
        before, after = (probes.pictures[probes.nearest(infrared.times[n - 1])] for n in (firsts, seconds))
        changes = (abs(after.astype(np.float32) - before) > 20).mean(axis=(1, 2))
        found.append((changes.max(), float(starts[changes.argmax()])))
    return [(start, start + length) for _, start in sorted(found, key=lambda lively: -lively[0])]


def excerpts(
    visible: Footage, infrared: Footage, window: Window, offsets: Iterable[float]
) -> Iterator[Motion]:
    """A window of thermal footage with the visible footage around each offset, if there is any new."""
    start, end = window
    thermal = Excerpt.read(infrared, start, end, tuning.THERMAL_RATE)
    spans: list[tuple[float, float]] = []
    for offset in offsets:
        first, last = (
            max(0.0, start + offset - tuning.TIME_REACH),
            min(visible.duration, end + offset + tuning.TIME_REACH),
        )
        if any(earlier <= first and last <= later for earlier, later in spans):
            continue
        spans.append((first, last))
        colour = Excerpt.read(visible, first, last, tuning.VISIBLE_RATE)
        if len(colour) and len(thermal):
            yield Motion(colour, thermal)
        del colour  # freed before the next is read


def glimpses(visible: Footage, infrared: Footage, span: Window, offset: float) -> Iterator[Motion]:
    """A few brief excerpts from a span of the visible footage, with the thermal footage at one offset."""
    length = tuning.GLIMPSE + 2 * tuning.GLIMPSE_REACH
    latest = max(min(span[1], infrared.duration + offset) - length, 0)
    first, last = visible.nearest([min(max(span[0], offset), latest), latest])
    count = min(tuning.GLIMPSES, 1 + int((last - first) * visible.interval / length))
    for number in visible.spread(count, np.arange(first, last + 1)):
        start = visible.times[number - 1]
        middle = start + tuning.GLIMPSE_REACH - offset
        yield Motion(
            Excerpt.read(visible, start, start + length, tuning.GLIMPSE_RATE),
            Excerpt.read(infrared, middle, middle + tuning.GLIMPSE, tuning.GLIMPSE_RATE / 2),
        )


def is_blank(motion: Motion) -> bool:
    """Whether the pictures are too small or too plain for a lack of agreement to mean anything."""
    is_small = max(motion.visible.size) < tuning.LEAST_SIDE
    return is_small or max(_flat_share(motion.visible), _flat_share(motion.thermal)) > tuning.MOST_FLAT


def _flat_share(excerpt: Excerpt) -> float:
    """The share of the picture that is blank, in the most detailed of a few frames."""
    spans = (
        cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((15, 15)))
        for picture in excerpt.pictures[:: max(1, len(excerpt) // 8)]
    )
    return min(float((span <= 2).mean()) for span in spans)
