"""Tables in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reidbench.report import table as tables
from reidbench.report.table import one_line
from reidbench.report.wording import BACKGROUND_NOTE, certain_ranks, gap_note, kinds_note
from reidbench.scoring.metrics import FALSE_ALARM_RATES, METRIC_HEADINGS, OPEN_SET_HEADINGS
from reidbench.scoring.scores import Scores


def scores_table(scores: Scores) -> Table:
    labels = METRIC_HEADINGS | {
        "map": f"mAP ({scores.ap})",
        "nauc": f"nAUC (ranks 1-{scores.nauc_ranks})",
    }
    if scores.thresholds:
        labels = OPEN_SET_HEADINGS | labels
    table = Table("Metric", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    floors = {"Chance %": scores.chance} | (
        {"Background %": scores.control.metrics} if scores.control else {}
    )
    for heading in ("Value %", "95% interval", *floors):
        table.add_column(heading, justify="right")
    for name in certain_ranks(scores):
        del labels[name]
    for name, label in labels.items():
        low, high = scores.intervals[name]
        value, *others = (f"{100 * metrics[name]:.2f}" for metrics in (scores.metrics, *floors.values()))
        table.add_row(label, value, f"{100 * low:.2f} to {100 * high:.2f}", *others)
    return table


def modalities_table(scores: Scores) -> Table:
    table = Table("Modalities", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    shown = [name for name in ("rank1", "rank5", "map", "minp") if name not in certain_ranks(scores)]
    for heading in ("Queries", *(f"{METRIC_HEADINGS[name]} %" for name in shown)):
        table.add_column(heading, justify="right")
    for pair, part in scores.by_modality.items():
        values = (f"{100 * part.metrics[name]:.2f}" for name in shown)
        table.add_row(pair.replace("-", " "), f"{part.queries['valid']:,}", *values)
    return table


def print_scores(scores: Scores, title: str = "", gap_seconds: float | None = None) -> None:
    """Print the table of metrics, the numbers of queries and gallery images, and the notes."""
    console = Console(highlight=False)
    valid, skipped, trials = scores.queries["valid"], scores.queries["skipped"], len(scores.trials)
    over_trials = f" over {trials} trials ({valid / trials:,.0f} valid in each)" if trials > 1 else ""
    counted = "identities" if scores.trials[0].level == "identity" else scores.gallery_unit
    lines = [
        f"Queries: {valid:,} valid and {skipped:,} skipped{over_trials}.",
        *_open_set_lines(scores),
        *kinds_note(scores),
        *([] if gap_seconds is None else [gap_note(gap_seconds)]),
        f"Gallery: {scores.gallery:,} {scores.gallery_unit}. CMC counts {counted}.",
    ]
    if scores.control:
        lines.append(BACKGROUND_NOTE)
    if scores.transductive:
        lines.append("Transductive: each query's distances depend on the other test images.")
    if title:
        console.print(Text(one_line(title), "bold"), soft_wrap=True)
    console.print(scores_table(scores))
    if scores.by_modality:
        console.print("", modalities_table(scores))
    console.print(Text("\n".join(map(one_line, [*lines, *scores.notes]))), soft_wrap=True)


def _open_set_lines(scores: Scores) -> list[str]:
    if not scores.thresholds:
        return []
    thresholds = []
    for name, values in scores.thresholds.items():
        ends = dict.fromkeys(f"{end:.5g}" for end in (min(values), max(values)))
        thresholds.append(f"{' to '.join(ends)} for {FALSE_ALARM_RATES[name]:.0%}")
    return [
        f"Open set: {scores.queries['absent']:,} more queries are of people who are absent from the gallery.",
        "DIR@x is the share of valid queries that are accepted and right at rank 1, at x false alarms.",
        f"A match is accepted below a distance of {', and '.join(thresholds)}.",
    ]


def print_table(table: tables.Table, columns_at_once: int) -> None:
    """Print a wide table in parts that fit a terminal, each with the columns that name the rows."""
    console = Console(highlight=False)
    console.print(Text(one_line(table.title), "bold"), soft_wrap=True)
    figures = [index for index, column in enumerate(table.columns) if column.digits]
    seeds = [index for index, column in enumerate(table.columns) if column.heading == "Seed"]
    for start in range(0, len(figures), columns_at_once):
        shown = [*range(figures[0]), *seeds, *figures[start : start + columns_at_once]]
        part = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column in (table.columns[index] for index in shown):
            words = one_line(column.heading)
            heading = Text("\n".join(words.rsplit(" ", 1)) if column.digits else words)
            part.add_column(heading, justify="right" if column.numeric else "left")
        for number, row in enumerate(table.rows):
            texts = [table.columns[index].text(row[index].value) for index in shown[1:]]
            part.add_row(*(Text(one_line(text)) for text in [table.marked_name(number), *texts]))
        console.print(part, "")
    console.print(Text("\n".join([*map(one_line, table.all_notes), ""])), soft_wrap=True)
