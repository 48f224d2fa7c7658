"""Split the people of footage into train, val and test, so that nobody is likely to be on two sides."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from reidbench._util.names import listed
from reidbench._util.progress import notice
from reidbench.data.dataset import SPLITS, Entry, Split
from reidbench.data.importing import SplitFractions
from reidbench.errors import UserError, check_choice
from reidbench.video.boxes import Box

# "linked": one person has one identity throughout. "different": the user says that nobody has two.
People = Literal["unknown", "linked", "different"]

GAP = 2.0  # the least seconds between the stretches of two splits
_LONGEST_BREAK, _LONGEST_OVERLAP = 5.0, 0.5  # seconds between a broken track's pieces
_REACH, _PACE = 0.5, 0.8  # body heights, and body heights a second


class _Group(NamedTuple):
    """Identities that may be one person, with the time that they span in their clip."""

    start: float
    end: float
    identities: list[str]


@dataclass(frozen=True)
class Splitting(SplitFractions):
    people: People = "unknown"
    continuations: tuple[tuple[str, str], ...] = ()  # tracks of which the second may continue the first

    @property
    def _shares(self) -> dict[Split, float]:
        shares = zip(SPLITS, (self.train, self.val, 1 - self.train - self.val), strict=True)
        return {split: share for split, share in shares if share > 1e-9}

    @property
    def is_unverified(self) -> bool:
        return len(self._shares) > 1 and self.people == "unknown"

    def require_known_people(self) -> None:
        """Ask before several clips are split, since nothing in them says whether they share people."""
        if self.is_unverified:
            raise UserError(
                "Do these clips show the same people? Anyone in two of them could be in both training and "
                "test. If nobody is, add --people different. If a track id means the same person in every "
                "clip, add --shared-ids. Otherwise add --people unknown, and link the identities afterwards "
                "with `reidbench data review`; until then, results are marked as unverified."
            )

    def assign(self, entries: Sequence[Entry]) -> list[Entry]:
        """Give each entry its split, and leave out those who are seen between two splits' stretches."""
        is_by_identity = self.people == "linked" or len(self._shares) == 1
        splits = self.by_identity(entries) if is_by_identity else self._by_time(entries)
        return [entry._replace(split=splits[entry.identity]) for entry in entries if entry.identity in splits]

    def _by_time(self, entries: Sequence[Entry]) -> dict[str, Split]:
        splits: dict[str, Split] = {}
        uncut = []
        for groups in self._groups_by_clip(entries):
            if stretches := _stretches(groups, self._shares):
                splits |= stretches
            else:
                uncut.append([identity for group in groups for identity in group.identities])
        for identities in sorted(uncut, key=len, reverse=True):  # each goes whole to the emptiest split
            counts = Counter(splits.values())
            emptiest = min(self._shares, key=lambda split: counts[split] / self._shares[split])
            splits |= dict.fromkeys(identities, emptiest)
        if set(splits.values()) != set(self._shares):
            raise UserError(
                f"The footage cannot be split by time: it has no {len(self._shares)} stretches, {GAP:g} s "
                "apart, that surely show different people. A track that begins near another's end, within "
                f"{_LONGEST_BREAK:g} s, may be the same person. Once every track is reviewed, "
                "`reidbench data review` splits by identity, so import without the fractions and give them "
                "to it. If each person has exactly one id in --tracks, add --shared-ids instead."
            )
        if dropped := {entry.identity for entry in entries} - set(splits):
            notice(
                f"Identities left out, as they are seen between two splits' stretches of time: "
                f"{len(dropped):,} ({listed(dropped)})."
            )
        return splits

    def _groups_by_clip(self, entries: Sequence[Entry]) -> list[list[_Group]]:
        """Each clip's groups. Clips that share an identity cannot be cut, and come as one group."""
        from scipy.cluster.hierarchy import DisjointSet

        identity_of = {entry.track: entry.identity for entry in entries}
        people = DisjointSet(identity_of.values())
        for first, second in self.continuations:
            if first in identity_of and second in identity_of:
                people.merge(identity_of[first], identity_of[second])
        clips = DisjointSet(entry.camera for entry in entries)
        members = defaultdict(list)
        for entry in entries:
            members[people[entry.identity]].append(entry)
            clips.merge(entry.camera, members[people[entry.identity]][0].camera)
        by_clip = defaultdict(list)
        for crops in members.values():
            times = [entry.time or 0.0 for entry in crops]
            span = (min(times), max(times)) if clips.subset_size(crops[0].camera) == 1 else (0.0, math.inf)
            by_clip[clips[crops[0].camera]].append(_Group(*span, sorted({entry.identity for entry in crops})))
        return list(by_clip.values())


def what_is_known(people: str | None, shared_ids: bool) -> People:
    """What the user's options say about who is who."""
    if people is not None:
        check_choice("answer for people", people, Literal["different", "unknown"])
    if people == "different" and shared_ids:
        raise UserError("Give --shared-ids if the clips share people, or --people different, but not both.")
    if people is None and shared_ids:
        return "linked"
    return "different" if people == "different" else "unknown"


def _stretches(groups: list[_Group], shares: dict[Split, float]) -> dict[str, Split]:
    """Cut one clip into a stretch for each split, in their order. Empty if it cannot be cut so."""
    splits: dict[str, Split] = {}
    *earlier, last = shares
    remaining = 1.0
    for split in earlier:
        # Cut at the time that leaves the most groups on both sides, each side counted against its share.
        share = shares[split] / remaining
        ends, starts = np.sort([group.end for group in groups]), np.sort([group.start for group in groups])
        before = np.searchsorted(ends, ends, side="right")
        after = len(groups) - np.searchsorted(starts, ends + GAP)
        merit = np.minimum(before / share, after / (1 - share))
        if not merit.any():
            return {}
        cut = ends[merit.argmax()]
        splits |= {identity: split for group in groups if group.end <= cut for identity in group.identities}
        groups = [group for group in groups if group.start >= cut + GAP]
        remaining -= shares[split]
    return splits | {identity: last for group in groups for identity in group.identities}


def continuations(boxes: Sequence[Box], times: np.ndarray, camera: str) -> list[tuple[str, str]]:
    """Pairs of tracks that may be one broken track: the second begins near where the first just ended."""
    filmed = sorted(box for box in boxes if box.frame <= len(times))
    firsts = sorted({box.track: box for box in reversed(filmed)}.values())
    starts = [times[box.frame - 1] for box in firsts]
    pairs = []
    for last in {box.track: box for box in filmed}.values():
        end = times[last.frame - 1]
        near = slice(bisect_left(starts, end - _LONGEST_OVERLAP), bisect_right(starts, end + _LONGEST_BREAK))
        for first, start in zip(firsts[near], starts[near], strict=True):
            reach = (_REACH + _PACE * max(start - end, 0)) * max(first.height, last.height)
            if first.track != last.track and math.dist(first.centre, last.centre) <= reach:
                pairs.append((f"{camera}_{last.track}", f"{camera}_{first.track}"))
    return pairs
