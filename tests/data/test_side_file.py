import json
from pathlib import Path

import pytest

import built
from reidbench.data.manifest import UNVERIFIED_SPLIT
from reidbench.data.open import open_dataset


def import_of_0_2(folder, splits, prefix="hall_"):
    rows = []
    for track, split in enumerate(splits):
        for modality in ("visible", "infrared"):
            pair = f"hall_{track}_000001"
            built.picture(Path(folder, modality, f"{pair}.png"), track, modality)
            rows.append([f"{modality}/{pair}.png", f"{prefix}{track}", modality, "hall", split, pair, ""])
    return built.write_rows(Path(folder, "manifest.csv"), rows)


@pytest.mark.parametrize(
    ("splits", "prefix", "options", "is_unverified"),
    [
        (["train", "test"], "hall_", {}, True),
        (["test", "test"], "hall_", {}, False),
        (["train", "test"], "", {}, False),
        (["train", "test"], "hall_", {"unverified_split": False}, False),
    ],
    ids=["split", "not split", "shared ids", "confirmed"],
)
def test_a_video_import_that_0_2_0_split_is_unverified(splits, prefix, options, is_unverified):
    data = open_dataset(import_of_0_2("old", splits, prefix), options)
    assert data.unverified_split == is_unverified == (UNVERIFIED_SPLIT in data.notes)


def test_the_facts_of_a_0_3_0_import_are_read_from_its_notes_and_alignments():
    for folder in ("old", "old/frames"):
        import_of_0_2(folder, ["test", "test"])
    notes = [
        "Filmed in May.",
        "Model-labelled tracks: 1 of the 2 tracks come from a detector and have not been reviewed.",
        "Unverified split: the tracks were split by time, and nobody has confirmed that the people differ.",
    ]
    files = {
        "manifest.reidbench.json": {"format": 1, "notes": notes},
        "review/import.json": {"format": 1},
        "alignment/hall.json": {"format": 1, "footage": "a1"},
        "alignment/mine.json": [],
    }
    for name, content in files.items():
        Path("old", name).parent.mkdir(exist_ok=True)
        Path("old", name).write_text(json.dumps(content))
    data = open_dataset("old")
    assert data.unverified_split
    assert data.notes == (notes[0], f"{notes[1]} One person may count as several.", UNVERIFIED_SPLIT)
    assert data.recordings == open_dataset("old/frames").recordings == {"hall": "a1"}
