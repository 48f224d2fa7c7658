"""`reidbench search`, and the commands that prepare a search: `choose-method` and `calibrate-search`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import reidbench
from reidbench._util.progress import printable
from reidbench.cli import options
from reidbench.cli.options import FILE, PATH, choice, flag, option, repeatable, together
from reidbench.cli.output import call, print_json, report_files

if TYPE_CHECKING:
    from reidbench.api.prepare_search import ChosenMethod
    from reidbench.tasks.search.results import Answer, Match, SearchResults

_MODALITIES = ["visible", "infrared"]
_LEAST_FOLDED = 24  # letters in a column


def _person(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    return text if text in (None, "all") else click.IntRange(1)(text, parameter, ctx)


def _box(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    cells = text.strip("[]() ").replace(",", " ").split()
    if len(cells) != 4:
        raise click.BadParameter("Give four numbers of pixels, such as 120,40,60,150.")
    return [click.FLOAT(cell, parameter, ctx) for cell in cells]


@click.command()
@click.argument("probes", nargs=-1, required=True, type=PATH)
@options.method
@repeatable(
    "--gallery", "An image, a video, a manifest, or a folder of images and videos.", required=True, type=PATH
)
@option("--top", "Matches for each probe.", type=click.IntRange(1), default=10)
@choice("--probe-modality", _MODALITIES, "By default probes are visible.")
@choice("--gallery-modality", _MODALITIES, "By default, images and grey videos are infrared.")
@option("--person N|all", "Which person of a photo to seek, counted from the left.", callback=_person)
@option("--box LEFT,TOP,WIDTH,HEIGHT", "The person in a photo, in pixels.", callback=_box)
@flag("--crop", "Take every probe for a crop, whatever its size.")
@option("--false-alarms", "With a calibration, the share of absent people who may be found.", default=0.1)
@flag("--same-cameras", "State that the cameras are those of the calibration.")
@flag("--every-image", "List each image, even if a manifest puts it in a track.")
@flag("--approximate", "Search a very large gallery sooner. It may miss matches.")
@option("--picture", "The PNG to write.", type=FILE, default="results/search.png")
@option("--frame-rate HZ", "Read gallery folders and TIFF stacks as video at this rate.", type=float)
@together(options.palette, options.detector, options.data_options, options.training_source)
@together(options.settings, options.computing, options.reuse, options.as_json)
def search(as_json: bool, **choices: Any) -> None:
    """Find a person in images or videos.

    PROBES are pictures of the people to find, or folders of them. A picture that is upright and at most 200
    pixels wide is a crop of one person. Any other is a photo, in which a detector finds the people.
    """
    matches = _search_and_ask(choices)
    if as_json:
        found = {"matches": _without_nones(matches), "answers": _without_nones(matches.answers)}
        calibration = {"calibration": matches.calibration} if matches.calibration else {}
        print_json({**found, **calibration, "picture": choices["picture"]})
        return
    if matches:
        _print_table(matches)
    _print_answers(matches.answers)
    if matches.calibration:
        click.echo(matches.calibration)
    report_files({"picture": choices["picture"]})


def is_at_a_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def _search_and_ask(choices: dict[str, Any]) -> SearchResults:
    from reidbench.tasks.search.probes import SeveralPeople

    chosen: dict[str, Any] = {}
    while True:
        try:
            return call(reidbench.search, **choices)
        except SeveralPeople as question:
            if not is_at_a_terminal():
                raise
            click.echo(printable(question.listing()), err=True)
            numbers = [str(number) for number in range(1, len(question.boxes) + 1)]
            reply = click.prompt("Which one", type=click.Choice([*numbers, "all"]), err=True)
            chosen[question.probe] = reply if reply == "all" else int(reply)
            choices["person"] = chosen


def _without_nones(results: Sequence[Match | Answer]) -> list[dict[str, Any]]:
    return [{key: value for key, value in each._asdict().items() if value is not None} for each in results]


def _name(result: Match | Answer) -> str:
    return f"{result.probe}, person {result.person}" if result.person else result.probe


def _print_table(matches: SearchResults) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from reidbench.tasks.search.results import clock

    cells: dict[str, Callable[[Match], str]] = {
        "Probe": lambda m: _name(m) if m.rank == 1 else "",
        "Rank": lambda m: str(m.rank),
        "Match": lambda m: m.match,
        "Track": lambda m: m.track or "",
        "Seen": lambda m: "" if m.start is None or m.end is None else f"{clock(m.start)} to {clock(m.end)}",
        "Best at": lambda m: "" if m.time is None else clock(m.time),
        "Box": lambda m: ",".join(map(str, m.box or ())),
        "Distance": lambda m: f"{m.distance:.4f}",
        "Probability": lambda m: f"{m.probability:.0%}" if m.accepted and m.probability is not None else "",
        "Accepted": lambda m: "" if m.accepted is None else "yes" if m.accepted else "no",
    }
    columns = {name: texts for name, cell in cells.items() if any(texts := list(map(cell, matches)))}
    has_tracks = "Track" in columns
    if has_tracks and len(matches.answers) == 1:
        del columns["Probe"]  # the rest fills a terminal
    width = 10_000  # a pipe gets whole paths
    if sys.stdout.isatty():
        parents = [Path(path).parents for path in columns["Match"]]
        shared = [folder for folder in parents[0] if folder.name and all(folder in each for each in parents)]
        if has_tracks and shared:
            folder = shared[0].as_posix()
            click.echo(f"In {folder}/")
            columns["Match"] = [path.removeprefix(f"{folder}/") for path in columns["Match"]]
        # Long paths fold, but a line that overflows is better than a column of a few letters.
        needed = sum(min(max(map(len, [name, *texts])), _LEAST_FOLDED) + 2 for name, texts in columns.items())
        width = max(Console().width, needed)
    styles: dict[str, Any] = {name: {"overflow": "fold"} for name in ("Probe", "Match", "Track")}
    headings = (Column(name, **styles.get(name, {"justify": "right", "no_wrap": True})) for name in columns)
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=has_tracks)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    Console(width=width).print(table)


def _print_answers(answers: list[Answer]) -> None:
    """A caveat that holds for all the probes with matches is said once."""
    caveats = {answer.message for answer in answers if answer.outcome != "no person"}
    is_shared = len(caveats) == 1 and any(answer.outcome == "nearest only" for answer in answers)
    if is_shared:
        click.echo(caveats.pop())
    for answer in answers:
        if answer.outcome == "no person" or not is_shared:
            click.echo(f"{_name(answer)}: {answer.message}")


@click.command()
@options.method
@option("--weights", "A file from `reidbench train`. A method that learns nothing needs none.", type=FILE)
@option("--data NAME|PATH", "Labelled people, filmed by your cameras.", required=True)
@choice(
    "--split",
    ["val", "train", "test"],
    "The people to use. The model must not have learnt from them.",
    default="val",
)
@options.weights_out
@flag("--overwrite", "Replace --out if it exists, even if it is --weights.")
@together(options.data_options, options.settings, options.allow_lookalikes, options.no_cache)
@together(options.device, options.precision)
def calibrate_search(**choices: Any) -> None:
    """Let `search` answer "found" or "not found".

    It writes weights that hold a calibration for the cameras of --data. `reidbench train` does this by
    itself for data that has validation people.
    """
    report_files({"weights": call(reidbench.calibrate_search, **choices)})


@click.command()
@option("--data NAME|PATH", "The folder that `data import` wrote.", required=True)
@options.weights_out
@options.overwrite
@option("--protocol NAME|FILE", "Very short clips need multi-shot.", default="later")
@option("--results", "The folder for the records.", default="results", type=PATH)
@together(options.data_options, options.allow_lookalikes, options.device, options.precision)
def choose_method(**choices: Any) -> None:
    """Find the best method to search your footage with.

    It scores hog, backbone and dense, and saves the best one with a search calibration. dense learns from the
    train split, or from the simulator if there is none.
    """
    chosen = call(reidbench.choose_method, **choices)
    _print_scores(chosen)
    report_files({"records": choices["results"], **({"weights": chosen.weights} if chosen.weights else {})})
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
