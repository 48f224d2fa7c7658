"""Find the protocol files that installed packages register."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

from reidbench._util import registry
from reidbench.errors import UserError, unknown

if TYPE_CHECKING:
    from importlib.abc import Traversable


def protocol_names() -> list[str]:
    return sorted(_catalogue()[0])


def broken_providers() -> list[str]:
    """Return a message for each protocol package that cannot be read."""
    return _catalogue()[1]


def registered_file(name: str) -> Traversable:
    claims, failures = _catalogue()
    if name not in claims:
        raise UserError(" ".join([str(unknown("protocol", name, claims)), *failures]))
    providers = [provider for provider, _ in claims[name]]
    registry.require_one_provider("protocol", name, providers, "give the file's path")
    return claims[name][0][1]


def _catalogue() -> tuple[dict[str, list[tuple[str, Traversable]]], list[str]]:
    """Return each protocol name's (provider, file) pairs, and the messages of broken packages."""
    claims: dict[str, list[tuple[str, Traversable]]] = {}
    failures = []
    for point in (point for points in registry.registered("protocol").values() for point in points):
        provider = registry.describe(point)
        try:
            contents = list(files(registry.load(point)).iterdir())
        except UserError as error:
            failures.append(str(error))
            continue
        except (TypeError, AttributeError, OSError):
            failures.append(f"The protocol entry point of {provider} does not name a package.")
            continue
        for file in contents:
            if file.name.endswith(".toml"):
                claims.setdefault(file.name.removesuffix(".toml"), []).append((provider, file))
    return claims, failures
