"""`reidbench.table`: the results table of a paper, from records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from reidbench._util.files import user_path
from reidbench.errors import UserError, unknown
from reidbench.report.formats import csv_text, markdown
from reidbench.report.latex import latex_document, latex_with_footnotes
from reidbench.report.paper.layout import paper_table
from reidbench.runs.record import Provenance, Record
from reidbench.runs.record_folder import read_records
from reidbench.runs.verification import load_sound_record
from reidbench.scoring.metrics import ALL_HEADINGS

if TYPE_CHECKING:
    from reidbench.api.run import Result

Format = Literal["latex", "markdown", "csv"]


def table(
    *records: str | Path | Record | Result | Iterable[str | Path | Record | Result],
    format: Format = "latex",
    metrics: str | Sequence[str] | None = None,
    published: bool = False,
    standalone: bool = False,
) -> str:
    """Make a table with methods as rows, and data sets and their protocols as groups of columns.

    Records of one model with different seeds give a mean and a standard deviation. Rows and data sets keep
    the order in which they are given.

    Args:
        *records: Record files, folders that hold them at any depth, results of `run` or `evaluate`, or lists
            of these.
        format: `"latex"` gives a float that needs the packages booktabs and graphicx.
        metrics: Any of rank1, rank5, rank10, rank20, map, minp, nauc, dir_far1 and dir_far10, as a list or
            joined by commas. The default is rank1 with map and minp, or for an open set with the last two.
        published: Add the figures that papers report under the same protocols, marked and cited.
        standalone: Give a whole LaTeX document.

    Returns:
        The table's text, with its notes.

    Example:
        ```python
        reidbench.run("hog", "multi-shot", out="results")
        print(reidbench.table("results", format="markdown", metrics=["rank1", "rank10", "map"]))
        ```
    """
    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    if standalone and format != "latex":
        raise UserError(f"--standalone makes a LaTeX document, so it does not go with --format {format}.")
    names = None if metrics is None else _metric_names(metrics)
    found = [record for record in _records_in(records) if isinstance(record, Record)]
    if not found:
        raise UserError("There are no re-identification records here. Name the --out folder of a run.")
    made = paper_table(found, names, published)
    if format != "latex":
        return markdown(made) if format == "markdown" else csv_text(made)
    text = latex_with_footnotes(made, "reid")
    return latex_document(text) if standalone else text


def _metric_names(metrics: str | Sequence[str]) -> list[str]:
    """Take the headings too, such as Rank-1 and mAP."""
    given = metrics.split(",") if isinstance(metrics, str) else metrics
    by_heading = {heading.lower(): name for name, heading in ALL_HEADINGS.items()}
    names = [by_heading.get(name, name) for name in (own.strip().lower() for own in given)]
    for name in names or [""]:
        if name not in ALL_HEADINGS:
            raise unknown("metric", name, ALL_HEADINGS)
    return list(dict.fromkeys(names))


def _records_in(source: Any) -> Iterator[Provenance]:
    if isinstance(source, str | PathLike):
        yield from _stored_records(user_path(str(source)))
    elif isinstance(record := getattr(source, "record", source), Provenance):
        yield record
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for item in source.values() if isinstance(source, Mapping) else source:
            yield from _records_in(item)
    else:
        raise UserError(f"A table is made from records, results or their paths, not {type(source).__name__}.")


def _stored_records(path: Path) -> list[Provenance]:
    if path.is_dir():
        records, problems = read_records(path)
        if problems:
            raise UserError("\n".join(problems))
        return list(records.values())
    if not path.exists():
        raise UserError(f"{path} does not exist. Give .json records, or folders that hold them.")
    record = load_sound_record(path)
    if not isinstance(record, Record):
        raise UserError(f"{path} is a {record.kind} record. `reidbench leaderboard` makes tables of those.")
    return [record]
