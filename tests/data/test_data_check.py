import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image

import built
from reidbench._util.child_process import call_in_child
from reidbench.data import stored
from reidbench.data.check import sheet_rows
from reidbench.data.open import open_dataset


def test_sound_data(cli, tmp_path):
    manifest = built.people(tmp_path / "people", infrared_scale=0.1, infrared_offset=10)
    result = cli("data", "check", manifest, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["problems"]) == (0, [])
    assert report["warnings"] == ["The identity labels '007' and '7' look alike, yet differ."]
    assert [list(count.values()) for count in report["counts"][:2]] == [
        ["test", "all", 4, 12, 12, 12],
        ["test", "1", 4, 4, 4, 4],
    ]
    assert 12 <= report["infrared_range"][0] < 13 < 33 < report["infrared_range"][1] <= 34
    applicable = {name for name, verdict in report["protocols"].items() if verdict["applies"]}
    assert applicable == {"single-shot", "multi-shot", "open-set", "paired"}
    with PIL.Image.open(report["sheet"]) as sheet:
        assert sheet.width > 8 * 64


def test_every_problem_is_listed_in_one_pass(cli, tmp_path):
    rows = built.people_rows(tmp_path)
    Path(rows[0][0]).unlink()
    Path(rows[2][0]).write_bytes(b"not an image")
    built.save(rows[5][0], np.arange(128, dtype="u2").reshape(16, 8))
    rows[6][2] = "depth"
    rows[8][6] = built.save("mask.png", np.full((4, 4, 3), [1, 2, 3], "u1"))
    with PIL.Image.open(rows[10][0]) as original:
        original.save("copy.bmp")
    built.picture(tmp_path / "other.png", "other")
    rows += [["copy.bmp", "new", "visible", "[red]", "train"], ["other.png", "NA", "visible", "", "train"]]
    result = cli("data", "check", built.write_rows(tmp_path / "m.csv", rows))
    assert result.exit_code == 1
    for expected in (
        "row 2: no such file: visible/0_0.png",
        "Row 4: Cannot read",
        "Row 7: Cannot use",
        "row 8: the modality 'depth'",
        "Row 10: Cannot use",
        "row 12 (visible/1_2.png) and row 26 (copy.bmp), in different splits",
        "Identity 'NA' is in both train and test",
        "Problems: 7.",
        "[red]",
    ):
        assert expected in result.output


def test_the_contact_sheet_keeps_only_small_copies_of_photographs(tmp_path):
    built.save("large.png", np.zeros((3_000, 1_500), "u1"))
    dataset = open_dataset(built.write_rows(tmp_path / "m.csv", [["large.png", "ana", "rgb"]]))
    (((image, label), no_twin),) = sheet_rows(dataset.reader, dataset.entries)
    assert (image.pixels.shape, label, no_twin) == ((600, 300, 3), "ana\ntest", None)


def test_a_scale_that_gives_unlikely_temperatures_is_a_warning(cli, tmp_path):
    too_cold = built.people(tmp_path, infrared_scale=0.01, infrared_offset=-100)
    result = cli("data", "check", too_cold)
    assert (result.exit_code, "Warning: No temperature lies between" in result.output) == (0, True)


def test_oddities_are_warnings(cli, tmp_path):
    rows = built.people_rows(tmp_path)
    built.save(rows[0][0], np.zeros((16, 16), "u1"))
    shutil.copy(rows[2][0], rows[8][0])
    manifest = built.write_rows(tmp_path / "m.csv", rows[:18] + rows[18::2])
    result = cli("data", "check", manifest)
    assert result.exit_code == 0
    for expected in ("is blank", "Are they aligned", "different identities", "'Zoë' has only visible"):
        assert expected in result.output


def test_a_manifest_with_no_usable_row_still_gets_its_report(cli, tmp_path):
    result = cli("data", "check", built.write_rows(tmp_path / "m.csv", [["a.png", "a", "rgb"]] * 7))
    assert (result.exit_code, result.output.count("no such file")) == (1, 7)


def test_several_processes_find_what_one_does(cli, tmp_path, monkeypatch):
    rows = built.people_rows(tmp_path)
    Path(rows[-1][0]).write_bytes(b"not an image")
    shutil.copy(rows[0][0], rows[-2][0])
    pages = [PIL.Image.fromarray(built.pattern(page).astype("u1")) for page in range(2)]
    pages[0].save(rows[-4][0], "TIFF", save_all=True, append_images=pages[1:])
    manifest, children = built.write_rows(tmp_path / "m.csv", rows), []

    def counted(*arguments, **options):
        children.append(arguments)
        return call_in_child(*arguments, **options)

    with monkeypatch.context() as patch:
        for name, value in (("LEAST_SHARE", 2), ("MOST_SHARE", 7), ("core_count", lambda: 2)):
            patch.setattr(stored, name, value)
        patch.setattr(stored, "call_in_child", counted)
        shared = cli("data", "check", manifest, "--json")
    report = json.loads(shared.stdout)
    assert len(children) == 4
    assert report == json.loads(cli("data", "check", manifest, "--json").stdout)
    assert f"Row {len(rows) + 1}: Cannot read" in report["problems"][0]
    assert any("The same picture" in warning for warning in report["warnings"])
    assert "Only the first of the 2 pages" in shared.stderr
