"""One picture, stored in many ways, gives one set of pixels."""

import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from built import pattern, save
from reidbench import UserError
from reidbench.data.folders import file_names
from reidbench.data.io.decode import read_image, read_mask, read_picture
from reidbench.data.io.infrared import ColourInInfrared, InfraredScale
from reidbench.data.open import open_images

GREY = pattern("a")
COLOUR = np.dstack([pattern(channel) for channel in "rgb"])
COUNTS = GREY.astype("u2") * 31 + 9000
PERSON = GREY > 120
AS_STORED = InfraredScale(scale=1)


def stored(path):
    return read_image(path, "infrared", AS_STORED).pixels


def colours(path):
    return read_image(path, "visible").pixels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(orientation):
    def turned(values):
        picture = PIL.Image.fromarray(values)
        picture.getexif()[274] = orientation
        return np.array(PIL.ImageOps.exif_transpose(picture))

    for values in (GREY, COUNTS, COUNTS.astype("f4")):
        tifffile.imwrite("a.tif", values, extratags=[(274, "H", 1, orientation)])
        np.testing.assert_array_equal(stored("a.tif"), turned(values))
    exif = PIL.Image.Exif()
    exif[274] = orientation
    for name, mode in [("a.png", "RGB"), ("a.webp", "RGB"), ("a.tif", "CMYK"), ("a.tif", "RGB")]:
        PIL.Image.fromarray(COLOUR).convert(mode).save(name, exif=exif, lossless=True)
        np.testing.assert_array_equal(colours(name), turned(COLOUR))
    PIL.Image.fromarray(GREY).convert("P").save("a.tif", exif=exif)
    np.testing.assert_array_equal(read_mask("a.tif"), turned(GREY))
    for name in ("a.jpg", "a.avif"):
        PIL.Image.fromarray(GREY).save(name, exif=exif, quality=100)
        np.testing.assert_allclose(stored(name), turned(GREY), atol=3)


