"""The commands that train and score: `run`, `score`, `suite`, `reproduce`, `train` and `export`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import reidbench
from reidbench._util.processes import Processes
from reidbench.cli import options
from reidbench.cli.options import FILE, FOLDER, PATH, SEED, choice, flag, option, repeatable, together
from reidbench.cli.output import call, print_json, report_files
from reidbench.protocol.rules import RULES

if TYPE_CHECKING:
    from reidbench.runs.suites.plan import Outcome

scheduler = option("--scheduler ADDRESS|FILE.json", "Run on this Dask scheduler's workers.")
dry_run = flag("--dry-run", "Check every cell and show what remains, but run nothing.")


@click.command()
@options.method
@option("--protocol NAME|FILE", "See `reidbench list`.", required=True)
@together(options.data, options.data_options, options.split)
@together(options.training_source, options.reuse, options.settings)
@options.fold
@flag("--unseen", "State that the trained model never saw this data set, so that all folds may be scored.")
@flag("--rerank", "Apply k-reciprocal re-ranking (embedding methods only).")
@together(options.rerank_options, options.allow_lookalikes, options.computing)
@together(options.results, options.tensorboard, options.figures, options.as_json)
def run(as_json: bool, **choices: Any) -> None:
    """Train a method if it learns, and score it."""
    from reidbench.report.meaning import print_meaning
    from reidbench.report.terminal import print_scores

    if Processes.launched().size > 1:
        raise click.ClickException(
            "`run` takes one process. Give torchrun `-m reidbench train ... --out FILE`, and then give "
            "`reidbench run` --weights FILE."
        )
    result = call(reidbench.run, **choices)
    if as_json:
        print_json(result.to_dict())
    else:
        print_scores(result.record.scores, result.title, result.record.gap_seconds)
        report_files(result.files)
        print_meaning(result.record, result.files["record"], choices, result.training_offers)


@click.command()
@click.argument("file", type=PATH)
@together(scheduler, dry_run, options.no_cache, options.reuse, options.device)
@together(options.results, options.tensorboard, options.as_json)
def suite(as_json: bool, **choices: Any) -> None:
    """Run many experiments from a TOML file.

    Each combination of a method, a protocol, a data set and a seed is a cell. Finished cells of reusable
    methods are skipped, so repeating the command resumes it. It exits with 1 if any cell failed.
    """
    outcomes = call(reidbench.suite, **choices)
    if as_json:
        print_json({"cells": [vars(outcome) for outcome in outcomes]})
    else:
        _print_outcomes(outcomes, choices["out"])
    if any(outcome.status == "failed" for outcome in outcomes):
        raise SystemExit(1)


def _print_outcomes(outcomes: Sequence["Outcome"], out: Path) -> None:
    from reidbench.scoring.metrics import ALL_HEADINGS, OPEN_SET_HEADINGS

    open_set = [name for name in OPEN_SET_HEADINGS if any(name in outcome.metrics for outcome in outcomes)]
    headings = {name: f"{ALL_HEADINGS[name]} %".rjust(7) for name in ("rank1", "map", *open_set)}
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


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="FOLDERS...", type=PATH)
@repeatable("--method NAME", "Run only this one.", keyword="methods")
@together(options.settings, scheduler, dry_run, options.device, options.results)
def reproduce(data: tuple[Path, ...], **choices: Any) -> None:
    """Train the published methods, and compare the scores.

    FOLDERS hold any of SYSU-MM01, RegDB and LLCM. This needs a GPU. Repeating the command resumes it.
    """
    result = call(reidbench.reproduce, *data, **choices)
    _print_outcomes(result.cells, choices["out"])
    if result.table:
        click.echo(f"\n{result.table}", nl=False)
    if any(cell.status == "failed" for cell in result.cells):
        raise SystemExit(1)


@click.command()
@option("--method NAME|module:Class", "See `reidbench list`.")
@option("--translator NAME|module:Class", "Train a translator in place of a method.")
@options.weights_out
@options.overwrite
@option("--protocol NAME|FILE", "Train on the identities that this protocol trains on.")
@options.tensorboard
@option(
    "--calibrate-search/--no-calibrate-search",
    "Use the validation people to give `search` probabilities and a threshold.",
    default=True,
)
@together(options.fold, options.data, options.data_options)
@together(options.settings, options.no_cache, options.reuse, options.computing)
def train(**choices: Any) -> None:
    """Train a method, and save its weights.

    Other commands take the file as --weights. It can be shared, but FILE.private beside it tells who was
    filmed.

    Only the train and val splits are read. An interrupted training resumes when the command is given again.
    `torchrun --nproc-per-node N -m reidbench train ...` trains on N GPUs.
    """
    report_files(call(reidbench.train, **choices))


@click.command()
@option(
    "--weights", "A file from `reidbench train`, or with --method, another project's checkpoint.", type=FILE
)
@option("--out", "The .onnx file to write.", required=True, type=PATH)
@option("--method NAME|module:Class", "Needed if the weights name no installed method.")
@options.overwrite
@options.settings
def export(**choices: Any) -> None:
    """Write an embedding network as an ONNX model.

    The model takes `images` (float32, N × 3 × H × W, from 0 to 1, infrared repeated three times) and
    `infrared` (one boolean), and gives `features`. It resizes and normalises the images itself.
    """
    report_files({"model": call(reidbench.export, **choices)})


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@choice("--rule", list(RULES), "Score a file's queries against its gallery.")
@flag("--open-set", "With --rule: also score queries whose identity is not in the gallery.")
@option("--protocol NAME|FILE", "Draw this protocol's trials from a pool of features.")
@option("--data PATH", "With --protocol: the data set, or SYSU-MM01's split files.")
@together(options.data_options, options.split)
@option("--fold", "With --protocol: score only this fold.", type=click.IntRange(1))
@choice("--each", ["fold", "seed"], "There is one file for each fold, or seed.")
@repeatable("--seed", "The model's seed.", type=SEED)
@flag("--unseen", "Score one model on every fold. Use it only if the model never saw this data set.")
@choice("--metric", ["cosine", "euclidean", "dot"], "The distance between features.", default="cosine")
@choice("--ap", ["step", "trapezoid"], "The definition of AP.", default="step")
@flag("--rerank", "Apply k-reciprocal re-ranking.")
@options.rerank_options
@option("--nauc-ranks K", "Compute nAUC up to rank K only.", type=click.IntRange(1))
@choice("--matrix", ["distances", "similarities"], "What the matrix holds.")
@choice("--self-matches", ["hide", "keep"], "What to do with a query's own copy in the gallery.")
@choice(
    "--as-given",
    ["labels", "axes", "size"],
    "Skip this check, if the input looks wrong but is right. Repeatable.",
    multiple=True,
)
@option("--out", "Write a record here.", type=FOLDER)
@option("--name", "With --out: the method's name in tables.")
@option("--test-set NAME", "With --out: a name for the test data, if --data is not given.")
@together(options.figures, options.as_json)
def score(files: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
    """Score features or distances from any model.

    FILE is .npz, .npy, .pt, .h5, .mat, .safetensors or .txt. Several files are read as one input, unless
    you give --each. In a path, {fold} and {seed} are replaced by each fold's and each seed's number.
    """
    if choices["name"] and not choices["out"]:
        raise click.UsageError("--name is for the record. Add --out, the folder to write it in.")
    scores = call(reidbench.score, files, **choices)
    if as_json:
        print_json(scores.to_dict())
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
    report_files(scores.files)
