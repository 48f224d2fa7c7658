"""Choose the tracks and boxes to keep, from one camera or both, and count the others.

A chosen track is rows of a frame number and a box's corners.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from reidbench._util.progress import notice
from reidbench.video.boxes import Box, Track, iou, share_inside
from reidbench.video.footage import Footage, Size
from reidbench.video.paired import PairedFootage
from reidbench.video.tracking import tuning
from reidbench.video.tracking.figures import Figures

_BRIEF = "in brief or uncertain tracks"


class Position(NamedTuple):
    frame: int
    box: np.ndarray  # left, top, right and bottom, in the footage's pixels
    hidden: float  # the largest share of the box that someone else's covers, unless they stand behind
    score: float | None = None  # the detector's; None in a frame between its runs
    look: np.ndarray | None = None  # the person's colours, where there is a score


Positions = list[Position]  # one person's, in the order of time


def change_of_look(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean distance between two looks, in CIELAB units."""
    return np.linalg.norm(first - second, axis=-1).mean(axis=-1)


def choose_crops(tracks: Iterable[Positions], footage: Footage, left_out: Counter[str]) -> list[np.ndarray]:
    """For an import: the boxes that make good crops. `left_out` counts the others, by reason."""
    chosen = []
    for positions in tracks:
        if not _is_confirmed(positions, footage):
            left_out[_BRIEF] += len(positions)
            continue
        faults = [_fault(position, footage.size) for position in positions]
        left_out.update(filter(None, faults))
        good = [position for position, fault in zip(positions, faults, strict=True) if not fault]
        if len(good) < tuning.FEWEST_CROPS:
            left_out[_BRIEF] += len(good)
            continue
        chosen.append(_thinned(good))
        left_out[f"beyond {tuning.MOST_CROPS} in a track"] += len(good) - len(chosen[-1])
    return sorted(chosen, key=lambda rows: rows[0].tolist())


def choose_tracks(tracks: Iterable[Positions], footage: Footage, left_out: Counter[str]) -> list[Track]:
    """For a search: every person's track. `left_out` counts the others, by reason.

    A track that is always cut off or hidden keeps those boxes, as long as they show enough to describe.
    """
    chosen = []
    for positions in _rejoined([track for track in tracks if _is_confirmed(track, footage)], footage):
        faults = [_too_little(position, tuning.LEAST_SEARCHED_HEIGHT) for position in positions]
        usable = [position for position, fault in zip(positions, faults, strict=True) if not fault]
        if len(usable) <= len(positions) / 2 and len(usable) < tuning.FEWEST_CROPS:
            left_out[max(filter(None, faults), key=faults.count)] += 1
            continue
        good = [position for position in usable if not _fault(position, footage.size)] or usable
        start, end = footage.times[[positions[0].frame - 1, positions[-1].frame - 1]].tolist()
        chosen.append((start, end, _thinned(good)))
    chosen.sort(key=lambda track: (track[0], track[2][0].tolist()))
    return [Track(n, start, end, _boxes(rows, n)) for n, (start, end, rows) in enumerate(chosen, 1)]


def _rejoined(tracks: list[Positions], footage: Footage) -> list[Positions]:
    """Join the pieces of a standing person's track. An import leaves that to its review."""
    joined: list[Positions] = []
    for track in sorted(tracks, key=lambda positions: positions[0].frame):
        earlier = next((earlier for earlier in reversed(joined) if _resumes(earlier, track, footage)), None)
        if earlier is None:
            joined.append(track)
        else:  # in a frame that both have, the taller box shows more
            by_height = sorted(earlier + track, key=lambda position: position.box[3] - position.box[1])
            by_frame = {position.frame: position for position in by_height}
            earlier[:] = [by_frame[frame] for frame in sorted(by_frame)]
    return joined


def _resumes(earlier: Positions, later: Positions, footage: Footage) -> bool:
    """Whether two tracks show someone of the same look, who stands on one spot throughout both."""
    ends = earlier[0], earlier[-1], later[0], later[-1]
    start, end, restart, last_end = footage.times[[position.frame - 1 for position in ends]]
    before, after = earlier[-1].look, later[0].look
    return bool(
        # Tracks that overlap for long are two people. A brief track cannot show that someone stands.
        -tuning.PATIENCE <= restart - end <= tuning.LONGEST_PAUSE
        and max(end - start, last_end - restart) >= tuning.PATIENCE
        and _stands_still(earlier + later)
        and (before is None or after is None or change_of_look(before, after) <= tuning.MOST_CHANGE)
    )


def _is_confirmed(positions: Positions, footage: Footage) -> bool:
    """A warm post has a new chance to score high in every frame, so what never moves must do so in most."""
    sure = np.array([position.score >= tuning.SURE for position in positions if position.score is not None])
    seldom_sure = len(sure) > tuning.MANY_CHANCES and sure.mean() <= 0.5
    may_be_a_post = footage.is_thermal and seldom_sure and _stands_still(positions)
    return bool(sure.sum() >= tuning.FEWEST_SURE and not may_be_a_post)


