"""Pictures of translations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from reidbench.data.image import Image
from reidbench.report.pictures.drawing import Tile, save_sheet
from reidbench.report.pictures.plots import escaped_text, save_figure

if TYPE_CHECKING:
    from reidbench.tasks.translation.pairs import Draw, Pair

_TITLES = {"segmentation": "Ŝ: object temperatures", "contrast": "R̂: contrasts", "thermal": "B̂: thermal"}
_VARIANTS_SHOWN = 4
_SCENE_HEIGHT, _CROP_HEIGHT = 240, 128


def save_panel(colour: Image, maps: Mapping[str, np.ndarray], unit: str, path: Path) -> None:
    """Draw the colour image, then each map with its colour bar. Contrasts have a separate scale."""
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


def save_comparison(pairs: Sequence[Pair], sources: Mapping[str, Draw], title: str, path: Path) -> None:
    """Each row has a colour image, the real thermal one, and what each source draws for it."""
    rows = []
    for pair in pairs:
        drawn = []
        for name, draw in sources.items():
            (drawing,) = draw([pair])
            drawn.append((name, drawing.output))
            if drawing.at_true_temperatures is not None:
                drawn.append(("given the true T", drawing.at_true_temperatures))
            if drawing.variants is not None and (drawing.variants != drawing.output).any():
                shown = enumerate(drawing.variants[:_VARIANTS_SHOWN], 1)
                drawn += [(f"variant {number}", values) for number, values in shown]
        tiles = [Tile(Image(values, "infrared", pair.truth.calibrated), label) for label, values in drawn]
        rows.append([Tile(pair.colour, Path(pair.entry.path).name), Tile(pair.truth, "real"), *tiles])
    height, width = pairs[0].truth.pixels.shape
    save_sheet(rows, path, title, _SCENE_HEIGHT if width > height else _CROP_HEIGHT)
