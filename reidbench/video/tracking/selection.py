"""Choose the boxes that make good crops, and count the others."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from reidbench.video.footage import Footage, Size
from reidbench.video.tracking.detector import SURE
from reidbench.video.tracking.follow import Followed, Position
from reidbench.video.tracks import Box, Track

_LEAST_HEIGHT = 32  # pixels
_EDGE = 0.004  # of the frame; a box this near its edge is cut off
_MOST_HIDDEN = 0.4
_FEWEST_SURE = 2  # detections in a track
_MANY_CHANCES = 15  # detections in a track
_FEWEST_CROPS, _MOST_CROPS = 3, 100


def choose_boxes(tracks: Iterable[Followed], footage: Footage) -> tuple[list[Box], Counter[str]]:
    """The boxes to crop, with tracks numbered as they appear, and how many are left out for each reason."""
    chosen: list[np.ndarray] = []
    left_out: Counter[str] = Counter()
    for positions, doubtful in tracks:
        if doubtful:
            left_out["that could be either of two people"] += len(positions)
        elif not _is_confirmed(positions, footage):
            left_out["in brief or uncertain tracks"] += len(positions)
        else:
            faults = [_fault(position, footage.size) for position in positions]
            left_out.update(filter(None, faults))
            good = [own for own, fault in zip(positions, faults, strict=True) if not fault]
            if len(good) < _FEWEST_CROPS:
                left_out["in brief or uncertain tracks"] += len(good)
                continue
            chosen.append(_thinned(good))
            left_out[f"beyond {_MOST_CROPS} in a track"] += len(good) - len(chosen[-1])
    chosen.sort(key=lambda rows: rows[0].tolist())
    return sorted(box for track, rows in enumerate(chosen, 1) for box in _boxes(rows, track)), +left_out


def choose_tracks(tracks: Iterable[Followed], footage: Footage) -> list[Track]:
    """Every person's track, for a search. One that has no good crop keeps its poor ones."""
    chosen = []
    for positions, doubtful in tracks:
        if not doubtful and _is_confirmed(positions, footage):
            good = [own for own in positions if not _fault(own, footage.size)] or positions
            start, end = footage.times[[positions[0].frame - 1, positions[-1].frame - 1]].tolist()
            chosen.append((start, end, _thinned(good)))
    chosen.sort(key=lambda own: (own[0], own[2][0].tolist()))
    return [Track(n, start, end, _boxes(rows, n)) for n, (start, end, rows) in enumerate(chosen, 1)]


def _is_confirmed(positions: Sequence[Position], footage: Footage) -> bool:
    """A warm post has a new chance to score high in every frame, so what never moves must do so in most."""
    sure = np.array([own.score >= SURE for own in positions if own.score is not None])
    if footage.is_thermal and len(sure) > _MANY_CHANCES and sure.mean() <= 0.5 and _stays_in_place(positions):
        return False
    return bool(sure.sum() >= _FEWEST_SURE)


def _stays_in_place(positions: Sequence[Position]) -> bool:
    """Whether some point is in every box, however the boxes' sizes flicker."""
    boxes = np.array([own.box for own in positions])
    return bool((boxes[:, :2].max(axis=0) < boxes[:, 2:].min(axis=0)).all())


def _thinned(positions: Sequence[Position]) -> np.ndarray:
    """Rows of frame and corners, for evenly spread positions."""
    spread = np.linspace(0, len(positions) - 1, min(len(positions), _MOST_CROPS)).round().astype(int)
    return np.array([(positions[index].frame, *positions[index].box) for index in spread]).round(1)


def _boxes(rows: np.ndarray, track: int) -> list[Box]:
    return [
        Box(int(frame), track, left, top, round(right - left, 1), round(bottom - top, 1))
        for frame, left, top, right, bottom in rows.tolist()
    ]


def _fault(position: Position, size: Size) -> str:
    corners = position.box / np.tile(size, 2)
    if position.box[3] - position.box[1] < _LEAST_HEIGHT:
        return f"under {_LEAST_HEIGHT} pixels tall"
    if corners.min() < _EDGE or corners.max() > 1 - _EDGE:
        return "cut off by the frame's edge"
    if position.hidden > _MOST_HIDDEN:
        return "mostly hidden by someone else"
    return ""
