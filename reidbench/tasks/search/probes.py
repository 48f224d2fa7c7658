"""Turn probe files into crops of one person each. A whole photo has its people found first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.image import Image
from reidbench.data.io.infrared import has_equal_channels
from reidbench.errors import UserError
from reidbench.tasks.search.results import PixelBox
from reidbench.video.tracking.detector import DetectorUnavailable, as_bytes

if TYPE_CHECKING:
    from reidbench.video.people import PeopleFinder

Person = int | Literal["all"]

_LEAST_SCORE = 0.8
_LEAST_BOX_SIDE = 4  # pixels
_WIDEST_CROP = 200  # pixels
_NAME_THE_PERSON = "Give the person's --box, or --crop if the picture is a crop already."
_BLANK = "The probe is blank, so it matches nobody."


class Probe(NamedTuple):
    path: str
    read: Callable[[], Image]  # the crop
    person: int | None = None
    box: PixelBox | None = None
    fault: str | None = None  # why it is not searched for


class SeveralPeople(UserError):
    """A probe is a photo of several people, and `search` was not told whom to look for.

    Attributes:
        probe: The photo's file.
        boxes: Its people from the left, each as left, top, width and height.
    """

    def __init__(self, probe: str, boxes: Sequence[PixelBox]) -> None:
        super().__init__(probe, boxes)
        self.probe, self.boxes = probe, list(boxes)
        self.picture: str | None = None  # where they are drawn with their numbers

    def listing(self) -> str:
        lines = [f"{self.probe} shows {len(self.boxes)} people. From the left:"]
        lines += [f"  {number}: box {','.join(map(str, box))}" for number, box in enumerate(self.boxes, 1)]
        return "\n".join([*lines, *([f"They are numbered in {self.picture}."] if self.picture else [])])

    def __str__(self) -> str:
        return f"{self.listing()}\nChoose with --person N, --person all, or --box LEFT,TOP,WIDTH,HEIGHT."


def grey_probes(probes: Sequence[Probe]) -> list[str]:
    """The files of those that are read as visible and have no colour, as a thermal picture has none."""
    grey = []
    for probe in probes:
        if (image := probe.read()).modality == "visible" and has_equal_channels(image.pixels):
            grey.append(probe.path)
    return list(dict.fromkeys(grey))


def is_crop(image: Image) -> bool:
    """Whether a probe is taken for a crop of one person, when the user does not say."""
    height, width = image.pixels.shape[:2]
    return width <= _WIDEST_CROP and width <= height


def is_blank(image: Image) -> bool:
    """Whether all its pixels are equal. A crop at night can be nearly so, and still be of use."""
    return bool((image.pixels == image.pixels[0, 0]).all())


@dataclass(frozen=True)
class ProbeReader:
    finder: Callable[[], PeopleFinder]  # it is called only for a photo
    person: Person | Mapping[str, Person] | None = None
    box: Sequence[float] | None = None
    are_crops: bool = False

    def __post_init__(self) -> None:
        if (self.person is not None) + (self.box is not None) + self.are_crops > 1:
            raise UserError("Give only one of --person, --box and --crop.")

    def read(self, files: Dataset) -> list[Probe]:
        if len(files.entries) > 1 and (self.box is not None or isinstance(self.person, int)):
            option = "--box" if self.box is not None else "--person N"
            raise UserError(f"{option} is for one photo, and there are {len(files.entries):,} probes.")
        probes: list[Probe] = []
        with progress("Reading probes", len(files.entries)) as advance:
            for entry in files.entries:
                probes += self._of_file(files, entry)
                advance(1)
        return probes

    def _of_file(self, files: Dataset, entry: Entry) -> list[Probe]:
        whole = Probe(entry.path, partial(files.reader.image, entry))
        image = whole.read()
        height, width = image.pixels.shape[:2]
        person = self.person.get(entry.path) if isinstance(self.person, Mapping) else self.person
        if self.box is not None:
            return [_cut(entry.path, image, _checked(self.box, entry.path, width, height), None)]
        if is_blank(image):
            return [whole._replace(fault=_BLANK)]
        if self.are_crops or (person is None and is_crop(image)):
            return [whole]
        try:
            boxes = self._people(files, entry, image)
        except DetectorUnavailable as error:
            raise UserError(
                f"{entry.path} is {width}×{height}, and is taken for a whole photo. "
                f"{_NAME_THE_PERSON} {error}"
            ) from error
        if not boxes:
            return [whole._replace(fault=f"The detector finds no person in this photo. {_NAME_THE_PERSON}")]
        if person is None and len(boxes) > 1:
            raise SeveralPeople(entry.path, boxes)
        if person is None or person == "all":
            return [_cut(entry.path, image, box, number) for number, box in enumerate(boxes, 1)]
        if isinstance(person, int) and 1 <= person <= len(boxes):
            return [_cut(entry.path, image, boxes[person - 1], person)]
        raise UserError(f"{entry.path} has no person {person}. Give --person from 1 to {len(boxes)}, or all.")

    def _people(self, files: Dataset, entry: Entry, image: Image) -> list[PixelBox]:
        """The boxes of a photo's people, from the left."""
        from reidbench.video.boxes import distinct

        finder = self.finder()
        key = digest(files.reader.content_keys([entry]), image.modality, finder.detector.fingerprint)

        def detect() -> np.ndarray:
            notice(f"Looking for people in {entry.path}.")
            picture = as_bytes(image.as_stored())
            # The detector knows dark people best, and one thermal picture does not tell which way they are.
            views = [picture] if image.modality == "visible" else [picture, 255 - picture]
            return np.vstack([finder.detector(view) for view in views])

        rows = finder.remember(key, "photo", detect)
        corners = distinct(rows[rows[:, 4] >= _LEAST_SCORE])[:, :4].round().astype(int).tolist()
        corners.sort(key=lambda box: box[0] + box[2])
        return [(left, top, right - left, bottom - top) for left, top, right, bottom in corners]


def _checked(box: Sequence[float], path: str, width: int, height: int) -> PixelBox:
    if len(box) == 4 and np.isfinite(box).all():
        left, top, box_width, box_height = map(round, box)
        is_inside = left >= 0 and top >= 0 and left + box_width <= width and top + box_height <= height
        if is_inside and min(box_width, box_height) >= _LEAST_BOX_SIDE:
            return left, top, box_width, box_height
    raise UserError(
        f"--box {','.join(f'{value:g}' for value in box)} is not a box inside {path}, which is "
        f"{width}×{height}. Give its left, top, width and height, in pixels."
    )


def _cut(path: str, photo: Image, box: PixelBox, person: int | None) -> Probe:
    """The crop is framed as those of a video are."""
    from reidbench.video.boxes import Box
    from reidbench.video.crop import crop_of

    crop = replace(photo, pixels=crop_of(photo.pixels, Box(1, 1, *box)), _file_bytes=None)
    return Probe(path, lambda: crop, person, box, _BLANK if is_blank(crop) else None)
