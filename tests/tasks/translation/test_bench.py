import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import reidbench
from reidbench import Translator, UserError
from reidbench.methods import Context
from reidbench.runs.record import load_record
from reidbench.tasks.translation.bench import ssim, variant_errors
from reidbench.tasks.translation.pairs import Drawing
from reidbench.tasks.translation.perceptual_metrics import Lpips, kernel_distance

TINY = {"identities": 3, "pairs": 12, "train_identities": 3, "val_identities": 0}
TEST = range(4, 8)
MEAN_IMAGE = "mean image of each camera"


class Offsets(Translator):
    """Fog at 16 levels, of which one is always near the truth."""

    def translate(self, images, count):
        levels = np.linspace(18, 25, count) if count > 1 else [21]
        return np.tile(np.reshape(levels, (count, 1, 1)), (len(images), 1, 4, 4))


def real(number):
    return np.array(PIL.Image.open(f"ir/{number}.png"))


def outputs(change, folder="drawn", suffix="png"):
    Path(folder).mkdir(exist_ok=True)
    for number in TEST:
        pixels = change(real(number))
        path = f"{folder}/{number}.{suffix}"
        np.save(path, pixels) if suffix == "npy" else PIL.Image.fromarray(pixels).save(path)
    return folder


def half_contrast(thermal):
    return thermal.min() + (thermal - thermal.min()) // 2


def bench(translator=None, **options):
    usual = {"data": "streets.csv", "person_class": 2, "pixels_only": True}
    return reidbench.translation_bench(translator, **usual | options)


