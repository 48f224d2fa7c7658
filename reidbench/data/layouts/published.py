"""What the published layouts share: index files, lists of video frames, and checks of a copy's counts."""

import gc
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from reidbench._util.hashing import digest
from reidbench._util.names import listed
from reidbench.data.dataset import Dataset, Entry, Split
from reidbench.data.folders import Locator, file_names, files_under
from reidbench.data.image import Modality
from reidbench.data.io.decode import IMAGE_SUFFIXES
from reidbench.data.io.tables import read_lines, read_text
from reidbench.data.problems import DataProblems, sound
from reidbench.data.stored import FileLayout, FileReader
from reidbench.data.times import NOMINAL_FRAME_RATE
from reidbench.errors import UserError

_MOST_DIGITS = 18


def is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= _MOST_DIGITS


def listed_identities(path: Path) -> list[str]:
    """Read a file of comma-separated numbers, and return them as four-digit folder names."""
    numbers = {number for line in read_lines(path) for number in re.findall(r"[^,\s]+", line)}
    if bad := [number for number in numbers if not is_number(number)]:
        raise UserError(f"{path} must hold numbers separated by commas, but has '{min(bad)[:40]}'.")
    return sorted({f"{int(number):04d}" for number in numbers})


def listed_images(path: Path, find: Locator, problems: list[str]) -> Iterator[tuple[str, int]]:
    """Yield the image and label of each `<path> <label>` line. Bad lines are added to `problems`."""
    for number, line in enumerate(read_lines(path, problems), 1):
        words = line.strip().rsplit(maxsplit=1)
        if not words:
            continue
        if len(words) != 2 or not is_number(words[1]):
            shown = line.strip()[:80]
            problems.append(f"{path.name}, line {number}: expected '<path> <label>', not '{shown}'.")
        elif image := find(words[0]):
            yield image, int(words[1])
        else:
            problems.append(f"{path.name}, line {number}: no such file: {words[0]}. Is the copy complete?")


def camera_entries(
    root: Path, folder: str, camera: str, modality: Modality, identities: Iterable[str], split: Split
) -> Iterator[Entry]:
    """Yield the images in `<folder>/<identity>/`."""
    for identity in identities:
        for name in file_names(f"{root}/{folder}/{identity}"):
            yield Entry(f"{folder}/{identity}/{name}", identity, modality, camera, split)


def top_folders(entries: Iterable[Entry]) -> set[str]:
    """The top-level folders of the data set that hold the entries' images."""
    return {entry.path.partition("/")[0] for entry in entries} - {"", ".."}


def completeness(title: str, counts: Mapping[str, tuple[int, int]], *notes: str) -> dict[str, Any]:
    """Return a data set's fields `complete` and `notes`. Each count is a pair: found, and published."""
    differences = [
        f"{found:,} {what} instead of {published:,}"
        for what, (found, published) in counts.items()
        if found != published
    ]
    warning = (
        f"This is not the full {title}: it has {', '.join(differences)}. "
        "Its results cannot be compared with those on the full set."
    )
    return {"complete": not differences, "notes": (warning, *notes) if differences else notes}


def left_out(root: Path, folders: Iterable[str], entries: Sequence[Entry], why: str) -> list[str]:
    """Return a note if `folders`, which are relative to `root`, hold images that no entry uses."""
    used = {path for entry in entries for path in (entry.path, entry.mask, entry.segmentation)}
    files = {f"{folder}/{path}" for folder in set(folders) for path in files_under(root / folder)}
    unused = [path for path in files - used if path.lower().endswith(IMAGE_SUFFIXES)]
    return [f"Images left out, as {why}: {len(unused):,} ({listed(unused, 3)})."] if unused else []


class VideoLayout(FileLayout):
    """A video data set. It opens from its lists alone, without touching a frame."""

    infrared_tinted: bool = True

    def open(self, folder: Path | None) -> Dataset:
        was_collecting = gc.isenabled()
        gc.disable()  # while a million entries are made, the collector would search them again and again
        try:
            return super().open(folder)
        finally:
            if was_collecting:
                gc.enable()

    def listed_dataset(
        self, name: str, root: Path, entries: list[Entry], contents: object, problems: list[str], **more: Any
    ) -> Dataset:
        """Make a data set of 8-bit frames. `contents` identifies its lists; `more` has `Dataset` fields."""
        reader = FileReader(root.absolute(), self.scale(), "8-bit")
        more |= {"preset": "paper", "times_assumed": True}
        listing = digest(name, self.parameters(), contents)
        dataset = Dataset(name, entries, reader, reader.scale.calibrates("8-bit"), listing=listing, **more)
        if problems:
            raise DataProblems(problems, dataset)
        # A track's frames share their labels, so it is enough to check the first frame of each.
        sound(Dataset(name, [entry for entry in entries if entry.time == 0], reader, dataset.calibrated))
        return dataset


def list_file(title: str, name: str, *folders: Path) -> Path:
    """Find one of the authors' lists in the first of the folders that has it."""
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    places = " or ".join(map(str, folders))
    raise UserError(f"{title}'s list {name} is not in {places}. Is the copy complete?")


def rows_of(path: Path) -> list[tuple[int, list[str]]]:
    """Return the number and the words of each line that is not empty."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, words) for number, line in lines if (words := line.split())]


@cache  # so that the frames of all tracks share these numbers
def frame_time(place: int) -> float:
    """The lists give only the order of a track's frames."""
    return place / NOMINAL_FRAME_RATE
