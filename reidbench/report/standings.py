"""The project's main boards in brief. They ship with reidbench, so that a run can be placed among them."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from reidbench.errors import UserError
from reidbench.report.boards.board import REAL, SIMULATED, Board, Ranking, prerequisites
from reidbench.report.descriptions import Descriptions
from reidbench.report.rows import Row, conditions_digest
from reidbench.runs.record import Record

SHIPPED = Path(__file__).with_name("standings.json")


class Standing(NamedTuple):
    name: str
    label: str  # its name without what tells it from a namesake
    value: float  # of the metric that orders the board, as a fraction
    low: float  # of its 95% interval
    starts_from: str
    training_seconds: int  # 0 if it trains no network
    trained_on: str  # if that is another data set
    command: str  # empty if it needs files that reidbench cannot fetch


class Standings(BaseModel):
    kind: Literal["reidbench standings"]
    format: Literal[1]
    boards: dict[str, list[Standing]]  # by a digest of their data, protocol, split and AP; the best first


def read_standings(path: Path) -> Standings:
    try:
        return Standings.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is not a standings file of this reidbench. Restore it.") from error


def comparable_rows(record: Record) -> list[Standing]:
    """The project's rows that answered the very same queries as this record."""
    return read_standings(SHIPPED).boards.get(conditions_digest(record), [])


def standings_text(boards: Mapping[str, Board], descriptions: Descriptions) -> str:
    """JSON with a line for each row, which keeps diffs readable."""
    parts = []
    for board in boards.values():
        if board.ranking and board.group in (REAL, SIMULATED):
            rows = (json.dumps(_standing(row, board.ranking, descriptions)) for row in board.rows)
            parts.append(f'"{conditions_digest(board.rows[0].first)}": [\n' + ",\n".join(rows) + "\n]")
    return '{"kind": "reidbench standings", "format": 1, "boards": {\n' + ",\n".join(parts) + "\n}}\n"


def _standing(row: Row[Record], ranking: Ranking, descriptions: Descriptions) -> Standing:
    record, scores = row.first, ranking.scores[row.name]
    return Standing(
        row.name,
        record.label,
        round(round(scores.metrics[ranking.metric], 9), 6),
        round(scores.intervals[ranking.metric][0], 4),
        descriptions.starting_point(record),
        math.ceil(sum(fold.seconds for fold in record.training if fold.has_network)),
        record.training[0].data.name if record.outside_training and record.training else "",
        "" if prerequisites(record, descriptions) else record.command,
    )
