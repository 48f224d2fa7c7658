"""Keep generated files up to date in a folder, without touching the user's own files there."""

import json
from collections.abc import Callable, Mapping
from os.path import lexists
from pathlib import Path
from typing import Annotated, NamedTuple

import xxhash
from pydantic import Field, TypeAdapter, ValidationError

from reidbench._util.files import scratch_for, write_file
from reidbench._util.hashing import file_digest
from reidbench._util.names import listed
from reidbench.errors import UserError

LEDGER = ".generated.json"
_NameInside = Annotated[str, Field(pattern=r"^(\w+/)?\w[\w.-]*$")]
_LEDGER_TYPE = TypeAdapter(dict[_NameInside, tuple[str, str]])


class Output(NamedTuple):
    """A file to write. A picture's bytes vary with matplotlib, so its source tells whether it is current."""

    source: str  # a digest of the text, or of the data that a picture shows
    write: Callable[[Path], None]


class GeneratedFolder:
    """A folder of generated files. Its ledger holds digests of the source and content of each."""

    def __init__(self, folder: Path, files: Mapping[str, str | Output]) -> None:
        self._folder = folder
        self._outputs = {name: _text(file) if isinstance(file, str) else file for name, file in files.items()}
        path = folder / LEDGER
        try:
            self._ledger = _LEDGER_TYPE.validate_json(path.read_bytes()) if path.exists() else {}
        except ValidationError as error:
            advice = "Delete it and the generated files, and build again."
            raise UserError(f"{path} is damaged. {advice}") from error

    def stale(self) -> list[str]:
        """Files that are missing, out of date or edited, and those left over from boards that are gone."""
        return [name for name in self._outputs if not self._is_current(name)] + self._left_over()

    def update(self) -> None:
        changing = [name for name in self._outputs if not self._is_current(name)]
        if foreign := [str(path) for name in changing for path in self._foreign_paths(name)]:
            raise UserError(
                f"Will not overwrite {listed(foreign)}: this command did not write them, or they were edited "
                "afterwards. Move or delete them, and build again."
            )
        with scratch_for(self._folder, self._folder) as staged:
            self._stage(changing, staged)
            # In this order, each file that exists matches the ledger wherever the process is killed.
            for name in [*self._left_over(), *changing]:
                (self._folder / name).unlink(missing_ok=True)
            for name in [LEDGER, *changing]:
                (self._folder / name).parent.mkdir(exist_ok=True)
                (staged / name).replace(self._folder / name)

    def _stage(self, changing: list[str], staged: Path) -> None:
        """Write the new files and their ledger aside, so that a full disk leaves the old ones as they are."""
        for name in changing:
            self._outputs[name].write(staged / name)
        ledger = {
            name: (output.source, _content((staged if name in changing else self._folder) / name))
            for name, output in self._outputs.items()
        }
        lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(ledger.items())]
        write_file(staged / LEDGER, "{\n" + ",\n".join(lines) + "\n}\n")

    def _foreign_paths(self, name: str) -> list[Path]:
        """Return any file or link that we did not write, at the path of this file or of its folder."""
        path = self._folder / name
        if lexists(path.parent) and not path.parent.is_dir():
            return [path.parent]
        return [path] if lexists(path) and not self._is_ours(name) else []

    def _is_ours(self, name: str) -> bool:
        return name in self._ledger and self._ledger[name][1] == _content(self._folder / name)

    def _is_current(self, name: str) -> bool:
        source, content = self._outputs[name].source, _content(self._folder / name)
        return content == source or self._ledger.get(name) == (source, content)

    def _left_over(self) -> list[str]:
        return [name for name in self._ledger if name not in self._outputs and self._is_ours(name)]


def _text(text: str) -> Output:
    return Output(_text_digest(text.encode()), lambda path: write_file(path, text))


def _content(path: Path) -> str:
    if not path.is_file():
        return ""
    return file_digest(path) if path.suffix == ".png" else _text_digest(path.read_bytes())


def _text_digest(text: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(text.replace(b"\r\n", b"\n"))  # git may check out CRLF on Windows
