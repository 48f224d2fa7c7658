"""The networks and augmentation of AGW, CAJ, DEEN and PMT."""

from pathlib import Path

import pytest
import torch
from timm.layers import resample_abs_pos_embed
from torch.nn.functional import conv2d

from reidbench import UserError
from reidbench_plugins.agw import Agw, Caj
from reidbench_plugins.agw.network import NonLocal
from reidbench_plugins.deen import Deen
from reidbench_plugins.deen.network import Aggregation
from reidbench_plugins.pmt import Pmt


def paper(cls, preset="paper", **settings):
    return cls.configured(cls.with_preset({"preset": preset, **settings})[1])


def batch(step=0, count=200):
    torch.manual_seed(0)
    images = {"visible": torch.rand(count, 3, 32, 24), "infrared": torch.rand(count, 1, 32, 24)}
    return images | {"step": torch.tensor(step), "steps": torch.tensor(24)}


def is_grey(images):
    return (images == images[:, :1]).flatten(1).all(dim=1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", ["non-local", "aggregation"])
def test_attention_keeps_its_signal_in_16_bits(kind, dtype):
    torch.manual_seed(0)
    block = NonLocal(32) if kind == "non-local" else Aggregation(32, 32)
    for layer in block.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    x = (0.2 * torch.randn(8, 32, 8, 4)).relu().to(dtype)
    inputs = [x] if kind == "non-local" else [x, x]
    exact = block(*(tensor.float() for tensor in inputs)) - x
    with torch.autocast("cpu", dtype):
        rounded = block(*inputs).float() - x
    assert (rounded - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize(
    ("cls", "preset", "fill"),
    [
        (Agw, "paper-llcm", (0.0, 0.0, 0.0)),
        (Caj, "paper", (0.4914, 0.4822, 0.4465)),
        (Deen, "paper", (0.485, 0.456, 0.406)),
        (Pmt, "paper", (0.485, 0.456, 0.406)),
    ],
)
def test_half_of_the_images_get_a_box_of_the_authors_normalised_colour(cls, preset, fill):
    changed = paper(cls, preset).transform_batch(batch())
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    for modality in ("visible", "infrared"):
        normalised = (changed[modality].permute(0, 2, 3, 1) - mean) / deviation
        shares = ((normalised - torch.tensor(fill)).abs() < 1e-5).all(dim=3).float().mean((1, 2))
        assert (shares > 0).float().mean().item() == pytest.approx(0.5, abs=0.1)
        assert (shares.max() > 0.5) == (cls is Deen), "only DEEN, on SYSU-MM01, erases so much"


def test_cajs_two_views_have_crops_of_their_own_only_in_the_paper():
    for method, separate in ((paper(Caj, erasing=0), True), (Caj(erasing=0), False)):
        changed = method.transform_batch(batch())
        assert torch.equal(changed["visible"], changed["second_view"]) != separate
        assert (method.augmentation().shift == 0) == separate


def test_deen_greys_half_of_the_colour_images():
    visible = paper(Deen, erasing=0).transform_batch(batch())["visible"]
    assert is_grey(visible).float().mean().item() == pytest.approx(0.5, abs=0.1)


def test_pmt_sees_colour_from_its_seventh_epoch():
    method, before = paper(Pmt, erasing=0), batch(count=4)
    assert is_grey(method.transform_batch(batch(5, count=4))["visible"]).all()
    later = method.transform_batch(batch(6, count=4))
    assert torch.equal(later["visible"], before["visible"])
    assert (later["infrared"] != before["infrared"]).flatten(1).any(dim=1).all()


@pytest.mark.parametrize(
    "backbone",
    [
        "vit_small_patch14_dinov2.lvd142m",
        "vit_small_patch14_reg4_dinov2.lvd142m",
        "vit_xsmall_patch16_clip_224.tinyclip_yfcc15m",
        "deit_tiny_distilled_patch16_224.fb_in1k",
        "eva02_tiny_patch14_224.mim_in22k",
        "test_vit3.r160_in1k",
    ],
)
def test_pmt_takes_other_transformers(backbone):
    network = Pmt(backbone=backbone, blocks=1, size=(64, 40), stride=12).network(3, pretrained=False).eval()
    features = network(torch.rand(2, 3, 64, 40), torch.rand(1, 1, 64, 40))
    assert features.shape == (3, network.backbone.num_features)
    assert features.std(dim=0).max() > 0


def test_pmts_patches_overlap_and_its_positions_are_resized_bilinearly():
    networks = []
    for size, stride in (((160, 160), 16), ((64, 40), 12)):
        torch.manual_seed(0)
        networks.append(Pmt(backbone="test_vit", size=size, stride=stride).network(3, pretrained=False))
    whole, network = networks
    positions = resample_abs_pos_embed(whole.backbone.pos_embed, [5, 3], None, 1, "bilinear", antialias=False)
    assert torch.equal(network.backbone.pos_embed, positions)
    images, layer, seen = torch.rand(1, 3, 64, 40), network.backbone.patch_embed.proj, []
    layer.register_forward_hook(lambda *call: seen.append(call[2]))
    network.pooled(images, images[:0])
    assert torch.allclose(seen[0], conv2d(network.normalise(images), layer.weight, layer.bias, 12), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Pmt(backbone="resnet10t").network(3, False), "plain vision transformer"),
        (lambda: Pmt(backbone="test_vit", blocks=7).network(3, False), "only 6 blocks"),
        (lambda: Deen(backbone="test_vit").network(3, False), "must be a ResNet"),
        (lambda: Deen(size=(100, 50)), "divide by 16"),
    ],
)
def test_settings_that_cannot_work_are_refused(make, cause):
    with pytest.raises(UserError, match=cause):
        make()


def test_paper_weights_of_0_2_0_keep_their_preprocessing_and_scores(run):
    weights = Path(__file__).parent / "reference" / "caj-paper-0.2.0.safetensors"
    record = run("caj", weights=weights, precision="float32").record
    parameters = record.method.parameters
    assert (record.method.preset, parameters["resize_filter"], parameters["test_flip"]) == (
        "paper",
        None,
        False,
    )
    assert record.metrics["map"] == pytest.approx(0.20498, abs=0.003)  # what 0.2.0 gave
