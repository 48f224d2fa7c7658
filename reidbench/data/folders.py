"""List folders and find files, skipping the hidden files that operating systems and archivers leave."""

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from pathlib import Path

from reidbench._util.progress import notice
from reidbench.data.dataset import grouped
from reidbench.data.io.decode import HEIC_SUFFIXES, IMAGE_SUFFIXES, READABLE_FORMATS
from reidbench.errors import UserError

Locator = Callable[[str], str | None]

_WRAPPING_DEPTH = 3
_MOST_SIBLINGS_OF_A_WRAPPER = 12
_MOST_NAMED = 5
# Labels, descriptions and system files, which nobody expects to be read as images.
_NON_IMAGE_SUFFIXES = (
    *(".txt", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".md", ".names", ".labels", ".data"),
    *(".cache", ".xmp", ".db", ".ini"),
)


def listing(folder: Path | str) -> list[os.DirEntry]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not item.name.startswith((".", "__MACOSX", "@eaDir", "~$"))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def subfolders(folder: Path | str) -> list[str]:
    return sorted(item.name for item in listing(folder) if item.is_dir())


def file_names(folder: Path | str, suffixes: tuple[str, ...] | None = None) -> list[str]:
    """Return the sorted names of a folder's files with these suffixes. A missing folder has none.

    Without `suffixes`, return its images, and name the other files in a notice.
    """
    names = sorted(item.name for item in listing(folder) if not item.is_dir())
    if suffixes is None:
        return images_among(folder, names)
    return [name for name in names if name.lower().endswith(suffixes)]


def images_under(folder: Path) -> list[str]:
    """Return the relative paths of the images at any depth. A notice names the files that are left out."""
    return images_among(folder, files_under(folder))


def images_among(folder: Path | str, paths: Sequence[str]) -> list[str]:
    report_unread(folder, paths)
    return [path for path in paths if path.lower().endswith(IMAGE_SUFFIXES)]


def files_under(folder: Path) -> list[str]:
    """Return the relative paths of all files, at any depth."""
    return [prefix + file.name for prefix, files in walk(folder) for file in files]


def report_unread(folder: Path | str, paths: Sequence[str], read: tuple[str, ...] = IMAGE_SUFFIXES) -> None:
    """Give a notice of the files that are skipped: all but label files and those with a `read` suffix."""
    expected = (*read, *_NON_IMAGE_SUFFIXES)
    if unread := [path for path in paths if not path.lower().endswith(expected)]:
        has_heic = any(path.lower().endswith(HEIC_SUFFIXES) for path in unread)
        notice(
            f"Files left out of {folder}, since they are not {READABLE_FORMATS} images: "
            f"{count_and_name(unread)}. Convert any that should be read."
            + (" HEIC is read once reidbench's extra `heic` is installed." if has_heic else "")
        )


def count_and_name(names: Sequence[str]) -> str:
    """Format a count with the first few names, such as `2 (a.heic, b.heic)`."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"{len(names):,} ({', '.join(names[:_MOST_NAMED])}{more})"


def folders_under(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield the folder and all its subfolders, each with its relative path as a prefix."""
    return ((folder / prefix, prefix) for prefix, _ in walk(folder))


def walk(
    folder: Path | str, prefix: str = "", above: Sequence[str] = ()
) -> Iterator[tuple[str, list[os.DirEntry]]]:
    """Yield the relative path, as a prefix, and the sorted files of the folder and of each subfolder.

    `above` has the resolved paths of the folders that led here, so that links cannot make a loop.
    """
    is_link = not above or os.path.islink(folder) or os.name == "nt"  # Windows' junctions are not "links"
    real = os.path.realpath(folder) if is_link else os.path.join(above[-1], os.path.basename(folder))
    if is_link and any(Path(earlier).is_relative_to(real) for earlier in above):
        return
    items = sorted(listing(folder), key=attrgetter("name"))
    yield prefix, [item for item in items if not item.is_dir()]
    for item in filter(os.DirEntry.is_dir, items):
        yield from walk(item.path, f"{prefix}{item.name}/", (*above, real))


def levels(folder: Path) -> Iterator[list[Path]]:
    """Yield the folder, then its subfolders, level by level. Unzipping often nests a data set in these."""
    level = [folder]
    for _ in range(_WRAPPING_DEPTH + 1):
        yield level
        families = ([parent / name for name in subfolders(parent)] for parent in level)
        few = chain.from_iterable(family for family in families if len(family) <= _MOST_SIBLINGS_OF_A_WRAPPER)
        level = [child for child in few if os.access(child, os.R_OK | os.X_OK)]


def nearby_folders(folder: Path) -> Iterator[Path]:
    """The folder and its nearest subfolders, shallowest first."""
    return chain.from_iterable(levels(folder))


def locator(root: Path) -> Locator:
    """Make a function that finds files as Windows and macOS would: whatever the slash, case or accent form.

    It returns the path as it is spelt on disk, with forward slashes, or None if there is no such file.
    """

    @cache  # to list a folder once is far faster than to test for each of its files
    def files_in(folder: str) -> set[str]:
        try:
            return {item.name for item in listing(os.path.join(root, folder)) if item.is_file()}
        except (OSError, ValueError):  # `find` then asks for each file
            return set()

    @cache
    def spellings_in(folder: Path) -> dict[str, list[str]]:
        return grouped((_folded(item.name), item.name) for item in listing(root / folder))

    def find(listed: str) -> str | None:
        path = os.path.normpath(listed.replace("\\", "/")).replace(os.sep, "/")
        name = path.rpartition("/")[2]
        if name in files_in(path.removesuffix(name)):
            return path
        found = Path()
        for name in Path(path).parts:
            exists = os.path.exists(root / found / name)
            matches = [name] if exists else spellings_in(found).get(_folded(name), [])
            if len(matches) != 1:
                return None
            found /= matches[0]
        return found.as_posix() if os.path.isfile(root / found) else None

    return find


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
