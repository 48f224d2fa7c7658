"""Boards of re-identification records."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from reidbench._util.names import natural_order
from reidbench.report import wording
from reidbench.report.boards.board import Board, Ranking, annotated
from reidbench.report.charts import cmc_chart, dir_chart
from reidbench.report.descriptions import NO_SETTINGS, Descriptions
from reidbench.report.rows import (
    Row,
    conditions_digest,
    gather,
    grouped,
    has_earlier_draws,
    main_metrics,
    outside_training,
)
from reidbench.report.table import Cell, Column, Table, numbers_text
from reidbench.runs.record import CONTROL, NOT_ABOVE_CONTROL, Record, shares_scenery, verdict
from reidbench.scoring.metrics import ALL_HEADINGS, METRICS, OPEN_SET_HEADINGS
from reidbench.scoring.ranks import TrialRanks, joined
from reidbench.scoring.scores import Scores, summarise


def reid_boards(records: Sequence[Record], descriptions: Descriptions = NO_SETTINGS) -> list[Board]:
    return [_board(group, descriptions) for group in grouped(records, conditions_digest).values()]


def _board(records: list[Record], descriptions: Descriptions) -> Board:
    first, rows = records[0], gather(records)
    order = main_metrics(first)
    scores = {row.name: _pooled(row.records) for row in rows}
    rows.sort(key=lambda row: ([-round(scores[row.name].metrics[name], 9) for name in order], row.name))
    ranking = Ranking({row.name: scores[row.name] for row in rows}, order, _control(records))
    title, words = f"{first.data.title}, {first.protocol.name}", [first.data.name, first.protocol.name]
    if superseded := all(map(has_earlier_draws, records)):
        title += " (earlier draws)"
        words.insert(1, "earlier draws")
    left_out = _uninformative_metrics(first.scores)
    table = Table(
        title,
        list(_columns(rows, ranking, left_out, descriptions)),
        _caption(ranking),
        list(_shared_caveats(records, superseded)),
        [_caveats(row, ranking, descriptions) for row in rows],
        list(_details(records, rows, ranking, left_out)),
        numbered=len(rows) > 1,
    )
    description = str(first.protocol.resolved.get("description") or "").rstrip(".")
    return Board(
        # The verdict on all of a row's seeds together replaces those on each of them.
        annotated(table, rows, NOT_ABOVE_CONTROL.code if ranking.control else ""),
        rows,
        words,
        conditions_digest(first),
        (dir_chart if first.dir_curve else cmc_chart)(ranking.scores),
        f"{description[:1].upper()}{description[1:]}." if description else "",
        ranking,
        breakdowns=list(_breakdowns(ranking.scores)),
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
    found = dict.fromkeys(wording.certain_ranks(scores), "100% for any ranking")
    if scores.ap == "step" and all(trial.match_counts.max() == 1 for trial in scores.trials):
        found["minp"] = "equal to mAP, since each query has one true match"
    return found


def _columns(
    rows: Sequence[Row[Record]], ranking: Ranking, left_out: Mapping[str, str], descriptions: Descriptions
) -> Iterator[Column]:
    def percent(scores: Scores, metric: str) -> Cell:
        low, high = scores.intervals[metric]
        return Cell(100 * scores.metrics[metric], (100 * low, 100 * high))

    def seconds(row: Row[Record], *stages: str) -> float:
        return fmean(sum(record.timings.get(stage, 0) for stage in stages) for record in row.records)

    yield Column("Method", [row.name for row in rows])
    of_open_set = [metric for metric in ranking.metrics if metric not in METRICS]
    for metric in [*of_open_set, *(metric for metric in METRICS if metric not in left_out)]:
        cells = [percent(scores, metric) for scores in ranking.scores.values()]
        headline = metric in (ranking.metric, *of_open_set)
        in_print = headline or metric in ("rank1", "rank10", "map", "minp")
        yield Column(ALL_HEADINGS[metric], cells, 1, "high", headline=headline, in_print=in_print)
    beaten = ([other + 1 for other in ranking.beaten_by(number)] for number in range(len(rows)))
    yield Column("Clearly beats", [numbers_text(places, "#") for places in beaten], in_print=False)
    yield Column("Learns from", [wording.LEARNS_FROM[row.first.method.learns_from] for row in rows])
    yield Column("Starts from", [descriptions.starting_point(row.first) for row in rows], in_print=False)
    yield Column("Outside training data", [outside_training(row.first) for row in rows], in_print=False)
    if any(len(row.records) > 1 for row in rows):
        yield Column("Seeds", [len(row.records) for row in rows], 0)
        yield Column(f"{ranking.heading} s.d.", [row.spread_in_percent(ranking.metric) for row in rows], 1)
    training = [seconds(row, "train") if row.first.training else None for row in rows]
    testing = [seconds(row, "describe", "match") if row.first.timings else None for row in rows]
    yield Column("Train (s)", training, 0, in_print=False)
    yield Column("Test (s)", testing, 1, in_print=False)


def _caveats(row: Row[Record], ranking: Ranking, descriptions: Descriptions) -> list[str]:
    """Judge a row against the background, and add its method's caveat on this data set."""
    control = None if row.first.method.reference == CONTROL else ranking.control
    described = descriptions.method_of(row.first).caveats.get(row.first.data.name)
    return verdict(ranking.scores[row.name], control) + ([described] if described else [])


