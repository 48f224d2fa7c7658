"""HITSZ-VCM: five lists, and frames in `<identity>/{ir,rgb}/D<camera>/`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from annotated_types import Ge

from reidbench._util.hashing import digest
from reidbench.data.dataset import Dataset, Entry, Split
from reidbench.data.image import Modality
from reidbench.data.io.tables import read_text
from reidbench.data.layouts import published
from reidbench.data.layouts.published import VideoLayout, frame_time, is_number, rows_of
from reidbench.errors import UserError

_TITLE = "HITSZ-VCM"
_LISTS = ("train_name.txt", "track_train_info.txt", "test_name.txt", "track_test_info.txt", "query_IDX.txt")
_FRAME_NAME, _EXAMPLE = re.compile(r"(\d{4})M(\d)(D\d+)T\d+F([\w.-]+)"), "0001M2D3T1F1.jpg"


class Vcm(VideoLayout):
    """Tracks of 927 people before 12 cameras that see colour by day and near-infrared by night."""

    least_frames: Annotated[int, Ge(1)] = 12  # shorter tracks are dropped, as the authors' loader does

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        # MARS has a test_name.txt too, but keeps its tracks in .mat files.
        marks = ("track_train_info.txt", "track_test_info.txt", "query_IDX.txt")
        files = (place / name for place in (folder, folder / "info") for name in marks)
        return folder.name != "info" and any(map(Path.is_file, files))

    def read(self, folder: Path) -> Dataset:
        files = [published.list_file(_TITLE, name, folder / "info", folder) for name in _LISTS]
        train_names, train_info, test_names, test_info, query_file = files
        problems: list[str] = []
        train = list(self._tracks(folder, "train", train_names, train_info, problems))
        test = list(self._tracks(folder, "test", test_names, test_info, problems))
        queried = _track_numbers(query_file, len(rows_of(test_info)))

        entries = [entry for track in train for entry in track]
        lists: dict[str, list[int]] = {"query_IDX": [], "rest": []}
        for track in test:
            role = "query_IDX" if track[0].track in queried else "rest"
            lists[role] += range(len(entries), len(entries) + len(track))
            entries += track
        queries = sum(track[0].track in queried for track in test)
        counts = {
            "train identities": (len({track[0].identity for track in train}), 500),
            "test identities": (len({track[0].identity for track in test}), 427),
            "train tracks": (len(train), 9751),
            "query tracks": (queries, 4584),
            "gallery tracks": (len(test) - queries, 5099),
        }
        contents = [digest(read_text(path).split()) for path in files]
        fields = published.completeness(_TITLE, counts)
        return self.listed_dataset("vcm", folder, entries, contents, problems, lists=lists, **fields)

    def _tracks(
        self, folder: Path, split: Split, names_file: Path, info: Path, problems: list[str]
    ) -> Iterator[list[Entry]]:
        """Yield the frames of each track. Its name is its number, from 1, as query_IDX.txt counts."""
        # The two archives unpack into Train/ and Test/, and the authors then move their contents up.
        prefix = next((f"{name}/" for name in (split.title(), split) if (folder / name).is_dir()), "")
        names = read_text(names_file).rstrip().splitlines()
        for number, (line, words) in enumerate(rows_of(info), 1):
            where = f"{info.name}, line {line}"
            if len(words) != 5 or not all(map(is_number, words)):
                problems.append(f"{where}: expected five numbers: modality, start, end, identity and camera.")
                continue
            code, start, end, identity, camera = map(int, words)
            if not 1 <= start <= end + 1 <= len(names) + 1:
                problems.append(f"{where}: {names_file.name} has no lines {start} to {end}. Is it complete?")
                continue
            paths = []
            for place, name in enumerate(names[start - 1 : end], start):
                if not (parts := _FRAME_NAME.fullmatch(name.strip())):
                    problems.append(f"{names_file.name}, line {place}: '{name[:60]}' is not like {_EXAMPLE}.")
                    break
                person, side, view, file = parts.groups()
                paths.append(f"{prefix}{person}/{'ir' if side == '1' else 'rgb'}/{view}/{file}")
            modality: Modality = "infrared" if code == 1 else "visible"
            labels = f"{identity:04d}", modality, str(camera), split, "", "", "", str(number)
            if len(paths) >= self.least_frames:
                yield [Entry(path, *labels, frame_time(place)) for place, path in enumerate(paths)]


def _track_numbers(path: Path, tracks: int) -> set[str]:
    words = read_text(path).split()
    if bad := [word for word in words if not (is_number(word) and 1 <= int(word) <= tracks)]:
        raise UserError(f"{path} must hold track numbers from 1 to {tracks:,}, but has '{bad[0][:40]}'.")
    return {str(int(word)) for word in words}
