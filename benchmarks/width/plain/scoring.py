"""Score saved features."""

import random
from typing import Any

import numpy as np

from plain.common import draws, unit


def evaluate(distances: Any, data: Any) -> tuple[float, float]:
    """Rank-1 and mAP under the Market rule, by sorting each query's row."""
    ids, cameras, first, precisions = data["gallery_ids"], data["gallery_cameras"], [], []
    for row, identity, camera in zip(distances, data["query_ids"], data["query_cameras"], strict=True):
        order = np.argsort(row)
        same = ids[order] == identity
        ranks = np.flatnonzero(same[~(same & (cameras[order] == camera))]) + 1
        if len(ranks):
            first.append(ranks[0] == 1)
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return np.mean(first), np.mean(precisions)


def score(file: str) -> None:
    data = dict(np.load(file))
    print(evaluate(1 - unit(data["query_features"]) @ unit(data["gallery_features"]).T, data))


def rerank(file: str) -> None:
    """Zhong et al.'s k-reciprocal encoding, on dense matrices."""
    data = dict(np.load(file))
    points, count = (
        unit(np.concatenate([data["query_features"], data["gallery_features"]])),
        len(data["query_ids"]),
    )
    original = 1 - points @ points.T
    original /= original.max(axis=1, keepdims=True)
    weights = _encoded(original, 20, 10)
    jaccard = _jaccard(weights[:count], weights[count:])
    print(evaluate(0.7 * jaccard + 0.3 * original[:count, count:], data))


def _encoded(original: np.ndarray, k1: int, half: int) -> np.ndarray:
    order = np.argsort(original, axis=1)[:, : k1 + 1]

    def reciprocal(item: int, k: int) -> np.ndarray:
        near = order[item, : k + 1]
        return near[(order[near, : k + 1] == item).any(axis=1)]

    weights, smaller = np.zeros_like(original), [set(reciprocal(item, half)) for item in range(len(original))]
    for item in range(len(original)):
        core = set(reciprocal(item, k1))
        members = list(
            core.union(*(smaller[j] for j in core if 3 * len(smaller[j] & core) > 2 * len(smaller[j])))
        )
        weights[item, members] = np.exp(-original[item, members]) / np.exp(-original[item, members]).sum()
    return np.stack([weights[near[:6]].mean(axis=0) for near in order])


def _jaccard(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(others.T)
    shared = np.array([np.minimum(row[row > 0, None], columns[row > 0]).sum(axis=0) for row in rows])
    return 1 - shared / (2 - shared)


def pseudo_labels(file: str) -> None:
    """DBSCAN on the Jaccard distances of the same encoding."""
    from sklearn.cluster import DBSCAN

    points = unit(np.load(file)["gallery_features"])
    weights = _encoded(2 - 2 * points @ points.T, 29, 15)
    print(
        DBSCAN(0.6, min_samples=4, metric="precomputed").fit_predict(_jaccard(weights, weights).clip(0)).max()
    )


def sysu(file: str) -> None:
    """Ye's ten all-search trials: one gallery image for each identity and colour camera."""
    data = np.load(file)
    vectors, folders = unit(data["features"]), {}
    for row, path in enumerate(data["paths"].tolist()):
        folders.setdefault((int(path[5:9]), int(path[3])), []).append(row)
    ids, cameras = np.empty((2, len(vectors)), int)
    for (identity, camera), rows in folders.items():
        ids[rows], cameras[rows] = identity, camera
    queries, scores = np.flatnonzero(np.isin(cameras, (3, 6))), []
    for trial in range(10):
        choose = random.Random(trial).choice
        gallery = [choose(rows) for (_, camera), rows in sorted(folders.items()) if camera not in (3, 6)]
        distances, results = 1 - vectors[queries] @ vectors[gallery].T, []
        for query, order in zip(queries, np.array(gallery)[np.argsort(distances)], strict=True):
            kept = order[cameras[order] != 2] if cameras[query] == 3 else order
            if len(ranks := np.flatnonzero(ids[kept] == ids[query]) + 1):
                results.append((ranks[0] == 1, np.mean(np.arange(1, len(ranks) + 1) / ranks)))
        scores.append(np.mean(results, axis=0))
    print(np.mean(scores, axis=0))


def tracks(file: str) -> None:
    """Average the six frames of each track, and rank the thermal tracks for each colour one."""
    data = dict(np.load(file))
    order = np.argsort(data["tracks"], kind="stable").reshape(-1, 6)
    vectors, first = unit(data["features"][order].mean(axis=1)), order[:, 0]
    colour = data["modalities"][first] == "visible"
    labels = {
        f"{side}_{name}": data[name][first[chosen]]
        for side, chosen in (("query", colour), ("gallery", ~colour))
        for name in ("ids", "cameras")
    }
    print(evaluate(1 - vectors[colour] @ vectors[~colour].T, labels))


def open_set(file: str) -> None:
    """Twenty trials that leave half of the people out, and DIR with a bootstrap over the people."""
    import pandas as pd

    data, rng, outcomes = dict(np.load(file)), np.random.default_rng(0), []
    vectors = unit(data["features"])
    table = pd.DataFrame({"identity": data["ids"], "modality": data["modalities"]})
    for probes, gallery in draws(table.assign(pair=table.index), 20):
        gallery = gallery.sample(frac=0.5, random_state=rng)
        people, starts = np.unique(probes.identity, return_index=True)
        pooled = np.minimum.reduceat(1 - vectors[probes.index] @ vectors[gallery.index].T, starts)
        right = gallery.identity.to_numpy()[pooled.argmin(axis=1)] == people
        outcomes.append((pooled.min(axis=1), right, np.isin(people, gallery.identity)))
    nearest, right, mated = (np.stack(column, axis=1) for column in zip(*outcomes, strict=True))

    def rates(people: Any) -> np.ndarray:
        drawn, present = nearest[people], mated[people]
        thresholds = np.quantile(drawn[~present], (0.01, 0.1))
        return (drawn[right[people]] < thresholds[:, None]).sum(axis=1) / present.sum()

    resampled = [rates(rng.integers(len(nearest), size=len(nearest))) for _ in range(2000)]
    print(rates(slice(None)), np.quantile(resampled, (0.025, 0.975), axis=0))
