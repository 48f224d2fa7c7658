"""The preview of synthetic frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidbench.augmentation.yolo import Frame
from reidbench.report.plots import save_figure


def save_preview(
    real: Sequence[Frame], made: Sequence[Frame], walks: Sequence[np.ndarray], path: Path
) -> None:
    """Real frames above synthetic ones, then strips that go from one real person to another."""
    figure = Figure(figsize=(14, 9.6), layout="constrained")
    rows = figure.subfigures(4, height_ratios=(3, 3, 3, 1.5))
    kinds = (("Real", real, True), ("Synthetic", made, True), ("Synthetic, without boxes", made, False))
    for row, (title, frames, boxed) in zip(rows, kinds, strict=False):
        row.suptitle(title)
        for axes, frame in zip(row.subplots(1, len(frames), squeeze=False)[0], frames, strict=True):
            pixels, boxes = frame.read()
            _show(axes, pixels)
            for start, end in boxes.reshape(-1, 2, 2) if boxed else ():
                axes.add_patch(
                    Rectangle(start - 0.5, *(end - start), fill=False, color="lime", linewidth=0.6)
                )
    rows[-1].suptitle("Each strip: a real person, the new people on the way to a second, and that second")
    for axes, walk in zip(rows[-1].subplots(1, len(walks), squeeze=False)[0], walks, strict=True):
        _show(axes, walk)
    save_figure(figure, path)


def _show(axes: Axes, pixels: np.ndarray) -> None:
    axes.imshow(pixels, "gray", vmin=0, vmax=255)
    axes.set_axis_off()
