from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fake_detector import FakeDetector
from reidbench import UserError, import_data
from reidbench.data.io.raster import save_pixels
from reidbench.data.open import open_dataset
from reidbench.video.align.alignment import Alignment
from reidbench.video.boxes import Box
from reidbench.video.given_boxes import GivenBoxes, TrackFileOptions
from reidbench.video.paired import PairedFootage
from reidbench.video.people import PeopleFinder
from reidbench.video.read import open_footage
from reidbench.video.thermal import ThermalFootage
from reidbench.video.track_formats import read_mot
from reidbench.video.tracking.detector import DetectorUnavailable
from walkers import RED, SIZE, TWO, Walker, film, true_boxes, write_mot

TRUE = true_boxes()
WIDTH, HEIGHT = SIZE


def read(path, video="hall.avi", **options):
    """Read and check the boxes, as an import of aligned videos does."""
    visible, finder = open_footage(Path(video)), PeopleFinder()
    thermal = ThermalFootage(open_footage(Path(str(video).replace(".avi", "_ir.avi"))))
    given = GivenBoxes(Path(path), visible, TrackFileOptions(**options))
    paired = PairedFootage(visible, thermal, Alignment.same_view(visible.size, thermal.size))
    given.check(paired, finder)
    return given.boxes()


@pytest.mark.parametrize(
    "text",
    [
        "3,7,10.5,20,30,60",
        "\ufeffframe,id,bb_left,bb_top,bb_width,bb_height\r\n\r\n3, 7, 10.5, 20, 30, 60,\r\n,,,,,",
        "3;7;10.5;20;30;60;0.9;-1;-1;-1",
        "3.0 7.0 10.5 20 30 60 1 4.2 5.1 0",
        "3,7,10.5,20,30,60,1,1,0.8\n3,8,1,1,9,9,0,1,1\n3,9,1,1,9,9,1,3,1",
    ],
)
def test_tracks_as_tools_write_them(text):
    Path("t.txt").write_bytes(text.encode())
    assert read_mot(Path("t.txt")).boxes == [Box(3, 7, 10.5, 20, 30, 60)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2,-1,1,1,9,9", "Run a tracker"),
        ("2,1,1,1", "expected frame,id"),
        ("2;1;10,5;1;9;9", "decimal points"),
        ("#N/A,1,1,1,9,9", "expected frame,id"),
        ("2,1,nan,1,9,9", "finite"),
        ("2,9007199254740993,1,1,9,9", "below 2"),
        ("1,1,5,5,9,9", "two boxes"),
        ("frame,id,x1,y1,x2,y2", "expected frame,id"),
    ],
)
def test_track_mistakes_name_their_line(line, message):
    Path("t.txt").write_text(f"1,1,1,1,9,9\n{line}\n")
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        read_mot(Path("t.txt"))


@pytest.mark.parametrize(
    ("person", "other"),
    [
        ("1,0,0.9", "1,1,0.8"),  # COCO's person and bicycle
        ("0.9,0,-1,-1", "0.8,2,-1,-1"),
        ("0.9,0,5", "0.8,2,6"),
        ("0.9,0", "0.8,2"),
        ("1,1,0.7", "1,3,1"),  # MOTChallenge's pedestrian and car
        ("1,1,0,0", "0,0,0,0"),
    ],
)
def test_people_are_found_under_either_class_convention(person, other):
    Path("t.txt").write_text(f"1,1,10,20,25,70,{person}\n1,2,110,70,45,30,{other}\n")
    assert [box.track for box in read_mot(Path("t.txt")).boxes] == [1]


