import ntpath
import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import built
from reidbench import UserError, import_data
from reidbench.data.open import open_dataset

FOLDERS = ("data", "import", "--visible", "colour", "--infrared", "heat", "--out", "out")


def folders(identities=("ana", "=1+1", "007", "bo"), infrared_prefix=""):
    for identity in identities:
        for take in ("door/1.png", "yard/2.png"):
            built.picture(Path("colour", identity, take), identity, take)
            name = take.replace("/", f"/{infrared_prefix}")
            built.save(Path("heat", identity, name), built.pattern(identity, take).astype("u2") + 29_000)


def test_folders_named_by_identity(cli):
    folders()
    built.litter(Path("colour"))
    scale = ("--data-option", "infrared_scale=0.01", "--data-option", "infrared_offset=-273.15")
    assert cli(*FOLDERS, "--pairs", "name", "--train-fraction", 0.5, *scale).exit_code == 0
    dataset = open_dataset("out")
    assert {entry.identity for entry in dataset.entries} == {"ana", "=1+1", "007", "bo"}
    assert ",=1+1" not in Path("out/manifest.csv").read_text(encoding="utf-8")
    assert {entry.camera for entry in dataset.entries} == {"door", "yard"}
    assert len({entry.pair for entry in dataset.entries}) == 8
    assert sum(entry.split == "train" for entry in dataset.entries) == 8
    assert 16 < dataset.reader.image(dataset.entries[-1]).celsius().mean() < 20


@pytest.mark.parametrize(
    ("pairs", "share", "command"),
    [("name", 0, "run --method hog"), ("name", 1, "train --method dense"), ("none", 1, "train --method agw")],
)
def test_the_next_command_is_one_that_the_splits_allow(cli, pairs, share, command):
    folders()
    assert f"Next: reidbench {command} " in cli(*FOLDERS, "--pairs", pairs, "--train-fraction", share).output


def test_equal_names_are_not_taken_for_twins_or_for_strangers_unasked(cli):
    folders()
    assert "--pairs name" in cli(*FOLDERS).output
    assert not Path("out").exists()
    cli(*FOLDERS, "--pairs", "none")
    assert not any(entry.pair for entry in open_dataset("out").entries)
    assert "already exists" in cli(*FOLDERS, "--pairs", "name").output


def test_pairs_by_order(cli):
    folders(infrared_prefix="ir")
    assert "--pairs order" in cli(*FOLDERS, "--pairs", "name").output
    built.picture(Path("colour/bo/door/9.png"), "bo")
    assert "bo/door has unequal numbers" in cli(*FOLDERS, "--pairs", "order").output
    Path("colour/bo/door/9.png").unlink()
    cli(*FOLDERS, "--pairs", "order")
    assert len({entry.pair for entry in open_dataset("out").entries}) == 8


def test_a_wrapping_folder_is_not_an_identity(cli):
    for side in ("colour/colour", "heat"):
        for identity in "ab":
            built.picture(Path(side, identity, f"{side[0]}.png"), identity)
    cli(*FOLDERS)
    assert {entry[1:4:2] for entry in open_dataset("out").entries} == {("a", ""), ("b", "")}


def assert_same_content(written, source):
    for new, old in zip(written.entries, source.entries, strict=True):
        assert new[1:6] == old[1:6]
        np.testing.assert_array_equal(written.reader.image(new).pixels, source.reader.image(old).pixels)
        np.testing.assert_array_equal(written.reader.mask(new), source.reader.mask(old))
        np.testing.assert_array_equal(written.reader.segmentation(new), source.reader.segmentation(old))
    assert (written.calibrated, written.simulated) == (source.calibrated, source.simulated)


def test_a_simulated_folder_opens_as_what_it_is(cli):
    cli(
        "data",
        "simulate",
        "out",
        "--identities",
        5,
        "--pairs",
        10,
        "--train-identities",
        1,
        "--val-identities",
        0,
    )
    source = open_dataset(
        "simulator", {"identities": 5, "pairs": 10, "train_identities": 1, "val_identities": 0}
    )
    written = open_dataset("out")
    assert_same_content(written, source)
    assert written.simulated
    assert written.dark_cameras == source.dark_cameras & {entry.camera for entry in source.entries} != set()


def test_skipped_files_and_people_are_counted(cli):
    folders()
    built.litter(Path("colour"))
    assert not cli(*FOLDERS[:-1], "whole", "--pairs", "name").stderr
    Path("colour/cy").mkdir()
    Path("colour/cy/1.mov").write_text("")
    built.picture(Path("colour/bo/door/9.png"), "bo")
    notices = cli(*FOLDERS, "--pairs", "name").stderr
    for count in ("1 (cy/1.mov)", "no images: 1 (cy)", "their name: 1 (bo/door/9)"):
        assert count in notices


