"""Boards of re-identification records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from reidbench._util.names import natural_order
from reidbench.report.boards.board import Board, Ranking, annotated, outside_training_cell
from reidbench.report.charts import cmc_chart, dir_chart
from reidbench.report.descriptions import Descriptions
from reidbench.report.rows import (
    Row,
    conditions_digest,
    gather,
    grouped,
    has_earlier_draws,
    main_metrics,
)
from reidbench.report.table import Column, Table, TableCell, numbers_text
from reidbench.report.wording import (
    BACKGROUND_NOTE,
    LEARNS_FROM,
    LEARNS_FROM_NOTE,
    RERANKING_NOTE,
    certain_ranks,
    gallery_note,
    gap_note,
    kinds_note,
)
from reidbench.runs.record import CONTROL, Record, shares_scenery, verdict
from reidbench.scoring.metrics import ALL_HEADINGS, METRIC_HEADINGS, METRICS, OPEN_SET_HEADINGS
from reidbench.scoring.ranks import TrialRanks, joined
from reidbench.scoring.scores import Scores, summarise

_EARLIER_DRAWS = "earlier draws"
_EARLIER_DRAWS_NOTE = (
    "These runs are from reidbench 0.2.0 or earlier, which drew probes from anywhere in a gallery image's "
    "camera. On footage that includes the frames next to it, which raises the scores."
)


def reid_boards(records: Sequence[Record], descriptions: Descriptions | None = None) -> list[Board]:
    groups = grouped(records, conditions_digest).values()
    return [_board(group, descriptions or Descriptions()) for group in groups]


def _board(records: list[Record], descriptions: Descriptions) -> Board:
    first, rows = records[0], gather(records)
    order = main_metrics(first)
    scores = {row.name: _pooled(row.records) for row in rows}
    rows.sort(key=lambda row: ([-round(scores[row.name].metrics[name], 9) for name in order], row.name))
    ranking = Ranking({row.name: scores[row.name] for row in rows}, order, _control(records))
    title, words = f"{first.data.title}, {first.protocol.name}", [first.data.name, first.protocol.name]
    if superseded := all(map(has_earlier_draws, records)):
        title = f"{title} ({_EARLIER_DRAWS})"
        words[1:] = [_EARLIER_DRAWS, first.protocol.name]
    left_out = _uninformative_metrics(first.scores)
    metrics = [name for name in order if name not in METRICS]  # an open set's come first
    metrics += [name for name in METRICS if name not in left_out]
    table = Table(
        title,
        _columns(ranking, metrics),
        [_cells(rows, number, ranking, metrics, descriptions) for number in range(len(rows))],
        _caption(ranking),
        [_EARLIER_DRAWS_NOTE] * superseded + _shared_caveats(records),
        details=_details(records, rows, ranking) + _paired_test_details(ranking) + _not_shown(left_out),
        numbered=len(rows) > 1,
    )
    description = str(first.protocol.resolved.get("description") or "").rstrip(".")
    return Board(
        _with_row_caveats(annotated(table.without_empty_columns(), rows), rows, ranking, descriptions),
        rows,
        words,
        conditions_digest(first),
        (dir_chart if first.dir_curve else cmc_chart)(ranking.scores),
        f"{description[:1].upper()}{description[1:]}." if description else "",
        ranking,
        breakdowns=[*_modalities(ranking.scores), *_cameras(ranking.scores)],
        superseded=superseded,
    )


def _pooled(records: Sequence[Record]) -> Scores:
    """Score the trials of all seeds together, which gives the mean over seeds."""
    if len(records) == 1:
        return records[0].scores
    return summarise([trial for record in records for trial in record.scores.trials], records[0].ap)


def _control(records: Sequence[Record]) -> Scores | None:
    """If matches share a camera, the background's scores, from any of a board's records that has them."""
    found = (
        record.scores if record.method.reference == CONTROL and not record.rerank else record.scores.control
        for record in records
    )
    return next(filter(None, found), None) if any(shares_scenery(r.scores.trials) for r in records) else None


def _uninformative_metrics(scores: Scores) -> dict[str, str]:
    """The metrics that can tell nothing under this protocol, whatever the method, each with the reason."""
    found = dict.fromkeys(certain_ranks(scores), "100% for any ranking")
    if scores.ap == "step" and all(trial.match_counts.max() == 1 for trial in scores.trials):
        found["minp"] = "equal to mAP, since each query has one true match"
    return found


def _columns(ranking: Ranking, metrics: Sequence[str]) -> list[Column]:
    with_intervals = {ranking.metric, *OPEN_SET_HEADINGS}
    printed = {*with_intervals, "rank1", "rank10", "map", "minp"}
    return [
        Column("Method"),
        *(
            Column(ALL_HEADINGS[name], 1, "high", name in with_intervals, (), name in printed)
            for name in metrics
        ),
        Column("Clearly beats", in_print=False),
        Column("Learns from"),
        Column("Starts from", in_print=False),
        Column("Outside training data", in_print=False),
        Column("Seeds", 0),
        Column(f"{ranking.heading} s.d.", 1),
        Column("Train (s)", 0, in_print=False),
        Column("Test (s)", 1, in_print=False),
    ]


def _cells(
    rows: Sequence[Row[Record]],
    number: int,
    ranking: Ranking,
    metrics: Sequence[str],
    descriptions: Descriptions,
) -> list[TableCell]:
    row = rows[number]
    scores, spread = ranking.scores[row.name], row.spread(ranking.metric)

    def percent(name: str) -> TableCell:
        low, high = scores.intervals[name]
        return TableCell(100 * scores.metrics[name], (100 * low, 100 * high))

    def seconds(*stages: str) -> float:
        return fmean(sum(record.timings.get(stage, 0) for stage in stages) for record in row.records)

    return [
        TableCell(row.name),
        *map(percent, metrics),
        TableCell(numbers_text([beaten + 1 for beaten in ranking.beaten_by(number)], "#")),
        TableCell(LEARNS_FROM.get(row.first.method.learns_from or "")),
        TableCell(descriptions.starting_point(row.first)),
        outside_training_cell(row.first),
        TableCell(len(row.records) if _has_seeds(rows) else None),
        TableCell(None if spread is None else 100 * spread),
        TableCell(seconds("train") if row.first.training else None),
        TableCell(seconds("describe", "match") if row.first.timings else None),
    ]


def _has_seeds(rows: Sequence[Row[Record]]) -> bool:
    return any(len(row.records) > 1 for row in rows)


def _with_row_caveats(
    table: Table, rows: Sequence[Row[Record]], ranking: Ranking, descriptions: Descriptions
) -> Table:
    """Judge each row against the background by all its seeds together, and add its method's caveat."""

    def kept(row: Row[Record], notes: Sequence[str]) -> list[str]:
        return [
            note for note in notes if not (ranking.control and row.note_code(note) == "not_above_control")
        ]

    caveats = []
    for row, notes in zip(rows, table.caveats, strict=True):
        control = None if row.first.method.reference == CONTROL else ranking.control
        described = descriptions.method_of(row.first).caveats.get(row.first.data.name)
        judged = verdict(ranking.scores[row.name], control)
        caveats.append([*kept(row, notes), *judged, *([described] if described else [])])
    return replace(table, caveats=caveats, shared_caveats=kept(rows[0], table.shared_caveats))


