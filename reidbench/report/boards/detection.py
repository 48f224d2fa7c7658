"""Boards of the augmentation study's records."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, Row, annotated, gather, grouped
from reidbench.report.boards.published import PUBLISHED_DETECTION
from reidbench.report.charts import Dots
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.record import DetectionRecord, setting_text

_HEADINGS = {"precision": "P", "recall": "R", "map50": "mAP50", "map50_95": "mAP50-95"}
_FEWEST_SEEDS = 3  # the range of two is exceeded by chance about one time in five
_COMPARED_METRICS = ("map50", "map50_95")


def detection_boards(records: Sequence[DetectionRecord]) -> list[Board]:
    return [_board(group) for group in grouped(records, _conditions).values()]


def _conditions(record: DetectionRecord) -> str:
    return digest(
        record.data.fingerprint, record.split_fingerprint, list(record.blocks), record.method.parameters
    )


def label(record: DetectionRecord) -> str:
    parts = [f"{record.real:,} real"] if record.real else []
    if made := record.synthesiser:
        changed = ({"preset": made.preset} if made.preset != "quick" else {}) | made.changed
        pasted = changed.get("source") == "real" and changed.pop("source")
        changes = ", ".join(f"{name}={setting_text(value)}" for name, value in changed.items())
        kind = "of pasted real crops" if pasted else "synthetic"
        counted = f"{record.synthetic:,} {kind}"
        parts.append(f"{counted} ({changes})" if changes else counted)
    return " + ".join(parts)


def _order(row: Row[DetectionRecord]) -> tuple[object, ...]:
    first = row.records[0]
    return not first.real, first.synthetic, first.real, row.name


def _board(records: list[DetectionRecord]) -> Board:
    first, rows = records[0], sorted(gather(records, label), key=_order)
    places = [(block, metric) for block in first.blocks for metric in _HEADINGS]
    columns = [Column(f"{block} {_HEADINGS[metric]}", 3, "high") for block, metric in places]
    cells = [
        [
            Cell(row.name),
            Cell(len(row.records)),
            *(Cell(fmean(_values(row, block, metric))) for block, metric in places),
        ]
        for row in rows
    ]
    notes = [
        "Each figure is a mean over the seeds. P and R are precision and recall, where F1 is highest.",
        f"Every detector trained for {first.method.parameters.get('steps')} steps.",
        *_verdicts(rows),
    ]
    table = Table(
        f"{first.data.title}, detection",
        [Column("Training frames"), Column("Seeds", 0), *columns],
        cells,
        notes,
    )

    dots = {row.name: [_values(row, block, "map50") for block in first.blocks] for row in rows}
    return Board(
        annotated(table, rows),
        rows,
        (first.data.name, "detection"),
        _conditions(first),
        Dots("mAP50 on each test block", "mAP50, with a dot for each seed", list(first.blocks), dots),
        "How well a person detector does, when it is trained on each mix of real and synthetic frames.",
        published=PUBLISHED_DETECTION,
    )


def _values(row: Row[DetectionRecord], block: str, metric: str) -> list[float]:
    return [getattr(record.blocks[block], metric) for record in row.records]


def _verdicts(rows: Sequence[Row[DetectionRecord]]) -> Iterator[str]:
    """Compare each row that has enough seeds with every such row above it."""
    repeated = [row for row in rows if len(row.records) >= _FEWEST_SEEDS]
    for number, row in enumerate(repeated):
        for other in repeated[:number]:
            findings = "; ".join(_finding(row, other, metric) for metric in _COMPARED_METRICS)
            yield f"{row.name} against {other.name}, averaged over the blocks: {findings}."


def _finding(row: Row[DetectionRecord], other: Row[DetectionRecord], metric: str) -> str:
    ours, theirs = ([record.metrics[metric] for record in own.records] for own in (row, other))
    gain, spread = fmean(ours) - fmean(theirs), max(max(own) - min(own) for own in (ours, theirs))
    verdict = "exceeds" if abs(gain) > spread else "is within"
    return f"{_HEADINGS[metric]} {gain:+z.3f}, which {verdict} the seeds' range of {spread:.3f}"
