import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import reidbench
import rig
from reidbench import UserError
from reidbench.data.open import open_dataset
from reidbench.video.align import geometry
from reidbench.video.align.alignment import Alignment
from reidbench.video.align.decide import DoubtfulAlignment, Given, align
from reidbench.video.read import open_footage
from reidbench.video.thermal import ThermalFootage
from toy_methods import Thumbnail

slow = pytest.mark.verify
NARROW = rig.view(0.7, (14, -9))


def error(alignment, truth):
    return geometry.distance(truth, alignment.mapping, alignment.visible_size, alignment.infrared_size)


def saved(mapping, **fields):
    alignment = Alignment(
        visible_size=rig.SIZE, infrared_size=(160, 120), matrix=mapping[:2].tolist(), **fields
    )
    Path("rig.json").write_text(alignment.model_dump_json())
    return Path("rig.json")


@pytest.mark.parametrize(
    "placement",
    [
        {"zoom": 0.65, "shift": (20, -12), "degrees": 3.5, "mirrored": True},
        pytest.param({"zoom": 1.25, "size": (160, 128)}, marks=slow),
        pytest.param({"zoom": 0.8, "degrees": 180}, marks=slow),
        pytest.param({"zoom": 0.7, "degrees": 91}, marks=slow),
        pytest.param({"zoom": 0.9, "stretch": 1.3}, marks=slow),
        pytest.param({"zoom": 0.45, "shift": (-20, 10)}, marks=slow),
    ],
)
def test_the_mapping_and_offset_are_found(placement):
    truth = rig.view(**placement)
    thermal = rig.thermal(truth, placement.get("size", (160, 120)), lambda time: time + 0.83)
    found = align(rig.visible(), thermal, Given())
    assert error(found, truth) < 0.6
    assert found.offset == pytest.approx(0.83, abs=0.04)
    assert (found.space, found.time, found.drift) == ("estimated", "estimated", 0)


def test_movement_alone_aligns_views_that_share_no_scenery():
    truth = rig.view(0.8, (10, -6), mirrored=True)
    thermal = rig.thermal(truth, clock=lambda time: time + 1.3, seconds=8, seed=1)
    found = align(rig.visible(10), thermal, Given())
    assert error(found, truth) < 0.6
    assert found.offset == pytest.approx(1.3, abs=0.04)
    assert found.quality.edge_score < 12


