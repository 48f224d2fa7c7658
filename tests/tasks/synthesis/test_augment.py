import codecs
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import reidbench
from drawn import TINY_VAE, background_folder, contents, draw_person, ground, height_at, yolo_folder
from reidbench import UserError
from reidbench.tasks.synthesis.backgrounds import read_backgrounds
from reidbench.tasks.synthesis.crops import CropRules, crops_of_folder
from reidbench.tasks.synthesis.synthesiser import Interpolations, Synthesiser
from reidbench.tasks.synthesis.yolo import read_yolo

PASTED = {"source": "real"}


@pytest.fixture
def real(tmp_path):
    return yolo_folder(tmp_path / "real")


@pytest.fixture
def empty(tmp_path):
    return background_folder(tmp_path / "empty")


def labels(folder):
    return [np.loadtxt(file, ndmin=2) for file in sorted(folder.glob("labels/*.txt"))]


def test_the_command_writes_a_yolo_folder(cli, real, empty):
    settings = [word for name, value in TINY_VAE.items() for word in ("--set", f"{name}={value}")]
    result = cli("augment", real, "--backgrounds", empty, "--count", 40, "--out", "made é", *settings)
    assert result.exit_code == 0, result.output
    out = Path("made é")
    about = yaml.safe_load((out / "data.yaml").read_text())
    images = sorted(Path(about["path"], about["train"]).iterdir())
    assert Path(about["path"]).is_absolute() and Path(about["path"], about["val"]).is_dir()
    assert (about["nc"], about["names"]) == (1, ["person"])
    assert [path.stem for path in images] == [path.stem for path in sorted(out.glob("labels/*"))]
    assert len(images) == 40 and cv2.imread(str(images[0])).shape == (96, 128, 3)
    boxes = labels(out)
    assert min(map(len, boxes)) >= 1 and 8 < max(map(len, boxes)) <= 15
    assert f"{sum(map(len, boxes))} people" in result.output
    kind, x, y, width, height = np.concatenate(boxes).T
    assert (kind == 0).all() and (abs(x - 0.5) + width / 2 <= 0.500001).all()
    assert np.median(abs(height / height_at(y) - 1)) < 0.12  # the right size for their place
    assert cv2.imread(str(out / "preview.png")).std() > 20


@pytest.mark.parametrize("choices", [PASTED, {"source": "pixels"}, TINY_VAE, PASTED | {"blend": "box"}])
def test_boxes_fit_what_was_drawn(real, empty, choices):
    made = reidbench.augment(real, backgrounds=empty, count=20, out="o", set=choices | {"people": (1, 1)})
    before = cv2.imread(str(empty / "0.png"), 0).astype(int)
    for frame in read_yolo(made.folder).frames:
        pixels, (box,) = frame.read()
        change = pixels[..., 0] - before
        rows, columns = ndimage.find_objects((change > 0.4 * change.max()).astype(int))[0]
        assert np.abs(box - [columns.start, rows.start, columns.stop, rows.stop]).max() <= 2


def test_new_boxes_are_as_loose_as_the_labelled_ones(real, empty):
    def heights(name):
        made = reidbench.augment(real, backgrounds=empty, count=30, out=name, set=PASTED)
        return np.concatenate(labels(made.folder))[:, 4].mean()

    tight = heights("tight")
    for file in real.glob("labels/*"):
        np.savetxt(file, np.loadtxt(file) * [1, 1, 1, 1.2, 1.2])
    assert heights("loose") / tight == pytest.approx(1.2, abs=0.06)


def test_the_same_seed_gives_the_same_files_from_any_cache_and_for_any_count(real, empty, monkeypatch):
    def made(name, count=6, seed=0):
        result = reidbench.augment(real, backgrounds=empty, count=count, out=name, seed=seed, set=TINY_VAE)
        return contents(result.folder)

    first = made("first")
    assert first.items() < made("cached", count=40).items()
    monkeypatch.setenv("REIDBENCH_CACHE", "another")
    assert made("retrained") == first != made("other", seed=1)


