import json
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage import data

from reidbench import UserError
from reidbench.video.read import open_footage
from reidbench.video.tracking import detector as module
from reidbench.video.tracking.detector import PersonDetector, as_bytes, fold_frozen_norms
from reidbench.video.tracking.scan import equalised
from walkers import film, true_boxes, write_mot


def test_detr_finds_the_person_in_a_photograph_without_the_network(detr, monkeypatch):
    assert detr.fingerprint  # downloads it
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    small = PersonDetector(size=256)
    [(left, top, right, bottom, _)] = [row for row in small(data.astronaut()) if row[4] > 0.9]
    assert left < 60 and top < 40 and 330 < right < 420 and bottom > 480
    assert len(small(np.full((120, 160), 9000, np.uint16))) == 0
    assert small.fingerprint != detr.fingerprint


def test_folding_the_norms_changes_no_output():
    from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, bias=False), DetrFrozenBatchNorm2d(4))
    for buffer in model.buffers():
        buffer.uniform_(0.001, 2)
    picture = torch.rand(1, 3, 8, 8)
    expected = model(picture)
    fold_frozen_norms(model)
    assert isinstance(model[1], torch.nn.Identity)
    torch.testing.assert_close(model(picture), expected)


def test_a_folder_that_is_no_detector_is_refused(detr):
    Path("model").mkdir()
    Path("model/pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(UserError, match="safetensors weights"):
        PersonDetector("model")(data.astronaut())
    Path("model/preprocessor_config.json").write_text('{"image_processor_type": "DetrImageProcessor"}')
    Path("model/config.json").write_text(json.dumps({"model_type": "resnet"}))
    Path("model/model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="Cannot load 'model' as an object detector"):
        PersonDetector("model")(data.astronaut())


def test_without_the_extra_the_install_command_is_given_and_tracks_still_work(cli, monkeypatch):
    monkeypatch.setattr("reidbench.video.people.PersonDetector", PersonDetector)
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    command = ("data", "import", *film(), "--out", "out")
    assert 'pip install ".[detect]"' in cli(*command).stderr
    corners = [(*box[:4], box.left + box.width, box.top + box.height) for box in true_boxes()]
    assert "--box-format corners" in cli(*command, "--tracks", write_mot("t.txt", corners)).stderr
    elsewhere = cli(*command, "--tracks", write_mot("t.txt", [(1, 1, 100, 100, 20, 50)]))
    assert (elsewhere.exit_code, "could not confirm" in elsewhere.stderr) == (0, True)


def test_counts_are_stretched_to_bytes():
    assert as_bytes(np.array([[100, 150, 200, 900]], np.uint16), (100, 200)).tolist() == [[0, 128, 255, 255]]


def test_detr_finds_people_in_a_thermal_frame(shared, detr):
    [frame] = open_footage(shared / "data/m3svd/infrared/0117_1605.mp4").frames([57])
    found = detr(frame.pixels[..., 0])
    np.testing.assert_allclose(found[found[:, 4].argmax(), :4], [476, 103, 583, 391], atol=20)


def test_bfloat16_moves_a_box_by_little_and_not_onto_a_grid(detr, monkeypatch):
    expected = PersonDetector(size=256)(data.astronaut())
    monkeypatch.setattr(module, "has_bfloat16", lambda: True)
    found = PersonDetector(size=256, quick=True)(data.astronaut())
    best, expected_best = (rows[rows[:, 4].argmax()] for rows in (found, expected))
    np.testing.assert_allclose(best, expected_best, atol=8)
    assert torch.tensor(best[4]).bfloat16().item() != best[4] != expected_best[4]


@pytest.mark.parametrize("kind", ["u2", "f4"])
def test_a_fire_does_not_black_out_the_rest_of_a_deep_frame(kind):
    counts = np.tile(np.linspace(8000, 9000, 200), (100, 1)).astype(kind)
    counts[:10, :20] = 30000
    row = equalised(counts)[-1].astype(int)
    assert (np.diff(row) >= 0).all() and row[-1] - row[0] > 150
    assert as_bytes(counts)[-1].max() < 15


def test_the_detector_runs_on_the_device_that_is_asked_for(cli, detr):
    result = cli("data", "import", *film(frames=2), "--out", "out", "--device", "cuda:99")
    assert (result.exit_code, "Cannot use device 'cuda:99'" in result.stderr) == (1, True)
