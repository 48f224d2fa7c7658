"""The tracks of a gallery's videos with a few crops of each, kept in the cache for every method to use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel

from reidbench._util.array_files import save_arrays
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Entry, Reader
from reidbench.data.folders import file_names
from reidbench.data.image import Image, Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from reidbench.data.io.infrared import Encoding, InfraredScale, tint
from reidbench.data.stored import file_digests
from reidbench.errors import UserError
from reidbench.runs.cache.entries import CacheEntry, exclusively, load_if_sound
from reidbench.tasks.search.gallery import GalleryItem, clip_of
from reidbench.video.boxes import Box, Track
from reidbench.video.crop import CROP_VERSION, crop_of, with_frames
from reidbench.video.footage import Footage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import FALSE_COLOURS, apparent_modality, misfit, open_thermal, sample_of
from reidbench.video.tracking.detector import as_bytes

_FORMAT = 3
_INDEX = "tracks.safetensors"
_SCENE_SIDE = 192  # pixels, of the small copy of each crop's frame
_ENCODINGS: dict[str, Encoding] = {"uint8": "8-bit", "uint16": "16-bit"}
_LEAST_FALSE_COLOUR_TINT, _MOST_FALSE_COLOUR_MISFIT = 30, 25  # of 255

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class VideoOptions:
    finder: PeopleFinder
    modality: Modality | None  # with None, a grey video is infrared
    palette: str
    frame_rate: float | None
    scale: InfraredScale
    cache: bool

    def __post_init__(self) -> None:
        if self.modality == "visible" and self.palette != "white-hot":
            raise UserError("--palette is for thermal video. Drop it, or --gallery-modality visible.")


class _Index(BaseModel):
    modality: Modality
    is_cut_short: bool
    holds_counts: bool
    tracks: dict[int, Track]  # by number, each with only the boxes that are cropped
    times: dict[int, float]  # of those boxes' frames


class IndexedVideo(Reader):
    """One video as the reader of its crops. Once it is indexed, the video itself is not opened."""

    index: _Index

    def __init__(self, path: Path, options: VideoOptions) -> None:
        self.path, self._options = path, options
        files = [path / name for name in file_names(path, IMAGE_SUFFIXES)] if path.is_dir() else [path]
        self._rate = None if files[0].suffix.lower() in VIDEO_SUFFIXES else options.frame_rate
        self._key = digest(
            _FORMAT,
            CROP_VERSION,
            list(file_digests(Path(), map(Path.as_posix, files)).values()),
            options.finder.fingerprint,
            (options.modality, options.palette, self._rate, options.scale.tinted),
        )
        self._entry = CacheEntry("indexes", self._key if options.cache else None)
        self.boxes: dict[str, Box] = {}  # by the path of their entry
        self._unstored: dict[int, Arrays] = {}  # the crops of tracks that the cache did not take
        self.is_indexed = self._load()

    @cached_property
    def footage(self) -> Footage:
        options, rate = self._options, self._rate
        is_stated_thermal = options.modality == "infrared" or options.palette != "white-hot"
        if options.modality == "visible" or not (is_stated_thermal or options.scale.tinted):
            footage = open_footage(self.path, rate)
            if (options.modality or apparent_modality(footage)) == "visible":
                _check_in_colour(footage, was_stated=bool(options.modality))
                return footage
        return open_thermal(self.path, rate, options.palette, options.scale)

    def make_index(self) -> None:
        """Find the tracks and cut their crops. The index is written last, and marks the work as done."""
        with exclusively(self._key if self._options.cache else None, f"indexing {self.path}"):
            if self._load():
                return
            footage, tracks = self.footage, {}
            for track in self._options.finder.tracks(footage):
                chosen = clip_of(range(len(track.boxes)))
                tracks[track.number] = track._replace(boxes=[track.boxes[place] for place in chosen])
            frames = {box.frame for track in tracks.values() for box in track.boxes}
            self.index = _Index(
                modality="infrared" if footage.is_thermal else "visible",
                is_cut_short=bool(footage.is_cut_short),
                holds_counts=sample_of(footage).dtype == np.uint16,
                tracks=tracks,
                times={frame: float(footage.times[frame - 1]) for frame in frames},
            )
            with progress(f"Cropping {self.path.name}", len(tracks)) as advance:
                for _ in self._cut(list(tracks.values())):
                    advance(1)
            self._entry.keep(_INDEX, lambda path: save_arrays(path, {}, self.index.model_dump()))
        kind = "thermal" if footage.is_thermal else "colour"
        notice(f"Tracks found in the {kind} video {self.path}: {len(tracks):,}.")

    def _load(self) -> bool:
        if stored := next(map(load_if_sound, self._entry.files(_INDEX)), None):
            self.index = _Index.model_validate(stored[1])
        return bool(stored)

    def items(self) -> Iterator[GalleryItem]:
        video, index = self.path.as_posix(), self.index
        for track in index.tracks.values():
            frames = []
            for box in track.boxes:
                path = f"{video}, track {track.number}, frame {box.frame}"
                self.boxes[path] = box
                frames.append(Entry(path, "", index.modality, time=round(index.times[box.frame], 3)))
            start, end = round(track.start, 3), round(track.end, 3)
            yield GalleryItem(frames, video, str(track.number), start, end, video=self)

    def image(self, entry: Entry) -> Image:
        crop, scale = self._stored(entry, "crop"), self._options.scale
        if entry.modality == "visible":
            return Image(crop, "visible")
        encoding = _ENCODINGS.get(crop.dtype.name, "floating-point")
        try:
            pixels = scale.apply(crop, encoding)
        except UserError as error:
            raise UserError(f"Cannot use {self.path}: {error}") from error
        file_bytes = crop if encoding == "8-bit" and not scale.is_given else None
        return Image(pixels, "infrared", scale.calibrates(encoding), file_bytes)

    def scene(self, entry: Entry) -> np.ndarray:
        """A small RGB copy of the crop's whole frame, with its box drawn."""
        return np.asarray(cv2.imdecode(self._stored(entry, "scene"), cv2.IMREAD_COLOR))

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        video = digest(self._key, astuple(self._options.scale))
        return [digest(video, self.boxes[entry.path][:2]) for entry in entries]

    def _stored(self, entry: Entry, what: str) -> np.ndarray:
        frame, number = self.boxes[entry.path][:2]
        name = f"{what} {frame}"
        if number in self._unstored:
            return self._unstored[number][name]
        for path in self._entry.files(f"{number}.safetensors"):
            if stored := load_if_sound(path):
                return stored[0][name]
        (arrays,) = self._cut([self.index.tracks[number]])
        return arrays[name]

    def _cut(self, tracks: Sequence[Track]) -> Iterator[Arrays]:
        """Store and yield each track's pictures as soon as its last is cut, so that few are in memory."""
        begun = defaultdict[int, Arrays](dict)
        boxes = sorted({box for track in tracks for box in track.boxes})
        for box, pixels in with_frames(self.footage, boxes):
            arrays = begun[box.track]
            arrays |= {f"crop {box.frame}": crop_of(pixels, box), f"scene {box.frame}": _scene(pixels, box)}
            if box.frame == self.index.tracks[box.track].boxes[-1].frame:
                save = partial(save_arrays, arrays=arrays, header={})
                if not self._entry.keep(f"{box.track}.safetensors", save):
                    self._unstored[box.track] = arrays
                yield begun.pop(box.track)


