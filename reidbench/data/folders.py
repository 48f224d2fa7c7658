"""Listing folders, without what operating systems and archivers leave in them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from reidbench.data.decode import IMAGE_SUFFIXES

_WRAPPING_DEPTH = 3
_MOST_SIBLINGS_OF_A_WRAPPER = 12


def _listing(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not item.name.startswith((".", "__MACOSX", "@eaDir", "~$"))]
    except (FileNotFoundError, NotADirectoryError):
        return []


def subfolders(folder: Path | str) -> list[str]:
    return sorted(item.name for item in _listing(folder) if item.is_dir())


def file_names(folder: Path | str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
    """Sorted names of the images in a folder. A folder that does not exist has none."""
    return sorted(i.name for i in _listing(folder) if i.name.lower().endswith(suffixes) and not i.is_dir())


def images_under(folder: Path) -> list[str]:
    """Paths from `folder` of the images at any depth."""
    here = folder.resolve()
    return file_names(folder) + [
        f"{name}/{path}"
        for name in subfolders(folder)
        if not here.is_relative_to((folder / name).resolve())  # a link back up would never end
        for path in images_under(folder / name)
    ]


def levels(folder: Path) -> Iterator[list[Path]]:
    """The folder, then its subfolders, and so on: where unzipping may have put a data set."""
    level = [folder]
    for _ in range(_WRAPPING_DEPTH + 1):
        yield level
        inside = [[parent / name for name in subfolders(parent)] for parent in level]
        level = [
            child
            for children in inside
            if len(children) <= _MOST_SIBLINGS_OF_A_WRAPPER
            for child in children
            if os.access(child, os.R_OK | os.X_OK)
        ]


class Locator:
    """Finds listed files as Windows and macOS would: whatever the slash, letter case or form of accents."""

    def __init__(self, root: Path) -> None:
        self._root = os.fspath(root)
        self._names: dict[str, dict[str, list[str]]] = {}

    def find(self, listed: str) -> str | None:
        """The path as it is spelt on disk, with forward slashes."""
        path = os.path.normpath(listed.replace("\\", "/")).replace(os.sep, "/")
        if os.path.isfile(os.path.join(self._root, path)):
            return path
        found = None if "\0" in path else self._respelt(path)
        return found if found and os.path.isfile(os.path.join(self._root, found)) else None

    def _respelt(self, path: str) -> str | None:
        if os.path.exists(os.path.join(self._root, path)):
            return path
        parent, name = os.path.split(path)
        folder = self._respelt(parent) if name else None
        if folder is None:
            return None
        if folder not in self._names:
            self._names[folder] = {}
            for item in _listing(os.path.join(self._root, folder)):
                self._names[folder].setdefault(_folded(item.name), []).append(item.name)
        matches = self._names[folder].get(_folded(name), [])
        return os.path.join(folder, matches[0]) if len(matches) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
