"""Turn a track file's numbers into boxes, and check that they hold people."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbench._util.progress import notice
from reidbench.errors import UserError, check_choice
from reidbench.video.boxes import Box, areas, distinct, iou, moved, share_inside
from reidbench.video.footage import Footage, Size
from reidbench.video.paired import PairedFootage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import ImageSequence
from reidbench.video.track_formats import BoxFormat, TrackFile, read_cvat, read_mot, read_ultralytics
from reidbench.video.tracking import tuning
from reidbench.video.tracking.detector import DetectorUnavailable
from reidbench.video.tracking.figures import Figures

_FRACTIONS = (1.0, 1.0)  # the size of the picture, for boxes that are normalised
_FORMAT_NAMES: dict[BoxFormat, str] = {
    "xywh": "left, top, width and height",
    "corners": "corners (left, top, right, bottom)",
    "centres": "centres (x, y, width, height)",
}
_COMMON_SIZES = [
    *[(160, 120), (256, 192), (320, 240), (320, 256), (384, 288), (416, 416), (640, 360), (640, 480)],
    *[(640, 512), (640, 640), (720, 576), (800, 600), (960, 540), (1024, 768), (1280, 720), (1280, 960)],
    *[(1280, 1024), (1440, 1080), (1600, 1200), (1920, 1080), (2560, 1440), (3840, 2160)],
]
_COMMON_SCALES = (2, 1 / 2, 3, 1 / 3, 4, 1 / 4, 3 / 2, 2 / 3)
_MOST_STRIDES = 30


@dataclass(frozen=True)
class TrackFileOptions:
    """What the user has said about a track file."""

    person_class: str | None = None
    box_format: BoxFormat = "xywh"
    box_size: tuple[int, int] | None = None
    first_frame: int = 1
    frame_stride: int = 1
    trust_boxes: bool = False

    def __post_init__(self) -> None:
        check_choice("box format", self.box_format, BoxFormat)
        if self.box_size is not None and not (len(self.box_size) == 2 and min(self.box_size) > 0):
            raise UserError("The box size is a width and a height above 0, such as 1920x1080.")
        if not 1 <= self.frame_stride < 10**6:
            raise UserError(f"--frame-stride must be a whole number from 1, not {self.frame_stride}.")


class Reading(NamedTuple):
    """One way to read a track file's numbers."""

    format: BoxFormat
    size: tuple[float, float]  # of the picture that the boxes were drawn on
    stride: int = 1  # the file's frame k is the video's frame k × stride

    def corners(self, values: np.ndarray, frame: Size) -> np.ndarray:
        """Turn rows of four numbers into left, top, right and bottom in the frame's pixels."""
        first, second = values[:, :2], values[:, 2:]
        if self.format == "xywh":
            second = first + second
        elif self.format == "centres":
            first, second = first - second / 2, first + second / 2
        return np.hstack([first, second]) * np.tile(np.divide(frame, self.size), 2)

    def advice(self, instead_of: "Reading") -> str:
        """Name how this differs from the reading that was assumed, and the options that choose it."""
        differences, options = [], []
        if self.format != instead_of.format:
            differences.append(_FORMAT_NAMES[self.format])
            options.append(f"--box-format {self.format}")
        if self.size != instead_of.size:
            width, height = self.size
            resolution = f"for another resolution, {width:g}×{height:g}"
            differences.append("normalised from 0 to 1" if self.size == _FRACTIONS else resolution)
            options.append(f"--box-size {width:g}x{height:g}")
        if self.stride != instead_of.stride:
            differences.append(f"written with vid_stride={self.stride}")
            options.append(f"--frame-stride {self.stride}")
        return f"They seem to be {', and '.join(differences)}. If so, add {' '.join(options)}."


class _DetectorFit(NamedTuple):
    boxes: int
    held: float  # the share of the boxes that hold someone
    missing: float  # the share that hold nobody, while someone in their frame has no box
    mean_iou: float


