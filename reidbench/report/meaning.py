"""What a new run's score means, beside chance and comparable results, and what to try next."""

import glob
import shlex
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reidbench._util.progress import duration
from reidbench.errors import UserError
from reidbench.report.descriptions import NO_SETTINGS
from reidbench.report.rows import Row, conditions, gather, main_metrics, outside_training
from reidbench.report.standings import Standing, comparable_rows
from reidbench.report.table import one_line
from reidbench.report.wording import few_people_note
from reidbench.runs.command import Command
from reidbench.runs.record import CONTROL, Record
from reidbench.runs.verification import load_figures
from reidbench.scoring.metrics import ALL_HEADINGS, FALSE_ALARM_RATES

_MOST_EARLIER_RUNS = 30  # the newest are read
_TRAINING_OPTIONS = ("weights", "train_data", "train_data_options")
_MODEL_OPTIONS = ("method", "set", "seed", *_TRAINING_OPTIONS, "rerank", "rerank_options")
_QUERY_OPTIONS = ("protocol", "data", "data_options", "split", "fold")  # which give the same queries again


class _Line(NamedTuple):
    name: str
    value: float
    remark: str = ""
    place: int | None = None  # on the project's board
    style: str = ""


def print_meaning(record: Record, path: Path, given: Mapping[str, Any], offers: Set[str]) -> None:
    """Explain a run whose record lies at `path`. Its neighbours there count if the project has no board.

    `given` has the run's options as they were typed, since a record cuts a far path down to its last name.
    `offers` says whether the data's train split has "pairs" and "identities".
    """
    record = record.model_copy(update={"options": _as_typed(record.options, given)})
    metric, board = main_metrics(record)[0], comparable_rows(record)
    earlier = {} if board and record.data.simulated else _earlier_runs(record, path, metric)
    this = _Line(record.label, record.metrics[metric], "this run", style="bold")
    sentences = ["", *_against_chance(record, metric)]
    if board:
        sentences.append(
            f"The project's board for the same data and protocol has {len(board)} rows. Among them:"
        )
        lines = _board_lines(board, this)
    else:
        sentences.append("None of the project's boards has the same data, protocol and split.")
        if earlier:
            sentences.append(f"Your comparable runs in {path.parent}:")
        best = sorted(gather(earlier.values()), key=lambda row: -row.mean(metric))[:3]
        lines = [*(_Line(row.name, row.mean(metric), _origin(row)) for row in best), this]
    lines.append(_Line("chance", record.chance[metric]))
    if record.background and not any(line.name == CONTROL for line in lines):
        lines.append(_Line("scenery alone", record.background[metric]))

    table = Table(box=None, show_header=False)
    for justify in ("right", "left", "right", "left"):
        table.add_column(justify=justify, overflow="fold")
    for line in sorted(lines, key=lambda line: -round(line.value, 6)):
        texts = (f"#{line.place}" if line.place else "", line.name, f"{line.value:.1%}", line.remark)
        table.add_row(*(Text(one_line(text), line.style) for text in texts))
    advice, *commands = map(one_line, _next_step(record, path, board, earlier, offers))
    console = Console(highlight=False)
    console.print(Text("\n".join(map(one_line, sentences))), soft_wrap=True)
    if board or earlier or record.background:
        console.print(table)
    console.print(Text("\n  ".join([f"Next, {advice}", *commands])), soft_wrap=True)


