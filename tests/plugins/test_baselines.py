import math
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import reidbench
from reidbench import Image, Method
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.weights import Weights
from reidbench.training.losses import contrastive_loss, top_ranking_losses, weighted_triplet_loss
from reidbench_plugins.agw import Agw, Caj
from reidbench_plugins.agw.network import NonLocal, channel_views, gem_pool
from reidbench_plugins.deen import Deen
from reidbench_plugins.pmt import Pmt
from reidbench_plugins.tone import hcml

TINY = {"identities": 3, "pairs": 9, "train_identities": 3, "val_identities": 0}
TRAINED = ["osn", "tsn", "dzp", "tone", "tone-hcml", "bdtr", "agw", "caj", "deen", "pmt"]


def softplus(x):
    return math.log1p(math.exp(x))


def on_circle(*degrees):
    return torch.tensor([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees])


def chord(degrees):
    return 2 * math.sin(math.radians(degrees) / 2)


@pytest.fixture(scope="module")
def random_backbone(tmp_path_factory):
    def saved(name):
        path = tmp_path_factory.getbasetemp() / f"{name}.safetensors"
        if not path.exists():
            save_file(timm.create_model(name).state_dict(), path)
        return path

    return saved


@pytest.mark.parametrize("preset", ["quick", "paper"])
@pytest.mark.parametrize("name", TRAINED)
def test_every_preset_takes_a_step_and_its_weights_load(name, preset, random_backbone):
    settings = {"preset": preset, "steps": 1, "images_per_identity": 1}
    if name == "deen":
        settings["size"] = (64, 32)
    if name == "pmt":
        settings |= {"backbone": "test_vit", "blocks": 2, "images_per_identity": 2}
    model = ModelSpec.find(name, Method).configured(settings).build()
    if hasattr(model, "backbone"):
        settings["backbone_file"] = random_backbone(model.backbone)
    if name == "tone-hcml":
        settings["rounds"] = 2
    reidbench.train(name, out="w.safetensors", set=settings, data_options=TINY)
    losses = Weights.load("w.safetensors").fit.curves["network"]
    assert losses["identity"][0] == pytest.approx(math.log(3), abs=1.5)
    fresh = reidbench.run(name, "paired", set=settings, data_options=TINY)
    assert fresh.record.method.preset == preset
    if preset == "quick":
        assert (
            reidbench.run(name, "paired", weights="w.safetensors", data_options=TINY).metrics == fresh.metrics
        )


def test_the_three_streams_differ_as_published():
    networks = {
        name: ModelSpec.find(name, Method).configured({}).build().network(5, False).eval()
        for name in ("osn", "tsn", "dzp")
    }
    picture, none = torch.rand(1, 1, 128, 64), torch.empty(0, 1, 128, 64)
    for name, network in networks.items():
        as_colour = network(picture.expand(-1, 3, -1, -1), none)
        as_infrared = network(none.expand(-1, 3, -1, -1), picture)
        assert torch.allclose(as_colour, as_infrared, atol=1e-5) == (name == "osn")
    assert [len(network.shallow) for network in networks.values()] == [1, 2, 1]


def test_backbone_reference_sees_grey_alike_in_both_modalities(random_backbone):
    method = (
        ModelSpec.find("backbone", Method)
        .configured({"backbone": "resnet10t", "backbone_file": random_backbone("resnet10t")})
        .build()
    )
    method.context.precision = "float32"
    colour = Image(np.random.default_rng(0).integers(256, size=(224, 112, 3), dtype=np.uint8), "visible")
    first, second = method.embed([colour, Image(colour.grey(), "infrared")])
    assert np.abs(first).max() > 0
    assert first == pytest.approx(second, rel=1e-3, abs=1e-5)


def test_contrastive_loss():
    loss = contrastive_loss(on_circle(0, 0, 0), on_circle(60, 10, 90), torch.tensor([True, False, False]))
    assert loss.item() == pytest.approx((1 + (0.5 - chord(10)) ** 2 + 0) / 3 / 2)


