"""Equation 3 for one pair at a time, straight from its definition."""

import numpy as np


def variants_of(signature):
    blobs = np.split(signature["blobs"].astype(float), np.cumsum(signature["blob_counts"])[:-1])
    return list(zip(signature["histograms"].astype(float) ** 2, blobs, strict=True))


def blob_distance(probe_blobs, gallery_blobs, kind):
    tops, bottoms, levels = np.abs(probe_blobs[:, None] - gallery_blobs).transpose(2, 0, 1)
    if kind == "centroid":  # SDALF's equation 9; both rows are the centroid's
        return (0.4 * (tops + bottoms) / 256 + 0.6 * np.minimum(1, levels * 0.2 / 10)).min(axis=1).mean()
    costs = np.minimum(1, (tops + bottoms) / 128 + 0.6 * np.minimum(1, levels * 0.2 / 40))
    return (costs.min(axis=1).mean() + costs.min(axis=0).mean()) / 2


def pair_distance(probe, gallery, beta, kind):
    (p, probe_blobs), (q, gallery_blobs) = probe, gallery
    histogram_term = np.sqrt(max(0, 1 - np.sqrt(p * q).sum()))
    if len(probe_blobs) and len(gallery_blobs):
        blob_term = blob_distance(probe_blobs, gallery_blobs, kind)
    else:
        blob_term = float(len(probe_blobs) + len(gallery_blobs) > 0)
    return beta * histogram_term + (1 - beta) * blob_term


def distances(probes, gallery, beta, kind="extent"):
    probes, gallery = ([variants_of(signature) for signature in side] for side in (probes, gallery))
    return np.array(
        [[min(pair_distance(a, b, beta, kind) for a in p for b in g) for g in gallery] for p in probes]
    )
