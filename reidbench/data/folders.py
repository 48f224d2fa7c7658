"""Listing folders, without what operating systems and archivers leave in them."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from reidbench.data.decode import IMAGE_SUFFIXES
from reidbench.errors import UserError

_WRAPPING_DEPTH = 3
_MOST_SIBLINGS_OF_A_WRAPPER = 12


def listing(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not item.name.startswith((".", "__MACOSX", "@eaDir", "~$"))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def subfolders(folder: Path | str) -> list[str]:
    return sorted(item.name for item in listing(folder) if item.is_dir())


def file_names(folder: Path | str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
    """Sorted names of the images in a folder. A folder that does not exist has none."""
    return sorted(i.name for i in listing(folder) if i.name.lower().endswith(suffixes) and not i.is_dir())


def images_under(folder: Path) -> list[str]:
    """Paths from `folder` of the images at any depth."""
    return [prefix + name for inner, prefix in folders_under(folder) for name in file_names(inner)]


def folders_under(
    folder: Path, prefix: str = "", passed: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, str]]:
    """The folder and then those at any depth in it, each with the prefix of its files' relative paths."""
    here = folder.resolve()
    if any(earlier.is_relative_to(here) for earlier in passed):  # a link back would never end
        return
    yield folder, prefix
    for name in subfolders(folder):
        yield from folders_under(folder / name, f"{prefix}{name}/", (*passed, here))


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


def nearby_folders(folder: Path) -> Iterator[Path]:
    """All of `levels`, shallowest first."""
    return chain.from_iterable(levels(folder))
