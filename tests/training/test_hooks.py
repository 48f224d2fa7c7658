"""What a NetworkMethod can change about its training, and what it is told."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

import reidbench
from reidbench import UserError, training
from reidbench.data.open import open_dataset
from reidbench.data.samples import content_keys, samples
from reidbench.runs.weights import Weights
from reidbench.training.clock import Clock
from toy_networks import Triplets

DATA = {"identities": 2, "pairs": 9, "train_identities": 8, "val_identities": 4}


@pytest.fixture(scope="module")
def splits():
    data = open_dataset("simulator", DATA)
    return [
        samples(data, [index for index, entry in enumerate(data.entries) if entry.split == split])
        for split in ("train", "val")
    ]


def fitted(cls, train, val=(), callback=None, **settings):
    method = cls.configured(settings)
    method.context.precision, method.context.callbacks = "float32", [callback] if callback else []
    method.fit(train, val)
    return method


def batches_of(cls, train, val=(), **settings):
    seen = []

    class Recording(cls):
        def losses(self, network, batch):
            seen.append(batch)
            return super().losses(network, batch)

    fitted(Recording, train, val, **settings)
    return seen


def test_losses_get_the_step_the_epoch_cameras_and_indices(splits):
    train = splits[0]
    batches = batches_of(Triplets, train, skip_dark=False, whole_epochs=True, steps=None, epochs=2)
    per_epoch = len(train) // 2 // 8 + 1
    assert [(int(batch["step"]), int(batch["epoch"])) for batch in batches] == [
        (step, step // per_epoch) for step in range(2 * per_epoch)
    ]
    cameras, people = (sorted({getattr(sample, name) for sample in train}) for name in ("camera", "identity"))
    for modality in ("visible", "infrared"):
        drawn = [train[index] for index in batches[0][f"{modality}_indices"]]
        assert {sample.modality for sample in drawn} == {modality}
        assert [sample.identity for sample in drawn] == [people[label] for label in batches[0]["labels"]]
        assert [sample.camera for sample in drawn] == [cameras[n] for n in batches[0][f"{modality}_cameras"]]


def test_a_method_gives_its_own_groups_rates_sampler_and_transform(splits):
    class Own(Triplets):
        def parameter_groups(self, network):
            return [{"params": network.classifier.parameters(), "lr": 0.5}]

        def rate_at(self, base, progress):
            return base / (1 + progress.step)

        def choose_images(self, sampler, rng, progress):
            return [[sampler.people[label][side][0] for label in (5, 2)] for side in ("visible", "infrared")]

        def transform_batch(self, batch):
            return batch | {"visible": torch.zeros_like(batch["visible"])}

    (batch,) = batches_of(Own, splits[0], steps=1)
    assert batch["labels"].tolist() == [5, 2]
    assert not batch["visible"].any()
    reports = []
    before, after = (fitted(Own, splits[0], callback=reports.append, steps=n).state() for n in (0, 2))
    assert [report.values["learning_rate"] for report in reports] == [0.5, 0.25]
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"network.classifier.weight", "network.classifier.bias"}


def test_rows_that_show_different_people_are_refused(splits):
    class Unpaired(Triplets):
        def choose_images(self, sampler, rng, progress):
            return sampler.people[0]["visible"][:2], sampler.people[1]["infrared"][:2]

    with pytest.raises(UserError, match="same person"):
        fitted(Unpaired, splits[0])


def test_whole_epochs_give_the_rates_of_agws_authors():
    method = Triplets(whole_epochs=True, schedule="steps", warm_up=10 / 80, drops=(20 / 80, 50 / 80))
    rates = [method.rate_at(0.1, training.Progress(step, 80 * 696, 696)) for step in range(80 * 696)]
    by_epoch = [0.01 * (epoch + 1) for epoch in range(10)] + [0.1] * 10 + [0.01] * 30 + [0.001] * 30
    np.testing.assert_allclose(rates, np.repeat(by_epoch, 696))


def test_a_backbone_rate_without_a_backbone_is_refused(splits):
    with pytest.raises(UserError, match=r"backbone_rate is 0\.1.*stems, norm"):
        fitted(Triplets, splits[0], backbone_rate=0.1)


def test_view_works_unless_channels_last_is_asked_for(splits):
    images = [sample.image for sample in splits[1][:8]]
    assert fitted(Triplets, splits[0], steps=1).embed(images).shape == (8, 8)
    with pytest.raises(RuntimeError, match=r"view size|rank 4"):
        fitted(type("Fast", (Triplets,), {"channels_last": True}), splits[0], steps=1)


def test_test_flip_averages_unit_embeddings(splits):
    method = fitted(Triplets, splits[0], steps=1, size=(32, 32), resize_filter="lanczos")
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    views = method.embed([reidbench.Image(view, "visible") for view in (pixels, pixels[:, ::-1])])
    method.test_flip = True
    expected = (views / np.linalg.norm(views, axis=1, keepdims=True)).mean(0, keepdims=True)
    np.testing.assert_allclose(method.embed([reidbench.Image(pixels, "visible")]), expected, atol=1e-6)


def test_global_generators_are_seeded_in_training_and_left_as_found():
    draws = []

    class Drawing(Triplets):
        def transform_batch(self, batch):
            draws.append((random.random(), np.random.rand(), torch.rand(1).item()))  # noqa: NPY002
            return batch

    def states():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    for out in "ab":
        random.random(), np.random.rand(), torch.rand(1)  # noqa: NPY002
        before = states()
        reidbench.train(Drawing, out=out, data_options=DATA, set={"steps": 2, "validate_every": 1})
        assert states() == before
    assert draws[:2] == draws[2:]
    assert len(set(np.ravel(draws))) == 6


def test_validation_scores_are_right_and_change_nothing(splits, monkeypatch):
    monkeypatch.setattr("reidbench.methods.validation.MOST_IMAGES_EACH", 100)
    reports = []
    method = fitted(Triplets, *splits, reports.append, validate_every=0.5)
    plain = fitted(Triplets, *splits).state()
    assert all(np.array_equal(plain[name], array) for name, array in method.state().items())
    sides = [
        [sample for sample in splits[1] if sample.modality == modality]
        for modality in ("visible", "infrared")
    ]
    precisions, hits = [], []
    for probes, gallery in (sides, sides[::-1]):
        distances = method.distances(
            *(method.embed([sample.image for sample in side]) for side in (probes, gallery))
        )
        for probe, row in zip(probes, distances, strict=True):
            is_twin = np.array(content_keys(gallery)) == content_keys([probe.twin])[0]
            ranked = [gallery[n].identity for n in row.argsort() if not is_twin[n]]
            ranks = 1 + np.flatnonzero(np.array(ranked) == probe.identity)
            precisions.append(np.mean((1 + np.arange(len(ranks))) / ranks))
            hits.append(ranks[0] == 1)
    expected = {"validation/mAP": 100 * np.mean(precisions), "validation/rank-1": 100 * np.mean(hits)}
    assert reports[-1].values == pytest.approx(expected, abs=1e-3)


def test_identities_are_held_out_only_on_request(splits):
    with pytest.raises(UserError, match=r"hold_out=0\.1"):
        fitted(Triplets, splits[0], validate_every=1)
    with pytest.raises(UserError, match="need validation"):
        Triplets(keep="best")
    validated, owners = set(), {sample.image.pixels.tobytes(): sample.identity for sample in splits[0]}

    class Noting(Triplets):
        def embed(self, images):
            validated.update(owners[image.pixels.tobytes()] for image in images)
            return super().embed(images)

    batches = batches_of(Noting, splits[0], validate_every=100, hold_out=0.25)
    trained = {splits[0][index].identity for batch in batches for index in batch["visible_indices"]}
    assert (len(trained), len(validated), trained & validated) == (6, 2, set())


def test_held_out_people_are_not_counted_as_trained_on():
    def counts(**settings):
        options = {"data_options": DATA | {"val_identities": 0}, "set": {"steps": 1} | settings}
        (training,) = reidbench.run(Triplets, "paired", **options).record.training
        return training.identities, training.images

    people, images = counts()
    assert people == 8
    for _ in ("trained", "from the cache"):
        assert counts(validate_every=1, hold_out=0.25) == (6, images * 6 // 8)


def test_the_best_weights_are_kept_across_an_interruption(monkeypatch):
    monkeypatch.setattr(Clock, "checkpoint_due", lambda clock: True)
    scores, weights = iter([10, 50, 20, 30]), []
    monkeypatch.setattr("reidbench.methods.validation.ValidationSet.scores", lambda *_: {"mAP": next(scores)})

    def interrupt(report):
        if "validation/mAP" in report.values:
            weights.append(report.network.embedding.weight.detach().numpy().copy())
        if len(weights) == 2 and "learning_rate" in report.values:
            raise KeyboardInterrupt

    settings = {"validate_every": 0.25, "keep": "best", "skip_dark": False}
    options = {"out": "best", "data_options": DATA, "set": settings}
    with pytest.raises(KeyboardInterrupt):
        reidbench.train("toy_networks:Triplets", callback=interrupt, **options)
    reidbench.train("toy_networks:Triplets", **options)
    stored = Weights.load("best")
    assert stored.fit.curves["network validation"] == {"step": [3, 6, 9, 12], "mAP": [10, 50, 20, 30]}
    assert np.array_equal(stored.state[":network.embedding.weight"], weights[1])


def test_tensorboard_gets_what_a_callback_gets():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    reports = []
    options = {"data_options": DATA, "set": {"steps": 3, "validate_every": 1}}
    reidbench.train(Triplets, out="weights", tensorboard="logs", callback=reports.append, **options)
    events = EventAccumulator(str(Path("logs", "network"))).Reload()
    for name in ("loss/triplet", "learning_rate", "validation/mAP"):
        told = {report.step: report.values[name] for report in reports if name in report.values}
        assert {event.step: event.value for event in events.Scalars(name)} == pytest.approx(told)


def test_each_stage_has_its_settings_and_goes_on_from_the_one_before(splits):
    class TwoStages(Triplets):
        def training_stages(self):
            return {"network": {}, "second": {"steps": 2, "learning_rate": 1e-9, "schedule": "constant"}}

    reports = []
    method, first = (
        fitted(TwoStages, splits[0], callback=reports.append, steps=3),
        fitted(Triplets, splits[0], steps=3),
    )
    assert [(report.stage, report.steps) for report in reports] == [("network", 3)] * 3 + [("second", 2)] * 2
    assert (reports[-1].values["learning_rate"], method.learning_rate, method.steps) == (1e-9, 0.05, 3)
    for name, array in first.state().items():
        np.testing.assert_allclose(method.state()[name], array, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"size": (64, 64)}, "cannot change size"), ({"step": 2}, "steps"), ({"steps": None}, "never end")],
)
def test_a_faulty_stage_is_refused_before_any_training(changes, cause, splits):
    faulty, reports = type("Faulty", (Triplets,), {"training_stages": lambda _: {"a": {}, "b": changes}}), []
    with pytest.raises(UserError, match=cause):
        fitted(faulty, splits[0], callback=reports.append)
    assert not reports
