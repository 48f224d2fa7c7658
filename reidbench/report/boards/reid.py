"""Boards of re-identification records."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, Row, annotated, gather, grouped, outside_training_cell
from reidbench.report.boards.breakdowns import breakdowns
from reidbench.report.boards.ranking import Ranking, main_metrics, places_text
from reidbench.report.charts import cmc_chart, dir_chart
from reidbench.report.descriptions import Descriptions
from reidbench.report.scenery import BACKGROUND_NOTE, kinds_note
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.control import CONTROL, NOT_ABOVE_CONTROL, shares_scenery, verdict
from reidbench.runs.record import Record
from reidbench.scoring.metrics import ALL_HEADINGS, HIT_RATES, METRICS, OPEN_SET_HEADINGS
from reidbench.scoring.scores import Scores, summarise

_EARLIER_DRAWS = "earlier draws"
_EARLIER_DRAWS_NOTE = (
    "These runs are from reidbench 0.2.0 or earlier, which drew probes from anywhere in a gallery image's "
    "camera. On footage that includes the frames next to it, which raises the scores."
)


def conditions(record: Record) -> dict[str, str]:
    """What two records must share for their scores to be compared."""
    return {
        "data": record.data.fingerprint,
        "protocol": record.protocol.fingerprint,
        "split": record.split_fingerprint,
        "definition of AP": record.ap,
    }


def label(record: Record) -> str:
    return record.label


def reid_boards(records: Sequence[Record], descriptions: Descriptions | None = None) -> list[Board]:
    groups = grouped(records, lambda record: digest(conditions(record))).values()
    return [_board(group, descriptions or Descriptions()) for group in groups]


def _board(records: list[Record], descriptions: Descriptions) -> Board:
    first, rows = records[0], gather(records, label)
    scores = {row.name: _pooled(row.records) for row in rows}
    order = main_metrics(first.scores)
    rows.sort(key=lambda row: ([-round(scores[row.name].metrics[name], 9) for name in order], row.name))
    ranking = Ranking({row.name: scores[row.name] for row in rows}, _control(records))
    seeded = any(len(row.records) > 1 for row in rows)
    title, words = f"{first.data.title}, {first.protocol.name}", [first.data.name, first.protocol.name]
    redundant = _redundant_metrics(first.scores)
    notes = _notes(records, seeded, ranking) + _column_notes(ranking, redundant)
    if superseded := all(map(has_earlier_draws, records)):
        title, notes = f"{title} ({_EARLIER_DRAWS})", [_EARLIER_DRAWS_NOTE, *notes]
        words[1:] = [_EARLIER_DRAWS, first.protocol.name]
    cells = [_cells(row, number, ranking, seeded, descriptions) for number, row in enumerate(rows)]
    table = Table(title, _columns(ranking, redundant), cells, notes, numbered=len(rows) > 1)
    table = _with_verdicts(annotated(table.without_empty_columns(), rows), rows, ranking)
    description = str(first.protocol.resolved.get("description") or "").rstrip(".")
    return Board(
        _with_method_caveats(table, rows, descriptions),
        rows,
        words,
        digest(conditions(first)),
        (dir_chart if first.scores.dir_curve else cmc_chart)(ranking.scores),
        f"{description[:1].upper()}{description[1:]}." if description else "",
        ranking,
        breakdowns=breakdowns(ranking.scores),
        superseded=superseded,
    )


def _redundant_metrics(scores: Scores) -> dict[str, str]:
    """The metrics that can tell nothing under this protocol, whatever the method, each with the reason."""
    found = {name: "100% for any ranking" for name in HIT_RATES[1:] if scores.chance[name] == 1}
    if scores.ap == "step" and all(trial.match_counts.max() == 1 for trial in scores.trials):
        found["minp"] = "equal to mAP, since each query has one true match"
    return found


def _metrics(ranking: Ranking) -> list[str]:
    """An open set's own metrics come first."""
    return [*(name for name in main_metrics(ranking.leader) if name not in METRICS), *METRICS]


def _columns(ranking: Ranking, redundant: dict[str, str]) -> list[Column]:
    with_intervals = {ranking.metric, *OPEN_SET_HEADINGS}
    return [
        Column("Method"),
        *(
            Column(
                ALL_HEADINGS[name], 1, "high", headline=name in with_intervals, redundant=name in redundant
            )
            for name in _metrics(ranking)
        ),
        Column("Clearly beats"),
        Column("Starts from"),
        Column("Outside training data"),
        Column("Seeds", 0),
        Column(f"{ranking.heading} s.d.", 1),
        Column("Train (s)", 0),
        Column("Test (s)", 1),
    ]


def _column_notes(ranking: Ranking, redundant: dict[str, str]) -> list[str]:
    notes, rows = [], len(ranking.scores)
    if any(map(ranking.beaten_by, range(rows))):
        notes.append(
            f"A row clearly beats another if the 95% interval of their difference in "
            f"{ranking.heading}, paired by person, lies above 0. That can be so where "
            "their own intervals overlap. Neither kind of interval covers the luck of training."
        )
    elif ranking.lower_bounds:
        notes.append("No row clearly beats another, by the paired test.")
    if rows > ranking.paired_rows > 0:
        notes.append(f"Only the first {ranking.paired_rows:,} rows are compared in pairs.")
    if redundant:
        by_reason = grouped(redundant, redundant.__getitem__)
        parts = (f"{', '.join(map(ALL_HEADINGS.__getitem__, own))} ({why})" for why, own in by_reason.items())
        notes.append(f"Not shown: {'; '.join(parts)}.")
    return notes


