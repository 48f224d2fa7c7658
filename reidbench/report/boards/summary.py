"""Who leads, how surely, and with which caveats. Every word follows from the records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from reidbench._util.progress import duration
from reidbench.report.boards.board import REAL, SIMULATED, Board, Ranking
from reidbench.report.descriptions import DataDescription, Descriptions, MethodDescription
from reidbench.report.rows import Row, grouped, outside_training
from reidbench.report.table import fixed
from reidbench.report.wording import few_people_note, gap_note, joined
from reidbench.runs.record import CONTROL, Record

_MOST_REAL_FINDINGS = 3
_MOST_RIVALS_NAMED = 3
_BARS = 3
_OF_TRAINING = ("outside_training", "calibration")  # codes of notes


class Bar(NamedTuple):
    name: str
    value: float  # in %
    interval: tuple[float, float] | None = None  # None for chance and the background, which are no rows
    start: str = ""


class Finding(NamedTuple):
    slug: str
    board: Board
    headline: str
    certainty: str
    bars: Sequence[Bar]
    caveats: Sequence[str]  # shown at once
    details: Sequence[str]  # about the training of its rows; the page folds them away


def purpose(boards: Mapping[str, Board]) -> str:
    """Say what is matched against what, for a reader who is new to the field."""
    records = (board.rows[0].first for board in boards.values() if board.ranking)
    directions = {(_modality(record, "probes"), _modality(record, "gallery")) for record in records}
    if not directions:
        return ""
    given, sought = ("a colour", "thermal") if ("visible", "infrared") in directions else ("an", "gallery")
    return (
        f"Given {given} image of a person, which {sought} image shows the same person? "
        "Rank-1 is how often a method puts the right one first."
    )


def _modality(record: Record, side: str) -> str:
    keys = record.protocol.resolved.get(side)
    return str(keys.get("modality")) if isinstance(keys, dict) else ""


def findings(boards: Mapping[str, Board], descriptions: Descriptions) -> list[Finding]:
    """Summarise the fullest board of each of the first real data sets, and the fullest simulated one."""
    main = [slug for slug, board in boards.items() if board.group in (REAL, SIMULATED)]
    by_data = grouped(main, lambda slug: "" if boards[slug].data.simulated else boards[slug].data.name)
    simulated = [by_data.pop("")] if "" in by_data else []
    chosen = [
        max(slugs, key=lambda slug: len(boards[slug].rows))
        for slugs in [*list(by_data.values())[:_MOST_REAL_FINDINGS], *simulated]
    ]
    return [_finding(slug, boards[slug], descriptions) for slug in chosen]


def described_methods(
    boards: Mapping[str, Board], descriptions: Descriptions
) -> list[tuple[str, MethodDescription]]:
    """Each name on the boards that has a description, in alphabetical order."""
    records = (row.first for board in boards.values() for row in board.rows)
    described = ((record.method.name, descriptions.method_of(record)) for record in records)
    found = {(name, about.title, about.url): (name, about) for name, about in described}
    named = [(name, about) for name, about in found.values() if about.title or about.url]
    return sorted(named, key=lambda item: item[0])


def training_data(board: Board, descriptions: Descriptions) -> list[tuple[str, DataDescription]]:
    """The other data sets that a board's rows learnt from, if there is anything to say of them."""
    names = (row.first.training[0].data.name for row in board.rows if outside_training(row.first))
    found = {name: descriptions.data_named(name) for name in names if name != board.data.name}
    return [(name, data) for name, data in found.items() if data.about or data.setup or data.url]


def headline(ranking: Ranking) -> str:
    (name, *others), value = ranking.scores, ranking.leader.metrics[ranking.metric]
    return f"{name} {'leads, with' if others else 'scores'} {value:.1%} {ranking.heading}."


