"""Boards of translation records."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple

import numpy as np

from reidbench._util.hashing import digest
from reidbench.report.boards.board import Board, annotated, outside_training_cell
from reidbench.report.charts import Scatter
from reidbench.report.rows import Row, gather, grouped
from reidbench.report.table import Column, Table, TableCell
from reidbench.runs.translation_record import PairValues, TranslationRecord, means_over
from reidbench.scoring.resampling import interval, resampled_means


class _Metric(NamedTuple):
    heading: str
    best: Literal["high", "low"] | None  # None sets no value in bold
    digits: int = 3


_ONE_OUTPUT = {
    "balanced_error": _Metric("Balanced error ({unit})", "low"),
    "people_contrast": _Metric("People's contrast (real = 1)", None, 2),
    "false_figures": _Metric("False figures per image", "low", 2),
    "image_error": _Metric("Image error ({unit})", "low"),
    "psnr": _Metric("PSNR (dB)", "high", 2),
    "ssim": _Metric("SSIM", "high"),
    "lpips": _Metric("LPIPS (VGG)", "low"),
}
_METRICS = _ONE_OUTPUT | {
    "people_error": _Metric("Error on people ({unit})", "low"),
    "realism": _Metric("Realism distance (DINOv2 MMD²)", "low"),
    "diversity_lpips": _Metric("Diversity (LPIPS)", "high"),
    "diversity_dinov2": _Metric("Diversity (DINOv2 distance)", "high"),
    "body_error_any": _Metric("Body error, mean of 16 ({unit})", "low"),
    "image_error_any": _Metric("Image error, mean of 16 ({unit})", "low"),
    "body_error_best": _Metric("Body error, best of 16* ({unit})", None),
    "image_error_best": _Metric("Image error, best of 16* ({unit})", None),
    "contrast_error": _Metric("Contrast error, best of 16* ({unit})", None),
    "ssim_best": _Metric("SSIM, best of 16*", None),
    "body_error_true_t": _Metric("Body error, true T* ({unit})", None),
    "image_error_true_t": _Metric("Image error, true T* ({unit})", None),
    "body_error_painted": _Metric("Body error, T painted on mask* ({unit})", None),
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
    names = {
        "diversity": f"diversity_{record.diversity}",
        "ssim": "ssim" if record.benchmark == 2 else "ssim_best",
    }
    return {names.get(name, name): value for name, value in record.metrics.items()}


def _averaged(seeds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    shared = [name for name in seeds[0] if all(name in figures for figures in seeds)]
    return {name: fmean(figures[name] for figures in seeds) for name in shared}


def _interval(
    metric: str, seeds: Sequence[PairValues], clusters: Sequence[int]
) -> tuple[float, float] | None:
    """A bootstrap over the test pairs, in which one person's pairs stay together."""
    names = _WITH_INTERVALS.get(metric)
    if not names or not all(name in values for values in seeds for name in names):
        return None
    table = np.mean([np.array([values[name] for name in names], float).T for values in seeds], axis=0)
    known = np.isfinite(table).all(axis=1)
    units = np.array(clusters)[known]
    if len(set(units)) < 2:
        return None
    means = resampled_means([units], [table[known]])
    if len(names) == 1:
        return interval(means[:, 0])
    return interval(means[:, 0] / means[:, 1]) if means[:, 1].all() else None


def _column(metric: str, record: TranslationRecord) -> Column:
    heading, best, digits = _METRICS[metric]
    digits = 2 if record.unit == "°C" and "{unit}" in heading else digits
    in_print = metric in _ONE_OUTPUT if record.benchmark == 2 else best is not None
    headline = record.benchmark == 2 and metric in (*_rule(record).metrics, "people_contrast")
    return Column(heading.format(unit=record.unit), digits, best, headline=headline, in_print=in_print)


