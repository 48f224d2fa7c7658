"""What the evaluators of SAAI and IDKL share. They take features, and have an evaluation rule of their own.

A query sees no gallery image from its own camera, whoever is in it, and CMC counts identities.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from reidbench.errors import UserError, check_choice
from reidbench.protocol.rules import RULES, Rule
from reidbench.protocol.trial import Trial
from reidbench.scoring.distances import MatrixDistances
from reidbench.scoring.inputs.arrays import ground_truth_in
from reidbench.scoring.ranking import rank_trials
from reidbench.scoring.scores import summarise
from reidbench.scoring.validation import as_column, as_floats, check_count

Percentages = tuple[float, float, float, float, float]  # mAP, and the CMC at ranks 1, 5, 10 and 20
Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from both sides' features to their distances

_RULE = Rule("other-cameras", "identity", junk="-1")
_METRICS = ("map", "rank1", "rank5", "rank10", "rank20")
_SYSU_GALLERY_CAMERAS = {"all": (1, 2, 4, 5), "indoor": (1, 2)}


class Images(NamedTuple):
    features: np.ndarray
    ids: np.ndarray
    cameras: np.ndarray

    @classmethod
    def of(cls, side: str, features: Any, ids: Any, cameras: Any) -> "Images":
        rows = np.atleast_2d(as_floats(features, f"{side}_feats"))
        return cls(
            rows.reshape(len(rows), -1),
            as_column(ids, f"{side}_ids", len(rows)),
            as_column(cameras, f"{side}_cam_ids", len(rows)),
        )

    def take(self, rows: np.ndarray) -> "Images":
        return Images(*(array[rows] for array in self))


def score_gallery(queries: Images, gallery: Images, measure: Measure) -> Percentages:
    """Score the queries against the whole gallery."""
    return _logged("", [_percentages(queries, gallery, measure)])


def score_sysu(
    queries: Images,
    gallery: Images,
    paths: Any,
    perm: Any,
    mode: str,
    shots: int,
    trials: int,
    measure: Measure,
) -> Percentages:
    """Score the queries against each gallery that the official draws, `perm`, pick by file name."""
    check_choice("mode", mode, _SYSU_GALLERY_CAMERAS)
    check_count("num_shots", shots)
    check_count("num_trials", trials, 10)
    if others := set(map(str, np.unique(queries.cameras))) - RULES["sysu"].query_cameras - {"2"}:
        raise UserError(f"SYSU-MM01's queries are from cameras 3 and 6, and these include {min(others)}.")
    queries = queries._replace(cameras=np.where(queries.cameras == 3, 2, queries.cameras))  # one room
    draws = _drawn_rows(gallery, paths, perm, _SYSU_GALLERY_CAMERAS[mode], shots, trials)
    by_trial = [_percentages(queries, gallery.take(rows), measure) for rows in draws]
    return _logged(f"{mode}-search, {shots}-shot: ", by_trial)


def _drawn_rows(
    gallery: Images, paths: Any, perm: Any, cameras: Sequence[int], shots: int, trials: int
) -> Iterator[np.ndarray]:
    rows = {
        PureWindowsPath(str(path)).with_suffix("").parts[-3:]: row  # it takes both / and \ as separators
        for row, path in enumerate(as_column(paths, "gallery_img_paths", len(gallery.ids)))
    }
    people = np.unique(gallery.ids[np.isin(gallery.cameras, cameras)]).astype(int).tolist()
    for trial in range(trials):
        try:
            drawn = [
                (f"cam{camera}", f"{person:04d}", f"{place:04d}")
                for camera in cameras
                for person in people
                for place in perm[camera - 1][0].ravel()[person - 1][trial, :shots].tolist()
            ]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(
                "`perm` has no draws for these identities. Give the array `rand_perm_cam` as "
                "scipy.io.loadmat reads it, and the identities as SYSU-MM01's folders number them."
            ) from error
        if missing := [name for name in drawn if name not in rows]:
            raise UserError(
                f"The official draws need {'/'.join(missing[0])}, which is not among gallery_img_paths. "
                "Give every colour test image, with the identities as SYSU-MM01's folders number them."
            )
        yield np.sort([rows[name] for name in drawn])


def _percentages(queries: Images, gallery: Images, measure: Measure) -> np.ndarray:
    distances = MatrixDistances(measure(queries.features, gallery.features))
    truth = ground_truth_in({"query_ids": queries.ids, "gallery_ids": gallery.ids}, _RULE, distances.shape)
    by_camera = []
    for camera in np.unique(queries.cameras):
        seen = np.flatnonzero(gallery.cameras != camera)
        has_match = np.isin(truth.identities.probes, truth.identities.gallery[seen])
        if len(asked := np.flatnonzero((queries.cameras == camera) & has_match)):
            by_camera.append(Trial(1, asked, np.arange(len(asked) + 1), seen))
    if not by_camera:
        raise UserError("No query has a true match in another camera. Check the identities and the cameras.")
    per_query = summarise(rank_trials(by_camera, truth, distances)).per_query
    return np.array([100 * np.concatenate([trial[name] for trial in per_query]).mean() for name in _METRICS])


def _logged(title: str, by_trial: Sequence[np.ndarray]) -> Percentages:
    """The scripts that call these functions often drop the result, and read it from the root logger."""
    mean_ap, rank1, rank5, rank10, rank20 = np.mean(by_trial, axis=0).tolist()
    logging.info(f"{title}rank-1 {rank1:.2f}, rank-10 {rank10:.2f}, rank-20 {rank20:.2f}, mAP {mean_ap:.2f}")
    return mean_ap, rank1, rank5, rank10, rank20