def test_the_ends_of_a_walk_look_like_its_two_people(real):
    synthesiser = Synthesiser.configured(TINY_VAE | {"steps": 150})
    synthesiser.learn(read_yolo(real))
    canvases = synthesiser.crops.canvas.astype(float)
    dim, bright = np.argsort(canvases.max(axis=(1, 2, 3)))[[0, -1]]
    start, middle, end = synthesiser._canvases(
        Interpolations(np.full(3, dim), np.full(3, bright), np.arange(3) / 2)
    )
    errors = [[abs(made - canvases[index]).mean() for index in (dim, bright)] for made in (start, end)]
    assert errors[0][0] < errors[0][1] and errors[1][1] < errors[1][0]
    assert max(abs(middle - start).mean(), abs(middle - end).mean()) < abs(start - end).mean()


def test_the_paper_preset_pads_with_black_and_the_feature_loss_trains(real, empty):
    synthesiser = Synthesiser.configured(Synthesiser.presets["paper"] | {"width": 2, "steps": 2})
    synthesiser.learn(read_yolo(real))
    canvas, extent = synthesiser.crops.canvas[0], synthesiser.crops.extent[0]
    assert canvas.shape == (128, 128, 1) and np.count_nonzero(canvas) == pytest.approx(extent.prod(), rel=0.1)
    synthesiser = Synthesiser.configured({"feature_loss": "resnet18.tv_in1k", "steps": 12, "batch": 4})
    synthesiser.learn(read_yolo(real))
    curves = synthesiser.context.curves["vae"]
    assert "pixels" not in curves and curves["features"][-1] < curves["features"][0]


def test_squat_cut_off_and_crowded_people_are_not_learnt_from(tmp_path):
    real = yolo_folder(tmp_path / "real", frames=2)
    first, second, _ = np.loadtxt(real / "labels/0.txt")
    rows = [first * [1, 1, 1, 2.2, 1], second, second + np.eye(5)[1] / 50, [0, 0.99, 0.5, 0.08, 0.3]]
    np.savetxt(real / "labels/0.txt", rows)
    crops = crops_of_folder(read_yolo(real), CropRules((64, 32), True, 2, True, 0.5), most=99)
    np.testing.assert_allclose(crops.place[:, :2], np.loadtxt(real / "labels/1.txt")[:, 1:3], atol=0.01)


def test_frames_and_backgrounds_of_mixed_sizes_keep_people_in_proportion(tmp_path):
    real = yolo_folder(tmp_path / "real", sizes=[(96, 128), (200, 220)])
    empty = background_folder(tmp_path / "empty", [(120, 160), (240, 400)])
    cv2.imwrite(str(empty / "colour.png"), np.full((100, 100, 3), (30, 90, 60), np.uint8))
    made = reidbench.augment(real, backgrounds=empty, count=30, out="o", set=PASTED)
    frames = [frame.read() for frame in read_yolo(made.folder).frames]
    assert {pixels.shape for pixels, _ in frames} == {(120, 160, 1), (240, 400, 1), (100, 100, 3)}
    for pixels, boxes in frames:
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        down = (boxes[:, 1] + height / 2) / len(pixels)
        np.testing.assert_allclose(height / len(pixels), height_at(down), rtol=0.2)
        np.testing.assert_allclose(width / height, 0.3, atol=0.12)


def test_labels_as_people_save_them_read_like_clean_ones(real):
    (real / "labels/1.txt").write_text("")
    (real / "labels/2.txt").unlink()
    clean = read_yolo(real)
    assert [len(frame.boxes) for frame in clean.frames[:4]] == [3, 0, 0, 3]
    text = (real / "labels/0.txt").read_text().replace("\n", " \r\n\r\n").replace(" ", "\t")
    (real / "labels/0.txt").write_bytes(codecs.BOM_UTF8 + text.encode())
    for litter in ("labels/classes.txt", "images/._0.png", "images/Thumbs.db"):
        (real / litter).write_text("person")
    assert read_yolo(real).fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 64 48 10 30", "pixels"),
        ("0 0.5 0.5 0.1", "five numbers"),
        ("0 0,5 0,5 0,1 0,3", "five numbers"),
        ("0 10 10 20 10 20 30", "pixels"),
        ("0 0.5 0.5 0.1 0.3 0.97", "confidences"),
        ("0 nan 0.5 0.1 0.3", "five numbers"),
        ("0.5 0.5 0.5 0.1 0.3", "whole number"),
    ],
)
def test_a_bad_line_is_named(real, line, cause):
    (real / "labels/3.txt").write_text(f"0 0.5 0.5 0.1 0.3\n{line}\n")
    with pytest.raises(UserError, match=rf"3\.txt, line 2.*{cause}"):
        read_yolo(real)