def _as_typed(options: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    typed = dict(options)
    for name in options.keys() & {"data", "train_data", "protocol", "weights"}:
        typed[name] = str(given[name])
    for name in options.keys() & {"set", "data_options", "train_data_options"}:  # their values may be paths
        typed[name] = options[name] | dict(given[name] or {})
    return typed


def _is_above_chance(record: Record) -> bool:
    metric = main_metrics(record)[0]
    return record.intervals[metric][0] > record.chance[metric]


def _against_chance(record: Record, metric: str) -> Iterator[str]:
    value, chance = record.metrics[metric], record.chance[metric]
    what = f"comes first for {value:.1%} of the queries"
    if record.dir_curve:
        what = f"is accepted and {what} that have a match, at {FALSE_ALARM_RATES[metric]:.0%} false alarms"
    found = f"{ALL_HEADINGS[metric]}: the right person {what}"
    if _is_above_chance(record):
        yield f"{found}, {value / chance:,.1f} times as often as by chance."
    else:
        yield f"{found}, which is not clearly above chance ({chance:.1%})."
    yield from few_people_note(record.scores, metric)


def _board_lines(board: Sequence[Standing], this: _Line) -> list[_Line]:
    """The leader, the rows just above and below this run, and this run."""
    value = round(this.value, 6)
    above = sum(row.value > value for row in board)
    places = {1, above, above + 1}
    if same := [place for place, row in enumerate(board, 1) if (row.label, row.value) == (this.name, value)]:
        this = this._replace(place=same[0], remark="this run, as on the board")
        places = {*places, above + 2} - {same[0]}
    lines = [_Line(row.name, row.value, _training(row), place) for place, row in enumerate(board, 1)]
    return [*(line for line in lines if line.place in places), this]


def _training(row: Standing) -> str:
    start = row.starts_from.replace("Scratch", "scratch")
    if not row.training_seconds:
        return start.lower() if start.startswith("No ") else ", ".join(filter(None, [start, "no training"]))
    origin = f" from {start}" if start else ""
    other_data = f" on {row.trained_on}" if row.trained_on else ""
    return f"trained{origin}{other_data} for {duration(row.training_seconds)}"


def _origin(row: Row[Record]) -> str:
    """What may tell a row from this run."""
    source, count = outside_training(row.first), len(row.records)
    seeds = f"mean of {count} seeds" if count > 1 else f"seed {row.seeds}" if row.seeds != "0" else ""
    return ", ".join(filter(None, [f"trained on {source}" if source else "", seeds]))


def _earlier_runs(record: Record, path: Path, metric: str) -> dict[Path, Record]:
    """The records beside `path` that answered the same queries, the best first."""
    protocol_and_data = ".".join(path.name.split(".")[-4:-2])
    found = {}
    with suppress(OSError):  # another command may remove one
        paths = set(path.parent.glob(f"*.{glob.escape(protocol_and_data)}.*.json")) - {path}
        for other in sorted(paths, key=lambda other: -other.stat().st_mtime)[:_MOST_EARLIER_RUNS]:
            with suppress(UserError):  # `leaderboard` names a damaged record
                run = load_figures(other)
                if isinstance(run, Record) and conditions(run) == conditions(record):
                    found[other] = run
    return dict(sorted(found.items(), key=lambda item: (-item[1].metrics[metric], item[0])))


def _next_step(
    record: Record, path: Path, board: Sequence[Standing], earlier: Mapping[Path, Record], offers: Set[str]
) -> list[str]:
    """Return the first advice that applies, followed by its commands."""
    out = "" if path.parent == Path("results") else f" --out {shlex.quote(str(path.parent))}"
    runs, is_real = [record, *earlier.values()], not record.data.simulated
    tried = {run.method.reference for run in runs}

    def options(*names: str) -> dict[str, Any]:
        return {name: record.options[name] for name in names if name in record.options}

    def same_queries(method: str, **more: str) -> str:
        return Command("run", {"method": method} | more | options(*_QUERY_OPTIONS)).line + out

    rows = [row for row in board if row.command]
    if rows and record.metrics[main_metrics(record)[0]] < rows[0].low and record.label != rows[0].label:
        row = min((row for row in rows if row.value >= rows[0].low), key=lambda row: row.training_seconds)
        return [f"try {row.label}, which scores {row.value:.1%} here ({_training(row)}):", row.command + out]
    if board and not is_real and not record.dir_curve:
        model = options(*_MODEL_OPTIONS)
        if record.training and "weights" not in model:
            model.setdefault("train_data", record.data.name)
        run = Command("run", model | {"protocol": "multi-shot", "data": "m3svd"})
        return ["see whether it holds on real people:", NO_SETTINGS.data_named("m3svd").fetch, run.line + out]
    if not board and "hog" not in tried:
        return ["score hog, which needs no training, as the baseline to beat:", same_queries("hog")]
    if not board and is_real and not any(map(_is_above_chance, runs)):
        data = {"path": record.options.get("data", record.data.name)} | options("data_options")
        advice = "look at the matches picture, and check the images and their labels:"
        return [advice, Command("data check", data).line]
    if is_real and "dense" not in tried and "pairs" in offers:
        return ["try dense, which learns from the aligned pairs of the train split:", same_queries("dense")]
    if (is_real or not board) and "identities" in offers and not any(run.training for run in runs):
        return ["train agw on the identities of the train split:", same_queries("agw")]
    if is_real and "dense" not in tried and not offers:
        advice = (
            "try dense, which learns from aligned pairs. This data has none to train on, so it takes the "
            "simulator's; real ones are better:"
        )
        return [advice, same_queries("dense", train_data="simulator")]
    if earlier:
        compare = shlex.join(["reidbench", "compare", str(path), str(next(iter(earlier)))])
        return ["test whether it differs from your best other run:", compare]
    leaderboard = shlex.join(["reidbench", "leaderboard", str(path.parent)])
    return ["put your runs on a page, with the paired test between every two:", leaderboard]
