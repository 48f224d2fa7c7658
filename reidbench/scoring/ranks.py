"""The ranks of a trial's true matches, from which all metrics are computed and which records store."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, get_args
from weakref import WeakValueDictionary

import numpy as np

from reidbench._util.hashing import digest
from reidbench.errors import UserError
from reidbench.protocol.rules import Level
from reidbench.protocol.scenery import QUERY_KINDS
from reidbench.protocol.trial import starts_of
from reidbench.scoring.matches import MAX_MATCHES
from reidbench.scoring.validation import refuse_out_of_memory

MAX_GALLERY = 50_000_000
MAX_QUERIES = 10_000_000
_QUERY_COUNTS = ("kept_images", "kept_identities", "identity_ranks", "identity_ties", "match_counts")
_CLOSED_SET_ARRAYS = ("identities", "cameras", *_QUERY_COUNTS, "match_ranks", "match_ties", "match_cameras")
_MOST_JOINED_MATCHES = 1 << 16
_CONTROLS: WeakValueDictionary[str, TrialRanks] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class TrialRanks:
    """The ranks of one trial's true matches.

    A rank is 1 plus the number of gallery items that are strictly nearer and not excluded. A tie's size
    includes the item itself.
    """

    fold: int
    trial: int
    level: Level  # what CMC counts
    skipped: int  # queries with no true match that do not count as absent; they are in none of the arrays
    # One value for each query:
    identities: np.ndarray  # text
    cameras: np.ndarray  # text; a probe set's cameras are joined by "+"
    kept_images: np.ndarray  # the size of its gallery, after exclusions
    kept_identities: np.ndarray
    identity_ranks: np.ndarray
    identity_ties: np.ndarray
    match_counts: np.ndarray
    # One value for each true match, by query and then by rank:
    match_ranks: np.ndarray
    match_ties: np.ndarray
    match_cameras: np.ndarray  # text
    # Only in an open-set trial:
    match_distances: np.ndarray = field(default_factory=lambda: np.empty(0))  # each query's least to a match
    absent_identities: np.ndarray = field(default_factory=lambda: np.empty(0, str))  # of each absent query
    absent_distances: np.ndarray = field(default_factory=lambda: np.empty(0))  # its least to the gallery
    # What is known only where the trial was drawn from a data set:
    ranks_tracks: bool = field(default=False, compare=False)  # the gallery holds tracks, not images
    kinds: Mapping[str, int] = field(default_factory=dict, compare=False)  # queries, by `QUERY_KINDS`
    by_modality: Mapping[str, TrialRanks] = field(default_factory=dict, compare=False)  # if a side mixes them
    control: TrialRanks | None = field(default=None, compare=False)  # the background's ranks in this trial

    def __len__(self) -> int:
        return len(self.identities)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrialRanks) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name))
            for each in fields(self)
            if each.compare
        )

    @cached_property
    def match_starts(self) -> np.ndarray:
        """Query i's matches are those from match_starts[i] to match_starts[i + 1]."""
        return starts_of(self.match_counts)

    @property
    def list_length(self) -> int:
        """The length of the longest list that CMC counts along."""
        return int((self.kept_identities if self.level == "identity" else self.kept_images).max())

    @cached_property
    def tie_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """For each run of one query's matches that share a rank: its first match, and how many it holds."""
        opens = np.ones(len(self.match_ranks), bool)
        opens[1:] = self.match_ranks[1:] != self.match_ranks[:-1]
        opens[self.match_starts[:-1]] = True
        firsts = np.flatnonzero(opens)
        return firsts, np.concatenate([firsts[1:], [len(opens)]]) - firsts

    def all_tied(self) -> TrialRanks:
        """The ranks that a constant method gets in this trial."""
        return replace(
            self,
            identity_ranks=np.ones_like(self.identity_ranks),
            identity_ties=self.kept_identities,
            match_ranks=np.ones_like(self.match_ranks),
            match_ties=np.repeat(self.kept_images, self.match_counts),
            match_distances=np.zeros_like(self.match_distances),
            absent_distances=np.zeros_like(self.absent_distances),
        )

    def to_dict(self) -> dict[str, Any]:
        identity_names, identities = np.unique(self.identities, return_inverse=True)
        all_cameras = np.concatenate([self.cameras, self.match_cameras])
        camera_names, cameras = np.unique(all_cameras, return_inverse=True)
        gaps = np.diff(self.match_ranks, prepend=0)  # small numbers compress better than ranks
        firsts = self.match_starts[:-1]
        gaps[firsts] = self.match_ranks[firsts]
        per_query = [identities, cameras[: len(self)], *(getattr(self, name) for name in _QUERY_COUNTS)]
        optional = {
            "open_set": len(self.match_distances) and self._open_set_dict(),
            "ranks_tracks": self.ranks_tracks,
            "kinds": dict(self.kinds),
            "by_modality": {name: part.to_dict() for name, part in self.by_modality.items()},
            "control": self.control and self.control.to_dict(),
        }
        return {
            "fold": self.fold,
            "trial": self.trial,
            "level": self.level,
            "skipped": self.skipped,
            "identities": identity_names.tolist(),
            "cameras": camera_names.tolist(),
            "queries": _packed(per_query),
            "matches": _packed([gaps, self.match_ties, cameras[len(self) :]]),
        } | {name: value for name, value in optional.items() if value}

    def _open_set_dict(self) -> dict[str, Any]:
        distances = np.concatenate([self.match_distances, self.absent_distances]).astype("<f8")
        halves = distances.view("<u4").reshape(-1, 2).T
        return {"absent": self.absent_identities.tolist(), "distances": _packed(list(halves))}

    @classmethod
    @refuse_out_of_memory()
    def from_dict(cls, stored: Any) -> TrialRanks:
        try:
            identities, cameras, *counts = _unpacked(stored["queries"], 2 + len(_QUERY_COUNTS), MAX_QUERIES)
            per_query = dict(zip(_QUERY_COUNTS, counts, strict=True))
            sizes = per_query["match_counts"]
            gaps, ties, match_cameras = _unpacked(stored["matches"], 3, min(int(sizes.sum()), MAX_MATCHES))
            if sizes.sum() != len(gaps) or not sizes.all():
                raise ValueError("the queries and the matches do not agree in number")
            camera_names, climbed = _names(stored["cameras"]), starts_of(gaps)
            parts = stored.get("by_modality", {})
            ranks = cls(
                fold=stored["fold"],
                trial=stored["trial"],
                level=stored["level"],
                skipped=stored["skipped"],
                identities=_names(stored["identities"])[identities],
                cameras=camera_names[cameras],
                match_ranks=climbed[1:] - np.repeat(climbed[starts_of(sizes)[:-1]], sizes),
                match_ties=ties,
                match_cameras=camera_names[match_cameras],
                ranks_tracks=stored.get("ranks_tracks") is True,
                kinds=dict(stored.get("kinds", {})),
                by_modality={name: cls.from_dict(part) for name, part in parts.items()},
                control=_control_from(stored["control"]) if "control" in stored else None,
                **per_query,
                **(_open_set_arrays(stored["open_set"], len(sizes)) if "open_set" in stored else {}),
            )
            ranks._check()
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error) as error:
            raise UserError(
                f"The stored ranks are damaged ({type(error).__name__}: {error}). "
                "Restore the record, or run it again."
            ) from error
        return ranks

    def _check(self) -> None:
        numbers = (self.fold, self.trial, self.skipped)
        if self.level not in get_args(Level) or any(type(n) is not int or n < 0 for n in numbers):
            raise ValueError("the fold, trial, level or skipped count is not valid")
        counts = self.kinds.values()
        if self.kinds.keys() - QUERY_KINDS or any(type(n) is not int or n < 0 for n in counts):
            raise ValueError("the kinds of query are not valid")
        if self.kinds and sum(counts) != len(self):
            raise ValueError("the kinds of query do not add up to the queries")
        if self.control and not (
            np.array_equal(self.control.identities, self.identities)
            and np.array_equal(self.control.absent_identities, self.absent_identities)
        ):
            raise ValueError("the control has other queries")
        firsts, held = self.tie_groups
        ranks, ties = self.match_ranks[firsts], self.match_ties[firsts]
        opens_query = np.zeros(len(firsts), bool)
        opens_query[firsts.searchsorted(self.match_starts[:-1])] = True
        conditions = (
            self.kept_images <= MAX_GALLERY,
            self.kept_identities <= self.kept_images,
            self.identity_ranks >= 1,
            self.identity_ties >= 1,
            self.identity_ranks <= ranks[opens_query],
            self.identity_ranks + self.identity_ties - 1 <= self.kept_identities,
            self.match_ranks + self.match_ties - 1 <= np.repeat(self.kept_images, self.match_counts),
            self.match_ties == np.repeat(ties, held),
            held <= ties,
            opens_query[1:] | (ranks[1:] >= ranks[:-1] + ties[:-1]),
        )
        if not np.concatenate(conditions).all():
            raise ValueError("no ranking could give these ranks and tie sizes")


