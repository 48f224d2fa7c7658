"""Video files, read through PyAV with their timestamps, rotation, pixel shape and bit depth."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from reidbench._util.progress import notice
from reidbench.data.io.raster import MOST_PIXELS, upright
from reidbench.errors import UserError
from reidbench.video.align.geometry import shrunk, size_of
from reidbench.video.footage import Footage, Size

_FLIR_SIGNATURES = (b"FFF\0", b"AFF\0")
_EXACT_SEEKERS = ("mov", "matroska")  # other containers may guess timestamps, or seek past their target
_MOST_MISSING_SECONDS = 0.5  # a header's duration can include a little sound after the last frame
_MPEG_CLOCK_TICKS = 2**33  # FFmpeg adds this to a timestamp that goes back, taking it for an overflow
# The signs of a display matrix's first two rows and columns, as a TIFF orientation.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class VideoFile(Footage):
    """Opening it reads the timestamps, and decodes only the first frame. A `rate` replaces the timestamps."""

    # Pixels of over 8 bits can be read as grey: as the stored numbers, or as levels that fill 16 bits.
    # None gives RGB bytes, or the stored numbers of a grey format.
    deep_values: Literal["stored", "levels"] | None = None

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self.path = path
        with path.open("rb") as file:
            self._signature = file.read(8)
        if self._signature.startswith(_FLIR_SIGNATURES):
            raise UserError(
                f"{path} is a FLIR radiometric sequence (SEQ or CSQ), which reidbench cannot read. "
                "Export its frames as 16-bit or floating-point TIFF, and give their folder."
            )
        with self._opened() as container:
            stream = self._main_stream(container)
            self._place = container.streams.video.index(stream)
            first = next(_decoded(stream), None)
            if first is None:
                raise self._unreadable("it holds no whole frame")
            self._orientation = _orientation(first)
            self.stored_size = self._turned((first.width, first.height))
            width = max(1, round(first.width * (stream.sample_aspect_ratio or 1)))
            self._require_sane_size(width, first.height)
            self.size = self._turned((width, first.height))
        with self._opened() as container:
            self._read_timestamps(container.streams.video[self._place])
        if rate:
            self.times = np.arange(len(self)) / rate

    def _main_stream(self, container: InputContainer) -> av.VideoStream:
        """The largest moving picture. A file may also hold a cover picture or a small preview."""
        streams = [stream for stream in container.streams.video if stream.codec_context is not None]
        if not streams:
            raise self._unreadable("it has no pictures in a known format")
        if len(streams) > 1:
            with self._opened() as again:
                packets = Counter(packet.stream_index for packet in again.demux() if packet.size)
            streams = [stream for stream in streams if packets[stream.index] > 1] or streams[:1]
        main = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        width, height = main.codec_context.width, main.codec_context.height
        self._require_sane_size(width, height)
        if len(streams) > 1:
            notice(
                f"{self.path} holds {len(streams)} videos. Stream {main.index}, which is "
                f"{width}×{height}, is used. To use another, copy it to a file of its own."
            )
        return main

    def _require_sane_size(self, width: int, height: int) -> None:
        if width * height > MOST_PIXELS:
            raise UserError(f"The frames of {self.path} are past the limit of {MOST_PIXELS:,} pixels.")

    def _read_timestamps(self, stream: av.VideoStream) -> None:
        runs, keys, is_broken = _stamps_by_run(stream)
        stamps = [stamp for run in runs for stamp in run]
        if not stamps:
            raise self._unreadable("it holds no whole frame")
        is_stamped = None not in stamps and all(len(set(run)) == len(run) for run in runs)
        if is_stamped:
            # Frames that are shown before the first key frame depend on frames that the file lacks.
            runs[0] = [stamp for stamp in runs[0] if stamp >= (keys[0] or 0)] or runs[0][-1:]
            self._stamps, self._keys = _joined(runs), np.sort([key for key in keys if key is not None])
            self.times = (self._stamps - self._stamps[0]) * float(stream.time_base or 1)
            if len(runs) > 1:
                notice(
                    f"The clock of {self.path} restarts, first at {self.times[len(runs[0])]:.1f} s. "
                    "The frames are taken to continue without a break."
                )
            elif stream.container.format.name.startswith(_EXACT_SEEKERS):
                self.key_frames = np.searchsorted(self._stamps, self._keys) + 1
        else:
            self.times = np.arange(len(stamps)) / float(stream.guessed_rate or stream.average_rate or 25)
        lacks_its_end = len(runs) == 1 and _stated_duration(stream) > self.duration + _MOST_MISSING_SECONDS
        self.is_cut_short = is_broken or lacks_its_end

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        reformatter = VideoReformatter()  # making one for each frame would cost more than decoding does
        with self._opened() as container:
            frames = self._frames(container.streams.video[self._place], numbers)
            for number in numbers:
                frame = next(frames, None)
                if frame is None:
                    raise UserError(
                        f"{self.path} is damaged: frame {number:,}, at {self.times[number - 1]:.1f} s, "
                        "cannot be decoded. Copy it from the camera again, or cut out that part."
                    )
                yield upright(self._converted(frame, reformatter, self._turned(size)), self._orientation)

    def _frames(self, stream: av.VideoStream, numbers: list[int]) -> Iterator[av.VideoFrame]:
        """Yield these frames, skipping ahead to key frames if the file allows it. Stop at a missing one."""
        if self.key_frames is None:
            wanted = set(numbers)
            yield from (frame for number, frame in enumerate(_decoded(stream), 1) if number in wanted)
            return
        frames, position = _decoded(stream), self._stamps[0]
        for number in numbers:
            stamp = self._stamps[number - 1]
            key = self._keys[np.searchsorted(self._keys, stamp, side="right") - 1]
            if np.searchsorted(self._stamps, key) > np.searchsorted(self._stamps, position) + 1:
                cast(InputContainer, stream.container).seek(int(key), stream=stream)
                frames = _decoded(stream)
            frame = next((frame for frame in frames if frame.pts is not None and frame.pts >= stamp), None)
            if frame is None or frame.pts != stamp:
                return
            position = stamp
            yield frame

    def _converted(self, frame: av.VideoFrame, reformatter: VideoReformatter, size: Size) -> np.ndarray:
        components = frame.format.components
        if components[0].bits > 8 and (len(components) == 1 or self.deep_values):
            values = _deep_grey(frame, reformatter, as_levels=self.deep_values == "levels")
            return values if size_of(values) == size else shrunk(values, size)
        return reformatter.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._orientation >= 5 else size

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        try:
            # A playlist could otherwise make FFmpeg open addresses on the network.
            with av.open(str(self.path.absolute()), options={"protocol_whitelist": "file"}) as container:
                yield container
        except av.FFmpegError as error:
            raise self._unreadable(str(error.strerror).lower()) from error

    def _unreadable(self, reason: str) -> UserError:
        if self._signature[4:] == b"ftyp":
            cause = f"it is cut short or damaged ({reason}). Copy it from the camera again."
        else:
            cause = f"{reason}. Export it as .mp4, .mkv or a folder of frames."
        return UserError(f"Cannot read {self.path} as a video: {cause}")


def _packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    return cast(InputContainer, stream.container).demux(stream)


def _stamps_by_run(stream: av.VideoStream) -> tuple[list[list[Any]], list[Any], bool]:
    """The frames' timestamps for each run of the clock, those of the key frames, and whether it is cut short.

    A timestamp is None where the file gives none.
    """
    may_jump = bool(stream.container.format.flags & av.format.Flags.ts_discont.value)
    runs: list[list[Any]] = [[]]
    last_decoded: Any = None
    last_shown: Any = None
    keys, is_broken, is_partial = [], False, False
    try:
        for packet in _packets(stream):
            stamp = packet.dts if packet.pts is None else packet.pts
            if packet.is_keyframe:
                keys.append(stamp)
            if not (packet.size and keys) or packet.is_discard:
                continue
            # Frames are stored out of order, but decoding times and key frames never go back.
            if may_jump and None not in (packet.dts, last_decoded):
                goes_back = not 0 <= packet.dts - last_decoded < _MPEG_CLOCK_TICKS / 2
            else:
                goes_back = packet.is_keyframe and None not in (stamp, last_shown) and stamp < last_shown
            if goes_back:
                runs.append([])
            runs[-1].append(stamp)
            last_decoded, last_shown, is_partial = packet.dts, stamp, packet.is_corrupt
    except av.FFmpegError:
        is_broken = True
    if is_partial:  # only the last frame; elsewhere FFmpeg also flags the sound frame before a join
        runs[-1].pop()
    return [run for run in runs if run], keys, is_broken or is_partial


def _joined(runs: list[list[int]]) -> np.ndarray:
    """All timestamps in the order shown. Each run is moved to start one frame after the one before it."""
    joined = [np.sort(np.array(run, np.int64)) for run in runs]
    steps = np.concatenate([np.diff(run) for run in joined])
    step = int(np.median(steps)) if len(steps) else 1
    for before, run in pairwise(joined):
        run += before[-1] + step - run[0]
    return np.concatenate(joined)


def _decoded(stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Yield frames from the current position. A damaged packet gives none."""
    with suppress(av.InvalidDataError, av.EOFError):  # a file that is cut short ends so
        for packet in _packets(stream):
            with suppress(av.InvalidDataError):
                yield from stream.decode(packet)


