import shutil
from pathlib import Path

import numpy as np
import pytest

import reidbench
from fake_detector import FakeDetector, use_fake_detector
from reidbench.data.open import open_dataset
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.tracking.follow import hidden_shares
from reidbench.video.tracking.scan import frames_at_rate
from reidbench.video.tracking.selection import numbered_boxes
from toy_methods import Thumbnail
from track_quality import mainly_one_track, mixed_tracks, votes
from walkers import BLUE, GREEN, RED, TWO, Walker, film, true_boxes

IMPORT = ("data", "import", "--out", "out")


def found_in(walkers, frames=36):
    film(walkers=walkers, frames=frames)
    boxes = numbered_boxes(PeopleFinder().find(open_footage(Path("hall.avi"))))
    return boxes, votes(boxes, np.array(true_boxes(walkers, frames)))


def test_boxes_follow_people_between_the_detectors_frames():
    boxes, _ = found_in(TWO)
    assert FakeDetector.calls == 9  # 3 s
    assert [box[:2] for box in boxes] == [box[:2] for box in true_boxes(frames=33)]
    np.testing.assert_allclose(boxes, true_boxes(frames=33), atol=1.5)


@pytest.mark.parametrize("colour", [BLUE, RED])
@pytest.mark.parametrize("speed", [2, 3, 4])
def test_people_who_cross_are_never_joined(colour, speed):
    _, counts = found_in([Walker(RED, 50, speed), Walker(colour, 170, -speed, top=64)], frames=44)
    assert mixed_tracks(counts) == []
    assert all(person.total() >= 10 for person in counts.values())


def test_someone_who_takes_anothers_place_gets_a_new_track():
    walkers = [Walker(RED, 50, 1, frames=range(1, 17)), Walker(GREEN, 66, 1, frames=range(17, 37))]
    _, counts = found_in(walkers)
    assert [list(counts[person]) for person in (1, 2)] == [[1], [2]]


def test_a_track_outlasts_a_missed_detection_but_has_no_boxes_in_the_gap():
    walkers = [Walker(RED, 50, 2, frames=range(1, 15)), Walker(RED, 88, 2, frames=range(20, 37))]
    boxes, _ = found_in(walkers)
    assert {box.track for box in boxes} == {1}
    assert not [box for box in boxes if 15 <= box.frame < 20]


def test_poor_crops_are_left_out_and_counted(capsys):
    small, leaving = Walker(GREEN, 100, 1, top=5, size=(8, 20)), Walker(RED, 30, -1.4)
    brief = Walker(BLUE, 200, 0, frames=range(4, 7))
    boxes, counts = found_in([leaving, small, brief])
    assert mainly_one_track(counts) == [1]
    assert min(box.left for box in boxes) > 0
    said = capsys.readouterr().err
    for count in ("33 under 32 pixels tall", "10 cut off by the frame's edge", "1 in brief or uncertain"):
        assert count in said


def test_only_someone_in_front_hides_a_person():
    near, far, apart = [0, 0, 40, 100], [10, 10, 50, 60], [100, 0, 120, 50]
    assert hidden_shares(np.array([near, far, apart], float)).tolist() == [0, 0.75, 0]


def test_the_detector_skips_still_frames_but_their_people_are_kept():
    boxes, _ = found_in([Walker(RED, 50, 0)])
    assert (FakeDetector.calls, len(boxes)) == (1, 33)


def test_a_long_track_is_thinned_evenly():
    boxes, _ = found_in([Walker(RED, 10, 0.5)], frames=301)
    assert (len(boxes), boxes[0].frame, boxes[-1].frame) == (100, 1, 301)
    assert set(np.diff([box.frame for box in boxes])) == {3, 4}


def test_frames_are_chosen_by_time():
    film(frames=14)
    footage = open_footage(Path("hall.avi"))
    assert frames_at_rate(footage, 3) == [1, 5, 9, 13]
    assert frames_at_rate(footage, 60) == list(range(1, 15))


def test_two_videos_become_a_data_set_that_says_it_is_model_labelled(cli):
    assert cli(*IMPORT, *film()).exit_code == 0
    assert {entry.identity for entry in open_dataset("out").entries} == {"hall_1", "hall_2"}
    assert Path("out/review/hall-1.png").exists()
    result = reidbench.run(Thumbnail, "paired", data="out")
    assert any(note.startswith("Model-labelled tracks: 2 of the 2") for note in result.record.notes)


def test_an_import_resumes_from_the_last_whole_stretch(cli, monkeypatch):
    class Killed(FakeDetector):
        def __call__(self, picture):
            if FakeDetector.calls == 33:
                raise KeyboardInterrupt
            return super().__call__(picture)

    clip = film(walkers=[Walker(RED, 10, 1)], frames=144)  # 36 detections
    use_fake_detector(monkeypatch.setattr, Killed)
    assert cli(*IMPORT, *clip).exit_code != 0
    assert not Path("out").exists()
    use_fake_detector(monkeypatch.setattr)
    Path("copy").mkdir()
    shutil.copy("hall.avi", "copy")  # found by its content
    reidbench.import_data("copy/hall.avi", "hall_ir.avi", out="resumed")
    assert FakeDetector.calls == 6 + 36  # the rest of the colour video, and the thermal one
    reidbench.import_data("hall.avi", "hall_ir.avi", out="afresh", cache=False)
    assert FakeDetector.calls == 6 + 36 + 72
    for name in ("manifest.csv", "visible/hall_1_000141.png"):
        assert Path("resumed", name).read_bytes() == Path("afresh", name).read_bytes()


def test_detections_are_cached_for_one_detector_and_only_if_allowed(cli):
    clip = film()
    cli(*IMPORT, *clip, "--no-cache")
    assert "detections" not in reidbench.cache().entries
    cli(*IMPORT, *clip, "--out", "a")
    cli(*IMPORT, *clip, "--out", "b", "--detector-size", 320)
    assert (FakeDetector.calls, reidbench.cache().entries["detections"]) == (54, 4)
    reidbench.clear_cache()
    assert "detections" not in reidbench.cache().entries


def test_footage_without_people_is_refused_unless_another_clip_has_some(cli):
    empty = film("empty", walkers=[])
    assert "No people were found in empty.avi" in cli(*IMPORT, *empty).stderr
    assert not Path("out").exists()
    both = cli(*IMPORT, *empty, *film())
    assert (both.exit_code, "empty.avi: tracks found: 0" in both.stderr) == (0, True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--shared-ids"], "numbers each clip's people afresh"),
        (["--box-format", "corners"], "describe --tracks"),
        (["--detector-rate", "nan"], "rate must be from 1 to 60"),
        (["--detector-size", "50000"], "size must be from 128 to 4096"),
    ],
)
def test_options_that_cannot_apply_are_refused(cli, option, message):
    assert message in cli(*IMPORT, *film(frames=2), *option).stderr


@pytest.mark.verify
def test_real_people_come_out_as_one_track_each(m3svd, detr, real_finder):
    """These clips are development data, and their labels are a model's."""
    whole = mixed = 0
    for paired, tracks in m3svd:
        boxes, _ = real_finder.find_in_pair(paired)
        counts = votes(boxes, np.loadtxt(tracks, delimiter=","))
        whole, mixed = whole + len(mainly_one_track(counts)), mixed + len(mixed_tracks(counts))
    assert whole >= 16
    assert mixed == 0