def has_earlier_draws(record: Record) -> bool:
    """Whether a real run from before tracks were known drew a probe from its gallery image's camera."""
    probes = record.protocol.resolved.get("probes") or {}
    if record.data.simulated or "unit" in probes or not probes.get("prefer_other_cameras"):
        return False
    return any(
        camera in cameras.split("+")
        for trial in record.scores.trials
        for cameras, camera in zip(
            np.repeat(trial.cameras, trial.match_counts), trial.match_cameras, strict=True
        )
    )


def _control(records: Sequence[Record]) -> Scores | None:
    """If matches share a camera, the background's scores, from any of a board's records that has them."""
    found = (
        record.scores if record.method.reference == CONTROL and not record.rerank else record.scores.control
        for record in records
    )
    return next(filter(None, found), None) if any(shares_scenery(r.scores.trials) for r in records) else None


def _with_verdicts(table: Table, rows: Sequence[Row[Record]], ranking: Ranking) -> Table:
    """Judge each row by all its seeds together, in place of the notes of its single records."""
    if (control := ranking.control) is None:
        return table
    caveats = []
    for row, own in zip(rows, table.caveats, strict=True):
        is_control = row.records[0].method.reference == CONTROL
        others = [note for note in own if note != NOT_ABOVE_CONTROL]
        caveats.append(others if is_control else others + verdict(ranking.scores[row.name], control))
    shared = [note for note in table.shared_caveats if note != NOT_ABOVE_CONTROL]
    return replace(table, caveats=caveats, shared_caveats=shared)


def _with_method_caveats(table: Table, rows: Sequence[Row[Record]], descriptions: Descriptions) -> Table:
    """Add what a method's description says of its scores on this data set."""
    data = rows[0].records[0].data.name
    said = (descriptions.method_of(row.records[0]).caveats.get(data) for row in rows)
    caveats = [[*own, text] if text else own for own, text in zip(table.caveats, said, strict=True)]
    return replace(table, caveats=caveats)


def _pooled(records: Sequence[Record]) -> Scores:
    """Score the trials of all seeds together, which gives the mean over seeds."""
    if len(records) == 1:
        return records[0].scores
    return summarise([trial for record in records for trial in record.scores.trials], records[0].ap)


def _cells(
    row: Row[Record], number: int, ranking: Ranking, seeded: bool, descriptions: Descriptions
) -> list[Cell]:
    records, scores = row.records, ranking.scores[row.name]
    by_seed = [record.scores.metrics[ranking.metric] for record in records]

    def percent(name: str) -> Cell:
        low, high = scores.intervals[name]
        return Cell(100 * scores.metrics[name], (100 * low, 100 * high))

    def seconds(*stages: str) -> float:
        return fmean(sum(record.timings.get(stage, 0) for stage in stages) for record in records)

    return [
        Cell(row.name),
        *map(percent, _metrics(ranking)),
        Cell(places_text(ranking.beaten_by(number))),
        Cell(descriptions.starting_point(records[0])),
        outside_training_cell(records[0]),
        Cell(len(records) if seeded else None),
        Cell(100 * stdev(by_seed) if len(by_seed) > 1 else None),
        Cell(seconds("train") if records[0].training else None),
        Cell(seconds("describe", "match") if records[0].timings else None),
    ]


def _notes(records: list[Record], seeded: bool, ranking: Ranking) -> list[str]:
    scores = max((record.scores for record in records), key=lambda own: len(own.query_kinds))
    queries, chance, trials = scores.queries, scores.chance, len(scores.trials)
    timed = [record.hardware for record in records if record.timings]
    processors = {(hardware.cpu, hardware.cores) for hardware in timed}
    devices = {hardware.device for hardware in timed} - {None}
    over_trials = f" over {trials} trials" if trials > 1 else ""
    floors = f"Chance is {chance['rank1']:.1%} at rank 1, and {chance['map']:.1%} mAP."
    if ranking.control:
        found = ranking.control.metrics
        floors += f" The background scores {found['rank1']:.1%} and {found['map']:.1%}. {BACKGROUND_NOTE}"
    notes = [
        f"Scores are in %, with 95% intervals over the {scores.identities:,} test identities.",
        floors,
        f"Queries: {queries['valid']:,} valid and {queries['skipped']:,} skipped"
        f"{over_trials}, against {scores.gallery:,} gallery {scores.gallery_unit}.",
        *_open_set_notes(scores),
        *kinds_note(scores),
    ]
    if seeded:
        notes.append(
            f"A row of several seeds shows their mean, and their standard deviation in {ranking.heading}. "
            "The paired test takes that mean."
        )
    if any(record.rerank for record in records):
        notes.append("Re-ranking uses the other test images.")
    if len(processors) > 1 or len(devices) > 1:
        notes.append("The rows were timed on different hardware.")
    return notes


def _open_set_notes(scores: Scores) -> list[str]:
    if not scores.dir_curve:
        return []
    chance = " and ".join(
        f"{scores.chance[name]:.2%} {heading}" for name, heading in OPEN_SET_HEADINGS.items()
    )
    return [
        f"{scores.queries['absent']:,} more queries are of people who are absent from the gallery. "
        "DIR@x is the share of valid queries that are accepted and right at rank 1, when a "
        f"share x of the absent ones is accepted too. Chance is {chance}. "
        "The other metrics leave the absent queries out."
    ]