def _caption(ranking: Ranking) -> list[str]:
    scores = ranking.leader
    floors = f"Chance is {scores.chance['rank1']:.1%} at rank 1, and {scores.chance['map']:.1%} mAP."
    if ranking.control:
        found = ranking.control.metrics
        floors += f" The background scores {found['rank1']:.1%} and {found['map']:.1%}."
    return [f"Scores are in %, with 95% intervals over the {scores.identities:,} test identities.", floors]


def _shared_caveats(records: Sequence[Record], superseded: bool) -> Iterator[str]:
    scores = records[0].scores
    if superseded:
        yield (
            "These runs are from reidbench 0.2.0 or earlier, which drew probes from anywhere in a gallery "
            "image's camera. On footage that includes the frames next to it, which raises the scores."
        )
    yield wording.gallery_note(scores)
    yield from wording.gap_note(record.gap_seconds for record in records)
    if scores.dir_curve:
        chance = " and ".join(f"{scores.chance[name]:.2%} {text}" for name, text in OPEN_SET_HEADINGS.items())
        yield f"{wording.DIR_NOTE} Chance is {chance}."
    if any(record.rerank for record in records):
        yield wording.RERANKING_NOTE


def _details(
    records: Sequence[Record], rows: Sequence[Row[Record]], ranking: Ranking, left_out: Mapping[str, str]
) -> Iterator[str]:
    fullest = max(records, key=lambda record: len(record.scores.query_kinds))  # old records count no kinds
    yield from wording.query_notes(fullest.scores)
    if ranking.control:
        yield wording.BACKGROUND_NOTE
    if any(record.method.learns_from == "neither" for record in records):
        yield wording.LEARNS_FROM_NOTE
    if any(len(row.records) > 1 for row in rows):
        yield (
            f"A row of several seeds shows their mean, and their standard deviation in {ranking.heading}. "
            "The paired test takes that mean."
        )
    timed = [record.hardware for record in records if record.timings]
    processors = {(hardware.cpu, hardware.cores) for hardware in timed}
    if len(processors) > 1 or len({hardware.device for hardware in timed} - {None}) > 1:
        yield "The rows were timed on different hardware."
    if any(map(ranking.beaten_by, range(len(rows)))):
        yield (
            f"A row clearly beats another if the 95% interval of their difference in {ranking.heading}, "
            "paired by person, lies above 0. That can be so where their own intervals overlap. Neither kind "
            "of interval covers the luck of training."
        )
    elif ranking.paired_rows:
        yield "No row clearly beats another, by the paired test."
    if len(rows) > ranking.paired_rows > 0:
        yield f"Only the first {ranking.paired_rows:,} rows are compared in pairs."
    if by_reason := grouped(left_out, left_out.__getitem__).items():
        parts = [f"{', '.join(ALL_HEADINGS[name] for name in names)} ({why})" for why, names in by_reason]
        yield f"Not shown: {'; '.join(parts)}."


def _breakdowns(ranked: Mapping[str, Scores]) -> Iterator[Table]:
    def table(title: str, rates: Sequence[Mapping[str, float]], note: str) -> Table:
        """`rates` has each row's figures, by the heading of their column."""
        columns = [
            Column(heading, [100 * row[heading] if heading in row else None for row in rates], 1, "high")
            for heading in dict.fromkeys(heading for row in rates for heading in row)
        ]
        return Table(title, [Column("Method", list(ranked)), *columns], [note])

    by_modality = [
        {
            f"{pair.replace('-', ' ').capitalize()}, {ALL_HEADINGS[metric]}": part.metrics[metric]
            for pair, part in scores.by_modality.items()
            for metric in ("rank1", "map")
        }
        for scores in ranked.values()
    ]
    if any(by_modality):
        note = "Each pair's queries are ranked against the gallery of one modality alone."
        yield table("By pair of modalities", by_modality, note)
    by_camera = [rank1_by_camera(scores.trials) for scores in ranked.values()]
    if len(by_camera[0]) > 1:
        note = "Only the true matches from one camera count, against the wrong images from all cameras."
        yield table("Rank-1 by gallery camera", by_camera, note)


def rank1_by_camera(trials: Sequence[TrialRanks]) -> dict[str, float]:
    """Each camera's rate, over the queries of all trials that have a true match in it.

    Only that camera's true matches count. Other cameras' are set aside, and all wrong images stay.
    """
    names, probabilities = map(np.concatenate, zip(*map(_rank1_probabilities, joined(trials)), strict=True))
    cameras, which, counts = np.unique(names, return_inverse=True, return_counts=True)
    rates = np.bincount(which, probabilities) / counts
    found = zip(cameras.tolist(), rates.tolist(), strict=True)
    return {name or "unknown": rate for name, rate in sorted(found, key=lambda item: natural_order(item[0]))}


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
