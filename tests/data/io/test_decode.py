import sys

import cv2
import numpy as np
import PIL.Image
import pytest

from built import pattern, save
from reidbench import UserError
from reidbench.data.io.decode import read_image, read_mask
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.open import open_images

COUNTS = np.array([[7000, 7100], [29315, 31015]], np.uint16)
CELSIUS = np.array([[-5.25, 20.0], [31.5, 37.0]], np.float32)


@pytest.mark.parametrize("path", ["a.png", "a.tif", "a.npy", "a.pgm", "a.PNG"])
def test_16_bit_counts_stay_distinct_and_calibrate_only_on_request(path):
    save(path, COUNTS) if path == "a.npy" else cv2.imwrite(path, COUNTS)
    raw = read_image(path, "infrared")
    assert not raw.calibrated
    np.testing.assert_allclose(raw.pixels * 65535, COUNTS, atol=0.01)
    scaled = read_image(path, "infrared", InfraredScale(0.01, -273.15))
    assert scaled.calibrated
    np.testing.assert_allclose(scaled.pixels[1], [20.0, 37.0], atol=1e-5)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_three_16_bit_channels_are_not_cut_to_8_bits(name):
    cv2.imwrite(name, np.dstack([COUNTS] * 3))
    np.testing.assert_allclose(read_image(name, "infrared").pixels * 65535, COUNTS, atol=0.01)


def test_big_endian_tiff():
    PIL.Image.frombytes("I;16B", (2, 2), COUNTS.astype(">u2").tobytes()).save("a.tif")
    np.testing.assert_allclose(read_image("a.tif", "infrared").pixels * 65535, COUNTS, atol=0.01)


@pytest.mark.parametrize(
    ("name", "values"), [("a.tif", CELSIUS), ("a.npy", CELSIUS.astype(">f8")), ("a.npy", CELSIUS[..., None])]
)
def test_floats_are_celsius(name, values):
    image = read_image(save(name, values), "infrared")
    assert image.calibrated
    assert image.pixels.dtype == np.float32
    np.testing.assert_array_equal(image.pixels, CELSIUS)


def test_double_precision_tiff():
    cv2.imwrite("a.tif", CELSIUS.astype("f8"))
    np.testing.assert_array_equal(read_image("a.tif", "infrared").pixels, CELSIUS)


def test_floats_that_cannot_be_celsius_need_an_option():
    kelvin, unit = save("kelvin.tif", CELSIUS + 273.15), save("unit.npy", CELSIUS / 40)
    for path in (kelvin, unit):
        with pytest.raises(UserError, match=f"{path}.*do not look like °C"):
            read_image(path, "infrared")
    np.testing.assert_allclose(
        read_image(kelvin, "infrared", InfraredScale(offset=-273.15)).pixels, CELSIUS, atol=1e-4
    )
    assert not read_image(unit, "infrared", InfraredScale(span=(0, 1))).calibrated


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
def test_8_bit_grey_is_never_stretched(mode):
    grey = np.array([[100, 101], [102, 110]], np.uint8)
    PIL.Image.fromarray(grey).convert(mode).save("a.png")
    np.testing.assert_array_equal(read_image("a.png", "infrared").pixels, grey.astype("f4") / 255)
    np.testing.assert_array_equal(read_image("a.png", "visible").pixels, np.dstack([grey] * 3))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.webp", "a.ppm", "a.npy"])
def test_colour_formats_give_rgb(name):
    orange = np.full((16, 16, 3), [250, 120, 10], np.uint8)
    np.testing.assert_allclose(read_image(save(name, orange), "visible").pixels, orange, atol=3)


def test_a_range_is_one_scale_for_every_image():
    pixels = read_image(save("a.png", COUNTS), "infrared", InfraredScale(span=(7000, 7400))).pixels
    np.testing.assert_allclose(pixels, [[0, 0.25], [1, 1]])


def test_false_colour_is_refused_unless_declared_a_tint():
    path = save("a.png", cv2.applyColorMap(pattern("a"), cv2.COLORMAP_INFERNO))
    with pytest.raises(UserError, match="false-colour"):
        read_image(path, "infrared")
    tinted = read_image(path, "infrared", InfraredScale(tinted=True))
    np.testing.assert_allclose(tinted.pixels, read_image(path, "visible").grey(), atol=1e-6)


@pytest.mark.parametrize("odd", [0, 4])
def test_the_one_8_bit_file_among_16_bit_ones_is_named(odd):
    for number in range(5):
        save(f"images/{number}.png", pattern("a") if number == odd else COUNTS)
    dataset = open_images(["images"], "infrared")
    assert "65,535" in dataset.notes[0]
    with pytest.raises(UserError, match=rf"{odd}\.png: it is 8-bit.*16-bit"):
        [dataset.reader.image(entry) for entry in dataset.entries]


def test_a_photograph_is_turned_as_its_exif_says():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(pattern("a").T).save("a.jpg", exif=exif)
    assert read_image("a.jpg", "visible").pixels.shape == (16, 8, 3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.npy"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_a_truncated_file_is_refused(name, kept):
    path = save(name, np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=name):
        read_image(path, "infrared")


@pytest.mark.parametrize(
    ("values", "modality", "cause"),
    [
        (np.array([{"a": 1}], object), "infrared", "objects"),
        (np.zeros(5), "infrared", "shape"),
        (np.zeros((0, 5)), "infrared", "a.npy"),
        (np.array([[20, np.nan]]), "infrared", "NaN"),
        (np.array([[-3, 70_000]]), "infrared", "outside 0 to 65,535"),
        (CELSIUS, "visible", "Is it infrared"),
    ],
)
def test_arrays_that_are_not_images(values, modality, cause):
    with pytest.raises(UserError, match=cause):
        read_image(save("a.npy", values), modality)


def test_a_palette_mask_gives_its_indices_and_a_coloured_one_is_refused():
    mask = PIL.Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save("palette.png")
    mask.convert("RGB").save("coloured.png")
    assert read_mask("palette.png").tolist() == [[0, 1, 2]]
    with pytest.raises(UserError, match="class numbers"):
        read_mask("coloured.png")


@pytest.mark.parametrize(
    ("name", "shape", "low", "high"),
    [("flir-one.jpg", (320, 240), 25.95, 62.32), ("ax8.jpg", (60, 80), 24.36, 25.47)],
)
def test_flir_temperatures(shared, name, shape, low, high):
    image = read_image(shared / "data" / "flir" / name, "infrared")
    assert image.calibrated
    assert image.pixels.shape == shape
    assert (image.pixels.min(), image.pixels.max()) == pytest.approx((low, high), abs=0.01)


def test_a_flir_file_that_flyr_cannot_read_is_refused(shared):
    with pytest.raises(UserError, match=r"zenmuse-xtr\.jpg.*floating-point TIFF"):
        read_image(shared / "data" / "flir" / "zenmuse-xtr.jpg", "infrared")


def test_a_flir_picture_is_never_read_in_place_of_its_temperatures(monkeypatch):
    path = save("a.jpg", pattern("a"))  # grey, as a white-hot palette would be
    data = path.read_bytes()
    path.write_bytes(data[:2] + b"\xff\xe1\x00\x0aFLIR\x00\x01\x00\x00" + data[2:])
    with pytest.raises(UserError, match="flyr cannot read"):
        read_image(path, "infrared")
    monkeypatch.setitem(sys.modules, "flyr", None)
    with pytest.raises(UserError, match=r"pip install .\.\[flir\]"):
        read_image(path, "infrared")
