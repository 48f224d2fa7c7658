"""Download or copy published files, and check their SHA-256 hashes."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reidbench._util.files import atomic_file, user_path
from reidbench._util.progress import progress
from reidbench.data.folders import nearby_folders
from reidbench.errors import UserError

_TIMEOUT_SECONDS = 30


class Remote(NamedTuple):
    address: str
    sha256: Mapping[str, str]  # by path from the address


def obtain(remote: Remote, folder: Path, source: str | None = None) -> Path:
    """Make `folder` hold the files. `source` is a mirror's address or a local folder."""
    from pooch import file_hash

    source = source or remote.address
    transfer = _download if source.startswith(("http://", "https://")) else _copy
    with progress("Fetching", len(remote.sha256)) as advance:
        for name, sha256 in remote.sha256.items():
            if not (folder / name).is_file() or file_hash(str(folder / name)) != sha256:
                with atomic_file(folder / name) as scratch:
                    transfer(source, name, scratch)
                    if file_hash(str(scratch)) != sha256:
                        raise UserError(
                            f"{name} from {source} is not the published file: its SHA-256 should be "
                            f"{sha256}. Try again, or give another copy with --from."
                        )
            advance(1)
    return folder


def _download(address: str, name: str, target: Path) -> None:
    from pooch import HTTPDownloader

    url = f"{address.rstrip('/')}/{name}"
    try:
        HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 16)(url, str(target), None)
    except OSError as error:  # the base of all that requests raises
        raise UserError(
            f"Cannot download {url}: {error}\nTry again, or download the files yourself and give "
            "their folder with --from."
        ) from error


def _copy(folder: str, name: str, target: Path) -> None:
    files = (inner / name for inner in nearby_folders(user_path(folder)))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        raise UserError(f"There is no {name} in or under {folder}. Give the folder that holds it.")
    shutil.copyfile(file, target)
