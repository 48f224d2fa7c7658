"""`reidbench choose-method`."""

from __future__ import annotations

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reidbench.cli import options

if TYPE_CHECKING:
    from reidbench.api.choose_method import ChosenMethod


@click.command("choose-method")
@click.option("--data", required=True, metavar="NAME|PATH", help="The folder that `data import` wrote.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The .safetensors file to write.")
@click.option("--overwrite", is_flag=True, help="Replace --out if it exists.")
@click.option("--protocol", default="later", metavar="NAME|FILE", help="Very short clips need multi-shot.")
@click.option(
    "--results", default="results", type=click.Path(path_type=Path), help="The folder for the records."
)
@options.together(options.data_options, options.allow_lookalikes, options.device, options.precision)
def command(**choices: Any) -> None:
    """Find the best method to search your footage with.

    It scores hog, backbone and dense, and saves the best one with a search calibration. dense learns from the
    train split, or from the simulator if there is none.
    """
    from reidbench.api.choose_method import choose_method

    with redirect_stdout(sys.stderr):
        chosen = choose_method(**choices)
    _print_scores(chosen)
    options.report_files(
        {"records": choices["results"], **({"weights": chosen.weights} if chosen.weights else {})}
    )
    weights = f" --weights {shlex.quote(str(chosen.weights))}" if chosen.weights else ""
    click.echo(f"Next: reidbench search PROBE --gallery VIDEO --method {chosen.method}{weights}")


def _print_scores(chosen: ChosenMethod) -> None:
    records = {name: result.record for name, result in chosen.results.items()}
    best = records[chosen.method]
    click.echo(f"{'Method':14} Rank-1 %   95% interval")
    for name, record in records.items():
        interval = " to ".join(f"{100 * end:.1f}" for end in record.intervals.get("rank1") or ())
        click.echo(f"{name:14} {100 * record.metrics['rank1']:8.1f}   {interval}")
    rivals = {name: record.scores for name, record in records.items() if name != chosen.method}
    if control := best.scores.control:
        rivals["scenery alone"] = control
        click.echo(f"{'scenery alone':14} {100 * control.metrics['rank1']:8.1f}")
    click.echo(f"{'chance':14} {100 * best.scores.chance['rank1']:8.1f}")
    if close := [name for name, scores in rivals.items() if not best.scores.is_clearly_above(scores)]:
        click.echo(
            f"{chosen.method} is first, but with so few people it is not clearly above: {', '.join(close)}."
        )
    click.echo("\n".join(best.notes))
