import numpy as np
import pytest

import walkers
from reidbench import UserError, import_data
from reidbench.data.dataset import Entry
from reidbench.data.open import open_dataset
from reidbench.video.boxes import Box
from reidbench.video.splitting import GAP, Splitting, continuations


def entries_of(spans, camera="hall"):
    return [
        Entry(
            f"{camera}{track}{time}",
            f"{camera}_{track}",
            "visible",
            camera,
            track=f"{camera}_{track}",
            time=time,
        )
        for track, span in enumerate(spans)
        for time in span
    ]


def splits_of(entries):
    return {entry.identity: entry.split for entry in entries}


def test_each_split_has_a_stretch_of_time_with_a_gap_after_it():
    kept = Splitting(0.5, 0.2).assign(entries_of([(3 * n, 3 * n + 5) for n in range(44)]))
    train, val, test = ([entry.time for entry in kept if entry.split == s] for s in ("train", "val", "test"))
    assert max(train) + GAP <= min(val)
    assert max(val) + GAP <= min(test)
    assert [len(times) // 2 for times in (train, val, test)] == pytest.approx([20, 8, 12], abs=1)


@pytest.mark.parametrize("seed", range(5))
def test_the_pieces_of_a_broken_track_stay_on_one_side(seed):
    """Twelve people cross in 12 s each, and each track is broken in three."""
    starts = np.sort(np.random.default_rng(seed).integers(1, 1500, 12)).tolist()
    boxes = [
        Box(start + step, 3 * person + step // 40, 5 * step, 0, 20, 50)
        for person, start in enumerate(starts)
        for step in range(0, 120, 5)
    ]
    times = np.arange(1700) / 10
    spans = [[times[box.frame - 1] for box in boxes if box.track == track] for track in range(36)]
    splitting = Splitting(0.5, continuations=tuple(continuations(boxes, times, "hall")))
    splits = splits_of(splitting.assign(entries_of(spans)))
    sides = [{splits.get(f"hall_{3 * person + piece}") for piece in range(3)} for person in range(12)]
    assert all(len(side) == 1 for side in sides)
    assert min(sides.count({"train"}), sides.count({"test"})) >= 3


def test_a_clip_whose_people_are_all_there_at_once_is_never_cut():
    crowd = [(0, 9)] * 4
    with pytest.raises(UserError, match="cannot be split by time"):
        Splitting(0.5).assign(entries_of(crowd))
    kept = Splitting(0.5).assign(entries_of(crowd, "a") + entries_of(crowd, "b"))
    assert {(entry.camera, entry.split) for entry in kept} == {("a", "train"), ("b", "test")}
    assert set(splits_of(Splitting(0.5, people="linked").assign(entries_of(crowd))).values()) == {
        "train",
        "test",
    }


def test_several_clips_are_split_only_once_the_user_has_answered():
    for name, seed in (("a", walkers.TWO), ("b", walkers.TWO[:1])):
        walkers.film(name, seed, frames=8)
    tracks = walkers.write_mot("t.txt", walkers.true_boxes(frames=8))
    clips = {"visible": ["a.avi", "b.avi"], "infrared": ["a_ir.avi", "b_ir.avi"], "tracks": [tracks] * 2}

    def is_unverified(out, **answer):
        return open_dataset(
            import_data(**clips, out=out, train_fraction=0.5, trust_boxes=True, **answer).path
        ).unverified_split

    with pytest.raises(UserError, match="same people"):
        is_unverified("asked")
    assert is_unverified("unknown", people="unknown")
    assert not is_unverified("different", people="different")
    assert not is_unverified("linked", shared_ids=True)
