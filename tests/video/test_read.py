from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps

import rig
from reidbench import UserError, import_data
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.open import open_dataset
from reidbench.video.read import open_footage
from reidbench.video.thermal import open_thermal

CENTIKELVIN = {"infrared_scale": 0.01, "infrared_offset": -273.15}


def numbered(count):
    """Frame n, from 1, has the brightness 4 n."""
    return [np.full((48, 64, 3), 4 * number, "u1") for number in range(1, count + 1)]


def walking(time, tone, ground=(40, 40, 40)):
    picture = np.full((60, 80, 3), ground, "u1")
    left = round(10 + 40 * (time % 1))
    picture[10:50, left : left + 12] = tone
    return picture


def imported(visible, infrared, times, **options):
    """Import the walker of `walking` from the visible frames at these times, and return the thermal crops."""
    lines = (f"{n},1,{round(10 + 40 * (time % 1))},10,12,40" for n, time in enumerate(times, 1))
    Path("t.txt").write_text("\n".join(lines))
    dataset = open_dataset(
        import_data(visible, infrared, tracks="t.txt", out="out", trust_boxes=True, **options).path
    )
    return {
        entry.time: dataset.reader.image(entry) for entry in dataset.entries if entry.modality == "infrared"
    }


def colour_video(times):
    return rig.write_video("v.mp4", [walking(time, (200, 30, 30)) for time in times], times)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_any_frame_can_be_read_by_its_number(name):
    footage = open_footage(rig.write_video(name, numbered(60)))
    frames = list(footage.frames([60, 2, 13, 14, 37, 2]))
    assert [round(frame.pixels.mean() / 4) for frame in frames] == [2, 13, 14, 37, 60]
    assert (len(footage), footage.is_cut_short) == (60, False)
    if name != "a.h264":  # a bare stream has no timestamps
        np.testing.assert_allclose(
            [frame.time for frame in frames], [0.04, 0.48, 0.52, 1.44, 2.36], atol=1e-3
        )


@pytest.mark.skipif(
    not hasattr(av.VideoStream, "set_display_rotation"), reason="PyAV cannot write a rotation"
)
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", [0, 1, 2, 3])
def test_frames_are_upright(quarters, mirrored):
    stored = np.zeros((48, 64, 3), "u1")
    stored[:16, :32] = 255
    footage = open_footage(rig.write_video("a.mp4", [stored] * 2, turn=(90 * quarters, mirrored)))
    shown = np.rot90(stored, quarters)[:, :: -1 if mirrored else 1]  # anticlockwise, and then mirrored
    assert footage.size == shown.shape[1::-1]
    np.testing.assert_allclose(next(footage.frames()).pixels, shown, atol=12)
    assert next(footage.frames(size=(10, 20))).pixels.shape == (20, 10, 3)


@pytest.mark.parametrize(
    ("thermal_times", "count"),
    [
        (np.arange(9) / 9, 9),
        (np.delete(np.arange(25) / 25, np.s_[5:15]), 15),
        (np.cumsum([0, *[0.04, 0.08, 0.08] * 4]), 13),
    ],
    ids=["9 Hz", "dropped frames", "a variable rate"],
)
def test_frames_are_paired_by_time(thermal_times, count):
    times = np.arange(24) / 25
    thermal = rig.write_video("i.mp4", [walking(time, 220) for time in thermal_times], thermal_times)
    crops = imported(colour_video(times), thermal, times)
    assert len(crops) == count - (thermal_times[-1] > times[-1] + 0.02)
    assert min(crop.pixels[20:108, 22:42].mean() for crop in crops.values()) > 0.8


@pytest.mark.parametrize("form", ["video", "folder", "stack", "floats"])
def test_temperatures_are_kept(form):
    times = np.arange(12) / 25
    counts = [np.where(walking(time, 220)[..., 0] > 99, 30415, 29315).astype("u2") for time in times]
    source, options = Path("frames"), CENTIKELVIN
    if form == "video":
        source = rig.write_video("i.mkv", counts, codec="ffv1", pixel_format="gray16le")
    elif form == "stack":
        tifffile.imwrite(source := Path("i.tif"), np.array(counts))
    else:
        source.mkdir()
        if form == "floats":
            counts, options = [(values / 100 - 273.15).astype("f4") for values in counts], {}
        for number, values in enumerate(counts, 1):
            tifffile.imwrite(source / f"frame{number}.tif", values)
    crops = imported(colour_video(times), source, times, data_options=options)
    assert len(crops) == 12
    for crop in crops.values():
        assert crop.calibrated
        np.testing.assert_allclose(
            [crop.pixels.min(), crop.pixels[64, 32], crop.pixels.max()], [20, 31, 31], atol=1e-3
        )


