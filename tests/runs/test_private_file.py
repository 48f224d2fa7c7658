"""A weights file can be shared: what tells who was filmed lies in a private file beside it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import built
import reidbench
from reidbench import UserError
from reidbench._util.array_files import load_arrays
from reidbench.runs.weights import Weights
from toy_methods import Centred

SPLITS = ["train"] * 4 + ["val"] * 20 + ["test"] * 4


def people(folder, names, splits=SPLITS, pictures=""):
    rows = []
    for number, (name, split) in enumerate(zip(names, splits, strict=True)):
        for take in range(2):
            for modality in ("visible", "infrared"):
                path = f"{modality}/{number}/{take}.png"
                built.picture(Path(folder, path), f"{pictures}{number}", f"{modality}{take}")
                rows.append([path, name, modality, f"{modality}{take}", split, "", ""])
    built.write_rows(Path(folder, "manifest.csv"), rows)
    return folder


def trained(folder, first_name):
    data = people(Path(folder, "hall"), [f"{first_name}{number}" for number in range(len(SPLITS))])
    return reidbench.train(Centred, data=data, out=f"{folder}/w.safetensors")


def test_the_shared_file_does_not_depend_on_names_and_holds_nothing_of_a_picture():
    first, second = trained("a", "Ann"), trained("b", "Bob")
    (arrays, header), (others, _) = load_arrays(first["weights"]), load_arrays(second["weights"])
    assert all(np.allclose(arrays[name], others[name], atol=1e-5) for name in arrays)
    about_people = [array for name, array in arrays.items() if not name.startswith((":", "checks."))]
    assert sum(array.nbytes for array in about_people) <= 8 * (2 * 96 + 1)  # two hashes of each image
    assert "Ann" not in str(header) and "search_calibration" not in header
    assert first["private"].stat().st_mode & 0o077 == 0
    assert Weights.load(first["weights"]).search_calibration


def test_without_the_private_file_scores_stay_and_the_record_lists_what_was_not_checked():
    files = trained("a", "Ann")
    shutil.copy(files["weights"], "shared.safetensors")
    whole, alone = (
        reidbench.run(Centred, "single-shot", "a/hall", weights=weights).record
        for weights in (files["weights"], "shared.safetensors")
    )
    assert whole.metrics == alone.metrics and whole.unchecked == [] and "identities" in alone.unchecked
    assert Weights.load("shared.safetensors").search_calibration is None
    copies = people("copies", "wxyz", ["test"] * 4)
    with pytest.raises(UserError, match="test images"):
        reidbench.run(Centred, "single-shot", copies, weights="shared.safetensors")


def test_a_private_file_is_neither_overwritten_nor_taken_for_another_models():
    files = trained("a", "Ann")
    files["weights"].rename("moved.safetensors")
    with pytest.raises(UserError, match=r"w\.safetensors\.private already exists"):
        reidbench.train(Centred, data="a/hall", out=files["weights"])
    reidbench.train(Centred, data="a/hall", out="other", set={"side": 4})
    files["private"].replace("other.private")
    assert Weights.load("other").missing_private_file == Path("other.private")
