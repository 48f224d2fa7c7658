from pathlib import Path

import numpy as np
from PIL import Image

import reidbench
from reidbench.data.io.infrared import InfraredScale
from reidbench.video.crop import cut_crops
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import apparent_modality, open_thermal
from track_quality import votes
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
    crops = dict(cut_crops(open_footage(Path("hall.avi")), boxes[::-7]))
    assert list(crops) == sorted(boxes[::-7])
    for box, crop in crops.items():
        np.testing.assert_array_equal(crop, Image.open(f"out/visible/hall_{box.track}_{box.frame:06d}.png"))