@pytest.mark.parametrize(
    ("visible", "infrared", "asks"),
    [
        (["rgb_1 rgb_2"] * 3, ["ir_1 ir_2"] * 3, True),
        (["a", "a b", "a b c"], ["x", "x y", "x y z"], True),
        (["rgb_1 rgb_2"] * 3, ["ir_7 ir_9"] * 3, False),
        (["a", "a b", "a b c"], ["x y", "x y", "x"], False),
    ],
)
def test_twins_with_other_names_are_not_taken_for_strangers_unasked(cli, visible, infrared, asks):
    for side, people in (("colour", visible), ("heat", infrared)):
        for identity, names in enumerate(people):
            for name in names.split():
                built.picture(Path(side, str(identity), f"{name}.png"), identity, name)
    result = cli(*FOLDERS)
    assert (result.exit_code, "look like aligned pairs" in result.stderr) == (asks, asks)
    assert cli(*FOLDERS[:-1], "told", "--pairs", "none").exit_code == 0


def test_images_on_another_drive_get_absolute_paths(cli, monkeypatch):
    def across_drives(path, start):
        return ntpath.relpath(f"D:{path}", f"C:{start}")

    folders()
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", across_drives)
        assert cli(*FOLDERS, "--pairs", "name").exit_code == 0
    assert open_dataset("out").entries[0].path == Path("colour/007/door/1.png").resolve().as_posix()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ana/door/1.jpg", "is not one visible and one infrared image"),
        ("ana/door/a\\b.png", "no such file"),
        ("ana/door/a\nb.png", "spans lines"),
    ],
)
def test_a_manifest_that_would_not_open_is_not_written(cli, name, cause):
    folders()
    built.picture(Path("colour", name), "odd")
    assert cause in cli(*FOLDERS, "--pairs", "name").output
    assert not Path("out").exists()


def test_links_are_followed_unless_they_loop_or_lead_nowhere(cli):
    folders()
    Path("colour/bo").rename("elsewhere")
    Path("colour/bo").symlink_to("../elsewhere")
    Path("colour/ana/again").symlink_to("..")
    (gone := Path("colour/ana/door/3.png")).symlink_to("gone.png")
    assert "lead to no file: ana/door/3.png" in cli(*FOLDERS, "--pairs", "name").output
    gone.unlink()
    assert cli(*FOLDERS, "--pairs", "name").exit_code == 0
    assert len(open_dataset("out").entries) == 16


def flat_folders(people=("0008", "0009"), inside=""):
    for side, camera in (("rgb", 1), ("ir", 2)):
        for person in people:
            for frame in (1, 41):
                name = f"{person}_c{camera}s1_{frame:06d}_00.jpg"
                built.picture(Path(side, inside, name), person, f"{side}{frame}")


@pytest.mark.parametrize("inside", ["", "unzipped"])
def test_flat_folders_are_labelled_by_their_names(inside):
    flat_folders(("0000", "0009"), inside)
    import_data("rgb", "ir", out="out")
    labels = sorted(entry[1:4] for entry in open_dataset("out").entries)
    sides = [("infrared", "2"), ("visible", "1")]
    assert labels == [(person, *side) for person in ("0000", "0009") for side in sides for _ in range(2)]
    assert import_data("rgb", "ir", out="paired", pairs="order").counts[0].pairs == 4


def test_junk_and_distractors_are_not_people(capsys):
    flat_folders(("-1", "0000", "0008", "0009"))
    assert import_data("rgb", "ir", out="out").counts[0].identities == 2
    assert "junk and distractors: 4" in capsys.readouterr().err


def test_an_image_without_labels_among_named_crops_is_refused():
    flat_folders()
    built.picture(Path("rgb/cover.jpg"), "cover")
    with pytest.raises(UserError, match=r"cover\.jpg is not named by its identity"):
        import_data("rgb", "ir", out="out")


@pytest.mark.parametrize("names", [("bounding_box_train", "query"), ("train", "Test")])
def test_split_folders_are_not_taken_for_people(names):
    flat_folders(inside=names[0])
    flat_folders(("0010", "0011"), names[1])
    with pytest.raises(UserError, match="holds the splits"):
        import_data("rgb", "ir", out="out")


def test_named_crops_may_lie_in_a_folder_for_each_camera():
    for side, camera, person in product(("rgb", "ir"), (1, 2), ("0008", "0009")):
        built.picture(Path(side, f"c{camera}", f"{person}_c{camera}s1_000001_00.jpg"), person, side)
    import_data("rgb", "ir", out="out", pairs="none")
    labels = {(entry.identity, entry.camera) for entry in open_dataset("out").entries}
    assert labels == set(product(("0008", "0009"), "12"))


def test_camera_folders_are_not_taken_for_people():
    for side, camera, person in product(("rgb", "ir"), ("cam1", "cam2"), ("ana", "bo")):
        built.picture(Path(side, camera, person, "1.jpg"), person, side)
    with pytest.raises(UserError, match="a folder for each camera"):
        import_data("rgb", "ir", out="out", pairs="none")


def test_people_may_be_named_like_a_split_or_a_camera():
    folders(("val", "cam1", "c2"))
    assert import_data("colour", "heat", out="out", pairs="name").counts[0].identities == 3


def test_the_named_crops_of_one_person_are_not_frames_of_a_video():
    flat_folders(["0008"])
    built.picture(Path("ir/0009_c2s1_000001_00.jpg"), "0009")
    import_data("rgb", "ir", out="out")
    assert Counter(entry.identity for entry in open_dataset("out").entries) == {"0008": 4, "0009": 1}
