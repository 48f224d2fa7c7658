"""Find out when images were taken: from a manifest's `time` cells, or from the names of cropped frames."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from operator import attrgetter
from pathlib import PurePosixPath

import numpy as np

from reidbench.data.dataset import Entry
from reidbench.errors import UserError

NOMINAL_FRAME_RATE = 30.0  # assumed where only frame numbers are known
_DAY, _HOUR = 86_400, 3_600
_EPOCH = date(1970, 1, 1)
_SERIAL_EPOCH = 25_569  # the number that a spreadsheet gives to that day
_SHORTEST_FRAME = 0.001  # seconds; images that lie closer together than this are timed in days
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DURATION = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9}(?:\.\d*)?)")
_MOMENT = re.compile(
    r"(?:(?P<date>\d{8}|\d{4}:\d\d:\d\d|(?:\d{1,4}|[a-z]{3,9})(?:[-/. ]+(?:\d{1,4}|[a-z]{3,9})){2})"
    r"(?:[.t_ ]+|$))?"
    r"(?:(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:\.\d*)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)?"
    r" ?(?:z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_CROP_NAME = re.compile(r"(?P<track>(?P<clip>.+)_-?\d+)_(?P<frame>\d{4,15})")


def read_times(cells: Sequence[str], entries: Sequence[Entry]) -> list[float | None]:
    """Read the `time` cell of each entry as seconds. A cell that is empty or is not a time gives None.

    The column is read as a whole, because one cell does not show whether 05/04 is in April or in May,
    or whether a number counts seconds or days.
    """
    numbers = {cell: _number(cell) for cell in set(cells)}
    texts = [cell for cell, number in numbers.items() if number is None]
    day_first, month_first = (
        {cell: _clock_or_date(cell, order) for cell in texts} for order in (True, False)
    )
    known = numbers | day_first
    times = np.array([known[cell] for cell in cells], float)
    if unclear := sorted(cell for cell in texts if day_first[cell] != month_first[cell]):
        known = numbers | month_first
        times = _one_reading(times, np.array([known[cell] for cell in cells], float), entries, unclear[0])
    elif all(time is None for time in day_first.values()):
        times = _from_serial_dates(times, entries)
    return [None if math.isnan(time) else time for time in times.tolist()]


def seconds(cell: str) -> float | None:
    """Read one cell alone, with the day first if that is possible. Return None if it is not a time."""
    readings = _number(cell), _clock_or_date(cell, day_first=True), _clock_or_date(cell, day_first=False)
    return next((time for time in readings if time is not None), None)


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        number = float(cell.replace(",", "."))
        return number if math.isfinite(number) else None
    return None


def _clock_or_date(cell: str, day_first: bool) -> float | None:
    text = " ".join(cell.lower().replace(",", ".").split())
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
        days = (_date(moment["date"], day_first) - _EPOCH).days if moment["date"] else 0
        return _DAY * days + _HOUR * hours + 60 * minutes - zone + rest
    return None


def _date(text: str, day_first: bool) -> date:
    """Raise ValueError if there is no such day."""
    parts = [text[:4], text[4:6], text[6:]] if text.isdigit() else re.findall(r"\w+", text)
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    elif parts[0].isalpha() or not (day_first or parts[1].isalpha()):
        month, day, year = parts
    else:
        day, month, year = parts
    month_number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return date(int(year) + (2000 if len(year) <= 2 else 0), month_number, int(day))


def _one_reading(
    day_first: np.ndarray, month_first: np.ndarray, entries: Sequence[Entry], example: str
) -> np.ndarray:
    """Choose between the two orders of day and month. Ask if a result could depend on the choice."""
    readings = day_first, month_first
    unread = [np.isnan(times) for times in readings]
    if not np.array_equal(*unread):  # a day past the 12th settles it
        return readings[int(unread[1].sum() < unread[0].sum())]
    for rows in _timed_rows(day_first, entries, attrgetter("identity", "camera")):
        # Results depend on the order of a person's images, and on the time between those that are close.
        steps, others = [np.diff(times[rows]).clip(-_HOUR, _HOUR) for times in readings]
        if not np.allclose(steps, others, atol=_SHORTEST_FRAME):
            raise UserError(
                f"In the column 'time', '{example}' can be read with the day or with the month first, and "
                "the result depends on which. Write the dates with the year first, as in 2026-04-05 10:00:01."
            )
    # The true dates are unknown and must not be shown, so the times count from the first midnight.
    times = min(readings, key=lambda times: np.nanmax(times) - np.nanmin(times))
    return (times - np.nanmin(times) // _DAY * _DAY).round(6)


def _from_serial_dates(numbers: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    """Convert numbers that count days, as a spreadsheet's dates and times do. Leave seconds as they are."""
    sequences = _timed_rows(numbers, entries, attrgetter("identity", "camera", "modality"))
    steps = np.concatenate([[], *(np.diff(numbers[rows]) for rows in sequences)])
    if not steps.any() or np.median(steps[steps > 0]) >= 0.9 * _SHORTEST_FRAME:
        return numbers
    return ((numbers - (_SERIAL_EPOCH if np.nanmin(numbers) > _SERIAL_EPOCH else 0)) * _DAY).round(3)


def _timed_rows(
    times: np.ndarray, entries: Sequence[Entry], key: Callable[[Entry], Hashable]
) -> list[list[int]]:
    """Group the rows that have a time by `key`, with each group in order of time."""
    groups = defaultdict(list)
    for row in np.argsort(times)[: np.count_nonzero(~np.isnan(times))].tolist():
        groups[key(entries[row])].append(row)
    return list(groups.values())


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
