"""Content digests of many files, remembered so that unchanged files are not read again."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xxhash

from reidbench._util.files import cache_folder, write_file
from reidbench._util.hashing import digest, file_digest
from reidbench._util.progress import progress
from reidbench.errors import UserError

# A file can change twice within one tick of a coarse clock, so digests of newer files are not cached.
SETTLED_SECONDS = 2.0


def file_digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Return the digest of each path, which is absolute or starts at `root`."""
    cache_file = cache_folder("digests", digest(str(root.resolve())))
    known = _load_cached(cache_file)
    settled = time.time() - SETTLED_SECONDS
    folder, wanted, digests, changed = os.fspath(root), set(paths), {}, False
    with progress("Fingerprinting files", len(wanted)) as advance:
        for path in sorted(wanted):
            file = os.path.join(folder, path)
            try:
                status = os.stat(file)
                # Unlike the modification time, the change time cannot be put back by a copying tool.
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
                known_stamp, _, content = known.get(path, "").rpartition(":")
                if stamp != known_stamp:
                    content = file_digest(file)
                    if status.st_ctime < settled:
                        known[path], changed = f"{stamp}:{content}", True
            except OSError as error:
                raise UserError(
                    f"Cannot read {file}: {error.strerror}. Restore it, or leave it out."
                ) from error
            digests[path] = content
            advance(1)
    if changed:
        with suppress(OSError):  # a read-only cache costs only time
            body = json.dumps(known).encode()
            write_file(cache_file, xxhash.xxh3_64_hexdigest(body).encode() + b"\n" + body)
    return digests


def _load_cached(cache_file: Path) -> dict[str, str]:
    """Load each path's stamp and digest. A cache file whose checksum is wrong is ignored."""
    with suppress(OSError), cache_file.open("rb") as file:
        checksum, body = file.readline().strip(), file.read()
        if checksum == xxhash.xxh3_64_hexdigest(body).encode():
            return json.loads(body)
    return {}
