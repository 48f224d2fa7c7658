"""Device mix-ups and blocking reads, found without a GPU: see tests/support/meta_device.py."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import timm
import torch

import reidbench
from meta_device import DeviceMixUp, Watch, meta_context, stubs, watched_training
from reidbench import NetworkMethod, Translator
from reidbench._util import registry
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.tasks.synthesis.detection.detector import Detector
from reidbench.tasks.synthesis.yolo import LabelledFrame
from reidbench_plugins.thermalgan import ThermalGan
from toy_methods import Linear

BUILT_IN = {
    name: registry.load(points[0])
    for name, points in registry.registered("method").items()
    if points[0].module.startswith("reidbench_plugins")
}
# A method with parts, such as tone-hcml, trains its network as one of the others.
NETWORKS = {
    name: cls
    for name, cls in BUILT_IN.items()
    if issubclass(cls, NetworkMethod) and cls.parts is NetworkMethod.parts
}


@pytest.fixture(scope="module")
def train():
    data = open_dataset(
        "simulator", {"identities": 2, "pairs": 6, "train_identities": 3, "val_identities": 0}
    )
    return samples(data, [index for index, entry in enumerate(data.entries) if entry.split == "train"])


@pytest.fixture(autouse=True)
def random_backbones(monkeypatch):
    create = timm.create_model

    def created(name, **options):
        options = {key: value for key, value in options.items() if not key.startswith("pretrained")}
        return create(name, **options)

    monkeypatch.setattr("reidbench.training.backbones.download_weights", lambda *_: Path("none.safetensors"))
    monkeypatch.setattr(timm, "create_model", created)


def waits_in_training(model, fit):
    model.context = meta_context()
    with watched_training() as watch:
        fit()
    assert torch.ops.aten.convolution_backward in watch.seen
    return watch.waits


def test_the_registry_gives_the_networks():
    assert {"osn", "tone", "bdtr", "agw", "caj"} <= NETWORKS.keys()


@pytest.mark.parametrize("preset", ["quick", "paper"])
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_train_and_embed_on_a_device_and_no_step_waits_for_it(name, preset, train, monkeypatch):
    cls = NETWORKS[name]
    small = {"size": (64, 32), "steps": 2, "epochs": None, "identities_per_batch": 3, "test_flip": True}
    small["images_per_identity"] = 2
    if "backbone" in cls.parameter_names():
        small["backbone"] = cls.backbone
    if "blocks" in cls.parameter_names():
        small["blocks"] = 1
    method = cls.configured(cls.with_preset({"preset": preset, **small})[1])
    monkeypatch.setattr(reidbench, "pseudo_labels", lambda rows, *_: np.arange(len(rows)) % 3)
    assert waits_in_training(method, lambda: method.fit(train, [])) == []
    with stubs(), Watch():
        assert len(method.embed([sample.image for sample in train[:4]])) == 4


@pytest.mark.parametrize("adversarial_share", [0, 1])
@pytest.mark.parametrize("of_method", [False, True])
def test_thermalgan_trains_and_translates_on_a_device(adversarial_share, of_method, train):
    settings = {"size": (64, 64), "g1_steps": 1, "g2_steps": 1, "adversarial_share": adversarial_share}
    translator = registry.load_class("translator", "thermalgan", Translator).configured(settings)
    if of_method:  # which has lighter generators, of half the size
        translator = ThermalGan(**settings | {"size": (128, 128)}).parts["translator"]
    assert waits_in_training(translator, lambda: translator.fit(train, [])) == []
    colour = next(sample.image for sample in train if sample.modality == "visible")
    with stubs(), Watch():
        assert translator.translate([colour], 2).shape == (1, 2, 64, 64)


def test_the_detector_trains_on_a_device(tmp_path):
    PIL.Image.new("RGB", (64, 64)).save(tmp_path / "frame.png")
    frames = [LabelledFrame(tmp_path / "frame.png", np.array([[0.3, 0.2, 0.6, 0.8]]))]
    detector = Detector(pretrained=False, steps=1, batch=2, window=32)
    assert waits_in_training(detector, lambda: detector.learn(frames, 1)) == []


def with_loss(loss):
    class Faulty(Linear):
        def losses(self, network, batch):
            return {"loss": loss(network(batch["visible"], batch["infrared"]), batch["labels"].repeat(2))}

    return Faulty(steps=1)


def test_a_tensor_left_on_the_cpu_is_caught(train):
    method = with_loss(lambda scores, labels: torch.cat([scores, torch.zeros(scores.shape)]).sum())
    with pytest.raises(DeviceMixUp, match="cat"):
        waits_in_training(method, lambda: method.fit(train, []))


@pytest.mark.parametrize(
    ("loss", "wait"),
    [
        (lambda scores, labels: scores.sum() * labels.max().item(), "a value is read"),
        (lambda scores, labels: scores.sum() * len(labels.tolist()), "a tensor is copied to the CPU"),
        (lambda scores, labels: scores[torch.arange(2)].sum(), "an index is a mask, or is on the CPU"),
        (
            lambda scores, labels: (scores * torch.ones(1).to(scores.device)).sum(),
            "a copy to the device blocks",
        ),
    ],
)
def test_waits_are_caught(loss, wait, train):
    method = with_loss(loss)
    assert wait in waits_in_training(method, lambda: method.fit(train, []))
