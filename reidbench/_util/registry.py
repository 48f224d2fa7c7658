"""Find plugins by their entry points, importing only the one that is asked for."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, TypeVar

from reidbench._util import installation
from reidbench.errors import UserError, unknown

Base = TypeVar("Base")
Kind = Literal["method", "translator", "dataset", "protocol"]


@cache
def registered(kind: Kind) -> dict[str, list[EntryPoint]]:
    """Map each name to the entry points that register it. More than one is a conflict."""
    installation.require_one_distribution()
    claims: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=f"reidbench.{kind}s"):
        claims.setdefault(point.name, []).append(point)
    return dict(sorted(claims.items()))


def provider(point: EntryPoint) -> str:
    return _name_and_version(point.dist) if point.dist else "unpackaged"


@cache  # each read of a field parses the whole metadata file again
def _name_and_version(distribution: Distribution) -> str:
    name = installation.FULL if distribution.name == installation.SLIM else distribution.name
    return f"{name} {distribution.version}"


def describe(point: EntryPoint) -> str:
    """Name an entry point's package and target, for a message."""
    return f"{provider(point)} ({point.value})"


def require_one_provider(kind: Kind, name: str, providers: Sequence[str], alternative: str) -> None:
    """Refuse a name that several packages register. `alternative` says how else the user can choose one."""
    if len(providers) > 1:
        raise UserError(
            f"The {kind} name '{name}' is claimed by {' and '.join(providers)}. "
            f"Uninstall one, or {alternative}."
        )


def find(kind: Kind, name: str) -> EntryPoint:
    """The entry point for a registered name, or for `module:Class`."""
    points = registered(kind).get(name, [])
    require_one_provider(kind, name, [describe(point) for point in points], "name it as module:Class")
    if points:
        return points[0]
    module, _, attribute = name.partition(":")
    if module.endswith(".py"):
        raise UserError(
            f"Name the {kind} by its module, as {Path(module).stem}:{attribute or 'Class'}, and not by its "
            "file. The file must be in the current folder, or installed."
        )
    if all(part.isidentifier() for part in (*module.split("."), *attribute.split("."))):
        return EntryPoint(name=attribute, value=name, group=f"reidbench.{kind}s")
    raise UserError(
        f"{unknown(kind, name, registered(kind))} Install a plugin to add one, or give module:Class."
    )


def load(point: EntryPoint) -> Any:
    try:
        return point.load()
    except (Exception, SystemExit) as error:  # a plugin's import may raise anything
        raise installation.missing_library(error) or UserError(
            f"Cannot import '{point.name}' from {point.value} ({provider(point)}): "
            f"{type(error).__name__}: {error}{_shadow_hint(point.module)}"
        ) from error


def load_class(kind: Kind, name: str, base: type[Base]) -> type[Base]:
    require_subclass(cls := load(find(kind, name)), base, kind, name)
    return cls


def require_subclass(cls: Any, base: type, kind: Kind, name: str) -> None:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UserError(f"The {kind} '{name}' is not a subclass of {base.__module__}.{base.__name__}.")


def _shadow_hint(module: str) -> str:
    """Advice for a user's file that an installed module hides, as happens to test.py or random.py."""
    local, found = Path(f"{module}.py"), getattr(sys.modules.get(module), "__file__", None)
    hidden = found and local.is_file() and local.resolve() != Path(found).resolve()
    return f". Rename {local}, which is hidden by {found}." if hidden else ""
