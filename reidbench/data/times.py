"""Find out when images were taken: from a manifest's `time` cells, or from the names of cropped frames."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from operator import attrgetter
from pathlib import PurePosixPath

import numpy as np

from reidbench._util.progress import notice
from reidbench.data.dataset import Entry, grouped
from reidbench.errors import UserError

NOMINAL_FRAME_RATE = 30.0  # assumed where only frame numbers are known
_DAY, _HOUR = 86_400, 3_600
_EPOCH = date(1970, 1, 1)
_SERIAL_EPOCH = 25_569  # the number that a spreadsheet gives to that day
_SERIAL_DATES = 36_526, 54_789  # its numbers for the years 2000 to 2049
_SHORTEST_FRAME = 0.001  # seconds; no camera that films people is faster
_SHORTEST_USUAL_FRAME = 0.008  # seconds, at a little over 120 frames a second
# The last and the first five minutes of a clock that starts again: at midnight, or at one o'clock.
_CLOCK_RESTARTS = ((_DAY - 300, _DAY), (0, 300)), ((13 * _HOUR - 300, 13 * _HOUR), (_HOUR, _HOUR + 300))
_DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DURATION = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9}(?:\.\d*)?)")
_MOMENT = re.compile(
    r"(?:(?P<date>\d{8}|\d{4}:\d\d:\d\d|(?:\d{1,4}|[a-z]{3,9})(?:[-/. ]+(?:\d{1,4}|[a-z]{3,9})){2})"
    r"(?:[.t_ ]+|$))?"
    r"(?:(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:\.\d*)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)?"
    r" ?(?:z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_MAYBE_THOUSANDS = re.compile(r"0|[1-9]\d{0,2}(,\d{3})*")
_CROP_NAME = re.compile(r"(?P<track>(?P<clip>.+)_-?\d+)_(?P<frame>\d{4,15})")


def read_times(cells: Sequence[str], entries: Sequence[Entry]) -> list[float | None]:
    """Read the `time` cell of each entry as seconds. A cell that is empty or is not a time gives None.

    The column is read as a whole, because one cell does not show whether 05/04 is in April or in May,
    or whether a number counts seconds or days.
    """
    numbers = {cell: _number(cell) for cell in set(cells)}
    texts = [cell for cell, number in numbers.items() if number is None]
    readings = [{cell: _clock_or_date(cell, order) for cell in texts} for order in _DATE_ORDERS]
    columns = [np.array([reading.get(cell, numbers[cell]) for cell in cells], float) for reading in readings]
    if unclear := sorted(cell for cell in texts if len({reading[cell] for reading in readings}) > 1):
        times = _one_reading(columns, entries, unclear[0])
    elif any(time is not None for time in readings[0].values()):
        times = columns[0]
        _check_clock_runs_on(times, entries)
    else:
        times = _from_numbers(columns[0], entries)
    return [None if math.isnan(time) else time for time in times.tolist()]


def refuse_unclear_commas(cells: set[str]) -> None:
    """Refuse times such as 1,200, unless another cell, such as 0,800 or 1,24, shows a decimal comma."""
    with_comma = [cell for cell in cells if "," in cell]
    if with_comma and all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in cells if cell):
        raise UserError(
            f"In the column 'time', the comma in '{min(with_comma)}' could mark decimals or thousands. "
            "Write the numbers with a decimal point and no thousands separator, as in 1.2 or 1200."
        )


def seconds(cell: str) -> float | None:
    """Read one cell alone, with the day first if that is possible. Return None if it is not a time."""
    readings = _number(cell), *(_clock_or_date(cell, order) for order in _DATE_ORDERS)
    return next((time for time in readings if time is not None), None)


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        number = float(cell.replace(",", "."))
        return number if math.isfinite(number) else None
    return None


def _clock_or_date(cell: str, order: str) -> float | None:
    text = " ".join(cell.lower().replace(",", ".").split())
    if text.endswith("s"):
        return _number(text[:-1])
    if duration := _DURATION.fullmatch(text):
        hours, minutes, rest = (float(part or 0) for part in duration.groups())
        return _HOUR * hours + 60 * minutes + rest
    moment = _MOMENT.fullmatch(text)
    if not (moment and (moment["date"] or moment["half"] or moment["second"])):
        return None
    hours, minutes, rest, zone_hours, zone_minutes = (
        float(moment[part] or 0) for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    if hours > (12 if moment["half"] else 24) or minutes >= 60 or rest >= 61:
        return None
    if moment["half"]:
        hours = hours % 12 + (12 if moment["half"] == "p" else 0)
    zone = (_HOUR * zone_hours + 60 * zone_minutes) * (-1 if moment["sign"] == "-" else 1)
    with suppress(ValueError):
        days = (_date(moment["date"], order) - _EPOCH).days if moment["date"] else 0
        return _DAY * days + _HOUR * hours + 60 * minutes - zone + rest
    return None


def _date(text: str, order: str) -> date:
    """`order` counts only where the text leaves it open. Raise ValueError if there is no such day."""
    parts = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\w+", text)
    could_start_with_year = all(len(part) == 2 and part.isdigit() for part in parts)
    if (len(parts[0]) == 4 and parts[0].isdigit()) or (order == "ymd" and could_start_with_year):
        year, month, day = parts
    elif parts[0].isalpha() or (order == "mdy" and not parts[1].isalpha()):
        month, day, year = parts
    else:
        day, month, year = parts
    month_number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return date(int(year) + (2000 if len(year) <= 2 else 0), month_number, int(day))


def _one_reading(columns: Sequence[np.ndarray], entries: Sequence[Entry], example: str) -> np.ndarray:
    """Choose among the column's readings in each of `_DATE_ORDERS`. Ask if a result could depend on it."""

    def span(times: np.ndarray) -> float:
        return np.nanmax(times) - np.nanmin(times)

    unread = [np.isnan(times).sum() for times in columns]  # a day past the 12th rules out some orders
    readings = [times for times, count in zip(columns, unread, strict=True) if count == min(unread)]
    # A short year seldom comes first. That order counts only if it draws the dates closer together.
    if len(readings) > 1 and readings[-1] is columns[-1] and span(readings[-1]) >= span(readings[0]):
        readings.pop()
    if all(np.array_equal(readings[0], times, equal_nan=True) for times in readings):
        return readings[0]
    if any(_changes_results(readings[0], times, entries) for times in readings[1:]):
        raise UserError(
            f"In the column 'time', the order of day, month and year in '{example}' is not clear, and the "
            "result depends on it. Write the dates with the whole year first, as in 2026-04-05 10:00:01."
        )
    # The true dates are unknown and must not be shown, so the times count from the first midnight.
    times = min(readings, key=span)
    return (times - np.nanmin(times) // _DAY * _DAY).round(6)


def _changes_results(times: np.ndarray, others: np.ndarray, entries: Sequence[Entry]) -> bool:
    """Results depend on the order of a person's images, and on the time between those that are close."""
    for rows in _timed_rows(times, entries):
        steps, other_steps = (np.diff(reading[rows]).clip(-_HOUR, _HOUR) for reading in (times, others))
        if not np.allclose(steps, other_steps, atol=_SHORTEST_FRAME):
            return True
    return False


def _from_numbers(numbers: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    """Numbers are seconds, unless they are a spreadsheet's dates or times of day, which count days."""
    known = numbers[~np.isnan(numbers)]
    are_dates = ((_SERIAL_DATES[0] <= known) & (known < _SERIAL_DATES[1])).all()
    if not (are_dates or ((known >= 0) & (known < 1)).all()):
        return numbers
    from_days = ((numbers - (_SERIAL_EPOCH if are_dates else 0)) * _DAY).round(3)
    tracks = _timed_rows(numbers, entries, "modality", "track")
    steps = np.concatenate([[], *(np.diff(numbers[rows]) for rows in tracks)])
    shortest = steps[steps > 0].min(initial=np.inf)
    if shortest < 0.9 * _SHORTEST_FRAME:
        notice("The column 'time' is read as a spreadsheet's days, since no camera is that fast in seconds.")
        _check_clock_runs_on(from_days, entries)
        return from_days
    is_finer_than_milliseconds = (known != known.round(3)).any()
    could_be_days = is_finer_than_milliseconds and (are_dates or shortest < _SHORTEST_USUAL_FRAME)
    if could_be_days and _changes_results(numbers, from_days, entries):
        raise UserError(
            f"In the column 'time', is {known[0]} a number of seconds, or of a spreadsheet's days? The "
            "result depends on it. For days, format the column as 2026-04-05 10:00:01 and save it again. For "
            f"seconds, write the unit in any one cell, as in '{known[0]} s'."
        )
    return numbers


def _check_clock_runs_on(times: np.ndarray, entries: Sequence[Entry]) -> None:
    """Without a date, the frames after midnight would be put a day before those that they follow."""
    for rows in _timed_rows(times, entries):
        for sides in _CLOCK_RESTARTS:
            if all(((start <= times[rows]) & (times[rows] < end)).any() for start, end in sides):
                raise UserError(
                    f"In the column 'time', the clock may start again while '{entries[rows[0]].identity}' is "
                    "in view, so the order of their images is not clear. Write each time with its date and "
                    "on the 24-hour clock, as in 2026-04-05 23:59:59."
                )


def _timed_rows(times: np.ndarray, entries: Sequence[Entry], *more: str) -> Iterable[list[int]]:
    """Group the rows that have a time by identity, camera and `more` columns, each in order of time."""
    key = attrgetter("identity", "camera", *more)
    in_order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))].tolist()
    return grouped((key(entries[row]), row) for row in in_order).values()


def with_tracks_from_names(
    entries: Sequence[Entry], frame_rates: Mapping[str, float] | None = None
) -> list[Entry]:
    """Give a track and a time to aligned crops that are named `<clip>_<track>_<frame>`, like their pair.

    `data import` names the clip after the camera. Other names could hold other numbers, so they count only
    where all the images of one person in one camera agree on the track. `frame_rates` are by camera.
    """
    names = [_crop_name(entry) for entry in entries]
    tracks = defaultdict(set)
    for entry, name in zip(entries, names, strict=True):
        tracks[entry.identity, entry.camera].add(name and name["track"])
    dated = []
    for entry, name in zip(entries, names, strict=True):
        if name and (name["clip"] == entry.camera or len(tracks[entry.identity, entry.camera]) == 1):
            rate = (frame_rates or {}).get(entry.camera, NOMINAL_FRAME_RATE)
            time = round((int(name["frame"]) - 1) / rate, 6) if entry.time is None else entry.time
            entry = entry._replace(track=name["track"], time=time)
        dated.append(entry)
    return dated


def _crop_name(entry: Entry) -> re.Match[str] | None:
    name = _CROP_NAME.fullmatch(entry.pair)
    return name if name and PurePosixPath(entry.path).stem == entry.pair else None
