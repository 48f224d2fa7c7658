"""The ground truth of a trial: its labels, each query's true matches, and the images excluded for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.names import listed, natural_order
from reidbench.errors import UserError
from reidbench.protocol.rules import Rule
from reidbench.protocol.scenery import QUERY_KINDS
from reidbench.protocol.trial import Trial, spans, starts_of

MAX_MATCHES = 30_000_000  # pairs of a probe and a gallery image of its identity, in one trial
MAX_FOLD_MATCHES = 10 * MAX_MATCHES  # the ranks of all trials are held together


class Labels(NamedTuple):
    """One kind of label (identity, camera or pair key) of the probes and the gallery, numbered together."""

    names: np.ndarray  # sorted text
    probes: np.ndarray  # for each row of the distances, an index into names
    gallery: np.ndarray  # and for each column

    def code(self, name: str | None) -> int:
        """Return the index of a label, or −1 if no image has it."""
        found = np.flatnonzero(self.names == name)
        return int(found[0]) if len(found) else -1

    def subset(self, rows: np.ndarray, columns: np.ndarray) -> "Labels":
        return Labels(self.names, self.probes[rows], self.gallery[columns])


def numbered(probes: np.ndarray, gallery: np.ndarray, kind: str) -> Labels:
    """Number the probes' and the gallery's labels together. `kind`, such as "ids", is for messages."""
    probe_names, probe_codes = distinct_text(probes, f"query_{kind}")
    gallery_names, gallery_codes = distinct_text(gallery, f"gallery_{kind}")
    names = np.union1d(probe_names, gallery_names)
    of_probes, of_gallery = names.searchsorted(probe_names), names.searchsorted(gallery_names)
    return Labels(names, of_probes[probe_codes], of_gallery[gallery_codes])


def distinct_text(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels as text, and each value's index among them. 7, 7.0 and "7" are one label."""
    if values.dtype.kind == "O":
        values = np.array([_as_text(value, name, row) for row, value in enumerate(values.tolist())], str)
    if values.dtype.kind == "f":  # MATLAB stores whole numbers so
        exact = 2.0 ** min(np.finfo(values.dtype).nmant + 1, 63)
        whole = (np.abs(values) < exact) & (values == np.round(values))
        if not whole.all():
            row = int(np.argmin(whole))
            raise _no_label(values[row], name, row)
        values = values.astype(np.int64)
    if values.dtype.kind not in "iuUS":
        raise UserError(f"{name} holds {values.dtype} values. Labels must be whole numbers or text.")
    distinct, codes = np.unique(values, return_inverse=True)
    if distinct.dtype.kind == "U":
        _check_characters(distinct, name)
    if distinct.dtype.kind == "S":
        distinct = np.char.decode(distinct, "utf-8", "backslashreplace")
    return np.array([str(label) for label in distinct.tolist()], str), codes


def _as_text(value: Any, name: str, row: int) -> str:
    """Convert one label of a mixed column to text. NaN, pandas' missing value, is refused."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float | np.floating) and abs(float(value)) < 2**53 and value % 1 == 0:
        return str(int(value))
    if isinstance(value, str | Integral | PurePath):
        return str(value)
    raise _no_label(value, name, row)


def _no_label(value: Any, name: str, row: int) -> UserError:
    return UserError(f"{name}[{row}] is {value!s:.80}. Labels must be exact whole numbers, or text.")


def _check_characters(labels: np.ndarray, name: str) -> None:
    """Refuse code points that are not Unicode, which NumPy's text arrays can hold.

    U+DC80 to U+DCFF are allowed, because Python uses them for undecodable bytes in file names.
    """
    points = np.frombuffer(labels.tobytes(), labels.dtype.byteorder + "u4")
    is_stray = (points >= 0xD800) & (points <= 0xDFFF) & ((points < 0xDC80) | (points > 0xDCFF))
    if ((points > 0x10FFFF) | is_stray).any():
        raise UserError(f"{name} holds characters that are not Unicode. Make the labels again.")


@dataclass(frozen=True)
class GroundTruth:
    """The labels of a distance matrix's rows and columns, and the rule that decides what matches."""

    rule: Rule
    identities: Labels
    cameras: Labels
    pairs: Labels | None = None  # given when aligned twins must not match
    pooling: str = "min"
    # Where the data set is known, these tell what kind each query is. See `Scenery`.
    viewpoints: Labels | None = None
    passages: Labels | None = None
    leaves_gaps: bool = False
    ranks_tracks: bool = False
    open_set: bool = False  # a query whose person is not in the gallery is absent, and not skipped

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.identities.probes), len(self.identities.gallery)

    def subset(self, rows: np.ndarray, columns: np.ndarray) -> "GroundTruth":
        labels = {name: value for name, value in vars(self).items() if isinstance(value, Labels)}
        return replace(self, **{name: value.subset(rows, columns) for name, value in labels.items()})  # type: ignore[arg-type]


