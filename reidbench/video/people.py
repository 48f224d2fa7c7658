"""The people in one clip: found by the detector, or read from the user's tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.video.footage import Footage
from reidbench.video.paired import PairedFootage
from reidbench.video.track_files.read import TrackFileOptions, read_track_file
from reidbench.video.tracking import night
from reidbench.video.tracking.detector import DEFAULT_DETECTOR, DEFAULT_SIZE, PersonDetector
from reidbench.video.tracking.polarity import are_dark
from reidbench.video.tracking.scan import Remember, forget, scan
from reidbench.video.tracks import Box, Track

if TYPE_CHECKING:
    from reidbench.video.tracking.follow import Followed

DEFAULT_RATE = 3.0
_TRACKS_VERSION = 3  # raise it when the same detector would give other tracks
_SIZES, _RATES = (128, 4096), (1, 60)


@dataclass(frozen=True)
class PeopleFinder:
    """Gives the boxes to crop. One finder loads its detector once, however many clips it is given."""

    detector_name: str = DEFAULT_DETECTOR
    detector_size: int = DEFAULT_SIZE
    detector_rate: float = DEFAULT_RATE  # frames a second
    track_files: TrackFileOptions = field(default_factory=TrackFileOptions)
    remember: Remember = forget

    def __post_init__(self) -> None:
        limits = {"size": (self.detector_size, _SIZES), "rate": (self.detector_rate, _RATES)}
        for name, (value, (least, most)) in limits.items():
            if not least <= value <= most:
                raise UserError(f"The detector's {name} must be from {least} to {most}, not {value:g}.")

    @cached_property
    def detector(self) -> PersonDetector:
        return PersonDetector(self.detector_name, self.detector_size)

    @cached_property
    def thermal_detector(self) -> PersonDetector:
        """The rules for thermal footage were chosen in bfloat16, and those for colour in float32."""
        return PersonDetector(self.detector_name, self.detector_size, quick=True)

    def _detector_for(self, footage: Footage) -> PersonDetector:
        return self.thermal_detector if footage.is_thermal else self.detector

    def _follow(self, footage: Footage) -> Iterator[Followed]:
        from reidbench.video.tracking.follow import follow_people

        return follow_people(footage, self._detector_for(footage), self.detector_rate, self.remember)

    def require_detector(self) -> None:
        """Download it if need be, so that a missing extra or a wrong name is refused before any long work."""
        _ = self.detector.fingerprint

    def detections(self, footage: Footage, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """The detector's rows for each of these rising frame numbers."""
        return scan(footage, numbers, self._detector_for(footage), self.remember)

    def read(self, tracks: Path, footage: Footage) -> list[Box]:
        def detect(numbers: list[int]) -> dict[int, np.ndarray]:
            return dict(zip(numbers, self.detections(footage, numbers), strict=True))

        return read_track_file(tracks, footage, self.track_files, detect)

    def find(self, footage: Footage) -> list[Box]:
        """Detect and follow the people. A notice counts the boxes that are left out. There may be none."""
        self.require_detector()  # it names the extra, without which these cannot be imported
        from reidbench.video.tracking.selection import choose_boxes

        boxes, left_out = choose_boxes(self._follow(footage), footage)
        summary = (
            f"{footage.path}: tracks found: {len({box.track for box in boxes}):,}, with {len(boxes):,} boxes."
        )
        if left_out:
            counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.most_common())
            summary += f" Boxes left out: {counts}."
        notice(summary)
        return boxes

    def find_in_pair(self, paired: PairedFootage) -> list[Box]:
        """As `find`, in the visible view. At night the thermal camera's boxes are taken, if it gives more."""
        boxes = self.find(paired.visible)
        if not night.is_dark(paired.visible):
            return boxes
        notice(f"{paired.visible.path} is dark, so people are also sought in {paired.infrared.path}.")
        thermal = night.in_shared_view(paired, night.as_visible(paired, self.find(paired.infrared)))
        if len(thermal) <= len(night.in_shared_view(paired, boxes)):
            notice(f"The tracks of {paired.visible.path} are used, as the other gives no more boxes.")
            return boxes
        notice(f"The tracks of {paired.infrared.path} are used. Some visible crops may show nobody.")
        return thermal

    def tracks(self, footage: Footage) -> list[Track]:
        """Everyone who passes through one video. Give thermal video as `ThermalFootage`."""
        self.require_detector()
        from reidbench.video.tracking.selection import choose_tracks

        tracks = choose_tracks(self._follow(footage), footage)
        if footage.is_thermal and are_dark(footage, [box for track in tracks for box in track.boxes]):
            notice(
                f"{footage.path}: the people seem colder than their surroundings. Unless they are, check "
                "--palette, which must be black-hot if and only if the video shows warm things dark."
            )
        return tracks

    @property
    def fingerprint(self) -> str:
        """A digest of all that decides a video's tracks, but for the video."""
        return digest(_TRACKS_VERSION, self.detector.fingerprint, self.detector_rate)