class GivenBoxes:
    """The people's boxes in a track file, for the visible footage that they were drawn on."""

    def __init__(self, path: Path, footage: Footage, options: TrackFileOptions) -> None:
        self._path, self._footage, self._trusted = path, footage, options.trust_boxes
        self._contents = contents = _read(path, footage, options)
        written = contents.boxes
        self._frames = np.array([box.frame for box in written]) + 1 - options.first_frame
        self._values = np.array([box[2:] for box in written])
        box_format = options.box_format if options.box_format != "xywh" else contents.format or "xywh"
        size = options.box_size or contents.size or footage.stored_size
        self._reading = Reading(box_format, size, options.frame_stride)
        frames = self._frames * options.frame_stride
        _require_filmed(path, frames, footage, options.first_frame)
        filmed = np.unique(self._frames[frames <= len(footage)])
        self._examined = footage.spread(tuning.FRAMES_EXAMINED, filmed)
        # The times of the first and last box.
        self.span = footage.times[frames[0] - 1], footage.times[min(frames[-1], len(footage)) - 1]
        self._are_fractions = np.percentile(abs(self._values).max(axis=1), 95) <= 1.5
        self._could_be_corners = (self._values[:, 2:] > self._values[:, :2]).all(axis=1).mean() >= 0.95

    def boxes(self) -> list[Box]:
        """The usable boxes, by frame. A notice counts the others."""
        values, (width, height) = self._values, self._footage.size
        if self._reading[:2] != ("xywh", (width, height)):  # otherwise they stay exactly as written
            corners = self._reading.corners(values, (width, height))
            values = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(3)
        boxes, frames = [], (self._frames * self._reading.stride).tolist()
        for written, frame, numbers in zip(self._contents.boxes, frames, values.tolist(), strict=True):
            box = Box(frame, written.track, *numbers)
            if min(box.width, box.height) < 1:
                self._contents.skip(box.track, "they have no width or no height")
            elif not (-box.width < box.left < width and -box.height < box.top < height):
                self._contents.skip(box.track, f"they lie outside the {width}×{height} picture")
            else:
                boxes.append(box)
        self._contents.report(boxes)
        return boxes

    def check(self, paired: PairedFootage, finder: PeopleFinder) -> None:
        """Raise if there is evidence that the boxes do not hold people.

        The warm figures in the thermal frames are tried first, since the detector is slow to load.
        """
        if self._trusted or self._hold_warm_figures(paired):
            return
        try:
            if self._hold_detected_people(paired, finder):
                return
            why_unchecked = "The detector finds too few people to tell."
        except DetectorUnavailable as error:
            why_unchecked = str(error)
        self._require_sensible_numbers()
        doubt = "could not confirm that the boxes hold people, so look at the sheet."
        notice(f"{self._path}: {doubt} {why_unchecked}")

    def _corners(self, reading: Reading, frame: int) -> np.ndarray:
        """The boxes of one of the file's frames, cut to the picture."""
        size = self._footage.size
        return reading.corners(self._values[self._frames == frame], size).clip(0, np.tile(size, 2))

    def _wrong(self, cause: str) -> UserError:
        return UserError(
            f"The boxes of {self._path} do not hold the people in {self._footage.path}. {cause} "
            "If the boxes are right as they are, add --trust-boxes."
        )

    def _other_readings(self) -> list[Reading]:
        """The readings that could have given these numbers, the likeliest first."""
        width, height = self._footage.size
        sizes: list[tuple[float, float]] = [_FRACTIONS]
        if not self._are_fractions:
            scaled = [(round(width * scale), round(height * scale)) for scale in _COMMON_SCALES]
            sizes = [size for size in [(width, height), *scaled, *_COMMON_SIZES] if min(size) > 1]
        formats = [name for name in _FORMAT_NAMES if name != "corners" or self._could_be_corners]
        if self._contents.format:
            formats = [self._reading.format]
        return [self._reading._replace(format=name, size=size) for size in sizes for name in formats]

    def _other_strides(self) -> list[int]:
        """The strides that leave every box within the footage, the largest first."""
        largest = len(self._footage) // int(self._frames.max()) if self._contents.may_be_strided else 1
        strides = {largest, *range(1, min(largest, _MOST_STRIDES))} - {0, self._reading.stride}
        return sorted(strides, reverse=True)

    def _hold_warm_figures(self, paired: PairedFootage) -> bool:
        """Whether most boxes are centred on a figure. Raise if that is clearly truer of another reading."""
        assumed = self._reading
        pictures = self._figures(paired, assumed.stride)
        share, places = self._figure_fit(assumed, pictures)
        rivals = {}  # by what to tell the user
        for stride in self._other_strides():
            strided = assumed._replace(stride=stride)
            rivals[strided.advice(assumed)] = self._figure_fit(strided, self._figures(paired, stride))
        if share + tuning.CLEAR_LEAD <= 1:
            for reading in filter(self._is_plausible, self._other_readings()):
                rivals[reading.advice(assumed)] = self._figure_fit(reading, pictures)
            shifted = max(self._figure_fit(assumed, pictures, shift) for shift in tuning.SHIFTS)
            rivals["In the thermal video, the people stand beside their boxes."] = shifted
        fits = {cause: fit for cause, (fit, count) in rivals.items() if count >= tuning.FIGURES_TO_REFUSE}
        if _is_clearly_better(max(fits.values(), default=0), share):
            raise self._wrong(max(fits, key=fits.__getitem__))
        return share > tuning.GOOD_FIT and places >= tuning.FIGURES_TO_CONFIRM and self._is_plausible(assumed)

    def _figures(self, paired: PairedFootage, stride: int) -> dict[int, Figures]:
        """The thermal picture for each of the file's examined frames."""
        views = paired.thermal_views(frame * stride for frame in self._examined)
        return {number // stride: Figures(view) for number, view in views}

    def _figure_fit(
        self, reading: Reading, pictures: dict[int, Figures], shift: tuple[float, ...] = (0, 0, 0, 0)
    ) -> tuple[float, int]:
        """The share of the boxes that hold a figure, and how many different places those are in."""
        held, count = np.empty((0, 4)), 0
        for frame, figures in pictures.items():
            boxes = moved(self._corners(reading, frame), shift)
            held, count = np.vstack([held, boxes[figures.are_in(boxes)]]), count + len(boxes)
        return len(held) / max(count, 1), len(distinct(np.column_stack([held, np.ones(len(held))])))

    def _hold_detected_people(self, paired: PairedFootage, finder: PeopleFinder) -> bool:
        """Whether most boxes hold someone whom the detector finds. Raise if it speaks against them."""
        assumed, frames = self._reading, self._examined[::2]
        numbers = [frame * assumed.stride for frame in frames]
        people = dict(zip(frames, map(distinct, finder.detections(paired.visible, numbers)), strict=True))
        if self._detector_fit(assumed, people).held <= tuning.GOOD_FIT:
            for frame, found in zip(frames, finder.thermal_detections(paired, numbers), strict=True):
                people[frame] = distinct(np.vstack([people[frame], found]))
        fit = self._detector_fit(assumed, people)
        fits = {reading: self._detector_fit(reading, people) for reading in self._other_readings()}
        best = max(fits, key=lambda reading: round(fits[reading].mean_iou, 1))
        if _is_clearly_better(fits[best].held, fit.held):
            raise self._wrong(best.advice(assumed))
        if fit.held > tuning.GOOD_FIT:
            return True
        if fit.missing <= fit.held or fit.missing * fit.boxes <= len(frames) / 2:
            return False
        self._require_sensible_numbers()
        cause = (
            f"Only {fit.held:.0%} of them fit someone whom the detector finds, and {fit.missing:.0%} miss a "
            "person or fit only loosely. Are they another video's, drawn on the thermal one, shifted in "
            "time, or of another class (--person-class)?"
        )
        for stride in self._other_strides()[:1]:
            cause += f" If they were written with vid_stride={stride}, add --frame-stride {stride}."
        raise self._wrong(cause)

    def _detector_fit(self, reading: Reading, people: dict[int, np.ndarray]) -> _DetectorFit:
        ious, missing = [], 0
        for frame, found in people.items():
            shared = iou(self._corners(reading, frame), found)
            ious.append(shared.max(axis=1, initial=0))
            without_box = (shared.max(axis=0) < tuning.SAME_PERSON_IOU) & (found[:, 4] >= tuning.SURE)
            missing += min((ious[-1] < tuning.SAME_PERSON_IOU).sum(), without_box.sum())
        best = np.concatenate(ious)
        held = (best >= tuning.SAME_PERSON_IOU).mean()
        return _DetectorFit(len(best), held, missing / len(best), best.mean())

    def _require_sensible_numbers(self) -> None:
        """Refuse numbers that point to another reading by themselves, or that lie outside the picture."""
        values, assumed, size = self._values, self._reading, self._footage.size
        likeliest = assumed._replace(size=_FRACTIONS if self._are_fractions else assumed.size)
        as_corners = likeliest._replace(format="corners")
        if not self._contents.format and self._could_be_corners and self._is_plausible(as_corners):
            # A width does not move with the box, as its right edge does.
            lefts, thirds = values[:, 0], values[:, 2]
            if not self._is_plausible(likeliest) or (thirds - lefts).std() < thirds.std() / 3:
                likeliest = as_corners
        if likeliest != assumed:
            raise self._wrong(likeliest.advice(assumed))
        if _share_in_picture(assumed.corners(values, size), size) < 0.5:
            raise self._wrong(
                f"Most lie outside the {size[0]}×{size[1]} picture. If they were drawn at another "
                "resolution, give it with --box-size WIDTHxHEIGHT."
            )

    def _is_plausible(self, reading: Reading) -> bool:
        """Whether the boxes would be upright and in the picture, as people are."""
        boxes = reading.corners(self._values, self._footage.size)
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).clip(1e-9).T
        is_upright = tuning.USUAL_SHAPE[0] <= np.median(heights / widths) <= tuning.USUAL_SHAPE[1]
        return bool(is_upright) and _share_in_picture(boxes, self._footage.size) > 0.8


