"""YOLO folders as labelling tools export them, and what is left out of them."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import reidbench
from drawn import background_folder, yolo_folder
from reidbench import UserError
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.crops import CropRules, crops_of_folder
from reidbench.tasks.synthesis.detection.study import StudyData
from reidbench.tasks.synthesis.yolo import read_yolo


@pytest.fixture
def real(tmp_path):
    return yolo_folder(tmp_path / "real", frames=3)


@pytest.mark.parametrize(
    ("images", "labels", "classes", "held_out"),
    [
        ("obj_train_data", "obj_train_data", "obj.names", None),  # CVAT
        ("obj_Train_data", "obj_Train_data", "obj.names", "obj_Validation_data"),
        ("images/Train", "labels/Train", "data.yaml", "images/Test"),
        ("train", "train", "train/_darknet.labels", "valid"),  # Roboflow
        ("train/images", "train/labels", "data.yaml", "valid/images"),
        ("images", "labels", "labels/classes.txt", None),  # LabelImg
    ],
)
def test_exports_read_like_a_plain_folder(tmp_path, images, labels, classes, held_out):
    plain = yolo_folder(tmp_path / "plain", frames=3, person=1)
    (plain / "labels/0.txt").write_text("0 0.5 0.5 0.2 0.1\n")
    shutil.copytree(plain / "images", f"export/{images}")
    shutil.copytree(plain / "labels", f"export/{labels}", dirs_exist_ok=True)
    if held_out:
        shutil.copytree(f"export/{images}", f"export/{held_out}")
    text = "names: [car, person]" if classes == "data.yaml" else "car\r\nperson\r\n"
    Path("export", classes).write_text(text)
    export = read_yolo("export")
    assert (export.person, export.class_names) == (1, ["car", "person"])
    assert export.fingerprint == read_yolo(plain, person=1).fingerprint


def test_frames_that_darknet_lists_as_valid_are_not_learnt_from(real):
    (real / "obj.data").write_text("train = data/train.txt\nvalid = data/valid.txt\n")
    (real / "valid.txt").write_text("data/images/1.png\n")
    assert [frame.image.stem for frame in read_yolo(real).frames] == ["0", "2"]


@pytest.mark.parametrize(
    ("line", "about"),
    [
        ("0 0.3 0.2 0.4 0.7 0.2 0.8", ""),  # a polygon
        ("0 0.25 0.2 0.4 0.25 0.35 0.8 0.2 0.75", ""),  # an oriented box
        ("0 0.3 0.5 0.2 0.6 0.3 0.3 2 0 0 0", "kpt_shape: [2, 3]"),
    ],
)
def test_other_shapes_give_the_box_around_them(real, line, about):
    (real / "labels/0.txt").write_text(line)
    (real / "data.yaml").write_text(f"names: [person]\n{about}")
    np.testing.assert_allclose(read_yolo(real).frames[0].boxes, [[0.2, 0.2, 0.4, 0.8]])


def test_boxes_that_cover_nothing_are_skipped_and_counted(real, capsys):
    (real / "labels/0.txt").write_text("0 0.5 0.5 0 0.3\n0 1.4 0.5 0.1 0.3\n0 0.99 0.5 0.1 0.3\n")
    assert len(read_yolo(real).frames[0].boxes) == 1
    assert f"2 ({real / 'labels/0.txt'}, line 1, " in capsys.readouterr().err
    (real / "labels/0.txt").write_text("0 0.5 0.5 0 0.3\n" * 7)
    with pytest.raises(UserError, match="Most boxes"):
        read_yolo(real)


def test_files_and_people_that_are_left_out_are_counted(real, capsys):
    (real / "images/2.png").rename(real / "images/2.gif")
    (real / "labels/1.txt").rename(real / "labels/1.TXT")
    (real / "labels/0.txt").write_text("0 0.99 0.5 0.1 0.3\n0 0.5 0.5 0.4 0.3\n")
    crops_of_folder(read_yolo(real), CropRules((64, 32), True, 2, True, 0.5), most=2)
    empty = background_folder(Path("empty"))
    (empty / "night.gif").touch()
    read_backgrounds(empty)
    said = capsys.readouterr().err
    for count in ("1 (2.gif)", "1 (2.txt)", "2 of 5 boxes", "1 cut off", "1 too wide", "1 (night.gif)"):
        assert count in said


@pytest.mark.parametrize("out", ["real", "real/images/new", "real/labels/new", "empty/new", "held/new"])
def test_nothing_is_written_into_an_input(real, out):
    empty, held = background_folder(Path("empty")), yolo_folder(Path("held"), frames=1)
    before = set(Path().rglob("*"))
    with pytest.raises(UserError, match="into the input"):
        reidbench.augment_study(real, backgrounds=empty, test=[held], out=out)
    if out not in ("held/new", "real"):
        with pytest.raises(UserError, match="into the input"):
            reidbench.augment(real / "images", backgrounds=empty, count=1, out=out)
    assert set(Path().rglob("*")) == before


def test_a_training_frame_in_another_format_is_no_test_frame(real):
    Path("held").mkdir()
    cv2.imwrite("held/a.bmp", cv2.imread(str(real / "images/0.png")))
    shutil.copy(real / "labels/0.txt", "held/a.txt")
    options = {"path": real, "backgrounds": background_folder(Path("empty")), "test": ["held"]}
    with pytest.raises(UserError, match=r"a\.bmp is also a training frame"):
        StudyData(**options)
    cv2.imwrite("held/a.jpg", cv2.imread("held/a.bmp"), [cv2.IMWRITE_JPEG_QUALITY, 70])
    Path("held/a.bmp").unlink()
    with pytest.raises(UserError, match=r"a\.jpg looks like.*--allow-lookalikes"):
        StudyData(**options)
    assert len(StudyData(**options, allow_lookalikes=True).blocks) == 1
