from pathlib import Path

import numpy as np
import pytest

import built
from reidbench.data.open import open_dataset
from walkers import GREEN, RED, Walker, film, true_boxes, write_mot

VIDEOS = ("data", "import", "--visible", "v.avi", "--infrared", "i.avi", "--tracks", "t.txt", "--out", "out")


def clip(tracks="2,1,40,20,40,80,1,1,1\n5,1,40,20,40,80,1,1,1\n5,2,140,100,40,80,1,1,1\n", **infrared):
    built.video(Path("v.avi"), tint=(1, 0, 0))
    built.video(Path("i.avi"), **infrared)
    Path("t.txt").write_text(tracks)


@pytest.mark.parametrize("size", [(160, 120), (80, 60)])
def test_video_crops_come_from_the_right_frame_and_place(cli, size):
    clip(size=size)
    assert cli(*VIDEOS).exit_code == 0
    dataset = open_dataset("out")
    assert [entry.identity for entry in dataset.entries[::2]] == ["v_1", "v_1", "v_2"]
    colour, second, _, fifth, *_ = (dataset.reader.image(entry).pixels for entry in dataset.entries)
    np.testing.assert_allclose(colour[64, 32], [60, 0, 0], atol=5)
    np.testing.assert_allclose([second[64, 32] * 255, fifth[64, 32] * 255], [60, 150], atol=4)
    assert fifth.shape == (128, 64)
    assert (fifth > 75 / 255).mean() == pytest.approx(1 / 1.1**2, abs=0.03)  # the margin


def test_swapped_videos_are_refused_even_when_the_scene_is_drab(cli):
    clip()
    built.video(Path("v.avi"), tint=(1, 0.4, 0.4))
    Path("t.txt").write_text("2,1,40,20,40,80\n")
    assert "swapped" not in cli(*VIDEOS).output
    swapped = cli(*VIDEOS[:3], "i.avi", "--infrared", "v.avi", *VIDEOS[6:], "--out", "swapped")
    assert (swapped.exit_code, "swapped?" in swapped.stderr) == (1, True)
    assert "infrared_tinted=true" in swapped.stderr
    told = ("--out", "told", "--data-option", "infrared_tinted=true")
    assert cli(*VIDEOS[:3], "i.avi", "--infrared", "v.avi", *VIDEOS[6:], *told).exit_code == 0
    assert "both modalities" in cli(*VIDEOS[:3], "i.avi", *VIDEOS[4:], "--out", "twice").output


def test_clips_share_identities_only_when_told(cli):
    clip()
    again = VIDEOS[2:8]
    cli(*VIDEOS, *again)
    cli(*VIDEOS, *again, "--shared-ids", "--out", "shared")
    assert len({entry.identity for entry in open_dataset("out").entries}) == 4
    assert {entry.identity for entry in open_dataset("shared").entries} == {"1", "2"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"frames": 3, "tracks": "5,1,40,20,40,80"}, "i.avi has no frame at their time"),
        ({"size": (120, 120)}, "not aligned"),
        ({"tint": (1, 0, 1)}, "false-colour"),
        ({"tracks": "1,1,400,20,40,80"}, "outside"),
    ],
)
def test_video_mistakes_leave_nothing_behind(cli, mistake, message):
    clip(**mistake)
    assert message in cli(*VIDEOS).output
    assert sorted(path.name for path in Path().iterdir()) == ["i.avi", "t.txt", "v.avi"]


def test_skipped_boxes_and_lost_tracks_are_counted(cli):
    kept = "2,1,40,20,40,80,1,1,1\n"
    clip(kept * 2 + "3,1,40,20,40,80,0,1,1\n3,8,40,20,40,80,1,3,1\n4,8,40,20,40,80,1,3,1\n")
    notices = cli(*VIDEOS).stderr
    for count in ("earlier line: 1.", "to ignore: 1.", "or -1: 2.", "no box remains: 1 (8)."):
        assert count in notices


@pytest.mark.parametrize(("frames", "protocol"), [(60, "later"), (12, "multi-shot")])
def test_the_next_step_is_later_if_the_footage_is_long_enough(cli, frames, protocol):
    people = [Walker(RED, 20, 2, top=20), Walker(GREEN, 200, -2, top=90)]
    tracks = write_mot("t.txt", true_boxes(people, frames))
    said = cli(
        "data", "import", *film(walkers=people, frames=frames), "--tracks", tracks, "--out", "out"
    ).stdout
    assert f"Next: reidbench run --method hog --protocol {protocol} --data out" in said
    assert f"choose-method --protocol {protocol}" in said
