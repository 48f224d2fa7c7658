import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch

import reidbench
from drawn import background_folder, yolo_folder
from reidbench import UserError
from reidbench.methods.model import Context
from reidbench.report.boards.detection import detection_boards
from reidbench.runs.command import Command
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.record import load_record
from reidbench.tasks.synthesis.detection.detector import Detector, scale_for, training_window
from reidbench.tasks.synthesis.detection.study import DetectorStudy, StudyData, coco_scores
from reidbench.tasks.synthesis.synthesiser import Synthesiser
from reidbench.tasks.synthesis.yolo import read_yolo

TINY_DETECTOR = {"steps": 2, "batch": 8, "window": 32, "pretrained": False, "width": 8}


@pytest.fixture
def folders(tmp_path):
    return {
        "path": yolo_folder(tmp_path / "harbour/train", 4),
        "more": yolo_folder(tmp_path / "harbour/more", 2, seed=1),
        "test": [yolo_folder(tmp_path / name, 1, seed=len(name)) for name in ("june", "<b>=july")],
        "backgrounds": background_folder(tmp_path / "empty"),
    }


def test_metrics_match_a_case_worked_by_hand():
    def frame(boxes, **more):
        return {"boxes": torch.tensor(boxes).float(), "labels": torch.zeros(len(boxes), dtype=int)} | more

    true = [[0, 0, 10, 100], [20, 0, 30, 100], [40, 0, 50, 100], [60, 0, 70, 100]]
    found = [[0, 0, 10, 100], [80, 0, 90, 100], [20, 0, 30, 72]]  # exact, wrong, and an overlap of 0.72
    scores = coco_scores([frame(found, scores=torch.tensor([0.9, 0.8, 0.7]))], [frame(true)])
    both, one = (26 + 25 * 2 / 3) / 101, 26 / 101  # COCO samples precision at 101 recalls
    assert scores.model_dump() == pytest.approx(
        {"precision": 2 / 3, "recall": 0.5, "map50": both, "map50_95": (both + one) / 2}, abs=1e-6
    )
    assert coco_scores([frame(np.empty((0, 4)), scores=torch.empty(0))], [frame(true)]).map50 == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_training_windows_boxes_cover_its_people(seed):
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[30:60, 50:62] = 255
    window, boxes = training_window(pixels, np.array([[50.0, 30, 62, 60]]), 100, np.random.default_rng(seed))
    weights = window[..., 0] / 255
    centre = [(weights.sum(axis) * (np.arange(100) + 0.5)).sum() / weights.sum() for axis in (0, 1)]
    np.testing.assert_allclose(boxes.reshape(2, 2).mean(0), centre, atol=0.2)


def test_the_detector_finds_people_in_frames_larger_than_its_windows(tmp_path):
    train, test = (read_yolo(yolo_folder(tmp_path / str(n), seed=n, sizes=[(192, 256)])) for n in (0, 1))
    detector = Detector.configured({"steps": 80, "window": 64, "learning_rate": 2e-3, "pretrained": False})
    detector.learn(train.frames, scale_for(train.frames))
    assert scale_for(train.frames) < 0.8
    assert coco_scores(*detector.detect(test.frames)).map50 > 0.8


