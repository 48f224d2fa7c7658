from pathlib import Path

import numpy as np
import pytest

import rig
from reidbench import review_data
from reidbench.data.open import open_dataset
from reidbench.video.align.alignment import Alignment
from reidbench.video.boxes import Box
from reidbench.video.paired import PairedFootage
from reidbench.video.tracking.selection import combined_tracks
from walkers import GREEN, TWO, Walker, film

IMPORT = ("data", "import", "--out", "out")


def people():
    return len({entry.identity for entry in open_dataset("out").entries})


@pytest.mark.parametrize("light", [0.6, 1.3], ids=["night", "day"])
def test_someone_whom_only_the_thermal_camera_sees_is_imported_and_marked(cli, light):
    said = cli(*IMPORT, *film(walkers=[*TWO, Walker(None, 212, 0, top=5)], light=light)).stderr
    assert "both cameras found: 2. Only the colour camera: 0. Only the thermal camera: 1." in said
    assert people() == 3
    assert any("in the thermal video" in note for note in open_dataset("out").notes)
    table = Path("out/review/tracks.csv")
    [row] = [line for line in table.read_text().splitlines() if line.endswith("thermal")]
    table.write_text(table.read_text().replace(row, row.replace(",,,", ",,yes,")))
    review_data("out")
    assert people() == 2
    assert not any("in the thermal video" in note for note in open_dataset("out").notes)


def test_a_poster_is_left_out(cli):
    said = cli(*IMPORT, *film(walkers=[*TWO, Walker(GREEN, 212, 0, top=5, is_warm=False)])).stderr
    assert (people(), "unseen by the thermal camera: 1." in said) == (2, True)


def test_thermal_boxes_move_to_the_visible_place_and_time():
    """The thermal camera has half the size and half the rate, and starts half a second later."""
    visible, thermal = rig.visible(3, 12), rig.thermal(seconds=5, rate=6)
    matrix = ((0.5, 0, 10), (0, 0.5, 0))
    alignment = Alignment(visible_size=visible.size, infrared_size=thermal.size, matrix=matrix, offset=0.5)
    tracks = [np.array([(frame, left, 20, left + 10, 45) for frame in (4, 5, 6, 30)]) for left in (30, 5)]
    boxes, from_thermal = combined_tracks(PairedFootage(visible, thermal, alignment), [], tracks)
    np.testing.assert_allclose(boxes, [Box(frame, 1, 40, 40, 20, 50) for frame in (13, 15, 17)])
    assert from_thermal == [1]
