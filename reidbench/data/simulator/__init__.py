"""The default data: aligned colour and °C person crops, shaped like ThermalWorld's and drawn on demand.

The simulator is frozen. Any change to what it draws needs a new VERSION, and new leaderboards.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Interval

from reidbench._util.files import atomic_folder
from reidbench._util.hashing import digest, hashed_number
from reidbench._util.progress import progress
from reidbench._util.threads import thread_map
from reidbench.data.dataset import Dataset, Entry, Layout, Reader, Split
from reidbench.data.image import Image
from reidbench.data.io.export import save_pixels, write_manifest
from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.data.simulator.render import Instant

VERSION = 1
CAMERAS = range(1, 17)
DARK_CAMERAS = (2, 9, 13)
_PAIRS_PER_IDENTITY = {"train": 12, "val": 16, "test": 16}
_FRAMES_PER_VISIT = 3
_TRACK_FRAME_RATE = 8


class Simulator(Layout):
    """Simulated people seen by 16 colour and thermal cameras."""

    identities: Annotated[int, Interval(ge=2, le=20_000)] = 100
    pairs: Annotated[int, Interval(ge=4, le=1_000_000)] | None = None  # test pairs; 16 an identity if unset
    train_identities: Annotated[int, Interval(ge=0, le=20_000)] = 400
    val_identities: Annotated[int, Interval(ge=0, le=20_000)] = 100
    seed: int = 0

    def open(self, folder: Path | None) -> Dataset:
        if self.pairs is not None and self.pairs < 2 * self.identities:
            raise UserError(f"{self.identities} identities need at least {2 * self.identities} pairs.")
        entries = [
            *self._entries("train", self.train_identities, None),
            *self._entries("val", self.val_identities, None),
            *self._entries("test", self.identities, self.pairs),
        ]
        return _dataset("simulator", entries, self.seed)

    def _entries(self, split: Split, identities: int, pairs: int | None) -> Iterator[Entry]:
        pairs = pairs or identities * _PAIRS_PER_IDENTITY[split]
        for number in range(identities):
            identity = f"{split}{number:04d}"
            count = pairs // identities + (number < pairs % identities)
            visits = min(len(CAMERAS), max(2, count // _FRAMES_PER_VISIT))
            route = _route(self.seed, identity)[:visits]
            for frame in range(count):
                camera = route[frame % visits]
                yield from _twins(f"{identity}_c{camera:02d}_f{frame:03d}", identity, camera, split)


class SimulatorTracks(Layout):
    """The simulator's people and cameras, with each pass before a camera as a track of frames."""

    identities: Annotated[int, Interval(ge=2, le=20_000)] = 100
    train_identities: Annotated[int, Interval(ge=0, le=20_000)] = 400
    val_identities: Annotated[int, Interval(ge=0, le=20_000)] = 100
    cameras: Annotated[int, Interval(ge=1, le=len(CAMERAS))] = 4  # that each person passes
    frames: Annotated[int, Interval(ge=1, le=200)] = 12  # in each track
    seed: int = 0

    def open(self, folder: Path | None) -> Dataset:
        entries = [
            *self._entries("train", self.train_identities),
            *self._entries("val", self.val_identities),
            *self._entries("test", self.identities),
        ]
        return _dataset("simulator-tracks", entries, self.seed)

    def _entries(self, split: Split, identities: int) -> Iterator[Entry]:
        for identity in (f"{split}{number:04d}" for number in range(identities)):
            for camera, frame in product(_route(self.seed, identity)[: self.cameras], range(self.frames)):
                track = f"{identity}_c{camera:02d}"
                for entry in _twins(f"{track}_t{frame:03d}", identity, camera, split):
                    yield entry._replace(track=track, time=frame / _TRACK_FRAME_RATE)


def _route(seed: int, identity: str) -> list[int]:
    return sorted(CAMERAS, key=lambda camera: hashed_number(seed, identity, camera))


def _twins(pair: str, identity: str, camera: int, split: Split) -> tuple[Entry, Entry]:
    labels = str(camera), split, pair, f"mask/{pair}.png"
    return (
        Entry(f"colour/{pair}.png", identity, "visible", *labels),
        Entry(f"thermal/{pair}.npy", identity, "infrared", *labels),
    )


def _dataset(name: str, entries: list[Entry], seed: int) -> Dataset:
    dark = frozenset(map(str, DARK_CAMERAS))
    return Dataset(name, entries, _Renderer(seed), calibrated=True, simulated=True, dark_cameras=dark)


@lru_cache(maxsize=64)  # a pair's colour, thermal and mask are usually read one after another
def _instant(seed: int, identity: str, camera: str, pair: str, track: str, time: float) -> "Instant":
    from reidbench.data.simulator.render import Instant

    return Instant(seed, identity, int(camera), pair, int(camera) in DARK_CAMERAS, track, time)


class _Renderer(Reader):
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _instant(self, entry: Entry) -> "Instant":
        return _instant(self.seed, entry.identity, entry.camera, entry.pair, entry.track, entry.time or 0.0)

    def image(self, entry: Entry) -> Image:
        if entry.modality == "visible":
            return Image(self._instant(entry).colour(), "visible")
        return Image(self._instant(entry).celsius(), "infrared", calibrated=True)

    def mask(self, entry: Entry) -> np.ndarray:
        return self._instant(entry).mask()

    def content_keys(self, entries: Sequence[Entry]) -> list[str]:
        return [digest("simulator", VERSION, self.seed, entry.path) for entry in entries]


def save_simulated(out: Path, options: Mapping[str, Any]) -> Sequence[Entry]:
    """Write the simulator's images, masks and manifest into the new folder `out`."""
    dataset = Simulator.configured(options).open(None)
    entries, reader = dataset.entries, dataset.reader
    with atomic_folder(out) as folder, progress("Writing images", len(entries)) as advance:

        def save(entry: Entry) -> None:
            save_pixels(folder / entry.path, reader.image(entry).pixels)
            if entry.modality == "visible" and (mask := reader.mask(entry)) is not None:  # twins share it
                save_pixels(folder / entry.mask, mask)
            advance(1)

        thread_map(save, entries)
        dark = sorted(dataset.dark_cameras & {entry.camera for entry in entries})
        write_manifest(folder, entries, {"simulated": True, "dark_cameras": dark, "infrared_scale": 1})
    return entries
