import cv2
import numpy as np

from fake_detector import FakeDetector
from reidbench.data.open import open_dataset
from reidbench.tasks.synthesis.yolo import read_yolo
from reidbench.video.whole_frames import empty_scene
from walkers import BLUE, RED, TWO, Walker, film, true_boxes, write_mot

IMPORT = ("data", "import", "--out", "out", "--frames-for")


def labels():
    """Each written frame's boxes in pixels, from the top down, as `augment` reads them."""
    found = {int(frame.image.stem[-6:]): frame.read()[1] for frame in read_yolo("out/yolo").frames}
    return {number: boxes[boxes[:, 1].argsort()] for number, boxes in found.items()}


def test_frames_for_translate_are_aligned_pairs_without_identities(cli):
    assert cli(*IMPORT, "translate", *film()).exit_code == 0
    frames = open_dataset("out/frames")
    assert [(entry.identity, entry.split) for entry in frames.entries] == [("", "train")] * 12
    assert [entry.time for entry in frames.entries[::2]] == [0, 0.5, 1, 1.5, 2, 2.5]
    colour, thermal = (frames.reader.image(entry).pixels for entry in frames.entries[-2:])
    assert colour.shape == (160, 240, 3)
    assert ((colour.max(axis=2) > 110) != (thermal > 110 / 255)).mean() < 0.002
    assert len({entry.identity for entry in open_dataset("out").entries}) == 2


def test_frames_for_augment_label_everyone_even_if_the_tracks_do_not(cli):
    first_only = write_mot("t.txt", [box for box in true_boxes() if box.track == 1])
    assert cli(*IMPORT, "augment", *film(), "--tracks", first_only).exit_code == 0
    assert list(labels()) == [1, 7, 13, 19, 25, 31]
    for number, boxes in labels().items():
        true = [[x, y, x + w, y + h] for frame, _, x, y, w, h in true_boxes() if frame == number]
        np.testing.assert_allclose(boxes, true, atol=1.01)
    assert cv2.imread("out/backgrounds/hall.png").max() < 90
    made = cli(
        "augment",
        "out/yolo",
        "--backgrounds",
        "out/backgrounds",
        "--count",
        2,
        "--out",
        "new",
        "--set",
        "source=real",
    )
    assert made.exit_code == 0, made.output


def test_a_frame_with_someone_seen_only_in_thermal_is_left_out(cli):
    in_the_dark = Walker(None, 215, 0, top=5, frames=range(10, 21))
    result = cli(*IMPORT, "augment", *film(walkers=[*TWO, in_the_dark]))
    assert list(labels()) == [1, 7, 25, 31]
    assert "may have no label: 2." in result.stderr


def test_trusted_tracks_need_no_detector_but_a_frame_in_a_tracks_gap_is_left_out(cli):
    gapped = write_mot("t.txt", [box for box in true_boxes() if box[:2] != (13, 2)])
    cli(*IMPORT, "augment", *film(), "--tracks", gapped, "--trust-boxes")
    assert (list(labels()), FakeDetector.calls) == ([1, 7, 19, 25, 31], 0)


def test_a_background_lacks_someone_who_stands_still_and_needs_a_fixed_camera():
    scene = np.full((40, 60), 50, np.uint8)
    scene[10:30, 20:30] = 200
    assert abs(empty_scene([(scene, np.array([[20, 10, 30, 30]]))] * 3).astype(int) - 50).max() <= 3
    rng = np.random.default_rng(0)
    assert (
        empty_scene([(rng.integers(256, size=(40, 60), dtype="u1"), np.empty((0, 4))) for _ in range(5)])
        is None
    )


def test_whole_frames_carry_their_recording_and_follow_the_split(cli):
    people = [
        Walker(RED, 40, -3, top=20, frames=range(1, 13)),
        Walker(BLUE, 215, -3, top=90, frames=range(61, 73)),
    ]
    options = ("--tracks", write_mot("t.txt", true_boxes(people, 72)), "--train-fraction", 0.5)
    result = cli(*IMPORT, "translate", *film(walkers=people, frames=72), *options)
    assert result.exit_code == 0, result.stderr
    frames = open_dataset("out/frames")
    assert [entry.split for entry in frames.entries[::2]] == ["train"] * 7 + ["test"] * 5
    assert frames.recordings == open_dataset("out").recordings != {}
