import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from reidbench import Translator, UserError
from reidbench.data.open import open_dataset, open_images
from reidbench.runs.weights import Weights
from reidbench.tasks.synthesis.yolo import read_yolo

TINY = {"identities": 3, "pairs": 12, "train_identities": 3, "val_identities": 0}
BRIEF = {"g1_steps": 2, "g2_steps": 2, "adversarial_share": 1}
LOSSES = {
    "pix2pix-noise": {"l1", "gan"},
    "clr-gan": {"gan", "latent"},
    "cvae-gan": {"gan_vae", "l1", "kl"},
    "cvae-gan-pp": {"gan_vae", "l1", "kl", "gan"},
    "bicyclegan": {"gan_vae", "l1", "kl", "gan", "latent"},
}


class Painter(Translator):
    """Fills the left half with one temperature and the right half with the other."""

    def fit(self, train, val):
        pass

    def state(self):
        return {}

    def load_state(self, state):
        pass

    def typical_temperatures(self):
        return {0: 20.0, 1: 30.0}

    def temperatures_of(self, thermal, mask):
        return np.array([thermal.celsius().mean()] * 2)

    def translate_at(self, images, temperatures):
        return {"thermal": np.tile(temperatures.repeat(8, axis=2)[:, :, None], (1, 1, 4, 1))}

    def translate(self, images, count):
        return self.translate_at(images, np.tile(np.linspace(15, 30, count)[:, None], (len(images), 1, 2)))[
            "thermal"
        ]


@pytest.fixture
def photo():
    PIL.Image.fromarray(np.random.default_rng(0).integers(256, size=(70, 45, 3), dtype=np.uint8)).save(
        "photo.jpg"
    )
    return "photo.jpg"


@pytest.fixture
def uncalibrated():
    rng, rows = np.random.default_rng(0), ["path,identity,modality,split,pair,mask"]
    for number in range(8):
        mask = np.zeros((30, 50), np.uint8)
        mask[5:15, 5:15], mask[18:28, 30:45] = 2, 5 * (number % 2)
        PIL.Image.fromarray(mask).save(f"m{number}.png")
        for modality, shape in (("visible", (30, 50, 3)), ("infrared", (30, 50))):
            PIL.Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(f"{modality}{number}.png")
            split = "train" if number < 5 else "test"
            rows.append(f"{modality}{number}.png,,{modality},{split},{number},m{number}.png")
    Path("scenes.csv").write_text("\n".join(rows))
    return "scenes.csv"


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    "preset", [{}, {"preset": "paper", "size": (64, 64), "g1_width": 4, "discriminator_width": 4}]
)
def test_each_baseline_trains_on_its_own_losses(name, preset):
    reidbench.train(translator=name, out="w", data_options=TINY, set=BRIEF | preset)
    curves = Weights.load("w").fit.curves
    assert curves.keys() == {"G1"}
    assert {loss for loss in curves["G1"] if not loss.startswith(("discriminator", "step"))} == LOSSES[name]


def test_a_third_partys_translator_feeds_the_matcher():
    result = reidbench.run(
        "translated", "paired", data_options=TINY, set={"translator": f"{__name__}:Painter"}
    )
    assert result.record.queries["valid"] == 12


@pytest.mark.parametrize("form", ["npy", "tiff"])
def test_chosen_temperatures_come_back_through_our_own_reader(photo, form):
    (path,) = reidbench.translate(
        photo,
        out="out",
        translator=Painter,
        temperatures={"background": "-3.5"},
        format=form,
        train_data="simulator",
        train_data_options=TINY,
    )
    data = open_images(
        [path], "infrared", {"infrared_scale": 0.01, "infrared_offset": -273.15} if form == "tiff" else {}
    )
    celsius = data.reader.image(data.entries[0]).pixels
    assert celsius.shape == (70, 45)
    assert celsius[0, [0, -1]] == pytest.approx([-3.5, 30], abs=0.01)
    assert json.loads(Path("out/translation.json").read_text("utf-8"))["unit"] == "°C"


def test_uncalibrated_training_never_gives_degrees(photo, uncalibrated):
    options = {"translator": Painter, "train_data": uncalibrated, "format": "npy"}
    (path,) = reidbench.translate(photo, out="out", temperatures={"person": 0.9}, **options)
    assert np.load(path)[0, [0, -1]] == pytest.approx([0.2, 0.9])
    assert "°C" not in Path("out/translation.json").read_text("utf-8")
    for temperatures, message in (({"person": 30}, "not calibrated"), ({"dog": 0.5}, "Unknown class 'dog'")):
        with pytest.raises(UserError, match=message):
            reidbench.translate(photo, out="other", temperatures=temperatures, **options)
    with pytest.raises(UserError, match="already exists"):
        reidbench.translate(photo, out="out", **options)
    assert not Path("other").exists()


