"""The command line: thin commands over the Python API."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import click

from reidbench._util.progress import printable
from reidbench.cli.output import PrintableOutput
from reidbench.errors import UserError, out_of_memory

# Each is `command` in the module of its name, which imports the heavy libraries only when it runs.
_COMMANDS = (
    "run",
    "score",
    "search",
    "train",
    "calibrate-search",
    "export",
    "compare",
    "table",
    "suite",
    "reproduce",
    "leaderboard",
    "list",
    "check",
    "new",
    "data",
    "translate",
    "augment",
    "augment-study",
    "cache",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS]  # here `list` is the submodule, once that is imported

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"reidbench.cli.{name.replace('-', '_')}").command if name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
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
            if shortage := out_of_memory(error):
                raise click.ClickException(printable(str(shortage))) from error
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="reidbench")
def main() -> None:
    """Benchmark colour-to-thermal person re-identification."""
    # Collecting cycles as often as Python does, and again at exit, slows every import of torch or numba.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # matplotlib's complaint about a control character in a name would print that character.
    warnings.filterwarnings("ignore", r"Glyph \d+ \([\x00-\x1f\x7f-\x9f]")
    sys.path.append(os.getcwd())  # so that module:Class finds a file in the current folder