def _cells(
    name: str, figures: Sequence[Mapping[str, float]], values: Sequence[PairValues], clusters: Sequence[int]
) -> list[TableCell]:
    """`figures` and `values` have an item for each seed."""
    means, cells = _averaged(figures), [TableCell(name)]
    for metric in _METRICS:
        spread = stdev(seed[metric] for seed in figures) if figures[1:] and metric in means else None
        cells.append(TableCell(means.get(metric), _interval(metric, values, clusters), spread=spread))
    return cells


def _controls(rows: Sequence[Row[TranslationRecord]]) -> dict[str, PairValues]:
    """The stored controls, apart from those that have been run in full."""
    run = {row.first.method.reference for row in rows}
    return {name: values for name, values in rows[0].first.controls.items() if name not in run}


def translation_table(rows: Sequence[Row[TranslationRecord]]) -> Table:
    first = rows[0].first
    cells = [
        [
            *_cells(row.name, [*map(_figures, row.records)], [r.values for r in row.records], first.clusters),
            outside_training_cell(row.first),
            TableCell(len(row.records) if len(row.records) > 1 else None),
            TableCell(fmean(record.timings.get("train", 0) for record in row.records) or None),
        ]
        for row in rows
    ]
    for name, values in _controls(rows).items():
        cells.append(
            [*_cells(f"Control: {name}", [means_over(values)], [values], first.clusters), *[TableCell()] * 3]
        )
    columns = [Column("Translator"), *(_column(metric, first) for metric in _METRICS)]
    columns += [Column("Outside training data"), Column("Seeds", 0), Column("Train (s)", 0, in_print=False)]
    intervals, rule = ", with 95% bootstrap intervals" * (first.benchmark == 2), _rule(first)
    notes = [f"Errors are mean absolute differences over {first.pairs} test pairs{intervals}.", rule.note]
    details = [_TRUTH_NOTE] * any("image_error_best" in row.first.metrics for row in rows)
    starts = [len(rows)] if cells[len(rows) :] else []
    title = f"{first.data.title}, translation{rule.title}"
    return Table(title, columns, cells, notes, details=details, section_starts=starts).without_empty_columns()


def camera_tables(rows: Sequence[Row[TranslationRecord]], with_controls: bool = True) -> list[Table]:
    """One table with a row for each translator and camera, or none if there is only one camera."""
    first = rows[0].first
    if len(set(first.cameras)) < 2:
        return []
    seeds = {row.name: [record.by_camera() for record in row.records] for row in rows}
    seeds |= {f"Control: {name}": [first.by_camera(name)] for name in _controls(rows) if with_controls}
    cells = []
    for camera in sorted(set(first.cameras)):
        for name, by_seed in seeds.items():
            means = _averaged([by_camera.get(camera, {}) for by_camera in by_seed])
            figures = (TableCell(means.get(metric), league=camera) for metric in _BY_CAMERA)
            cells.append(
                [TableCell(name), TableCell(camera), TableCell(first.cameras.count(camera)), *figures]
            )
    columns = [Column("Translator"), Column("Camera"), Column("Pairs", 0)]
    columns += [_column(metric, first) for metric in _BY_CAMERA]
    starts = range(len(seeds), len(cells), len(seeds))
    return [Table("By camera", columns, cells, section_starts=starts).without_empty_columns()]


def _board(records: list[TranslationRecord]) -> Board:
    first, rows = records[0], gather(records, lambda record: record.method.label)
    means = {row.name: _averaged([*map(_figures, row.records)]) for row in rows}
    order = next((metric for metric in _rule(first).metrics if metric in first.metrics), "")
    rows.sort(key=lambda row: (round(means[row.name].get(order, 0), 9), row.name))
    means |= {f"Control: {name}": means_over(values) for name, values in _controls(rows).items()}
    return Board(
        annotated(translation_table(rows), rows),
        rows,
        (first.data.name, "translation", *_rule(first).words),
        _conditions(first),
        _chart(means, first),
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
    across, down = (_column(metric, first).heading for metric in (x, y))
    return Scatter(caption, f"{across}; more to the right", f"{down}; lower at the top", points)
