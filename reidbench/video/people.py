"""Find and follow the people in one video, or in a pair of videos."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.video.boxes import Box, Track
from reidbench.video.footage import Footage
from reidbench.video.paired import PairedFootage
from reidbench.video.tracking.detector import DEFAULT_DETECTOR, DEFAULT_SIZE, PersonDetector
from reidbench.video.tracking.scan import Remember, are_dark, forget, frames_at_rate, scan
from reidbench.video.tracking.selection import Positions, choose_crops, choose_tracks, combined_tracks

_TRACKS_VERSION = 4  # raise it when the same detector would give other tracks
_SIZES, _RATES = (128, 4096), (1, 60)


@dataclass(frozen=True)
class PeopleFinder:
    """Gives the boxes to crop. One finder loads its detector once, however many clips it is given."""

    detector_name: str = DEFAULT_DETECTOR
    detector_size: int = DEFAULT_SIZE
    detector_rate: float = 3.0  # frames a second
    remember: Remember = forget
    device: Callable[[], str] = lambda: "cpu"  # gives the torch device, which is asked for only when needed

    def __post_init__(self) -> None:
        limits = {"size": (self.detector_size, _SIZES), "rate": (self.detector_rate, _RATES)}
        for name, (value, (least, most)) in limits.items():
            if not least <= value <= most:
                raise UserError(f"The detector's {name} must be from {least} to {most}, not {value:g}.")

    @cached_property
    def detector(self) -> PersonDetector:
        return PersonDetector(self.detector_name, self.detector_size, device=self.device)

    @cached_property
    def thermal_detector(self) -> PersonDetector:
        """The rules for thermal footage were chosen in bfloat16, and those for colour in float32."""
        return PersonDetector(self.detector_name, self.detector_size, quick=True, device=self.device)

    @property
    def fingerprint(self) -> str:
        """A digest of all that decides a video's tracks, except the video."""
        return digest(_TRACKS_VERSION, self.detector.fingerprint, self.detector_rate)

    def require_detector(self) -> None:
        """Download it if need be, so that a missing extra or a wrong name is refused before any long work."""
        _ = self.detector.fingerprint

    def detections(self, footage: Footage, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """The detector's rows of corners and score, for each of these rising frame numbers."""
        detector = self.thermal_detector if footage.is_thermal else self.detector
        return scan(footage, numbers, detector, self.remember)

    def thermal_detections(self, paired: PairedFootage, numbers: Sequence[int]) -> list[np.ndarray]:
        """The same for the thermal twins of these visible frames, with the boxes in the visible view."""
        twins = {number: twin for number, (twin, _) in paired.twins(numbers).items()}
        wanted = sorted(set(twins.values()))
        found = dict(zip(wanted, self.detections(paired.infrared, wanted), strict=True))
        each = (found[twins[number]] if number in twins else np.empty((0, 5)) for number in numbers)
        return [np.column_stack([paired.in_visible(rows), rows[:, 4]]) for rows in each]

    def find(self, footage: Footage) -> list[np.ndarray]:
        """Each track's frames and corners that make good crops. A notice counts the other boxes."""
        left_out: Counter[str] = Counter()
        tracks = choose_crops(self._follow(footage, left_out), footage, left_out)
        found = f"tracks found: {len(tracks):,}, with {sum(map(len, tracks)):,} boxes."
        notice(f"{footage.path}: {found}{_counted('Boxes', left_out)}")
        return tracks

    def find_in_pair(self, paired: PairedFootage) -> tuple[list[Box], list[int]]:
        """The boxes of everyone whom either camera sees, and which tracks are the thermal camera's."""
        return combined_tracks(paired, self.find(paired.visible), self.find(paired.infrared))

    def tracks(self, footage: Footage) -> list[Track]:
        """Everyone who passes through one video, for a search. Give thermal video as `ThermalFootage`."""
        left_out: Counter[str] = Counter()
        tracks = choose_tracks(self._follow(footage, Counter()), footage, left_out)
        if left_out:
            notice(f"{footage.path}:{_counted('Tracks', left_out)}")
        if footage.is_thermal and are_dark(footage, [box for track in tracks for box in track.boxes]):
            notice(
                f"{footage.path}: the people seem colder than their surroundings. If the video shows warm "
                "things dark, give --palette black-hot. If it shows them bright, leave that option out."
            )
        return tracks

    def _follow(self, footage: Footage, left_out: Counter[str]) -> Iterator[Positions]:
        self.require_detector()  # it names the extra, without which the tracker cannot be imported
        from reidbench.video.tracking.follow import Follower

        numbers = frames_at_rate(footage, self.detector_rate)
        follower = Follower(footage, self.detector_rate, left_out)
        return follower.follow(numbers, self.detections(footage, numbers))


def _counted(things: str, left_out: Counter[str]) -> str:
    counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.most_common() if count)
    return f" {things} left out: {counts}." if counts else ""
