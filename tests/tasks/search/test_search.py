import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import reidbench
from figures import save_figure
from reidbench import UserError
from reidbench._util.files import cache_folder
from reidbench.data.open import open_images
from toy_methods import CALLS, TINY, Centred, Thumbnail


@pytest.fixture
def sides():
    for name, count, mode in (("probes", 3, "RGB"), ("gallery", 30, "L")):
        for number in range(count):
            save_figure(f"{name}/{number:02d}.png", f"{name} {number}", mode=mode)
    return "probes", "gallery"


def brute_force(top):
    rows = []
    for name, modality in (("probes", "visible"), ("gallery", "infrared")):
        data = open_images([name], modality)
        vectors = Thumbnail().embed([data.reader.image(entry) for entry in data.entries]).astype(float)
        rows.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return [f"gallery/{n:02d}.png" for n in np.argsort(-rows[0] @ rows[1].T)[:, :top].ravel()]


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("method", ["toy_methods:Thumbnail", "toy_methods:General"])
def test_matches_are_the_nearest_and_the_gallery_is_described_once(sides, method, approximate):
    expected = brute_force(5)
    for _ in range(2):
        CALLS.clear()
        assert [m.match for m in reidbench.search(method, *sides, top=5, approximate=approximate)] == expected
    assert sum(count for name, count in CALLS if name == "embed") == 3  # the probes


@pytest.mark.parametrize("approximate", [False, True])
def test_a_changed_gallery_is_noticed_and_top_is_cut_to_its_size(sides, approximate):
    reidbench.search("toy_methods:Thumbnail", *sides, approximate=approximate)
    PIL.Image.open("probes/00.png").convert("L").save("gallery/07.png")
    CALLS.clear()
    matches = reidbench.search(
        "toy_methods:Thumbnail", "probes/00.png", "gallery", top=100, approximate=approximate
    )
    assert len(list(cache_folder().rglob("*.npz"))) == approximate
    assert (len(matches), matches[0].match) == (30, "gallery/07.png")
    assert sum(count for _, count in CALLS) == 2  # the probe and the changed file


def test_a_large_gallery_gets_an_index_that_gives_the_same_matches(sides, monkeypatch):
    monkeypatch.setattr("reidbench.tasks.search.ranking.FEWEST_TO_INDEX", 30)
    assert [m.match for m in reidbench.search("toy_methods:Thumbnail", *sides, top=5)] == brute_force(5)
    assert len(list(cache_folder().rglob("*.npz"))) == 1


def test_the_command_gives_a_table_and_a_picture(cli, sides):
    shutil.move("gallery/00.png", "gallery/[bold]x.png")
    arguments = ("search", "probes/01.png", "--method", "hog", "--gallery", "gallery", "--top", 30)
    assert "gallery/[bold]x.png" in cli(*arguments).stdout
    answer = json.loads(cli(*arguments, "--json").stdout)
    assert [match["rank"] for match in answer["matches"]] == list(range(1, 31))
    assert Path(answer["picture"]).stat().st_size > 1000


def test_a_learner_needs_weights_or_training_data(sides):
    with pytest.raises(UserError, match="--weights"):
        reidbench.search(Centred, *sides)
    reidbench.train(Centred, out="w.safetensors", data_options=TINY)
    trained = reidbench.search(Centred, *sides, train_data="simulator", train_data_options=TINY)
    assert reidbench.search(Centred, *sides, weights="w.safetensors") == trained


@pytest.mark.parametrize("picture", ["probes/00.png", "gallery/sheet.png", "sheet.jpg"])
def test_the_picture_never_lands_on_the_inputs(sides, picture):
    before = Path("probes/00.png").read_bytes()
    with pytest.raises(UserError, match="picture"):
        reidbench.search(Thumbnail, "probes/00.png", "gallery", picture=picture)
    assert Path("probes/00.png").read_bytes() == before


def test_faiss_and_torch_never_share_a_process(sides):
    script = """
import sys, torch, reidbench
reidbench.run("hog", "multi-shot", data_options={"identities": 4}, out="out", rerank=False)
matches = reidbench.search("hog", "probes", "gallery", approximate=True)
print([match.match for match in matches], "faiss" in sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed == f"{[match.match for match in reidbench.search('hog', *sides)]} False\n"
