"""`reidbench list`."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import click

from reidbench.cli import options

_HEADINGS = {"methods": "Methods", "translators": "Translators", "datasets": "Data sets"}
_NAME_WIDTH = 28


@click.command("list")
@click.argument("name", required=False)
@options.as_json
def command(name: str | None, as_json: bool) -> None:
    """Show the methods, translators, data sets and protocols.

    With NAME, show that one's parameters, types, defaults and presets.
    """
    with redirect_stdout(sys.stderr):  # a plugin may print as it is imported
        if name:
            from reidbench.api.plugin_details import details

            found = {"plugins": details(name)}
        else:
            from reidbench.api.catalogue import catalogue

            found = catalogue()
    if as_json:
        click.echo(json.dumps(found, default=str))
    elif name:
        for plugin in found["plugins"]:
            _print_details(plugin)
    else:
        for kind, entries in found.items():
            rows = [
                (e["name"], f"BROKEN. {e['error']}" if "error" in e else e["description"]) for e in entries
            ]
            _print_section(_HEADINGS.get(kind, kind.capitalize()), rows)
        click.echo("`reidbench list NAME` shows parameters and presets.")


def _print_details(plugin: dict[str, Any]) -> None:
    click.secho(f"{plugin['name']} ({plugin['kind']})", bold=True)
    click.echo(f"{plugin['description']}\n")
    lists = ("name", "kind", "description", "parameters", "presets")
    facts = [
        (key, _text(value)) for key, value in plugin.items() if key not in lists and value not in ((), [])
    ]
    _print_section("About", facts)
    parameters = [
        (f"{p['name']} = {_text(p['default'])}" if "default" in p else f"{p['name']} (required)", p["type"])
        for p in plugin.get("parameters", ())
    ]
    flag = "--data-option" if plugin["kind"] == "dataset" else "--set"
    _print_section(f"Parameters ({flag} KEY=VALUE)", parameters)
    presets = [
        (name, _text(values) or "the defaults above") for name, values in plugin.get("presets", {}).items()
    ]
    _print_section("Presets (--set preset=NAME; the first is the default)", presets)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _print_section(heading: str, rows: Sequence[tuple[str, str]]) -> None:
    """Plain text, since importing rich would take half as long again."""
    if not rows:
        return
    width = min(_NAME_WIDTH, max(len(name) for name, _ in rows))
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    indent = " " * (width + 4)
    click.secho(heading, bold=True)
    for name, text in rows:
        line = f"  {name:{width}}  {text}"
        click.echo(textwrap.fill(line, max(columns, 2 * len(indent)), subsequent_indent=indent))
    click.echo()