@pytest.mark.parametrize(("other", "person"), [(0, 1), (2, 4)])
def test_unclear_classes_are_listed_and_can_be_chosen(other, person):
    path = write_mot("t.txt", [(1, 1, 110, 70, 45, 30, 1, other, 1), (1, 2, 10, 20, 25, 70, 1, person, 1)])
    with pytest.raises(UserError, match=f"classes {other}, {person}. .*--person-class"):
        read_mot(path)
    assert [box.track for box in read_mot(path, str(person)).boxes] == [2]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [((36, 3, 159, 20, 0, 70), "no width or no height: 1."), ((36, 3, 241.5, 20, 20, 70), "picture: 1.")],
)
def test_one_bad_box_is_skipped_and_counted(capsys, bad, reason):
    film()
    assert read(write_mot("t.txt", [*TRUE, bad])) == TRUE
    assert reason in capsys.readouterr().err


MISTAKES = {
    "--box-format corners": (lambda x, y, w, h: (x, y, x + w, y + h), {"box_format": "corners"}),
    "--box-format centres": (lambda x, y, w, h: (x + w / 2, y + h / 2, w, h), {"box_format": "centres"}),
    "--box-size 1x1": (
        lambda x, y, w, h: (x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT),
        {"box_size": (1, 1)},
    ),
    "--box-size 480x320": (lambda *box: np.multiply(box, 2), {"box_size": (480, 320)}),
    "--box-size 120x80": (lambda *box: np.divide(box, 2), {"box_size": (120, 80)}),
    "--box-format centres --box-size 1x1": (
        lambda x, y, w, h: np.divide((x + w / 2, y + h / 2, w, h), SIZE * 2),
        {"box_format": "centres", "box_size": (1, 1)},
    ),
}


@pytest.mark.parametrize("walkers", [TWO, [Walker(RED, 60, 0)]], ids=["walking", "standing"])
@pytest.mark.parametrize("advice", MISTAKES)
def test_a_wrong_convention_is_named_and_its_option_reads_the_file(advice, walkers):
    film(walkers=walkers, frames=24)
    (convert, options), true = MISTAKES[advice], true_boxes(walkers, 24)
    path = write_mot("t.txt", [(*box[:2], *convert(*box[2:])) for box in true])
    with pytest.raises(UserError, match=f"If so, add {advice}\\. "):
        read(path)
    np.testing.assert_allclose(read(path, **options), true, atol=0.01)


def test_right_boxes_on_warm_people_need_no_detector(capsys):
    film()
    assert read(write_mot("t.txt", TRUE)) == TRUE
    assert (FakeDetector.calls, capsys.readouterr().err) == (0, "")


def test_another_videos_tracks_are_refused_unless_trusted():
    film()
    others = true_boxes([Walker(RED, 190, 0, top=5, size=(30, 60))])
    with pytest.raises(UserError, match="another video's"):
        read(write_mot("t.txt", others))
    assert read("t.txt", trust_boxes=True) == others


def test_frames_from_0_and_frames_past_the_end(cli):
    write_mot("t.txt", [box._replace(frame=box.frame - 1) for box in TRUE])
    command = ("data", "import", *film(), "--tracks", "t.txt", "--out", "out")
    assert "add --first-frame 0" in cli(*command).stderr
    assert cli(*command, "--first-frame", 0, "--box-size", "240x160").exit_code == 0
    assert open_dataset("out").entries[0].pair == "hall_1_000001"
    assert open_dataset("out").notes == ()
    with pytest.raises(UserError, match=r"frame 37, but hall\.avi ends before it"):
        read(write_mot("t.txt", true_boxes(frames=37)))


