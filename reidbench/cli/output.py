"""Standard output: it holds only results, and is safe for any name in any encoding."""

import io
import json
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click

from reidbench._util.progress import printable

_BOLD_OR_PLAIN = re.compile(r"(\x1b\[[01]m)")  # the only styles that results are printed in
_FILE_HEADINGS = {"cmc": "CMC", "dir": "DIR", "tsne": "t-SNE", "distances": "Pairs"}
Returned = TypeVar("Returned")


def call(function: Callable[..., Returned], /, *arguments: Any, **keywords: Any) -> Returned:
    """Call a function of the API. What a plugin prints goes to standard error, and not into the results."""
    with redirect_stdout(sys.stderr):
        return function(*arguments, **keywords)


def print_json(content: Mapping[str, Any], indent: int | None = None) -> None:
    click.echo(json.dumps(content, indent=indent, default=str))


def report_files(files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        kind = name.removesuffix("-pdf")
        click.echo(f"{_FILE_HEADINGS.get(kind, kind.capitalize()):8} {path}")


class PrintableOutput(io.TextIOBase):
    """Writes control characters, and characters that the stream's encoding lacks, as backslash escapes.

    JSON passes unchanged, since `json.dumps` writes only printable ASCII.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding or "utf-8"

    @property
    def errors(self) -> str:  # type: ignore[override]
        return "backslashreplace"

    def write(self, text: str) -> int:
        parts = _BOLD_OR_PLAIN.split(text) if self.isatty() else [text]
        parts[::2] = map(printable, parts[::2])
        self._stream.write("".join(parts).encode(self.encoding, self.errors).decode(self.encoding))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        """The stream is only borrowed."""

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()
