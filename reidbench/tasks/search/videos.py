"""The tracks of a gallery's videos with a few crops of each, kept in the cache for every method to use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from reidbench._util.array_files import save_arrays
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, progress
from reidbench.data.dataset import Entry, Reader
from reidbench.data.folders import file_names
from reidbench.data.image import Image, Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES
from reidbench.data.io.infrared import Encoding, InfraredScale, tint
from reidbench.data.stored import file_digests
from reidbench.errors import UserError
from reidbench.runs.cache.entries import CacheEntry, exclusively, load_if_sound
from reidbench.tasks.search.files import VIDEO_SUFFIXES
from reidbench.tasks.search.gallery import GalleryItem, clip_of
from reidbench.video.boxes import Box, Track
from reidbench.video.crop import CROP_VERSION, crop_of, with_frames
from reidbench.video.footage import Footage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import FALSE_COLOURS, apparent_modality, misfit, open_thermal, sample_of
from reidbench.video.tracking.detector import as_bytes

_FORMAT = 2
_TABLE = "tracks.safetensors"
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


class IndexedVideo(Reader):
    """One video as the reader of its crops. Once it is indexed, the video itself is not opened."""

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
        self._tracks: dict[int, Track] = {}
        self._times: dict[int, float] = {}  # of the frames that are cropped
        self.boxes: dict[str, Box] = {}  # by the path of their entry
        self._unstored: dict[int, Arrays] = {}  # the crops of tracks that the cache did not take
        self.modality: Modality = "infrared"
        self.is_cut_short = self.holds_counts = False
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

    def index(self) -> None:
        """Find the tracks and cut their crops. The table is written last, and marks the work as done."""
        with exclusively(self._key if self._options.cache else None, f"indexing {self.path}"):
            if self._load():
                return
            footage = self.footage
            self.modality = "infrared" if footage.is_thermal else "visible"
            self.is_cut_short = bool(footage.is_cut_short)
            self.holds_counts = sample_of(footage).dtype == np.uint16
            for track in self._options.finder.tracks(footage):
                chosen = clip_of(range(len(track.boxes)))
                self._tracks[track.number] = track._replace(boxes=[track.boxes[place] for place in chosen])
            boxes = [box for track in self._tracks.values() for box in track.boxes]
            self._times = {box.frame: float(footage.times[box.frame - 1]) for box in boxes}
            with progress(f"Cropping {self.path.name}", len(self._tracks)) as advance:
                for number, arrays in self._cut(list(self._tracks.values())):
                    self._keep(number, arrays)
                    advance(1)
            self._save()
        kind = "thermal" if self.modality == "infrared" else "colour"
        notice(f"Tracks found in the {kind} video {self.path}: {len(self._tracks):,}.")

    def items(self, entries: list[Entry]) -> Iterator[GalleryItem]:
        """Yield an item for each track, and add its crops to `entries`."""
        for track in self._tracks.values():
            places = {}
            for box in dict.fromkeys(track.boxes):
                path = f"{self.path.as_posix()}, track {track.number}, frame {box.frame}"
                self.boxes[path], places[box] = box, len(entries)
                entries.append(Entry(path, "", self.modality, time=round(self._times[box.frame], 3)))
            clip = tuple(places[box] for box in track.boxes)
            start, end = round(track.start, 3), round(track.end, 3)
            boxes = {place: box for box, place in places.items()}
            yield GalleryItem(clip, self.path.as_posix(), str(track.number), start, end, boxes=boxes)

    def image(self, entry: Entry) -> Image:
        crop, scale = self._stored(entry, "crop"), self._options.scale
        if self.modality == "visible":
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
        ((_, arrays),) = self._cut([self._tracks[number]])
        self._keep(number, arrays)
        return arrays[name]

    def _cut(self, tracks: Sequence[Track]) -> Iterator[tuple[int, Arrays]]:
        """Yield each track's pictures as soon as its last is cut, so that few are in memory."""
        begun = defaultdict[int, Arrays](dict)
        boxes = sorted({box for track in tracks for box in track.boxes})
        for box, pixels in with_frames(self.footage, boxes):
            begun[box.track][f"crop {box.frame}"] = crop_of(pixels, box)
            begun[box.track][f"scene {box.frame}"] = _scene(pixels, box)
            if box.frame == self._tracks[box.track].boxes[-1].frame:
                yield box.track, begun.pop(box.track)

    def _keep(self, number: int, arrays: Arrays) -> None:
        if not self._entry.keep(f"{number}.safetensors", lambda path: save_arrays(path, arrays, {})):
            self._unstored[number] = arrays

    def _save(self) -> None:
        tracks = self._tracks.values()
        table = {
            "tracks": np.array([track[:3] for track in tracks], float),
            "boxes": np.array([(self._times[box.frame], *box) for one in tracks for box in one.boxes], float),
        }
        header = {name: getattr(self, name) for name in ("modality", "is_cut_short", "holds_counts")}
        self._entry.keep(_TABLE, lambda path: save_arrays(path, table, header))

    def _load(self) -> bool:
        for table, header in filter(None, map(load_if_sound, self._entry.files(_TABLE))):
            self.modality, self.is_cut_short = header["modality"], header["is_cut_short"]
            self.holds_counts = header["holds_counts"]
            for number, start, end in table["tracks"].tolist():
                self._tracks[int(number)] = Track(int(number), start, end, [])
            for time, frame, number, *place in table["boxes"].tolist():
                self._tracks[int(number)].boxes.append(Box(int(frame), int(number), *place))
                self._times[int(frame)] = time
            return True
        return False


def index_videos(paths: Sequence[Path], options: VideoOptions) -> list[IndexedVideo]:
    """Index the videos that the cache does not know."""
    videos = [IndexedVideo(path, options) for path in paths]
    new = [video for video in videos if not video.is_indexed]
    if len(new) < len(videos):
        notice(f"Videos whose tracks are reused from the cache: {len(videos) - len(new):,}.")
    durations = [video.footage.duration for video in new]  # so that a bad file is refused before long work
    for number, (video, seconds) in enumerate(zip(new, durations, strict=True), 1):
        notice(f"Indexing video {number} of {len(new)}: {video.path}, {seconds:,.0f} s long.")
        video.index()
    for video in videos:
        if video.is_cut_short:
            notice(f"{video.path} is cut short, so only its start is searched.")
        if video.holds_counts and not options.scale.is_given:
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
