"""`reidbench score`."""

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
    help="With --rule: also score queries whose identity is not in the gallery.",
)
@click.option("--protocol", metavar="NAME|FILE", help="Draw this protocol's trials from a pool of features.")
@click.option("--data", metavar="PATH", help="With --protocol: the data set, or SYSU-MM01's split files.")
@options.together(options.data_options, options.split)
@click.option("--fold", type=click.IntRange(1), help="With --protocol: score only this fold.")
@click.option("--each", type=click.Choice(["fold", "seed"]), help="There is one file for each fold, or seed.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    multiple=True,
    help="The model's seed. Repeat it for several.",
)
@click.option(
    "--unseen",
    is_flag=True,
    help="Score one model on every fold. Use it only if the model never saw this data set.",
)
@click.option(
    "--metric",
    type=click.Choice(["cosine", "euclidean", "dot"]),
    default="cosine",
    help="The distance between features.",
)
@click.option("--ap", type=click.Choice(["step", "trapezoid"]), default="step", help="The definition of AP.")
@click.option("--rerank", is_flag=True, help="Apply k-reciprocal re-ranking.")
@options.rerank_options
@click.option("--nauc-ranks", type=click.IntRange(1), metavar="K", help="Compute nAUC up to rank K only.")
@click.option("--matrix", type=click.Choice(["distances", "similarities"]), help="What the matrix holds.")
@click.option(
    "--self-matches",
    type=click.Choice(["hide", "keep"]),
    help="What to do with a query's own copy in the gallery.",
)
@click.option(
    "--as-given",
    type=click.Choice(["labels", "axes", "size"]),
    multiple=True,
    help="Skip this check, if the input looks wrong but is right. Repeatable.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write a record here.")
@click.option("--name", help="With --out: the method's name in tables.")
@click.option(
    "--test-set", metavar="NAME", help="With --out: a name for the test data, if --data is not given."
)
@options.together(options.figures, options.as_json)
def command(files: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
    """Score features or distances from any model.

    FILE is .npz, .npy, .pt, .h5, .mat, .safetensors or .txt. Several files are read as one input, unless
    you give --each. In a path, {fold} and {seed} are replaced by each fold's and each seed's number.
    """
    from reidbench.api.score import score

    if choices["name"] and not choices["out"]:
        raise click.UsageError("--name is for the record. Add --out, the folder to write it in.")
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
    print_scores(scores, f"{choices['name'] or files[0].name + others}, {scored_by}", scores.gap_seconds)
    options.report_files(scores.files)
