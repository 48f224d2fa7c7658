"""Replacements for IDKL's `utils.eval_sysu`, `utils.eval_regdb` and `utils.eval_llcm`."""

from functools import partial
from typing import Any

import numpy as np

from reidbench.dropin._from_features import Images, Measure, Percentages, score_gallery, score_sysu
from reidbench.scoring.distances import pairwise_distances
from reidbench.scoring.rerank import RerankedDistances
from reidbench.scoring.reranking import Reranking

__all__ = ["eval_llcm", "eval_regdb", "eval_sysu"]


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
    rerank: bool = False,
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
        rerank: Apply k-reciprocal re-ranking, with every image's neighbours taken from the queries alone.

    Returns:
        mAP, and the CMC at ranks 1, 5, 10 and 20, all in percent.
    """
    queries = Images.of("query", query_feats, query_ids, query_cam_ids)
    gallery = Images.of("gallery", gallery_feats, gallery_ids, gallery_cam_ids)
    measure = _measure("cosine", rerank, among_probes=True)
    return score_sysu(queries, gallery, gallery_img_paths, perm, mode, num_shots, num_trials, measure)


def eval_regdb(
    query_feats: Any,
    query_ids: Any,
    query_cam_ids: Any,
    gallery_feats: Any,
    gallery_ids: Any,
    gallery_cam_ids: Any,
    gallery_img_paths: Any,
    rerank: bool = False,
) -> Percentages:
    """Score features by Euclidean distance against the whole gallery, for RegDB or, as `eval_llcm`, LLCM.

    CMC counts identities, where RegDB's usual one counts images. LLCM's own evaluator draws ten galleries.

    Args:
        query_feats: Queries × dimensions.
        query_ids: Each query's identity.
        query_cam_ids: Each query's camera.
        gallery_feats: Gallery images × dimensions.
        gallery_ids: Each gallery image's identity.
        gallery_cam_ids: Each gallery image's camera.
        gallery_img_paths: Ignored.
        rerank: Apply k-reciprocal re-ranking.

    Returns:
        mAP, and the CMC at ranks 1, 5, 10 and 20, all in percent.
    """
    queries = Images.of("query", query_feats, query_ids, query_cam_ids)
    gallery = Images.of("gallery", gallery_feats, gallery_ids, gallery_cam_ids)
    return score_gallery(queries, gallery, _measure("euclidean", rerank))


eval_llcm = eval_regdb
"""The same function as `eval_regdb`, since IDKL scores both data sets in one way."""


def _measure(metric: str, rerank: bool, among_probes: bool = False) -> Measure:
    def reranked(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        options = Reranking(among_probes=among_probes)
        return RerankedDistances(queries, gallery, metric, options=options).matrix()

    return reranked if rerank else partial(pairwise_distances, metric=metric)