def ultralytics(folder, line, stem="hall"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for frame, track, x, y, w, h in TRUE:
        box = " ".join(f"{value:g}" for value in np.divide((x + w / 2, y + h / 2, w, h), SIZE * 2))
        with Path(folder, f"{stem}_{frame}.txt").open("a") as file:
            file.write(line.format(box=box, track=track) + "\n")


@pytest.mark.parametrize("confidence", ["", " 0.87"])
def test_ultralytics_labels(confidence, capsys):
    film()
    ultralytics("track/labels", f"0 {{box}}{confidence} {{track}}")
    ultralytics("track/labels", f"2 {{box}}{confidence} 9")  # a car
    ultralytics("track/labels", f"0 {{box}}{confidence}")  # not tracked
    ultralytics("track/labels", f"0 {{box}}{confidence} 7{{track}}", stem="yard")
    np.testing.assert_allclose(read("track"), TRUE, atol=0.01)
    assert "not 0 (person): 72." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [("0 {box} 0.87", "no track id"), ("0 {box}", "no track id"), ("0 {box} 1 2 3 4", "line 1: expected")],
)
def test_ultralytics_labels_that_are_not_tracks(line, message):
    film()
    ultralytics("labels", line)
    with pytest.raises(UserError, match=message):
        read("labels")


def test_ultralytics_labels_of_a_folder_of_frames_go_by_the_frames_names():
    film()
    for frame in open_footage(Path("hall.avi")).frames():
        save_pixels(Path(f"frames/shot_{frame.number + 100}.png"), frame.pixels)
    ultralytics("labels", "0 {box} {track}")
    for number in range(1, 37):
        Path(f"labels/hall_{number}.txt").rename(f"labels/shot_{number + 100}.txt")
    np.testing.assert_allclose(read("labels", "frames"), TRUE, atol=0.01)


def cvat(label="Person", head=""):
    """Drawn on the video at twice its size."""
    tracks = "".join(
        f'<track id="{track}" label="{name}">'
        + "".join(
            f'<box frame="{f - 1}" outside="0" xtl="{2 * x}" ytl="{2 * y}" xbr="{2 * (x + w)}" '
            f'ybr="{2 * (y + h)}"><attribute name="hat">no</attribute></box>'
            for f, person, x, y, w, h in TRUE
            if person == min(track, 2)
        )
        + '<box frame="36" outside="1" xtl="1" ytl="1" xbr="9" ybr="9"/></track>'
        for track, name in ((1, label), (2, label), (3, "car"))
    )
    size = "<original_size><width>480</width><height>320</height></original_size>"
    Path("t.xml").write_text(
        f'<?xml version="1.0" encoding="utf-8"?>{head}'
        f"<annotations><meta><task>{size}</task></meta>{tracks}</annotations>"
    )
    return "t.xml"


def test_cvat_tracks():
    film()
    assert read(cvat()) == TRUE
    with pytest.raises(UserError, match="classes Fußgänger, car"):
        read(cvat("Fußgänger"))
    assert read("t.xml", person_class="Fußgänger") == TRUE
    with pytest.raises(UserError, match="Leave out --first-frame"):
        read("t.xml", first_frame=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'), "DOCTYPE"),
        (lambda text: text[:-30], "not well-formed"),
        (lambda text: text.replace("track", "image"), "CVAT for video"),
        (lambda text: text.replace('xtl="40"', 'xtl="4,0"'), "track 1, frame 0: .* numbers"),
        (lambda text: text.replace('xtl="40"', 'xtl="nan"'), "finite"),
    ],
)
def test_cvat_files_that_cannot_be_used(change, message):
    film()
    path = Path(cvat())
    path.write_text(change(path.read_text()))
    with pytest.raises(UserError, match=message):
        read(path)


@pytest.mark.parametrize(
    "case",
    [
        "classes/people",
        "classes/people-and-bicycle",
        "classes/ten-with-car",
        "bad-box/zero-width",
        "bad-box/left-the-picture",
    ],
)
def test_the_made_up_cases(shared, case):
    path = shared / f"cases/footage/{case}.txt"
    boxes = read(path, path.with_name("vis.mp4"))
    assert (len(boxes), {box.track for box in boxes}) == (20, {1, 2})


