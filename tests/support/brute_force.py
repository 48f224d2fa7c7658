"""Evaluators written straight from the definitions, sharing no code with the engine."""

from itertools import groupby, permutations, product

import numpy as np


def tie_orders(items):
    """Every order of (distance, is_match) items that sorting by distance allows, as lists of is_match."""
    groups = [[match for _, match in group] for _, group in groupby(sorted(items), key=lambda item: item[0])]
    # Every distinct pattern stands for equally many orders, so each is listed once.
    for choice in product(*(set(permutations(group)) for group in groups)):
        yield [match for group in choice for match in group]


def positions(order):
    return [place for place, match in enumerate(order, 1) if match]


def is_kept(rule, query, item):
    (query_id, query_camera), (identity, camera) = query, item
    if rule == "sysu":
        return not (query_camera == 3 and camera == 2)
    if rule == "market" and identity == -1:
        return False
    return rule == "plain" or (identity, camera) != (query_id, query_camera)


def average_precision(ranks, ap):
    after = [j / rank for j, rank in enumerate(ranks, 1)]
    before = [(j - 1) / (rank - 1) if rank > 1 else 1 for j, rank in enumerate(ranks, 1)]
    return np.mean(after if ap == "step" else after + before)


def query_scores(kept, identity, by_identity, ap):
    """For a query's kept (distance, identity) items: its possible first ranks, list length, AP and INP."""
    images = [(distance, other == identity) for distance, other in kept]
    people = [
        (min(distance for distance, other in kept if other == person), person == identity)
        for person in {other for _, other in kept}
    ]
    counted = people if by_identity else images
    ranks = [positions(order) for order in tie_orders(images)]
    return (
        np.array([positions(order)[0] for order in tie_orders(counted)]),
        len(counted),
        np.mean([average_precision(found, ap) for found in ranks]),
        np.mean([len(found) / found[-1] for found in ranks]),
    )


def summary(queries):
    length = max(query[1] for query in queries)
    cmc = [np.mean([np.mean(query[0] <= k) for query in queries]) for k in range(1, length + 1)]
    metrics = {f"rank{k}": cmc[min(k, length) - 1] for k in (1, 5, 10, 20)}
    metrics |= {"map": np.mean([q[2] for q in queries]), "minp": np.mean([q[3] for q in queries])}
    return metrics | {"nauc": np.mean(cmc)}, cmc


def evaluate(rule, ap, distances, query_ids, gallery_ids, query_cameras, gallery_cameras):
    """The metrics, the CMC and the number of valid queries; None if there are none."""
    queries = []
    for row, query in zip(distances, zip(query_ids, query_cameras, strict=True), strict=True):
        items = zip(row, zip(gallery_ids, gallery_cameras, strict=True), strict=True)
        kept = [(distance, item[0]) for distance, item in items if is_kept(rule, query, item)]
        if any(identity == query[0] for _, identity in kept):
            queries.append(query_scores(kept, query[0], rule in ("sysu", "llcm"), ap))
    return (*summary(queries), len(queries)) if queries else None


def distance_matrix(a, b, metric):
    a, b = np.asarray(a, float), np.asarray(b, float)
    if metric == "euclidean":
        return np.linalg.norm(a[:, None] - b[None], axis=2)
    if metric == "dot":
        return -a @ b.T
    return 1 - a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


def reranked(queries, gallery, metric, k1=20, k2=6, share=0.3):
    points = np.concatenate([queries, gallery])
    squares = distance_matrix(points, points, metric) ** (2 if metric == "euclidean" else 1)
    if metric == "dot":
        squares -= squares.diagonal().min()
        np.fill_diagonal(squares, 0)
    squares /= squares.max(axis=1, keepdims=True)
    order = np.argsort(squares, axis=1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    weights = np.zeros_like(squares)
    for i in range(len(points)):
        core = reciprocal(i, k1)
        smaller = [reciprocal(j, int(np.around(k1 / 2))) for j in core]
        members = list(core.union(*(other for other in smaller if len(other & core) > 2 / 3 * len(other))))
        weights[i, members] = np.exp(-squares[i, members]) / np.exp(-squares[i, members]).sum()
    weights = weights[order[:, :k2]].mean(axis=1)
    count = len(queries)
    shared = np.minimum(weights[:count, None], weights[None, count:]).sum(axis=2)
    return (1 - share) * (1 - shared / (2 - shared)) + share * squares[:count, count:]


def top_match(kept, identity, by_identity=False):
    """The least distance among a query's (distance, identity) items, and the share of them that are right."""
    least = min(kept)[0]
    nearest = [other for distance, other in kept if distance == least]
    return least, np.mean([other == identity for other in (set(nearest) if by_identity else nearest)])


def identification_rate(mated, absent, false_alarm_rate):
    """The best DIR of any threshold. `mated` holds `top_match` pairs, and `absent` least distances."""
    return max(
        np.mean([right * (distance <= threshold) for distance, right in mated])
        for threshold in {-np.inf, *(distance for distance, _ in mated)}
        if np.mean(np.array(absent) <= threshold) <= false_alarm_rate
    )
