"""BUPTCampus: four lists of tracks, `data_paths.json` with their frames, and the frames in `DATA/`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import xxhash
from annotated_types import Ge

from reidbench.data.dataset import Dataset, Entry, Split
from reidbench.data.image import Modality
from reidbench.data.io.tables import read_json
from reidbench.data.layouts.published import VideoLayout, completeness, frame_time, list_file, rows_of

_TITLE, _PATHS = "BUPTCampus", "data_paths.json"
_MODALITIES: dict[str, Modality] = {"RGB": "visible", "IR": "infrared"}


class _Track(NamedTuple):
    identity: str
    side: str  # "RGB" or "IR"
    camera: str
    name: str


class BuptCampus(VideoLayout):
    """Aligned colour and near-infrared tracks of 3,080 people before six cameras."""

    auxiliary: bool = False  # also train on the 930 people who are seen by one camera
    # The authors' test script, with batches of 64, leaves out the last incomplete batch of visible tracks.
    visible_batch: Annotated[int, Ge(1)] = 1

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        has_lists = any((folder / name).is_file() for name in ("query.txt", "gallery.txt"))
        return (folder / _PATHS).is_file() or (has_lists and (folder / "DATA").is_dir())

    def read(self, folder: Path) -> Dataset:
        roles = ["train", *(["train_auxiliary"] if self.auxiliary else []), "query", "gallery"]
        files = {role: list_file(_TITLE, f"{role}.txt", folder) for role in roles}
        paths, problems = read_json(list_file(_TITLE, _PATHS, folder)), list[str]()
        tracks = {role: dict(_listed_tracks(file, paths, problems)) for role, file in files.items()}
        counts = {
            "train identities": (len({track.identity for track in tracks["train"]}), 1074),
            "train tracks": (len(tracks["train"]), 7148),
            "query tracks": (len(tracks["query"]), 1076),
            "gallery tracks": (len(tracks["gallery"]), 4844),
        }
        notes = []
        if self.visible_batch > 1:
            tracks |= {role: self._whole_batches(tracks[role]) for role in ("query", "gallery")}
            notes = [f"Visible test tracks past the last whole batch of {self.visible_batch} are left out."]

        entries: list[Entry] = []
        places: dict[_Track, range] = {}  # a track that is on both test lists gets its entries once
        lists: dict[str, list[int]] = {"query": [], "gallery": []}
        contents = xxhash.xxh3_128()
        for role, listed in tracks.items():
            for track, frames in listed.items():
                contents.update(" ".join([role, *track, *frames]).encode())
                if role not in lists:
                    entries += _entries(track, "train", listed)
                    continue
                if track not in places:
                    places[track] = range(len(entries), len(entries) + len(frames))
                    entries += _entries(track, "test", listed)
                lists[role] += places[track]
        fields = completeness(_TITLE, counts, *notes) | {"lists": lists}
        return self.listed_dataset(
            "buptcampus", folder / "DATA", entries, contents.hexdigest(), problems, **fields
        )

    def _whole_batches(self, tracks: dict[_Track, list[str]]) -> dict[_Track, list[str]]:
        visible = [track for track in tracks if track.side == "RGB"]
        dropped = set(visible[len(visible) - len(visible) % self.visible_batch :])
        return {track: frames for track, frames in tracks.items() if track not in dropped}


def _listed_tracks(path: Path, paths: Any, problems: list[str]) -> Iterator[tuple[_Track, list[str]]]:
    for line, words in rows_of(path):
        where = f"{path.name}, line {line}"
        if len(words) != 4 or words[1] not in (*_MODALITIES, "RGB/IR"):
            problems.append(f"{where}: expected an identity, RGB, IR or RGB/IR, a camera and a track.")
            continue
        identity, sides, camera, name = words
        for side in sides.split("/"):
            try:
                frames = paths[identity][side][camera][name]
            except (KeyError, TypeError):
                frames = None
            if frames and isinstance(frames, list) and set(map(type, frames)) == {str}:
                yield _Track(identity, side, camera, name), frames
            else:
                problems.append(f"{where}: {_PATHS} has no {side} frames for '{' '.join(words)}'.")


@lru_cache(maxsize=16)  # twins are listed close together, and sharing their keys saves 50 MB
def _pair_keys(identity: str, camera: str, track: str, frames: int) -> list[str]:
    return [f"{identity}_{camera}_{track}_{place}" for place in range(frames)]


def _entries(track: _Track, split: Split, listed: dict[_Track, list[str]]) -> list[Entry]:
    """A track's frames are paired if its list has as many of the same track in the other modality."""
    (identity, side, camera, name), frames = track, listed[track]
    has_twin = len(listed.get(track._replace(side="IR" if side == "RGB" else "RGB"), ())) == len(frames)
    pairs = _pair_keys(identity, camera, name, len(frames)) if has_twin else [""] * len(frames)
    labels = identity, _MODALITIES[side], camera, split
    return [
        Entry(path, *labels, pairs[place], "", "", name, frame_time(place))
        for place, path in enumerate(frames)
    ]
