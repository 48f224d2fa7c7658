import math
import threading

import numpy as np
import plain_matching
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import reidbench
from reidbench import Method
from reidbench._util.array_files import arrays_digest
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.weights import Weights
from reidbench.training import losses
from reidbench_plugins.thermalgan import ThermalGan, Untranslated, matching, stages, stel
from reidbench_plugins.thermalgan.generators import Generators
from reidbench_plugins.thermalgan.levels import to_levels
from reidbench_plugins.thermalgan.muon import Muon, orthogonalised
from reidbench_plugins.thermalgan.pairs import Pairs, View, thermal_segmentation
from reidbench_plugins.thermalgan.signature import BLOB_KINDS, find_blobs, histogram, signature
from reidbench_plugins.thermalgan.translators import TwoStep, UNetTranslator

TINY = {"identities": 3, "pairs": 12, "train_identities": 4, "val_identities": 0}
BRIEF = {"g1_steps": 2, "g2_steps": 2, "adversarial_share": 1}


@pytest.fixture(scope="module")
def train():
    data = open_dataset("simulator", TINY)
    return samples(data, [i for i, entry in enumerate(data.entries) if entry.split == "train"])


def test_the_paper_presets_g2_has_the_authors_size():
    translator = (
        ModelSpec.find("thermalgan", Method).configured({"preset": "paper"}).build().parts["translator"]
    )
    summary = {"size": np.array(translator.size), "classes": np.arange(2), "temperatures": np.ones((1, 2))}
    g2 = Generators(translator, summary).g2
    assert sum(parameter.numel() for parameter in g2.parameters()) == 66_995_841
    assert [isinstance(up[-1], nn.Dropout) for up in g2.ups] == [False, *[True] * 4, *[False] * 3]


def test_the_methods_paper_preset_has_none_of_its_lighter_settings():
    method = ModelSpec.find("thermalgan", Method).configured({"preset": "paper"}).build()
    assert (
        method.parts["translator"].parameters()
        == UNetTranslator(**UNetTranslator.presets["paper"]).parameters()
    )
    assert (method.signature_shape, method.standardise, method.blobs) == ((128, 64), False, "centroid")


def test_the_paper_preset_takes_a_step():
    reidbench.train(
        translator="thermalgan",
        out="w",
        data_options=TINY,
        set=BRIEF | {"preset": "paper", "g1_steps": 1, "g2_steps": 1},
    )
    assert Weights.load("w").fit.curves["G2"]["gan"][0] == pytest.approx(math.log(2), abs=0.6)


def test_a_run_trains_with_every_loss_and_repeats_exactly(monkeypatch):
    records = []
    for cache in ("first", "first", "second"):
        monkeypatch.setenv("REIDBENCH_CACHE", cache)
        records.append(reidbench.run("thermalgan", "multi-shot", data_options=TINY, set=BRIEF).record)
    assert len({(record.training[0].weights, str(record.trials)) for record in records}) == 1
    reidbench.train("thermalgan", out="w", data_options=TINY, set=BRIEF)
    assert Weights.load("w").fit.curves["G1"].keys() >= {"gan_vae", "l1", "gan", "latent", "kl", "anchor"}


def test_a_probe_has_16_variants_and_a_gallery_image_one(train):
    method = ModelSpec.find("thermalgan", Method).configured(BRIEF).build()
    method.parts["translator"].fit(train, [])
    method.fit(train, [])
    described = method.describe([sample.image for sample in train[:9]])
    assert [len(s["histograms"]) for s in described] == [
        16 if s.modality == "visible" else 1 for s in train[:9]
    ]
    maps = method.parts["translator"].translate_at(
        [s.image for s in train if s.modality == "visible"][:1], np.array([[[18, 26]]])
    )
    assert maps["thermal"] == pytest.approx(maps["segmentation"] + maps["contrast"])


