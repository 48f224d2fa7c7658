"""Errors that the user can fix, and helpers that word them."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, get_args

if TYPE_CHECKING:
    from pydantic import ValidationError

_OPENCV_NO_MEMORY = -4  # cv2.Error.StsNoMem


class UserError(ValueError):
    """Its message names the cause and the fix. The command line prints it without a traceback."""


class Undefined(NotImplementedError, UserError):
    """A plugin lacks a method that its base class needs."""


class WriteError(OSError, UserError):
    """A failed write. `filename` is the target file, and not the scratch file."""

    def __str__(self) -> str:
        advice = " Free space, or write elsewhere." if self.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return f"Cannot write {self.filename}: {self.strerror}.{advice}"


def _is_out_of_memory(error: BaseException) -> bool:
    if type(error).__module__ == "cv2":
        return getattr(error, "code", None) == _OPENCV_NO_MEMORY
    if (torch := sys.modules.get("torch")) and isinstance(error, RuntimeError):
        # PyTorch has a type for a GPU's memory. Its CPU allocator gives neither a type nor a code.
        return isinstance(error, torch.cuda.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
    return isinstance(error, MemoryError)


def out_of_memory(error: BaseException) -> UserError | None:
    """Restate a failure to allocate memory as advice for the user. Return None for any other error."""
    if not _is_out_of_memory(error):
        return None
    first_line = str(error).strip().partition("\n")[0].removesuffix(".")[:200]
    detail = f" ({first_line})" if first_line else ""
    return UserError(
        f"Out of memory{detail}. Close other programs, use less data or smaller batches "
        "(`reidbench list NAME` shows what --set can change), or use a device with more memory."
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    choices = sorted(known)
    matches = get_close_matches(name, choices, n=1)
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    return UserError(f"Unknown {kind} '{name}'.{hint} Available: {', '.join(choices) or 'none'}.")


def check_choice(kind: str, given: object, choices: Any) -> None:
    """Refuse a name that is not among `choices`, which is a `Literal` type or a collection."""
    names = get_args(choices) or choices
    if not (isinstance(given, str) and given in names):
        raise unknown(kind, str(given), names)


def invalid(subject: str, error: ValidationError, most: int = 5) -> UserError:
    """Restate a failed validation as one line per field."""
    lines = [
        ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
        for item in error.errors()[:most]
    ]
    return UserError(f"{subject}: " + "; ".join(lines))