_WORDS = st.sampled_from(["0", "1", "0.5", "0.1", "-1", "1e400", "1e18", "1e-30", "nan", "x", "\n", "\0"])
_YAML = st.sampled_from(
    ["names:", "[", "]", "{", "}", "0:", "-1:", "- ", "person", ",", "\n", "&a", "*a", "!!x"]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(_WORDS, max_size=11).map(" ".join), st.none() | st.lists(_YAML).map(" ".join))
def test_broken_files_give_no_traceback(real, label, about):
    (real / "labels/0.txt").write_text(label)
    (real / "data.yaml").write_text("names: [person]" if about is None else about)
    try:
        folder = read_yolo(real)
    except UserError:
        return
    assert np.isfinite(folder.frames[0].boxes).all() and folder.class_names[folder.person]


def test_other_classes_are_left_out_and_keep_their_numbers(tmp_path, empty):
    real = yolo_folder(tmp_path / "real", person=2)
    (real / "labels/0.txt").write_text("0 0.5 0.5 0.1 0.3\n")
    with pytest.raises(UserError, match="--person-class"):
        read_yolo(real)
    assert read_yolo(real, person=2).class_names == ["class0", "class1", "person"]
    (real / "data.yaml").write_text("names:\n  0: car\n  1: no\n  2: Pedestrian\n  3: '=a: b'\n")
    made = reidbench.augment(real, backgrounds=empty, count=3, out="o", set=PASTED)
    assert set(np.concatenate(labels(made.folder))[:, 0]) == {2}
    assert yaml.safe_load(Path("o/data.yaml").read_text())["names"] == ["car", "no", "Pedestrian", "=a: b"]


@pytest.mark.parametrize("layout", ["{half}/{split}", "{split}/{half}"])
def test_only_the_train_split_is_learnt_from(tmp_path, layout):
    for frames, split in enumerate(("train", "val", "test"), 2):
        halves = {half: layout.format(half=half, split=split) for half in ("images", "labels")}
        yolo_folder(tmp_path / "set", frames, **halves)
    assert len(read_yolo("set").frames) == 2
    assert len(read_yolo("set/images/val" if layout[1] == "h" else "set/val").frames) == 3
    Path("set", layout.format(half="images", split="train")).rename("elsewhere")
    with pytest.raises(UserError, match="splits test, val" if layout[1] == "h" else "not a YOLO folder"):
        read_yolo("set")


@pytest.mark.parametrize("held", ["val: lists/val.txt", "test: [images/eval]", "val: .\\images\\eval"])
def test_frames_that_the_description_holds_out_are_not_learnt_from(real, held):
    for half, name in (("images", "7.png"), ("labels", "7.txt")):
        (real / half / "eval").mkdir()
        (real / half / name).rename(real / half / "eval" / name)
    (real / "lists").mkdir()
    (real / "lists/val.txt").write_text("./images/eval/7.png\n")
    (real / "data.yaml").write_text(f"train: images\n{held}\n")
    assert [frame.image.stem for frame in read_yolo(real).frames] == list("0123456")
    with pytest.raises(UserError, match="several splits"):
        read_yolo(real, for_testing=True)


def test_labels_may_lie_beside_their_images_and_a_strangers_description_is_ignored(tmp_path):
    usual = read_yolo(yolo_folder(tmp_path / "images/project"))
    Path("images/data.yaml").write_text("names: [car]")
    for half in ("images", "labels"):
        shutil.copytree(tmp_path / "images/project" / half, "flat", dirs_exist_ok=True)
    assert (
        read_yolo("flat").fingerprint == read_yolo("images/project/images").fingerprint == usual.fingerprint
    )
    Path("flat/dataset.yaml").write_text("names: [car]")
    with pytest.raises(UserError, match=r"0 \(car\).*--person-class"):
        read_yolo("flat")
    with pytest.raises(UserError, match="box of class 3"):
        read_yolo("flat", person=3)


def test_an_exact_crowd_is_met_in_every_frame(real, empty):
    made = reidbench.augment(real, backgrounds=empty, count=60, out="o", set=PASTED | {"people": "12,12"})
    assert set(map(len, labels(made.folder))) == {12}


