"""Measure `dense` on real people, beside HOG and the background control.

    python benchmarks/dense.py accuracy|ablation|speed PAIRS.csv [--precision float32]

PAIRS.csv has the training pairs, and test pairs for `paired`. M3SVD must have been fetched.
The ablation uses development data only: those test pairs, and the people of one M3SVD clip.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

import reidbench
from reidbench import EmbeddingMethod, Image, Sample
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.protocol.schema import load_protocol
from reidbench.scoring.intervals import IdentityMeans, difference_interval
from reidbench.scoring.scores import Scores
from reidbench_plugins.background import Background
from reidbench_plugins.dense import Dense
from reidbench_plugins.hog import Hog

DEVELOPMENT_CLIP = "0111_1716"
ABLATIONS = [
    {},
    {"second_backbone": None},
    {"backbone": "resnet50.tv_in1k", "blocks": 3, "size": (128, 64), "second_backbone": None},
    {"centre": False},
    {"remove_templates": False},
    {"leg_weight": 1},
    {"stretch": False},
    {"most_pairs": 30},
]
Change = Callable[[Image], Image]


class TestSet:
    def __init__(self, data: str, protocol: str, trials: int = 1) -> None:
        self.data, self.dataset = data, open_dataset(data)
        self.protocol = load_protocol(protocol).model_copy(update={"trials": trials})
        tested = [entry for entry in self.dataset.entries if entry.split == "test"]
        self.probes = [entry for entry in tested if entry.modality == "visible"]
        self.gallery = [entry for entry in tested if entry.modality == "infrared"]

    def distances(self, method: EmbeddingMethod, change: Change = lambda image: image) -> np.ndarray:
        probes, gallery = (
            method.embed([change(self.dataset.reader.image(entry)) for entry in side])
            for side in (self.probes, self.gallery)
        )
        return cdist(probes, gallery, method.metric)

    def scores(self, distances: np.ndarray) -> Scores:
        return reidbench.score(
            protocol=self.protocol,
            data=self.data,
            distances=distances,
            query_paths=[entry.path for entry in self.probes],
            gallery_paths=[entry.path for entry in self.gallery],
        )


def fitted(train: Sequence[Sample], precision: str, **settings: object) -> Dense:
    method = Dense(**settings)
    method.context.precision = precision
    method.fit(train, [])
    return method


def hide_sides(image: Image) -> Image:
    """Fill the outer quarters with the mean of the rest."""
    pixels, quarter = image.pixels.copy(), image.pixels.shape[1] // 4
    pixels[:, :quarter] = pixels[:, -quarter:] = pixels[:, quarter:-quarter].mean(axis=(0, 1))
    return replace(image, pixels=pixels)


def rank1(scores: Scores, people: set[str] | None) -> IdentityMeans:
    """Of these people's queries alone, against the whole gallery."""
    identities = np.concatenate([trial.identities for trial in scores.trials])
    hits = np.concatenate([trial["rank1"] for trial in scores.per_query])
    kept = np.isin(identities, list(people or identities))
    return IdentityMeans.weighted(identities[kept], hits[None, kept], np.full(kept.sum(), 1 / kept.sum()))


def row(label: str, scores: dict[str, Scores], people: set[str] | None = None) -> None:
    dense, hog, background = (rank1(scores[name], people) for name in ("dense", "hog", "background"))

    def with_interval(value: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]) -> str:
        return f"{100 * value[0]:.1f} ({100 * bounds[0][0]:.1f} to {100 * bounds[1][0]:.1f})"

    cells = [
        with_interval(dense.mean, dense.interval()),
        *(f"{100 * other.mean[0]:.1f}" for other in (hog, background)),
        with_interval(dense.mean - hog.mean, difference_interval(dense, hog, np.array([True]))),
    ]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def accuracy(train: Sequence[Sample], pairs: TestSet, m3svd: TestSet, precision: str) -> None:
    methods = {"dense": fitted(train, precision), "hog": Hog(), "background": Background()}
    others = {entry.identity for entry in m3svd.probes if entry.camera != DEVELOPMENT_CLIP}
    development = {entry.identity for entry in m3svd.probes} - others
    groups = {"all 18": None, "the 7 of the development clip": development, "the other 11": others}
    print("| Rank-1 % | `dense` | `hog` | `background` | `dense` less `hog` |\n|---|---|---|---|---|")
    for label, change in {", sides hidden": hide_sides, "": lambda image: image}.items():
        row(
            f"Pairs{label}",
            {name: pairs.scores(pairs.distances(method, change)) for name, method in methods.items()},
        )
        scores = {name: m3svd.scores(m3svd.distances(method, change)) for name, method in methods.items()}
        for group, people in groups.items():
            row(f"M3SVD, {group}{label}", scores, people)

    # Each clip's probes are answered by a model that was trained on the pairs of the other clips.
    clips = np.array([entry.camera for entry in m3svd.probes])
    distances = np.empty((len(m3svd.probes), len(m3svd.gallery)))
    for clip in np.unique(clips):
        rest = [index for index, entry in enumerate(m3svd.dataset.entries) if entry.camera != clip]
        method = fitted(samples(m3svd.dataset, rest), precision)
        distances[clips == clip] = m3svd.distances(method)[clips == clip]
    for group, people in groups.items():
        row(
            f"M3SVD, {group}, trained on the other clips", scores | {"dense": m3svd.scores(distances)}, people
        )


def ablation(train: Sequence[Sample], pairs: TestSet, m3svd: TestSet, precision: str) -> None:
    probes = np.array([entry.camera == DEVELOPMENT_CLIP for entry in m3svd.probes])
    gallery = np.array([entry.camera == DEVELOPMENT_CLIP for entry in m3svd.gallery])
    clip = TestSet("m3svd", "multi-shot")
    clip.probes, clip.gallery = (
        [entry for entry in side if entry.camera == DEVELOPMENT_CLIP] for side in (clip.probes, clip.gallery)
    )
    print("| Setting | Pairs | Clip |\n|---|---:|---:|")
    for settings in ABLATIONS:
        method = fitted(train, precision, **settings)
        distances = np.full((len(probes), len(gallery)), 3.0)  # further than any cosine distance
        distances[np.ix_(probes, gallery)] = clip.distances(method)
        on_clip = rank1(m3svd.scores(distances), {entry.identity for entry in clip.probes}).mean[0]
        on_pairs = pairs.scores(pairs.distances(method)).metrics["rank1"]
        label = " ".join(f"{name}={value}" for name, value in settings.items()) or "Default"
        print(f"| {label} | {100 * on_pairs:.1f} | {100 * on_clip:.1f} |", flush=True)


def speed(train: Sequence[Sample], pairs: TestSet, m3svd: TestSet, precision: str) -> None:
    started = time.perf_counter()
    method = fitted(train, precision)
    print(f"Fitted on {len(train) // 2} pairs in {time.perf_counter() - started:.0f} s, imports included.")
    images = [pairs.dataset.reader.image(entry) for entry in pairs.probes + pairs.gallery]
    started = time.perf_counter()
    method.embed(images)
    print(f"{len(images) / (time.perf_counter() - started):.0f} crops a second.")


def main() -> None:
    measures = {measure.__name__: measure for measure in (accuracy, ablation, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("pairs")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    pairs, m3svd = TestSet(options.pairs, "paired"), TestSet("m3svd", "multi-shot", trials=200)
    entries = pairs.dataset.entries
    train = samples(pairs.dataset, [index for index, entry in enumerate(entries) if entry.split == "train"])
    measures[options.measure](train, pairs, m3svd, options.precision)


if __name__ == "__main__":
    main()
