"""AGW, CAJ, DEEN and PMT against the numbers that their authors' code gave on the same inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

import authors
import built
import reidbench
from reidbench import Method, UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.runs.checkpoints import Checkpoint
from reidbench.runs.model_spec import ModelSpec
from reidbench.training import Progress, load_module_state
from reidbench_plugins.agw import network as agw_network

THEIRS = json.loads((Path(__file__).parent / "reference" / "authors.json").read_text())
SIZES = {
    "agw": (288, 144),
    "caj": (288, 144),
    "deen": (384, 144),
    "deen-regdb": (384, 144),
    "pmt": (256, 128),
}
CASES = [
    case if case in ("caj", "deen-regdb") else pytest.param(case, marks=pytest.mark.verify) for case in SIZES
]


def spec_of(case):
    return ModelSpec.find(case.partition("-")[0], Method)


def features_from_files(case, checkpoint, paths):
    stored, spec = Checkpoint.read(Path(checkpoint), spec_of(case), {})
    method = spec.build()
    method.context.precision = "float32"
    stored.restore(method)
    rows = [[path, str(number), modality] for number, (modality, path) in enumerate(paths)]
    data = open_dataset(
        built.write_rows(Path("files.csv"), rows, built.HEADER[:3]), {"infrared_tinted": True}
    )
    by_identity = sorted(data.entries, key=lambda entry: int(entry.identity))
    features = method.embed([data.reader.image(entry) for entry in by_identity])
    # Each metric ignores one scale: cosine that of a row, and the inner product that of all rows.
    return features / np.linalg.norm(features, axis=1 if method.metric == "cosine" else None, keepdims=True)


@pytest.mark.parametrize("case", CASES)
def test_their_checkpoint_gives_their_features_from_image_files(case):
    tensors = authors.checkpoint(case, SIZES[case])
    torch.save(tensors if case == "pmt" else {"net": tensors, "mAP": np.float64(0.5), "epoch": 2}, "theirs.t")
    features = features_from_files(case, "theirs.t", authors.image_files(".").items())
    assert authors.summary(features) == pytest.approx(THEIRS["features"][case], abs=2e-5)


@pytest.mark.parametrize("name", ["agw", "deen", "pmt"])
def test_another_networks_checkpoint_is_refused(name):
    torch.save({"classifier.weight": torch.zeros(4, 8)}, "other.t")
    with pytest.raises(UserError, match=f"not from the authors' code of {name.upper()}"):
        reidbench.run(name, "paired", weights="other.t")


class TenStepsDone(Exception):
    pass


def ten_steps(case, patch):
    """Fit in float64 on the seeded batches, with one step an epoch. Return the losses and the two states."""
    tensors = {name: tensor.numpy() for name, tensor in authors.checkpoint(case, authors.SMALL[case]).items()}
    small = {"identities_per_batch": authors.PEOPLE, "images_per_identity": authors.IMAGES_EACH}
    settings, before = spec_of(case).cls.from_checkpoint(tensors, small | {"size": authors.SMALL[case]})
    method, losses = spec_of(case).configured(settings).build(), []
    network, own_losses = method.network(authors.IDENTITIES, pretrained=False).double(), method.losses
    load_module_state(network, before)

    def seeded_batch(batch):
        if batch["step"] == authors.STEPS:
            raise TenStepsDone
        return batch | authors.batch(case, int(batch["step"]))

    def noted_losses(*arguments):
        losses.append(own_losses(*arguments))
        return losses[-1]

    method.network, method.transform_batch, method.losses = lambda *_: network, seeded_batch, noted_losses
    method.context.precision = "float32"  # no autocast
    patch(agw_network, "channel_views", lambda first, second, rest: (torch.cat([first, second]), rest))
    for layer in (torch.nn.Dropout, timm.layers.DropPath):
        patch(layer, "forward", authors.stand_in_for_dropout)
    data = open_dataset(built.write_rows(Path("people.csv"), built.people_rows(Path(), takes=1)))
    with pytest.raises(TenStepsDone):
        method.fit(samples(data, range(len(data.entries))), [])
    named = [{name: loss.item() for name, loss in step.items()} for step in losses]
    return [step | {"total": sum(step.values())} for step in named], before, method.state()


@pytest.mark.verify
@pytest.mark.parametrize("case", SIZES)
def test_ten_steps_give_their_losses_and_weights(case, monkeypatch):
    losses, before, after = ten_steps(case, monkeypatch.setattr)
    for name, theirs in THEIRS["losses"][case].items():
        assert [step[name] for step in losses] == pytest.approx(theirs, abs=1e-4), name
    changes = authors.weight_changes(before, after)
    assert changes == {
        name: pytest.approx(summary, rel=1e-6, abs=1e-4) for name, summary in THEIRS["weights"][case].items()
    }


@pytest.mark.parametrize("case", THEIRS["rates"])
def test_every_epoch_has_their_learning_rates(case):
    name, preset = case.split()
    method, per_epoch = spec_of(name).configured({"preset": preset}).build(), 696
    bases = (method.learning_rate * method.backbone_rate, method.learning_rate)
    for base, theirs in zip(bases, THEIRS["rates"][case], strict=True):
        steps = int(method.epochs) * per_epoch
        for first in (0, per_epoch - 1):
            ours = [
                method.rate_at(base, Progress(s, steps, per_epoch)) for s in range(first, steps, per_epoch)
            ]
            assert ours == pytest.approx(theirs, rel=1e-5)
