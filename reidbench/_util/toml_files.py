"""Read the TOML files that users write: protocols, suites, and the words of leaderboards."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import tomli  # unlike tomllib, it refuses a dotted key that is long enough to fill the memory

from reidbench.errors import UserError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

MAX_BYTES = 1 << 20


def read_toml(file: Traversable, kind: str, newest_format: int) -> dict[str, Any]:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(
            f"{file} is over 1 MiB, the limit for a {kind} file. Check that it is the right file."
        )
    try:
        table = tomli.loads(content.decode("utf-8-sig"))
        repr(table)  # fails on numbers too long and tables too deep for any later step
    except (ValueError, RecursionError) as error:
        raise UserError(f"The {kind} file {file} is not TOML in UTF-8 that can be read: {error}") from error
    if isinstance(table.get("format"), int) and table["format"] > newest_format:
        raise UserError(
            f"The {kind} file {file} has format {table['format']}, and this reidbench reads only "
            f"format {newest_format}. Upgrade reidbench."
        )
    return table
