"""A board: its table, the paired tests between its rows, and how each row was made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, zip_longest
from pathlib import PurePosixPath

import numpy as np

from reidbench._util import registry
from reidbench.report.charts import Chart
from reidbench.report.descriptions import Descriptions
from reidbench.report.rows import RUN, Row, code_tag, origin_of, seed_text, sources_of
from reidbench.report.table import Column, Table
from reidbench.runs.provenance import DataInfo, Provenance, setting_text
from reidbench.scoring.intervals import IdentityMeans, difference_interval
from reidbench.scoring.metrics import ALL_HEADINGS, HIT_RATES, METRICS
from reidbench.scoring.scores import Scores

REAL, SIMULATED = "Real data", "Simulated data"
STUDIES, EARLIER = "Ablations and side studies", "Earlier draws"
GROUPS = (REAL, SIMULATED, STUDIES, EARLIER)
# Options that name the user's own files, and what those must be.
_INPUTS = {
    "path": "a YOLO folder of real training frames",
    "backgrounds": "pictures of the scene with nobody in it",
    "more": "a YOLO folder of further real frames",
    "test": "labelled test frames, as YOLO folders",
    "file": "saved features or distances",
    "outputs": "a folder of another program's thermal images",
    "data": "the data set",
    "train_data": "the training data",
    "weights": "the trained weights",
    "protocol": "the protocol file",
}
_DATA_OPTIONS = ("data", "train_data")
# Time and bytes grow with the square of the rows, and an open set's test is a bootstrap.
_MOST_PAIRED_ROWS, _MOST_PAIRED_OPEN_SET_ROWS = 1000, 50
_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Ranking:
    """The rows of a re-identification board in order, with the paired test between every two."""

    scores: Mapping[str, Scores]  # by row name, the best first
    metrics: tuple[str, str]  # the one that orders the rows, and the one that breaks its ties
    control: Scores | None = None  # the background's, if matches share a camera

    @property
    def leader(self) -> Scores:
        return next(iter(self.scores.values()))

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def heading(self) -> str:
        return ALL_HEADINGS[self.metric]

    @property
    def paired_rows(self) -> int:
        """How many of the first rows are compared in pairs."""
        return len(self.lower_bounds.get(self.metric, ()))

    @cached_property
    def lower_bounds(self) -> dict[str, np.ndarray]:
        """For each main metric, `[a, b]` is the low end of the 95% interval of row a minus row b.

        Its high end is `-[b, a]`. There are none if the rows cannot be paired.
        """
        rows, metrics = list(self.scores.values()), self.metrics
        if len(rows) < 2 or self.leader.identities < 2 or not all(map(self.leader.pairs_with, rows)):
            return {}
        if self.metric in METRICS:
            bounds = _all_at_once(rows[:_MOST_PAIRED_ROWS], metrics)
        else:
            bounds = _one_by_one(rows[:_MOST_PAIRED_OPEN_SET_ROWS], metrics)
        return dict(zip(metrics, bounds.transpose(2, 0, 1), strict=True))

    def beaten_by(self, row: int) -> list[int]:
        """The rows that this one is clearly above, in the metric that decides the order."""
        if row >= self.paired_rows:
            return []
        return np.flatnonzero(self.lower_bounds[self.metric][row] > 0).tolist()


def _all_at_once(rows: Sequence[Scores], metrics: Sequence[str]) -> np.ndarray:
    """Rows × rows × metrics lower bounds, from the function behind `Scores.difference_intervals`."""
    chosen, shares = [METRICS.index(name) for name in metrics], rows[0].by_identity.shares
    values = np.stack([row.by_identity.values[chosen] for row in rows])
    every, hit_rates = IdentityMeans(values, shares), np.isin(metrics, HIT_RATES)
    step = max(1, _VALUES_AT_ONCE // values.size)
    blocks = (
        IdentityMeans(values[first : first + step, None], shares) for first in range(0, len(rows), step)
    )
    return np.concatenate([difference_interval(block, every, hit_rates)[0] for block in blocks]).round(12)


def _one_by_one(rows: Sequence[Scores], metrics: Sequence[str]) -> np.ndarray:
    bounds = np.zeros((len(rows), len(rows), len(metrics)))
    for a, b in combinations(range(len(rows)), 2):
        intervals = rows[a].difference_intervals(rows[b])
        lows, highs = np.transpose([intervals[name] for name in metrics])
        bounds[a, b], bounds[b, a] = lows, -highs
    return bounds


@dataclass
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
        unmarked = self.data.model_copy(update={"simulated": False})
        return self.table.title.replace(self.data.title, unmarked.title)

    @property
    def group(self) -> str:
        """The one of `GROUPS` that it stands under."""
        if self.superseded:
            return EARLIER
        return self.kind_of_data if self.ranking and not self.is_study else STUDIES


def annotated(table: Table, rows: Sequence[Row], without_code: str = "") -> Table:
    """Add the rows' notes to a table, and their origins and seeds unless these are all the usual ones.

    The table may end with further rows that have no records. Notes that have `without_code` are left out.
    """
    notes = [[note for note, code in row.notes.items() if code != without_code] for row in rows]
    shared = [note for note in notes[0] if all(note in of_row for of_row in notes)]
    caveats = [
        [*(note for note in of_row if note not in shared), *given]
        for of_row, given in zip_longest(notes, table.caveats, fillvalue=())
    ]
    origins, seeds = [origin_of(row.first) for row in rows], [row.seeds for row in rows]
    columns, blanks = list(table.columns), [""] * (len(table.rows) - len(rows))
    if set(origins) != {RUN}:
        columns.append(Column("From", origins + blanks))
    if set(seeds) != {"0"}:
        columns.append(Column("Seed", seeds + blanks))
    return replace(table, columns=columns, shared_caveats=[*table.shared_caveats, *shared], caveats=caveats)


def provenance(record: Provenance) -> dict[str, str]:
    """Describe how a record was made, as headings and text."""
    method, machine = record.method, record.hardware
    hardware = [machine.cpu, f"{machine.cores} cores", machine.system, machine.device, machine.precision]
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
        f"From {origin_of(record)}": "; ".join(
            f"{source.file}, fingerprint {source.digest[:12]}" for source in sources_of(record)
        ),
        "Seed": seed_text(record),
        "Code": "" if method.builtin or not method.key else code_tag(record),
        "Hardware": ", ".join(filter(None, hardware)),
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
    options = record.options
    if record.kind == "detection":  # format 1 kept only the options that have flags
        options = {"path": "".join(record.command.split()[2:3])} | options
    inputs = [
        f"{', '.join(map(setting_text, value if isinstance(value, list) else [value]))} ({meaning})"
        for option, meaning in _INPUTS.items()
        if (value := options.get(option)) and not _is_built_in(option, value)
    ]
    names = dict.fromkeys([record.data.name, *(fold.data.name for fold in record.training)])
    setup = [descriptions.data_named(name).setup for name in names]
    reads = f"First provide these, in the folder where you run the command: {'; '.join(inputs)}."
    return list(filter(None, [reads if inputs else "", *setup]))


def _is_built_in(option: str, value: object) -> bool:
    if option == "protocol":
        return PurePosixPath(str(value)).suffix != ".toml"
    return option in _DATA_OPTIONS and str(value) in registry.registered("dataset")