def _caption(ranking: Ranking) -> list[str]:
    scores = ranking.leader
    floors = f"Chance is {scores.chance['rank1']:.1%} at rank 1, and {scores.chance['map']:.1%} mAP."
    if ranking.control:
        found = ranking.control.metrics
        floors += f" The background scores {found['rank1']:.1%} and {found['map']:.1%}."
    return [f"Scores are in %, with 95% intervals over the {scores.identities:,} test identities.", floors]


def _shared_caveats(records: Sequence[Record]) -> list[str]:
    scores = records[0].scores
    caveats = [gallery_note(scores)]
    caveats += [gap_note(record.gap_seconds) for record in records if record.gap_seconds is not None][:1]
    if scores.dir_curve:
        chance = " and ".join(f"{scores.chance[name]:.2%} {text}" for name, text in OPEN_SET_HEADINGS.items())
        caveats.append(
            "DIR@x is the share of valid queries that are accepted and right at rank 1, when a share x of "
            f"the absent people's queries is accepted too. Chance is {chance}."
        )
    if any(record.rerank for record in records):
        caveats.append(RERANKING_NOTE)
    return caveats


def _details(records: Sequence[Record], rows: Sequence[Row[Record]], ranking: Ranking) -> list[str]:
    scores = max((record.scores for record in records), key=lambda found: len(found.query_kinds))
    queries, trials = scores.queries, len(scores.trials)
    over_trials = f" over {trials} trials" if trials > 1 else ""
    details = [f"Queries: {queries['valid']:,} valid and {queries['skipped']:,} skipped{over_trials}."]
    if scores.dir_curve:
        details.append(
            f"{queries['absent']:,} more queries are of people who are absent from the gallery. "
            "Only DIR counts them."
        )
    details += kinds_note(scores)
    timed = [record.hardware for record in records if record.timings]
    processors = {(hardware.cpu, hardware.cores) for hardware in timed}
    devices = {hardware.device for hardware in timed} - {None}
    seeds = f"A row of several seeds shows their mean, and their standard deviation in {ranking.heading}."
    remarks = {
        BACKGROUND_NOTE: ranking.control,
        LEARNS_FROM_NOTE: any(record.method.learns_from == "neither" for record in records),
        f"{seeds} The paired test takes that mean.": _has_seeds(rows),
        "The rows were timed on different hardware.": len(processors) > 1 or len(devices) > 1,
    }
    return details + [text for text, holds in remarks.items() if holds]


