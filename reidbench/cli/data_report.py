"""Print what the `data` commands found or wrote, as text or as JSON."""

import json
from collections.abc import Sequence

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from reidbench._util.names import natural_order
from reidbench.api.datasets import DataReport
from reidbench.data.check import Count

_MOST_WARNINGS_SHOWN = 20


def print_json(report: DataReport) -> None:
    dataset = report.dataset
    content: dict[str, object] = {
        "name": dataset.name,
        "counts": [count._asdict() for count in report.counts],
        "calibrated": dataset.calibrated,
        "infrared_range": report.infrared_range,
        "complete": dataset.complete,
        "protocols": {name: {"applies": not why, "reason": why} for name, why in report.protocols.items()},
        "notes": dataset.notes,
        "warnings": report.warnings,
        "problems": report.problems,
        "sheet": str(report.sheet),
    }
    if scenery := report.scenery:
        content["scenery"] = {
            "protocol": scenery.protocol,
            "query_kinds": scenery.hog.query_kinds,
            "chance": scenery.hog.chance,
            "background": scenery.background.metrics,
            "hog": scenery.hog.metrics,
            "may_explain_scores": scenery.may_explain_scores,
        }
    print(json.dumps(content, indent=2))


def print_text(report: DataReport) -> None:
    dataset = report.dataset
    folds = f", split 1 of {len(dataset.fold_splits)}" if dataset.fold_splits else ""
    print(f"{dataset.name}{' (simulated)' if dataset.simulated else ''}{folds}")
    print_counts(report.counts)
    lines = [""]
    if report.infrared_range:
        low, high = report.infrared_range
        lines.append(f"Infrared: {low:.4g} to {high:.4g} {'°C' if dataset.calibrated else '(uncalibrated)'}")
    if dataset.dark_cameras:
        cameras = ", ".join(sorted(dataset.dark_cameras, key=natural_order))
        lines.append(f"Too dark for colour probes: cameras {cameras}")
    usable = [name for name, reason in report.protocols.items() if not reason]
    lines.append(f"Protocols that apply: {', '.join(usable) or 'none'} (--json says why others do not)")
    if scenery := report.scenery:
        chance, background, hog = (
            scores["rank1"]
            for scores in (scenery.hog.chance, scenery.background.metrics, scenery.hog.metrics)
        )
        lines.append(
            f"Matches share a camera. Rank-1 under {scenery.protocol}: "
            f"chance {chance:.1%}, background {background:.1%}, HOG of the whole crop {hog:.1%}"
        )
    lines.append(f"Contact sheet: {report.sheet}")
    lines += [f"Note: {note}" for note in dataset.notes]
    lines += [f"Warning: {warning}" for warning in report.warnings[:_MOST_WARNINGS_SHOWN]]
    if (hidden := len(report.warnings) - _MOST_WARNINGS_SHOWN) > 0:
        lines.append(f"... and {hidden:,} more warnings, which --json lists.")
    lines += [f"Problem: {problem}" for problem in report.problems]
    if report.problems:
        lines.append(f"Problems: {len(report.problems):,}.")
    elif scenery and scenery.may_explain_scores:
        lines.append("The files are sound, but scores on this data may measure scenery and not people.")
    else:
        lines.append("No problems.")
    print("\n".join(lines))


def print_counts(counts: Sequence[Count]) -> None:
    columns = [Column(name, justify="left" if n < 2 else "right") for n, name in enumerate(Count._fields)]
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for split, camera, *numbers in counts:
        table.add_row(split, camera, *(f"{number:,}" for number in numbers))
    Console(markup=False, emoji=False, highlight=False).print(table)
