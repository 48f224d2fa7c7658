"""A leaderboard folder's README: the summary, then every board with its plot."""

from collections.abc import Mapping

from reidbench.report.boards.board import Board, grouped
from reidbench.report.boards.summary import described_methods, findings, purpose, training_data
from reidbench.report.formats import markdown, markdown_text
from reidbench.report.settings import Settings
from reidbench.report.table import Cell, Column, Table

_INTRODUCTION = """\
`reidbench leaderboard` generates this page from the records. [index.html](index.html) has the same tables
with every interval, the paired test of any two rows, results by camera, and each row's command and record.
"""


def readme(
    boards: Mapping[str, Board], tables: Mapping[str, str], published: Table, settings: Settings
) -> str:
    """`tables` has each board's Markdown by its file name, and the papers' figures as "published"."""
    parts = [f"# {markdown_text(settings.title)}\n"]
    if question := purpose(boards):
        parts.append(f"{question}\n")
    for finding in findings(boards, settings):
        where = f"{finding.board.kind_of_data} ({finding.board.short_title})"
        parts.append(
            f"**{markdown_text(f'{where}: {finding.headline}')}** {markdown_text(finding.certainty)}\n"
        )
        parts.append("".join(f"- {markdown_text(caveat)}\n" for caveat in finding.caveats))
    parts.append(_INTRODUCTION)
    if settings.links:
        parts.append(
            " · ".join(f"[{markdown_text(text)}]({to})" for text, to in settings.links.items()) + "\n"
        )
    for group, slugs in grouped(boards, lambda slug: boards[slug].group).items():
        parts.append(f"## {group}\n")
        for slug in slugs:
            parts += _board(slug, boards[slug], tables[slug], settings)
    if methods := _methods(boards, settings):
        parts += ["## Methods\n", markdown(methods)]
    parts += [f"## {published.title}\n", tables["published"], _downloads("published")]
    return "\n".join(filter(None, parts))


def _board(slug: str, board: Board, table: str, settings: Settings) -> list[str]:
    data = settings.data_named(board.data.name)
    about = " ".join(filter(None, [settings.folders.get(board.section), data.about, board.question]))
    source = f" [Source of the data]({data.url})." if data.url else ""
    fetch = f" To repeat a row, first run: {markdown_text(data.fetch)}" if data.fetch else ""
    parts = [f"### {markdown_text(board.table.title)}\n", f"{markdown_text(about)}{source}{fetch}\n"]
    for name, own in training_data(board, settings):
        words = markdown_text(f"Training data, {name}: {own.about} {own.setup}".strip())
        parts.append(f"{words} [Source]({own.url}).\n" if own.url else f"{words}\n")
    parts += [table, _downloads(slug)]
    if board.published:
        parts += [f"#### {markdown_text(board.published.title)}\n", markdown(board.published)]
    return [*parts, f"![{board.chart.caption}](plots/{slug}.png)\n"]


def _downloads(slug: str) -> str:
    return f"[CSV](tables/{slug}.csv), [LaTeX](tables/{slug}.tex)\n"


def _methods(boards: Mapping[str, Board], settings: Settings) -> Table | None:
    rows = [
        [Cell(name), Cell(about.title), Cell(about.paper or about.url, link=about.url)]
        for name, about in described_methods(boards, settings)
    ]
    return Table("Methods", [Column("Name"), Column("In full"), Column("Paper")], rows) if rows else None
