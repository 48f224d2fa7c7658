import os
import shutil
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest

import built
from reidbench import UserError
from reidbench._util import registry
from reidbench._util.files import cache_folder
from reidbench.data import stored
from reidbench.data.open import open_dataset, open_images
from reidbench.data.samples import samples


@pytest.fixture
def manifest(tmp_path):
    return built.people(tmp_path / "people")


def test_identities_are_text(manifest):
    dataset = open_dataset(manifest)
    assert {entry.identity for entry in dataset.entries} == {"007", "7", "NA", "Zoë"}
    assert (dataset.name, dataset.calibrated, dataset.dark_cameras) == ("people", False, frozenset())


SAVED_OTHERWISE = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "\n".join('"' + line.replace(",", '", "') + '"' for line in text.splitlines()),
    "header case": lambda text: text.replace("path,identity", "Path,IDENTITY"),
    "empty rows": lambda text: text.replace("\n", "\n,,,,,,\n\n"),
    "title rows": lambda text: "sep=,\nMy people,,\n\n" + text,
    "extra columns": lambda text: "".join(f'x,{line},"a, b",\n' for line in text.splitlines()),
    "no trailing commas": lambda text: text.replace(",\n", "\n"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "dot slash": lambda text: text.replace("\nvisible/", "\n./visible/"),
    "paths in another case": lambda text: text.replace("visible/", "Visible/").replace(".png", ".PNG"),
    "other words": lambda text: text.replace(",visible,", ",RGB,").replace(",infrared,", ",Thermal,"),
    "default split": lambda text: text.replace(",test,", ",,"),
    "decomposed accent": lambda text: text.replace("ë", "e\u0308", 1),
    "reversed rows": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("change", SAVED_OTHERWISE)
def test_a_manifest_as_spreadsheets_save_it(manifest, change):
    clean = open_dataset(manifest)
    manifest.write_bytes(SAVED_OTHERWISE[change](manifest.read_text(encoding="utf-8")).encode())
    changed = open_dataset(manifest)
    assert sorted(changed.entries) == sorted(clean.entries)
    assert changed.fingerprint == clean.fingerprint


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_text_encodings_are_named(manifest, encoding):
    manifest.write_bytes(manifest.read_text(encoding="utf-8").encode(encoding))
    with pytest.raises(UserError, match="CSV UTF-8"):
        open_dataset(manifest)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("path,", "file,", "no column named 'path'"),
        ("camera,", "split,", "two columns named 'split'"),
        ("visible/0_1.png", "visible/gone.png", "row 4: no such file: visible/gone.png"),
        ("visible/0_1.png", "./visible/0_0.png", "row 4: visible/0_0.png is already in row 2"),
        ("007,visible,2", "007,depth,2", "row 4: the modality 'depth'"),
        ("visible,2,test,0_1", "visible,2,query,0_1", "row 4: the split 'query'"),
        ("007,visible,2", ",visible,2", r"No identity for the test image row 4"),
        ("007,visible,2,test,0_1,", "007,visible,2,test,0_1,,x", "row 4: more cells"),
        ("007,visible,2", '"007,visible,2', "row 4: a cell spans lines"),
        ("007,", "#N/A,", "row 2: #N/A is a failed formula"),
        ("007,visible,2", "7,visible,2", "Pair '0_1' has two identities"),
        ("test,0_1", "test,0_0", "Pair '0_0' is not one visible and one infrared"),
        ("test,0_1", "train,0_1", "Identity '007' is in both train and test: row 4 .* and row 2"),
        ("test,0_1", "val,0_1", "Identity '007' is in both val and test"),
    ],
)
def test_mistakes_name_their_row(manifest, old, new, message):
    manifest.write_text(manifest.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        open_dataset(manifest)


def test_the_fingerprint_ignores_where_the_data_is(manifest, tmp_path):
    moved = shutil.copytree(manifest.parent, tmp_path / "camille" / "mes données" / "cam3")
    absolute = tmp_path / "absolute.csv"
    rows = built.people_rows(moved)
    built.write_rows(absolute, [[moved / row[0], *row[1:]] for row in rows])
    assert len({open_dataset(source).fingerprint for source in (manifest, moved, absolute)}) == 1


def test_unchanged_files_are_not_read_again_and_a_disguised_change_is_seen(manifest, monkeypatch):
    monkeypatch.setattr(stored, "SETTLED_SECONDS", -10)
    before = open_dataset(manifest).fingerprint
    read, real = [], stored.file_digest
    monkeypatch.setattr(stored, "file_digest", lambda path: read.append(path) or real(path))
    assert open_dataset(manifest).fingerprint == before
    assert not read

    image = manifest.parent / "infrared" / "0_0.png"
    status = image.stat()
    while image.stat().st_ctime_ns == status.st_ctime_ns:  # until the file system's clock has ticked
        image.write_bytes(bytes(status.st_size))
        os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert open_dataset(manifest).fingerprint != before
    assert read == [str(image)]


@pytest.mark.parametrize("damage", ["another digest", "cut short", "other JSON"])
def test_a_damaged_memo_of_digests_is_ignored(manifest, monkeypatch, damage):
    monkeypatch.setattr(stored, "SETTLED_SECONDS", -10)
    before = open_dataset(manifest).fingerprint
    (memo,) = cache_folder("digests").iterdir()
    text = memo.read_bytes()
    altered = text.replace(stored.file_digest(manifest.parent / "visible/0_0.png").encode(), b"0" * 32)
    assert altered != text
    memo.write_bytes({"another digest": altered, "cut short": text[:99], "other JSON": b"5"}[damage])
    assert open_dataset(manifest).fingerprint == before


def test_opening_lists_folders_and_does_not_ask_after_each_file(manifest, monkeypatch):
    asked, real = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **rest: asked.append(str(path)) or real(path, **rest))
    open_dataset(manifest)
    assert str(manifest) in asked
    assert not [path for path in asked if path.endswith(".png")]


