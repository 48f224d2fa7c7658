from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from reidbench.data.open import open_dataset
from reidbench.video.paired import PairedFootage
from reidbench.video.read import open_footage
from reidbench.video.tracking import night
from reidbench.video.tracks import Box
from walkers import TWO, Walker, film


@pytest.mark.parametrize(
    ("light", "unlit", "people", "said"),
    [(0.6, True, 3, "hall_ir.avi are used"), (0.6, False, 2, "hall.avi are used"), (1.3, True, 2, None)],
)
def test_a_dark_import_takes_the_camera_that_shows_more(cli, light, unlit, people, said):
    walkers = [*TWO, Walker(None, 212, 0, top=5)] if unlit else TWO
    result = cli("data", "import", "--out", "out", *film(walkers=walkers, light=light))
    assert len({entry.identity for entry in open_dataset("out").entries}) == people
    assert said in result.stderr if said else "is dark" not in result.stderr


def test_thermal_boxes_move_to_the_visible_place_and_time():
    film()
    visible = open_footage(Path("hall.avi"))
    alignment = SimpleNamespace(  # half the size, at half the rate, started half a second later
        mapping=np.array([[0.5, 0, 10], [0, 0.5, 0], [0, 0, 1]]),
        infrared_times=lambda times: times - 0.5,
        shared_view=(0, 0, *visible.size),
    )
    paired = PairedFootage(visible, open_footage(Path("hall_ir.avi"), rate=6), alignment)
    inside, outside, late = Box(4, 1, 30, 20, 10, 25), Box(4, 2, 5, 20, 10, 25), Box(30, 1, 30, 20, 10, 25)
    moved = night.as_visible(paired, [inside, outside, late])
    assert moved == [Box(13, 1, 40, 40, 20, 50), Box(13, 2, -10, 40, 20, 50)]
    assert night.in_shared_view(paired, moved) == moved[:1]
    assert night.in_shared_view(paired, night.as_visible(paired, [])) == []
