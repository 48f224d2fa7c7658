"""Digests of the source code behind a model, and whether the model declares that this source decides it."""

from __future__ import annotations

import ast
import os
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from reidbench._util.hashing import digest, file_digest
from reidbench.methods.model import Model
from reidbench.methods.parts import walk

CORE, PLUGINS = "reidbench", "reidbench_plugins"


def is_builtin(model: Model) -> bool:
    """Whether the model and all its parts come with reidbench."""
    return all(_package_of(cls) in (CORE, PLUGINS) for cls in _classes_of(model))


def is_reusable(model: Model) -> bool:
    """Whether the classes of the model and of all its parts each say `reusable = True` in their own body."""
    return all(vars(type(member)).get("reusable") is True for _, member in walk(model))


def source_digest(model: Model, without: tuple[str, ...] = ()) -> str | None:
    """A digest of the packages that define the model, its base classes and its parts.

    It is None if the running code is not what the files hold, as for a class from a notebook.
    """
    classes: list[type] = [cls for cls in _classes_of(model) if _package_of(cls) not in without]
    digests = set(map(_package_digest, classes))
    return None if None in digests else digest(sorted(map(str, digests)))


def _classes_of(model: Model) -> set[type[Model]]:
    return {base for _, member in walk(model) for base in type(member).__mro__ if issubclass(base, Model)}


def _package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


@cache  # a class stays as it was imported, whatever happens to its files afterwards
def _package_digest(cls: type[Model]) -> str | None:
    name = _package_of(cls)
    if name == CORE and cls is not Model:
        return _package_digest(Model)
    package = sys.modules.get(name)
    places = list(getattr(package, "__path__", None) or filter(None, [getattr(package, "__file__", None)]))
    if not places or "<locals>" in cls.__qualname__:  # a function may give its class other values each time
        return None
    try:
        if name in (CORE, PLUGINS):
            files = {file: file_digest(file) for file in _python_files(Path(places[0]))}
        else:
            files = {file: code for place in places for file, code in _code_with_neighbours(Path(place))}
        is_edited = any(cls._defined_at < file.stat().st_mtime <= time.time() for file in files)
    except OSError:
        return None
    root = Path(places[0]).parent
    by_name = [(Path(os.path.relpath(file, root)).as_posix(), code) for file, code in files.items()]
    return None if is_edited or not files else digest(sorted(by_name))


def _python_files(place: Path) -> list[Path]:
    return sorted(place.rglob("*.py")) if place.is_dir() else [place]


def _code_with_neighbours(place: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file of a package or lone module, with its code less comments and layout.

    Unless it is installed, the modules and packages beside it that it imports count as part of it.
    """
    is_installed = place.parent.name in ("site-packages", "dist-packages")
    waiting, seen = [place], {place}
    while waiting:
        for file in _python_files(waiting.pop()):
            try:
                tree = ast.parse(file.read_bytes())
            except (SyntaxError, ValueError):  # such as a Python 2 script that nothing imports
                yield file, file_digest(file)
                continue
            yield file, ast.unparse(tree)
            for name in () if is_installed else _imported_names(tree) - {CORE, PLUGINS}:
                for neighbour in {place.with_name(name), place.with_name(f"{name}.py")} - seen:
                    seen.add(neighbour)
                    if neighbour.is_dir() or (neighbour.suffix and neighbour.is_file()):
                        waiting.append(neighbour)


def _imported_names(tree: ast.AST) -> set[str]:
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}
