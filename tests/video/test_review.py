import json
from pathlib import Path

import pytest

import reidbench
from fake_detector import FakeDetector
from reidbench import UserError
from reidbench.data.io.tables import read_table
from reidbench.data.open import open_dataset
from walkers import BLUE, GREEN, RED, Walker, film, true_boxes, write_mot

TABLE = Path("out/review/tracks.csv")


@pytest.fixture
def imported(cli):
    clips = (*film("hall", frames=13), *film("yard", frames=13))
    assert cli("data", "import", *clips, "--out", "out", "--data-option", "name=mine").exit_code == 0


def review(*rows, header="track,person,drop"):
    TABLE.write_text("\n".join([header, *rows]), encoding="utf-8")
    reidbench.review_data("out")
    return {entry.track: entry.identity for entry in open_dataset("out").entries}


def test_an_untouched_table_changes_nothing(cli, imported):
    assert TABLE.read_text(encoding="utf-8-sig").splitlines()[:2] == [
        "track,person,drop,start,end,pairs",
        "hall_1,,,0.0,1.0,13",
    ]
    before = Path("out/manifest.csv").read_bytes(), open_dataset("out").notes
    assert "0 reviewed, 4 not reviewed and 0 dropped" in cli("data", "review", "out").stderr
    assert (Path("out/manifest.csv").read_bytes(), open_dataset("out").notes) == before


def test_tracks_are_merged_named_and_dropped_without_the_videos_and_it_can_be_undone(imported):
    for video in Path().glob("*.avi"):
        video.unlink()
    calls = FakeDetector.calls
    people = review("hall_1,007,", "hall_2,,", "yard_1,HALL_1,", "yard_2,#N/A,yes")
    assert people == {"hall_1": "007", "hall_2": "hall_2", "yard_1": "007"}
    assert "1 of the 3 tracks" in open_dataset("out").notes[0]
    people = review("hall_1,yard_1,", "hall_2,'=A1,", "yard_1,hall_1,", "yard_2,yard_2,")
    assert people == {"hall_1": "hall_1", "hall_2": "=A1", "yard_1": "hall_1", "yard_2": "yard_2"}
    assert ",'=A1," in Path("out/manifest.csv").read_text()
    assert (open_dataset("out").notes, open_dataset("out").name, FakeDetector.calls) == ((), "mine", calls)


def test_a_table_as_a_spreadsheet_saves_it(imported):
    rows = ("yard_2;;TRUE;0,0\r", " hall_1 ;Zoë;FALSE;0,0\r", ";;;\r", "yard_1;Zoe\u0308 ;;\r", "hall_2;7;;")
    people = review(*rows, header="\ufeffTrack;Person;Drop;Start\r")
    assert people == {"hall_1": "Zoë", "hall_2": "7", "yard_1": "Zoë"}


def test_mistakes_in_the_table_are_named_and_change_nothing(imported):
    before = Path("out/manifest.csv").read_bytes()
    mistakes = {
        ("hall_1,Ann,", "hall_2,Ann,"): "both are in the picture at 0.0 s",
        ("hall_1,Ann,", "hall_2,ann,"): "both 'Ann' and 'ann'",
        ("hall_1,yard_9,", "hall_2,,"): "row 2: there is no track 'yard_9'",
        ("hall_1,,maybe", "hall_2,,"): "row 2: drop is 'maybe'",
        ("hall_1,drop,", "hall_2,,"): "row 2: 'drop' is not a name",
        ("hall_1,#NAME?,", "hall_2,,"): "row 2: .#NAME.. is not a name",
        ("hall_1,Err:502,", "hall_2,,"): "is not a name",
        ("hall_1,hall_2,", "hall_2,,x"): "hall_2, which is dropped",
        ("hall_1,,", "hall_1,,"): "already in row 2",
        ("hall_1,,",): "no row for hall_2",
    }
    for rows, message in mistakes.items():
        with pytest.raises(UserError, match=message):
            review(*rows, "yard_1,,", "yard_2,,")
    assert Path("out/manifest.csv").read_bytes() == before


def test_the_users_own_edits_are_not_lost(imported):
    manifest, side = Path("out/manifest.csv"), Path("out/manifest.reidbench.json")
    manifest.write_bytes(edited := manifest.read_bytes().replace(b",test,", b",val,", 1))
    options = json.loads(side.read_text())
    side.write_text(json.dumps({**options, "dark_cameras": ["yard"], "notes": ["Rain."]}))
    reidbench.review_data("out")
    reidbench.review_data("out")
    assert [path.read_bytes() for path in Path("out/review").glob("edited-*")] == [edited]
    dataset = open_dataset("out")
    assert (dataset.dark_cameras, dataset.notes[0], len(dataset.notes)) == ({"yard"}, "Rain.", 2)