def test_top_ranking_losses():
    cross, intra = top_ranking_losses(on_circle(0, 20), on_circle(30, 34), torch.tensor([0, 1]))
    from_colour = (0.5 + chord(30) - chord(34)) + (0.5 + chord(14) - chord(10))
    from_thermal = (0.5 + chord(30) - chord(10)) + (0.5 + chord(14) - chord(34))
    assert cross.item() == pytest.approx((from_colour + from_thermal) / 2, abs=1e-5)
    assert intra.item() == pytest.approx(0.1 - chord(4), abs=1e-5)


@pytest.mark.parametrize("squared", [False, True])
def test_weighted_triplet_loss(squared):
    points, labels = [0.0, 1.0, 1.5, 4.0], [0, 0, 1, 1]
    terms = []
    for point, label in zip(points, labels, strict=True):
        near = [abs(point - other) for other, person in zip(points, labels, strict=True) if person == label]
        far = [abs(point - other) for other, person in zip(points, labels, strict=True) if person != label]
        gap = np.average(near, weights=np.exp(near)) - np.average(far, weights=np.exp(np.negative(far)))
        terms.append(softplus(gap * abs(gap) if squared else gap))
    loss = weighted_triplet_loss(torch.tensor(points)[:, None], torch.tensor(labels), squared)
    assert loss.item() == pytest.approx(np.mean(terms), abs=1e-5)


def test_non_local_block_equals_the_full_affinity_matrix():
    block, x = NonLocal(6).eval(), torch.randn(2, 6, 4, 3)
    assert torch.equal(block(x), x), "it starts as the identity"
    torch.nn.init.ones_(block.norm.weight)
    theta, phi, g = block.theta_phi_g(x.flatten(2).mT).chunk(3, dim=2)
    expected = x + block.norm(block.w((theta @ phi.mT / 12) @ g).mT.reshape(x.shape))
    assert torch.allclose(block(x), expected, atol=1e-5)
    assert gem_pool(torch.tensor([[[[1.0, 2.0]]]])).item() == pytest.approx(4.5 ** (1 / 3))


def test_channel_views():
    torch.manual_seed(0)
    visible = torch.rand(400, 3, 4, 2)
    offsets = torch.tensor([0.0, 10, 20]).reshape(1, 3, 1, 1)
    both, thermal = channel_views(visible + offsets, visible + offsets, torch.zeros(400, 1, 4, 2) + offsets)
    plain, single = both.chunk(2)
    assert torch.equal(plain, visible + offsets)
    assert (single[:, :, None] == plain[:, None]).flatten(3).all(3).any(2).all()
    assert torch.equal(single[:, 0], single[:, 2])
    assert (thermal[:, 0] != thermal[:, 2]).float().mean().item() == pytest.approx(1 / 8, abs=0.05)


def both_modalities(identities=6, dimensions=5):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(identities).repeat(4)
    centres = torch.randn(identities, dimensions, generator=generator, dtype=torch.float64)
    noise = torch.randn(2, len(labels), dimensions, generator=generator, dtype=torch.float64)
    return [(0.4 * centres[labels] + 0.2 * rows + shift, labels) for shift, rows in enumerate(noise)]


def test_hcml_objective_against_loops():
    visible, infrared = both_modalities(3, 2)
    v, t = np.array([[1, 0.2], [0, 0.7]]), np.array([[0.5, 0], [0.3, 1]])
    m = np.array([[2, 0.5], [0.5, 1]])
    people = [features.numpy().reshape(4, 3, 2) for features, _ in (visible, infrared)]
    x, z = (images.mean(axis=0) for images in people)
    threshold = np.mean([np.sum((a - b) ** 2) for a in x for b in z])
    expected = 0.0
    for i, j in np.ndindex(3, 3):
        gap = x[i] @ v - z[j] @ t
        excess = gap @ m @ gap - threshold
        expected += softplus(excess) / 3 if i == j else softplus(-excess) / 6
    for images, projection in zip(people, (v, t), strict=True):
        offsets = (images - images.mean(axis=0)).reshape(-1, 2)
        expected += 0.2 * np.mean([softplus(np.sum((row @ projection) ** 2)) for row in offsets])
    assert hcml.Objective(visible, infrared).whole(*map(torch.tensor, (v, t, m))).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("rounds", [1, 5, 60])
