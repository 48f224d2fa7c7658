"""What a new run's score means, beside chance and comparable results, and what to try next."""

import glob
import shlex
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reidbench._util.progress import duration
from reidbench.errors import UserError
from reidbench.report.boards.summary import FEW_IDENTITIES
from reidbench.report.descriptions import Descriptions
from reidbench.report.rows import Row, conditions, gather, main_metrics, outside_training
from reidbench.report.standings import Standing, comparable_rows
from reidbench.report.table import one_line
from reidbench.runs.command import Command
from reidbench.runs.record import CONTROL, Record
from reidbench.runs.verification import load_figures
from reidbench.scoring.metrics import ALL_HEADINGS, FALSE_ALARM_RATES

# Registered names, to suggest.
_UNTRAINED, _FROM_PAIRS, _FROM_IDENTITIES = "hog", "dense", "agw"
_REAL_DATA, _SIMULATED_DATA = "m3svd", "simulator"
_MOST_EARLIER_RUNS = 30  # the newest are read
_PATH_OPTIONS = ("data", "train_data", "protocol", "weights")
_OPTIONS_THAT_HOLD_PATHS = ("set", "data_options", "train_data_options")
_MODEL_OPTIONS = (
    "method",
    "set",
    "seed",
    "weights",
    "train_data",
    "train_data_options",
    "rerank",
    "rerank_options",
)
_QUERY_OPTIONS = ("protocol", "data", "data_options", "split", "fold")  # which give the same queries again


@dataclass(frozen=True)
class Line:
    name: str
    value: float
    place: int | None = None  # on the project's board
    remark: str = ""
    is_this_run: bool = False


@dataclass(frozen=True)
class Meaning:
    sentences: Sequence[str]
    lines: Sequence[Line]  # this run among others, the best first; none if it stands alone
    advice: str
    commands: Sequence[str]


def meaning(record: Record, path: Path, given: Mapping[str, Any], offers: Set[str]) -> Meaning:
    """Explain a run whose record lies at `path`. Its neighbours there count if the project has no board.

    `given` has the run's options as they were typed, since a record cuts a far path down to its last name.
    `offers` says whether the data's train split has "pairs" and "identities".
    """
    record = record.model_copy(update={"options": _as_typed(record.options, given)})
    metric = main_metrics(record)[0]
    this = Line(record.label, record.metrics[metric], remark="this run", is_this_run=True)
    sentences = _against_chance(record, metric)
    if board := comparable_rows(record):
        sentences.append(
            f"The project's board for the same data and protocol has {len(board)} rows. Among them:"
        )
        lines, step = _board_lines(board, this), _next_on_board(record, this.value, board, path, offers)
    else:
        earlier = _earlier_runs(record, path, metric)
        sentences.append("None of the project's boards has the same data, protocol and split.")
        if earlier:
            sentences.append(f"Your comparable runs in {path.parent}:")
        rows = sorted(gather(earlier.values()), key=lambda row: -row.mean(metric))[:3]
        lines = [Line(row.name, row.mean(metric), remark=_origin(row)) for row in rows]
        lines = [*lines, this] if lines or record.background else []
        step = _next_on_own_data(record, path, earlier, offers)
    if not lines:
        return Meaning(sentences, [], *step)
    lines.append(Line("chance", record.chance[metric]))
    if record.background and not any(line.name == CONTROL for line in lines):
        lines.append(Line("scenery alone", record.background[metric]))
    return Meaning(sentences, sorted(lines, key=lambda line: -round(line.value, 6)), *step)


def print_meaning(meaning: Meaning) -> None:
    console = Console(highlight=False)
    console.print(Text("\n".join(["", *map(one_line, meaning.sentences)])), soft_wrap=True)
    table = Table(box=None, show_header=False)
    for justify in ("right", "left", "right", "left"):
        table.add_column(justify=justify, overflow="fold")
    for line in meaning.lines:
        texts = (f"#{line.place}" if line.place else "", line.name, f"{line.value:.1%}", line.remark)
        table.add_row(*(Text(one_line(text), "bold" if line.is_this_run else "") for text in texts))
    if meaning.lines:
        console.print(table)
    lines = [f"Next, {one_line(meaning.advice)}", *(f"  {one_line(command)}" for command in meaning.commands)]
    console.print(Text("\n".join(lines)), soft_wrap=True)


