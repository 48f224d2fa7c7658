"""Loss curves, and what all matplotlib figures share. They avoid pyplot, to leave a caller's alone."""

from pathlib import Path

from matplotlib.figure import Figure

from reidbench._util.files import atomic_file
from reidbench.methods.model import Curves


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_file(path) as scratch:
        figure.savefig(scratch, format="png", dpi=130, metadata={"Software": None})


def escaped_text(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics, or from hiding one that starts with `_`."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped


def save_losses(curves: Curves, title: str, path: Path) -> None:
    """A panel for each stage of training."""
    figure = Figure(figsize=(5.5 * len(curves), 4), layout="constrained")
    figure.suptitle(escaped_text(title))
    for axes, (stage, losses) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        named = {name: values for name, values in losses.items() if name != "step"}
        is_scores = stage.endswith(" validation")
        marker = "o" if is_scores else None  # there may be only one validation
        for name, values in named.items():
            axes.plot(losses["step"][-len(values) :], values, marker=marker, label=escaped_text(name))
        positive = all(min(values) > 0 for values in named.values())
        axes.set(
            title=escaped_text(stage),
            xlabel="Step",
            ylabel="Score (%)" if is_scores else "Weighted loss",
            yscale="log" if positive and not is_scores else "linear",
        )
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    save_figure(figure, path)
