import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
import scipy.linalg
import timm
import torch
from safetensors.torch import save_file

import reidbench
from reidbench import Image, UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench_plugins.dense import Dense
from reidbench_plugins.dense.cca import PairMoments
from toy_methods import TINY


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Settings for two tiny backbones with random weights."""
    torch.manual_seed(0)
    settings = {"blocks": 2, "size": (64, 32), "second_size": (48, 32), "dimensions": 8}
    for parameter, name in (("backbone", "test_vit"), ("second_backbone", "test_resnet")):
        path = tmp_path_factory.mktemp("backbone") / f"{name}.safetensors"
        save_file(timm.create_model(name).state_dict(), path)
        settings |= {parameter: name, f"{parameter}_file": path}
    return settings


@pytest.fixture
def train():
    data = open_dataset("simulator", TINY)
    return samples(data, [index for index, entry in enumerate(data.entries) if entry.split == "train"])


def fitted(train, settings):
    method = Dense(**settings)
    method.context.precision = "float32"
    method.fit(train, [])
    return method


@pytest.mark.parametrize("seed", range(3))
def test_the_projections_are_those_of_textbook_cca(seed):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(60, 5, 2))
    visible, infrared = (
        common @ rng.normal(size=(2, 4)) + rng.normal(size=(60, 5, 4)) + rng.normal(0, 9, (5, 4))
        for _ in range(2)
    )
    moments = PairMoments()
    for part in (slice(7), slice(7, None)):
        moments.add(visible[part], infrared[part])
    first, second = moments.projections(3, ridge=1e-9)

    x, y = ((side - side.mean(axis=0)).reshape(-1, 4) for side in (visible, infrared))
    correlations = np.cos(scipy.linalg.subspace_angles(x, y))[::-1][:3]
    across = np.corrcoef((x @ first).T, (y @ second).T)[:3, 3:]
    assert across == pytest.approx(np.diag(correlations), abs=1e-6)
    assert (x @ first).std(axis=0) == pytest.approx(correlations, abs=1e-6)
    assert moments.means() == pytest.approx(np.stack([visible.mean(axis=0), infrared.mean(axis=0)]))


def test_a_signature_depends_on_its_own_image_and_not_on_the_cameras_gain(train, small):
    method = fitted(train, small)
    images = [sample.image for sample in train[:10]]
    assert {image.modality for image in images} == {"visible", "infrared"}
    together = method.embed(images)
    assert np.concatenate([method.embed([image]) for image in images]) == pytest.approx(together, abs=1e-4)

    index = next(index for index, image in enumerate(images) if image.modality == "infrared")
    # As the counts of a 14-bit camera fill a small part of a 16-bit file's range.
    counts = Image(images[index].grey() / 100 + 0.1, "infrared")
    warmer = replace(images[index], pixels=images[index].pixels + 30)
    assert method.embed([counts, warmer]) @ together[index] == pytest.approx([1, 1], abs=1e-3)


def test_a_typical_image_is_like_no_other(train, small):
    """Projecting out the templates leaves nothing of the mean of either modality's training images."""
    images = [sample.image for sample in train]
    small = small | {"second_backbone": None}
    with_templates = fitted(train, small | {"remove_templates": False})
    (branch,) = with_templates._network.branches
    templates = (branch.templates * branch.weights).flatten(1).numpy()
    assert abs(with_templates.embed(images) @ templates.T).max() > 0.1
    assert fitted(train, small).embed(images) @ templates.T == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
def test_loading_keeps_the_random_state_and_gives_the_same_signatures(train, small, backbone):
    save_file(timm.create_model(backbone).state_dict(), "backbone.safetensors")
    settings = small | {"backbone": backbone, "backbone_file": "backbone.safetensors"}
    method, loaded = fitted(train, settings), Dense(**settings)
    loaded.context.precision = "float32"
    before = torch.get_rng_state()
    loaded.load_state(method.state())
    assert torch.equal(torch.get_rng_state(), before)
    images = [sample.image for sample in train[:6]]
    assert np.array_equal(loaded.embed(images), method.embed(images))


def test_blank_images_get_finite_signatures(train, small):
    blanks = [Image(np.zeros((9, 4, 3), np.uint8), "visible"), Image(np.ones((9, 4), np.float32), "infrared")]
    assert np.isfinite(fitted(train, small).embed(blanks)).all()


def write_pairs(count, colour, thermal):
    """Pairs with no identities to train on, and as many with identities to test on."""
    with open("pairs.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "identity", "modality", "split", "pair"])
        for number in range(2 * count):
            scene = cv2.resize(
                np.random.default_rng(number).integers(256, size=(6, 3), dtype=np.uint8), (32, 64)
            )
            identity, split = ("", "train") if number < count else (f"p{number}", "test")
            for modality, shown in (("visible", colour), ("infrared", thermal)):
                cv2.imwrite(f"{modality}{number}.png", shown(scene))
                rows.writerow([f"{modality}{number}.png", identity, modality, split, number])


def test_it_learns_from_pairs_alone_that_bright_is_cold(small):
    write_pairs(20, lambda scene: np.dstack([scene, scene, scene // 2]), lambda scene: 255 - scene)
    run = reidbench.run("dense", "paired", data="pairs.csv", set=small)
    assert run.metrics["rank1"] >= 0.9
    reidbench.train("dense", data="pairs.csv", set=small, out="w.safetensors")
    assert reidbench.run("dense", "paired", data="pairs.csv", weights="w.safetensors").metrics == run.metrics


def test_it_refuses_what_it_cannot_learn_from(train, small):
    visible = next(sample for sample in train if sample.modality == "visible")
    with pytest.raises(UserError, match="two aligned pairs"):
        fitted([visible, visible.twin], small)
    with pytest.raises(UserError, match="colour images are all alike"):
        fitted([visible, visible], small)
    with pytest.raises(UserError, match="no feature map after 30 blocks"):
        fitted(train, small | {"blocks": 30})


def test_it_finds_six_in_ten_real_people(shared):
    """At full size and with the real backbones, which takes under a minute."""
    assert reidbench.run("dense", "paired", data=shared / "data/people/pairs.csv").metrics["rank1"] >= 0.6


@pytest.mark.verify
def test_it_beats_hog_on_other_cameras_than_it_learnt_from(shared):
    reidbench.fetch_data("m3svd", source=shared / "data/m3svd")
    dense = reidbench.run("dense", "multi-shot", data="m3svd", train_data=shared / "data/people/pairs.csv")
    assert dense.metrics["rank1"] > reidbench.run("hog", "multi-shot", data="m3svd").metrics["rank1"] + 0.05
