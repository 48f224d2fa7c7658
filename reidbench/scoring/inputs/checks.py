"""Detect input that would probably give a wrong score, and explain what a score leaves out.

A check returns the problem as text, or None. `score` refuses such input, and `dropin` warns of it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from reidbench._util.names import listed
from reidbench.scoring.intervals import t_quantile
from reidbench.scoring.matches import GroundTruth, Labels, Matches
from reidbench.scoring.ranks import TrialRanks

_MISSING_LABELS = {"nan", "None", "<NA>", "-1"}
_UNIFORM_VARIANCE = 1 / 12
_SHORTEST_FEATURE = 128  # dimensions, in re-identification networks


def parts_on_last_axis(name: str, shape: tuple[int, ...]) -> str | None:
    """Detect features that may be images × dimensions × parts, as PCB gives. The shape cannot settle it."""
    if len(shape) != 3 or shape[1] < _SHORTEST_FEATURE or shape[1] <= shape[2]:
        return None
    return (
        f"{name} has shape {shape}, which means {shape[1]} vectors of {shape[2]} dimensions for each image. "
        "If the last axis holds body parts or positions, flatten or pool it."
    )


def unknown_cameras(truth: GroundTruth) -> str | None:
    rule = truth.rule
    if rule.cameras and (others := set(truth.cameras.names) - rule.cameras):
        return (
            f"The {rule.name} rule needs cameras {listed(rule.cameras)}, and these include {listed(others)}, "
            "so it would hide the wrong images. Number them as the data set's folders do (add 1 if they "
            "count from 0), or for other data choose another --rule."
        )
    return None


def suspect_labels(truth: GroundTruth) -> str | None:
    rule, (in_queries, in_gallery) = truth.rule, _query_and_gallery_names(truth.identities)
    if problem := _two_spellings(in_queries, in_gallery, "ids"):
        return problem
    if missing := listed(in_queries & in_gallery & (_MISSING_LABELS - {rule.junk})):
        return f"The id {missing} looks like a missing label, and all its images would match. Drop them."
    for name in in_gallery:
        if rule.junk and name != rule.junk and normalised_label(name, "ids") == rule.junk:
            return f"The gallery has the id {name!r}. If those images are junk, write it as {rule.junk}."
    return _two_spellings(*_query_and_gallery_names(truth.cameras), "cameras") if rule.needs_cameras else None


def _two_spellings(in_queries: set[str], in_gallery: set[str], kind: str) -> str | None:
    """Detect a label that the queries and the gallery spell differently, such as "7" and "007".

    Two spellings are taken as distinct labels only if the queries and the gallery each use both.
    """
    if in_queries == in_gallery:
        return None
    spellings = defaultdict(list)
    for name in sorted(in_gallery):
        spellings[normalised_label(name, kind)].append(name)
    for name in sorted(in_queries):
        for other in spellings.get(normalised_label(name, kind), ()):
            if name != other and not (name in in_gallery and other in in_queries):
                return (
                    f"The queries' {kind} include {name!r} and the gallery's include {other!r}, which would "
                    "count as different. Spell both sides alike."
                )
    return None


def _query_and_gallery_names(labels: Labels) -> tuple[set[str], set[str]]:
    in_queries, in_gallery = labels.names[np.unique(labels.probes)], labels.names[np.unique(labels.gallery)]
    return set(in_queries.tolist()), set(in_gallery.tolist())


def normalised_label(name: str, kind: str) -> str:
    """Strip what conversions add: case, spaces, leading zeros, ".0", and a repr's b'' or tensor()."""
    if name.isascii() and name.isdecimal():
        return name.lstrip("0") or "0"
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    name = re.sub(r"^b?'(.*)'$|^tensor\((.*)\)$|^\[(.*)\]$", r"\1\2\3", name)
    if kind == "cameras":
        name = re.sub(r"^c(am(era)?)?[ _-]?(?=\d)", "", name)
    if re.fullmatch(r"[+-]?\d+\.\d*(e\+\d\d)?", name) and float(name).is_integer():
        return str(int(float(name)))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name)


def undrawn_gallery(truth: GroundTruth) -> str | None:
    """Detect a published test set whose whole gallery was given, where its protocols draw a few shots."""
    identities, cameras, layout = truth.identities, truth.cameras, truth.rule.layout
    published = layout.published_test_set if layout else None
    if published is None or len(identities.names) != published.identities:
        return None
    shots = np.bincount(identities.gallery * len(cameras.names) + cameras.gallery).max()
    if shots <= published.most_shots:
        return None
    return (
        f"This gallery has up to {shots} images of a person in one camera, where {published.title}'s drawn "
        f"galleries have 1 or {published.most_shots}. Save one pool of features and use --protocol "
        f"{published.protocol}, which draws them."
    )


def is_far_below_chance(ranks: TrialRanks) -> bool:
    """Whether true matches rank clearly worse than chance, as they do if the distances are similarities."""
    # Each match's place in its list, from 0 to 1. One person's images are correlated, so people are counted.
    places = (ranks.match_ranks - 1 + ranks.match_ties / 2) / np.repeat(ranks.kept_images, ranks.match_counts)
    people = np.repeat(np.unique(ranks.identities, return_inverse=True)[1], ranks.match_counts)
    lags = np.bincount(people, places) / np.bincount(people) - 0.5
    count, lag = len(lags), float(lags.mean())
    if count < 5 or lag < 0.1:
        return False
    # A few identities are enough evidence if they agree closely.
    by_spread = t_quantile(count, 1 - 3e-5) * lags.std(ddof=1) / np.sqrt(count)
    return bool(lag >= min(4 * np.sqrt(_UNIFORM_VARIANCE / count), by_spread))


def notes_on_skipped(trials: Sequence[Matches], truth: GroundTruth) -> list[str]:
    """Count the skipped queries and junk gallery images, and say why each was left out."""
    names, junk = truth.identities.names, truth.identities.code(truth.rule.junk)
    in_queries = np.concatenate([found.query_identities for found in trials])
    is_skipped = np.concatenate([found.match_counts == 0 for found in trials])
    is_absent = np.concatenate([found.is_absent for found in trials])
    is_in_gallery = np.concatenate([np.isin(one.query_identities, one.gallery_identities) for one in trials])
    cause = "the rule and hidden copies remove" if truth.pairs else f"the {truth.rule.name} rule hides"
    reasons = {
        "they are labelled as junk": in_queries == junk,
        "their identity is not in the gallery": ~is_in_gallery & ~is_absent & (in_queries != junk),
        f"{cause} all their matches": is_skipped & is_in_gallery,
    }
    over = f" over {len(trials)} trials" if len(trials) > 1 else ""
    notes = [
        f"{chosen.sum():,} of {len(in_queries):,} queries{over} are skipped, because {reason} "
        f"(ids {listed(names[np.unique(in_queries[chosen])], 4)})."
        for reason, chosen in reasons.items()
        if chosen.any()
    ]
    if dropped := sum(len(found.trial.gallery) - len(found.columns) for found in trials):
        notes.append(f"{dropped:,} gallery images{over} are left out as junk (id {truth.rule.junk}).")
    return notes
