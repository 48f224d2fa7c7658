"""Probes that are whole photos, noise or blank, and what a search says of each."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from fake_detector import FakeDetector, use_fake_detector
from figures import figure, save_figure
from non_people import noise_and_blanks
from reidbench import Image, UserError
from reidbench.data.open import open_dataset
from reidbench.tasks.search.blanks import why_empty
from reidbench.tasks.search.probes import is_shaped_like_a_crop
from reidbench.video.tracking.detector import PersonDetector
from toy_methods import Thumbnail

METHOD = "toy_methods:Thumbnail"
SEARCH = ("search", "--gallery", "gallery", "--method", METHOD)


class Contrast(Thumbnail):
    """A blank image gets a vector of zeros."""

    def embed(self, images):
        vectors = super().embed(images)
        return vectors - vectors[:, :1]


def save_photo(path, people):
    photo = np.full((240, 320), 30, "u1")
    for place, person in enumerate(people):
        photo[100:164, 40 + 90 * place : 72 + 90 * place] = figure(person)
    PIL.Image.fromarray(photo).save(path)


@pytest.fixture(autouse=True)
def gallery(monkeypatch):
    use_fake_detector(monkeypatch.setattr)
    for person in "abcd":
        save_figure(f"gallery/{person}.png", person, take=1)
    save_figure("crop.png", "c")
    save_photo("two.png", "db")


def best(matches):
    return [Path(match.match).stem for match in matches if match.rank == 1]


def test_the_only_person_of_a_photo_is_found_once():
    save_photo("one.png", "b")
    for _ in range(2):
        assert best(reidbench.search(METHOD, "one.png", "gallery")) == ["b"]
    assert FakeDetector.calls == 1


def test_each_person_of_a_thermal_photo_is_found_once():
    matches = reidbench.search(METHOD, "two.png", "gallery", probe_modality="infrared", person="all")
    assert best(matches) == ["d", "b"]


def test_several_people_are_listed_and_drawn(cli):
    refusal = cli(*SEARCH, "two.png")
    assert refusal.exit_code == 1 and "2 people" in refusal.stderr and "--person" in refusal.stderr
    assert PIL.Image.open("results/search.png").size == (960, 720)
    box = refusal.stderr.split("2: box ")[1].split()[0]
    for choice in (("--person", 2), ("--box", box)):
        assert (
            json.loads(cli(*SEARCH, "two.png", *choice, "--json").stdout)["matches"][0]["match"]
            == "gallery/b.png"
        )
    assert best(reidbench.search(METHOD, ["two.png", "crop.png"], "gallery", person="all")) == ["d", "b", "c"]


def test_a_terminal_is_asked_which_person(cli, monkeypatch):
    monkeypatch.setattr("reidbench.cli.search._is_at_a_terminal", lambda: True)
    monkeypatch.setattr("click.prompt", lambda *_, **__: "2")
    matches = json.loads(cli(*SEARCH, "crop.png", "two.png", "--top", 1, "--json").stdout)["matches"]
    assert [(m["match"], m.get("person")) for m in matches] == [("gallery/c.png", None), ("gallery/b.png", 2)]
    assert FakeDetector.calls == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"person": 3}, "no person 3"),
        ({"box": (300, 0, 40, 80)}, "not a box inside"),
        ({"box": (0, 0, float("nan"), 80)}, "not a box inside"),
        ({"person": 1, "crop": True}, "only one of"),
    ],
)
def test_a_wrong_choice_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        reidbench.search(METHOD, "two.png", "gallery", **options)


def test_a_photo_of_nobody_has_no_matches(monkeypatch):
    monkeypatch.setattr(FakeDetector, "threshold", 255)
    matches = reidbench.search(METHOD, "two.png", "gallery")
    assert matches == [] and matches.answers[0].outcome == "no person"


def test_only_a_photo_needs_the_detector(monkeypatch):
    use_fake_detector(monkeypatch.setattr, PersonDetector)
    monkeypatch.setattr("reidbench.video.tracking.detector.find_spec", lambda name: None)
    assert best(reidbench.search(METHOD, "crop.png", "gallery")) == ["c"]
    assert best(reidbench.search(METHOD, "two.png", "gallery", box=(132, 103, 28, 58))) == ["b"]
    assert len(reidbench.search(METHOD, "two.png", "gallery", crop=True)) == 4
    with pytest.raises(UserError, match=r"whole photo.*--crop.*reidbench\[detect\]"):
        reidbench.search(METHOD, "two.png", "gallery")


def test_a_narrow_photo_is_told_from_a_large_crop_by_its_people(monkeypatch, caplog):
    photo = np.full((1280, 590), 30, "u1")
    photo[600:856, 200:328] = figure("b", size=(128, 256))
    PIL.Image.fromarray(photo).save("narrow.png")
    PIL.Image.fromarray(figure("c", size=(300, 600))).save("large.png")
    matches = reidbench.search(METHOD, ["narrow.png", "large.png"], "gallery")
    assert best(matches) == ["b", "c"] and [answer.person for answer in matches.answers] == [1, None]

    use_fake_detector(monkeypatch.setattr, PersonDetector)
    monkeypatch.setattr("reidbench.video.tracking.detector.find_spec", lambda name: None)
    assert best(reidbench.search(METHOD, "large.png", "gallery")) == ["c"]
    assert "taken for crops" in caplog.text


def test_a_small_person_on_plain_ground_is_not_noise():
    ground = np.random.default_rng(0).normal(30, 6, (1024, 1280)).astype("u1")
    PIL.Image.fromarray(ground).save("ground.png")
    ground[520:552, 640:656] = figure("b", size=(16, 32))
    PIL.Image.fromarray(ground).save("field.png")
    assert why_empty(Image(np.dstack([ground] * 3), "visible"))
    field, nobody = reidbench.search(METHOD, ["field.png", "ground.png"], "gallery").answers
    assert field.box[:2] == pytest.approx((640, 520), abs=8)
    assert nobody.outcome == "no person" and nobody.box is None


@pytest.mark.parametrize("side", ["probe_modality", "gallery_modality"])
def test_an_unknown_modality_is_not_read_as_infrared(side):
    with pytest.raises(UserError, match="Unknown modality 'colour'"):
        reidbench.search(METHOD, "crop.png", "gallery", **{side: "colour"})


def test_colour_crops_are_refused_with_the_option_that_takes_them():
    PIL.Image.fromarray(np.dstack([figure("a"), figure("b"), 255 - figure("a")])).save("gallery/colour.png")
    with pytest.raises(UserError, match="--gallery-modality visible"):
        reidbench.search(METHOD, "crop.png", "gallery")


def test_the_shapes_of_cameras_and_of_crops():
    cameras = [
        (80, 60),
        (160, 120),
        (320, 240),
        (320, 180),
        (640, 360),
        (1920, 1080),
        (6000, 4000),
        (2532, 1170),
    ]
    assert not any(is_shaped_like_a_crop(height, width) for width, height in cameras)
    assert not any(is_shaped_like_a_crop(*upright) for upright in [*cameras[1:], (224, 224)])
    assert all(
        is_shaped_like_a_crop(*size) for size in [(128, 64), (384, 192), (157, 105), (44, 30), (1400, 500)]
    )


@pytest.mark.parametrize("size", [(128, 64), (256, 128), (240, 320)])
def test_noise_and_blanks_show_nothing(size):
    kinds = noise_and_blanks(np.random.default_rng(0), *size)
    assert [name for name, pixels in kinds.items() if not why_empty(Image(pixels, "visible"))] == []


def test_faint_people_are_not_blank():
    dark = (figure("a", size=(64, 128)) / 30 + np.random.default_rng(0).poisson(4, (128, 64))).astype("u1")
    assert why_empty(Image(np.dstack([dark] * 3), "visible")) is None
    assert why_empty(Image((7000.0 + figure("a") // 8).astype("f4") / 65535, "infrared")) is None


def test_simulated_people_are_noise_only_where_the_dark_all_but_hides_them():
    data = open_dataset("simulator")
    images = [data.reader.image(entry) for entry in data.entries[:: len(data.entries) // 150 | 1]]
    dark = [image for image in images if image.modality == "visible" and image.pixels.mean() < 6]
    empty = list(filter(why_empty, images))
    assert set(empty) <= set(dark) and len(empty) < len(dark) / 4


def test_no_real_crop_is_taken_for_noise_or_for_a_photo(shared):
    data = open_dataset(shared / "data/people/pairs.csv")
    images = {entry.path: data.reader.image(entry) for entry in data.entries}
    assert [path for path, image in images.items() if why_empty(image)] == []
    assert all(is_shaped_like_a_crop(*image.pixels.shape[:2]) for image in images.values())


def test_noise_matches_nobody_and_does_not_stop_other_probes(cli):
    kinds = noise_and_blanks(np.random.default_rng(1))
    for name in ("black", "uniform noise"):
        PIL.Image.fromarray(kinds[name]).save(f"{name}.jpg")
    command = (*SEARCH, "black.jpg", "crop.png", "uniform noise.jpg")
    result = json.loads(cli(*command, "--json").stdout)
    assert {match["probe"] for match in result["matches"]} == {"crop.png"}
    assert [answer["outcome"] for answer in result["answers"]] == ["no person", "nearest only", "no person"]
    text = cli(*command).stdout
    assert "black.jpg: The probe is blank" in text and "only the nearest images" in text


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("method", ["hog", Contrast, "toy_methods:General"])
def test_noise_and_blanks_in_the_gallery_are_passed_over(method, approximate):
    expected = [match.match for match in reidbench.search(method, "crop.png", "gallery")]
    for name, pixels in noise_and_blanks(np.random.default_rng(2)).items():
        if "JPEG" not in name:
            PIL.Image.fromarray(pixels[..., 0]).save(f"gallery/{name}.png")
    found = reidbench.search(method, "crop.png", "gallery", top=4, approximate=approximate)
    assert [match.match for match in found] == expected
    nothing = reidbench.search(method, "crop.png", "gallery/black.png")
    assert nothing == [] and nothing.answers[0].outcome == "not found"
