"""Decoded and resized images, kept in memory from one evaluation to the next."""

from collections.abc import Callable, Hashable, Iterable
from threading import Lock

import numpy as np


class KeptImages:
    """Once full, it keeps no more: replacing the oldest would miss every image of a repeated scan."""

    def __init__(self) -> None:
        self._pixels: dict[Hashable, np.ndarray] = {}  # those unused for longest come first
        self._wanted: set[Hashable] = set()
        self._most_bytes, self.bytes = 0, 0
        self._lock = Lock()

    def start(self, wanted: Iterable[Hashable], most_bytes: int) -> None:
        """Begin an evaluation. Images that it does not want give way to those that it does."""
        with self._lock:
            self._wanted, self._most_bytes = set(wanted), most_bytes
            for key in [key for key in self._pixels if key in self._wanted]:
                self._pixels[key] = self._pixels.pop(key)
            while self.bytes > most_bytes:
                self._drop_oldest()

    def get(self, key: Hashable, read: Callable[[], np.ndarray]) -> np.ndarray:
        """Several threads may call this at once."""
        if (pixels := self._pixels.get(key)) is not None:
            return pixels
        pixels = read()
        with self._lock:
            room = self._most_bytes - pixels.nbytes
            while self.bytes > room and self._pixels and next(iter(self._pixels)) not in self._wanted:
                self._drop_oldest()
            if self.bytes <= room and key not in self._pixels:
                self._pixels[key] = pixels
                self.bytes += pixels.nbytes
        return pixels

    def _drop_oldest(self) -> None:
        self.bytes -= self._pixels.pop(next(iter(self._pixels))).nbytes


KEPT = KeptImages()
