"""The command line: thin commands over the Python API."""

import os
import sys
import warnings
from contextlib import redirect_stdout
from typing import Any

import click

from reidbench._util import installation
from reidbench._util.progress import each_notice_once, printable
from reidbench.cli import cache, data, plugins, reports, runs, search, thermal
from reidbench.cli.output import PrintableOutput
from reidbench.errors import UserError, out_of_memory

# A command imports the heavy libraries only when it runs.
_SECTIONS = {
    "Score a model": [runs.run, runs.score, runs.suite, runs.reproduce],
    "Report results": [reports.compare, reports.table, reports.leaderboard],
    "Write and train a method": [plugins.new, plugins.check, runs.train, runs.export],
    "Use your own cameras": [data.data, search.choose_method, search.search, search.calibrate_search],
    "Make thermal images": [thermal.translate, thermal.augment, thermal.augment_study],
    "Look around": [plugins.list_command, cache.cache],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _SECTIONS.items():
            with formatter.section(heading):
                rows = [(f"{each.name:{width}}", each.get_short_help_str(sys.maxsize)) for each in commands]
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            installation.require_one_distribution()
            # Standard error is left as it is, for progress bars. Notices and errors are escaped one by one.
            with redirect_stdout(PrintableOutput(sys.stdout)), each_notice_once():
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


@click.group(
    cls=_Commands,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(installation.version())
def main() -> None:
    """Benchmark colour-to-thermal person re-identification."""
    # matplotlib's complaint about a control character in a name would print that character.
    warnings.filterwarnings("ignore", r"Glyph \d+ \([\x00-\x1f\x7f-\x9f]")
    sys.path.append(os.getcwd())  # so that module:Class finds a file in the current folder
