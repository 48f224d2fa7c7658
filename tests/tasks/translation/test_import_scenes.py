import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from reidbench import UserError
from reidbench.data.open import open_dataset

VOC = """<annotation><size><width>192</width><height>128</height></size>
<object><name>People</name><bndbox><xmin>{}</xmin><ymin>40</ymin><xmax>{}</xmax><ymax>88</ymax></bndbox></object>
<object><name>Car</name><bndbox><xmin>0</xmin><ymin>108</ymin><xmax>60</xmax><ymax>128</ymax></bndbox></object>
</annotation>"""


def write_boxes(kind):
    (folder := Path("labels" if kind == "yolo" else "Annotation")).mkdir()
    for number in range(8):
        left = 7 + 9 * number
        if kind == "yolo":
            (folder / f"{number}.txt").write_text(
                f"1 {(left + 4) / 96} 0.5 {8 / 96} 0.375\n0 0.1 0.9 0.2 0.2"
            )
        else:
            (folder / f"{number}.xml").write_text(VOC.format(2 * left, 2 * left + 16))


def test_msrs_has_its_splits_its_days_and_nights_and_its_people(cli, streets):
    for number in range(8):
        for source, target in (("vi", "vi"), ("ir", "ir"), ("masks", "Segmentation_labels")):
            (folder := Path("MSRS", "train" if number < 4 else "test", target)).mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(f"{source}/{number}.png", folder / f"0000{number}{'ND'[number % 2]}.png")
    folders = [f"--visible MSRS/{split}/vi --infrared MSRS/{split}/ir" for split in ("train", "test")]
    result = cli("data", "import", *" ".join(folders).split(), "--pairs", "name", "--out", "msrs-data")
    assert result.exit_code == 0, result.output
    imported, listed = (
        reidbench.translation_bench("mean-image", pixels_only=True, **options).record
        for options in ({"data": "msrs-data"}, {"data": streets, "person_class": 2})
    )
    assert imported.by_camera() == listed.by_camera()


@pytest.mark.parametrize(("kind", "person"), [("yolo", 1), ("voc", None)])
def test_boxes_of_people_become_masks(streets, kind, person):
    write_boxes(kind)
    reidbench.import_data("vi", "ir", pairs="name", out="out", person_class=person, train_fraction=0.75)
    data = open_dataset("out")
    assert [entry.split for entry in data.entries[::2]] == ["train"] * 6 + ["test"] * 2
    for entry in data.entries:
        assert np.array_equal(
            data.reader.mask(entry), np.array(PIL.Image.open(f"masks/{entry.pair}.png")) == 2
        )


def test_unnamed_classes_are_asked_about(streets):
    write_boxes("yolo")
    with pytest.raises(UserError, match=r"classes 0, 1\. Say which"):
        reidbench.import_data("vi", "ir", pairs="name", out="out")
    assert not Path("out").exists()
    Path("labels/classes.txt").write_text("car\nperson")
    reidbench.import_data("vi", "ir", pairs="name", out="out")
    assert np.array(PIL.Image.open("out/masks/3.png")).sum() == 192


def test_a_frame_without_its_twin_is_named_and_labels_are_optional(streets, capsys):
    Path("ir/3.png").unlink()
    with pytest.raises(UserError, match="--person-class needs labels"):
        reidbench.import_data("vi", "ir", pairs="name", out="out", person_class=2)
    reidbench.import_data("vi", "ir", pairs="name", out="out")
    assert "has them: 1 (3)" in capsys.readouterr().err
    assert len(open_dataset("out").entries) == 14
