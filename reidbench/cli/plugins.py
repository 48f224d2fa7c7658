"""The commands about plugins: `list`, `new` and `check`."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import reidbench
from reidbench.cli import options
from reidbench.cli.options import PATH, option, together
from reidbench.cli.output import call, print_json

_HEADINGS = {"methods": "Methods", "translators": "Translators", "datasets": "Data sets"}
_NAME_WIDTH = 28


@click.command()
@click.argument("name", required=False)
@options.as_json
def list_command(name: str | None, as_json: bool) -> None:
    """Show the methods, translators, data sets and protocols.

    With NAME, show that one's parameters, types, defaults and presets.
    """
    if name:
        from reidbench.api.plugin_details import details

        found = {"plugins": call(details, name)}
    else:
        from reidbench.api.catalogue import catalogue

        found = call(catalogue)
    if as_json:
        print_json(found)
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
    setter = "--data-option" if plugin["kind"] == "dataset" else "--set"
    _print_section(f"Parameters ({setter} KEY=VALUE)", parameters)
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


@click.command()
@click.argument("name")
@option("--out", "A new folder for the package.  [default: NAME]", type=PATH)
def new(name: str, out: Path | None) -> None:
    """Start a package with a method and its test."""
    folder = reidbench.new(name, out=out)
    location = folder.as_posix() if folder.is_absolute() else f"./{folder.as_posix()}"  # or pip looks it up
    click.echo(
        f"Wrote {folder}. The method is under src/. Next:\n\n"
        f"  pip install -e {shlex.quote(location)}\n"
        f"  reidbench check {name}\n"
        f"  reidbench run --method {name} --protocol multi-shot\n"
        "  reidbench leaderboard results"
    )


@click.command()
@click.argument("method", metavar="NAME|module:Class")
@option("--tolerance", "The relative change that rounding may cause.", type=click.FloatRange(0), default=0.03)
@together(options.settings, options.data_options, options.computing, options.as_json)
def check(as_json: bool, **choices: Any) -> None:
    """Test a method against the plugin contract.

    It runs on a tiny simulator. A method that learns is trained twice, so --set few steps. Exits with 1 if
    a check fails.
    """
    findings = call(reidbench.check, **choices)
    passed = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_json({"passed": passed, "checks": [vars(finding) for finding in findings]})
    else:
        for finding in findings:
            explanation = f": {finding.explanation}" if finding.explanation else ""
            click.echo(f"{finding.status:8} {finding.name}{explanation}")
    if not passed:
        raise SystemExit(1)
