"""Read excerpts of two recordings, and find the time offset at which their moving edges agree."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from reidbench._util.threads import ahead
from reidbench.video.align import tuning
from reidbench.video.align.geometry import fitted, resizing, shrunk, warped
from reidbench.video.footage import Footage, Size, as_grey

Window = tuple[float, float]  # its start and end, in seconds


class Excerpt:
    """Some frames as small grey pictures: (N, H, W), from about 0 to 255."""

    def __init__(self, footage: Footage, numbers: np.ndarray) -> None:
        numbers = np.unique(numbers)
        self.times = footage.times[numbers - 1]
        self.size = width, height = fitted(footage.size, tuning.EXCERPT_SIDE)
        self.pictures: np.ndarray = np.empty((len(numbers), height, width), np.uint8)
        for place, (_, _, pixels) in enumerate(footage.frames(numbers, self.size)):
            if place == 0 and pixels.dtype != np.uint8:
                self.pictures = np.empty_like(self.pictures, np.float32)
            self.pictures[place] = as_grey(pixels)
        if self.pictures.dtype != np.uint8:
            low, high = np.percentile(self.pictures[:, ::4, ::4], (0.1, 99.9))
            self.pictures -= low
            self.pictures *= 255 / (high - low or 1)
        self._sample = self.pictures[:: max(1, len(self) // 8)]

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def still(self) -> np.ndarray:
        """The mean picture, in which noise, smoke and passers-by fade."""
        return self.pictures.mean(axis=0, dtype=np.float32)

    @property
    def steadiness(self) -> float:
        """The share of a frame's detail that the mean picture keeps. A camera that moves makes it small."""
        pictures = (picture.astype(np.float32) for picture in (self.still, *self._sample))
        details = [abs(cv2.Laplacian(blurred(picture, 1.5), -1)).mean() for picture in pictures]
        return float(details[0] / (np.mean(details[1:]) or 1))

    @property
    def flat_share(self) -> float:
        """The share of the picture that is blank, in the most detailed of a few frames."""
        spans = (cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((15, 15))) for picture in self._sample)
        return min(float((span <= 2).mean()) for span in spans)

    def nearest(self, times: np.ndarray) -> np.ndarray:
        """The place of the picture that is nearest to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def amount_of_change(self, step: float) -> np.ndarray:
        """How much the picture changes in each `step` of time, less the running mean of that."""
        times = np.arange(self.times[0], self.times[-1] + step, step)
        small = self.pictures[self.nearest(times), ::4, ::4].astype(np.float32)
        amounts = abs(np.diff(small, axis=0)).mean(axis=(1, 2))
        return less_running_mean(amounts, max(3, round(4 * tuning.SCENERY_SECONDS / step)))


class Timing(NamedTuple):
    offset: float = 0.0  # seconds to add to a thermal time
    time: float = 0.0  # in the thermal footage, around which the movement lies
    score: float = 0.0  # its agreement, in standard deviations of other offsets' agreement
    lead: float = 0.0  # its agreement over that of the best other offset
    score_at_zero: float = 0.0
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
        self._size = fitted(visible.size, tuning.TIMING_SIDE)
        self._half_thermal = fitted(thermal.size, max(thermal.size) // 2)

    @cached_property
    def _visible_changes(self) -> np.ndarray:
        return _changes(edge_fields(self.visible.pictures, self._size), self.visible.times)

    @cached_property
    def _moving(self) -> np.ndarray:
        """From 0 to 1 for each thermal pixel, at half size. Thermal pictures show movement most cleanly."""
        small = [shrunk(picture, self._half_thermal) for picture in self.thermal.pictures]
        changes = abs(_changes(np.array(small, np.float32), self.thermal.times))
        for change in changes:
            energy = blurred(change, 2) ** 2
            change[:] = energy / (energy + tuning.CHANGE_NOISE**2)
        return changes

    @property
    def activity(self) -> float:
        """The seconds for which something moves in the thermal excerpt."""
        shares = (self._moving > 0.8).mean(axis=(1, 2))
        return float((shares > 0.001).mean() * np.ptp(self.thermal.times))

    @cached_property
    def is_blank(self) -> bool:
        """Whether the pictures are too small or too plain for a lack of agreement to mean anything."""
        is_small = max(self.visible.size) < tuning.LEAST_SIDE
        return is_small or max(self.visible.flat_share, self.thermal.flat_share) > tuning.MOST_FLAT

    def timing(self, mapping: np.ndarray) -> Timing:
        visible, thermal = self.visible, self.thermal
        if min(len(visible), len(thermal)) < 3:
            return Timing()
        registered = (warped(picture, mapping, visible.size) for picture in thermal.pictures)
        changes = _changes(edge_fields(registered, self._size), thermal.times)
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
            return _peak(offsets, agreements, float(time))

        whole = np.arange(len(thermal))
        return peak(whole)._replace(parts=tuple(map(peak, np.array_split(whole, 3))))

    def likely_twins(self) -> list[tuple[int, int]]:
        """A few pairs of pictures that may show one instant, judged only by how much they change."""
        from scipy.signal import correlate, find_peaks  # slow to import, and seldom needed

        visible, thermal = self.visible, self.thermal
        if min(len(visible), len(thermal)) < 3:
            return []
        step = float(np.median(np.diff(thermal.times)))
        ours, theirs = visible.amount_of_change(step), thermal.amount_of_change(step)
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
        registered = (warped(thermal.pictures[place], mapping, visible.size) for place in chosen)
        ours = edge_fields(visible.pictures[places[chosen]], visible.size)
        theirs = edge_fields(registered, visible.size)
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
        to_half = resizing(self.thermal.size, self._half_thermal)
        between = to_half @ mapping @ resizing(size, self.visible.size)
        return np.array([warped(self._moving[place], between, size) * mask for place in places])


def blurred(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def edge_field(grey: np.ndarray) -> np.ndarray:
    """The (H, W, 2) field of a picture whose values span about 0 to 255.

    Colour and heat share the directions of their edges, but not which side is brighter. So each gradient is
    stored with its angle doubled, and is scaled by the contrast around it.
    """
    smooth = blurred(grey.astype(np.float32, copy=False), 0.8)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    across, down = dx * dx, dy * dy
    energy = across + down
    weight = 1 / (energy + cv2.blur(energy, tuning.EDGE_NEIGHBOURHOOD) + tuning.EDGE_NOISE**2)
    return cv2.merge([(across - down) * weight, 2 * dx * dy * weight])


def shared_mask(mapping: np.ndarray, visible: Size, thermal: Size) -> np.ndarray:
    """1 at each visible pixel that is well inside both views, and 0 elsewhere."""
    seen = warped(np.ones(thermal[::-1], np.float32), mapping, visible, cv2.BORDER_CONSTANT)
    return cv2.erode(np.floor(seen + 0.01), np.ones((2 * tuning.BORDER + 1,) * 2), borderValue=0)


def less_running_mean(values: np.ndarray, count: int) -> np.ndarray:
    """Subtract, in place, the mean of `count` neighbours along the first axis, which is time."""
    columns = values.reshape(len(values), -1)
    values -= cv2.blur(columns, (1, count), borderType=cv2.BORDER_REFLECT).reshape(values.shape)
    return values


def edge_fields(pictures: Iterable[np.ndarray], size: Size) -> np.ndarray:
    return np.array([shrunk(edge_field(picture), size) for picture in pictures])


def _changes(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Remove the scenery from the values at these times, in place."""
    count = round(tuning.SCENERY_SECONDS * (len(times) - 1) / (np.ptp(times) or 1))
    return less_running_mean(values, max(3, count | 1))


