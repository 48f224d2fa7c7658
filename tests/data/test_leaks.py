import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from PIL.ImageOps import mirror

import built
import reidbench
from reidbench import UserError
from reidbench._util.hashing import hashed_number
from reidbench.data.fingerprints import (
    LOOKALIKE_COSINE,
    SKETCH_LENGTH,
    Fingerprints,
    copies,
    prints_of,
    unit_sketches,
)
from reidbench.data.leaks import TrainingFingerprints, plain_spelling
from reidbench.data.open import open_dataset
from reidbench.data.stored import FileReader
from reidbench.runs.training_set import TrainingSet
from toy_methods import CALLS, Centred

SMALL = {"identities": 3, "pairs": 9, "train_identities": 2, "val_identities": 0}
COPIES = {
    "file": (lambda source, stem: shutil.copy(source, f"{stem}.png"), True),
    "bmp": (lambda source, stem: saved(PIL.Image.open(source), f"{stem}.bmp"), True),
    "mirrored": (lambda source, stem: saved(mirror(PIL.Image.open(source)), f"{stem}.png"), True),
    "mirrored jpeg": (lambda source, stem: saved(mirror(PIL.Image.open(source)), f"{stem}.jpg"), False),
    "jpeg": (lambda source, stem: saved(PIL.Image.open(source), f"{stem}.jpg", quality=60), False),
    "resized": (lambda source, stem: saved(PIL.Image.open(source).resize((144, 288)), f"{stem}.jpg"), False),
}


def saved(picture, name, **options):
    picture.save(name, **options)
    return name


@pytest.fixture
def table():
    """A few simulated people as files in the working folder."""
    data = open_dataset("simulator", SMALL)
    rows = []
    for number, entry in enumerate(data.entries):
        image = data.reader.image(entry)
        pixels = image.pixels if entry.modality == "visible" else (image.grey().clip(0, 1) * 255).astype("u1")
        rows.append(entry._replace(path=saved(PIL.Image.fromarray(pixels), f"{number}.png"), mask=""))
    pd.DataFrame(rows).to_csv("clean.csv", index=False)
    return pd.DataFrame(rows)


def run(rows=None, **options):
    if rows is not None:
        rows.to_csv("changed.csv", index=False)
    return reidbench.run(
        Centred, "paired", **{"data": "clean.csv" if rows is None else "changed.csv"} | options
    )


def with_copy(table, kind):
    """The train rows, and a copy of one test image under another name."""
    source = table[table.split == "test"].iloc[0]
    copy = {
        **source,
        "path": COPIES[kind][0](source.path, "copy"),
        "identity": "x",
        "split": "train",
        "pair": "",
    }
    return pd.concat([table[table.split == "train"], pd.DataFrame([copy])])


@pytest.mark.parametrize("kind", COPIES)
def test_one_copied_image_is_refused_by_every_way_in(table, kind, cli):
    leaky, is_certain = with_copy(table, kind), COPIES[kind][1]
    leaky.to_csv("leaky.csv", index=False)
    reidbench.train(Centred, data="leaky.csv", out="w")
    CALLS.clear()
    together = pd.concat([leaky, table[table.split == "test"]])
    ways = [{"rows": together}, {"train_data": "leaky.csv"}, {"weights": "w"}]
    for way in ways:
        with pytest.raises(UserError, match=r"48\.png") as refusal:
            run(**way, allow_lookalikes=is_certain)
        assert ("--allow-lookalikes" in str(refusal.value)) != is_certain
    assert not CALLS
    (problem,) = json.loads(cli("data", "check", "changed.csv", "--json").stdout)["problems"]
    assert "48.png" in problem
    for way in () if is_certain else ways:
        assert any("look like training" in note for note in run(**way, allow_lookalikes=True).record.notes)


def test_copies_are_found_between_the_simulator_and_its_files(table):
    with_copy(table, "jpeg").to_csv("leaky.csv", index=False)
    with pytest.raises(UserError, match="seems to hold"):
        run(data="simulator", data_options=SMALL, train_data="leaky.csv")
    table[table.split == "train"].assign(split="test").to_csv("moved.csv", index=False)
    with pytest.raises(UserError, match="holds some"):
        run(
            data="moved.csv",
            data_options={"simulated": True},
            train_data="simulator",
            train_data_options=SMALL,
        )


def test_tuning_refuses_training_images_in_val(table):
    val = table[table.split == "test"].assign(split="val")
    assert run(pd.concat([table[table.split == "train"], val]), split="val").record.split == "val"
    with pytest.raises(UserError, match="The same picture"):
        run(pd.concat([with_copy(table, "bmp"), val]), split="val")


