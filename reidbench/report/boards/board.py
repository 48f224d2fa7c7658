"""What all kinds of board share: their notes, and how each row was made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import PurePosixPath

from reidbench._util import registry
from reidbench.report.boards.ranking import Ranking
from reidbench.report.charts import Chart
from reidbench.report.descriptions import Descriptions
from reidbench.report.rows import ORIGINS, Row, code_tag, origin_text, outside_training, seed_text, sources_of
from reidbench.report.rows import gather as gather  # moved
from reidbench.report.rows import grouped as grouped  # moved
from reidbench.report.table import Column, Table, TableCell
from reidbench.runs.provenance import DataInfo, Provenance, setting_text

GROUPS = REAL, SIMULATED, STUDIES, EARLIER = (
    "Real data",
    "Simulated data",
    "Ablations and side studies",
    "Earlier draws",
)
# Options that name the user's own files, and what those must be.
_INPUTS = {
    "path": "a YOLO folder of real training frames",
    "backgrounds": "pictures of the scene with nobody in it",
    "more": "a YOLO folder of further real frames",
    "test": "labelled test frames, as YOLO folders",
    "file": "saved features or distances",
    "data": "the data set",
    "train_data": "the training data",
    "weights": "the trained weights",
    "protocol": "the protocol file",
}
_DATA_OPTIONS = ("data", "train_data")


@dataclass(frozen=True)
class Board:
    table: Table
    rows: Sequence[Row]  # in the table's order
    words: Sequence[str]  # the parts of its file name
    fingerprint: str  # a digest of the data, protocol and other conditions that its rows share
    chart: Chart
    question: str  # what its figures measure
    ranking: Ranking | None = None  # for re-identification
    section: str = ""  # the sub-folder of its records
    is_study: bool = False  # its sub-folder stands beside main boards
    published: Table | None = None  # a paper's figures, to show beside it
    breakdowns: Sequence[Table] = ()  # for the page alone
    superseded: bool = False  # it is kept for the record, and comes after the current boards

    @property
    def data(self) -> DataInfo:
        return self.rows[0].first.data

    @property
    def kind_of_data(self) -> str:
        return SIMULATED if self.data.simulated else REAL

    @property
    def short_title(self) -> str:
        """For places that say already whether the data is simulated."""
        return self.table.title.replace(
            self.data.title, self.data.model_copy(update={"simulated": False}).title
        )

    @property
    def group(self) -> str:
        """The one of `GROUPS` that it stands under."""
        if self.superseded:
            return EARLIER
        return self.kind_of_data if self.ranking and not self.is_study else STUDIES


def annotated(table: Table, rows: Sequence[Row]) -> Table:
    """Add the rows' notes to a table, and their origins and seeds unless these are all the usual ones.

    The table may end with further rows that have no records.
    """
    notes = [row.notes for row in rows]
    shared = [note for note in notes[0] if all(note in of_row for of_row in notes)]
    caveats = [[note for note in of_row if note not in shared] for of_row in notes]
    table = replace(table, shared_caveats=[*table.shared_caveats, *shared], caveats=caveats)
    table = _with_column(table, "From", [origin_text(row.first) for row in rows], ORIGINS["run"])
    return _with_column(table, "Seed", [row.seeds for row in rows], "0")


def _with_column(table: Table, heading: str, texts: Sequence[str], usual: str) -> Table:
    if all(text == usual for text in texts):
        return table
    cells = [[*row, TableCell(text)] for row, text in zip_longest(table.rows, texts)]
    return replace(table, columns=[*table.columns, Column(heading)], rows=cells)


def outside_training_cell(record: Provenance) -> TableCell:
    return TableCell(outside_training(record))


def provenance(record: Provenance) -> dict[str, str]:
    """Describe how a record was made, as headings and text."""
    method, machine = record.method, record.hardware
    facts = {
        "Method": f"{method.reference}, version {method.version}, from {method.distribution}",
        "Preset": method.preset,
        "Parameters": ", ".join(f"{name}={setting_text(v)}" for name, v in method.parameters.items()),
        "Data": f"{record.data.title}, fingerprint {record.data.fingerprint[:12]}",
        "Training": "; ".join(
            f"{fold.images:,} images of {fold.data.name}, {fold.seconds:,.0f} s on "
            f"{fold.cpu if fold.device in (None, 'cpu') else fold.device}, "
            f"weights {(fold.weights or 'unknown')[:12]}"
            for fold in record.training
        ),
        f"From {origin_text(record)}": "; ".join(
            f"{source.file}, fingerprint {source.digest[:12]}" for source in sources_of(record)
        ),
        "Seed": seed_text(record),
        "Code": "" if method.builtin or not method.key else code_tag(record),
        "Hardware": ", ".join(
            filter(
                None,
                [machine.cpu, f"{machine.cores} cores", machine.system, machine.device, machine.precision],
            )
        ),
        "Libraries": ", ".join(f"{name} {version}" for name, version in record.libraries.items()),
        "Created": record.created,
        "Notes": " ".join(record.notes),
    }
    return {name: text for name, text in facts.items() if text}


def command_lines(record: Provenance, descriptions: Descriptions) -> list[str]:
    """The record's command, after those that fetch its data."""
    names = (str(record.options.get(option)) for option in _DATA_OPTIONS)
    fetches = dict.fromkeys(descriptions.data_named(name).fetch for name in names)
    return [*filter(None, fetches), record.command]


def prerequisites(record: Provenance, descriptions: Descriptions) -> list[str]:
    """Say which files the command reads, and where they come from if that is known."""
    inputs = [
        f"{_listed(value)} ({meaning})"
        for option, meaning in _INPUTS.items()
        if (value := _value(record, option)) and not _is_built_in(option, value)
    ]
    names = dict.fromkeys([record.data.name, *(fold.data.name for fold in record.training)])
    setup = [descriptions.data_named(name).setup for name in names]
    reads = f"First provide these, in the folder where you run the command: {'; '.join(inputs)}."
    return list(filter(None, [reads if inputs else "", *setup]))


def _value(record: Provenance, option: str) -> object:
    if option == "path" and record.kind == "detection" and option not in record.options:
        return "".join(record.command.split()[2:3])  # format 1 kept only the options that have flags
    return record.options.get(option)


def _listed(value: object) -> str:
    return ", ".join(map(setting_text, value if isinstance(value, list) else [value]))


def _is_built_in(option: str, value: object) -> bool:
    if option == "protocol":
        return PurePosixPath(str(value)).suffix != ".toml"
    return option in _DATA_OPTIONS and str(value) in registry.registered("dataset")