def test_hcml_objective_falls_and_its_metric_stays_positive_semi_definite(rounds):
    objective, start = hcml.Objective(*both_modalities()), torch.eye(5, dtype=torch.float64)
    v, t, m, _ = hcml.minimise(objective, rounds)
    assert objective.whole(v, t, m) < objective.whole(start, start, start) - 0.05
    assert torch.linalg.eigvalsh(m).min() > -1e-9


def state_after_two_steps(cls, base, random_backbone, **settings):
    small = {"backbone": "test_vit", "blocks": 1} if base is Pmt else {"backbone": "resnet10t"}
    small |= {"backbone_file": random_backbone(small["backbone"]), "size": (32, 32), "steps": 2}
    reidbench.train(cls, out="w", overwrite=True, set=small | settings, data_options=TINY, cache=False)
    return Weights.load("w").state


def on_base(example, base):
    """The class of examples/aligned.py, as if that file imported `base` in place of Agw."""
    source = (Path(__file__).parents[2] / "examples" / "aligned.py").read_text(encoding="utf-8")
    names = {"__name__": __name__, "Agw": base}
    exec(source.replace("from reidbench_plugins.agw import Agw", ""), names)
    return names[example]


@pytest.mark.parametrize("base", [Agw, Caj, Deen, Pmt])
def test_an_added_loss_of_weight_0_leaves_the_baseline_exactly_as_it_was(base, random_backbone):
    plain = state_after_two_steps(base, base, random_backbone)
    for align in (0, 1):
        state = state_after_two_steps(on_base("Aligned", base), base, random_backbone, align=align)
        assert all(np.array_equal(state[name], plain[name]) for name in plain) == (align == 0)


@pytest.mark.parametrize("base", [Agw, Caj, Deen, Pmt])
def test_added_losses_and_modules_see_the_features_of_the_test(base):
    seen = []

    class Noting(base):
        def added_losses(self, network, features, batch):
            seen.append(features)
            return {}

    small = {"backbone": "test_vit", "blocks": 1} if base is Pmt else {"backbone": "resnet10t"}
    method = Noting(size=(32, 32), images_per_identity=1, **small)
    network = method.network(5, pretrained=False).eval()
    for place in ("before_pooling", "after_pooling"):
        setattr(network, place, torch.nn.PReLU())
    visible, infrared = torch.rand(2, 3, 32, 32), torch.rand(2, 1, 32, 32)
    batch = {"visible": visible, "second_view": visible, "infrared": infrared, "labels": torch.tensor([4, 1])}
    method.losses(network, batch | {"step": 9, "steps": 10})
    (features,) = seen
    assert features.pooled.shape == features.necked.shape == (len(features.labels), network.width)
    assert [rows.tolist() for rows in features.by_modality(features.labels)] == [[4, 1]] * 2
    inputs = (visible, infrared) if base is Pmt else map(network.normalise, (visible, infrared))
    expected = network.pooled(*inputs)[:4].chunk(2)
    for found, wanted, is_changed in zip(
        features.by_modality(features.pooled), expected, (False, base is Caj), strict=True
    ):
        assert is_changed or torch.allclose(found, wanted, atol=1e-4)  # CAJ picks infrared channels at random
    network(visible, infrared).sum().backward()
    assert network.before_pooling.weight.grad is not None and network.after_pooling.weight.grad is not None


def test_the_examples_second_stage_and_module_are_trained(random_backbone):
    state_after_two_steps(on_base("FineTuned", Agw), Agw, random_backbone, fine_tuning_steps=1)
    curves = Weights.load("w").fit.curves
    assert (max(curves["network"]["align"]), curves["fine-tuning"]["align"][0] > 0) == (0, True)
    weight = state_after_two_steps(on_base("Projected", Agw), Agw, random_backbone)[
        ":network.after_pooling.weight"
    ]
    assert 0 < np.abs(weight - np.eye(len(weight))).max() < 0.1