def test_an_identity_spelt_in_two_ways_is_refused(table, cli):
    respelt = table.replace({"identity": {"train0000": "WALKER17", "test0000": "walker17"}})
    with pytest.raises(UserError, match=r"'WALKER17' .* 'walker17' .*--allow-lookalikes"):
        run(respelt)
    assert cli("data", "check", "changed.csv").exit_code == 1
    reidbench.train(Centred, data="changed.csv", out="w")
    with pytest.raises(UserError, match="both have identities named walker17"):
        run(respelt, weights="w")
    assert run(respelt, allow_lookalikes=True).record.metrics == pytest.approx(run().record.metrics)


def test_which_spellings_are_one_name():
    for same in (
        ["Walker 17", "walker_17", "WALKER-17", "walker\uff11\uff17", "walker17\u200b"],
        ["7", "7.0"],
    ):
        assert len(set(map(plain_spelling, same))) == 1
    different = ["007", "7", "1_11", "11_1", "111", "-1", "1", "Zoë", "Zoe"]
    assert len(set(map(plain_spelling, different))) == len(different)


def test_black_crops_in_both_splits_are_no_leak(table, cli):
    for split in ("train", "test"):
        PIL.Image.new("RGB", (64, 128)).save(table[table.split == split].path.iloc[0])
    reidbench.train(Centred, data="clean.csv", out="w")
    assert run().record.metrics == run(weights="w").record.metrics
    assert cli("data", "check", "clean.csv").exit_code == 0


def check(arrays, rows):
    rows.to_csv("changed.csv", index=False)
    data = open_dataset("changed.csv")
    test = [index for index, entry in enumerate(data.entries) if entry.split == "test"]
    return TrainingFingerprints.from_arrays(arrays).check("clean", data, test, False, False)


def test_fingerprints_of_0_2_0_know_their_files(table):
    arrays = TrainingSet.of(open_dataset("clean.csv")).traces.private_arrays()
    old = {name: arrays[name] for name in ("train", "val", "names")}
    assert check(old, table).unchecked == ["exact copies", "re-encoded copies"]
    with pytest.raises(UserError, match="holds some"):
        check(old, table.assign(split="test", identity="x" + table.identity))
    assert TrainingFingerprints.from_arrays({"names": arrays["names"]}) is None


def test_the_public_fingerprints_are_hashes_of_pixels_alone(table):
    data = open_dataset("clean.csv")
    training = TrainingSet.of(data)
    public, private = training.traces.public_arrays(), training.traces.private_arrays()
    numbers = set(np.concatenate([array.astype(np.uint64).ravel() for array in public.values()]).tolist())
    assert numbers == {*prints_of(data, training.train).pixels.tolist(), *public["format"].tolist()}
    assert hashed_number("train0000") in private["names"].tolist()
    assert check(public, table).unchecked == ["identities", "re-encoded copies"]
    assert check(public | private, table) == ([], [], [])
    copy = table.iloc[:1].assign(
        path=COPIES["mirrored"][0](table.path[0], "copy"), identity="x", split="test"
    )
    with pytest.raises(UserError, match=r"holds some .*copy\.png"):
        check(public, copy)


def test_the_simulator_has_nothing_private():
    assert not TrainingSet.of(open_dataset("simulator", SMALL)).traces.private_arrays()


def test_two_manifests_that_each_number_their_people_are_asked_about(table):
    for split in ("train", "test"):
        rows = table[table.split == split]
        rows.assign(identity=rows.identity.str[-1]).to_csv(f"{split}.csv", index=False)
    reidbench.train(Centred, data="train.csv", out="w")
    for way in ({"train_data": "train.csv"}, {"weights": "w"}):
        with pytest.raises(
            UserError, match=r"in one folder.* named 0, 1\..*numbers its own.*--allow-lookalikes"
        ):
            run(data="test.csv", **way)
        allowed = run(data="test.csv", **way, allow_lookalikes=True)
        assert allowed.record.metrics == pytest.approx(run().record.metrics)


def test_manifests_of_one_name_that_each_number_their_people_are_told_the_cause(table):
    for split in ("train", "test"):
        rows = table[table.split == split]
        Path(split).mkdir()
        rows.assign(identity=rows.identity.str[-1], path="../" + rows.path).to_csv(
            f"{split}/a.csv", index=False
        )
    with pytest.raises(UserError, match=r"have the same name.* named 0, 1\..*numbers its own"):
        run(data="test/a.csv", train_data="train/a.csv")
    assert run(data="test/a.csv", train_data="train/a.csv", allow_lookalikes=True).record.overrides


def test_a_person_who_moves_to_the_test_split_of_one_manifest_is_refused(table):
    reidbench.train(Centred, data="clean.csv", out="w")
    tested = table[table.split == "test"]
    tested.replace({"identity": {"test0000": "train0000"}}).to_csv("clean.csv", index=False)
    with pytest.raises(UserError, match=r"holds some .*train0000"):
        run(weights="w", allow_lookalikes=True)


