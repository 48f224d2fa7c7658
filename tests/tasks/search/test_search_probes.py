"""Probes that are whole photos or blank, and what a search says of each."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from fake_detector import FakeDetector, use_fake_detector
from figures import figure, save_figure
from reidbench import Image, UserError
from reidbench.data.open import open_dataset
from reidbench.tasks.search.probes import is_blank, is_crop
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
    monkeypatch.setattr("reidbench.cli.search.is_at_a_terminal", lambda: True)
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
    with pytest.raises(UserError, match=r"whole photo.*--crop.*\[detect\]"):
        reidbench.search(METHOD, "two.png", "gallery")


def test_a_strip_of_a_street_is_a_photo_unless_it_is_called_a_crop():
    photo = np.full((480, 240), 30, "u1")
    photo[300:364, 100:132] = figure("b")
    PIL.Image.fromarray(photo).save("strip.png")
    matches = reidbench.search(METHOD, "strip.png", "gallery")
    assert best(matches) == ["b"] and matches.answers[0].box[:2] == pytest.approx((100, 300), abs=8)
    assert reidbench.search(METHOD, "strip.png", "gallery", crop=True).answers[0].box is None


@pytest.mark.parametrize("side", ["probe_modality", "gallery_modality"])
def test_an_unknown_modality_is_not_read_as_infrared(side):
    with pytest.raises(UserError, match="Unknown modality 'colour'"):
        reidbench.search(METHOD, "crop.png", "gallery", **{side: "colour"})


def test_colour_crops_are_refused_with_the_option_that_takes_them():
    PIL.Image.fromarray(np.dstack([figure("a"), figure("b"), 255 - figure("a")])).save("gallery/colour.png")
    with pytest.raises(UserError, match="--gallery-modality visible"):
        reidbench.search(METHOD, "crop.png", "gallery")


@pytest.mark.parametrize(
    ("width", "height", "expected"),
    [(64, 128, True), (200, 600, True), (30, 30, True), (201, 600, False), (160, 120, False)],
)
def test_a_crop_is_upright_and_at_most_200_pixels_wide(width, height, expected):
    assert is_crop(Image(np.zeros((height, width, 3), "u1"), "visible")) == expected


def test_only_a_picture_of_one_colour_is_blank():
    assert is_blank(Image(np.full((64, 32, 3), (0, 0, 255), "u1"), "visible"))
    assert is_blank(Image(np.full((64, 32), 0.5, "f4"), "infrared"))
    assert not is_blank(Image(np.dstack([figure("a") // 128] * 3), "visible"))
    assert not is_blank(Image((7000.0 + figure("a") // 8).astype("f4") / 65535, "infrared"))


def test_no_real_crop_is_taken_for_blank_or_for_a_photo(shared):
    data = open_dataset(shared / "data/people/pairs.csv")
    images = {entry.path: data.reader.image(entry) for entry in data.entries}
    assert [path for path, image in images.items() if is_blank(image) or not is_crop(image)] == []


def test_a_blank_probe_matches_nobody_and_does_not_stop_the_others(cli):
    PIL.Image.new("RGB", (64, 128)).save("black.jpg")
    PIL.Image.new("RGB", (640, 480), "blue").save("blue.jpg")
    command = (*SEARCH, "black.jpg", "crop.png", "blue.jpg")
    result = json.loads(cli(*command, "--json").stdout)
    assert {match["probe"] for match in result["matches"]} == {"crop.png"}
    assert [answer["outcome"] for answer in result["answers"]] == ["no person", "nearest only", "no person"]
    text = cli(*command).stdout
    assert "black.jpg: The probe is blank" in text and "only the nearest images" in text


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("method", ["hog", Contrast, "toy_methods:General"])
def test_blanks_in_the_gallery_are_passed_over(method, approximate):
    expected = [match.match for match in reidbench.search(method, "crop.png", "gallery")]
    for level in range(0, 256, 10):
        PIL.Image.new("L", (32, 64), level).save(f"gallery/{level}.png")
    found = reidbench.search(method, "crop.png", "gallery", top=4, approximate=approximate)
    assert [match.match for match in found] == expected
    nothing = reidbench.search(method, "crop.png", "gallery/0.png")
    assert nothing == [] and nothing.answers[0].outcome == "not found"
