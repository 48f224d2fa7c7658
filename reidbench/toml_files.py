"""Read the TOML files that users write: protocols and suites."""

import tomllib
from importlib.resources.abc import Traversable
from typing import Any

from reidbench.errors import UserError


def read_toml(file: Traversable, kind: str, newest_format: int) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"The {kind} file {file} is not TOML in UTF-8: {error}") from error
    if isinstance(table.get("format"), int) and table["format"] > newest_format:
        raise UserError(
            f"The {kind} file {file} has format {table['format']}, and this reidbench reads only "
            f"format {newest_format}. Upgrade reidbench."
        )
    return table
