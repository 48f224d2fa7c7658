"""`reidbench train`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options


@click.command("train")
@click.option("--method", metavar="NAME|module:Class", help="See `reidbench list`.")
@click.option("--translator", metavar="NAME|module:Class", help="Train a translator in place of a method.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The .safetensors file to write.")
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")
@click.option("--protocol", metavar="NAME|FILE", help="Train on the identities that this protocol trains on.")
@options.tensorboard
@click.option(
    "--calibrate-search/--no-calibrate-search",
    default=True,
    help="Use the validation people to give `search` probabilities and a threshold.",
)
@options.fold
@options.together(
    options.data, options.data_options, options.settings, options.no_cache, options.reuse, options.computing
)
def command(**choices: Any) -> None:
    """Train a method, and save its weights.

    Other commands take the file as --weights. It can be shared, but FILE.private beside it tells who was
    filmed.

    Only the train and val splits are read. An interrupted training resumes when the command is given again.
    `torchrun --nproc-per-node N -m reidbench train ...` trains on N GPUs.
    """
    from reidbench.api.train import train

    with redirect_stdout(sys.stderr):
        files = train(**choices)
    options.report_files(files)
