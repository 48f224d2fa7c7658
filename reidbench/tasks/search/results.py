"""What a search gives."""

from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Literal, NamedTuple

PixelBox = tuple[int, int, int, int]  # left, top, width and height
Outcome = Literal["found", "not found", "nearest only", "no person"]

_EARLIEST_DATE, _LATEST_DATE = 1e8, 1e10  # seconds since 1970; no recording is as long


class Match(NamedTuple):
    """One gallery image or track, as one of the nearest to a probe. What does not apply is None.

    Attributes:
        probe: The probe's file.
        rank: From 1, for the nearest.
        match: The gallery's image or video. For a track of images, the one that is nearest to the probe.
        distance: The method's own. Smaller means more alike.
        probability: That this is the probe's person. It needs a calibration on 50 people or more.
        accepted: Whether it is within the calibration's threshold, and is not seen at the same time as a
            nearer match that is accepted.
        person: The probe's number in its photo, from the left.
        track: The track's number in its video, or its name in a manifest.
        start: When the track begins, in seconds.
        end: When it ends.
        time: Of the best frame, which is the one that is nearest to the probe.
        frame: The best frame's number in the video, from 1.
        box: The person in the best frame: left, top, width and height, in pixels.
    """

    probe: str
    rank: int
    match: str
    distance: float
    probability: float | None = None
    accepted: bool | None = None
    person: int | None = None
    track: str | None = None
    start: float | None = None
    end: float | None = None
    time: float | None = None
    frame: int | None = None
    box: PixelBox | None = None


class Answer(NamedTuple):
    """What a search concludes about one probe.

    Attributes:
        probe: The probe's file.
        outcome: `"found"` or `"not found"` with a calibration, and `"nearest only"` without. A probe that is
            blank, or is a photo of nobody, has `"no person"`, and no matches.
        message: The outcome and its reason, in words.
        threshold: The greatest distance that is accepted as a match.
        person: The probe's number in its photo, from the left.
        box: Where it was cut from its photo: left, top, width and height, in pixels.
    """

    probe: str
    outcome: Outcome
    message: str
    threshold: float | None = None
    person: int | None = None
    box: PixelBox | None = None


class SearchResults(list[Match]):
    """The matches of each probe in turn, from the nearest.

    Attributes:
        answers: One for each probe, also for those that have no matches.
        calibration: In words, whom the calibration was made from and how often it finds those who are there.
            It is None if no calibration applies.
    """

    def __init__(
        self, matches: Iterable[Match] = (), answers: Iterable[Answer] = (), calibration: str | None = None
    ) -> None:
        super().__init__(matches)
        self.answers, self.calibration = list(answers), calibration

    def of(self, answer: Answer) -> list[Match]:
        """Return the matches of one answer's probe."""
        return [match for match in self if (match.probe, match.person) == (answer.probe, answer.person)]


def clock(seconds: float) -> str:
    """Format a time as a video player does, such as 1:02:03.4 or 2:03.4, and a timestamp as a date."""
    if _EARLIEST_DATE < seconds < _LATEST_DATE:
        return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S}"
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}:{minutes:02}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"
    return f"-{text}" if seconds < 0 else text
