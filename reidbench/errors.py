"""The errors that stand for something the user can fix."""

from __future__ import annotations

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(ValueError):
    """Its message names the cause and the fix. The command line prints it without a traceback."""


class Undefined(NotImplementedError, UserError):
    """A plugin lacks a method that its base class needs."""


class WriteError(OSError, UserError):
    """Its `filename` is the file that was meant, and never the scratch file that stood in for it."""

    def __str__(self) -> str:
        full = self.errno in (errno.ENOSPC, errno.EDQUOT)
        return f"Cannot write {self.filename}: {self.strerror}." + " Free space, or write elsewhere." * full


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    choices = sorted(known)
    hint = "".join(f" Did you mean '{match}'?" for match in get_close_matches(name, choices, n=1))
    return UserError(f"Unknown {kind} '{name}'.{hint} Available: {', '.join(choices) or 'none'}.")


def invalid(subject: str, error: ValidationError, most: int = 5) -> UserError:
    """Restate a failed validation as one line per field."""
    lines = [
        ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
        for item in error.errors()[:most]
    ]
    return UserError(f"{subject}: " + "; ".join(lines))
