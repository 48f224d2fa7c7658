"""Combine the tracks that a pair's two cameras give, so that each person has one."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from reidbench._util.progress import notice
from reidbench.video.boxes import Box, iou, overlaps
from reidbench.video.paired import PairedFootage
from reidbench.video.tracking import tuning
from reidbench.video.tracking.figures import Figures
from reidbench.video.tracking.selection import numbered_boxes

# A track is rows of a visible frame number and a box's corners in the visible view.


def combined_tracks(
    paired: PairedFootage, in_visible: Sequence[Box], in_thermal: Sequence[Box]
) -> tuple[list[Box], list[int]]:
    """The boxes to crop, in the visible view, and which tracks are the thermal camera's."""
    colour = _tracks(in_visible)
    thermal = [
        track for track in _as_visible(paired, _tracks(in_thermal)) if len(track) >= tuning.FEWEST_CROPS
    ]
    tracks, first_thermal = colour + thermal, len(colour)
    twins: dict[int, set[int]] = defaultdict(set)  # each track's counterparts in the other camera
    for first, second in np.ndindex(len(colour), len(thermal)):
        if _is_one_person(colour[first], thermal[second]):
            twins[first].add(first_thermal + second)
            twins[first_thermal + second].add(first)
    colour_only = [place for place in range(first_thermal) if not twins[place]]
    blank = _blank_in_thermal(paired, {place: colour[place] for place in colour_only})
    posters = blank | {place for place in colour_only if _never_moves(colour[place])}

    def merit(place: int) -> float:
        """Colour keeps people apart better, so a thermal track wins only if it is much longer."""
        return np.ptp(tracks[place][:, 0]) * (tuning.COLOUR_PREFERENCE if place < first_thermal else 1)

    kept: set[int] = set()
    for place in sorted(range(len(tracks)), key=merit, reverse=True):
        if place not in posters and twins[place].isdisjoint(kept):
            kept.add(place)
    order = sorted(kept, key=lambda place: tracks[place][0].tolist())
    from_thermal = [number for number, place in enumerate(order, 1) if place >= first_thermal]
    found_by = Counter(
        "both" if twins[place] else "colour" if place < first_thermal else "thermal" for place in kept
    )
    said = (
        f"{paired.visible.path}: tracks that both cameras found: {found_by['both']:,}. Only the colour "
        f"camera: {found_by['colour']:,}. Only the thermal camera: {found_by['thermal']:,}."
    )
    if from_thermal:
        said += " Some colour crops may show nobody, so look at the sheet."
    if posters:
        said += f" Left out as posters or reflections, unseen by the thermal camera: {len(posters):,}."
    notice(said)
    boxes = [box for number, place in enumerate(order, 1) for box in numbered_boxes(tracks[place], number)]
    return sorted(boxes), from_thermal


def _tracks(boxes: Sequence[Box]) -> list[np.ndarray]:
    rows = defaultdict(list)
    for box in boxes:
        rows[box.track].append((box.frame, *box.corners))
    return [np.array(track).round(1) for track in rows.values()]


def _as_visible(paired: PairedFootage, thermal: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Move thermal tracks to the visible view and the nearest visible frames, where both cameras see them."""
    twins = paired.twins(range(1, len(paired.visible) + 1))
    furthest_first = sorted(twins, key=lambda number: -twins[number][1])
    nearest = {twins[number][0]: number for number in furthest_first}
    moved = []
    for track in thermal:
        frames = np.array([nearest.get(int(frame), 0) for frame in track[:, 0]])
        corners = paired.in_visible(track[:, 1:]).round(1)
        in_view = overlaps(corners, np.array([(0, 0, *paired.visible.size)]))[:, 0] >= tuning.LEAST_IN_VIEW
        moved.append(np.column_stack([frames, corners])[(frames > 0) & in_view])
    return moved


def _is_one_person(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two tracks are mostly in one place, during the time that they share."""
    shared = first[(first[:, 0] >= second[0, 0]) & (first[:, 0] <= second[-1, 0])]
    if not len(shared):
        return False
    others = np.column_stack([np.interp(shared[:, 0], second[:, 0], side) for side in second[:, 1:].T])
    return bool(np.median(iou(shared[:, 1:], others).diagonal()) >= tuning.LEAST_OVERLAP_ACROSS_CAMERAS)


def _blank_in_thermal(paired: PairedFootage, tracks: dict[int, np.ndarray]) -> set[int]:
    """The keys of the tracks in whose boxes the thermal camera sees nothing."""
    sample = defaultdict(list)
    for key, track in tracks.items():
        in_view = track[overlaps(track[:, 1:], np.array([paired.shared_view]))[:, 0] >= tuning.LEAST_IN_VIEW]
        for row in in_view[:: len(in_view) // tuning.BOXES_JUDGED + 1]:
            sample[int(row[0])].append((key, row[1:]))
    contrasts = defaultdict(list)
    for number, view in paired.thermal_views(sample):
        figures = Figures(view)
        for key, corners in sample[number]:
            contrasts[key].append(abs(figures.contrast(corners)))
    return {key for key, values in contrasts.items() if np.median(values) < tuning.LEAST_CONTRAST}


def _never_moves(track: np.ndarray) -> bool:
    corners = track[:, 1:]
    return bool(iou(corners, np.median(corners, axis=0, keepdims=True)).min() >= tuning.MOTIONLESS)
