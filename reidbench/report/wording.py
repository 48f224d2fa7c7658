"""Explanations of scores that the terminal, the boards and a paper's table share."""

from collections.abc import Iterable, Sequence

from reidbench.protocol.scenery import QUERY_KINDS
from reidbench.scoring.metrics import HIT_RATES
from reidbench.scoring.scores import Scores

BACKGROUND_NOTE = "The background control sees only the left and right quarters of each crop."
RERANKING_NOTE = "Re-ranking uses the other test images."
LEARNS_FROM = {None: "", "identities": "identities", "pairs": "aligned pairs", "neither": "neither"}
LEARNS_FROM_NOTE = (
    "A method learns from identity labels, from aligned pairs of images, or from neither (unsupervised)."
)
GLOSSARY = {
    "Rank-k": "The share of queries whose person is among the first k matches.",
    "CMC": "Cumulative match characteristic: Rank-k as a curve over k.",
    "mAP": "Mean average precision. It is high when all of a person's images come early.",
    "mINP": "Mean inverse negative penalty. It is high when even a person's last image comes early.",
    "nAUC": "Normalised area under the CMC curve.",
    "DIR@x": "Detection and identification rate: Rank-1 when a match must also pass a threshold. The "
    "threshold wrongly accepts a share x of the people who are absent from the gallery.",
}


def kinds_note(scores: Scores) -> list[str]:
    """Count the kinds of query, unless all come from another camera than their matches."""
    kinds = scores.query_kinds
    if kinds.keys() <= {"other_camera"}:
        return []
    counts = "; ".join(f"{count:,} {QUERY_KINDS[kind]}" for kind, count in kinds.items())
    return [f"Queries by their nearest match: {counts}."]


def gallery_note(scores: Scores) -> str:
    return f"A query is ranked against up to {scores.gallery:,} gallery {scores.gallery_unit}."


def gap_note(gaps: Iterable[float | None]) -> list[str]:
    """State the first of some records' `gap_seconds` that is known, if any is."""
    known = [seconds for seconds in gaps if seconds is not None]
    return (
        [f"A probe and its match are typically {known[0]:,.1f} s apart in the same track."] if known else []
    )


def joined(names: Sequence[str], conjunction: str) -> str:
    """For example, "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def certain_ranks(scores: Scores) -> list[str]:
    """Return the metrics that are 100% for any method, such as Rank-20 in a gallery of 11."""
    return [name for name in HIT_RATES[1:] if scores.chance[name] == 1]
