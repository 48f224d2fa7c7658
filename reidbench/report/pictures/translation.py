"""Pictures of translations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from reidbench.data.image import Image
from reidbench.report.pictures.plots import escaped_text, save_figure
from reidbench.report.pictures.sheets import Tile, save_sheet

_TITLES = {"segmentation": "Ŝ: object temperatures", "contrast": "R̂: contrasts", "thermal": "B̂: thermal"}
_BLIND_SHOWN = 6


def save_panel(colour: Image, maps: Mapping[str, np.ndarray], unit: str, path: Path) -> None:
    """The colour image, then each map with its colour bar. Contrasts have a scale of their own."""
    levels = [values for name, values in maps.items() if name != "contrast"]
    height, width = levels[0].shape
    across = float(np.clip(3.6 * width / height, 1.4, 5)) + 1
    count = len(maps) + 1
    figure = Figure(figsize=(across * count, 4.1), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.set_axis_off()
    panels[0].imshow(colour.pixels)
    panels.pop(0).set_title("A: colour", fontsize=10)
    for axes, (name, values) in zip(panels, maps.items(), strict=True):
        low, high, colours = min(map(np.min, levels)), max(map(np.max, levels)), "inferno"
        if name == "contrast":
            high = max(float(np.abs(values).max()), 1e-6)
            low, colours = -high, "coolwarm"
        figure.colorbar(axes.imshow(values, colours, vmin=low, vmax=high), ax=axes, label=unit, shrink=0.8)
        axes.set_title(escaped_text(_TITLES.get(name, name)), fontsize=10)
    save_figure(figure, path)


def save_samples(
    shown: Sequence[tuple[Image, Image, np.ndarray | None, np.ndarray]], title: str, path: Path
) -> None:
    """Each row: the colour image, the real thermal one, the output for the true T, and some variants."""
    rows = []
    for colour, truth, informed, blind in shown:
        made = [] if informed is None else [("true T", informed)]
        made += [(f"variant {number}", values) for number, values in enumerate(blind[:_BLIND_SHOWN], 1)]
        tiles = [Tile(Image.from_celsius(values, truth.calibrated), label) for label, values in made]
        rows.append([Tile(colour, "colour"), Tile(truth, "truth"), *tiles])
    save_sheet(rows, path, title)