def _paired_test_details(ranking: Ranking) -> list[str]:
    details, rows = [], len(ranking.scores)
    if any(map(ranking.beaten_by, range(rows))):
        details.append(
            f"A row clearly beats another if the 95% interval of their difference in {ranking.heading}, "
            "paired by person, lies above 0. That can be so where their own intervals overlap. Neither kind "
            "of interval covers the luck of training."
        )
    elif ranking.lower_bounds:
        details.append("No row clearly beats another, by the paired test.")
    if rows > ranking.paired_rows > 0:
        details.append(f"Only the first {ranking.paired_rows:,} rows are compared in pairs.")
    return details


def _not_shown(reasons: Mapping[str, str]) -> list[str]:
    by_reason = grouped(reasons, reasons.__getitem__).items()
    parts = [f"{', '.join(ALL_HEADINGS[name] for name in names)} ({why})" for why, names in by_reason]
    return [f"Not shown: {'; '.join(parts)}."] if parts else []


def _modalities(ranked: Mapping[str, Scores]) -> list[Table]:
    pairs = list(dict.fromkeys(pair for scores in ranked.values() for pair in scores.by_modality))
    shown = [(pair, metric) for pair in pairs for metric in ("rank1", "map")]
    if not shown:
        return []
    columns = [
        Column(f"{pair.replace('-', ' ').capitalize()}, {METRIC_HEADINGS[name]}", 1, "high")
        for pair, name in shown
    ]
    rows = []
    for name, scores in ranked.items():
        parts = scores.by_modality
        cells = (
            TableCell(100 * parts[pair].metrics[metric] if pair in parts else None) for pair, metric in shown
        )
        rows.append([TableCell(name), *cells])
    note = "Each pair's queries are ranked against the gallery of one modality alone."
    return [Table("By pair of modalities", [Column("Method"), *columns], rows, [note])]


def _cameras(ranked: Mapping[str, Scores]) -> list[Table]:
    rates = {name: rank1_by_camera(scores.trials) for name, scores in ranked.items()}
    cameras = list(next(iter(rates.values())))
    if len(cameras) < 2:
        return []
    columns = [Column("Method"), *(Column(camera or "unknown", 1, "high") for camera in cameras)]
    rows = [
        [
            TableCell(name),
            *(TableCell(100 * by_camera[camera] if camera in by_camera else None) for camera in cameras),
        ]
        for name, by_camera in rates.items()
    ]
    note = "Only the true matches from one camera count, against the wrong images from all cameras."
    return [Table("Rank-1 by gallery camera", columns, rows, [note])]


def rank1_by_camera(trials: Sequence[TrialRanks]) -> dict[str, float]:
    """Each camera's rate, over the queries of all trials that have a true match in it.

    Only that camera's true matches count. Other cameras' are set aside, and all wrong images stay.
    """
    names, probabilities = map(np.concatenate, zip(*map(_rank1_probabilities, joined(trials)), strict=True))
    cameras, which, counts = np.unique(names, return_inverse=True, return_counts=True)
    rates = np.bincount(which, probabilities) / counts
    found = zip(cameras.tolist(), rates.tolist(), strict=True)
    return dict(sorted(found, key=lambda item: natural_order(item[0])))


def _rank1_probabilities(ranks: TrialRanks) -> tuple[np.ndarray, np.ndarray]:
    """For each query and each camera with a true match, return the camera and its chance of rank 1."""
    names, cameras = np.unique(ranks.match_cameras, return_inverse=True)
    queries = np.repeat(np.arange(len(ranks)), ranks.match_counts)
    firsts, held = ranks.tie_groups
    ties = np.repeat(np.arange(len(firsts)), held)
    _, same_tie, in_camera = np.unique(ties * len(names) + cameras, return_inverse=True, return_counts=True)
    wrong_ahead = ranks.match_ranks - 1 - (firsts[ties] - ranks.match_starts[queries])
    probabilities = (
        (wrong_ahead == 0) * in_camera[same_tie] / (in_camera[same_tie] + ranks.match_ties - held[ties])
    )
    _, best = np.unique(queries * len(names) + cameras, return_index=True)
    return names[cameras[best]], probabilities[best]
