"""Video files, read through PyAV with their timestamps, rotation and full depth."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from reidbench._util.hashing import file_digest
from reidbench.data.io.raster import MOST_PIXELS, upright
from reidbench.errors import UserError
from reidbench.video.footage import Footage, Size

_FLIR_SIGNATURES = (b"FFF\0", b"AFF\0")
_EXACT_SEEKERS = ("mov", "matroska")  # other containers may guess timestamps, or seek past their target
_MOST_MISSING_SECONDS = 0.5  # a header's duration can include a little sound after the last frame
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
    """Opening it reads the timestamps, and decodes only the first frame.

    Args:
        path: The file.
        rate: Frames a second, in place of the file's timestamps.
        keep_depth: Read colour formats of over 8 bits as grey counts. Grey formats are always read so.
    """

    def __init__(self, path: Path, rate: float | None = None, *, keep_depth: bool = False) -> None:
        self.path, self._keep_depth = path, keep_depth
        with self._opened() as container:
            first = next(_decoded(container), None)
            if first is None:
                raise self._unreadable("it holds no whole frame")
            self._orientation = _orientation(first)
            self.size = self._turned((first.width, first.height))
        with self._opened() as container:
            self._read_timestamps(container)
        if rate:
            self.times = np.arange(len(self)) / rate

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)

    def _read_timestamps(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        stamps, keys, is_broken = [], [], False
        try:
            for packet in container.demux(stream):
                stamp = packet.dts if packet.pts is None else packet.pts
                is_broken = is_broken or packet.is_corrupt
                if packet.is_keyframe:
                    keys.append(stamp)
                if packet.size and keys and not (packet.is_discard or packet.is_corrupt):
                    stamps.append(stamp)
        except av.FFmpegError:
            is_broken = True
        if not stamps:
            raise self._unreadable("it holds no whole frame")
        is_stamped = None not in stamps and len(set(stamps)) == len(stamps)
        self._can_seek = is_stamped and container.format.name.startswith(_EXACT_SEEKERS)
        if is_stamped:
            # Frames that are shown before the first key frame depend on frames that the file lacks.
            self._stamps = np.sort(np.array(stamps, np.int64))
            self._keys = np.sort(np.array([key for key in keys if key is not None] or stamps[:1], np.int64))
            self._stamps = self._stamps[self._stamps >= min(self._keys[0], self._stamps[-1])]
            self.times = (self._stamps - self._stamps[0]) * float(stream.time_base or 1)
        else:
            self.times = np.arange(len(stamps)) / float(stream.guessed_rate or stream.average_rate or 25)
        self.is_cut_short = is_broken or _stated_duration(container) > self.duration + _MOST_MISSING_SECONDS

    def _pixels(self, numbers: list[int], size: Size) -> Iterator[np.ndarray]:
        reformatter = VideoReformatter()  # making one for each frame would cost more than decoding does
        with self._opened() as container:
            frames = self._sought(container, numbers) if self._can_seek else _counted(container, numbers)
            for number in numbers:
                frame = next(frames, None)
                if frame is None:
                    raise UserError(
                        f"{self.path} is damaged: frame {number:,}, at {self.times[number - 1]:.1f} s, "
                        "cannot be decoded. Copy it from the camera again, or cut out that part."
                    )
                pixels = self._converted(frame, reformatter, self._turned(size))
                yield upright(pixels, self._orientation)

    def _sought(self, container: InputContainer, numbers: list[int]) -> Iterator[av.VideoFrame]:
        """Yield frames by their timestamps, skipping ahead to key frames. Stop at one that is missing."""
        frames, position = _decoded(container), self._stamps[0]
        for number in numbers:
            stamp = self._stamps[number - 1]
            key = self._keys[np.searchsorted(self._keys, stamp, side="right") - 1]
            if np.searchsorted(self._stamps, key) > np.searchsorted(self._stamps, position) + 1:
                container.seek(int(key), stream=container.streams.video[0])
                frames = _decoded(container)
            frame = next((frame for frame in frames if frame.pts is not None and frame.pts >= stamp), None)
            if frame is None or frame.pts != stamp:
                return
            position = stamp
            yield frame

    def _converted(self, frame: av.VideoFrame, reformatter: VideoReformatter, size: Size) -> np.ndarray:
        bits, is_grey = frame.format.components[0].bits, len(frame.format.components) == 1
        if bits > 8 and (is_grey or self._keep_depth):
            values = _counts(frame, reformatter)
            is_resized = values.shape[::-1] != size
            return cv2.resize(values, size, interpolation=cv2.INTER_AREA) if is_resized else values
        return reformatter.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._orientation >= 5 else size

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        with self.path.open("rb") as file:
            if file.read(4) in _FLIR_SIGNATURES:
                raise UserError(
                    f"{self.path} is a FLIR radiometric sequence (SEQ or CSQ), which reidbench cannot read. "
                    "Export its frames as 16-bit or floating-point TIFF, and give their folder."
                )
        try:
            # A playlist could otherwise make FFmpeg open addresses on the network.
            options = {"protocol_whitelist": "file"}
            with av.open(str(self.path.absolute()), options=options) as container:
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise self._unreadable("it has no pictures in a known format")
                codec = container.streams.video[0].codec_context
                if codec.width * codec.height > MOST_PIXELS:
                    raise UserError(
                        f"The frames of {self.path} are past the limit of {MOST_PIXELS:,} pixels."
                    )
                yield container
        except av.FFmpegError as error:
            raise self._unreadable(str(error.strerror).lower()) from error

    def _unreadable(self, reason: str) -> UserError:
        with self.path.open("rb") as file:
            if file.read(8)[4:] == b"ftyp":
                return UserError(
                    f"Cannot read {self.path} as a video: it is cut short or damaged ({reason}). "
                    "Copy it from the camera again."
                )
        return UserError(
            f"Cannot read {self.path} as a video: {reason}. Export it as .mp4, .mkv or a folder of frames."
        )


def _decoded(container: InputContainer) -> Iterator[av.VideoFrame]:
    """Yield frames from the current position. A damaged packet gives none."""
    stream = container.streams.video[0]
    with suppress(av.InvalidDataError, av.EOFError):  # a file that is cut short ends so
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):
                yield from stream.decode(packet)


def _counted(container: InputContainer, numbers: list[int]) -> Iterator[av.VideoFrame]:
    wanted = set(numbers)
    return (frame for number, frame in enumerate(_decoded(container), 1) if number in wanted)


def _stated_duration(container: InputContainer) -> float:
    """The picture's duration in seconds by the file's header, or 0 if it is not stated."""
    stream = container.streams.video[0]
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


def _counts(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """A deep frame's grey values as they are stored: 14-bit counts, say, are not stretched to 16."""
    if not frame.format.name.startswith(("gray", "yuv")):
        frame = reformatter.reformat(frame, format="gray16le")
    plane = frame.planes[0]
    stored = np.dtype("f4" if "f32" in frame.format.name else "u2")
    rows = np.frombuffer(bytes(plane), stored.newbyteorder(">" if frame.format.is_big_endian else "<"))
    return rows.reshape(frame.height, -1)[:, : frame.width].astype(stored)