@pytest.mark.parametrize(
    ("odd", "named"),
    [
        ({"seed": -1}, "seed"),
        ({"person_class": "person"}, "class person"),
        ({"precision": "fp16"}, "precision"),
    ],
)
def test_odd_keywords_are_named(real, empty, odd, named):
    with pytest.raises(UserError, match=named):
        reidbench.augment(real, backgrounds=empty, count=1, out="o", **odd)


def test_an_existing_folder_is_never_overwritten_and_a_failure_leaves_nothing(real, empty):
    before = contents(real)
    with pytest.raises(UserError, match="already exists"):
        reidbench.augment(real, backgrounds=empty, count=3, out=real.parent)
    with pytest.raises(UserError, match="Only 0 of the 24 boxes"):
        reidbench.augment(real, backgrounds=empty, count=3, out="o", set={"slimness": 9})
    with pytest.raises(UserError, match="contrast"):
        white = background_folder(Path("white"), level=0)
        cv2.imwrite("white/0.png", np.full((96, 128), 255, np.uint8))
        reidbench.augment(real, backgrounds=white, count=3, out="o", set=PASTED)
    with pytest.raises(UserError, match="count from 1 to 1,000,000"):
        reidbench.augment(real, backgrounds=empty, count=10**9, out="o")
    assert contents(real) == before and {path.name for path in Path().iterdir()} == {"real", "empty", "white"}


def test_the_median_of_a_video_or_of_frames_removes_passers_by(tmp_path):
    scene = ground(np.random.default_rng(0), (96, 128))
    (tmp_path / "in/day/frames").mkdir(parents=True)
    video = cv2.VideoWriter("in/clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, (128, 96))
    for number in range(130):
        frame = scene.copy()
        draw_person(frame, 20 if number < 45 else number - 20, 50, 40, 220)  # they stand still at first
        video.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
        cv2.imwrite(f"in/day/frames/{number:03d}.png", frame)
    video.release()
    from_video, from_frames = read_backgrounds("in")
    assert (from_frames[..., 0] == scene).all()
    assert from_video.shape == (96, 128, 1) and np.abs(from_video[..., 0] - scene.astype(int)).max() < 15
    cv2.imwrite("in/day/frames/000.png", scene[:50])
    with pytest.raises(UserError, match="differ in size"):
        read_backgrounds("in")


def test_unusable_backgrounds_are_refused(real, empty, monkeypatch):
    for labelled in (real, real / "images", real.parent):
        with pytest.raises(UserError, match="unlabelled"):
            read_backgrounds(labelled)
    with monkeypatch.context() as patched, pytest.raises(UserError, match="limit"):
        patched.setattr("reidbench.tasks.synthesis.backgrounds.MOST_BACKGROUND_BYTES", 1000)
        read_backgrounds(empty)
    cv2.imwrite(str(empty / "deep.png"), np.full((96, 128), 30000, np.uint16))
    with pytest.raises(UserError, match=r"deep\.png.*16-bit"):
        read_backgrounds(empty)


def test_a_folder_is_cut_once_for_each_set_of_rules(tmp_path):
    folder, rules = read_yolo(yolo_folder(tmp_path / "real", frames=2)), CropRules((64, 32), True, 2, True, 0)
    crops = crops_of_folder(folder, rules, 99)
    assert crops_of_folder(folder, rules, 99) is crops
    assert len(crops_of_folder(folder, rules, 2).canvas) == 2 < len(crops.canvas)
    assert crops_of_folder(folder, rules._replace(canvas=(32, 32)), 99).canvas.shape[1:3] == (32, 32)


def test_new_people_stand_where_any_were_labelled_even_if_those_cannot_be_cut_out(real, empty, capsys):
    for path in real.glob("images/*"):  # a hot wall hides everyone but those on the left
        pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        pixels[:, 45:] = 255
        cv2.imwrite(str(path), pixels)
    made = reidbench.augment(real, backgrounds=empty, count=30, out="out", set=PASTED | {"neighbours": 5})
    across = np.vstack(labels(made.folder))[:, 1]
    assert (np.histogram(across, bins=[0, 0.35, 0.65, 1])[0] / len(across)).min() > 0.2
    assert "Learning from 8 of 24 boxes" in capsys.readouterr().err