def test_a_turn_is_doubted_if_the_view_is_also_sheared():
    truth = rig.view(0.9, degrees=3) @ np.array([[1, 0.03, -3], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(DoubtfulAlignment, match="some pixels apart"):
        align(rig.visible(3), rig.thermal(truth, seconds=3), Given())


def test_aligned_footage_keeps_its_alignment_exactly():
    found = align(rig.visible(3), rig.thermal(rig.view(shift=(0.7, 0)), seconds=3, rate=15), Given())
    assert (found.is_same_view, found.offset, found.space, found.time) == (True, 0, "confirmed", "confirmed")


@slow
def test_footage_of_one_shape_and_rate_is_corrected_where_it_is_clearly_off():
    truth = rig.view(shift=(8, 0))
    assert error(align(rig.visible(), rig.thermal(truth, rate=15), Given()), truth) < 0.6
    late = align(rig.visible(), rig.thermal(clock=lambda time: time + 1, rate=15), Given())
    assert (late.is_same_view, late.offset) == (True, pytest.approx(1, abs=0.04))


@pytest.mark.parametrize(
    ("scene", "message"),
    [({"seed": 1, "cast": 1}, "same scene"), pytest.param({"cast": 1}, "recorded together", marks=slow)],
)
def test_unrelated_footage_is_refused(scene, message):
    with pytest.raises(UserError, match=message):
        align(rig.visible(3), rig.thermal(seconds=3, rate=15, **scene), Given())


def test_a_given_offset_that_the_movement_contradicts_is_refused_unless_trusted():
    sides = rig.visible(), rig.thermal(NARROW, clock=lambda time: time + 0.83)
    assert align(*sides, Given(saved(NARROW), offset=0.83)).doubts == {}
    with pytest.raises(UserError, match=r"offset of \+0.8.* given -0.83 s.*--trust-alignment"):
        align(*sides, Given(saved(NARROW), offset=-0.83))
    trusted = align(*sides, Given(saved(NARROW), offset=-0.83, trusted=True))
    assert (trusted.offset, list(trusted.doubts)) == (-0.83, ["offset"])


@slow
def test_a_given_offset_is_refused_even_if_the_true_one_is_far_from_it():
    thermal = rig.thermal(NARROW, clock=lambda time: time + 56, seconds=10)
    with pytest.raises(UserError, match=r"offset of \+5(6.0|5.9)"):
        align(rig.visible(70, rate=9), thermal, Given(offset=12))


@pytest.mark.parametrize("seconds", [1, pytest.param(0.1, marks=slow)])
def test_a_short_clip_has_its_mapping_estimated_and_its_offset_assumed(seconds):
    truth = rig.view(shift=(13, -4))
    found = align(rig.visible(seconds, 20), rig.thermal(truth, seconds=seconds, rate=20), Given())
    assert error(found, truth) < 0.6
    assert (found.space, found.offset, found.time) == ("estimated", 0, "assumed")


def test_short_clips_of_unrelated_scenes_are_refused_unless_trusted():
    sides = rig.visible(0.5, 20), rig.thermal(seconds=0.5, rate=20, seed=1, cast=1)
    with pytest.raises(UserError, match=r"same scene.*--trust-alignment"):
        align(*sides, Given())
    assert list(align(*sides, Given(trusted=True)).doubts) == ["alignment"]


def test_short_clips_that_differ_in_length_need_their_offset():
    sides = rig.visible(0.3, 20, cast=None), rig.thermal(seconds=0.2, rate=20, cast=None)
    with pytest.raises(UserError, match=r"too short to be timed.*--offset"):
        align(*sides, Given())
    assert align(*sides, Given(offset=0.1)).offset == 0.1


def test_points_that_the_footage_contradicts_are_refused():
    given = write_points([(70, 30), (200, 30), (200, 140)], rig.view(0.7, (-10, -9)))
    with pytest.raises(UserError, match=r"about 24 pixels off.*--points"):
        align(rig.visible(3), rig.thermal(NARROW, seconds=3), given)


def test_an_alignment_file_of_format_1_opens():
    path = saved(NARROW, format=1)
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "doubts"}))
    np.testing.assert_allclose(Alignment.load(path).mapping, NARROW)


def test_an_empty_scene_needs_its_offset_by_hand():
    sides = rig.visible(2.2, cast=None), rig.thermal(NARROW, seconds=2.2, cast=None)
    with pytest.raises(UserError, match=r"too little moves.*--offset"):
        align(*sides, Given())
    found = align(*sides, Given(offset=0.4))
    assert (found.offset, found.time) == (0.4, "given")
    assert error(found, NARROW) < 0.6


@slow
def test_a_rig_that_swings():
    thermal = rig.thermal(NARROW, clock=lambda time: time + 1.4, seconds=6, shake=35)
    found = align(rig.visible(8, shake=35), thermal, Given())
    assert error(found, NARROW) < 0.8
    assert found.offset == pytest.approx(1.4, abs=0.04)


@slow
@pytest.mark.parametrize(("seconds", "offset", "drift"), [(3600, 2, 2e-4), (100, 47, 0), (15, -1, 0.02)])
def test_long_footage_far_offsets_and_clocks_that_drift(seconds, offset, drift):
    thermal = rig.thermal(NARROW, clock=lambda time: offset + time * (1 + drift), seconds=seconds)
    found = align(rig.visible(seconds + offset), thermal, Given())
    ends = np.array([0, seconds])
    np.testing.assert_allclose(found.offset + ends * found.drift, offset + ends * drift, atol=0.06)


@slow
def test_lost_frames_that_leave_no_gap_are_refused():
    thermal = rig.thermal(clock=lambda time: time + (time > 50), seconds=100, rate=15)
    with pytest.raises(UserError, match="do not stay in step"):
        align(rig.visible(100), thermal, Given())


@slow
def test_a_camera_that_moves_half_way_is_refused():
    before, after = rig.thermal(NARROW), rig.thermal(rig.view(0.7, (0, -9)))
    thermal = rig.Drawn(lambda time: (before if time < 20 else after).draw(time), 40, 9)
    with pytest.raises(UserError, match="a camera moved"):
        align(rig.visible(40), thermal, Given())