def _stated_duration(stream: av.VideoStream) -> float:
    """The picture's duration in seconds by the file's header, or 0 if it is not stated."""
    container = cast(InputContainer, stream.container)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def _orientation(frame: av.VideoFrame) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.round(corner / max(abs(corner).max(), 1)).astype(int).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


def _deep_grey(frame: av.VideoFrame, reformatter: VideoReformatter, as_levels: bool) -> np.ndarray:
    """A deep frame's grey values. As levels, the format's black is 0 and its white is 65,535."""
    if not frame.format.name.startswith(("gray", "yuv")):
        frame = reformatter.reformat(frame, format="gray16le")
    bits, name = frame.format.components[0].bits, frame.format.name
    order, stored = ">" if frame.format.is_big_endian else "<", "f4" if "f32" in name else "u2"
    rows = np.frombuffer(bytes(frame.planes[0]), order + stored)
    values = rows.reshape(frame.height, -1)[:, : frame.width].astype(stored)
    if not as_levels or bits >= 16:
        return values
    is_limited = name.startswith("yuv") and frame.color_range != ColorRange.JPEG
    black, white = (16 << bits - 8, 235 << bits - 8) if is_limited else (0, 2**bits - 1)
    levels = np.interp(np.arange(2**bits), (black, white), (0, 65535)).round().astype("u2")
    return levels.take(values, mode="clip")
