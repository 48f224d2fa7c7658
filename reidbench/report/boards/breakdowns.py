"""A re-identification board's results by pair of modalities and by camera."""

from collections.abc import Mapping, Sequence

import numpy as np

from reidbench._util.names import natural_order
from reidbench.report.table import Cell, Column, Table
from reidbench.scoring.metrics import METRIC_HEADINGS
from reidbench.scoring.ranks import TrialRanks, joined
from reidbench.scoring.scores import Scores


def breakdowns(rows: Mapping[str, Scores]) -> list[Table]:
    return [*_modalities(rows), *_cameras(rows)]


def _modalities(ranked: Mapping[str, Scores]) -> list[Table]:
    pairs = list(dict.fromkeys(pair for scores in ranked.values() for pair in scores.by_modality))
    shown = [(pair, metric) for pair in pairs for metric in ("rank1", "map")]
    if not shown:
        return []
    columns = [
        Column(f"{pair.replace('-', ' ').capitalize()}, {METRIC_HEADINGS[name]}", 1, "high")
        for pair, name in shown
    ]
    rows = []
    for name, scores in ranked.items():
        parts = scores.by_modality
        cells = (Cell(100 * parts[pair].metrics[metric] if pair in parts else None) for pair, metric in shown)
        rows.append([Cell(name), *cells])
    note = "Each pair's queries are ranked against the gallery of one modality alone."
    return [Table("By pair of modalities", [Column("Method"), *columns], rows, [note])]


def _cameras(ranked: Mapping[str, Scores]) -> list[Table]:
    rates = {name: rank1_by_camera(scores.trials) for name, scores in ranked.items()}
    cameras = list(next(iter(rates.values())))
    if len(cameras) < 2:
        return []
    columns = [Column("Method"), *(Column(camera or "unknown", 1, "high") for camera in cameras)]
    rows = [
        [Cell(name), *(Cell(100 * own[camera] if camera in own else None) for camera in cameras)]
        for name, own in rates.items()
    ]
    note = "Only the true matches from one camera count, against the wrong images from all cameras."
    return [Table("Rank-1 by gallery camera", columns, rows, [note])]


def rank1_by_camera(trials: Sequence[TrialRanks]) -> dict[str, float]:
    """Each camera's rate, over the queries of all trials that have a true match in it.

    Only that camera's true matches count. Other cameras' are set aside, and all wrong images stay.
    """
    names, probabilities = map(np.concatenate, zip(*map(_rank1_probabilities, joined(trials)), strict=True))
    cameras, which, counts = np.unique(names, return_inverse=True, return_counts=True)
    rates = np.bincount(which, probabilities) / counts
    found = zip(cameras.tolist(), rates.tolist(), strict=True)
    return dict(sorted(found, key=lambda item: natural_order(item[0])))


def _rank1_probabilities(ranks: TrialRanks) -> tuple[np.ndarray, np.ndarray]:
    """For each query and each camera with a true match, return the camera and its chance of rank 1."""
    names, cameras = np.unique(ranks.match_cameras, return_inverse=True)
    queries = np.repeat(np.arange(len(ranks)), ranks.match_counts)
    firsts, held = ranks.tie_groups
    ties = np.repeat(np.arange(len(firsts)), held)
    _, same_tie, own = np.unique(ties * len(names) + cameras, return_inverse=True, return_counts=True)
    wrong_ahead = ranks.match_ranks - 1 - (firsts[ties] - ranks.match_starts[queries])
    probabilities = (wrong_ahead == 0) * own[same_tie] / (own[same_tie] + ranks.match_ties - held[ties])
    _, best = np.unique(queries * len(names) + cameras, return_index=True)
    return names[cameras[best]], probabilities[best]