def imported(name, people, recording="a1"):
    """A folder like a video import's. `people` gives each one's split and times."""
    rows = []
    for person, (split, times) in people.items():
        for time in times:
            for modality in ("visible", "infrared"):
                path = f"{modality}/{person}{time}.png"
                built.picture(Path(name, path), f"{name} {path}")
                rows.append([path, person, modality, "hall", split, f"{person}{time}", person, time])
    built.write_rows(Path(name, "manifest.csv"), rows, [*built.HEADER[:6], "track", "time"])
    Path(name, "manifest.reidbench.json").write_text(
        json.dumps({"format": 1, "recordings": {"hall": recording}})
    )
    return name


@pytest.mark.parametrize(
    ("people", "recording", "is_leak"),
    [
        ({"c": [11, 13], "d": [0, 1]}, "a1", True),
        ({"c": [0, 30], "d": [0, 1]}, "a1", True),
        ({"c": [11, 13], "d": [0, 1]}, "b2", False),
        ({"c": [0, 9.9], "d": [14.1, 30]}, "a1", False),
    ],
    ids=["other boxes", "a longer track", "another recording", "other stretches"],
)
def test_a_second_import_of_the_tests_recording_is_refused(people, recording, is_leak):
    imported("tested", {"a": ("test", [10, 12]), "b": ("test", [12, 14])})
    imported("second", {person: ("train", times) for person, times in people.items()}, recording)
    reidbench.train(Centred, data="second", out="w")
    for way in ({"train_data": "second"}, {"weights": "w"}):
        if is_leak:
            with pytest.raises(UserError, match=r"same recording.* 10\.0 s to 12\.0 s"):
                run(data="tested", **way, allow_lookalikes=True)
        else:
            assert not run(data="tested", **way).record.unchecked


def test_whole_frames_count_by_their_instants():
    data = open_dataset(imported("tested", {"a": ("test", [10, 12])}))
    around, within = (
        TrainingSet.of(open_dataset(imported(name, {"": ("train", times)}))).traces
        for name, times in (("around", [0, 9, 13]), ("within", [0, 11]))
    )
    assert around.check("frames", data, range(4), False, False) == ([], [], [])
    with pytest.raises(UserError, match="same recording"):
        within.check("frames", data, range(4), False, False)


def test_people_of_one_import_may_pass_at_the_same_time():
    imported("hall", {person: ("train" if person in "ab" else "test", [1, 2]) for person in "abcd"})
    reidbench.train(Centred, data="hall", out="w")
    shutil.move("hall", "moved")
    rows = pd.read_csv("moved/manifest.csv")
    rows[rows.split == "test"].to_csv("moved/manifest.csv", index=False)
    assert not run(data="moved", weights="w").record.unchecked


def test_prints_are_remembered_by_content(table, monkeypatch):
    data = open_dataset("clean.csv")
    first = prints_of(data, [5, 0, 2])
    shutil.copy("2.png", "0.png")
    assert prints_of(replace(data), [0]).pixels[0] == first.pixels[2] != first.pixels[1]
    monkeypatch.delattr(FileReader, "image")
    monkeypatch.setattr("reidbench.data.dataset.Reader.image", None)
    assert np.array_equal(prints_of(replace(data), [2, 5]).sketches, first.sketches[[2, 0]])


def test_the_quick_search_finds_what_comparing_everything_finds():
    random = np.random.default_rng(0)
    sketches = random.normal(0, 20, (400, SKETCH_LENGTH))
    noisy = sketches + random.normal(0, 1, sketches.shape) * random.uniform(2, 6, (400, 1))
    sketches, noisy = sketches.astype("i1"), noisy.astype("i1")
    expected = np.argwhere(unit_sketches(noisy) @ unit_sketches(sketches).T >= LOOKALIKE_COSINE).tolist()
    noisy[::2, 1::2] *= -1  # mirrored
    tested = Fingerprints(np.arange(500, 900), np.arange(900, 1300), noisy)
    assert 100 < len(expected) < 300
    exact, alike = copies(tested, np.arange(1, 401), sketches)
    assert (exact, [list(rows) for rows in alike.items()]) == ({}, expected)


def test_identities_in_one_modality_are_only_some_identities(table):
    table.assign(
        identity=table.identity.where((table.modality == "visible") | (table.split == "test"), "")
    ).to_csv("half.csv", index=False)
    assert TrainingSet.of(open_dataset("half.csv")).offers == {"some identities", "pairs"}
    assert TrainingSet.of(open_dataset("clean.csv")).offers == {"some identities", "identities", "pairs"}
