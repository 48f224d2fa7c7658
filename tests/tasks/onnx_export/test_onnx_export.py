"""Exported models under onnxruntime, against `reidbench.load`."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch

import reidbench
from reidbench import EmbeddingMethod, UserError
from reidbench.data.open import open_dataset
from reidbench.methods import ExportNetwork
from reidbench.training import embed_images
from toy_methods import TINY

BASELINES = ["osn", "tsn", "dzp", "tone", "tone-hcml", "bdtr", "agw", "caj", "deen", "pmt"]


def cosines(path, model, images, modality):
    """Each image is prepared as the manual says."""
    session, ours = onnxruntime.InferenceSession(path), model.embed(images, modality)
    theirs = []
    for image in images:
        unit = np.float32(image / 255 if image.dtype == np.uint8 else image)
        batch = np.broadcast_to(np.atleast_3d(unit), (1, *unit.shape[:2], 3)).transpose(0, 3, 1, 2)
        theirs += session.run(["features"], {"images": batch, "infrared": np.array(modality == "infrared")})
    theirs = np.concatenate(theirs)
    return (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


def test_an_outside_network_is_exported_whole(cli):
    method = "toy_networks:Triplets"
    reidbench.train(method, set={"steps": 2}, data_options=TINY, out="w")
    assert "add --method toy_networks:Triplets" in cli("export", "--weights", "w", "--out", "m.onnx").stderr
    result = cli("export", "--weights", "w", "--method", method, "--set", "test_flip=true", "--out", "m.onnx")
    assert result.exit_code == 0, result.output

    model, rng = reidbench.load("w", method=method, set={"test_flip": True}), np.random.default_rng(0)
    for modality, channels in (("visible", (3,)), ("infrared", ())):
        shapes = [(32, 32), (150, 61), (17, 9), (64, 20)]
        images = [rng.integers(256, size=(*shape, *channels), dtype=np.uint8) for shape in shapes]
        assert cosines("m.onnx", model, images, modality).min() > 0.9999
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    ends = [(end.name, end.type, end.shape) for end in session.get_inputs() + session.get_outputs()]
    assert ends == [
        ("images", "tensor(float)", ["N", 3, "H", "W"]),
        ("infrared", "tensor(bool)", []),
        ("features", "tensor(float)", ["N", 8]),
    ]
    assert session.get_modelmeta().custom_metadata_map["metric"] == "cosine"
    assert b".py" not in Path("m.onnx").read_bytes()
    assert "already exists" in cli("export", "--weights", "w", "--method", method, "--out", "m.onnx").stderr


class Rows(EmbeddingMethod):
    def _network(self, visible, infrared):
        return torch.cat([visible[:, :1], infrared]).mean(dim=3).flatten(1)

    def embed(self, images):
        return embed_images(self._network, images, (32, 32), self.context)

    def export_network(self):
        return ExportNetwork(self._network, (32, 32))


class CentredOutside(Rows):
    def embed(self, images):
        return super().embed(images) - 0.5


class Branching(Rows):
    def _network(self, visible, infrared):
        rows = super()._network(visible, infrared)
        return rows if rows.mean() > 0.5 else -rows


class Squeezing(Rows):
    def _network(self, visible, infrared):
        return super()._network(visible, infrared).squeeze()

    def embed(self, images):
        return Rows().embed(images)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("hog", "hog cannot be exported: it names no torch network"),
        ("untranslated", "gives no feature vectors"),
        ("agw", "has to be trained"),
        (None, "Give --weights"),
        (Branching, "cannot trace its network"),
        (Squeezing, r"batch of one image.*squeeze\(\)"),
        (CentredOutside, "have a cosine of only"),
    ],
)
def test_what_cannot_be_exported_says_why(method, reason):
    with pytest.raises(UserError, match=reason):
        reidbench.export(method=method)
    assert not list(Path().iterdir())


def test_another_repositorys_modules_stay_out_of_this_process():
    Path("their_model.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Flatten())"
    )
    torch.save({"0.weight": torch.randn(2, 3, 8, 8), "0.bias": torch.zeros(2)}, "theirs.pth")
    settings = {"factory": "their_model.py:build", "size": (32, 32), "flip": "join"}
    path = reidbench.export("theirs.pth", method="pytorch", set=settings)
    assert onnxruntime.InferenceSession(path).get_outputs()[0].shape == ["N", 64]
    assert "their_model" not in sys.modules


def test_a_missing_library_is_named(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("reidbench.tasks.onnx_export.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r'pip install "\.\[onnx\]"'):
        reidbench.export(method=Rows)


def real_crops(shared, modality):
    data = open_dataset(shared / "data/people/pairs.csv")
    return [data.reader.image(entry).as_stored() for entry in data.entries if entry.modality == modality][::8]


def assert_agrees_on_real_crops(shared, weights, **options):
    path, model = reidbench.export(weights, **options), reidbench.load(weights, **options)
    for modality in ("visible", "infrared"):
        assert cosines(path, model, real_crops(shared, modality), modality).min() >= 0.999


@pytest.mark.verify
@pytest.mark.parametrize("method", BASELINES)
def test_each_baseline_agrees_on_real_crops(shared, method):
    settings = {"steps": 3, "identities_per_batch": 4} | (
        {"resize_filter": "lanczos"} if method == "caj" else {}
    )
    reidbench.train(method, set=settings, data_options=TINY, out="w")
    assert_agrees_on_real_crops(shared, "w")


@pytest.mark.verify
def test_dense_agrees_on_real_crops(shared):
    reidbench.train("dense", data_options=TINY, out="w")
    assert_agrees_on_real_crops(shared, "w")


@pytest.mark.verify
def test_the_backbone_agrees_on_real_crops(shared):
    assert_agrees_on_real_crops(shared, None, method="backbone")


@pytest.mark.verify
def test_another_repositorys_network_agrees_on_real_crops(shared):
    Path("theirs.py").write_text(
        "import timm\ndef build():\n    return timm.create_model('resnet10t', num_classes=0)"
    )
    torch.save(timm.create_model("resnet10t", num_classes=0).state_dict(), "theirs.pth")
    settings = {"factory": "theirs.py:build", "flip": True}
    assert_agrees_on_real_crops(shared, "theirs.pth", method="pytorch", set=settings)
