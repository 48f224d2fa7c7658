"""What all kinds of board share: their notes, and each row's provenance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reidbench.report.boards.ranking import Ranking
from reidbench.report.boards.rows import ORIGINS, origin_text, seed_text, sources_of
from reidbench.report.boards.rows import Row as Row
from reidbench.report.boards.rows import gather as gather
from reidbench.report.boards.rows import grouped as grouped
from reidbench.report.charts import Chart
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.record import DataInfo, Provenance, setting_text

GROUPS = REAL, SIMULATED, STUDIES, EARLIER = (
    "Real data",
    "Simulated data",
    "Ablations and side studies",
    "Earlier draws",
)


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
        return self.rows[0].records[0].data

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


def shared_notes(rows: Sequence[Row]) -> list[str]:
    """Return the notes that every record of a board has."""
    records = [record for row in rows for record in (*row.records, *row.repeats)]
    return [note for note in records[0].notes if all(note in record.notes for record in records)]


def annotated(table: Table, rows: Sequence[Row]) -> Table:
    """Add the records' notes to a table, and their origins and seeds unless these are all the usual ones."""
    shared = shared_notes(rows)
    table = replace(
        table,
        shared_caveats=shared,
        caveats=[[note for note in row.notes if note not in shared] for row in rows],
    )
    table = _with_column(table, "From", [origin_text(row.records[0]) for row in rows], ORIGINS["run"])
    return _with_column(table, "Seed", [row.seeds for row in rows], "0")


def _with_column(table: Table, heading: str, texts: Sequence[str], usual: str) -> Table:
    if all(text == usual for text in texts):
        return table
    cells = [[*own, Cell(text)] for own, text in zip(table.rows, texts, strict=True)]
    return replace(table, columns=[*table.columns, Column(heading)], rows=cells)


def outside_training(record: Provenance) -> str:
    return record.training[0].data.title if record.outside_training and record.training else ""


def outside_training_cell(record: Provenance) -> Cell:
    """As `outside_training`, without calling the simulator simulated."""
    return Cell(outside_training(record).replace("simulator (simulated)", "simulator"))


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
