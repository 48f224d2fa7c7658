"""Recognise a manifest's columns under other names, such as `subset` for `split`.

A column is read in place of an absent one only if its name or its cells say what it is. In doubt, the user
is asked.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Literal, NamedTuple

from reidbench.data.dataset import grouped
from reidbench.data.times import seconds
from reidbench.errors import UserError

_NAME_SUFFIXES = r"(ids?|idx|index|key|no|nr|num|number|name|label|code|path|file|filename|filepath|s)?"
_SPLIT_NAMES = r".*(split|set|partition|phase|fold|stage|usage|group|mode|role|train|test).*"
_TRAINING_WORDS = {"train", "training", "trainval", "val", "valid", "validation", "dev"}
_SPLIT_WORDS = _TRAINING_WORDS | {"test", "testing", "eval", "evaluation", "query", "probe", "gallery"}
_SPLIT_CODES = {"0", "1", "2", "tr", "te", "va", "trn", "tst"}
# What each column holds. `pair` comes after `mask`, since a mask that twins share would look like a pair key.
_ROLES = {
    "split": "holds train, val or test",
    "camera": "names each image's camera",
    "mask": "holds the path of each image's mask",
    "segmentation": "holds the path of each image's segmentation",
    "track": "names each image's track",
    "pair": "gives the two images of one instant a key that no other image has",
    "time": "holds each image's time",
}

Answer = bool | Literal["ask"]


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
        keyed = zip(keys, self.cells, self.labels, strict=True)
        groups = grouped((key, (identity, modality)) for key, cell, (identity, modality, _) in keyed if cell)
        joined = [rows for rows in groups.values() if len(rows) > 1]
        if not all(len(rows) == 2 and rows[0][0] == rows[1][0] and rows[0] != rows[1] for rows in joined):
            return False
        # With one pair for each person, any attribute of a person would look like a pair key.
        people = {rows[0][0] for rows in joined}
        return 2 * len(joined) > len(groups) and (len(joined) > len(people) or people == {""})


def _all_or_ask(matches: list[bool]) -> Answer:
    return any(matches) and (all(matches) or "ask")


def _is_split(column: Column) -> Answer:
    words = {cell.lower() for cell in column.cells} - {""}
    if words & _TRAINING_WORDS:
        if column.is_named(_SPLIT_NAMES):
            return True
        return len(words & _SPLIT_WORDS) > 1 and (words <= _SPLIT_WORDS or "ask")
    is_flag = column.is_named(r"(data|traintest)?split|partition|(is|for|in)?(train|training|test)")
    is_coded = is_flag or (column.is_named("(sub)?set") and words <= _SPLIT_CODES)
    return is_coded and len(words) > 1 and not words & _SPLIT_WORDS and "ask"


def _is_pair(column: Column) -> Answer:
    if column.is_named("(image|img|frame)?(pair|twin)"):
        return True
    if column.joins_twins(column.cells):
        return _all_or_ask([count == 2 for count in Counter(filter(None, column.cells)).values()])
    if not column.is_named("frame|time|timestamp|instant"):
        return False
    rows = list(zip(column.cells, column.labels, strict=True))
    by_person = ((cell, identity) for cell, (identity, _, _) in rows)
    by_view = ((cell, identity, camera) for cell, (identity, _, camera) in rows)
    return (column.joins_twins(by_person) or column.joins_twins(by_view)) and "ask"


def _holds(role: str, column: Column) -> Answer:
    """Whether the column holds the data of the absent column `role`."""
    if role == "split":
        return _is_split(column)
    if role == "pair":
        return _is_pair(column)
    if role == "track":
        return column.is_named("track|tracklet")
    if role == "camera":
        is_named = column.is_named("cam|camera|cid") or get_close_matches(column.name, [role], cutoff=0.8)
        return bool(is_named) or _all_or_ask(column.matches(r"cam(era)?[ _-]?\d+"))
    if role == "time":
        is_time = (seconds(cell) is not None for cell in set(column.cells) if cell)
        return column.is_named("time|timestamp|second|timesec") and _all_or_ask(list(is_time))
    if not any(column.matches(r".+\.[a-z]{3,4}")):  # masks and segmentations are files
        return False
    in_mask_folder = _all_or_ask(column.matches(r"(.*[/\\])?masks?[/\\].+"))
    is_mask = column.is_named("(person|seg|segmentation)?mask") or in_mask_folder
    return is_mask if role == "mask" else column.is_named(role) and not is_mask


def find_substitutes(manifest: str, absent: Sequence[str], extra: Sequence[Column]) -> Mapping[str, str]:
    """Map absent columns to the extra columns that clearly hold their data. Raise if that is unclear."""
    found: dict[str, str] = {}
    for role in (role for role in _ROLES if role in absent):
        unused = [column for column in extra if column.name not in found.values() and any(column.cells)]
        answers = {column.name: _holds(role, column) for column in unused}
        candidates = [column for column in unused if answers[column.name] is True]
        candidates = [column for column in candidates if role in column.name] or candidates
        unclear = [name for name, answer in answers.items() if answer == "ask"]
        missing, otherwise = f"{manifest} has no column '{role}'.", f"If not, add an empty column '{role}'."
        if len({tuple(column.cells) for column in candidates}) > 1:
            names = " or ".join(repr(column.name) for column in candidates)
            raise UserError(f"{missing} Is it {names}? If so, name that one '{role}'. {otherwise}")
        if candidates:
            found[role] = candidates[0].name
        elif unclear:
            answer = f"If so, add a column '{role}' that {_ROLES[role]}."
            raise UserError(f"{missing} Does '{unclear[0]}' play that part? {answer} {otherwise}")
    return found
