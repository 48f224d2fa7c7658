import pytest

import built
from reidbench import UserError
from reidbench.data.open import open_dataset


@pytest.fixture
def rows(tmp_path):
    rows = built.people_rows(tmp_path)
    for number, row in enumerate(rows):
        row[3], row[4] = f"cam{row[3]}", "train" if number < 12 else "test"
        row[6] = built.save(f"masks/{row[5]}.png", built.pattern(0) // 128).as_posix()
    return rows


def entries(rows, header):
    return open_dataset(built.write_rows("m.csv", rows, header)).entries


@pytest.mark.parametrize(
    ("proper", "name"),
    [
        *(("split", name) for name in ("subset", "set", "Data Split", "spilt", "teil")),
        *(("pair", name) for name in ("pair_id", "PairID", "twin", "shot")),
        *(("camera", name) for name in ("cam", "camera_id", "camra", "where")),
        *(("mask", name) for name in ("mask_path", "silhouette")),
    ],
)
def test_a_column_that_plays_an_absent_ones_part_is_read(rows, proper, name, capsys):
    renamed = [name if column == proper else column for column in built.HEADER]
    assert entries(rows, renamed) == entries(rows, built.HEADER)
    assert f"'{name.lower()}' is read as '{proper}'" in capsys.readouterr().err


def test_failed_formulas_in_an_unrelated_column_do_not_hide_the_split(rows):
    renamed = ["subset" if column == "split" else column for column in built.HEADER]
    assert entries([[*row, "#N/A"] for row in rows], [*renamed, "age"]) == entries(rows, built.HEADER)


@pytest.mark.parametrize(
    ("extra", "cells", "message"),
    [
        (["is_train"], lambda row: [int(row[4] == "train")], "Does 'is_train' play"),
        (["frame"], lambda row: [row[5][-1]], "Does 'frame' play"),
        (["set", "phase"], lambda row: [row[4], "train"], "Is it 'set' or 'phase'"),
        (["teil"], lambda row: [row[4] if row[5] != "0_0" else "trian"], "Does 'teil' play"),
        (["shot"], lambda row: [row[5] if row[5] != "0_0" else row[0]], "Does 'shot' play"),
        (["subset"], lambda row: [row[4] + "ing"], "the split 'training' is not"),
    ],
)
def test_an_unclear_column_is_asked_about(rows, extra, cells, message):
    with pytest.raises(UserError, match=message):
        entries([row[:3] + cells(row) for row in rows], built.HEADER[:3] + extra)
    answered = entries([row[:3] + cells(row) for row in rows], [*built.HEADER[:3], *extra, "split", "pair"])
    assert {(entry.split, entry.pair) for entry in answered} == {("test", "")}


def test_unrelated_columns_change_nothing(rows, capsys):
    extra = ["hair", "set", "vehicle", "mask_worn", "paired", "camera_model", "row", "task"]
    wide = [
        [*row[:3], row[1], ["day", "night"][n % 2], ["train", "bus"][n % 2], "no", "yes", "A65", n, "a.txt"]
        for n, row in enumerate(rows)
    ]
    for step in (slice(None), slice(2)):  # with one pair, `hair` joins twins too
        plain = entries([row[:3] for row in rows[step]], built.HEADER[:3])
        assert entries(wide[step], built.HEADER[:3] + extra) == plain
    assert not capsys.readouterr().err
