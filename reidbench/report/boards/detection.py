"""Boards of the augmentation study's records."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, annotated
from reidbench.report.charts import Dots
from reidbench.report.rows import Row, gather, grouped
from reidbench.report.table import Column, Table
from reidbench.runs.provenance import with_settings
from reidbench.runs.record import DetectionRecord

_HEADINGS = {"precision": "P", "recall": "R", "map50": "mAP50", "map50_95": "mAP50-95"}
_FEWEST_SEEDS = 3  # the range of two is exceeded by chance about one time in five
_COMPARED_METRICS = ("map50", "map50_95")
_NIKOLOV_MIXES = [f"200 real + {count} synthetic" for count in (100, 200, 800)]

PUBLISHED_DETECTION = Table(
    "Paper-reported: Nikolov (2024), Table 1",
    [
        Column("Training frames", ["200 real", "300 real", *_NIKOLOV_MIXES, "3,000 synthetic"]),
        Column("Jan mAP50", [0.809, 0.826, 0.810, 0.795, 0.793, 0.397], 3),
        Column("Jan mAP50-95", [0.461, 0.492, 0.458, 0.415, 0.420, 0.171], 3),
        Column("Apr mAP50", [0.476, 0.620, 0.524, 0.494, 0.530, 0.238], 3),
        Column("Apr mAP50-95", [0.213, 0.301, 0.259, 0.194, 0.222, 0.079], 3),
        Column("Aug mAP50", [0.512, 0.585, 0.548, 0.494, 0.487, 0.244], 3),
        Column("Aug mAP50-95", [0.243, 0.282, 0.246, 0.222, 0.215, 0.091], 3),
    ],
    [
        "These figures were not measured with reidbench. They are of a pretrained YOLOv5s after 100 epochs, "
        "on the January, April and August test sets of the Long-term Thermal Drift data, with no repeats "
        "given. The detector and the frames differ, so compare only the order of the rows."
    ],
)


def detection_boards(records: Sequence[DetectionRecord]) -> list[Board]:
    return [_board(group) for group in grouped(records, _conditions).values()]


def _conditions(record: DetectionRecord) -> str:
    return digest(
        record.data.fingerprint, record.split_fingerprint, list(record.blocks), record.method.parameters
    )


def _label(record: DetectionRecord) -> str:
    parts = [f"{record.real:,} real"] if record.real else []
    if made := record.synthesiser:
        changed = ({"preset": made.preset} if made.preset != "quick" else {}) | made.changed
        pasted = changed.get("source") == "real" and changed.pop("source")
        kind = "of pasted real crops" if pasted else "synthetic"
        parts.append(with_settings(f"{record.synthetic:,} {kind}", changed))
    return " + ".join(parts)


def _board(records: list[DetectionRecord]) -> Board:
    first, rows = records[0], gather(records, _label)
    rows.sort(key=lambda row: (not row.first.real, row.first.synthetic, row.first.real, row.name))
    columns = [
        Column("Training frames", [row.name for row in rows]),
        Column("Seeds", [len(row.records) for row in rows], 0),
    ]
    for block in first.blocks:
        for metric, name in _HEADINGS.items():
            means = [fmean(_values(row, block, metric)) for row in rows]
            columns.append(Column(f"{block} {name}", means, 3, "high", in_print=metric in _COMPARED_METRICS))
    notes = [
        "Each figure is a mean over the seeds. P and R are precision and recall, where F1 is highest.",
        f"Every detector trained for {first.method.parameters.get('steps')} steps.",
        *_verdicts(rows),
    ]
    dots = {row.name: [_values(row, block, "map50") for block in first.blocks] for row in rows}
    return Board(
        annotated(Table(f"{first.data.title}, detection", columns, notes), rows),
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
    gain = row.mean(metric) - other.mean(metric)
    spread = max(max(values) - min(values) for values in (row.values(metric), other.values(metric)))
    verdict = f"{'exceeds' if abs(gain) > spread else 'is within'} the seeds' range of {spread:.3f}"
    return f"{_HEADINGS[metric]} {round(gain, 3) + 0.0:+.3f}, which {verdict}"