def _read(path: Path, footage: Footage, options: TrackFileOptions) -> TrackFile:
    is_cvat = path.suffix.lower() == ".xml"
    if options.frame_stride != 1 and not path.is_dir():
        raise UserError(f"--frame-stride is for Ultralytics' label folders, and {path} is a file.")
    if options.box_format != "xywh" and (path.is_dir() or is_cvat):
        raise UserError(f"--box-format is for MOTChallenge files. The format of {path} fixes its own.")
    if path.is_dir():
        names = [Path(name).stem for name in footage.names] if isinstance(footage, ImageSequence) else []
        return read_ultralytics(path, footage.path.stem, names, options.person_class)
    if options.first_frame != 1 and is_cvat:
        raise UserError(f"Leave out --first-frame for {path}. CVAT's frames are known to count from 0.")
    return read_cvat(path, options.person_class) if is_cvat else read_mot(path, options.person_class)


def _require_filmed(path: Path, frames: np.ndarray, footage: Footage, first_frame: int) -> None:
    if frames.min() < 1:
        lowest = frames.min() + first_frame - 1
        raise UserError(
            f"{path} has a box in frame {lowest}, but frames count from {first_frame}. If its frames count "
            f"from {lowest}, add --first-frame {lowest}."
        )
    if frames.min() > len(footage) or (frames.max() > len(footage) and not footage.is_cut_short):
        raise UserError(
            f"{path} has a box in frame {frames.max() + first_frame - 1}, but {footage.path} ends before it, "
            f"after {len(footage):,} frames. Are these the tracks of this video, and is it whole?"
        )


def _is_clearly_better(fit: float, than: float) -> bool:
    return fit > tuning.GOOD_FIT and fit >= than + tuning.CLEAR_LEAD


def _share_in_picture(boxes: np.ndarray, frame: Size) -> float:
    real = boxes[areas(boxes) > 0]
    return float(share_inside(real, (0, 0, *frame)).mean()) if len(real) else 1.0
