"""`reidbench.table`: a paper's results table, and its figures, from records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from reidbench._util import registry
from reidbench._util.files import check_not_input, user_path
from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.errors import UserError, check_choice, unknown
from reidbench.report import paper
from reidbench.report.benchmarks import benchmarks_of, with_folds_joined
from reidbench.report.latex import latex, latex_document
from reidbench.report.rows import with_same_code, without_copies
from reidbench.report.table import csv_text, markdown
from reidbench.runs.provenance import Provenance, setting_text
from reidbench.runs.record import Record
from reidbench.runs.verification import load_figures, read_records
from reidbench.scoring.metrics import ALL_HEADINGS

if TYPE_CHECKING:
    from reidbench.api.run import Result
    from reidbench.data.dataset import Dataset

Format = Literal["latex", "markdown", "csv"]
_FIGURE_SUFFIXES = (".pdf", ".svg", ".png")


def table(
    *records: str | Path | Record | Result | Iterable[str | Path | Record | Result],
    format: Format = "latex",
    metrics: str | Sequence[str] | None = None,
    published: bool = False,
    standalone: bool = False,
    where: Mapping[str, Any] | None = None,
    same_code: str | Sequence[str] = (),
    plot: str | Path | None = None,
    parameter: str | None = None,
    ranking: str | Path | None = None,
    query: str | Sequence[str] = (),
    data: str | Path | None = None,
    data_options: Mapping[str, Any] | None = None,
) -> str:
    """Make a table with methods as rows, and data sets and their protocols as groups of columns.

    Records of one model with different seeds give a mean and a standard deviation. Each parameter that
    varies gets a column. Rows follow their suite's order, or else the order in which they are given.

    Args:
        *records: Record files, folders that hold them at any depth, results of `run` or `evaluate`, or lists
            of these.
        format: `"latex"` gives a float that needs the packages booktabs and graphicx.
        metrics: Any of rank1, rank5, rank10, rank20, map, minp, nauc, dir_far1 and dir_far10, as a list or
            joined by commas. The default is rank1, map and minp. For an open set it is rank1 and both DIRs.
        published: Add the figures that papers report under the same protocols.
        standalone: Give a whole LaTeX document.
        where: Keep only the records with these parameter values, as in `{"align": [0, 1]}`. Methods that do
            not have the parameter stay.
        same_code: Code tags from the rows' names, joined by commas, as in `"1a2b3c,4d5e6f"`. It states that
            the edits between them changed no result, so that their seeds share a row.
        plot: A PDF, SVG or PNG file, in which to draw the metrics against one parameter.
        parameter: The parameter on the plot's x axis. The default is the numeric one with the most values.
        ranking: A PDF, SVG or PNG file, in which to draw each row's best matches for the same queries.
        query: The queries of `ranking`, each as a person's ID or the path of a probe image. The default is
            five that are chosen by hash.
        data: Where the images for `ranking` are, if the records' `--data` does not find them from here.
        data_options: Options of that data set, in place of the recorded ones.

    Returns:
        The table's text, with its notes.

    Example:
        ```python
        for cell in (8, 16):
            reidbench.run("hog", "multi-shot", set={"cell": cell}, out="results")
        print(reidbench.table("results", format="markdown", metrics=["rank1", "map"], plot="cell.pdf"))
        ```
    """
    check_choice("format", format, Format)
    if standalone and format != "latex":
        raise UserError(f"--standalone makes a LaTeX document, so it does not go with --format {format}.")
    if parameter and not plot:
        raise UserError("--parameter chooses the x axis of a plot. Add --plot FILE.pdf.")
    if (query or data or data_options) and not ranking:
        raise UserError("--query, --data and --data-option are for a ranking figure. Add --ranking FILE.pdf.")
    plot_path, ranking_path = _figure_path(plot, "--plot"), _figure_path(ranking, "--ranking")
    names = None if metrics is None else _metric_names(metrics)

    found = [record for record in _records_in(records) if isinstance(record, Record)]
    if not found:
        raise UserError("There are no re-identification records here. Name the --out folder of a run.")
    for name, values in (where or {}).items():
        found = _with_values(found, name, values)
    if names and not (found := [record for record in found if record.metrics.keys() & names]):
        raise UserError(f"Only open-set records have {' and '.join(names)}, and there are none here.")
    found = with_same_code(found, [tags.replace(",", " ").split() for tags in _as_list(same_code)])
    found = with_folds_joined(without_copies(found))
    benchmarks = benchmarks_of(found)
    rows = paper.measured_rows(benchmarks, found)

    if plot_path or ranking_path:
        from reidbench.report.pictures import ablation, plots  # they import matplotlib
    if plot_path:
        parameter = ablation.varied_parameter(rows, parameter)
        plots.save_for_print(ablation.sensitivity_figure(rows, benchmarks, names, parameter), plot_path)
        shows = f"the mean over seeds against {parameter}, with bars of ± 1 s.d. if seeds differ"
        notice(f"Wrote {plot_path}: {shows}.")
    if ranking_path:
        from reidbench.data.open import files_of

        shown = ablation.ranked_records(rows, benchmarks)
        dataset = _images_of(benchmarks[0].first, data, data_options)
        check_not_input(ranking_path, files_of(dataset, data), "--ranking")
        ablation.save_ranking(shown, dataset, _as_list(query), ranking_path)
    if published:
        rows += paper.published_rows(benchmarks)
    made = paper.paper_table(rows, benchmarks, names, has_caption=format != "csv")
    if format != "latex":
        return markdown(made) if format == "markdown" else csv_text(made)
    return latex_document(latex(made, "reid")) if standalone else latex(made, "reid")


def _as_list(given: Any) -> list[str]:
    return list(map(str, given if isinstance(given, list | tuple) else [given]))


def _figure_path(given: str | Path | None, option: str) -> Path | None:
    if given is not None and Path(given).suffix.lower() not in _FIGURE_SUFFIXES:
        raise UserError(f"{option} writes a figure. Give it a file name that ends in .pdf, .svg or .png.")
    return None if given is None else user_path(given)


def _metric_names(metrics: str | Sequence[str]) -> list[str]:
    """Take the headings too, such as Rank-1 and mAP."""
    given = metrics.split(",") if isinstance(metrics, str) else metrics
    by_heading = {heading.lower(): name for name, heading in ALL_HEADINGS.items()}
    names = [by_heading.get(name, name) for name in (text.strip().lower() for text in given)]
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


def _stored_records(path: Path) -> Iterable[Record]:
    if path.is_dir():
        records, problems = read_records(path, load_figures)
        if problems:
            raise UserError("\n".join(problems))
        return paper.in_order_of_values([record for record in records.values() if isinstance(record, Record)])
    if not path.exists():
        raise UserError(f"{path} does not exist. Give .json records, or folders that hold them.")
    record = load_figures(path)
    if not isinstance(record, Record):
        raise UserError(f"{path} is a {record.kind} record. `reidbench leaderboard` makes tables of those.")
    return [record]


def _with_values(records: Sequence[Record], name: str, given: Any) -> list[Record]:
    """Keep the records whose parameter has one of the given values, and those without the parameter."""
    values = [paper.parameter_value(record, name) for record in records]
    known = {paper.value_text(value) for value in values if value is not None}
    if not known:
        raise unknown("parameter", name, {key for record in records for key in record.method.parameters})
    text = setting_text(list(given) if isinstance(given, tuple) else given)
    wanted = {text} if text in known else {_as_shown(part.strip()) for part in text.split(",")}
    if missing := wanted - known:
        raise UserError(f"No record has {name}={listed(missing)}. Its values are: {listed(known)}.")
    pairs = zip(records, values, strict=True)
    return [record for record, value in pairs if value is None or paper.value_text(value) in wanted]


def _as_shown(text: str) -> str:
    """Spell a number as a table does, so that 1e-3 finds 0.001."""
    try:
        return paper.value_text(float(text))
    except ValueError:
        return text


def _images_of(record: Record, data: str | Path | None, options: Mapping[str, Any] | None) -> Dataset:
    from reidbench.api.resolve import Resolver

    recorded = str(record.options.get("data", "simulator"))
    # A record must not choose code to import, as `module:Class` would.
    if data is None and not (recorded in registry.registered("dataset") or user_path(recorded).exists()):
        raise UserError(f"The figure needs the images of {recorded}, which is not here. Give --data PATH.")
    options = options or record.options.get("data_options")
    dataset = Resolver().dataset(data or recorded, options, record.split)
    if dataset.fingerprint != record.data.fingerprint:
        raise UserError(
            f"{data or recorded} is not the data that these records were scored on: its images, labels or "
            "options differ. Give the same data with --data and --data-option."
        )
    return dataset
