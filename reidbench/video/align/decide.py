"""Decide on a clip's alignment, from what the user gave and what the footage shows."""

import copy
import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.errors import UserError
from reidbench.video.align import geometry, tuning
from reidbench.video.align.alignment import Alignment, Quality, Source, Subject, mapping_from_points
from reidbench.video.align.geometry import fitted, resizing
from reidbench.video.align.match import Match, edge_scores, match
from reidbench.video.align.motion import Motion, Timing, Window, excerpts, glimpses, lively_windows
from reidbench.video.footage import Footage

_BY_HAND = "Give matching points with --points, or an earlier import's file with --alignment."
_NO_MATCH = "their edges agree at no zoom, shift, turn, stretch or mirroring that was tried"


@dataclass(frozen=True)
class Given:
    """What the user has said of an alignment."""

    alignment: Path | None = None
    points: Path | None = None
    offset: float | None = None
    trusted: bool = False  # go on where the footage speaks against it

    def __post_init__(self) -> None:
        if self.alignment and self.points:
            raise UserError("Give --alignment or --points, but not both.")
        if self.offset is not None and not abs(self.offset) < 1e7:
            raise UserError(f"--offset must be a number of seconds, not {self.offset}.")


class DoubtfulAlignment(UserError):
    """The footage gives a mapping, but too roughly to use it before the user has looked at it."""

    def __init__(self, message: str, alignment: Alignment) -> None:
        super().__init__(message)
        self.alignment = alignment


class _Clock(NamedTuple):
    offset: float
    drift: float
    source: Source


def align(visible: Footage, infrared: Footage, given: Given, span: Window | None = None) -> Alignment:
    """Find the alignment of two recordings, or raise `UserError` with the reason why it cannot be told.

    `span` has the visible times between which people are seen, if they are known.
    """
    aligner = _Aligner(visible, infrared, given)
    return aligner.confirm_quickly(span or (0.0, visible.duration)) or aligner.examine()


