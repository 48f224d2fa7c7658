"""The charts of translation and detection boards, as PNG files."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure

from reidbench.report.charts import Dots, Scatter, Style
from reidbench.report.pictures.plots import escaped_text, save_figure

_MARKERS = "osD"


def save_points(chart: Scatter | Dots, title: str, path: Path, styles: Mapping[str, Style]) -> None:
    figure = _scatter(chart, styles, title) if isinstance(chart, Scatter) else _dots(chart, styles, title)
    save_figure(figure, path)


def _scatter(chart: Scatter, styles: Mapping[str, Style], title: str) -> Figure:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, point in chart.rows.items():
        colour, shape = styles[name]
        label = escaped_text(fill(name, 36))
        axes.plot(*point, _MARKERS[shape], color=colour, markersize=8, markeredgecolor="white", label=label)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.set_title(escaped_text(title), fontsize=11)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize=8, frameon=False)
    return figure


def _dots(chart: Dots, styles: Mapping[str, Style], title: str) -> Figure:
    names = list(chart.rows)
    figure = Figure(figsize=(3 + 2.4 * len(chart.panels), 1.4 + 0.35 * len(names)), layout="constrained")
    grid = figure.subplots(1, len(chart.panels), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (axes, heading) in enumerate(zip(grid, chart.panels, strict=True)):
        for number, (name, values) in enumerate(chart.rows.items()):
            axes.plot(values[panel], [number] * len(values[panel]), "o", color=styles[name].colour, alpha=0.7)
        axes.set_title(escaped_text(heading), fontsize=10)
        axes.grid(alpha=0.3)
    grid[0].set_yticks(range(len(names)), [escaped_text(fill(name, 40)) for name in names])
    grid[0].invert_yaxis()
    figure.supxlabel(chart.x_label, fontsize=10)
    figure.suptitle(escaped_text(title), fontsize=11)
    return figure
