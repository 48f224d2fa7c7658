"""Probes come from another camera, else another track, else the far end of the track."""

from collections import Counter

import numpy as np
import pytest

from made_up import dataset, protocol_file
from reidbench.data.dataset import Entry
from reidbench.errors import UserError
from reidbench.protocol.folds import make_folds, typical_gap
from reidbench.protocol.schema import load_protocol
from reidbench.protocol.tracks import in_order
from reidbench.scoring.distances import MatrixDistances
from reidbench.scoring.ranking import rank_fold
from reidbench.scoring.scores import summarise


def track(person, length, camera="a", name="1", start=0):
    """Paths are numbered without padding, so that their sorted order is not that of time."""
    pairs = [(f"{person}-{camera}-{name}-{frame}", frame / 10) for frame in range(start, start + length)]
    return [
        Entry(f"{pair}-{modality}.png", person, modality, camera, pair=pair, track=name, time=time)
        for pair, time in pairs
        for modality in ("visible", "infrared")
    ]


def drawn(entries, protocol="multi-shot"):
    """Return each trial's (gallery, probes) by person, and the scores of a constant method."""
    rules, data = load_protocol(protocol), dataset(entries)
    [fold] = make_folds(rules, data)
    trials = []
    for trial in fold.trials:
        people = {entry.identity: ([], []) for entry in entries}
        for side, images in enumerate((trial.gallery, trial.probes)):
            for image in images:
                people[entries[image].identity][side].append(entries[image])
        trials.append(people)
    distances = MatrixDistances(np.ones((len(fold.probe_images), len(fold.gallery_images))))
    return trials, summarise(rank_fold(fold, distances))


def frame_of(entry):
    return int(entry.path.split("-")[3])


@pytest.mark.parametrize("protocol", ["single-shot", "multi-shot"])
def test_each_person_gets_the_farthest_probes_that_they_have(protocol):
    entries = [
        *track("cameras", 9), *track("cameras", 9, name="2"), *track("cameras", 9, "b"),
        *track("tracks", 9), *track("tracks", 9, name="2"),
        *track("one", 31), *track("three", 3), *track("short", 2),
    ]  # fmt: skip
    trials, scores = drawn(entries, protocol)
    for people in trials:
        [gallery], probes = people["cameras"]
        assert gallery.camera not in {probe.camera for probe in probes}
        [gallery], probes = people["tracks"]
        assert gallery.track not in {probe.track for probe in probes}
        for person, ends in (("one", (range(10), range(21, 31))), ("three", ([0], [2]))):
            [gallery], probes = people[person]
            near, far = ends if frame_of(gallery) in ends[0] else ends[::-1]
            assert frame_of(gallery) in near
            assert set(map(frame_of, probes)) <= set(far)
            assert len(probes) == (1 if protocol == "single-shot" else len(far))
        assert list(map(len, people["short"])) == [1, 0]
    assert {frame_of(people["three"][0][0]) for people in trials} == {0, 2}
    assert scores.query_kinds == {"other_camera": 10, "other_track": 10, "same_track_apart": 20}
    assert scores.queries == {"valid": 40, "skipped": 10}


def without(field, entries):
    return [entry._replace(**{field: Entry._field_defaults[field]}) for entry in entries]


def two_sensors(entries):
    """The thermal sensor of the rig has names of its own for its camera and its tracks."""
    return [e._replace(camera="ir", track="7") if e.modality == "infrared" else e for e in entries]


def one_cell_empty(entries):
    return [entry._replace(track="") if frame_of(entry) == 4 else entry for entry in entries]


@pytest.mark.parametrize(
    "changed",
    [
        *(lambda entries, name=name: without(name, entries) for name in ("time", "track", "pair")),
        two_sensors,
        one_cell_empty,
    ],
)
def test_the_gap_survives_incomplete_labels(changed):
    trials, scores = drawn(changed(track("a", 30) + track("b", 30)))
    for [gallery], probes in (sides for people in trials for sides in people.values()):
        assert min(abs(frame_of(probe) - frame_of(gallery)) for probe in probes) > 10
    assert scores.query_kinds == {"same_track_apart": 20}


def test_a_modality_that_covers_only_one_end_gives_the_gallery_from_that_end():
    entries = [e for e in track("a", 30) + track("b", 30) if e.modality == "visible" or frame_of(e) < 12]
    trials, scores = drawn(entries)
    for [gallery], probes in (sides for people in trials for sides in people.values()):
        assert frame_of(gallery) < 10 <= 20 <= min(map(frame_of, probes))
    assert scores.queries["skipped"] == 0


def test_the_order_of_rows_changes_no_draw():
    entries = track("a", 30) + track("b", 12) + track("b", 12, name="2")
    assert drawn(entries)[0] == drawn(entries[::-1])[0]


