"""Boards of translation records."""

from collections.abc import Sequence
from statistics import fmean

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, Row, annotated, gather, grouped, outside_training_cell
from reidbench.report.charts import Scatter
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.record import TranslationRecord

_PAINTED = "body_error_painted"
_HIGHER_IS_BETTER = ("ssim", "diversity")
_HEADINGS = {
    "body_error_true_t": "Body error, true T ({unit})",
    "body_error_painted": "Body error, T painted on mask ({unit})",
    "body_error_best": "Body error, best of 16 ({unit})",
    "body_error_any": "Body error, mean of 16 ({unit})",
    "image_error_true_t": "Image error, true T ({unit})",
    "image_error_best": "Image error, best of 16 ({unit})",
    "image_error_any": "Image error, mean of 16 ({unit})",
    "contrast_error": "Contrast error ({unit})",
    "ssim": "SSIM",
    "diversity": "Diversity ({diversity})",
    "realism": "Realism distance (DINOv2 MMD²)",
}


def heading(metric: str, record: TranslationRecord) -> str:
    diversity = {"lpips": "LPIPS", "dinov2": "DINOv2 distance"}[record.diversity]
    return _HEADINGS.get(metric, metric).format(unit=record.unit, diversity=diversity)


def translation_boards(records: Sequence[TranslationRecord]) -> list[Board]:
    return [_board(group) for group in grouped(records, _conditions).values()]


def _conditions(record: TranslationRecord) -> str:
    return digest(record.data.fingerprint, record.split_fingerprint, record.diversity)


def _means(row: Row[TranslationRecord]) -> dict[str, float]:
    """Average the metrics that all seeds have, since an older record may lack a newer metric."""
    names = [name for name in row.records[0].metrics if all(name in own.metrics for own in row.records)]
    return {name: fmean(record.metrics[name] for record in row.records) for name in names}


def _board(records: list[TranslationRecord]) -> Board:
    first, rows = records[0], gather(records, lambda record: record.method.label)
    means = {row.name: _means(row) for row in rows}
    order = "body_error_best" if "body_error_best" in first.metrics else "image_error_best"
    rows.sort(key=lambda row: (round(means[row.name].get(order, 0), 9), row.name))
    shown = [name for name in _HEADINGS if name != _PAINTED]
    digits = {name: 2 if first.unit == "°C" and "error" in name else 3 for name in shown}
    columns = [
        Column(heading(name, first), digits[name], "high" if name in _HIGHER_IS_BETTER else "low")
        for name in shown
    ]
    cells = [
        [
            Cell(row.name),
            *(Cell(means[row.name].get(name)) for name in shown),
            outside_training_cell(row.records[0]),
            Cell(len(row.records) if len(row.records) > 1 else None),
            Cell(fmean(record.timings.get("train", 0) for record in row.records)),
        ]
        for row in rows
    ]
    table = Table(
        f"{first.data.title}, translation",
        [
            Column("Translator"),
            *columns,
            Column("Outside training data"),
            Column("Seeds", 0),
            Column("Train (s)", 0),
        ],
        cells,
        _notes(records),
        numbered=len(rows) > 1,
    )

    points = {
        row.name: (round(means[row.name].get("diversity", 0), 9), round(means[row.name].get("realism", 0), 9))
        for row in rows
    }
    chart = Scatter(
        "Realism against diversity",
        f"{heading('diversity', first)}; more to the right",
        f"{heading('realism', first)}; nearer at the top",
        points,
    )
    words = (first.data.name, "translation")
    return Board(
        annotated(table.without_empty_columns(), rows),
        rows,
        words,
        _conditions(first),
        chart,
        "How near the thermal images that a translator draws from colour ones come to their true twins.",
    )


def _notes(records: list[TranslationRecord]) -> list[str]:
    first = records[0]
    notes = [f"Errors are mean absolute differences over {first.pairs} test pairs."]
    if _PAINTED in first.metrics:
        painted = f"{first.metrics[_PAINTED]:.3g} {first.unit}"
        notes.append(f"Painting the true T on the true mask gives a body error of {painted}.")
    notes.append("Realism is a distance between distributions of features, and no judgement by people.")
    return notes
