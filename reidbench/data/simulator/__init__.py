"""The default data: aligned colour and °C person crops, shaped like ThermalWorld's and drawn on demand.

The simulator is frozen. Any change to what it draws needs a new VERSION, and new leaderboards.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from annotated_types import Interval

from reidbench._util.files import atomic_folder
from reidbench._util.hashing import digest, hashed_number
from reidbench._util.progress import progress
from reidbench._util.threads import thread_map
from reidbench.data.dataset import SPLITS, Dataset, Entry, Layout, Reader, Split
from reidbench.data.image import Image
from reidbench.data.io.raster import save_pixels
from reidbench.data.manifest import write_manifest
from reidbench.errors import UserError

if TYPE_CHECKING:
    from reidbench.data.simulator.render import Instant

VERSION = 1
CAMERAS = range(1, 17)
DARK_CAMERAS = (2, 9, 13)
_PAIRS_PER_IDENTITY = {"train": 12, "val": 16, "test": 16}
_FRAMES_PER_VISIT = 3
_TRACK_FRAME_RATE = 8


class _World(Layout):
    identities: Annotated[int, Interval(ge=2, le=20_000)] = 100
    train_identities: Annotated[int, Interval(ge=0, le=20_000)] = 400
    val_identities: Annotated[int, Interval(ge=0, le=20_000)] = 100
    seed: int = 0

    def _people(self) -> Iterator[tuple[Split, int, str, list[int]]]:
        """Yield each person's split, number and identity, and the cameras in the order of their walk."""
        sizes = self.train_identities, self.val_identities, self.identities
        for split, size in zip(SPLITS, sizes, strict=True):
            for number in range(size):
                identity = f"{split}{number:04d}"
                route = sorted(CAMERAS, key=partial(hashed_number, self.seed, identity))
                yield split, number, identity, route

    def _dataset(self, name: str, entries: list[Entry]) -> Dataset:
        reader, dark = _Renderer(self.seed), frozenset(map(str, DARK_CAMERAS))
        return Dataset(name, entries, reader, calibrated=True, simulated=True, dark_cameras=dark)


class Simulator(_World):
    """Simulated people seen by 16 colour and thermal cameras."""

    pairs: Annotated[int, Interval(ge=4, le=1_000_000)] | None = None  # test pairs; 16 an identity if unset

    def open(self, folder: Path | None) -> Dataset:
        if self.pairs is not None and self.pairs < 2 * self.identities:
            raise UserError(f"{self.identities} identities need at least {2 * self.identities} pairs.")
        entries: list[Entry] = []
        for split, number, identity, route in self._people():
            count = _PAIRS_PER_IDENTITY[split]
            if split == "test" and self.pairs:
                count = self.pairs // self.identities + (number < self.pairs % self.identities)
            visited = route[: max(2, count // _FRAMES_PER_VISIT)]
            for frame, camera in zip(range(count), cycle(visited)):
                entries += _twins(f"{identity}_c{camera:02d}_f{frame:03d}", identity, camera, split)
        return self._dataset("simulator", entries)


class SimulatorTracks(_World):
    """The simulator's people and cameras, with each pass before a camera as a track of frames."""

    cameras: Annotated[int, Interval(ge=1, le=len(CAMERAS))] = 4  # that each person passes
    frames: Annotated[int, Interval(ge=1, le=200)] = 12  # in each track

    def open(self, folder: Path | None) -> Dataset:
        entries: list[Entry] = []
        for split, _, identity, route in self._people():
            for camera, frame in product(route[: self.cameras], range(self.frames)):
                track, time = f"{identity}_c{camera:02d}", frame / _TRACK_FRAME_RATE
                entries += _twins(f"{track}_t{frame:03d}", identity, camera, split, track, time)
        return self._dataset("simulator-tracks", entries)


def _twins(
    pair: str, identity: str, camera: int, split: Split, track: str = "", time: float | None = None
) -> Iterator[Entry]:
    labels = str(camera), split, pair, f"mask/{pair}.png", "", track, time
    yield Entry(f"colour/{pair}.png", identity, "visible", *labels)
    yield Entry(f"thermal/{pair}.npy", identity, "infrared", *labels)


@lru_cache(maxsize=64)  # a pair's colour, thermal and mask are usually read one after another
def _instant(seed: int, identity: str, camera: str, pair: str, track: str, time: float) -> "Instant":
    from reidbench.data.simulator.render import Instant

    return Instant(seed, identity, int(camera), pair, track, time)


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