def test_a_saved_mapping_is_reused_with_a_new_offset_unless_the_rig_has_moved():
    sides = rig.visible(3), rig.thermal(NARROW, clock=lambda time: time + 0.5, seconds=2.5)
    found = align(*sides, Given(alignment=saved(NARROW, offset=9)))
    np.testing.assert_allclose(found.mapping, NARROW, atol=1e-8)
    assert (found.space, found.offset) == ("given", pytest.approx(0.5, abs=0.04))
    with pytest.raises(UserError, match="about 14 pixels off"):
        align(*sides, Given(alignment=saved(rig.view(0.7, (0, -9)))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "newer reidbench"),
        ({"matrix": [[0, 0, 0], [0, 0, 0]]}, "flattens"),
        ({"matrix": [[1, 0, 900], [0, 1, 0]]}, "outside the visible"),
        ({"offset": "soon"}, "offset"),
        ({"infrared_size": [120, 120]}, "another shape"),
    ],
)
def test_faulty_alignment_files(change, message):
    path = saved(NARROW)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        align(rig.visible(), rig.thermal(), Given(alignment=path))


def write_points(points, mapping=NARROW, slip=0):
    table = np.c_[points, geometry.mapped(mapping, np.array(points))]
    table[-1, 2] += slip
    lines = ["visible_x;visible_y;infrared_x;infrared_y", *(";".join(map(str, row)) for row in table)]
    Path("points.csv").write_text("\n".join(lines).replace(".", ","))
    return Given(points=Path("points.csv"))


def test_matching_points():
    sides = rig.visible(3), rig.thermal(NARROW, clock=lambda time: time + 0.5, seconds=2.5)
    square = [(70, 30), (200, 30), (200, 140), (70, 140), (130, 90)]
    found = align(*sides, write_points(square))
    assert error(found, NARROW) < 1e-4
    assert found.offset == pytest.approx(0.5, abs=0.04)
    for points, slip, message in [
        (square, 30, "row 6 lies"),
        (square, 300, "row 6: a point lies outside"),
        (square[:2], 0, "at least 3"),
        ([(70, 30), (100, 60), (130, 90)], 0, "one line"),
    ]:
        with pytest.raises(UserError, match=message):
            align(*sides, write_points(points, slip=slip))


def test_a_doubtful_estimate_is_refused_and_can_be_accepted(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("reidbench.video.align.tuning.MOST_UNCERTAINTY", 0)
    rig.visible(3).save("v.mp4")
    rig.thermal(rig.view(0.9, mirrored=True), clock=lambda time: time + 0.4, seconds=2.5).save("i.mp4")
    lines = (f"{n},1,{x - 8},{y - 22},16,44" for n in range(1, 46) for x, y in rig.places((n - 1) / 15)[:1])
    Path("t.txt").write_text("\n".join(lines))
    command = (
        "data",
        "import",
        "--visible",
        "v.mp4",
        "--infrared",
        "i.mp4",
        "--tracks",
        "t.txt",
        "--out",
        "out",
    )
    refused = cli(*command, "--trust-boxes")
    assert (refused.exit_code, Path("out").exists()) == (1, False)
    advice = shlex.split(re.search(r"--alignment \S+json", refused.stderr)[0])
    assert Path(advice[1]).with_suffix(".png").exists()

    accepted = cli(*command, "--trust-boxes", *advice)
    assert "mirrored (given)" in accepted.stderr
    assert Path("out/alignment/v.png").exists()
    dataset = open_dataset("out")
    record = reidbench.run(Thumbnail, "paired", data="out").record
    assert record.overrides == ["trust-alignment", "trust-boxes"]
    assert any("at the user's request, although parts of the view" in note for note in record.notes)
    crops = [dataset.reader.image(entry).pixels for entry in dataset.entries if entry.modality == "infrared"]
    assert len(crops) == 22  # one for each thermal frame, and no more
    assert min(crop[44:84, 26:38].mean() for crop in crops) > 0.85


@slow
@pytest.mark.parametrize("name", ["0111_1716", "0113_1714", "0117_1605", "0117_1620", "1230_1202"])
def test_real_clips_keep_their_alignment(shared, name):
    visible, infrared = (
        open_footage(shared / f"data/m3svd/{side}/{name}.mp4") for side in ("visible", "infrared")
    )
    found = align(visible, ThermalFootage(infrared), Given())
    assert (found.is_same_view, found.offset, found.space, found.time) == (True, 0, "confirmed", "confirmed")
