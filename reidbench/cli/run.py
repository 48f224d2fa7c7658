"""`reidbench run`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from reidbench._util.processes import Processes
from reidbench.cli import options


@click.command("run")
@options.method
@click.option("--protocol", required=True, metavar="NAME|FILE", help="See `reidbench list`.")
@options.together(
    options.data,
    options.data_options,
    options.split,
    options.training_source,
    options.reuse,
    options.settings,
)
@options.fold
@click.option(
    "--unseen",
    is_flag=True,
    help="State that the trained model never saw this data set, so that all folds may be scored.",
)
@click.option("--rerank", is_flag=True, help="Apply k-reciprocal re-ranking (embedding methods only).")
@options.rerank_options
@options.together(
    options.allow_lookalikes,
    options.computing,
    options.results,
    options.tensorboard,
    options.figures,
    options.as_json,
)
def command(as_json: bool, **choices: Any) -> None:
    """Train a method if it learns, and score it."""
    from reidbench.api.run import run
    from reidbench.report.meaning import meaning, print_meaning
    from reidbench.report.terminal import print_scores

    if Processes.launched().size > 1:
        raise click.ClickException(
            "`run` takes one process. Give torchrun `-m reidbench train ... --out FILE`, and then give "
            "`reidbench run` --weights FILE."
        )
    with redirect_stdout(sys.stderr):  # a plugin's prints must not land in the JSON
        result = run(**choices)
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        print_scores(result.record.scores, result.title, result.record.gap_seconds)
        options.report_files(result.files)
        print_meaning(meaning(result.record, result.files["record"], choices, result.training_offers))
