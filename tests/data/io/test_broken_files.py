"""Whatever a file holds, its reader gives a sound value or a UserError."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import built
from reidbench import UserError
from reidbench.data.check import check_dataset
from reidbench.data.io.decode import read_image, read_mask, read_picture
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.manifest import Manifest
from reidbench.video.align.alignment import Alignment
from reidbench.video.crop import crop_boxes
from reidbench.video.importing import Clip
from reidbench.video.paired import PairedFootage
from reidbench.video.read import open_footage
from reidbench.video.thermal import ThermalFootage
from reidbench.video.track_formats import read_mot

# Every example overwrites the one file that it breaks, so examples can share a folder.
fuzzed = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

TEXT_PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t,;\"'/\\.-[{ "),
    *(b"..", b"nan", b"1e308", b"1e-320", b"\xff", b"\\ud800", b"test", b"train", b"mask.png"),
    *(piece * 5_000 for piece in (b"9", b"a/", b"[")),
    *(character.encode() for character in "\u0663\u00b2\u2028\ufeff"),
]
BINARY_PIECES = [
    b"\0",
    b"\xff",
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\x40\0",
    b"-1",
    b"O",
]


def edits(pieces):
    """Where, how many bytes go, and what takes their place. Hypothesis favours small places: the headers."""
    new = st.sampled_from(pieces) | st.binary(max_size=4)
    some = st.lists(
        st.tuples(st.integers(0, 2_000), st.sampled_from([None, 0, 1, 9, 9_999]), new), max_size=4
    )
    return some | st.binary(max_size=200).map(lambda anything: [(0, 10**9, anything)])


def edited(original, changes):
    content = bytearray(original)
    for place, removed, new in changes:
        place %= len(content) + 1
        content[place : place + (len(new) if removed is None else removed)] = new
    return bytes(content)


@pytest.fixture
def manifest(tmp_path):
    rows = built.people_rows(tmp_path, ["a", "b"], takes=2)
    rows[0][-1] = built.save("mask.png", np.eye(4, dtype="u1"))
    return built.write_rows(tmp_path / "manifest.csv", rows)


def check_if_it_opens(source):
    with suppress(UserError):
        findings = check_dataset(source, {})
        assert np.isfinite(findings.infrared_range or 0).all()
        assert findings.dataset.name.encode()
        assert findings.dataset.fingerprint


def check_edited(path, changes, source):
    original = path.read_bytes()
    assert not check_dataset(source, {}).problems
    path.write_bytes(edited(original, changes))
    try:
        check_if_it_opens(source)
    finally:
        path.write_bytes(original)


@fuzzed
@given(edits(TEXT_PIECES))
@example([(48, 0, b"a/" * 5_000)])
def test_manifests(manifest, changes):
    check_edited(manifest, changes, manifest)


@fuzzed
@given(edits(TEXT_PIECES))
@example([(0, 0, b"[" * 5_000)])
@example([(11, 0, b"9" * 5_000)])
def test_side_files(manifest, changes):
    side = Path("manifest.reidbench.json")
    side.write_text('{"format": 1, "name": "yard", "dark_cameras": ["1"], "infrared_range": [0, 200]}')
    check_edited(side, changes, manifest)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@fuzzed
@given(st.dictionaries(st.sampled_from(Manifest.parameter_names()), JSON_VALUES, max_size=2))
@example({"infrared_scale": 1e300})
@example({"infrared_range": [-1e300, 1e300]})
@example({"name": "\ud800"})
def test_side_file_values(manifest, declared):
    Path("manifest.reidbench.json").write_text('{"format": 1, "name": "yard"}')
    assert check_dataset(manifest, {}).dataset.name == "yard"
    Path("manifest.reidbench.json").write_text(json.dumps({"format": 1, **declared}))
    check_if_it_opens(manifest)


@pytest.fixture(scope="module")
def index_files(tmp_path_factory):
    """Of each published layout, with the folder that it belongs to."""
    root = tmp_path_factory.mktemp("layouts")
    thermalworld = built.thermalworld(root / "thermalworld", identities=2, pairs=2)
    cameras = [[f"TV_FULL/{identity}/tv_000.png", 2] for identity in range(2)]
    return [
        (built.write_rows(thermalworld / "cameras.csv", cameras, ["path", "camera"]), thermalworld),
        (
            built.sysu(root / "sysu", {"train": [1], "val": [], "test": [2]}) / "exp/test_id.txt",
            root / "sysu",
        ),
        (built.regdb(root / "regdb", 2, 1) / "idx/test_thermal_1.txt", root / "regdb"),
        (built.llcm(root / "llcm", 1, 1) / "idx/train_nir.txt", root / "llcm"),
    ]


@fuzzed
@given(st.integers(0, 3), edits(TEXT_PIECES))
@example(1, [(0, 0, b"9" * 5_000)])
def test_index_files(index_files, layout, changes):
    path, folder = index_files[layout]
    check_edited(path, changes, folder)


@pytest.fixture
def clip():
    return Clip(built.video(Path("v.avi"), 2), built.video(Path("i.avi"), 2), Path("t.txt"))


def crop(clip):
    with TemporaryDirectory(dir=".") as folder:
        visible, infrared = open_footage(clip.visible), ThermalFootage(open_footage(clip.infrared))
        paired = PairedFootage(visible, infrared, Alignment.same_view(visible.size, infrared.size))
        entries = crop_boxes(paired, read_mot(clip.tracks).boxes, "hall", Path(folder), "")
        assert all(read_picture(Path(folder, entry.path)).shape[:2] == (128, 64) for entry in entries)
        return len(entries)


def crop_if_it_reads(clip):
    with suppress(UserError):
        crop(clip)


def test_the_clip_is_cropped_before_it_is_broken(clip):
    clip.tracks.write_text("1,1,40,20,40,80\n2,1,40,20,40,80\n")
    assert crop(clip) == 4


@fuzzed
@given(edits(TEXT_PIECES))
@example([(2, 1, b"1e308")])
def test_tracks(clip, changes):
    clip.tracks.write_bytes(edited(b"1,1,40,20,40,80,1,1,1\n2,1,150.5,-9,40,80,1,1,1\n", changes))
    crop_if_it_reads(clip)


@fuzzed
@given(edits(BINARY_PIECES))
def test_videos(clip, changes):
    clip.tracks.write_text("1,1,40,20,40,80\n2,1,40,20,40,80\n")
    clip.infrared.write_bytes(edited(clip.visible.read_bytes(), changes))
    crop_if_it_reads(clip)


GREY = built.pattern("a")
PICTURES = {
    **{f"grey.{suffix}": GREY for suffix in ("jpg", "png", "bmp", "tif", "webp", "pgm", "npy")},
    **{f"counts.{suffix}": GREY.astype("u2") * 99 for suffix in ("png", "tif", "pgm", "npy")},
    **{f"deep.{suffix}": np.dstack([GREY.astype("u2")] * 3) for suffix in ("png", "tif")},
    **{f"{kind}.{suffix}": GREY.astype(kind) / 5 for kind in ("f4", "f8") for suffix in ("tif", "npy")},
}


@cache
def sound_file(name):
    if name == "turned.jpg":
        exif = PIL.Image.Exif()
        exif[0x0112] = 6
        PIL.Image.fromarray(GREY).save(name, exif=exif)
    elif name.endswith(".npy"):
        built.save(name, PICTURES[name])
    else:
        cv2.imwrite(name, PICTURES[name])
    return Path(name).read_bytes()


@pytest.mark.parametrize("name", [*PICTURES, "turned.jpg"])
def test_the_images_are_read_before_they_are_broken(name):
    Path(name).write_bytes(sound_file(name))
    expected = GREY.T[:, ::-1] if name == "turned.jpg" else GREY
    assert np.corrcoef(read_image(name, "infrared").pixels.ravel(), expected.ravel())[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore")  # the decoders' own remarks on the damage
@settings(fuzzed, max_examples=5 * settings.default.max_examples)
@given(st.sampled_from([*PICTURES, "turned.jpg"]), edits(BINARY_PIECES))
def test_images(name, changes):
    Path(name).write_bytes(edited(sound_file(name), changes))
    with suppress(UserError):
        pixels = read_image(name, "visible").pixels
        assert (pixels.dtype, pixels.shape[2:]) == (np.uint8, (3,))
    for scale in (None, InfraredScale(0.01, -273.15)):
        with suppress(UserError):
            pixels = read_image(name, "infrared", scale).pixels
            assert (pixels.dtype, pixels.ndim) == (np.float32, 2)
            assert np.isfinite(pixels).all()
    with suppress(UserError):
        mask = read_mask(name)
        assert (mask.dtype.kind in "iu", mask.ndim) == (True, 2)
    with suppress(UserError):
        assert read_picture(name).dtype == np.uint8
