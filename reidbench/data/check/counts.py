"""How many identities, images and pairs each split and camera has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from reidbench.data.dataset import SPLITS, Entry


class Count(NamedTuple):
    split: str
    camera: str  # "all" for the whole split
    identities: int
    visible: int
    infrared: int
    pairs: int


def in_order(cameras: Iterable[str]) -> list[str]:
    """With 2 before 10."""
    return sorted(cameras, key=lambda camera: camera.zfill(9 * camera.isdecimal()))


def counts(entries: Sequence[Entry], *, by_camera: bool = True) -> list[Count]:
    """For each split, its total and then each camera's share."""
    rows = []
    for split in SPLITS:
        cameras = defaultdict(list)
        for entry in entries:
            if entry.split == split:
                cameras[entry.camera].append(entry)
        if cameras:
            rows.append(_count(split, "all", [entry for group in cameras.values() for entry in group]))
        if by_camera and any(cameras):
            rows += [_count(split, camera or "none", cameras[camera]) for camera in in_order(cameras)]
    return rows


def _count(split: str, camera: str, entries: Sequence[Entry]) -> Count:
    visible = sum(entry.modality == "visible" for entry in entries)
    pairs = sum(halves > 1 for halves in Counter(entry.pair for entry in entries if entry.pair).values())
    identities = len({entry.identity for entry in entries} - {""})
    return Count(split, camera, identities, visible, len(entries) - visible, pairs)


def print_counts(entries: Sequence[Entry], *, by_camera: bool) -> None:
    columns = [Column(name, justify="left" if n < 2 else "right") for n, name in enumerate(Count._fields)]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for split, camera, *numbers in counts(entries, by_camera=by_camera):
        table.add_row(split, camera, *(f"{number:,}" for number in numbers))
    Console(markup=False, emoji=False, highlight=False).print(table)