def test_scenes_without_identities_get_one_temperature_for_each_class(cli, photo, uncalibrated):
    reidbench.train(translator="thermalgan", out="w", data=uncalibrated, set=BRIEF)
    result = cli(
        "translate", "apply", photo, "--weights", "w", "--out", "out", "--temperature", "5=0.8", "--panel"
    )
    assert result.exit_code == 0, result.output
    temperatures = json.loads(Path("out/translation.json").read_text("utf-8"))["temperatures"][0]
    assert temperatures == pytest.approx({"0": 0.5, "2": 0.5, "5": 0.8}, abs=0.05)
    assert PIL.Image.open("out/panels/photo.png").width > 3 * PIL.Image.open("out/photo.png").width


def test_a_methods_weights_translate_too_and_namesakes_stay_apart(photo):
    reidbench.train("thermalgan", out="w", data_options=TINY, set=BRIEF)
    PIL.Image.open(photo).save("photo.png")
    paths = reidbench.translate([photo, "photo.png"], out="out", weights="w", count=3, format="npy")
    assert len(set(paths)) == 6
    assert not np.array_equal(*map(np.load, paths[:2]))
    second = json.loads(Path("out/translation.json").read_text("utf-8"))["temperatures"][1]
    (again,) = reidbench.translate(photo, out="again", weights="w", temperatures=second, format="npy", seed=5)
    assert np.load(again) == pytest.approx(np.load(paths[1]), abs=0.2)


def test_weights_never_choose_what_is_imported():
    settings = {"translator": f"{__name__}:Painter"}
    reidbench.train("translated", out="w", data_options=TINY, set=settings)
    with pytest.raises(UserError, match="If you trust it"):
        reidbench.run("translated", "paired", data_options=TINY, weights="w")
    assert reidbench.run("translated", "paired", data_options=TINY, weights="w", set=settings).record.training


def test_variants_do_not_depend_on_the_seed_of_the_run_that_loads_the_weights(photo):
    reidbench.train(translator="bicyclegan", out="w", data_options=TINY, set=BRIEF, seed=3)
    options = {"translator": "bicyclegan", "weights": "w", "format": "npy"}
    assert np.array_equal(
        *(np.load(reidbench.translate(photo, out=str(s), seed=s, **options)[0]) for s in (0, 3))
    )


def test_bench_errors_are_in_the_datas_own_units(cli, uncalibrated):
    result = cli(
        "translate",
        "bench",
        "--translator",
        f"{__name__}:Painter",
        "--data",
        uncalibrated,
        "--json",
        "--pixels-only",
    )
    data = open_dataset(uncalibrated)
    truths = [
        data.reader.image(e).pixels for e in data.entries if (e.split, e.modality) == ("test", "infrared")
    ]
    answer = json.loads(result.stdout)
    expected = np.mean([np.abs(truth - truth.mean()).mean() for truth in truths])
    assert (answer["metrics"]["image_error_true_t"], answer["unit"]) == (
        pytest.approx(expected, abs=1e-3),
        "of 0 to 1",
    )


ON_CROPS = {"translator": Painter, "train_data": "simulator", "train_data_options": TINY, "format": "npy"}


def grey(width, height):
    PIL.Image.new("RGB", (width, height), "grey").save(name := f"{width}x{height}.png")
    return name


@pytest.mark.parametrize("size", [(320, 240), (80, 60)])
def test_a_translator_of_crops_refuses_a_wide_image_before_training(monkeypatch, size):
    with monkeypatch.context() as patch:
        patch.setattr(Painter, "fit", lambda *_: pytest.fail("It trained."))
        with pytest.raises(UserError, match=f"{grey(*size)}.*whole scene.*--allow-scenes"):
            reidbench.translate([grey(64, 128), grey(*size)], out="out", **ON_CROPS)
    assert not Path("out").exists()
    assert reidbench.translate(grey(*size), out="out", allow_scenes=True, **ON_CROPS)


def test_upright_images_of_any_size_pass_and_the_user_is_told_what_is_assumed(capsys):
    crops = [grey(*size) for size in ((16, 52), (90, 90), (720, 1800), (480, 720))]
    assert len(reidbench.translate(crops, out="out", **ON_CROPS)) == 4
    assert "takes each picture for one person" in capsys.readouterr().err


def test_real_crops_pass_and_real_scenes_need_a_translator_of_scenes(shared):
    crops, scenes = shared / "data/people/colour", shared / "data/scenes/colour"
    assert len(reidbench.translate(crops, out="crops", **ON_CROPS)) == 1072
    for training in ({}, {"train_data": shared / "data/people/tracks.csv", "train_data_options": {}}):
        with pytest.raises(UserError, match="109 more of the 110"):
            reidbench.translate(scenes, out="out", **ON_CROPS | training)
    assert reidbench.translate(scenes, out="out", translator=Painter, train_data=scenes.parent, format="npy")


