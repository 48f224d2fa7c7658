"""The background control, in runs, records, boards and `data check`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import reidbench
from reidbench import Image, UserError
from reidbench.data.dataset import Entry
from reidbench.data.io.raster import save_pixels
from reidbench.data.manifest import write_manifest
from reidbench.runs.record import NOT_ABOVE_CONTROL
from reidbench.runs.verification import load_sound_record
from reidbench_plugins.background import Background

RECORDS = Path(__file__).parents[2] / "leaderboards" / "records"


def footage(name, people):
    """Twelve tracks before one camera: of people who pass new scenery in each frame, or of bare walls."""

    def blocks(*seed):
        return np.random.default_rng(seed).uniform(0, 235, (8, 4)).repeat(16, 0).repeat(16, 1)

    entries = []
    for person in range(12):
        for frame in range(6):
            grey = blocks(person, 1 + frame) if people else blocks(person)
            grey[:, 16:48] = blocks(person)[:, 16:48]
            grey = (grey + np.random.default_rng(frame).uniform(0, 9, grey.shape)).astype(np.uint8)
            for modality, pixels in (("visible", np.dstack([grey] * 3)), ("infrared", grey)):
                pair = f"{person}-{frame}"
                entries.append(
                    Entry(f"{modality}/{pair}.png", str(person), modality, "gate", pair=pair, time=frame)
                )
                save_pixels(Path(name) / entries[-1].path, pixels)
    write_manifest(Path(name), entries, {})
    return name


def test_the_control_sees_only_the_outer_quarters():
    pixels = np.random.default_rng(0).random((4, 256, 128), np.float32)
    pixels[1:] = pixels[0]
    pixels[1, :, 32:96], pixels[2, :, 28:32], pixels[3, :, 96:100] = 0, 0, 0
    first, *others = Background().embed([Image(picture, "infrared") for picture in pixels])
    assert [np.array_equal(first, other) for other in others] == [True, False, False]


@pytest.mark.parametrize("people", [True, False])
def test_walls_are_called_out_and_people_are_not(cli, people):
    data = footage("clip", people)
    output = cli("run", "--method", "hog", "--protocol", "multi-shot", "--data", data).output
    assert "Background %" in output
    assert "120 from the same track, with a gap" in output
    assert (NOT_ABOVE_CONTROL in output) != people

    checked = cli("data", "check", data).output
    assert "chance 8.3%, background" in checked
    assert ("No problems." in checked) == people

    reidbench.run("background", "multi-shot", data=data, out="results")
    reidbench.leaderboard("results")
    board = Path("results/tables/clip.multi-shot.md").read_text(encoding="utf-8")
    assert "The background scores" in board
    assert ("| hog †1 |" in board) != people
    assert "| background |" in board


def test_a_few_walls_are_called_out_though_no_score_is_clearly_above_chance():
    manifest = Path(footage("clip", people=False), "manifest.csv")
    header, *rows = manifest.read_text(encoding="utf-8").splitlines()
    kept = sorted({row.split(",")[1] for row in rows})[:3]
    manifest.write_text("\n".join([header, *(r for r in rows if r.split(",")[1] in kept)]), encoding="utf-8")
    scenery = reidbench.check_data("clip").scenery
    assert not scenery.gives_matches_away
    assert "not clearly above the background" in "".join(scenery.warnings())


def test_a_record_holds_the_controls_own_ranks():
    data = footage("clip", people=True)
    path = reidbench.run("hog", "single-shot", data=data, out="results").files["record"]
    alone, record = reidbench.run("background", "single-shot", data=data), load_sound_record(path)
    assert record.scores.control.trials == alone.record.scores.trials
    stored = json.loads(path.read_text())
    assert stored["background"] == alone.metrics
    stored["background"]["rank1"] += 0.1
    path.write_text(json.dumps(stored))
    with pytest.raises(UserError, match=r"background\.rank1"):
        load_sound_record(path)


def test_matches_across_cameras_need_no_control(run):
    record = run("hog", out="results").record
    run("background", out="results")
    reidbench.leaderboard("results")
    assert "control" not in Path("results/tables/simulator.multi-shot.md").read_text(encoding="utf-8")
    assert (record.query_kinds, record.background) == ({"other_camera": 120}, {})


def test_old_real_records_get_a_later_board_of_their_own():
    Path("results").mkdir()
    shutil.copy(Path(__file__).with_name("stored") / "earlier-draws.json", "results")
    shutil.copy(next(RECORDS.glob("hog.multi-shot.simulator.*.json")), "results")
    titles = ["simulator (simulated), multi-shot", "m3svd, multi-shot (earlier draws)"]
    assert list(reidbench.leaderboard("results").boards) == titles


def test_real_people_lose_their_neighbouring_frames(shared):
    scores = reidbench.run("hog", "multi-shot", data=shared / "data/people/tracks.csv").record.scores
    assert scores.query_kinds == {"same_track_apart": 180}
    assert scores.metrics["rank1"] == pytest.approx(0.476, abs=0.06)
    assert scores.background["rank1"] == pytest.approx(0.242, abs=0.06)
    assert scores.is_clearly_above(scores.control)
