"""What is installed: every plugin with its description, or with the reason why it cannot be used.

Other packages' plugins are imported, which shows whether they work. The built-in ones are tested, so they are
described from their source, and listing them loads no numerical library.
"""

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

import tomli

from reidbench._util import registry
from reidbench.errors import UserError
from reidbench.protocol.packages import broken_providers, protocol_names, registered_file

_KINDS: tuple[registry.Kind, ...] = ("method", "translator", "dataset")
_DOCSTRING = re.compile(r' *"""(.*?)"""', re.DOTALL)


def catalogue() -> dict[str, list[dict[str, Any]]]:
    """By kind, each plugin's name with a `description` or an `error`."""
    found = {f"{kind}s": [entry(kind, name) for name in registry.registered(kind)] for kind in _KINDS}
    return found | {"protocols": list(_protocols())}


def entry(kind: registry.Kind, name: str) -> dict[str, Any]:
    try:
        point = registry.find(kind, name)
        text = _built_in_docstring(point)
        if text is None:
            from reidbench.api.plugin_details import docstring_of, plugin_class

            text = docstring_of(plugin_class(kind, name))
    except UserError as error:
        return {"name": name, "error": str(error)}
    summary = " ".join(text.partition("\n\n")[0].split())
    return {"name": name, "description": summary, "provider": registry.provider(point)}


def _built_in_docstring(point: EntryPoint) -> str | None:
    """The docstring of a built-in class, or else of its module."""
    if not registry.provider(point).startswith("reidbench "):
        return None
    package, *names = point.module.split(".")
    path = Path(import_module(package).__path__[0], *names)
    # Parsing the files with `ast` would add half as much again to the command's time.
    for file in sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]:
        source = file.read_text("utf-8")
        if header := re.search(rf"\nclass {point.attr}\b.*:\n", source):
            found = _DOCSTRING.match(source, header.end()) or _DOCSTRING.match(source)
            return found[1] if found else None
    return None


def _protocols() -> Iterator[dict[str, Any]]:
    for name in protocol_names():
        try:
            yield {"name": name, "description": _protocol_description(name)}
        except UserError as error:
            yield {"name": name, "error": str(error)}
    yield from ({"name": "(a package)", "error": failure} for failure in broken_providers())


def _protocol_description(name: str) -> str:
    file = registered_file(name)
    if Path(str(file)).parent.name == "reidbench_protocols":
        return tomli.loads(file.read_text("utf-8"))["description"]
    from reidbench.protocol.schema import load_protocol

    return load_protocol(name).description
