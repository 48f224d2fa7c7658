"""A video import and its review are killed, and starved of space, at every change that they make."""

import json
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import pytest
import sabotage
from sabotage import Fault
from stage import Stage

from reidbench.data.open import open_dataset
from walkers import BLUE, GREEN, RED, Walker, film, true_boxes, write_mot

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="The faults need fork() and resource limits")
CLIPS = " ".join(f"--visible {name}.avi --infrared {name}_ir.avi --tracks t.txt" for name in ("hall", "yard"))
IMPORT = f"data import {CLIPS} --people unknown --train-fraction 0.5 --trust-boxes --out out/set"
REVIEW = "data review out/set --train-fraction 0.34"
NAMES = "track,person,drop\n" + "".join(f"{clip}_{n},P{n},\n" for clip in ("hall", "yard") for n in (1, 2, 3))


def make_inputs(folder):
    """Also run both commands once, so that no fork has to import anything."""
    os.environ["OMP_NUM_THREADS"] = "1"
    import cv2

    cv2.setNumThreads(0)  # its threads do not survive a fork
    os.chdir(folder)
    people = [Walker(colour, 20, 2, 5 + 52 * row, (16, 40)) for row, colour in enumerate((RED, GREEN, BLUE))]
    film("hall", people, 13), film("yard", people, 13)
    write_mot("t.txt", [box for box in true_boxes(people) if box.frame == 2])
    assert sabotage.run_here(IMPORT, folder).status == 0
    Path("out/set/review/tracks.csv").write_text(NAMES)
    shutil.copytree("out", "reviewed")
    assert sabotage.run_here("data review reviewed/set", folder).status == 0


@pytest.fixture(scope="module")
def new_stage(tmp_path_factory):
    inputs, stages, numbers = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("stages"), count()
    with ProcessPoolExecutor(1, get_context("spawn"), make_inputs, [inputs]) as server:
        server.submit(int).result()
        yield lambda imported: Stage.set(stages / str(next(numbers)), inputs, server, imported)
    shutil.rmtree(stages)


@pytest.mark.parametrize("kind", ["kill", "tear", "full"])
@pytest.mark.parametrize("step", [25, pytest.param(1, marks=pytest.mark.verify)])
def test_an_import_appears_whole_or_not_at_all(new_stage, kind, step):
    clean = new_stage(imported=False)
    changes = clean.run(IMPORT).changes
    for at in range(changes - 4, 0, -step):
        stage = new_stage(imported=False)
        ending = stage.run(IMPORT, Fault(kind, at, ("out",)))
        assert stage.outputs() in ({}, clean.outputs())
        if not stage.outputs():
            assert ending.status < 0 or "Cannot write" in ending.output
            assert stage.run(IMPORT).status == 0
            assert (stage.outputs(), stage.leftover_bytes()) == (clean.outputs(), 0)


@pytest.mark.parametrize("kind", ["kill", "tear", "full"])
def test_a_review_loses_no_warning_and_no_fraction(new_stage, kind):
    clean = new_stage(imported=True)
    before = clean.outputs()
    changes = clean.run(REVIEW).changes
    after = clean.outputs()
    assert not open_dataset(clean.folder / "out/set").unverified_split
    for at in range(1, changes + 1):
        stage = new_stage(imported=True)
        ending = stage.run(REVIEW, Fault(kind, at, ("out",)))
        found = stage.outputs()
        if kind == "full":
            assert found == (before if ending.status else after)
        if found["set/manifest.csv"] == before["set/manifest.csv"]:
            assert open_dataset(stage.folder / "out/set").unverified_split
        else:
            assert found["set/manifest.csv"] == after["set/manifest.csv"]
            assert json.loads(found["set/review/import.json"])["splitting"]["train"] == 0.34
        assert stage.run(REVIEW).status == 0
        assert stage.outputs() == after
