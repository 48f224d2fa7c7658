"""Recognise a manifest's columns under other names, such as `subset` for `split`.

A column is read in place of an absent one only if its name or its cells say what it is. In doubt, the user
is asked.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from reidbench.data.times import seconds
from reidbench.errors import UserError

_NAME_SUFFIXES = r"(ids?|idx|index|key|no|nr|num|number|name|label|code|path|file|filename|filepath|s)?"
_SPLIT_NAMES = r".*(split|set|partition|phase|fold|stage|usage|group|mode|role|train|test).*"
_TRAINING_WORDS = {"train", "training", "trainval", "val", "valid", "validation", "dev"}
_SPLIT_WORDS = _TRAINING_WORDS | {"test", "testing", "eval", "evaluation", "query", "probe", "gallery"}


class Column(NamedTuple):
    """An extra column, beside each row's identity, modality and camera."""

    name: str
    cells: Sequence[str]
    labels: Sequence[tuple[str, str | None, str]]

    def is_named(self, pattern: str) -> bool:
        return bool(re.fullmatch(f"({pattern}){_NAME_SUFFIXES}", re.sub(r"[\W_]", "", self.name)))

    def matches(self, pattern: str) -> list[bool]:
        """Whether each cell that is not empty matches."""
        return [bool(re.fullmatch(pattern, cell, re.IGNORECASE)) for cell in set(self.cells) if cell]

    def joins_twins(self, keys: Iterable[Hashable]) -> bool:
        """Whether equal keys join one visible and one infrared image of one person, and nothing else."""
        groups = defaultdict(list)
        for key, cell, (identity, modality, _) in zip(keys, self.cells, self.labels, strict=True):
            if cell:
                groups[key].append((identity, modality))
        joined = [rows for rows in groups.values() if len(rows) > 1]
        if not all(len(rows) == 2 and rows[0][0] == rows[1][0] and rows[0] != rows[1] for rows in joined):
            return False
        # With one pair for each person, any attribute of a person would look like a pair key.
        people = {rows[0][0] for rows in joined}
        return 2 * len(joined) > len(groups) and (len(joined) > len(people) or people == {""})


class _Ambiguous(Exception):
    """The column may be the missing one, but cannot be read as it is."""


def _looks_like_split(column: Column) -> bool:
    words = {cell.lower() for cell in column.cells} - {""}
    if words & _TRAINING_WORDS and column.is_named(_SPLIT_NAMES):
        return True
    if words & _TRAINING_WORDS and len(words & _SPLIT_WORDS) > 1:
        if words <= _SPLIT_WORDS:
            return True
        raise _Ambiguous("holds train, val or test")
    is_coded = len(words) > 1 and not words & _SPLIT_WORDS
    if is_coded and column.is_named(r"(data|traintest)?split|partition|(is|for|in)?(train|training|test)"):
        raise _Ambiguous("holds train, val or test")
    if is_coded and column.is_named("(sub)?set") and words <= {"0", "1", "2", "tr", "te", "va", "trn", "tst"}:
        raise _Ambiguous("holds train, val or test")
    return False


def _looks_like_pair(column: Column) -> bool:
    if column.is_named("(image|img|frame)?(pair|twin)"):
        return True
    if column.joins_twins(column.cells):
        if 1 in Counter(filter(None, column.cells)).values():
            raise _Ambiguous("gives the two images of one instant the same key")
        return True
    if column.is_named("frame|time|timestamp|instant"):
        rows = list(zip(column.cells, column.labels, strict=True))
        by_person = ((cell, identity) for cell, (identity, _, _) in rows)
        by_view = ((cell, identity, camera) for cell, (identity, _, camera) in rows)
        if column.joins_twins(by_person) or column.joins_twins(by_view):
            raise _Ambiguous("gives the two images of one instant a key that no other image has")
    return False


def _looks_like_camera(column: Column) -> bool:
    is_misspelt = bool(get_close_matches(column.name, ["camera"], cutoff=0.8))
    if column.is_named("cam|camera|cid") or is_misspelt:
        return True
    return _all_or_ask(column.matches(r"cam(era)?[ _-]?\d+"), "names each image's camera")


def _all_or_ask(matches: list[bool], question: str) -> bool:
    if any(matches) and not all(matches):
        raise _Ambiguous(question)
    return all(matches)


def _holds_files(column: Column) -> bool:
    return any(column.matches(r".+\.[a-z]{3,4}"))


def _looks_like_mask(column: Column) -> bool:
    if not _holds_files(column):
        return False
    if column.is_named("(person|seg|segmentation)?mask"):
        return True
    return _all_or_ask(column.matches(r"(.*[/\\])?masks?[/\\].+"), "holds the path of each image's mask")


def _looks_like_segmentation(column: Column) -> bool:
    return column.is_named("segmentation") and _holds_files(column) and not _looks_like_mask(column)


def _looks_like_track(column: Column) -> bool:
    return column.is_named("track|tracklet")


def _looks_like_time(column: Column) -> bool:
    if not column.is_named("time|timestamp|second|timesec"):
        return False
    return _all_or_ask(
        [seconds(cell) is not None for cell in set(column.cells) if cell], "holds each image's time"
    )


# `pair` comes after `mask`, since a mask path that twins share would also look like a pair key.
_RECOGNISERS = {
    "split": _looks_like_split,
    "camera": _looks_like_camera,
    "mask": _looks_like_mask,
    "segmentation": _looks_like_segmentation,
    "track": _looks_like_track,
    "pair": _looks_like_pair,
    "time": _looks_like_time,
}


def find_substitutes(manifest: str, absent: Sequence[str], extra: Sequence[Column]) -> Mapping[str, str]:
    """Map absent columns to the extra columns that clearly hold their data. Raise if that is unclear."""
    found: dict[str, str] = {}
    for role in (role for role in _RECOGNISERS if role in absent):
        otherwise = f"If not, add an empty column '{role}'."
        candidates, doubts = [], []
        for column in extra:
            try:
                if column.name not in found.values() and any(column.cells) and _RECOGNISERS[role](column):
                    candidates.append(column)
            except _Ambiguous as unclear:
                doubts.append(
                    f"Does '{column.name}' play that part? If so, add a column '{role}' that {unclear}."
                )
        candidates = [column for column in candidates if role in column.name] or candidates
        if len({tuple(column.cells) for column in candidates}) > 1:
            names = " or ".join(repr(column.name) for column in candidates)
            doubts = [f"Is it {names}? If so, name that one '{role}'."]
        elif candidates:
            found[role], doubts = candidates[0].name, []
        if doubts:
            raise UserError(f"{manifest} has no column '{role}'. {doubts[0]} {otherwise}")
    return found
