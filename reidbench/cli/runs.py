"""The commands that train and score: `run`, `score`, `suite`, `reproduce`, `train` and `export`."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidbench._util.processes import Processes
from reidbench.cli import options
from reidbench.protocol.rules import RULES

if TYPE_CHECKING:
    from reidbench.runs.suites.plan import Outcome

scheduler = click.option(
    "--scheduler", metavar="ADDRESS|FILE.json", help="Run on this Dask scheduler's workers."
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Check every cell and show what remains, but run nothing."
)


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
def run_command(as_json: bool, **choices: Any) -> None:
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


@click.command("suite")
@click.argument("file", type=click.Path(path_type=Path))
@options.together(
    scheduler,
    dry_run,
    options.no_cache,
    options.reuse,
    options.device,
    options.results,
    options.tensorboard,
    options.as_json,
)
def suite_command(as_json: bool, **choices: Any) -> None:
    """Run many experiments from a TOML file.

    Each combination of a method, a protocol, a data set and a seed is a cell. Finished cells of reusable
    methods are skipped, so repeating the command resumes it. It exits with 1 if any cell failed.
    """
    from reidbench.api.suite import suite

    with redirect_stdout(sys.stderr):  # a plugin's prints must not land in the JSON
        outcomes = suite(**choices)
    if as_json:
        click.echo(json.dumps({"cells": [vars(outcome) for outcome in outcomes]}, default=str))
    else:
        print_outcomes(outcomes, choices["out"])
    if any(outcome.status == "failed" for outcome in outcomes):
        raise SystemExit(1)


def print_outcomes(outcomes: Sequence["Outcome"], out: Path) -> None:
    from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

    shown = [
        "rank1",
        "map",
        *(name for name in OPEN_SET_HEADINGS if any(name in o.metrics for o in outcomes)),
    ]
    headings = {name: f"{ALL_HEADINGS[name]} %".rjust(7) for name in shown}
    click.echo(f"{'Status':8} {' '.join(headings.values())}  Cell")
    for outcome in outcomes:
        values = (
            (f"{100 * outcome.metrics[name]:.2f}" if name in outcome.metrics else "").rjust(len(heading))
            for name, heading in headings.items()
        )
        cause = f": {outcome.error}" if outcome.error else ""
        click.echo(f"{outcome.status:8} {' '.join(values)}  {outcome.title}{cause}")
    counts = Counter(outcome.status for outcome in outcomes)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    click.echo(f"Cells: {summary}. Records are in {out}.")
    if counts["pending"]:
        trainings = sum(outcome.trainings for outcome in outcomes)
        click.echo(f"Trainings: {trainings}, counting any that the cache already has.")


@click.command("reproduce")
@click.argument("data", nargs=-1, required=True, metavar="FOLDERS...", type=click.Path(path_type=Path))
@click.option("--method", "methods", multiple=True, metavar="NAME", help="Run only this one. Repeatable.")
@options.together(options.settings, scheduler, dry_run, options.device, options.results)
def reproduce_command(data: tuple[Path, ...], **choices: Any) -> None:
    """Train the published methods, and compare the scores.

    FOLDERS hold any of SYSU-MM01, RegDB and LLCM. This needs a GPU. Repeating the command resumes it.
    """
    from reidbench.api.reproduce import reproduce

    result = reproduce(*data, **choices)
    print_outcomes(result.cells, choices["out"])
    if result.table:
        click.echo(f"\n{result.table}", nl=False)
    if any(cell.status == "failed" for cell in result.cells):
        raise SystemExit(1)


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
def train_command(**choices: Any) -> None:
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
def export_command(**choices: Any) -> None:
    """Write an embedding network as an ONNX model.

    The model takes `images` (float32, N × 3 × H × W, from 0 to 1, infrared repeated three times) and
    `infrared` (one boolean), and gives `features`. It resizes and normalises the images itself.
    """
    from reidbench.api.export import export

    with redirect_stdout(sys.stderr):
        path = export(**choices)
    options.report_files({"model": path})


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
def score_command(files: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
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