def _peak(offsets: np.ndarray, agreements: np.ndarray, time: float) -> Timing:
    best = agreements.argmax()
    near = abs(offsets - offsets[best]) <= tuning.PEAK_WIDTH
    rivals, top = agreements[~near], agreements[best]
    if len(rivals) < tuning.LEAST_RIVALS or top <= 0:
        return Timing(float(offsets[best]), time)
    weights = (agreements[near] - 0.8 * top).clip(0)  # the peak's centre falls between frames
    offset = float(np.average(offsets[near], weights=weights))
    chance, runner_up = max(rivals.std(), 1e-3 * top), max(rivals.max(), 1e-3 * top)
    at_zero = agreements[abs(offsets) <= tuning.NO_OFFSET].max(initial=0.0)
    return Timing(offset, time, float(top / chance), float(top / runner_up), float(at_zero / chance))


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
        probes = Excerpt(infrared, np.r_[firsts, seconds])
        before, after = (probes.pictures[probes.nearest(infrared.times[n - 1])] for n in (firsts, seconds))
        changes = (abs(after.astype(np.float32) - before) > 20).mean(axis=(1, 2))
        found.append((changes.max(), float(starts[changes.argmax()])))
    return [(start, start + length) for _, start in sorted(found, key=lambda lively: -lively[0])]


def excerpts(visible: Footage, infrared: Footage, window: Window, offsets: list[float]) -> Iterator[Motion]:
    """A window of thermal footage, with the visible footage around each offset. Repeats are skipped."""
    start, end = window
    thermal = _between(infrared, start, end, tuning.THERMAL_RATE)
    spans: list[tuple[float, float]] = []
    for offset in offsets:
        first = max(0.0, start + offset - tuning.TIME_REACH)
        last = min(visible.duration, end + offset + tuning.TIME_REACH)
        if any(earlier <= first and last <= later for earlier, later in spans):
            continue
        spans.append((first, last))
        colour = _between(visible, first, last, tuning.VISIBLE_RATE)
        if len(colour) and len(thermal):
            yield Motion(colour, thermal)
        del colour  # freed before the next is read


def glimpses(visible: Footage, infrared: Footage, span: Window, offset: float) -> Iterator[Motion]:
    """A few brief excerpts from a span of the visible footage, with the thermal footage at one offset."""
    length = tuning.GLIMPSE + 2 * tuning.GLIMPSE_REACH
    latest = max(min(span[1], infrared.duration + offset) - length, 0)
    first, last = visible.nearest([min(max(span[0], offset), latest), latest])
    count = min(tuning.GLIMPSES, 1 + int((last - first) * visible.interval / length))

    def glimpse(number: int) -> Motion:
        start = visible.times[number - 1]
        middle = start + tuning.GLIMPSE_REACH - offset
        thermal = _between(infrared, middle, middle + tuning.GLIMPSE, tuning.GLIMPSE_RATE / 2)
        return Motion(_between(visible, start, start + length, tuning.GLIMPSE_RATE), thermal)

    return ahead(glimpse, visible.spread(count, np.arange(first, last + 1)))


def _between(footage: Footage, start: float, end: float, most_rate: float) -> Excerpt:
    """The frames from `start` to `end` seconds, thinned to about `most_rate` a second."""
    numbers = np.flatnonzero((footage.times >= start) & (footage.times <= end)) + 1
    return Excerpt(footage, numbers[:: max(1, round(1 / footage.interval / most_rate))])
