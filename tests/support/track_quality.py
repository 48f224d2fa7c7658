"""Compare found tracks with labelled ones."""

from collections import Counter, defaultdict

import numpy as np


def _iou(a, b):
    across = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    down = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    common = max(across, 0) * max(down, 0)
    return common / (a[2] * a[3] + b[2] * b[3] - common)


def votes(found, labelled):
    """For each labelled person, how many crops of each found track overlap them most, by at least 0.5.

    `labelled` has rows of frame, id, left, top, width and height, and is interpolated between its frames.
    """
    people = {int(person): labelled[labelled[:, 1] == person] for person in set(labelled[:, 1])}
    counts = {person: Counter() for person in people}
    for box in found:
        overlap = {
            person: _iou(
                box[2:], [np.interp(box.frame, rows[:, 0], rows[:, column]) for column in range(2, 6)]
            )
            for person, rows in people.items()
            if rows[0, 0] <= box.frame <= rows[-1, 0]
        }
        if overlap and max(overlap.values()) >= 0.5:
            counts[max(overlap, key=overlap.get)][box.track] += 1
    return counts


def mainly_one_track(counts):
    """The people who have at least three crops, 80% or more of them in one track."""
    return [
        person
        for person, own in counts.items()
        if own.total() >= 3 and max(own.values()) >= 0.8 * own.total()
    ]


def mixed_tracks(counts):
    """The tracks that have even one crop of a second person."""
    people = defaultdict(set)
    for person, own in counts.items():
        for track in own:
            people[track].add(person)
    return [track for track, own in people.items() if len(own) > 1]


def found_people(counts):
    """The people who have a track with at least three crops of them, and more than of anyone else."""
    return [
        person
        for person, own in counts.items()
        if any(
            crops >= 3 and all(crops > other[track] for other in counts.values() if other is not own)
            for track, crops in own.items()
        )
    ]


def unmatched_tracks(tracks, counts):
    """The tracks in which under half of the crops are of labelled people."""
    return [own for own in tracks if sum(each[own.number] for each in counts.values()) < len(own.boxes) / 2]
