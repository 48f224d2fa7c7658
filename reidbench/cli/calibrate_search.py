"""`reidbench calibrate-search`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options


@click.command("calibrate-search")
@options.method
@click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file from `reidbench train`. A method that learns nothing needs none.",
)
@click.option("--data", required=True, metavar="NAME|PATH", help="Labelled people, filmed by your cameras.")
@click.option(
    "--split",
    type=click.Choice(["val", "train", "test"]),
    default="val",
    help="The people to use. The model must not have learnt from them.",
)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The .safetensors file to write.")
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists, even if it is --weights.")
@options.together(options.data_options, options.settings, options.allow_lookalikes, options.no_cache)
@options.together(options.device, options.precision)
def command(**choices: Any) -> None:
    """Let `search` answer "found" or "not found".

    It writes weights that hold a calibration for the cameras of --data. `reidbench train` does this by
    itself for data that has validation people.
    """
    from reidbench.api.calibrate_search import calibrate_search

    with redirect_stdout(sys.stderr):
        path = calibrate_search(**choices)
    options.report_files({"weights": path})
