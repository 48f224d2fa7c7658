"""`reidbench check`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from reidbench.cli import options


@click.command("check")
@click.argument("method", metavar="NAME|module:Class")
@click.option(
    "--tolerance", type=click.FloatRange(0), default=0.03, help="The relative change that rounding may cause."
)
@options.together(options.settings, options.data_options, options.computing, options.as_json)
def command(as_json: bool, **choices: Any) -> None:
    """Test a method against the plugin contract.

    It runs on a tiny simulator. A method that learns is trained twice, so --set few steps. Exits with 1 if
    a check fails.
    """
    from reidbench.api.check import check

    with redirect_stdout(sys.stderr):  # a plugin's prints must not land in the JSON
        findings = check(**choices)
    passed = all(finding.status != "failed" for finding in findings)
    if as_json:
        click.echo(json.dumps({"passed": passed, "checks": [vars(finding) for finding in findings]}))
    else:
        for finding in findings:
            explanation = f": {finding.explanation}" if finding.explanation else ""
            click.echo(f"{finding.status:8} {finding.name}{explanation}")
    if not passed:
        raise SystemExit(1)