@pytest.mark.parametrize(
    "text",
    [
        "frame,id,x,y,w,h,class,conf\n3,7,10,20,30,60,0,1\n3,8,1,1,90,40,2,1",
        "# Frame ID, Track ID, Left, Top, Width, Height, Conf, Class\n3,7,10,20,30,60,1,0\n3,8,1,1,9,4,1,2",
        "track_id;label;frame;xmin;ymin;xmax;ymax\n7;Person;3;10;20;40;80\n8;car;3;1;1;90;40",
        "frame,class_id,id,cx,cy,w,h,class_name\n3,5,7,25,50,30,60,person\n3,0,8,45,20,90,40,car",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n3,7,10,20,30,60,1,4,-1,-1",
    ],
)
def test_a_header_says_what_each_column_is(text):
    film(frames=3)
    Path("t.txt").write_text(text)
    assert read("t.txt", trust_boxes=True) == [Box(3, 7, 10, 20, 30, 60)]


def test_class_names_beside_a_file_say_which_class_is_a_person():
    path = write_mot("gt.txt", [(1, 1, 9, 9, 9, 14, 1, 1, 1), (1, 2, 10, 20, 25, 70, 1, 2, 1)])
    Path("labels.txt").write_text("bag\nperson\n")
    assert [box.track for box in read_mot(path).boxes] == [2]
    assert [box.track for box in read_mot(path, "bag").boxes] == [1]
    Path("labels.txt").write_text("bag\nworker\n")
    with pytest.raises(UserError, match=r"classes 1 \(bag\), 2 \(worker\)"):
        read_mot(path)
    film()
    ultralytics("run/labels", "1 {box} {track}")
    ultralytics("run/labels", "0 {box} 9{track}")
    Path("run/classes.txt").write_text("bag\nperson\n")
    np.testing.assert_allclose(read("run"), TRUE, atol=0.01)


def outline(x, y, w, h, points):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.column_stack([x + w / 2 * np.cos(angles), y + h / 2 * np.sin(angles)]).ravel()


@pytest.mark.parametrize("confidence", [[], [0.87]])
@pytest.mark.parametrize(
    "shape",
    [
        lambda box, frame: [*box, *[*box[:2], 0.9] * 17],
        lambda box, frame: [*box, *box[:2] * 5],
        lambda box, frame: outline(*box, 4),
        lambda box, frame: outline(*box, 12),
        lambda box, frame: outline(*box, 4 * (1 + frame % 7)),
    ],
    ids=["pose", "other pose", "turned box", "even outlines", "outlines"],
)
def test_ultralytics_poses_and_outlines(shape, confidence):
    film()
    Path("labels").mkdir()
    for frame, track, x, y, w, h in TRUE:
        numbers = shape(np.divide((x + w / 2, y + h / 2, w, h), SIZE * 2).tolist(), frame)
        with Path(f"labels/hall_{frame}.txt").open("a") as file:
            print(0, *numbers, *confidence, track, file=file)
    np.testing.assert_allclose(read("labels"), TRUE, atol=0.01)


def test_a_stride_is_named_and_its_option_reads_the_labels():
    film()
    ultralytics("all", "0 {box} {track}")
    Path("labels").mkdir()
    for number in range(1, 10):
        Path(f"all/hall_{4 * number}.txt").rename(f"labels/hall_{number}.txt")
    with pytest.raises(UserError, match=r"vid_stride=4.*--frame-stride 4"):
        read("labels")
    np.testing.assert_allclose(
        read("labels", frame_stride=4), [b for b in TRUE if b.frame % 4 == 0], atol=0.01
    )


@pytest.mark.parametrize("walkers", [TWO, [Walker(RED, 60, 0)]], ids=["walking", "standing"])
def test_boxes_that_fit_only_loosely_are_refused_and_insisting_reaches_the_record(cli, walkers):
    write_mot("t.txt", [box._replace(left=box.left + 10) for box in true_boxes(walkers)])
    command = ("data", "import", *film(walkers=walkers), "--tracks", "t.txt", "--out", "out")
    refused = cli(*command)
    assert (refused.exit_code, "do not hold the people" in refused.stderr) == (1, True)
    assert cli(*command, "--trust-boxes").exit_code == 0
    assert open_dataset("out").overrides == ("trust-boxes",)