def test_a_split_follows_the_reviewed_identities():
    walkers = [
        Walker(colour, 20, 2, top=5 + 52 * row, size=(16, 40))
        for row, colour in enumerate((RED, GREEN, BLUE))
    ]
    film("hall", walkers, 9), film("yard", walkers, 9)
    videos = ["hall.avi", "yard.avi"], ["hall_ir.avi", "yard_ir.avi"]
    reidbench.import_data(*videos, out="out", people="unknown", train_fraction=0.34)
    assert any(note.startswith("Unverified") for note in open_dataset("out").notes)
    tracks = [cells[0] for _, cells in read_table(TABLE, ["track"], [], [])]
    review(*(f"{track},person {track[-1]}," for track in tracks))
    dataset = open_dataset("out")
    splits = {(entry.identity, entry.split) for entry in dataset.entries}
    assert (sorted(split for _, split in splits), dataset.notes) == (["test", "test", "train"], ())


def test_footage_that_cannot_be_cut_by_time_is_split_by_a_full_review(cli):
    cli("data", "import", *film("hall", frames=13), "--out", "out")
    assert "every track is reviewed" in cli("data", "review", "out", "--train-fraction", 0.5).stderr
    review("hall_1,Ann,", "hall_2,Bo,")
    assert {entry.split for entry in open_dataset("out").entries} == {"test"}
    cli("data", "review", "out", "--train-fraction", 0.5)
    reidbench.review_data("out")  # it keeps the fraction
    assert {entry.split for entry in open_dataset("out").entries} == {"train", "test"}


def test_a_folder_that_is_no_import_is_refused(cli):
    assert "made from videos" in cli("data", "review", ".").stderr


@pytest.fixture
def with_shared_ids():
    """Three clips, each with the people 1 and 2."""
    tracks = write_mot("t.txt", true_boxes(frames=4))
    videos = [film(name, frames=4)[1::2] for name in ("gate", "hall", "yard")]
    reidbench.import_data(*zip(*videos, strict=True), tracks=[tracks] * 3, out="out", shared_ids=True)

    def named(**cells):
        labels = [f"{camera}_{track}" for track in (1, 2) for camera in ("gate", "hall", "yard")]
        people = review(*(f"{label},{cells.get(label, '')}," for label in labels))
        return [people[label] for label in labels]

    return named


def test_a_name_covers_every_track_of_a_shared_id(with_shared_ids):
    assert with_shared_ids(hall_1="Ann") == ["Ann"] * 3 + ["2"] * 3
    assert with_shared_ids(hall_1="Ann", gate_1="gate_1", yard_1="gate_1") == ["Ann"] * 3 + ["2"] * 3
    assert with_shared_ids(gate_1="Ann", hall_1="Bo", yard_1="Bo")[:3] == ["Ann", "Bo", "Bo"]
    with pytest.raises(UserError, match="Say which of them is in yard_1"):
        with_shared_ids(gate_1="Ann", hall_1="Bo")


def test_a_name_that_equals_anothers_id_does_not_join_the_two(with_shared_ids):
    assert with_shared_ids(hall_1="2") == ["2"] * 3 + ["gate_2"] * 3
    assert with_shared_ids(hall_1="1") == ["1"] * 3 + ["2"] * 3


def test_placeholders_are_not_names(imported):
    for word in ("unknown", "Unknown?", "-", "--", "n/a", "N/A", "none"):
        people = review(f"hall_1,{word},", "hall_2,Nan Li,", f"yard_1,{word},", "yard_2,Nan Li,")
        assert people == {"hall_1": "hall_1", "hall_2": "Nan Li", "yard_1": "yard_1", "yard_2": "Nan Li"}
        assert "2 of the 4 tracks" in open_dataset("out").notes[0]


def test_a_merge_keeps_each_crops_track_and_time(imported):
    before = [(entry.path, entry.track, entry.time) for entry in open_dataset("out").entries]
    review("hall_1,Ann,", "hall_2,,", "yard_1,Ann,", "yard_2,,")
    assert [(entry.path, entry.track, entry.time) for entry in open_dataset("out").entries] == before
    assert set(open_dataset("out").recordings) == {"hall", "yard"}
