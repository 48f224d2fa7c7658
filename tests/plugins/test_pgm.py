"""PGM, and the numbers that its authors' code gave on the same inputs."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import authors
import built
import reidbench
from reidbench import UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.runs.weights import Weights
from reidbench.training import IdentitySampler, Progress, load_module_state
from reidbench_plugins.agw import network as agw_network
from reidbench_plugins.pgm import Pgm
from reidbench_plugins.pgm.network import ClusterMemory, match_clusters, progressive_matching

THEIRS = json.loads((Path(__file__).parent / "reference" / "pgm.json").read_text())
DATA = {"identities": 3, "pairs": 9, "train_identities": 4, "val_identities": 0}


def paper(preset="paper", **settings):
    return Pgm.configured(Pgm.with_preset({"preset": preset, **settings})[1])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    file = tmp_path_factory.mktemp("backbone") / "resnet10t.safetensors"
    with torch.random.fork_rng():
        torch.manual_seed(0)
        save_file(timm.create_model("resnet10t").state_dict(), file)
    lengths = {"epochs": 1, "matching_epochs": 2, "steps_per_epoch": 1}
    batches = {"size": (32, 32), "identities_per_batch": 2, "images_per_identity": 2}
    return {"backbone": "resnet10t", "backbone_file": file, **lengths, **batches}


@pytest.mark.parametrize("counts", THEIRS["matching"])
def test_clusters_get_the_authors_matches(counts):
    memories = ClusterMemory(), ClusterMemory()
    for memory, modality, count in zip(memories, ("visible", "infrared"), counts.split(), strict=True):
        memory.start(*authors.clustered_features(modality, 0, int(count)))
    match_clusters(*memories)
    assert [memory.matches.tolist() for memory in memories] == THEIRS["matching"][counts]


def test_matching_goes_on_until_every_cluster_has_a_match():
    costs = np.array([[5, 9], [1, 9], [9, 2], [9, 4], [7, 6.0]])
    assert [matches.tolist() for matches in progressive_matching(costs)] == [[0, 0, 1, 1, 1], [1, 2]]


def ten_steps(case, patch):
    """Fit one stage in float64, for two epochs of five steps. Return the losses and the two states."""
    preset, stage = case.split()
    tensors = {name: tensor.numpy() for name, tensor in authors.checkpoint("agw", None).items()}
    before, losses = Pgm.from_checkpoint(tensors, {})[1], []

    class Seeded(Pgm):
        def network(self, identities, pretrained):
            load_module_state(network := super().network(0, False).double(), before)
            return network

        def training_stages(self):
            return {stage: super().training_stages()[stage] | {"epochs": 2}}

        def relabel(self, network, visible, infrared, progress):
            given = [authors.clustered_features(side, progress.epoch) for side in ("visible", "infrared")]
            labels = iter([labels for _, labels in given])
            patch(reidbench, "pseudo_labels", lambda *_: next(labels))
            sides = [SimpleNamespace(features=lambda _, rows=rows: rows, cameras=None) for rows, _ in given]
            super().relabel(network, *sides, progress)
            return np.arange(len(visible)), np.arange(len(infrared))

        def transform_batch(self, batch):
            return batch | authors.pgm_batch(int(batch["step"]))

        def losses(self, network, batch):
            losses.append(super().losses(network, batch))
            return losses[-1]

    short = {"size": authors.PGM_SIZE, "steps_per_epoch": 5, "drops": (), "images_per_identity": 1}
    method = Seeded(**paper(preset, **short).parameters())
    method.context.precision = "float32"  # no autocast
    patch(agw_network, "channel_views", lambda first, second, rest: (torch.cat([first, second]), rest))
    data = open_dataset(built.write_rows(Path("people.csv"), built.people_rows(Path(), takes=1)))
    method.fit(samples(data, range(len(data.entries))), [])
    return {name: [step[name].item() for step in losses] for name in losses[0]}, before, method.state()


@pytest.mark.verify
@pytest.mark.parametrize("case", THEIRS["losses"])
def test_ten_steps_give_the_authors_losses_and_weights(case, monkeypatch):
    losses, before, after = ten_steps(case, monkeypatch.setattr)
    assert losses == {
        name: pytest.approx(values, abs=1e-4) for name, values in THEIRS["losses"][case].items()
    }
    assert authors.weight_changes(before, after) == {
        name: pytest.approx(summary, abs=1e-4) for name, summary in THEIRS["weights"][case].items()
    }


@pytest.mark.parametrize(("preset", "epochs", "period"), [("paper", 50, 20), ("paper-regdb", 30, 10)])
def test_the_rate_follows_the_authors_step_schedule(preset, epochs, period):
    method = paper(preset)
    steps = epochs * method.steps_per_epoch
    rates = [method.rate_at(3.5e-4, Progress(step, steps, method.steps_per_epoch)) for step in range(steps)]
    by_epoch = 3.5e-4 * 0.1 ** (np.arange(epochs) // period)
    np.testing.assert_allclose(rates, by_epoch.repeat(method.steps_per_epoch))


def test_a_clusters_other_images_come_from_other_cameras_than_its_first(monkeypatch):
    monkeypatch.setattr(reidbench.NetworkMethod, "fit", lambda *_: None)
    cameras, labels = np.tile(list("aabbcc"), 4), np.arange(24) // 6
    method = Pgm(identities_per_batch=2, images_per_identity=3)
    method.fit([SimpleNamespace(camera=camera) for camera in cameras], [])
    sampler = IdentitySampler(labels, labels >= 2, shared_labels=False)
    visible, infrared = method.choose_images(sampler, np.random.default_rng(0), None)
    assert (len(visible), len(infrared), max(visible) < 12 <= min(infrared)) == (6, 12, True)
    for first, *others in np.reshape([*visible, *infrared], (-1, 3)):
        assert set(labels[others]) == {labels[first]}
        assert cameras[first] not in cameras[others]


@pytest.mark.parametrize("preset", Pgm.presets)
def test_both_stages_train_and_the_weights_hold_no_clusters(preset, tiny):
    settings = tiny | {"preset": preset, "k1": 4, "k2": 2, "eps": 0.6, "min_samples": 2}
    reidbench.train(Pgm, out="w.safetensors", set=settings, data_options=DATA)
    weights = Weights.load("w.safetensors")
    assert weights.fit.info.steps == {"network": 1, "matching": 2}
    assert weights.fit.curves["network"].keys() == {"step", "visible", "infrared"}
    assert min(weights.fit.curves["matching"]["cross-modality"]) > 0
    assert not [name for name in weights.state if "memory" in name or "classifier" in name]
    record = reidbench.run(Pgm, "paired", weights="w.safetensors", data_options=DATA).record
    assert record.method.learns_from == "neither"


def test_a_modality_without_clusters_sits_out(tiny, monkeypatch):
    calls = iter(range(100))

    def only_infrared(features, *_):
        return np.arange(len(features)) % 3 if next(calls) % 2 else np.full(len(features), -1)

    monkeypatch.setattr(reidbench, "pseudo_labels", only_infrared)
    reidbench.train(Pgm, out="w.safetensors", set=tiny | {"preset": "paper"}, data_options=DATA)
    assert Weights.load("w.safetensors").fit.curves["matching"].keys() == {"step", "infrared"}


def test_an_epoch_with_no_clusters_at_all_is_an_error(tiny):
    with pytest.raises(UserError, match="every image as an outlier"):
        reidbench.train(Pgm, out="none", set=tiny | {"min_samples": 1000}, data_options=DATA, cache=False)
