import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import reidbench
from fake_detector import FakeDetector, use_fake_detector
from reidbench.data.io.infrared import InfraredScale
from reidbench.video.crop import crop_of, with_frames
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import apparent_modality, open_thermal
from track_quality import found_people, mixed_tracks, unmatched_tracks, votes
from walkers import GREEN, RED, TWO, Walker, film, true_boxes, write_mot


def thermal(path="hall_ir.avi", palette="white-hot"):
    return open_thermal(Path(path), None, palette, InfraredScale())


def test_one_video_of_either_kind_gives_tracks_with_their_times():
    walkers = [TWO[0], Walker(GREEN, 200, -3, top=90, frames=range(13, 37))]
    film(walkers=walkers)
    for footage in (open_footage(Path("hall.avi")), thermal()):
        tracks = PeopleFinder().tracks(footage)
        np.testing.assert_allclose([track[:3] for track in tracks], [(1, 0, 2.8), (2, 1, 2.8)], atol=0.15)
        counts = votes([box for track in tracks for box in track.boxes], np.array(true_boxes(walkers)))
        assert counts == {track.number: {track.number: len(track.boxes)} for track in tracks}


def test_someone_who_is_always_cut_off_still_has_a_track():
    film(walkers=[Walker(RED, 20, 3, top=0)])
    footage = open_footage(Path("hall.avi"))
    assert (len(PeopleFinder().find(footage)), len(PeopleFinder().tracks(footage))) == (0, 1)


def test_grey_footage_appears_infrared():
    film(frames=2)
    kinds = [apparent_modality(open_footage(Path(name))) for name in ("hall.avi", "hall_ir.avi")]
    assert kinds == ["visible", "infrared"]


def test_crops_of_one_video_are_those_of_an_import():
    film()
    boxes = true_boxes()
    reidbench.import_data("hall.avi", "hall_ir.avi", tracks=write_mot("t.txt", boxes), out="out")
    framed = with_frames(open_footage(Path("hall.avi")), boxes[::-7])
    crops = {box: crop_of(pixels, box) for box, pixels in framed}
    assert list(crops) == sorted(boxes[::-7])
    for box, crop in crops.items():
        np.testing.assert_array_equal(crop, Image.open(f"out/visible/hall_{box.track}_{box.frame:06d}.png"))


class SeesDarkBetter(FakeDetector):
    """As DETR does, it misses some people who are brighter than the ground: here, all but one."""

    def __call__(self, picture):
        found = super().__call__(picture)
        return found if np.median(picture) > 127 else found[:1]


def save_frames(convert):
    Path("frames").mkdir()
    for frame in thermal().frames():
        cv2.imwrite(f"frames/{frame.number}.png", convert(frame.pixels))


@pytest.mark.parametrize(
    ("convert", "palette", "calls"),
    [
        (lambda grey: grey, "white-hot", 9),
        (lambda grey: np.where(grey > 100, 8600, 8000).astype("u2"), "white-hot", 9),
        (lambda grey: np.where(grey > 100, 135, 125).astype("u1"), "white-hot", 9),
        (lambda grey: cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), "inferno", 9),
        (lambda grey: 255 - grey, "black-hot", 9),
        (lambda grey: 255 - grey, "white-hot", 9 + 3 + 9),
        (lambda grey: grey, "black-hot", 9 + 3 + 9),
    ],
    ids=["grey", "counts", "dim", "false colour", "black-hot", "black-hot unsaid", "wrongly black-hot"],
)
def test_the_detector_is_shown_dark_people(convert, palette, calls, monkeypatch, capsys):
    film()
    save_frames(convert)
    use_fake_detector(monkeypatch.setattr, SeesDarkBetter)
    tracks = PeopleFinder().tracks(open_thermal(Path("frames"), 12, palette, InfraredScale()))
    boxes = sorted(box for track in tracks for box in track.boxes)
    np.testing.assert_allclose(boxes, true_boxes(frames=33), atol=2)
    assert FakeDetector.calls == calls
    assert ("--palette black-hot" in capsys.readouterr().err) == (calls > 9)


def test_empty_thermal_footage_has_no_tracks():
    film(walkers=[])
    assert PeopleFinder().tracks(thermal()) == []


@pytest.mark.parametrize(("speed", "sure_every", "tracks"), [(0, 4, 0), (0, 1, 1), (1, 4, 1)])
def test_what_never_moves_must_mostly_score_high(speed, sure_every, tracks, monkeypatch):
    class Wavering(FakeDetector):
        def __call__(self, picture):
            found = super().__call__(picture)
            found[:, 4] = 0.85 if FakeDetector.calls % sure_every else 0.99
            return found

    flicker = Walker(RED, 10, 2, top=140, size=(20, 8))  # no person, but no frame is still
    film(walkers=[Walker(RED, 50, speed), flicker], frames=72)
    use_fake_detector(monkeypatch.setattr, Wavering)
    assert len(PeopleFinder().tracks(thermal())) == tracks


def test_a_search_leaves_out_tiny_figures_and_lone_heads(capsys):
    tiny, head = Walker(GREEN, 100, 1, top=5, size=(7, 13)), Walker(RED, 150, 1, top=120, size=(30, 34))
    film(walkers=[Walker(RED, 20, 2), tiny, head])
    assert [track.boxes[0][2:] for track in PeopleFinder().tracks(thermal())] == [(20, 60, 20, 50)]
    assert "1 under 20 pixels tall; 1 not upright" in capsys.readouterr().err


def test_a_standing_person_is_one_track_despite_partial_boxes_and_a_pause(monkeypatch):
    class AlsoUpperBodies(FakeDetector):
        def __call__(self, picture):
            whole = super().__call__(picture)
            return np.vstack([whole, whole - [0, 0, 0, 22, 0]])

    standing = [Walker(RED, 50, 0, frames=frames) for frames in (range(1, 25), range(60, 85))]
    film(walkers=[*standing, Walker(GREEN, 150, 0), Walker(RED, 10, 2, top=140, size=(20, 8))], frames=84)
    use_fake_detector(monkeypatch.setattr, AlsoUpperBodies)
    tracks = PeopleFinder().tracks(open_footage(Path("hall.avi")))
    assert [(track.boxes[0].left, track.start, round(track.end)) for track in tracks] == [
        (50, 0, 7),
        (150, 0, 7),
    ]


@pytest.mark.verify
def test_real_people_are_found_in_thermal_video_alone(m3svd, detr, real_finder):
    """The labels are a model's, and so is the list of people whom they leave out."""
    with Path(__file__).with_name("m3svd_unlabelled.csv").open() as file:
        others = list(csv.reader(file))[1:]
    found = mixed = empty = total = 0
    for paired, labels in m3svd:
        tracks = real_finder.tracks(paired.infrared)
        boxes = [box for track in tracks for box in track.boxes]
        counts = votes(boxes, np.loadtxt(labels, delimiter=","))
        found, mixed = found + len(found_people(counts)), mixed + len(mixed_tracks(counts))
        # Each of the others has one box, which stands for the frames around it.
        glimpses = [
            [int(frame) + step, person, *map(float, place)]
            for person, (clip, frame, *place) in enumerate(others)
            for step in (-5, 5)
            if clip == labels.stem
        ]
        with_others = set().union(*votes(boxes, np.reshape(glimpses, (-1, 6))).values())
        empty += sum(track.number not in with_others for track in unmatched_tracks(tracks, counts))
        total += len(tracks)
    print(found, mixed, empty, total)
    assert found >= 17
    assert mixed == 0
    assert empty <= total / 10