@pytest.mark.parametrize("holds_shapes", [True, False])
def test_weights_tell_crops_from_scenes(cli, uncalibrated, holds_shapes):
    reidbench.train(translator="mean-image", out="crops", data_options=TINY)
    reidbench.train(translator="mean-image", out="scenes", data=uncalibrated)
    for name in () if holds_shapes else ("crops", "scenes"):
        replace(Weights.load(name), aspects=None).save(Path(name))
    apply = ("translate", "apply", grey(320, 240), "--weights")
    assert "whole scene" in cli(*apply, "crops", "--out", "a").stderr
    assert cli(*apply, "crops", "--out", "a", "--allow-scenes").exit_code == 0
    assert cli(*apply, "scenes", "--out", "b").exit_code == 0


def test_the_bench_refuses_scenes_for_a_translator_of_crops(uncalibrated):
    reidbench.train(translator="mean-image", out="w", data_options=TINY)
    with pytest.raises(UserError, match="whole scene"):
        reidbench.translation_bench(
            Painter, data=uncalibrated, train_data="simulator", train_data_options=TINY
        )
    with pytest.raises(UserError, match="whole scene"):
        reidbench.translation_bench(data=uncalibrated, weights="w")
    record = reidbench.translation_bench(
        data=uncalibrated, weights="w", allow_scenes=True, pixels_only=True
    ).record
    assert (record.method.name, record.overrides) == ("mean-image", ["allow_scenes"])


def test_weights_choose_only_an_installed_translator(photo):
    reidbench.train(translator=Painter, out="w", data_options=TINY)
    with pytest.raises(UserError, match=f"add --translator {__name__}:Painter"):
        reidbench.translate(photo, out="out", weights="w")
    assert reidbench.translate(photo, out="out", weights="w", translator=f"{__name__}:Painter")


def test_translations_of_black_images_are_listed_as_invented(capsys):
    PIL.Image.new("RGB", (64, 128)).save("night.png")
    reidbench.translate(["night.png", grey(64, 128)], out="out", **ON_CROPS)
    assert json.loads(Path("out/translation.json").read_text("utf-8"))["invented"] == ["night.npy"]
    assert "invented: 1 (night.png)" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "level"), [("grey", 76), ("inverted-grey", 179)])
def test_8_bit_images_are_plain_and_have_their_sources_size(name, level):
    for size in ((40, 30), (20, 50)):
        PIL.Image.new("RGB", size, "red").save(f"{size[0]}.png")
    paths = reidbench.translate(["40.png", "20.png"], out="out", translator=name, format="png8")
    pictures = [PIL.Image.open(path) for path in paths]
    assert [(p.mode, p.size, p.getextrema()) for p in pictures] == [
        ("L", size, (level, level)) for size in ((40, 30), (20, 50))
    ]


def test_8_bit_temperatures_have_one_stated_scale(photo):
    options = ON_CROPS | {"format": "png8", "temperatures": {"background": 10, "person": 35}}
    (path,) = reidbench.translate(photo, out="out", celsius_range=(5, 30), **options)
    assert np.array(PIL.Image.open(path))[0, [0, -1]].tolist() == [51, 255]
    assert "°C = 5 + 25 × value / 255" in Path("out/translation.json").read_text("utf-8")
    with pytest.raises(UserError, match="lower first"):
        reidbench.translate(photo, out="other", celsius_range=(30, 5), **options)


def test_a_yolo_folder_keeps_its_labels_and_leaves_out_its_validation_frames(cli):
    for split, name in (("train", "a"), ("train", "empty"), ("val", "b")):
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True, exist_ok=True)
        PIL.Image.new("RGB", (40, 30), "red").save(f"set/images/{split}/{name}.jpg")
    label = "1 0.5 0.5 0.2 0.4\n0 0.1 0.1 0.2 0.1 0.2 0.3\n"
    Path("set/labels/train/a.txt").write_text(label)
    Path("set/data.yaml").write_text("names: [car, person]")
    result = cli("translate", "apply", "set", "--translator", "grey", "--format", "yolo", "--out", "out")
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in Path("out/images").iterdir()) == ["a.png", "empty.png"]
    assert Path("out/labels/a.txt").read_text() == label
    assert read_yolo("out").class_names == ["car", "person"]
    options = {"translator": "grey", "format": "yolo", "labels": "set/labels/train", "out": "other"}
    with pytest.raises(UserError, match=r"has a \.txt file of its name"):
        reidbench.translate("set/images/val", **options)
    reidbench.translate("set/images/train", count=2, **options)
    assert Path("other/labels/a.02.txt").read_text() == label
    reidbench.translate("set", **options | {"labels": "set/labels", "out": "whole"})
    assert Path("whole/labels/train/a.txt").read_text() == label
    Path("set/data.yaml").write_text("names: {0: car, 20000: person}")
    with pytest.raises(UserError, match="class numbers must be below"):
        reidbench.translate("set", translator="grey", format="yolo", out="huge")