def index_videos(paths: Sequence[Path], options: VideoOptions) -> list[IndexedVideo]:
    """Index the videos that the cache does not know."""
    videos = [IndexedVideo(path, options) for path in paths]
    new = [video for video in videos if not video.is_indexed]
    if len(new) < len(videos):
        notice(f"Videos whose tracks are reused from the cache: {len(videos) - len(new):,}.")
    durations = [video.footage.duration for video in new]  # so that a bad file is refused before long work
    for number, (video, seconds) in enumerate(zip(new, durations, strict=True), 1):
        notice(f"Indexing video {number} of {len(new)}: {video.path}, {seconds:,.0f} s long.")
        video.make_index()
    for video in videos:
        if video.index.is_cut_short:
            notice(f"{video.path} is cut short, so only its start is searched.")
        if video.index.holds_counts and not options.scale.is_given:
            notice(
                f"{video.path} holds 16-bit counts, which are read as fractions of 65,535. Give the data "
                "options infrared_scale and infrared_offset for °C, or infrared_range=LOW,HIGH."
            )
    return videos


def _scene(frame: np.ndarray, box: Box) -> np.ndarray:
    zoom = _SCENE_SIDE / max(frame.shape[:2])
    size = [max(1, round(side * zoom)) for side in frame.shape[1::-1]]
    small = as_bytes(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    small = small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    left, top, width, height = (round(value * zoom) for value in box[2:])
    cv2.rectangle(small, (left - 1, top - 1), (left + width + 1, top + height + 1), (0, 255, 0), 2)
    return cv2.imencode(".jpg", small)[1].ravel()


def _check_in_colour(footage: Footage, was_stated: bool) -> None:
    """Refuse thermal video that would be searched as a colour camera's."""
    sample = sample_of(footage)
    if sample.ndim == 2:
        raise UserError(f"{footage.path} holds thermal counts. Leave out --gallery-modality visible.")
    if not was_stated and tint(sample) > _LEAST_FALSE_COLOUR_TINT:
        least, name = min((misfit(sample, name), name) for name in FALSE_COLOURS)
        if least < _MOST_FALSE_COLOUR_MISFIT:
            raise UserError(
                f"{footage.path} looks like thermal video in false colour. If it is, give "
                f"--palette {name}, and if not, --gallery-modality visible."
            )
