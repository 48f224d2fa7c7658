"""`reidbench.load`: the same vectors from files and from every kind of array."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import reidbench
from reidbench import Image, UserError
from reidbench_plugins.hog import Hog
from toy_methods import TINY

RNG = np.random.default_rng(0)
COLOUR, HEAT = (RNG.integers(256, size=shape, dtype=np.uint8) for shape in ((40, 20, 3), (50, 24)))
STORED = Path(__file__).parents[1] / "runs/stored/osn.safetensors"


@pytest.fixture(scope="module")
def hog():
    return reidbench.load(method="hog")


@pytest.mark.parametrize(("pixels", "modality"), [(COLOUR, "visible"), (HEAT, "infrared")])
def test_every_form_of_an_image_gives_the_methods_own_vector(hog, pixels, modality):
    picture = PIL.Image.fromarray(pixels)
    picture.save("a.png")
    image = Image(pixels if modality == "visible" else pixels / np.float32(255), modality)
    expected = Hog().embed([image])
    forms = ["a.png", Path("a.png"), pixels, pixels / 255, picture, picture.convert("RGBA"), image]
    forms += [pixels.astype(np.uint16) * 257, torch.from_numpy(pixels), np.atleast_3d(pixels)]
    for form in forms:
        np.testing.assert_allclose(hog.embed(form, modality), expected, atol=1e-4)
    assert hog.embed(iter(forms), modality).shape == (len(forms), expected.shape[1])
    assert hog.embed(np.stack([pixels] * 70), modality).shape == (70, expected.shape[1])
    assert hog.embed([], modality).shape == (0, expected.shape[1])


def test_temperatures_and_counts_are_read_as_in_files(caplog):
    model = reidbench.load(STORED)
    levels = model.embed([HEAT], "infrared")
    assert "trained on temperatures" in caplog.text
    celsius = 15 + 25 * (HEAT / 255)
    counts = np.rint((celsius + 273.15) * 100).astype(np.uint16)
    options = {"infrared_scale": 0.01, "infrared_offset": -273.15}
    np.testing.assert_allclose(model.embed([celsius], "infrared"), levels, atol=1e-4)
    np.testing.assert_allclose(model.embed([counts], "infrared", data_options=options), levels, atol=1e-2)


@pytest.mark.parametrize(
    ("images", "modality", "message"),
    [
        ([COLOUR, COLOUR.transpose(2, 0, 1)], "visible", r"images\[1\].*Channels come last"),
        (COLOUR.transpose(2, 0, 1), "visible", "Channels come last"),
        (np.dstack([COLOUR, COLOUR[..., 0]]), "visible", "not numbers of shape"),
        ([COLOUR * 1.0], "visible", "Give bytes, or 0 to 1"),
        ([COLOUR], "infrared", "it is in colour"),
        ([HEAT * np.nan], "infrared", "NaN"),
        ([HEAT + 273.15], "infrared", "do not look like °C"),
        ([HEAT[:0]], "infrared", "must have 1 to"),
        ([None], "visible", "not numbers of shape"),
        (["gone.png"], "visible", "no such file"),
        (".", "visible", "is a folder"),
        ([HEAT], "thermal", "Unknown modality"),
    ],
)
def test_bad_input_is_named(hog, images, modality, message):
    with pytest.raises(UserError, match=message):
        hog.embed(images, modality)


def test_what_gives_no_vectors_says_so():
    reidbench.train(translator="mean-image", data_options=TINY, out="w")
    with pytest.raises(UserError, match="it is a translator"):
        reidbench.load("w")
    torch.save({"weight": torch.zeros(1)}, "theirs.pth")
    with pytest.raises(UserError, match="Give --method"):
        reidbench.load("theirs.pth")
