"""Search a gallery of files. What was worked out for one query is kept for the next."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.hashing import digest
from reidbench.method import Method
from reidbench.progress import notice
from reidbench.runs.cache import CacheEntry
from reidbench.runs.comparing import compares_vectors, features, top_matches
from reidbench.runs.setup import Ready
from reidbench.runs.signatures import describe
from reidbench.scoring.neighbours import Neighbours, VectorIndex

_INDEX = "index.npz"
_SHORTLIST = 200  # at least; ten for each match asked for


def search_gallery(
    ready: Ready[Method], probes: Dataset, gallery: Dataset, k: int, approximate: bool
) -> Neighbours:
    method = ready.model

    def signatures(dataset: Dataset, indices: Sequence[int] | None = None) -> list[Any]:
        indices = range(len(dataset.entries)) if indices is None else indices
        keep_all = dataset is gallery and not compares_vectors(method)  # an index holds vectors already
        return describe(method, ready.key, dataset, indices, keep_all).of(indices)

    queries = signatures(probes)
    key = ready.key and digest(ready.key, gallery.entries[0].modality, gallery.content_keys, approximate)
    if compares_vectors(method):
        index = _kept_index(
            key, lambda: VectorIndex.build(features(signatures(gallery)), method.metric, approximate)
        )
        return index.search(features(queries), k)
    if not approximate:
        return top_matches(method, queries, signatures(gallery), k)

    def coarse(described: list[Any]) -> np.ndarray:
        vectors = [vector for signature in described if (vector := method.coarse(signature)) is not None]
        if len(vectors) < len(described):
            raise UserError(f"{type(method).__name__} gives no coarse vectors to index. Drop --approximate.")
        return features(vectors)

    coarse_queries = coarse(queries)
    index = _kept_index(key, lambda: VectorIndex.build(coarse(signatures(gallery)), "euclidean", approximate))
    shortlists = index.search(coarse_queries, max(_SHORTLIST, 10 * k)).indices
    needed = np.unique(shortlists).tolist()
    by_image = dict(zip(needed, signatures(gallery, needed), strict=True))
    found = [
        top_matches(method, [query], [by_image[image] for image in shortlist], k)
        for query, shortlist in zip(queries, shortlists.tolist(), strict=True)
    ]
    distances, places = map(np.concatenate, zip(*found, strict=True))
    return Neighbours(distances, np.take_along_axis(shortlists, places, axis=1))


def _kept_index(key: str | None, build: Callable[[], VectorIndex]) -> VectorIndex:
    entry = CacheEntry("indexes", key)
    for path in entry.files(_INDEX):
        try:
            return VectorIndex.load(path)
        except UserError:
            notice(f"The cached index {path} is damaged, and is built again.")
    index = build()
    entry.keep(_INDEX, index.save)
    return index
