import json
import random

import numpy as np
import PIL.Image
import pytest
import torch
from torch import nn
from torchvision import transforms

import built
import reidbench
from look_alikes import TwoStems
from reidbench import UserError
from reidbench.data.stored import FileReader
from reidbench.methods.wrapping.kept_images import KEPT, KeptImages
from reidbench.runs.verification import load_sound_record
from toy_methods import TINY

SIZE = (48, 32)
NORMALISE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Small(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.convolution = nn.Conv2d(3, 2, 8, 8)
        self.batches = []

    def forward(self, images):
        if len(images) != 2:  # batches of two only count the FLOPs, or show that batches do not matter
            self.batches.append(images)
        return self.convolution(images).flatten(1)


@pytest.fixture
def people(tmp_path):
    KEPT.start([], 0)
    return built.people(tmp_path / "people").parent


def evaluate(model, data, protocol="paired", **options):
    return reidbench.evaluate(model, protocol, data, **{"size": SIZE} | options)


def distinct(batches):
    return {image.numpy().tobytes() for batch in batches for image in batch}


def opened(folder):
    return [PIL.Image.open(path).convert("RGB") for path in folder.rglob("*.png")]


@pytest.mark.parametrize("resample", ["lanczos", "bilinear"])
def test_the_input_is_that_of_torchvision_to_the_bit(people, resample):
    resize = transforms.Resize(SIZE, transforms.InterpolationMode(resample))
    theirs = transforms.Compose([resize, transforms.ToTensor(), NORMALISE])
    evaluate(plain := Small(), people, resample=resample)
    evaluate(transformed := Small(), people, size=None, transform=theirs)
    evaluate(both := Small(), people, resample=resample, transform=transforms.Compose(theirs.transforms[1:]))
    expected = distinct([map(theirs, opened(people))])
    assert distinct(plain.batches) == distinct(transformed.batches) == distinct(both.batches) == expected


def test_temperatures_are_not_rounded_to_bytes(tmp_path):
    rows = built.people_rows(tmp_path)
    for row in rows:
        if row[2] == "infrared":
            row[0] = built.save(tmp_path / f"{row[0]}.npy", np.full((16, 8), 27.51, np.float32))
    evaluate(model := Small(), built.write_rows(tmp_path / "manifest.csv", rows))
    expected = NORMALISE(torch.full((3, *SIZE), (27.51 - 15) / 25))
    torch.testing.assert_close(model.batches[-1][0], expected)


def test_several_protocols_share_one_embedding_of_each_image(tmp_path):
    data, protocols = built.sysu(tmp_path / "sysu"), ["sysu-all-ye", "sysu-indoor-ye", "sysu-all-single"]
    alone = [evaluate(model := Small(), data, protocol).metrics for protocol in protocols]
    model.batches.clear()
    assert [result.metrics for result in evaluate(model, data, protocols)] == alone
    assert sum(map(len, model.batches)) == len(distinct(model.batches)) == 3 * 6 * 2


def test_a_batch_has_one_modality_and_never_one_image(people):
    seen = []

    def forward(model, images, modality):
        seen.append((modality, len(images)))
        return model(images).squeeze()

    assert evaluate(Small(), people, forward=forward, batch_size=11).record.cost
    assert set(seen) == {("visible", 11), ("visible", 2), ("infrared", 11), ("infrared", 2)}


def test_images_are_decoded_once_unless_they_change(people, monkeypatch):
    read, image = [], FileReader.image
    monkeypatch.setattr(FileReader, "image", lambda self, entry: read.append(entry) or image(self, entry))
    first = evaluate(Small(), people)
    read.clear()
    assert evaluate(Small(), people).record.trials == first.record.trials
    assert read == []

    built.picture(people / "visible/0_0.png", "someone else")
    evaluate(model := Small(), people)
    read.clear()
    evaluate(fresh := Small(), people, keep_images_gb=0)
    assert (len(read), KEPT.bytes) == (24, 0)
    assert distinct(model.batches) == distinct(fresh.batches)


def test_kept_images_stay_within_their_bound_and_still_help():
    kept, read = KeptImages(), []

    def scan(keys):
        read.clear()
        kept.start(keys, most_bytes=30)
        for key in keys:
            kept.get(key, lambda key=key: read.append(key) or np.zeros(10, np.uint8))
            assert kept.bytes <= 30
        return "".join(read)

    assert [scan(keys) for keys in ("abcde", "abcde", "xa", "xac")] == ["abcde", "de", "x", ""]


def test_the_record(people, tmp_path):
    result = evaluate(model := Small(), people, name="mine", seed=3, flip=True, out="results")
    record = load_sound_record(result.files["record"])
    assert (record.origin, record.method.name, record.seed, record.method.key) == ("model", "mine", 3, None)
    assert (record.cost.parameters, record.cost.flops) == (2 * 3 * 64 + 2, 2 * 3 * 48 * 32)
    assert record.command.startswith(
        "reidbench.evaluate(model, protocol='paired', data='people', size=[48, 32]"
    )
    assert str(tmp_path) not in result.files["record"].read_text()
    assert json.dumps(result.to_dict())

    nn.init.normal_(model.convolution.weight)
    later = evaluate(model, people, name="mine", seed=3, flip=True).record
    assert later.cost == record.cost and later.sources != record.sources


def test_the_flops_are_those_of_this_call(people):
    def flops(passes):
        def forward(model, images, _):
            return sum(model(images) for _ in range(passes))

        return evaluate(model, people, forward=forward).record.cost.flops

    model = Small()
    assert [flops(1), flops(3)] == [2 * 3 * 48 * 32, 3 * 2 * 3 * 48 * 32]


@pytest.mark.parametrize("forward", [lambda images: images, lambda model, images: images, "calls.py:agw"])
def test_a_forward_of_another_form_is_refused(people, forward):
    with pytest.raises(UserError, match="three arguments"):
        evaluate(Small(), people, forward=forward)


def test_a_mirrors_features_can_be_joined_and_cost_nothing():
    def joined(model, images, modality):
        return torch.cat([model(images), model(images.flip(-1))], dim=1)

    by_option, by_hand, added = (
        evaluate(Small(), "simulator", "multi-shot", data_options=TINY, **options)
        for options in ({"flip": "join"}, {"forward": joined}, {"flip": True})
    )
    assert by_option.metrics == by_hand.metrics != added.metrics
    assert by_option.record.cost.flops == by_hand.record.cost.flops / 2 == 2 * 3 * 48 * 32


def test_a_random_transform_is_seeded_for_each_image_and_told_the_modality(people):
    def noise(picture, modality):
        values = 1 + random.random() + np.random.rand() + torch.rand(3, *SIZE)  # noqa: NPY002
        return values if modality == "visible" else -values

    def forward(model, images, modality):
        assert ((images > 0) == (modality == "visible")).all()
        return model(images)

    def inputs(callers_seed, **options):
        model = Small(callers_seed)
        random.seed(callers_seed), np.random.seed(callers_seed)  # noqa: NPY002
        evaluate(model, people, transform=noise, forward=forward, **options)
        return distinct(model.batches)

    first = inputs(1)
    assert len(first) == 24 and first == inputs(2, batch_size=4)
    assert not first & inputs(1, seed=1)


def by_halves(model, images, modality):
    """As networks that expect the visible images first, and then the infrared ones."""
    first, second = model(images).tensor_split(2)
    return torch.cat([first, -second])


@pytest.mark.parametrize(
    "forward",
    [
        lambda model, images, _: nn.functional.batch_norm(
            model.convolution(images), None, None, training=True
        ).flatten(1),
        lambda model, images, _: model(images) / images.max(),
        by_halves,
    ],
)
def test_features_that_depend_on_the_batch_are_refused(people, forward):
    with pytest.raises(UserError, match=r"depend on the other images in its batch.*batch_size=1"):
        evaluate(Small(), people, forward=forward)
    assert evaluate(Small(), people, forward=forward, batch_size=1).metrics


def test_a_network_that_draws_random_numbers_is_not_blamed_for_its_batches(people):
    assert evaluate(Small(), people, forward=lambda model, x, _: nn.functional.dropout(model(x))).metrics


def test_nothing_is_cached(people):
    evaluate(Small(), people)
    assert not {"models", "signatures"} & {path.name for path in reidbench.cache().folder.iterdir()}


def test_the_validation_split_shows_the_model_no_test_image(tmp_path):
    data = built.sysu(tmp_path / "sysu", {"train": [1], "val": [2, 3], "test": [4, 5, 6]})
    result = evaluate(Small(), data, "sysu-all-ye", split="val")
    assert (result.record.split, set(result.record.scores.trials[0].identities)) == ("val", {"0002", "0003"})
    assert result.record.images == 2 * 6 * 2


def test_reranking_is_marked(people):
    record = evaluate(Small(), people, rerank_options={"k1": 4}).record
    assert (record.rerank, record.rerank_options) == (True, {"k1": 4})


def test_regdb_needs_a_model_for_each_fold(tmp_path):
    data, protocol = built.regdb(tmp_path / "RegDB"), "regdb-visible-to-infrared"
    with pytest.raises(UserError, match=r"(?s)One trained model.*fold=.*unseen=True"):
        evaluate(model := Small(), data, protocol)
    assert model.batches == []
    with pytest.raises(UserError, match="One trained model"):
        evaluate(lambda fold: Small(), data, protocol)

    whole = evaluate(lambda n: Small(n), data, protocol)
    assert len({source.digest for source in whole.record.sources}) == 10
    assert evaluate(Small(3), data, protocol, fold=3).record.trials == [whole.record.trials[2]]
    assert "never saw" in " ".join(evaluate(model, data, protocol, unseen=True).record.notes)
    assert sum(map(len, model.batches)) == 6 * 2 * 2  # once for all ten folds


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda x: (x, x), r"tuple .* \[1\] is a tensor of shape \(12, 48\).*model\(images\)\[1\]"),
        (lambda x: {"pooled": x, "neck": x}, r"dict .*model\(images\)\['neck'\]"),
        (lambda x: x.repeat(3, 1), r"\(36, 48\) for 12 images.*chunk\(3\)"),
        (lambda x: x[:5], "one row for each image"),
        (lambda x: x[0], r"squeeze"),
        (lambda x: x.view(12, 2, 6, 4), "not one vector an image"),
        (lambda x: None, "NoneType"),
        (lambda x: x.index_fill(0, torch.tensor(2), torch.nan), "NaN .* 1 of a batch's 12 visible"),
    ],
)
def test_a_wrong_output_is_explained(people, output, message):
    with pytest.raises(UserError, match=message):
        evaluate(Small(), people, forward=lambda model, images, _: output(model(images)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": TwoStems()}, r"takes \(visible, infrared, modal\).*forward=lambda"),
        ({"model": nn.DataParallel(TwoStems())}, r"TwoStems.forward takes"),
        ({"model": "best.t"}, "is a str"),
        ({"model": Small().state_dict()}, "load_state_dict"),
        ({"transform": transforms.ToPILImage()}, "drop that step, and give `size`"),
        ({"transform": transforms.PILToTensor()}, "float tensor"),
        ({"forward": lambda model, x, modality: model(x)[:, : len(modality)]}, "7 features .* 8 for another"),
        ({"metric": "inner"}, "'dot'"),
        ({"resample": "antialias"}, "'lanczos'"),
        ({"batch_size": 0}, "batch_size"),
        ({"protocol": []}, "empty"),
    ],
)
def test_a_wrong_argument_is_explained(people, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(**{"model": Small(), "data": people} | options)


def test_a_clip_model_gets_whole_clips_and_a_frame_model_is_pooled():
    def scores(model, **options):
        data = {"data_options": {"identities": 4}, "size": SIZE, "flip": True, "metric": "dot"}
        return reidbench.evaluate(model, "tracks", "simulator-tracks", **data | options).record

    def mean_over_time(model, clips, modality):
        assert clips.shape[1:] == (6, 3, *SIZE)
        return model(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]).mean(1)

    by_frames, by_clips = scores(Small()), scores(Small(), clips=True, forward=mean_over_time)
    assert by_clips.metrics == pytest.approx(by_frames.metrics)
    assert by_clips.cost == by_frames.cost


def test_figures(people):
    assert evaluate(Small(), people, out="results", figures=True).files.keys() > {"record", "cmc", "matches"}


def test_a_live_model_is_scored_on_an_open_set(people):
    result = evaluate(Small(), people, "open-set", name="small", out="results")
    stored = load_sound_record(result.files["record"])
    assert stored.queries == {"valid": 40, "skipped": 0, "absent": 40}
    assert stored.dir_curve["dir"][-1] == pytest.approx(result.metrics["rank1"])