def test_people_at_half_contrast_have_known_figures(streets):
    record = bench(outputs=outputs(half_contrast), name="half").record
    expected = {"people_contrast": 0.5, "false_figures": 0, "people_error": 50 / 255}
    expected |= {"balanced_error": 25 / 255, "image_error": 50 / 255 * 192 / (64 * 96)}
    assert {name: record.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert (record.method.name, record.resizing) == ("half", {})


def test_psnr_and_ssim_are_means_over_images_as_scikit_image_computes_them(streets):
    rng = np.random.default_rng(0)
    outputs(lambda thermal: thermal + rng.integers(thermal.min() // 2, size=thermal.shape, dtype=np.uint8))
    pairs = [(real(number), np.array(PIL.Image.open(f"drawn/{number}.png"))) for number in TEST]
    found = bench(outputs="drawn").metrics
    assert found["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*p) for p in pairs]), abs=1e-3)
    wang = {"data_range": 255, "gaussian_weights": True, "use_sample_covariance": False}
    assert found["ssim"] == pytest.approx(
        np.mean([structural_similarity(*p, **wang) for p in pairs]), abs=1e-4
    )


def test_lpips_with_real_weights_equals_the_authors_package():
    theirs = pytest.importorskip("lpips").LPIPS(net="vgg", pnet_rand=True, verbose=False)
    vgg = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    theirs.net.load_state_dict(
        {key: vgg[f"features.{key.partition('.')[2]}"] for key in theirs.net.state_dict()}
    )
    first, second = np.random.default_rng(0).random((2, 2, 40, 56), np.float32)
    expected = theirs(*(torch.tensor(2 * x - 1)[:, None].repeat(1, 3, 1, 1) for x in (first, second)))
    assert Lpips(None, Context())(first, second) == pytest.approx(expected.mean().item(), rel=1e-3)


def test_warm_figures_count_only_where_nothing_warm_stands(streets):
    def with_ghosts(thermal):
        thermal[2:12, 2:6] += 60
        thermal[2:12, 20:24] += 40  # under half of a person's contrast
        thermal[5, 30] += 100  # too small
        return thermal

    assert bench(outputs=outputs(with_ghosts)).metrics["false_figures"] == 1
    copies = bench(outputs=outputs(lambda thermal: thermal * np.uint16(257), "copies", "tiff")).record
    assert (copies.metrics["false_figures"], copies.metrics["psnr"]) == (0, 100)
    assert "copies of the real thermal files: 4" in " ".join(copies.notes)


def test_the_board_ranks_drawn_people_above_fog_whatever_its_variants(streets):
    def faint_and_too_warm(thermal):
        return half_contrast(thermal) + 25

    fog, people = (
        bench(Offsets, out="out"),
        bench(outputs=outputs(faint_and_too_warm), name="people", out="out"),
    )
    assert fog.metrics["image_error_best"] < fog.metrics["image_error"] < people.metrics["image_error"]
    assert fog.metrics["people_contrast"] == pytest.approx(0, abs=1e-4)
    reidbench.leaderboard("out")
    table = Path("out/tables/streets.translation.csv").read_text("utf-8").splitlines()
    assert [line.partition(",")[0] for line in table[1:]] == [
        *("people", "Offsets", f"Control: {MEAN_IMAGE}", "Control: grey", "Control: inverted-grey")
    ]
    assert "Balanced error (of 0 to 1) low" in table[0]
    assert "By camera" in Path("out/index.html").read_text("utf-8")
    assert not reidbench.leaderboard("out", check=True).problems
    forged = people.record.model_copy(update={"metrics": people.metrics | {"people_contrast": 1}})
    forged.save(people.files["record"])
    assert "metrics.people_contrast" in reidbench.leaderboard("out", check=True).problems[0]


def test_each_camera_has_its_figures_and_its_mean_image(cli, streets):
    outputs(lambda thermal: half_contrast(thermal) if thermal.min() == 80 else thermal)
    command = (
        "translate",
        "bench",
        "--outputs",
        "drawn",
        "--data",
        streets,
        "--pixels-only",
        "--person-class",
        2,
    )
    answer = json.loads(cli(*map(str, command), "--json").stdout)
    contrasts = {camera: figures["people_contrast"] for camera, figures in answer["cameras"].items()}
    assert contrasts == pytest.approx({"day": 1, "night": 0.5}, rel=1e-4)
    # The test's person is missing, and the two people of that camera's training frames are there at half.
    assert answer["controls"][MEAN_IMAGE]["image_error"] == pytest.approx(
        200 / 255 * 192 / (64 * 96), rel=1e-4
    )
    assert answer["controls"]["grey"]["psnr"] == bench("grey").metrics["psnr"]
    assert "night" in cli(*map(str, command)).stdout


def test_with_no_training_frames_the_mean_image_leaves_out_the_frame_that_it_is_scored_on(streets):
    Path(streets).write_text(Path(streets).read_text().replace("train", "test"))
    errors = bench("grey").record.controls[MEAN_IMAGE]["people_error"]
    assert errors == pytest.approx([100 / 255] * 8, rel=1e-4)


def test_people_are_not_guessed_among_several_classes(streets, capsys):
    record = bench("grey", person_class=None).record
    assert not {"people_contrast", "balanced_error"} & record.metrics.keys()
    assert "--person-class" in capsys.readouterr().err
    assert "classes 1, 2. Say which is people with --person-class" in record.notes[-1]
    assert "people_contrast" in bench("grey", person_class=None, data_options={"person_class": 2}).metrics
    with pytest.raises(UserError, match="person class 7"):
        bench("grey", person_class=7)


@pytest.mark.parametrize(
    ("change", "suffix", "options"),
    [
        (lambda levels: np.dstack([levels] * 3), "bmp", {}),
        (lambda levels: levels * np.uint16(257), "tiff", {}),
        (lambda levels: levels / np.float32(255), "npy", {}),
        (lambda levels: levels / np.float32(127.5) - 1, "npy", {"infrared_range": "-1,1"}),
        (lambda levels: levels.repeat(2, 0).repeat(3, 1), "png", {}),
    ],
)
def test_outputs_score_alike_however_they_are_stored(streets, change, suffix, options):
    folder = outputs(lambda thermal: change(half_contrast(thermal)), suffix=suffix)
    record = bench(outputs=folder, outputs_options=options).record
    assert record.metrics["people_error"] == pytest.approx(50 / 255, rel=1e-4)
    assert record.resizing == ({"288×128 to 96×64": 4} if suffix == "png" else {})


@pytest.mark.parametrize(
    ("change", "suffix", "message"),
    [
        (lambda levels: np.dstack([levels, levels // 2, 0 * levels]), "png", r"4\.png: it is in colour"),
        (lambda levels: levels.astype(np.float32), "npy", r"4\.npy holds values from 80 to 180"),
        (lambda levels: levels / np.float32(127.5) - 1, "npy", r"4\.npy holds values from -0\.37"),
        (lambda levels: levels.astype(np.uint16), "png", "Every output in drawn is black"),
        (lambda levels: levels // 128, "png", "Every output in drawn is black"),
        (lambda levels: levels | 255, "png", "Every output in drawn is black or white"),
    ],
)
def test_outputs_on_another_scale_are_refused(streets, change, suffix, message):
    with pytest.raises(UserError, match=message):
        bench(outputs=outputs(change, suffix=suffix))


def test_outputs_of_another_type_have_their_range_stated(streets):
    twelve_bits = outputs(lambda thermal: thermal * np.uint16(16))
    assert "read as 0.00977 to 0.0439, and the real images span 0.157 to 0.706" in " ".join(
        bench(outputs=twelve_bits).record.notes
    )
    assert "read as" not in " ".join(bench(outputs=outputs(half_contrast)).record.notes)


def test_a_run_without_people_is_never_ranked_with_or_above_one_that_has_them(streets):
    bench(outputs=outputs(half_contrast), name="a-blind", person_class=None, out="out")
    bench("grey", out="out")
    boards = reidbench.leaderboard("out").boards
    assert list(boards) == ["streets, translation", "streets, translation (people not measured)"]
    blind = Path("out/tables/streets.translation.without-people.md").read_text("utf-8")
    assert "people not measured" in blind
    assert "Balanced" not in blind


def test_a_few_scored_frames_with_only_cars_do_not_make_cars_the_people(streets):
    for kept in TEST:
        masks = {number: np.array(PIL.Image.open(f"masks/{number}.png")) for number in TEST}
        for number, mask in masks.items():
            mask[20:44, :10] = 2
            PIL.Image.fromarray(mask if number == kept else mask % 2).save(f"masks/{number}.png")
        assert bench("grey", person_class=None, pairs=2).record.person_classes == []


def test_the_sheet_shows_no_path_unless_names_are_equal(streets):
    outputs(half_contrast)
    sheets = [
        reidbench.translation_sheet(outputs=[folder], data=streets, out=f"{number}.png").read_bytes()
        for number, folder in enumerate(("drawn", Path("drawn").resolve()))
    ]
    assert sheets[0] == sheets[1]


def test_grey_levels_are_not_scored_against_temperatures(streets):
    options = {"outputs": outputs(half_contrast, suffix="npy"), "data_options": {"infrared_scale": 0.1}}
    assert bench(**options).metrics["people_error"] == pytest.approx(5)
    with pytest.raises(UserError, match="read as grey levels, and the real images hold °C"):
        bench(**options, outputs_options={"infrared_range": "0,255"})


def test_extra_double_and_missing_files_are_named(streets):
    outputs(half_contrast)
    PIL.Image.open("ir/0.png").save("drawn/stray.png")
    assert "not scored: 1 (stray.png)" in " ".join(bench(outputs="drawn").record.notes)
    PIL.Image.open("ir/5.png").save("drawn/5.jpg")
    with pytest.raises(UserError, match=r"both 5\.jpg and 5\.png"):
        bench(outputs="drawn")
    Path("drawn/6.png").unlink()
    with pytest.raises(UserError, match=r"no output for some test images: 1 \(6\.png\)"):
        bench(outputs="drawn")


def test_one_sheet_has_a_column_for_each_source_and_control(cli, streets):
    reidbench.train(translator="mean-image", data=streets, out="w")
    widths = []
    for sources in (
        (),
        ("--outputs", outputs(half_contrast), "--weights", "w", "--translator", "grey"),
    ):
        result = cli("translate", "sheet", "--data", streets, "--out", "sheet.png", "--pairs", "2", *sources)
        assert result.exit_code == 0, result.output
        widths.append(PIL.Image.open("sheet.png").width)
    assert widths[1] / widths[0] == pytest.approx(7 / 5, abs=0.01)
    assert (
        "will not be overwritten" in cli("translate", "sheet", "--data", streets, "--out", "vi/4.png").stderr
    )


def test_errors_of_variants_on_a_small_case():
    truth, mask = np.full((20, 20), 20, np.float32), np.zeros((20, 20), np.uint8)
    mask[:, :10], truth[:10, :10], truth[10:, :10] = 1, 28, 32
    variants = np.stack([truth + 3, np.where(mask, np.float32(31), truth)])
    errors = variant_errors(Drawing(truth, variants, truth - 0.5), truth, mask, (15, 40))
    assert errors.pop("ssim_best") == ssim(variants[1], truth, (15, 40))
    assert errors == pytest.approx(
        {"body_error_any": 2.5, "body_error_best": 2, "body_error_true_t": 0.5, "body_error_painted": 2}
        | {"image_error_any": 2, "image_error_best": 1, "image_error_true_t": 0.5, "contrast_error": 2}
    )


def test_kernel_distance_against_loops():
    pairs = torch.randn(5, 2, 3, generator=torch.Generator().manual_seed(0))
    first, second = pairs.double().numpy().transpose(1, 0, 2)

    def mean_kernel(a, b):
        return np.mean([(a[i] @ b[j] / 3 + 1) ** 3 for i, j in np.ndindex(5, 5) if i != j])

    expected = mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)
    assert kernel_distance(list(pairs)) == pytest.approx(expected)
    assert kernel_distance(list(pairs[:, [0, 0]])) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("diversity", ["lpips", "dinov2"])
def test_crops_with_the_pretrained_networks(diversity):
    result = reidbench.translation_bench(Offsets, data_options=TINY, diversity=diversity, pairs=2, out="out")
    assert min(result.metrics[name] for name in ("diversity", "lpips", "realism", "real_contrast")) > 0
    record = load_record(result.files["record"])
    assert (record.means(), record.unit, record.diversity) == (result.metrics, "°C", diversity)
    assert result.files["samples"].exists()


def test_a_record_of_0_3_0_has_a_board_of_its_own(streets):
    bench("grey", out="out")
    Path("out/old.json").write_bytes(
        (Path(__file__).parents[2] / "released/0.3.0/translation.json").read_bytes()
    )
    assert len(reidbench.leaderboard("out").boards) == 2
    earlier = Path("out/tables/simulator.translation.earlier.md").read_text("utf-8")
    assert "SSIM, best of 16" in earlier
    assert "rank by the mean of 16" in earlier


def test_pixels_alone_are_scored_without_torch(streets):
    outputs(half_contrast)
    program = (
        "import sys, reidbench; "
        f"reidbench.translation_bench(outputs='drawn', data={str(streets)!r}, pixels_only=True, out='r'); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