def _as_typed(options: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    paths = {name: str(given[name]) for name in _PATH_OPTIONS if name in options}
    tables = {
        name: options[name] | dict(given[name] or {}) for name in _OPTIONS_THAT_HOLD_PATHS if name in options
    }
    return options | paths | tables


def _is_above_chance(record: Record) -> bool:
    metric = main_metrics(record)[0]
    return record.intervals[metric][0] > record.chance[metric]


def _against_chance(record: Record, metric: str) -> list[str]:
    value, chance, (low, high) = record.metrics[metric], record.chance[metric], record.intervals[metric]
    what = f"comes first for {value:.1%} of the queries"
    if record.dir_curve:
        rate = FALSE_ALARM_RATES[metric]
        what = f"is accepted and {what} that have a match, at {rate:.0%} false alarms"
    found = f"{ALL_HEADINGS[metric]}: the right person {what}"
    if _is_above_chance(record):
        sentences = [f"{found}, {value / chance:,.1f} times as often as by chance."]
    else:
        sentences = [f"{found}, which is not clearly above chance ({chance:.1%})."]
    if (people := record.scores.identities) < FEW_IDENTITIES:
        who = "1 person" if people == 1 else f"{people} people"
        sentences.append(f"With only {who}, the true rate may lie anywhere from {low:.0%} to {high:.0%}.")
    return sentences


def _board_lines(board: Sequence[Standing], this: Line) -> list[Line]:
    """The leader, and the rows just above and below this run."""
    value = round(this.value, 6)
    above = sum(row.value > value for row in board)
    lines = [Line(row.name, row.value, place, _training(row)) for place, row in enumerate(board, 1)]
    same = [place for place, row in enumerate(board, 1) if (row.label, row.value) == (this.name, value)][:1]
    shown = [line for line in lines if line.place in {1, above, above + 1, above + 1 + len(same)} - set(same)]
    return [*shown, replace(this, place=same[0], remark="this run, as on the board") if same else this]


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


def _next_on_board(
    record: Record, value: float, board: Sequence[Standing], path: Path, offers: Set[str]
) -> tuple[str, list[str]]:
    rows = [row for row in board if row.command]
    if rows and value < rows[0].low and record.label != rows[0].label:
        near_top = [row for row in rows if row.value >= rows[0].low]
        row = min(near_top, key=lambda row: row.training_seconds)
        return f"try {row.label}, which scores {row.value:.1%} here ({_training(row)}):", [
            _with_out(row.command, path)
        ]
    if record.data.simulated and not record.dir_curve:
        model = _options(record, _MODEL_OPTIONS)
        if record.training and "weights" not in model:
            model.setdefault("train_data", record.data.name)
        options = model | {"protocol": "multi-shot", "data": _REAL_DATA}
        fetch = Descriptions().data_named(_REAL_DATA).fetch
        return "see whether it holds on real people:", [fetch, _with_out(Command("run", options).line, path)]
    if record.data.simulated:
        return _all_together(path)
    earlier = _earlier_runs(record, path, main_metrics(record)[0])
    return _next_to_train(record, path, earlier, offers) or _next_to_compare(path, earlier)


def _next_on_own_data(
    record: Record, path: Path, earlier: dict[Path, Record], offers: Set[str]
) -> tuple[str, list[str]]:
    runs = [record, *earlier.values()]
    if not any(run.method.reference == _UNTRAINED for run in runs):
        advice = f"score {_UNTRAINED}, which needs no training, as the baseline to beat:"
        return advice, [_same_queries(record, path, method=_UNTRAINED)]
    if not any(map(_is_above_chance, runs)) and not record.data.simulated:
        data = _options(record, ("data", "data_options"))
        check = Command("data check", {"path": data.pop("data", record.data.name)} | data)
        return "look at the matches picture, and check the images and their labels:", [check.line]
    return _next_to_train(record, path, earlier, offers) or _next_to_compare(path, earlier)


def _next_to_train(
    record: Record, path: Path, earlier: dict[Path, Record], offers: Set[str]
) -> tuple[str, list[str]] | None:
    """A learned method that has not been tried, and that this data is enough for."""
    runs, is_real = [record, *earlier.values()], not record.data.simulated
    may_try_pairs = is_real and not any(run.method.reference == _FROM_PAIRS for run in runs)
    if may_try_pairs and "pairs" in offers:
        advice = f"try {_FROM_PAIRS}, which learns from the aligned pairs of the train split:"
        return advice, [_same_queries(record, path, method=_FROM_PAIRS)]
    if "identities" in offers and not any(run.training for run in runs):
        advice = f"train {_FROM_IDENTITIES} on the identities of the train split:"
        return advice, [_same_queries(record, path, method=_FROM_IDENTITIES)]
    if may_try_pairs and not offers:
        advice = (
            f"try {_FROM_PAIRS}, which learns from aligned pairs. This data has none to train on, so it "
            "takes the simulator's; real ones are better:"
        )
        return advice, [_same_queries(record, path, method=_FROM_PAIRS, train_data=_SIMULATED_DATA)]
    return None


def _same_queries(record: Record, path: Path, **model: str) -> str:
    return _with_out(Command("run", model | _options(record, _QUERY_OPTIONS)).line, path)


def _next_to_compare(path: Path, earlier: dict[Path, Record]) -> tuple[str, list[str]]:
    if earlier:
        best = next(iter(earlier))
        return "test whether it differs from your best other run:", [
            shlex.join(["reidbench", "compare", str(path), str(best)])
        ]
    return _all_together(path)


def _options(record: Record, names: Sequence[str]) -> dict[str, Any]:
    return {name: record.options[name] for name in names if name in record.options}


def _all_together(path: Path) -> tuple[str, list[str]]:
    return "put your runs on a page, with the paired test between every two:", [
        shlex.join(["reidbench", "leaderboard", str(path.parent)])
    ]


def _with_out(command: str, path: Path) -> str:
    """Have a suggested run leave its record beside this one."""
    return command if path.parent == Path("results") else f"{command} --out {shlex.quote(str(path.parent))}"
