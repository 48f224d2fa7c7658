"""Compute distances from signatures, for either kind of method."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from reidbench.errors import UserError
from reidbench.methods.method import EmbeddingMethod, Method
from reidbench.scoring.distances import BlockDistances, Distances, FeatureDistances
from reidbench.scoring.reranking import Reranking


def compares_vectors(method: Method) -> TypeGuard[EmbeddingMethod]:
    return isinstance(method, EmbeddingMethod) and type(method).distances is EmbeddingMethod.distances


def features(signatures: Sequence[np.ndarray]) -> np.ndarray:
    """Stack signatures. An image with fewer vectors repeats its own, which changes no nearest distance."""
    shapes = {np.shape(signature) for signature in signatures}
    if len({shape[-1:] for shape in shapes}) > 1 or not all(len(shape) in (1, 2) for shape in shapes):
        raise UserError(
            f"embed() must give (N, D) or (N, V, D) with one D, and its rows had shapes {sorted(shapes)}."
        )
    if len(shapes) == 1:
        return np.stack(signatures)
    most = max(np.atleast_2d(signature).shape for signature in signatures)
    return np.stack([np.resize(signature, most) for signature in signatures])


def distances(
    method: Method, probes: Sequence[Any], gallery: Sequence[Any], reranking: Reranking | None = None
) -> Distances:
    if compares_vectors(method):
        if reranking:
            from reidbench.scoring.rerank import RerankedDistances

            return RerankedDistances(features(probes), features(gallery), method.metric, options=reranking)
        return FeatureDistances(features(probes), features(gallery), method.metric)

    # Shuffle both lists: manifests are sorted by identity, so a position could reveal a label to the method.
    rng = np.random.default_rng(0)
    columns = rng.permutation(len(gallery))
    mixed_gallery = [gallery[column] for column in columns]

    def block(rows: np.ndarray) -> np.ndarray:
        order = rng.permutation(len(rows))
        mixed = np.asarray(method.distances([probes[row] for row in rows[order]], mixed_gallery))
        if mixed.shape != (len(rows), len(gallery)):
            return mixed  # BlockDistances says what is wrong
        return mixed[np.argsort(order)].take(np.argsort(columns), axis=1)

    return BlockDistances(block, (len(probes), len(gallery)))
