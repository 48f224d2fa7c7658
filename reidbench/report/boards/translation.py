"""Boards of translation records."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, annotated
from reidbench.report.charts import Scatter
from reidbench.report.rows import Row, gather, grouped, outside_training
from reidbench.report.table import Cell, Column, Table
from reidbench.runs.translation_record import TranslationRecord, means_over
from reidbench.scoring.resampling import interval, resampled_means

_ONE_OUTPUT = {
    "balanced_error": Column("Balanced error ({unit})", best="low"),
    "people_contrast": Column("People's contrast (real = 1)", digits=2),
    "false_figures": Column("False figures per image", digits=2, best="low"),
    "image_error": Column("Image error ({unit})", best="low"),
    "psnr": Column("PSNR (dB)", digits=2, best="high"),
    "ssim": Column("SSIM", best="high"),
    "lpips": Column("LPIPS (VGG)", best="low"),
}
_METRICS = _ONE_OUTPUT | {
    "people_error": Column("Error on people ({unit})", best="low"),
    "realism": Column("Realism distance (DINOv2 MMD²)", best="low"),
    "diversity_lpips": Column("Diversity (LPIPS)", best="high"),
    "diversity_dinov2": Column("Diversity (DINOv2 distance)", best="high"),
    "body_error_any": Column("Body error, mean of 16 ({unit})", best="low"),
    "image_error_any": Column("Image error, mean of 16 ({unit})", best="low"),
    "body_error_best": Column("Body error, best of 16* ({unit})"),
    "image_error_best": Column("Image error, best of 16* ({unit})"),
    "contrast_error": Column("Contrast error, best of 16* ({unit})"),
    "ssim_best": Column("SSIM, best of 16*"),
    "body_error_true_t": Column("Body error, true T* ({unit})"),
    "image_error_true_t": Column("Image error, true T* ({unit})"),
    "body_error_painted": Column("Body error, T painted on mask* ({unit})"),
}
# The values that each of these is the mean of, or the ratio of.
_WITH_INTERVALS = {
    "balanced_error": ["balanced_error"],
    "image_error": ["image_error"],
    "people_contrast": ["drawn_contrast", "real_contrast"],
}
_BY_CAMERA = ("balanced_error", "people_contrast", "false_figures", "image_error", "ssim")
_TRUTH_NOTE = "* The real image was used to choose or to draw the output, so these figures do not rank."


class _Rule(NamedTuple):
    """How a board ranks. Records with different rules never share one."""

    metrics: tuple[str, ...]  # the first that the records have decides
    note: str
    title: str = ""
    words: tuple[str, ...] = ()  # of its file name


def _rule(record: TranslationRecord) -> _Rule:
    if record.benchmark == 1:
        note = "These records are of 0.3.0 or earlier, and rank by the mean of 16."
        return _Rule(("body_error_any", "image_error_any"), note, " (earlier benchmark)", ("earlier",))
    if not record.person_classes:
        note = "Ranked by one output's image error, which favours fog, since people were not measured."
        return _Rule(("image_error",), note, " (people not measured)", ("without-people",))
    note = "Ranked by one output's balanced error, in which people count as much as the rest of the image."
    classes = ", ".join(map(str, record.person_classes))
    return _Rule(("balanced_error",), f"{note} People have the mask value {classes}.")


def translation_boards(records: Sequence[TranslationRecord]) -> list[Board]:
    return [_board(group) for group in grouped(records, _conditions).values()]


def _conditions(record: TranslationRecord) -> str:
    if record.benchmark == 1:
        return digest(record.data.fingerprint, record.split_fingerprint, record.diversity)
    return digest(record.data.fingerprint, record.split_fingerprint, record.benchmark, record.person_classes)


def _figures(record: TranslationRecord) -> dict[str, float]:
    """A record's metrics, under the names of their columns."""
    ssim = "ssim" if record.benchmark == 2 else "ssim_best"
    names = {"diversity": f"diversity_{record.diversity}", "ssim": ssim}
    return {names.get(name, name): value for name, value in record.metrics.items()}


def _averaged(seeds: Iterable[Mapping[str, float]]) -> dict[str, float]:
    first, *others = seeds
    shared = [name for name in first if all(name in figures for figures in others)]
    return {name: fmean(figures[name] for figures in (first, *others)) for name in shared}


def _cell(row: Row[TranslationRecord], metric: str) -> Cell:
    values = [figures[metric] for figures in map(_figures, row.records) if metric in figures]
    if len(values) < len(row.records):
        return Cell()
    return Cell(fmean(values), _interval(row, metric), spread=stdev(values) if len(values) > 1 else None)


def _interval(row: Row[TranslationRecord], metric: str) -> tuple[float, float] | None:
    """A bootstrap over the test pairs, in which one person's pairs stay together."""
    names, seeds = _WITH_INTERVALS.get(metric), [record.values for record in row.records]
    if not names or not all(name in values for values in seeds for name in names):
        return None
    table = np.mean([np.array([values[name] for name in names], float).T for values in seeds], axis=0)
    known = np.isfinite(table).all(axis=1)
    units = np.array(row.first.clusters)[known]
    if len(set(units)) < 2:
        return None
    means = resampled_means([units], [table[known]])
    if len(names) == 1:
        return interval(means[:, 0])
    return interval(means[:, 0] / means[:, 1]) if means[:, 1].all() else None


