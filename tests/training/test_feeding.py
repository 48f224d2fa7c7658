"""Augmentation, prepared images, and the data set and sampler for loops of one's own."""

import errno
import os
import pickle
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader

import built
import reidbench
from reidbench import UserError
from reidbench.runs.weights import Weights
from reidbench.training import Augmentation, IdentitySampler, erased, prepared, shifted

DATA = {"identities": 2, "pairs": 6, "train_identities": 4, "val_identities": 2}


def all_crops(image, shift, fill):
    padded = np.pad(image, [(shift, shift)] * 2 + [(0, 0)], "edge" if fill == "edge" else "constant")
    crops = np.lib.stride_tricks.sliding_window_view(padded, image.shape).reshape(-1, *image.shape)
    return {view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])}


@pytest.mark.parametrize("fill", ["edge", "black"])
@pytest.mark.parametrize("channels", [1, 3])
def test_shifts_are_every_padded_crop_and_its_mirror_image(fill, channels):
    rng = np.random.default_rng(0)
    image = rng.random((6, 5, channels), np.float32)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        on_device = shifted(torch.from_numpy(image).permute(2, 0, 1).repeat(600, 1, 1, 1), 2, fill=fill)
    for batch in (Augmentation(2, True, shift_fill=fill)([image.squeeze()] * 600, rng), on_device):
        assert {image_in_batch.permute(1, 2, 0).numpy().tobytes() for image_in_batch in batch} == all_crops(
            image, 2, fill
        )


def test_erasing_fills_one_box_of_the_asked_area_with_each_channels_value():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        images = erased(torch.zeros(400, 3, 96, 36), 0.5, area=(0.3, 0.6), fill=(1, 2, 3), redraw=True)
    assert torch.equal(images, images[:, :1] * torch.tensor([1, 2, 3]).view(3, 1, 1))
    boxes = images[:, 0][images[:, 0].any((1, 2))]
    assert 170 < len(boxes) < 230
    assert torch.equal(boxes.sum((1, 2)), boxes.amax(1).sum(1) * boxes.amax(2).sum(1))
    assert 0.29 < boxes.mean((1, 2)).min() < boxes.mean((1, 2)).max() < 0.61  # a box cut to fit is smaller


@pytest.fixture
def large(monkeypatch):
    """Every set counts as too large for memory. The list gains an item for each file that is written."""
    written, write = [], prepared.write_images
    monkeypatch.setattr(prepared, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(prepared, "write_images", lambda *arguments: written.append(write(*arguments)))
    return written


def trained(seed=0, settings=None, **options):
    options = {"data_options": DATA, "set": {"steps": 2} | (settings or {})} | options
    reidbench.train("toy_networks:Triplets", out="weights", overwrite=True, seed=seed, **options)
    return Weights.load("weights").fit.info.weights


def image_files():
    return list(Path(os.environ["REIDBENCH_CACHE"]).glob("images/*/images.bin"))


def test_mapped_images_give_the_same_weights_and_are_prepared_once(large, monkeypatch):
    with monkeypatch.context() as small:
        small.setattr(prepared, "MOST_BYTES_IN_MEMORY", 1 << 30)
        expected = [trained(seed, cache=False) for seed in range(3)]
    assert (trained(0, cache=False), len(large), image_files()) == (expected[0], 1, [])
    assert ([trained(0), trained(1)], len(large)) == (expected[:2], 2)
    (file,) = image_files()
    with file.open("r+b") as damaged:
        damaged.write(b"damage")
    assert (trained(2), len(large)) == (expected[2], 3)
    trained(settings={"resize_filter": "lanczos"})
    assert reidbench.cache().entries["images"] == 2
    reidbench.clear_cache()
    assert not image_files()


def test_changed_pixels_are_prepared_again(large, folder):
    before = trained(data=folder, data_options=None)
    for path in folder.rglob("*.png"):
        if (picture := PIL.Image.open(path)).mode == "RGB":
            picture.transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM).save(path)
    assert trained(data=folder, data_options=None) == trained(data=folder, data_options=None, cache=False)
    assert Weights.load("weights").fit.info.weights != before


def test_images_beyond_the_limit_stay_out_of_the_cache_and_a_full_disk_costs_only_time(
    large, monkeypatch, capsys
):
    monkeypatch.setenv("REIDBENCH_CACHE_GB", "0.0001")
    expected = trained()
    assert (len(large), image_files()) == (1, [])

    def fail(file, *_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("REIDBENCH_CACHE", str(Path("other").absolute()))
    monkeypatch.delenv("REIDBENCH_CACHE_GB")
    monkeypatch.setattr(prepared, "write_images", fail)
    assert trained() == expected
    assert not list(Path("other").glob("images/*/*"))
    assert "There is no room" in capsys.readouterr().err


def test_a_data_loader_gives_balanced_batches_that_change_with_the_epoch():
    people = reidbench.torch_dataset(size=(32, 16), data_options=DATA, infrared_transform=torch.zeros_like)
    sampler = IdentitySampler(people.labels, people.infrared, 3, 2)
    loader = DataLoader(
        pickle.loads(pickle.dumps(people)), batch_sampler=sampler
    )  # as spawned workers get it
    first, second = list(loader), list(loader)
    assert len(first) == len(loader) == people.infrared.sum() // 6 + 1
    for batch in first:
        assert batch["image"].shape == (12, 3, 32, 16)
        assert (
            batch["infrared"].tolist()
            == (~batch["image"].any((1, 2, 3))).tolist()
            == [False] * 6 + [True] * 6
        )
        assert torch.equal(batch["label"], batch["label"][:6:2].repeat_interleave(2).repeat(2))
        assert (len(batch["label"].unique()), len(batch["index"].unique())) == (3, 12)
        names = [people.samples[index].identity for index in batch["index"]]
        assert names == [people.identities[label] for label in batch["label"]]
    assert not torch.equal(first[0]["index"], second[0]["index"])
    sampler.set_epoch(1)
    assert next(iter(sampler)) == second[0]["index"].tolist()


def test_replacement_repeats_images_and_people_of_one_modality_are_never_drawn():
    labels, infrared = [0] * 4 + [1] * 4 + [2, -1, -1], [False, True] * 4 + [False, False, True]
    for replacement in (False, True):
        sampler = IdentitySampler(labels, infrared, 8, 2, replacement=replacement)
        batches = [batch for _ in range(10) for batch in sampler]
        assert {index for batch in batches for index in batch} == set(range(8))
        assert any(len(set(batch)) < 8 for batch in batches) == replacement


def test_the_splits_hold_different_people():
    train, val, test = (
        set(reidbench.torch_dataset("simulator", split, data_options=DATA).identities)
        for split in ("train", "val", "test")
    )
    assert (len(train), len(val), len(test), len(train | val | test)) == (4, 2, 2, 8)
    with pytest.raises(UserError, match="no val split"):
        reidbench.torch_dataset("simulator", "val", data_options=DATA | {"val_identities": 0})


def test_sysus_validation_identities_need_a_protocol_that_keeps_them_apart(tmp_path):
    data = built.sysu(tmp_path / "sysu")
    with pytest.raises(reidbench.UserError, match="sysu-all-single"):
        reidbench.torch_dataset(data, "val")
    train, val = (
        reidbench.torch_dataset(data, split, protocol="sysu-all-single") for split in ("train", "val")
    )
    assert (list(train.identities), list(val.identities)) == (["0001", "0002", "0003"], ["0004"])