def test_the_latent_loss_trains_g1_and_not_the_encoder(train):
    pairs = Pairs(train, View((128, 64)))
    generators = Generators(UNetTranslator(g1_width=2), pairs.summary | {"size": np.array((128, 64))})
    objective = stages.BicycleGanStage(generators, pairs)
    z, image = torch.randn(2, 2), torch.rand(2, 1, 128, 64)
    batch = {"colour": image.expand(-1, 3, -1, -1), "target": image, "z": z, "random_z": -z}
    batch |= {"present": torch.ones(2, 2), "random_present": torch.zeros(2, 2), "adversarial": True}
    assert objective.generator_losses(batch)["latent"] == 0, "absent classes are masked"
    objective.generator_losses(batch | {"random_present": torch.ones(2, 2)})["latent"].backward()
    assert not any(parameter.grad.any() for parameter in objective.encoder.parameters())
    assert objective.generator.last.weight.grad.abs().sum() > 0


def test_loss_terms_on_small_cases():
    mean, log_variance = torch.tensor([[0.3, -1.0]]), torch.tensor([[0.5, -2.0]])
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1)).sum()
    assert losses.kl_divergence(mean, log_variance).item() == pytest.approx(expected.item())
    assert losses.least_squares_gan_loss((torch.tensor([0.0, 2.0]), torch.tensor([0.5])), 1) == 1.25
    assert losses.binary_gan_loss(torch.tensor([math.log(3)]), 1).item() == pytest.approx(-math.log(0.75))
    assert losses.masked_l1_loss(mean, torch.zeros(1, 2), torch.tensor([[0.0, 1.0]])) == 1


def test_s_holds_each_objects_mean():
    celsius, mask = np.full((128, 64), 10, np.float32), np.zeros((128, 64), np.uint8)
    mask[10:40, 10:50] = mask[70:110, 10:50] = 1
    celsius[10:25, 10:50], celsius[25:40, 10:50], celsius[70:110, 10:50] = 20, 30, 35
    segmentation = thermal_segmentation(celsius, mask)
    assert segmentation[[17, 33, 90, 55], 30] == pytest.approx([25, 25, 35, 10], abs=1e-3)
    assert 12 < segmentation[9, 30] < 20, "edges are blurred"


def test_pairs_leave_out_black_images_and_know_their_temperatures(train):
    pairs = Pairs(train, View((128, 64), half_size=True))
    lit = [s for s in train if s.modality == "infrared" and s.camera not in ("2", "9", "13")]
    expected = [[s.image.pixels[s.mask == label].mean() for label in (0, 1)] for s in lit]
    assert len(lit) < len(train) / 2
    assert pairs.summary["temperatures"] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("polarity", [1, -1])
def test_sca_finds_the_body_whether_it_is_warmer_or_colder(train, polarity):
    thermals = [sample for sample in train if sample.modality == "infrared"]
    levels = np.array([to_levels(20 + polarity * (s.image.pixels - 20)) for s in thermals])
    maps = stel.learn_maps(levels)
    found, truth = (
        np.array([stel.body_mask(image, maps) for image in levels]),
        np.array([s.mask > 0 for s in thermals]),
    )
    assert (found & truth).sum() / (found | truth).sum() > 0.8


def test_a_flat_image_still_has_a_body():
    assert 0.05 < stel.body_mask(np.full((128, 64), 100, np.uint8), stel.ellipse_maps()).mean() < 0.6


def test_histogram_shares_a_pixel_between_bins_and_clamps_outliers():
    celsius, body = np.zeros((128, 64), np.float32), np.zeros((128, 64), bool)
    celsius[0, :2], celsius[127, :2] = (20.125, -30), (45, 90)
    body[[0, 127], :2] = True
    counts = 4 * histogram(celsius, body, 2, 0.5, False)
    assert {int(i): counts[i] for i in np.flatnonzero(counts)} == {0: 1, 50: 0.75, 51: 0.25, 201: 2}
    body[127, :6], celsius[127, :6] = True, 45
    assert 4 * histogram(celsius, body, 2, 0.5, False) == pytest.approx(counts), "stripes weigh the same"
    lower = histogram(celsius, np.arange(128)[:, None].repeat(64, 1) >= 64, 2, 0.5, False)
    assert lower.reshape(2, -1).sum(axis=1) == pytest.approx([0.5, 0.5]), "and span the body"


