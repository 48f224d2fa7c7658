"""Explanations of scores that the terminal, the boards and a paper's table share."""

from collections.abc import Iterable, Iterator, Sequence

from reidbench.protocol.scenery import QUERY_KINDS
from reidbench.scoring.metrics import HIT_RATES
from reidbench.scoring.scores import Scores

_FEW_IDENTITIES = 50
BACKGROUND_NOTE = "The background control sees only the left and right quarters of each crop."
DIR_NOTE = (
    "DIR@x is the share of valid queries that are accepted and right at rank 1, when a share x of the absent "
    "people's queries is accepted too."
)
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


def query_notes(scores: Scores) -> Iterator[str]:
    """Count the queries, and their kinds unless all come from another camera than their matches."""
    valid, skipped, trials = scores.queries["valid"], scores.queries["skipped"], len(scores.trials)
    over_trials = f" over {trials} trials ({valid / trials:,.0f} valid in each)" if trials > 1 else ""
    yield f"Queries: {valid:,} valid and {skipped:,} skipped{over_trials}."
    if absent := scores.queries.get("absent"):
        yield f"{absent:,} more queries are of people who are absent from the gallery. Only DIR counts them."
    if scores.query_kinds.keys() - {"other_camera"}:
        counts = "; ".join(f"{count:,} {QUERY_KINDS[kind]}" for kind, count in scores.query_kinds.items())
        yield f"Queries by their nearest match: {counts}."


def few_people_note(scores: Scores, metric: str) -> Iterator[str]:
    if scores.identities < _FEW_IDENTITIES:
        people = "1 person" if scores.identities == 1 else f"{scores.identities} people"
        low, high = scores.intervals[metric]
        yield f"With only {people}, the true rate may lie anywhere from {low:.0%} to {high:.0%}."


def gallery_note(scores: Scores) -> str:
    return f"A query is ranked against up to {scores.gallery:,} gallery {scores.gallery_unit}."


def gap_note(gaps: Iterable[float | None]) -> list[str]:
    """State the first of some records' `gap_seconds` that is known, if any is."""
    known = [seconds for seconds in gaps if seconds is not None]
    return [f"A probe and its match are typically {gap:,.1f} s apart in the same track." for gap in known[:1]]


def joined(names: Sequence[str], conjunction: str) -> str:
    """For example, "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def certain_ranks(scores: Scores) -> list[str]:
    """Return the metrics that are 100% for any method, such as Rank-20 in a gallery of 11."""
    return [name for name in HIT_RATES[1:] if scores.chance[name] == 1]
