"""CMC and open-set curves as a PNG file. Pillow draws one in a fifth of matplotlib's time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten, wrap

import numpy as np
import PIL.Image
import PIL.ImageDraw
from numpy.typing import ArrayLike

from reidbench.report.charts import Curves, Style, styles_of
from reidbench.report.pictures.drawing import font, save_picture
from reidbench.report.table import one_line

_LEFT, _TOP, _WIDTH, _HEIGHT, _BELOW = 52, 62, 600, 400, 58  # of the plot, in pixels
_LEGEND, _LEGEND_LINE, _LEGEND_LETTERS = _LEFT + _WIDTH + 30, 19, 44
_ZOOM = 2  # lines are drawn larger and shrunk, since Pillow does not smooth them
_PAD = 4  # around the plot, for the width of a line on its edge
_TEXT_SIZE, _TITLE_SIZE = 13, 15
_MOST_CURVES = 30
_INK, _FAINT, _GRID = "#1b2028", "#5d6675", "#e0e3e9"
_PATTERNS = (None, (10, 4), (4, 4))  # pixels on and off, for each dash of a `Style`
_CHANCE_PATTERN = (2, 4)

_Pattern = tuple[int, int] | None
_Line = tuple[str, Sequence[float], str, _Pattern]  # a name, its rates, and how they are drawn


def save_curves(chart: Curves, title: str, path: Path, styles: Mapping[str, Style] | None = None) -> None:
    """Draw the first rows on a logarithmic axis, which parts them where they differ most."""
    styles, names = styles or styles_of([chart]), list(chart.rows)[:_MOST_CURVES]
    lines = [(name, chart.rows[name], styles[name].colour, _PATTERNS[styles[name].dash]) for name in names]
    lines.append(("chance", chart.chance, _FAINT, _CHANCE_PATTERN))
    labels = [wrap(one_line(name), _LEGEND_LETTERS, max_lines=3) or [""] for name, *_ in lines]
    widest = max(font(_TEXT_SIZE).getlength(max(label, key=len)) for label in labels)
    width = _LEGEND + 100 + max(int(widest), 110)
    height = _TOP + max(_HEIGHT + _BELOW, _LEGEND_LINE * (sum(map(len, labels)) + 2))
    picture = PIL.Image.new("RGB", (width, height), "white")
    picture.paste(_plot(chart, lines), (_LEFT - _PAD, _TOP - _PAD))

    draw = PIL.ImageDraw.Draw(picture)

    def write(x: float, y: float, text: str, anchor: str = "lm", colour: str = _FAINT) -> None:
        draw.text((round(x), round(y)), text, colour, font(_TEXT_SIZE), anchor)

    draw.text((12, 12), shorten(one_line(title), 110), _INK, font(_TITLE_SIZE))
    write(12, _TOP - 18, chart.y_label)
    write(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 38, chart.x_label, "mm")
    for rate in range(0, 101, 20):
        write(_LEFT - 8, _TOP + _HEIGHT * (1 - rate / 100), str(rate), "rm")
    for tick, x in zip(chart.ticks, _across(chart, chart.ticks), strict=True):
        write(_LEFT + x, _TOP + _HEIGHT + 15, f"{tick:g}", "mm")

    more = f", for the first {len(names)} rows" if len(names) < len(chart.rows) else ""
    write(_LEGEND, _TOP - 18, chart.reading.format(f"{chart.x[chart.start]:g}") + more)
    y = _TOP + 6
    for label, (_, values, colour, pattern) in zip(labels, lines, strict=True):
        _stroke(draw, np.array([[_LEGEND, y], [_LEGEND + 24, y]]), colour, pattern, 1, 3)
        write(_LEGEND + 68, y, f"{values[chart.start]:.1f}", "rm")
        for text in label:
            write(_LEGEND + 78, y, text, colour=_INK)
            y += _LEGEND_LINE
    save_picture(picture, path)


def _across(chart: Curves, places: Sequence[float]) -> np.ndarray:
    span = np.log(chart.x[-1] / chart.x[0]) or 1  # a gallery of one has a single rank
    return _WIDTH * np.log(np.divide(places, chart.x[0])) / span


def _plot(chart: Curves, lines: Sequence[_Line]) -> PIL.Image.Image:
    size = _ZOOM * (_WIDTH + 2 * _PAD), _ZOOM * (_HEIGHT + 2 * _PAD)
    plot = PIL.Image.new("RGB", size, "white")
    draw, across = PIL.ImageDraw.Draw(plot, "RGBA"), _across(chart, chart.x)

    def placed(xs: ArrayLike, rates: ArrayLike) -> np.ndarray:
        return _ZOOM * (_PAD + np.column_stack([xs, _HEIGHT * (1 - np.divide(rates, 100))]))

    for rate in range(0, 101, 20):
        _stroke(draw, placed([0, _WIDTH], [rate, rate]), _GRID, None, _ZOOM, 1)
    for x in _across(chart, chart.ticks):
        _stroke(draw, placed([x, x], [0, 100]), _GRID, None, _ZOOM, 1)
    name, _, colour, _ = lines[0]
    if len(chart.bands) == 1:  # several would hide the curves
        low, high = (placed(across, edge) for edge in chart.bands[name])
        draw.polygon(np.concatenate([low, high[::-1]]).ravel().tolist(), f"{colour}30")
    for _, values, colour, pattern in reversed(lines):  # the best on top
        _stroke(draw, placed(across, values), colour, pattern, _ZOOM, 2)
    return plot.reduce(_ZOOM)


def _stroke(
    draw: PIL.ImageDraw.ImageDraw, points: np.ndarray, colour: str, pattern: _Pattern, zoom: int, width: int
) -> None:
    pieces = points[None]
    if pattern:
        along = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
        ends = np.arange(0, along[-1], zoom * sum(pattern))[:, None] + [0, zoom * pattern[0]]
        pieces = np.stack([np.interp(ends, along, axis) for axis in points.T], axis=-1)
    for piece in pieces.reshape(len(pieces), 2 * pieces.shape[1]).tolist():
        draw.line(piece, colour, zoom * width)