def test_boxes_of_someone_whom_only_the_thermal_camera_sees_are_not_refused():
    hidden = Walker(None, 212, 0, top=5, size=(44, 50))  # too wide for a warm figure to settle it
    film(walkers=[*TWO, hidden])
    assert len(read(write_mot("t.txt", true_boxes([hidden])))) == 36


@pytest.mark.verify
@pytest.mark.parametrize(
    ("case", "change", "pairs"),
    [
        ("half-width", {"visible": "vis_tagged.mp4"}, 100),
        ("half-width", {"visible": "vis_untagged.mp4"}, 100),
        ("thumbnail-first", {"infrared": "ir_thumb.mp4"}, 100),
        ("ten-bit", {"infrared": "ir10.mp4"}, 100),
        ("clock-restart", {"infrared": "ir.ts"}, 100),
        ("cvat-mot-labels", {"tracks": "gt/gt.txt"}, 100),
        ("yolo-stride", {"tracks": "labels"}, 150),
        ("yolo-pose-seg", {"tracks": "pose"}, 50),
        ("yolo-pose-seg", {"tracks": "seg"}, 50),
    ],
)
def test_real_files_that_an_earlier_release_misread(shared, detr, case, change, pairs):
    names = {"visible": "vis.mp4", "infrared": "ir.mp4", "tracks": "tracks.txt"} | change
    files = {role: shared / "cases/imports" / case / name for role, name in names.items()}
    if case == "yolo-stride":
        with pytest.raises(UserError, match="--frame-stride 10"):
            import_data(**files, out="out")
        files["frame_stride"] = 10
    [count] = import_data(**files, out="out").counts
    assert (count.identities, count.pairs) == (5, pairs)
    alignment = Alignment.load(next(Path("out/alignment").glob("*.json")))
    np.testing.assert_allclose(alignment.shared_view, (0, 0, *alignment.visible_size), atol=1)


REAL_MISTAKES = {  # each changes rows of left, top, width and height
    "--box-format corners": lambda b: np.c_[b[:, :2], b[:, :2] + b[:, 2:]],
    "--box-format centres": lambda b: np.c_[b[:, :2] + b[:, 2:] / 2, b[:, 2:]],
    "--box-size 1x1": lambda b: b / (640, 480, 640, 480),
    "--box-size 320x240": lambda b: b / 2,
    "--box-size 1920x1080": lambda b: b * (3, 2.25, 3, 2.25),
    "mirrored": lambda b: np.c_[640 - b[:, 0] - b[:, 2], b[:, 1:]],
    "half a width off": lambda b: np.c_[b[:, 0] + b[:, 2] / 2, b[:, 1:]],
}


@pytest.mark.verify
@pytest.mark.parametrize("with_detector", [True, False])
def test_the_check_on_real_tracks(m3svd, detr, real_finder, with_detector):
    """These clips are development data. `-s` shows the counts."""
    finder, outcomes = real_finder if with_detector else WithoutTheExtra(), Counter()
    for paired, labels in m3svd:
        visible = paired.visible
        rows = np.loadtxt(labels, delimiter=",")
        for name, change in {"sound": lambda boxes: boxes, **REAL_MISTAKES}.items():
            given = GivenBoxes(
                write_mot("t.txt", np.c_[rows[:, :2], change(rows[:, 2:6])]), visible, TrackFileOptions()
            )
            try:
                given.check(paired, finder)
            except UserError as error:
                outcomes[name, "refused"] += 1
                outcomes[name, "named"] += f"add {name}." in str(error)
    print(outcomes)
    assert outcomes["sound", "refused"] == 0
    assert sum(outcomes[name, "refused"] for name in REAL_MISTAKES) >= (34 if with_detector else 20)


class WithoutTheExtra(PeopleFinder):
    def detections(self, footage, numbers):
        raise DetectorUnavailable("It is not installed.")
