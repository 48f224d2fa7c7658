"""Losses, point charts and a translation's stages. None uses pyplot, which holds the caller's figures."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from reidbench._util.files import atomic_file
from reidbench.data.image import Image
from reidbench.report.charts import Dots, Scatter, Style
from reidbench.report.table import one_line

if TYPE_CHECKING:
    from reidbench.methods.model import Curves

MARKERS = "osD^vPX"
_LOSS = "Weighted loss"
_STAGES = {"segmentation": "Ŝ: object temperatures", "contrast": "R̂: contrasts", "thermal": "B̂: thermal"}


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    with atomic_file(path) as scratch:
        figure.savefig(scratch, format="png", dpi=dpi, metadata={"Software": None})


def save_for_print(figure: Figure, path: Path) -> None:
    """Write a PDF, SVG or PNG, as the file's name says, with no margin around the figure."""
    kind = path.suffix[1:].lower()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with rc_context({"pdf.fonttype": 42}), atomic_file(path) as scratch:
        figure.savefig(scratch, format=kind, dpi=300, metadata=undated, bbox_inches="tight", pad_inches=0.02)


def escaped_text(text: str, letters_on_a_line: int = 1000) -> str:
    """Keep matplotlib from reading a name as mathematics, or from hiding one that starts with `_`."""
    escaped = fill(one_line(text), letters_on_a_line).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def grid_of(panels: int) -> tuple[int, int]:
    """Return how many panels to put across and down, with at most three across."""
    across = min(panels, 3)
    return across, math.ceil(panels / across)


def save_losses(curves: Curves, title: str, path: Path) -> None:
    """Draw a panel for each stage of training, and for its validation and its clusters."""
    panels = [panel for stage, series in curves.items() for panel in _panels(stage, series)]
    across, down = grid_of(len(panels))
    figure = Figure(figsize=(5.5 * across, 4 * down), layout="constrained")
    figure.suptitle(escaped_text(title))
    for number, (stage, y_label, names) in enumerate(panels, 1):
        axes, series = figure.add_subplot(down, across, number), curves[stage]
        is_loss = y_label == _LOSS
        for name in names:
            steps = series["step"][-len(series[name]) :]
            axes.plot(steps, series[name], marker=None if is_loss else "o", label=escaped_text(name))
        is_logarithmic = is_loss and all(min(series[name]) > 0 for name in names)
        axes.set(title=escaped_text(stage), xlabel="Step", ylabel=y_label)
        axes.set_yscale("log" if is_logarithmic else "linear")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    save_figure(figure, path)


def _panels(stage: str, series: Mapping[str, object]) -> list[tuple[str, str, list[str]]]:
    """Return the stage, the label of the y axis and the names of the curves, for each panel."""
    names = [name for name in series if name != "step"]
    if not stage.endswith(" clusters"):
        return [(stage, "Score (%)" if stage.endswith(" validation") else _LOSS, names)]
    agreements = [name for name in names if name.endswith(" agreement")]
    counts = stage, "Count", [name for name in names if name not in agreements]
    return [counts, (stage, "Adjusted Rand index", agreements)] if agreements else [counts]


def save_points(chart: Scatter | Dots, title: str, path: Path, styles: Mapping[str, Style]) -> None:
    figure = _scatter(chart, styles) if isinstance(chart, Scatter) else _dots(chart, styles)
    figure.suptitle(escaped_text(title), fontsize=11)
    save_figure(figure, path)


def _scatter(chart: Scatter, styles: Mapping[str, Style]) -> Figure:
    """Names stand in a column, each with a line to its point, so that points which lie close stay apart."""
    figure = Figure(figsize=(8, max(4.6, 0.4 * len(chart.rows))), layout="constrained")
    axes = figure.subplots()
    for number, (name, point) in enumerate(sorted(chart.rows.items(), key=lambda row: row[1][1])):
        colour = styles[name].colour
        axes.plot(*point, MARKERS[number % len(MARKERS)], color=colour, fillstyle="none", markeredgewidth=1.5)
        place = (1.04, 1 - (number + 0.5) / len(chart.rows))
        line = {"arrowstyle": "-", "color": "grey", "linestyle": ":", "relpos": (0, 0.5), "shrinkB": 4}
        label = escaped_text(name, 32)
        axes.annotate(label, point, place, textcoords="axes fraction", arrowprops=line, va="center", size=9)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    return figure


def _dots(chart: Dots, styles: Mapping[str, Style]) -> Figure:
    names = list(chart.rows)
    figure = Figure(figsize=(3 + 2.4 * len(chart.panels), 1.4 + 0.35 * len(names)), layout="constrained")
    grid = figure.subplots(1, len(chart.panels), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (axes, heading) in enumerate(zip(grid, chart.panels, strict=True)):
        for number, (name, values) in enumerate(chart.rows.items()):
            axes.plot(values[panel], [number] * len(values[panel]), "o", color=styles[name].colour, alpha=0.7)
        axes.set_title(escaped_text(heading), fontsize=10)
        axes.grid(alpha=0.3)
    grid[0].set_yticks(range(len(names)), [escaped_text(name, 40) for name in names])
    grid[0].invert_yaxis()
    figure.supxlabel(chart.x_label, fontsize=10)
    return figure


def save_panel(colour: Image, maps: Mapping[str, np.ndarray], unit: str, path: Path) -> None:
    """Draw the colour image, then each map with its colour bar. Contrasts have a separate scale."""
    levels = [values for name, values in maps.items() if name != "contrast"]
    height, width = levels[0].shape
    across = float(np.clip(3.6 * width / height, 1.4, 5)) + 1
    figure = Figure(figsize=(across * (len(maps) + 1), 4.1), layout="constrained")
    first, *others = figure.subplots(1, len(maps) + 1, subplot_kw={"xticks": [], "yticks": []})
    first.imshow(colour.pixels)
    first.set_title("A: colour", fontsize=10)
    for axes, (name, values) in zip(others, maps.items(), strict=True):
        low, high, colours = min(map(np.min, levels)), max(map(np.max, levels)), "inferno"
        if name == "contrast":
            high = max(float(np.abs(values).max()), 1e-6)
            low, colours = -high, "coolwarm"
        figure.colorbar(axes.imshow(values, colours, vmin=low, vmax=high), ax=axes, label=unit, shrink=0.8)
        axes.set_title(escaped_text(_STAGES.get(name, name)), fontsize=10)
    save_figure(figure, path)