def certainty(ranking: Ranking) -> str:
    """Say which rows the leader clearly beats, by the paired test."""
    names, metric = list(ranking.scores), ranking.metric
    if len(names) == 1:
        return "It is the only row."
    if not ranking.lower_bounds:
        return "These rows cannot be compared in pairs, so the lead may be luck."
    bounds, beaten = ranking.lower_bounds[metric], set(ranking.beaten_by(0))
    rivals = [names[row] for row in range(1, len(bounds)) if row not in beaten]
    first, second = (ranking.scores[name].metrics[metric] for name in names[:2])
    gain, low, high = (fixed(100 * value, 1) for value in (first - second, bounds[0, 1], -bounds[1, 0]))
    lead = f"{gain} points ahead of {names[1]} (95% interval {low} to {high})"
    if not rivals:
        rest = ", and clearly beats every other row" if len(names) > 2 else ""
        return f"The lead is clear: it is {lead}{rest}."
    others = f"{len(beaten)} rows" if len(beaten) > 1 else "row"
    rest = f" It clearly beats the other {others}." if beaten else ""
    if rivals == names[1:2]:
        return f"The lead may be luck: it is {lead}.{rest}"
    further, either = (rivals[1:], " either") if rivals[0] == names[1] else (rivals, "")
    named = f"{len(further)} of the rows" if len(further) > _MOST_RIVALS_NAMED else joined(further, "or")
    return f"The lead may be luck: it is {lead}, and does not clearly beat {named}{either}.{rest}"


def _finding(slug: str, board: Board, descriptions: Descriptions) -> Finding:
    ranking = board.ranking
    assert ranking
    caveats, codes = list(_data_caveats(board, ranking)), board.rows[0].notes
    details: list[str] = []
    for note in board.table.caveats[0]:
        (details if codes.get(note) in _OF_TRAINING else caveats).append(f"About the leader: {note}")
    if folds := [fold for row in board.rows for fold in row.first.training if fold.has_network]:
        seconds = [fold.seconds for fold in folds]
        span = " to ".join(dict.fromkeys(map(duration, (min(seconds), max(seconds)))))
        where = " on a CPU" if all(fold.device in (None, "cpu") for fold in folds) else ""
        details.append(f"Each network trained for {span}{where}.")
    bars = list(_bars(board.rows[:_BARS], ranking, descriptions))
    return Finding(slug, board, headline(ranking), certainty(ranking), bars, caveats, details)


def _bars(rows: Sequence[Row], ranking: Ranking, descriptions: Descriptions) -> Iterator[Bar]:
    metric = ranking.metric
    for row in rows:
        scores, is_control = ranking.scores[row.name], row.first.method.reference == CONTROL
        start = "scenery alone" if is_control else descriptions.starting_point(row.first)
        low, high = scores.intervals[metric]
        yield Bar(row.name, 100 * scores.metrics[metric], (100 * low, 100 * high), start)
    if ranking.control and all(row.first.method.reference != CONTROL for row in rows):
        yield Bar("Scenery alone", 100 * ranking.control.metrics[metric])
    yield Bar("Chance", 100 * ranking.leader.chance[metric])


def _data_caveats(board: Board, ranking: Ranking) -> Iterator[str]:
    leader = ranking.leader
    if board.data.simulated:
        yield f"The {leader.identities:,} people are simulated, which says nothing about real cameras."
    else:
        yield from few_people_note(leader, ranking.metric)
    if leader.dir_curve:
        yield f"{ranking.heading} is the share accepted and right, at that rate of false alarms."
    if not board.data.complete:
        yield "This copy of the data set is incomplete."
    if board.rows[0].first.split == "val":
        yield "These are the validation identities, not the test ones."
    if leader.intervals[ranking.metric][0] <= leader.chance[ranking.metric]:
        yield "Even the leader is not clearly above chance."
    if ranking.control:
        yield "Matches share a camera, so the scenery behind a person helps."
    yield from gap_note(row.first.gap_seconds for row in board.rows)
