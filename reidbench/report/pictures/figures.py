"""The figures that papers print: histograms of distances, and a t-SNE of the features."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reidbench._util.files import optional_write
from reidbench._util.progress import notice
from reidbench.report.pictures.plots import escaped_text, save_figure, save_for_print
from reidbench.runs.scored_trial import PairDistances, Points, ScoredTrial

_SIZE = (4.6, 3.4)  # inches, a little over one column of a paper
_MOST_BINS = 60
_FEWEST_POINTS = 4
_MARKERS = {"visible": "o", "infrared": "^", "gallery": "o", "query": "^"}


def save_figures(scored: ScoredTrial, title: str, stem: Path) -> dict[str, Path]:
    """Write STEM.distances and STEM.tsne, each as PDF and PNG. Return the paths by name."""
    files: dict[str, Path] = {}
    with optional_write("The record is saved."):
        files |= _save("distances", lambda axes: draw_histograms(axes, scored.pair_distances()), title, stem)
        points = scored.points()
        if points is None:
            notice("There is no t-SNE: it needs features, and this result has only distances.")
        elif len(np.unique(points.vectors, axis=0)) < _FEWEST_POINTS:
            notice(f"There is no t-SNE: it needs at least {_FEWEST_POINTS} different features.")
        else:
            files |= _save("tsne", lambda axes: draw_tsne(axes, points), title, stem)
    return files


def draw_histograms(axes: Axes, pairs: PairDistances) -> None:
    """Each histogram has an area of 1, since pairs of different people far outnumber the others."""
    kinds = {"Same person": (pairs.same, "tab:blue"), "Different people": (pairs.different, "tab:orange")}
    count = int(np.clip(2 * np.sqrt(len(pairs.same)), 10, _MOST_BINS))
    edges = np.histogram_bin_edges(np.concatenate([pairs.same, pairs.different], dtype=np.float64), count)
    for name, (values, colour) in kinds.items():
        if len(values):
            mean = values.mean(dtype=np.float64)
            label = f"{name}: {len(values):,} pairs, mean {mean:.3g}"
            density = np.histogram(values, edges, density=True)[0]
            axes.stairs(density, edges, fill=True, alpha=0.55, color=colour, label=label)
            axes.axvline(mean, color=colour, linestyle="--", linewidth=1, ymax=0.8)
    axes.set_xlabel("Distance across modalities" if pairs.cross_modality else "Distance")
    axes.set(ylabel="Density", ylim=(0, 1.25 * axes.get_ylim()[1]))  # room for the legend
    axes.legend(loc="upper left", fontsize=8, frameon=False)


def draw_tsne(axes: Axes, points: Points) -> None:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(points.vectors) - 1) / 3)
    start = "pca" if points.vectors.shape[1] > 1 else "random"
    places = TSNE(perplexity=perplexity, init=start, random_state=0).fit_transform(points.vectors)
    people, colours = np.unique(points.identities, return_inverse=True)
    keys = []
    for modality in np.unique(points.modalities).tolist():
        is_shown, marker = points.modalities == modality, _MARKERS.get(modality, "s")
        shades = colormaps["tab10"](colours[is_shown])
        x, y = places[is_shown].T
        axes.scatter(x, y, c=shades, marker=marker, s=20, edgecolors="white", linewidths=0.3)
        keys.append(Line2D([], [], marker=marker, linestyle="", color="grey", label=modality.capitalize()))
    axes.set(xticks=[], yticks=[], xlabel=f"t-SNE of {len(people)} people, each in one colour")
    axes.legend(
        handles=keys, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False, handletextpad=0
    )


def _save(name: str, draw: Callable[[Axes], None], title: str, stem: Path) -> dict[str, Path]:
    figure = Figure(figsize=_SIZE, layout="constrained")
    draw(figure.subplots())
    heading = figure.suptitle(escaped_text(title, 64), fontsize=9)
    png, pdf = Path(f"{stem}.{name}.png"), Path(f"{stem}.{name}.pdf")
    save_figure(figure, png, dpi=200)
    heading.set_text("")  # a paper gives it a caption instead
    save_for_print(figure, pdf)
    return {name: png, f"{name}-pdf": pdf}
