"""`reidbench export`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options


@click.command("export")
@click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file from `reidbench train`, or with --method, another project's checkpoint.",
)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The .onnx file to write.")
@click.option("--method", metavar="NAME|module:Class", help="Needed if the weights name no installed method.")
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")
@options.settings
def command(**choices: Any) -> None:
    """Write an embedding network as an ONNX model.

    The model takes `images` (float32, N × 3 × H × W, from 0 to 1, infrared repeated three times) and
    `infrared` (one boolean), and gives `features`. It resizes and normalises the images itself.
    """
    from reidbench.api.export import export

    with redirect_stdout(sys.stderr):
        path = export(**choices)
    options.report_files({"model": path})