@pytest.mark.parametrize(
    ("names", "rate", "times"),
    [
        (["f8", "f9", "f10", "f13"], 10, [0, 0.1, 0.2, 0.5]),
        (["f10", "f20", "f30"], 10, [0, 0.1, 0.2]),
        (["1700000000.5", "1700000000.75", "1700000002"], None, [0, 0.25, 1.5]),
        (["1700000000500000000", "1700000000750000000"], None, [0, 0.25]),
    ],
)
def test_the_names_of_frames_give_their_order_and_times(names, rate, times):
    Path("frames").mkdir()
    for name, picture in zip(names, numbered(len(names)), strict=True):
        cv2.imwrite(f"frames/{name}.png", picture)
    frames = list(open_footage(Path("frames"), rate).frames())
    assert [frame.pixels.max() // 4 for frame in frames] == list(range(1, len(names) + 1))
    np.testing.assert_allclose([frame.time for frame in frames], times, atol=1e-5)


def test_frames_at_another_rate_need_it_given():
    times = np.arange(24) / 25
    Path("frames").mkdir()
    for number in range(9):
        cv2.imwrite(f"frames/{number}.png", walking(number / 9, 220))
    with pytest.raises(UserError, match="--infrared-rate"):
        imported(colour_video(times), "frames", times)
    assert len(imported("v.mp4", "frames", times, infrared_rate=9)) == 9


@pytest.mark.parametrize("palette", ["black-hot", "inferno", "jet"])
def test_palettes_become_grey_with_warm_bright(palette):
    ramp = np.tile(np.arange(256, dtype="u1"), (16, 1))
    shown = 255 - ramp if palette == "black-hot" else colormaps[palette](ramp, bytes=True)[..., :3]
    path = rig.write_video("i.mp4", [shown] * 2)
    footage = open_thermal(path, None, palette, InfraredScale(), open_footage(colour_video([0, 1])))
    assert abs(next(footage.frames()).pixels.astype(int) - ramp).mean() < 3


def test_ironbow_as_a_flir_camera_stores_it(shared):
    import flyr

    colours = np.array(flyr.unpack(str(shared / "data/flir/flir-one.jpg")).palette.rgbs, "u1")
    path = rig.write_video("i.mp4", [np.tile(colours, (16, 1, 1))] * 2)
    footage = open_thermal(path, None, "ironbow", InfraredScale(), open_footage(colour_video([0, 1])))
    assert abs(next(footage.frames()).pixels - np.linspace(0, 255, len(colours))).mean() < 3


@pytest.mark.parametrize(
    ("written", "palette", "scale", "message"),
    [
        ("jet", "white-hot", None, "nearest to jet"),
        ("jet", "ironbow", None, "not those of ironbow"),
        ("gray", "ironbow", None, "is grey"),
        ("jet", "jet", 0.5, "uncalibrated"),
        ("jet", "iron", None, "ironbow"),
    ],
)
def test_a_wrong_palette_is_refused(written, palette, scale, message):
    shown = colormaps[written](np.tile(np.arange(256), (16, 1)), bytes=True)[..., :3]
    path = rig.write_video("i.mp4", [shown] * 2)
    with pytest.raises(UserError, match=message):
        open_thermal(path, None, palette, InfraredScale(scale), open_footage(colour_video([0, 1])))


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_a_truncated_file_gives_the_frames_that_it_has(name, options):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 64, 3), "u1")
    path = rig.write_video(name, noise, **options)
    whole = [frame.pixels for frame in open_footage(path).frames()]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    footage = open_footage(path)
    assert footage.is_cut_short
    assert 20 < len(footage) < 35
    for frame in footage.frames():
        np.testing.assert_array_equal(frame.pixels, whole[round(frame.time * 25)])


