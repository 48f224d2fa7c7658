"""The command line: thin commands over the Python API."""

import os
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import click

from reidbench._util import installation
from reidbench._util.progress import printable
from reidbench.cli.output import PrintableOutput
from reidbench.errors import UserError, out_of_memory

_GROUPS = {
    "Score a model": ("run", "score", "suite", "reproduce"),
    "Report results": ("compare", "table", "leaderboard"),
    "Write and train a method": ("new", "check", "train", "export"),
    "Use your own cameras": ("data", "choose-method", "search", "calibrate-search"),
    "Make thermal images": ("translate", "augment", "augment-study"),
    "Look around": ("list", "cache"),
}
_COMMANDS = [name for names in _GROUPS.values() for name in names]
# Each command is the function NAME_command, which imports the heavy libraries only when it runs. It is in the
# module of its name, unless it is listed here.
_MODULES = {
    **dict.fromkeys(("run", "score", "suite", "reproduce", "train", "export"), "runs"),
    **dict.fromkeys(("compare", "table", "leaderboard"), "reports"),
    **dict.fromkeys(("list", "new", "check"), "plugins"),
    **dict.fromkeys(("choose-method", "calibrate-search"), "search"),
    "augment-study": "augment",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in _GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{c.name:{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
                )

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module = import_module(f"reidbench.cli.{_MODULES.get(name, name)}")
        return getattr(module, f"{name.replace('-', '_')}_command")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            installation.require_one_distribution()
            # Standard error is left as it is, for progress bars. Notices and errors are escaped one by one.
            with redirect_stdout(PrintableOutput(sys.stdout)):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.ClickException as error:
            error.message = printable(error.message)  # type: ignore[misc]  # its class decides how it shows
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error
        except Exception as error:
            if advice := out_of_memory(error) or installation.missing_library(error):
                raise click.ClickException(printable(str(advice))) from error
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(installation.version())
def main() -> None:
    """Benchmark colour-to-thermal person re-identification."""
    # matplotlib's complaint about a control character in a name would print that character.
    warnings.filterwarnings("ignore", r"Glyph \d+ \([\x00-\x1f\x7f-\x9f]")
    sys.path.append(os.getcwd())  # so that module:Class finds a file in the current folder
