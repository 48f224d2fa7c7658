"""Replacements for the field's evaluation functions, with the same signatures and results.

These take a distance matrix, as Ye's code and torchreid do. Those of `saai` and `idkl` take features.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.protocol.rules import RULES, Rule
from reidbench.scoring.distances import MatrixDistances
from reidbench.scoring.inputs.arrays import ground_truth_in
from reidbench.scoring.inputs.checks import is_far_below_chance, suspect_labels, unknown_cameras
from reidbench.scoring.ranking import rank_trials, whole_trial
from reidbench.scoring.scores import summarise
from reidbench.scoring.validation import check_count, refuse_out_of_memory

__all__ = ["eval_llcm", "eval_regdb", "eval_sysu", "evaluate_rank"]

CmcMapMinp = tuple[np.ndarray, float, float]


def eval_sysu(
    distmat: Any, q_pids: Any, g_pids: Any, q_camids: Any, g_camids: Any, max_rank: int = 20
) -> CmcMapMinp:
    """Score a distance matrix under SYSU-MM01's rule.

    Args:
        distmat: Queries × gallery distances.
        q_pids: Each query's identity.
        g_pids: Each gallery image's identity.
        q_camids: Each query's camera, numbered from 1.
        g_camids: Each gallery image's camera, numbered from 1.
        max_rank: The length of the CMC curve.

    Returns:
        The CMC curve up to `max_rank`, mAP and mINP, all as fractions.
    """
    return _evaluate(RULES["sysu"], max_rank, distmat, q_pids, g_pids, q_camids, g_camids)


def eval_llcm(
    distmat: Any, q_pids: Any, g_pids: Any, q_camids: Any, g_camids: Any, max_rank: int = 20
) -> CmcMapMinp:
    """Score a distance matrix under LLCM's rule.

    Args:
        distmat: Queries × gallery distances.
        q_pids: Each query's identity.
        g_pids: Each gallery image's identity.
        q_camids: Each query's camera.
        g_camids: Each gallery image's camera.
        max_rank: The length of the CMC curve.

    Returns:
        The CMC curve up to `max_rank`, mAP and mINP, all as fractions.
    """
    return _evaluate(RULES["llcm"], max_rank, distmat, q_pids, g_pids, q_camids, g_camids)


def eval_regdb(distmat: Any, q_pids: Any, g_pids: Any, max_rank: int = 20) -> CmcMapMinp:
    """Score a distance matrix with no gallery image excluded, as for RegDB.

    Args:
        distmat: Queries × gallery distances.
        q_pids: Each query's identity.
        g_pids: Each gallery image's identity.
        max_rank: The length of the CMC curve.

    Returns:
        The CMC curve up to `max_rank`, mAP and mINP, all as fractions.
    """
    return _evaluate(RULES["plain"], max_rank, distmat, q_pids, g_pids)


def evaluate_rank(
    distmat: Any,
    q_pids: Any,
    g_pids: Any,
    q_camids: Any,
    g_camids: Any,
    max_rank: int = 50,
    use_metric_cuhk03: bool = False,
    use_cython: bool = True,
) -> tuple[np.ndarray, float]:
    """Score a distance matrix as torchreid does. As there, drop the junk identity −1 beforehand.

    Args:
        distmat: Queries × gallery distances.
        q_pids: Each query's identity.
        g_pids: Each gallery image's identity.
        q_camids: Each query's camera.
        g_camids: Each gallery image's camera.
        max_rank: The length of the CMC curve.
        use_metric_cuhk03: Must be False: that randomly sampled metric is not offered.
        use_cython: Ignored.

    Returns:
        The CMC curve up to `max_rank`, and mAP, both as fractions.
    """
    if use_metric_cuhk03:
        raise UserError("CUHK03's randomly sampled metric is not offered. Pass use_metric_cuhk03=False.")
    rule = replace(RULES["market"], junk=None)
    return _evaluate(rule, max_rank, distmat, q_pids, g_pids, q_camids, g_camids)[:2]


def _evaluate(rule: Rule, max_rank: int, distances: Any, *labels: Any) -> CmcMapMinp:
    check_count("max_rank", max_rank, 2**63 - 1)
    names = ("query_ids", "gallery_ids", "query_cameras", "gallery_cameras")
    with refuse_out_of_memory():
        matrix = MatrixDistances(distances)
        truth = ground_truth_in(dict(zip(names, labels, strict=False)), rule, matrix.shape)
        trials = rank_trials([whole_trial(matrix.shape)], truth, matrix)
    scores = summarise(trials)
    # The original functions accept such input, so warn of what `score` would refuse.
    notes = [problem for problem in (unknown_cameras(truth), suspect_labels(truth)) if problem]
    if is_far_below_chance(trials[0]):
        notes.append("Matches rank far below chance. If the distances are similarities, negate them.")
    if skipped := scores.queries["skipped"]:
        notes.append(f"{skipped} of {matrix.shape[0]} queries have no match in the gallery, and are skipped.")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    cmc = np.ones(min(int(max_rank), matrix.shape[1]), np.float32)
    cmc[: len(scores.cmc)] = scores.cmc[: len(cmc)]
    return cmc, scores.metrics["map"], scores.metrics["minp"]