def test_files_that_cannot_be_read_are_named():
    path = rig.write_video("a.mp4", numbered(30))
    path.write_bytes(path.read_bytes()[:900])
    Path("a.seq").write_bytes(b"FFF\0" + bytes(900))
    Path("a.mov").write_bytes(b"")
    for name, message in [("a.mp4", "cut short"), ("a.seq", "FLIR.*TIFF"), ("a.mov", "Cannot read a.mov")]:
        with pytest.raises(UserError, match=message):
            open_footage(Path(name))


def test_clocks_that_differ_slightly_stay_in_step(shared):
    case = shared / "cases/footage/drift"
    saved = import_data(
        case / "vis.mp4", case / "ir.mp4", tracks=case / "tracks.txt", out="out", trust_boxes=True
    )
    dataset = open_dataset(saved.path)
    crops = [dataset.reader.image(entry).pixels for entry in dataset.entries if entry.modality == "infrared"]
    np.testing.assert_allclose([(crop > 0.5).mean() for crop in crops], [0.65] * 3, atol=0.03)


def with_streams(target, *sources):
    with av.open(target, "w") as container:
        files = [av.open(str(source)) for source in sources]
        streams = [container.add_stream_from_template(file.streams.video[0]) for file in files]
        for stream, file in zip(streams, files, strict=True):
            with file:
                for packet in (packet for packet in file.demux(video=0) if packet.size):
                    packet.stream = stream
                    container.mux(packet)
    return Path(target)


@pytest.mark.parametrize("other", [[np.zeros((96, 128, 3), "u1")], [np.zeros((24, 32, 3), "u1")] * 9])
def test_a_cover_picture_or_a_preview_is_not_taken_for_the_video(other):
    streams = rig.write_video("other.mp4", other), rig.write_video("main.mp4", numbered(9))
    footage = open_footage(with_streams("a.mp4", *streams))
    assert [round(frame.pixels.mean() / 4) for frame in footage.frames()] == list(range(1, 10))


@pytest.mark.parametrize("first_start", [0, 100])
def test_frames_go_on_after_a_clock_restarts(first_start):
    frames, times = numbered(50), np.arange(25) / 25
    parts = (
        rig.write_video("1.ts", frames[:25], times + first_start),
        rig.write_video("2.ts", frames[25:], times),
    )
    Path("a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    footage = open_footage(Path("a.ts"))
    np.testing.assert_allclose(footage.times, np.arange(50) / 25, atol=1e-3)
    assert [round(frame.pixels.mean() / 4) for frame in footage.frames()] == list(range(1, 51))
    assert not footage.is_cut_short


def test_wide_pixels_are_made_square_and_boxes_refer_to_the_stored_ones():
    times = np.arange(12) / 25
    narrow = [cv2.resize(walking(time, (200, 30, 30)), (40, 60)) for time in times]
    visible = rig.write_video("v.mp4", narrow, pixel_aspect=2)
    assert (open_footage(visible).size, open_footage(visible).stored_size) == ((80, 60), (40, 60))
    thermal = rig.write_video("i.mp4", [walking(time, 220) for time in times])
    Path("t.txt").write_text("".join(f"{n},1,{5 + 20 * time},10,6,40\n" for n, time in enumerate(times, 1)))
    dataset = open_dataset(import_data(visible, thermal, tracks="t.txt", out="out").path)
    assert (
        min(dataset.reader.image(entry).pixels[20:108, 22:42].mean() for entry in dataset.entries[1::2]) > 0.8
    )


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "gray10le", "gray12le"])
def test_levels_fill_the_range_whatever_the_bit_depth(pixel_format):
    ramp = np.tile(np.arange(256, dtype="u1"), (16, 1))
    path = rig.write_video("i.mkv", [ramp] * 2, codec="ffv1", pixel_format=pixel_format)
    levels = next(open_thermal(path, None, "white-hot", InfraredScale()).frames()).pixels
    np.testing.assert_allclose(levels / 65535, ramp / 255, atol=0.006)
    counts = next(open_thermal(path, None, "white-hot", InfraredScale(0.04)).frames()).pixels
    assert 900 < counts.max() < 4096  # a given scale refers to the stored numbers


def test_false_colour_is_noticed_in_a_deep_video():
    shown = colormaps["jet"](np.tile(np.arange(256), (16, 1)), bytes=True)[..., :3]
    path = rig.write_video("i.mkv", [shown] * 2, codec="ffv1", pixel_format="yuv420p10le")
    with pytest.raises(UserError, match="nearest to jet"):
        open_thermal(path, None, "white-hot", InfraredScale())
