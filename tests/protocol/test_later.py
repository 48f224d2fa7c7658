"""Probes against the tracks that are filmed later."""

import numpy as np
import pytest

import reidbench
from made_up import dataset
from reidbench.data.dataset import Entry
from reidbench.errors import UserError
from reidbench.protocol.folds import make_folds, typical_gap
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.scoring.distances import MatrixDistances
from reidbench.scoring.ranking import rank_fold
from reidbench.scoring.scores import summarise


def track(person, start, end, camera="a", name="1"):
    """Two frames a second, from `start` to `end`."""
    return [
        Entry(f"{person}-{camera}-{tick}-{modality}.png", person, modality, camera, track=name, time=tick / 2)
        for tick in range(2 * start, 2 * end + 1)
        for modality in ("visible", "infrared")
    ]


FOOTAGE = [
    *track("long", 0, 20),
    *track("early", 0, 5),
    *track("broken", 4, 5),
    *track("broken", 6, 9, name="2"),
    *track("brief", 12, 13),
    *track("twice", 1, 2),
    *track("twice", 0, 1, "b"),
    *track("elsewhere", 0, 6, "b"),
]


def changed(name="later", probes=None, **keys):
    table = load_protocol(name).model_dump() | keys
    return Protocol.model_validate(table | {"probes": table["probes"] | (probes or {})})


def expected_gallery(probes, gap, absent=()):
    """Each track's six frames, worked out from the definition."""
    cut, tracks = max(probe.time for probe in probes) + gap, {}
    for entry in FOOTAGE:
        is_seen = entry.camera != probes[0].camera or entry.time >= cut
        if entry.modality == "infrared" and is_seen and entry.identity not in absent:
            tracks.setdefault((entry.identity, entry.camera, entry.track), []).append(entry)
    return {tuple(frames[place * len(frames) // 6] for place in range(6)) for frames in tracks.values()}


@pytest.mark.parametrize(("gap", "shots"), [(2.0, 1), (0.5, 3), (3.0, "all")])
def test_every_track_of_the_probes_camera_is_cut_and_the_others_are_whole(gap, shots):
    protocol = changed(gap=gap, probes={"shots": shots})
    [fold] = make_folds(protocol, dataset(FOOTAGE))
    for trial in fold.trials:
        for members, hidden in zip(trial.probe_sets, trial.hidden, strict=True):
            probes = [FOOTAGE[image] for image in members]
            clips = {
                tuple(FOOTAGE[i] for i in fold.gallery_tracks[first]) for first in trial.gallery[~hidden]
            }
            assert clips == expected_gallery(probes, gap)
            assert {clip[0].identity for clip in clips} > {probes[0].identity}
    most = max(len(members) for trial in fold.trials for members in trial.probe_sets)
    assert most > 10 if shots == "all" else most == shots
    assert typical_gap([fold]) == gap
    assert ("brief" in fold.trials[0].unprobed) == (gap > 1)
    assert "gallery typically holds" in " ".join(fold.notes)


@pytest.mark.parametrize("name", ["later", "later-open-set"])
def test_each_query_is_ranked_in_its_own_gallery(name):
    protocol, data = load_protocol(name), dataset(FOOTAGE)
    [fold] = make_folds(protocol, data)
    matrix = np.random.default_rng(0).random((len(fold.probe_images), len(fold.gallery_images)))
    for trial, ranks in zip(fold.trials, rank_fold(fold, MatrixDistances(matrix)), strict=True):
        mated, strangers = [], []
        for probe, hidden in zip(trial.probes, trial.hidden, strict=True):
            seen = trial.gallery[~hidden]
            row = matrix[
                np.searchsorted(fold.probe_images, probe), np.searchsorted(fold.gallery_images, seen)
            ]
            people = [FOOTAGE[seen[place]].identity for place in np.argsort(row)]
            if (person := FOOTAGE[probe].identity) in people:
                mated.append((people.index(person) + 1, len(people), len(set(people))))
            else:
                strangers.append(row.min())
        firsts = ranks.match_ranks[ranks.match_starts[:-1]]
        assert list(zip(firsts, ranks.kept_images, ranks.kept_identities, strict=True)) == mated
        assert ranks.absent_distances.tolist() == pytest.approx(strangers)
        assert len(strangers) == (2 if protocol.absent else 0)


def test_the_order_of_rows_changes_no_draw():
    def probes(entries):
        [fold] = make_folds(load_protocol("later"), dataset(entries))
        return [[entries[image] for image in trial.probes] for trial in fold.trials]

    assert probes(FOOTAGE) == probes(FOOTAGE[::-1])


def test_footage_that_is_too_brief_or_has_no_times_is_refused():
    later, enough = load_protocol("later"), track("a", 0, 2) + track("b", 0, 2)
    assert make_folds(later, dataset(enough))
    with pytest.raises(UserError, match="too brief"):
        make_folds(later, dataset(track("a", 0, 1) + track("b", 0, 9)))
    with pytest.raises(UserError, match="Fill in `time`"):
        make_folds(later, dataset([entry._replace(time=None) for entry in enough]))


def test_a_gap_is_refused_with_keys_that_would_undo_it():
    with pytest.raises(ValueError, match='gap needs rule = "plain"'):
        changed(rule="market")
    with pytest.raises(ValueError, match="gap needs"):
        changed("multi-shot", gap=2.0)


def test_re_ranking_is_refused_because_it_would_see_the_hidden_frames():
    options = {"data": "simulator-tracks", "data_options": {"identities": 3, "frames": 2}}
    assert reidbench.run("toy_methods:Thumbnail", "later", **options).metrics
    with pytest.raises(UserError, match="frames that this protocol hides"):
        reidbench.run("toy_methods:Thumbnail", "later", rerank=True, **options)


def rank1_by_time(entries, place):
    """The rank-1 of a method that sees only when a clip begins or ends, its chance, and the fold's notes."""
    protocol, data = load_protocol("later"), dataset(entries)
    [fold] = make_folds(protocol, data)
    times = np.array([entries[clip[place]].time for clip in fold.gallery_clips.each])
    ties = np.random.default_rng(0).random((len(fold.probe_images), len(times))) / 100
    scores = summarise(rank_fold(fold, MatrixDistances(times + ties)))
    return scores.metrics["rank1"], scores.chance["rank1"], " ".join(fold.notes)


@pytest.mark.parametrize("place", [0, -1])
def test_time_scores_chance_among_people_who_are_in_view_together(place):
    entries = [entry for person in range(5) for entry in track(str(person), person // 4, 30)]
    rank1, chance, notes = rank1_by_time(entries, place)
    assert chance == pytest.approx(0.2) and rank1 == pytest.approx(chance, abs=0.1)
    assert "Time alone gives a rank-1 of 20.0%" in notes


def test_the_result_says_when_time_gives_the_match_away():
    one_by_one = [entry for person in range(5) for entry in track(str(person), 9 * person, 9 * person + 5)]
    rank1, chance, notes = rank1_by_time(one_by_one, 0)
    assert rank1 == 1 > 2 * chance and "Time alone gives a rank-1 of 100.0%" in notes
    unequal = [entry for person in range(4) for entry in track(str(person), 0, 4 + 4 * person)]
    rank1, chance, notes = rank1_by_time(unequal, -1)
    assert rank1 > chance and f"rank-1 of {100 * rank1:.1f}%" in notes
