"""The rows of a gallery, each of which is one image or one track."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from reidbench.protocol.schema import ImageSelection
from reidbench.protocol.tracks import Clip, sampled
from reidbench.tasks.search.results import PixelBox

_FRAMES = ImageSelection(modality="both", unit="track", frames=6)  # as in the protocol `tracks`


class Sighting(NamedTuple):
    """Where in its video a crop was cut."""

    frame: int
    box: PixelBox


class Row(NamedTuple):
    clip: Clip  # the gallery's entries that stand for it
    track: str | None = None
    start: float | None = None
    end: float | None = None
    video: str | None = None
    sightings: Mapping[int, Sighting] = MappingProxyType({})  # by entry


def clip_of(frames: Sequence[int]) -> Clip:
    """The frames that stand for a track. A short track repeats some."""
    return sampled(frames, _FRAMES)
