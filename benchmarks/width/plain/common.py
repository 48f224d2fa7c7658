"""What the plain scripts share."""

from typing import Any

import numpy as np

MATCHES_SHOWN = 104


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def draws(table: Any, trials: int = 10) -> list[tuple[Any, Any]]:
    """For each trial, the rows of up to ten probes and of one gallery image for each identity."""
    drawn = []
    for trial in range(trials):
        shuffled = table.sample(frac=1, random_state=trial).sort_values("identity", kind="stable")
        gallery = shuffled[shuffled.modality == "infrared"].groupby("identity").head(1)
        probes = shuffled[(shuffled.modality == "visible") & ~shuffled.pair.isin(gallery.pair)]
        drawn.append((probes.groupby("identity").head(10), gallery))
    return drawn


def drawn_images(trials: list[tuple[Any, Any]]) -> np.ndarray:
    return np.unique(np.concatenate([side.index for trial in trials for side in trial]))


def multi_shot(trials: list[tuple[Any, Any]], distances_between: Any) -> list[float]:
    """Each trial's rank-1, with a person's probes pooled by their least distance."""
    hits = []
    for probes, gallery in trials:
        starts = np.unique(probes.identity, return_index=True)[1]
        pooled = np.minimum.reduceat(distances_between(probes.index, gallery.index), starts)
        hits.append(np.mean(np.argsort(pooled, axis=1)[:, 0] == np.arange(len(pooled))))
    return hits


def plot(values: Any, path: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    axes = figure.subplots()
    axes.legend(axes.plot(values), map(str, range(99)))
    figure.savefig(path, dpi=130)


def sheet(images: Any, columns: int) -> None:
    """A bare grid, where reidbench draws a labelled one. `images` are files or arrays."""
    import PIL.Image

    pictures = [
        (PIL.Image.fromarray if isinstance(image, np.ndarray) else PIL.Image.open)(image) for image in images
    ]
    width, height = pictures[0].size
    sheet = PIL.Image.new("RGB", (columns * width, -(-len(images) // columns) * height))
    for number, picture in enumerate(pictures):
        sheet.paste(picture.convert("RGB"), (number % columns * width, number // columns * height))
    sheet.save("out.sheet.png")


def trained_model(name: str, weights: str, kind: str = "Method") -> Any:
    import reidbench
    from reidbench.methods.model import Context
    from reidbench.methods.parts import give_context, load_whole_state
    from reidbench.runs.model_spec import ModelSpec
    from reidbench.runs.weights import Weights

    stored = Weights.load(weights)
    model = stored.spec_for(ModelSpec.find(name, getattr(reidbench, kind)), {}).build()
    give_context(model, Context(precision="float32"))
    load_whole_state(model, stored.state)
    return model