def test_hidden_files_can_be_listed_and_dangling_links_cannot(tmp_path):
    built.picture(tmp_path / ".store" / ".a.png", "a")
    Path("gone.png").symlink_to("nowhere.png")
    rows = [[".store/.a.png", "a", "rgb"], ["gone.png", "a", "ir"]]
    with pytest.raises(UserError, match=r"^m\.csv, row 3: no such file: gone\.png[^\n]*$"):
        open_dataset(built.write_rows(tmp_path / "m.csv", rows))


def test_folders_that_link_to_each_other_are_walked_to_an_end():
    for name, other in ("ab", "ba"):
        built.picture(Path("gallery", name, "1.png"), name)
        Path("gallery", name, "link").symlink_to(f"../{other}")
    paths = [entry.path.removeprefix("gallery/") for entry in open_images(["gallery"], "visible").entries]
    assert paths == ["a/1.png", "a/link/1.png", "b/1.png", "b/link/1.png"]


def test_the_side_file_declares_options_and_given_ones_win(tmp_path):
    manifest = built.people(tmp_path, dark_cameras=[2], infrared_scale=0.1, infrared_offset=10, name="yard")
    declared, given = open_dataset(manifest), open_dataset(manifest, {"infrared_offset": "0"})
    assert (declared.name, declared.dark_cameras, declared.calibrated) == ("yard", {"2"}, True)
    infrared = declared.entries[1]
    np.testing.assert_allclose(
        declared.reader.image(infrared).pixels - given.reader.image(infrared).pixels, 10, 1e-5
    )
    assert declared.content_keys[0] == given.content_keys[0]
    assert declared.content_keys[1] != given.content_keys[1]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"format": 2}, "newer reidbench"),
        ({"dark_camera": ["2"]}, r"reidbench\.json.*Did you mean 'dark_cameras'"),
        ({"dark_cameras": ["02"]}, "names 02, but the cameras .* are: 1, 2, 3"),
        ({"infrared_scale": 1, "infrared_range": [0, 1]}, "not both"),
    ],
)
def test_side_file_mistakes(tmp_path, declared, message):
    with pytest.raises(UserError, match=message):
        open_dataset(built.people(tmp_path, **declared))


def test_twins_share_a_mask_at_their_own_size(tmp_path):
    rows = built.people_rows(tmp_path, ["a"], takes=1)
    rows[0][-1] = built.save("mask.png", np.array([[0, 1], [2, 0]], np.uint8))
    for sample in samples(open_dataset(built.write_rows(tmp_path / "m.csv", rows)), [0, 1]):
        np.testing.assert_array_equal(sample.mask, np.kron([[0, 1], [2, 0]], np.ones((8, 4))))


def test_a_folder_must_hold_exactly_one_data_set(manifest, tmp_path):
    assert open_dataset(tmp_path).name == "people"
    manifest.rename(manifest.with_name("first.csv"))
    assert open_dataset(tmp_path).name == "first"
    shutil.copy(manifest.with_name("first.csv"), manifest.with_name("second.csv"))
    with pytest.raises(UserError, match=r"several data sets.*first\.csv.*second\.csv"):
        open_dataset(tmp_path)
    with pytest.raises(UserError, match="data import"):
        open_dataset(manifest.parent / "visible")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("simulater", "Did you mean 'simulator'"),
        ("gone/manifest.csv", "No such file"),
        ("~nobody-at-all/manifest.csv", "No such file"),
        pytest.param("a" * 5_000 + ".csv", "No such file", id="too long a name"),
        ("hall.mp4", "data import"),
        ("regdb", "give the folder"),
        ("set.zip", "Unpack it"),
        ("set.xlsx", "CSV UTF-8"),
        ("empty.csv", "no column named"),
        ("os:getcwd", "not a subclass"),
    ],
)
def test_sources_that_cannot_be_opened(source, message):
    for name in ("set.zip", "set.xlsx", "empty.csv", "hall.mp4"):
        Path(name).touch()
    with pytest.raises(UserError, match=message):
        open_dataset(source)


def test_a_broken_layout_breaks_only_itself(tmp_path, monkeypatch):
    broken = [EntryPoint("broken", "no_such_module:Layout", "reidbench.datasets")]
    monkeypatch.setitem(registry.registered("dataset"), "broken", broken)
    assert open_dataset(built.regdb(tmp_path / "copy")).name == "regdb"
    with pytest.raises(UserError, match="no_such_module"):
        open_dataset("broken")


def test_plain_images_have_the_keys_that_they_have_in_a_manifest(manifest):
    built.litter(manifest.parent)
    listed = open_dataset(manifest)
    plain = open_images([manifest.parent / "infrared", manifest.parent / "infrared/0_0.png"], "infrared")
    assert plain.content_keys == listed.content_keys[1::2]
    assert not any(entry.identity for entry in plain.entries)
