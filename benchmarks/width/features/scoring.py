"""Score saved features."""

from collections.abc import Callable

import numpy as np
from plain import scoring as plain

import reidbench
from features.feature import HERE, Feature, inputs


def _pool(
    unit: str, sizes: tuple[int, ...], maker: str, protocol: str, script: Callable[[str], None]
) -> Feature:
    return Feature(
        unit,
        sizes,
        lambda n: getattr(inputs(), maker)(HERE / "f.npz", n),
        lambda n: f"score f.npz --protocol {protocol} --as-given size",
        lambda n: reidbench.score("f.npz", protocol=protocol, as_given="size"),
        lambda n: script("f.npz"),
    )


FEATURES = {
    "score --rule market": Feature(
        "queries",
        (200, 5_000),
        lambda n: inputs().features(HERE / "f.npz", n, round(4.72 * n)),
        lambda n: "score f.npz --rule market",
        lambda n: reidbench.score("f.npz", rule="market"),
        lambda n: plain.score("f.npz"),
    ),
    "score --rerank": Feature(
        "queries",
        (200, 4_000),
        lambda n: inputs().features(HERE / "f.npz", n, n),
        lambda n: "score f.npz --rule market --rerank",
        lambda n: reidbench.score("f.npz", rule="market", rerank=True),
        lambda n: plain.rerank("f.npz"),
    ),
    "pseudo_labels": Feature(
        "images",
        (400, 10_000),
        lambda n: inputs().features(HERE / "f.npz", 1, n),
        None,
        lambda n: reidbench.pseudo_labels(np.load("f.npz")["gallery_features"]),
        lambda n: plain.pseudo_labels("f.npz"),
    ),
    "score --protocol sysu-all-ye": _pool("identities", (10, 96), "sysu_pool", "sysu-all-ye", plain.sysu),
    "score --protocol tracks": _pool("identities", (20, 2_000), "track_pool", "tracks", plain.tracks),
    "score --protocol open-set": _pool("identities", (20, 2_000), "image_pool", "open-set", plain.open_set),
}