def test_the_study_runs_every_condition_and_makes_a_board(cli, folders):
    words = [folders["path"], "--backgrounds", folders["backgrounds"], "--more", folders["more"]]
    words += [word for block in folders["test"] for word in ("--test", block)]
    words += [word for item in TINY_DETECTOR.items() for word in ("--detector", "{}={}".format(*item))]
    result = cli("augment-study", *words, "--set", "source=pixels", "--json")
    assert result.exit_code == 0, result.output
    summary = json.loads(result.stdout)
    main = [(4, 0), (4, 2), (4, 2)]
    assert [(run["real"], run["synthetic"]) for run in summary["runs"]] == [
        *main,
        *[(6, 0), (4, 4), (4, 16), (0, 60)],
        *main,
        *main,
    ]
    records = list(map(load_record, summary["files"]))
    assert len({record.training[0].weights for record in records}) == len(set(summary["files"])) == 13
    assert {record.training[0].steps["detector"] for record in records} == {2}
    assert str(Path.cwd()) not in Path(summary["files"][1]).read_text()

    assert reidbench.leaderboard("results").boards == {"harbour, detection": 7}
    assert reidbench.leaderboard("results", check=True).problems == []
    assert "Nikolov" in Path("results/README.md").read_text()
    assert "<b>=july" not in Path("results/index.html").read_text()

    def verdict(*scores):
        runs = [records[index] for index in (0, 7, 10, 1, 8, 11)]
        metrics = [{"map50": score, "map50_95": score} for score in scores]
        changed = [run.model_copy(update={"metrics": own}) for run, own in zip(runs, metrics, strict=True)]
        return detection_boards(changed)[0].table.notes[-1]

    assert "mAP50 +0.025, which is within the seeds' range of 0.030" in verdict(
        0.5, 0.51, 0.52, 0.52, 0.535, 0.55
    )
    assert "mAP50 -0.100, which exceeds the seeds' range of 0.020" in verdict(
        0.5, 0.51, 0.52, 0.41, 0.41, 0.41
    )
    assert "against" not in detection_boards(records[:10])[0].table.notes[-1]


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("harbour/more/images/1.png", "june/images/copy.png", "is also a training frame"),
        ("harbour/train/images/1.png", "harbour/more/images/copy.png", "is also a training frame"),
        ("empty/0.png", "june/images/copy.png", "is also among the backgrounds"),
        ("june/labels/0.txt", "june/images/copy.png", "damaged"),
    ],
)
def test_shared_or_damaged_frames_are_refused_before_any_training(folders, source, target, cause):
    shutil.copy(source, target)
    with pytest.raises(UserError, match=rf"copy\.png.*{cause}"):
        reidbench.augment_study(**folders, detector=TINY_DETECTOR)


@pytest.mark.parametrize(
    ("suffix", "cause"), [("png", "is also a training"), ("jpg", "looks like the training")]
)
def test_a_mirrored_training_frame_is_refused(folders, suffix, cause):
    PIL.ImageOps.mirror(PIL.Image.open("harbour/train/images/1.png")).save(
        f"june/images/copy.{suffix}", quality=95
    )
    rows = np.loadtxt("harbour/train/labels/1.txt", ndmin=2)
    np.savetxt("june/labels/copy.txt", rows * [1, -1, 1, 1, 1] + [0, 1, 0, 0, 0])
    with pytest.raises(UserError, match=rf"copy\.{suffix} {cause}"):
        StudyData(**folders)
    if suffix == "jpg":
        assert StudyData(**folders, allow_lookalikes=True).caveats.overrides == ["lookalikes"]


def test_people_come_from_the_training_folder_alone_at_its_scale(folders, monkeypatch):
    folders["backgrounds"] = background_folder(Path("large"), [(288, 384)])
    seen, learn = [], Detector.learn
    monkeypatch.setattr(
        Detector, "learn", lambda *given: (seen.append([f.read() for f in given[1]]), learn(*given))
    )
    for more in (None, folders["more"]):
        monkeypatch.setenv("REIDBENCH_CACHE", f"cache{len(seen)}")
        data = StudyData(Path(folders["path"]), Path(folders["backgrounds"]), folders["test"], more)
        models = (
            ModelSpec.of_core(Detector, TINY_DETECTOR),
            ModelSpec.of_core(Synthesiser, {"source": "real"}),
        )
        study = DetectorStudy(*models, data, Context(), Command("augment-study", {}), repeats=1)
        study.run(study.conditions()[1])
    assert {pixels.shape for pixels, _ in seen[0]} == {(96, 128, 1)}
    assert all((first[0] == second[0]).all() for first, second in zip(*seen, strict=True))