@pytest.mark.parametrize("kind", ["u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (16, 16)},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw"},
        {"compression": "zstd", "rowsperstrip": 3},
    ],
)
def test_tiff_samples_are_exact_in_any_type_and_layout(kind, layout):
    tifffile.imwrite("a.tif", COUNTS.astype(kind), **layout)
    np.testing.assert_array_equal(stored("a.tif"), COUNTS)


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
def test_planar_and_white_is_zero_tiffs(gain):
    tifffile.imwrite("a.tif", np.moveaxis(COLOUR * gain, 2, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(colours("a.tif"), COLOUR)
    np.testing.assert_array_equal(read_picture("a.tif"), COLOUR)
    tifffile.imwrite("a.tif", (255 - GREY) * gain, photometric="miniswhite")
    np.testing.assert_allclose(read_image("a.tif", "infrared").pixels, GREY / 255, atol=1e-6)


def test_signed_counts_need_a_scale_and_then_keep_their_sign():
    tifffile.imwrite("a.tif", np.array([[-525, 3150]], "i2"))
    with pytest.raises(UserError, match=r"-525 to 3150.*infrared_scale"):
        read_image("a.tif", "infrared")
    np.testing.assert_allclose(read_image("a.tif", "infrared", InfraredScale(0.01)).pixels, [[-5.25, 31.5]])


def test_a_thumbnail_is_passed_over_and_further_pages_are_counted(capsys):
    name = str(Path("pages.tif").absolute())
    with tifffile.TiffWriter(name) as tiff:
        tiff.write(GREY[::4, ::4], subfiletype=1)
        tiff.write(COUNTS)
        tiff.write(COUNTS + 1)
    np.testing.assert_array_equal(stored(name), COUNTS)
    assert "first of the 2 pages" in capsys.readouterr().err


def test_a_format_is_told_by_its_content():
    tifffile.imwrite("a.tif", COUNTS)
    np.testing.assert_array_equal(stored(Path("a.tif").rename("a.png")), COUNTS)
    np.testing.assert_array_equal(stored(save("b.png", COUNTS).rename("b.tif")), COUNTS)


@pytest.mark.parametrize("maxval", [3, 100, 255, 256, 1023, 16383, 65535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_netpbm_counts_are_as_stored_and_maxval_is_white(magic, maxval):
    counts = np.array([[0, 1, maxval // 2, maxval]])
    samples = counts.repeat(3 if magic in ("P3", "P6") else 1)
    body = samples.astype(">u2" if maxval > 255 else "u1").tobytes()
    if magic in ("P2", "P3"):
        body = " ".join(map(str, samples)).encode() + b"\n"
    Path("a.pnm").write_bytes(f"{magic}\n# a comment\n4 1\n{maxval}\n".encode() + body)
    np.testing.assert_array_equal(stored("a.pnm"), counts)
    np.testing.assert_array_equal(read_mask("a.pnm"), counts)
    np.testing.assert_allclose(read_image("a.pnm", "infrared").pixels, counts / maxval, atol=0.002)
    if maxval < 256 or magic in ("P3", "P6"):
        with PIL.Image.open("a.pnm") as picture:
            np.testing.assert_array_equal(colours("a.pnm"), picture.convert("RGB"))


@pytest.mark.parametrize("kind", ["i2", "i4", ">i4", "i8", "u4", "u8"])
def test_wide_integers_have_the_depth_of_their_data_set(kind):
    np.testing.assert_array_equal(colours(save("a.npy", COLOUR.astype(kind))), COLOUR)
    np.testing.assert_allclose(read_image(save("a.npy", GREY.astype(kind)), "infrared").pixels, GREY / 255)
    for number, values in enumerate([GREY, COUNTS, COUNTS]):
        save(f"deep/{number}.npy", values.astype(kind))
    deep = open_images(["deep"], "infrared")
    np.testing.assert_allclose(deep.reader.image(deep.entries[0]).pixels, GREY / 65535, rtol=1e-6)


def test_values_that_would_come_out_black_or_impossibly_cold_are_refused():
    with pytest.raises(UserError, match="would be black"):
        colours(save("a.npy", COLOUR.astype("u2")))
    with pytest.raises(UserError, match="warmest pixel is -271"):
        read_image(save("a.png", GREY), "infrared", InfraredScale(0.01, -273.15))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("paint", [0 * COLOUR, 0 * COLOUR + 255, COLOUR])
def test_a_mask_in_alpha(name, paint):
    pixels = np.dstack([paint, np.where(PERSON, 250, 4).astype("u1")])
    np.testing.assert_array_equal(read_mask(save(name, pixels)) > 0, PERSON)
    cv2.imwrite("deep.png", pixels.astype("u2") * 257)
    np.testing.assert_array_equal(read_mask("deep.png") > 0, PERSON)


@pytest.mark.parametrize(
    ("palette", "options"), [([255, 255, 255, 0, 0, 0], {}), ([9, 0, 0, 0, 9, 0], {"transparency": 1})]
)
def test_a_palette_whose_background_is_not_first(palette, options):
    mask = PIL.Image.fromarray((~PERSON).astype("u1"))
    mask.putpalette(palette)
    mask.save("a.png", **options)
    np.testing.assert_array_equal(read_mask("a.png") > 0, PERSON)


def test_folders_give_every_readable_kind_and_name_the_rest(capsys):
    for name in ("a.jfif", "b.avif", "c.png"):
        save(f"photos/{name}", COLOUR)
    for name in ("d.GIF", "e.cr2", "Thumbs.db", "a.txt"):
        Path("photos", name).write_bytes(b"\0")
    photos = open_images(["photos"], "visible")
    assert [photos.reader.image(entry).pixels.shape for entry in photos.entries] == [COLOUR.shape] * 3
    assert capsys.readouterr().err.count("2 (d.GIF, e.cr2)") == 1
    assert len(file_names("photos")) == 3
    assert "2 (d.GIF, e.cr2)" in capsys.readouterr().err


def dji_jpeg(block, marker=b"\xe3", enlargement=1):
    exif = PIL.Image.Exif()
    exif[271] = "DJI"
    PIL.Image.fromarray(255 - GREY).resize((8 * enlargement, 16 * enlargement)).save("dji.jpg", exif=exif)
    parts = [block[start : start + 100] for start in range(0, len(block), 100)]
    segments = b"".join(b"\xff" + marker + (len(part) + 2).to_bytes(2, "big") + part for part in parts)
    preview = Path("dji.jpg").read_bytes()
    Path("dji.jpg").write_bytes(preview[:2] + segments + preview[2:])
    return "dji.jpg"


@pytest.mark.parametrize("camera", [{}, {"marker": b"\xe4"}, {"enlargement": 2}])
def test_a_dji_file_gives_its_counts(camera):
    path = dji_jpeg(COUNTS.astype("<u2").tobytes(), **camera)
    image = read_image(path, "infrared")
    assert not image.calibrated
    np.testing.assert_allclose(image.pixels * 65535, COUNTS, atol=0.01)
    with pytest.raises(UserError, match="Is it infrared"):
        colours(path)


def test_a_dji_preview_never_stands_in_for_counts_in_silence(capsys):
    with pytest.raises(UserError, match="counts cannot be read"):
        read_image(dji_jpeg(COUNTS.tobytes()[:-20]), "infrared")
    assert read_picture(dji_jpeg(COUNTS.tobytes())).dtype == np.uint8
    assert "previews" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}, {"optimize": True}])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_without_metadata_has_pillows_pixels(mode, options):
    noise = np.random.default_rng(0).integers(0, 256, (37, 21, 3), np.uint8)
    PIL.Image.fromarray(noise).convert(mode).save("a.jpg", **options)
    assert np.array_equal(read_picture("a.jpg"), np.asarray(PIL.Image.open("a.jpg")))
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:-200])
    with pytest.raises(UserError, match=r"Cannot read a\.jpg"):
        read_picture("a.jpg")


def test_heic_is_read_upright():
    heif = pytest.importorskip("pillow_heif")
    picture = PIL.Image.fromarray(np.arange(64 * 32, dtype=float).reshape(64, 32) / 8).convert("RGB")
    exif = PIL.Image.Exif()
    exif[274] = 6
    picture.info["exif"] = exif.tobytes()
    picture.save("a.png", exif=exif)
    heif.from_bytes("RGB", picture.size, picture.tobytes()).save("a.heic", quality=-1, exif=exif.tobytes())
    assert read_picture("a.heic") == pytest.approx(read_picture("a.png").astype(float), abs=2)


@pytest.mark.parametrize(
    ("module", "start", "message"),
    [
        ("pillow_heif", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", r"HEIC.*pip install .\.\[heic\]"),
        ("tifffile", b"II*\0", "TIFF.*needs the package tifffile"),
    ],
)
def test_a_missing_decoder_is_named(monkeypatch, module, start, message):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "reidbench.data.io.tiff", raising=False)
    Path("a.jpg").write_bytes(start)
    with pytest.raises(UserError, match=message):
        read_image("a.jpg", "visible")


def test_colour_in_an_infrared_file_has_its_own_error():
    PIL.Image.new("RGB", (4, 8), "red").save("a.png")
    with pytest.raises(ColourInInfrared, match=r"a\.png: it is in colour"):
        read_image("a.png", "infrared")