def _control_from(stored: Any) -> TrialRanks:
    """Every record of a board stores the same control, so those that are open at once share one copy."""
    key = digest(stored)
    control = _CONTROLS.get(key)
    if control is None:
        control = _CONTROLS[key] = TrialRanks.from_dict(stored)
    return control


def joined(trials: Sequence[TrialRanks]) -> Sequence[TrialRanks]:
    """Put small trials' ranks end to end, so that work on each query takes one NumPy call for all."""
    first, matches = trials[0], sum(len(trial.match_ranks) for trial in trials)
    if len(trials) == 1 or matches > _MOST_JOINED_MATCHES or len({trial.level for trial in trials}) > 1:
        return trials
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(trial, name) for trial in trials]) for name in _CLOSED_SET_ARRAYS
    }
    return [TrialRanks(first.fold, first.trial, first.level, skipped=0, **arrays)]


def _open_set_arrays(stored: Any, mated: int) -> dict[str, Any]:
    absent = _names(stored["absent"])
    halves = _unpacked(stored["distances"], 2, mated + len(absent))
    distances = np.ascontiguousarray(halves.T, "<u4").view("<f8").ravel()
    if len(distances) != mated + len(absent) or not np.isfinite(distances).all():
        raise ValueError("the open-set distances are not one number for each query")
    of_mated, of_absent = np.split(distances, [mated])
    return {"match_distances": of_mated, "absent_identities": absent, "absent_distances": of_absent}


def _names(stored: Any) -> np.ndarray:
    if not (isinstance(stored, list) and set(map(type, stored)) <= {str}):
        raise ValueError("the identities and cameras must be lists of text")
    return np.array(stored, str)


def _packed(columns: list[np.ndarray]) -> str:
    """Compress columns as little-endian uint32, grouped by byte, since the high bytes are mostly zero."""
    planes = np.stack(columns).astype("<u4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 6)).decode()


def _unpacked(text: str, columns: int, most_rows: int) -> np.ndarray:
    reader = zlib.decompressobj()
    data = reader.decompress(base64.b64decode(text, validate=True), 4 * columns * most_rows + 1)
    if not (reader.eof and data):
        raise ValueError("a table is empty, cut short or too large")
    values = np.frombuffer(data, np.uint8).reshape(4, -1).T.copy().view("<u4")
    return values.reshape(columns, -1).astype(np.int64)