def _column(metric: str, record: TranslationRecord, cells: Sequence[Cell] = ()) -> Column:
    column = _METRICS[metric]
    return replace(
        column,
        heading=column.heading.format(unit=record.unit),
        values=cells,
        digits=2 if record.unit == "°C" and "{unit}" in column.heading else column.digits or 3,
        headline=record.benchmark == 2 and metric in (*_rule(record).metrics, "people_contrast"),
        in_print=metric in _ONE_OUTPUT if record.benchmark == 2 else column.best is not None,
    )


def _with_controls(rows: Sequence[Row[TranslationRecord]]) -> list[Row[TranslationRecord]]:
    """Add a row for each control that the records store, unless it has been run in full."""
    first, run, controls = rows[0].first, {row.first.method.reference for row in rows}, []
    for name, values in first.controls.items():
        if name not in run:
            fields = {"values": values, "metrics": means_over(values), "training": [], "timings": {}}
            controls.append(Row(f"Control: {name}", [first.model_copy(update=fields)]))
    return [*rows, *controls]


def translation_table(rows: Sequence[Row[TranslationRecord]]) -> Table:
    first, shown = rows[0].first, _with_controls(rows)
    seconds = [fmean(record.timings.get("train", 0) for record in row.records) or None for row in shown]
    columns = [
        Column("Translator", [row.name for row in shown]),
        *(_column(metric, first, [_cell(row, metric) for row in shown]) for metric in _METRICS),
        Column("Outside training data", [outside_training(row.first) for row in shown]),
        Column("Seeds", [len(row.records) if len(row.records) > 1 else None for row in shown], 0),
        Column("Train (s)", seconds, 0, in_print=False),
    ]
    intervals, rule = ", with 95% bootstrap intervals" * (first.benchmark == 2), _rule(first)
    notes = [f"Errors are mean absolute differences over {first.pairs} test pairs{intervals}.", rule.note]
    details = [_TRUTH_NOTE] * any("image_error_best" in row.first.metrics for row in rows)
    title = f"{first.data.title}, translation{rule.title}"
    return Table(title, columns, notes, details=details, section_starts=[len(rows)])


def camera_tables(rows: Sequence[Row[TranslationRecord]], with_controls: bool = True) -> list[Table]:
    """One table with a row for each camera and translator, or none if there is only one camera."""
    first, shown = rows[0].first, _with_controls(rows) if with_controls else rows
    if len(set(first.cameras)) < 2:
        return []
    seeds = {row.name: [record.by_camera() for record in row.records] for row in shown}
    lines = [(camera, name) for camera in sorted(set(first.cameras)) for name in seeds]
    means = [(camera, _averaged([seed.get(camera, {}) for seed in seeds[name]])) for camera, name in lines]
    columns = [
        Column("Translator", [name for _, name in lines]),
        Column("Camera", [camera for camera, _ in lines]),
        Column("Pairs", [first.cameras.count(camera) for camera, _ in lines], 0),
    ]
    for metric in _BY_CAMERA:
        cells = [Cell(figures.get(metric), league=camera) for camera, figures in means]
        columns.append(_column(metric, first, cells))
    return [Table("By camera", columns)]


def _board(records: list[TranslationRecord]) -> Board:
    first, rows = records[0], gather(records, lambda record: record.method.label)
    order = next((metric for metric in _rule(first).metrics if metric in first.metrics), "")
    means = {row.name: _averaged(map(_figures, row.records)) for row in _with_controls(rows)}
    rows.sort(key=lambda row: (round(means[row.name].get(order, 0), 9), row.name))
    return Board(
        annotated(translation_table(rows), rows),
        rows,
        (first.data.name, "translation", *_rule(first).words),
        _conditions(first),
        _chart({row.name: means[row.name] for row in _with_controls(rows)}, first),
        "How near the thermal images that a translator draws from colour ones come to the real ones.",
        breakdowns=camera_tables(rows),
        superseded=first.benchmark == 1,
    )


def _chart(means: Mapping[str, Mapping[str, float]], first: TranslationRecord) -> Scatter:
    """Scenes show whether people are drawn. Crops have the paper's chart, if it can be made."""
    if "false_figures" in first.metrics:
        caption, x, y = "Error against people's contrast", "people_contrast", "image_error"
    elif first.diversity:
        caption, x, y = "Realism against diversity", f"diversity_{first.diversity}", "realism"
    else:
        caption, x, y = "Error against SSIM", "ssim", "image_error"
    points = {
        name: (round(figures[x], 9), round(figures[y], 9))
        for name, figures in means.items()
        if x in figures and y in figures
    }
    across, down = _column(x, first), _column(y, first)
    x_label, y_label = f"{across.heading}; more to the right", f"{down.heading}; lower at the top"
    return Scatter(caption, x_label, y_label, points, (across.digits, down.digits))
