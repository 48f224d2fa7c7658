"""`reidbench score`."""

import atexit
import gc
import json
from pathlib import Path
from typing import Any

import click

from reidbench.cli import options
from reidbench.protocol.rules import RULES


@click.command("score")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--rule", type=click.Choice(list(RULES)), help="Score a file's queries against its gallery.")
@click.option(
    "--open-set",
    is_flag=True,
    help="With --rule: queries whose identity is not in the gallery must be rejected.",
)
@click.option("--protocol", metavar="NAME|FILE", help="Draw this protocol's trials from a pool of features.")
@click.option("--data", metavar="PATH", help="With --protocol: the data set, or SYSU-MM01's split files.")
@options.together(options.data_options, options.split)
@click.option("--fold", type=click.IntRange(1), help="With --protocol: score only this fold.")
@click.option("--each", type=click.Choice(["fold", "seed"]), help="Each file of features has its own.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    multiple=True,
    help="The model's seed. Repeat it for several.",
)
@click.option("--unseen", is_flag=True, help="The model never saw this data set, so score every fold.")
@click.option(
    "--metric", type=click.Choice(["cosine", "euclidean", "dot"]), default="cosine", help="For features."
)
@click.option("--ap", type=click.Choice(["step", "trapezoid"]), default="step", help="The definition of AP.")
@click.option("--rerank", is_flag=True, help="Apply k-reciprocal re-ranking.")
@options.rerank_options
@click.option("--nauc-ranks", type=click.IntRange(1), metavar="K", help="Cut nAUC short at rank K.")
@click.option("--matrix", type=click.Choice(["distances", "similarities"]), help="What the matrix holds.")
@click.option(
    "--self-matches", type=click.Choice(["hide", "keep"]), help="For queries that are in the gallery too."
)
@click.option(
    "--as-given",
    type=click.Choice(["labels", "axes", "size"]),
    multiple=True,
    help="Score the input although this looks wrong. Repeatable.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write a record here.")
@click.option("--name", help="With --out: the method's name in tables.")
@click.option("--test-set", metavar="NAME", help="With --out: a name for data that is given without images.")
@options.together(options.figures, options.as_json)
def command(files: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
    """Score features or distances from any model.

    FILE is .npz, .npy, .pt, .h5, .mat, .safetensors or .txt. Several files are one input, unless --each says
    otherwise. In a path, {fold} and {seed} stand for each one's number.
    """
    from reidbench.api.score import score

    if choices["name"] and not choices["out"]:
        raise click.UsageError("--name is for the record. Add --out, the folder to write it in.")
    atexit.register(gc.freeze)  # spares Python a last sweep of numba's many objects
    scores = score(files, **choices)
    if as_json:
        click.echo(json.dumps(scores.to_dict()))
        return
    from reidbench.report.terminal import print_scores

    scored_by = f"rule {choices['rule']}" if choices["rule"] else f"protocol {choices['protocol']}"
    if choices["open_set"]:
        scored_by += ", open set"
    if scores.transductive:
        scored_by += ", re-ranked"
    if len(scores.seeds) > 1:
        scored_by += f", mean of {len(scores.seeds)} seeds"
    others = f" and {len(files) - 1} more" if len(files) > 1 else ""
    print_scores(scores, f"{choices['name'] or files[0].name + others}, {scored_by}")
    options.report_files(scores.files)
