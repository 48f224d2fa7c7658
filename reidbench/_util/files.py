"""Atomic writes, and where the cache lives."""

import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from reidbench._util.progress import notice
from reidbench.errors import UserError, WriteError

Paths = str | Path | Sequence[str | Path]

_STAGING = ".reidbench-{}.partial"  # holds a lock, and the scratch file or folder
_LOCK, _SCRATCH = "lock", "scratch"
_SECONDS_TO_TAKE_A_LOCK = 60
_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)  # these name no file


def user_path(path: str | Path) -> Path:
    """Expand `~`. An unknown `~name` is left as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))


def user_paths(given: Paths) -> list[Path]:
    return [user_path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def png_path(given: str | Path, option: str) -> Path:
    if (path := user_path(given)).suffix.lower() != ".png":
        raise UserError(f"{option} writes a PNG, so its name must end in .png, unlike {path}.")
    return path


def cache_folder(*parts: str) -> Path:
    """A folder inside the cache. It is made when something is first written to it."""
    from platformdirs import user_cache_dir

    return user_path(os.environ.get("REIDBENCH_CACHE") or user_cache_dir("reidbench")).joinpath(*parts)


def check_writable(folder: Path) -> Path:
    """Create the folder and write a test file, so that a long job does not fail only at its end."""
    with scratch_for(folder, folder) as scratch:
        scratch.write_bytes(b"0")  # a full disk still takes empty files
    return folder


def output_folder(out: str | Path | None, figures: bool = False) -> Path | None:
    """Check, before any work, that the results can be written."""
    if figures and out is None:
        raise UserError("The figures need a folder to go in. Give --out, or `out` in Python.")
    return None if out is None else check_writable(user_path(out))


def check_not_input(target: Path, inputs: Iterable[str | Path], option: str) -> None:
    """Refuse to write over a file that the command reads, under whichever name or link it is given."""
    real = Path(os.path.realpath(target))  # `new/../a.png` is `a.png` as soon as a write has made `new`
    for source in inputs if real.exists() else ():
        with suppress(OSError):
            if real.samefile(user_path(source)):
                raise UserError(f"{target} is an input of this command. Give {option} another path.")


def check_free(target: Path, overwrite: bool, advice: str = "") -> None:
    """Refuse a folder, or without `overwrite` a file, that lies where a file is to be written."""
    if target.is_dir() or (target.exists() and not overwrite):
        raise UserError(
            f"{target} already exists. Name a new file, or pass --overwrite to replace a file.{advice}"
        )


def check_out_file(target: Path, overwrite: bool, inputs: Iterable[str | Path], advice: str = "") -> None:
    """Check, before any work, that the file given as --out may and can be written."""
    check_not_input(target, inputs, "--out")
    check_free(target, overwrite, advice)
    check_writable(target.parent)


@contextmanager
def scratch_for(path: Path, folder: Path) -> Iterator[Path]:
    """Yield an unused path, hidden in `folder`, and remove it afterwards. A failed write names `path`."""
    staging = folder / _STAGING.format(secrets.token_hex(8))
    in_block = False
    try:
        _clear_leftovers(folder.absolute())
        staging.mkdir(parents=True)
        with _try_lock(staging):
            in_block = True
            yield staging / _SCRATCH
    except OSError as error:
        ours = staging.name in str(error.filename) if error.filename else error.errno in _WRITE_FAULTS
        if in_block and not ours:
            raise
        raise WriteError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _try_lock(staging: Path) -> Iterator[bool]:
    """Try to lock a staging folder, and yield whether that worked. A killed process loses its lock."""
    from filelock import FileLock

    with ExitStack() as held:
        locked = False
        with suppress(OSError, NotImplementedError):  # it is taken, or the file system has no locks
            held.enter_context(FileLock(staging / _LOCK, timeout=0))
            locked = True
        yield locked


@lru_cache  # so that a folder is listed once, and not for each file that is written to it
def _clear_leftovers(folder: Path) -> None:
    """Remove the staging folders that killed processes left behind."""
    for staging in folder.glob(_STAGING.format("*")):
        with suppress(OSError):
            age = time.time() - staging.stat().st_mtime
            # A new, empty one may belong to a process that is about to lock it.
            if set(os.listdir(staging)) - {_LOCK} or age > _SECONDS_TO_TAKE_A_LOCK:
                with _try_lock(staging) as abandoned:
                    pass
                if abandoned:
                    shutil.rmtree(staging)


@contextmanager
def atomic_file(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    with scratch_for(path, path.parent) as scratch:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave an empty file in place of a good one
        if not overwrite:
            with suppress(OSError):  # the name is taken, or the file system has no hard links
                os.link(scratch, path)  # unlike a check and a rename, only one of two commands can do this
                return
            if path.exists():
                raise FileExistsError(errno.EEXIST, "Another command has just written it", str(scratch))
        scratch.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` only if the block finishes. Nothing is overwritten."""
    path = path.resolve()
    _require_replaceable(path)
    with scratch_for(path, path.parent) as scratch:
        scratch.mkdir()
        yield scratch
        try:
            with suppress(FileNotFoundError):
                path.rmdir()  # fails unless it is an empty folder
            scratch.rename(path)
        except OSError:
            _require_replaceable(path)  # another command may have got there first
            raise


def _require_replaceable(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} already exists and is not empty. Remove it, or choose another folder.")
    if path == Path.cwd() or os.path.ismount(path):
        raise UserError(f"{path} is the current folder or a mount point. Name a new folder inside it.")


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def optional_write(consequence: str) -> Iterator[None]:
    """Turn a failed write in the block into a notice that ends with `consequence`."""
    try:
        yield
    except WriteError as error:
        notice(f"{error} {consequence}")


def save_or_rescue(save: Callable[[Path], None], path: Path, summary: str = "") -> None:
    """Save a result. If that fails, save it to a temporary folder and raise an error that says where.

    If the second try fails too, the error ends with `summary`.
    """
    try:
        save(path)
    except WriteError as error:
        detail = summary
        with suppress(OSError):
            spare = Path(tempfile.mkdtemp(prefix="reidbench-"), path.name)
            with suppress(WriteError):
                save(spare)
                detail = f"It is saved as {spare} instead."
            spare.parent.rmdir()  # only if it is empty
        raise UserError(f"{error} {detail}".strip()) from error