def _stands_still(positions: Positions) -> bool:
    """Whether some point is in every box, however the boxes' sizes flicker."""
    boxes = np.array([position.box for position in positions])
    return bool((boxes[:, :2].max(axis=0) < boxes[:, 2:].min(axis=0)).all())


def _thinned(positions: Positions) -> np.ndarray:
    """Rows of frame and corners, for evenly spread positions."""
    spread = np.linspace(0, len(positions) - 1, min(len(positions), tuning.MOST_CROPS)).round().astype(int)
    return np.array([(positions[index].frame, *positions[index].box) for index in spread]).round(1)


def numbered_boxes(tracks: Iterable[np.ndarray]) -> list[Box]:
    """The boxes of chosen tracks, which are numbered from 1, in the order of the frames."""
    return sorted(box for number, rows in enumerate(tracks, 1) for box in _boxes(rows, number))


def _boxes(rows: np.ndarray, track: int) -> list[Box]:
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
    return "mostly hidden by someone else" if position.hidden > tuning.MOST_HIDDEN else ""


def combined_tracks(
    paired: PairedFootage, colour: list[np.ndarray], thermal: list[np.ndarray]
) -> tuple[list[Box], list[int]]:
    """Keep one track of each person. Return the boxes in the visible view, and which tracks are thermal."""
    tracks, first_thermal = colour + _as_visible(paired, thermal), len(colour)
    twins: dict[int, set[int]] = defaultdict(set)  # each track's counterparts in the other camera
    for first, second in product(range(first_thermal), range(first_thermal, len(tracks))):
        if _is_one_person(tracks[first], tracks[second]):
            twins[first].add(second)
            twins[second].add(first)
    posters = _posters(paired, {place: track for place, track in enumerate(colour) if not twins[place]})

    def merit(place: int) -> float:
        """Colour keeps people apart better, so a thermal track wins only if it is much longer."""
        return np.ptp(tracks[place][:, 0]) * (tuning.COLOUR_PREFERENCE if place < first_thermal else 1)

    kept: set[int] = set()
    for place in sorted(range(len(tracks)), key=merit, reverse=True):
        if place not in posters and twins[place].isdisjoint(kept):
            kept.add(place)
    order = sorted(kept, key=lambda place: tracks[place][0].tolist())
    from_thermal = [number for number, place in enumerate(order, 1) if place >= first_thermal]
    single = [place for place in kept if not twins[place]]
    colour_only = sum(place < first_thermal for place in single)
    said = (
        f"{paired.visible.path}: tracks that both cameras found: {len(kept) - len(single):,}. Only the "
        f"colour camera: {colour_only:,}. Only the thermal camera: {len(single) - colour_only:,}."
    )
    if from_thermal:
        said += " Some colour crops may show nobody, so look at the sheet."
    if posters:
        said += f" Left out as posters or reflections, unseen by the thermal camera: {len(posters):,}."
    notice(said)
    return numbered_boxes(tracks[place] for place in order), from_thermal


def _as_visible(paired: PairedFootage, thermal: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Move thermal tracks to the visible view and the nearest visible frames, where both cameras see them."""
    twins = paired.twins(range(1, len(paired.visible) + 1))
    furthest_first = sorted(twins, key=lambda number: -twins[number][1])
    nearest = {twins[number][0]: number for number in furthest_first}
    moved = []
    for track in thermal:
        frames = np.array([nearest.get(int(frame), 0) for frame in track[:, 0]])
        corners = paired.in_visible(track[:, 1:]).round(1)
        in_view = share_inside(corners, (0, 0, *paired.visible.size)) >= tuning.LEAST_IN_VIEW
        moved.append(np.column_stack([frames, corners])[(frames > 0) & in_view])
    return [track for track in moved if len(track) >= tuning.FEWEST_CROPS]


def _is_one_person(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two tracks are mostly in one place, during the time that they share."""
    shared = first[(first[:, 0] >= second[0, 0]) & (first[:, 0] <= second[-1, 0])]
    if not len(shared):
        return False
    others = np.column_stack([np.interp(shared[:, 0], second[:, 0], side) for side in second[:, 1:].T])
    return bool(np.median(iou(shared[:, 1:], others).diagonal()) >= tuning.LEAST_OVERLAP_ACROSS_CAMERAS)


def _posters(paired: PairedFootage, tracks: dict[int, np.ndarray]) -> set[int]:
    """The keys of the tracks that never move, or in whose boxes the thermal camera sees nothing."""
    motionless, sample = set(), defaultdict(list)
    for key, track in tracks.items():
        corners = track[:, 1:]
        if iou(corners, np.median(corners, axis=0, keepdims=True)).min() >= tuning.MOTIONLESS:
            motionless.add(key)
        in_view = track[share_inside(corners, paired.shared_view) >= tuning.LEAST_IN_VIEW]
        for row in in_view[:: len(in_view) // tuning.BOXES_JUDGED + 1]:
            sample[int(row[0])].append((key, row[1:]))
    contrasts = defaultdict(list)
    for number, view in paired.thermal_views(sample):
        figures = Figures(view)
        for key, corners in sample[number]:
            contrasts[key].append(abs(figures.contrast(corners)))
    return motionless | {
        key for key, values in contrasts.items() if np.median(values) < tuning.LEAST_CONTRAST
    }
