"""The command that repeats a run, as a record keeps it: as data, and as a line for a shell."""

from __future__ import annotations

import inspect
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from reidbench._util.files import user_path
from reidbench.runs.provenance import setting_text

# These concern only this machine or this process.
_NOT_RECORDED = ("out", "figures", "device", "cache", "reuse", "trained", "tensorboard", "callback")


@dataclass(frozen=True)
class Command:
    name: str  # such as "translate bench"
    options: dict[str, Any]  # keywords of the Python function, as JSON values

    @classmethod
    def of(cls, name: str, function: Callable[..., Any], keywords: Mapping[str, Any]) -> Command:
        """Keep the `keywords` that differ from the defaults of `function`, with no absolute path."""
        options = {}
        for key, parameter in inspect.signature(function).parameters.items():
            value = keywords.get(key)
            if key not in _NOT_RECORDED and value not in (None, {}, parameter.default):
                options[key] = portable_value(value)
        return cls(name, options)

    @property
    def line(self) -> str:
        words = ["reidbench", *self.name.split()]
        for key, value in self.options.items():
            flag = "--" + key.replace("_", "-").replace("-options", "-option")
            items = value if isinstance(value, list) else [value]
            if isinstance(value, dict):
                items = [f"{name}={setting_text(item)}" for name, item in value.items()]
            if key in ("path", "file"):  # they are given without a flag
                words += items
            elif value is True:
                words.append(flag)
            else:
                words += [word for item in items for word in (flag, setting_text(item))]
        return shlex.join(words)


class PythonCall(Command):
    """No command line can repeat a live model's run, so its record shows the call."""

    @property
    def line(self) -> str:
        keywords = [f"{key}={value!r}" for key, value in self.options.items()]
        return f"reidbench.{self.name}({', '.join(['model', *keywords])})"


def portable_value(value: Any) -> Any:
    """As JSON, with every path in it made `portable`."""
    if isinstance(value, Mapping):
        return {key: portable_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [portable_value(item) for item in value]
    return portable(value) if isinstance(value, str | Path) else to_jsonable_python(value)


def portable(location: str | Path) -> str:
    """Write a path relative to the current folder. If that could name a user, give only its last part."""
    path = user_path(location)
    if not path.is_absolute() and ".." not in path.parts:
        return path.as_posix() if isinstance(location, Path) else location
    path, here = path.resolve(), Path.cwd().resolve()
    private = not path.is_relative_to(here) or (Path.home().is_relative_to(here) and here != Path.home())
    return path.name if private else path.relative_to(here).as_posix()