def check_match_counts(trials: Sequence[Trial], truth: GroundTruth) -> None:
    """Refuse trials whose true matches would not fit in memory."""
    identities, total = truth.identities, 0
    is_kept = identities.names != truth.rule.junk
    for trial in trials:
        sizes = np.bincount(identities.gallery[trial.gallery], minlength=len(is_kept)) * is_kept
        count = int(sizes[identities.probes[trial.probes[trial.starts[:-1]]]].sum())
        if count > MAX_MATCHES:
            raise UserError(
                f"The queries have {count:,} true matches in all, and the limit is {MAX_MATCHES:,}. "
                "Check that the ids are identities, or score fewer queries at a time."
            )
        total += count
    if total > MAX_FOLD_MATCHES:
        raise UserError(
            f"The {len(trials):,} trials have {total:,} true matches in all, and the limit is "
            f"{MAX_FOLD_MATCHES:,}. Lower the protocol's `trials` or `shots`."
        )


class Matches:
    """Each query's true matches and excluded gallery images in one trial.

    Gallery images are numbered by their positions in `columns`. When a query is a set of probes, a gallery
    image that is excluded for any of them is excluded for the whole set.
    """

    def __init__(self, trial: Trial, truth: GroundTruth) -> None:
        self.trial, self._truth = trial, truth
        identities, cameras = truth.identities, truth.cameras
        columns = np.sort(trial.gallery)
        self.columns = columns[identities.gallery[columns] != identities.code(truth.rule.junk)]
        self.gallery_identities = identities.gallery[self.columns].astype(np.int32)
        self.gallery_cameras = cameras.gallery[self.columns]
        self.query_identities = identities.probes[trial.probes[trial.starts[:-1]]]

        query_room, gallery_room = map(cameras.code, truth.rule.same_room or (None, None))
        self.in_room = np.logical_or.reduceat(cameras.probes[trial.probes] == query_room, trial.starts[:-1])
        is_room = self.gallery_cameras == gallery_room
        self.room = np.flatnonzero(is_room)

        queries, places = self._same_identity()
        is_same_room = self.in_room[queries] & is_room[places]
        is_hidden = np.zeros(len(places), bool)
        if truth.rule.excludes_same_camera:
            is_hidden |= self._shared(cameras, queries, places)
        if truth.pairs:
            keyed = truth.pairs.gallery[self.columns[places]] != truth.pairs.code("")
            is_hidden |= keyed & self._shared(truth.pairs, queries, places)
        if trial.hidden is not None:
            is_hidden |= trial.hidden[queries, places]
        is_match, is_excluded = ~(is_hidden | is_same_room), is_hidden & ~is_same_room
        if not is_match.any():
            raise self._no_match_error(any_shared_identity=len(places) > 0)

        count = len(self.query_identities)
        self.match_counts = np.bincount(queries[is_match], minlength=count)
        self.match_starts, self.matches = starts_of(self.match_counts), places[is_match]
        if trial.hidden is None:
            self.excluded = places[is_excluded]
            excluded_counts = np.bincount(queries[is_excluded], minlength=count)
            self.kept_identities = np.where(
                self.in_room,
                np.count_nonzero(np.bincount(self.gallery_identities[~is_room])),
                np.count_nonzero(np.bincount(self.gallery_identities)),
            )
        else:  # its protocol has the plain rule, so nothing else is excluded
            excluded_counts, self.excluded = trial.hidden.sum(axis=1), np.nonzero(trial.hidden)[1].copy()
            seen = (self.gallery_identities[~row] for row in trial.hidden)
            self.kept_identities = np.array([len(np.unique(identities)) for identities in seen])
        self.excluded_starts = starts_of(excluded_counts)
        self.kept_images = len(self.columns) - excluded_counts - self.in_room * len(self.room)

    @cached_property
    def is_absent(self) -> np.ndarray:
        """For each query, whether this is an open set and the query sees a gallery without its person."""
        if not self._truth.open_set:
            return np.zeros(len(self.query_identities), bool)
        known = np.append(self.gallery_identities, self._truth.identities.code(self._truth.rule.junk))
        return ~np.isin(self.query_identities, known) & (self.kept_images > 0)

    def query_cameras(self) -> np.ndarray:
        """Each query's camera. A set's cameras are joined by "+"."""
        cameras = self._truth.cameras
        names = cameras.names[cameras.probes[self.trial.probes]]
        if not self.trial.has_sets:
            return names
        each, bounds = names.tolist(), pairwise(self.trial.starts.tolist())
        return np.array(["+".join(sorted(set(each[start:end]), key=natural_order)) for start, end in bounds])

    def query_kinds(self) -> dict[str, int]:
        """Count the valid queries by how near each is to the nearest of its true matches."""
        viewpoints, passages = self._truth.viewpoints, self._truth.passages
        if viewpoints is None or passages is None:
            return {}
        queries = np.repeat(np.arange(len(self.match_counts)), self.match_counts)
        same_view = self._shared(viewpoints, queries, self.matches)
        conditions = {
            "other_camera": ~same_view,
            "same_camera": passages.gallery[self.columns[self.matches]] == passages.code(""),
            "other_track": ~self._shared(passages, queries, self.matches),
            "same_track_apart" if self._truth.leaves_gaps else "same_track": same_view,
        }
        names = list(QUERY_KINDS)
        kinds = np.select(list(conditions.values()), [names.index(name) for name in conditions])
        counts = np.bincount(np.maximum.reduceat(kinds, self.match_starts[:-1][self.match_counts > 0]))
        return {name: int(count) for name, count in zip(names, counts, strict=False) if count}

    def _same_identity(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every pair of a query and a gallery position with the same identity, by query."""
        sizes = np.bincount(self.gallery_identities, minlength=len(self._truth.identities.names))
        counts = sizes[self.query_identities]
        by_identity = np.argsort(self.gallery_identities, kind="stable")
        places = by_identity[spans(starts_of(sizes)[self.query_identities], counts)]
        return np.repeat(np.arange(len(counts)), counts), places

    def _shared(self, labels: Labels, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each (query, place), whether any image of the query has the gallery item's label."""
        of_probes, of_items = labels.probes[self.trial.probes], labels.gallery[self.columns][places]
        if not self.trial.has_sets:
            return of_probes[queries] == of_items
        owners = np.repeat(np.arange(len(self.query_identities)), np.diff(self.trial.starts))
        return np.isin(queries * len(labels.names) + of_items, owners * len(labels.names) + of_probes)

    def _no_match_error(self, any_shared_identity: bool) -> UserError:
        rule, names = self._truth.rule, self._truth.identities.names
        if not any_shared_identity:
            return UserError(
                "No query identity is in the gallery: "
                f"queries have {listed(names[self.query_identities], 4)}, "
                f"and the gallery has {listed(names[self.gallery_identities], 4) or 'only junk'}. "
                "Label both sides alike."
            )
        if not rule.needs_cameras:
            return UserError(
                "Each query's only matches are its own aligned twins, which are excluded. "
                "Use the protocol 'paired', or fewer probe shots. To rank whole tracks, someone needs two."
            )
        gallery_cameras = self._truth.cameras.names[self.gallery_cameras]
        return UserError(
            f"The {rule.name} rule excludes every match by its camera (query cameras: "
            f"{listed(self.query_cameras())}; gallery cameras: {listed(gallery_cameras)}). "
            "Give the real cameras, or use --rule plain, which ignores them."
        )
