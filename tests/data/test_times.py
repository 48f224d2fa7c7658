"""Tracks and times in manifests."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from reidbench import UserError
from reidbench.data.dataset import Entry
from reidbench.data.io.raster import save_pixels
from reidbench.data.manifest import write_manifest
from reidbench.data.open import open_dataset
from reidbench.data.times import read_times, refuse_unclear_commas


def opened(columns, rows):
    """Each row is a pair's name, its identity and camera, and its further cells."""
    lines = [f"path;modality;pair;identity;camera;{columns}"]
    for pair, *cells in rows:
        for modality in ("visible", "infrared"):
            save_pixels(Path(modality, f"{pair}.png"), np.zeros((4, 2), np.uint8))
            lines.append(";".join([f"{modality}/{pair}.png", modality, pair, *cells]))
    Path("manifest.csv").write_text("\n".join(lines))
    return [(entry.track, entry.time) for entry in open_dataset("manifest.csv").entries[::2]]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("1.5", 1.5),
        ("1,5", 1.5),
        ("-2", -2),
        ("1:02:03.5", 3723.5),
        ("1970-01-02T01:00:00+01:00", 86400),
        ("", None),
    ],
)
@pytest.mark.parametrize("columns", ["track;time", "Track_ID;timestamp"])
def test_times_are_read_as_people_write_them_and_written_back(columns, cell, seconds):
    assert opened(columns, [("a", "ann", "gate", "07", cell)]) == [("07", seconds)]
    entries = open_dataset("manifest.csv").entries
    write_manifest(Path(), entries, {})
    assert open_dataset("manifest.csv").entries == entries


def test_a_column_of_other_things_named_time_is_passed_over():
    assert opened("time", [("a", "ann", "gate", "day"), ("b", "ann", "gate", "night")]) == [("", None)] * 2


def test_one_bad_time_is_named():
    rows = [(f"p{frame}", "ann", "gate", "nan" if frame == 3 else str(frame)) for frame in range(20)]
    with pytest.raises(UserError, match="row 8: the time 'nan'"):
        opened("time", rows)


def test_names_of_imported_crops_give_tracks_and_order():
    rows = [("my_clip_3_000031", "ann", "my_clip"), ("my_clip_12_000001", "ann", "my_clip")]
    assert opened("", rows) == [("my_clip_3", 1), ("my_clip_12", 0)]
    assert opened("track", rows) == [("", None)] * 2


def test_other_names_count_only_if_they_agree_on_one_track():
    assert opened("", [("x_3_0001", "ann", "gate"), ("x_3_0031", "ann", "gate")]) == [("x_3", 0), ("x_3", 1)]
    assert opened("", [("x_3_0001", "ann", "gate"), ("x_4_0001", "ann", "gate")]) == [("", None)] * 2


def read(cells):
    return read_times(cells, [Entry(str(row), "ann", "visible", "gate") for row in range(len(cells))])


MOMENTS = [datetime(2026, 4, 25, 12, 59, 58, tzinfo=timezone.utc) + timedelta(seconds=n) for n in range(4)]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y, %I:%M:%S\u202f%p",
        "%d.%m.%Y %H:%M:%S,000",
        "%Y:%m:%d %H:%M:%S",
        "%Y/%m/%d %H:%M:%S",
        "%d-%b-%y %H:%M:%S",
        "%B %d, %Y %I:%M:%S %p",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%dT%H:%M:%S.%f%z",
    ],
)
def test_dates_are_read_as_spreadsheets_and_cameras_write_them(form):
    assert read([moment.strftime(form) for moment in MOMENTS]) == [moment.timestamp() for moment in MOMENTS]


def test_numbers_count_days_only_if_no_camera_is_that_fast():
    days = [(moment - datetime(1899, 12, 30, tzinfo=timezone.utc)) / timedelta(days=1) for moment in MOMENTS]
    assert read([f"{day:.10f}" for day in days]) == [moment.timestamp() for moment in MOMENTS]
    assert read([f"{day % 1:.10f}" for day in days]) == [46798, 46799, 46800, 46801]
    assert read(["46137.5", "46137.504", ""]) == [46137.5, 46137.504, None]