class _Aligner:
    """Aligns one clip. Its mappings are between excerpts, which are smaller than the footage.

    A clip that is too short to be timed is slowed down, so that its few frames are compared as a longer
    clip's would be. All times in this class are on that slowed clock.
    """

    def __init__(self, visible: Footage, infrared: Footage, given: Given) -> None:
        self.given, self.names = given, f"{visible.path} and {infrared.path}"
        self.footage = digest(visible.digest, infrared.digest, visible.duration, infrared.duration)
        self.is_short = min(visible.duration, infrared.duration) < tuning.LEAST_SECONDS
        interval = max(visible.interval, infrared.interval)
        self.slowing = max(1.0, 1 / tuning.SLOWED_RATE / interval) if self.is_short else 1.0
        self.visible, self.infrared = _slowed(visible, self.slowing), _slowed(infrared, self.slowing)
        self.interval = interval * self.slowing
        self.same_rate = _alike(visible.interval, infrared.interval)
        self.sizes = fitted(visible.size, tuning.EXCERPT_SIDE), fitted(infrared.size, tuning.EXCERPT_SIDE)
        self.pixel = visible.size[0] / self.sizes[0][0]  # an excerpt's pixel, in visible pixels
        self.doubts: dict[Subject, str] = {}
        self.clock = None if given.offset is None else _Clock(given.offset * self.slowing, 0.0, "given")
        self.is_given = bool(given.alignment or given.points)
        self.expected = self._expected()
        if self.clock and not -self.infrared.duration < self.clock.offset < self.visible.duration:
            advice = "Is --offset in seconds, and of the right sign?"
            raise UserError(f"{self.names} do not overlap in time. {advice}")

    def _expected(self) -> np.ndarray | None:
        """The mapping that the user gave, or else that of one shared view if the frames have one shape."""
        sizes = self.visible.size, self.infrared.size
        if self.given.points:
            mapping = mapping_from_points(self.given.points, *sizes)
        elif self.given.alignment:
            saved = Alignment.load(self.given.alignment)
            mapping = saved.mapping_for(self.visible, self.infrared, self.given.alignment)
            self.doubts = dict(saved.doubts)
            if saved.footage == self.footage and self.clock is None:
                self.clock = _Clock(saved.offset * self.slowing, saved.drift, "given")
            else:
                self.doubts.pop("offset", None)
        elif _alike(*(width / height for width, height in sizes)):
            mapping = resizing(*sizes)
        else:
            return None
        return resizing(sizes[1], self.sizes[1]) @ mapping @ resizing(self.sizes[0], sizes[0])

    def confirm_quickly(self, span: Window) -> Alignment | None:
        """The expected alignment, if a few glimpses each agree with it in space and time."""
        expected = self.expected
        clock = self.clock or _Clock(0.0, 0.0, "assumed" if self.is_short else "confirmed")
        if expected is None or not (self.same_rate or (self.is_given and self.clock)):
            return None
        scores, timings = [], []
        for motion in glimpses(self.visible, self.infrared, span, clock.offset):
            timings.append(timing := motion.timing(expected))
            if not (timing.is_likely and self._is_in_step(clock, timing)):
                return None
            score, bound = edge_scores(motion, expected)
            if score < max(tuning.LEAST_EDGE_SCORE, tuning.LEAST_SHARE_WHEN_NEAR * bound):
                return None
            scores.append(score)
        space: Source = "given" if self.is_given else "confirmed"
        return self._alignment(expected, space, clock, _quality(max(scores), timings, None))

    def examine(self) -> Alignment:
        """Search for the mapping and the offset, and weigh what is found against what was expected."""
        windows = lively_windows(self.infrared)
        with progress(f"Aligning {self.infrared.path.name}", len(windows)) as advance:
            window, motion, found = self._first_match(windows)
            mapping, space = self._mapping(motion, found)
            # The footage's own best mapping times the movement most sharply.
            timing = found.timing if found and space != "given" else motion.timing(mapping)
            score = found.edge_score if found and space == "estimated" else edge_scores(motion, mapping)[0]
            activity, blank = motion.activity, motion.is_blank
            del motion  # each excerpt is freed before the next is read
            advance(1)
            timings = [timing]
            for other in (other for other in windows if other != window and not blank):
                timings += self._time_elsewhere(other, mapping, score, timings)
                advance(1)
        if self.clock:
            self._check_given_clock(self.clock, timings, activity)
        clock = self.clock or self._estimated_clock(timings, space, activity, blank)
        if doubt := _doubt(found) if found and space == "estimated" else "":
            self.doubts["alignment"] = doubt
        uncertainty = round(found.uncertainty * self.pixel, 2) if found else None
        alignment = self._alignment(mapping, space, clock, _quality(score, timings, uncertainty))
        if doubt and not self.given.trusted:
            raise DoubtfulAlignment(f"Cannot align {self.names} closely: {doubt}.", alignment)
        return alignment

    def _alignment(self, mapping: np.ndarray, space: Source, clock: _Clock, quality: Quality) -> Alignment:
        to_excerpt = resizing(self.visible.size, self.sizes[0])
        matrix = resizing(self.sizes[1], self.infrared.size) @ mapping @ to_excerpt
        return Alignment(
            visible_size=self.visible.size,
            infrared_size=self.infrared.size,
            matrix=matrix[:2].round(9).tolist(),
            offset=round(clock.offset / self.slowing, 4),
            drift=clock.drift,
            space=space,
            time=clock.source,
            quality=quality,
            footage=self.footage,
            doubts=self.doubts,
        )

    def _refuse_unless_trusted(self, subject: Subject, doubt: str, advice: str) -> None:
        """`doubt` goes into records if the user insists, so it names no file."""
        if self.given.trusted:
            notice(f"{self.names}: going on, although {doubt}.")
        elif subject not in self.doubts:  # else a saved alignment says that the user has insisted already
            raise UserError(
                f"Cannot align {self.names}: {doubt}. {advice} add --trust-alignment, and every result will "
                "note the doubt."
            )
        self.doubts[subject] = doubt

    def _first_match(self, windows: list[Window]) -> tuple[Window, Motion, Match | None]:
        """Look for a match that movement confirms: at the expected offset, then at further ones."""
        usual = [self.clock.offset if self.clock else 0.0]
        searches = [(window, usual) for window in windows]
        further = (windows[0], [*usual, 0.0, *tuning.FURTHER_OFFSETS])
        searches.insert(len(windows) if self.clock else 2, further)
        best: tuple[Window, Motion, Match | None] | None = None
        for window, offsets in searches:
            motions = excerpts(self.visible, self.infrared, window, offsets)
            for motion in islice(motions, 0 if offsets is usual else 1, None):
                is_settled = self.expected is not None and motion.is_blank
                found = match(motion, self.expected, thorough=best is None and not is_settled)
                if is_settled or (found and found.timing.is_sure):
                    return window, motion, found
                if best is None or (found and not best[2]):
                    best = window, motion, found
                del motion  # freed before the next is read
        if best is None:
            raise UserError(f"{self.names} share too little time to be aligned. Check --offset.")
        return best

    def _mapping(self, motion: Motion, found: Match | None) -> tuple[np.ndarray, Source]:
        expected = self.expected
        if expected is None:
            if found:
                return found.mapping, "estimated"
            why = "they show too little to align them by" if motion.is_blank else _NO_MATCH
            raise UserError(f"{self.names} differ in shape, so they are not aligned, and {why}. {_BY_HAND}")
        score = edge_scores(motion, expected)[0]
        if found and self._speaks_against(found, expected, score, motion):
            if not self.is_given:
                return found.mapping, "estimated"
            option = "--points" if self.given.points else "--alignment"
            pixels = self._distance(found.mapping, expected) * self.pixel
            self._refuse_unless_trusted(
                "alignment",
                f"the footage shows that the given mapping is about {pixels:.0f} pixels off",
                f"Has a camera moved? Leave out {option}, so that it is estimated. To use yours anyway,",
            )
        if found or score >= tuning.LEAST_EDGE_SCORE or motion.timing(expected).is_sure:
            return expected, "given" if self.is_given else "confirmed"
        if motion.is_blank:
            return expected, "given" if self.is_given else "assumed"
        if self.is_given:
            notice(f"The edges of {self.names} do not confirm the given mapping. Look at the overlay.")
        else:
            advice = f"Do they show the same scene? {_BY_HAND} If they are aligned already,"
            self._refuse_unless_trusted("alignment", _NO_MATCH, advice)
        return expected, "given"

    def _speaks_against(self, found: Match, expected: np.ndarray, score: float, motion: Motion) -> bool:
        """Whether a match is clearly better than the expected mapping, which has this edge score."""
        distance = self._distance(found.mapping, expected)
        if self.given.points:  # they may be for the people's distance, and not the scenery's
            return distance > tuning.NEAR and not motion.timing(expected).is_sure
        if motion.is_blank:
            return distance > tuning.NEAR and score < found.edge_score / 2 and found.timing.is_sure
        if not (self.is_given or self.same_rate):  # nothing suggests that these were registered
            return distance > tuning.SAME_PLACE
        is_as_good = score >= tuning.LEAST_SHARE_WHEN_NEAR * found.edge_score
        return distance > (tuning.NEAR if is_as_good else tuning.REGISTERED)

    def _distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return geometry.distance(first, second, *self.sizes)

    def _time_elsewhere(
        self, window: Window, mapping: np.ndarray, first_score: float, earlier: list[Timing]
    ) -> list[Timing]:
        """Time another stretch, and refuse the footage if the mapping does not hold there."""
        known = {timing.time: timing.offset for timing in earlier if timing.is_sure}
        known = known or {0.0: self.clock.offset if self.clock else 0.0}
        offset = known[min(known, key=lambda time: abs(time - window[0]))]
        for motion in excerpts(self.visible, self.infrared, window, [offset]):
            score = edge_scores(motion, mapping)[0]
            still_fits = score >= max(tuning.LEAST_ESTIMATE_SCORE, tuning.LEAST_SHARE_ELSEWHERE * first_score)
            found = None if still_fits or self.given.points else match(motion, mapping, thorough=False)
            distance = self._distance(found.mapping, mapping) if found else 0.0
            if found and distance > tuning.NEAR and score < found.edge_score / 2:
                self._refuse_unless_trusted(
                    "alignment",
                    f"a camera moved, so that around {sum(window) / 2:.0f} s the views lie "
                    f"{distance * self.pixel:.0f} pixels from where they do elsewhere",
                    "Cut the recordings where it moved, and import the parts as clips. To use one mapping,",
                )
            return [found.timing if found else motion.timing(mapping)]
        return []

    def _is_in_step(self, clock: _Clock, timing: Timing) -> bool:
        tolerance = tuning.FRAMES_IN_STEP * self.interval
        if clock.source == "given":
            tolerance = max(tolerance, tuning.LEAST_CLOCK_TOLERANCE * self.slowing)
        return abs(clock.offset + clock.drift * timing.time - timing.offset) <= tolerance

    def _check_given_clock(self, given: _Clock, timings: list[Timing], activity: float) -> None:
        if activity >= tuning.LEAST_ACTIVITY and not any(timing.is_likely for timing in timings):
            notice(f"The movement in {self.names} does not confirm the offset. Look at the overlay.")
        for timing in timings:
            if timing.is_sure and not self._is_in_step(given, timing):
                stated, shown, time = np.divide((given.offset, timing.offset, timing.time), self.slowing)
                self._refuse_unless_trusted(
                    "offset",
                    f"the movement around {time:.0f} s agrees at an offset of {shown:+.2f} s, and not at the "
                    f"given {stated:+.2f} s",
                    "Leave out --offset, so that it is estimated. To use yours anyway,",
                )
                return

    def _estimated_clock(self, timings: list[Timing], space: Source, activity: float, blank: bool) -> _Clock:
        # Footage of one view and rate is taken to be in step, unless it clearly is not.
        seems_registered = space != "estimated" and (blank or (self.same_rate and not self.is_given))
        was_cut_together = self.is_short and self.same_rate and len(self.visible) == len(self.infrared)
        if sure := [timing for timing in timings if timing.is_sure]:
            offset, drift = self._offset_and_drift(sure)
            is_zero = not drift and abs(offset) <= tuning.FRAMES_IN_STEP * self.interval
            if is_zero and (seems_registered or was_cut_together):
                return _Clock(0.0, 0.0, "assumed" if self.is_short else "confirmed")
            return _Clock(offset, drift, "estimated")
        is_still = activity < tuning.LEAST_ACTIVITY
        agrees_at_zero = max(timing.score_at_zero for timing in timings) >= tuning.LEAST_SCORE_AT_ZERO
        may_be_zero = blank or agrees_at_zero or (is_still and not self.is_short)
        if was_cut_together or (seems_registered and may_be_zero):
            return _Clock(0.0, 0.0, "assumed")
        if self.is_short:
            reason = "they are too short to be timed, and differ in their rates or numbers of frames."
        elif is_still:
            reason = "too little moves in them. Do they show any people?"
        else:
            reason = "nothing in them moves alike at any offset up to a minute. Were they recorded together?"
        raise UserError(
            f"Cannot synchronise {self.names}: {reason} Give the seconds by which the thermal recording "
            "started later with --offset."
        )

    def _offset_and_drift(self, sure: list[Timing]) -> tuple[float, float]:
        """The offset and drift that fit every stretch that could be timed."""
        tolerance = max(self.interval, tuning.LEAST_CLOCK_TOLERANCE)
        points = []
        for timing in sure:
            points += [part for part in timing.parts if part.is_sure] or [timing]
        times, offsets = np.array(sorted((point.time, point.offset) for point in points)).T
        if np.ptp(offsets) <= tolerance:
            return float(np.mean([timing.offset for timing in sure])), 0.0
        drift, offset = np.polyfit(times, offsets, 1)
        misses = abs(offset + drift * times - offsets)
        if len(points) >= 3 and misses.max() <= tolerance / 2 and abs(drift) < tuning.MOST_DRIFT:
            return float(offset), round(float(drift), 8)
        times, offsets = times / self.slowing, offsets / self.slowing
        step = abs(np.diff(offsets)).argmax()
        raise UserError(
            f"{self.names} do not stay in step: the thermal one is {offsets[step]:+.2f} s behind at "
            f"{times[step]:.0f} s, and {offsets[step + 1]:+.2f} s at {times[step + 1]:.0f} s. Frames were "
            "probably lost without a gap in the timestamps. Use the camera's original file, or cut the "
            "recordings between those times."
        )


def _doubt(found: Match) -> str:
    """Why an estimate may be more than 2 pixels in 640 off, or "" if there is no sign of that."""
    if max(found.edge_score, found.joint_score) < tuning.LEAST_ESTIMATE_SCORE:
        return "they share too few edges"
    if found.uncertainty > tuning.MOST_UNCERTAINTY or found.skew > tuning.MOST_SKEW:
        return (
            "parts of the view call for mappings that are some pixels apart, as a distorting lens or "
            "cameras set far apart would cause"
        )
    return ""


def _alike(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=tuning.MOST_MISMATCH)


def _quality(edges: float, timings: list[Timing], uncertainty: float | None) -> Quality:
    motion = max(timing.score for timing in timings)
    return Quality(edge_score=round(edges, 1), motion_score=round(motion, 1), uncertainty=uncertainty)


def _slowed(footage: Footage, factor: float) -> Footage:
    slow = copy.copy(footage)
    slow.times, slow.interval = footage.times * factor, footage.interval * factor
    return slow