def test_blobs_of_both_polarities_are_found_only_on_the_body():
    levels, body = np.full((128, 64), 120, np.uint8), np.zeros((128, 64), bool)
    body[:, :40] = True
    levels[20:31, 10:20], levels[80:91, 10:20], levels[50:60, 50:60] = 180, 60, 200
    found = {
        name: set(map(tuple, find_blobs(levels, body, kind).tolist())) for name, kind in BLOB_KINDS.items()
    }
    assert found == {"centroid": {(25, 25, 180), (85, 85, 60)}, "extent": {(20, 31, 180), (80, 91, 60)}}
    body[96:] = False
    along_the_body = set(map(tuple, find_blobs(levels, body, BLOB_KINDS["extent"]).tolist()))
    assert along_the_body == {(27, 41, 180), (107, 121, 60)}


def test_blended_stripes_share_each_row_and_weigh_by_area():
    rng = np.random.default_rng(0)
    celsius, body = rng.uniform(-5, 45, (64, 32)).astype(np.float32), rng.random((64, 32)) < 0.5
    body[:7] = body[57:] = False
    rows = np.nonzero(body)[0] - 7
    places = ((rows + 0.5) * 8 / 50 - 0.5).clip(0, 7)
    in_stripe = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(8)))
    in_bin = np.maximum(0, 1 - np.abs((celsius[body][:, None] + 5) / 5 - np.arange(11)))
    expected = (in_stripe.T @ in_bin).ravel() / len(rows)
    assert histogram(celsius, body, 8, 5, True) == pytest.approx(expected, abs=1e-6)


def test_a_standardised_signature_is_the_same_in_colder_air(train):
    celsius = next(s.image.celsius() for s in train if s.modality == "infrared")
    variants, maps = [celsius, 35 - 1.5 * (35 - celsius)], stel.ellipse_maps((64, 32))
    warm, cold = signature(variants, maps, Untranslated())["histograms"]
    assert warm @ cold > 0.99
    warm, cold = signature(variants, maps, Untranslated(standardise=False))["histograms"]
    assert warm @ cold < 0.9
    flat = signature([np.full((128, 64), 20, np.float32)], maps, Untranslated())
    assert np.square(flat["histograms"]).sum() == pytest.approx(1)


