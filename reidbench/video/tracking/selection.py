"""Choose the boxes that make good crops, and count the others."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from reidbench.video.boxes import Box, Track
from reidbench.video.footage import Footage, Size
from reidbench.video.tracking import tuning


class Position(NamedTuple):
    frame: int
    box: np.ndarray  # left, top, right and bottom, in the footage's pixels
    hidden: float  # the largest share of the box that someone else's covers, unless they stand behind
    score: float | None = None  # the detector's; None in a frame between its runs
    look: np.ndarray | None = None  # the person's colours, where there is a score


class Followed(NamedTuple):
    """One finished track, or the detections that no track could safely take."""

    positions: list[Position]
    doubtful: bool = False


def change_of_look(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean distance between two looks, in CIELAB units."""
    return np.linalg.norm(first - second, axis=-1).mean(axis=-1)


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
            good = [position for position, fault in zip(positions, faults, strict=True) if not fault]
            if len(good) < tuning.FEWEST_CROPS:
                left_out["in brief or uncertain tracks"] += len(good)
                continue
            chosen.append(_thinned(good))
            left_out[f"beyond {tuning.MOST_CROPS} in a track"] += len(good) - len(chosen[-1])
    chosen.sort(key=lambda rows: rows[0].tolist())
    return sorted(
        box for track, rows in enumerate(chosen, 1) for box in numbered_boxes(rows, track)
    ), +left_out


def choose_tracks(tracks: Iterable[Followed], footage: Footage) -> tuple[list[Track], Counter[str]]:
    """Every person's track for a search, and how many are left out for each reason.

    A track that is always cut off or hidden keeps those boxes, as long as they show enough to describe.
    """
    chosen = []
    left_out: Counter[str] = Counter()
    confirmed = [
        track.positions for track in tracks if not track.doubtful and _is_confirmed(track.positions, footage)
    ]
    for positions in _rejoined(confirmed, footage):
        faults = [_too_little(position, tuning.LEAST_SEARCHED_HEIGHT) for position in positions]
        usable = [position for position, fault in zip(positions, faults, strict=True) if not fault]
        if len(usable) <= len(positions) / 2 and len(usable) < tuning.FEWEST_CROPS:
            left_out[max(filter(None, faults), key=faults.count)] += 1
            continue
        good = [position for position in usable if not _fault(position, footage.size)] or usable
        start, end = footage.times[[positions[0].frame - 1, positions[-1].frame - 1]].tolist()
        chosen.append((start, end, _thinned(good)))
    chosen.sort(key=lambda track: (track[0], track[2][0].tolist()))
    return [
        Track(n, start, end, numbered_boxes(rows, n)) for n, (start, end, rows) in enumerate(chosen, 1)
    ], left_out


def _rejoined(tracks: list[list[Position]], footage: Footage) -> list[list[Position]]:
    """Join the pieces of a standing person's track. An import leaves that to its review."""
    joined: list[list[Position]] = []
    for track in sorted(tracks, key=lambda positions: positions[0].frame):
        earlier = next((earlier for earlier in reversed(joined) if _resumes(earlier, track, footage)), None)
        if earlier is None:
            joined.append(track)
        else:  # in a frame that both have, the taller box shows more
            by_height = sorted(earlier + track, key=lambda position: position.box[3] - position.box[1])
            by_frame = {position.frame: position for position in by_height}
            earlier[:] = [by_frame[frame] for frame in sorted(by_frame)]
    return joined


def _resumes(earlier: list[Position], later: list[Position], footage: Footage) -> bool:
    """Whether two tracks show someone of the same look, who stands on one spot throughout both."""
    start, end, restart, last_end = (
        footage.times[position.frame - 1] for position in (earlier[0], earlier[-1], later[0], later[-1])
    )
    before, after = earlier[-1].look, later[0].look
    return bool(
        # Tracks that overlap for long are two people. A brief track cannot show that someone stands.
        -tuning.PATIENCE <= restart - end <= tuning.LONGEST_PAUSE
        and max(end - start, last_end - restart) >= tuning.PATIENCE
        and _stands_still(earlier + later)
        and (before is None or after is None or change_of_look(before, after) <= tuning.MOST_CHANGE)
    )


def _is_confirmed(positions: Sequence[Position], footage: Footage) -> bool:
    """A warm post has a new chance to score high in every frame, so what never moves must do so in most."""
    sure = np.array([position.score >= tuning.SURE for position in positions if position.score is not None])
    if (
        footage.is_thermal
        and len(sure) > tuning.MANY_CHANCES
        and sure.mean() <= 0.5
        and _stands_still(positions)
    ):
        return False
    return bool(sure.sum() >= tuning.FEWEST_SURE)


def _stands_still(positions: Sequence[Position]) -> bool:
    """Whether some point is in every box, however the boxes' sizes flicker."""
    boxes = np.array([position.box for position in positions])
    return bool((boxes[:, :2].max(axis=0) < boxes[:, 2:].min(axis=0)).all())


def _thinned(positions: Sequence[Position]) -> np.ndarray:
    """Rows of frame and corners, for evenly spread positions."""
    spread = np.linspace(0, len(positions) - 1, min(len(positions), tuning.MOST_CROPS)).round().astype(int)
    return np.array([(positions[index].frame, *positions[index].box) for index in spread]).round(1)


def numbered_boxes(rows: np.ndarray, track: int) -> list[Box]:
    return [
        Box(int(frame), track, left, top, round(right - left, 1), round(bottom - top, 1))
        for frame, left, top, right, bottom in rows.tolist()
    ]


def _too_little(position: Position, least_height: int) -> str:
    """Why a box shows too little of a person to describe, or "" if it shows enough."""
    width, height = position.box[2:] - position.box[:2]
    if height < least_height:
        return f"under {least_height} pixels tall"
    return "not upright, as with a lone head" if height < tuning.LEAST_UPRIGHT * width else ""


def _fault(position: Position, size: Size) -> str:
    """Why a box makes a poor crop, or "" if it makes a good one."""
    corners = position.box / np.tile(size, 2)
    if fault := _too_little(position, tuning.LEAST_HEIGHT):
        return fault
    if corners.min() < tuning.EDGE or corners.max() > 1 - tuning.EDGE:
        return "cut off by the frame's edge"
    if position.hidden > tuning.MOST_HIDDEN:
        return "mostly hidden by someone else"
    return ""
