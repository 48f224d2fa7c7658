"""Replacements for SAAI's `utils.eval_sysu` and `utils.eval_regdb`, with the same signatures and results."""

from functools import partial
from typing import Any

import numpy as np

from reidbench.dropin._from_features import Images, Measure, Percentages, score_gallery, score_sysu
from reidbench.scoring.distances import pairwise_distances
from reidbench.scoring.neighbours import nearest_in_block
from reidbench.scoring.validation import check_count

__all__ = ["eval_regdb", "eval_sysu"]


def eval_sysu(
    query_feats: Any,
    query_ids: Any,
    query_cam_ids: Any,
    gallery_feats: Any,
    gallery_ids: Any,
    gallery_cam_ids: Any,
    gallery_img_paths: Any,
    perm: Any,
    mode: str = "all",
    num_shots: int = 1,
    num_trials: int = 10,
    aim: bool = True,
    k1: int = 30,
    k2: int = 6,
) -> Percentages:
    """Score features by cosine distance, under SYSU-MM01's official draws.

    Args:
        query_feats: Queries × dimensions.
        query_ids: Each query's identity.
        query_cam_ids: Each query's camera.
        gallery_feats: Gallery images × dimensions.
        gallery_ids: Each gallery image's identity.
        gallery_cam_ids: Each gallery image's camera.
        gallery_img_paths: Each gallery image's path, which ends like `cam1/0006/0001.jpg`.
        perm: The array `rand_perm_cam`, as `scipy.io.loadmat` reads it.
        mode: "all" or "indoor".
        num_shots: The gallery images of each identity in each camera.
        num_trials: How many of the ten draws to average.
        aim: Re-rank by SAAI's affinity inference.
        k1: The nearest gallery images that an affinity vector keeps.
        k2: The nearest gallery images over which a gallery image's affinities are averaged.

    Returns:
        mAP, and the CMC at ranks 1, 5, 10 and 20, all in percent.
    """
    queries = Images.of("query", query_feats, query_ids, query_cam_ids)
    gallery = Images.of("gallery", gallery_feats, gallery_ids, gallery_cam_ids)
    measure = _measure(aim, k1, k2)
    return score_sysu(queries, gallery, gallery_img_paths, perm, mode, num_shots, num_trials, measure)


def eval_regdb(
    query_feats: Any,
    query_ids: Any,
    query_cam_ids: Any,
    gallery_feats: Any,
    gallery_ids: Any,
    gallery_cam_ids: Any,
    gallery_img_paths: Any,
    k1: int = 8,
    k2: int = 2,
    aim: bool = False,
) -> Percentages:
    """Score features by cosine distance. CMC counts identities, where RegDB's usual one counts images.

    Args:
        query_feats: Queries × dimensions.
        query_ids: Each query's identity.
        query_cam_ids: Each query's camera.
        gallery_feats: Gallery images × dimensions.
        gallery_ids: Each gallery image's identity.
        gallery_cam_ids: Each gallery image's camera.
        gallery_img_paths: Ignored.
        k1: The nearest gallery images that an affinity vector keeps.
        k2: The nearest gallery images over which a gallery image's affinities are averaged.
        aim: Re-rank by SAAI's affinity inference.

    Returns:
        mAP, and the CMC at ranks 1, 5, 10 and 20, all in percent.
    """
    queries = Images.of("query", query_feats, query_ids, query_cam_ids)
    gallery = Images.of("gallery", gallery_feats, gallery_ids, gallery_cam_ids)
    return score_gallery(queries, gallery, _measure(aim, k1, k2))


def _measure(aim: bool, k1: int, k2: int) -> Measure:
    if aim:
        return partial(_affinity_distances, k1=k1, k2=k2)
    return partial(pairwise_distances, metric="cosine")


def _affinity_distances(queries: np.ndarray, gallery: np.ndarray, k1: int, k2: int) -> np.ndarray:
    """Add to the cosine distance of two images that of their affinities to the gallery (Fang et al. 2023)."""
    check_count("k1", k1, len(gallery))
    check_count("k2", k2)
    across, within = (pairwise_distances(side, gallery, "cosine") for side in (queries, gallery))

    def affinities(distances: np.ndarray) -> np.ndarray:
        return np.where(distances <= np.partition(distances, k1 - 1)[:, k1 - 1 : k1], 1 - distances, 0)

    of_gallery, neighbours = affinities(within), nearest_in_block(within, min(k1, k2)).indices
    expanded = sum(of_gallery[column] for column in neighbours.T)  # a mean would have the same direction
    return across + pairwise_distances(affinities(across), expanded, "cosine")
