"""Training without identities: new labels before each epoch, and what a method is never told."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import reidbench
from reidbench import EmbeddingMethod, UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.runs.weights import Weights
from reidbench.training import IdentitySampler
from toy_networks import Clusters, Triplets

DATA = {"identities": 2, "pairs": 6, "train_identities": 4, "val_identities": 2}


def trained(method, out="weights", **options):
    reidbench.train(method, out=out, **{"data_options": DATA, "precision": "float32"} | options)
    return Weights.load(out)


def rewritten(folder, name, change):
    """A copy of the folder's manifest, in which `change` has edited each training row."""
    with (folder / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    with (folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | change(row) if row["split"] == "train" else row for row in rows)
    return {"data": folder / name, "data_options": {}}


def test_a_sampler_draws_each_modalitys_labels_separately():
    labels, infrared = np.array([0, 0, 1, -1, 7, 7, 8, 9]), np.arange(8) >= 4
    with pytest.raises(UserError, match="both a colour and an infrared"):
        IdentitySampler(labels, infrared)
    batch = next(iter(IdentitySampler(labels, infrared, 3, 2, shared_labels=False)))
    by_modality = labels[batch].reshape(2, 3, 2)
    assert (by_modality[..., 0] == by_modality[..., 1]).all()
    assert [set(rows.ravel()) for rows in by_modality] == [{0, 1}, {7, 8, 9}]


def test_batches_have_the_labels_of_their_epoch_and_no_outliers():
    given, checked = {}, []

    class Noting(Clusters):
        def relabel(self, network, visible, infrared, progress):
            assert not network.training
            labels = super().relabel(network, visible, infrared, progress)
            indices = np.concatenate([visible.indices, infrared.indices]).tolist()
            given[progress.step] = dict(zip(indices, np.concatenate(labels), strict=True))
            return labels

        def losses(self, network, batch):
            assert network.training and "labels" not in batch
            for side in ("visible", "infrared"):
                labels = [given[3 * int(batch["epoch"])][i] for i in batch[f"{side}_indices"].tolist()]
                checked.append(batch[f"{side}_labels"].tolist() == labels and min(labels) >= 0)
            return super().losses(network, batch)

    trained(Noting)
    assert (list(given), checked) == ([0, 3, 6], [True] * 18)


def test_features_are_the_methods_embeddings_as_unit_vectors():
    class Comparing(Clusters):
        def fit(self, train, val):
            self._train = train
            super().fit(train, val)

        def relabel(self, network, visible, infrared, progress):
            for images in (visible, infrared):
                expected = self.embed([self._train[index].image for index in images.indices])
                expected /= np.linalg.norm(expected, axis=1, keepdims=True)
                np.testing.assert_allclose(images.features(), expected, atol=1e-6)
            return super().relabel(network, visible, infrared, progress)

    assert trained(Comparing, set={"steps": 4}).fit.curves["network clusters"]["step"] == [0, 3]


@pytest.mark.parametrize("step", [2, 4, 8])  # the end of an epoch, its middle, and the last step
def test_ctrl_c_saves_a_checkpoint_from_which_training_resumes_exactly(step, monkeypatch, caplog):
    unbroken = trained("toy_networks:Clusters", "unbroken", cache=False)
    monkeypatch.setenv("CTRL_C_AT_STEP", str(step))
    with pytest.raises(KeyboardInterrupt):
        trained("toy_networks:Clusters")
    assert f"after step {step + 1} of 9, and saved a checkpoint. Run the same command again" in caplog.text
    resumed = trained("toy_networks:Clusters")
    assert f"Resuming network from step {step + 1} of 9 on cpu, in float32." in caplog.text
    assert (resumed.fit.info.weights, resumed.fit.curves) == (unbroken.fit.info.weights, unbroken.fit.curves)


def test_weights_hold_the_persistent_buffers_only_and_load_whatever_their_size():
    state = trained("toy_networks:Clusters", precision="bfloat16").state
    assert (":network.centres" in state, len(state[":network.sizes"]) > 4) == (False, True)
    record = reidbench.run("toy_networks:Clusters", "paired", weights="weights", data_options=DATA).record
    assert record.method.learns_from == "neither"


def test_the_user_is_told_of_clusters_their_agreement_and_validation(caplog):
    data, reports, given = open_dataset("simulator", DATA), [], []
    train = samples(data, [i for i, entry in enumerate(data.entries) if entry.split == "train"])

    class Noting(Clusters):
        def relabel(self, network, visible, infrared, progress):
            labels = super().relabel(network, visible, infrared, progress)
            given.append((np.array([train[index].identity for index in visible.indices]), labels[0]))
            return labels

    curves = trained(Noting, callback=reports.append, set={"steps": 3, "validate_every": 1}).fit.curves
    ((people, labels),) = given
    expected = {
        "visible clusters": 2,
        "visible outliers": (labels < 0).sum(),
        "visible agreement": pytest.approx(
            adjusted_rand_score(people[labels >= 0], labels[labels >= 0]), abs=1e-4
        ),
    }
    assert {name: curves["network clusters"][name][0] for name in expected} == expected
    assert {name: reports[0].values[f"clusters/{name}"] for name in expected} == expected
    assert "Epoch 1: visible images form 2 clusters" in caplog.text
    assert 0 < curves["network validation"]["mAP"][0] <= 100


def test_the_method_cannot_read_the_scores_by_which_it_could_choose_an_epoch():
    overheard, curves = [], []

    class Listening(Clusters):
        def fit(self, train, val):
            self.context.callbacks = [*self.context.callbacks, overheard.append]
            super().fit(train, val)
            curves.extend(self.context.curves)

    stored = trained(Listening, set={"steps": 3, "validate_every": 1}).fit.curves
    assert {name for report in overheard for name in report.values} == {"loss/clusters", "learning_rate"}
    assert (curves, list(stored)) == (["network"], ["network", "network validation", "network clusters"])


def test_identities_and_pairs_change_nothing_in_a_training_that_needs_neither(folder):
    changes = {
        "labelled.csv": lambda row: {},
        "unlabelled.csv": lambda row: {"identity": "", "pair": ""},
        "renamed.csv": lambda row: {"identity": row["identity"][::-1]},
    }
    fits = [
        trained(Clusters, name, **rewritten(folder, name, change)).fit for name, change in changes.items()
    ]
    assert len({fit.info.weights for fit in fits}) == 1
    assert ["visible agreement" in fit.curves["network clusters"] for fit in fits] == [True, False, True]


def test_data_with_identities_in_one_modality_only(folder):
    seen = {}

    class HalfLabelled(Clusters):
        needs = ("some identities",)

        def relabel(self, network, visible, infrared, progress):
            seen.update(visible=set(visible.identities), infrared=set(infrared.identities))
            return visible.identities, super().relabel(network, visible, infrared, progress)[1]

    half = rewritten(
        folder,
        "half.csv",
        lambda row: {"pair": ""} | ({"identity": ""} if row["modality"] == "infrared" else {}),
    )
    record = reidbench.run(HalfLabelled, "paired", **half).record
    assert (seen, record.method.learns_from) == ({"visible": {0, 1, 2, 3}, "infrared": {-1}}, "identities")
    with pytest.raises(UserError, match="learns from identities"):
        trained(Triplets, **half)
    with pytest.raises(UserError, match="at least one modality"):
        trained(HalfLabelled, **rewritten(folder, "none.csv", lambda row: {"identity": ""}))


@pytest.mark.parametrize(
    ("needs", "identities", "twins", "learns_from"),
    [
        (None, True, True, None),
        (("identities",), True, True, "identities"),
        (("pairs",), False, True, "pairs"),
        ((), False, False, "neither"),
    ],
)
def test_fit_is_told_only_what_it_needs(needs, identities, twins, learns_from):
    told = []

    class Curious(EmbeddingMethod):
        def fit(self, train, val):
            told.extend([*train, *val])

        def embed(self, images):
            return np.stack([image.grey()[0, :4] + 1 for image in images])

    if needs is not None:
        Curious.needs = needs
    assert reidbench.run(Curious, "paired", data_options=DATA).record.method.learns_from == learns_from
    assert {sample.twin is not None for sample in told} == {twins}
    everyone = [*told, *(sample.twin for sample in told if sample.twin)]
    assert {sample.identity is not None for sample in everyone} == {identities}
    assert ("train0" in repr(everyone)) == identities


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"validate_every": 1, "keep": "best"}, "would use them to choose"),
        ({"validate_every": 1, "hold_out": 0.2}, "would use them to choose"),
        ({"vae": 0.5}, "identities that do not change"),
    ],
)
def test_settings_that_need_identities_are_refused(settings, cause):
    assert Triplets(**settings)
    with pytest.raises(UserError, match=cause):
        Clusters(**settings)


def resize_classifier(network, images):
    network.classifier = torch.nn.Linear(8, 5)
    return [np.zeros(len(side), int) for side in images]


@pytest.mark.parametrize(
    ("relabel", "cause"),
    [
        (lambda network, images: np.zeros(sum(map(len, images)), int), "two arrays of integers"),
        (lambda network, images: [np.zeros(len(side)) for side in images], "two arrays of integers"),
        (lambda network, images: [np.full(len(side), -1) for side in images], "every image as an outlier"),
        (resize_classifier, "in a buffer"),
    ],
)
def test_mistakes_in_relabel_are_explained(relabel, cause):
    class Faulty(Clusters):
        def relabel(self, network, visible, infrared, progress):
            return relabel(network, (visible, infrared))

    with pytest.raises(UserError, match=cause):
        trained(Faulty)
    assert not Path("weights").exists()


def test_a_method_without_identities_must_relabel():
    with pytest.raises(UserError, match=r"must define relabel\(\)"):
        type("Unlabelled", (Triplets,), {"needs": ()})()