def test_several_gallery_images_all_come_from_one_end():
    trials, _ = drawn(track("a", 30) + track("b", 30), protocol_file("[gallery]\nshots = 4"))
    for gallery, probes in (sides for people in trials for sides in people.values()):
        thirds = [Counter(frame_of(entry) // 10 for entry in side) for side in (gallery, probes)]
        assert thirds in ([{0: 4}, {2: 10}], [{2: 4}, {0: 10}])


def test_queries_without_a_gap_are_counted_as_such():
    entries = track("a", 6) + track("b", 6)
    assert drawn(entries, "paired")[1].query_kinds == {"same_track": 12}
    assert drawn(without("time", without("track", entries)))[1].query_kinds == {"same_camera": 20}


def test_only_short_tracks_are_refused():
    with pytest.raises(UserError, match="tracks of under three images"):
        drawn(track("a", 2) + track("b", 2))


@pytest.mark.parametrize("tick", [1, 600])
def test_coarse_times_keep_the_frames_in_order_and_leave_a_gap(tick):
    entries = [entry._replace(time=entry.time // tick) for entry in track("one", 15, start=95)]
    visible = range(0, len(entries), 2)
    assert in_order(entries, visible[::-1]) == list(visible)
    for people in drawn(entries)[0]:
        [gallery], probes = people["one"]
        assert min(abs(frame_of(probe) - frame_of(gallery)) for probe in probes) > 5


def staggered():
    return track("a", 30) + track("b", 30, start=40) + track("c", 30, start=45)


def paths(entries):
    trials, scores = drawn(entries)
    images = [
        entry.path for people in trials for sides in people.values() for side in sides for entry in side
    ]
    return images, scores.query_kinds


def unpaired_sensors(entries):
    return [entry._replace(camera=f"{entry.camera}_{entry.modality}", pair="") for entry in entries]


def in_three(entries):
    return [entry._replace(track=str(frame_of(entry) // 10)) for entry in entries]


def renamed_thermal_tracks(entries):
    return [entry._replace(track="x") if entry.modality == "infrared" else entry for entry in entries]


@pytest.mark.parametrize(
    "changed",
    [
        unpaired_sensors,
        in_three,
        lambda entries: unpaired_sensors(in_three(entries)),
        lambda entries: unpaired_sensors(renamed_thermal_tracks(entries)),
    ],
)
def test_the_names_of_cameras_and_tracks_do_not_change_the_draws(changed):
    assert paths(changed(staggered())) == paths(staggered())


def test_a_person_who_comes_back_makes_another_pass():
    entries = (
        track("a", 9) + track("b", 9) + track("a", 9, name="2", start=300) + track("b", 9, name="2", start=50)
    )
    assert drawn(entries)[1].query_kinds == {"other_track": 10, "same_track_apart": 10}


def test_cameras_that_see_people_at_other_times_stay_apart():
    entries = [
        e._replace(time=e.time + 20 * (e.modality == "infrared")) for e in unpaired_sensors(staggered())
    ]
    assert drawn(entries)[1].query_kinds == {"other_camera": 30}


def test_where_every_track_starts_at_zero_equal_times_raise_a_question():
    entries = unpaired_sensors(track("a", 9) + track("b", 9))
    with pytest.raises(UserError, match="two sensors with one view"):
        drawn(entries)
    assert drawn(renamed_thermal_tracks(entries))[1].query_kinds == {"other_camera": 20}


@pytest.mark.parametrize(
    ("name", "entries", "gap"),
    [
        ("multi-shot", track("a", 3) + track("b", 3), 0.2),
        ("paired", track("a", 3) + track("b", 3), 0),
        ("multi-shot", without("time", track("a", 3) + track("b", 3)), None),
        ("multi-shot", track("a", 3) + track("a", 3, "b"), None),
        ("tracks", track("a", 3) + track("a", 3, "b"), None),
    ],
)
def test_the_typical_gap_is_that_to_matches_from_the_same_pass(name, entries, gap):
    protocol = load_protocol(name)
    assert typical_gap(make_folds(protocol, dataset(entries))) == gap


def notes_of(entries):
    return " ".join(make_folds(load_protocol("multi-shot"), dataset(entries))[0].notes)


def test_sensors_with_other_rates_and_a_lag_are_one_viewpoint_and_the_record_says_so():
    entries = [
        entry._replace(time=entry.time + 0.013 * (entry.modality == "infrared"))
        for entry in unpaired_sensors(staggered())
        if entry.modality == "visible" or frame_of(entry) % 3 == 0
    ]
    assert drawn(entries)[1].query_kinds == {"same_track_apart": 30}
    assert "count as one" in notes_of(entries)


@pytest.mark.parametrize(("hole", "kind"), [(8, "same_track_apart"), (15, "other_track")])
def test_pieces_of_a_pass_never_give_neighbouring_frames_and_joining_them_is_noted(hole, kind):
    entries = [
        e._replace(time=e.time + hole * (frame_of(e) // 10))
        for e in in_three(track("a", 30) + track("b", 30))
    ]
    trials, scores = drawn(entries)
    for [gallery], probes in (sides for people in trials for sides in people.values()):
        assert min(abs(probe.time - gallery.time) for probe in probes) > 15
    assert scores.query_kinds == {kind: 20}
    assert ("joins tracks of: a, b" in notes_of(entries)) == (hole < 10)
    assert "joins" not in notes_of(staggered())