def made_up(rng, most_variants):
    counts = rng.integers(0, 4, rng.integers(1, most_variants + 1)).astype(np.int32)
    return {
        "histograms": np.sqrt(rng.dirichlet(np.full(12, 0.3), len(counts))).astype(np.float32),
        "blobs": rng.integers((129, 129, 256), size=(counts.sum(), 3)).astype(np.uint8),
        "blob_counts": counts,
    }


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.0, 0.3, 1.0]),
    st.integers(1, 3),
    st.sampled_from(list(BLOB_KINDS)),
)
def test_fast_matching_equals_the_plain_version(seed, beta, gallery_variants, kind):
    rng = np.random.default_rng(seed)
    probes = [made_up(rng, 4) for _ in range(rng.integers(1, 6))]
    gallery = [made_up(rng, gallery_variants) for _ in range(rng.integers(1, 6))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_TILE", 3)
        fast = matching.distances(probes, gallery, beta, kind)
    assert fast == pytest.approx(plain_matching.distances(probes, gallery, beta, kind), abs=2e-5)


@pytest.mark.parametrize("name", ["untranslated", "translated", "thermalgan-plus"])
def test_the_other_matchers_run(name, tmp_path):
    settings = {} if name == "untranslated" else {"translator_set": '{"g1_steps": 1, "g2_steps": 1}'}
    if name == "thermalgan-plus":
        import timm
        from safetensors.torch import save_file

        save_file(timm.create_model("resnet18").state_dict(), "r.safetensors")
        settings |= {"steps": 1, "backbone_file": "r.safetensors"}
    reidbench.train(name, out="w", data_options=TINY, set=settings)
    trained = reidbench.run(name, "paired", data_options=TINY, set=settings)
    assert (
        reidbench.run(name, "paired", data_options=TINY, weights="w").record.trials == trained.record.trials
    )


def test_untrained_generators_are_a_setting(train):
    translator = TwoStep(g1_steps=0, g2_steps=0)
    translator.fit(train, [])
    assert (
        np.abs(translator.translate([s.image for s in train if s.modality == "visible"][:2], 3)).mean() < 10
    )


def test_edges_show_a_change_of_hue_at_equal_brightness():
    pixels = np.zeros((128, 64, 3), np.uint8)
    pixels[:, :32, 0] = pixels[:, 32:, 2] = 200
    seen = View((128, 64), half_size=True, edges=True).of(reidbench.Image(pixels, "visible"))
    assert np.array_equal(seen[..., :3], pixels[::2, ::2])
    assert np.flatnonzero(seen[..., 3].any(axis=0)).tolist() == [15, 16]
    assert not seen[..., 4].any()


def test_muon_keeps_singular_vectors_and_evens_their_values():
    matrix = torch.randn(8, 40, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    assert values == pytest.approx(values.diag().diag(), abs=1e-3)
    assert values.diag() == pytest.approx(torch.ones(8), abs=0.35)


def test_muon_skips_a_step_that_overflows_in_float16():
    layer, scaler = nn.Conv2d(2, 2, 1), torch.amp.GradScaler("cpu")
    optimiser = Muon([layer.weight], [layer.bias], 0.1)
    for value, moves in ((math.inf, False), (1.0, True)):
        before = [parameter.clone() for parameter in layer.parameters()]
        optimiser.zero_grad()
        scaler.scale(value * layer(torch.ones(1, 2, 1, 1)).sum()).backward()
        scaler.step(optimiser)
        scaler.update()
        assert [not a.equal(b) for a, b in zip(before, layer.parameters(), strict=True)] == [moves] * 2


@pytest.fixture
def fit_on(train):
    """Train the method's generators briefly, with torch on so many threads, and digest their weights."""

    def fit_on(threads, checkpoints=None):
        translator = ThermalGan(g1_steps=6, g2_steps=6, adversarial_share=0.5).parts["translator"]
        translator.context.checkpoints, translator.context.precision = checkpoints, "float32"
        torch.set_num_threads(threads)
        translator.fit(train, [])
        assert torch.get_num_threads() == threads
        assert list(translator.context.curves) == ["G1", "G2"]
        return arrays_digest(translator.state())

    usual = torch.get_num_threads()
    yield fit_on
    torch.set_num_threads(usual)


def test_training_at_once_gives_the_weights_of_training_in_turn(fit_on):
    random_state = torch.get_rng_state()
    assert fit_on(1) == fit_on(2) == fit_on(5)
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize(("objective", "error"), [("BicycleGan", ValueError), ("Pix2pix", KeyboardInterrupt)])
def test_stopping_one_generator_stops_both_and_they_resume_exactly(
    fit_on, objective, error, tmp_path, capsys
):
    cls, calls = getattr(stages, f"{objective}Stage"), iter(range(6))
    losses, threads = cls.generator_losses, threading.active_count()

    def failing(self, batch):
        if next(calls) == 3:
            raise error
        return losses(self, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cls, "generator_losses", failing)
        patch.setattr("reidbench.training.clock.Clock.checkpoint_due", lambda _: True)
        with pytest.raises(error):
            fit_on(2, tmp_path)
    assert threading.active_count() == threads
    assert fit_on(2, tmp_path) == fit_on(1)
    assert "from step 3 of 6" in capsys.readouterr().err


def test_a_short_training_finds_people_far_above_chance():
    """The one check of accuracy that is quick enough to run with every change."""
    data = {"identities": 40, "pairs": 320, "train_identities": 100, "val_identities": 0}
    trained, untrained = (
        reidbench.run(
            "thermalgan",
            "multi-shot",
            data_options=data,
            precision="float32",
            set={"g1_steps": steps, "g2_steps": steps, "variants": 2},
        ).record
        for steps in (500, 0)
    )
    assert trained.metrics["rank1"] > 4 * trained.chance["rank1"]
    assert trained.intervals["map"][0] > untrained.intervals["map"][1]