def test_a_comma_is_decimal_only_if_some_cell_shows_that():
    for cells in ({"1,200", "1,201"}, {"999", "1,000", ""}):
        with pytest.raises(UserError, match="decimals or thousands"):
            refuse_unclear_commas(cells)
    for cells, times in ((["0,800", "1,200"], [0.8, 1.2]), (["1,200", "1,24"], [1.2, 1.24])):
        refuse_unclear_commas(set(cells))
        assert read(cells) == times


def test_a_comma_is_decimal_between_semicolons():
    assert opened("time", [("a", "1", "c", '"1,200"')]) == [("", 1.2)]
    manifest = Path("manifest.csv")
    manifest.write_text(manifest.read_text().replace(";", ","))
    with pytest.raises(UserError, match="decimals or thousands"):
        open_dataset(manifest)


def test_a_time_column_of_failed_formulas_is_not_read():
    assert opened("time", [("a", "1", "c", "#N/A")]) == [("", None)]


def test_a_clock_may_have_am_and_pm():
    assert read(["12:00:01 AM", "10:00:01 am", "12:00:01 PM", "1:30 p.m."]) == [1, 36001, 43201, 48600]


def test_day_or_month_first_is_asked_only_where_it_matters():
    assert read(["05/04/2026 10:00:01", "05/04/2026 10:00:02"]) == [36001, 36002]
    assert read(["05/04/2026 10:00", "06/04/2026 10:00"]) == [36000, 36000 + 86400]
    assert np.diff(read(["04/12/2026 23:59:59", "04/13/2026 00:00:01"])) == 2
    for cells in (["05/04/2026 23:59:59", "06/04/2026 00:00:01"], ["01/02/2026 10:00", "02/01/2026 10:00"]):
        with pytest.raises(UserError, match="order of day, month and year"):
            read(cells)


@pytest.mark.parametrize(
    "cell", ["night", "nan", "31/02/2026 10:00", "13:00 PM", "day 1", "foo 5 2026", "1-2"]
)
def test_other_text_is_not_a_time(cell):
    assert read([cell, "1"]) == [None, 1]


def test_a_short_year_may_come_first():
    assert np.diff(read(["25.04.26 23:59:59", "26.04.26 00:00:01"])) == 2
    assert (
        read(["25/04/26 10:00:00", "02/05/26 10:00:00"])[0]
        == MOMENTS[0].replace(hour=10, minute=0, second=0).timestamp()
    )
    with pytest.raises(UserError, match="order of day, month and year"):
        read(["26/04/25 23:59:59", "26/04/26 00:00:01"])


@pytest.mark.parametrize(
    "cells", [["46137.41667", "46137.42014"], ["46137,41667", "46138,5"], ["0.41667", "0.42014"]]
)
def test_numbers_that_could_be_days_or_seconds_raise_a_question_that_a_unit_answers(cells):
    with pytest.raises(UserError, match="seconds, or of a spreadsheet's days"):
        read(cells)
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    assert read([f"{cells[0]} s", cells[1]]) == numbers
    assert read_times(cells, [Entry(name, name, "visible") for name in ("ann", "bob")]) == numbers


def test_serial_dates_of_one_image_in_each_modality_raise_the_question():
    with pytest.raises(UserError, match="spreadsheet's days"):
        read_times(
            ["46137.41667", "46137.41669"], [Entry(side, "ann", side) for side in ("visible", "infrared")]
        )


def test_one_quick_step_shows_that_numbers_are_days_but_only_where_dates_lie():
    assert np.diff(read(["46137.5", "46137.5001", "46137.75", "46138"])) == pytest.approx(
        [8.64, 21591.36, 21600]
    )
    for numbers in ([1777000000.0, 1777000000.0005], [0.0, 0.033333, 0.066667]):
        assert read(list(map(str, numbers))) == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["23:59:59", "00:00:01"],
        ["11:59:59 PM", "12:00:01 AM"],
        ["12:59:59", "1:00:01"],
        ["0.99997", "0.99999", "0.00001"],
    ],
)
def test_a_clock_that_starts_again_within_a_pass_needs_dates(cells):
    with pytest.raises(UserError, match="clock may start again"):
        read(cells)


def test_noon_and_a_dated_midnight_are_crossed():
    for cells in (["11:59:59 AM", "12:00:01 PM"], ["2026-04-05 23:59:59", "2026-04-06 00:00:01"]):
        assert np.diff(read(cells)) == 2
